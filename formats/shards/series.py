"""Samples written into a series of staged tars, and such series joined into one dataset."""

import bisect
import re
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from ..checksums import Bytes, checksum, json_checksum
from ..codecs import npy
from ..codecs.members import MOST_BYTES, check_member_names, codec_of, encode_member
from ..errors import ShardmillError, listing
from ..layouts import Layout, describe_layout, merge_layouts
from ..manifest import Manifest, ShardEntry
from ..records import Record, to_json
from ..storage.local.writing import FileWriter, write_file
from ..storage.places import Place
from ..storage.staging import StagedDataset
from . import tar
from .index import encode_index

_KEY = re.compile(r"[A-Za-z0-9_-]+")
_PADDINGS = [bytes(size) for size in range(tar.BLOCK)]
_JOINED_BYTES = 1 << 19  # So many are still in the processor's cache when they are written.


class Series(Record, frozen=True):
    """What a `SeriesWriter` wrote. Until `join_series`, each shard has its staged file's name."""

    fields: dict[str, Layout]
    shards: list[ShardEntry]


class Column(NamedTuple):
    """One field of several samples, all of one layout."""

    first: Any
    """The first sample's value."""
    members: Sequence[Bytes]

    @classmethod
    def of(cls, values: Any) -> "Column":
        """From the rows of an array, from texts, or from files that the caller has checked."""
        if isinstance(values, np.ndarray):
            return cls(values[0], npy.encode_rows(values))
        if isinstance(values[0], str):
            return cls(values[0], [text.encode() for text in values])
        return cls(values[0], values)


def stored_size(member_sizes: Iterable[int]) -> int:
    """The bytes that a sample takes in a tar."""
    return sum(tar.BLOCK + tar.padded(size) for size in member_sizes)


def staged_index_name(tar_name: str) -> str:
    """The index of a staged tar lies beside it, under this name."""
    return f"{tar_name.removesuffix('.part')}.index"


class SeriesWriter:
    """Writes tars of up to `shard_size` bytes, with their indexes, into a staging folder."""

    def __init__(
        self,
        folder: Path,
        shard_size: int,
        like: dict[str, Layout] | None = None,
        finished: Callable[[list[Path]], None] | None = None,
    ) -> None:
        """`like` is the fields of a dataset to append to. `finished` gets each shard's files."""
        self._folder = folder
        self._like = like
        self._finished = finished
        self._shard_size = shard_size
        self._codecs = {member: codec_of(member) for member in like or ()}
        self._fields: dict[str, Layout] = {}
        self._shards: list[ShardEntry] = []
        self._file: FileWriter | None = None
        self._keys: list[bytes] = []
        self._members = array("Q")
        """The offset, size and checksum of each member of the open tar."""

    @property
    def fields(self) -> dict[str, Layout]:
        """The layouts of the samples so far."""
        return self._fields

    def write(self, key: str, values: Mapping[str, Any]) -> None:
        """Raises ValueError, having written nothing, if the sample breaks a rule."""
        if not isinstance(key, str) or not _KEY.fullmatch(key):
            raise ValueError("a key must be a string of A-Z, a-z, 0-9, '_' and '-', with no dot")
        codecs = self._codecs or self._first_codecs(values)
        if values.keys() != codecs.keys():
            raise ValueError(
                f"it has the fields {listing(values)}, but earlier samples have {listing(codecs)}"
            )
        encoded: list[tuple[bytes, Bytes]] = []
        layouts = {}
        for member, codec in codecs.items():
            name = f"{key}.{member}".encode()
            try:
                data, layouts[member] = encode_member(codec, values[member])
            except ValueError as error:
                raise ValueError(f"field {member}: {error}") from None
            if len(name) > tar.LONGEST_NAME:
                raise ValueError(f"the name {name.decode()} is over {tar.LONGEST_NAME} bytes long")
            if len(data) > MOST_BYTES:
                raise ValueError(f"field {member} has {len(data):,} bytes, over the limit of 4 GiB")
            encoded.append((name, data))
        if layouts != self._fields:
            misfit = _misfit(self._like, layouts) if self._like else None
            if misfit:
                raise ValueError(misfit)
            self._fields = merge_fields(self._fields or layouts, layouts)
        self._codecs = codecs
        self._append(key, encoded)

    def write_many(self, keys: Sequence[str], columns: Mapping[str, Column]) -> None:
        """As `write` for each sample, with the same bytes. Only the first one's values are checked.

        So all must have its layouts, and the keys must be as valid as its key.
        """
        longest = f"{max(keys, key=len)}.{max(columns, key=len)}"
        self.write(keys[0], {member: column.first for member, column in columns.items()})
        if len(longest) > tar.LONGEST_NAME:
            raise ValueError(f"the name {longest} is over {tar.LONGEST_NAME} bytes long")
        if len(keys) > 1:
            rest = [columns[member].members[1:] for member in self._codecs]
            members = [data for sample in zip(*rest, strict=True) for data in sample]
            self._append_many([key.encode() for key in keys[1:]], members)

    def finish(self) -> Series:
        self._end_shard()
        return Series(self._fields, self._shards)

    def abandon(self) -> None:
        if self._file:
            self._file.abandon()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.abandon()

    @staticmethod
    def _first_codecs(values: Mapping[str, Any]) -> dict[str, str]:
        if not values:
            raise ValueError("a sample needs at least one field")
        check_member_names(values)
        return {member: codec_of(member) for member in values}

    def _append(self, key: str, encoded: list[tuple[bytes, Bytes]]) -> None:
        file = self._file_for(stored_size(len(data) for _, data in encoded))
        for name, data in encoded:
            self._members.extend((file.size + tar.BLOCK, len(data), checksum(data)))
            file.write(tar.member_header(name, len(data)))
            file.write(data)
            file.write(_PADDINGS[-len(data) % tar.BLOCK])
        self._keys.append(key.encode())

    def _append_many(self, keys: list[bytes], members: list[Bytes]) -> None:
        """`members` has the fields of each sample in turn."""
        width = len(self._codecs)
        suffixes = np.array([f".{member}".encode() for member in self._codecs])
        names = np.strings.add(np.array(keys)[:, None], suffixes).ravel()
        sizes = np.fromiter(map(len, members), np.int64, len(members))
        paddings = -sizes % tar.BLOCK
        # Each member is three pieces: its header, its data and its padding.
        pieces: list[Bytes] = [b""] * (3 * len(members))
        pieces[0::3] = tar.member_headers(names, sizes)
        pieces[1::3] = members
        pieces[2::3] = [_PADDINGS[size] for size in paddings.tolist()]

        ends = np.cumsum(tar.BLOCK + sizes + paddings)
        table = np.empty((len(members), 3), np.uint64)
        table[:, 0], table[:, 1] = ends - paddings - sizes, sizes
        table[:, 2] = np.fromiter(map(checksum, members), np.uint64, len(members))
        # The samples go out in runs, each as long as its tar has room for.
        starts = [0, *ends[width - 1 :: width].tolist()]
        first = 0
        while first < len(keys):
            file = self._file_for(starts[first + 1] - starts[first])
            room = min(self._shard_size - len(tar.END) - file.size, _JOINED_BYTES)
            end = max(bisect.bisect_right(starts, starts[first] + room) - 1, first + 1)
            rows = table[first * width : end * width]
            rows[:, 0] = rows[:, 0] - starts[first] + file.size
            file.write(b"".join(pieces[3 * first * width : 3 * end * width]))
            self._members.frombytes(rows.tobytes())
            self._keys += keys[first:end]
            first = end

    def _file_for(self, size: int) -> FileWriter:
        """The tar that a sample of this stored size goes into."""
        if self._file and self._file.size + size + len(tar.END) > self._shard_size:
            self._end_shard()
        if self._file is None:
            self._file = FileWriter(self._folder / f"{len(self._shards)}.part")
        return self._file

    def _end_shard(self) -> None:
        if self._file is None:
            return
        self._file.write(tar.END)
        record = self._file.finish()
        name = f"{len(self._shards)}.part"
        index_name = staged_index_name(name)
        index = write_file(self._folder / index_name, encode_index(self._keys, self._members))
        key_width = max(map(len, self._keys))
        self._shards.append(
            ShardEntry(name, len(self._keys), record.size, record.checksum, key_width, index)
        )
        self._file, self._keys, self._members = None, [], array("Q")
        if self._finished:
            self._finished([self._folder / name, self._folder / index_name])


