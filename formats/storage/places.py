"""`Place`: a file or folder, at a local path or at a URL."""

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple, Self, TypeVar

from .address import Remote

if TYPE_CHECKING:
    from zarr.abc.store import Store

T = TypeVar("T")

Location = str | os.PathLike[str] | Remote
"""A path or URL as users give it. `opening.place_of` makes a `Place` of it."""


class FileStamp(NamedTuple):
    size: int
    version: int
    """A number that changes whenever the file is written."""

    @classmethod
    def of(cls, stat: os.stat_result) -> "FileStamp":
        # Not the inode: a mounted bucket or share may number a file anew at any time.
        return cls(stat.st_size, stat.st_mtime_ns + stat.st_ctime_ns)


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or an archiver's leftover, and so holds no data."""
    return name.startswith(".") or name == "__MACOSX"


class Place(ABC):
    """A file or folder, which need not exist. `str` gives its path or URL, without credentials.

    Places can be compared, hashed and pickled. A missing file raises FileNotFoundError.
    """

    # These are as in `pathlib`.

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def stem(self) -> str: ...

    @property
    @abstractmethod
    def suffix(self) -> str: ...

    @property
    @abstractmethod
    def parent(self) -> Self: ...

    @abstractmethod
    def __truediv__(self, name: str, /) -> Self: ...

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def is_dir(self) -> bool: ...

    @abstractmethod
    def is_file(self) -> bool: ...

    @abstractmethod
    def iterdir(self) -> Iterator[Self]: ...

    @abstractmethod
    def glob(self, pattern: str) -> Iterator[Self]: ...

    @abstractmethod
    def read_bytes(self) -> bytes: ...

    @abstractmethod
    def open(self, mode: Literal["rb"], buffering: int = -1) -> BinaryIO: ...

    # Names.

    @abstractmethod
    def absolute(self) -> Self:
        """The same place, named without the working directory and without `..`."""

    @abstractmethod
    def canonical_name(self) -> str:
        """The path or URL with links followed, which is the same however the file was reached."""

    @abstractmethod
    def respelt(self, text: str) -> Self:
        """The place that an edited `str(self)` names. A URL keeps its options and credentials."""

    def name_within(self, folder: "Place | str") -> str:
        """The relative name that leads from a folder to this place."""
        return os.path.relpath(str(self), str(folder))

    # Finding files.

    @property
    def can_list(self) -> bool:
        """False on the web, where only its name says whether a place is a folder."""
        return True

    @abstractmethod
    def is_literal(self) -> bool:
        """Whether something has this very name, so that it is no glob."""

    @abstractmethod
    def expand_glob(self, top: Self) -> list[Self]:
        """What this place matches as a glob, less hidden files. All of it lies below `top`."""

    def fresh(self) -> Self:
        """The same place, with nothing remembered of what a server has said."""
        return self

    def listed(self) -> Self:
        """This folder, ready for many questions about its files: a server is asked only once."""
        return self

    @abstractmethod
    def map_children(self, function: Callable[[Self], T], names: Sequence[str]) -> list[T]:
        """Call a function on some children of this folder as they are now, together if it pays."""

    # Reading.

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def stamp(self) -> FileStamp: ...

    @abstractmethod
    def read_ranges(self, starts: Sequence[int], lengths: Sequence[int]) -> list[bytes]:
        """Several pieces of this file, which must lie within it."""

    def read_range(self, start: int, length: int) -> bytes:
        return self.read_ranges([start], [length])[0]

    @property
    @abstractmethod
    def local_path(self) -> Path | None:
        """The path by which the system can map or open this file, if there is one."""

    @abstractmethod
    def path_or_file(self) -> AbstractContextManager[Path | BinaryIO]:
        """For a library that takes either. By a path, it can find other files beside this one."""

    @abstractmethod
    def zarr_store(self) -> "Store":
        """This folder, for zarr-python to read."""

    # Writing. Files are always made on a local disk first.

    @abstractmethod
    def temporary_folder(self) -> Path:
        """Where large temporary files go: into this folder if they can, and else into TMPDIR."""

    @abstractmethod
    def workspace(self) -> AbstractContextManager[Path]:
        """A local folder in which to make files that `deposit` then puts into this folder."""

    @abstractmethod
    def deposit(self, files: Iterable[Path], sync: bool = True) -> None:
        """Put files of the workspace into this folder, under their own names.

        With `sync`, they then survive a power cut.
        """

    @abstractmethod
    def creating_folder(self, last: str) -> AbstractContextManager[Path]:
        """Gives a local folder to fill, whose files are in this folder when the block ends.

        The file named `last` appears only once the others are safely stored. A power cut may
        spoil that one file.
        """

    @contextlib.contextmanager
    def creating_file(self, sync: bool = True) -> Iterator[Path]:
        """Gives a local path to write, whose content appears here, whole, when the block ends."""
        with self.parent.workspace() as workspace:
            partial = workspace / f".{os.urandom(16).hex()}"
            try:
                yield partial
                finished = partial.replace(workspace / self.name)
            finally:
                partial.unlink(missing_ok=True)
            self.parent.deposit([finished], sync)

    def put(self, data: bytes) -> None:
        """Write this file so that it appears whole."""
        with self.creating_file() as path:
            path.write_bytes(data)
