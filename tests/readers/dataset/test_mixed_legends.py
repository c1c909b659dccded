"""A mixture warns where its datasets give one label or channel different names."""

import numpy as np
import pytest

from shardmill.convert import npy2zarr
from shardmill.readers import MixedDataset, VolumeDataset
from tests.mask_sets import convert_pairs, ids, stored, write_pair
from tests.support import saved


def masks(folder, names):
    write_pair(folder, "a", ids([0, 1]))
    (folder / "classes.txt").write_text("\n".join(names))
    return stored(convert_pairs(folder, classes=folder / "classes.txt").path)


def volumes(folder, names):
    source = saved(folder / "a.npy", np.ones((2, 2, 2, 2), np.uint8))
    npy2zarr(source, folder / "d", axes="czyx", channel_names=names)
    return VolumeDataset(folder / "d", (2, 2, 2), 3)


def test_masks_whose_classes_disagree(tmp_path):
    few = masks(tmp_path / "a", ["sky", "Cat"])
    more = masks(tmp_path / "b", ["sky", "cat", "dog"])
    other = masks(tmp_path / "c", ["sky", "cat", "bird"])
    write_pair(tmp_path / "d", "a", ids([0, 1]))
    unnamed = stored(convert_pairs(tmp_path / "d").path)
    assert len(MixedDataset([more, few, unnamed])) == 3
    with pytest.warns(UserWarning, match="label 2 is dog in dataset 0, and bird in dataset 2"):
        MixedDataset([more, few, other[:1]])


def test_volumes_whose_channels_disagree(tmp_path):
    first, swapped = volumes(tmp_path / "a", ["T1", "T2"]), volumes(tmp_path / "b", ["T2", "T1"])
    assert len(MixedDataset([first, volumes(tmp_path / "c", [])])) == 6
    with pytest.warns(UserWarning, match="channel 0 is T1 in dataset 0, and T2 in dataset 1"):
        MixedDataset([first, swapped])
