"""Reading the files of a local folder, from many threads, with few of them open."""

import contextlib
import mmap
import os
import resource
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from .checksums import Bytes
from .errors import DamageError
from .folder import Folder, Look, T


class _OpenFile:
    """Closes when its last user lets go, so eviction cannot pull it from under a thread."""

    descriptor = -1
    mapping: mmap.mmap | None = None

    def __init__(self, path: str) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)

    def __del__(self, close: Any = os.close) -> None:
        if self.descriptor >= 0:
            close(self.descriptor)


# The files that all folders of this process hold open, oldest first.
_opened: deque[tuple["weakref.ref[LocalFolder]", str]] = deque()


def _most_open() -> int:
    # A mapped file takes two descriptors, and most must be left to the program.
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 4096 if limit < 0 else min(limit // 4, 4096)


class LocalFolder(Folder):
    """It has no locks or file positions, so it survives a fork."""

    gap = 1 << 14

    def __init__(self, place: Path) -> None:
        super().__init__(Path(os.path.abspath(place)))
        self._open: dict[str, _OpenFile] = {}

    def names(self) -> list[str]:
        root = Path(self.root)
        return sorted(p.relative_to(root).as_posix() for p in root.rglob("*") if not p.is_dir())

    def read_range(self, name: str, start: int, length: int) -> bytes:
        try:
            file, data = self._open.get(name) or self._open_file(name), b""
            while len(data) < length:
                if not (more := os.pread(file.descriptor, length - len(data), start + len(data))):
                    raise DamageError(self.path(name), "the file is cut short")
                data += more
        except OSError as error:
            raise self._explain(name, error) from None
        return data

    def read_ranges(
        self, names: Sequence[str], starts: Sequence[int], lengths: Sequence[int]
    ) -> Sequence[Bytes]:
        with self._descriptors(names) as descriptors:
            found = list(map(os.pread, descriptors, lengths, starts))
            if sum(map(len, found)) == sum(lengths) and len(found) == len(names):
                return found
        return list(map(self.read_range, names, starts, lengths))

    def view_ranges(
        self, names: Sequence[str], starts: Sequence[int], lengths: Sequence[int]
    ) -> Sequence[Bytes]:
        files = {name: memoryview(self.map(name)) for name in set(names)}
        return [
            files[n][at : at + size] for n, at, size in zip(names, starts, lengths, strict=True)
        ]

    def fill(
        self,
        names: Sequence[str],
        starts: Sequence[int],
        targets: Sequence[memoryview],
        look: Look[T],
    ) -> list[T]:
        with self._descriptors(names) as descriptors:
            reads = map(os.preadv, descriptors, zip(targets), starts)
            pairs = [*zip(reads, map(look, targets), strict=False)]
            if [count for count, _ in pairs] == [*map(len, targets)]:
                return [seen for _, seen in pairs]
        slowly = map(self.read_into, names, starts, targets)
        return [seen for _, seen in zip(slowly, map(look, targets), strict=True)]

    def forget(self, name: str) -> None:
        """Let go of a file that may have been replaced."""
        self._open.pop(name, None)

    def read_into(self, name: str, start: int, out: memoryview) -> None:
        try:
            file = self._open.get(name) or self._open_file(name)
            got = os.preadv(file.descriptor, [out], start)
        except OSError as error:
            raise self._explain(name, error) from None
        if got < len(out):
            out[got:] = self.read_range(name, start + got, len(out) - got)

    def map(self, name: str, size: int | None = None) -> mmap.mmap:
        """A whole file as memory. Ask again for each read: past a cut, memory is a SIGBUS."""
        try:
            file = self._open.get(name) or self._open_file(name)
            found = os.lseek(file.descriptor, 0, os.SEEK_END)
            if size is None:
                size = len(file.mapping) if file.mapping else max(found, 1)
            if found != size:
                raise DamageError(self.path(name), f"the file has {found:,} bytes, not {size:,}")
            if file.mapping is None:
                file.mapping = mmap.mmap(file.descriptor, size, access=mmap.ACCESS_READ)
        except OSError as error:
            raise self._explain(name, error) from None
        return file.mapping

    @contextlib.contextmanager
    def _descriptors(self, names: Sequence[str]) -> Iterator[Iterable[int]]:
        """For reading with no Python between the reads; none unless the files are open.

        A failure ends the block quietly, since reading one by one then tells which file it is.
        """
        files = {name: self._open.get(name) for name in set(names)}
        descriptors = {name: file.descriptor for name, file in files.items() if file}
        try:
            yield map(descriptors.__getitem__, names) if len(descriptors) == len(files) else ()
        except OSError:
            return

    def _open_file(self, name: str) -> _OpenFile:
        with contextlib.suppress(IndexError):  # Another thread may empty the queue first.
            while len(_opened) >= _most_open():
                owner, oldest = _opened.popleft()
                if folder := owner():
                    folder._open.pop(oldest, None)
        file = self._open[name] = _OpenFile(f"{self.root}/{name}")
        _opened.append((weakref.ref(self), name))
        return file
