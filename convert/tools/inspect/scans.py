"""The facts about an nnU-Net folder, a file for each channel, NRRD, MetaImage or DICOM."""

import numpy as np

from ....formats.errors import ShardmillError, SourceError, listing
from ....formats.records import Json, to_json
from ....formats.storage.places import Place
from ....formats.units import counted
from ...sources.arrays.affines import orientation
from ...sources.arrays.dicom_files import DIRECTORY
from ...sources.files import Source
from ...volumes.cases import FoundVolumes
from ...volumes.opening.opening import open_volume
from ...volumes.volume import Volume
from .arrays import describe_array
from .commands import MOST_FILES, command, file_flags, spot_checks
from .files import open_file
from .guessing import volume_axes
from .scan_arguments import Arguments, arguments_by_split, arguments_for, find_scan_files
from .splits import merged_splits, split_command

_METHODS = {"ct": "ct", "nonorm": "none", "rescale_to_0_1": "minmax"}
"""By the name of a channel, as nnU-Net chooses. Any other gets a z-score."""
_MOST_LOOKED_INTO = 1 << 28


def describe_set(root: Place) -> Json:
    return _describe(root, Arguments("nnU-Net or Medical Decathlon folder", [root], {}), {})


def describe_scans(path: Place, everything: list[Source]) -> Json | None:
    """None unless the images are NRRD, MetaImage or DICOM, or have a file for each channel."""
    files = find_scan_files(path, everything)
    whole = arguments_for(files)
    return _describe(path, whole, arguments_by_split(files, whole)) if whole else None


def _describe(path: Place, arguments: Arguments, splits: dict[str, Arguments]) -> Json:
    """With `splits`, each of them gets a command."""
    facts: Json = {"source": arguments.kind}
    try:
        found = arguments.find()
    except ShardmillError as error:
        return facts | {"not_convertible": str(error)}
    axes = ""
    volumes, failures = _open_some(found, axes)
    if not volumes:
        example = open_file(found.images[0]).main
        axes = (volume_axes(example) if example else None) or ""
    if axes:
        volumes, failures = _open_some(found, axes)
    facts |= _facts_of(found, volumes)
    if not volumes:
        return facts | {"not_convertible": str(failures[0])}
    flags = ["--axes", axes] if axes else []
    if arguments.channel_names:
        flags += ["--channel-names", ",".join(arguments.channel_names)]
    if found.legend.label_names or found.legend.regions:
        flags += _preparation(volumes, found.legend.channel_names)
    if len({len(volume.shape) for volume in volumes}) > 1:
        flags += ["--patch", "128,128,128"]  # It makes the store one of the 3D volumes.
    problems = [str(error) for error in failures] + _odd_ones(volumes)
    problems += [f"{image}: {case.fault}" for image, case in found.cases.items() if case.fault]
    warnings = [*found.warnings, *([] if splits else merged_splits(found.images))]
    if problems:
        flags.append("--skip-bad")
        warnings.append(f"The command skips bad cases, such as {problems[0]}")
    if warnings:
        facts["warning"] = " ".join(warnings)
    if splits:
        first, *others = _split_commands(path, splits, flags)
        return facts | {"command": first, "next_commands": others}
    named_after = path.parent if path.name == DIRECTORY else path
    flags = file_flags(arguments.files) + flags
    return facts | {"command": command("npy2zarr", named_after, flags, arguments.src)}


def _split_commands(path: Place, splits: dict[str, Arguments], flags: list[str]) -> list[str]:
    first = next(iter(splits))
    return [
        split_command("npy2zarr", path, file_flags(split.files) + flags, split.src, name, first)
        for name, split in splits.items()
    ]


def _open_some(found: FoundVolumes, axes: str) -> tuple[list[Volume], list[SourceError]]:
    volumes, failures = [], []
    for image in spot_checks(found.images):
        try:
            sources, case = found.by_image[image], found.cases[image]
            volumes.append(open_volume(sources, case, axes, None, None, found.legend))
        except SourceError as error:
            failures.append(error)
    return volumes, failures


def _odd_ones(volumes: list[Volume]) -> list[str]:
    """Those that cannot share a store with the first of those with the most axes of space."""
    axes = max(volumes, key=lambda volume: len(volume.shape)).image.geometry.axes
    return [
        f"{volume.image.source}, which has the axes {volume.image.geometry.axes}, and not {axes}."
        for volume in volumes
        if volume.image.geometry.axes != axes
    ]


def _facts_of(found: FoundVolumes, volumes: list[Volume]) -> Json:
    shown = {}
    for volume in volumes[:MOST_FILES]:
        geometry = volume.image.geometry
        sides = orientation(geometry.affine) if geometry.affine and geometry.is_oriented else None
        name = volume.name or volume.image.source.name
        shown[name] = describe_array(volume.image) | {"orientation": sides}
    series = [image for image in found.images if image.members]
    facts = {
        "cases": len(found.images),
        "test_cases": sum(case.is_test for case in found.cases.values()),
        **to_json(found.legend),
        "folds": len(found.folds),
        "series": {found.cases[each].name: _files_of(each) for each in series},
        "volumes": shown,
    }
    return {key: value for key, value in facts.items() if value}


def _files_of(series: Source) -> str:
    return f"({counted(len(series.members), 'file')}: {listing(series.members, 2)})"


def _preparation(volumes: list[Volume], channel_names: list[str]) -> list[str]:
    """The flags that do what nnU-Net would do to a set, as far as its cases need them."""
    geometries = [volume.image.geometry for volume in volumes]
    flags = []
    is_3d = len(volumes[0].shape) == 3
    sides = {orientation(each.affine) for each in geometries if each.affine}
    if is_3d and len(sides) > 1 and all(each.is_oriented for each in geometries):
        flags += ["--orient", "RAS"]
    spacings = {tuple(each.spacing.get(axis) for axis in "zyx") for each in geometries}
    if len(spacings) > 1 and all(len(each.spacing) == len(volumes[0].shape) for each in geometries):
        flags += ["--resample", "median"]
    methods = [_METHODS.get(name.lower(), "zscore") for name in channel_names]
    if is_3d and "ct" not in methods and _is_stripped(volumes[0]):
        flags.append("--crop-nonzero")
        methods = ["zscore-nonzero" if method == "zscore" else method for method in methods]
    return [*flags, "--normalize", methods[0] if len(set(methods)) == 1 else ",".join(methods)]


def _is_stripped(volume: Volume) -> bool:
    """Whether much of its middle slice is 0, as around a brain without its skull."""
    image = volume.image
    if image.nbytes > _MOST_LOOKED_INTO:
        return False
    *channels, depth, height, width = image.shape
    start = (*(0 for _ in channels), depth // 2, 0, 0)
    try:
        values = image.read(start, (*channels, 1, height, width))
    except SourceError:
        return False
    return bool(0 < np.count_nonzero(values) < 0.75 * values.size)
