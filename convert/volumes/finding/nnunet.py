"""Knowing nnU-Net's files without its dataset.json, so that none is taken for what it is not.

It keeps each channel of a case in a file of its own, `imagesTr/CASE_0000`, `CASE_0001` and so on,
and the case's label in `labelsTr/CASE`.
"""

import glob
import re
import shlex
from collections import defaultdict

from ....formats.errors import ShardmillError, listing
from ...sources.files import Source
from ..cases import Case, FoundVolumes, channel_key, nothing_found
from .pairing import Words, plain_words

FOLDERS = ("imagesTr", "imagesTs", "labelsTr", "labelsTs")
CHANNEL_FILE = re.compile(r"(?P<case>.+)_(?P<channel>\d{4})")

_MOST_CHANNELS = 16


def as_cases(images: list[Source], files_of_a_case: int) -> FoundVolumes | None:
    """New scans for a set whose cases have so many files. None unless they are named likewise."""
    by_case = _numbered(images)
    are_all_numbered = sum(map(len, by_case.values())) == len(images)
    if not (files_of_a_case and are_all_numbered and any(0 in each for each in by_case.values())):
        return None
    found, expected = nothing_found(), range(files_of_a_case)
    for name, files in by_case.items():
        fault = ""
        if set(files) != set(expected):
            own, wanted = (listing(f"_{n:04d}" for n in sorted(each)) for each in (files, expected))
            fault = (
                f"the case {name} has the channels {own}, but those of the store have "
                f"{wanted}. Give just those files, or their folder."
            )
        sources = {channel_key(n): files[key] for n, key in enumerate(sorted(files))}
        found.add(sources, Case(name, fault=fault))
    return found


def check_names(images: list[Source], companions: list[Source]) -> list[str]:
    """Refuse what is surely nnU-Net's and would be misread. Gives warnings of what may be."""
    labels = [image for image in images if image.file.parent.name.startswith("labelsT")]
    others = [image for image in images if not image.file.parent.name.startswith("labelsT")]
    warnings = _check_channels(others, companions + labels)
    training = [image for image in others if image.file.parent.name == "imagesTr"]
    if labels and training:
        folder = training[0].file.parent
        raise ShardmillError(
            f"{folder.parent}: this is an nnU-Net folder, whose labels would be stored as images. "
            "Give that folder alone, with its dataset.json. Or give its "
            f"parts: convert npy2zarr {shlex.quote(str(folder))} OUT "
            f"--label {shlex.quote(str(folder.parent / 'labelsTr'))}"
        )
    return warnings


def _check_channels(images: list[Source], companions: list[Source]) -> list[str]:
    cases = _cases(images)
    if not cases:
        return []
    names = {_name_of(companion.stem) for companion in companions} - {()}
    # A second file with a label of its own is a volume of its own.
    cases = {case: files for case, files in cases.items() if _name_of(files[1].stem) not in names}
    for case, files in cases.items():
        has_label = _name_of(case) in names
        is_in_folder = files[0].file.parent.name in FOLDERS
        if has_label or (is_in_folder and _seems_a_case(case, files, len(cases))):
            raise ShardmillError(
                f"{_named(files)} are nnU-Net's channels of one case. Give the folder that has "
                "dataset.json, without --label; or, for new scans, --like its store. Or pass a "
                "--channel for each further one, and as "
                f"SRC the first channel: {_first_channel(files[0])}"
            )
    for case, files in cases.items():
        if not companions and _seems_a_case(case, files, len(cases)):
            return [
                f"{_named(files)} are stored as separate volumes. If they are channels of one "
                "case, as in nnU-Net, give all but the first by --channel."
            ]
    return []


def _numbered(images: list[Source]) -> dict[str, dict[int, Source]]:
    """Those whose names end in four digits: by the rest of the name, and by that number."""
    by_case: dict[str, dict[int, Source]] = defaultdict(dict)
    for image in images:
        match = CHANNEL_FILE.fullmatch(image.stem)
        if match:
            by_case[match["case"]][int(match["channel"])] = image
    return by_case


def _cases(images: list[Source]) -> dict[str, list[Source]]:
    """The files of each name that has a `_0000` and more, in order."""
    return {
        case: [files[channel] for channel in sorted(files)]
        for case, files in _numbered(images).items()
        if 0 in files and len(files) > 1
    }


def _name_of(stem: str) -> Words:
    return plain_words(stem.rpartition("/")[2])


def _seems_a_case(case: str, files: list[Source], cases: int) -> bool:
    """`scan_0000` and `scan_0001` alone are more likely two scans."""
    is_numbered = re.search(r"\d", case.rpartition("/")[2]) is not None
    return len(files) <= _MOST_CHANNELS and (cases > 1 or is_numbered)


def _named(files: list[Source]) -> str:
    return f"{files[0]} and {files[1].file.name}"


def _first_channel(source: Source) -> str:
    _, _, extension = source.file.name.rpartition("_0000")
    key = f":/{source.key}" if source.key else ""
    return shlex.quote(f"{glob.escape(str(source.file.parent))}/*_0000{extension}{key}")
