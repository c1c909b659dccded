"""The box in which an array is not 0."""

from collections.abc import Sequence

import numpy as np

from ...formats.records import Record
from ...formats.stores.array import Shape


class BoundingBox(Record, frozen=True):
    start: list[int]
    stop: list[int]


def nonzero_box(values: np.ndarray, start: Shape) -> BoundingBox | None:
    """In the coordinates of the whole array, in which `values` begin at `start`."""
    box_start, box_stop = [], []
    is_filled = values != 0
    for offset in start:
        filled = np.flatnonzero(is_filled.any(tuple(range(1, is_filled.ndim))))
        if len(filled) == 0:
            return None
        box_start.append(offset + int(filled[0]))
        box_stop.append(offset + int(filled[-1]) + 1)
        is_filled = np.asarray(is_filled.any(0))
    return BoundingBox(box_start, box_stop)


def enclosing_box(boxes: Sequence[BoundingBox | None], dimensions: int) -> BoundingBox | None:
    """Along the axes of space."""
    found = [box for box in boxes if box]
    if not found:
        return None
    start = np.min([box.start[-dimensions:] for box in found], axis=0)
    stop = np.max([box.stop[-dimensions:] for box in found], axis=0)
    return BoundingBox(start.tolist(), stop.tolist())
