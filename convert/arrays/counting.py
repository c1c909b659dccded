"""How often each value occurs in integer arrays."""

from collections.abc import Iterable

import numpy as np

Counts = tuple[np.ndarray, np.ndarray]
"""Distinct values in rising order, and how often each occurs."""

_PIECE = 1 << 18  # `bincount` widens its input to 64 bits. In pieces, that stays in the cache.


def count_values(values: np.ndarray) -> Counts:
    flat = values.ravel("K")
    if flat.dtype.kind == "b":
        flat = flat.view(np.uint8)
    if flat.itemsize > 2 or flat.size < 1 << 16:
        # Labels come in long runs, so there is far less to sort once those are collapsed.
        firsts = np.flatnonzero(np.concatenate([[flat.size > 0], flat[1:] != flat[:-1]]))
        return merge_counts([(flat[firsts], np.diff(firsts, append=flat.size))])
    # Bytes are counted in pairs, which halves the work.
    words = flat[: flat.nbytes // 2 * 2 // flat.itemsize].view(np.uint16)
    counts = np.zeros(1 << 16, np.int64)
    for start in range(0, len(words), _PIECE):
        found = np.bincount(words[start : start + _PIECE])
        counts[: len(found)] += found
    if flat.itemsize == 1:
        pairs = counts.reshape(256, 256)
        counts = pairs.sum(0) + pairs.sum(1)
        counts[flat[2 * len(words) :].view(np.uint8)] += 1
    seen = np.flatnonzero(counts)
    return merge_counts([(seen.astype(f"u{flat.itemsize}").view(flat.dtype), counts[seen])])


def merge_counts(parts: Iterable[Counts]) -> Counts:
    values, counts = (np.concatenate(column) for column in zip(*parts, strict=True))
    if not len(values):
        return values, counts.astype(np.int64)
    order = np.argsort(values)
    values = values[order]
    firsts = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))
    return values[firsts], np.add.reduceat(counts[order], firsts)
