"""scripts/bench/run voxels [GRIDS]

Shuffled batches of 48 real 32^3 grids of 6 bits: one core, warm cache, checksums on.
"""

import functools
import os
import sys

import harness
import numpy as np
import peers
import torch

from shardmill.convert import npy2wds
from shardmill.formats.checksums import checksum
from shardmill.readers import Loader, VoxelDataset

BATCH, SHIFTS = 48, np.arange(6, dtype=np.uint8).reshape(6, 1, 1, 1)


def expand(ids):
    """NumPy shifts at their quickest: in bytes, with one pass over the floats."""
    signs = ((np.asarray(ids)[:, None] >> SHIFTS) & 1).view(np.int8) * np.int8(2) - np.int8(1)
    return torch.from_numpy(signs.astype(np.float32))


def expand_plainly(ids):
    """NumPy shifts as they are usually written, which goes through 64-bit integers."""
    bits = (np.asarray(ids)[:, None] >> np.arange(6).reshape(6, 1, 1, 1)) & 1
    return torch.from_numpy(bits.astype(np.float32) * 2 - 1)


def read_alone(dataset, count):
    tar = min(dataset.glob("*.tar"))
    batch, stored = np.empty((BATCH, 6 * 4096 + 128), np.uint8), tar.stat().st_size // 25600
    rows = [row.data for row in batch]
    with tar.open("rb") as file:
        for n, grid in enumerate((np.random.default_rng(0).permutation(count) % stored).tolist()):
            os.preadv(file.fileno(), [rows[n % BATCH]], grid * 25600 + 512)
            checksum(rows[n % BATCH])
    return count


def main(folder, count):
    terrain = np.load(harness.public("volumes/minecraft/terrain_128x32x32x32.npy"))
    grids = np.resize(terrain, (count, *terrain.shape[1:]))
    np.save(folder / "grids.npy", grids)
    npy2wds(folder / "grids.npy", folder / "ours", quiet=True)
    peers.write_webdataset(folder / "wds", ({"ids.npy": grid} for grid in grids))
    peers.write_litdata(folder / "lit", list(grids))
    harness.use_cores(1)

    bits, packed = (Loader(VoxelDataset(folder / "ours", o), BATCH) for o in ("bits", "packed"))
    wds, lit = (
        peers.webdataset_batches(folder / "wds", BATCH, "ids.npy"),
        peers.litdata_batches(folder / "lit", BATCH),
    )
    before = harness.memory_mb("RssAnon")
    growth = max(harness.memory_mb("RssAnon") for _ in bits) - before
    floats = expand(grids[:2048])
    in_memory = torch.utils.data.DataLoader(floats, BATCH, shuffle=True)
    totals = {
        sum(int((batch > 0).sum()) for batch in batches)
        for batches in ((b["voxels"] for b in bits), (expand(b) for (b,) in wds), map(expand, lit))
    }
    assert len(totals) == 1, "the contenders gave different data"
    block = np.empty((BATCH, 6, 32, 32, 32), np.float32)

    def ours(loader):
        return lambda: harness.drain(loader, lambda batch: len(batch["voxels"]))

    harness.race(
        f"float32 batches of {count:,} grids",
        "grids",
        {
            "shardmill": ours(bits),
            "webdataset, plain shifts": lambda: harness.drain(
                wds, lambda b: len(expand_plainly(b[0]))
            ),
            "litdata, plain shifts": lambda: harness.drain(lit, lambda b: len(expand_plainly(b))),
            "webdataset, tuned shifts": lambda: harness.drain(wds, lambda b: len(expand(b[0]))),
            "litdata, tuned shifts": lambda: harness.drain(lit, lambda b: len(expand(b))),
            "float32 in memory, DataLoader": lambda: harness.drain(in_memory, len),
            "limit: filling one batch again and again": lambda: sum(
                block.fill(1) or BATCH for _ in range(40)
            ),
        },
    )
    harness.race(
        "What a GPU run costs the host",
        "grids",
        {
            'shardmill, output="packed"': ours(packed),
            "litdata, raw ids": lambda: harness.drain(lit, len),
            "limit: reading and checksumming alone": functools.partial(
                read_alone, folder / "ours", count
            ),
        },
    )
    print(f"\nThe loader's private memory over an epoch of float32: {growth:.0f} MB")


if __name__ == "__main__":
    with harness.scratch() as scratch:
        main(scratch, int(sys.argv[1]) if len(sys.argv) > 1 else 4096)
