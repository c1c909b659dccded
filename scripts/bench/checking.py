"""scripts/bench/run checking [SCALE]

`validate` on 2 GB of shards, against only reading them: two cores.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import harness
import numpy as np

from shardmill.formats import ShardWriter, validate

SAMPLES, SIZE = 20_000 * harness.SCALE, 100_000


def read(path):
    block = bytearray(1 << 22)
    with path.open("rb", buffering=0) as file:
        return sum(iter(lambda: file.readinto(block), 0))


def main(folder):
    data = np.random.default_rng(0).bytes(SIZE)
    with ShardWriter(folder) as writer:
        for number in range(SAMPLES):
            writer.write({"x.bin": data, "cls": number})
    harness.use_cores(2)
    assert validate(folder).ok

    def reading():
        with ThreadPoolExecutor(2) as pool:
            return sum(pool.map(read, folder.glob("*.tar"))) / 1e6

    contenders = {
        "shardmill": lambda: validate(folder).bytes / 1e6,
        "limit: reading alone": reading,
    }
    harness.race("Validating, warm cache", "MB", contenders, 3)
    if hasattr(os, "posix_fadvise"):
        harness.race("Validating, cold cache", "MB", contenders, 3, lambda: harness.evict(folder))


if __name__ == "__main__":
    with harness.scratch() as scratch:
        main(scratch)
