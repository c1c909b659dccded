"""Random access to the members of a shard dataset, verified against their checksums."""

import functools
import operator
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from .cache import ProcessLock
from .checksums import Bytes, checksum, json_checksum
from .errors import DamageError
from .folder import Folder
from .layouts import Layout, plain_size
from .manifest import Manifest, listed_files
from .members import codec_of, decode_batch, decode_member
from .memory import recycled_array
from .shard_index import IndexTable
from .tar import BLOCK, padded

T = TypeVar("T")

_LARGEST_READ = 1 << 23


@dataclass(frozen=True, eq=False)
class Held:
    """Samples that were read ahead. They stay in memory for as long as this object does."""

    indexes: np.ndarray
    runs: np.ndarray
    """For each of the rising `indexes`, the number of the run that holds it."""
    starts: np.ndarray
    ends: np.ndarray
    data: list[memoryview]


class ShardReader:
    def __init__(self, folder: Folder, manifest: Manifest, verify: bool = True) -> None:
        folder.expect(lambda: listed_files(manifest))
        self.folder = folder
        self.manifest = manifest
        self.verify = verify
        self.fields: dict[str, Layout] = manifest["fields"]
        self._shards: list[dict[str, Any]] = manifest["shardlist"]
        self._names = np.array([shard["url"] for shard in self._shards], object)
        self._columns = {member: column for column, member in enumerate(self.fields)}
        self._codecs = {member: codec_of(member) for member in self.fields}
        self._large = {
            member: size
            for member, layout in self.fields.items()
            if self._codecs[member] == "npy" and (size := plain_size(layout)) >= 4096
        }
        self._index = IndexTable(folder, self._shards, len(self.fields))
        self.starts = self._index.starts
        self._held: list[weakref.ref[Held]] = []
        self._lock = ProcessLock()

    def __reduce__(self) -> tuple[type["ShardReader"], tuple[Folder, Manifest, bool]]:
        return ShardReader, (self.folder, self.manifest, self.verify)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def fingerprint(self) -> str:
        return json_checksum([shard["checksum"] for shard in self._shards])

    def keys(self, indexes: np.ndarray) -> list[str]:
        keys = self.folder.trusting(lambda: self._index.rows(indexes, True))[1]["key"].tolist()
        return [key.decode(errors="surrogateescape") for key in keys]

    def read(self, indexes: np.ndarray, members: Sequence[str]) -> dict[str, list[Bytes]]:
        """The verified bytes of these members of these samples."""
        if not members or not len(indexes):
            return {member: [] for member in members}
        return self._checked(indexes, functools.partial(self._read, indexes, members))

    def read_batch(self, indexes: np.ndarray, members: Sequence[str]) -> dict[str, Any]:
        """Each member decoded, and stacked where its layout allows."""
        large = [] if self._holds() else [member for member in members if member in self._large]
        if len(members) > 1 and not self.folder.is_at_hand:  # Then one request takes them all.
            large = []
        batch = {
            member: self._checked(indexes, functools.partial(self._read_arrays, indexes, member))
            for member in large
        }
        found = self.read(indexes, [member for member in members if member not in batch])
        for member in found:
            try:
                batch[member] = decode_batch(
                    self._codecs[member], self.fields[member], found[member]
                )
            except ValueError:
                self._decode_each(indexes, member, found[member])
                raise
        return batch

    def read_values(self, indexes: np.ndarray, members: Sequence[str]) -> dict[str, list[Any]]:
        """Each member of each sample, decoded by itself."""
        found = self.read(indexes, members)
        return {member: self._decode_each(indexes, member, found[member]) for member in members}

    def hold(self, indexes: np.ndarray, members: Sequence[str]) -> Held | None:
        """Read samples ahead, each run of neighbours in one go."""
        if not members or not len(indexes := np.unique(indexes)):
            return None
        shards, rows = self._index.rows(indexes, False)
        columns = [self._columns[member] for member in members]
        offsets = rows["block"][:, columns].astype(np.int64) * BLOCK
        starts, ends = offsets.min(axis=1), (offsets + rows["size"][:, columns]).max(axis=1)
        apart = (np.diff(shards) != 0) | (np.diff(starts // _LARGEST_READ) != 0)
        apart |= (np.diff(indexes) > 1) & (starts[1:] - ends[:-1] > self.folder.gap)
        firsts = np.flatnonzero(np.concatenate([[True], apart]))
        stops = np.append(firsts[1:], len(indexes))
        lengths = ends[stops - 1] - starts[firsts]
        names = self._names[shards[firsts]].tolist()
        runs = self.folder.read_ranges(names, starts[firsts].tolist(), lengths.tolist())
        numbers, data = np.append(0, np.cumsum(apart)), [memoryview(run) for run in runs]
        held = Held(indexes, numbers, starts[firsts], ends[stops - 1], data)
        with self._lock():
            self._held = [*(ref for ref in self._held if ref()), weakref.ref(held)]
        return held

    def damage(self, index: int, member: str, cause: str) -> DamageError:
        path = self.folder.path(self._names[np.searchsorted(self.starts, index, "right") - 1])
        return DamageError(path, f"{member} of sample {self.keys(np.array([index]))[0]} {cause}")

    def _read(
        self, indexes: np.ndarray, members: Sequence[str], shards: np.ndarray, rows: np.ndarray
    ) -> dict[str, list[Bytes]]:
        found = self._read_unverified(indexes, shards, rows, members)
        for member in members if self.verify else ():
            expected = rows["checksum"][:, self._columns[member]].tolist()
            self._compare(indexes, member, list(map(checksum, found[member])), expected)
        return found

    def _read_arrays(
        self, indexes: np.ndarray, member: str, shards: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Large arrays of one shape, straight from the files into their batch."""
        layout, column, size = self.fields[member], self._columns[member], self._large[member]
        lengths = rows["size"][:, column].tolist()
        lead = padded(max(lengths, default=size) - size)
        block = recycled_array((lead + len(indexes) * size,), np.uint8)
        starts = (rows["block"][:, column].astype(np.int64) * BLOCK).tolist()
        names, sums = self._names[shards].tolist(), rows["checksum"][:, column].tolist()
        whole, ends = block.data, range(lead + size, len(block) + 1, size)
        targets = [whole[end - length : end] for end, length in zip(ends, lengths, strict=True)]
        # Going backwards, each header lands where the array before it then overwrites it.
        look = checksum if self.verify else len
        found = self.folder.fill(names[::-1], starts[::-1], targets[::-1], look)[::-1]
        if self.verify:
            self._compare(indexes, member, found, sums)
        return block[lead:].view(layout["dtype"]).reshape(len(indexes), *layout["shape"])

    def _compare(
        self, indexes: np.ndarray, member: str, found: list[int], expected: list[int]
    ) -> None:
        if found != expected:
            self._held = []  # So that a second try reads afresh.
            bad = next(row for row, value in enumerate(found) if value != expected[row])
            raise self.damage(indexes[bad], member, "does not match its checksum")

    def _holds(self) -> list[Held]:
        return [held for ref in self._held if (held := ref())]

    def _read_unverified(
        self, indexes: np.ndarray, shards: np.ndarray, rows: np.ndarray, members: Sequence[str]
    ) -> dict[str, list[Bytes]]:
        names = self._names[shards].tolist()
        starts = rows["block"].astype(np.int64) * BLOCK
        ends = starts + rows["size"]
        found: dict[str, list[Bytes]] = {}
        for group in self._neighbours(members, starts[0].tolist(), ends[0].tolist()):
            columns = [self._columns[member] for member in group]
            first = functools.reduce(np.minimum, (starts[:, column] for column in columns))
            last = functools.reduce(np.maximum, (ends[:, column] for column in columns))
            spans = self._spans(indexes, names, first, last)
            if len(group) == 1:
                found[group[0]] = spans
                continue
            if len(spans[0]) > 4096:  # A small copy costs less than a view.
                spans = [memoryview(span) for span in spans]
            for member, column in zip(group, columns, strict=True):
                low, high = starts[:, column] - first, ends[:, column] - first
                found[member] = _cut(spans, low, high, ends[:, column] - last)
        return found

    def _decode_each(self, indexes: np.ndarray, member: str, found: list[Bytes]) -> list[Any]:
        values = []
        for index, data in zip(indexes, found, strict=True):
            try:
                values.append(decode_member(self._codecs[member], data))
            except ValueError as error:
                raise self.damage(index, member, f"cannot be decoded: {error}") from None
        return values

    def _neighbours(
        self, members: Sequence[str], starts: list[int], ends: list[int]
    ) -> list[list[str]]:
        """The members, grouped so that one read takes each group, judging by one sample."""
        groups: list[list[str]] = []
        end = -self.folder.gap - 1
        for member in sorted(members, key=lambda m: starts[self._columns[m]]):
            if starts[self._columns[member]] - end > self.folder.gap:
                groups.append([])
            groups[-1].append(member)
            end = ends[self._columns[member]]
        return groups

    def _spans(
        self, indexes: np.ndarray, names: list[str], starts: np.ndarray, ends: np.ndarray
    ) -> list[Bytes]:
        if not (holds := self._holds()):
            return [*self.folder.read_ranges(names, starts.tolist(), (ends - starts).tolist())]
        spans: list[Bytes] = [b""] * len(indexes)
        rows = np.arange(len(indexes))
        for held in holds:
            at = held.indexes[:-1].searchsorted(indexes[rows])
            runs = held.runs[at]
            low, high = starts[rows] - held.starts[runs], ends[rows] - held.starts[runs]
            hit = (held.indexes[at] == indexes[rows]) & (low >= 0) & (ends[rows] <= held.ends[runs])
            for row, run, a, b in zip(
                *(each[hit].tolist() for each in (rows, runs, low, high)), strict=True
            ):
                spans[row] = held.data[run][a:b]
            if not len(rows := rows[~hit]):
                return spans
        ranges = [names[row] for row in rows], starts[rows].tolist(), (ends - starts)[rows].tolist()
        for row, span in zip(rows, self.folder.read_ranges(*ranges), strict=True):
            spans[row] = span
        return spans

    def _checked(self, indexes: np.ndarray, read: Callable[[np.ndarray, np.ndarray], T]) -> T:
        """Run a read of these samples' shards and rows. If their index is at fault, say so."""

        def attempt() -> T:
            try:
                return read(*self._index.rows(indexes, False))
            except DamageError:
                self._index.rows(indexes, True)
                raise

        return self.folder.trusting(attempt)


def _cut(
    spans: list[Bytes], starts: np.ndarray, ends: np.ndarray, from_end: np.ndarray
) -> list[Bytes]:
    """Each span's part. One slice serves for all if the parts lie alike."""
    for stops in (ends, from_end) if _alike(starts) else ():
        if _alike(stops):
            stop = int(stops[0]) or (None if stops is from_end else 0)
            return list(map(operator.itemgetter(slice(int(starts[0]), stop)), spans))
    return [span[a:b] for span, a, b in zip(spans, starts.tolist(), ends.tolist(), strict=True)]


def _alike(numbers: np.ndarray) -> bool:
    data = numbers.tobytes()  # For a few hundred, far quicker than any reduction.
    return data[: -numbers.itemsize] == data[numbers.itemsize :]
