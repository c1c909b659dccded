"""Reading single steps out of clips' videos and archives, at the cost of only their own bytes."""

import functools
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..checksums import Bytes
from ..codecs.archives import unpack_part
from ..codecs.video.decoding import FrameDecoder, FrameRun
from ..codecs.video.packets import CODECS, first_packets
from ..runtime.cache import Cache
from ..shards.held import Held
from ..shards.reader import Parts, ShardReader
from .clips import companions, is_video, table_member, table_rows
from .episodes import EpisodeTable

_MOST_TABLE_BYTES = 1 << 28
_SHARE_WORTH_A_CLIP = 1 / 3  # One large read costs less than several small ones.
_OVERHEAD = 1 << 10  # Of Python's objects around a table.


class _Clip(NamedTuple):
    """Where one member of a clip has each step."""

    table: np.ndarray
    """A row for each packet of a video, or for each file of an archive."""
    rows: np.ndarray
    """For each step, its row."""
    keyframes: np.ndarray
    """For each step, the first row that it depends on."""


class _Wanted(NamedTuple):
    """A step that is asked for. Sorted, these are in the order of decoding."""

    sample: int
    keyframe: int
    row: int
    position: int
    """Among the steps that are asked for."""


class ClipReader:
    """Many threads may read at once. Each has a decoder of its own for each camera."""

    def __init__(self, table: EpisodeTable) -> None:
        self._table = table
        self._clips: Cache[tuple[str, int], _Clip] = Cache(_MOST_TABLE_BYTES)
        self._of_thread = threading.local()

    def frames(
        self, reader: ShardReader, steps: np.ndarray, member: str
    ) -> Iterator[tuple[list[int], np.ndarray]]:
        """Each distinct frame of these steps: its positions among them, and its RGB pixels.

        The pixels are for reading, and their rows may have gaps between them.
        """
        if not len(steps):
            return
        clips, wanted = self._find(reader, steps, member)
        positions: dict[tuple[int, int], list[int]] = {}
        for step in wanted:
            positions.setdefault((step.sample, step.row), []).append(step.position)
        runs = _plan_runs(clips, wanted)
        decoder = self._decoder(member)
        # Only the first run can go on from where the decoder is.
        spans = [decoder.packets_needed(runs[0])]
        spans += [range(run.keyframe, run.frames[-1] + 1) for run in runs[1:]]
        keys = [(run.video, row) for run, span in zip(runs, spans, strict=True) for row in span]
        fetched = dict(zip(keys, _read_rows(reader, member, clips, keys), strict=True))

        def read_packet(sample: int, row: int) -> Bytes:
            if (sample, row) in fetched:
                return fetched[sample, row]
            return _read_rows(reader, member, clips, [(sample, row)])[0]

        for run in runs:
            try:
                for row, pixels in decoder.decode(run, functools.partial(read_packet, run.video)):
                    yield positions[run.video, row], pixels
            except ValueError as error:
                raise reader.damage(run.video, member, f"cannot be decoded: {error}") from None

    def count_packets(self, reader: ShardReader, steps: np.ndarray, member: str) -> int:
        """How many packets `frames` must decode for these steps."""
        runs = _plan_runs(*self._find(reader, steps, member))
        return sum(run.frames[-1] + 1 - run.keyframe for run in runs)

    def rows(self, reader: ShardReader, steps: np.ndarray, member: str) -> np.ndarray:
        """Each step's row of its video's or archive's table. The steps must rise."""
        where = self._table.locate(steps)
        samples, firsts = np.unique(where.sample, return_index=True)
        clips = self._load(reader, set(samples.tolist()), member)
        pairs = zip(samples.tolist(), np.split(where.row, firsts[1:]), strict=True)
        return np.concatenate([clips[n].table[clips[n].rows[own]] for n, own in pairs])

    def files(self, reader: ShardReader, steps: np.ndarray, member: str) -> list[Bytes]:
        """Each step's own file from an archive."""
        clips, wanted = self._find(reader, steps, member)
        keys = [(step.sample, step.row) for step in wanted]
        files = []
        for (sample, row), data in zip(keys, _read_rows(reader, member, clips, keys), strict=True):
            try:
                files.append(unpack_part(data, clips[sample].table["deflated"][row]))
            except ValueError as error:
                raise reader.damage(sample, member, f"cannot be decoded: {error}") from None
        return files

    def hold(self, reader: ShardReader, steps: np.ndarray, members: list[str]) -> list[Held | None]:
        """Read these steps ahead: a clip whole, unless few of its steps are wanted."""
        sample_of_step = self._table.locate(steps).sample
        samples, counts = np.unique(sample_of_step, return_counts=True)
        is_whole = counts >= _SHARE_WORTH_A_CLIP * self._lengths(samples)
        tables = [table for member in members for table in companions(member)]
        held = [reader.hold(samples[is_whole], [*members, *tables])]
        others = steps[np.isin(sample_of_step, samples[~is_whole])]
        for member in members:
            if companions(member) and len(others):
                clips, wanted = self._find(reader, others, member)
                ends = {(each.sample, row) for each in wanted for row in (each.keyframe, each.row)}
                held.append(reader.hold_parts(member, _parts(clips, sorted(ends))))
        return held

    def _lengths(self, samples: np.ndarray) -> np.ndarray:
        return np.asarray(self._table.first_steps(samples + 1) - self._table.first_steps(samples))

    def _decoder(self, member: str) -> FrameDecoder:
        decoders: dict[str, FrameDecoder] = vars(self._of_thread)
        if member not in decoders:
            decoders[member] = FrameDecoder()
        return decoders[member]

    def _find(
        self, reader: ShardReader, steps: np.ndarray, member: str
    ) -> tuple[dict[int, _Clip], list[_Wanted]]:
        where = self._table.locate(steps)
        samples = where.sample.tolist()
        clips = self._load(reader, set(samples), member)
        wanted = []
        for position, (sample, step) in enumerate(zip(samples, where.row.tolist(), strict=True)):
            clip = clips[sample]
            wanted.append(
                _Wanted(sample, clip.keyframes.item(step), clip.rows.item(step), position)
            )
        return clips, wanted

    def _load(self, reader: ShardReader, samples: set[int], member: str) -> dict[int, _Clip]:
        cached = {sample: self._clips.get((member, sample)) for sample in samples}
        clips = {sample: clip for sample, clip in cached.items() if clip is not None}
        absent = np.array(sorted(samples - clips.keys()), np.int64)
        if not len(absent):
            return clips
        found = reader.read_values(absent, companions(member))
        lengths = self._lengths(absent)
        index = _index_video if is_video(member) else _index_archive
        for sample, length, *arrays in zip(absent.tolist(), lengths, *found.values(), strict=True):
            try:
                arrays[-1] = table_rows(member, arrays[-1])
                clip = index(length, *arrays)
            except ValueError:
                clip = None
            if clip is None:
                raise reader.damage(sample, table_member(member), "does not fit the clip's steps")
            clips[sample] = clip
            self._clips.put((member, sample), clip, _OVERHEAD + sum(a.nbytes for a in clip))
        return clips


