"""Guessing what an array is for, from its name, its shape and its first values."""

import functools
import operator
import re
from collections import Counter

import numpy as np

from ....formats.errors import ShardmillError
from ...sources.arrays.base import ArrayFile
from ...sources.arrays.opening import NUMPY_SUFFIXES
from ...volumes.opening.axes import image_axes

_ROLE_WORDS = {
    "mask": r"masks?",
    "label": r"labels?(tr|ts|va)?|lbls?|segs?|segmentations?|gt|(ground)?truth|annotations?",
}
_LONGEST_SIDE_OF_GRIDS = {3: 64, 4: 128}
"""For an array of 3 axes and of 4. Anything longer is more likely a volume."""
_MOST_UNPACKED_BYTES = 1 << 27
_ROUNDING_ERROR = 0.05
"""A NIfTI file that is scaled to fit its integers is this near to a label's own values."""


def role_of(name: str) -> str | None:
    """`mask` or `label`, if a word of the name suggests it. None for an image."""
    return _role(_words(name))


def roles_of(names: list[str]) -> list[str | None]:
    """The `role_of` each of these, going by the words that not all of them have."""
    words = [_words(name) for name in names]
    shared = functools.reduce(operator.and_, words)
    roles = [_role(each - shared) for each in words]
    # People call their labels masks. A mask of valid voxels comes only beside labels.
    if "label" not in roles:
        return ["label" if role else None for role in roles]
    return roles


def _words(name: str) -> Counter[str]:
    return Counter(re.findall(r"[a-z]+", name.lower()))


def _role(words: Counter[str]) -> str | None:
    for role, pattern in _ROLE_WORDS.items():
        if any(re.fullmatch(pattern, word) for word in words):
            return role
    return None


def volume_axes(array: ArrayFile) -> str | None:
    """The `--axes` that make the array a volume: "" if it needs none, None if none would do."""
    if not _holds_real_numbers(array):
        return None
    likeliest = "zyx" if len(array.shape) == 3 else array.geometry.axes.replace("t", "c")
    for axes in ("", likeliest, "czyx"):
        if _can_have_axes(array, axes):
            return axes
    return None


def looks_like_grids(array: ArrayFile, any_size: bool = False) -> bool:
    """Whether it is cubes, small unless `any_size`, that begin with whole numbers from 0 up."""
    name, dimensions = array.source.path.lower(), len(array.shape)
    if not (name.endswith(NUMPY_SUFFIXES) and array.nbytes and _holds_real_numbers(array)):
        return False
    if dimensions not in _LONGEST_SIDE_OF_GRIDS:
        return False
    longest = _LONGEST_SIDE_OF_GRIDS[dimensions]
    grid_shape = tuple(min(side, longest) for side in array.shape[-3:])
    if max(array.shape[-3:]) > longest and not any_size:
        return False
    if name.endswith(".npz") and array.nbytes > _MOST_UNPACKED_BYTES:  # Too slow to look into.
        return np.dtype(array.dtype).kind != "f"
    size = (1, *grid_shape) if dimensions == 4 else grid_shape
    grid = array.read((0,) * dimensions, size).astype(float)
    return bool((grid >= 0).all() and (grid == np.floor(grid)).all())


def holds_fractions(array: ArrayFile) -> bool:
    """Whether it is sure to have values that no label can. A large array is not looked into."""
    if np.dtype(array.dtype).kind != "f" or not 0 < array.nbytes <= _MOST_UNPACKED_BYTES:
        return False
    values = array.read((0,) * len(array.shape), array.shape)
    return not np.allclose(values, np.round(values), rtol=0, atol=_ROUNDING_ERROR)


def _holds_real_numbers(array: ArrayFile) -> bool:
    return np.dtype(array.dtype).kind in "biuf"


def _can_have_axes(array: ArrayFile, axes: str) -> bool:
    if "?" in axes or len(set(axes)) < len(axes):
        return False
    try:
        image_axes(array, axes, None)
    except ShardmillError:
        return False
    return True
