"""Volumes in folders such as train and val, which must not end in one store."""

from pathlib import Path

import pytest

from shardmill.readers import VoxelDataset
from tests.convert.tools.test_inspect import (
    VOLUME,
    assert_paired,
    facts_of,
    run_suggestion,
    write,
)
from tests.convert.volumes.test_medical_files import UID, ct_slice, series

pytestmark = pytest.mark.usefixtures("in_a_new_folder")

COUNTS = {"train": 3, "val": 2}


def convert_each_split():
    facts = facts_of("in")
    assert "one store" not in facts.get("warning", "")
    for line in [facts["command"], *facts["next_commands"]]:
        run_suggestion({"command": line})


@pytest.mark.parametrize("suffix", [".npy", ".nrrd", ".mhd"])
@pytest.mark.parametrize(
    "pattern", ["{split}/{role}/v{n}", "{role}/{split}/v{n}", "a/b/{split}_v{n}_{role}"]
)
def test_each_split_of_volumes_gets_a_store_with_its_own_labels(pattern, suffix):
    name = f"in/{pattern}{suffix}"
    for split, count in COUNTS.items():
        for n in range(count):
            write(name.format(split=split, role="images", n=n), n, VOLUME)
            write(name.format(split=split, role="labels", n=n), n + 10, VOLUME)
    write(name.format(split="test", role="images", n=0), 0, VOLUME)
    convert_each_split()
    for split, count in COUNTS.items():
        assert_paired(f"out/in-{split}.zarr", count, 3)
    assert len(facts_of("out/in-test.zarr")["volumes"]) == 1


def test_each_split_of_files_for_each_channel_gets_a_store():
    for split, count in COUNTS.items():
        for n in range(count):
            for word, value in {"t1": n, "flair": 0, "seg": n + 10}.items():
                write(f"in/{split}/case{n}/case{n}_{word}.npy", value, VOLUME)
    convert_each_split()
    for split, count in COUNTS.items():
        assert_paired(f"out/in-{split}.zarr", count, 3)
        assert facts_of(f"out/in-{split}.zarr")["channel_names"] == ["flair", "t1"]


def dicom_series(folder, number):
    Path(folder).parent.mkdir(parents=True, exist_ok=True)
    series(Path(folder), [ct_slice(z, f"{UID}.{number}") for z in range(3)])


def test_each_split_of_dicom_series_gets_a_store():
    for number, name in enumerate(["train/a", "train/b", "val/c"]):
        dicom_series(f"in/{name}", number)
    Path("in/README.txt").write_text("Three scans.")
    convert_each_split()
    assert list(facts_of("out/in-train.zarr")["volumes"]) == ["a", "b"]
    assert list(facts_of("out/in-val.zarr")["volumes"]) == ["c"]


def test_a_scan_outside_the_splits_gives_one_command_with_a_warning():
    for name in ("train/a", "val/b", "c"):
        write(f"in/{name}.nrrd", 1, VOLUME)
    facts = facts_of("in")
    assert "next_commands" not in facts
    assert "The command puts train, val into one store." in facts["warning"]


def test_grids_whose_names_say_their_split_get_a_dataset_each():
    for split, count in COUNTS.items():
        write(f"in/grids_{split}.npy", 1, (count, 4, 4, 4))
    convert_each_split()
    assert {split: len(VoxelDataset(f"out/in-{split}")) for split in COUNTS} == COUNTS
    write("in/more.npy", 1, (1, 4, 4, 4))
    assert "puts train, val into one store" in facts_of("in")["warning"]


def test_a_class_called_train_is_not_taken_for_the_split():
    for name in ("car", "train"):
        for split in COUNTS:
            write(f"in/{name}/0_{split}.npy", 1, (4, 4, 4))
    facts = facts_of("in")
    assert "next_commands" not in facts
    assert "puts train, val into one store" in facts["warning"]
