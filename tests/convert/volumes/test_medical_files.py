"""NRRD, MetaImage and DICOM: the values and geometry that SimpleITK reads, or a clear refusal."""

import bz2
import sys

import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from shardmill.convert import export
from tests.convert.volumes.test_geometry import converted, nifti
from tests.convert.volumes.test_npy2zarr import stored, volumes_of
from tests.convert.volumes.test_sets import IMAGE, LABEL, as_inspect_says, manifest_of
from tests.convert.volumes.test_sources import refusal
from tests.support import PUBLIC, assert_same, contents, needs_public

TURNED = (0.6, -0.8, 0, 0.8, 0.6, 0, 0, 0, 1)
PIXELS = IMAGE.astype(np.int16) - 50
UID = "1.2.826.0.1.77"


def itk_image(array=PIXELS, **options):
    image = sitk.GetImageFromArray(array, **options)
    image.SetSpacing((0.5, 0.75, 3))
    image.SetOrigin((10, -20, 30))
    image.SetDirection(TURNED)
    return image


def written(path, image=None, compress=False):
    sitk.WriteImage(image or itk_image(), path, compress)
    return path


def assert_like(store, image):
    values = sitk.GetArrayFromImage(image)
    np.testing.assert_array_equal(
        stored(store), np.moveaxis(values, 3, 0) if values.ndim == 4 else values
    )
    volume = volumes_of(store)[0]
    np.testing.assert_allclose(volume["spacing"], image.GetSpacing()[::-1], rtol=1e-5)
    for index in ((0, 0, 0), (3, 2, 1)):
        lps = np.array(volume["affine"]) @ [*index, 1] * [-1, -1, 1, 1]
        np.testing.assert_allclose(lps[:3], image.TransformIndexToPhysicalPoint(index), atol=1e-4)


def read_series(folder):
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".mha", ".mhd"])
def test_itk_files_are_read_as_simpleitk_does_unless_cut(suffix, compress, tmp_path):
    (folder := tmp_path / "in").mkdir()
    image = itk_image(np.stack([PIXELS, -PIXELS], -1)) if compress else itk_image()
    path = written(folder / f"a{suffix}", image, compress)
    assert converted(folder, tmp_path / "d")[1] == ""
    assert_like(tmp_path / "d", image)
    values = next((file for file in folder.iterdir() if file != path), path)
    values.write_bytes(values.read_bytes()[:-3])
    assert f"a{suffix}: cannot be read" in refusal(path, tmp_path / "e")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("NDims = 3", "NDims = -1", "its NDims must count"),
        ("NDims = 3", "NDims = 4000", "its NDims must count"),
        ("MET_SHORT", "MET_" + "S" * 900, "its ElementType cannot be"),
        ("Offset = 10", "Offset = ten", "its Offset cannot be 'ten"),
    ],
    ids=["negative", "many", "long", "text"],
)
def test_a_metaimage_header_that_could_crash_simpleitk_is_refused(old, new, cause, tmp_path):
    path = written(tmp_path / "a.mha")
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    assert cause in refusal(path, tmp_path / "d")


def test_a_metaimage_may_have_notes_of_any_length(tmp_path):
    path = written(tmp_path / "a.mha")
    path.write_bytes(b"Name = " + b"n" * 9000 + b"\n" + b"k" * 9000 + b" = v\n" + path.read_bytes())
    converted(path, tmp_path / "d")
    assert_like(tmp_path / "d", itk_image())


@pytest.mark.parametrize(
    ("encoding", "data"),
    [
        ("raw", PIXELS.astype(">i2").tobytes()),
        ("bzip2", bz2.compress(PIXELS.astype(">i2").tobytes())),
        ("ascii", " ".join(map(str, PIXELS.ravel())).encode()),
    ],
    ids=["raw", "bzip2", "ascii"],
)
def test_nrrd_of_other_programs(encoding, data, tmp_path, web):
    header = (
        "NRRD0004\n# A comment\ntype: short\ndimension: 3\nspace: RAS\nsizes: 7 5 3\nendian: big\n"
        "space directions: (0,2,0) (1,0,0) (0,0,3)\nspace origin: (4,5,6)\n"
        f"encoding: {encoding}\n\n"
    )
    (tmp_path / "a.nrrd").write_bytes(header.encode() + data)
    volume, _ = converted(f"{web.url}/a.nrrd", tmp_path / "d")
    assert_same(stored(tmp_path / "d"), PIXELS)
    assert volume["affine"][:3] == [[0, 1, 0, 4], [2, 0, 0, 5], [0, 0, 3, 6]]


