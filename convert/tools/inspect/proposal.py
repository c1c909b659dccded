"""The command for array files. It is tried against some of their headers before it is shown."""

import contextlib
from typing import NamedTuple, cast

from ....formats.errors import ShardmillError, SourceError, listing
from ....formats.records import Json
from ....formats.storage.places import Place
from ...sources.arrays.base import ArrayFile
from ...sources.arrays.opening import is_zarr_source
from ...sources.arrays.zarr_arrays import describe_zarr
from ...sources.files import Locations
from ...volumes.finding.finding import find_volumes
from ...volumes.opening.axes import ImageWithAxes, image_axes
from ...volumes.opening.opening import open_volume
from ...volumes.options import VolumeOptions, dimensions_of
from .commands import command, file_flags, spot_checks
from .files import Files, Opened, open_file
from .grids import grid_flags, picture_warnings
from .guessing import holds_fractions, roles_of, volume_axes
from .splits import by_split, files_by_split, merged_splits, split_command

_LARGEST_2D_PATCH = 256
_OTHER_AXES = {3: ("yxc", "cyx"), 4: ("zyxc",)}
"""What the axes of a plain array may be, if the likeliest do not fit its label."""


class Proposal(NamedTuple):
    commands: list[str]
    """To be run in this order."""
    warnings: list[str]


class _Alike(NamedTuple):
    """Main arrays that one command can convert together."""

    arrays: list[ArrayFile]
    axes: str
    """The `--axes` that they need, if any."""


class _VolumeCommand(NamedTuple):
    """The arguments of `npy2zarr`."""

    src: list[Place]
    companions: dict[str, list[Place]]
    axes: str
    patch: tuple[int, ...] | None

    def flags(self) -> list[str]:
        flags = file_flags(self.companions)
        if self.axes:
            flags += ["--axes", self.axes]
        if self.patch:
            flags += ["--patch", ",".join(map(str, self.patch))]
        return flags

    def options(self) -> VolumeOptions:
        given: Json = {**self.companions, "axes": self.axes or None, "patch": self.patch}
        return VolumeOptions(**given)


def propose(files: Files) -> Proposal:
    """It raises what the conversion would, if no command will do."""
    alike = _likeliest_arrays(files.opened)
    first = alike.arrays[0]
    example = next(file for file in files.opened if file.main is first)
    needs_skipping = len(alike.arrays) < len(files.opened)
    warnings = []
    if needs_skipping:
        warnings.append(
            f"The files differ in kind. The command takes only those like {first.source.name}."
        )
    src = _images(files, first, warnings)
    inner_keys = {} if files.companions else _inner_keys(example, first)
    inner = {role: _with_key(files, first, key) for role, key in inner_keys.items()}
    taken = {first.source.key, *inner_keys.values()}
    others = [array.source.key for array in example.arrays if array.source.key not in taken]
    if others:
        warnings.append(f"The command leaves out other arrays of a file: {listing(others, 6)}.")
    fields = _grid_fields(files, first)
    if fields is not None and not inner:
        flags = [*fields, "--skip-bad"] if needs_skipping else fields
        commands = _grid_commands(files, alike.arrays, src, flags, warnings)
        if commands:
            return Proposal(commands, warnings)

    patch = _patch(alike) if files.is_2d_set and _is_2d(first) else None
    arguments = _VolumeCommand(src, _outer_companions(files, warnings) or inner, alike.axes, patch)
    arguments, failures = _first_that_fits(arguments, first, warnings)
    if failures and not needs_skipping:
        warnings.append(f"The command skips bad files, such as {failures[0]}")
    skip = ["--skip-bad"] if failures or needs_skipping else []
    commands = _volume_commands(files, arguments, first, inner_keys, skip)
    if not commands:
        warnings += merged_splits(files.images)
        commands = [command("npy2zarr", files.speller.root, arguments.flags() + skip, src)]
    return Proposal(commands, warnings)


def _volume_commands(
    files: Files, whole: _VolumeCommand, example: ArrayFile, keys: dict[str, str], skip: list[str]
) -> list[str]:
    """One for each split, if there are splits and each converts by itself as the `whole` does."""
    splits = files_by_split(files)
    commands = []
    for name, split in splits.items():
        try:
            inner = {role: _with_key(split, example, key) for role, key in keys.items()}
            companions = _outer_companions(split, []) or inner
            arguments = whole._replace(src=_images(split, example, []), companions=companions)
            _try(arguments, [])
        except ShardmillError:
            return []
        root, flags, first = files.speller.root, arguments.flags() + skip, next(iter(splits))
        commands.append(split_command("npy2zarr", root, flags, arguments.src, name, first))
    return commands


def _grid_commands(
    files: Files, arrays: list[ArrayFile], src: list[Place], flags: list[str], warnings: list[str]
) -> list[str]:
    """One for each split, or one for all. There are none if the arrays are more likely volumes."""
    root = files.speller.root
    splits = {name: files._replace(images=part) for name, part in by_split(files.images).items()}
    sources = {name: _images(split, arrays[0], []) for name, split in splits.items()}
    first = next(iter(splits), "")
    layout = grid_flags(splits.get(first, files), arrays, sources.get(first, src))
    if layout is None:
        return []
    warnings += picture_warnings(arrays[0])
    if not splits:
        warnings += merged_splits(files.images)
        return [command("npy2wds", root, [*layout, *flags], src)]
    return [
        split_command("npy2wds", root, [*layout, *flags], places, name, first)
        for name, places in sources.items()
    ]


