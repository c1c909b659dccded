"""Reading chosen steps of episodes, however they are packed, for the tools that need them."""

import math
from typing import Any

import numpy as np

from ...formats.checksums import Bytes
from ...formats.codecs.npy import decode_array
from ...formats.kinds.clip_reader import ClipReader
from ...formats.kinds.clips import is_archive
from ...formats.kinds.episodes import TIMESTAMP, EpisodeSet, EpisodeTable
from ...formats.layouts import Layout
from ...formats.shards.reader import ShardReader


class StepReader:
    """Steps are numbered through all episodes, and are asked for in rising order."""

    def __init__(self, reader: ShardReader, episodes: EpisodeSet) -> None:
        self.reader = reader
        self.fields = episodes.fields
        self.table = EpisodeTable(episodes)
        self.clips = ClipReader(self.table)

    def layout(self, member: str) -> Layout:
        """Of one step."""
        layout = self.reader.fields[member]
        if layout.items or not self.table.is_packed:
            return layout.items or layout
        return Layout(layout.dtype, layout.shape[1:] if layout.shape else None)

    def shape(self, member: str) -> tuple[int | None, ...]:
        return self.layout(member).shape or ()

    def width(self, field: str) -> int:
        """How many numbers each step has."""
        return math.prod(length or 0 for length in self.shape(self.fields[field].member))

    def seconds(self, steps: np.ndarray) -> np.ndarray:
        """From the start of each one's episode."""
        starts = self.table.start_times[self.table.locate(steps).episode]
        return np.asarray((self.numbers(steps, TIMESTAMP) - starts) / 1e9)

    def numbers(self, steps: np.ndarray, member: str) -> np.ndarray:
        """With a row for each step."""
        if is_archive(member):
            return np.stack(self.values(steps, member))
        where = self.table.locate(steps)
        if not self.table.is_packed:
            return np.asarray(self.reader.read_batch(where.sample, [member])[member])
        samples, positions = np.unique(where.sample, return_inverse=True)
        packs = self.reader.read_values(samples, [member])[member]
        first_rows = np.cumsum([0, *map(len, packs)])
        return np.asarray(np.concatenate(packs)[first_rows[positions] + where.row])

    def rows(self, steps: range, members: list[str]) -> dict[str, np.ndarray]:
        """Quicker than `numbers`, for steps that follow each other. Each step's row is flat."""
        ends = self.table.locate(np.array([steps[0], steps[-1]]))
        found = self.reader.read_batch(np.arange(ends.sample[0], ends.sample[1] + 1), members)
        if self.table.is_packed:
            rows = slice(ends.row[0], ends.row[0] + len(steps))
            found = {member: np.concatenate(found[member])[rows] for member in members}
        return {member: np.reshape(found[member], (len(steps), -1)) for member in members}

    def values(self, steps: np.ndarray, member: str) -> list[Any]:
        """Texts, or arrays of any shape."""
        if is_archive(member):
            return [decode_array(file) for file in self.files(steps, member)]
        where = self.table.locate(steps)
        samples, positions = np.unique(where.sample, return_inverse=True)
        found = self.reader.read_values(samples, [member])[member]
        if not self.table.is_packed:
            return [found[position] for position in positions]
        return [found[position][row] for position, row in zip(positions, where.row, strict=True)]

    def files(self, steps: np.ndarray, member: str) -> list[Bytes]:
        """Of a field that has a file for each step."""
        if is_archive(member):
            return self.clips.files(self.reader, steps, member)
        return self.reader.read(self.table.locate(steps).sample, [member])[member]
