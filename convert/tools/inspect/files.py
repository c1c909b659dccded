"""Sorting array files into images and their labels, and into stacks of slices or 2D images."""

import dataclasses
import math
from typing import NamedTuple

from ....formats.errors import SourceError, listing
from ....formats.storage.places import Place
from ....formats.stores.foreign import is_zarr
from ...sources.arrays.base import ArrayFile
from ...sources.arrays.opening import SUFFIXES, array_keys, open_array
from ...sources.arrays.slices import holds_slices
from ...sources.files import Source, find_sources
from ...volumes.finding import nnunet
from .commands import MOST_FILES, spot_checks
from .guessing import role_of, roles_of
from .spelling import Speller

SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}
_MOST_ARRAYS_OF_A_FILE = 256


class Opened(NamedTuple):
    """A file's arrays, as far as they open."""

    source: Source
    arrays: list[ArrayFile]
    error: str | None

    @property
    def main(self) -> ArrayFile | None:
        """The largest array that is not named as a label."""
        unnamed = [array for array in self.arrays if not role_of(array.source.key)]
        return max(unnamed or self.arrays, key=lambda array: math.prod(array.shape), default=None)


class Files(NamedTuple):
    everything: list[Source]
    images: list[Source]
    companions: dict[str, list[Source]]
    """Labels and masks, by their role."""
    opened: list[Opened]
    """Some of the images."""
    is_2d_set: bool
    """Whether folders of pictures hold separate images, and not the slices of a volume each."""
    speller: Speller
    warnings: list[str]


def find_files(path: Place, may_have_stacks: bool = True) -> Files:
    speller = Speller(path, lambda folder: is_zarr(folder) or holds_slices(folder))
    sources = find_sources(path, SUFFIXES, speller.whole)
    folders = [source for source in sources if source.file.is_dir() and not is_zarr(source.file)]
    is_2d_set = not all(may_have_stacks and _is_stack(folder) for folder in folders[:MOST_FILES])
    warnings = []
    if is_2d_set:
        speller = Speller(path, is_zarr)
        sources = find_sources(path, SUFFIXES, is_zarr)
        warnings.append("The pictures are taken for separate 2D images, and not for slices.")
    elif folders:
        warnings.append(
            "A folder's pictures are taken for the slices of one volume. If they are separate "
            "images, add a 2D --patch."
        )
    held_out = _held_out_folders(sources)
    chosen = [source for source in sources if held_out.isdisjoint(source.name.split("/"))]
    if held_out:
        warnings.append(f"The command leaves out the cases in {listing(sorted(held_out))}.")
    images, companions = by_role(chosen)
    opened = [open_file(source) for source in spot_checks(images)]
    return Files(sources, images, companions, opened, is_2d_set, speller, warnings)


def open_file(source: Source) -> Opened:
    arrays: list[ArrayFile] = []
    try:
        for inner in _each_array(source):
            arrays.append(open_array(inner, None))
    except SourceError as error:
        return Opened(source, arrays, error.cause)
    return Opened(source, arrays, None)


def _each_array(source: Source) -> list[Source]:
    keys = array_keys(source)[:_MOST_ARRAYS_OF_A_FILE]
    if source.key or len(keys) < 2:
        return [source]
    return [dataclasses.replace(source, name=f"{source.name}:{key}", key=key) for key in keys]


def _is_stack(folder: Source) -> bool:
    """Whether its pictures are grey, of one size, and numbered in one series."""
    if folder.file.name in nnunet.FOLDERS:
        return False
    stack = open_file(folder).main
    if stack is None or stack.geometry.doubt or "c" in stack.geometry.axes or stack.shape[0] == 1:
        return False
    slices = [open_file(file).main for file in spot_checks(find_sources(folder.file, SUFFIXES))]
    return len({picture.shape for picture in slices if picture}) == 1


def _held_out_folders(sources: list[Source]) -> set[str]:
    """Those of a set's test and validation cases."""
    folders = {part for source in sources for part in source.name.split("/")}
    held_out = {"imagesTs", "labelsTs", "imagesVa", "labelsVa"}
    return folders & held_out if "imagesTr" in folders else set()


def by_role(sources: list[Source]) -> tuple[list[Source], dict[str, list[Source]]]:
    """The images, and the others by their role."""
    grouped: dict[str, list[Source]] = {}
    for source, role in zip(sources, roles_of([source.name for source in sources]), strict=True):
        grouped.setdefault(role or "image", []).append(source)
    if "image" not in grouped:  # Then the names mislead.
        return sources, {}
    return grouped.pop("image"), grouped
