"""scripts/bench/run scale

One of 1,024 ranks opens 100,000 shards of 10,000 samples each. The shards are all the same file,
so this measures the manifest, the indexes and the order, and not the disk.
"""

import itertools
import subprocess
import sys
import time

import harness

from shardmill.readers import Loader, ShardDataset

SHUFFLES = {"whole": {}, "buffer": {"buffer_size": 1 << 20, "lanes": 1024}}


def one_rank(path, shuffle):
    started = time.perf_counter()
    where = {"rank": 1023, "world_size": 1024, "start_at": 5 * 10**8}
    batches = iter(Loader(ShardDataset(path), 256, device="numpy", **where, **SHUFFLES[shuffle]))
    opened = time.perf_counter()
    next(batches)
    first = time.perf_counter()
    rate = harness.counting(itertools.islice(batches, 1000))() / (time.perf_counter() - first)
    print(
        f"  {shuffle} shuffle: open {opened - started:.2f} s, first batch {first - opened:.2f} s, "
        f"then {rate:,.0f} samples/s; peak {harness.memory_mb():.0f} MB"
    )


def main(folder):
    import synthetic

    synthetic.huge_dataset(folder / "d", 100_000, 10_000)
    print("\n10^9 samples in 100,000 shards, resumed half way on one of 1,024 ranks", flush=True)
    harness.use_cores(1)
    for shuffle in SHUFFLES:
        subprocess.run([sys.executable, __file__, folder / "d", shuffle], check=True)


if len(sys.argv) == 3:
    one_rank(*sys.argv[1:])
else:
    with harness.scratch() as scratch:
        main(scratch)
