"""scripts/bench/run checking [SCALE]

`validate` on 2 GB of shards, against only reading and checksumming them: two cores.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import harness
import numpy as np

from shardmill.formats import ShardWriter, validate
from shardmill.formats.checksums import checksum

SAMPLES, SIZE = 20_000 * harness.SCALE, 100_000


def read(path):
    block, total = bytearray(1 << 22), 0
    with path.open("rb", buffering=0) as file:
        while count := file.readinto(block):
            checksum(block)
            total += count
    return total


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
        "limit: reading and checksumming alone": reading,
    }
    harness.race("Validating, warm cache", "MB", contenders, 7)
    if hasattr(os, "posix_fadvise"):
        harness.race("Validating, cold cache", "MB", contenders, 7, lambda: harness.evict(folder))


if __name__ == "__main__":
    with harness.scratch() as scratch:
        main(scratch)
