"""The facts about images that have masks: ADE20K, Pascal VOC, or folders such as images, masks."""

import contextlib
import glob
import re
from collections import Counter
from typing import NamedTuple

from ....formats.codecs.images import probe_image, to_rgb
from ....formats.codecs.photos import is_web_format
from ....formats.errors import FileError, ShardmillError, listing
from ....formats.records import Json
from ....formats.storage.places import Place
from ...runner.scheduler import BadSourcesError
from ...segmentation.masks.class_tables import ClassRow, read_classes
from ...segmentation.masks.finding import Found, find_pairs
from ...segmentation.masks.labelling import settle_labels
from ...segmentation.masks.legend import Rules
from ...segmentation.masks.palettes import scan_mask
from ...segmentation.masks.reading import MASK_SUFFIXES
from ...sources.files import Source
from .commands import MOST_FILES, command, spot_checks

_MASK_FOLDER = re.compile(
    r"(.*[\W_])?(masks?|labels?|annotations?|gt|segs?|segmentations?|trimaps|ann_dir)([\W_].*)?"
    r"|(.*[\W_])?ground[\W_]?truths?|SegmentationClass|LabeledApproved_full|(train|val|test)annot",
    re.IGNORECASE,
)
_OTHER_MASKS = ("SegmentationObject", "SegmentationClassAug", "annotations_instance")
_MASK_ENDING = re.compile(r"[\W_](mask|seg|segmentation|label|gt)\.\w+$", re.IGNORECASE)
_TABLE = re.compile(
    r"(objectInfo\d+|_?class(es|_?names|_?dict)|label(s|_?map|_?colou?rs)|id2label|codes)"
    r"\.(txt|csv|json)",
    re.IGNORECASE,
)
_SPLIT_LIST = re.compile(r"(train|trainval|val|test)\.txt", re.IGNORECASE)
_TIFFS, _JPEGS = (".tif", ".tiff"), (".jpg", ".jpeg")
_THRESHOLD = 128
_NOISE, _MOST_GREY = 32, 0.25


class _Layout(NamedTuple):
    images: list[Place]
    masks: list[Place]


def describe_masked_images(path: Place, sources: list[Source]) -> Json | None:
    """None unless the folder has photographs with masks."""
    pictures = [source for source in sources if source.name.lower().endswith(MASK_SUFFIXES)]
    if not path.is_dir() or all(source.name.lower().endswith(_TIFFS) for source in pictures):
        return None
    layout = _in_folders(path, pictures) or _side_by_side(path, pictures)
    if layout is None:
        return None
    try:
        found = find_pairs([*map(str, layout.images)], [*map(str, layout.masks)])
    except ShardmillError as error:
        # Such folders may as well be classes of photographs, one of which is called mask.
        if {source.name.lower().endswith(_JPEGS) for source in pictures} == {True, False}:
            return {"source": "images with masks", "not_convertible": str(error)}
        return None
    if not any(_is_photograph(pair.image) for pair in spot_checks(found.pairs)):
        return None
    if all(_is_another_photograph(pair.mask) for pair in found.pairs[:MOST_FILES]):
        return None
    splits = Counter(split for pair in found.pairs for split in pair.splits)
    facts: Json = {"source": "images with masks", "images": dict(splits)}
    warnings = found.warnings + (_unused_lists(sources) if len(splits) == 1 else [])
    if warnings:
        facts["warning"] = " ".join(warnings)
    try:
        flags = _label_flags(found, sources)
    except ShardmillError as error:
        return facts | {"not_convertible": str(error)}
    masks = [word for place in layout.masks for word in ("--masks", str(place))]
    return facts | {"command": command("images2wds", path, masks + flags, layout.images)}


def _unused_lists(sources: list[Source]) -> list[str]:
    lists = [source.name for source in sources if _SPLIT_LIST.fullmatch(source.file.name)]
    if len(lists) < 2:
        return []
    return [f"All images go into one split. If {listing(lists, 4)} part them, add --split-lists."]


def _is_photograph(image: Source) -> bool:
    """Grey and lossless pictures are rather scans, or a volume's slices."""
    if image.name.lower().endswith(_JPEGS):
        return True
    with contextlib.suppress(OSError, ValueError):
        data = image.file.read_bytes()
        return is_web_format(data) or probe_image(data).mode in ("RGB", "RGBA", "P")
    return False


def _is_another_photograph(mask: Source) -> bool:
    """As in a class that is called mask. The JPEG of a real mask is nearly all black and white."""
    if not mask.name.lower().endswith(_JPEGS):
        return False
    with contextlib.suppress(OSError, ValueError):
        levels = to_rgb(mask.file.read_bytes())
        return bool(((levels > _NOISE) & (levels < 255 - _NOISE)).mean() > _MOST_GREY)
    return False


def _in_folders(path: Place, pictures: list[Source]) -> _Layout | None:
    """The images are those of the folders that lie beside a folder of masks."""
    folders = dict.fromkeys(tuple(source.name.split("/")[:-1]) for source in pictures)
    masks: dict[tuple[str, ...], None] = {}
    for folder in folders:
        depths = [depth for depth, name in enumerate(folder) if _MASK_FOLDER.fullmatch(name)]
        if depths and not set(folder) & set(_OTHER_MASKS):
            masks[folder[: depths[0] + 1]] = None
    parents = {folder[:-1] for folder in masks}
    images = dict.fromkeys(
        folder[: depth + 1]
        for folder in folders
        for depth, name in enumerate(folder)
        if folder[:depth] in parents and not _MASK_FOLDER.fullmatch(name)
        if name not in _OTHER_MASKS
    )
    if not images:
        return None
    return _Layout([path / "/".join(f) for f in images], [path / "/".join(f) for f in masks])


def _side_by_side(path: Place, pictures: list[Source]) -> _Layout | None:
    matches = [_MASK_ENDING.search(source.name) for source in pictures]
    endings = Counter(match[0] for match in matches if match)
    if 4 * endings.total() < len(pictures):
        return None
    everywhere = f"{glob.escape(str(path))}/**/*"
    return _Layout([path], [path.respelt(everywhere + ending) for ending in endings])


def _label_flags(found: Found, sources: list[Source]) -> list[str]:
    """The flags with which some of the masks convert. Raises ShardmillError if none do."""
    flags, threshold = [], None
    table: list[ClassRow] = []
    for source in sources:
        if not table and _TABLE.fullmatch(source.file.name):
            with contextlib.suppress(FileError):
                table = read_classes(source.file)
                flags += ["--classes", source.path]
    counts_from_one = bool(table) and min(row.id or 0 for row in table) == 1
    if counts_from_one:
        flags.append("--reduce-zero-label")
    voids = [row.name for row in table if row.name.lower() == "void" and len(table) > 2]
    flags += [word for name in voids for word in ("--ignore-label", name)]
    masks = spot_checks([pair.mask for pair in found.pairs])
    if len(table) in (0, 2) and all(mask.name.lower().endswith(_JPEGS) for mask in masks):
        threshold = _THRESHOLD
        flags += ["--mask-threshold", str(threshold)]
    rules = Rules(table, reduce_zero_label=counts_from_one, ignored=voids)
    try:
        settle_labels(rules, [scan_mask(mask, threshold) for mask in masks], None)
    except BadSourcesError as bad:
        raise bad.errors[0] from None
    return flags
