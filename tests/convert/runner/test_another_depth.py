"""An append whose SRC is a folder above or below that of the first conversion."""

from pathlib import Path

import numpy as np
import pytest

from shardmill.convert import images2wds, npy2wds
from shardmill.formats import ShardmillError
from shardmill.readers import ImageDataset, VoxelDataset
from tests.mask_sets import photo, save
from tests.support import contents, saved

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


class Images:
    open = ImageDataset

    def make(self, stem, seed):
        save(Path(f"{stem}.png"), photo(seed))

    def convert(self, src):
        return images2wds(src, "d", append=True, workers=0)


class Voxels:
    open = VoxelDataset

    def make(self, stem, seed):
        saved(Path(f"{stem}.npy"), np.full((2, 2, 2), 15 - seed, np.uint8))

    def convert(self, src):
        return npy2wds(src, "d", append=True, classes=True, workers=0)


@pytest.fixture(params=[Images, Voxels])
def kind(request):
    """With the classes chair and table, of one file each."""
    kind = request.param()
    kind.make("in/chair/1", 0)
    kind.make("in/table/1", 1)
    kind.convert("in")
    return kind


def classes_of_samples(kind):
    dataset = kind.open("d")
    return sorted(dataset.classes[dataset[n]["label"]] for n in range(len(dataset)))


def test_a_file_is_stored_once_from_whichever_folder(kind):
    kind.make("in/chair/2", 2)
    assert kind.convert("in/chair").samples == 1
    assert kind.convert("in").samples == 0
    assert classes_of_samples(kind) == ["chair", "chair", "table"]


@pytest.mark.parametrize("name", ["chair", "sofa"])
def test_the_folders_within_a_class_do_not_become_classes(kind, name):
    kind.make(f"in/{name}/red/2", 2)
    kind.make(f"in/{name}/blue/3", 3)
    for loose in Path("in/chair").glob("1.*"):
        loose.unlink()
    before = contents(Path("d"))
    with pytest.raises(ShardmillError, match=rf"new class blue, .* \(chair, table\) is {name}\."):
        kind.convert(f"in/{name}")
    assert contents(Path("d")) == before
    kind.convert("in")
    assert classes_of_samples(kind) == sorted(["chair", "table", name, name])


@pytest.mark.parametrize("folder", ["in", "later"])
def test_new_classes_are_added_from_beside_the_old_ones_or_from_elsewhere(kind, folder):
    kind.make(f"{folder}/bed/2", 2)
    kind.make(f"{folder}/sofa/3", 3)
    kind.convert(folder)
    assert classes_of_samples(kind) == ["bed", "chair", "sofa", "table"]


def test_a_folder_among_the_classes_may_hold_old_and_new_ones(kind):
    kind.make("in/later/chair/2", 2)
    kind.make("in/later/sofa/3", 3)
    kind.convert("in/later")
    assert classes_of_samples(kind) == ["chair", "chair", "sofa", "table"]


def test_a_lone_folder_of_a_split_is_no_class_of_grids():
    Voxels().make("in/chair/train/1", 0)
    Voxels().make("in/table/train/1", 1)
    Voxels().convert("in/*/train")
    Voxels().make("later/sofa/train/2", 2)
    with pytest.raises(ShardmillError, match="would take the splits train for classes"):
        Voxels().convert("later/sofa/train")
