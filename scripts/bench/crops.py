"""Random crops by any reader of boxes."""

import time
from pathlib import Path

import numpy as np

PATCH, CROPS = (112, 112, 112), 48


def crops_by(read, shape, count=CROPS):
    rng = np.random.default_rng(0)

    def work():
        for start in rng.integers(0, np.subtract(shape, PATCH), (count, 3), endpoint=True).tolist():
            read(tuple(slice(at, at + size) for at, size in zip(start, PATCH, strict=True)))
        return count

    return work


def best_layout(opener, paths, volume):
    """The name of the array that a reader is quickest on in a short trial, and a round on it."""
    times = {}
    for path in paths:
        read = opener(path)
        assert np.array_equal(read(np.s_[5:9, 100:140, :]), volume[5:9, 100:140]), (
            "it gave other data"
        )
        started = time.perf_counter()
        crops_by(read, volume.shape, 12)()
        times[path] = time.perf_counter() - started
    best = min(times, key=times.get)
    return Path(best).name, crops_by(opener(best), volume.shape)