def test_an_append_tells_apart_scans_with_the_same_header(tmp_path):
    for day in (0, 1):
        (tmp_path / f"day{day}").mkdir()
        path = written(tmp_path / f"day{day}" / "scan.mhd", itk_image(PIXELS + day))
        converted(path, tmp_path / "d", append=True)
    assert_same(stored(tmp_path / "d", number=1), PIXELS + 1)


def test_a_spacing_that_nrrd_does_not_give_is_warned_of(tmp_path):
    header = b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 7 5 3\nspacings: 1 2 nan\nencoding: raw"
    (tmp_path / "a.nrrd").write_bytes(header + b"\n\n" + IMAGE.tobytes())
    assert "no spacing along z" in converted(tmp_path / "a.nrrd", tmp_path / "d")[1]


def test_inspect_takes_a_fourth_axis_for_channels(tmp_path):
    image = sitk.GetImageFromArray(np.stack([IMAGE, LABEL]), isVector=False)
    as_inspect_says(written(tmp_path / "a.mha", image), tmp_path / "d")
    assert_same(stored(tmp_path / "d"), np.stack([IMAGE, LABEL]))


def test_a_trimmed_segmentation_of_slicer_is_put_in_its_place(tmp_path):
    (folder := tmp_path / "in").mkdir()
    written(folder / "a.nrrd")
    part = itk_image(LABEL % 2)[2:5, 1:, 1:]
    for key, value in {"ID": "s", "Name": "liver", "LabelValue": "1"}.items():
        part.SetMetaData(f"Segment0_{key}", value)
    written(folder / "a.seg.nrrd", part)
    as_inspect_says(folder, out := tmp_path / "d")
    expected = np.zeros_like(LABEL)
    expected[1:, 1:, 2:5] = LABEL[1:, 1:, 2:5] % 2
    assert_same(stored(out, "label"), expected)
    assert manifest_of(out)["legend"] == {"label_names": {"liver": 1}}
    assert "mask" not in volumes_of(out)[0]["arrays"]


def test_a_folder_with_nifti_too_gives_only_that(tmp_path):
    (folder := tmp_path / "in").mkdir()
    nifti(folder / "a.nii")
    written(folder / "b.nrrd")
    series(folder / "ct")
    warnings = converted(folder, tmp_path / "d")[1]
    assert "b.nrrd" in warnings
    assert "IM7" in warnings
    assert len(volumes_of(tmp_path / "d")) == 1


def ct_slice(z, uid=UID, **tags):
    file = pydicom.Dataset()
    file.file_meta = pydicom.FileMetaDataset()
    file.set_pixel_data(PIXELS[z % 3], "MONOCHROME2", 16)
    usual = {
        "SOPClassUID": pydicom.uid.CTImageStorage,
        "SOPInstanceUID": f"{uid}.{z}",
        "SeriesInstanceUID": uid,
        "Modality": "CT",
        "PatientName": "Doe^Jane",
        "PatientID": "X4711",
        "ImagePositionPatient": [10, -20, 30 + 2.5 * z],
        "ImageOrientationPatient": [0.6, 0.8, 0, -0.8, 0.6, 0],
        "PixelSpacing": [0.75, 0.5],
        "RescaleSlope": z + 1,
        "RescaleIntercept": -1024,
    }
    file.update(usual | tags)
    return file


