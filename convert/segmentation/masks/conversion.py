"""The plan of `images2wds --masks`: count the masks, settle the labels, and write each split."""

import functools
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ....formats.errors import UsageError, listing
from ....formats.kinds.segmentation import (
    IGNORE,
    ClassEntry,
    SegmentationSchema,
    SplitEntry,
    void_label,
)
from ....formats.records import Record, from_json
from ....formats.storage.opening import place_of
from ....formats.units import counted
from ...runner.appending import Existing
from ...runner.contents import Shards, Splits
from ...runner.converter import Converter, Output, Plan
from ...runner.run import Run
from ...runner.tasks import Task, Written, grouped
from ...sources.files import Locations, Source, unique_names
from ...sources.images.preparing import Encoding
from .class_tables import read_classes
from .finding import Pair, find_pairs
from .labelling import LabelClass, Labelling, settle_labels
from .legend import VOID, Rules
from .options import MaskOptions
from .pairing import plain_stem
from .palettes import scan_mask
from .writing import Sample, Settings, WrittenPairs, write_pairs

_LONGEST_KEY = 80
_MOST_SAMPLES_A_TASK = 2048
_UNPACKING = 20
"""About how many times its file's bytes a mask takes to read."""
_ANNOTATION = "masks"


class _Memo(Record, frozen=True):
    labelling: Labelling
    extension: str
    """Of the images' member."""
    keys: dict[str, list[str]]
    """Of each split."""
    format_version: int
    needs_lists: bool = False
    """Whether `--split-lists` has been given. Without it, new images would all go to train."""


_Existing = Existing[SegmentationSchema, _Memo]


class MaskedImages(Converter[SegmentationSchema, _Memo]):
    """Its sources are the images."""

    name = "images2wds --masks"
    kind = "segmentation"
    schema_type = SegmentationSchema
    memo_type = _Memo

    def __init__(self, src: Locations, masks: Locations, options: MaskOptions) -> None:
        """`options` has also those that say how `images2wds` stores an image."""
        super().__init__(options)
        self._src, self._masks = src, masks
        self._options = options
        self._table = read_classes(place_of(options.classes)) if options.classes else []
        self._pairs: dict[Source, Pair] = {}
        self._commonest_format = ""

    def settings(self) -> Settings:
        return Settings(*(getattr(self._options, name) for name in Settings.__struct_fields__))

    def find(self, run: Run, existing: _Existing | None) -> list[Source]:
        if existing and existing.memo.needs_lists and not self._options.split_lists:
            raise UsageError("The dataset's splits came from --split-lists. Give that again.")
        found = find_pairs(self._src, self._masks, self._options.split_lists)
        run.notes += found.notes
        run.warnings += found.warnings
        self._pairs = {pair.image: pair for pair in found.pairs}
        self._commonest_format = found.commonest_format
        run.owners |= {pair.mask: pair.image for pair in found.pairs}
        return list(self._pairs)

    def plan(
        self, run: Run, sources: list[Source], existing: _Existing | None
    ) -> Plan[WrittenPairs]:
        settings = from_json(run.settings, Settings)
        old = existing.memo if existing else None
        pairs = [self._pairs[source] for source in sources]
        scans = [
            Task(scan_mask, (pair.mask, settings.mask_threshold), _UNPACKING * pair.mask.size)
            for pair in pairs
        ]
        masks = run.scan(scans, "scanning")
        old_labelling = old.labelling if old else None
        labelled = settle_labels(self._rules(old), masks, old_labelling)
        labelling = labelled.labelling
        run.notes += labelled.notes
        run.warnings += labelled.warnings
        void = _checked_void(labelling, old_labelling)

        stored = {value: void if label == VOID else label for value, label, _ in labelling.values}
        samples: dict[str, list[Sample]] = defaultdict(list)
        for pair, mask in zip(pairs, masks, strict=True):
            labels = {value: stored[read] for value, read in labelled.reading.values(mask).items()}
            for split in pair.splits:
                samples[split].append(Sample(plain_stem(pair.image), pair.image, pair.mask, labels))
        keys = dict(old.keys) if old else {}
        for split, members in samples.items():
            taken = keys.get(split, [])
            names = unique_names((sample.key for sample in members), _LONGEST_KEY, taken)
            samples[split] = [s._replace(key=key) for s, key in zip(members, names, strict=True)]
            keys[split] = taken + names

        keeps = settings.image_format == "keep"
        extension = self._commonest_format if keeps else settings.image_format
        extension = old.extension if old else extension
        has_lists = bool(self._options.split_lists)
        memo = _Memo(labelling, extension, keys, old.format_version if old else 1, has_lists)
        encoding = Encoding(extension, keeps, settings.max_side, settings.quality)
        writing = _Writing(settings, encoding, void)
        tasks = {split: writing.tasks(members) for split, members in samples.items()}
        return Plan(
            [task for each in tasks.values() for task in each],
            WrittenPairs,
            functools.partial(_assemble, run, tasks, memo, existing),
            trials=lambda: [writing.task([each]) for split in samples.values() for each in split],
            effort=_UNPACKING,
        )

    def _rules(self, old: _Memo | None) -> Rules:
        """An append adds those that it is given to the dataset's."""
        options = self._options
        before = old.labelling.rules if old else Rules()
        return Rules(
            table=self._table or before.table,
            remap=before.remap | (options.remap or {}),
            reduce_zero_label=before.reduce_zero_label or options.reduce_zero_label,
            ignored=sorted({*before.ignored, *(options.ignore_label or ())}),
        )


