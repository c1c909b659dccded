"""An array whose values are clipped, normalised or cast as they are read."""

from dataclasses import dataclass

import numpy as np

from ....formats.stores.array import Shape
from ...sources.arrays.base import ArrayFile
from ..volume import Bounds, Normalization, has_channels

_VOXELS_AT_ONCE = 1 << 20  # The arithmetic is in float64, of which a whole box would be too much.
_SINGLE_ERROR = 1e-6  # The slope and the intercept are single floats.


def adjusted(
    file: ArrayFile,
    dtype: str,
    *,
    bounds: list[Bounds] | None = None,
    normalizations: list[Normalization] | None = None,
    may_round: bool = True,
    valid: ArrayFile | None = None,
    masked_channels: tuple[int, ...] = (),
) -> ArrayFile:
    """The array, clipped and then normalised, as `dtype`. Each list has an item for each channel.

    Reading it fails at a value that `dtype` cannot hold, which unless `may_round` is any fraction.
    The `masked_channels` are 0 wherever `valid` is false.
    """
    return _AdjustedArray(
        file.source,
        file.shape,
        dtype,
        file,
        bounds,
        normalizations,
        may_round,
        valid,
        masked_channels,
        geometry=file.geometry,
        fortran=file.fortran,
    )


def snapped(labels: ArrayFile) -> ArrayFile:
    """Labels that NIfTI has scaled into steps, as the whole numbers that they were.

    Saving moved each value by up to half a step. One that is further off stays a fraction.
    """
    slope, intercept = labels.geometry.scaling or (1, 0)
    if abs(slope) >= 1:
        return labels
    return _SnappedArray(
        labels.source,
        labels.shape,
        labels.dtype,
        labels,
        abs(slope) / 2 + _SINGLE_ERROR * abs(intercept),
        geometry=labels.geometry,
        fortran=labels.fortran,
        linked=labels.linked,
    )


@dataclass(frozen=True)
class _SnappedArray(ArrayFile):
    inner: ArrayFile
    tolerance: float

    def _read(self, start: Shape, size: Shape) -> np.ndarray:
        values = self.inner.read(start, size)
        whole = np.rint(values)
        is_near = np.abs(values - whole) <= self.tolerance + _SINGLE_ERROR * np.abs(whole)
        return np.where(is_near, whole, values)


@dataclass(frozen=True)
class _AdjustedArray(ArrayFile):
    inner: ArrayFile
    bounds: list[Bounds] | None
    normalizations: list[Normalization] | None
    may_round: bool
    valid: ArrayFile | None
    masked_channels: tuple[int, ...]

    def _read(self, start: Shape, size: Shape) -> np.ndarray:
        values = self.inner.read(start, size)
        out = np.empty_like(values, self.dtype)
        space = slice(1, None) if has_channels(self) else slice(None)
        is_valid = self.valid.read(start[space], size[space]) if self.valid else None
        if has_channels(self):
            for n in range(len(values)):
                self._fill(out[n], values[n], start[0] + n, is_valid)
        else:
            self._fill(out, values, 0, is_valid)
        return out

    def _fill(
        self, out: np.ndarray, values: np.ndarray, channel: int, is_valid: np.ndarray | None
    ) -> None:
        rows_at_once = max(_VOXELS_AT_ONCE // values[0].size, 1)
        for first in range(0, len(values), rows_at_once):
            rows = slice(first, first + rows_at_once)
            changed = self._adjust(values[rows], channel)
            if is_valid is not None and channel in self.masked_channels:
                changed = np.where(is_valid[rows], changed, 0)
            out[rows] = self._castable(changed)

    def _adjust(self, values: np.ndarray, channel: int) -> np.ndarray:
        if self.bounds:
            low, high = self.bounds[channel]
            values = values.astype(np.float64).clip(low, high)
        if self.normalizations:
            centre, scale = self.normalizations[channel]
            values = (values.astype(np.float64) - centre) / scale
        return values

    def _castable(self, values: np.ndarray) -> np.ndarray:
        """The values, rounded if need be, once it is checked that `dtype` holds them."""
        dtype = np.dtype(self.dtype)
        if dtype.kind == "f":
            misfits = np.isinf(values.astype(dtype)) & np.isfinite(values)
        else:
            values = self._whole_numbers(values)
            limits = np.iinfo(dtype)
            # As a float, the largest 64-bit integer rounds up, but the number after it is exact.
            misfits = ~((values >= limits.min) & (values < limits.max + 1))
        if misfits.any():
            raise self.source.error(
                f"the value {values[misfits][0]} does not fit {dtype}. Choose a wider "
                "--dtype, or --clip."
            )
        return values

    def _whole_numbers(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind != "f":
            return values
        rounded: np.ndarray = np.rint(values.astype(np.float64))
        if not self.may_round:
            fractions = values[values != rounded]
            if len(fractions):
                raise self.source.error(
                    f"it holds {fractions[0]}, but labels and masks are whole numbers. "
                    "Give other targets as --label-aux."
                )
        return rounded