def _index_video(length: int, frames: np.ndarray, table: np.ndarray) -> _Clip | None:
    """None unless each of `length` steps has a frame that can be decoded."""
    if frames.shape != (length,) or frames.dtype.kind not in "iu":
        return None
    if not table["keyframe"].any() or table["codec"][0] >= len(CODECS):
        return None
    shown = table["frame"]
    order = shown.argsort()
    rows = order[shown[order][:-1].searchsorted(frames)]
    keyframes = first_packets(shown, table["keyframe"])[rows]
    if (shown[rows] != frames).any() or (keyframes < 0).any():
        return None
    return _Clip(table.copy(), rows, keyframes)  # A view would keep a whole batch's bytes alive.


def _index_archive(length: int, table: np.ndarray) -> _Clip | None:
    if len(table) != length:
        return None
    rows = np.arange(length)
    return _Clip(table.copy(), rows, rows)


def _plan_runs(clips: dict[int, _Clip], wanted: list[_Wanted]) -> list[FrameRun]:
    """Frames share a run if the packets that they depend on overlap or adjoin."""
    runs: list[FrameRun] = []
    last_row = -1
    for sample, keyframe, row, _ in sorted(wanted):
        if runs and runs[-1].video == sample and keyframe <= last_row + 1:
            runs[-1].frames.append(row)
            last_row = max(last_row, row)
            continue
        table = clips[sample].table
        codec, matrix, colour_range = (table[key].item(0) for key in ("codec", "matrix", "range"))
        runs.append(
            FrameRun(sample, CODECS[codec], matrix, colour_range, table["frame"], keyframe, [row])
        )
        last_row = row
    return [run._replace(frames=sorted(set(run.frames))) for run in runs]


def _read_rows(
    reader: ShardReader, member: str, clips: dict[int, _Clip], keys: list[tuple[int, int]]
) -> list[Bytes]:
    """The verified bytes of each (sample, row of its table)."""
    return reader.read_parts(member, _parts(clips, keys)) if keys else []


def _parts(clips: dict[int, _Clip], keys: list[tuple[int, int]]) -> Parts:
    dtype = clips[keys[0][0]].table.dtype
    rows = np.array([clips[sample].table.item(row) for sample, row in keys], dtype)
    samples = np.array([sample for sample, _ in keys])
    starts, lengths = rows["offset"].astype(np.int64), rows["size"].astype(np.int64)
    return Parts(samples, starts, lengths, rows["checksum"].copy())