class _Writing(NamedTuple):
    settings: Settings
    encoding: Encoding
    void: int

    def tasks(self, samples: list[Sample]) -> list[Task[WrittenPairs]]:
        least = self.settings.shard_size // _MOST_SAMPLES_A_TASK
        groups = grouped(samples, lambda each: max(each.size, least), self.settings.shard_size)
        return [self.task(group) for group in groups]

    def task(self, samples: list[Sample]) -> Task[WrittenPairs]:
        return Task(write_pairs, (samples, *self), sum(sample.size for sample in samples))


def _checked_void(labelling: Labelling, old: Labelling | None) -> int:
    void = void_label(len(labelling.classes))
    if old and void != void_label(len(old.classes)):
        raise UsageError(
            f"The dataset's labels have 8 bits, too few for {len(labelling.classes)} classes. "
            "Convert everything again."
        )
    return void


def _assemble(
    run: Run,
    tasks: dict[str, list[Task[WrittenPairs]]],
    memo: _Memo,
    existing: _Existing | None,
    written: list[Written[WrittenPairs]],
) -> Output:
    classes = memo.labelling.classes
    results = [each.result for each in written]
    # The first release reads only RGB images, and labels of 8 bits.
    is_plain = void_label(len(classes)) == IGNORE and all(result.is_rgb for result in results)
    version = memo.format_version if is_plain else 2
    old = existing.splits if existing else {}
    remaining = iter(written)
    splits = {}
    # An old split is entered again, since all splits list the same classes.
    for split in dict.fromkeys([*old, *tasks]):
        parts = [next(remaining) for _ in tasks.get(split, ())]
        entry = _split_entry(split, classes, [part.result for part in parts], old.get(split))
        series = [Written(part.folder, part.result.series) for part in parts]
        splits[split] = Shards(SegmentationSchema(entry), series, version)
        if parts:
            run.notes.append(f"{split}: {counted(sum(p.result.count for p in parts), 'image')}")
    names = [f'"{each.name}"' if "," in each.name else each.name for each in classes]
    run.notes.append(f"Classes ({len(classes):,}): {listing(names, 6)}")
    recoded = sum(result.recoded for result in results)
    if recoded:
        run.notes.append(
            f"Encoded {counted(recoded, 'image')} anew as {memo.extension}, for being turned by "
            "EXIF, of 16 bits, or of another format than most."
        )
    count = sum(result.count for result in results)
    shown = "train" if "train" in splits else next(iter(splits))
    return Output(
        Splits(splits),
        count,
        f"{counted(count, 'image')} with masks",
        f", {shown!r}, output_size=(512, 512)",
        replace(memo, format_version=version),
    )


def _split_entry(
    split: str, classes: list[LabelClass], new: list[WrittenPairs], old: SegmentationSchema | None
) -> SplitEntry:
    void = void_label(len(classes))
    pixels = np.zeros(void + 1, np.int64)
    if old:
        before = old.segmentation
        pixels[: len(before.classes)] = [entry.pixels for entry in before.classes]
        pixels[void] = before.ignored_pixels
    for result in new:
        for label, count in result.pixels:
            pixels[label] += count
    entries = [
        ClassEntry(known.name, list(known.color), int(pixels[label]))
        for label, known in enumerate(classes)
    ]
    return SplitEntry(split, _ANNOTATION, entries, int(pixels[void]))