def series(folder, slices=None, prefix="IM"):
    """Its files have no suffix, and their names run against their positions."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, file in enumerate(slices or map(ct_slice, range(3))):
        file.save_as(folder / f"{prefix}{9 - number}", enforce_file_format=True)
    return folder


RESCALED = (PIXELS * np.arange(1, 4)[:, None, None] - 1024).astype(np.int32)


def test_a_series_is_ordered_by_position_and_each_slice_rescaled(tmp_path):
    folder = series(tmp_path / "case")
    (folder / "DICOMDIR").touch()
    for number, source in enumerate((folder, folder / "DICOMDIR", [*folder.glob("IM*")])):
        volume, warnings = converted(source, tmp_path / f"d{number}")
        assert (volume["name"], warnings) == ("case", "")
        assert_same(stored(tmp_path / f"d{number}"), RESCALED)
    (folder / "DICOMDIR").unlink()
    assert_like(tmp_path / "d0", read_series(folder))


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        ("70", lambda a: imagecodecs.jpeg8_encode(a.view("u2"), lossless=True, bitspersample=16)),
        ("80", lambda a: imagecodecs.jpegls_encode(a.view("u2"))),
        ("90", lambda a: imagecodecs.jpeg2k_encode(a, codecformat="j2k", reversible=True)),
    ],
)
def test_compressed_slices(syntax, encode, tmp_path):
    slices = [ct_slice(z) for z in range(3)]
    for file, pixels in zip(slices, PIXELS, strict=True):
        file.file_meta.TransferSyntaxUID = f"1.2.840.10008.1.2.4.{syntax}"
        file.PixelData = pydicom.encaps.encapsulate([encode(pixels)])
    converted(folder := series(tmp_path / "case", slices), tmp_path / "d")
    assert_same(stored(tmp_path / "d"), RESCALED)
    (folder / "IM8").write_bytes((folder / "IM8").read_bytes()[:-20])
    assert "IM8 cannot be read" in refusal(folder, tmp_path / "e")


def test_an_enhanced_image_has_a_position_for_each_frame(tmp_path):
    def group(**tags):
        item = pydicom.Dataset()
        item.update(tags)
        return [item]

    file = ct_slice(0)
    file.set_pixel_data(PIXELS[::-1].copy(), "MONOCHROME2", 16)
    assert "several frames" in refusal(series(tmp_path / "case", [file]), tmp_path / "d")
    file.PerFrameFunctionalGroupsSequence = [
        *(
            group(
                PlanePositionSequence=group(ImagePositionPatient=[0, 0, z]),
                PixelValueTransformationSequence=group(RescaleSlope=z + 1),
            )[0]
            for z in (2, 1, 0)
        )
    ]
    converted(series(tmp_path / "case", [file]), tmp_path / "d")
    assert_same(stored(tmp_path / "d"), RESCALED)


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"ImagePositionPatient": [10, -20, 40]}, "gap or uneven slices: IM7 and IM6"),
        ({"ImagePositionPatient": [10, -20, 35]}, "same position"),
        ({"ImagePositionPatient": [10, -19, 37.5]}, "IM6 lies 1 mm to the side"),
        ({"ImagePositionPatient": None}, "IM6 has no usable ImagePositionPatient"),
        ({"PixelSpacing": [1, 1]}, "IM6 has the PixelSpacing"),
        ({"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}, "IM6 has the ImageOrientation"),
    ],
)
def test_a_series_that_is_no_grid_is_refused(tags, cause, tmp_path):
    folder = series(tmp_path / "case", [*map(ct_slice, range(3)), ct_slice(3, **tags)])
    assert cause in refusal(folder, tmp_path / "d")


def test_a_series_is_exported_under_its_folders_name_and_on_its_grid(tmp_path):
    folder, store = series(tmp_path / "in" / "case 1.5"), tmp_path / "d"
    converted(folder.parent, store, orient="SLP")
    export(store, "nifti", to=tmp_path / "out", like=store, scores=True, workers=1, quiet=True)
    converted(folder, tmp_path / "plain")
    assert_like(tmp_path / "plain", sitk.ReadImage(tmp_path / "out" / "case 1.5.nii.gz"))


def test_a_cut_last_slice_is_never_dropped_or_filled(tmp_path):
    folder = series(tmp_path / "case")
    data = (folder / "IM7").read_bytes()
    for size in (0, 140, 400, 520, len(data) - 82, len(data) - 2):
        (folder / "IM7").write_bytes(data[:size])
        assert "IM7" in refusal(folder, tmp_path / "d")


@pytest.mark.parametrize("tag", [b"\2\0\2\0", b"\x08\0\x16\0"])
def test_an_unreadable_tag_that_is_not_needed_loses_no_slice(tag, tmp_path):
    file = series(tmp_path / "case") / "IM7"
    file.write_bytes(file.read_bytes().replace(tag + b"UI", tag + b"UD"))
    converted(file.parent, tmp_path / "d")
    assert_same(stored(tmp_path / "d"), RESCALED)


def test_several_series_in_a_folder_are_a_volume_each(tmp_path):
    for number in (2, 3):
        slices = [ct_slice(z, f"{UID}{number}", SeriesNumber=number) for z in range(number)]
        series(tmp_path / "case", slices, prefix=f"S{number}")
    series(tmp_path / "case", [ct_slice(7, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])])
    assert "IM9 (a localizer)" in converted(tmp_path / "case", tmp_path / "d")[1]
    depths = {volume["name"]: volume["shape"][0] for volume in volumes_of(tmp_path / "d")}
    assert depths == {"case-2": 2, "case-3": 3}
    series(tmp_path / "case", [ct_slice(z, SeriesNumber=4) for z in range(2)], prefix="S4")
    converted(tmp_path / "case", tmp_path / "d", append=True)
    assert [volume["name"] for volume in volumes_of(tmp_path / "d")] == [*depths, "case-4"]


def test_no_patient_detail_is_stored(tmp_path):
    root, out = tmp_path / "in", tmp_path / "d"
    for number, name in enumerate(("JaneDoe", "x4711", f"{UID}.5", "case_7", "DOE_cut")):
        slices = [ct_slice(z, f"{UID}{number}") for z in range(3)]
        folder = series(root / name / "CT", slices, prefix=f"{UID}.")
        written(root / name / "label.nrrd", itk_image(LABEL + number))
    (folder / f"{UID}.7").write_bytes(b"")
    as_inspect_says(root, out)
    series(root / "Doe_again", [ct_slice(z, f"{UID}9") for z in range(3)])
    written(root / "Doe_again" / "label.nrrd", itk_image(LABEL))
    converted(root, out, label=root / "*/label.nrrd", append=True, skip_bad=True)
    names = [volume["name"] for volume in volumes_of(out)]
    assert [name.startswith("series-") for name in names] == [True, False, True, True, True]
    assert_same(stored(out, "label", names.index("case_7-CT")), LABEL + 3)
    everything = repr(contents(out)).lower()
    assert not [word for word in ("jane", "doe", "x4711", UID) if word in everything]


def test_a_series_is_read_from_a_bucket_but_not_from_the_web(tmp_path, bucket, web):
    url = bucket.write("in/case", contents(series(tmp_path / "case")))
    assert converted(url, tmp_path / "d")[0]["name"] == "case"
    assert_same(stored(tmp_path / "d"), RESCALED)
    (tmp_path / "case" / "IM9").rename(tmp_path / "a.dcm")
    assert "does not list" in refusal(f"{web.url}/a.dcm", tmp_path / "e")


@pytest.mark.parametrize("library", ["SimpleITK", "pydicom"])
def test_a_missing_library_names_the_extra(library, tmp_path, monkeypatch):
    source = series(tmp_path / "case") if library == "pydicom" else written(tmp_path / "a.mha")
    monkeypatch.setitem(sys.modules, library, None)
    assert 'extra "medical"' in refusal(source, tmp_path / "d")


@needs_public
@pytest.mark.parametrize(
    "name", ["nrrd/prostate_phantom_subvolume.nrrd", "mha/image10x10x10.mhd", "dicom/CT5N"]
)
def test_real_files_agree_with_simpleitk(name, tmp_path):
    path = PUBLIC / "volumes" / name
    as_inspect_says(path, tmp_path / "d")
    assert_like(tmp_path / "d", read_series(path) if path.is_dir() else sitk.ReadImage(path))
