"""A LeRobot dataset's MP4 files: which frame each step has, as packets or as pixels.

Bad ones raise ValueError, whose text follows the file's name.
"""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ....formats.codecs.images import MOST_PIXELS
from ....formats.codecs.video.bitstream import ParameterSets
from ....formats.codecs.video.cutting import LongVideo
from ....formats.codecs.video.library import import_av, padded_packet
from ....formats.codecs.video.packets import Picture
from ....formats.codecs.video.tracks import Track, demuxed_track, listed_track
from ....formats.records import Json
from ..files import Source
from .datasets import POINTER, is_pointer
from .episodes import VideoPart

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

_BLOCK_BYTES = 1 << 20
_REMOTE_BLOCK_BYTES = 1 << 23
_HALF_A_FRAME = 0.501
_DEPTH_CODES = 4096


class Header(NamedTuple):
    picture: Picture
    extradata: bytes
    pixel_format: str


class VideoFile:
    """`headers` remembers earlier files' by their description, which saves decoding a frame."""

    def __init__(self, source: Source, headers: dict[bytes, Header]) -> None:
        self.source = source
        if is_pointer(source):
            raise ValueError(f"is {POINTER}")
        self._block, self._block_start = b"", 0
        with contextlib.ExitStack() as self._opened:
            self._file = self._opened.enter_context(source.file.open("rb"))
            with _as_damage():
                self.track = track = self._read_track()
                self.header = headers.get(track.description) or self._read_header()
            if track.description:
                headers[track.description] = self.header
            self._opened = self._opened.pop_all()
        self.packets = LongVideo(
            self._stored, track.sizes, track.ticks, track.is_keyframe, {0: self.header.picture}
        )
        order = np.argsort(track.ticks, kind="stable")
        self._shown = order[track.ticks[order] >= 0]
        self._seconds = track.ticks[self._shown] / track.ticks_a_second
        self._period = _middle(np.diff(self._seconds))

    def close(self) -> None:
        self._opened.close()

    def packets_at(self, part: VideoPart, seconds: np.ndarray, fps: float) -> np.ndarray:
        """The packet of the frame nearest to each of an episode's times, as LeRobot picks it."""
        reach = _HALF_A_FRAME * max(self._period, 1 / fps)
        # The neighbours' frames lie just outside, and must never stand in for a missing one.
        first, stop = np.searchsorted(self._seconds, [part.start - reach, part.end - reach])
        own, wanted = self._seconds[first:stop] - part.start, seconds
        if not len(own) or wanted.max() > own[-1] + reach:
            raise ValueError(
                f"is shorter than the episode: it has {len(own):,} frames for {len(wanted):,} "
                f"steps, the last of which is at {wanted.max():.3f} s. Restore it"
            )
        nearest = np.searchsorted((own[:-1] + own[1:]) / 2, wanted)
        misses = np.flatnonzero(np.abs(own[nearest] - wanted) > reach)
        if len(misses):
            step = misses[0]
            raise ValueError(f"has no frame for step {step}, at {wanted[step]:.3f} s. Restore it")
        packets: np.ndarray = self._shown[first + nearest]
        if (self.packets.first_packet[packets] < 0).any():
            raise ValueError("has no keyframe before the episode's first frame. Restore it")
        return packets

    def frames(self, packets: np.ndarray) -> Iterator["VideoFrame"]:
        """Each one's frame. Those of steps that share a packet are the same object."""
        wanted = packets.tolist()
        decoded: Iterator[VideoFrame] = iter(())
        frame = None
        with _as_damage():
            for step, packet in enumerate(wanted):
                if frame is None or self.track.ticks[packet] < self.track.ticks[frame.pts]:
                    start = int(self.packets.first_packet[packet])
                    decoded, frame = self._decode(start, max(wanted[step:]) + 1), None
                while frame is None or frame.pts != packet:
                    frame = next(decoded, None)
                    if frame is None:
                        raise ValueError(f"packet {packet} gives no frame")
                yield frame

    @functools.cached_property
    def _container(self) -> "InputContainer":
        self._file.seek(0)
        # Naming the format keeps FFmpeg from taking the bytes for a playlist of other files.
        container: InputContainer = import_av().open(self._file, "r", "mp4")
        self._opened.callback(container.close)
        if not container.streams.video or container.streams.video[0].codec_context is None:
            raise ValueError("it has no video of a known codec")
        context = container.streams.video[0].codec_context
        context.thread_count = 1
        context.options = {"max_pixels": str(MOST_PIXELS)}
        return container

    def _read_track(self) -> Track:
        track = listed_track(self._file, self.source.size)
        if track is None:
            track = demuxed_track(self._container, self._container.streams.video[0])
        if not track.is_keyframe.any():
            raise ValueError("it has no keyframe")
        if track.offsets.min() < 0 or (track.offsets + track.sizes).max() > self.source.size:
            raise ValueError("it is cut short")
        return track

    def _read_header(self) -> Header:
        context = self._container.streams.video[0].codec_context
        first = int(self.track.is_keyframe.argmax())
        for frame in self._decode(first, first + 1):
            codec = context.codec.canonical_name
            picture = Picture(codec, frame.height, frame.width, frame.colorspace, frame.color_range)
            return Header(picture, context.extradata or b"", frame.format.name)
        raise ValueError("its first keyframe gives no frame")

    def _decode(self, start: int, stop: int) -> Iterator["VideoFrame"]:
        """A frame's `pts` is its packet's number."""
        context = self._container.streams.video[0].codec_context
        context.flush_buffers()
        for number, data in enumerate(self._read(range(start, stop)), start):
            packet = padded_packet(data)
            packet.pts = number
            yield from context.decode(packet)
        yield from context.decode(None)

    def _read(self, packets: range) -> Iterator[bytes]:
        some = slice(packets.start, packets.stop)
        offsets, sizes = self.track.offsets[some].tolist(), self.track.sizes[some].tolist()
        for offset, size in zip(offsets, sizes, strict=True):
            start = offset - self._block_start
            if start < 0 or start + size > len(self._block):
                ahead = _BLOCK_BYTES if self.source.file.local_path else _REMOTE_BLOCK_BYTES
                length = min(max(size, ahead), self.source.size - offset)
                self._block = self.source.file.read_range(offset, length)
                self._block_start, start = offset, 0
            yield self._block[start : start + size]

    @functools.cached_property
    def _parameters(self) -> ParameterSets:
        return ParameterSets(self.header.picture.codec, self.header.extradata)

    def _stored(self, packets: range) -> Iterator[bytes]:
        is_keyframe = self.track.is_keyframe[packets.start : packets.stop].tolist()
        return map(self._parameters.see_and_store, self._read(packets), is_keyframe)


