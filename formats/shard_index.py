"""A shard's index: a `.npy` of one fixed-width row a sample, saying where each member lies."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import npy
from .checksums import hex_checksum
from .errors import DamageError
from .folder import Folder
from .manifest import index_name
from .tar import BLOCK


def row_type(fields: int, key_width: int) -> np.dtype:
    """`block` counts the 512-byte blocks before a member's data."""
    columns = [("checksum", "<u8"), ("block", "<u4"), ("size", "<u4")]
    return np.dtype(
        [*((name, kind, (fields,)) for name, kind in columns), ("key", f"S{key_width}")]
    )


def encode_index(keys: Sequence[bytes], members: Sequence[int]) -> bytes:
    """`members` is flat: offset, size and checksum, for each field of each sample."""
    table = np.array(members, np.uint64).reshape(len(keys), -1, 3)
    rows = np.zeros(len(keys), row_type(table.shape[1], max(map(len, keys))))
    rows["key"] = keys
    rows["block"] = table[..., 0] // BLOCK
    rows["size"] = table[..., 1]
    rows["checksum"] = table[..., 2]
    return npy.encode_array(rows)


def load_indexes(folder: Folder, shards: Sequence[dict[str, Any]]) -> list[np.ndarray]:
    """The verified rows of each of these entries of the manifest's `shardlist`."""
    names = [index_name(shard["url"]) for shard in shards]
    files = folder.read_ranges(names, [0] * len(names), [s["index"]["size"] for s in shards])
    found = []
    for shard, name, data in zip(shards, names, files, strict=True):
        if hex_checksum(data) != shard["index"]["checksum"]:
            raise DamageError(folder.path(name), "the index does not match its checksum")
        header = npy.decode_header(data)
        found.append(np.frombuffer(data, header.dtype, offset=header.offset))
    return found
