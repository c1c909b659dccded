"""The plan of `rays2zarr`: check each image against its camera, then write a shard a task."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from ...formats import images
from ...formats.cameras import Camera, shrink_image
from ...formats.errors import FileError, ShardmillError, UsageError, listing, whole_number
from ...formats.folder import Location
from ...formats.manifest import new_manifest
from ...formats.store_builder import StoreBuilder
from ...formats.units import counted, format_shape
from ...formats.zarr_array import ArraySpec, Shape, write_shard
from ..arrays.base import blamed_on
from ..runner import Output, Run, RunFlags, Summary, convert
from ..sources import Locations, Source, as_list
from ..tasks import Task
from .finding import Capture, Frame, find_capture, read_json

_CHUNK_RAYS = 1 << 16
_CHUNKS_A_SHARD = 512


class _Look(NamedTuple):
    scale: int
    background: tuple[int, ...]


class _Piece(NamedTuple):
    """A frame, and where its first pixel lies in a shard."""

    image: Source
    factor: int
    size: Shape
    offset: int


def rays2zarr(
    src: Locations,
    out: Location,
    *,
    image_scale: int = 1,
    background: str | Sequence[int] = "white",
    **flags: Unpack[RunFlags],
) -> Summary:
    """Convert a Nerfies capture, or a folder with transforms*.json, into a store of rays.

    Args:
        image_scale: Take `rgb/Nx`, or shrink the images N times.
        background: What shows through transparency: "white", "black", or R,G,B from 0 to 255.
    """
    if len(paths := as_list(src)) != 1:
        raise UsageError(f"A store holds one capture, but {len(paths)} sources were given.")
    look = _Look(whole_number("--image-scale", image_scale, 1), _colour(background))
    capture = find_capture(Path(paths[0]), look.scale)
    missing = [frame.id for frame in capture.frames.values() if frame.is_missing]
    if missing and not flags.get("skip_bad"):
        raise FileError(
            paths[0],
            f"{len(missing)} of its {len(capture.frames)} frames lack their image or camera: "
            f"{listing(missing, 5)}. Restore them, or pass --skip-bad to leave them out.",
        )
    if not capture.frames:
        raise FileError(paths[0], "it lists no frame, so there is nothing to convert.")
    return convert(
        functools.partial(_convert, capture, look),
        [f.image for f in capture.frames.values()],
        out,
        flags,
    )


def _colour(given: str | Sequence[int]) -> tuple[int, ...]:
    text = given if isinstance(given, str) else ",".join(map(str, given))
    parts = {"white": "255,255,255", "black": "0,0,0"}.get(text, text).replace(" ", "").split(",")
    if len(parts) != 3 or not all(part.isdecimal() and int(part) < 256 for part in parts):
        raise UsageError(
            f"--background must be white, black, or R,G,B from 0 to 255; not {given!r}."
        )
    return tuple(map(int, parts))


def _convert(capture: Capture, look: _Look, run: Run, good: list[Source]) -> Output:
    kept = set(good)
    frames = [frame for frame in capture.frames.values() if frame.image in kept]
    cameras: list[Camera] = run.scan(
        [Task(_camera, (f, look.scale), f.image.size // 8) for f in frames], "scanning"
    )
    starts = np.cumsum([0, *(math.prod(camera.image_size) for camera in cameras)]).tolist()
    chunk = min(_CHUNK_RAYS, starts[-1])
    spec = ArraySpec(
        (starts[-1], 3),
        "uint8",
        (chunk, 3),
        (chunk * min(_CHUNKS_A_SHARD, -(-starts[-1] // chunk)), 3),
        "none",
    )
    tasks = []
    for cell in spec.shard_cells():
        (first, _), (count, _) = spec.shard_region(cell)
        numbers = range(
            np.searchsorted(starts, first, "right") - 1, np.searchsorted(starts, first + count)
        )
        pieces = [
            _Piece(
                frames[n].image,
                look.scale // frames[n].reduced,
                cameras[n].image_size,
                starts[n] - first,
            )
            for n in numbers
        ]
        tasks.append(
            Task(_write, (spec, cell, pieces, look.background), 6 * count * pieces[0].factor ** 2)
        )
    builder = StoreBuilder(run.scratch)
    shards = [
        (cell, w.folder / "shard", w.result)
        for cell, w in zip(spec.shard_cells(), run.write(tasks), strict=True)
    ]
    place = functools.partial(
        Camera.in_scene, center=capture.scene["center"], scale=capture.scene["scale"]
    )
    numbers_by_id = {frame.id: number for number, frame in enumerate(frames)}
    splits = {
        s: [numbers_by_id[n] for n in dict.fromkeys(names) if n in numbers_by_id]
        for s, names in capture.splits.items()
    }
    splits = {split: members for split, members in splits.items() if members}
    described = [
        {"id": f.id, "camera": place(c).to_json()} for f, c in zip(frames, cameras, strict=True)
    ]
    manifest = new_manifest(
        "rays", "rays2zarr", {"image_scale": look.scale, "background": look.background}
    )
    manifest["rays"] = {
        "pixels": builder.add_array("pixels", spec, ["ray", "rgb"], shards),
        "frames": described,
        "ids": _ids(run, frames, splits.get("train") or range(len(frames))),
        "splits": splits,
        "scene": capture.scene,
        "points": None if capture.points is None else builder.add_index(capture.points),
        "camera_paths": {
            name: [place(c).to_json() for c in path] for name, path in capture.paths.items()
        },
    }
    run.notes += [f"{split}: {counted(len(members), 'frame')}" for split, members in splits.items()]
    headline = f"{counted(starts[-1], 'ray')} of {counted(len(frames), 'frame')}"
    return Output(
        manifest,
        builder.finish(manifest),
        starts[-1],
        headline,
        f", {next(iter(splits))!r}" * ("train" not in splits),
    )


def _ids(run: Run, frames: list[Frame], training: Sequence[int]) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {}
    for name in dict.fromkeys(name for frame in frames for name in frame.ids):
        if lacking := [frame.id for frame in frames if name not in frame.ids]:
            raise ShardmillError(
                f"Some frames have a {name} id, but not {listing(lacking, 5)}. Give all or "
                "none one."
            )
        values = [frame.ids[name] for frame in frames]
        ranks = {value: rank for rank, value in enumerate(sorted({values[n] for n in training}))}
        if name == "time":
            found[name] = [2 * value / (max(ranks) or 1) - 1 for value in values]
            continue
        found[name] = [ranks.get(value, -1) for value in values]
        if unseen := found[name].count(-1):
            run.warnings.append(
                f"{unseen} frames have a {name} id that no training frame has. Their "
                f"`{name}` is -1."
            )
    return found


def _camera(frame: Frame, scale: int) -> Camera:
    """The frame's camera at the stored size, once it is known to agree with the image."""
    if frame.is_missing:
        raise frame.image.error("the image or its camera is missing.")
    with blamed_on(frame.image):
        size = images.probe_image(Path(frame.image.path).read_bytes()).shape[1::-1]
    try:
        if isinstance(frame.camera, dict):
            camera = Camera.from_transforms(frame.camera, size)
        else:
            camera = Camera.from_nerfies(read_json(frame.camera.path))
        # A folder of smaller images may have rounded their sizes either way.
        if any(
            abs(n * frame.reduced - full) >= frame.reduced
            for n, full in zip(size, camera.image_size, strict=True)
        ):
            wanted = format_shape(camera.shrunk(frame.reduced).image_size)
            raise frame.image.error(
                f"it is {format_shape(size)} (width x height), but its camera is {wanted}. "
                "Was it rotated or resized?"
            )
        camera = camera.shrunk(scale)
        camera.newton_steps()
    except (ValueError, FileError) as error:
        if isinstance(error, FileError) and error.path == str(frame.image):
            raise
        raise frame.image.error(f"its camera cannot be used: {str(error).rstrip('.')}.") from None
    return dataclasses.replace(camera, image_size=size) if scale == frame.reduced else camera


def _write(
    folder: Path, spec: ArraySpec, cell: Shape, pieces: list[_Piece], background: tuple[int, ...]
) -> Any:
    rays = np.empty(spec.shard_region(cell)[1], np.uint8)
    for image, factor, size, offset in pieces:
        with blamed_on(image):
            pixels = images.to_rgb(Path(image.path).read_bytes(), background)
        pixels = (shrink_image(pixels, factor, size) if factor > 1 else pixels).reshape(-1, 3)
        rays[max(offset, 0) : offset + len(pixels)] = pixels[max(-offset, 0) : len(rays) - offset]
    return write_shard(folder / "shard", spec, cell, rays)
