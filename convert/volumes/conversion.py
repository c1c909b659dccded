"""`npy2zarr`, and the steps of its conversion in their order."""

import functools

from msgspec.structs import replace

from ...formats.errors import UsageError
from ...formats.kinds.volumes import Legend, VolumeEntry, VolumeSchema, stored_axes
from ...formats.records import from_json
from ...formats.storage.places import Location
from ...formats.units import counted, format_shape
from ..options.keywords import takes_options
from ..runner.appending import Existing
from ..runner.contents import StoreFiles
from ..runner.conversion import run_converter
from ..runner.converter import Converter, Output, Plan
from ..runner.run import Run
from ..runner.summary import Summary
from ..runner.tasks import Written
from ..sources.files import Locations, Source
from .assembling import StoreAssembler
from .cases import FoundVolumes
from .checks import channel_warnings, check_appended, check_volumes, swapped_file_warnings
from .finding.finding import find_volumes
from .leftovers import report_left_out
from .legends import (
    merged_legend,
    unnamed_label_warnings,
    volume_names,
    with_names,
    with_segment_names,
)
from .like import ModelStore, numbered_files
from .opening.opening import open_volumes
from .options import VolumeOptions
from .placement import geometry_warnings, orientation_warnings
from .plan import VolumePlan, choose_patch, plan_volumes
from .preparing.lost_labels import lost_label_warnings
from .preparing.preparing import prepare_volumes
from .preparing.resampling import resampling_effort
from .preprocess import preprocess_volumes
from .settings import Settings
from .statistics import StoredStatistics, from_stored, to_stored
from .volume import Volume
from .writing import ShardResult, finished_volumes, shard_tasks

_MOST_LISTED = 20

_Memo = dict[str, StoredStatistics]
"""Each role's statistics over the training volumes, in a form that an append can merge."""
_ExistingStore = Existing[VolumeSchema, _Memo]


@takes_options(VolumeOptions)
def npy2zarr(src: Locations, out: Location, options: VolumeOptions) -> Summary:
    """Convert images, with their labels and masks, into a store of OME-Zarr volumes."""
    return run_converter(_VolumeConverter(src, options), out)


class _VolumeConverter(Converter[VolumeSchema, _Memo]):
    """To the runner, each image is a source, and owns its labels and its mask."""

    name = "npy2zarr"
    kind = "volumes"
    schema_type = VolumeSchema
    memo_type = _Memo

    def __init__(self, src: Locations, options: VolumeOptions) -> None:
        super().__init__(options)
        self._options = options
        self._like = None if options.like is None else ModelStore.at(options.like)
        self._src = src
        self._found = find_volumes(src, options, self._like)

    def settings(self) -> Settings:
        return self._like.settings(self._options) if self._like else Settings.of(self._options)

    def find(self, run: Run, existing: _ExistingStore | None) -> list[Source]:
        if existing and not self._like and numbered_files(existing.schema):
            self._found = find_volumes(self._src, self._options, self._like, existing.schema)
        run.notes += self._found.notes
        run.warnings += self._found.warnings
        for image, sources in self._found.by_image.items():
            run.owners |= {source: image for role, source in sources.items() if role != "image"}
        return self._found.images

    def plan(
        self, run: Run, sources: list[Source], existing: _ExistingStore | None
    ) -> Plan[ShardResult]:
        settings = from_json(run.settings, Settings)
        old_volumes = existing.schema.volumes if existing else []
        if old_volumes and self._like:
            self._like.check_prepared_alike(self.settings(), settings)
        if old_volumes:
            dimensions = len(old_volumes[0].shape)
            settings = replace(settings, patch=choose_patch(settings, dimensions))
            if settings.dimensions != dimensions:
                raise UsageError("--patch has not as many axes as the dataset. Leave it out.")
        old_legend = (existing.schema.legend if existing else None) or Legend()
        found = self._found._replace(
            legend=merged_legend(old_legend, self._found.legend, sources[0])
        )
        opened = open_volumes(run, found, sources, settings)
        found = found._replace(legend=with_segment_names(run, found.legend, opened))
        volumes = self._preprocess(run, opened, old_volumes, settings)
        if self._like:
            self._like.check_channels(volumes)
        others = self._like.schema.volumes if self._like else old_volumes
        volumes, settings = prepare_volumes(run, volumes, settings, others)
        if old_volumes:
            check_appended(run, volumes, old_volumes)
        run.warnings += geometry_warnings(opened, settings, self._options.spacing is not None)
        if not settings.orient:
            run.warnings += orientation_warnings(opened, old_volumes)
        run.warnings += channel_warnings(opened)
        run.warnings += swapped_file_warnings(opened, found.legend.channel_names)
        given = [source for files in self._found.by_image.values() for source in files.values()]
        report_left_out(run, opened, given)
        plans = plan_volumes(run, volumes, settings)
        assemble = functools.partial(_assemble, run, found, plans, settings, existing)
        effort = resampling_effort(opened, volumes) if settings.resample else 1
        return Plan(shard_tasks(plans), ShardResult, assemble, effort=effort)

    def _preprocess(
        self, run: Run, volumes: list[Volume], old_volumes: list[VolumeEntry], settings: Settings
    ) -> list[Volume]:
        if self._options.preprocess:
            names = volume_names(run, volumes, old_volumes)
            volumes = preprocess_volumes(run, volumes, names, self._options, settings)
        check_volumes(volumes, settings.dimensions)
        return volumes


