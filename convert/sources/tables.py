"""People's tables: CSV files as spreadsheets save them, or as they are typed. See `read_table`."""

import csv
import functools
import io
import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ...formats.errors import FileError, suggest
from ...formats.storage.places import Place
from ...formats.units import counted
from ..options.handwritten import read_text
from .numerals import as_numbers, decimal_signs, is_number, is_unclear, plainly

TABLE_SUFFIXES = (".csv", ".tsv")

_SEPARATORS = "\t;,|"  # Of two that fit equally, the first is taken: commas occur within cells.
_NO_SEPARATOR = "\0"
_DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?\n')  # Excel's note, as the first line.
_SAMPLED_LINES = 100
_TOTALS = re.compile(
    r"((grand |sub-?)?totals?|sum|mean|average|summe|gesamt|totale|totaal|somme|suma|合計|合计)"
    r"( ?\(.*\))? ?:?",
    re.IGNORECASE,
)


class _Row(NamedTuple):
    line: int
    cells: list[str]
    follows_gap: bool
    """Whether a blank row is above it."""

    @property
    def reach(self) -> int:
        """How many cells it has, up to the last that is filled."""
        return max(position for position, cell in enumerate(self.cells, 1) if cell)


class Table:
    """Named columns. Its rows are those of data alone, with no title, blank row or totals."""

    def __init__(self, path: Place, separator: str, names: list[str], rows: list[_Row]) -> None:
        self.names = names
        self._path = path
        self._separator = separator
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def error(self, cause: str) -> FileError:
        return FileError(self._path, cause)

    def position(self, name: str) -> int:
        """Of the one column with this name; or, if there is none, with it in another case."""
        exact = [n for n, each in enumerate(self.names) if each == name]
        found = exact or [n for n, each in enumerate(self.names) if _has([each], name)]
        if not found:
            raise self.error(f"it has no column {name}. {suggest(name, self.names)}")
        if len(found) > 1:
            raise self.error(f"several of its columns are named {name}. Rename the others.")
        return found[0]

    def reordered(self, order: list[int]) -> "Table":
        return Table(self._path, self._separator, self.names, [self._rows[n] for n in order])

    def cells(self, position: int) -> list[str]:
        return [row.cells[position] for row in self._rows]

    def column(self, position: int, dtype: str | None = None) -> list[str] | np.ndarray:
        """As booleans or numbers if all its cells are, and otherwise as text.

        `dtype` is the type that a dataset has for it already, with "" for text.
        """
        cells = self.cells(position)
        filled = [cell for cell in cells if cell]
        if dtype == "" or not filled:
            return cells
        sign = self._decimal_sign(position, filled)
        values = as_numbers([plainly(cell, sign) for cell in filled])
        if values is None:
            self._check_is_text(position, filled, sign)
            return cells
        if len(filled) < len(cells):
            raise self._cell_error(position, "", "among its numbers. Fill it in.")
        return values.astype(dtype) if values.dtype.kind == "i" and dtype == "float64" else values

    @functools.cached_property
    def _proven_signs(self) -> set[str]:
        return decimal_signs({cell for row in self._rows for cell in row.cells})

    def _decimal_sign(self, position: int, cells: list[str]) -> str:
        """A column's own numbers tell it, or else the table's, or else the separator."""
        # Spreadsheets use semicolons where the decimal sign is a comma.
        usual = "," if self._separator == ";" else "."
        own = decimal_signs(cells)
        unclear = [cell for cell in cells if is_unclear(cell)]
        if len(own) == 1:
            return own.pop()
        if not unclear or not all(is_number(cell) for cell in cells):
            return usual
        signs = self._proven_signs or {usual}
        if signs == {","} and self._proven_signs and self._separator == ";":
            return ","
        # Elsewhere the other cells prove less, since a comma may as well part a pair: 640,480.
        doubtful = [cell for cell in unclear if signs != {cell[-4]}]
        if not doubtful:
            return unclear[0][-4]
        cell = doubtful[0]
        whole, fraction = cell[:-4] + cell[-3:], f"{cell}0"
        raise self._cell_error(
            position,
            cell,
            f"among its numbers, where {cell[-4]!r} may mark thousands or decimals. Write "
            f"{whole} or {fraction}, and the others likewise.",
        )

    def _check_is_text(self, position: int, cells: list[str], sign: str) -> None:
        """A column that is mostly numbers has a mistyped one, and is not meant as text."""
        if sign == "," and self._separator == "," and not all(is_number(cell) for cell in cells):
            sign = "."  # Its cells are lists, such as 1,2 and 1,2,3.
        numbers = [cell for cell in cells if is_number(cell, sign)]
        odd = [cell for cell in cells if not is_number(cell, sign) and not cell.isdigit()]
        if odd and 2 * len(numbers) >= len(cells):
            raise self._cell_error(
                position, odd[0], "among its numbers. Write it as a plain number."
            )

    def _cell_error(self, position: int, cell: str, cause: str) -> FileError:
        line = next(row.line for row in self._rows if row.cells[position] == cell)
        what = repr(cell) if cell else "an empty cell"
        return self.error(f"in line {line}, the column {self.names[position]} has {what} {cause}")


