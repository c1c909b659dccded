"""A remote file as a Python file object, for libraries that read and seek."""

from typing import TYPE_CHECKING

from ..places import Place
from ..range_file import RangeFile

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

SMALLEST_READ = 1 << 16
_LARGEST_READ = 1 << 25
_GROWTH = 4


class RemoteFile(RangeFile):
    """It reads ever further ahead for as long as it is read in sequence."""

    def __init__(self, place: Place) -> None:
        super().__init__(place.size(), place.read_range)
        self.name = place.name
        self._fetched = memoryview(b"")
        self._fetched_start = 0

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if self._position >= self._size:
            return 0
        target = memoryview(buffer).cast("B")
        if not 0 <= self._position - self._fetched_start < len(self._fetched):
            self._fetch(len(target))
        offset = self._position - self._fetched_start
        part = self._fetched[offset : offset + len(target)]
        target[: len(part)] = part
        self._position += len(part)
        return len(part)

    def _fetch(self, wanted: int) -> None:
        length = max(wanted, SMALLEST_READ)
        is_in_sequence = self._position == self._fetched_start + len(self._fetched)
        if is_in_sequence:
            length = max(length, min(_GROWTH * len(self._fetched), _LARGEST_READ))
        length = min(length, self._size - self._position)
        self._fetched = memoryview(self._read_range(self._position, length))
        self._fetched_start = self._position
