"""The plan of `npy2wds`: count the ids, choose their codes, and write a shard a task."""

import math
from collections import Counter
from collections.abc import Sequence

from ...formats.codecs.bits import bits_needed
from ...formats.errors import ShardmillError, UsageError, listing
from ...formats.kinds.voxels import LABEL, GridSet, TiledGrids, VoxelSchema
from ...formats.records import Record, from_json
from ...formats.shards.series import Series
from ...formats.statistics.counting import Counts, merge_counts
from ...formats.storage.opening import places_of
from ...formats.storage.places import Location
from ...formats.stores.array import Shape
from ...formats.units import counted, format_shape
from ..options.keywords import takes_options
from ..runner.appending import Existing
from ..runner.contents import Shards
from ..runner.conversion import run_converter
from ..runner.converter import Converter, Output, Plan
from ..runner.run import Run
from ..runner.scheduler import check_each
from ..runner.summary import Summary
from ..runner.tasks import Task, Written
from ..sources.arrays.opening import NUMPY_SUFFIXES
from ..sources.files import Locations, Source, find_sources
from .classes import class_names, classes_notes, numbered
from .coding import Coding
from .fields import ListedValues, find_field_file, share_out_fields
from .grids import Grids, IdCounts, count_ids, open_grids
from .leftovers import other_files_notes, other_keys_notes
from .options import VoxelOptions
from .tiles import Tiles
from .writing import Samples, shard_tasks

_SCAN_BYTES = 1 << 26
_LARGE_GRID = 128**3
_EXAMPLE_CROP = 32


@takes_options(VoxelOptions)
def npy2wds(src: Locations, out: Location, options: VoxelOptions) -> Summary:
    """Convert grids of ids, `(N,X,Y,Z)` or `(X,Y,Z)`, into shards of bit planes."""
    return run_converter(_VoxelConverter(src, options), out)


class _Settings(Record, frozen=True):
    compress: bool
    shard_size: int
    bits: int | None
    remap: bool
    like: bool
    field: dict[str, str]
    """The name of each field's file."""
    tile: tuple[int, ...] | None = None
    classes: bool = False


class _SourceKeys(Record, frozen=True):
    """For each source, the memo says how its samples' keys begin, and how many it has."""

    key: str
    grids: int


_Existing = Existing[VoxelSchema, list[_SourceKeys]]


class _VoxelConverter(Converter[VoxelSchema, list[_SourceKeys]]):
    name = "npy2wds"
    kind = "voxels"
    schema_type = VoxelSchema
    memo_type = list[_SourceKeys]

    def __init__(self, src: Locations, options: VoxelOptions) -> None:
        super().__init__(options)
        self._options = options
        self._coding = Coding.asked_by(options)
        self._fields = {name: find_field_file(name, file) for name, file in options.field.items()}
        # A field's file may lie among the grids.
        field_files = {file.identity for file in self._fields.values()}
        self._given = places_of(src)
        found = find_sources(self._given, NUMPY_SUFFIXES)
        self._sources = [source for source in found if source.identity not in field_files]

    def settings(self) -> _Settings:
        return _Settings(
            compress=self._options.compress,
            shard_size=self._options.shard_size,
            bits=self._options.bits,
            remap=self._options.remap,
            like=self._options.like is not None,
            field={name: file.name for name, file in self._fields.items()},
            tile=self._options.tile,
            classes=self._options.classes or self._inherits_classes(),
        )

    def find(self, run: Run, existing: _Existing | None) -> list[Source]:
        run.notes += other_files_notes(self._given, self._fields.values())
        return self._sources

    def plan(self, run: Run, sources: list[Source], existing: _Existing | None) -> Plan[Series]:
        settings = from_json(run.settings, _Settings)
        coding, old, memo = self._coding, None, []
        if existing:
            self._check_field_names(existing)
            old, memo = existing.schema.voxels, existing.memo
            coding = coding.continuing(old, is_shared=settings.like)

        files = run.scan([Task(open_grids, (source, run.scratch), 0) for source in sources])
        if not any(file.count for file in files):
            raise ShardmillError("The sources hold no grid, so there is nothing to convert.")
        shape = settings.tile or _common_shape(files, old)
        pieces = [Tiles.of(file, shape) if settings.tile else file for file in files]
        stored = existing.fields if existing else {}
        fields = share_out_fields(run, self._fields, self._sources, files, stored)
        classes, labels = self._label(files, old) if settings.classes else ([], [])
        for own_fields, label in zip(fields, labels, strict=False):
            own_fields.append(label)
        counted_parts = _count_ids(run, pieces, coding)
        counts = merge_counts(part.counts for part in counted_parts)
        book = coding.codebook(counts.values, counted_parts, self._options.extra_ids or ())
        histogram = _histogram(counts, old)
        tiled = _runs(old.tiled if old else [], files) if settings.tile else []
        ids = book.ids.tolist()
        grids = GridSet(shape, book.bit_length, book.remapped, ids, histogram, classes, tiled)
        run.notes += _notes(grids, coding)
        if classes or not self._fields:
            run.notes += classes_notes(classes, self._given, self._sources)
        run.notes += other_keys_notes(run, [*sources, *self._fields.values()], run.passed_over)

        names = run.unique_names(source.stem for source in sources)
        samples = [Samples(*parts) for parts in zip(names, pieces, fields, strict=True)]
        memo = memo + [
            _SourceKeys(name, file.count) for name, file in zip(names, files, strict=True)
        ]
        total = sum(file.count for file in files)

        def assemble(written: list[Written[Series]]) -> Output:
            shards = Shards(VoxelSchema(grids), written, grids.format_version)
            return Output(shards, total, _headline(files, grids), _load_arguments(grids), memo)

        tasks = shard_tasks(samples, book, settings.compress, settings.shard_size)
        return Plan(tasks, Series, assemble)

    def _inherits_classes(self) -> bool:
        return self._coding.like_classes is not None and LABEL not in self._fields

    def _label(
        self, files: list[Grids], old: GridSet | None
    ) -> tuple[list[str], list[ListedValues]]:
        """The classes, and the labels of each file's grids."""
        if LABEL in self._fields:
            raise UsageError(f"--classes makes the field {LABEL}. Give --field another name.")
        before = old.classes if old else []
        names = class_names(self._given, self._sources, self._coding.like_classes or before)
        classes = numbered(set(names.values()), before, self._coding.like_classes)
        labels = {name: label for label, name in enumerate(classes)}
        return classes, [
            ListedValues(f"{LABEL}.cls", [labels[names[file.source]]] * file.count)
            for file in files
        ]

    def _check_field_names(self, existing: _Existing) -> None:
        had = from_json(existing.settings, _Settings).field
        if list(self._fields) != list(had):
            raise UsageError(
                f"The dataset has the fields {listing(had)} beside its grids, and this append has "
                f"{listing(self._fields)}. Give the same --field names, in that order."
            )


