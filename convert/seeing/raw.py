"""`inspect` on a raw source: what is in it, and a command that converts it."""

import dataclasses
import os
import shlex
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from ...formats.errors import FileError, ShardmillError, SourceError
from ...formats.foreign_zarr import is_zarr
from ..arrays.base import ArrayFile, blamed_on
from ..arrays.chunked import hdf5_arrays
from ..arrays.opening import NUMPY_SUFFIXES, SUFFIXES, open_array
from ..arrays.pictures import holds_slices
from ..captures.finding import find_capture
from ..cityscapes.finding import find_scenes
from ..logs import bags
from ..logs.attachments import attachments_of
from ..logs.choosing import choose
from ..logs.clocks import Streams, stamp_of
from ..logs.log import Log, Topic
from ..logs.options import LogOptions
from ..logs.paths import leaves, parse_path, select
from ..sources import Source, find_sources, unique_names
from ..volumes.axes import image_axes
from .outputs import Facts

_MOST_FILES = 8


def describe_raw(path: str, scratch: Path) -> Facts:
    name = os.path.basename(os.path.abspath(path)).lower()
    inside = [child.lower() for child in os.listdir(path)] if os.path.isdir(path) else [name]
    if any(
        n == "dataset.json" or (n.startswith("transforms") and n.endswith(".json")) for n in inside
    ):
        return _capture(path)
    sources = find_sources(path, ("",), lambda folder: bags.is_bag(folder) or is_zarr(folder))
    if any(s.path.lower().endswith(bags.SUFFIXES) or bags.is_bag(Path(s.path)) for s in sources):
        return _logs(path, scratch)
    if any(
        sign in s.path.lower()
        for s in sources
        for sign in ("leftimg8bit", "gtfine", "gtcoarse", ".tfrecord")
    ):
        return _cityscapes(path)
    if any(s.path.lower().endswith(SUFFIXES) or is_zarr(s.path) for s in sources):
        return _arrays(path)
    raise FileError(
        path,
        "it is neither a dataset nor a kind of source that shardmill converts. For tars, "
        "try `validate`.",
    )


def _command(converter: str, path: str, *flags: str) -> str:
    (name,) = unique_names([os.path.basename(os.path.abspath(path)).partition(".")[0]])
    return shlex.join(
        ["convert", converter, path, f"out/{name}{'.zarr' * converter.endswith('zarr')}", *flags]
    )


def _capture(path: str) -> Facts:
    folder = Path(path if os.path.isdir(path) else os.path.dirname(path))
    scale = min(
        (int(p.name[:-1]) for p in folder.glob("rgb/*x") if p.name[:-1].isdecimal()), default=1
    )
    capture = find_capture(Path(path), scale)
    missing = [frame.id for frame in capture.frames.values() if frame.is_missing]
    flags = [*["--image-scale", str(scale)] * (scale > 1), *["--skip-bad"] * bool(missing)]
    frames = {split: len(names) for split, names in capture.splits.items() if names}
    facts = {"source": "posed images", "frames": frames, "missing": missing, "scene": capture.scene}
    return facts | {"command": _command("rays2zarr", path, *flags)}


def _cityscapes(path: str) -> Facts:
    if os.path.isfile(path) and path.lower().endswith(".zip"):  # Images and labels are two zips.
        path = os.path.dirname(path) or "."
    scenes = find_scenes(path, False, [])
    unlabelled = sum(scene.label is None for scene in scenes)
    facts = {
        "source": "Cityscapes",
        "images": dict(Counter(scene.split for scene in scenes)),
        "without_label": unlabelled,
    }
    return facts | {"command": _command("cityscapes2wds", path, *["--skip-bad"] * bool(unlabelled))}


def _logs(path: str, scratch: Path) -> Facts:
    first, *others = find_sources(path, bags.SUFFIXES, bags.is_bag)
    try:
        log, flags = Log(first, scratch, recover=False), []
    except SourceError as error:
        if "--recover" not in error.cause:
            raise
        log, flags = Log(first, scratch, recover=True), ["--recover"]
    with log:
        facts: Facts = {
            "source": "MCAP",
            "logs": 1 + len(others),
            "shown": first.name,
            "warnings": log.warnings,
        }
        facts["topics"] = {name: _topic(log.topic(name)) for name in log.channels}
        facts["attachments"] = {
            n: {"type": a.media_type, "bytes": a.size} for n, a in attachments_of(log).items()
        }
        # Only the names of records and keys: the values can be passwords.
        facts["metadata"] = {
            record.name: [*record.metadata] for file in log.files for record in file.metadata
        }
        try:
            fields, timing = choose(Streams(log, "log", glance=True), LogOptions.parse({}), [])
        except SourceError as error:
            return facts | {"not_convertible": error.cause}
    flags += ["--sync", timing.sync] if timing.sync else ["--by-index"]
    for field in fields:
        flags += [
            "--field",
            f"{field.name}={field.origin}",
            *["--align", f"{field.name}=hold"] * (field.align == "hold"),
        ]
    return facts | {"command": _command("mcap2wds", path, *flags)}


