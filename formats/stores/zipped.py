"""A store for zarr-python that reads a zip archive, at a path or a URL.

zarr-python's own takes no URL, and holds a file open whose position forked workers would share.
"""

import functools
import posixpath
import struct
import zipfile
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from typing import IO, NoReturn, cast

from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype

from ..storage.places import FileStamp, Place, is_clutter
from ..storage.range_file import RangeFile

_MEMBER_HEADER = struct.Struct("<26xHH")
"""It ends in the lengths of the name and of the extra field, which come before the data."""


def zipped_store(file: Place) -> "ZippedStore":
    return _cached_store(file, file.stamp())


def names_in_archive(file: Place, folder: str) -> set[str]:
    """What a folder within the archive has. A file that is no archive has nothing."""
    try:
        return zipped_store(file).names_in(folder)
    except zipfile.BadZipFile:
        return set()


# An archive is opened for each box that is read, and its list of members may be long.
@functools.lru_cache(maxsize=2)
def _cached_store(file: Place, stamp: FileStamp) -> "ZippedStore":
    return ZippedStore(file)


class ZippedStore(Store):
    """It is read-only. Where all of the archive lies in one folder, that may be the root."""

    supports_writes = False
    supports_deletes = False
    supports_listing = True

    def __init__(self, file: Place) -> None:
        super().__init__(read_only=True)
        self._file = file
        self._archive = zipfile.ZipFile(cast(IO[bytes], RangeFile(file.size(), file.read_range)))
        self._children: dict[str, set[str]] = defaultdict(set)
        self._members: dict[str, zipfile.ZipInfo] = {}
        for member in self._archive.infolist():
            # Some archivers begin names with "/" or "./".
            parts = [part for part in member.filename.split("/") if part not in ("", ".")]
            if not member.filename.endswith("/"):
                self._members["/".join(parts)] = member
            for depth, part in enumerate(parts):
                self._children["/".join(parts[:depth])].add(part)
        self._root = self._find_root()

    def _find_root(self) -> str:
        root = ""
        while not self._children[root] & {".zarray", ".zgroup", "zarr.json"}:
            names = [name for name in self._children[root] if not is_clutter(name)]
            if len(names) != 1:
                break
            root = posixpath.join(root, names[0])
        return root

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ZippedStore) and other._file == self._file

    def __reduce__(self) -> tuple[object, ...]:
        return zipped_store, (self._file,)

    def __str__(self) -> str:
        return str(self._file)

    def names_in(self, folder: str) -> set[str]:
        return self._children.get(posixpath.join(self._root, folder).rstrip("/"), set())

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        member = self._members.get(posixpath.join(self._root, key))
        if member is None:
            return None
        return prototype.buffer.from_bytes(self._read(member, byte_range))

    def _read(self, member: zipfile.ZipInfo, part: ByteRequest | None) -> bytes:
        start, end = _bounds(part, member.file_size)
        # To seek, zipfile would read a shard from its start for each of its chunks.
        if part is not None and member.compress_type == zipfile.ZIP_STORED:
            header = self._file.read_range(member.header_offset, _MEMBER_HEADER.size)
            first = member.header_offset + _MEMBER_HEADER.size + sum(_MEMBER_HEADER.unpack(header))
            return self._file.read_range(first + start, end - start)
        with self._archive.open(member) as stream:
            stream.seek(start)
            return stream.read(end - start)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, part) for key, part in key_ranges]

    async def exists(self, key: str) -> bool:
        folder, name = posixpath.split(key)
        return name in self.names_in(folder)

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for name in sorted(self.names_in(prefix)):
            yield name

    def _unsupported(self, *arguments: object, **options: object) -> NoReturn:
        """`Store` demands these methods, and reading an array calls none of them."""
        raise NotImplementedError

    set = delete = list_prefix = list = _unsupported


def _bounds(part: ByteRequest | None, size: int) -> tuple[int, int]:
    if part is None:
        return 0, size
    if isinstance(part, RangeByteRequest):
        return part.start, min(part.end, size)
    if isinstance(part, OffsetByteRequest):
        return part.offset, size
    return max(size - part.suffix, 0), size
