"""Joining the finished batches of a mixture's datasets into one, and checking that they fit."""

import itertools
import warnings
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ...formats.errors import UsageError, listing
from ..order.draws import Draws
from .backend import Array, concatenate
from .base import Dataset
from .batches import Batch, Column, unbatch
from .hooks import fields_of

Stackable = bool | dict[str, "Stackable"]
"""Whether all datasets give a field as arrays of one shape. For a dict, of each field in it."""


class HostRows:
    """The rows of a mixed batch. As a plain object, it stays on the host when the batch moves."""

    def __init__(self, counts: list[int], order: np.ndarray) -> None:
        self.counts = counts
        """How many each dataset's part has."""
        self.order = order
        """For each row, where it lies once the parts are laid end to end."""


def join(parts: Sequence[Column], stackable: Stackable, order: Array, rows: HostRows) -> Column:
    """One field, or a dict of them, from each dataset's part. `order` is on their device."""
    if isinstance(stackable, dict):
        return {
            name: join([part[name] for part in parts], inner, order, rows)
            for name, inner in stackable.items()
        }
    if stackable:
        return parts[0] if len(parts) == 1 else concatenate(parts)[order]
    items: list[object] = []
    for part, count in zip(parts, rows.counts, strict=True):
        items.extend(unbatch(part, count) if isinstance(part, dict) else part)
    return [items[row] for row in rows.order.tolist()]


def first_batch(dataset: Dataset) -> Batch:
    """Of just its first sample."""
    first = np.zeros(1, np.int64)
    return dataset.finish(dataset.fetch(first, Draws(0, 0, first)))


def compare_fields(
    datasets: Mapping[int, Dataset], batches: Mapping[int, Batch], padded: Collection[str]
) -> Stackable:
    """Refuse datasets whose fields do not fit, by a batch of each. Padded columns may differ."""
    if not datasets:
        return {}
    for one, other in itertools.pairwise(datasets):
        _compare_names(batches, one, other)
        _compare_meanings(datasets, one, other, padded)
    _compare_legends(datasets)
    if any("source" in batch for batch in batches.values()):
        raise UsageError(
            "A dataset has a field `source` already. Leave it out with fields=, or, if that "
            "dataset is a mixture, put all datasets in one."
        )
    return _stackable("", list(batches.values()))


def _compare_names(batches: Mapping[int, Batch], one: int, other: int) -> None:
    differences = []
    remedy = "Choose the shared ones with fields=."
    for number, rest in ((one, other), (other, one)):
        own = [name for name in batches[number] if name not in batches[rest]]
        if own:
            differences.append(f"only dataset {number} has {listing(own)}")
        if any(name.endswith(("_is_pad", "_origin")) for name in own):
            remedy = "Give them the same fields=, window= and relative=."
    if differences:
        raise UsageError(
            f"Mixed datasets need the same fields, but {', and '.join(differences)}. {remedy}"
        )


def _compare_meanings(
    datasets: Mapping[int, Dataset], one: int, other: int, padded: Collection[str]
) -> None:
    others = fields_of(datasets[other]).meanings
    for name, meaning in fields_of(datasets[one]).meanings.items():
        if name in others and name not in padded and others[name] != meaning:
            has_columns = name in fields_of(datasets[one]).scaler.columns
            remedy = " To mix different robots, name it in pad_to=." if has_columns else ""
            raise UsageError(
                f"{name} means one thing in dataset {one}, {meaning}, and another in "
                f"dataset {other}, {others[name]}.{remedy}"
            )


def _compare_legends(datasets: Mapping[int, Dataset]) -> None:
    firsts: dict[str, tuple[int, str]] = {}
    for number, dataset in datasets.items():
        for what, name in fields_of(dataset).legend:
            if name.isdigit():  # Masks without a table of classes name each by its value.
                continue
            first, first_name = firsts.setdefault(what, (number, name))
            if first != number and first_name.casefold() != name.casefold():
                warnings.warn(
                    f"In this mixture, {what} is {first_name} in dataset {first}, and {name} in "
                    f"dataset {number}. Convert them alike, or tell them apart by `source`.",
                    stacklevel=4,
                )
                return


def _stackable(name: str, parts: list[Column]) -> Stackable:
    if all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        return {key: _stackable(key, [part[key] for part in parts]) for key in parts[0]}
    if not all(isinstance(part, np.ndarray) for part in parts):
        return False
    dtypes = {part.dtype.name for part in parts}
    if len(dtypes) > 1:
        raise UsageError(
            f"Mixed datasets need the same types, but {name} is {listing(sorted(dtypes))}."
        )
    return len({part.shape for part in parts}) == 1
