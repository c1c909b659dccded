import json
import sys
import warnings

import nibabel
import numpy as np
import pytest
import tensorstore
import zarr
from hypothesis import given
from hypothesis import strategies as st
from ome_zarr_models.v05 import Image

from shardmill.convert import npy2zarr
from shardmill.convert.volumes.options import VolumeOptions
from shardmill.formats import ShardmillError, validate
from shardmill.formats.statistics.tallies import merge_tallies, tally_rows
from shardmill.formats.stores import chunking
from shardmill.formats.stores.array import CODECS
from shardmill.readers import VolumeDataset
from tests.support import assert_same, cli, contents, python, saved

RAMP = np.arange(3 * 5 * 7, dtype=np.uint16).reshape(3, 5, 7) * 500


def volumes_of(store):
    return json.loads((store / "zarr.json").read_text())["attributes"]["shardmill"]["volumes"]


def stored(store, role="image", number=0, level=0):
    """As zarr-python reads it."""
    path = volumes_of(store)[number]["arrays"][role]["path"]
    return zarr.open_group(store, mode="r")[f"{path[:-1]}{level}"][:]


@pytest.fixture
def tiny_chunks(monkeypatch):
    monkeypatch.setattr(chunking, "_SHARD_BYTES", 600)
    for name in ("_RAW", "_COMPRESSED"):
        policy = getattr(chunking, name)._replace(least_bytes=32, most_bytes=128)
        monkeypatch.setattr(chunking, name, policy)


@pytest.mark.parametrize("codec", ["none", "zstd", "lz4"])
def test_a_store_is_valid_ome_zarr_with_any_workers(tmp_path, rng, tiny_chunks, codec):
    image, label = (
        rng.random((9, 13, 10, 2), np.float32),
        rng.integers(2**24, 2**24 + 9, (9, 13, 10), np.uint32),
    )
    arrays = {"label": label, "label_aux": rng.random((9, 13, 10, 3)), "mask": label % 2 == 0}
    files = {role: saved(tmp_path / f"{role}.npy", array) for role, array in arrays.items()}
    options = {
        "axes": "zyxc",
        "spacing": "8,4,4",
        "unit": "nanometer",
        "patch": "4,4,4",
        "levels": 3,
    }
    for workers in (1, 2) if codec == "zstd" else (1,):
        npy2zarr(
            saved(tmp_path / "i.npy", image),
            out := tmp_path / str(workers),
            codec=codec,
            workers=workers,
            **files,
            **options,
        )
    assert contents(tmp_path / "1") == contents(out)
    assert validate(out).ok
    for name, group in zarr.open_group(out, mode="r").groups():
        assert name.startswith("indexes") or Image.from_zarr(group)
    for role, array in {"image": image, **arrays}.items():
        path = str(out / volumes_of(out)[0]["arrays"][role]["path"])
        found = tensorstore.open({"driver": "zarr3", "kvstore": {"driver": "file", "path": path}})
        assert_same(
            found.result().read().result(), np.moveaxis(array, 3, 0) if array.ndim == 4 else array
        )
    assert_same(stored(out, "label", level=1), label[:, ::2, ::2])
    assert_same(stored(out, "label", level=2), label[::2, ::4, ::4])
    assert_same(
        stored(out, level=1)[1, :, :6],
        image[:, :12, :, 1].reshape(9, 6, 2, 5, 2).mean((2, 4)),
        atol=1e-6,
    )


@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_the_manifest_has_statistics_counts_and_the_masks_box(tmp_path, rng, tiny_chunks, dtype):
    image, mask = (
        rng.normal(0, 900, (2, 12, 20, 20)).astype(dtype),
        np.zeros((12, 20, 20), np.float32),
    )
    mask[3, 4, 5] = mask[7, 19, 6] = 255
    path = saved(tmp_path / "m.npy", mask)
    npy2zarr(
        saved(tmp_path / "i.npy", image),
        tmp_path / "d",
        axes="czyx",
        mask=path,
        label=path,
        patch="8,8,8",
    )
    arrays, stats = (
        volumes_of(tmp_path / "d")[0]["arrays"],
        VolumeDataset(tmp_path / "d", (2, 2, 2)).stats["image"],
    )
    for name in ("min", "max", "mean", "std"):
        np.testing.assert_allclose(stats[name], getattr(np, name)(image.astype(float), (1, 2, 3)))
    np.testing.assert_allclose(
        stats["p95"], np.percentile(image, 95, (1, 2, 3)), rtol=0.02 if dtype == "f4" else 1e-9
    )
    assert arrays["mask"]["box"] == [[3, 4, 5], [8, 20, 7]]
    assert (arrays["label"]["counts"], arrays["label"]["dtype"]) == ({"0": 4798, "255": 2}, "uint8")


