"""Whole conversions of changed sources. Each is refused, or gives a dataset that can be read."""

import functools
import json
import shutil

import numpy as np
from mcap.writer import CompressionType

from shardmill import convert, readers
from shardmill.formats import ShardmillError, validate
from tests import logs, mask_sets
from tests.convert.episodes.test_poses import tf
from tests.convert.volumes import test_medical_files, test_sets
from tests.lerobot_datasets import write_lerobot
from tests.videos import Film

from .captures import write_captures
from .target import SCRATCH, folder_target

CONFIG = """sync = "/a"
tolerance = "50ms"
trim = ["0s", "1ms"]
split-gap = "2s"
episode-while = "/on"
task = "/task"
resize = "2x4:pad"
rotation = "6d"
select = ["0:1"]
episode-values = "values.csv"
field = {state = ["/j:position", "/a:data"], hand = "tf:base:hand", front = "/cam"}
align = {state = "linear", "/cam" = "nearest"}
clock = {default = "log", "/j" = "header"}
offset = {"/cam" = "-1ms"}
"""
POSE = [1, 0, 0, 0, 0, 0, 1]


def converted(converter, reader, source, **options):
    out = SCRATCH / "out"
    shutil.rmtree(out, ignore_errors=True)
    converter(source, out, workers=0, quiet=True, **options)
    report = validate(out, deep=True, workers=1)
    assert report.ok, report
    try:
        dataset = reader(out)
        dataset[0], dataset[len(dataset) - 1]
    except ShardmillError as error:
        raise AssertionError("What was converted cannot be read.") from error


def scans(folder):
    converted(
        convert.npy2zarr, functools.partial(readers.VolumeDataset, patch_size=(1, 1, 1)), folder
    )


def write_nnunet(folder):
    test_sets.write_set(folder / "new")
    for part in ("images", "labels"):
        test_sets.put(folder / "old" / f"{part}Tr" / "a.nii.gz", test_sets.LABEL)
    listed = [{"image": "./imagesTr/a.nii.gz", "label": "./labelsTr/a.nii.gz"}]
    labels = {str(value): name for value, name in enumerate(("background", "a", "b", "c"))}
    described = {"modality": {"0": "CT"}, "labels": labels, "numTraining": 1, "training": listed}
    test_sets.put(folder / "old" / "dataset.json", described | {"test": []})


def write_series(folder):
    test_medical_files.series(folder / "case")


def write_configured_log(folder):
    messages = [*logs.states("/on", {0: True}, "Bool"), *logs.states("/task", {0: "Lift."})]
    for ms in (0, 10, 20):
        messages += [*logs.numbers("/a", [ms]), logs.joints("/j", ms, a=1, b=ms)]
        messages.append(tf(ms, ("base", "arm", POSE), ("arm", "hand", POSE)))
        messages.append(logs.picture("/cam", ms, logs.encoded(mask_sets.photo(ms, (2, 2))), "png"))
    plain = {"compression": CompressionType.NONE, "enable_crcs": False}
    logs.write_log(folder / "run" / "a.mcap", messages, **plain)
    (folder / "run" / "options.toml").write_text(CONFIG)
    (folder / "run" / "values.csv").write_text("log,success,weight\na.mcap,true,1.5\n")


def configured_log(folder):
    config = folder / "options.toml"
    converted(convert.mcap2wds, readers.EpisodeDataset, folder / "a.mcap", config=config)


def write_photos(folder):
    rows = [
        {"file_name": "a.png", "label": "cat", "box": [1, 2.5], "text": "A cat."},
        {"file_name": "b.jpg", "label": "dog", "box": [3, 4], "text": "A dog."},
    ]
    tables = {
        "metadata.jsonl": "".join(json.dumps(row) + "\n" for row in rows),
        "metadata.csv": 'file_name,label,score\n"a.png","cat",1.5\n"b.jpg","dog",2\n',
    }
    for name, text in tables.items():
        for row in rows:
            mask_sets.save(folder / name / row["file_name"], mask_sets.photo(), orientation=6)
        (folder / name / name).write_text(text)


def photos(folder):
    converted(convert.images2wds, functools.partial(readers.ImageDataset, size=4), folder)


def write_masks(folder):
    root = folder / "set"
    mask_sets.write_pair(root, "a", mask_sets.ids([0, 1, 255]), "bmp")
    mask_sets.write_pair(root, "b", mask_sets.ids([0, 1]), "tif")
    (root / "lists").mkdir()
    (root / "lists" / "train.txt").write_text("a\n")
    (root / "lists" / "val.txt").write_text("images/b.png masks/b.tif\n")
    (root / "classes.json").write_text('[{"name": "road", "id": 0}, {"name": "car", "id": 1}]')


def masks(folder):
    files = {"masks": "masks", "split_lists": "lists", "classes": "classes.json"}
    options = {option: folder / name for option, name in files.items()}
    converted(convert.images2wds, any_split, folder / "images", **options)


def any_split(dataset):
    splits = json.loads((dataset / "manifest.json").read_text())["splits"]
    return readers.SegmentationDataset(dataset, split=min(splits), augment=False)


def any_rays(store):
    splits = test_sets.manifest_of(store)["rays"]["splits"]
    rays = readers.RayDataset(store, min(splits))
    assert np.isfinite(rays[0]["origins"]).all()
    assert np.isclose(np.linalg.norm(rays[0]["directions"]), 1, atol=1e-3)
    return rays


def write_lerobots(folder):
    episode = {"state": np.ones((3, 2), np.float32), "cam": Film(count=3, gop=2, size=(4, 6))}
    for version in ("v2.1", "v3.0"):
        features = {"state": {"names": ["a", "b"]}}
        write_lerobot(folder / version, [episode], version=version, features=features)
    modality = {"state": {"arm": {"start": 0, "end": 2, "original_key": "state"}}}
    (folder / "v2.1" / "meta" / "modality.json").write_text(json.dumps(modality))


TARGETS = {
    "nnunet": folder_target(write_nnunet, ["*.json"], scans),
    "dicom": folder_target(write_series, ["IM*"], scans),
    "config": folder_target(write_configured_log, ["*.toml", "*.csv"], configured_log),
    "episodes": folder_target(write_configured_log, ["*.mcap"], configured_log),
    "photos": folder_target(write_photos, ["metadata.*", "*.jpg"], photos),
    "masks": folder_target(write_masks, ["*.txt", "*.json", "*.bmp", "*.tif"], masks),
    "lerobot": folder_target(
        write_lerobots,
        ["*.json*", "*.mp4"],
        functools.partial(converted, convert.lerobot2wds, readers.EpisodeDataset),
    ),
    "cameras": folder_target(
        write_captures,
        ["*.json", "*.txt"],
        functools.partial(converted, convert.rays2zarr, any_rays),
    ),
}
