"""scripts/bench/run volumes

Random 112^3 crops of an EM stack and of instance labels: one core, warm cache, checksums on.
"""

import functools
import itertools
import os
import shutil
import subprocess
import sys
import time

import harness
import numpy as np
import tensorstore
import zarr

from shardmill.convert import npy2zarr
from shardmill.readers import Loader, VolumeDataset

PATCH, CROPS = (112, 112, 112), 48
ONE_THREAD = {"data_copy_concurrency": {"limit": 1}, "file_io_concurrency": {"limit": 1}}


def our_crops(path, count=240, **options):
    loader = Loader(VolumeDataset(path, PATCH, count, **options), 4, device="numpy")
    return lambda: harness.drain(loader, lambda batch: len(batch["image"]))


def crops_by(read, shape, count=CROPS):
    rng = np.random.default_rng(0)

    def work():
        for start in rng.integers(0, np.subtract(shape, PATCH), (count, 3), endpoint=True).tolist():
            read(
                tuple(slice(first, first + size) for first, size in zip(start, PATCH, strict=True))
            )
        return count

    return work


def open_zarr(path):
    return zarr.open_array(path, mode="r").__getitem__


def open_tensorstore(path):
    spec = {
        "driver": "zarr3",
        "kvstore": {"driver": "file", "path": str(path)},
        "context": ONE_THREAD,
    }
    array = tensorstore.open(spec | {"recheck_cached_metadata": False}).result()
    return lambda where: array[where].read().result()


def best_layouts(folder, volume, compressors):
    """Each peer's quickest chunk size, sharded or not, found by a short trial."""
    paths = []
    for size, sharded in itertools.product((32, 64, 128), (False, True)):
        paths.append(folder / f"{volume.dtype}-{size}{'-sharded' * sharded}")
        shards = (256, 256, 256) if sharded else None
        zarr.create_array(
            paths[-1], data=volume, chunks=(size,) * 3, shards=shards, compressors=compressors
        )
    best = {}
    for name, opener in (("tensorstore", open_tensorstore), ("zarr-python", open_zarr)):
        times = {}
        for path in paths:
            read = opener(path)
            assert np.array_equal(read(np.s_[5:9, 100:140, :]), volume[5:9, 100:140])
            started = time.perf_counter()
            crops_by(read, volume.shape, 12)()
            times[path] = time.perf_counter() - started
        path = min(times, key=times.get)
        best[f"{name}, chunks {path.name.partition('-')[2]}"] = crops_by(opener(path), volume.shape)
    return best


def compare(folder, title, volume, compressors):
    np.save(source := folder / "source.npy", volume)
    npy2zarr(source, store := folder / "ours", patch=PATCH, quiet=True, workers=1)
    sample = VolumeDataset(store, PATCH)[0]
    where = tuple(slice(first, first + 112) for first in sample["position"])
    assert np.array_equal(sample["image"][0], volume[where])
    peers = best_layouts(folder, volume, compressors)
    os.sync()
    memory = {
        "slicing and copying in memory": crops_by(lambda where: volume[where].copy(), volume.shape)
    }
    harness.race(title, "crops", {"shardmill": our_crops(store), **peers, **memory}, rounds=7)
    if compressors:
        npy2zarr(source, folder / "raw", patch=PATCH, codec="none", quiet=True, workers=1)
        cached = our_crops(store, cache="2GB")
        for _ in range(4):
            cached()
        harness.race(f"{title}, cached", "crops", {'shardmill, cache="2GB"': cached, **memory})
        harness.race(
            f"{title}, raw",
            "crops",
            {"shardmill, --codec none": our_crops(folder / "raw"), **memory},
        )
    elif hasattr(os, "posix_fadvise"):
        shutil.copytree(store, cold := folder / "cold")
        os.sync()
        contenders = {"shardmill": lambda: our_crops(cold, CROPS)(), **dict([*peers.items()][:1])}
        harness.race(
            f"{title}, first {CROPS} crops from a cold cache",
            "crops",
            contenders,
            before=lambda: harness.evict(folder),
        )
    return source, VolumeDataset(store, PATCH).volumes[0]["arrays"]["image"]


def converting(folder, source, layout, compressors):
    """zarr-python gets our layout, and gathers no statistics."""
    megabytes, out = source.stat().st_size / 1e6, folder / "converted"

    def ours():
        npy2zarr(source, out, patch=PATCH, quiet=True, workers=1)
        return megabytes

    def theirs(synced):
        codecs = [*(compressors or ()), zarr.codecs.Crc32cCodec()]
        shapes = {name: tuple(layout[name]) for name in ("chunks", "shards")}
        zarr.create_array(out, data=np.load(source, "r"), compressors=codecs, **shapes)
        if synced:
            os.sync()
        return megabytes

    def clear():
        shutil.rmtree(out, ignore_errors=True)
        os.sync()

    contenders = {"shardmill": ours, "zarr-python, then sync": functools.partial(theirs, True)}
    contenders["zarr-python, not synced"] = functools.partial(theirs, False)
    harness.race("Converting it", "MB", contenders, before=clear)


def start_up(name, folder):
    """In a process of its own, imports aside: eight volumes, as a small training set has."""
    import torch
    from monai import data, transforms

    before, started = harness.memory_mb("RssAnon"), time.perf_counter()
    if name == "shardmill":
        loader = Loader(VolumeDataset(f"{folder}/eight", PATCH, 160), 4)
    else:
        load = transforms.Lambdad("image", lambda path: torch.from_numpy(np.load(path)[None]))
        steps = transforms.Compose([load, transforms.RandSpatialCropd("image", PATCH)])
        items = [{"image": f"{folder}/source.npy"}] * 8
        loader = data.DataLoader(
            data.CacheDataset(items, steps, progress=False, copy_cache=False),
            batch_size=4,
            shuffle=True,
        )
    next(iter(loader))
    first, started = time.perf_counter() - started, time.perf_counter()
    rate = sum(len(batch["image"]) for _ in range(160 // len(loader)) for batch in loader) / (
        time.perf_counter() - started
    )
    private = harness.memory_mb("RssAnon") - before
    print(
        f"  {name:20} first batch {first:.2f} s, then {rate:,.0f} crops/s, in {private:.0f} "
        "MB of private memory"
    )


def main():
    harness.use_cores(1)
    zarr.config.set({"threading.max_workers": 1})
    image = np.resize(np.load(harness.public("volumes/em/isbi2012_image.npy")), (256, 512, 512))
    with harness.scratch() as folder:
        converting(folder, *compare(folder, "EM image, uint8 256x512x512", image, None), None)
        npy2zarr([folder / "source.npy"] * 8, folder / "eight", patch=PATCH, quiet=True, workers=1)
        print("\nEight such volumes", flush=True)
        for name in ("shardmill", "MONAI CacheDataset"):
            subprocess.run([sys.executable, __file__, name, folder], check=True)
    labels = np.load(harness.public("volumes/seg/pinky40_512.npz"))["labels"].T
    with harness.scratch() as folder:
        zstd = [zarr.codecs.ZstdCodec(level=3)]
        converting(folder, *compare(folder, "Labels, uint32 512^3, zstd", labels, zstd), zstd)


if __name__ == "__main__":
    start_up(*sys.argv[1:]) if len(sys.argv) == 3 else main()
