"""Sources as people save them: each is read rightly, or refused with a remedy that works."""

import gzip
import pickle
import re
import shlex
import shutil
import sys
import zipfile
from unittest import mock

import h5py
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image as Pillow

from shardmill.convert import npy2zarr
from shardmill.convert.volumes import conversion
from shardmill.formats import ShardmillError
from shardmill.readers import VolumeDataset
from tests.convert.volumes.test_geometry import GREY, converted, hdf5, nifti, ome_image, ome_zarr
from tests.convert.volumes.test_npy2zarr import RAMP, stored, volumes_of
from tests.support import assert_same, cli, contents, saved

CLASSES = (RAMP // 500 % 5).astype(np.uint8)


def refusal(source, out, **options):
    with pytest.raises(ShardmillError) as caught:
        converted(source, out, **options)
    return str(caught.value)


def ome_xml(z, depth=2):
    planes = "".join(
        f'<TiffData FirstZ="{n}" IFD="0" PlaneCount="1"><UUID FileName="z{n}.ome.tif">u{n}</UUID>'
        "</TiffData>"
        for n in (0, 1)
    )
    return (
        f'<?xml version="1.0"?><OME UUID="u{z}"><Image><Pixels DimensionOrder="XYZCT" Type="uint8" '
        f'SizeX="4" SizeY="4" SizeZ="{depth}" SizeC="1" SizeT="1">{planes}</Pixels></Image></OME>'
    )


def write_plane(folder, z, value, depth=2):
    plane = np.full((4, 4), value, np.uint8)
    tifffile.imwrite(folder / f"z{z}.ome.tif", plane, description=ome_xml(z, depth), metadata=None)
    return folder / f"z{z}.ome.tif"


def bioformats2raw(path, count):
    root = zarr.open_group(path, mode="w", zarr_format=2)
    root.attrs["bioformats2raw.layout"] = 3
    for n in range(count):
        ome_image(root.create_group(str(n)), RAMP[None, None] + n, "tczyx", [1, 1, 2, 1, 1])
    return path


def add_labels(path, classes=CLASSES):
    labels = zarr.open_group(path).create_group("labels", attributes={"labels": ["cells"]})
    ome_image(labels.create_group("cells"), classes, "zyx", [2, 1, 1])
    return path


@pytest.mark.parametrize("packing", ["folder", "zip", "zip of the folder"])
def test_bioformats2raw_and_zipped_zarr_convert_and_open(tmp_path, packing):
    source = bioformats2raw(tmp_path / "scan.zarr", 1)
    add_labels(source / "0")
    if packing != "folder":
        inside = (source, ".") if packing == "zip" else (tmp_path, source.name)
        source = shutil.make_archive(source, "zip", *inside)
    volume, warnings = converted(source, tmp_path / "a")
    assert (volume["spacing"], volume["unit"]) == ([2, 1, 1], "micrometer")
    cli("npy2zarr", source, tmp_path / "b", *shlex.split(warnings.partition("pass ")[2]))
    assert_same([stored(tmp_path / "b")[0], stored(tmp_path / "b", "label")], [RAMP, CLASSES])
    dataset = VolumeDataset(source, RAMP.shape)
    dataset[0]
    sample = pickle.loads(pickle.dumps(dataset))[0]
    assert_same([sample["image"][0], sample["label"][0]], [RAMP, CLASSES])


def test_a_zipped_array_of_shards_is_read(tmp_path):
    zarr.create_array(tmp_path / "a", data=RAMP, chunks=(1, 2, 7), shards=(2, 4, 7))
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        source = tmp_path / f"{method}.zip"
        with zipfile.ZipFile(source, "w", method) as archive:
            for path in (tmp_path / "a").rglob("*"):
                archive.write(path, path.relative_to(tmp_path))
        assert_same(VolumeDataset(source, (1, 1, 7), mode="grid")[6]["image"][0, 0, 0], RAMP[1, 1])


def test_the_labels_of_several_images_are_named_by_one_glob(tmp_path):
    for n in (1, 2):
        add_labels(ome_zarr(tmp_path / "in" / f"{n}.zarr", RAMP, "zyx", [2, 1, 1]), CLASSES + n)
    _, pattern = shlex.split(converted(tmp_path / "in", tmp_path / "a")[1].partition("pass ")[2])
    assert converted(tmp_path / "in", tmp_path / "b", label=pattern)[1] == ""
    assert_same(stored(tmp_path / "b", "label", number=1), CLASSES + 2)


def write_two_series(path):
    for array in (RAMP, RAMP[:2]):
        tifffile.imwrite(path, array, append=True, **GREY)


def write_two_arrays(path):
    with h5py.File(hdf5(path), "a") as file:
        file["gt"] = CLASSES


@pytest.mark.parametrize(
    ("name", "write", "other"),
    [
        ("a b.h5", write_two_arrays, "gt"),
        ("a.npz", lambda p: np.savez(p, mask=CLASSES, raw=RAMP), "mask"),
        ("a.tif", write_two_series, "1"),
        ("a.zarr", lambda p: bioformats2raw(p, 2), "1"),
    ],
)
def test_the_suggested_array_converts_and_the_others_are_named(tmp_path, name, write, other):
    write(tmp_path / name)
    example = refusal(tmp_path / name, tmp_path / "d").partition("as in ")[2].removesuffix(".")
    summary = npy2zarr(*shlex.split(example), tmp_path / "d")
    assert_same(stored(tmp_path / "d").squeeze(), RAMP)
    assert f"Not stored: {tmp_path / name}:/{other}." in str(summary)


def test_pages_and_frames_that_are_left_out_are_warned_of(tmp_path):
    notes = "ImageJ=1.11a\nimages=2\nslices=2\n"
    tifffile.imwrite(tmp_path / "a.tif", RAMP, description=notes, metadata=None, **GREY)
    assert "2 of its 3 pages" in converted(tmp_path / "a.tif", tmp_path / "a")[1]
    first, *others = map(Pillow.fromarray, CLASSES + np.arange(3, dtype=np.uint8)[:, None, None])
    first.save(tmp_path / "b.png", save_all=True, append_images=others)
    assert "first frame" in converted(tmp_path / "b.png", tmp_path / "b")[1]


@pytest.mark.parametrize(
    ("shape", "axes", "flags"),
    [
        ((2, 1, 3, 4, 5), "tczyx", []),
        ((2, 3, 1, 4, 5), "tczyx", []),
        ((2, 1, 1, 4, 5), "tczyx", ["--patch", "2,2"]),
        ((2, 4, 5), "tyx", ["--patch", "2,2"]),
        ((2, 4, 5), "tyx", ["--patch", "2"]),
    ],
)
def test_the_suggested_axes_keep_every_time_point(tmp_path, rng, shape, axes, flags):
    values = rng.integers(0, 255, shape, np.uint8)
    source = ome_zarr(tmp_path / "a.zarr", values, axes, [1] * len(shape))
    message = cli("npy2zarr", source, tmp_path / "d", *flags, status=1).stderr
    cli("npy2zarr", source, tmp_path / "d", *flags, *re.search(r"--axes \w+", message)[0].split())
    assert_same(np.sort(stored(tmp_path / "d"), None), np.sort(values, None))


def test_one_number_is_the_patch_of_every_axis(tmp_path):
    for name, array in (("flat", RAMP[0]), ("deep", RAMP)):
        summary = npy2zarr(saved(tmp_path / f"{name}.npy", array), tmp_path / name, patch=2)
        assert str((2,) * array.ndim) in str(summary)
        more = saved(tmp_path / "more.npy", array + 1)
        cli("npy2zarr", more, tmp_path / name, "--append", "--patch", "3")
        assert len(volumes_of(tmp_path / name)) == 2


@pytest.mark.parametrize(("dtype", "top"), [("u1", 100), ("i2", 4), ("i4", 255)])
def test_labels_that_nifti_scaled_are_whole_again(tmp_path, dtype, top):
    classes = np.linspace(0, top, RAMP.size).round().reshape(RAMP.shape)
    image = nifti(tmp_path / "a.nii", affine=np.eye(4))
    for name, values in (("whole.nii", classes), ("shares.nii", classes / top)):
        nibabel.save(nibabel.Nifti1Image(values.T, np.eye(4), dtype=dtype), tmp_path / name)
    converted(image, tmp_path / "a", label=tmp_path / "whole.nii")
    assert_same(stored(tmp_path / "a", "label"), classes)
    assert stored(tmp_path / "a", "label").dtype == np.uint8
    assert "whole numbers" in refusal(image, tmp_path / "b", label=tmp_path / "shares.nii")


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (CLASSES > 2, GREY),
        (CLASSES > 2, {"photometric": "miniswhite"}),
        (CLASSES, {"photometric": "miniswhite"}),
        (CLASSES, {"photometric": "palette", "colormap": np.full((3, 256), 9, np.uint16)}),
        (CLASSES, {"bitspersample": 4, **GREY}),
        (CLASSES.astype(np.int8) - 3, {"compression": "zlib", "predictor": True, **GREY}),
        (CLASSES.astype(">i2") - 3, GREY),
    ],
)
def test_a_tiff_keeps_the_numbers_in_its_file(tmp_path, values, options):
    try:
        tifffile.imwrite(tmp_path / "a.tif", values, **options)
    except NotImplementedError:
        pytest.skip("this version of imagecodecs cannot write the file")
    converted(tmp_path / "a.tif", tmp_path / "d")
    assert_same(stored(tmp_path / "d"), values)


