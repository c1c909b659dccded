"""`--field`: one more value for each grid, from a file of its own."""

import itertools
import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...formats.errors import FileError, ShardmillError, UsageError, listing
from ...formats.layouts import Layout
from ...formats.records import load_json
from ...formats.storage.places import Location, Place
from ...formats.units import counted
from ..options.handwritten import read_text
from ..runner.run import Run
from ..sources.arrays.base import ArrayFile
from ..sources.arrays.opening import NUMPY_SUFFIXES, open_array
from ..sources.files import Source, find_sources, natural_key
from ..sources.tables import TABLE_SUFFIXES, read_table
from .grids import Grids, open_grids
from .row_order import GridCounts, in_order_of_grids


@dataclass(frozen=True)
class ArrayValues:
    """Consecutive rows of an array."""

    member: str
    """The field's name in a tar, with its extension."""
    array: ArrayFile
    first: int
    count: int

    @property
    def member_bytes(self) -> int:
        """About how large one value is when stored."""
        return self.array.nbytes // self.array.shape[0] + 128

    def part(self, start: int, count: int) -> "ArrayValues":
        return ArrayValues(self.member, self.array, self.first + start, count)

    def read(self) -> np.ndarray:
        row_shape = self.array.shape[1:]
        return self.array.read((self.first, *(0 for _ in row_shape)), (self.count, *row_shape))


@dataclass(frozen=True)
class ListedValues:
    """Texts, JSON values, or a table's numbers."""

    member: str
    values: Sequence[object] | np.ndarray

    member_bytes = 512

    @property
    def count(self) -> int:
        return len(self.values)

    def part(self, start: int, count: int) -> "ListedValues":
        return ListedValues(self.member, self.values[start : start + count])

    def read(self) -> Sequence[object] | np.ndarray:
        return self.values


FieldValues = ArrayValues | ListedValues
"""One field's values for some consecutive grids."""


def find_field_file(name: str, location: Location) -> Source:
    found = find_sources(location, ("",))
    if len(found) > 1:
        raise UsageError(
            f"--field {name} takes one file with a value for every grid, not {len(found)}."
        )
    return found[0]


def share_out_fields(
    run: Run,
    field_files: Mapping[str, Source],
    given: list[Source],
    files: list[Grids],
    stored: Mapping[str, Layout],
) -> list[list[FieldValues]]:
    """For each of the `files` to convert, its own values of each field.

    The fields' files cover all the `given` sources, also those that are skipped or passed over.
    `stored` has the members of the dataset that an append adds to.
    """
    if not field_files:
        return [[] for _ in files]
    _check_order(run, given)
    counts = {grids.source: grids.count for grids in files}
    for source in given:
        if source not in counts:
            counts[source] = _count_left_out(source, run.scratch)
    in_order = [(source, counts[source]) for source in given]
    ends = itertools.accumulate(count for _, count in in_order)
    fields = [
        _open_field(run, name, file, _stored_dtype(name, stored), in_order)
        for name, file in field_files.items()
    ]
    converted = {grids.source for grids in files}
    return [
        [field.part(end - count, count) for field in fields]
        for (source, count), end in zip(in_order, ends, strict=True)
        if source in converted
    ]


def _check_order(run: Run, given: list[Source]) -> None:
    for earlier, later in itertools.pairwise(given):
        if later in run.passed_over and earlier not in run.passed_over:
            raise UsageError(
                "A new source sorts before an old one, so which --field values are whose is not "
                "certain. Give only the new sources, with files of their values."
            )
    paths = [source.path for source in given]
    if paths != sorted(paths, key=natural_key):
        run.warnings.append(
            "--field values go to the sources in the order given, which is not natural order "
            "(a shell's * puts 10 before 2). For natural order, give the folder or quote the glob."
        )


def _count_left_out(source: Source, scratch: Place) -> int:
    try:
        return open_grids(source, scratch).count
    except FileError as error:
        raise ShardmillError(
            f"{error} It cannot be skipped, since which --field values are its is unknown."
        ) from None


