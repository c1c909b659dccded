"""Which message each step takes, and which steps there are."""

from typing import NamedTuple

import numpy as np

from .clocks import Stream


class Match(NamedTuple):
    """For each step: the message that it takes, how far off that is, and whether there is one."""

    first: np.ndarray
    age: np.ndarray
    found: np.ndarray


def match(stream: Stream, steps: np.ndarray, sync: Stream) -> Match:
    if stream is sync:  # Its own message, even among several of one time.
        before = np.arange(len(steps))
    else:
        before = np.searchsorted(stream.times, steps, "right") - 1
    return Match(before, steps - stream.times[before], before >= 0)
