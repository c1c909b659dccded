"""Which rows of a `--field` table are whose, where one of its columns names the grids' files."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping

from ...formats.errors import listing
from ..sources.files import Source
from ..sources.tables import Table

GridCounts = list[tuple[Source, int]]
"""The sources in their order, each with its number of grids."""

_FILE_HEADING = re.compile(r"file[ _-]?(name|path)?|path", re.IGNORECASE)
_OF_NO_SOURCE, _OF_SEVERAL = -1, -2


def in_order_of_grids(table: Table, counts: GridCounts) -> tuple[Table, list[str]]:
    """The table with a row for each grid in turn, and warnings where that is in doubt.

    Only a column with a heading such as `file` moves rows. Another may name a grid's neighbour.
    """
    owners = [number for number, (_, count) in enumerate(counts) for _ in range(count)]
    column = next(filter(_FILE_HEADING.fullmatch, table.names), None)
    if len(table) != len(owners):  # The caller says so.
        return table, []
    if column is None:
        return table, _order_warnings(table, counts)
    by_path = _by_ending_of_path([source for source, _ in counts])
    numbers = [_named_source(cell, by_path) for cell in table.cells(table.names.index(column))]
    if _OF_SEVERAL in numbers:
        return table, [
            f"Names in the column {column} fit several files, so the rows go to the grids in "
            "order. To pair them by name, write the files' folders too."
        ]
    if 2 * numbers.count(_OF_NO_SOURCE) >= len(numbers):
        return table, _order_warnings(table, counts)
    short = [counts[number][0].name for number in Counter(owners) - Counter(numbers)]
    if short:
        raise table.error(
            f"its column {column} names the grids' files, but has too few rows for "
            f"{listing(short, 4)}. Give each grid one row; or, to pair them in order, rename that "
            "column."
        )
    return table.reordered(sorted(range(len(numbers)), key=numbers.__getitem__)), []


def _order_warnings(table: Table, counts: GridCounts) -> list[str]:
    """If a column has the files' names, with any extension or none, but only in another order."""
    expected = [_bare_name(source.file.name) for source, count in counts for _ in range(count)]
    columns = {name: [*map(_bare_name, table.cells(n))] for n, name in enumerate(table.names)}
    if expected in columns.values():
        return []
    return [
        f"The column {name} seems to name the files in another order than theirs "
        f"({listing(dict.fromkeys(expected), 3)}), and the rows go to the grids in order. To pair "
        "them by name, give the table a column `file` with the files' whole names."
        for name, cells in columns.items()
        if Counter(cells) == Counter(expected)
    ]


def _bare_name(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path.replace("\\", "/")))[0]


def _by_ending_of_path(sources: list[Source]) -> dict[str, int]:
    """Each source's number by `1.npy`, `chair/1.npy` and so on."""
    numbers: dict[str, int] = {}
    for number, source in enumerate(sources):
        for ending in _endings(str(source.file.absolute())):
            numbers[ending] = _OF_SEVERAL if ending in numbers else number
    return numbers


def _named_source(cell: str, by_path: Mapping[str, int]) -> int:
    """By the longest ending that a source has, since the table may come from another machine."""
    return next((by_path[ending] for ending in _endings(cell) if ending in by_path), _OF_NO_SOURCE)


def _endings(path: str) -> list[str]:
    """The longest first."""
    parts = path.replace("\\", "/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
