"""Random access to the members of a shard dataset, verified against their checksums."""

import operator
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from .cache import ProcessLock
from .checksums import Bytes, checksum, json_checksum
from .errors import DamageError
from .folder import Folder
from .layouts import Layout, plain_size
from .manifest import Manifest
from .members import codec_of, decode_batch, decode_member
from .memory import recycled_array
from .shard_index import load_indexes, row_type
from .tar import BLOCK, padded

MOST_INDEX_BYTES = 1 << 30
_LARGEST_GAP = 1 << 14  # Reading past this much is cheaper than another read.
_LARGEST_READ = 1 << 23


class Held:
    """Samples that were read ahead. They stay in memory for as long as this object does."""

    def __init__(self) -> None:
        self.samples: dict[int, tuple[int, memoryview]] = {}


class ShardReader:
    def __init__(self, folder: Folder, manifest: Manifest, verify: bool = True) -> None:
        self.folder = folder
        self.manifest = manifest
        self.verify = verify
        self.fields: dict[str, Layout] = manifest["fields"]
        self._shards: list[dict[str, Any]] = manifest["shardlist"]
        self._names = np.array([shard["url"] for shard in self._shards], object)
        self.starts = np.cumsum([0, *(shard["nsamples"] for shard in self._shards)])
        self._columns = {member: column for column, member in enumerate(self.fields)}
        self._codecs = {member: codec_of(member) for member in self.fields}
        self._large = {
            member: size
            for member, layout in self.fields.items()
            if self._codecs[member] == "npy" and (size := plain_size(layout)) >= 4096
        }
        self._row = row_type(len(self.fields), max(s["key_width"] for s in self._shards))
        # One table for all loaded indexes makes a batch one gather, however many shards it spans.
        self._table = np.empty(0, f"V{self._row.itemsize}")
        self._bases = np.full(len(self._shards), -1)
        self._used = 0
        self._held: list[weakref.ref[Held]] = []
        self._lock = ProcessLock()

    def __reduce__(self) -> tuple[type["ShardReader"], tuple[Folder, Manifest, bool]]:
        return ShardReader, (self.folder, self.manifest, self.verify)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def fingerprint(self) -> str:
        return json_checksum([shard["checksum"] for shard in self._shards])

    def keys(self, indexes: np.ndarray) -> list[str]:
        keys = self._rows(indexes)[1]["key"].tolist()
        return [key.decode(errors="surrogateescape") for key in keys]

    def read(self, indexes: np.ndarray, members: Sequence[str]) -> dict[str, list[Bytes]]:
        """The verified bytes of these members of these samples."""
        if not members or not len(indexes):
            return {member: [] for member in members}
        shards, rows = self._rows(indexes)
        found = self._read_unverified(indexes, shards, rows, members)
        for member in members if self.verify else ():
            expected = rows["checksum"][:, self._columns[member]].tolist()
            if (sums := list(map(checksum, found[member]))) != expected:
                bad = next(i for i, value in enumerate(sums) if value != expected[i])
                raise self.damage(indexes[bad], member, "does not match its checksum")
        return found

    def read_batch(self, indexes: np.ndarray, members: Sequence[str]) -> dict[str, Any]:
        """Each member decoded, and stacked where its layout allows."""
        large = [] if self._holds() else [member for member in members if member in self._large]
        batch = {member: self._read_arrays(indexes, member) for member in large}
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

    def hold(self, indexes: np.ndarray, members: Sequence[str]) -> Held:
        """Read samples ahead, each run of neighbours in one go."""
        held, indexes = Held(), np.unique(indexes)
        if not members or not len(indexes):
            return held
        shards, rows = self._rows(indexes)
        columns = [self._columns[member] for member in members]
        offsets = rows["block"][:, columns].astype(np.int64) * BLOCK
        starts, ends = offsets.min(axis=1), (offsets + rows["size"][:, columns]).max(axis=1)
        apart = (np.diff(shards) != 0) | (np.diff(starts // _LARGEST_READ) != 0)
        apart |= (np.diff(indexes) > 1) & (starts[1:] - ends[:-1] > _LARGEST_GAP)
        firsts = np.flatnonzero(np.concatenate([[True], apart]))
        stops = np.append(firsts[1:], len(indexes))
        lengths = ends[stops - 1] - starts[firsts]
        names = self._names[shards[firsts]].tolist()
        runs = self.folder.read_ranges(names, starts[firsts].tolist(), lengths.tolist())
        for first, stop, data in zip(firsts, stops, runs, strict=True):
            run = int(starts[first]), memoryview(data)
            held.samples.update(dict.fromkeys(indexes[first:stop].tolist(), run))
        with self._lock():
            self._held = [*(ref for ref in self._held if ref()), weakref.ref(held)]
        return held

    def damage(self, index: int, member: str, cause: str) -> DamageError:
        shards, _ = self._rows(one := np.array([index]))
        path = self.folder.path(self._names[shards[0]])
        return DamageError(path, f"{member} of sample {self.keys(one)[0]} {cause}")

    def _read_arrays(self, indexes: np.ndarray, member: str) -> np.ndarray:
        """Large arrays of one shape, straight from the files into their batch."""
        layout, column, size = self.fields[member], self._columns[member], self._large[member]
        shards, rows = self._rows(indexes)
        lengths = rows["size"][:, column].tolist()
        lead = padded(max(lengths, default=size) - size)
        block = recycled_array((lead + len(indexes) * size,), np.uint8)
        starts = (rows["block"][:, column].astype(np.int64) * BLOCK).tolist()
        names, sums = self._names[shards].tolist(), rows["checksum"][:, column].tolist()
        whole, read_into = block.data, self.folder.read_into
        # Going backwards, each header lands where the array before it then overwrites it.
        for row in reversed(range(len(indexes))):
            end = lead + (row + 1) * size
            read_into(names[row], starts[row], data := whole[end - lengths[row] : end])
            if self.verify and checksum(data) != sums[row]:
                raise self.damage(indexes[row], member, "does not match its checksum")
        return block[lead:].view(layout["dtype"]).reshape(len(indexes), *layout["shape"])

    def _holds(self) -> list[dict[int, tuple[int, memoryview]]]:
        return [held.samples for ref in self._held if (held := ref())]

    def _read_unverified(
        self, indexes: np.ndarray, shards: np.ndarray, rows: np.ndarray, members: Sequence[str]
    ) -> dict[str, list[Bytes]]:
        names = self._names[shards].tolist()
        starts = rows["block"].astype(np.int64) * BLOCK
        ends = starts + rows["size"]
        found: dict[str, list[Bytes]] = {}
        for group in self._neighbours(members, starts[0], ends[0]):
            columns = [self._columns[member] for member in group]
            first, last = starts[:, columns].min(axis=1), ends[:, columns].max(axis=1)
            spans = self._spans(indexes, names, first, last)
            if len(group) > 1 and len(spans[0]) > 4096:  # A small copy costs less than a view.
                spans = [memoryview(span) for span in spans]
            for member, column in zip(group, columns, strict=True):
                found[member] = _cut(spans, starts[:, column] - first, ends[:, column] - first)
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
        self, members: Sequence[str], starts: np.ndarray, ends: np.ndarray
    ) -> list[list[str]]:
        """The members, grouped so that one read takes each group, judging by one sample."""
        groups: list[list[str]] = []
        end = -_LARGEST_GAP - 1
        for member in sorted(members, key=lambda m: int(starts[self._columns[m]])):
            if starts[self._columns[member]] - end > _LARGEST_GAP:
                groups.append([])
            groups[-1].append(member)
            end = ends[self._columns[member]]
        return groups

    def _spans(
        self, indexes: np.ndarray, names: list[str], starts: np.ndarray, ends: np.ndarray
    ) -> list[Bytes]:
        ranges = names, starts.tolist(), (ends - starts).tolist()
        if not (holds := self._holds()):
            return [*self.folder.read_ranges(*ranges)]
        spans: list[Bytes] = []
        for index, name, start, length in zip(indexes.tolist(), *ranges, strict=True):
            for samples in holds:
                if (run := samples.get(index)) and 0 <= start - run[0] <= len(run[1]) - length:
                    spans.append(run[1][start - run[0] : start - run[0] + length])
                    break
            else:
                spans.append(self.folder.read_range(name, start, length))
        return spans

    def _rows(self, indexes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shard and the index row of each sample."""
        shards = np.searchsorted(self.starts, indexes, "right") - 1
        within = indexes - self.starts[shards]
        with self._lock():
            bases = self._bases[shards]
            if (loaded := bases >= 0).all():
                rows = self._table.take(bases + within)
            else:
                rows = np.empty(len(indexes), self._table.dtype)
                rows[loaded] = self._table.take((bases + within)[loaded])
                self._load(np.unique(shards[~loaded]).tolist(), shards, within, rows)
        return shards, rows.view(self._row)

    def _load(
        self, absent: list[int], shards: np.ndarray, within: np.ndarray, rows: np.ndarray
    ) -> None:
        """Bring indexes into the table, taking the wanted rows from each as it arrives."""
        if not len(self._table):
            largest = int(np.diff(self.starts).max())
            room = max(min(len(self), MOST_INDEX_BYTES // self._row.itemsize), largest)
            self._table = np.empty(room, self._table.dtype)  # Takes memory only as it fills.
        for first in range(0, len(absent), 32):
            numbers = absent[first : first + 32]
            loaded = load_indexes(self.folder, [self._shards[number] for number in numbers])
            for number, index in zip(numbers, loaded, strict=True):
                index = index.astype(self._row, copy=False).view(self._table.dtype)
                wanted = shards == number
                rows[wanted] = index[within[wanted]]
                if self._used + len(index) > len(self._table):
                    self._bases[:] = -1
                    self._used = 0
                base = self._used
                self._table[base : base + len(index)] = index
                self._used += len(index)
                self._bases[number] = base


def _cut(spans: list[Bytes], starts: np.ndarray, ends: np.ndarray) -> list[Bytes]:
    """Each span's part. One slice serves for all if the parts lie alike."""
    lows, highs = starts.tolist(), ends.tolist()
    if lows.count(lows[0]) == len(lows):
        if highs.count(highs[0]) == len(highs):
            return list(map(operator.itemgetter(slice(lows[0], highs[0])), spans))
        if highs == list(map(len, spans)):
            return list(map(operator.itemgetter(slice(lows[0], None)), spans))
    return [span[low:high] for span, low, high in zip(spans, lows, highs, strict=True)]
