"""nnU-Net and Decathlon folders, a file for each channel, and labels for some images or voxels."""

import json
import shlex
import shutil

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image as Pillow

from shardmill.convert import npy2zarr
from shardmill.convert.sources.arrays import compressed
from shardmill.readers import VolumeDataset
from tests.convert.volumes.test_geometry import AFFINE, converted, nifti
from tests.convert.volumes.test_npy2zarr import RAMP, stored, volumes_of
from tests.convert.volumes.test_sources import refusal
from tests.support import assert_same, cli, saved

IMAGE = (RAMP // 500).astype(np.uint8)
LABEL = IMAGE % 4
FOLDS = [{"train": ["a_1"], "val": ["a_2"]}, {"train": ["a_2"], "val": ["a_1"]}]
DESCRIPTION = {
    "channel_names": {"0": "T2", "1": "ADC"},
    "labels": {"background": 0, "gland": [1, 2], "tumour": 2, "ignore": 3},
    "regions_class_order": [1, 2],
    "file_ending": ".nii.gz",
}


def manifest_of(store):
    return json.loads((store / "zarr.json").read_text())["attributes"]["shardmill"]


def put(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".json":
        path.write_text(json.dumps(value))
    else:
        nifti(path, value.T)
    return path


def add_case(root, name, part="Tr"):
    number = int(name[-1])
    for channel in (0, 1):
        put(root / f"images{part}" / f"{name}_000{channel}.nii.gz", IMAGE + 10 * number + channel)
    if part == "Tr":
        put(root / "labelsTr" / f"{name}.nii.gz", LABEL)


def write_set(root):
    put(root / "dataset.json", DESCRIPTION)
    put(root / "splits_final.json", FOLDS)
    for name, part in (("a_1", "Tr"), ("a_2", "Tr"), ("a_3", "Ts")):
        add_case(root, name, part)
    (root / "imagesTr" / "._a_1_0000.nii.gz").write_bytes(b"macOS")
    return root


def check_stored_cases(path, tmp_path):
    """`path` was made of `write_set`."""
    root, grown = write_set(tmp_path / "set"), shutil.copytree(path, tmp_path / "grown")
    assert_same(stored(path, number=2), np.stack([IMAGE + 30, IMAGE + 31]))
    assert VolumeDataset(path, (2, 2, 2)).volume_numbers == [0, 1]
    add_case(root, "a_4")
    folds = [fold | {"train": [*fold["train"], "a_4"]} for fold in FOLDS]
    put(root / "splits_final.json", folds)
    assert converted(root, grown, append=True)[1] == ""
    manifest = manifest_of(grown)
    assert [volume["name"] for volume in manifest["volumes"]] == ["a_1", "a_2", "a_3", "a_4"]
    assert (manifest["format_version"], manifest["folds"]) == (2, folds)
    assert manifest["legend"] == manifest_of(path)["legend"]


def as_inspect_says(path, out):
    words = shlex.split(json.loads(cli("inspect", path, "--json").stdout)["command"])
    cli(*(out if word.startswith("out/") else word for word in words[1:]), "--workers", "1")
    return words


@pytest.fixture
def root(tmp_path):
    return write_set(tmp_path / "nnUNet_raw" / "Dataset001_Gland")


@pytest.mark.parametrize("most_in_memory", [1 << 20, 10])
def test_an_nnunet_folder_is_one_source(root, tmp_path, monkeypatch, most_in_memory):
    monkeypatch.setattr(compressed, "_MOST_IN_MEMORY", most_in_memory)
    out = tmp_path / "d"
    assert converted(root, out)[1] == ""
    manifest = manifest_of(out)
    assert (manifest["format_version"], manifest["folds"]) == (2, FOLDS)
    assert manifest["legend"] == {
        "channel_names": ["T2", "ADC"],
        "label_names": {"background": 0, "tumour": 2},
        "regions": {"gland": [1, 2], "tumour": [2]},
        "regions_class_order": [1, 2],
        "ignore_label": 3,
    }
    tests = {volume["name"]: volume.get("is_test") for volume in volumes_of(out)}
    assert tests == {"a_1": None, "a_2": None, "a_3": True}
    assert_same(stored(out, number=1), np.stack([IMAGE + 20, IMAGE + 21]))
    assert_same(stored(out, "label"), LABEL)


def test_folds_are_found_where_nnunet_keeps_them(root, tmp_path):
    kept = put(tmp_path / "nnUNet_preprocessed" / root.name / "splits_final.json", FOLDS[::-1])
    converted(root, tmp_path / "flag", splits=kept)
    (root / "splits_final.json").unlink()
    converted(root / "dataset.json", tmp_path / "kept")
    assert all(manifest_of(tmp_path / name)["folds"] == FOLDS[::-1] for name in ("flag", "kept"))
    others = put(kept, [{"train": ["x"], "val": ["y"]}])
    assert "The folds name x" in refusal(root, tmp_path / "d", splits=others)


@pytest.mark.parametrize("version", ["decathlon", "v1"])
def test_older_sets_have_labels_by_value(version, tmp_path):
    root, channels = tmp_path / "Task05", np.stack([IMAGE, IMAGE + 1])
    cases = [{"image": "./imagesTr/p_0001.nii.gz", "label": "./labelsTr/p_0001.nii.gz"}]
    labels = {"0": "background", "1": "PZ", "2": "TZ"}
    description = {"modality": {"0": "T2", "1": "ADC"}, "labels": labels, "training": cases}
    put(root / "dataset.json", description)
    put(root / cases[0]["label"], LABEL)
    files = {"": channels} if version == "decathlon" else {"_0000": IMAGE, "_0001": IMAGE + 1}
    for ending, values in files.items():
        put(root / "imagesTr" / f"p_0001{ending}.nii.gz", values)
    volume, warnings = converted(root, out := tmp_path / "d")
    assert (volume["name"], warnings) == ("p_0001", "p_0001 has the labels 3, which have no name.")
    assert_same(stored(out), channels)
    assert manifest_of(out)["legend"]["label_names"] == {"background": 0, "PZ": 1, "TZ": 2}
    assert manifest_of(out)["format_version"] == 1


@pytest.mark.parametrize("ending", [".png", ".bmp", ".tif"])
def test_a_set_of_pictures(ending, tmp_path):
    root = tmp_path / "set"
    image = IMAGE if ending == ".tif" else IMAGE.transpose(1, 2, 0)
    names = {"0": "EM"} if ending == ".tif" else {"0": "R", "1": "G", "2": "B"}
    put(root / "dataset.json", DESCRIPTION | {"channel_names": names, "file_ending": ending})
    for name, values in (("imagesTr/c_0000", image), ("labelsTr/c", LABEL)):
        put(root / f"{name[:10]}.json", {"spacing": [30, 4, 5]})
        if ending == ".tif":
            tifffile.imwrite(root / f"{name}.tif", values, photometric="minisblack")
        else:
            Pillow.fromarray(values[0] if values is LABEL else values).save(root / (name + ending))
    volume, _ = converted(root, tmp_path / "d")
    assert_same(stored(tmp_path / "d"), IMAGE)
    assert volume["spacing"] == ([30, 4, 5] if ending == ".tif" else [4, 5])


@pytest.mark.parametrize(
    ("name", "values", "shift", "cause"),
    [
        ("imagesTr/a_2_0001.nii.gz", IMAGE[1:], 0, "a_2_0001.nii.gz: its shape"),
        ("imagesTr/a_2_0001.nii.gz", IMAGE, 1, "a_2_0001.nii.gz: its affine"),
        ("imagesTr/a_2_0002.nii.gz", IMAGE, 0, "dataset.json names _0000"),
        ("imagesTr/a_2_0001.nii.gz", None, 0, "has 1 channel, but 2 are named"),
        ("imagesTr/a_2_0000.nii.gz", None, 0, "has the channels _0001"),
        ("labelsTr/a_2.nii.gz", None, 0, "a_2 has no label"),
    ],
)
def test_a_bad_case_is_named_and_can_be_skipped(root, tmp_path, name, values, shift, cause):
    (root / name).unlink(missing_ok=True)
    if values is not None:
        nifti(root / name, values.T, AFFINE + shift * np.eye(4, k=3))
    assert cause in refusal(root, tmp_path / "d")
    converted(root, tmp_path / "d", skip_bad=True)
    assert [volume["name"] for volume in volumes_of(tmp_path / "d")] == ["a_1", "a_3"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"channel_names": {"0": "ADC", "1": "T2"}}, "it has the channels"),
        ({"labels": {"background": 0, "tumour": 1}}, "value for tumour"),
        ({"labels": {"background": 0, "vessel": 3}}, "is to be ignored"),
        ({"labels": ["a"]}, "dataset.json: it is not"),
        ({"labels": {"background": 0, "ignore": 2**64}}, "does not fit int64"),
        ({"regions_class_order": [1, 2**63]}, "does not fit int64"),
        ({"regions_class_order": None}, "regions_class_order"),
    ],
)
def test_an_append_keeps_to_the_legend(root, tmp_path, change, cause):
    converted(root, tmp_path / "d")
    add_case(root, "a_4")
    put(root / "dataset.json", DESCRIPTION | change)
    assert cause in refusal(root, tmp_path / "d", append=True)


