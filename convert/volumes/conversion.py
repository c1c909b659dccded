"""The plan of `npy2zarr`: pair and orient the files, then a task for each shard of each array."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ...formats.chunking import choose_layout
from ...formats.errors import UsageError, one_of, whole_number
from ...formats.folder import Location
from ...formats.foreign_zarr import is_zarr
from ...formats.manifest import new_manifest
from ...formats.store_builder import StoreBuilder
from ...formats.units import counted, format_shape, parse_shape
from ...formats.volumes import LABEL_ROLES, Level, add_volume
from ...formats.zarr_array import CODECS, ArraySpec, Shape
from ..arrays.base import ArrayFile
from ..arrays.opening import SUFFIXES, open_array
from ..arrays.pictures import holds_slices
from ..runner import Output, Run, Summary, convert
from ..sources import Locations, Source, find_sources, unique_names
from ..tasks import Task, Written
from . import writing
from .axes import check_axes, companion_axes, image_axes, in_stored_order, space_of
from .options import VolumeFlags, parse_spacing, parse_unit
from .pairing import pair
from .preprocessing import DTYPES, Arrays, Intensities, Preprocess, as_integers, run_function
from .pyramid import Rung, pyramid
from .survey import Survey, describe_survey, merge_surveys

_DEFAULT_PATCH = {2: (512, 512), 3: (128, 128, 128)}
_MOST_LISTED = 20


def npy2zarr(
    src: Locations,
    out: Location,
    *,
    label: Locations | None = None,
    label_aux: Locations | None = None,
    mask: Locations | None = None,
    patch: str | Sequence[int] | None = None,
    **flags: Unpack[VolumeFlags],
) -> Summary:
    """Convert images, with their labels and masks, into a store of OME-Zarr volumes.

    Args:
        label: Integer labels, paired with the images by name. Likewise `label_aux` and `mask`.
        patch: The size of the crops that will be read, to choose the chunks for.
        axes: The sources' axes, such as "zyxc", where their metadata does not say.
        spacing: A voxel's size along z, y and x, in `unit`.
        codec: "auto", "none", "zstd" or "lz4".
        levels: The levels of the pyramid.
        clip: Limits for the images, as `(-1000, 400)` or `("0.5%", "99.5%")`.
        normalize: "zscore" or "minmax", for each channel of each image.
        dtype: The type to store images in.
        preprocess: Takes a dict of one volume's arrays, whole, and gives such a dict.
    """
    job = _Job(
        None if patch is None else parse_shape("--patch", patch),
        check_axes(flags.pop("axes", None)),
        parse_spacing(flags.pop("spacing", None)),
        parse_unit(flags.pop("unit", None)),
        one_of("--codec", flags.pop("codec", "auto"), ("auto", *CODECS)),
        whole_number("--levels", flags.pop("levels", 1), 1, 16),
        Intensities.parse(
            flags.pop("clip", None), flags.pop("normalize", None), flags.pop("dtype", None)
        ),
        flags.pop("preprocess", None),
    )

    def find(locations: Locations) -> list[Source]:
        return find_sources(
            locations, SUFFIXES, lambda f: is_zarr(f) or (job.dimensions != 2 and holds_slices(f))
        )

    given = {"label": label, "label_aux": label_aux, "mask": mask}
    others = {role: find(locations) for role, locations in given.items() if locations}
    taken = {(os.path.realpath(s.path), s.key) for sources in others.values() for s in sources}
    images = find(src)
    images = [s for s in images if (os.path.realpath(s.path), s.key) not in taken] or images
    pairs = {
        role: pair(images, sources, f"--{role.replace('_', '-')}")
        for role, sources in others.items()
    }

    def converter(run: Run, good: list[Source]) -> Output:
        volumes = [
            {"image": s} | {r: found[s] for r, (found, _) in pairs.items() if s in found}
            for s in good
        ]
        for role, (found, by_name) in pairs.items():
            if not by_name:
                run.warnings.append(
                    f"The {role} files are not named quite like the images. Check how they "
                    "were paired."
                )
            if len(found) < len(images):
                run.warnings.append(
                    f"{len(images) - len(found)} of {len(images)} images have no {role}."
                )
        run.owners = {
            str(source): volume["image"] for volume in volumes for source in volume.values()
        }
        return job.convert(run, volumes)

    return convert(converter, images, out, flags)


def _open_volume(
    sources: dict[str, Source], given: str, dimensions: int | None, scratch: Path
) -> Arrays:
    files = {role: open_array(source, scratch) for role, source in sources.items()}
    axes, named = image_axes(files["image"], given, dimensions), files["image"].geometry.axes
    image = in_stored_order(files.pop("image"), axes)
    others = {
        r: in_stored_order(f, companion_axes(f, image, named, axes, given))
        for r, f in files.items()
    }
    return {"image": image, **others}


@dataclass(frozen=True)
class _Job:
    patch: Shape | None
    axes: str
    spacing: list[float] | None
    unit: str | None
    codec: str
    levels: int
    intensities: Intensities
    preprocess: Preprocess | None

    def __post_init__(self) -> None:
        if len(self._lengths()) > 1 or self.dimensions not in (None, 2, 3):
            raise UsageError(
                "--patch, --spacing and --axes (less c) must all have 2 axes, or all 3."
            )

    def _lengths(self) -> set[int]:
        return {
            len(option)
            for option in (self.patch, self.spacing, self.axes.replace("c", ""))
            if option
        }

    @property
    def dimensions(self) -> int | None:
        return min(self._lengths(), default=None)

    def convert(self, run: Run, sources: list[dict[str, Source]]) -> Output:
        volumes = self._prepare(run, sources)
        patch = self.patch or _DEFAULT_PATCH[len(space_of(volumes[0]["image"]))]
        plans = self._plan(run, volumes, patch)
        tasks = [
            Task(
                writing.write_part,
                (rung.file, spec, cell, None if level else role),
                writing.shard_weight(spec, cell),
            )
            for plan in plans
            for role, rungs in plan.items()
            for level, (rung, spec) in enumerate(rungs)
            for cell in spec.shard_cells()
        ]
        written, builder, entries = iter(run.write(tasks)), StoreBuilder(run.scratch), []
        surveys: dict[str, Survey] = {}
        for name, plan, files in zip(
            unique_names(s["image"].stem for s in sources), plans, sources, strict=True
        ):
            parts = {
                r: [[next(written) for _ in spec.shard_cells()] for _, spec in rungs]
                for r, rungs in plan.items()
            }
            entries.append(entry := self._add(builder, name, plan, parts))
            entry["sources"] = {role: source.name for role, source in files.items()}
            for role, array in entry["arrays"].items():
                if role in LABEL_ROLES:
                    writing.describe_labels(array, parts[role][0], builder, len(patch))
                else:
                    survey = writing.describe_values(array, parts[role][0])
                    surveys[role] = merge_surveys([surveys.get(role, {}), survey])
        options = {
            name: getattr(self, name) for name in ("axes", "spacing", "unit", "codec", "levels")
        }
        options |= {
            "patch": patch,
            **vars(self.intensities),
            "preprocess": self.preprocess is not None,
        }
        manifest = new_manifest("volumes", "npy2zarr", options)
        manifest |= {
            "volumes": entries,
            "stats": {r: describe_survey(s) for r, s in surveys.items()},
        }
        run.notes += [*map(_describe, entries[:_MOST_LISTED])]
        if len(entries) > _MOST_LISTED:
            run.notes.append(
                f"... and {len(entries) - _MOST_LISTED:,} more, which `convert inspect` lists."
            )
        return Output(
            manifest,
            builder.finish(manifest),
            len(entries),
            counted(len(entries), "volume"),
            f", {patch}",
        )

    def _prepare(self, run: Run, sources: list[dict[str, Source]]) -> list[Arrays]:
        sizes = [sum(source.size for source in files.values()) for files in sources]
        arguments = self.axes, self.dimensions, run.scratch
        volumes: list[Arrays] = run.scan(
            [Task(_open_volume, (files, *arguments), 0) for files in sources]
        )
        if self.preprocess:
            import cloudpickle

            function = cloudpickle.dumps(self.preprocess)
            tasks = [
                Task(run_function, (function, v, run.scratch), n)
                for v, n in zip(volumes, sizes, strict=True)
            ]
            volumes = run.scan(tasks, "preprocessing")
        self._check(run, volumes)
        volumes = [dict(volume) for volume in volumes]
        for role in ("image", *LABEL_ROLES):
            having = [volume for volume in volumes if role in volume]
            change = self.intensities.apply if role == "image" else as_integers
            for volume, file in zip(having, change(run, [v[role] for v in having]), strict=True):
                volume[role] = file
        return volumes

    def _check(self, run: Run, volumes: list[Arrays]) -> None:
        dimensions = self.dimensions or len(space_of(volumes[0]["image"]))
        firsts: Arrays = {}
        for volume in volumes:
            image = volume["image"]
            if len(space := space_of(image)) != dimensions:
                raise image.source.error(
                    f"it is {len(space)}D ({format_shape(space)}), but the store is {dimensions}D. "
                    "If its channels are slices, pass --axes zyx. For a stack of slice "
                    "files, give their folder."
                )
            for role, file in volume.items():
                if writing.stored_dtype(file) not in DTYPES or not file.nbytes:
                    raise file.source.error(
                        f"it is {np.dtype(file.dtype)} of shape {file.shape}, not an array "
                        "of real numbers."
                    )
                if _channels(file) != _channels(first := firsts.setdefault(role, file)):
                    raise file.source.error(
                        f"it has {_channels(file)} channels, but {first.source} has "
                        f"{_channels(first)}. "
                        "Make one store for each kind."
                    )
                if file.geometry.doubt:
                    run.warnings.append(f"{file.source}: {file.geometry.doubt}")
                affines = [f.geometry.extras.get("affine", []) for f in (image, file)]
                if all(affines) and not np.allclose(affines[0], affines[1], rtol=1e-3, atol=1e-2):
                    run.warnings.append(
                        f"{file.source} has another affine than its image, so the two may "
                        "not line up."
                    )

    def _plan(
        self, run: Run, volumes: list[Arrays], patch: Shape
    ) -> list[dict[str, list[tuple[Rung, ArraySpec]]]]:
        files = [file for volume in volumes for file in volume.values()]
        trials = [Task(writing.try_codec, (file,), file.nbytes // 8) for file in files]
        codecs = iter(run.scan(trials)) if self.codec == "auto" else itertools.repeat(self.codec)
        plans = []
        for volume in volumes:
            known = volume["image"].geometry.spacing
            spacing = self.spacing or [known.get(axis) or 1.0 for axis in "zyx"[-len(patch) :]]
            plan = {}
            for (role, file), codec in zip(volume.items(), codecs, strict=False):
                rungs, dtype = (
                    pyramid(file, spacing, self.levels, role == "image"),
                    writing.stored_dtype(file),
                )
                plan[role] = [
                    (r, choose_layout(r.file.shape, dtype, patch, codec, file.fortran))
                    for r in rungs
                ]
            plans.append(plan)
        return plans

    def _add(
        self,
        builder: StoreBuilder,
        name: str,
        plan: dict[str, list[tuple[Rung, ArraySpec]]],
        parts: dict[str, list[list[Written]]],
    ) -> dict[str, Any]:
        pyramids: dict[str, list[Level]] = {role: [] for role in plan}
        for role, rungs in plan.items():
            for (rung, spec), written in zip(rungs, parts[role], strict=True):
                cells = zip(spec.shard_cells(), written, strict=True)
                shards = [
                    (cell, folder / "shard", result["shard"]) for cell, (folder, result) in cells
                ]
                pyramids[role].append(Level(spec, shards, rung.scale, rung.origin))
        image, spacing, _ = plan["image"][0][0]
        unit = self.unit or (None if self.spacing else image.geometry.unit)
        entry = {"name": name, "shape": space_of(image), "spacing": spacing, "unit": unit}
        return entry | {
            **image.geometry.extras,
            "arrays": add_volume(builder, name, pyramids, unit),
        }


def _channels(file: ArrayFile) -> int:
    return file.shape[0] if "c" in file.geometry.axes else 1


def _describe(entry: dict[str, Any]) -> str:
    arrays = (
        f"{role} {entry['sources'].get(role, '')} ({array['dtype']}, "
        f"{array['codec'].replace('none', 'raw')})"
        for role, array in entry["arrays"].items()
    )
    shape, space = entry["arrays"]["image"]["shape"], entry["shape"]
    axes = "c" * (len(shape) - len(space)) + "zyx"[-len(space) :]
    return f"{format_shape(shape)} ({axes}): {' + '.join(arrays)}"
