"""The plan of `npy2zarr`: a task for each shard of each array."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ...formats.errors import UsageError
from ...formats.folder import Location
from ...formats.manifest import new_manifest
from ...formats.store_builder import StoreBuilder
from ...formats.units import counted, parse_shape
from ...formats.volumes import image_attributes, labels_attributes, role_path
from ...formats.zarr_array import ArraySpec, Shape, write_shard
from ..arrays.base import ArrayFile
from ..arrays.opening import NUMPY_SUFFIXES, open_array
from ..runner import Output, Run, RunFlags, Summary, convert
from ..sources import Locations, Source, find_sources, unique_names
from ..tasks import Task
from .layout import choose_layout


def npy2zarr(
    src: Locations,
    out: Location,
    *,
    label: Locations | None = None,
    mask: Locations | None = None,
    patch: str | Sequence[int] = (128, 128, 128),
    **flags: Unpack[RunFlags],
) -> Summary:
    """Convert images, with their labels and masks, into a store that is chunked for `patch`."""
    images = find_sources(src, NUMPY_SUFFIXES)
    given = {"label": label, "mask": mask}
    others = {role: find_sources(paths, NUMPY_SUFFIXES) for role, paths in given.items() if paths}
    for role, found in others.items():
        if len(found) != len(images):
            raise UsageError(
                f"There are {len(images)} images, but {len(found)} of --{role}. Give one for each."
            )
    volumes = {
        image: {"image": image} | {r: s[n] for r, s in others.items()}
        for n, image in enumerate(images)
    }
    return convert(
        functools.partial(_convert, volumes, parse_shape("patch", patch)), images, out, flags
    )


def _convert(
    volumes: dict[Source, dict[str, Source]], patch: Shape, run: Run, images: list[Source]
) -> Output:
    builder, entries = StoreBuilder(run.scratch), []
    for image, name in zip(images, unique_names(image.stem for image in images), strict=True):
        files = {role: open_array(source, run.scratch) for role, source in volumes[image].items()}
        shape, arrays = files["image"].shape, {}
        if len(shape) != len(patch) or len(shape) not in (2, 3):
            raise image.error(
                f"it has shape {shape}, and --patch is {patch}. Both must be 2D or 3D."
            )
        for role, file in files.items():
            if file.shape != shape:
                raise image.error(f"it has shape {shape}, but {file.source} has {file.shape}.")
            dtype = np.dtype(file.dtype).name.replace("bool", "uint8")
            spec = choose_layout(shape, dtype, patch, "none" if role == "image" else "zstd")
            cells = [*spec.shard_cells()]
            written = run.write(
                [Task(_write, (file, spec, c), file.nbytes // len(cells)) for c in cells]
            )
            shards = [
                (c, w.folder / "shard", w.result) for c, w in zip(cells, written, strict=True)
            ]
            path, axes = role_path(name, role), "zyx"[-len(shape) :]
            builder.add_group(
                path,
                image_attributes(name, role, axes, None, [([1.0] * len(axes), [0.0] * len(axes))]),
            )
            arrays[role] = builder.add_array(f"{path}/0", spec, [*axes], shards)
        if len(files) > 1:
            builder.add_group(f"{name}/labels", labels_attributes([*files][1:]))
        entries.append({"name": name, "shape": shape, "arrays": arrays})
    manifest = new_manifest("volumes", "npy2zarr", {"patch": patch}) | {"volumes": entries}
    return Output(
        manifest,
        builder.finish(manifest),
        len(images),
        counted(len(images), "volume"),
        f", {patch}",
    )


def _write(folder: Path, file: ArrayFile, spec: ArraySpec, cell: Shape) -> Any:
    return write_shard(folder / "shard", spec, cell, file.read(*spec.shard_region(cell)))