def nnunet(root, channels):
    for case in ("case_001", "case_002"):
        saved(root / "labelsTr" / f"{case}.npy", CLASSES)
        for channel in range(channels):
            saved(root / "imagesTr" / f"{case}_{channel:04d}.npy", RAMP + channel)
    return root


def test_an_nnunet_folder_is_refused_with_a_command_that_pairs_it(tmp_path):
    command = refusal(nnunet(tmp_path / "set", 1), tmp_path / "d").partition("parts: convert")[2]
    cli(*(tmp_path / "d" if word == "OUT" else word for word in shlex.split(command)))
    assert [[*v["arrays"]] for v in volumes_of(tmp_path / "d")] == [["image", "label"]] * 2


def test_channel_files_are_not_taken_for_volumes(tmp_path):
    root, out = nnunet(tmp_path / "set", 2), tmp_path / "d"
    for source in (root, root / "imagesTr"):
        assert "channels of one case" in refusal(source, out)
    images = (root / "imagesTr").rename(root / "scans")
    (pattern,) = shlex.split(refusal(images, out, label=root / "labelsTr").partition("channel:")[2])
    assert converted(pattern, out, label=root / "labelsTr")[1] == ""
    assert "separate volumes" in converted(images, tmp_path / "e")[1]
    numbered = [saved(tmp_path / "n" / f"scan_000{n}.npy", RAMP) for n in range(3)]
    assert converted(numbered, tmp_path / "f")[1] == ""
    saved(tmp_path / "n" / "masks" / "scan_0000.npy", CLASSES)
    assert "Labels need --label" in converted(tmp_path / "n", tmp_path / "g")[1]


