"""The few arguments that stand for many files. A shell cannot pass thousands of names."""

import glob
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ....formats.errors import FileError, ShardmillError
from ....formats.storage.places import Place
from ...sources.arrays.opening import SUFFIXES
from ...sources.files import IsWhole, Source, find_sources

MOST_ARGUMENTS = 200


class Speller(NamedTuple):
    """It spells some of the sources that were found at `root`."""

    root: Place
    whole: IsWhole
    suffixes: tuple[str, ...] = SUFFIXES

    def spell(
        self, sources: Sequence[Source], besides: Collection[Source] = (), folders: bool = True
    ) -> list[Place]:
        """Folders, globs or files that give just these sources, and perhaps some of `besides`."""
        if len(sources) == 1:
            return [sources[0].file]
        wanted = {source.path for source in sources}
        allowed = {source.path for source in besides}
        for places in self._candidates([source.name for source in sources], folders):
            if len(places) <= MOST_ARGUMENTS and self._paths(places) - allowed == wanted:
                return places
        if len(sources) > MOST_ARGUMENTS:
            raise FileError(
                self.root, "no glob tells its images from its labels. Give each kind a folder."
            )
        return [source.file for source in sources]

    def _candidates(self, names: list[str], folders: bool) -> Iterator[list[Place]]:
        """The shortest first."""
        if folders:
            yield [self._child(os.path.commonpath(names))]
        by_form: dict[tuple[int, str], list[list[str]]] = defaultdict(list)
        for name in names:
            by_form[name.count("/"), os.path.splitext(name)[1]].append(name.split("/"))
        yield [self._glob(paths) for paths in by_form.values()]
        if folders:
            yield [self._child(name) for name in dict.fromkeys(map(os.path.dirname, names))]

    def _child(self, name: str) -> Place:
        return self.root / name if name else self.root

    def _glob(self, paths: list[list[str]]) -> Place:
        """`paths` are of one depth, and split into their parts."""
        parts = [_pattern(set(names)) for names in zip(*paths, strict=True)]
        return self.root.respelt("/".join([glob.escape(str(self.root)).rstrip("/"), *parts]))

    def _paths(self, places: list[Place]) -> set[str]:
        try:
            found = [find_sources(place, self.suffixes, self.whole) for place in places]
        except ShardmillError:
            return set()
        return {source.path for sources in found for source in sources}


def _pattern(names: set[str]) -> str:
    """A wildcard between what the names begin with and what they end with."""
    if len(names) == 1:
        return glob.escape(min(names))
    start = _shared_start(names).rstrip("0123456789")
    end = _shared_start({name.removeprefix(start)[::-1] for name in names})[::-1]
    return f"{glob.escape(start)}*{glob.escape(end)}"


def _shared_start(texts: set[str]) -> str:
    return os.path.commonprefix(list(texts))  # noqa: RUF071 - letters are meant, and not folders.
