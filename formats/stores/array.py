"""One sharded Zarr v3 array: its metadata, and the bytes of its chunks and shards."""

import functools
import itertools
import math
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from types import EllipsisType

import google_crc32c
import numpy as np
import zstandard

from ..checksums import Bytes, FileRecord, RunningChecksum
from ..native.crops import AXES, BOX, copy_boxes
from ..records import Json, Record
from ..storage.local.writing import FileWriter

CODECS = ("none", "zstd", "lz4")

_ZSTD_LEVEL = 5  # Labels decode a third quicker than from level 3, and encode half as quickly.
_LZ4_LEVEL = 5
_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
_CRC = {"name": "crc32c"}
_ABSENT = (1 << 64) - 1

Shape = tuple[int, ...]


class _Contexts(threading.local):
    """zstd's contexts are dear to make, and cannot be shared between threads."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=_ZSTD_LEVEL)
        self.decompressor = zstandard.ZstdDecompressor()


zstd = _Contexts()


class WrittenShard(Record, frozen=True):
    file: FileRecord
    chunks: list[list[int]]
    """For each chunk: its number in the array, then its offset, length and checksum."""


def grid_of(shape: Shape, cell: Shape) -> Shape:
    """How many cells of this size cover a shape, along each axis."""
    return tuple(-(-length // step) for length, step in zip(shape, cell, strict=True))


def cells(grid: Shape) -> Iterator[Shape]:
    return itertools.product(*map(range, grid))


def box(start: Shape, size: Shape) -> tuple[slice, ...]:
    return tuple(slice(first, first + length) for first, length in zip(start, size, strict=True))


def item_strides(shape: Shape) -> list[int]:
    """Of an array in C order."""
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def last_axes(slices: Iterable[slice]) -> tuple[EllipsisType | slice, ...]:
    """An index that takes any axes before these whole."""
    return (..., *slices)


def array_metadata(
    shape: Shape, dtype: str, chunks: Shape, codecs: list[Json] | None = None
) -> Json:
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": dtype,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": 0,
        "codecs": codecs or [_BYTES],
        "attributes": {},
    }


@dataclass(frozen=True)
class ArraySpec:
    """`shards` is a whole number of `chunks` along each axis."""

    shape: Shape
    dtype: str
    chunks: Shape
    shards: Shape
    codec: str

    def __getstate__(self) -> Json:
        return asdict(self)  # Without what is cached, which would change a task's identity.

    @functools.cached_property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunks) * np.dtype(self.dtype).itemsize

    def shard_cells(self) -> Iterator[Shape]:
        return cells(grid_of(self.shape, self.shards))

    def shard_region(self, cell: Shape) -> tuple[Shape, Shape]:
        """The start and size of a shard's part of the array."""
        start = tuple(n * step for n, step in zip(cell, self.shards, strict=True))
        ends = zip(start, self.shards, self.shape, strict=True)
        return start, tuple(min(step, length - first) for first, step, length in ends)

    def chunks_in(self, cell: Shape) -> Iterator[tuple[Shape, int]]:
        """Each of a shard's chunks, in C order: its position there, and its number in the array."""
        inner, grid = grid_of(self.shards, self.chunks), grid_of(self.shape, self.chunks)
        _, size = self.shard_region(cell)
        for position in cells(grid_of(size, self.chunks)):
            number = 0
            for shard, per_shard, n, length in zip(cell, inner, position, grid, strict=True):
                number = number * length + shard * per_shard + n
            yield position, number

    def metadata(self, dimension_names: list[str]) -> Json:
        compressors: dict[str, list[Json]] = {
            "none": [],
            "zstd": [{"name": "zstd", "configuration": {"level": _ZSTD_LEVEL, "checksum": False}}],
            "lz4": [{"name": "blosc", "configuration": self._blosc()}],
        }
        sharding = {
            "chunk_shape": self.chunks,
            "codecs": [_BYTES, *compressors[self.codec], _CRC],
            "index_codecs": [_BYTES, _CRC],
            "index_location": "end",
        }
        codecs = [{"name": "sharding_indexed", "configuration": sharding}]
        found = array_metadata(self.shape, self.dtype, self.shards, codecs)
        return found | {"dimension_names": dimension_names}

    def _blosc(self) -> Json:
        size = np.dtype(self.dtype).itemsize
        shuffle = "shuffle" if size > 1 else "noshuffle"
        return {
            "cname": "lz4",
            "clevel": _LZ4_LEVEL,
            "shuffle": shuffle,
            "typesize": size,
            "blocksize": 0,
        }


