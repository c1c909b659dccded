"""Finding masks and splits, appending, and the command that `inspect` gives."""

import json
import shlex

import numpy as np
import pytest
from PIL import Image

from shardmill.formats.errors import ShardmillError
from tests.mask_sets import (
    convert_pairs,
    ids,
    names_of,
    photo,
    save,
    stored,
    write_ade,
    write_pair,
    write_voc,
)
from tests.support import cli


def keys_by_split(path):
    splits = json.loads((path / "manifest.json").read_text())["splits"]
    return {split: [sample["__key__"] for sample in stored(path, split)] for split in splits}


def convert_as_inspect_says(root):
    words = shlex.split(json.loads(cli("inspect", root, "--json").stdout)["command"])
    cli(*words[1:], "--workers", "0")
    return root.parent / "out" / root.name


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "set"


def test_ade20k(root):
    out = convert_as_inspect_says(write_ade(root))
    assert keys_by_split(out) == {"train": ["ADE_train_00000001"], "val": ["ADE_val_00000001"]}
    val = stored(out, "validation")
    assert names_of(val) == ["wall", "building, edifice", "sky"]
    assert np.array_equal(val[0]["label"], ids([255, 0, 2], (9, 5)))
    jpeg = (root / "images" / "training" / "ADE_train_00000001.jpg").read_bytes()
    assert jpeg in next(out.glob("train/*.tar")).read_bytes()


def test_pascal_voc(root):
    out = convert_as_inspect_says(write_voc(root))
    assert keys_by_split(out) == {"train": ["2007_0", "2007_2"], "val": ["2007_1"]}
    assert np.array_equal(stored(out)[0]["label"], ids([0, 2, 255]))
    assert stored(out).classes[2] == {"name": "2", "color": [14, 253, 90], "pixels": 32}
    cli("preview", out, "preview.png")
    cli("images2wds", root, "whole", "--masks", root / "SegmentationClass", "--workers", "0")
    assert keys_by_split(root.parent / "whole") == keys_by_split(out)


@pytest.mark.parametrize(
    ("image", "mask", "splits"),
    [
        ("images/{0}{1}.jpg", "masks/{0}{1}_mask.png", {"train": 4}),
        ("images/{0}/{1}.jpg", "masks/{0}/{1}.png", {"train": 2, "val": 2}),
        ("{0}/images/{1}.png", "{0}/labels/{1}_L.png", {"train": 2, "val": 2}),
        ("{0}_images/img_{1}.jpg", "{0}_masks/mask_{1}.gif", {"train": 2, "val": 2}),
        ("{0}/rural/images/{1}.jpg", "{0}/rural/masks/{1}.png", {"train": 2, "val": 2}),
        ("Input/{0}{1}.jpg", "Task1_GroundTruth/{0}{1}_segmentation.png", {"train": 4}),
        ("Stills/{0}{1}.png", "LabeledApproved_full/{0}{1}_L.png", {"train": 4}),
        ("{0}/{0}{1}.png", "{0}annot/{0}{1}.png", {"train": 2, "val": 2}),
        ("{0}/{1}_sat.jpg", "{0}/{1}_mask.png", {"train": 2, "val": 2}),
    ],
)
def test_each_image_gets_its_own_mask(image, mask, splits, root):
    cases = [(split, number) for split in ("train", "val") for number in (1, 10)]
    for label, case in enumerate(cases):
        save(root / image.format(*case), np.full((6, 8, 3), 60 * label, np.uint8))
        save(root / mask.format(*case), ids([label]), optimize=False)
    out = convert_as_inspect_says(root)
    assert {split: len(keys) for split, keys in keys_by_split(out).items()} == splits
    for split in splits:
        for sample in stored(out, split):
            assert round(float(sample["image"][0, 0, 0]) * 255 / 60) == sample["label"][0, 0]


def test_a_class_called_void_is_ignored_by_the_printed_command(root):
    write_pair(root, "a", ids([0, 1, 2]))
    (root / "codes.txt").write_text("Car\nVoid\nWall\n")
    assert np.array_equal(stored(convert_as_inspect_says(root))[0]["label"], ids([0, 255, 2]))


def test_roboflows_table_is_found(root):
    save(root / "valid" / "a_jpg.rf.0f.jpg", photo())
    save(root / "valid" / "a_jpg.rf.0f_mask.png", ids([0, 1]))
    (root / "valid" / "_classes.csv").write_text("Pixel Value, Class\n0, background\n1, cat")
    assert names_of(stored(convert_as_inspect_says(root), "val")) == ["background", "cat"]


