"""The plan of `images2wds`: list the files, sort them into splits and classes, and write them."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...formats.errors import SourceError, UsageError, listing
from ...formats.kinds.images import IMAGE, ImageSchema, ImageSet
from ...formats.layouts import Layout
from ...formats.records import Record, from_json
from ...formats.shards import tar
from ...formats.shards.series import stored_size
from ...formats.storage.opening import place_of
from ...formats.storage.places import Location
from ...formats.units import counted
from ..options.keywords import takes_options
from ..runner.appending import Existing
from ..runner.contents import Shards, Splits
from ..runner.conversion import run_converter
from ..runner.converter import Converter, Files, Output, Plan
from ..runner.progress import Counting, Progress, Unit
from ..runner.run import Run
from ..runner.skipping import all_are_bad
from ..runner.summary import Summary
from ..runner.tasks import Task, Written
from ..segmentation.masks.conversion import MaskedImages
from ..sources.class_folders import check_new_classes
from ..sources.files import Locations, Source
from ..sources.images.listing import Listing, list_files
from ..sources.images.preparing import Encoding, commonest_format
from ..sources.images.records import ImageFile
from .classes import number_classes, read_classes
from .folders import arrange
from .history import History, runs_of, weight_of
from .options import ImageOptions
from .remarks import (
    remark_on_classes,
    remark_on_labels,
    remark_on_leftovers,
    remark_on_numbers,
    remark_on_stored,
)
from .samples import NO_LABEL, Members, Samples, find_tables, gather
from .writing import Recipe, Stored, write_samples

_Existing = Existing[ImageSchema, list[str]]
_EFFORT = {"copying": 1, "checking": 4, "encoding": 40}
_MANY_FILES = 50_000
"""Planning for more takes long enough to show its progress."""
_PASSES = 5
"""How many times planning goes through the files."""


@takes_options(ImageOptions)
def images2wds(src: Locations, out: Location, options: ImageOptions) -> Summary:
    """Convert folders of images, with their classes, captions, table or masks, into shards."""
    if options.masks is not None:
        return run_converter(MaskedImages(src, options.masks, options), out)
    return run_converter(_Images(src, place_of(out).name, options), out)


class _Settings(Record, frozen=True):
    """The options that shape the dataset, as its manifest records them."""

    image_format: str
    max_side: int | None
    quality: int
    label: str | None
    captions: str
    paths: bool
    no_shuffle: bool
    shard_size: int


class _OldSplit(NamedTuple):
    entry: ImageSet
    fields: dict[str, Layout]


class _Images(Converter[ImageSchema, list[str]]):
    """To the runner, all the files are one source. The memo tells which of them it has."""

    name = "images2wds"
    kind = "images"
    schema_type = ImageSchema
    memo_type = list[str]

    def __init__(self, src: Locations, out_name: str, options: ImageOptions) -> None:
        super().__init__(options)
        self._src = src
        self._out_name = out_name
        self._options = options
        self._found = Listing()
        self._memo: list[str] = []
        self._old: dict[str, _OldSplit] = {}
        self._bad: list[SourceError] = []
        self._passed_over = 0

    def settings(self) -> _Settings:
        return _Settings(*(getattr(self._options, name) for name in _Settings.__struct_fields__))

    def find(self, run: Run, existing: _Existing | None) -> list[Source]:
        with Counting("listing", self._options.quiet) as counting:
            self._found = list_files(self._src, counting.advance)
        if existing:
            self._memo = existing.memo
            schemas = existing.splits or {"": existing.schema}
            self._old = {
                split: _OldSplit(schema.images, existing.fields_of(split))
                for split, schema in schemas.items()
            }
        return [Source(self._found.roots[0], "")]

    def identify(self, source: Source) -> str:
        return f"memo from {len(self._memo)}"

    def plan(self, run: Run, sources: list[Source], existing: _Existing | None) -> Plan[Stored]:
        settings, options = from_json(run.settings, _Settings), self._options
        count = len(self._found.images)
        quiet = options.quiet or count <= _MANY_FILES
        with Progress("planning", count * _PASSES, 0, quiet, Unit("files", _PASSES)) as progress:
            splits, classes = self._label(run, settings)
            progress.advance(count)
            work = list(self._share_out(run, splits, settings, progress))
            weight = sum(weight_of(image) for _, samples in work for image in samples.images)
            progress.advance(count)
        images = Unit("images", weight // max(sum(len(samples) for _, samples in work), 1) or 1)
        tasks = [
            Task(
                write_samples,
                (samples, recipe, options.skip_bad, images.weight),
                len(samples) * images.weight,
                depends_on=(samples, recipe),
            )
            for recipe, samples in work
        ]
        copies = settings.image_format == "keep" and not settings.max_side
        job = "encoding" if not copies else "copying" if options.no_decode else "checking"
        return Plan(
            tasks,
            Stored,
            functools.partial(self._assemble, run, work, classes),
            unit=images,
            effort=_EFFORT[job],
            is_reusable=lambda stored: options.skip_bad or not stored.bad,
        )

    def _share_out(
        self, run: Run, splits: dict[str, Samples], settings: _Settings, progress: Progress
    ) -> Iterator[tuple[Recipe, Samples]]:
        """The new samples of each task. It empties `splits`, so that only one copy is kept."""
        history = History(self._memo, list(self._old))
        for split in list(splits):
            samples = splits.pop(split)
            recipe = self._recipe(split, samples, settings)
            given = len(samples)
            samples = history.without_old(run, self._found.roots, split, samples)
            self._passed_over += given - len(samples)
            samples = self._complete(samples, recipe.members, settings.captions)
            progress.advance(given)
            order = np.argsort(history.number_namesakes(split, samples))
            if settings.no_shuffle:  # Otherwise, class after class would defeat a reader's buffer.
                order.sort()
            progress.advance(given)
            sizes = map(_size_guess(recipe), samples.images.take(order))
            for each in runs_of(sizes, settings.shard_size - len(tar.END)):
                yield recipe, samples.take(order[each])
            progress.advance(given)

    def _label(self, run: Run, settings: _Settings) -> tuple[dict[str, Samples], list[str]]:
        """Each split's samples with their labels, and the names of those."""
        found, options = self._found, self._options
        old = next((split.entry.classes for split in self._old.values()), [])
        is_asked = options.classes not in (None, "none")
        given = read_classes(options.classes) if options.classes and is_asked else None
        has_classes = is_asked or (options.classes != "none" and bool(old or not self._old))
        stored = {name: each for old in self._old.values() for name, each in old.fields.items()}
        tables = find_tables(found, options.table, settings.label if has_classes else "", stored)
        # As in Hugging Face's loader, a table replaces the folders' classes.
        from_folders = has_classes and (not found.tables or is_asked) and not settings.label
        arrangement = arrange(found, from_folders, given or old, self._out_name)
        in_classes = (group for group in arrangement.groups if group.class_name)
        examples = {each.class_name: found.source(each.images[0]).file for each in in_classes}
        check_new_classes(examples, [] if given else old)
        gathered = gather(arrangement.groups, tables)
        for image in gathered.without_split:
            self._leave_out(found.source(image).error("the table has no row with its split."))
        self._check_splits(set(gathered.splits))
        splits, used = gathered.splits.values(), set(gathered.class_names)
        from_table = any(row.label for samples in splits for row in samples.table_rows())
        empty = set() if from_table else arrangement.class_folders - used
        classes = number_classes(used, empty, given, old, from_table)
        labels = {name: label for label, name in enumerate(classes)}
        # NO_LABEL takes the last entry.
        renumbered = np.array([*map(labels.get, gathered.class_names), NO_LABEL], np.int32)
        for samples in splits:
            samples.labels = renumbered[samples.labels]
        run.warnings += arrangement.warnings + gathered.warnings
        remark_on_classes(run, classes, old, empty if given is None else set())
        if from_table and given is None:
            remark_on_numbers(run, classes)
        if options.table and has_classes and not classes:
            run.notes.append("There are no classes. If a column has them, name it with --label.")
        remark_on_leftovers(run, found, options.table)
        return gathered.splits, classes

    def _check_splits(self, splits: set[str]) -> None:
        named = sorted({*splits, *self._old} - {""})
        if named and "" in {*splits, *self._old}:
            raise UsageError(
                f"Some images are in splits ({listing(named)}), and others in none. Put each in a "
                "folder such as train, and give that folder or the one above it as SRC; or make "
                "separate datasets."
            )

    def _recipe(self, split: str, samples: Samples, settings: _Settings) -> Recipe:
        old = self._old[split].fields if split in self._old else {}
        keeps = settings.image_format == "keep"
        members = (member for each in self._old.values() for member in each.fields)
        old_image = next((member for member in members if member.startswith(f"{IMAGE}.")), None)
        if old_image:
            extension = old_image.removeprefix(f"{IMAGE}.")
        else:
            extension = self._commonest_format if keeps else settings.image_format
        decodes = not self._options.no_decode
        return Recipe(
            self._found.roots,
            split,
            Encoding(extension, keeps, settings.max_side, settings.quality, decodes),
            Members.of(samples, settings.captions, old),
            stores_originals=keeps,
            stores_paths=settings.paths,
            shard_size=settings.shard_size,
        )

    @functools.cached_property
    def _commonest_format(self) -> str:
        return commonest_format(self._found.images)

    def _complete(self, samples: Samples, members: Members, captions: str) -> Samples:
        """Those that have all the members. The others are bad."""
        is_complete = np.ones(len(samples), bool)
        for position, sample in enumerate(samples):
            fault = members.fault(sample, self._found, captions)
            if fault is not None:
                self._leave_out(fault)
                is_complete[position] = False
        return samples.take(is_complete)

    def _leave_out(self, error: SourceError) -> None:
        if not self._options.skip_bad:
            raise error
        self._bad.append(error)

    def _assemble(
        self,
        run: Run,
        work: list[tuple[Recipe, Samples]],
        classes: list[str],
        written: list[Written[Stored]],
    ) -> Output:
        labels = {split: Counter(dict(enumerate(o.entry.counts))) for split, o in self._old.items()}
        series = {split: Shards(None, []).series for split in self._old}
        added: Counter[str] = Counter()
        for (recipe, samples), (folder, stored) in zip(work, written, strict=True):
            bad = dict(stored.bad)
            self._bad += [self._found.source(samples.images[n]).error(bad[n]) for n in bad]
            good = np.delete(samples.labels, list(bad)).tolist()
            if good:
                split = recipe.split
                added[split] += len(good)
                labels.setdefault(split, Counter()).update(good)
                series[split] = [*series.get(split, []), Written(folder, stored.series)]
        self._bad.sort(key=lambda error: error.path)
        if not added and not self._old:
            raise all_are_bad(self._bad[0])

        shards = {}
        for split, counted_labels in labels.items():
            counts = [counted_labels[label] for label in range(len(classes))]
            entry = ImageSet(split, classes, counts if any(counts) else [])
            shards[split] = Shards(ImageSchema(entry), series[split])
        run.notes[:0] = [f"{name}: {counted(n, 'image')}" for name, n in added.items() if name]
        remark_on_stored(run, [each.result for each in written], self._passed_over)
        remark_on_labels(run, {split: labels[split] for split in added}, classes)
        shown = "train" if "train" in shards else next(iter(shards))
        return Output(
            shards.get("") or Splits(shards),
            added.total(),
            counted(added.total(), "image"),
            f", split={shown!r}" if shown else "",
            memo=self._memo + [each.result.entries for each in written],
            files=Files(self._passed_over, self._bad, (each.name for each in self._found.images)),
        )


def _size_guess(recipe: Recipe) -> Callable[[ImageFile], int]:
    """What a sample takes in a tar, so that a task fills about one. It is exact for kept files."""
    members = recipe.members
    small = [members.has_label, members.has_caption, recipe.stores_paths].count(True)
    sizes = [1] * (small + len(members.from_table or ())) + ([0] if recipe.stores_originals else [])
    besides = stored_size(sizes)
    side = recipe.encoding.max_side
    is_lossy = recipe.encoding.extension in ("jpg", "webp")
    most = (side * side // 5 if is_lossy else side * side) if side else recipe.shard_size
    return lambda image: besides + stored_size([min(image.size, most)])
