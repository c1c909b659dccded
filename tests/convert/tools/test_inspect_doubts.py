"""Layouts that are easily misread: `inspect` gets them right, or says what it is unsure of."""

import json
from pathlib import Path

import pytest

from shardmill.convert import npy2zarr
from shardmill.readers import VolumeDataset
from tests.convert.tools.test_inspect import (
    VOLUME,
    assert_paired,
    facts_of,
    run_suggestion,
    write,
)
from tests.mask_sets import ids, write_pair

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


@pytest.mark.parametrize(
    ("image", "label"),
    [("images/site{}/v{}.npy", "labels/site{}/v{}.npy"), ("s{}/v{}.npy", "s{}/v{}_seg.npy")],
)
def test_labels_of_one_site_go_to_its_images_and_make_no_channels(image, label):
    for site in (1, 2):
        for number in (1, 2):
            write("in/" + image.format(site, number), 10 * site + number, VOLUME)
            if site == 2:
                write("in/" + label.format(site, number), number, VOLUME)
    dataset = VolumeDataset(run_suggestion(facts_of("in")), (2, 2, 2))
    volumes = [dataset.read_volume(number) for number in range(4)]
    assert [volume["image"].max() for volume in volumes] == [11, 12, 21, 22]
    assert ["label" in volume["arrays"] for volume in dataset.volumes] == [False, False, True, True]
    assert [volume["label"].max() for volume in volumes[2:]] == [1, 2]


@pytest.mark.parametrize("has_description", [False, True])
def test_the_validation_folder_of_a_set_is_left_out_with_a_warning(has_description):
    for number, split in enumerate(("Tr", "Va")):
        write(f"in/images{split}/a{number}.npy", number, VOLUME)
        write(f"in/labels{split}/a{number}.npy", number + 10, VOLUME)
    if has_description:
        description = {"modality": {"0": "nonorm"}, "labels": {"0": "none", "10": "organ"}}
        Path("in/dataset.json").write_text(json.dumps(description))
        assert "imagesVa is left out" in npy2zarr("in", "d").warnings[0]
    facts = facts_of("in")
    assert "imagesVa" in facts["warning"]
    assert_paired(run_suggestion(facts), 1, 3)


@pytest.mark.parametrize(
    ("shape", "is_doubtful"),
    [
        ((9, 8, 8, 3), True),
        ((9, 3, 8, 8), True),
        ((9, 8, 8), True),
        ((8, 8, 8), False),
        ((9, 3, 3, 3), False),
    ],
)
def test_grids_with_the_shape_of_pictures_get_a_warning(shape, is_doubtful):
    write("a.npy", 1, shape)
    assert ("If it holds pictures" in facts_of("a.npy").get("warning", "")) == is_doubtful


def test_lists_of_splits_that_the_command_does_not_use_are_named():
    for name, split in (("a", "trainval"), ("b", "test")):
        write_pair(Path("in"), name, ids([0, 1]))
        Path(f"in/masks/{split}.txt").write_text(name)
    assert "masks/trainval.txt part them, add --split-lists" in facts_of("in")["warning"]
