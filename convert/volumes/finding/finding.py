"""Finding the images, and the channels, labels and masks that go with each."""

from collections.abc import Sequence
from typing import cast

from msgspec.structs import replace

from ....formats.errors import UsageError, listing
from ....formats.kinds.volumes import VolumeSchema
from ....formats.storage.opening import place_of, places_of
from ....formats.storage.places import Place
from ....formats.stores.foreign import is_zarr
from ....formats.units import counted
from ...sources.arrays.slices import holds_slices
from ...sources.files import Locations, Source
from ..cases import Case, FoundVolumes, nothing_found
from ..legends import merged_folds, merged_legend
from ..like import ModelStore, numbered_files
from ..options import Channels, Files, VolumeOptions, dimensions_of
from . import nnunet
from .case_pairing import add_channels, pair_with_cases, shorten_names
from .gathering import Gatherer
from .nnunet_folders import find_cases, set_root
from .nnunet_json import find_splits, read_folds
from .pairing import Pairing, names_a_label
from .privacy import without_patient_details

_Companions = list[Source | None]
"""With a None among them, they are paired with the images in order."""


def find_volumes(
    src: Locations,
    options: VolumeOptions,
    like: ModelStore | None = None,
    appended_to: VolumeSchema | None = None,
) -> FoundVolumes:
    is_2d = dimensions_of(options.patch, options.spacing, options.axes) == 2

    def is_one_array(folder: Place) -> bool:
        may_be_slices = not is_2d and folder.name not in nnunet.FOLDERS
        return is_zarr(folder) or (may_be_slices and holds_slices(folder))

    gatherer = Gatherer(is_one_array)
    given = {"label": options.label, "label_aux": options.label_aux, "mask": options.mask}
    companions = {role: _gather(gatherer, files) for role, files in given.items() if files}
    channels = [gatherer.gather(files) for files in _each_channel(options.channel)]
    others = [source for each in companions.values() for source in each if source]
    others += [source for each in channels for source in each]

    # With --label, a set's folder is a folder like any other.
    roots = [None if options.label else set_root(place) for place in places_of(src)]
    if any(roots):
        found = _find_sets(roots, options)
    else:
        images = gatherer.gather(src, besides=others)
        model = like.schema if like else appended_to
        files_of_a_case = numbered_files(model) if model and not channels else 0
        found = nnunet.as_cases(images, files_of_a_case) or _as_plain_files(images, others)
        if not companions:
            found.warnings.extend(_labels_among(found.images))
    if channels:
        add_channels(found, channels)
    for role, sources in companions.items():
        _add_companions(found, role, sources)
    if channels:
        shorten_names(found)
    used = [source for files in found.by_image.values() for source in files.values()]
    found.warnings.extend(gatherer.warnings(used))
    found = without_patient_details(found, gatherer.series)
    if options.channel_names:
        legend = replace(found.legend, channel_names=options.channel_names)
        found = found._replace(legend=legend)
    if like:
        found = found._replace(legend=like.legend_for(found.legend, found.warnings))
    return found._replace(folds=read_folds(place_of(options.splits))) if options.splits else found


def _each_channel(channels: Channels | None) -> Sequence[Locations]:
    if isinstance(channels, Sequence) and not isinstance(channels, str):
        return channels
    return [channels] if channels else []


def _as_plain_files(images: list[Source], others: list[Source]) -> FoundVolumes:
    found = nothing_found()
    for image in images:
        found.add({"image": image}, Case())
    found.warnings.extend(nnunet.check_names(found.images, others))
    return found


def _gather(gatherer: Gatherer, files: Files) -> _Companions:
    if not isinstance(files, list | tuple) or None not in files:
        return [*gatherer.gather(cast(Locations, files))]
    companions: _Companions = []
    for location in files:
        companions += [None] if location is None else gatherer.gather(location)
    return companions


def _find_sets(roots: list[Place | None], options: VolumeOptions) -> FoundVolumes:
    if None in roots or options.channel:
        raise UsageError(
            "An nnU-Net folder names all of its files, so it takes no --channel and no other kind "
            "of SRC. To add other volumes, use --append."
        )
    found = nothing_found()
    for root in filter(None, roots):
        each = find_cases(root)
        for image in each.images:
            found.add(each.by_image[image], each.cases[image])
        found.warnings.extend(each.warnings)
        found = found._replace(legend=merged_legend(found.legend, each.legend, root))
        if not options.splits:
            splits = find_splits(root)
            found.notes.extend(splits.notes)
            found.warnings.extend(splits.warnings)
            found = found._replace(folds=merged_folds(found.folds, splits.folds, found.warnings))
    return found


def _add_companions(found: FoundVolumes, role: str, companions: _Companions) -> None:
    flag = "--" + role.replace("_", "-")
    sources = [source for source in companions if source]
    if len(sources) == len(companions):
        pairing = pair_with_cases(found, sources, flag)
        found.warnings.extend(_warnings(pairing, role, len(found.images)))
        by_image = pairing.by_image
    elif len(companions) == len(found.images):
        by_image = {
            image: each for image, each in zip(found.images, companions, strict=True) if each
        }
    else:
        raise UsageError(
            f"{role} has a None, so it is paired with the images in order. It must then have one "
            f"entry for each of the {counted(len(found.images), 'image')}, not {len(companions)}."
        )
    for image, companion in by_image.items():
        found.by_image[image][role] = companion


def _labels_among(images: list[Source]) -> list[str]:
    labels = [image.name for image in images if names_a_label(image.name)]
    if len(labels) in (0, len(images)):
        return []
    return [f"{listing(labels, 4)}: named like labels, but stored as images. Labels need --label."]


def _warnings(pairing: Pairing, role: str, images: int) -> list[str]:
    warnings = []
    if not pairing.is_certain:
        warnings.append(
            f"The {role} files are not named quite like the images. Check how they were paired."
        )
    unpaired = images - len(pairing.by_image)
    if unpaired:
        warnings.append(f"{unpaired} of {images} images have no {role}.")
    return warnings
