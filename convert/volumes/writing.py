"""Writing the planned arrays, in a task for each shard.

While a task has a full-size shard's values in memory, it also notes what the manifest will say of
them: an image's statistics, or which chunks hold each label.
"""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...formats.kinds.volumes import LABEL_ROLES, foreground_row_type
from ...formats.records import Record
from ...formats.statistics.counting import count_runs
from ...formats.stores.array import ArraySpec, Shape, WrittenShard, write_shard
from ...formats.stores.builder import StagedShard
from ..runner.tasks import Task, Written
from ..sources.arrays.base import ArrayFile
from .bounding_boxes import BoundingBox, nonzero_box
from .plan import LevelPlan, VolumePlan
from .statistics import SavedChannel, Statistics, load_statistics, measure_box, save_statistics

_SHARD_FILE = "shard"
_LABELS_FILE = "labels.npy"


class ShardResult(Record, frozen=True):
    """What a task says of the shard that it wrote."""

    shard: WrittenShard
    statistics: list[SavedChannel] = []
    nonzero: BoundingBox | None = None
    """Of a mask, unless it is all 0 here."""


class FinishedShard(NamedTuple):
    """A written shard, with its position in its array's grid of shards."""

    cell: Shape
    written: Written[ShardResult]

    def staged(self) -> StagedShard:
        return StagedShard(self.cell, self.written.folder / _SHARD_FILE, self.written.result.shard)

    def statistics(self) -> Statistics:
        return load_statistics(self.written.result.statistics, self.written.folder)

    def label_rows(self) -> np.ndarray:
        """Its rows of the foreground index, and those for the value 0 too."""
        return self.written.array(_LABELS_FILE)


class FinishedLevel(NamedTuple):
    plan: LevelPlan
    shards: list[FinishedShard]


class FinishedVolume(NamedTuple):
    plan: VolumePlan
    levels: list[FinishedLevel]


def shard_tasks(plans: list[VolumePlan]) -> list[Task[ShardResult]]:
    """A task for each shard of each level of each volume."""
    return [task for plan in plans for level in plan.levels for task in _level_tasks(level)]


def finished_volumes(
    plans: list[VolumePlan], written: list[Written[ShardResult]]
) -> list[FinishedVolume]:
    """Sort the results of `shard_tasks`, which come in the same order, back to their arrays."""
    results = iter(written)
    volumes = []
    for plan in plans:
        levels = []
        for level in plan.levels:
            shards = [FinishedShard(cell, next(results)) for cell in level.spec.shard_cells()]
            levels.append(FinishedLevel(level, shards))
        volumes.append(FinishedVolume(plan, levels))
    return volumes


def _level_tasks(level: LevelPlan) -> list[Task[ShardResult]]:
    if level.number > 0:
        write = _write_plain
    elif level.role not in LABEL_ROLES:
        write = _write_image
    elif level.role == "mask":
        write = _write_mask
    else:
        write = _write_label
    spec = level.spec
    tasks = []
    for cell in spec.shard_cells():
        _, size = spec.shard_region(cell)
        weight = math.prod(size) * np.dtype(spec.dtype).itemsize
        tasks.append(Task(write, (level.resolution.file, spec, cell), weight))
    return tasks


def _write_plain(folder: Path, file: ArrayFile, spec: ArraySpec, cell: Shape) -> ShardResult:
    _, values = _read_shard(file, spec, cell)
    return ShardResult(write_shard(folder / _SHARD_FILE, spec, cell, values))


def _write_image(folder: Path, file: ArrayFile, spec: ArraySpec, cell: Shape) -> ShardResult:
    start, values = _read_shard(file, spec, cell)
    shard = write_shard(folder / _SHARD_FILE, spec, cell, values)
    return ShardResult(shard, statistics=save_statistics(measure_box(file, start, values), folder))


def _write_label(folder: Path, file: ArrayFile, spec: ArraySpec, cell: Shape) -> ShardResult:
    _, values = _read_shard(file, spec, cell)
    return ShardResult(_write_and_count(folder, spec, cell, values, is_mask=False))


def _write_mask(folder: Path, file: ArrayFile, spec: ArraySpec, cell: Shape) -> ShardResult:
    start, values = _read_shard(file, spec, cell)
    shard = _write_and_count(folder, spec, cell, values, is_mask=True)
    return ShardResult(shard, nonzero=nonzero_box(values, start))


def _read_shard(file: ArrayFile, spec: ArraySpec, cell: Shape) -> tuple[Shape, np.ndarray]:
    """Where a shard starts in its array, and its values."""
    start, size = spec.shard_region(cell)
    return start, file.read(start, size).astype(spec.dtype, copy=False)


def _write_and_count(
    folder: Path, spec: ArraySpec, cell: Shape, values: np.ndarray, is_mask: bool
) -> WrittenShard:
    """Write a shard, and a file of how often each value is in each chunk.

    All of a mask's values but 0 are counted as 1.
    """
    labels, chunk_numbers, counts = [], [], []

    def count(number: int, chunk: np.ndarray) -> None:
        found = count_runs(chunk != 0 if is_mask else chunk)
        labels.append(found.values)
        chunk_numbers.append(np.full(len(found.values), number))
        counts.append(found.counts)

    shard = write_shard(folder / _SHARD_FILE, spec, cell, values, count)
    columns = [np.concatenate(column) for column in (labels, chunk_numbers, counts)]
    rows = np.rec.fromarrays(columns, dtype=foreground_row_type(spec.dtype))
    np.save(folder / _LABELS_FILE, rows)
    return shard
