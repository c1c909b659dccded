"""Which files `npy2zarr` is given, for NRRD, MetaImage, DICOM or a file for each channel."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, cast

from ....formats.errors import ShardmillError
from ....formats.records import Json
from ....formats.storage.places import Place
from ....formats.stores.foreign import is_zarr
from ...sources.arrays.dicom_files import DIRECTORY
from ...sources.arrays.opening import ITK_SUFFIXES, SUFFIXES
from ...sources.files import Locations, Source
from ...volumes.cases import FoundVolumes
from ...volumes.finding.finding import find_volumes
from ...volumes.finding.gathering import may_be_dicom
from ...volumes.finding.nnunet import FOLDERS
from ...volumes.options import VolumeOptions
from .files import by_role
from .spelling import MOST_ARGUMENTS, Speller
from .splits import by_split, companions_among, split_folders

_SUFFIXES = (*SUFFIXES, *ITK_SUFFIXES)
_LAST_WORD = re.compile(r"(?P<case>.+)[-_./](?P<channel>[A-Za-z][A-Za-z0-9]*|000\d)")
_MODALITIES = re.compile(r"t[12][a-z]{0,2}|flair|adc|dwi|hbv|pd|ct|pet|pt|suv", re.IGNORECASE)


class ScanFiles(NamedTuple):
    root: Place
    dicom: list[Source]
    images: list[Source]
    """Those that are not DICOM."""
    companions: dict[str, list[Source]]
    """Labels and masks, by their role."""


class Arguments(NamedTuple):
    kind: str
    """What the source is, in words."""
    src: list[Place]
    files: dict[str, list[Place]]
    """By option."""
    channel_names: Sequence[str] = ()

    def find(self) -> FoundVolumes:
        options: Json = {**self.files, "channel_names": list(self.channel_names)}
        return find_volumes(cast(Locations, self.src), VolumeOptions(**options))


def find_scan_files(path: Place, everything: list[Source]) -> ScanFiles:
    arrays = [source for source in everything if source.path.lower().endswith(_SUFFIXES)]
    dicom = [each for each in everything if path.name == DIRECTORY or may_be_dicom(each.file)]
    if dicom:
        # A name that suggests no role makes the others' count.
        images, companions = by_role([Source(path, "dicom"), *arrays])
        return ScanFiles(path, dicom, images[1:], companions)
    images, companions = by_role(arrays) if arrays else ([], {})
    return ScanFiles(path, [], images, companions)


def arguments_for(scans: ScanFiles) -> Arguments | None:
    """None if the files are of none of these kinds."""
    channels = _by_channel(scans.images, scans.companions.get("label", []))
    is_itk = all(image.path.lower().endswith(ITK_SUFFIXES) for image in scans.images)
    if not (scans.dicom or scans.images) or not (channels or is_itk):
        return None
    speller = Speller(scans.root, is_zarr, _SUFFIXES)
    files = {role: speller.spell(each, folders=False) for role, each in scans.companions.items()}
    if not channels:
        return Arguments("DICOM" if scans.dicom else "NRRD or MetaImage", [scans.root], files)
    first, *others = (speller.spell(each, folders=False) for each in channels.values())
    if any(len(places) > 1 for places in others):  # Each --channel takes one glob.
        return None
    files["channel"] = [place for (place,) in others]
    names = [] if "0000" in channels else list(channels)
    return Arguments("a file for each channel", first, files, names)


def arguments_by_split(scans: ScanFiles, whole: Arguments) -> dict[str, Arguments]:
    """It is empty unless every file is in a split, and each split converts as the `whole` does."""
    companions = [source for sources in scans.companions.values() for source in sources]
    splits = {}
    for name, sources in by_split(scans.dicom + scans.images + companions).items():
        try:
            split = _split_arguments(_only(scans, set(sources)))
        except ShardmillError:
            return {}
        if not split or (split.kind, split.channel_names) != (whole.kind, whole.channel_names):
            return {}
        splits[name] = split
    return splits


def _only(scans: ScanFiles, members: set[Source]) -> ScanFiles:
    dicom = [file for file in scans.dicom if file in members]
    images = [image for image in scans.images if image in members]
    return ScanFiles(scans.root, dicom, images, companions_among(members, scans.companions))


def _split_arguments(scans: ScanFiles) -> Arguments | None:
    """It raises if the files do not pair."""
    arguments = arguments_for(scans)
    if arguments and "channel" not in arguments.files:
        arguments = arguments._replace(src=split_folders(scans.root, scans.dicom + scans.images))
    if not arguments or len(arguments.src) > MOST_ARGUMENTS:
        return None
    arguments.find()
    return arguments


def _by_channel(images: list[Source], labels: list[Source]) -> dict[str, list[Source]]:
    """The images by the last word of their names, if each case has one file for each such word."""
    channels: dict[str, dict[str, Source]] = defaultdict(dict)
    for image in images:
        match = _LAST_WORD.fullmatch(image.stem)
        if not match:
            return {}
        channels[match["channel"]][match["case"]] = image
    cases = {frozenset(files) for files in channels.values()}
    if len(channels) < 2 or len(cases) > 1:
        return {}
    # A label that is named for one of the files shows that those are cases, and not channels.
    label_words = {word for label in labels for word in re.split(r"[-_./]", label.stem)}
    has_one_label_each = len(labels) == len(images) // len(channels)
    has_one_label_each &= label_words.isdisjoint(channels)
    is_of_nnunet = "0000" in channels and images[0].file.parent.name in FOLDERS
    if not (has_one_label_each or is_of_nnunet or all(map(_MODALITIES.fullmatch, channels))):
        return {}
    return {name: list(files.values()) for name, files in channels.items()}