def _middle(values: np.ndarray) -> float:
    """The median, or 0 of none. `np.median` would import `numpy.ma`, in every worker."""
    if not len(values):
        return 0.0
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (ValueError, import_av().FFmpegError) as error:
        cause = getattr(error, "strerror", error)
        raise ValueError(f"is not a whole MP4 video ({cause}). Restore it") from None


def is_depth(pixel_format: str, facts: Json) -> bool:
    """Early datasets mark depth that is only a picture of 8 bits, which stays a picture."""
    is_deep_grey = pixel_format.startswith("gray1")
    return is_deep_grey or (bool(facts.get("is_depth_map")) and "12" in pixel_format)


def millimetres_by_code(facts: Json) -> np.ndarray:
    """LeRobot stores depth as 12 bits, spread over a range of metres or of their logarithms."""
    near, far = facts.get("depth_min", 0.01), facts.get("depth_max", 10.0)
    shift, is_logarithmic = facts.get("shift", 3.5), facts.get("use_log", True)
    low, high = (math.log(near + shift), math.log(far + shift)) if is_logarithmic else (near, far)
    # In float32, as LeRobot computes it, so that the same codes round the same way.
    metres = np.arange(_DEPTH_CODES, dtype=np.float32) * ((high - low) / (_DEPTH_CODES - 1)) + low
    if is_logarithmic:
        metres = np.exp(metres) - shift
    if far * 1000 > np.iinfo(np.uint16).max:
        raise ValueError(f"has depth up to {far} m, which 16 bits of millimetres cannot hold")
    return np.asarray(np.rint(metres.clip(near, far) * 1000), np.uint16)


def depth_codes(frame: "VideoFrame") -> np.ndarray:
    """The first plane, untouched by any conversion of range."""
    plane = frame.planes[0]
    rows = np.frombuffer(plane, "<u2").reshape(-1, plane.line_size // 2)
    return rows[: frame.height, : frame.width].copy()