def read_table(path: Place, keys: Collection[str] = (), column: str = "") -> Table:
    """The table in a CSV file, whatever its separator, and whatever stands above or below it.

    Args:
        keys: First cells that mark a row as data, even if they say "total".
        column: A name that the heading is known to have.
    """
    text = read_text(path)
    declared = _DECLARED_SEPARATOR.match(text)
    if declared:
        text = "\n" + text[declared.end() :]
    separator = declared[1] if declared else _separator_of(text, column)
    rows = _parse(path, text, separator)
    if not rows:
        raise FileError(path, "it is empty. Its first row must name the columns.")
    heading, *body = rows[_heading_index(rows, column) :]
    width = heading.reach
    # Files that were joined repeat their heading.
    body = [row for row in body if row.cells[:width] != heading.cells[:width]]
    body = _without_footer(body, width, keys)
    for row in body:
        if len(row.cells) < width or row.reach > width:
            raise FileError(
                path,
                f"line {row.line} has {counted(len(row.cells), 'cell')}, but the heading in line "
                f"{heading.line} has {width}. Give each column a name and each row all its cells, "
                f"and quote text that holds {separator!r}.",
            )
    return Table(path, separator, heading.cells[:width], body)


def _separator_of(text: str, column: str) -> str:
    """The one that cuts the most lines into equally many cells."""
    lines = text.split("\n", _SAMPLED_LINES)[:_SAMPLED_LINES]
    samples = {separator: _sample(lines, separator) for separator in _SEPARATORS}
    if column:
        with_heading = {
            separator: rows
            for separator, rows in samples.items()
            if any(len(row) > 1 and _has(row, column) for row in rows)
        }
        if not with_heading and _has([line.strip(' "') for line in lines], column):
            return _NO_SEPARATOR  # It is the only column.
        samples = with_heading or samples

    def fit(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in samples[separator] if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    return max(samples, key=fit)


def _has(cells: list[str], name: str) -> bool:
    """Whether one of them is this name, whatever its case and the encoding of its accents."""
    wanted, *found = (unicodedata.normalize("NFKC", text).casefold() for text in (name, *cells))
    return wanted in found


def _sample(lines: list[str], separator: str) -> list[list[str]]:
    try:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows]
    except csv.Error:
        return []


def _parse(path: Place, text: str, separator: str) -> list[_Row]:
    """The rows that are not blank."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows = []
    line, follows_gap = 1, False
    try:
        for cells in reader:
            stripped = [cell.strip() for cell in cells]
            if any(stripped):
                rows.append(_Row(line, stripped, follows_gap))
            line, follows_gap = reader.line_num + 1, not any(stripped)
    except csv.Error as error:
        raise FileError(path, f"line {line} is not CSV: {error}. Mend its quotes.") from None
    return rows


def _heading_index(rows: list[_Row], column: str) -> int:
    """The first row that is as wide as most. Narrower ones above it are titles."""
    usual = statistics.median_high(row.reach for row in rows)
    named = [
        index
        for index, row in enumerate(rows[:_SAMPLED_LINES])
        if column and _has(row.cells, column)
    ]
    if named:
        return next((index for index in named if rows[index].reach >= usual), named[0])
    wide = next(index for index, row in enumerate(rows) if row.reach >= usual)
    if any(is_number(cell) for cell in rows[wide].cells):
        # That is data, which has more cells than the heading above it.
        return next(index for index, row in enumerate(rows) if row.reach >= min(usual, 2))
    return wide


def _without_footer(rows: list[_Row], width: int, keys: Collection[str]) -> list[_Row]:
    """Less the last rows where those are totals, or notes that are set apart from the data."""
    end = len(rows)
    for index in range(len(rows) - 1, 0, -1):
        row = rows[index]
        if width == 1 or row.cells[0] in keys:
            break
        if _is_totals(row.cells):
            end = index
        elif row.reach > 1:
            break
        elif row.follows_gap:
            end = index
    return rows[:end]


def _is_totals(cells: list[str]) -> bool:
    """Whether a row has numbers and a word such as "Total", and no other first cell."""
    words = [cell for cell in cells if any(map(str.isalpha, cell)) and not is_number(cell)]
    return len(words) == 1 and cells[0] in ("", *words) and bool(_TOTALS.fullmatch(words[0]))
