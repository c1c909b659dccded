"""Reading boxes out of a store's arrays, each chunk verified the first time that it is used."""

import functools
import math
import mmap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from . import npy
from .cache import Cache
from .checksums import Bytes, checksum, hex_checksum
from .errors import DamageError
from .folder import Folder
from .local_folder import LocalFolder
from .manifest import Manifest
from .zarr_array import ArraySpec, Shape, grid_of, shard_name

Slices = tuple[slice, ...]


class Store:
    def __init__(
        self, folder: Folder, manifest: Manifest, verify: bool = True, cache: int = 0
    ) -> None:
        folder.expect(lambda: manifest["files"])
        self.folder = folder
        self.manifest = manifest
        self.verify = verify
        self.cache = Cache(cache)
        self._arrays: dict[str, StoreArray] = {}

    def __reduce__(self) -> tuple[type["Store"], tuple[Any, ...]]:
        return Store, (self.folder, self.manifest, self.verify, self.cache.most_bytes)

    def index(self, entry: dict[str, Any]) -> np.ndarray:
        def read() -> Bytes:
            (data,) = self.folder.read_ranges([entry["path"]], [entry["offset"]], [entry["size"]])
            if hex_checksum(data) != entry["checksum"]:
                path = self.folder.path(entry["path"])
                raise DamageError(path, "an index does not match its checksum")
            return data

        return npy.decode_array(self.folder.trusting(read))

    def array(self, entry: dict[str, Any]) -> "StoreArray":
        if entry["path"] not in self._arrays:
            self._arrays[entry["path"]] = StoreArray(self, entry)
        return self._arrays[entry["path"]]