def test_channels_that_are_named_in_another_order_are_warned_of(tmp_path):
    metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite(tmp_path / "a.ome.tif", RAMP[:2], metadata=metadata)
    other = ome_zarr(tmp_path / "b.zarr", RAMP[:2], "cyx", [1, 1, 1])
    for names, warns in ((["DAPI", "GFP"], False), (["GFP", "DAPI"], True)):
        zarr.open_group(other).attrs["omero"] = {"channels": [{"label": name} for name in names]}
        _, warnings = converted([tmp_path / "a.ome.tif", other], tmp_path / "d", overwrite=True)
        assert ("channel 0 is GFP, which is channel 1" in warnings) == warns


def test_an_hdf5_filter_that_is_missing_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "hdf5plugin", None)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        array = file.create_dataset(
            "a", (4, 4), "u1", chunks=(4, 4), compression=32015, allow_unknown_filter=True
        )
        array.id.write_direct_chunk((0, 0), b"packed")
    assert re.search("filter zstd.*install hdf5plugin", refusal(tmp_path / "a.h5", tmp_path / "d"))


def write_linked_parts(folder, value):
    hdf5(folder / "part.h5", np.full((2, 4, 4), value, np.uint8))
    (folder / "part.raw").write_bytes(bytes([value]) * 32)
    write_plane(folder, 1, value)


def write_fronts(folder):
    """Files whose values lie in those of `write_linked_parts`."""
    for name, part in (("virtual.h5", "part.h5"), ("nested.h5", "virtual.h5")):
        layout = h5py.VirtualLayout((2, 4, 4), np.uint8)
        layout[:] = h5py.VirtualSource(part, "raw", (2, 4, 4))
        with h5py.File(folder / name, "w") as file:
            file.create_virtual_dataset("raw", layout)
    with h5py.File(folder / "link.h5", "w") as file:
        file["raw"] = h5py.ExternalLink("part.h5", "raw")
    with h5py.File(folder / "external.h5", "w") as file:
        file.create_dataset("raw", (2, 4, 4), "u1", external=[(folder / "part.raw", 0, 32)])
    write_plane(folder, 0, 0)