def _likeliest_arrays(files: list[Opened]) -> _Alike:
    """Those like the first main array that needs no `--axes`, or else like the first usable one."""
    groups: dict[tuple[str, int, int], _Alike] = {}
    for array in (file.main for file in files):
        axes = None if array is None else volume_axes(array)
        if array is not None and axes is not None:
            lengths = dict(zip(axes or array.geometry.axes, array.shape, strict=False))
            kind = axes, len(array.shape), lengths.get("c", 1)
            groups.setdefault(kind, _Alike([], axes)).arrays.append(array)
    if not groups:
        raise ShardmillError(
            files[0].error or "it is neither grids of ids nor a 2D or 3D volume of real numbers."
        )
    return min(groups.values(), key=lambda group: group.axes != "")


def _images(files: Files, example: ArrayFile, warnings: list[str]) -> list[Place]:
    """SRC, with the example's key if files hold several arrays."""
    # A folder would be taken for the stack of the pictures that lie among its volumes.
    is_among_pictures = files.is_2d_set and not _is_2d(example)
    if example.source.key or is_among_pictures:
        if len({image.file.suffix for image in files.images}) > 1:
            warnings.append(f"The command takes only the {example.source.file.suffix} files.")
        return _with_key(files, example, example.source.key)
    if len(files.images) == len(files.everything):
        return [files.speller.root]
    companions = [source for sources in files.companions.values() for source in sources]
    return files.speller.spell(files.images, besides=companions)


def _is_2d(array: ArrayFile) -> bool:
    return len(array.shape) - array.geometry.axes.count("c") == 2


def _with_key(files: Files, example: ArrayFile, key: str) -> list[Place]:
    """That array of each file of the example's format. A key can follow a glob, but no folder."""
    file = example.source.file
    alike = [image for image in files.images if image.file.suffix == file.suffix]
    places = files.speller.spell(alike, folders=False)
    if not key:
        return places
    if file.is_dir() and file.suffix.lower() != ".zarr":
        return [place / key for place in places]
    return [place.respelt(f"{place}:/{key}") for place in places]


def _outer_companions(files: Files, warnings: list[str]) -> dict[str, list[Place]]:
    """The labels and masks that are files of their own, by their option."""
    by_option = {}
    for role, sources in files.companions.items():
        example = open_file(sources[0]).main
        option = role
        if example and role == "label" and holds_fractions(example):
            option = "label_aux"
            warnings.append(f"{sources[0].name} holds fractions, so it is no --label.")
        elif example and example.geometry.axes.endswith("c"):
            warnings.append(f"{sources[0].name} is in colour. Its colours do not become class ids.")
        by_option[option] = files.speller.spell(sources)
    return by_option


def _inner_keys(example: Opened, image: ArrayFile) -> dict[str, str]:
    """For each role, the key of the labels or the mask that lie within the image's own file."""
    others = [array for array in example.arrays if array is not image and len(array.shape) > 1]
    keys = [array.source.key for array in others]
    by_role: dict[str, str] = {}
    for key, role in zip(keys, roles_of([image.source.key, *keys])[1:], strict=True):
        if role:
            by_role.setdefault(role, key)
    if not by_role and is_zarr_source(image.source):
        labels = list(describe_zarr(image.source).labels.values())
        if labels:
            by_role["label"] = labels[0].name_within(image.source.file)
    return by_role


def _grid_fields(files: Files, grids: ArrayFile) -> list[str] | None:
    """The flags for a file with a class for each grid. None if the companions are anything else."""
    if not files.companions:
        return []
    labels = files.companions.get("label", [])
    if len(files.images) != 1 or len(labels) != 1 or len(files.everything) != 2:
        return None
    classes = open_file(labels[0]).main
    is_one_each = classes and len(grids.shape) == 4 and classes.shape == grids.shape[:1]
    if not is_one_each or labels[0].file.suffix != ".npy":
        return None
    return ["--field", f"label={labels[0].path}"]


def _patch(pictures: _Alike) -> tuple[int, ...]:
    """A 2D one, which tells `npy2zarr` that a folder is no stack."""
    sizes = [
        ImageWithAxes(picture, image_axes(picture, pictures.axes, None)).space
        for picture in pictures.arrays
    ]
    return tuple(min(_LARGEST_2D_PATCH, *(size[axis] for size in sizes)) for axis in "yx")


def _first_that_fits(
    arguments: _VolumeCommand, image: ArrayFile, warnings: list[str]
) -> tuple[_VolumeCommand, list[SourceError]]:
    """The arguments, with other axes if those alone fit the labels, and what `_try` gives."""
    try:
        return arguments, _try(arguments, warnings)
    except SourceError:
        for axes in () if image.geometry.axes else _OTHER_AXES.get(len(image.shape), ()):
            other = arguments._replace(axes=axes)
            with contextlib.suppress(ShardmillError):
                return other, _try(other, warnings)
        raise


def _try(arguments: _VolumeCommand, warnings: list[str]) -> list[SourceError]:
    """Pair the files as `npy2zarr` will, and open some. If all of those fail, it raises."""
    found = find_volumes(cast(Locations, arguments.src), arguments.options())
    volumes = spot_checks(found.images)
    dimensions = dimensions_of(arguments.patch, None, arguments.axes)
    failures = []
    for image in volumes:
        sources, case = found.by_image[image], found.cases[image]
        try:
            open_volume(sources, case, arguments.axes, dimensions, None, found.legend)
        except SourceError as error:
            failures.append(error)
    if len(failures) == len(volumes):
        raise failures[0]
    warnings += found.warnings
    return failures