def test_inspect_prepares_a_set_as_nnunet_would(root, tmp_path):
    put(root / "dataset.json", DESCRIPTION | {"channel_names": {"0": "CT", "1": "PET"}})
    for path in root.glob("*Tr/a_2*"):
        nifti(path, LABEL.T, np.diag([-1, -1, 2, 1]) * np.sign(np.linalg.det(AFFINE)))
    flags = " ".join(as_inspect_says(root.parent, tmp_path / "d")[4:])
    assert flags.endswith("--resample median --normalize ct,zscore")
    assert len(volumes_of(tmp_path / "d")) == 3


def test_other_sets_name_a_file_for_each_channel(tmp_path):
    root, out = tmp_path / "brats", tmp_path / "d"
    for case in ("B_01", "B_02"):
        for number, ending in enumerate(("flair", "t1", "t1ce", "seg")):
            put(root / case / f"{case}_{ending}.nii.gz", IMAGE + number)
    assert as_inspect_says(root, out).count("--channel") == 2
    assert [volume["name"] for volume in volumes_of(out)] == ["B_01", "B_02"]
    assert manifest_of(out)["legend"] == {"channel_names": ["flair", "t1", "t1ce"]}
    assert_same(stored(out), np.stack([IMAGE, IMAGE + 1, IMAGE + 2]))
    assert_same(stored(out, "label"), IMAGE + 3)
    flair, t1 = root / "*/*_flair.nii.gz", root / "*/*_t1.nii.gz"
    assert converted(flair, tmp_path / "e", channel=t1, label=root / "*/*_seg.nii.gz")[1] == ""
    listed = sorted(root.glob("*/*_t1.nii.gz"))
    assert "channel=[[a_t2, b_t2]]" in refusal(flair, tmp_path / "g", channel=listed)
    converted(flair, tmp_path / "g", channel=[listed])
    assert_same(stored(tmp_path / "g"), stored(tmp_path / "e"))
    (root / "B_02" / "B_02_t1.nii.gz").unlink()
    message = refusal(flair, tmp_path / "f", channel=t1)
    assert "B_02_flair.nii.gz: no file of channel 1" in message


