"""A dataset's files by their relative names, wherever they lie. Many threads may read at once."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from .checksums import Bytes, FileRecord
from .errors import DamageError, FileError
from .places import Location, Place, place_of, size_of
from .remote.path import RemotePath

T = TypeVar("T")
Look = Callable[[memoryview], T]


class Folder:
    is_remote = False
    is_at_hand = True
    """Whether the latest read needed no request."""
    gap: int
    """Reading past this many bytes costs as much as one more read."""

    def __init__(self, place: Place) -> None:
        self.place, self.root = place, str(place)

    def __reduce__(self) -> tuple[Any, tuple[Place]]:
        return open_folder, (self.place,)

    def path(self, name: str) -> str:
        return str(self.place / name)

    def child(self, name: str) -> "Folder":
        return open_folder(self.place / name)

    def exists(self, name: str = "") -> bool:
        return (self.place / name).exists()

    def size(self, name: str) -> int:
        with self._explained(name):
            return size_of(self.place / name)

    @contextlib.contextmanager
    def stream(self, name: str) -> Iterator[BinaryIO]:
        with self._explained(name), (self.place / name).open("rb", 1 << 18) as file:
            yield file

    def read(self, name: str) -> bytes | None:
        """A whole file, if there is one."""
        with self._explained(name), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return (self.place / name).read_bytes()
        return None

    def names(self) -> list[str]:
        """Every file below the folder, as far as they can be listed."""
        raise NotImplementedError

    def read_ranges(
        self, names: Sequence[str], starts: Sequence[int], lengths: Sequence[int]
    ) -> Sequence[Bytes]:
        raise NotImplementedError

    def view_ranges(
        self, names: Sequence[str], starts: Sequence[int], lengths: Sequence[int]
    ) -> Sequence[Bytes]:
        """Like `read_ranges`, but mapped where that is possible. Use them at once."""
        return self.read_ranges(names, starts, lengths)

    def fill(
        self,
        names: Sequence[str],
        starts: Sequence[int],
        targets: Sequence[memoryview],
        look: Look[T],
    ) -> list[T]:
        """Read into each target in turn. Gives what `look` saw in each before the next came."""
        found, seen = self.read_ranges(names, starts, [*map(len, targets)]), []
        for target, data in zip(targets, found, strict=True):
            target[:] = data
            seen.append(look(target))
        return seen

    def expect(self, files: Callable[[], Mapping[str, FileRecord]]) -> None:
        """Learn what the manifest says of the files."""

    def trusting(self, read: Callable[[], T]) -> T:
        """Run a read that verifies. If copies of the files may be at fault, run it again."""
        return read()

    def _explain(self, name: str, error: OSError) -> FileError:
        if isinstance(error, FileNotFoundError):
            return DamageError(self.path(name), "the file is missing")
        return FileError(self.path(name), f"cannot be read: {error.strerror or error}.")

    @contextlib.contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._explain(name, error) from None


def open_folder(location: Location | RemotePath) -> Folder:
    from .local_folder import LocalFolder
    from .remote.cached_folder import CachedFolder
    from .remote.folder import RemoteFolder

    if isinstance(place := place_of(location), Path):
        return LocalFolder(place)
    return RemoteFolder(place) if place.remote.cache_dir is None else CachedFolder(place)
