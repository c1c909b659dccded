"""The plan of `rays2zarr`: check each image against its camera, then write a shard a task."""

import dataclasses
import functools
import math

import numpy as np
from msgspec.structs import replace

from ...formats.errors import FileError, ShardmillError, UsageError, listing
from ...formats.kinds.cameras import Camera
from ...formats.kinds.rays import CaptureEntry, FrameEntry, RaySchema
from ...formats.records import Json, from_json
from ...formats.storage.opening import place_of, places_of
from ...formats.storage.places import Location
from ...formats.stores.array import ArraySpec, WrittenShard
from ...formats.stores.builder import StagedShard, StoreBuilder
from ...formats.units import counted
from ..options.keywords import takes_options
from ..runner.appending import Existing
from ..runner.contents import StoreFiles
from ..runner.conversion import run_converter
from ..runner.converter import Converter, Output, Plan
from ..runner.run import Run
from ..runner.scheduler import check_each
from ..runner.summary import Summary
from ..runner.tasks import Written
from ..sources.files import Locations, Source
from .capture import Capture, Frame
from .companions import (
    Wanted,
    find_companions,
    image_flags,
    unstored_notes,
    unstored_warnings,
    wanted_by,
)
from .frames import SHARD_FILE, decoding_trials, frame_files, pixel_tasks, scan_cameras, watch
from .ids import IdMemo, number_ids
from .layers import Layer
from .lenses import camera_warnings
from .measuring import report_layers
from .options import RayOptions
from .reading.finding import find_capture
from .scene import check_within_range, hold_out, settle_scene

_CHUNK_RAYS = 1 << 16
_CHUNKS_A_SHARD = 512
_CAMERA_ROUNDING = 1e-9  # Far less than a ray of float32 can show.


@takes_options(RayOptions)
def rays2zarr(src: Locations, out: Location, options: RayOptions) -> Summary:
    """Convert a capture (COLMAP, LLFF, transforms*.json or Nerfies) into a store of rays."""
    return run_converter(_RayConverter(src, options), out)


class _Settings(Wanted, frozen=True):
    image_scale: int
    background: tuple[int, ...]
    holdout: int | None = None
    normalize_poses: bool = False
    points: str | None = None
    """The name of the file that was given."""


_Existing = Existing[RaySchema, IdMemo]


