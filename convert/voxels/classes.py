"""`--classes`: a class for each source, from the name of its folder."""

import itertools
import os
import re

from ...formats.errors import UsageError, listing
from ...formats.storage.places import Place
from ..sources.class_folders import check_new_classes
from ..sources.files import Source
from ..sources.images.splits import split_named

_MOST_CLASSES_NAMED = 4


def folder_names(given: list[Place], sources: list[Source]) -> list[list[str]]:
    """For each source, the folders that lead to it from the one that all of SRC shares."""
    levels = zip(*(_folder_of(place) for place in given), strict=False)
    shared = list(itertools.takewhile(lambda names: len(set(names)) == 1, levels))
    return [_parts(source.file)[len(shared) : -1] for source in sources]


def class_names(given: list[Place], sources: list[Source], known: list[str]) -> dict[Source, str]:
    """The first folder below SRC. Where there is none, SRC is itself the folder of one class."""
    folders = dict(zip(sources, folder_names(given, sources), strict=True))
    if not any(folders.values()):
        folders = {source: _parts(source.file)[-2:-1] for source in sources}
    strays = [source.name for source in sources if not folders[source]]
    if strays:
        raise UsageError(
            f"--classes takes each file's class from its folder, but these lie beside the "
            f"folders: {listing(strays, 4)}. Move them, or give only the folders."
        )
    check_new_classes({folders[source][0]: source.file for source in sources}, known)
    splits = _splits_at(0, list(folders.values()))
    if set(splits).difference(known):
        raise UsageError(
            f"--classes would take the splits {listing(splits)} for classes. Convert each of "
            "those folders by itself, and give all but the first --like."
        )
    return {source: folders[source][0] for source in sources}


def numbered(names: set[str], old: list[str], like: list[str] | None) -> list[str]:
    """The classes in the order of their labels: as before, then new ones as torchvision sorts."""
    if like is None:
        return [*old, *sorted(names - set(old))]
    if like[: len(old)] != old:
        raise UsageError("The --like dataset has other classes than this one. Leave out --like.")
    unknown = sorted(names - set(like))
    if unknown:
        raise UsageError(
            f"The --like dataset lacks the classes {listing(unknown)}. It has {listing(like)}. "
            "Rename those folders, or leave them out."
        )
    return like


def classes_notes(classes: list[str], given: list[Place], sources: list[Source]) -> list[str]:
    """A line on the classes, or on the folders that could be classes."""
    folders = folder_names(given, sources)
    notes = []
    if classes:
        named = listing(classes, _MOST_CLASSES_NAMED)
        notes.append(f"Classes, in the order of their labels: {named}.")
    elif could_be_classes(folders):
        notes.append("With --classes, each grid would get a label from the name of its folder.")
    splits = _splits_at(0, folders) or _splits_at(1, folders)
    if len(splits) > 1:
        notes.append(
            f"The folders {listing(splits)} are now one dataset. To keep them apart, convert each "
            "by itself, and give all but the first --like."
        )
    return notes


def could_be_classes(folders: list[list[str]]) -> bool:
    """Whether the sources, whose `folder_names` these are, seem to be sorted by class."""
    if not all(folders) or _splits_at(0, folders):
        return False
    return len({names[0] for names in folders}) > 1


def _splits_at(depth: int, folders: list[list[str]]) -> list[str]:
    """The folders of that depth, if all are named as splits. Among others, `train` is a vehicle."""
    found = sorted({names[depth] for names in folders if len(names) > depth})
    return found if all(map(split_named, found)) else []


def _parts(place: Place) -> list[str]:
    name = str(place.absolute())
    return (name if "://" in name else os.path.normpath(name)).rstrip("/").split("/")


def _folder_of(given: Place) -> list[str]:
    """A folder itself, the folder of a file, or the one in which a glob's wildcards begin."""
    parts = _parts(given)
    if given.is_literal():
        return parts if given.can_list and given.is_dir() else parts[:-1]
    for number in range(len(parts) - len(str(given).rstrip("/").split("/")), len(parts)):
        if re.search(r"[*?[]", parts[number]):
            return parts[:number]
    return parts[:-1]
