"""Joining a run's clips into one video with a frame for each step, without decoding them.

Clips that were cut between keyframes share some packets, which the video must have only once.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .....formats.codecs.video.bitstream import ParameterSets
from .....formats.codecs.video.mp4 import play_mp4, write_mp4
from .....formats.codecs.video.packets import CODECS, Packet, Picture, Video, first_packets
from .features import Column
from .stored import Clip, Run, StoredEpisodes

_BT601_MATRICES = (2, 5, 6)  # The first is "not stated".
_FULL_RANGE = 2


class Joined(NamedTuple):
    """Each array but `taken` has an item for each packet, in the order of decoding."""

    samples: np.ndarray
    table: np.ndarray
    """The packet's row in that sample's table, but with its `frame` in the joined video."""
    taken: np.ndarray
    """The packet that each step shows."""


class Footage(NamedTuple):
    """The video of one camera in one run, whether copied or encoded."""

    picture: Picture
    pixel_format: str
    parameters: tuple[bytes, ...]
    """Its first parameter sets. Only videos with the same ones share a file."""
    frames: int
    size: int
    lead: int = 0
    """The frames before the first step's, which that one depends on."""
    delay: int = 0
    """As `Timing` has it."""


def survey_copy(stored: StoredEpisodes, camera: Column, run: Run) -> Footage | str:
    """What copying would give, or else why it would not give each step its frame."""
    samples, table, taken = join_clips(stored, camera, run)
    if len(np.unique(table[["codec", "matrix", "range"]])) > 1:
        return "its codec or colours change within an episode"
    advances = np.diff(table["frame"][taken])
    if (advances != 1).any():
        return "steps repeat or skip frames"
    own_keyframe = np.maximum.accumulate(np.arange(len(table)) * table["keyframe"])
    if (table["frame"] < table["frame"][own_keyframe]).any():
        # torchcodec 0.10 seeks to such a frame's own keyframe, and then gives the wrong one.
        return "LeRobot's decoder seeks wrongly in open groups of pictures"

    number, matrix, colour_range = table[["codec", "matrix", "range"]][0].tolist()
    codec = CODECS[number]
    picture = Picture(codec.name, camera.shape[0], camera.shape[1], matrix, colour_range)
    first = bytes(stored.parts(camera.member, int(samples[0]), table[:1])[0])
    (frame,) = play_mp4(write_mp4(Video(picture, [Packet(first, 0, True)]), 1).file)
    if _colours(frame.colorspace, frame.color_range) != _colours(matrix, colour_range):
        return "its packets do not state their colours"
    parameters = ParameterSets(codec.name, codec.extradata)
    parameters.see(first)
    return Footage(
        picture,
        frame.format.name,
        parameters.current,
        frames=len(table),
        size=int(table["size"].sum()),
        lead=int(table["frame"][taken[0]]),
        delay=int((np.arange(len(table)) - table["frame"]).max()),
    )


def _colours(matrix: int, colour_range: int) -> tuple[int, bool]:
    return _BT601_MATRICES[0] if matrix in _BT601_MATRICES else matrix, colour_range == _FULL_RANGE


def join_clips(stored: StoredEpisodes, camera: Column, run: Run) -> Joined:
    """From the keyframe that the first step needs to the last packet that any step does."""
    samples: list[np.ndarray] = []
    tables: list[np.ndarray] = []
    taken: list[np.ndarray] = []
    before = 0  # The packets of all but the last of `tables`.
    for clip in stored.stored_clips(camera.member, run.steps):
        table = clip.table.copy()
        if tables:
            last = tables[-1]
            shared = _first_shared(last, clip, int(last["frame"][taken[-1][-1] - before]))
            if shared is None:
                table["frame"] += last["frame"].max() + 1 - table["frame"].min()
                shared = len(last)
            elif shared + len(table) <= len(last):  # It has no packet of its own.
                taken.append(before + shared + clip.packets)
                continue
            else:
                table["frame"] += last["frame"][shared]
            tables[-1], samples[-1] = last[:shared], samples[-1][:shared]
            before += shared
        tables.append(table)
        samples.append(np.full(len(table), clip.sample))
        taken.append(before + clip.packets)

    table, packets = np.concatenate(tables), np.concatenate(taken)
    start = max(int(first_packets(table["frame"], table["keyframe"])[packets].min()), 0)
    kept = slice(start, int(packets.max()) + 1)
    table = table[kept]
    table["frame"] = np.argsort(np.argsort(table["frame"], kind="stable"))
    return Joined(np.concatenate(samples)[kept], table, packets - start)


def _first_shared(last: np.ndarray, clip: Clip, last_shown: int) -> int | None:
    """Where the clip's first packet lies in the table of the one before, if it does."""
    frames, checksums = clip.table["frame"], clip.table["checksum"]
    has_no_lead = frames[clip.packets[0]] == 0 and frames.min() == 0
    if has_no_lead and last_shown == last["frame"].max():
        return None  # Equal packets are then those of a still picture.
    for start in np.flatnonzero(last["checksum"] == checksums[0])[::-1].tolist():
        count = min(len(last) - start, len(checksums))
        if np.array_equal(last["checksum"][start : start + count], checksums[:count]):
            return int(start)
    return None


def copied_packets(stored: StoredEpisodes, camera: Column, joined: Joined) -> Iterator[Packet]:
    samples, firsts = np.unique(joined.samples, return_index=True)
    for sample, table in zip(samples.tolist(), np.split(joined.table, firsts[1:]), strict=True):
        rows = table[["frame", "keyframe"]].tolist()
        for data, row in zip(stored.packets(camera.member, sample, table), rows, strict=True):
            yield Packet(bytes(data), *row)