def _topic(topic: Topic) -> Facts:
    facts: Facts = {"type": topic.schema_name, "count": len(topic)}
    if not len(topic):
        return facts
    if span := int(np.ptp(topic.log_times)):
        facts["rate_hz"] = round((len(topic) - 1) / span * 1e9, 2)
    try:
        ((published, _),), logged = topic.raw(0, 1), int(topic.log_times[0])
        facts["publish_minus_log_s"] = (published - logged) / 1e9
        if (stamp := stamp_of(message := topic.message(0))) is not None:
            facts["header_minus_log_s"] = (stamp - logged) / 1e9
    except SourceError as error:
        return facts | {"error": error.cause}
    return facts | {
        "fields": {
            p: kind
            for p in (leaves(message) if isinstance(message, dict) else ())
            if (kind := _kind(message, p))
        }
    }


def _kind(message: Any, path: str) -> str:
    try:
        value = select(message, parse_path(path))
    except ValueError:
        return "absent"
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.name + "".join(f"[{length}]" for length in value.shape)
    return (
        "text"
        if isinstance(value, str)
        else f"list[{len(value)}]"
        if isinstance(value, list)
        else ""
    )


def _arrays(path: str) -> Facts:
    sources = find_sources(path, SUFFIXES, lambda folder: is_zarr(folder) or holds_slices(folder))
    shown = [each for source in sources[:_MOST_FILES] for each in _within(source)]
    files = [open_array(source, None) for source in shown]
    described = {
        file.source.name: {"shape": file.shape, "dtype": np.dtype(file.dtype).name}
        | {
            key: value
            for key in ("axes", "spacing", "unit")
            if (value := getattr(file.geometry, key))
        }
        for file in files
    }
    facts, first = {"source": "arrays", "files": len(sources), "arrays": described}, files[0]
    if first.source.key != sources[0].key:
        path = f"{path if len(sources) == 1 else first.source.path}:/{first.source.key}"
    if _looks_like_grids(first) and all(file.shape[-3:] == first.shape[-3:] for file in files):
        return facts | {"command": _command("npy2wds", path)}
    for axes in (
        "",
        {3: "zyx", 4: first.geometry.axes.replace("t", "c")}.get(len(first.shape), ""),
        "czyx",
    ):
        try:
            image_axes(first, axes, None)
        except ShardmillError:
            continue
        if np.dtype(first.dtype).kind in "biuf" and len(set(axes) - {"?"}) == len(axes):
            return facts | {"command": _command("npy2zarr", path, *["--axes", axes] * bool(axes))}
    return facts | {
        "not_convertible": "it is neither grids of ids nor a 2D or 3D volume of real numbers."
    }


def _within(source: Source) -> list[Source]:
    """Each array of a file that holds several."""
    keys: list[str] = []
    with blamed_on(source):
        if source.path.lower().endswith(".npz"):
            with zipfile.ZipFile(source.path) as archive:
                keys = [
                    name.removesuffix(".npy")
                    for name in archive.namelist()
                    if name.endswith(".npy")
                ]
        elif source.path.lower().endswith((".h5", ".hdf5", ".hdf")):
            keys = hdf5_arrays(source.path)
    several = len(keys) > 1 and not source.key
    return (
        [dataclasses.replace(source, name=f"{source.name}:{key}", key=key) for key in keys]
        if several
        else [source]
    )


def _looks_like_grids(file: ArrayFile) -> bool:
    """Small cubes whose first holds whole numbers from 0 up."""
    if (
        not file.source.path.lower().endswith(NUMPY_SUFFIXES)
        or len(file.shape) not in (3, 4)
        or not file.nbytes
    ):
        return False
    if np.dtype(file.dtype).kind not in "biuf" or max(file.shape[-3:]) > (
        128 if len(file.shape) == 4 else 64
    ):
        return False
    if file.nbytes > 1 << 27 and file.source.path.lower().endswith(".npz"):
        return np.dtype(file.dtype).kind != "f"
    grid = file.read(
        (0,) * len(file.shape), (*[1] * (len(file.shape) - 3), *file.shape[-3:])
    ).astype(float)
    return bool((grid >= 0).all() and (grid == np.floor(grid)).all())
