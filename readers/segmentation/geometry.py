"""Where an output's pixels come from. Each step is a window on the one before it, so that only the
source pixels that reach the output are ever decoded or resized.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...formats.tiles import Span

Size = tuple[int, ...]
Read = Callable[[Span, Span], np.ndarray]


class Plan(NamedTuple):
    """Resize the source to `resized`, cut `size` at `corner`, flip, resize to `scaled`, and cut
    `target` at `offset`.
    """

    source: Size
    resized: Size
    corner: Size
    size: Size
    flip: bool
    scaled: Size
    offset: Size
    target: Size

    @property
    def filled(self) -> Size:
        """The part of the target that is not padding."""
        return tuple(
            min(t, s - o) for t, s, o in zip(self.target, self.scaled, self.offset, strict=True)
        )

    def info(self) -> np.ndarray:
        rows = np.array([self.size, self.target, self.scaled, self.offset], np.float32)
        rows[2] /= rows[0]
        return rows

    def image(self, read: Read) -> np.ndarray:
        def cropped(rows: Span, columns: Span) -> np.ndarray:
            if self.flip:
                columns = self.size[1] - columns[1], self.size[1] - columns[0]
            rows, columns = (
                (low + n, high + n)
                for (low, high), n in zip((rows, columns), self.corner, strict=True)
            )
            return _bilinear(read, self.source, self.resized, rows, columns, False)

        rows, columns = (
            (first, first + n) for first, n in zip(self.offset, self.filled, strict=True)
        )
        return _bilinear(cropped, self.size, self.scaled, rows, columns, self.flip)

    def label(self, read: Read) -> np.ndarray:
        picks = []
        for axis in (0, 1):
            inner = _nearest(
                self.offset[axis] + np.arange(self.filled[axis]), self.size[axis], self.scaled[axis]
            )
            inner = self.size[1] - 1 - inner if axis and self.flip else inner
            picks.append(_nearest(inner + self.corner[axis], self.source[axis], self.resized[axis]))
        rows, columns = ((int(each.min()), int(each.max()) + 1) for each in picks)
        return np.asarray(
            read(rows, columns).take(picks[0] - rows[0], 0).take(picks[1] - columns[0], 1)
        )


@dataclass(frozen=True)
class Pipeline:
    augment: bool
    crop_size: Size | None
    output_size: Size | None
    scale: tuple[float, float]
    scales_first: bool

    def plan(self, source: Size, draws: np.ndarray) -> Plan:
        """`draws` are six independent uniform numbers. The arithmetic is TensorFlow's float32."""
        crop = self.crop_size if self.augment else None
        resized = self.output_size if crop and self.output_size else source
        size, target = resized, crop or self.output_size or source
        corner: Size = (0, 0)
        factor = np.float32(
            self.scale[0] + (self.scale[1] - self.scale[0]) * draws[3] if self.augment else 1
        )
        if crop and self.scales_first:
            scaled = np.maximum(np.round(factor * np.array(size, np.float32)), 1)
            offset = (np.maximum(scaled - crop, 0) + 1) * draws[4:]
        else:
            if crop:
                if crop[0] > size[0] or crop[1] > size[1]:
                    raise ValueError(f"crop_size {crop} does not fit into an image of {size}")
                size, corner = crop, _whole((np.subtract(size, crop) + 1) * draws[:2])
            current, wanted = np.array([size, target], np.float32)
            scaled = np.maximum(np.round(current * (np.round(factor * wanted) / current).min()), 1)
            offset = np.maximum(scaled - wanted, 0) * draws[4:].astype(np.float32) * self.augment
        flip = self.augment and bool(draws[2] < 0.5)
        return Plan(source, resized, corner, size, flip, _whole(scaled), _whole(offset), target)


def _whole(values: np.ndarray) -> Size:
    return tuple(values.astype(int).tolist())


def _nearest(indexes: np.ndarray, before: int, after: int) -> np.ndarray:
    places = (indexes.astype(np.float32) + 0.5) * (np.float32(before) / np.float32(after))
    return np.asarray(np.minimum(places.astype(int), before - 1))


def _bilinear(
    read: Read, before: Size, after: Size, rows: Span, columns: Span, mirrored: bool
) -> np.ndarray:
    """A window of the image resized, with half-pixel centres and no antialiasing.

    If `mirrored`, what `read` gives is still to be flipped, which the same pass does.
    """
    import cv2

    if before == after:
        return np.asarray(cv2.flip(read(rows, columns), 1)) if mirrored else read(rows, columns)
    spans, matrix = [], np.zeros((2, 3))
    for axis, (low, high) in enumerate((rows, columns)):
        step = before[axis] / after[axis]
        first, last = (low + 0.5) * step - 0.5, (high - 0.5) * step - 0.5
        spans.append((max(int(first), 0), min(int(last) + 2, before[axis])))
        matrix[1 - axis, [1 - axis, 2]] = step, first - spans[-1][0]
    if mirrored:
        matrix[0] = -matrix[0, 0], 0, spans[1][1] - spans[1][0] - 1 - matrix[0, 2]
    size = columns[1] - columns[0], rows[1] - rows[0]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(
        cv2.warpAffine(read(*spans), matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    )
