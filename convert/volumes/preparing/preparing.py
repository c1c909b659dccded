"""The steps between opening volumes and storing them, in their order."""

import dataclasses

from msgspec.structs import replace

from ....formats.kinds.volumes import VolumeEntry
from ...runner.run import Run
from ..placement import with_source_grid
from ..settings import Settings
from ..volume import Volume
from .cropping import crop_volumes
from .intensities import adjust_images, cast_images, make_labels_integers
from .lost_labels import labels_at_risk
from .normalizing import with_ct_statistics
from .orienting import orient_volumes
from .resampling import check_spacings, choose_spacing, resample_volumes


def prepare_volumes(
    run: Run, volumes: list[Volume], settings: Settings, existing: list[VolumeEntry]
) -> tuple[list[Volume], Settings]:
    """Volumes that read just as they are to be stored, and the settings with what they decided.

    `existing` are those whose unit the volumes must share.
    """
    volumes = [
        with_source_grid(volume, settings) if _needs_source_grid(volume, settings) else volume
        for volume in volumes
    ]
    if settings.resample:
        check_spacings(volumes, settings, existing)
    if settings.orient:
        volumes = orient_volumes(volumes, settings.orient)
    if settings.crop_nonzero:
        volumes = crop_volumes(run, volumes)
    # As in nnU-Net, statistics are of the voxels that were measured, before any are interpolated.
    settings = with_ct_statistics(run, volumes, settings)
    # Resampling keeps an array's type. So a cast to a wide float comes first, and any other last.
    casts_first = not settings.resample or settings.dtype in ("float32", "float64")
    volumes = adjust_images(run, volumes, settings, casts=casts_first)
    volumes = make_labels_integers(run, volumes)
    if not settings.resample:
        return volumes, settings
    spacing = choose_spacing(run, volumes, settings)
    if settings.resample == "median":
        settings = replace(settings, median_spacing=spacing)
    at_risk = zip(volumes, labels_at_risk(run, volumes, spacing), strict=True)
    volumes = [dataclasses.replace(volume, labels_at_risk=labels) for volume, labels in at_risk]
    volumes = resample_volumes(volumes, spacing)
    return volumes if casts_first else cast_images(volumes, settings), settings


def _needs_source_grid(volume: Volume, settings: Settings) -> bool:
    # Plain files that no option moves keep the manifest that they have always had.
    return settings.moves_voxels or bool(volume.name and volume.file_dimensions)
