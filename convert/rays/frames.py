"""The tasks of `rays2zarr`: checking each frame against its camera, and writing the pixels."""

import bisect
import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ...formats.codecs import images
from ...formats.errors import FileError
from ...formats.kinds.cameras import Camera
from ...formats.stores.array import ArraySpec, Shape, WrittenShard, write_chunks
from ...formats.units import format_shape
from ..runner.run import Run
from ..runner.tasks import Task
from ..sources.blame import blamed_on
from ..sources.files import Source
from .capture import Frame, read_json
from .companions import Companions
from .layers import Colours, FrameFiles, Layer

SHARD_FILE = "shard"
_MOST_STRETCH = 1e9
"""A direction is squared in float32 to find its length. Two such factors still fit."""


def scan_cameras(run: Run, frames: list[Frame], scale: int) -> list[Camera]:
    """Each frame's camera at the stored size, once it is known to agree with the image."""
    tasks = [Task(checked_camera, (frame, scale), frame.image.size // 8) for frame in frames]
    return run.scan(tasks, "scanning")


def watch(run: Run, files: list[Source]) -> None:
    """Have the run fail if one of these changes. It watches whatever a task is given."""
    run.scan([Task(len, (files,), weight=0)])


def frame_files(frame: Frame, camera: Camera, scale: int, companions: Companions) -> FrameFiles:
    masks, depth = companions.masks.get(frame.id, ()), companions.depths.get(frame.id)
    return FrameFiles(frame.image, scale // frame.downscale, camera.image_size, masks, depth)


def pixel_tasks(
    spec: ArraySpec, layer: Layer, frames: list[FrameFiles]
) -> list[Task[WrittenShard]]:
    """One for each shard of the layer's array, which holds the frames' pixels end to end."""
    starts = [0, *itertools.accumulate(math.prod(frame.size) for frame in frames)]
    tasks = []
    for cell in spec.shard_cells():
        (first, _), (count, _) = spec.shard_region(cell)
        end = first + count
        numbers = range(bisect.bisect_right(starts, first) - 1, bisect.bisect_left(starts, end))
        placed = [(frames[n], starts[n] - first) for n in numbers]
        # As if the array ended here, so that the task stays the same if a later frame is skipped.
        so_far = dataclasses.replace(spec, shape=(end, layer.channels))
        weight = 6 * count * frames[numbers[0]].shrink ** 2
        tasks.append(Task(_write_pixels, (so_far, cell, placed, layer), weight))
    return tasks


def decoding_trials(frames: list[Frame], colours: Colours) -> list[Task[None]]:
    """A task for each image, to find all the bad ones at once."""
    return [Task(_try_decoding, (frame.image, colours), frame.image.size) for frame in frames]


def _try_decoding(folder: Path, image: Source, colours: Colours) -> None:
    colours.decode(image)


def checked_camera(frame: Frame, scale: int) -> Camera:
    """The camera at the stored size. It is an error unless it agrees with the image."""
    if frame.is_missing:
        raise frame.image.error("the image or its camera is missing.")
    with blamed_on(frame.image):
        height, width = images.probe_image(frame.image.file.read_bytes()).shape[:2]
    size = (width, height)
    with _using_camera_of(frame):
        if isinstance(frame.camera, Source):
            camera = Camera.from_nerfies(read_json(frame.camera.file))
        elif isinstance(frame.camera, Camera):
            camera = frame.camera
        else:
            camera = Camera.from_transforms(frame.camera, size)
    if isinstance(frame.camera, Camera) and _is_resized(size, camera.image_size):
        camera = camera.resized(size).shrunk(scale // frame.downscale)
    else:
        _check_size(frame, size, camera)
        camera = camera.shrunk(scale)
    with _using_camera_of(frame):
        _check_directions(camera)
        camera.newton_steps()  # It raises if the distortion cannot be undone.
    return dataclasses.replace(camera, image_size=size) if scale == frame.downscale else camera


@contextlib.contextmanager
def _using_camera_of(frame: Frame) -> Iterator[None]:
    try:
        yield
    except (ValueError, FileError) as error:
        raise frame.image.error(f"its camera cannot be used: {str(error).rstrip('.')}.") from None


def _check_directions(camera: Camera) -> None:
    if not camera.farthest_corner <= _MOST_STRETCH:
        raise ValueError("its focal length is next to 0, or its principal point far off the image")
    if not 1 / _MOST_STRETCH <= np.abs(camera.orientation).max() <= _MOST_STRETCH:
        raise ValueError("its orientation is not a rotation")


def _is_resized(size: Shape, full_size: Shape) -> bool:
    """Whether one factor gives both lengths, each rounded either way."""
    least = max((length - 1) / full for length, full in zip(size, full_size, strict=True))
    most = min((length + 1) / full for length, full in zip(size, full_size, strict=True))
    return least < most


def _check_size(frame: Frame, size: Shape, camera: Camera) -> None:
    """A folder of smaller images may have rounded their sizes either way."""
    for length, full_length in zip(size, camera.image_size, strict=True):
        if abs(length * frame.downscale - full_length) >= frame.downscale:
            wanted = camera.shrunk(frame.downscale).image_size
            raise frame.image.error(
                f"it is {format_shape(size)} (width x height), but its camera is "
                f"{format_shape(wanted)}. Was it rotated or resized?"
            )


def _write_pixels(
    folder: Path, spec: ArraySpec, cell: Shape, placed: list[tuple[FrameFiles, int]], layer: Layer
) -> WrittenShard:
    """With each frame is its first pixel's row: negative if that is in an earlier shard."""
    _, (count, _) = spec.shard_region(cell)
    pieces = (
        layer.read(frame).reshape(-1, layer.channels)[max(-offset, 0) : count - offset]
        for frame, offset in placed
    )
    return write_chunks(folder / SHARD_FILE, spec, cell, _in_chunks(pieces, spec))


def _in_chunks(pieces: Iterable[np.ndarray], spec: ArraySpec) -> Iterator[np.ndarray]:
    """The pieces' rows, end to end. Each chunk overwrites the one before."""
    chunk, filled = np.empty(spec.chunks, spec.dtype), 0
    for rows in pieces:
        while len(rows):
            taken = min(len(rows), len(chunk) - filled)
            chunk[filled : filled + taken] = rows[:taken]
            rows, filled = rows[taken:], filled + taken
            if filled == len(chunk):
                yield chunk
                filled = 0
    if filled:
        chunk[filled:] = 0
        yield chunk
