"""scripts/bench/run rays [SCALE]

Frames of 540x960, globally shuffled batches of 6,144 rays: one core, warm cache, checksums on.
"""

import itertools
import json
import subprocess
import sys
import time

import harness
import numpy as np
import synthetic

from shardmill.convert import rays2zarr
from shardmill.readers import Loader, RayDataset

BATCH, STEPS = 6144, 300
LENS = {"k1": 0.08, "k2": -0.1, "p1": 0.001, "p2": -0.001}


def ours(path, **options):
    stream = Loader(RayDataset(path, **options), BATCH, device="numpy").repeat()
    return lambda: harness.drain(itertools.islice(stream, STEPS), lambda batch: len(batch["rgb"]))


def precomputed(path):
    """Every ray expanded beforehand, and the epoch's order too."""
    dataset = RayDataset(path)
    arrays = {
        name: np.empty((len(dataset), len(values)), np.float32)
        for name, values in dataset[0].items()
    }
    for number, frame in enumerate(dataset.whole_frames()):
        for name, values in frame.items():
            arrays[name].reshape(-1, *values.shape)[number] = values
    batch = next(iter(Loader(dataset, BATCH, device="numpy")))
    assert all(
        np.allclose(values[batch["__index__"]], batch[name], atol=1e-6)
        for name, values in arrays.items()
    )
    order = np.random.default_rng(0).permutation(len(dataset))
    batches = itertools.cycle(order[: len(order) // BATCH * BATCH].reshape(-1, BATCH))

    def work():
        for indexes in itertools.islice(batches, STEPS):
            batch = {name: values.take(indexes, 0) for name, values in arrays.items()}
        return STEPS * len(batch["rgb"])

    return work


def start_up(source, path):
    rays2zarr(source, path, workers=1, quiet=True)
    print(f"\nConverting: a peak of {harness.memory_mb():.0f} MB")
    before, started = harness.memory_mb("VmRSS"), time.perf_counter()
    stream = Loader(dataset := RayDataset(path), BATCH, device="numpy").repeat()
    next(stream)
    seconds = time.perf_counter() - started
    harness.drain(itertools.islice(stream, STEPS), len)
    print(
        f"First batch in {seconds:.2f} s; "
        f"{(harness.memory_mb('VmRSS') - before) * 1e6 / len(dataset):.2f} bytes a ray"
    )


def main(folder, count):
    synthetic.ball_capture(source := folder / "ball", count, (540, 960))
    harness.use_cores(1)
    subprocess.run([sys.executable, __file__, source, folder / "plain"], check=True)
    text = (source / "transforms.json").read_text()
    (source / "transforms.json").write_text(json.dumps(json.loads(text) | LENS))
    rays2zarr(source, folder / "distorted", quiet=True)
    contenders = {"NumPy gather from precomputed arrays": precomputed(folder / "plain")}
    for name, options in itertools.product(("plain", "distorted"), ({}, {"keep": "memory"})):
        harness.race(
            f"{count} frames, {name} {options or ''}",
            "rays",
            {"shardmill": ours(folder / name, **options), **contenders},
        )


if __name__ == "__main__":
    with harness.scratch() as scratch:
        start_up(*sys.argv[1:]) if len(sys.argv) == 3 else main(scratch, 100 * harness.SCALE)