def test_none_stands_for_an_image_without_a_label(tmp_path):
    images = [saved(tmp_path / f"{name}.npy", IMAGE) for name in "ab"]
    label = saved(tmp_path / "other.npy", LABEL)
    assert converted(images, tmp_path / "d", label=[None, label])[1] == ""
    assert ["label" in volume["arrays"] for volume in volumes_of(tmp_path / "d")] == [False, True]
    assert "each of the 2 images" in refusal(images, tmp_path / "e", label=[None, label, None])


def cremi(path, ids, **attributes):
    with h5py.File(path, "w") as file:
        raw = file.create_dataset("volumes/raw", data=IMAGE)
        raw.attrs.update(resolution=[40, 4, 4], offset=[0, 0, 100])
        labels = file.create_dataset("volumes/labels/clefts", data=ids)
        labels.attrs.update({"resolution": [40, 4, 4], "offset": [40, 8, 112]} | attributes)
    return f"{path}:/volumes/raw", f"{path}:/volumes/labels/clefts"


def test_labels_at_an_offset_get_a_mask(tmp_path):
    ids = np.full((2, 2, 3), 2**40, np.uint64)
    ids[0, 0, :2] = 2**64 - 1, 2**64 - 2  # Background, and not valid.
    image, label = cremi(tmp_path / "a.hdf", ids)
    as_inspect_says(tmp_path / "a.hdf", out := tmp_path / "d")
    labels, mask = np.zeros(IMAGE.shape, np.uint64), np.zeros(IMAGE.shape, np.uint8)
    labels[1:, 2:4, 3:6], mask[1:, 2:4, 3:6] = 2**40, 1
    labels[1, 2, 3:5], mask[1, 2, 4] = 0, 0
    assert_same(stored(out, "label"), labels)
    assert_same(stored(out, "mask"), mask)
    assert volumes_of(out)[0]["spacing"] == [40, 4, 4]
    own = saved(tmp_path / "mask.npy", IMAGE % 2)
    summary = npy2zarr(image, tmp_path / "e", label=label, mask=own, quiet=True, workers=1)
    assert_same(stored(tmp_path / "e", "mask"), mask * (IMAGE % 2))
    assert "covers only a part" in summary.warnings[0]


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"offset": [40, 6, 112]}, "between voxels"),
        ({"offset": [80, 8, 112]}, "does not lie within"),
        ({"resolution": [40, 8, 8]}, "its resolution along y is 8"),
        ({"resolution": []}, "has no resolution"),
    ],
)
def test_labels_that_do_not_fit_their_offset_are_refused(tmp_path, attributes, cause):
    image, label = cremi(tmp_path / "a.hdf", LABEL[:2, :2, :3], **attributes)
    assert cause in refusal(image, tmp_path / "d", label=label)


def test_sentinels_in_labels_of_full_size_are_kept_with_a_warning(tmp_path):
    ids = np.full(IMAGE.shape, 2**64 - 1, np.uint64)
    image, label = cremi(tmp_path / "a.hdf", ids, offset=[0, 0, 100])
    assert "CREMI" in converted(image, tmp_path / "d", label=label)[1]
    assert_same(stored(tmp_path / "d", "label"), ids)
