"""From written shards to a store: its Zarr metadata, its indexes, and its volumes' entries."""

from collections import defaultdict

import numpy as np
from msgspec.structs import replace

from ...formats.kinds.volumes import LABEL_ROLES, Level, RoleEntry, VolumeEntry, add_volume
from ...formats.records import Json, Number
from ...formats.statistics.counting import merge_counts
from ...formats.stores.builder import BuiltStore, StoreBuilder
from .bounding_boxes import enclosing_box
from .statistics import Statistics, describe_statistics, merge_statistics
from .volume import Bounds, Normalization
from .writing import FinishedLevel, FinishedShard, FinishedVolume

MOST_LISTED_LABELS = 256


class StoreAssembler:
    """Takes finished volumes one by one, and keeps each role's statistics, less test cases."""

    def __init__(self, statistics: dict[str, Statistics]) -> None:
        """`statistics` are those of the volumes that the store has already."""
        self.statistics = dict(statistics)
        self._of_tests: dict[str, Statistics] = {}
        self._builder = StoreBuilder()
        self._entries: list[VolumeEntry] = []

    def add(self, name: str, finished: FinishedVolume) -> None:
        volume, placement = finished.plan.volume, finished.plan.placement
        arrays = add_volume(self._builder, name, _pyramids(finished.levels), placement.unit)
        full_size = {
            each.plan.role: each.shards for each in finished.levels if each.plan.number == 0
        }
        for role, shards in full_size.items():
            if role in LABEL_ROLES:
                arrays[role] = self._describe_labels(arrays[role], shards, len(volume.shape))
            else:
                arrays[role] = self._describe_image(arrays[role], shards, role, volume.is_test)
        entry = VolumeEntry(
            name=name,
            shape=volume.shape,
            spacing=placement.spacing,
            unit=placement.unit,
            affine=placement.affine,
            scaling=volume.image.geometry.scaling,
            clipped=_as_lists(volume.clipped),
            normalized=_as_lists(volume.normalized),
            arrays=arrays,
            source_grid=volume.source_grid,
            sources={role: source.name for role, source in volume.sources.items()},
        )
        self._entries.append(entry)

    def finish(self) -> tuple[BuiltStore, list[VolumeEntry]]:
        """The store's new files, and the manifest's entries for the volumes that were added."""
        store = self._builder.finish()
        return store, [entry.tagged(store) for entry in self._entries]

    def describe(self) -> dict[str, Json]:
        """For the manifest. Test cases count only for a role that no other volume has."""
        by_role = self._of_tests | self.statistics
        return {role: describe_statistics(by_role[role]) for role in by_role}

    def _describe_image(
        self, entry: RoleEntry, shards: list[FinishedShard], role: str, is_test: bool
    ) -> RoleEntry:
        own = merge_statistics(shard.statistics() for shard in shards)
        merged = self._of_tests if is_test else self.statistics
        merged[role] = merge_statistics([merged.get(role, {}), own])
        return replace(entry, stats=describe_statistics(own))

    def _describe_labels(
        self, entry: RoleEntry, shards: list[FinishedShard], dimensions: int
    ) -> RoleEntry:
        rows = np.concatenate([shard.label_rows() for shard in shards])
        labels, counts = merge_counts([(rows["value"], rows["count"].astype(np.int64))])
        listed = None
        if len(labels) <= MOST_LISTED_LABELS:
            listed = dict(zip(map(str, labels.tolist()), counts.tolist(), strict=True))
        foreground = rows[rows["value"] != 0]
        by_value_then_chunk = np.lexsort((foreground["chunk"], foreground["value"]))
        index = self._builder.add_index(foreground[by_value_then_chunk])
        box = _bounding_box(shards, dimensions)
        return replace(entry, distinct=len(labels), counts=listed, foreground_index=index, box=box)


def _pyramids(levels: list[FinishedLevel]) -> dict[str, list[Level]]:
    pyramids = defaultdict(list)
    for plan, shards in levels:
        staged = [shard.staged() for shard in shards]
        level = Level(plan.spec, staged, plan.resolution.scale, plan.resolution.origin)
        pyramids[plan.role].append(level)
    return pyramids


def _bounding_box(shards: list[FinishedShard], dimensions: int) -> list[list[int]] | None:
    """The start and stop, along the axes of space, of all that a mask's shards hold."""
    box = enclosing_box([shard.written.result.nonzero for shard in shards], dimensions)
    return [box.start, box.stop] if box else None


def _as_lists(pairs: list[Bounds] | list[Normalization] | None) -> list[list[Number]] | None:
    return None if pairs is None else [list(pair) for pair in pairs]