class _RayConverter(Converter[RaySchema, IdMemo]):
    """Each frame's image is a source."""

    name = "rays2zarr"
    kind = "rays"
    schema_type = RaySchema
    memo_type = IdMemo

    def __init__(self, src: Locations, options: RayOptions) -> None:
        super().__init__(options)
        places = places_of(src)
        if len(places) != 1:
            raise UsageError(f"A store holds one capture, but {len(places)} sources were given.")
        self._src = places[0]
        self._options = options

    def settings(self) -> _Settings:
        options = self._options
        return _Settings(
            options.image_scale,
            options.background,
            holdout=options.holdout,
            normalize_poses=options.normalize_poses,
            points=place_of(options.points).name if options.points else None,
            **wanted_by(options),
        )

    def find(self, run: Run, existing: _Existing | None) -> list[Source]:
        options, settings = self._options, from_json(run.settings, _Settings)
        self._capture = find_capture(
            self._src, settings.image_scale, options.images, options.points
        )
        if settings.points and not options.points:  # An append keeps those that were given.
            self._capture.points = None
        frames = self._capture.frames.values()
        missing = [frame.id for frame in frames if frame.is_missing]
        if missing and not self._options.skip_bad:
            raise FileError(
                self._src,
                f"{len(missing)} of its {len(frames)} frames lack their image or camera: "
                f"{listing(missing, 5)}. Restore them, or pass --skip-bad to leave them out.",
            )
        if not frames:
            raise FileError(self._src, "it lists no frame, so there is nothing to convert.")
        if settings.holdout:
            hold_out(self._capture, settings.holdout)
        run.notes += self._capture.notes
        run.warnings += self._capture.warnings
        self._companions = find_companions(self._capture, settings)
        run.notes += unstored_notes(self._capture, self._companions)
        run.warnings += unstored_warnings(self._capture, settings, self._companions)
        present = [frame for frame in frames if not frame.is_missing]
        if not settings.keep_alpha and "--keep-alpha" in image_flags(present[:1]):
            run.notes.append("Alpha is blended into the background. --keep-alpha stores it.")
        if existing:
            _warn_of_moved_frames(run, self._capture, existing.schema.rays)
        return [frame.image for frame in frames]

    def plan(
        self, run: Run, sources: list[Source], existing: _Existing | None
    ) -> Plan[WrittenShard]:
        capture, settings = self._capture, from_json(run.settings, _Settings)
        watch(run, capture.read)
        images = set(sources)
        frames = [frame for frame in capture.frames.values() if frame.image in images]
        cameras = scan_cameras(run, frames, settings.image_scale)
        old_scene = existing.schema.rays.scene if existing else None
        scene = settle_scene(capture, cameras, settings.normalize_poses, old_scene)
        capture = dataclasses.replace(capture, scene=scene)
        check_within_range(capture, frames, cameras)
        if existing:
            old, old_ids = existing.schema.rays, existing.memo
            _check_same_capture(run, capture, frames, old, settings.image_scale)
        else:
            old, old_ids = CaptureEntry([], [], {}, {}, capture.scene, None, {}), IdMemo([], {})
        run.warnings += camera_warnings(frames, cameras, settings.image_scale)
        entry = _with_frames(old, capture, frames, cameras)
        training = entry.splits.get("train") or range(len(entry.frames))
        frame_ids = [frame.id for frame in entry.frames]
        numbered = number_ids(frame_ids, [frame.ids for frame in frames], old_ids, training)
        run.warnings += numbered.warnings
        run.notes += [
            f"{name}: {counted(len(each), 'frame')}" for name, each in entry.splits.items()
        ]
        rays = sum(math.prod(camera.image_size) for camera in cameras)
        files = [
            frame_files(frame, camera, settings.image_scale, self._companions)
            for frame, camera in zip(frames, cameras, strict=True)
        ]
        report_layers(run, files, settings, is_append=bool(existing))
        specs = {layer: _array_of(layer, rays) for layer in settings.layers(settings.background)}
        background = settings.background if settings.keep_alpha else None
        entry = replace(entry, depth_along=settings.depth_along, background=background)

        def assemble(written: list[Written[WrittenShard]]) -> Output:
            store = _build_store(replace(entry, ids=numbered.ids), capture, specs, written)
            headline = f"{counted(rays, 'ray')} of {counted(len(frames), 'frame')}"
            split = "" if "train" in entry.splits else f", {next(iter(entry.splits))!r}"
            return Output(store, rays, headline, load_arguments=split, memo=numbered.memo)

        tasks = [task for layer, spec in specs.items() for task in pixel_tasks(spec, layer, files)]
        trials = functools.partial(decoding_trials, frames, settings.colours(settings.background))
        return Plan(tasks, WrittenShard, assemble, trials=trials)


def _array_of(layer: Layer, rays: int) -> ArraySpec:
    chunk = min(_CHUNK_RAYS, rays)
    shard = chunk * min(_CHUNKS_A_SHARD, math.ceil(rays / chunk))
    width = layer.channels
    return ArraySpec((rays, width), layer.dtype, (chunk, width), (shard, width), layer.codec)