def test_merged_statistics_leave_out_what_is_not_finite(rng):
    rows = rng.normal(5, 2, (9000, 2))
    rows[::7, 0], rows[:, 1] = np.inf, np.nan
    parts = [tally_rows(part) for part in np.split(rows, [1, 4000])]
    found = merge_tallies(parts).describe((2,), {"q": 0.99})
    finite = rows[np.isfinite(rows)]
    assert found["std"] == [pytest.approx(finite.std()), None]
    assert abs((finite < found["q"][0]).mean() - 0.99) < 0.001


@pytest.mark.parametrize(
    ("images", "labels", "expected"),
    [
        (["a", "b", "c"], ["c", "a"], [1, None, 0]),
        (["s2_image", "s10_image"], ["s10_seg", "s2_seg"], [1, 0]),
        (
            ["case_001_0000", "case_002_0000", "case_003_0000"],
            ["case_003", "case_001"],
            [1, None, 0],
        ),
        (["train_1_0000", "test_1_0000", "train_2_0000"], ["train_2", "train_1"], [1, None, 0]),
        (["liver_1", "liver_2"], ["tumour_2", "tumour_1"], [1, 0]),
        (["left", "right"], ["one", "two"], [0, 1]),
        (["s1", "s2", "s3"], ["s1", "s3", "s4"], "named like s4"),
        (["left", "right"], ["one"], "2 images and 1 file"),
    ],
)
def test_files_are_paired_by_name_where_names_match(tmp_path, images, labels, expected):
    sources = [saved(tmp_path / "i" / f"{name}.npy", np.zeros((2, 2))) for name in images]
    files = [
        saved(tmp_path / "l" / f"{name}.npy", np.full((2, 2), n)) for n, name in enumerate(labels)
    ]
    if isinstance(expected, str):
        with pytest.raises(ShardmillError, match=expected):
            npy2zarr(sources, tmp_path / "d", label=files)
        return
    summary = npy2zarr(sources, tmp_path / "d", label=files)
    samples = VolumeDataset(tmp_path / "d", (2, 2), mode="grid")
    assert [s["label"].max() if s.get("has_label", True) else None for s in samples] == expected
    assert any("Check how" in w for w in summary.warnings) == (images[0] in ("liver_1", "left"))
    assert f"{images[0]}.npy (float64, raw) + label {labels[expected[0]]}.npy" in str(summary)


@pytest.mark.parametrize(
    ("image", "flags", "message"),
    [
        (np.zeros((3, 4, 4, 4)), [], "--axes czyx or zyxc"),
        (np.zeros((4, 4, 3)), ["--patch", "2,2"], "--axes cyx, yxc"),
        (np.zeros((4, 4, 3)), ["--label", "l.npy"], "l.npy has shape (4, 4)"),
        (np.zeros((4, 4)), ["--label", "l.npy"], "holds 0.5, but labels"),
        (np.zeros((4, 4), complex), [], "real numbers"),
        (np.zeros(4), [], "2 or 3 axes"),
        (np.full((4, 4), 256), ["--dtype", "uint8"], "256 does not fit uint8"),
        (np.full((4, 4), 1e6), ["--dtype", "float16"], "does not fit float16"),
        (np.full((4, 4), np.nan), ["--dtype", "int16"], "nan does not fit"),
    ],
)
def test_what_would_need_a_guess_or_lose_values_is_refused(
    tmp_path, monkeypatch, image, flags, message
):
    monkeypatch.chdir(tmp_path)
    np.save("l.npy", np.full((4, 4), 0.5))
    assert (
        message in cli("npy2zarr", saved(tmp_path / "i.npy", image), "d", *flags, status=1).stderr
    )


def test_preprocessing_equals_numpy(tmp_path, rng, tiny_chunks):
    source = saved(tmp_path / "i.npy", image := rng.integers(-2000, 2000, (9, 9, 9), np.int16))
    cli("npy2zarr", source, tmp_path / "a", "--clip", "-1000,400", "--normalize", "zscore")
    clipped = image.clip(-1000, 400)
    assert_same(stored(tmp_path / "a"), (clipped - clipped.mean()) / clipped.std(), atol=1e-6)
    npy2zarr(source, tmp_path / "b", clip=("5%", "95%"), normalize="minmax", dtype=np.uint8)
    clipped = image.clip(*np.percentile(image, [5, 95])).round()
    assert (
        np.abs(stored(tmp_path / "b") - (clipped - clipped.min()) / np.ptp(clipped) * 255).max()
        <= 0.5001
    )
    npy2zarr(
        source,
        tmp_path / "c",
        preprocess=lambda a: {"image": a["image"][::2], "mask": a["image"][::2] > 0},
    )
    assert_same(stored(tmp_path / "c", "mask"), image[::2] > 0)


