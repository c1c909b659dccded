"""scripts/bench/run voxels [SCALE]

Shuffled batches of 48 real 32^3 grids of 6 bits: one core, warm cache, checksums on.
"""

import harness
import limits
import numpy as np
import peers
import torch

from shardmill.convert import npy2wds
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
    floats = expand(grids[:2048])
    in_memory = torch.utils.data.DataLoader(floats, BATCH, shuffle=True)
    totals = {
        sum(int((batch > 0).sum()) for batch in batches)
        for batches in ((b["voxels"] for b in bits), (expand(b) for (b,) in wds), map(expand, lit))
    }
    assert len(totals) == 1, "the contenders gave different data"
    harness.race(
        f"float32 batches of {count:,} grids",
        "grids",
        {
            "shardmill": harness.counting(bits),
            "webdataset, plain shifts": lambda: harness.drain(
                wds, lambda b: len(expand_plainly(b[0]))
            ),
            "litdata, plain shifts": lambda: harness.drain(lit, lambda b: len(expand_plainly(b))),
            "webdataset, tuned shifts": lambda: harness.drain(wds, lambda b: len(expand(b[0]))),
            "litdata, tuned shifts": lambda: harness.drain(lit, lambda b: len(expand(b))),
            "float32 in memory, DataLoader": lambda: harness.drain(in_memory, len),
            "limit: filling the batches": limits.filling((BATCH, 6, 32, 32, 32), np.float32),
        },
    )
    harness.race(
        "What a GPU run costs the host",
        "grids",
        {
            'shardmill, output="packed"': harness.counting(packed),
            "shardmill, in batches of 384": harness.counting(Loader(packed.dataset, 8 * BATCH)),
            "litdata, raw ids": lambda: harness.drain(lit, len),
            "limit: reading and checksumming alone": limits.reading(folder / "ours"),
        },
        rounds=15,
    )


if __name__ == "__main__":
    with harness.scratch() as scratch:
        main(scratch, 4096 * harness.SCALE)