def _open_field(
    run: Run, name: str, file: Source, dtype: str | None, counts: GridCounts
) -> FieldValues:
    grids = sum(count for _, count in counts)
    field: FieldValues
    if file.path.lower().endswith(NUMPY_SUFFIXES):
        field = _array_values(name, open_array(file, run.scratch))
    elif file.path.lower().endswith(TABLE_SUFFIXES):
        column = _read_column(run, name, file, dtype, counts)
        field = ListedValues(f"{name}.{'txt' if isinstance(column, list) else 'npy'}", column)
    else:
        values = _read_values(file, grids)
        extension = "txt" if all(isinstance(value, str) for value in values) else "json"
        field = ListedValues(f"{name}.{extension}", values)
    if field.count != grids:
        raise FileError(
            file,
            f"it has {counted(field.count, 'value')} for {counted(grids, 'grid')}. "
            "Give exactly one for each grid, in order.",
        )
    return field


def _array_values(name: str, array: ArrayFile) -> ArrayValues:
    kind = np.dtype(array.dtype).kind
    if kind in "biufc" and array.shape:
        return ArrayValues(f"{name}.npy", array, 0, array.shape[0])
    if kind in "SU" and len(array.shape) == 1:
        return ArrayValues(f"{name}.txt", array, 0, array.shape[0])
    raise array.source.error("a field needs an array of numbers or strings, with a row per grid.")


def _stored_dtype(name: str, stored: Mapping[str, Layout]) -> str | None:
    """As `Table.column` takes it. A few new rows may all look like numbers, or all be whole."""
    if f"{name}.txt" in stored:
        return ""
    return stored[f"{name}.npy"].dtype if f"{name}.npy" in stored else None


def _read_column(
    run: Run, name: str, file: Source, dtype: str | None, counts: GridCounts
) -> list[str] | np.ndarray:
    table = read_table(file.file, column=file.key)
    if not file.key:
        example = shlex.quote(f"{name}={file}:{table.names[-1]}")
        raise table.error(
            f"name one of its columns ({listing(table.names)}), as in --field {example}."
        )
    position = table.position(file.key)
    table, warnings = in_order_of_grids(table, counts)
    run.warnings += [warning for warning in warnings if warning not in run.warnings]
    return table.column(position, dtype)


def _read_lines(text: str, grids: int) -> list[object]:
    """Blank lines at the end are empty texts only as far as there are grids for them."""
    lines: list[object] = list(text.removesuffix("\n").split("\n")) if text else []
    while len(lines) > grids and not str(lines[-1]).strip():
        lines.pop()
    return lines


def _read_values(file: Source, grids: int) -> list[object]:
    path = file.path.lower()
    if not path.endswith((".txt", ".jsonl", ".ndjson", ".json")):
        raise file.error("a field's file must be .npy, .npz, .csv, .tsv, .jsonl, .json or .txt.")
    text = read_text(file.file)
    if path.endswith(".txt"):
        return _read_lines(text, grids)
    if path.endswith(".json"):
        values = _parse_json(file, text, lines_before=0)
        if not isinstance(values, list):
            raise file.error("the file must hold a list, with one value for each grid.")
        return values
    lines = enumerate(text.split("\n"))
    return [_parse_json(file, line, number) for number, line in lines if line.strip()]


def _parse_json(file: Source, text: str, lines_before: int) -> object:
    try:
        value = load_json(text)
    except json.JSONDecodeError as error:
        raise FileError(
            file, f"line {lines_before + error.lineno} is not JSON: {error.msg}. Mend that line."
        ) from None
    except ValueError as error:
        raise FileError(file, f"after line {lines_before}, {error}. Mend it.") from None
    try:
        json.dumps(value, allow_nan=False)
    except ValueError:
        raise FileError(
            file, f"NaN or infinity follows line {lines_before}. Use null, or .npy."
        ) from None
    return value
