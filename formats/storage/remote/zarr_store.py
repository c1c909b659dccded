"""A store for zarr-python that reads by our client, with its credentials and retries."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import NoReturn

from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype

from ..places import Place


class RemoteStore(Store):
    """It is read-only."""

    supports_writes = False
    supports_deletes = False
    supports_listing = True

    def __init__(self, root: Place) -> None:
        super().__init__(read_only=True)
        self._root = root
        self._read_in_parts: dict[str, Place] = {}
        """One place for each shard, so that its index and its chunks are of one version."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RemoteStore) and other._root == self._root

    def __str__(self) -> str:
        return str(self._root)

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        file = self._root / key
        if byte_range is not None:
            file = self._read_in_parts.setdefault(key, file)
        try:
            data = await asyncio.to_thread(_read, file, byte_range)
        except FileNotFoundError:
            return None
        return prototype.buffer.from_bytes(data)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return await asyncio.gather(*(self.get(key, prototype, part) for key, part in key_ranges))

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread((self._root / key).is_file)

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for child in (self._root.listed() / prefix).iterdir():
            yield child.name

    def _unsupported(self, *arguments: object, **options: object) -> NoReturn:
        """`Store` demands these methods, and reading an array calls none of them."""
        raise NotImplementedError

    set = delete = list_prefix = list = _unsupported


def _read(file: Place, part: ByteRequest | None) -> bytes:
    if part is None:
        return file.read_bytes()
    if isinstance(part, RangeByteRequest):
        start, end = part.start, part.end
    elif isinstance(part, OffsetByteRequest):
        start, end = part.offset, file.size()
    else:
        start, end = max(file.size() - part.suffix, 0), file.size()
    return file.read_range(start, end - start)
