"""A recording, of one file or of a bag's parts, as topics of decoded messages."""

import contextlib
import functools
import itertools
import operator
import tempfile
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import zstandard
from mcap.records import Channel, Schema

from ...formats.errors import SourceError, suggest
from ...formats.places import Place, size_of
from ..arrays.base import OUR_DISK
from ..sources import Source
from .bags import bag_parts
from .chunks import read_chunk
from .decoders import Decoder, open_decoder
from .records import UNCHUNKED, McapFile, have_bytes, message_at

_CHUNK_AND_OWNER = operator.itemgetter(1, 3)
_MOST_RATIO = 2000
_CACHED_BYTES = 1 << 24
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_RECOVER = "Pass --recover to keep every whole message."


@dataclass(frozen=True)
class _Channel:
    part: int
    channel: Channel
    schema: Schema | None


class Log:
    """Every failure is a `SourceError` that names the recording."""

    def __init__(self, source: Source, scratch: Place, recover: bool) -> None:
        self.source, self.files = source, list[McapFile]()
        self.warnings: list[str] = []
        self._chunks: OrderedDict[tuple[int, int], memoryview] = OrderedDict()
        self._cached = 0
        self._topics: dict[str, Topic] = {}
        with contextlib.ExitStack() as opened:
            self._parts = bag_parts(source)
            for number, path in enumerate(self._parts):
                try:
                    self.files.append(McapFile(_open(path, scratch, opened), recover))
                except (ValueError, OSError, zstandard.ZstdError) as error:
                    if getattr(error, "errno", None) in OUR_DISK:
                        raise
                    raise self._damage(number, error) from None
            self._opened = opened.pop_all()
        self.channels: dict[str, list[_Channel]] = {}
        for number, file in enumerate(self.files):
            for channel in file.channels.values():
                entry = _Channel(number, channel, file.schemas.get(channel.schema_id))
                self.channels.setdefault(channel.topic, []).append(entry)
            if file.losses:
                kept = sum(len(file.places(channel)) for channel in file.channels)
                self.warnings.append(
                    f"{self._parts[number]}: {file.losses[0]}; recovered {kept:,} messages."
                )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._opened.close()
        self._chunks.clear()

    def warn(self, what: str) -> None:
        if (warning := f"{self.source}: {what}") not in self.warnings:
            self.warnings.append(warning)

    def sweep(self, topics: list["Topic"]) -> Iterator[tuple["Topic", int, int]]:
        """Runs of these topics' messages, in an order that unpacks each chunk once."""
        runs = []
        for number, topic in enumerate(topics):
            chunks = topic.chunk_numbers
            starts = np.union1d(
                np.flatnonzero(np.diff(chunks)) + 1, np.arange(0, len(topic), 256)
            ).tolist()
            runs += [
                (chunks[a], number, a, b) for a, b in itertools.pairwise([*starts, len(topic)])
            ]
        return ((topics[number], start, stop) for _, number, start, stop in sorted(runs))

    def topic(self, name: str) -> "Topic":
        if name not in self._topics:
            if name not in self.channels:
                known = [*self.channels, *(a.name for file in self.files for a in file.attachments)]
                raise self.source.error(f"there is no topic {name}. {suggest(name, known)}")
            self._topics[name] = Topic(self, name, self.channels[name])
        return self._topics[name]

    def messages(
        self, channel: _Channel, chunk: int, places: Iterable[list[int]]
    ) -> list[tuple[int, memoryview]]:
        """The publish time and payload of the messages at some places in one chunk."""
        try:
            number = channel.channel.id
            if chunk == UNCHUNKED:
                read = self.files[channel.part].unchunked_record
                return [
                    message_at(memoryview(read(place[2])), 0, number, place[0]) for place in places
                ]
            data = self.chunk(channel.part, chunk)
            return [message_at(data, place[2], number, place[0]) for place in places]
        except ValueError as error:
            raise self._damage(channel.part, error) from None

    def chunk(self, part: int, number: int) -> memoryview:
        if (key := (part, number)) in self._chunks:
            self._chunks.move_to_end(key)
            return self._chunks[key]
        # In a file written topic after topic, each topic is in a chunk of its own.
        while self._cached > _CACHED_BYTES and len(self._chunks) > len(self._topics):
            self._cached -= len(self._chunks.popitem(last=False)[1])
        file = self.files[part]
        try:
            data = self._chunks[key] = read_chunk(file.descriptor, file.chunks[number])
        except ValueError as error:
            raise self._damage(part, error) from None
        self._cached += len(data)
        return data

    def _damage(self, part: int, error: Exception) -> SourceError:
        inside = f"in {self._parts[part].name}, " if len(self._parts) > 1 else ""
        if isinstance(error, OSError):
            return self.source.error(f"{inside}cannot be read: {error.strerror}.")
        remedy = "Check that it is the recording." if "not an MCAP" in str(error) else _RECOVER
        return self.source.error(f"{inside}{error}. {remedy}")