@pytest.mark.parametrize("name", ["nested.h5", "link.h5", "external.h5", "z0.ome.tif"])
def test_a_resume_notices_that_a_linked_part_has_changed(tmp_path, name):
    write_linked_parts(tmp_path, 1)
    write_fronts(tmp_path)
    npy2zarr(tmp_path / name, tmp_path / "d", part="0/2")
    write_linked_parts(tmp_path, 2)
    npy2zarr(tmp_path / name, tmp_path / "d")
    assert stored(tmp_path / "d").max() == 2


def test_a_linked_part_that_lost_its_values_is_not_read_as_zeros(tmp_path):
    write_linked_parts(tmp_path, 1)
    write_fronts(tmp_path)
    assert "one set" in converted(f"{tmp_path}/*.tif", tmp_path / "set")[1]
    h5py.File(tmp_path / "part.h5", "w").close()
    (tmp_path / "part.raw").write_bytes(b"short")
    for name in ("nested.h5", "link.h5:/raw", "external.h5"):
        assert "its part" in refusal(f"{tmp_path}/{name}", tmp_path / "d")


def write_huge_hdf5(path, side, chunk):
    with h5py.File(path, "w") as file:
        file.create_dataset("a", (side,) * 3, "u1", chunks=(chunk,) * 3)


def write_huge_nifti(path):
    header = nibabel.Nifti2Header()
    header.set_data_shape((10**5,) * 3)
    header.set_data_offset(544)
    path.write_bytes(gzip.compress(header.binaryblock + bytes(100)))


HUGE = {
    "a.h5": lambda p: write_huge_hdf5(p, 10**5, 64),
    "sparse.h5": lambda p: write_huge_hdf5(p, 10**4, 256),
    "crumbs.h5": lambda p: write_huge_hdf5(p, 1000, 1),
    "a.zarr": lambda p: zarr.create_array(p, shape=(10**5,) * 3, dtype="u1", chunks=(64,) * 3),
    "a.nii.gz": write_huge_nifti,
    "z0.ome.tif": lambda p: write_plane(p.parent, 0, 0, depth=10**14),
}


@pytest.mark.parametrize("name", HUGE)
def test_a_tiny_file_that_declares_too_much_is_refused(tmp_path, name):
    HUGE[name](tmp_path / name)
    assert re.search("declares .* the limit", refusal(tmp_path / name, tmp_path / "d"))


def test_a_zipped_zarr_and_bioformats2raws_layout_are_read_from_the_web(tmp_path, web):
    source = bioformats2raw(tmp_path / "scan.zarr", 1)
    shutil.make_archive(source, "zip", source)
    converted(f"{web.url}/scan.zarr.zip", tmp_path / "d")
    for name in ("scan.zarr", "scan.zarr.zip"):
        sample = VolumeDataset(f"{web.url}/{name}", RAMP.shape)[0]
        assert_same([stored(tmp_path / "d")[0], sample["image"][0]], [RAMP, RAMP])


@pytest.mark.parametrize("start", ["/", "./", "/data//"])
def test_a_zipped_zarr_is_read_however_its_names_begin(start, tmp_path):
    source = bioformats2raw(tmp_path / "scan.zarr", 1)
    with zipfile.ZipFile(tmp_path / "a.zarr.zip", "w") as archive:
        for name, data in contents(source).items():
            archive.writestr(start + name, data)
    converted(tmp_path / "a.zarr.zip", tmp_path / "d")
    assert_same(stored(tmp_path / "d")[0], RAMP)


def test_volumes_that_do_not_fit_are_skipped_in_one_go(tmp_path, monkeypatch):
    saved(tmp_path / "in" / "a.npy", np.zeros((2, 2), complex))
    for n in range(6):
        saved(tmp_path / "in" / f"b{n}.npy", RAMP if n == 0 else RAMP[0])
    check = mock.Mock(wraps=conversion.check_volumes)
    monkeypatch.setattr(conversion, "check_volumes", check)
    summary = npy2zarr(tmp_path / "in", tmp_path / "d", skip_bad=True)
    assert (summary.samples, len(summary.skipped), check.call_count) == (1, 6, 3)
