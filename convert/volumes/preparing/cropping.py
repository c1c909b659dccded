"""--crop-nonzero: keeping the box in which any channel of an image is not 0."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from ....formats.stores.array import Shape
from ...runner.run import Run
from ...sources.arrays.base import ArrayFile
from ..bounding_boxes import BoundingBox, enclosing_box, nonzero_box
from ..grids import moved_affine
from ..remarks import Remark, grouped
from ..scanning import box_tasks
from ..views.windows import window
from ..volume import Volume, space_of

_ALL_ZERO = "it is 0 everywhere, so --crop-nonzero leaves it whole."
_LABELS_CUT = "it has labels where its image is 0, and --crop-nonzero cuts some of them off."


def crop_volumes(run: Run, volumes: list[Volume]) -> list[Volume]:
    files = [v.arrays[role] for v in volumes for role in ("image", "label") if role in v.arrays]
    boxes = iter(_nonzero_boxes(run, files))
    cropped, remarks = [], []
    for volume in volumes:
        box = next(boxes)
        labelled = next(boxes) if "label" in volume.arrays else None
        if box is None:
            remarks.append(Remark(volume.image.source, _ALL_ZERO))
        elif enclosing_box([box, labelled], len(volume.shape)) != box:
            remarks.append(Remark(volume.arrays["label"].source, _LABELS_CUT))
        cropped.append(_cropped(volume, box) if box else volume)
    run.warnings += grouped(remarks)
    return cropped


def _nonzero_boxes(run: Run, files: list[ArrayFile]) -> list[BoundingBox | None]:
    found = run.scan_groups([box_tasks(_read_nonzero_box, file) for file in files], "cropping")
    return [
        enclosing_box(boxes, len(space_of(file))) for file, boxes in zip(files, found, strict=True)
    ]


def _read_nonzero_box(file: ArrayFile, start: Shape, size: Shape) -> BoundingBox | None:
    return nonzero_box(file.read(start, size), start)


def _cropped(volume: Volume, box: BoundingBox) -> Volume:
    placement, grid = volume.grids()
    size = tuple(stop - start for start, stop in zip(box.start, box.stop, strict=True))
    if size == volume.shape:
        return volume
    if placement.affine:
        affine = moved_affine(np.array(placement.affine, float), box.start, [1] * len(size))
        placement = placement._replace(affine=affine.tolist())
    return replace(
        volume,
        arrays={role: window(file, tuple(box.start), size) for role, file in volume.arrays.items()},
        placement=placement,
        source_grid=structs.replace(grid, crop=[box.start, box.stop]),
    )
