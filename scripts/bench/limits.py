"""What no reader of these files could beat, as contenders."""

import os
from pathlib import Path

import numpy as np

from shardmill.formats.checksums import checksum
from shardmill.formats.folder import open_folder
from shardmill.formats.manifest import load_manifest
from shardmill.formats.shard_index import load_indexes


def reading(path):
    """One read and one checksum a sample, in random order, with no Python between them."""
    manifest = load_manifest(folder := open_folder(path))
    files, places = [], []
    for shard, rows in zip(
        manifest["shardlist"], load_indexes(folder, manifest["shardlist"]), strict=True
    ):
        files.append(Path(folder.path(shard["url"])).open("rb"))  # noqa: SIM115
        starts = rows["block"].astype(np.int64) * 512
        lengths = starts[:, -1] + rows["size"][:, -1] - starts[:, 0]
        places.append(np.stack([np.full(len(rows), files[-1].fileno()), lengths, starts[:, 0]], 1))
    columns = np.random.default_rng(0).permutation(np.concatenate(places)).T.tolist()
    return lambda: len(files) and len([*map(checksum, map(os.pread, *columns))])


def filling(shape, dtype, batches=40):
    """Writing a constant into as many batches as the loader has in flight, in turn."""
    blocks = [np.ones(shape, dtype) for _ in range(4)]
    return lambda: sum(blocks[n % 4].fill(1) or shape[0] for n in range(batches))
