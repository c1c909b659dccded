"""Whether volumes can share a store: with each other, and with those that it has already."""

import functools
import math
import re
from typing import NamedTuple

import numpy as np

from ...formats.errors import listing
from ...formats.kinds.volumes import LABEL_ROLES, ROLES, VolumeEntry
from ...formats.units import format_shape
from ..runner.run import Run
from ..runner.scheduler import check_each
from ..sources.arrays.base import ArrayFile
from ..sources.files import Source
from .cases import channel_key
from .options import DTYPES
from .remarks import Remark, grouped
from .volume import Volume, channels_of, has_channels, stored_dtype


def check_volumes(volumes: list[Volume], dimensions: int | None) -> None:
    """All must have as many axes of space, and each role as many channels throughout."""
    # One kind of check at a time, so that a bad volume never sets the standard for the others.
    check_each([file for volume in volumes for file in volume.arrays.values()], _check_real_numbers)
    expected = dimensions or len(volumes[0].shape)
    check_each(volumes, lambda volume: _check_dimensions(volume, expected))
    for role in ROLES:
        files = [volume.arrays[role] for volume in volumes if role in volume.arrays]
        if files:
            check_each(files, functools.partial(_check_same_channels, first=files[0]))


def _check_dimensions(volume: Volume, dimensions: int) -> None:
    if len(volume.shape) == dimensions:
        return
    if dimensions == 2:
        remedy = (
            "Convert it by itself, with a 3D --patch. If its slices are channels, say so by --axes."
        )
    elif has_channels(volume.image):
        remedy = "If its channels are slices, pass --axes zyx."
    else:
        remedy = "For a stack of slice files, give their folder; else convert it with a 2D --patch."
    raise volume.image.source.error(
        f"it is {len(volume.shape)}D ({format_shape(volume.shape)}), but the store is "
        f"{dimensions}D. {remedy}"
    )


def _check_real_numbers(file: ArrayFile) -> None:
    if stored_dtype(file) not in DTYPES or file.nbytes == 0:
        raise file.source.error(
            f"it is {np.dtype(file.dtype)} of shape {file.shape}, not an array of real numbers."
        )


def _check_same_channels(file: ArrayFile, first: ArrayFile) -> None:
    if channels_of(file) != channels_of(first):
        raise file.source.error(
            f"it has {channels_of(file)} channels, but {first.source} has {channels_of(first)}. "
            "Make one store for each kind."
        )


def channel_warnings(volumes: list[Volume]) -> list[str]:
    """Channels are stored in their files' order, so one name may not be at one number."""
    first_places: dict[str, tuple[int, Source]] = {}
    remarks = []
    for image in (volume.image for volume in volumes):
        names = image.geometry.channel_names
        for number, name in enumerate(names):
            if not name or names.count(name) > 1:
                continue
            first_number, first = first_places.setdefault(name, (number, image.source))
            if number != first_number:
                text = (
                    f"its channel {number} is {name}, which is channel {first_number} of {first}. "
                    "They are stored so. Save them in one order."
                )
                remarks.append(Remark(image.source, text))
                break
    return grouped(remarks)


def swapped_file_warnings(volumes: list[Volume], channel_names: list[str]) -> list[str]:
    """Where each channel has a file, and one of those is named for another channel."""
    remarks = []
    for volume in volumes:
        files = [volume.sources.get(channel_key(n)) for n in range(len(channel_names))]
        sources = [file for file in files if file]
        if len(sources) < len(files):
            continue
        named = [
            {name for name in channel_names if _has_words(each.name, name)} for each in sources
        ]
        for source, own, names in zip(sources, channel_names, named, strict=True):
            others = sorted(names - set.intersection(*named))
            if others and own not in names:
                text = (
                    f"it is named for the channel {others[0]}, but is stored as {own}. Give the "
                    f"files in the order {listing(channel_names)}, and convert them again."
                )
                remarks.append(Remark(source, text))
                break
    return grouped(remarks)


def _has_words(text: str, words: str) -> bool:
    """Whatever their case, and whatever parts them."""
    text, words = (re.sub(r"[\W_]+", " ", f" {each} ").casefold() for each in (text, words))
    return words in text


class _StoredRole(NamedTuple):
    channels: int
    batch_dtype: np.dtype
    is_in_all: bool


def check_appended(run: Run, volumes: list[Volume], existing: list[VolumeEntry]) -> None:
    """New volumes must not change what a batch of the existing ones looks like."""
    stored = {role: _stored_role(role, existing) for role in ROLES}
    check_each(volumes, lambda volume: _check_roles(run, volume, stored))


def _check_roles(run: Run, volume: Volume, stored: dict[str, _StoredRole | None]) -> None:
    for role, like in stored.items():
        if role in volume.arrays:
            _check_like_stored(run, role, volume.arrays[role], like)
        elif like and like.is_in_all and not volume.is_test:
            raise volume.image.source.error(
                f"it has no {role}, and all of the dataset's volumes have. Give it one."
            )


def _stored_role(role: str, existing: list[VolumeEntry]) -> _StoredRole | None:
    arrays = [entry.arrays[role] for entry in existing if role in entry.arrays]
    if not arrays:
        return None
    return _StoredRole(
        channels=math.prod(arrays[0].shape[: -len(existing[0].shape)]),
        batch_dtype=functools.reduce(np.promote_types, (np.dtype(a.dtype) for a in arrays)),
        is_in_all=all(role in entry.arrays for entry in existing if not entry.is_test),
    )


def _check_like_stored(run: Run, role: str, file: ArrayFile, stored: _StoredRole | None) -> None:
    if not stored:
        raise file.source.error(f"the dataset has no {role}. Leave that out, or make another.")
    channels, batch_dtype, _ = stored
    dtype = stored_dtype(file)
    fits = np.can_cast(dtype, batch_dtype)
    # Labels get the narrowest type that holds them, so larger ones are no other kind of data.
    may_widen = role in LABEL_ROLES and np.promote_types(dtype, batch_dtype).kind in "iu"
    if channels_of(file) != channels or not (fits or may_widen):
        raise file.source.error(
            f"it is {channels_of(file)} x {dtype}, but the dataset's {role} is {channels} x "
            f"{batch_dtype} (channels and type). Make it the same, or make another store."
        )
    if not fits:
        run.warnings.append(
            f"{file.source} is {dtype}, so batches' {role} is no longer {batch_dtype}."
        )
