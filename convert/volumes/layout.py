"""Choosing the chunks and shards of a volume."""

import math

import numpy as np

from ...formats.zarr_array import ArraySpec, Shape

_SHARD_BYTES = 1 << 26


def choose_layout(shape: Shape, dtype: str, patch: Shape, codec: str) -> ArraySpec:
    chunks = tuple(
        min(max(size // 2, 1), length) for size, length in zip(patch, shape, strict=True)
    )
    shards = list(chunks)
    for axis in reversed(range(len(shape))):
        room = _SHARD_BYTES // (math.prod(shards) * np.dtype(dtype).itemsize)
        shards[axis] *= max(min(room, -(-shape[axis] // chunks[axis])), 1)
    return ArraySpec(shape, dtype, chunks, tuple(shards), codec)
