"""Making one staged tar of several, or of the beginning of one, without decoding a sample."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..codecs import npy
from ..manifest import ShardEntry
from ..storage.local.writing import FileWriter, write_file
from ..storage.places import Place
from . import tar
from .index import encode_index
from .series import staged_index_name

_COPIED_AT_ONCE = 1 << 23


class StagedTar(NamedTuple):
    """A tar that a `SeriesWriter` has left in a folder."""

    folder: Place
    entry: ShardEntry
    """With fewer `samples` than the tar has, it stands for the first so many."""

    @property
    def samples_size(self) -> int:
        """The bytes that a whole tar adds to a joined one."""
        return self.entry.size - len(tar.END)

    def rows(self) -> np.ndarray:
        """Of its index."""
        index = self.folder / staged_index_name(self.entry.name)
        return npy.decode_array(index.read_bytes())[: self.entry.samples]


def room_for_samples(shard_size: int) -> int:
    return shard_size - len(tar.END)


def join_tars(tars: Sequence[StagedTar], target: Path) -> ShardEntry:
    """Write the tar `target`, whose name ends in .part, and its index. All have the same fields."""
    keys: list[bytes] = []
    members = []
    with FileWriter(target) as joined:
        for staged in tars:
            rows = staged.rows()
            offsets = rows["block"].astype(np.uint64) * tar.BLOCK
            keys += rows["key"].tolist()
            members.append(np.stack([offsets + joined.size, rows["size"], rows["checksum"]], -1))
            end = int(offsets[-1, -1]) + tar.padded(int(rows["size"][-1, -1]))
            _copy_beginning(staged.folder / staged.entry.name, end, joined)
        joined.write(tar.END)
        record = joined.finish()
    index_bytes = encode_index(keys, np.concatenate(members).ravel().tolist())
    index = write_file(target.with_name(staged_index_name(target.name)), index_bytes)
    key_width = max(len(key) for key in keys)
    return ShardEntry(target.name, len(keys), record.size, record.checksum, key_width, index)


def _copy_beginning(file: Place, size: int, to: FileWriter) -> None:
    for start in range(0, size, _COPIED_AT_ONCE):
        data = file.read_range(start, min(_COPIED_AT_ONCE, size - start))
        to.write(data)
