"""Reading boxes out of a store's arrays, each chunk verified the first time that it is used."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import npy
from .cache import Cache
from .checksums import checksum, hex_checksum, json_checksum
from .errors import DamageError
from .folder import Folder
from .manifest import Manifest
from .zarr_array import ArraySpec, grid_of, shard_name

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
        self._shard_file = functools.cache(self._find_shard_file)

    def read(self, start: Sequence[int], size: Sequence[int]) -> np.ndarray:
        out = np.empty(size, self.dtype)
        self.read_into(start, out)
        return out

    def read_into(self, start: Sequence[int], out: np.ndarray) -> None:
        """Fill `out` with the box at `start`, which lies within the array."""
        mapped: dict[int, memoryview] = {}
        cache = self._cache
        for number, shard, source, target in self._pieces(start, out.shape):
            if cache is None or (chunk := cache.get((self._path, number))) is None:
                if shard not in mapped:
                    mapped[shard] = memoryview(self._folder.map(*self._shard_file(shard)))
                chunk = self._chunk(number, shard, mapped[shard])
                if cache:
                    cache.put((self._path, number), chunk, chunk.nbytes)
            out[target] = chunk[source]

    def _pieces(
        self, start: Sequence[int], size: Sequence[int]
    ) -> list[tuple[int, int, Slices, Slices]]:
        """For each chunk under a box: its number, its shard, its part, and that part's place."""
        pieces: list[tuple[int, int, Slices, Slices]] = [(0, 0, (), ())]
        for first, length, (step, per_shard, stride, shard_stride) in zip(
            start, size, self._axes, strict=True
        ):
            along = []
            for n in range(first // step, (first + length - 1) // step + 1):
                low, high = max(first, n * step), min(first + length, (n + 1) * step)
                source, target = (
                    slice(low - n * step, high - n * step),
                    slice(low - first, high - first),
                )
                along.append((n * stride, n // per_shard * shard_stride, (source,), (target,)))
            pieces = [(a + e, b + f, c + g, d + h) for a, b, c, d in pieces for e, f, g, h in along]
        return pieces

    def _chunk(self, number: int, shard: int, file: memoryview) -> np.ndarray:
        offset, length, expected = self._table[number].tolist()
        try:
            if self._verify and not self._verified[number]:
                if checksum(file[offset : offset + length]) != expected:
                    raise ValueError("it does not match its checksum")
                self._verified[number] = True
            return self.spec.decode_chunk(file[offset : offset + length - 4])
        except ValueError as error:
            path = self._folder.path(self._shard_file(shard)[0])
            raise DamageError(path, f"the chunk at byte {offset:,} is damaged: {error}") from None

    def _find_shard_file(self, shard: int) -> tuple[str, int]:
        cell = tuple(map(int, np.unravel_index(shard, self._shard_grid)))
        name = f"{self._path}/{shard_name(cell)}"
        return name, self._files[name]["size"]