def test_a_bad_label_takes_its_image_with_it(tmp_path):
    for name, value in (("a", 1.0), ("b", 0.5)):
        saved(tmp_path / "i" / f"{name}.npy", RAMP)
        saved(tmp_path / "l" / f"{name}.npy", np.full(RAMP.shape, value))
    summary = npy2zarr(tmp_path / "i", tmp_path / "d", label=tmp_path / "l", skip_bad=True)
    assert (summary.samples, [*summary.skipped]) == (1, [str(tmp_path / "i" / "b.npy")])


@given(
    st.lists(st.integers(1, 10**5), min_size=3, max_size=4),
    st.lists(st.integers(1, 10**5), min_size=3, max_size=3),
    st.sampled_from(["none", "lz4"]),
)
def test_no_patch_makes_a_chunk_near_bloscs_limit(shape, patch, codec):
    spec = chunking.choose_layout(tuple(shape), "uint64", tuple(patch), codec)
    assert spec.chunk_bytes <= 1 << 21
    assert np.prod(spec.shards) * 8 <= 1 << 26
    assert not np.remainder(spec.shards, spec.chunks).any()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("fortran", [False, True])
def test_memory_stays_far_below_the_volumes_size(tmp_path, fortran):
    np.lib.format.open_memmap(tmp_path / "v.npy", "w+", np.uint64, (256, 512, 512), fortran)
    code = """
from shardmill.convert import npy2zarr
npy2zarr("v.npy", "d", workers=1, quiet=True)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    assert int(python(code, cwd=tmp_path)) < 300_000


def test_a_window_scales_every_image_alike(tmp_path):
    source = saved(tmp_path / "a.npy", np.array([[-2000, 0], [1000, 1207]], np.int16))
    npy2zarr(source, tmp_path / "d", clip=(-1000, 3000), normalize="minmax")
    assert_same(
        VolumeDataset(tmp_path / "d", (2, 2))[0]["image"], [[[0, 0.25], [0.5, 0.55175]]], 1e-6
    )


def test_a_function_that_resamples_does_not_keep_the_affine(tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.ones((4, 4, 4), np.uint8), np.eye(4)), tmp_path / "a.nii")
    summary = npy2zarr(
        tmp_path / "a.nii", tmp_path / "d", preprocess=lambda a: {"image": a["image"][::2]}
    )
    assert "pass spacing=" in summary.warnings[0]
    assert "affine" not in VolumeDataset(tmp_path / "d", (2, 2, 2)).volumes[0]


@pytest.mark.parametrize("action", ["error", "ignore"])
def test_no_setting_of_warnings_makes_infinities_a_bad_source(tmp_path, action):
    source = saved(tmp_path / "a.npy", np.array([[np.inf, -np.inf], [1e-30, 1]], np.float32))
    with warnings.catch_warnings(action=action), np.errstate(invalid="raise"):
        npy2zarr(source, tmp_path / "d", levels=2, dtype="float16")
    assert_same(stored(tmp_path / "d"), [[np.inf, -np.inf], [0, 1]])
    assert_same(stored(tmp_path / "d", level=1), [[np.nan]])


def test_an_append_must_be_given_the_function_again(tmp_path):
    first, second = (saved(tmp_path / f"{n}.npy", RAMP + n) for n in (1, 2))
    npy2zarr(first, tmp_path / "d", preprocess=dict)
    with pytest.raises(ShardmillError, match="made with preprocess=True"):
        npy2zarr(second, tmp_path / "d", append=True)
    assert npy2zarr(second, tmp_path / "d", append=True, preprocess=dict).samples == 1


def test_the_options_name_the_codecs_that_stores_have():
    assert VolumeOptions.declared["codec"].parse.choices == ("auto", *CODECS)


def test_an_image_that_is_given_twice_is_stored_twice(tmp_path):
    npy2zarr([saved(tmp_path / "a.npy", RAMP)] * 2, tmp_path / "d")
    assert [volume["name"] for volume in volumes_of(tmp_path / "d")] == ["a", "a-2"]
