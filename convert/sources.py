"""From what the user typed as SRC to a list of files."""

import glob
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ..formats.checksums import hex_checksum
from ..formats.errors import ShardmillError, SourceError, UsageError, listing
from ..formats.folder import Location

Locations = Location | Sequence[Location]

_CONTAINER_KEY = re.compile(r"(.+\.(?:npz|h5|hdf5|hdf|zarr|tiff?)):(.+)", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """A raw file or folder, as it is now: a task that holds one is stale once the file changes."""

    path: str
    name: str
    """For manifests: relative to the folder that was given, so it is the same on any machine."""
    key: str = ""
    """The array within a file that holds several."""
    size: int = field(default=0, compare=False)
    version: tuple[int, ...] = field(default=(), repr=False)

    @classmethod
    def at(cls, path: Location, name: str = "", key: str = "") -> Self:
        path = os.fspath(path)
        try:
            files = [*walk(Path(path))] if os.path.isdir(path) else [Path(path)]
            stats = [file.stat() for file in files]
        except OSError as error:
            raise ShardmillError(f"{path}: {error.strerror}. Check the path.") from None
        size = sum(stat.st_size for stat in stats)
        times = [stat.st_mtime_ns + stat.st_ctime_ns + stat.st_ino for stat in stats]
        name = name or Path(os.path.abspath(path)).name
        return cls(path, name + (f":{key}" if key else ""), key, size, (size, sum(times)))

    def __str__(self) -> str:
        return f"{self.path}:{self.key}" if self.key else self.path

    @property
    def stem(self) -> str:
        """The name without its extensions."""
        name = self.name.removesuffix(f":{self.key}")
        return re.sub(
            r"(\.ome)?\.[a-z][a-z0-9]{0,4}(\.gz|\.zstd?)?$", "", name, flags=re.IGNORECASE
        )

    def error(self, cause: str) -> SourceError:
        return SourceError(self, cause)


def natural_key(name: object) -> tuple[list[int | str], str]:
    """Sorts 2 before 10."""
    parts = re.split(r"([0-9]+)", str(name).casefold())
    return [int(part) if n % 2 else part for n, part in enumerate(parts)], str(name)


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def walk(
    folder: Path, whole: Callable[[Path], bool] | None = None, above: tuple[str, ...] = ()
) -> Iterator[Path]:
    """The files below a folder in natural order; a folder that is `whole` counts as a file."""
    real = os.path.realpath(folder)
    if real in above:  # A link to one of its own parents.
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: natural_key(entry.name)):
        path = folder / entry.name
        if is_clutter(entry.name):
            continue
        if entry.is_dir() and not (whole and whole(path)):
            yield from walk(path, whole, (*above, real))
        else:
            yield path


def as_list(locations: Locations | None) -> list[str]:
    items = [locations] if isinstance(locations, str | os.PathLike) else locations or []
    return [os.path.expanduser(item) for item in items]


def find_sources(
    src: Locations, suffixes: tuple[str, ...], whole: Callable[[Path], bool] | None = None
) -> list[Source]:
    """Files as given; folders and globs in natural order. Folders give only these suffixes."""
    sources = []
    if not (patterns := as_list(src)):
        raise UsageError("No source was given. Name a file, a folder or a glob.")
    for pattern in patterns:
        key = ""
        if not os.path.exists(pattern) and (match := _CONTAINER_KEY.fullmatch(pattern)):
            pattern, key = match[1], match[2].strip("/")
        paths = [pattern] if os.path.lexists(pattern) else glob.glob(pattern, recursive=True)
        if not paths:
            raise ShardmillError(f"{pattern}: no such file or folder. Check the path.")
        # Names start where the glob does, so that they stay as they are when it matches more.
        literal = os.path.lexists(pattern)
        top = os.path.dirname(
            os.path.abspath(pattern if literal else re.split(r"[*?[]", pattern)[0] + "_")
        )
        for path in map(Path, sorted(paths, key=natural_key)):
            if not path.is_dir() or (whole and whole(path)):
                sources.append(Source.at(path, os.path.relpath(path, top), key))
                continue
            inside = [
                p for p in walk(path, whole) if p.is_dir() or p.name.lower().endswith(suffixes)
            ]
            if not inside:
                raise ShardmillError(f"{path}: the folder has no {listing(suffixes)} file.")
            base = path if literal else top
            sources += [Source.at(file, os.path.relpath(file, base), key) for file in inside]
    return _told_apart(sources)


def _told_apart(sources: list[Source]) -> list[Source]:
    """Files of one name, such as a shell's `*/image.nii` gives, are named by their folders too."""
    paths: dict[str, set[str]] = {}
    for source in sources:
        paths.setdefault(source.name, set()).add(os.path.abspath(source.path))
    tops = {name: os.path.commonpath([*same]) for name, same in paths.items() if len(same) > 1}
    return [
        Source.at(s.path, os.path.relpath(s.path, tops[s.name]), s.key) if s.name in tops else s
        for s in sources
    ]


def unique_names(names: Iterable[str], longest: int = 40) -> list[str]:
    """Names made fit for keys and paths: of `[A-Za-z0-9_-]`, and no two alike in any case."""
    taken: dict[str, int] = {}
    found = []
    for name in names:
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        base = re.sub(r"[^A-Za-z0-9_-]+", "-", letters)[-longest:].strip("-_") or "source"
        if not name.isascii() or len(letters) > longest:  # What was lost may be all that differs.
            whole = os.fsencode(unicodedata.normalize("NFC", name))
            base = f"{base[9 - longest :]}-{hex_checksum(whole)[:8]}"
        unique = base
        while unique.lower() in taken:
            taken[base.lower()] += 1
            unique = f"{base}-{taken[base.lower()]}"
        taken[unique.lower()] = 1
        found.append(unique)
    return found
