"""Gathering what belongs to each image: its split, its class, its row and its caption."""

import itertools
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
import numpy as np

from ...formats.errors import ShardmillError, SourceError, UsageError, listing
from ...formats.kinds.images import CAPTION, LABEL
from ...formats.layouts import Layout
from ...formats.storage.opening import place_of
from ...formats.storage.places import Location, Place
from ...formats.units import counted
from ..sources.files import safe_name
from ..sources.images.listing import Listing
from ..sources.images.records import ImageFile, ImageFiles
from ..sources.images.splits import split_for
from .folders import Group
from .tables import Row, TableJoin

_TABLE_AND_COLUMN = re.compile(r"(.+\.(?:csv|tsv|txt|jsonl|ndjson|json)):(.+)", re.IGNORECASE)
_LONGEST_KEY = 48
NO_LABEL = -1


class Sample(msgspec.Struct, gc=False):
    image: ImageFile
    start: int
    """Where in the image's name its path from the split's folder begins."""
    label: int
    namesake: int
    """From 2, its number among the images whose paths give the same key. The first has 0."""
    row: Row | None

    @property
    def path(self) -> str:
        return self.image.name[self.start :]

    @property
    def key(self) -> str:
        base = safe_name(self.path.rpartition(".")[0], _LONGEST_KEY)
        return f"{base}-{self.namesake}" if self.namesake else base


@dataclass
class Samples:
    """Many samples, as a column for each part of a `Sample`, which takes far less memory."""

    images: ImageFiles
    starts: np.ndarray
    labels: np.ndarray
    namesakes: np.ndarray
    rows: list[Row | None] | None = None

    def take(self, which: np.ndarray) -> "Samples":
        """A selection by positions or by a mask."""
        rows = None
        if self.rows is not None:
            positions = np.flatnonzero(which) if which.dtype == bool else which
            rows = [self.rows[position] for position in positions]
        numbers = self.starts[which], self.labels[which], self.namesakes[which]
        return Samples(self.images.take(which), *numbers, rows)

    def table_rows(self) -> Iterator[Row]:
        return (row for row in self.rows or () if row)

    def __len__(self) -> int:
        return len(self.images)

    def __iter__(self) -> Iterator[Sample]:
        numbers = (map(int, column) for column in (self.starts, self.labels, self.namesakes))
        return map(Sample, self.images, *numbers, self.rows or itertools.repeat(None))


@dataclass
class Gathered:
    splits: dict[str, Samples] = field(default_factory=dict)
    class_names: list[str] = field(default_factory=list)
    """Those that have images. The samples' labels are positions in this list."""
    without_split: ImageFiles = field(default_factory=ImageFiles)
    """Those that a table with a column of splits gives none."""
    warnings: list[str] = field(default_factory=list)


def find_tables(
    found: Listing, table: Location | None, label: str | None, stored: dict[str, Layout]
) -> list[tuple[int | None, TableJoin]]:
    """Each with the root whose images it describes, or with None if it is for all."""
    if table is None:
        if label and not found.tables:
            raise UsageError(f"The classes are a table's column {label} (--label). Pass --table.")
        return [
            (root, TableJoin(found.roots[root] / name, _folder_of(name), "", label, stored))
            for root, name in found.tables
        ]
    file, column = table_and_column(table)
    return [(None, TableJoin(file, "", column, label, stored))]


def table_and_column(table: Location) -> tuple[Place, str]:
    """The parts of `--table FILE:COLUMN`. The column may be empty."""
    file = place_of(table)
    match = _TABLE_AND_COLUMN.fullmatch(str(file))
    return (file.respelt(match[1]), match[2]) if match else (file, "")


def _folder_of(name: str) -> str:
    return name[: name.rfind("/") + 1]


def gather(groups: list[Group], tables: list[tuple[int | None, TableJoin]]) -> Gathered:
    gathered = Gathered()
    images = ImageFiles.joined([group.images for group in groups])
    rows = _join(images, tables, gathered.warnings) if tables else None
    has_split_column = any(row and row.split for row in rows or ())
    labels = np.full(len(images), NO_LABEL, np.int32)
    classes: dict[str, int] = {}
    in_splits: dict[str | None, array[int]] = defaultdict(lambda: array("q"))
    each_ones_group = (group for group in groups for _ in range(len(group.images)))
    for position, group in enumerate(each_ones_group):
        row = rows[position] if rows else None
        split = split_for(row.split) if row and row.split else group.split
        if has_split_column and not split:
            in_splits[None].append(position)
            continue
        in_splits[split].append(position)
        class_name = row.label if row and row.label else group.class_name
        if class_name:
            labels[position] = classes.setdefault(class_name, len(classes))

    starts = np.array([len(group.split_folder) for group in groups], np.uint16)
    starts = starts.repeat([len(group.images) for group in groups])
    samples = Samples(images, starts, labels, np.zeros(len(images), np.uint32), rows)
    for name, positions in in_splits.items():
        if name is None:
            gathered.without_split = images.take(np.asarray(positions))
        else:
            gathered.splits[name] = samples.take(np.asarray(positions))
    gathered.class_names = list(classes)
    return gathered


def _join(
    images: ImageFiles, tables: list[tuple[int | None, TableJoin]], warnings: list[str]
) -> list[Row | None]:
    """Each image's row."""
    rows: list[Row | None] = [None] * len(images)
    for root, table in tables:
        covers = (
            root in (None, each.root) and each.name.startswith(table.folder) for each in images
        )
        covered = np.flatnonzero(np.fromiter(covers, bool))
        if not len(covered):
            continue
        found, unmatched = table.join(images.take(covered))
        for number, row in found.items():
            rows[covered[number]] = row
        if unmatched:
            warnings.append(
                f"{table.file} has {counted(len(unmatched), 'row')} without an image "
                f"({listing(unmatched, 3)})."
            )
    return rows


@dataclass
class Members:
    """What all samples of a split have besides their images."""

    has_label: bool
    has_caption: bool
    from_table: tuple[str, ...] | None

    @classmethod
    def of(cls, samples: Samples, captions: str, old: dict[str, Layout]) -> "Members":
        """`captions` is the option, and `old` the fields that the split has already."""
        layouts = list(dict.fromkeys(row.members for row in samples.table_rows()))
        if any(set(layout) != set(layouts[0]) for layout in layouts):
            raise ShardmillError(
                f"The tables give different fields: {' and '.join(map(listing, layouts[:2]))}. "
                "Give them the same columns."
            )
        from_table = layouts[0] if layouts else None
        has_caption = captions != "none" and CAPTION not in (from_table or ())
        if captions == "auto" and has_caption:
            has_caption = CAPTION in old if old else any(each.caption for each in samples.images)
        has_label = LABEL in old or bool((samples.labels != NO_LABEL).any())
        return cls(has_label, has_caption, from_table)

    def fault(self, sample: Sample, found: Listing, captions: str) -> SourceError | None:
        """Why a sample cannot have them all."""
        if self.from_table is not None and sample.row is None:
            cause = "the table has no row for it. Add one."
        elif self.has_label and sample.label == NO_LABEL:
            cause = (
                "it has no class, as other images have. Give it one, or pass --classes none. If "
                "SRC is the folder of one class, give the folder above it."
            )
        elif self.has_caption and not sample.image.caption and captions != "some":
            cause = "it has no caption in a .txt file. Add one, or pass --captions some or none."
        else:
            return None
        return found.source(sample.image).error(cause)
