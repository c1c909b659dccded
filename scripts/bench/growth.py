"""scripts/bench/run growth

Each kind of data converted, and read for an epoch, at one size and at ten times that. Each step
runs in a process of its own, on one core, without torch.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import harness
import numpy as np

from shardmill import convert, readers
from shardmill.formats import ShardWriter


def make_sources(kind, folder, scale):
    import synthetic

    rng = np.random.default_rng(0)
    folder.mkdir()
    if kind == "voxels":
        np.save(
            folder / "grids.npy", np.tile(synthetic.terrain(rng, 64, 32), (64 * scale, 1, 1, 1))
        )
    elif kind == "volumes":
        np.save(folder / "image.npy", rng.integers(0, 256, (512 * scale, 512, 512), np.uint8))
    elif kind == "episodes":
        noise = synthetic.smooth_noise(rng, (480, 640), 3)
        frames = [
            synthetic.jpeg(np.dstack([np.uint8(128 + 25 * np.roll(noise, n))] * 3))
            for n in range(32)
        ]
        synthetic.arm_log(folder / "0.mcap", rng, 30 * scale, frames, ("/camera",), 500)
    elif kind == "segmentation":
        synthetic.street_tree(folder, rng, {"train": 200 * scale})
    elif kind == "rays":
        synthetic.ball_capture(folder, 40 * scale, (540, 960))
    (folder / ".scale").write_text(str(scale))


def write_samples(src, out, **flags):
    with ShardWriter(out) as writer:
        for number in range(50_000 * int((Path(src) / ".scale").read_text())):
            writer.write({"x.npy": np.full(256, number, np.float32), "label.cls": number})


KINDS = {
    "samples": (write_samples, readers.ShardDataset, 256),
    "voxels": (convert.npy2wds, readers.VoxelDataset, 48),
    "volumes": (convert.npy2zarr, lambda p: readers.VolumeDataset(p, (112,) * 3, mode="grid"), 4),
    "episodes": (convert.mcap2wds, readers.EpisodeDataset, 16),
    "segmentation": (convert.cityscapes2wds, readers.SegmentationDataset, 8),
    "rays": (convert.rays2zarr, readers.RayDataset, 6144),
}


def step(kind, action, folder):
    converter, dataset, batch_size = KINDS[kind]

    def work():
        if action == "convert":
            converter(f"{folder}/in", f"{folder}/out", workers=1, quiet=True)
        else:
            harness.drain(readers.Loader(dataset(f"{folder}/out"), batch_size, device="numpy"), len)

    for path in Path(folder).glob("out/**/*") if action == "read" else ():
        if path.is_file():  # Into the page cache.
            with path.open("rb") as file:
                while file.read(1 << 20):
                    pass
    started = time.perf_counter()
    private = harness.peak_growth(work)
    print(json.dumps([time.perf_counter() - started, private]))


def main():
    harness.use_cores(1)
    print(
        "\nSeconds, and the peak of private memory beyond the imports, at 1 and 10 times the size"
    )
    for kind in KINDS:
        found = {"convert": [], "read": []}
        for scale in (1, 10):
            with harness.scratch() as folder:
                make_sources(kind, folder / "in", scale)
                os.sync()
                for action, results in found.items():
                    results += json.loads(
                        subprocess.check_output([sys.executable, __file__, kind, action, folder])
                    )
                size = sum(path.stat().st_size for path in folder.glob("out/**/*")) / 1e9
        for action, (seconds, memory, more_seconds, more_memory) in found.items():
            print(
                f"  {kind:13}{action:8}{seconds:6.2f} s, {more_seconds:6.2f} s "
                f"({more_seconds / seconds:4.1f}x){memory:6.0f} MB, {more_memory:4.0f} MB   of "
                f"{size:.2f} GB",
                flush=True,
            )


step(*sys.argv[1:]) if len(sys.argv) == 4 else main()
