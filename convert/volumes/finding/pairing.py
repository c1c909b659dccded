"""Which label, or mask, belongs to which image. Such a file is the image's companion.

Names are split into words and numbers. More and more of them are then left out, until what remains
of each companion's name is what remains of exactly one image's.
"""

import re
from collections import Counter
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from ....formats.errors import ShardmillError, listing
from ....formats.units import counted
from ...sources.files import Source

_LABEL_WORDS = {
    *("label", "labels", "lab", "lbl", "seg", "segs", "segmentation", "segmentations"),
    *("gt", "mask", "masks", "aux", "target", "targets"),
}
_IMAGE_WORDS = {
    *("image", "images", "img", "im", "raw", "vol", "volume"),
    *("input", "inputs", "data", "ct"),
}

Words = tuple[str, ...]


class Pairing(NamedTuple):
    by_image: dict[Source, Source]
    """The companion of each image that has one."""
    is_certain: bool
    """Whether the names leave no doubt."""


def pair(images: list[Source], companions: list[Source], flag: str) -> Pairing:
    """`flag` is the option that gave the companions."""
    inside = _pair_by_holder(images, companions)
    if inside:
        return Pairing(inside, is_certain=True)
    # What to compare of the images' names and of the companions', and whether a match is certain.
    attempts = [
        (_words, _words, True),
        (_words, _without_label_words, True),
        (_without_role_words, _without_role_words, True),
        (_without_channel, _without_role_words, True),
        (_of_whole_paths, _of_whole_paths, True),
        (_without_shared_ends, _without_shared_ends, len(images) == 1),
    ]
    for image_words, companion_words, is_certain in attempts:
        image_names, names = image_words(images), companion_words(companions)
        if _each_matches_one(names, image_names):
            by_name = dict(zip(image_names, images, strict=True))
            matched = [by_name[name] for name in names]
            return Pairing(dict(zip(matched, companions, strict=True)), is_certain)
    return _pair_in_order(images, companions, flag)


def _pair_by_holder(images: list[Source], companions: list[Source]) -> dict[Source, Source]:
    """Where each companion lies within one image, as an OME-Zarr's labels do. Else it is empty."""
    by_path = {_path_of(image): image for image in images}
    pairs = {}
    for companion in companions:
        path = _path_of(companion)
        holder = next((by_path[folder] for folder in path.parents if folder in by_path), None)
        if holder is None or holder in pairs:
            return {}
        pairs[holder] = companion
    return pairs


def _path_of(source: Source) -> PurePosixPath:
    return PurePosixPath(str(source.file.absolute()), source.key)


def _each_matches_one(names: list[Words], image_names: list[Words]) -> bool:
    images_differ = len(set(image_names)) == len(image_names)
    return images_differ and all(names) and Counter(names) <= Counter(image_names)


def _pair_in_order(images: list[Source], companions: list[Source], flag: str) -> Pairing:
    if len(images) == len(companions) == 1:
        return Pairing({images[0]: companions[0]}, is_certain=True)
    image_names = set(_without_shared_ends(images))
    named = zip(companions, _without_shared_ends(companions), strict=True)
    unmatched = [companion for companion, name in named if name not in image_names]
    # Where some names match and others do not, pairing by order would shift the rest.
    if len(images) == len(companions) == len(unmatched):
        return Pairing(dict(zip(images, companions, strict=True)), is_certain=False)
    examples = listing((companion.name for companion in unmatched or companions), 4)
    raise ShardmillError(
        f"{counted(len(images), 'image')} and {counted(len(companions), 'file')} of {flag} cannot "
        f"be paired: no one image is named like {examples}. Name each like its image; images "
        "without one are fine. Further channels of an image need --channel."
    )


def plain_words(name: str) -> Words:
    """A name's words, without those that say whether it is an image or a label."""
    return _without(_LABEL_WORDS | _IMAGE_WORDS, [_split(name)])[0]


def names_a_label(name: str) -> bool:
    return not (_LABEL_WORDS - {"lab", "aux", "target", "targets"}).isdisjoint(_split(name))


def _split(name: str) -> Words:
    """Its words in lower case, and its numbers without leading zeros."""
    words = re.findall(r"\d+|[^\W\d_]+", name.lower())
    return tuple(word.lstrip("0") or "0" for word in words)


def _words(sources: list[Source]) -> list[Words]:
    return [_split(f"{source.stem} {source.key}") for source in sources]


def _without_label_words(sources: list[Source]) -> list[Words]:
    return _without(_LABEL_WORDS, _words(sources))


def _without_role_words(sources: list[Source]) -> list[Words]:
    return _without(_LABEL_WORDS | _IMAGE_WORDS, _words(sources))


def _without(unwanted: set[str], names: list[Words]) -> list[Words]:
    return [tuple(word for word in name if word not in unwanted) for name in names]


def _without_channel(sources: list[Source]) -> list[Words]:
    """Also without nnU-Net's `_0000`."""
    return [name[:-1] if name[-1:] == ("0",) else name for name in _without_role_words(sources)]


def _of_whole_paths(sources: list[Source]) -> list[Words]:
    """Without role words. A glob for the labels may begin in a deeper folder than the images'."""
    return _without_role_words([replace(each, name=str(each.file.absolute())) for each in sources])


def _without_shared_ends(sources: list[Source]) -> list[Words]:
    """Also without the words that all names begin with, up to a number, and all that they end with.

    The end is never taken from a name's last remaining word.
    """
    names = _without_role_words(sources)
    while _all_share(names, 0) and not names[0][0].isdigit():
        names = [name[1:] for name in names]
    while _all_share(names, -1) and all(len(name) > 1 for name in names):
        names = [name[:-1] for name in names]
    return names


def _all_share(names: list[Words], position: int) -> bool:
    return all(names) and len({name[position] for name in names}) == 1
