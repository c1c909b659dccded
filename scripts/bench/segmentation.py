"""scripts/bench/run segmentation [SCALE]

1024x2048 frames, crop 512x1024, scale 0.5 to 2, float32 out: one core, warm cache, checksums on.
"""

import subprocess
import sys

import cv2
import harness
import limits
import numpy as np

from shardmill.convert import cityscapes2wds
from shardmill.formats.folder import open_folder
from shardmill.formats.manifest import load_manifest
from shardmill.formats.segmentation import CLASSES
from shardmill.formats.shard_reader import ShardReader
from shardmill.formats.tiles import Picture
from shardmill.readers import Loader, SegmentationDataset

COUNT, CROP = 32 * harness.SCALE, (512, 1024)
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
TRAIN_IDS = np.full(256, 255, np.uint8)
TRAIN_IDS[[label_id for label_id, _, _ in CLASSES]] = range(len(CLASSES))


def write_frames(folder):
    """From a photograph that scikit-image ships, enlarged to the detail of real frames."""
    from skimage import data

    photo = cv2.resize(data.stereo_motorcycle()[0], (2048, 1024), interpolation=cv2.INTER_CUBIC)
    label = (cv2.GaussianBlur(photo[..., 1], (0, 0), 12) // 8 + 2).astype(np.uint8)
    (city := folder / "train" / "town").mkdir(parents=True)
    for number in range(COUNT):
        for suffix, pixels in (("leftImg8bit", photo[..., ::-1]), ("gtFine_labelIds", label)):
            cv2.imwrite(
                str(city / f"town_{number}_{suffix}.png"),
                np.roll(pixels, 61 * number, 1),
                [cv2.IMWRITE_PNG_COMPRESSION, 6],
            )
    return sorted(city.glob("*leftImg8bit.png"))


def plain_sample(path, rng, augment=True):
    image = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
    label = cv2.imread(str(path).replace("leftImg8bit", "gtFine_labelIds"), cv2.IMREAD_GRAYSCALE)
    size = CROP if augment else label.shape
    if augment:
        y, x = rng.integers(0, np.subtract(label.shape, CROP) + 1)
        image, label = (a[y : y + CROP[0], x : x + CROP[1]] for a in (image, label))
        if rng.random() < 0.5:
            image, label = cv2.flip(image, 1), cv2.flip(label, 1)
        scaled = np.round(np.multiply(CROP, rng.uniform(0.5, 2))).astype(int)
        y, x = (np.maximum(scaled - CROP, 0) * rng.random(2)).astype(int)
        image = cv2.resize(image, scaled[::-1])[y : y + CROP[0], x : x + CROP[1]]
        label = cv2.resize(label, scaled[::-1], interpolation=cv2.INTER_NEAREST)[
            y : y + CROP[0], x : x + CROP[1]
        ]
    floats, labels = np.zeros((3, *size), np.float32), np.full(size, 255, np.int64)
    height, width = label.shape
    floats[:, :height, :width] = (
        np.ascontiguousarray(image.transpose(2, 0, 1)) / np.float32(255) - MEAN[:, None, None]
    ) / STD[:, None, None]
    labels[:height, :width] = cv2.LUT(label, TRAIN_IDS)
    return floats, labels, labels != 255


def unavoidable(path):
    """Reading a frame, decoding a crop's tiles, and writing the output's bytes: no resizing."""
    reader = ShardReader(folder := open_folder(path / "train"), load_manifest(folder))
    rng, fill = np.random.default_rng(0), limits.filling((4, 21, *CROP), np.uint8, COUNT // 4)

    def work():
        for index in range(COUNT):
            # A zoom above 1 shows only part of the crop.
            size = (np.array(CROP) / max(rng.uniform(0.5, 2), 1)).astype(int)
            start = rng.integers(0, (1024, 2048) - size)
            for (data,) in reader.read(np.array([index]), [*reader.fields]).values():
                Picture(data).read(*zip(start.tolist(), (start + size).tolist(), strict=True))
        return fill()

    return work


def main(folder):
    paths = write_frames(folder / "tree")
    harness.use_cores(1)
    cv2.setNumThreads(1)
    rng, contenders = np.random.default_rng(0), {}
    for kind in ("tiff", "png", "jpg"):
        size = cityscapes2wds(folder / "tree", folder / kind, image_format=kind, quiet=True).bytes
        loader = Loader(SegmentationDataset(folder / kind, crop_size=CROP), 4, device="numpy")
        name = f"shardmill, {kind} ({size / COUNT / 1e6:.2f} MB a frame)"
        contenders[name] = lambda loader=loader: harness.drain(
            loader, lambda batch: len(batch["image"])
        )
    ours, (image, label, _) = (
        SegmentationDataset(folder / "tiff", augment=False)[0],
        plain_sample(paths[0], rng, False),
    )
    assert np.allclose(ours["image"], image, atol=1e-5) and np.array_equal(ours["label"], label)
    contenders["PNG and OpenCV"] = lambda: sum(bool(plain_sample(path, rng)) for path in paths)
    contenders["limit: decoding the crop, filling the output"] = unavoidable(folder / "tiff")
    harness.race("Training images", "images", contenders, 3)
    subprocess.run([sys.executable, __file__, "memory", folder / "tiff"], check=True)


def memory(path):
    harness.drain(Loader(SegmentationDataset(path, crop_size=CROP), 4, device="numpy"), len)
    print(
        "\nPeak memory of a process that reads an epoch, without torch: "
        f"{harness.memory_mb():.0f} MB"
    )


if __name__ == "__main__":
    with harness.scratch() as scratch:
        memory(sys.argv[2]) if len(sys.argv) == 3 else main(scratch)