def _with_frames(
    old: CaptureEntry, capture: Capture, frames: list[Frame], cameras: list[Camera]
) -> CaptureEntry:
    """With the new frames, their places in the splits, and the capture's camera paths."""
    added = [
        FrameEntry(frame.id, capture.stored_camera(camera))
        for frame, camera in zip(frames, cameras, strict=True)
    ]
    numbers = {frame.id: number for number, frame in enumerate(frames, len(old.frames))}
    splits = dict(old.splits)
    for split, frame_ids in capture.splits.items():
        members = [numbers[name] for name in dict.fromkeys(frame_ids) if name in numbers]
        if members:
            splits[split] = splits.get(split, []) + members
    paths = {
        name: [capture.stored_camera(camera) for camera in path]
        for name, path in capture.camera_paths.items()
    }
    return replace(
        old,
        frames=old.frames + added,
        splits=splits,
        scene=capture.scene,
        camera_paths=old.camera_paths | paths,
    )


def _build_store(
    entry: CaptureEntry,
    capture: Capture,
    specs: dict[Layer, ArraySpec],
    written: list[Written[WrittenShard]],
) -> StoreFiles:
    """Each layer of the new pixels becomes one more array of the entry."""
    builder, arrays, results = StoreBuilder(), {}, iter(written)
    for layer, spec in specs.items():
        shards = [
            StagedShard(cell, shard.folder / SHARD_FILE, shard.result)
            for cell, shard in zip(spec.shard_cells(), results, strict=False)
        ]
        arrays[layer.name] = builder.add_array(layer.name, spec, ["ray", layer.axis], shards)
    points = colors = None
    if capture.points:
        points = builder.add_index(capture.points.in_scene(capture.scene))
        if capture.points.colors is not None:
            colors = builder.add_index(capture.points.colors)
    store = builder.finish()
    grown = {name: [*getattr(entry, name), store.tagged(array)] for name, array in arrays.items()}
    entry = replace(entry, **grown)
    if points:
        point_colors = store.tagged(colors) if colors else None
        entry = replace(entry, points=store.tagged(points), point_colors=point_colors)
    schema = RaySchema(entry)
    return StoreFiles(schema, store, schema.format_version)


def _check_same_capture(
    run: Run, capture: Capture, new: list[Frame], old: CaptureEntry, scale: int
) -> None:
    """New frames must be posed in the coordinates of the old ones."""
    old_cameras = {frame.id: frame.camera for frame in old.frames}

    def check_is_new(frame: Frame) -> None:
        if frame.id in old_cameras:
            raise frame.image.error(
                f"the dataset has another image as its frame {frame.id}. A store holds one capture."
            )

    check_each(new, check_is_new)
    again = [f for f in capture.frames.values() if f.id in old_cameras and not f.is_missing]
    cameras = [capture.stored_camera(camera) for camera in scan_cameras(run, again, scale)]
    are_same = all(map(_is_same_camera, cameras, [old_cameras[frame.id] for frame in again]))
    scene = capture.scene
    if capture.has_measured_bounds:
        scene = replace(scene, near=old.scene.near, far=old.scene.far)
    if scene != old.scene or not are_same:
        raise ShardmillError(
            "The scene or the cameras of the dataset's frames have changed, so new frames would "
            "not line up with them. If this is another capture, choose another OUT; else use "
            "--overwrite."
        )


def _is_same_camera(new: Json, old: Json) -> bool:
    """Another machine may compute other last digits from the same pose."""
    if new.keys() != old.keys():
        return False
    for key, values in old.items():
        tolerance = _CAMERA_ROUNDING * max(1, np.abs(values).max())
        if not np.allclose(new[key], values, rtol=0, atol=tolerance):
            return False
    return True


def _warn_of_moved_frames(run: Run, capture: Capture, old: CaptureEntry) -> None:
    old_ids = [frame.id for frame in old.frames]
    before = {(split, old_ids[n]) for split, members in old.splits.items() for n in members}
    now = {(split, name) for split, names in capture.splits.items() for name in names}
    in_both = capture.frames.keys() & old_ids
    moved = sorted({name for _, name in before ^ now} & in_both)
    if moved:
        run.warnings.append(
            f"The capture now has {listing(moved, 4)} in other splits. An append leaves them where "
            "they were."
        )
