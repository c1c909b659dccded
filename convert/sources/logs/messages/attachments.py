"""A log's attachments as streams, and the step times that mcap-data-loader attaches."""

import io
import json
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .....formats.errors import SourceError
from .....formats.storage.range_file import RangeFile
from ..container.mcap_file import McapFile
from ..container.records import Attachment
from ..decoders.base import Value
from ..decoders.json_messages import json_decoder
from ..log import Log
from .streams import Stream, Streams

STAMPS = "log_stamps"
"""The name of the attachment that lists each step's time."""

_MOST_BYTES = 1 << 28


class AttachedFile(NamedTuple):
    file: McapFile
    attachment: Attachment


def attachments_of(log: Log) -> dict[str, Attachment]:
    return {each.name: each for file in log.files.parts for each in file.attachments}


def is_mp4(attachment: Attachment) -> bool:
    return attachment.media_type == "video/mp4" or attachment.name.lower().endswith(".mp4")


def find_attachment(log: Log, name: str) -> AttachedFile:
    found = [
        AttachedFile(file, attachment)
        for file in log.files.parts
        if isinstance(file, McapFile)
        for attachment in file.attachments
        if attachment.name == name
    ]
    if not found:
        raise log.no_such_topic(name)
    if len(found) > 1:
        raise log.source.error(
            f"it has {len(found)} attachments named {name}, and a field takes one."
        )
    return found[0]


def open_attachment(log: Log, name: str) -> io.RawIOBase:
    """Its content, checked against its CRC. It is a file, since a video may not fit in memory."""
    file, attachment = find_attachment(log, name)
    end = attachment.offset + attachment.size
    try:
        file.check_crc(attachment.crc_start, end, f"the attachment {name}")
    except ValueError as error:
        raise log.source.error(f"{error}. Restore the file, or leave that field out.") from None
    return RangeFile(
        attachment.size, lambda start, size: file.read(attachment.offset + start, size)
    )


def stream_of(streams: Streams, name: str) -> Stream:
    """Of the topic with this name, or else of the attachment."""
    log = streams.log
    if name in log.topic_names:
        return streams.get(name)
    stamps = stamps_stream(log) if name == STAMPS else None
    return _constant_stream(log, name) if stamps is None else stamps


def stamps_stream(log: Log) -> Stream | None:
    """One time for each step, if the log has those attached."""
    if STAMPS not in attachments_of(log):
        return None
    times = _parse_stamps(_read(log, STAMPS))
    if times is None:
        raise log.source.error(f"the attachment {STAMPS} is not a list of times in nanoseconds.")
    numbers = np.arange(len(times))
    return Stream(STAMPS, times, numbers, times.__getitem__, _blame(log, STAMPS), is_stepwise=True)


def _parse_stamps(data: bytes) -> np.ndarray | None:
    try:
        stamps = json.loads(data)
        if isinstance(stamps, list) and stamps and all(type(stamp) is int for stamp in stamps):
            return np.array(stamps, np.int64)
    except (ValueError, OverflowError, RecursionError):
        pass
    return None


def _constant_stream(log: Log, name: str) -> Stream:
    """An attachment of JSON, an image or text, which holds for the whole log."""
    try:
        value = _decode(find_attachment(log, name).attachment, _read(log, name))
    except ValueError:
        raise log.source.error(
            f"the attachment {name} is not JSON, text, an image or an MP4 video."
        ) from None
    zero = np.zeros(1, np.int64)
    return Stream(name, zero, zero, lambda _: value, _blame(log, name), is_constant=True)


def _decode(attachment: Attachment, data: bytes) -> Value:
    if "json" in attachment.media_type or attachment.name.lower().endswith(".json"):
        return json_decoder(b"").decode(memoryview(data))
    if attachment.media_type.startswith("image/"):  # As a CompressedImage message.
        return {"format": attachment.media_type, "data": np.frombuffer(data, np.uint8)}
    return data.decode("utf-8-sig")


def _read(log: Log, name: str) -> bytes:
    size = find_attachment(log, name).attachment.size
    if size > _MOST_BYTES:
        raise log.source.error(
            f"the attachment {name} has {size:,} bytes, over the limit of 256 MiB."
        )
    return open_attachment(log, name).readall()


def _blame(log: Log, name: str) -> Callable[[int, object], SourceError]:
    return lambda _, cause: log.source.error(f"the attachment {name}: {cause}")
