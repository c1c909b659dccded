"""Where crops lie: drawn at random for training, fixed for validation, or tiled."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...formats.cache import ProcessLock
from ...formats.errors import UsageError, one_of, share, whole_number
from ...formats.units import parse_shape
from ..hashing import derive
from ..permutation import permute
from .census import Census
from .extent import Extent
from .opening import StoredArray


@dataclass(frozen=True)
class Sampling:
    """How training crops are drawn. `VolumeDataset` describes each option."""

    weighting: str = "uniform"
    foreground_threshold: float | None = 0.05
    max_attempts: int = 10
    foreground_prob: float = 0.0
    crop_to_nonzero_mask: bool = False
    sample_nonzero_mask: bool = False

    def __post_init__(self) -> None:
        one_of("weighting", self.weighting, ("uniform", "size"))
        share("foreground_threshold", self.foreground_threshold or 0)
        share("foreground_prob", self.foreground_prob)
        whole_number("max_attempts", self.max_attempts, 1)


class Crop(NamedTuple):
    extent: int
    start: list[int]
    read: tuple[str, ...] = ()
    """The roles that were read into the caller's arrays while choosing it."""


class RandomCrops:
    def __init__(self, extents: list[Extent], sampling: Sampling) -> None:
        self._extents, self._options = extents, sampling
        sizes = [
            (e.high - e.low).prod(dtype=float) if sampling.weighting == "size" else 1
            for e in extents
        ]
        self._shares = np.cumsum(sizes) / np.sum(sizes)
        self._censuses: dict[tuple[int, str], Census] = {}
        self._lock, self.missed = ProcessLock(), 0
        needs = {
            "foreground_prob": "label",
            "crop_to_nonzero_mask": "mask",
            "sample_nonzero_mask": "mask",
        }
        for option, role in needs.items():
            if getattr(sampling, option) and not any(
                isinstance(e.volume.arrays.get(role), StoredArray) for e in extents
            ):
                raise UsageError(f"{option} needs a store that npy2zarr wrote with --{role}.")

    def draw(self, rng: np.random.Generator, arrays: dict[str, np.ndarray]) -> Crop:
        """Judges by the mask and the label alone, reading them into `arrays` if they are there."""
        number = min(
            int(np.searchsorted(self._shares, rng.random(), "right")), len(self._shares) - 1
        )
        extent, options = self._extents[number], self._options
        census = self.census(number, "label") if rng.random() < options.foreground_prob else None
        threshold = (options.foreground_threshold or 0) * (
            "label" in extent.volume.arrays and not census
        )
        judged = {}
        for role in ("mask", "label") if threshold else ("mask",):
            if array := extent.volume.arrays.get(role):
                judged[role] = (
                    arrays[role]
                    if role in arrays
                    else np.empty((array.channels, *extent.patch), array.dtype)
                )
        best: tuple[float, list[int]] = (-2, [])
        for _ in range(options.max_attempts):
            start = (
                extent.centred_on(census.draw(rng)) if census else self._propose(number, rng)
            ).tolist()
            if (score := _score(extent, start, judged)) >= threshold:
                return Crop(number, start, tuple(judged))
            best = max(best, (score, start), key=lambda attempt: attempt[0])
        self._miss(extent, "no mask" if best[0] < 0 else f"less than {threshold:.1%} foreground")
        return Crop(number, best[1])

    def census(self, number: int, role: str) -> Census | None:
        """None unless the extent has some voxel above 0."""
        if not isinstance(array := self._extents[number].volume.arrays.get(role), StoredArray):
            return None
        if (number, role) not in self._censuses:
            self._censuses[number, role] = Census(array, self._extents[number], role == "mask")
        return found if len((found := self._censuses[number, role]).classes) else None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_censuses": {}}

    def _propose(self, number: int, rng: np.random.Generator) -> np.ndarray:
        extent = self._extents[number]
        if self._options.sample_nonzero_mask and (census := self.census(number, "mask")):
            return extent.centred_on(census.draw(rng))
        first, last, mask = extent.first, extent.last, extent.volume.arrays.get("mask")
        if (
            self._options.crop_to_nonzero_mask
            and isinstance(mask, StoredArray)
            and "box" in mask.entry
        ):
            low, high = np.clip(mask.entry["box"], extent.low, extent.high)
            if (low < high).all():
                first, last = np.maximum(first, low - extent.patch + 1), np.minimum(last, high - 1)
        return np.asarray(rng.integers(first, last, endpoint=True))

    def _miss(self, extent: Extent, what: str) -> None:
        with self._lock():
            self.missed += 1
            if self.missed > 1:
                return
        warnings.warn(
            f"A crop of {extent.volume.name} has {what} after {self._options.max_attempts} "
            "attempts, and is used as it is. `missed_crops` counts such crops. For sparse "
            "labels, use foreground_prob with foreground_threshold=0; for a small mask, "
            "sample_nonzero_mask.",
            stacklevel=1,
        )


def _score(extent: Extent, start: list[int], arrays: dict[str, np.ndarray]) -> float:
    """The share of foreground, or -1 if the mask is empty."""
    for role, values in arrays.items():
        extent.read(role, start, values)
        if role == "mask" and not values.any():
            return -1
    if (label := arrays.get("label")) is None:
        return 0
    return np.count_nonzero(label if label.dtype == np.uint8 else label > 0) / label.size


class FixedCrops:
    """The volumes in turn: first each one's centre, then other places, none twice if it can."""

    def __init__(self, extents: list[Extent]) -> None:
        self._extents = extents

    def crop(self, index: int) -> Crop:
        turn, number = divmod(index, len(self._extents))
        extent = self._extents[number]
        grid = (extent.last - extent.first + 1).tolist()
        place = centre = int(np.ravel_multi_index([(n - 1) // 2 for n in grid], grid))
        if turn and (others := math.prod(grid) - 1):
            place = int(permute(np.array([(turn - 1) % others]), others, derive("val crops"))[0])
            place += place >= centre
        return Crop(number, (extent.first + np.unravel_index(place, grid)).tolist())


class Tiles:
    """Evenly spread tiles that cover each extent, overlapping by at least `overlap`."""

    def __init__(self, extents: list[Extent], overlap: float | Sequence[int]) -> None:
        patch = extents[0].patch
        if isinstance(overlap, int):
            overlap = [overlap] * len(patch)
        if isinstance(overlap, Sequence):
            voxels = np.array(parse_shape("overlap", overlap, 0))
        else:
            voxels = (patch * share("overlap", overlap)).astype(int)
        if voxels.shape != patch.shape or (voxels >= patch).any():
            raise UsageError(
                "overlap must be a share below 1, or fewer voxels than the patch on each "
                f"axis; not {overlap!r}."
            )
        self.starts = [
            [
                np.linspace(first, last, -(-(last - first) // step) + 1).round().astype(int)
                for first, last, step in zip(e.first, e.last, patch - voxels, strict=True)
            ]
            for e in extents
        ]
        self.bounds = np.cumsum([0, *(math.prod(map(len, axes)) for axes in self.starts)])

    def crop(self, index: int) -> Crop:
        number = int(np.searchsorted(self.bounds, index, "right")) - 1
        axes = self.starts[number]
        cell = np.unravel_index(index - self.bounds[number], [*map(len, axes)])
        return Crop(number, [int(starts[n]) for starts, n in zip(axes, cell, strict=True)])
