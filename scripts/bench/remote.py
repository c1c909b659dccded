"""scripts/bench/run remote [SCALE]

Samples of 100 KB from a server that delays each request by 30 ms. It has one core, and the
contenders another.
"""

import collections
import contextlib
import functools
import os
import shutil
import statistics
import subprocess
import sys
import time

import harness
import litdata
import numpy as np
import peers
import webdataset

from shardmill.formats import ShardWriter
from shardmill.readers import Loader, Remote, ShardDataset

BATCH, BUFFER = 64, 1000


@contextlib.contextmanager
def slow_server(folder):
    command = [sys.executable, harness.SCRIPTS / "bench" / "slow_server.py", folder, "0.03"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def contenders(url, folder):
    """Each opens its dataset anew, and gives batches of arrays and labels."""

    def ours(place, **options):
        return lambda: ((b["x"], b["label"]) for b in Loader(ShardDataset(place), BATCH, **options))

    def wds():
        tars = sorted(f"{url}/data/wds/{path.name}" for path in folder.glob("data/wds/*.tar"))
        samples = webdataset.WebDataset(tars, shardshuffle=len(tars)).shuffle(BUFFER)
        return samples.decode().to_tuple("x.npy", "label.cls").batched(BATCH)

    def lit():
        options = {"cache_dir": str(folder / "cache"), "shuffle": True, "batch_decode": False}
        return litdata.StreamingDataLoader(
            litdata.StreamingDataset("s3://data/lit", **options), batch_size=BATCH
        )

    cached = Remote(f"{url}/data/ours", cache_dir=folder / "cache")
    return {
        "shardmill, buffer shuffle": ours(f"{url}/data/ours", buffer_size=BUFFER),
        "shardmill, buffer shuffle, s3://": ours("s3://data/ours", buffer_size=BUFFER),
        "shardmill, whole shuffle": ours(f"{url}/data/ours"),
        "shardmill, whole shuffle, s3://": ours("s3://data/ours"),
        "shardmill, whole shuffle, filling a cache": ours(cached),
        "webdataset": wds,
        "litdata, s3://": lit,
    }


def main(folder, count):
    arrays = np.random.default_rng(0).integers(0, 256, (1000, 100_000), np.uint8)
    samples = [{"x.npy": arrays[n % 1000], "label.cls": n} for n in range(count)]
    with ShardWriter(folder / "data" / "ours", shard_size="64MB") as writer:
        for sample in samples:
            writer.write(sample)
    peers.write_webdataset(folder / "data" / "wds", samples)
    peers.write_litdata(folder / "data" / "lit", [tuple(sample.values()) for sample in samples])

    def clear():
        shutil.rmtree(folder / "cache", ignore_errors=True)
        os.sync()

    firsts = collections.defaultdict(list)

    def epoch(name):
        started, batches = time.perf_counter(), iter(readers[name]())
        first = next(batches)
        firsts[name].append(time.perf_counter() - started)
        return len(first[1]) + harness.drain(batches, lambda batch: len(batch[1]))

    with slow_server(folder) as url:
        harness.use_cores(1)
        os.environ |= {"AWS_ENDPOINT_URL": url, "no_proxy": "127.0.0.1"}
        # Its quickest downloader has no setting for an endpoint without TLS.
        litdata.streaming.downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = "true"
        readers = contenders(url, folder)
        for batches in readers.values():
            clear()
            seen = [np.array_equal(x, arrays[np.asarray(n) % 1000]) * len(n) for x, n in batches()]
            assert sum(seen) == count, "the contenders gave different data"
        epochs = {name: functools.partial(epoch, name) for name in readers}
        harness.race(
            f"A cold epoch of {count:,} samples, batch {BATCH}", "samples", epochs, 3, clear
        )

        print("\nFrom opening to the first batch")
        for name, times in firsts.items():
            print(f"  {name:44} {statistics.median(times[1:]):.3f} s", flush=True)

        clear()
        places = {
            "shardmill, from its cache": Remote(f"{url}/data/ours", cache_dir=folder / "cache"),
            "shardmill, from the disk": folder / "data" / "ours",
        }
        loaders = {name: Loader(ShardDataset(place), BATCH) for name, place in places.items()}
        epochs = {name: harness.counting(loader) for name, loader in loaders.items()}
        harness.race("A later epoch", "samples", epochs, 15)


if __name__ == "__main__":
    with harness.scratch() as scratch:
        main(scratch, 5000 * harness.SCALE)
