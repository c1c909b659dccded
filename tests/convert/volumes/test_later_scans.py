"""Scans that come after a store was made: `--like` and `--append` keep to its channels."""

from pathlib import Path

import numpy as np
import pytest

from shardmill.convert import npy2zarr
from shardmill.formats import ShardmillError
from shardmill.readers import VolumeDataset
from tests.support import saved

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def write_case(stem, endings, step=10):
    """Channel n runs from n + 1 steps up."""
    for number, ending in enumerate(endings):
        saved(
            Path(f"{stem}_{ending}.npy"),
            np.arange(8, dtype="f4").reshape(2, 2, 2) + step * (number + 1),
        )


def convert(folder, first, second, out, **flags):
    return npy2zarr(f"{folder}/*_{first}.npy", out, channel=f"{folder}/*_{second}.npy", **flags)


@pytest.mark.parametrize(("out", "flags"), [("e", {"like": "d"}), ("d", {"append": True})])
@pytest.mark.parametrize("is_swapped", [False, True])
def test_a_file_that_is_named_for_another_channel_is_warned_of(out, flags, is_swapped):
    write_case("old/a", ["flair", "t1"])
    write_case("new/b", ["flair", "t1"], step=100)
    assert not convert("old", "flair", "t1", "d", channel_names=["FLAIR", "T1"]).warnings
    order = ("t1", "flair") if is_swapped else ("flair", "t1")
    warnings = convert("new", *order, out, **flags).warnings
    expected = "b_t1.npy: it is named for the channel T1, but is stored as FLAIR"
    assert [expected in warning for warning in warnings] == [True] * is_swapped


def test_a_channels_name_may_hold_that_of_another():
    write_case("in/a", ["t2", "t2flair"])
    Path("in/a_t2flair.npy").rename("in/a_t2_flair.npy")
    assert not convert("in", "t2", "t2_flair", "d", channel_names=["T2", "T2-FLAIR"]).warnings


@pytest.mark.parametrize("flags", [{}, {"like": "model"}])
def test_numbered_files_are_one_case_in_an_append_too(flags):
    for folder, case in (("old", "a"), ("day0", "b"), ("day1", "c")):
        write_case(f"{folder}/{case}", ["0000", "0001"])
    convert("old", "0000", "0001", "model", clip=(11, 25))
    npy2zarr("day0", "d", like="model", append=True)
    summary = npy2zarr(["day0", "day1"], "d", append=True, **flags)
    assert "VolumeDataset('d', (2, 2, 2))" in str(summary)
    dataset = VolumeDataset("d", (2, 2, 2), mode="grid")
    assert [volume["name"] for volume in dataset.volumes] == ["b", "c"]
    assert [(crop["image"].min(), crop["image"].max()) for crop in dataset] == [(11, 25)] * 2


def test_an_append_is_not_like_a_store_that_was_prepared_otherwise():
    write_case("a", ["x", "y"])
    npy2zarr("a_x.npy", "model", normalize="zscore")
    npy2zarr("a_x.npy", "d")
    with pytest.raises(ShardmillError, match="not prepared as those of model"):
        npy2zarr("a_y.npy", "d", like="model", append=True)