def _assemble(
    run: Run,
    found: FoundVolumes,
    plans: list[VolumePlan],
    settings: Settings,
    existing: _ExistingStore | None,
    written: list[Written[ShardResult]],
) -> Output:
    old_volumes = existing.schema.volumes if existing else []
    old_memo = existing.memo if existing else {}
    assembler = StoreAssembler({role: from_stored(stored) for role, stored in old_memo.items()})
    volumes = [plan.volume for plan in plans]
    names = volume_names(run, volumes, old_volumes)
    for name, finished in zip(names, finished_volumes(plans, written), strict=True):
        assembler.add(name, finished)
    store, new_volumes = assembler.finish()
    stats = (existing.schema.stats if existing else {}) | assembler.describe()

    schema = VolumeSchema(old_volumes + new_volumes, stats)
    schema = replace(schema, folds=existing.schema.folds if existing else [])
    schema = with_names(run, schema, volumes, found.legend, found.folds)
    run.warnings += unnamed_label_warnings(found.legend, new_volumes)
    run.warnings += lost_label_warnings(volumes, new_volumes)
    run.notes += _summary_lines(new_volumes)
    shape = new_volumes[0].shape
    patch = choose_patch(settings, len(shape))
    example_patch = patch if settings.patch and not existing else tuple(map(min, patch, shape))
    return Output(
        StoreFiles(schema, store, schema.format_version),
        samples=len(new_volumes),
        headline=counted(len(new_volumes), "volume"),
        load_arguments=f", {example_patch}",
        memo={role: to_stored(each) for role, each in assembler.statistics.items()},
        settings=replace(settings, patch=patch),
    )


def _summary_lines(volumes: list[VolumeEntry]) -> list[str]:
    lines = [_summary_line(volume) for volume in volumes[:_MOST_LISTED]]
    if len(volumes) > _MOST_LISTED:
        lines.append(
            f"... and {len(volumes) - _MOST_LISTED:,} more, which `convert inspect` lists."
        )
    return lines


def _summary_line(volume: VolumeEntry) -> str:
    """Such as "30x512x512 (zyx): image a.npy (uint8, raw) + label b.npy (uint16, zstd)"."""
    arrays = []
    for role, array in volume.arrays.items():
        codec = "raw" if array.codec == "none" else array.codec
        named = f"{role} {volume.sources.get(role, '')}".strip()
        arrays.append(f"{named} ({array.dtype}, {codec})")
    shape = volume.arrays["image"].shape
    axes = stored_axes(len(shape), len(volume.shape))
    return f"{format_shape(shape)} ({axes}): {' + '.join(arrays)}"
