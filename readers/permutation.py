"""A keyed permutation of 0..n-1 that is computed only where it is needed."""

import math

import numpy as np

from .hashing import scramble

# A Feistel network mixes small ranges poorly, so those are sorted by hash.
_LARGEST_SORTED = 1 << 12
_ROUNDS = 6


def permute(positions: np.ndarray, length: int, key: int) -> np.ndarray:
    """The numbers at these positions of the permutation of `length` that `key` picks."""
    if length <= _LARGEST_SORTED:
        return np.argsort(scramble(key, np.arange(length)), kind="stable").take(positions)
    keys = scramble(key, np.arange(_ROUNDS))
    columns = math.isqrt(length - 1) + 1
    rows = -(-length // columns)
    numbers = _feistel(positions.astype(np.uint64), rows, columns, keys)
    # The rectangle has a few cells too many. Following their cycles leads back inside.
    while len(outside := np.flatnonzero(numbers >= length)):
        numbers[outside] = _feistel(numbers[outside], rows, columns, keys)
    return numbers.view(np.int64)


def _feistel(numbers: np.ndarray, rows: int, columns: int, keys: np.ndarray) -> np.ndarray:
    """Permute a rectangle's cells by shifting its columns and rows in turn, each by a hash."""
    moved: np.ndarray = numbers // np.uint64(columns)
    fixed = numbers - moved * np.uint64(columns)
    shift, spare = np.empty_like(moved), np.empty_like(moved)
    size, other_size = np.uint64(rows), np.uint64(columns)
    for key in keys:
        np.add(fixed, key, out=shift)
        shift *= np.uint64(0xBF58476D1CE4E5B9)
        shift ^= np.right_shift(shift, np.uint64(29), out=spare)
        shift *= np.uint64(0x94D049BB133111EB)
        shift >>= np.uint64(32)
        shift *= size
        shift >>= np.uint64(32)
        moved += shift
        # Modulo without dividing: a number below `size` wraps round to a huge one.
        np.minimum(moved, np.subtract(moved, size, out=spare), out=moved)
        moved, fixed, size, other_size = fixed, moved, other_size, size
    moved *= np.uint64(columns)
    moved += fixed
    return moved
