"""Loaders whose order, draws and saved states a release has fixed."""

import itertools

import numpy as np

from shardmill import convert, readers
from tests.logs import numbers, write_log
from tests.mask_sets import save
from tests.support import ROOT, numbered_shards, saved, write_scene

V1 = ROOT / "tests" / "data" / "stored" / "v1"
V2 = V1.with_name("v2")

JITTER = readers.ImageAugment(
    scale=(0.3, 1.0), ratio=(0.5, 2), flip=True, color_jitter=0.3, hue=0.1
)

STORED = {
    "samples": lambda: readers.ShardDataset(V1 / "samples"),
    "voxels": lambda: readers.VoxelDataset(V1 / "voxels"),
    "volumes": lambda: readers.VolumeDataset(
        V1 / "volumes", (2, 3, 3), 9, normalize=True, flip=True, rotate=True, pad_size=1
    ),
    "episodes": lambda: readers.EpisodeDataset(
        V1 / "episodes", {"vitesse": [-1, 0, 1]}, normalize=True
    ),
    "segmentation": lambda: readers.SegmentationDataset(
        V1 / "segmentation", crop_size=(3, 4), color_jitter=0.3
    ),
    "rays": lambda: readers.RayDataset(V1 / "rays"),
    "cases": lambda: readers.VolumeDataset(V2 / "cases", (2, 2, 2), 9, foreground_prob=0.5),
    "clips": lambda: readers.EpisodeDataset(
        V2 / "clips", fields=["wrist", "a"], image_size=(2, 2), augment=JITTER
    ),
    "masks": lambda: readers.SegmentationDataset(V2 / "masks", crop_size=(2, 3)),
    "ray_layers": lambda: readers.RayDataset(V2 / "ray_layers", background="random"),
    "worlds": lambda: readers.VoxelDataset(V2 / "worlds", "ids", crop_size=2, flip=True),
}

WAYS = {
    "whole": lambda dataset: (dataset, {}),
    "buffer": lambda dataset: (dataset, {"buffer_size": 4, "lanes": 2}),
    "view": lambda dataset: (dataset.subset([2, 0, 1, 0]), {}),
    "mixture": lambda dataset: (readers.MixedDataset([dataset, dataset[1:]], [1, 2], length=7), {}),
}

STORED_RUNS = [f"{kind} {way}" for kind in STORED for way in WAYS]


def stored_loader(run):
    kind, way = run.split()
    dataset, options = WAYS[way](STORED[kind]())
    return readers.Loader(dataset, 2, seed=7, device="numpy", **options)


def _pattern(shape, modulus):
    """Irregular values that depend on no library's random numbers."""
    counter = np.arange(np.prod(shape), dtype=np.int64).reshape(shape)
    return counter * (counter + 7) // 3 % modulus