def _common_shape(files: list[Grids], old: GridSet | None) -> Shape:
    """That of the dataset, or else of most files. A file with another shape is bad."""
    filled = [grids for grids in files if grids.count]
    if old:
        shape, whose = old.shape, "the dataset"
    else:
        ((shape, _),) = Counter(grids.shape for grids in filled).most_common(1)
        whose = next(grids.source.name for grids in filled if grids.shape == shape)

    def check(grids: Grids) -> None:
        if grids.shape != shape:
            raise grids.source.error(
                f"its grids are {format_shape(grids.shape)}, but those of {whose} are "
                f"{format_shape(shape)}. Make one dataset for each shape, or one for all with "
                "--tile 32."
            )

    check_each(filled, check)
    return shape


def _runs(old: list[TiledGrids], files: list[Grids]) -> list[TiledGrids]:
    runs = list(old)
    for file in files:
        if runs and runs[-1].shape == file.shape:
            runs[-1] = TiledGrids(file.shape, runs[-1].count + file.count)
        elif file.count:
            runs.append(TiledGrids(file.shape, file.count))
    return runs


def _headline(files: list[Grids], grids: GridSet) -> str:
    shapes = {file.shape for file in files if file.count}
    size = format_shape(*shapes) if len(shapes) == 1 else counted(len(shapes), "size")
    headline = f"{counted(sum(file.count for file in files), 'grid')} of {size}"
    return f"{headline} (tiles of {format_shape(grids.shape)})" if grids.tiled else headline


def _load_arguments(grids: GridSet) -> str:
    if not grids.tiled:
        return ""
    shortest = min(min(run.shape) for run in grids.tiled)
    return f", crop_size={min(shortest, _EXAMPLE_CROP)}"


def _count_ids(run: Run, files: Sequence[Grids | Tiles], coding: Coding) -> list[IdCounts]:
    parts = [part for grids in files for part in grids.parts(_SCAN_BYTES)]
    tasks = [Task(count_ids, (part, coding.allowed_ids), part.nbytes) for part in parts]
    return run.scan(tasks, "scanning")


def _histogram(new: Counts, old: GridSet | None) -> dict[str, int]:
    """How many voxels have each id, in rising order of ids."""
    totals = Counter(dict(zip(new.values.tolist(), new.counts.tolist(), strict=True)))
    if old:
        totals.update({int(value): count for value, count in old.histogram.items()})
    return {str(value): totals[value] for value in sorted(totals)}


def _notes(grids: GridSet, coding: Coding) -> list[str]:
    distinct = len(grids.histogram)
    largest = max(int(value) for value in grids.histogram)
    how = "remapped to" if grids.remapped else "in"
    notes = [
        f"{counted(distinct, 'id')}, up to {largest}, {how} {counted(grids.bit_length, 'bit')}."
    ]
    if grids.remapped:
        room = (1 << grids.bit_length) - len(grids.ids)
        if room < len(grids.ids) // 4:
            notes.append(f"An append can add {counted(room, 'more id')}. --bits leaves more room.")
    elif coding.base is None and bits_needed(distinct - 1) < bits_needed(largest):
        notes.append(f"With --remap they would fit in {bits_needed(distinct - 1)}.")
    if not grids.tiled and math.prod(grids.shape) >= _LARGE_GRID:
        notes.append("A crop of such a grid reads all of it. With --tile 32 it would not.")
    return notes
