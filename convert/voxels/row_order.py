"""Which rows of a `--field` table are whose, where one of its columns names the grids' files."""

import posixpath
from collections import Counter
from collections.abc import Mapping

from ...formats.errors import listing
from ..sources.files import Source
from ..sources.tables import Table

GridCounts = list[tuple[Source, int]]
"""The sources in their order, each with its number of grids."""

_NO_SOURCE = -1


def in_order_of_grids(table: Table, counts: GridCounts) -> Table:
    """The table as it is, unless a column names the files, with their extensions, otherwise."""
    owners = _owners(counts)
    by_path = _by_ending_of_path([source for source, _ in counts])
    naming = {}
    for position, column in enumerate(table.names):
        numbers = [_named_source(cell, by_path) for cell in table.cells(position)]
        if len(numbers) == len(owners) and 2 * numbers.count(_NO_SOURCE) < len(numbers):
            naming[column] = numbers
    if not naming or owners in naming.values():
        return table
    column, numbers = next(iter(naming.items()))
    short = [counts[number][0].name for number in Counter(owners) - Counter(numbers)]
    if short:
        raise table.error(
            f"its column {column} names the grids' files, but has too few rows for "
            f"{listing(short, 4)}. Give each grid one row."
        )
    return table.reordered(sorted(range(len(numbers)), key=numbers.__getitem__))


def order_warnings(table: Table, counts: GridCounts) -> list[str]:
    """For names without extensions, which may as well be ranks or classes, and so pair nothing."""
    stems = [posixpath.basename(source.stem) for source, _ in counts]
    expected = [stems[number] for number in _owners(counts)]
    columns = {name: table.cells(position) for position, name in enumerate(table.names)}
    if expected in columns.values():
        return []
    return [
        f"The column {name} seems to name the files in another order than theirs "
        f"({listing(stems, 3)}). Rows go to the grids in order. To pair them by name, add the "
        "files' extensions to that column."
        for name, cells in columns.items()
        if sorted(cells) == sorted(expected)
    ]


def _owners(counts: GridCounts) -> list[int]:
    """For each grid, the number of its source."""
    return [number for number, (_, count) in enumerate(counts) for _ in range(count)]


def _by_ending_of_path(sources: list[Source]) -> dict[str, int]:
    """Each source's number by `1.npy`, `chair/1.npy` and so on, unless several end so."""
    numbers: dict[str, int] = {}
    for number, source in enumerate(sources):
        for ending in _endings(str(source.file.absolute())):
            numbers[ending] = _NO_SOURCE if ending in numbers else number
    return numbers


def _named_source(cell: str, by_path: Mapping[str, int]) -> int:
    """By the longest ending that a source has, since the table may come from another machine."""
    return next((by_path[ending] for ending in _endings(cell) if ending in by_path), _NO_SOURCE)


def _endings(path: str) -> list[str]:
    """The longest first."""
    parts = path.replace("\\", "/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
