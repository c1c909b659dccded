"""nnU-Net's JSON: dataset.json, splits_final.json, and the spacing beside a TIFF.

Version 1 has the Medical Decathlon's dataset.json, whose labels go from value to name. Those of
version 2 go from name to value.
"""

import os
from typing import NamedTuple, TypeVar

from msgspec import field

from ....formats.errors import FileError, listing
from ....formats.kinds.volumes import Fold, Legend
from ....formats.records import Record, from_json, load_json
from ....formats.storage.opening import place_of
from ....formats.storage.places import Place
from ...sources.blame import blamed_on
from ...sources.files import Source

T = TypeVar("T")

DESCRIPTION = "dataset.json"
_SPLITS = "splits_final.json"
_PREPROCESSED = "nnUNet_preprocessed"
_LABEL_VALUES = range(-(2**63), 2**63)


class ListedCase(Record, frozen=True):
    """Paths are relative to dataset.json."""

    image: str = ""
    images: list[str] = []
    label: str | None = None


class Description(Record, frozen=True):
    """What is used of a dataset.json."""

    labels: dict[str, int | str | list[int | str]]
    channel_names: dict[str, str] = {}
    modality: dict[str, str] = {}
    regions_class_order: list[int] | None = None
    file_ending: str = ""
    training_count: int | None = field(default=None, name="numTraining")
    training: list[ListedCase] = []
    """Of version 1."""
    test: list[str | ListedCase] = []
    dataset: dict[str, ListedCase] = {}
    """Of version 2, for training cases whose files lie elsewhere."""


class _Spacing(Record, frozen=True):
    spacing: list[float]


class FoundSplits(NamedTuple):
    folds: list[Fold]
    notes: list[str]
    warnings: list[str]


def read_description(file: Place) -> Description:
    return _read(file, Description, "nnU-Net's dataset.json")


def legend_of(file: Place, description: Description) -> Legend:
    names = description.channel_names or description.modality
    if not names or set(names) != {str(number) for number in range(len(names))}:
        raise FileError(
            file, 'it must have channel_names (or modality) from "0" up, as in {"0": "CT"}.'
        )
    labels = _values_by_name(file, description)
    given = [value for values in labels.values() for value in values]
    for value in [*given, *(description.regions_class_order or [])]:
        if value not in _LABEL_VALUES:
            raise FileError(file, f"its label value {value} does not fit int64. Mend it.")
    ignored = labels.pop("ignore", [])
    if len(ignored) > 1 or any(set(ignored) & set(values) for values in labels.values()):
        raise FileError(file, "its ignore label must be one value, which no other label has.")
    regions = {}
    if any(len(values) > 1 for values in labels.values()):
        regions = {name: values for name, values in labels.items() if any(values)}
    order = (description.regions_class_order or []) if regions else []
    if len(order) != len(regions):
        raise FileError(
            file, f"its regions_class_order must have a value for each of {listing(regions)}."
        )
    return Legend(
        channel_names=[names[str(number)] for number in range(len(names))],
        label_names={name: values[0] for name, values in labels.items() if len(values) == 1},
        regions=regions,
        regions_class_order=order,
        ignore_label=ignored[0] if ignored else None,
    )


def _values_by_name(file: Place, description: Description) -> dict[str, list[int]]:
    labels = description.labels
    is_by_value = all(key.isdecimal() and isinstance(name, str) for key, name in labels.items())
    values: dict[str, list[int]] = {}
    if is_by_value:
        for key, name in labels.items():
            values[f"{name} {key}" if name in values else str(name)] = [int(key)]
        return values
    for name, given in labels.items():
        try:
            values[name] = [int(each) for each in (given if isinstance(given, list) else [given])]
        except ValueError:
            raise FileError(file, f"its label {name} is {given!r}, and not a number.") from None
    return values


def read_folds(file: Place) -> list[Fold]:
    folds = _read(file, list[Fold], 'a list of {"train": [...], "val": [...]}')
    if not folds:
        raise FileError(file, "it lists no folds.")
    return folds


def find_splits(root: Place) -> FoundSplits:
    """A set's folds: from its own folder, or else from where nnU-Net writes them."""
    root = root.absolute()
    folders = [root, root.parent.parent / _PREPROCESSED / root.name]
    if os.environ.get(_PREPROCESSED):
        folders.insert(1, place_of(os.environ[_PREPROCESSED]) / root.name)
    for file in (folder / _SPLITS for folder in folders):
        if file.is_file():
            return FoundSplits(read_folds(file), [f"The folds are those of {file}."], [])
    pickles = [folder / "splits_final.pkl" for folder in folders]
    remedy = "is not read, as a pickle can run code. Save it as JSON, and pass that as --splits."
    return FoundSplits([], [], [f"{file} {remedy}" for file in pickles if file.is_file()])


def read_spacing(source: Source) -> list[float]:
    """In the order of the array's axes."""
    with blamed_on(source):
        return from_json(load_json(source.file.read_bytes()), _Spacing).spacing


def _read(file: Place, kind: type[T], wanted: str) -> T:
    try:
        return from_json(load_json(file.read_bytes()), kind)
    except OSError as error:
        raise FileError(file, f"{error.strerror or error}. Check the path.") from None
    except ValueError as error:
        raise FileError(file, f"it is not {wanted} ({error}). Mend it.") from None
