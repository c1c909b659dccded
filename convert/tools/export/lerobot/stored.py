"""Reading the steps of an episode dataset in order, however they are stored."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .....formats.checksums import Bytes
from .....formats.codecs import images, jpeg
from .....formats.codecs.parts import Box
from .....formats.codecs.video.mp4 import cut_parts
from .....formats.errors import FileError, UsageError
from .....formats.kinds.clips import frames_member, is_video, table_member, table_rows
from .....formats.kinds.episodes import EpisodeSchema
from .....formats.manifest import READERS
from .....formats.shards.reader import Parts, ShardReader
from .....formats.storage.manifests import load_manifest
from .....formats.storage.opening import open_folder
from .....formats.storage.places import Location
from ...steps import StepReader

_FRAMES_AT_ONCE = 16


class Run(NamedTuple):
    """The steps of an episode from one break to the next. Steps count through all episodes."""

    number: int
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start

    @property
    def steps(self) -> np.ndarray:
        return np.arange(self.start, self.stop)


class Clip(NamedTuple):
    """What some steps take of one stored video."""

    sample: int
    table: np.ndarray
    """Of all its packets."""
    packets: np.ndarray
    """The one that each step shows."""


class StoredEpisodes(StepReader):
    """It also gives a video's own packets, and a long run's frames a few at a time."""

    def __init__(self, location: Location) -> None:
        folder = open_folder(location)
        self.root = folder.root
        self.manifest = load_manifest(folder)
        if self.manifest.kind != "episodes":
            raise UsageError(
                f"{folder.root}: LeRobot holds episodes, and this dataset is for "
                f"{READERS[self.manifest.kind]}. Export one that mcap2wds or lerobot2wds has made."
            )
        self.episodes = self.manifest.parse(EpisodeSchema).episodes
        super().__init__(ShardReader(folder, self.manifest), self.episodes)

    def runs(self) -> list[Run]:
        firsts = zip(self.table.starts.tolist(), self.table.entries, strict=False)
        breaks = [first + step for first, entry in firsts for step in entry.breaks]
        bounds = sorted({*self.table.starts.tolist(), *breaks})
        return [Run(number, *pair) for number, pair in enumerate(itertools.pairwise(bounds))]

    def name_of(self, step: int) -> str:
        where = self.table.locate(np.array([step]))
        episode = int(where.episode[0])
        return f"step {where.step[0]} of episode {episode} ({self.table.entries[episode].source})"

    def stored_clips(self, member: str, steps: np.ndarray) -> Iterator[Clip]:
        tables = self._packed(table_member(member), steps)
        taken = self._packed(frames_member(member), steps)
        for (sample, stored, rows), (_, frames, _) in zip(tables, taken, strict=True):
            table = table_rows(member, stored)
            order = np.argsort(table["frame"])
            yield Clip(sample, table, order[np.searchsorted(table["frame"][order], frames[rows])])

    def packets(self, member: str, sample: int, table: np.ndarray) -> list[memoryview]:
        """Of a clip, or of some rows of its table."""
        (file,) = self.reader.read(np.array([sample]), [member])[member]
        return cut_parts(file, table)

    def parts(self, member: str, sample: int, rows: np.ndarray) -> list[Bytes]:
        """As `packets`, reading no other bytes."""
        starts, lengths = (rows[name].astype(np.int64) for name in ("offset", "size"))
        checksums = np.ascontiguousarray(rows["checksum"])
        wanted = Parts(np.full(len(rows), sample), starts, lengths, checksums)
        return self.reader.read_parts(member, wanted)

    def frames(self, member: str, steps: np.ndarray) -> Iterator[np.ndarray]:
        """Each step's RGB pixels."""
        for some in in_batches(steps, _FRAMES_AT_ONCE):
            if is_video(member):
                yield from self._video_frames(member, some)
                continue
            try:
                yield from map(_rgb, self.files(some, member))
            except ValueError as error:
                near = self.name_of(int(some[0]))
                raise FileError(
                    self.root, f"{member} cannot be decoded after {near}: {error}."
                ) from None

    def _video_frames(self, member: str, steps: np.ndarray) -> list[np.ndarray]:
        found: dict[int, np.ndarray] = {}
        for positions, pixels in self.clips.frames(self.reader, steps, member):
            found |= dict.fromkeys(positions, pixels)
        return [found[position] for position in range(len(steps))]

    def _packed(self, member: str, steps: np.ndarray) -> Iterator[tuple[int, Any, np.ndarray]]:
        """Each sample that has any of the steps, its value, and their rows."""
        where = self.table.locate(steps)
        samples, firsts = np.unique(where.sample, return_index=True)
        values = self.reader.read_values(samples, [member])[member]
        return zip(samples.tolist(), values, np.split(where.row, firsts[1:]), strict=True)


class Dataset(NamedTuple):
    """What a task gets in place of the open dataset, whose manifest may be large."""

    location: Location
    checksum: str

    def open(self) -> StoredEpisodes:
        """Once in each process."""
        key = (str(self.location), self.checksum)
        if key not in _opened:
            stored = StoredEpisodes(self.location)
            if stored.manifest.checksum != self.checksum:
                raise FileError(stored.root, "the dataset has changed meanwhile. Export it again.")
            _opened[key] = stored
        return _opened[key]

    def close(self) -> None:
        _opened.pop((str(self.location), self.checksum), None)


_opened: dict[tuple[str, str], StoredEpisodes] = {}


def in_batches(values: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (values[start : start + size] for start in range(0, len(values), size))


def _rgb(file: Bytes) -> np.ndarray:
    header = jpeg.read_header(file)
    if header is None:
        return images.to_rgb(file)
    return jpeg.decode_jpeg_crop(file, header, Box(0, 0, *header.size), header.size).pixels
