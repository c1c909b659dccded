"""Random flips and right-angle turns, the same for all of a crop's arrays."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...formats.errors import UsageError, whole_number
from ...formats.zarr_array import Shape, last_axes
from .opening import Volume


class Turn(NamedTuple):
    order: list[int]
    flipped: list[bool]

    def apply(self, crop: np.ndarray) -> None:
        """In place, on an array with its channels first."""
        if any(self.flipped) or self.order != sorted(self.order):
            steps = (slice(None, None, -1 if flipped else 1) for flipped in self.flipped)
            crop[...] = crop.transpose(0, *(axis + 1 for axis in self.order))[
                last_axes(steps)
            ].copy()


class Turning:
    def __init__(
        self, flip: bool | Sequence[int], rotate: bool, patch: Shape, volumes: list[Volume]
    ) -> None:
        axes = range(len(patch) * flip) if isinstance(flip, bool) else np.ravel(flip).tolist()
        self._flips = [
            whole_number("flip's axis", a, -len(patch), len(patch) - 1) % len(patch) for a in axes
        ]
        self._dimensions = len(patch)
        self._groups = [_alike(patch, volume.spacing) if rotate else [] for volume in volumes]
        if rotate and not any(self._groups):
            raise UsageError(
                f"rotate needs two axes of equal spacing and patch size, but the spacing is "
                f"{volumes[0].spacing} and the patch {patch}. Use flip alone, or a square patch."
            )

    def __bool__(self) -> bool:
        return bool(self._flips) or any(self._groups)

    def draw(self, number: int, rng: np.random.Generator) -> Turn:
        order, flipped = np.arange(self._dimensions), np.zeros(self._dimensions, bool)
        if group := self._groups[number]:
            order[group] = rng.permutation(group)
            flipped[group] = rng.random(len(group)) < 0.5
            # A turn never mirrors: its swaps and flips together are even.
            swaps = sum(a > b for n, a in enumerate(order) for b in order[n + 1 :])
            flipped[group[0]] ^= bool((swaps + flipped.sum()) % 2)
        flipped[self._flips] ^= rng.random(len(self._flips)) < 0.5
        return Turn(order.tolist(), flipped.tolist())


def _alike(patch: Shape, spacing: Sequence[float]) -> list[int]:
    """The axes that may trade places. With at most three, there is at most one such group."""
    axes = range(len(patch))
    groups = (
        [
            b
            for b in axes
            if patch[a] == patch[b] and math.isclose(spacing[a], spacing[b], rel_tol=1e-3)
        ]
        for a in axes
    )
    return next((group for group in groups if len(group) > 1), [])