class Topic:
    """The messages of all of a topic's channels, numbered in the order of the file."""

    def __init__(self, log: Log, name: str, channels: list[_Channel]) -> None:
        self.name, self._log, self._channels = name, log, channels
        self.schema_name = next((c.schema.name for c in channels if c.schema), "")
        places = [log.files[c.part].places(c.channel.id) for c in channels]
        owners = np.repeat(np.arange(len(channels)), [len(rows) for rows in places])
        rows = np.column_stack([np.concatenate(places), owners])
        parts = np.array([channel.part for channel in channels])[owners]
        self._rows = (
            rows[np.lexsort((rows[:, 2], rows[:, 1], parts))] if len(channels) > 1 else rows
        )
        self._decoders: dict[int, Decoder] = {}
        self.message = functools.lru_cache(maxsize=2)(self._decode)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def log_times(self) -> np.ndarray:
        return self._rows[:, 0]

    @property
    def chunk_numbers(self) -> np.ndarray:
        """A number for each message that rises from one chunk of the recording to the next."""
        parts = np.array([channel.part for channel in self._channels])[self._rows[:, 3]]
        found: np.ndarray = (parts << 40) + self._rows[:, 1]
        return found

    def raw(self, start: int, stop: int) -> Iterator[tuple[int, memoryview]]:
        """The publish time and payload of these messages."""
        for (chunk, owner), rows in itertools.groupby(
            self._rows[start:stop].tolist(), _CHUNK_AND_OWNER
        ):
            yield from self._log.messages(self._channels[owner], chunk, rows)

    def all_have(self, start: int, stop: int, size: int, at: int, expected: bytes) -> bool:
        """True only if these messages, of one chunk, all have this size, and these bytes `at`."""
        rows = self._rows[start:stop]
        _, chunk, _, owner = rows[0].tolist()
        if chunk == UNCHUNKED or (len(self._channels) > 1 and (rows[:, 3] != owner).any()):
            return False
        data = self._log.chunk(self._channels[owner].part, chunk)
        return have_bytes(data, rows[:, 2], size, at, expected)

    def error(self, number: int, cause: object) -> SourceError:
        return self._log.source.error(f"message {number} of {self.name}: {cause}")

    def decoder(self, number: int) -> Decoder:
        if (owner := int(self._rows[number, 3])) not in self._decoders:
            entry = self._channels[owner]
            try:
                self._decoders[owner] = open_decoder(entry.channel.message_encoding, entry.schema)
            except ValueError as error:
                raise self._log.source.error(
                    f"{self.name} cannot be decoded: {error}. Choose other topics with --field."
                ) from None
        return self._decoders[owner]

    def _decode(self, number: int) -> Any:
        ((_, payload),) = self.raw(number, number + 1)
        try:
            return self.decoder(number)(payload)
        except ValueError as error:
            raise self.error(
                number, f"it does not fit its schema {self.schema_name}: {error}."
            ) from None


def _open(path: Place, scratch: Place, opened: contextlib.ExitStack) -> IO[bytes]:
    """A local file of plain MCAP. It is read in many small pieces, so a remote one is copied."""
    file = opened.enter_context(path.open("rb"))
    is_packed = file.read(4) == _ZSTD_MAGIC
    if isinstance(path, Path) and not is_packed:
        return file
    file.seek(0)
    folder = scratch if isinstance(scratch, Path) else None
    plain = opened.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
    unpacker = zstandard.ZstdDecompressor()
    with unpacker.stream_reader(file, read_across_frames=True) if is_packed else file as reader:
        while block := reader.read(1 << 20):
            plain.write(block)
            if plain.tell() > _MOST_RATIO * size_of(path) + (1 << 28):
                raise ValueError(f"it unpacks to over {_MOST_RATIO:,} times its size")
    plain.flush()
    return plain
