"""Sorting DICOM files into series, and keeping what tells of a patient out of their names."""

import contextlib
import hashlib
import itertools
import os
import posixpath
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ....formats.storage.places import Place
from ..files import Source
from .medical import import_medical

Dataset = Any
"""pydicom's, which is in an extra."""

DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
DIRECTORY = "DICOMDIR"

_DIRECTORY_CLASS = "1.2.840.10008.1.3.10"
_MAGIC_END = 132
_DETAILS = (
    *("PatientID", "OtherPatientIDs", "PatientBirthDate", "AccessionNumber"),
    *("StudyDate", "SeriesDate", "AcquisitionDate"),
)
_TAGS = (
    *_DETAILS,
    *("PatientName", "SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "SeriesNumber"),
    "ImageType",
)
_UID_OR_DATE = re.compile(r"\d+(\.\d+){4}|(19|20)\d\d([-_.]?\d\d){2}|(\d\d[-_.]){2}(19|20)\d\d")


class Series(NamedTuple):
    source: Source
    """Its name is its folder's, which pairs it with its labels, and may tell of the patient."""
    details: frozenset[str] | None
    """The parts of the patient's name, and the numbers and dates that identify them. None if no
    file could be read, so that any name may be theirs."""

    def is_told_by(self, name: str) -> bool:
        """Whether a file's or folder's name holds one of the details, a date or a UID."""
        if self.details is None:
            return True
        words = _words(name)
        # A short detail, such as the id 1, would be found within anything.
        is_long_one_in = any(len(each) > 3 and each in "".join(words) for each in self.details)
        is_short_one_in = not self.details.isdisjoint(words)
        return is_long_one_in or is_short_one_in or _UID_OR_DATE.search(name) is not None


class FoundSeries(NamedTuple):
    series: list[Series]
    left_out: list[str]
    """The files that are no slices, each with what it is."""


@dataclass
class _Group:
    uid: str
    number: str
    details: frozenset[str] | None
    files: list[Source] = field(default_factory=list)
    instances: set[str] = field(default_factory=set)


def is_dicom(file: Place) -> bool:
    """By its suffix or, since scanners often give none, by its first bytes."""
    if file.name.lower().endswith(DICOM_SUFFIXES):
        return True
    try:
        with file.open("rb") as stream:
            start = stream.read(_MAGIC_END)
    except OSError:
        return False
    if start[_MAGIC_END - 4 :] == b"DICM":
        return True
    # Old files lack the preamble, and a slice may be cut within it.
    is_numbered = re.fullmatch(r"[A-Z]{0,5}[\d._-]+", file.name) is not None
    return is_numbered and (start.startswith(b"\x08\x00") or len(start) < _MAGIC_END)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """pydicom warns of each value that is not quite standard, and quotes it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def find_series(files: list[Source]) -> FoundSeries:
    groups: dict[tuple[Place, str], _Group] = {}
    damaged, left_out = [], []
    for file in files:
        with quietly():
            tags = _read_tags(file.file)
            other_kind = _other_kind(tags) if tags is not None else ""
            if other_kind:
                left_out.append(f"{file.name} ({other_kind})")
            elif tags is None or not tags.get("SeriesInstanceUID"):
                damaged.append(file)
            else:
                _add(groups, file, tags)
    # A damaged file may be a slice of any series in its folder, so it spoils them all.
    for file in damaged:
        folder = file.file.parent
        neighbours = [group for (place, _), group in groups.items() if place == folder]
        if not neighbours:
            neighbours = [groups.setdefault((folder, ""), _Group(file.name, "", None))]
        for group in neighbours:
            group.files.append(file)
    return FoundSeries(_named(_joined(list(groups.values()))), left_out)


def _read_tags(file: Place) -> Dataset | None:
    pydicom = import_medical("pydicom", file)
    try:
        with file.open("rb") as stream:
            tags = pydicom.dcmread(stream, stop_before_pixels=True, force=True, specific_tags=_TAGS)
        list(itertools.chain(tags, tags.file_meta))  # Values are parsed when they are first used.
    except Exception:  # Opening its series says what is wrong with it.
        return None
    return tags


def _other_kind(tags: Dataset) -> str:
    """What a file is, if it is sure to be no slice."""
    if tags.file_meta.get("MediaStorageSOPClassUID") == _DIRECTORY_CLASS:
        return "a directory"
    if "LOCALIZER" in (tags.get("ImageType") or ()):
        return "a localizer"
    if "SeriesInstanceUID" not in tags or not tags.get("SOPClassUID"):
        return ""
    kind = str(tags.SOPClassUID.name)
    return "" if "Image Storage" in kind else kind.removesuffix(" Storage")


def _add(groups: dict[tuple[Place, str], _Group], file: Source, tags: Dataset) -> None:
    uid = str(tags.SeriesInstanceUID)
    key = file.file.parent, uid
    if key not in groups:
        details = {"".join(_words(str(tags.get(tag) or ""))) for tag in _DETAILS}
        details |= {word for word in _words(str(tags.get("PatientName") or "")) if len(word) > 1}
        groups[key] = _Group(uid, str(tags.get("SeriesNumber") or ""), frozenset(details - {""}))
    groups[key].files.append(file)
    groups[key].instances.add(str(tags.get("SOPInstanceUID")))


def _words(text: str) -> list[str]:
    """In lower case and without accents."""
    return re.findall(r"[^\W_]+", re.sub(r"[\u0300-\u036f]", "", _decomposed(text)))


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFKD", text.casefold())


def _joined(groups: list[_Group]) -> list[_Group]:
    """A disc may spread a series over folders. One that has the same slices again is a copy."""
    joined: list[_Group] = []
    first_by_uid: dict[str, _Group] = {}
    for group in groups:
        first = first_by_uid.setdefault(group.uid, group)
        is_same_patient = first.details == group.details
        if group.instances and is_same_patient and first.instances.isdisjoint(group.instances):
            first.files += group.files
            first.instances |= group.instances
        else:
            joined.append(group)
    return joined


def _named(groups: list[_Group]) -> list[Series]:
    sources = [_source_of(group) for group in groups]
    namesakes = Counter(source.name for source in sources)
    series = []
    for group, source in zip(groups, sources, strict=True):
        name = source.name
        if namesakes[name] > 1:
            name = f"{name}-{group.number or source.key}"
        series.append(Series(replace(source, name=name), group.details))
    return series


def _source_of(group: _Group) -> Source:
    files = [file.file.absolute() for file in group.files]
    folder = files[0].parent
    while any(file.name_within(folder).startswith(os.pardir + os.sep) for file in files):
        folder = folder.parent
    if not folder.can_list:
        raise group.files[0].error(
            "DICOM is read by the folder, which a web server does not list. Download the series."
        )
    name = posixpath.commonpath([posixpath.dirname(file.name) for file in group.files])
    key = "series-" + hashlib.sha256(group.uid.encode()).hexdigest()[:10]
    members = tuple(dict.fromkeys(file.name_within(folder) for file in files))
    return replace(Source.at(folder, name), key=key, members=members)
