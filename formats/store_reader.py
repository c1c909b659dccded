"""Reading boxes out of a store's arrays, each chunk verified the first time that it is used."""

import functools
import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from . import npy
from .cache import Cache
from .checksums import Bytes, checksum, hex_checksum, json_checksum
from .errors import DamageError
from .folder import Folder
from .manifest import Manifest
from .zarr_array import ArraySpec, Shape, grid_of, shard_name

Slices = tuple[slice, ...]


class Store:
    def __init__(
        self, folder: Folder, manifest: Manifest, verify: bool = True, cache: int = 0
    ) -> None:
        self.folder = folder
        self.manifest = manifest
        self.verify = verify
        self.cache = Cache(cache)
        self._arrays: dict[str, StoreArray] = {}

    def __reduce__(self) -> tuple[type["Store"], tuple[Any, ...]]:
        return Store, (self.folder, self.manifest, self.verify, self.cache.most_bytes)

    def fingerprint(self) -> str:
        return json_checksum(self.manifest["files"])

    def index(self, entry: dict[str, Any]) -> np.ndarray:
        data = self.folder.read_range(entry["path"], entry["offset"], entry["size"])
        if hex_checksum(data) != entry["checksum"]:
            raise DamageError(
                self.folder.path(entry["path"]), "an index does not match its checksum"
            )
        return npy.decode_array(data)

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
        mapped: dict[int, memoryview] = {}
        for n, s, o, t, length in columns:
            # With each row as one item, NumPy copies 1.5 times as fast.
            row = _row_type(length * out.itemsize)
            rows = out[..., t].view(row)[..., 0]
            for number, shard, offset, target, shape in blocks:
                chunk = self._chunk(number + n, shard + s, mapped)
                rows[target] = np.ndarray(shape, row, chunk, offset + o, self._strides[:-1])

    def take_rows(self, rows: np.ndarray) -> np.ndarray:
        """Scattered rows of a raw 2D array whose chunks span its width."""
        step, per_shard, _, _ = self._axes[0]
        chunks, mapped = rows // step, dict[int, memoryview]()
        if self._verify and 0 in self._verified:
            for number in np.unique(
                chunks[np.frombuffer(self._verified, np.uint8)[chunks] == 0]
            ).tolist():
                self._chunk(number, number // per_shard, mapped)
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

    def _chunk(self, number: int, shard: int, mapped: dict[int, memoryview]) -> Bytes:
        if self._cache and (chunk := self._cache.get((self._path, number))):
            return cast(bytes, chunk)
        if (file := mapped.get(shard)) is None:
            file = mapped[shard] = memoryview(self._folder.map(*self._shard_file(shard)))
        offset, length, expected = self._table[number].tolist()
        try:
            if self._verify and not self._verified[number]:
                if checksum(file[offset : offset + length]) != expected:
                    raise ValueError("it does not match its checksum")
                self._verified[number] = True
            data = self.spec.decode_chunk(file[offset : offset + length - 4])
        except ValueError as error:
            path = self._folder.path(self._shard_file(shard)[0])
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