def merge_fields(a: dict[str, Layout], b: dict[str, Layout]) -> dict[str, Layout]:
    if list(a) != list(b):
        raise ShardmillError(
            f"Some samples have the fields {listing(a)}, and others {listing(b)}. "
            "Convert the two kinds of source into separate datasets."
        )
    return {member: merge_layouts(a[member], b[member], codec_of(member) == "json") for member in a}


def appended_fields(old: dict[str, Layout], new: dict[str, Layout]) -> dict[str, Layout]:
    """The fields after an append, which must not change what a batch looks like."""
    if list(old) != list(new):
        raise ShardmillError(
            f"The new samples have the fields {listing(new)}, but the dataset has {listing(old)}. "
            "Give the same fields in the same order, or make a separate dataset."
        )
    misfit = _misfit(old, new)
    if misfit:
        raise ShardmillError(f"The new samples' {misfit}.")
    return merge_fields(old, new)


def _misfit(old: dict[str, Layout], new: dict[str, Layout]) -> str | None:
    for member, merged in merge_fields(old, new).items():
        if merged != old[member] and describe_layout(merged) != describe_layout(old[member]):
            return (
                f"{member} is {describe_layout(new[member]) or 'of no one type'}, but the "
                f"dataset's is {describe_layout(old[member])}. Make it the same, or make a "
                "separate dataset"
            )
    return None


def join_series(
    manifest: Manifest, staged: Iterable[tuple[Place, Series]], old: Manifest | None = None
) -> StagedDataset:
    """Name the shards and enter them in the manifest, after those of the `old` one."""
    fields: dict[str, Layout] = {}
    new: list[tuple[Place, ShardEntry]] = []
    for folder, series in staged:
        if series.shards:
            fields = merge_fields(fields or series.fields, series.fields)
            new += [(folder / shard.name, shard) for shard in series.shards]
    if old:
        fields = appended_fields(old.fields, fields or old.fields)
    tag = _tag_of([shard for _, shard in new])
    shards = list(old.shards) if old else []
    files: dict[str, Place] = {}
    for file, shard in new:
        named = replace(shard, name=f"shard-{len(shards):06d}-{tag}.tar")
        shards.append(named)
        files[named.name] = file
        files[named.index_name] = file.parent / staged_index_name(file.name)
    return StagedDataset(replace(manifest, fields=fields, shards=shards), files)


def _tag_of(shards: list[ShardEntry]) -> str:
    """It is hashed from all that the manifest says of the shards, but for their names."""
    described = to_json(shards)
    for shard in described:
        del shard["url"]
    return json_checksum(described)[:10]