def write_sources(folder):
    """Datasets that are large enough for what the stored ones are too small to show."""
    for name, shape in (("a", (9, 12, 12)), ("b", (7, 20, 15))):
        label = np.where(_pattern(shape, 101) < 6, _pattern(shape, 3) + 1, 0)
        mask = np.zeros(shape, np.uint8)
        mask[2:5, 3:9, 6:] = 1
        saved(folder / "image" / f"{name}.npy", _pattern(shape, 4001).astype(np.uint16))
        saved(folder / "label" / f"{name}.npy", label.astype(np.uint8))
        saved(folder / "mask" / f"{name}.npy", mask)
    roles = {"label": folder / "label", "mask": folder / "mask"}
    convert.npy2zarr(folder / "image", folder / "volumes", **roles, quiet=True)
    for number in range(3):
        image, label = _pattern((14, 22, 3), 251 - number), _pattern((14, 22), 34 - number)
        write_scene(folder / "tree", f"s{number}", image.astype(np.uint8), label.astype(np.uint8))
    convert.cityscapes2wds(folder / "tree", folder / "scenes", quiet=True)
    numbered_shards(folder / "many", 5000, per_shard=700)
    capture = ROOT / "tests" / "data" / "nerfies" / "capture"
    convert.rays2zarr(capture, folder / "rays", quiet=True)
    for number in range(6):
        photo = _pattern((9 + number, 14, 3), 251 - number).astype(np.uint8)
        save(folder / "classes" / f"c{number % 2}" / f"{number}.png", photo)
    convert.images2wds(folder / "classes", folder / "photos", quiet=True)
    world = saved(folder / "world.npy", _pattern((9, 7, 8), 11).astype(np.uint8) // 3)
    convert.npy2wds(world, folder / "world", tile=4, quiet=True)
    for number in range(5):
        steps = numbers("/a", range(6), lambda ms, number=number: float(ms // 2 * number))
        write_log(folder / "logs" / f"{number}.mcap", steps)
    convert.mcap2wds(folder / "logs", folder / "episodes", quiet=True)


def _crops(patch=(3, 3, 3), **options):
    return lambda folder: readers.VolumeDataset(folder / "volumes", patch, 50, **options)


def _scenes(**options):
    return lambda folder: readers.SegmentationDataset(folder / "scenes", **options)


def _augmented(**amounts):
    return _crops(augment=readers.VolumeAugment(**amounts), normalize=True)


def _photos(**options):
    return lambda folder: readers.ImageDataset(folder / "photos", size=3, **options)


def _voxels(**options):
    return lambda folder: readers.VoxelDataset(folder / "world", "ids", crop_size=3, **options)


def _episodes(folder):
    return readers.EpisodeDataset(folder / "episodes", {"a": [0, 1]}, normalize="quantile")


def _add_noise(sample, rng):
    return sample | {"noise": rng.random()}


def _many(folder):
    return readers.ShardDataset(folder / "many", fields="label")


MADE_RUNS = {
    "crops that are drawn again": (_crops(foreground_threshold=0.12, flip=True, rotate=True), {}),
    "crops on a class": (_crops(foreground_prob=0.5, weighting="size", flip=[0, 2]), {}),
    "crops on the mask": (_crops((2, 3, 3), sample_nonzero_mask=True, rotate=True), {}),
    "crops near the mask": (_crops(crop_to_nonzero_mask=True, foreground_threshold=0), {}),
    "padded crops": (_crops(region=[(1, 6), (0.25, 0.75)], pad_size=2, pad_mode="symmetric"), {}),
    "validation crops": (_crops(mode="val", normalize=True, channels_last=True), {}),
    "tiles": (_crops(mode="grid", overlap=1, pad_size=1, pad_mode="edge"), {}),
    "scenes, cropped first": (_scenes(crop_size=(5, 7), color_jitter=0.2), {}),
    "scenes, scaled first": (_scenes(crop_size=(5, 7), order="scale-crop"), {}),
    "scenes, resized first": (_scenes(crop_size=(5, 7), output_size=(9, 13)), {}),
    "distorted rays": (lambda folder: readers.RayDataset(folder / "rays"), {}),
    "patches of rays": (lambda folder: readers.RayDataset(folder / "rays", patch_size=2), {}),
    "a long shuffle": (_many, {"rank": 1, "world_size": 3, "start_at": 4980}),
    "a long buffer shuffle": (_many, {"buffer_size": 256, "start_at": 2500}),
    "a validation split": (lambda folder: _many(folder).train_val_split(0.01, seed=3)[1], {}),
    "a transform's draws": (_many, {"transform": _add_noise}),
    "warped crops": (_augmented(rotation=30, scale=0.3, elastic=1.0, mirror=True), {}),
    "crops warped in a plane": (_augmented(rotation=30, rotation_prob=0.5, in_plane=True), {}),
    "crops with noise and blur": (_augmented(noise=0.1, blur=1.0, low_resolution=0.5), {}),
    "crops of other intensities": (
        _augmented(brightness=0.25, contrast=0.25, gamma=0.3, inverted_gamma=0.3),
        {},
    ),
    "nnU-Net's recipe": (_crops(augment="nnunet", normalize=True), {}),
    "targets": (_crops((2, 2, 3), targets=readers.VolumeTargets(True, True, True), flip=True), {}),
    "augmented photos": (_photos(augment=JITTER), {}),
    "centres of photos": (_photos(resize=5), {}),
    "turned voxels": (_voxels(flip="xz", rotate=True), {}),
    "filled voxels": (_voxels(min_filled=0.7), {}),
    "validation voxels": (_voxels(mode="val"), {}),
    "a fold": (lambda folder: _many(folder).fold(1, of=50)[1], {}),
    "a fold of episodes": (lambda folder: _episodes(folder).fold(0, of=2, seed=3)[1], {}),
    "a fold of volumes": (lambda folder: _crops()(folder).fold(1, of=2)[0], {}),
    "steps that move": (lambda folder: _episodes(folder).drop_idle("a"), {}),
}


def made_loader(run, folder):
    open_dataset, options = MADE_RUNS[run]
    return readers.Loader(open_dataset(folder), 4, seed=7, device="numpy", **options)


def next_batches(loader, count=4):
    """As JSON holds them."""
    return [_plain(batch) for batch in itertools.islice(loader.repeat(), count)]


def _plain(value):
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, np.ndarray):
        values = value.astype(np.float64).round(6) if value.dtype.kind == "f" else value
        return {"dtype": value.dtype.name, "shape": [*value.shape], "flat": values.ravel().tolist()}
    return [*map(_plain, value)] if isinstance(value, list) else repr(value)
