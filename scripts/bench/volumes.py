"""scripts/bench/run volumes [SCALE]

Random 112^3 crops of an EM stack and of instance labels: one core, warm cache, checksums on.
"""

import itertools
import os
import shutil
import subprocess
import sys
import time

import harness
import numpy as np
import peers
import tensorstore
import zarr
from crops import CROPS, PATCH, best_layout, crops_by

from shardmill.convert import npy2zarr
from shardmill.formats.folder import open_folder
from shardmill.formats.manifest import load_manifest
from shardmill.formats.store_reader import Store
from shardmill.formats.zarr_array import encode_chunk, grid_of, zstd
from shardmill.readers import Loader, VolumeDataset

ONE_THREAD = {"data_copy_concurrency": {"limit": 1}, "file_io_concurrency": {"limit": 1}}


def our_crops(path, count=240, **options):
    loader = Loader(VolumeDataset(path, PATCH, count, **options), 4, device="numpy")
    return lambda: harness.drain(loader, lambda batch: len(batch["image"]))


def open_tensorstore(path):
    spec = {
        "driver": "zarr3",
        "kvstore": {"driver": "file", "path": str(path)},
        "context": ONE_THREAD,
    }
    array = tensorstore.open(spec | {"recheck_cached_metadata": False}).result()
    return lambda where: array[where].read().result()


def best_peers(folder, source, compressors):
    """Each at its quickest chunk size, sharded or not."""
    paths, volume = [], np.load(source, "r")
    for size, sharded in itertools.product((32, 64, 128), (False, True)):
        paths.append(folder / f"{size}{' sharded' * sharded}")
        shards = (256, 256, 256) if sharded else None
        zarr.create_array(
            paths[-1], data=volume, chunks=(size,) * 3, shards=shards, compressors=compressors
        )
    best, work = best_layout(open_tensorstore, paths, volume)
    return {f"tensorstore, chunks {best}": work} | peers.rival(
        "newest", "zarr_crops", source, paths
    )


def decompressing(store, source):
    """The chunks that crops touch, from memory, and a copy of each crop."""
    manifest = load_manifest(folder := open_folder(store))
    array = Store(folder, manifest).array(manifest["volumes"][0]["arrays"]["image"])
    chunks, grid = array.spec.chunks, grid_of(array.shape, array.spec.chunks)
    stored = np.empty(grid, object)
    for cell in np.ndindex(grid):
        start, chunk = np.multiply(cell, chunks), np.zeros(chunks, array.dtype)
        values = array.read(start.tolist(), np.minimum(chunks, array.shape - start).tolist())
        chunk[tuple(map(slice, values.shape))] = values
        stored[cell] = encode_chunk("zstd", chunk)

    volume = np.load(source)

    def read(where):
        volume[where].copy()
        touched = tuple(
            slice(s.start // n, -(-s.stop // n)) for s, n in zip(where, chunks, strict=True)
        )
        for data in stored[touched].flat:
            zstd.decompressor.decompress(data)

    return crops_by(read, array.shape)


def compare(folder, title, volume, compressors):
    np.save(source := folder / "source.npy", volume)
    npy2zarr(source, store := folder / "ours", patch=PATCH, quiet=True, workers=1)
    sample = VolumeDataset(store, PATCH)[0]
    where = tuple(slice(first, first + 112) for first in sample["position"])
    assert np.array_equal(sample["image"][0], volume[where])
    others = best_peers(folder, source, compressors)
    limit = (
        {"limit: decompressing and copying": decompressing(store, source)} if compressors else {}
    )
    os.sync()
    memory = {
        "limit: slicing and copying in memory": crops_by(
            lambda where: volume[where].copy(), volume.shape
        )
    }
    harness.race(
        title, "crops", {"shardmill": our_crops(store), **others, **limit, **memory}, rounds=7
    )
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
        contenders = {"shardmill": lambda: our_crops(cold, CROPS)(), **dict([*others.items()][:1])}
        harness.race(
            f"{title}, first {CROPS} crops from a cold cache",
            "crops",
            contenders,
            before=lambda: harness.evict(folder),
        )
    return source, VolumeDataset(store, PATCH).volumes[0]["arrays"]["image"]


def converting(folder, source, layout):
    megabytes, out = source.stat().st_size / 1e6, folder / "converted"

    def ours():
        npy2zarr(source, out, patch=PATCH, quiet=True, workers=1)
        return megabytes

    def clear():
        shutil.rmtree(out, ignore_errors=True)
        os.sync()

    def copying():
        out.mkdir()
        shutil.copyfile(source, out / "copy")
        os.sync()
        return megabytes

    contenders = {"shardmill": ours}
    for synced in (True, False):
        contenders |= peers.rival("newest", "zarr_converting", source, out, layout, synced)
    contenders |= (
        {"limit: copying the file, then sync": copying} if layout["codec"] == "none" else {}
    )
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
    image = np.resize(
        np.load(harness.public("volumes/em/isbi2012_image.npy")), (256 * harness.SCALE, 512, 512)
    )
    with harness.scratch() as folder:
        converting(folder, *compare(folder, f"EM image, uint8 {image.shape}", image, None))
        npy2zarr([folder / "source.npy"] * 8, folder / "eight", patch=PATCH, quiet=True, workers=1)
        print("\nEight such volumes", flush=True)
        for name in ("shardmill", "MONAI CacheDataset"):
            subprocess.run([sys.executable, __file__, name, folder], check=True)
    labels = np.load(harness.public("volumes/seg/pinky40_512.npz"))["labels"].T
    labels = np.tile(labels, (harness.SCALE, 1, 1))
    with harness.scratch() as folder:
        codecs = [zarr.codecs.ZstdCodec(level=5)]
        converting(folder, *compare(folder, f"Labels, uint32 {labels.shape}, zstd", labels, codecs))


if __name__ == "__main__":
    start_up(*sys.argv[1:]) if len(sys.argv) == 3 else main()
