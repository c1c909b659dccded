"""scripts/bench/run episodes [SCALE]

A 60 s log: two 640x480 JPEG cameras at 30 Hz, two 7-joint JointState topics at 500 Hz, zstd chunks.
"""

import functools
import os
import shutil

import harness
import numpy as np
import synthetic
import webdataset
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory

from shardmill.convert import mcap2wds
from shardmill.convert.logs.chunks import read_chunk
from shardmill.convert.logs.records import McapFile
from shardmill.readers import EpisodeDataset, Loader

SECONDS = 60 * harness.SCALE
FIELDS = {
    "left": "/left",
    "right": "/right",
    "state": "/joints:position",
    "action": "/command:position",
}


def ours(source, out, workers=1):
    return mcap2wds(source, out, field=FIELDS, sync="/right", workers=workers, quiet=True).samples


def plain_script(source, out):
    out.mkdir()
    latest, steps = {}, 0
    with source.open("rb") as file, webdataset.TarWriter(str(out / "plain.tar")) as writer:
        reader = make_reader(file, decoder_factories=[DecoderFactory()])
        for _, channel, record, message in reader.iter_decoded_messages():
            latest[channel.topic] = message
            if channel.topic == "/right" and len(latest) == 4:
                sample = {f"{name}.jpg": latest[f"/{name}"].data for name in ("left", "right")}
                sample["state.npy"] = np.array(latest["/joints"].position)
                sample["action.npy"] = np.array(latest["/command"].position)
                writer.write(
                    {
                        "__key__": f"{steps:06d}",
                        "timestamp.npy": np.array(record.log_time),
                        **sample,
                    }
                )
                steps += 1
    return steps


def repacking(source, out):
    """Each chunk read, unpacked and checked once, and as many bytes written, with no decoding."""
    out.mkdir()
    with source.open("rb") as file, (out / "bytes").open("wb") as target:
        for chunk in McapFile(file, recover=False).chunks:
            target.write(read_chunk(file.fileno(), chunk))
    os.sync()
    return 30 * SECONDS


def main(folder):
    rng = np.random.default_rng(0)
    planes = [synthetic.smooth_noise(rng, (480, 640), width) for width in (4, 30, 40)]
    scene = (128 + 9 * planes[0][..., None] + 35 * np.dstack([*planes[1:], planes[2]])).clip(0, 255)
    frames = [synthetic.jpeg(np.roll(scene, 3 * n, 1).astype(np.uint8), 80) for n in range(128)]
    (folder / "logs").mkdir()
    synthetic.arm_log(
        log := folder / "logs" / "0.mcap", rng, SECONDS, frames, ("/left", "/right"), 500
    )
    for number in range(1, 12):
        os.link(log, folder / "logs" / f"{number}.mcap")
    out, data = folder / "out", folder / "data"
    assert ours(log, data) == plain_script(log, out) == 30 * SECONDS
    stock = webdataset.WebDataset([str(out / "plain.tar")], shardshuffle=False).decode()
    for theirs, sample in zip(stock, EpisodeDataset(data, fields=["state"]), strict=True):
        assert np.array_equal(theirs["state.npy"], sample["state"]), (
            "the contenders gave different data"
        )

    def clear():
        shutil.rmtree(out, ignore_errors=True)
        os.sync()

    harness.use_cores(1)
    contenders = {
        "shardmill": lambda: ours(log, out),
        "mcap, its decoder and TarWriter": lambda: plain_script(log, out),
        "limit: unpacking the log, writing and syncing": lambda: repacking(log, out),
    }
    harness.race(
        f"Converting {log.stat().st_size / 1e6:.0f} MB, one core", "steps", contenders, 3, clear
    )

    def reading(window):
        loader = Loader(EpisodeDataset(data, window)[:600], 16, device="numpy")
        return harness.drain(loader, lambda batch: len(batch["step"]))

    windows = {"a 50-step action window": {"action": range(50)}, "no window": None}
    harness.race(
        "Reading, from a fresh start",
        "steps",
        {n: functools.partial(reading, w) for n, w in windows.items()},
        3,
    )
    harness.use_cores(2)
    contenders = {
        f"--workers {n}": functools.partial(ours, folder / "logs", out, n) for n in (2, 1)
    }
    harness.race("Converting twelve such logs, two cores", "steps", contenders, 3, clear)


if __name__ == "__main__":
    with harness.scratch() as scratch:
        main(scratch)
