"""Whether array files are voxel grids, and the flags that their layout calls for."""

import re

import numpy as np

from ....formats.storage.places import Place
from ....formats.units import format_shape
from ...sources.arrays.base import ArrayFile
from ...voxels.classes import could_be_classes, folder_names
from .commands import MOST_FILES
from .files import Files
from .guessing import looks_like_grids

_WORLD_WORDS = re.compile(r"(?<![a-z])(worlds?|blocks|voxels?|minecraft|terrain)(?![a-z])")
_LONGEST_WHOLE_SIDE = 128
_COLOURS = 3


def grid_flags(files: Files, arrays: list[ArrayFile], src: list[Place]) -> list[str] | None:
    """Those of `npy2wds`. None if the arrays are more likely volumes."""
    names = f"{files.speller.root.absolute().name}/{arrays[0].source.name}".lower()
    is_world = bool(_WORLD_WORDS.search(names))
    if not all(looks_like_grids(array, any_size=is_world) for array in arrays[:MOST_FILES]):
        return None
    shapes = {array.shape[-3:] for array in arrays}
    flags = []
    if len(shapes) > 1 or max(map(max, shapes)) > _LONGEST_WHOLE_SIDE:
        flags += ["--tile", "32"]
    if could_be_classes(folder_names(src, files.images)) and not files.companions:
        flags.append("--classes")
    return flags


def picture_warnings(array: ArrayFile) -> list[str]:
    """For an array that is taken for grids, but has the shape of CIFAR's or MNIST's pictures."""
    *_, depth, height, width = array.shape
    are_in_colour = len(array.shape) == 4 and _COLOURS in (depth, width) and height > _COLOURS
    are_grey = len(array.shape) == 3 and depth > height == width
    if np.dtype(array.dtype) != np.uint8 or not (are_in_colour or are_grey):
        return []
    return [
        f"{array.source.name} is taken for voxel grids of {format_shape(array.shape[-3:])}. If it "
        "holds pictures, store them with write_shards, from Python."
    ]