def test_jpeg_masks_are_told_from_a_class_called_mask(root):
    for folder in "plain", "mask":
        save(root / folder / "1.jpg", photo())
    assert "--masks" not in cli("inspect", root).stdout
    save(root / "mask" / "1.jpg", ids([0, 255]), quality=95)
    assert np.array_equal(stored(convert_as_inspect_says(root))[0]["label"], ids([0, 1]))


def test_files_without_a_partner_are_named_and_not_paired_across_splits(root):
    for name in "train/a", "val/a", "extra/a":
        write_pair(root, name, ids([0, 1]))
    save(root / "images" / "train" / "b.png", photo())
    save(root / "masks" / "val" / "b.png", ids([0, 1]))
    assert convert_pairs(root).warnings == [
        "Left out 1 image (train/b.png) for lack of a mask.",
        "Left out 1 mask (val/b.png) of no image.",
    ]
    assert keys_by_split(root / "out") == {"extra": ["a"], "train": ["a"], "val": ["a"]}


def test_two_masks_for_an_image_are_refused(root):
    for suffix in "png", "tif":
        write_pair(root, "a", ids([0, 1]), suffix)
    with pytest.raises(ShardmillError, match="has several masks"):
        convert_pairs(root)


def test_lists_may_overlap_and_hold_paths(root):
    for name in "abc":
        write_pair(root, name, ids([0, 1]))
    (root / "all.txt").write_text("/images/a.png /masks/a.png\nimages\\b.png\nlost\n")
    (root / "few.txt").write_text("b")
    warnings = convert_pairs(root, split_lists=[root / "all.txt", root / "few.txt"]).warnings
    assert keys_by_split(root / "out") == {"all": ["a", "b"], "few": ["b"]}
    assert "1 name (lost)" in warnings[0]
    assert "(c.png) with a mask, but in no list" in warnings[1]


def test_an_append_keeps_the_rules_and_may_add_classes_and_sizes(root):
    for split in "train", "val":
        write_pair(root, f"{split}/a", ids([0, 7]))
    convert_pairs(root, remap="7=1")
    write_pair(root, "train/day2/a", ids([7, 2], (4, 4)))
    assert convert_pairs(root, append=True).samples == 1
    assert keys_by_split(root / "out") == {"train": ["a", "a-2"], "val": ["a"]}
    assert [entry["pixels"] for entry in stored(root / "out").classes] == [24, 32, 8]
    assert len(stored(root / "out", "val").classes) == 3
    assert cli("validate", root / "out").exit_code == 0


@pytest.mark.parametrize(
    ("mask", "flags", "message"),
    [
        (ids([0, 2, 255]), {}, "value 255 is the label 1"),
        (ids([0, 255]), {"remap": "0=1"}, "value 0 is the label 0"),
        (ids([300], dtype=np.uint16), {"remap": "255=1"}, "8 bits"),
    ],
)
def test_an_append_cannot_change_what_labels_mean(mask, flags, message, root):
    write_pair(root, "a", ids([0, 255]))
    convert_pairs(root)
    write_pair(root, "b", mask)
    with pytest.raises(ShardmillError, match=message):
        convert_pairs(root, append=True, **flags)


def test_a_preview_tells_ignored_pixels_from_a_black_class(root):
    previews = []
    for name, values in ("plain", [0]), ("void", [0, 255]):
        write_pair(root / name, "a", ids(values))
        convert_pairs(root / name, ignore_label=255)
        cli("preview", root / name / "out", root / name / "preview.png")
        with Image.open(root / name / "preview.png") as preview:
            previews.append(np.asarray(preview)[preview.height // 3 :])  # Below the title.
    assert not np.array_equal(*previews)


def test_an_append_needs_the_lists_that_made_the_splits(tmp_path):
    lists = tmp_path / "lists"
    lists.mkdir()
    for number, (name, split) in enumerate({"a": "train", "b": "val"}.items()):
        write_pair(tmp_path, name, ids([number, 1]))
        (lists / f"{split}.txt").write_text(name)
    convert_pairs(tmp_path, split_lists=lists)
    write_pair(tmp_path, "c", ids([1, 0]))
    (lists / "val.txt").write_text("b\nc")
    with pytest.raises(ShardmillError, match="came from --split-lists"):
        convert_pairs(tmp_path, append=True)
    convert_pairs(tmp_path, append=True, split_lists=lists)
    assert [len(stored(tmp_path / "out", split)) for split in ("train", "val")] == [1, 2]