class StoreArray:
    def __init__(self, store: Store, entry: dict[str, Any]) -> None:
        self.spec = spec = ArraySpec.from_json(entry)
        self.shape, self.dtype = spec.shape, np.dtype(spec.dtype)
        self._folder, self._verify = store.folder, store.verify
        self._files, self._path = store.manifest["files"], entry["path"]
        self._table = store.index(entry["table"])
        # The page cache does the job for raw chunks.
        self._cache = store.cache if store.cache.most_bytes and spec.codec != "none" else None
        self._verified = bytearray(len(self._table))
        grid, self._shard_grid = grid_of(spec.shape, spec.chunks), grid_of(spec.shape, spec.shards)
        self._axes = [
            (
                size,
                spec.shards[axis] // size,
                math.prod(grid[axis + 1 :]),
                math.prod(self._shard_grid[axis + 1 :]),
            )
            for axis, size in enumerate(spec.chunks)
        ]
        self._strides = tuple(
            math.prod(spec.chunks[axis + 1 :]) * self.dtype.itemsize for axis in range(len(grid))
        )
        self._shard_file = functools.cache(self._find_shard_file)

    def read(self, start: Sequence[int], size: Sequence[int]) -> np.ndarray:
        out = np.empty(size, self.dtype)
        self.read_into(start, out)
        return out

    def read_into(self, start: Sequence[int], out: np.ndarray) -> None:
        """Fill `out` with the box at `start`, which lies within the array."""
        if out.dtype != self.dtype or out.strides[-1] != out.itemsize:
            out[...] = self.read(start, out.shape)
            return
        *outer, columns = map(self._pieces, range(out.ndim), start, out.shape)
        blocks: list[tuple[int, int, int, Slices, Shape]] = [(0, 0, 0, (), ())]
        for pieces in outer:
            blocks = [
                (number + n, shard + s, offset + o, (*target, t), (*shape, length))
                for number, shard, offset, target, shape in blocks
                for n, s, o, t, length in pieces
            ]
        wanted = [(number + n, shard + s) for n, s, *_ in columns for number, shard, *_ in blocks]
        chunks = iter(self._chunks(wanted))
        for _, _, o, t, length in columns:
            # With each row as one item, NumPy copies 1.5 times as fast.
            row = _row_type(length * out.itemsize)
            rows = out[..., t].view(row)[..., 0]
            for _, _, offset, target, shape in blocks:
                rows[target] = np.ndarray(shape, row, next(chunks), offset + o, self._strides[:-1])

    def take_rows(self, rows: np.ndarray) -> np.ndarray:
        """Scattered rows of a raw, local 2D array whose chunks span its width."""
        assert isinstance(self._folder, LocalFolder)
        step, per_shard, _, _ = self._axes[0]
        chunks = rows // step
        if self._verify and 0 in self._verified:
            new = np.unique(chunks[np.frombuffer(self._verified, np.uint8)[chunks] == 0]).tolist()
            for _ in self._chunks([(number, number // per_shard) for number in new]):
                pass
        # Raw chunks follow one another in their shard, each with its CRC.
        shards, row = chunks // per_shard, _row_type(self._strides[0])
        offsets = (rows - shards * (step * per_shard)) * row.itemsize + (
            chunks - shards * per_shard
        ) * 4
        found = np.empty(rows.size, row)
        order = np.argsort(
            shards.astype(np.min_scalar_type(self._shard_grid[0])), axis=None, kind="stable"
        )
        offsets, counts, end = offsets.take(order), np.bincount(shards.ravel()), 0
        for shard in np.flatnonzero(counts).tolist():
            file, part = (
                self._folder.map(*self._shard_file(shard)),
                slice(end, end := end + counts[shard]),
            )
            found[order[part]] = np.ndarray((len(file) - row.itemsize + 1,), row, file, 0, (1,))[
                offsets[part]
            ]
        return found.view(self.dtype).reshape(*rows.shape, -1)

    def _pieces(self, axis: int, first: int, length: int) -> list[tuple[int, int, int, slice, int]]:
        """A span, cut at the chunks. For each piece: what it adds to the chunk's number, to the
        shard's, and to the offset within the chunk; and its place and length in the span.
        """
        step, per_shard, stride, shard_stride = self._axes[axis]
        pieces = []
        for n in range(first // step, (first + length - 1) // step + 1):
            low, high = max(first, n * step), min(first + length, (n + 1) * step)
            offset, place = (low - n * step) * self._strides[axis], slice(low - first, high - first)
            pieces.append((n * stride, n // per_shard * shard_stride, offset, place, high - low))
        return pieces

    def _chunks(self, wanted: list[tuple[int, int]]) -> Iterable[Bytes]:
        """The values of chunks, given each one's number and shard."""
        if isinstance(self._folder, LocalFolder):
            return self._mapped_chunks(self._folder, wanted)
        return self._folder.trusting(lambda: self._fetched_chunks(wanted))

    def _mapped_chunks(self, folder: LocalFolder, wanted: list[tuple[int, int]]) -> Iterator[Bytes]:
        mapped: dict[int, memoryview] = {}
        for number, shard in wanted:
            if not (self._cache and (chunk := self._cache.get((self._path, number)))):
                if (file := mapped.get(shard)) is None:
                    file = mapped[shard] = memoryview(folder.map(*self._shard_file(shard)))
                offset, length, _ = self._table[number].tolist()
                chunk = self._decoded(number, shard, file[offset : offset + length])
            yield chunk

    def _fetched_chunks(self, wanted: list[tuple[int, int]]) -> list[Bytes]:
        kept = [self._cache and self._cache.get((self._path, number)) for number, _ in wanted]
        absent = [pair for pair, chunk in zip(wanted, kept, strict=True) if not chunk]
        offsets, lengths, _ = self._table[[number for number, _ in absent]].T.tolist()
        names = [self._shard_file(shard)[0] for _, shard in absent]
        found = zip(absent, self._folder.view_ranges(names, offsets, lengths), strict=True)
        decoded = (self._decoded(*pair, stored) for pair, stored in found)
        return [chunk or next(decoded) for chunk in kept]

    def _decoded(self, number: int, shard: int, stored: Bytes) -> Bytes:
        try:
            # What is mapped stays as it was verified. What has been sent is new each time.
            is_mapped = isinstance(getattr(stored, "obj", None), mmap.mmap)
            if self._verify and not (is_mapped and self._verified[number]):
                if checksum(stored) != self._table[number, 2]:
                    raise ValueError("it does not match its checksum")
                self._verified[number] = is_mapped
            data = self.spec.decode_chunk(stored[:-4])
        except ValueError as error:
            path, offset = self._folder.path(self._shard_file(shard)[0]), self._table[number, 0]
            raise DamageError(path, f"the chunk at byte {offset:,} is damaged: {error}") from None
        if self._cache:
            self._cache.put((self._path, number), data, len(data))
        return data

    def _find_shard_file(self, shard: int) -> tuple[str, int]:
        cell = tuple(map(int, np.unravel_index(shard, self._shard_grid)))
        name = f"{self._path}/{shard_name(cell)}"
        return name, self._files[name]["size"]


@functools.cache
def _row_type(size: int) -> np.dtype:
    return np.dtype((np.void, size))