def encode_chunk(codec: str, chunk: np.ndarray) -> Bytes:
    """A contiguous chunk's stored bytes, less the CRC."""
    data = chunk.reshape(-1).view(np.uint8).data
    if codec == "lz4":
        import imagecodecs

        packed: bytes = imagecodecs.blosc_encode(
            data,
            level=_LZ4_LEVEL,
            compressor="lz4",
            typesize=chunk.itemsize,
            shuffle=int(chunk.itemsize > 1),
            numthreads=1,
        )
        return packed
    return zstd.compressor.compress(data) if codec == "zstd" else data


def decode_chunks(
    codec: str, packed: np.ndarray, bounds: np.ndarray, sizes: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` with the compressed chunks that lie, less their CRCs, between `bounds`.

    Raises ValueError unless they decode to these sizes.
    """
    import imagecodecs

    try:
        if codec == "zstd":  # One call decodes all the frames, without the GIL.
            found = len(imagecodecs.zstd_decode(packed[bounds[0] : bounds[-1]], out=out))
        else:
            found = 0
            for first, last, size in zip(bounds, bounds[1:], sizes, strict=False):
                chunk = out[found : found + size]
                found += len(imagecodecs.blosc_decode(packed[first:last], numthreads=1, out=chunk))
    except RuntimeError as error:
        raise ValueError(str(error)) from None
    if found != len(out):
        raise ValueError("it has the wrong size")


def shard_name(cell: Shape) -> str:
    return "/".join(["c", *map(str, cell)])


def write_shard(
    path: Path,
    spec: ArraySpec,
    cell: Shape,
    values: np.ndarray,
    visit: Callable[[int, np.ndarray], None] | None = None,
) -> WrittenShard:
    """Write one shard's region. Chunks of zeros are written too, so that absence means damage.

    `visit` gets each chunk's number and values, while they are in the processor's cache.
    """
    chunk = np.empty(spec.chunks, spec.dtype)

    def cut() -> Iterator[np.ndarray]:
        for position, number in spec.chunks_in(cell):
            start = tuple(n * step for n, step in zip(position, spec.chunks, strict=True))
            part = values[box(start, spec.chunks)]
            if part.shape != chunk.shape:
                chunk.fill(0)
            _copy_part(values, start, part, chunk)
            if visit:
                visit(number, chunk if part.shape == chunk.shape else part)
            yield chunk

    return write_chunks(path, spec, cell, cut())


def write_chunks(
    path: Path, spec: ArraySpec, cell: Shape, chunks: Iterable[np.ndarray]
) -> WrittenShard:
    """Write one shard from its chunks in C order. Each is contiguous, and padded to full size."""
    index = np.full((*grid_of(spec.shards, spec.chunks), 2), _ABSENT, "<u8")
    rows = []
    with FileWriter(path) as file:
        for (position, number), chunk in zip(spec.chunks_in(cell), chunks, strict=True):
            data = encode_chunk(spec.codec, chunk)
            crc = _crc(data)
            digest = RunningChecksum(data)
            digest.update(crc)
            index[position] = where = file.size, len(data) + len(crc)
            rows.append([number, *where, digest.intdigest()])
            file.write(data)
            file.write(crc)
        file.write(index.tobytes() + _crc(index.tobytes()))
        return WrittenShard(file.finish(), rows)


def _copy_part(values: np.ndarray, start: Shape, part: np.ndarray, chunk: np.ndarray) -> None:
    """Copy the `part` at `start` to a chunk's corner. The kernel is twice as quick as NumPy."""
    if not values.flags.c_contiguous or values.dtype != chunk.dtype or values.ndim > AXES:
        chunk[tuple(map(slice, part.shape))] = part
        return
    absent = AXES - values.ndim
    source_strides = [0] * absent + item_strides(values.shape)
    target_strides = [0] * absent + item_strides(chunk.shape)
    first = np.ravel_multi_index(start, values.shape)
    boxes = np.array(
        [(0, first, 0, (1,) * absent + part.shape, source_strides, target_strides)], BOX
    )
    zero, size = np.zeros(1, np.int64), np.array([values.nbytes])
    if copy_boxes([values.reshape(-1).view(np.uint8)], zero, zero, size, boxes, chunk) is not None:
        raise ValueError("a chunk lies outside its shard")


def _crc(data: Bytes) -> bytes:
    return int(google_crc32c.value(data)).to_bytes(4, "little")
