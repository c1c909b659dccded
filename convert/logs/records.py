"""The MCAP container: where a file's messages lie, and when each was logged.

The `mcap` package makes an object of every message, which takes longer than all the rest of a
conversion. Here the message indexes become arrays, and only the messages that are used are touched.
"""

import io
import os
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from isal import isal_zlib
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode

from .chunks import Chunk, read_chunk

MAGIC = b"\x89MCAP0\r\n"
UNCHUNKED = -1
MOST_RECORD_BYTES = 1 << 31

_RECORD = struct.Struct("<BQ")
_MESSAGE = struct.Struct("<BQHIQQ")
_FOOTER = struct.Struct("<BQQQI")
_FIXED = _MESSAGE.size - _RECORD.size
_PARSED = {Opcode.SCHEMA: records.Schema, Opcode.CHANNEL: records.Channel}


class CutShortError(ValueError):
    pass


class Attachment(NamedTuple):
    name: str
    media_type: str
    time: int
    offset: int
    size: int
    crc_start: int


class McapFile:
    """Raises ValueError, with the cause, for a file that is not whole, unless it may `recover`."""

    def __init__(self, file: IO[bytes], recover: bool) -> None:
        self.descriptor, self._size = file.fileno(), os.fstat(file.fileno()).st_size
        self.schemas: dict[int, records.Schema] = {}
        self.channels: dict[int, records.Channel] = {}
        self.attachments: list[Attachment] = []
        self.metadata: list[records.Metadata] = []
        self.chunks: list[Chunk] = []
        self.losses: list[str] = []
        self._recover = recover
        self._places: dict[int, array[int]] = defaultdict(lambda: array("q"))
        if self.read(0, len(MAGIC)) != MAGIC:
            raise ValueError("it is not an MCAP file: it does not begin with MCAP's magic bytes")
        counts = None if recover else self._read_summary()
        if counts is None or not self._walk_with_indexes(counts):
            self._walk(use_indexes=False)

    def places(self, channel: int) -> np.ndarray:
        """A row for each of a channel's messages, in file order: log time, chunk and offset."""
        rows = np.frombuffer(self._places[channel], np.int64).reshape(-1, 3)
        return rows[np.lexsort((rows[:, 2], rows[:, 1]))]

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self.descriptor, size, offset)

    def unchunked_record(self, offset: int) -> bytes:
        return self.read(offset, _RECORD.size + _RECORD.unpack(self.read(offset, _RECORD.size))[1])

    def check_crc(self, start: int, end: int, what: str) -> None:
        """Check a span against the CRC that follows it at `end`, unless that is 0."""
        if expected := int.from_bytes(self.read(end, 4), "little"):
            if self._crc(start, end) != expected:
                raise ValueError(f"{what} does not match its CRC")

    def _crc(self, start: int, end: int) -> int:
        crc = 0
        for offset in range(start, end, step := 1 << 22):
            crc = isal_zlib.crc32(self.read(offset, min(step, end - offset)), crc)
        return crc

    def _read_summary(self) -> dict[int, int] | None:
        """Take the schemas and channels from a sound summary. Gives the counts that it promises."""
        end = self._size - len(MAGIC) - _FOOTER.size
        if end < len(MAGIC) or self.read(end + _FOOTER.size, len(MAGIC)) != MAGIC:
            return None
        opcode, _, start, _, _ = _FOOTER.unpack(self.read(end, _FOOTER.size))
        if opcode != Opcode.FOOTER or not 0 < start < end or end - start > MOST_RECORD_BYTES:
            return None
        counts = None
        try:
            self.check_crc(start, end + _FOOTER.size - 4, "the summary")
            for opcode, _, body in _records(memoryview(self.read(start, end - start))):
                self._declare(opcode, body)
                if opcode == Opcode.STATISTICS:
                    counts = _parse(records.Statistics, body).channel_message_counts
        except ValueError:
            self.schemas, self.channels, counts = {}, {}, None
        return counts or None

    def _walk_with_indexes(self, counts: dict[int, int]) -> bool:
        """The quick way, which stands only if it agrees with the summary."""
        self._walk(use_indexes=True)
        found = {channel: len(rows) // 3 for channel, rows in self._places.items() if rows}
        known = found.keys() <= self.channels.keys()
        known &= all(c.schema_id in (0, *self.schemas) for c in self.channels.values())
        return known and found == {channel: count for channel, count in counts.items() if count}

    def _walk(self, use_indexes: bool) -> None:
        self._places.clear()
        self.attachments, self.metadata, self.chunks = [], [], []
        offset, unchunked = len(MAGIC), False
        try:
            while True:
                head = self.read(offset, 256)
                opcode, length = _RECORD.unpack_from(head.ljust(_RECORD.size, b"\0"))
                body, end = offset + _RECORD.size, offset + _RECORD.size + length
                if opcode == Opcode.CHUNK and (self._recover or end <= self._size):
                    self.chunks.append(Chunk.parse(head[_RECORD.size :], body, end, self._size))
                    if not use_indexes:
                        self._walk_chunk()
                if not opcode or end > self._size:
                    raise CutShortError(f"the file is cut short, in the record at byte {offset:,}")
                if opcode == Opcode.FOOTER:
                    break
                if opcode == Opcode.MESSAGE:
                    self._note_message(head, 0, UNCHUNKED, offset)
                    unchunked = True
                elif opcode == Opcode.DATA_END:
                    self._check_end(offset, unchunked)
                    break
                elif opcode != Opcode.MESSAGE_INDEX or use_indexes:
                    self._note_record(opcode, body, length)
                offset = end
        except ValueError as error:
            if not self._recover:
                raise
            self.losses.append(str(error))

    def _check_end(self, offset: int, unchunked: bool) -> None:
        expected = int.from_bytes(self.read(offset + _RECORD.size, 4), "little")
        if unchunked and expected and self._crc(0, offset) != expected:
            raise ValueError("the messages do not match the file's CRC, so some are damaged")
        if self.read(self._size - len(MAGIC), len(MAGIC)) != MAGIC:
            raise CutShortError("the file is cut short, after its last message")

    def _note_record(self, opcode: int, offset: int, length: int) -> None:
        if opcode == Opcode.ATTACHMENT:
            self.attachments.append(
                _attachment(self.read(offset, min(length, 8192)), offset, length)
            )
        elif opcode in (*_PARSED, Opcode.METADATA, Opcode.MESSAGE_INDEX):
            if length > 1 << 28:
                raise ValueError(f"the record at byte {offset:,} claims {length:,} bytes")
            body = self.read(offset, length)
            self._declare(opcode, body)
            if opcode == Opcode.METADATA:
                self.metadata.append(_parse(records.Metadata, body))
            elif opcode == Opcode.MESSAGE_INDEX and self.chunks and length >= 6:
                channel, size = struct.unpack_from("<HI", body)
                pairs = np.frombuffer(body, "<i8", min(size, length - 6) // 16 * 2, 6)
                rows = np.full((len(pairs) // 2, 3), len(self.chunks) - 1)
                rows[:, ::2] = pairs.reshape(-1, 2)
                self._places[channel].frombytes(rows.tobytes())

    def _walk_chunk(self) -> None:
        number = len(self.chunks) - 1
        try:
            data = read_chunk(self.descriptor, self.chunks[number])
            for opcode, offset, body in _records(data):
                if opcode == Opcode.MESSAGE:
                    self._note_message(data, offset, number, offset)
                else:
                    self._declare(opcode, body)
        except ValueError as error:
            if not self._recover:
                raise
            if self.chunks[number].whole:
                self.losses.append(str(error))

    def _note_message(self, data: bytes | memoryview, at: int, chunk: int, offset: int) -> None:
        if len(data) - at < _MESSAGE.size:
            raise ValueError("a message record is too short")
        _, _, channel, _, log_time, _ = _MESSAGE.unpack_from(data, at)
        if log_time >= 1 << 63:
            raise ValueError(f"a message's log time, {log_time}, is after the year 2262")
        self._places[channel].extend((log_time, chunk, offset))

    def _declare(self, opcode: int, body: bytes | memoryview) -> None:
        if opcode in _PARSED:
            record = _parse(_PARSED[Opcode(opcode)], body)
            table: dict[int, Any] = self.schemas if opcode == Opcode.SCHEMA else self.channels
            table[record.id] = record


def message_at(
    data: memoryview, offset: int, channel: int, log_time: int
) -> tuple[int, memoryview]:
    """The publish time and payload of a message, checked against what the index said of it."""
    if 0 <= offset <= len(data) - _MESSAGE.size:
        opcode, length, found, _, logged, published = _MESSAGE.unpack_from(data, offset)
        end = offset + _RECORD.size + length
        if (
            opcode == 5
            and found == channel
            and logged == log_time
            and length >= _FIXED
            and end <= len(data)
        ):
            return published, data[offset + _MESSAGE.size : end]
    raise ValueError("its message index disagrees with its messages")


def have_bytes(
    data: memoryview, offsets: np.ndarray, size: int, start: int, expected: bytes
) -> bool:
    """Whether all the messages at these offsets have a payload of `size` with these bytes."""
    if offsets.min() < 0 or offsets.max() + _MESSAGE.size + size > len(data):
        return False
    head = _RECORD.pack(Opcode.MESSAGE, _FIXED + size)
    for at, wanted in ((0, head), (_MESSAGE.size + start, expected)):
        windows = np.ndarray((len(data) - len(wanted) + 1,), f"V{len(wanted)}", data, 0, (1,))
        if windows[offsets + at].tobytes() != wanted * len(offsets):
            return False
    return True


def _records(data: memoryview) -> Iterator[tuple[int, int, memoryview]]:
    offset = 0
    while offset < len(data):
        opcode, length = _RECORD.unpack_from(data, offset) if offset + 9 <= len(data) else (0, 0)
        end = offset + _RECORD.size + length
        if not opcode or end > len(data):
            raise ValueError("a record runs past the end of its chunk")
        yield opcode, offset, data[offset + _RECORD.size : end]
        offset = end


class _Strict(io.BytesIO):
    def read(self, size: int | None = -1, /) -> bytes:
        if len(data := super().read(size)) < (size or 0):
            raise EOFError
        return data


def _parse(kind: Any, body: bytes | memoryview) -> Any:
    try:
        return kind.read(ReadDataStream(_Strict(body)))
    except (McapError, EOFError, struct.error, UnicodeDecodeError, OverflowError):
        raise ValueError(f"a {kind.__name__.lower()} record is damaged") from None


def _attachment(head: bytes, offset: int, length: int) -> Attachment:
    stream = ReadDataStream(source := _Strict(head))
    try:
        logged, created = stream.read8(), stream.read8()
        name, media_type, size = (
            stream.read_prefixed_string(),
            stream.read_prefixed_string(),
            stream.read8(),
        )
        if source.tell() + size + 4 <= length:
            return Attachment(
                name, media_type, created or logged, offset + source.tell(), size, offset
            )
    except (McapError, EOFError, UnicodeDecodeError):
        pass
    raise ValueError(f"the attachment at byte {offset:,} is damaged")
