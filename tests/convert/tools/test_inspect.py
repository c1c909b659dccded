import json
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import SimpleITK as sitk
import zarr
import zstandard
from click.testing import CliRunner
from mcap.writer import Writer
from PIL import Image

from shardmill.convert.cli import main
from shardmill.convert.tools.inspect.text import as_text
from shardmill.readers import VolumeDataset
from tests.jobs import posed_image
from tests.support import PUBLIC, ROOT, cli, needs_public, saved

pytestmark = pytest.mark.usefixtures("in_a_new_folder")

VOLUME = (70, 2, 3)


def facts_of(path):
    return json.loads(cli("inspect", path, "--json").stdout)


def run_suggestion(facts):
    """Gives OUT."""
    words = shlex.split(facts["command"])
    cli(*words[1:], "--workers", "0")
    return next(word for word in words if word.startswith("out/"))


def convert_as_told(path):
    """Run the command that `inspect` prints, and give the facts of its output."""
    return facts_of(run_suggestion(facts_of(path)))


def write(name, value, shape):
    """An array full of one value, in the format that its name asks for."""
    path, array = Path(name), np.full(shape, value, np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, array)
    elif path.suffix in (".nrrd", ".mhd"):
        sitk.WriteImage(sitk.GetImageFromArray(array), path)
    else:
        Image.fromarray(array).save(path)


def assert_paired(out, count, dimensions):
    """Image n must be full of n, and its label of n + 10."""
    dataset = VolumeDataset(out, (2,) * dimensions, mode="grid")
    assert len(dataset.volumes) == count
    pairs = {(int(crop["image"].max()), int(crop["label"].max())) for crop in dataset}
    assert pairs == {(number, number + 10) for number in range(count)}


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("images/v{}.npy", "labels/v{}.npy"),
        ("images/v{}.npy", "masks/v{}.npy"),
        ("v{}.npy", "v{}_seg.npy"),
        ("seg_data/v{}.npy", "seg_data/v{}_seg.npy"),
        ("case{}/imaging.npy", "case{}/segmentation.npy"),
        ("site{0}/images/v{0}.npy", "site{0}/annotations/v{0}.npy"),
        ("imagesTr/c_{}_0000.npy", "labelsTr/c_{}.npy"),
    ],
)
def test_volumes_get_their_labels_from_a_command_that_names_no_file(image, label):
    for number in range(3):
        write(f"set [1]/{image.format(number)}", number, VOLUME)
        write(f"set [1]/{label.format(number)}", number + 10, VOLUME)
    if "Tr" in image:
        write("set [1]/imagesTs/c_9_0000.npy", 9, VOLUME)
    facts = facts_of("set [1]")
    assert facts["command"].count("--label") == 1
    assert_paired(run_suggestion(facts), 3, dimensions=3)


@pytest.mark.parametrize(
    ("image", "label", "channels", "growth"),
    [
        ("images/im{}.png", "masks/im{}.png", (), 1),
        ("images/im{}.tif", "masks/im{}.tif", (3,), 0),
        ("images/im{}.tif", "labels/im{}.png", (), 1),
        ("imagesTr/c{}_0000.png", "labelsTr/c{}.png", (), 0),
        ("images/im{}.npy", "masks/im{}.npy", (3,), 0),
        ("im{}.png", "im{}_mask.png", (), 0),
    ],
)
def test_a_2d_set_gives_an_image_and_a_label_for_each_picture(image, label, channels, growth):
    for number in range(3):
        size = (4 + growth * number, 6)
        write(f"set/{image.format(number)}", number, size + channels)
        write(f"set/{label.format(number)}", number + 10, size)
    assert_paired(run_suggestion(facts_of("set")), 3, dimensions=2)


def test_grey_pictures_of_one_series_are_slices():
    for number in range(3):
        write(f"set/raw/z{number}.png", 0, (4, 6))
        write(f"set/labels/z{number}.png", 10, (4, 6))
    facts = facts_of("set")
    assert "add a 2D --patch" in facts["warning"]
    assert_paired(run_suggestion(facts), 1, dimensions=3)


@pytest.mark.parametrize("suffix", ["h5", "npz", "zarr"])
def test_labels_within_each_file_are_taken(suffix):
    Path("set").mkdir()
    for number in range(2):
        path = f"set/v{number}.{suffix}"
        arrays = {"raw": np.full((4, 4, 4), number), "label": np.full((4, 4, 4), number + 10)}
        if suffix == "npz":
            np.savez(path, **arrays)
        elif suffix == "h5":
            with h5py.File(path, "w") as file:
                file.update(arrays)
        else:
            zarr.save_group(path, **arrays)
    assert_paired(run_suggestion(facts_of("set")), 2, dimensions=3)


def write_ome_image(group, number):
    """With one label."""
    for node, value in ((group, number), (group.create_group("labels/cells"), number + 10)):
        node["0"] = np.full((4, 4, 4), value, np.uint8)
        axes = [{"name": name, "type": "space"} for name in "zyx"]
        node.attrs["multiscales"] = [{"axes": axes, "datasets": [{"path": "0"}]}]
    group["labels"].attrs["labels"] = ["cells"]


@pytest.mark.parametrize("form", ["plain", "zipped", "bioformats2raw"])
@pytest.mark.parametrize("count", [1, 2])
def test_ome_zarr_images_get_their_labels(form, count):
    for number in range(count):
        root = zarr.open_group(path := f"set/v{number}.zarr", mode="w", zarr_format=2)
        if form == "bioformats2raw":
            root.attrs["bioformats2raw.layout"] = 3
            root = root.create_group("0")
        write_ome_image(root, number)
        if form == "zipped":
            shutil.make_archive(path, "zip", path)
            shutil.rmtree(path)
    source = "set" if count > 1 else next(Path("set").iterdir())
    assert_paired(run_suggestion(facts_of(source)), count, dimensions=3)


def test_a_picture_among_volumes_does_not_take_their_place():
    for name, shape in (("a.npy", VOLUME), ("b.npy", VOLUME), ("preview.png", (4, 6, 3))):
        write(f"set/{name}", 1, shape)
    assert list(convert_as_told("set")["volumes"]) == ["a", "b"]


def test_pictures_of_which_only_some_have_labels_are_no_stack():
    for name in ("images/0", "images/1", "images/2", "masks/0", "masks/1"):
        write(f"set/{name}.png", 1, (4, 6))
    volumes = convert_as_told("set")["volumes"].values()
    assert ["label" in volume for volume in volumes] == [True, True, False]


def test_fractions_are_neither_labels_nor_grids():
    write("set/a.npy", 1, (4, 4, 4))
    np.save("set/b.npy", np.full((4, 4, 4), 0.5))
    assert convert_as_told("set")["kind"] == "volumes"
    Path("set").rename("soft")
    Path("soft/b.npy").rename("soft/a_mask.npy")
    assert "label_aux" in convert_as_told("soft")["volumes"]["a"]


def test_a_bag_that_is_compressed_by_message_is_read():
    Path("bag").mkdir()
    about = {"compression_format": "zstd", "compression_mode": "MESSAGE"}
    about |= {"storage_identifier": "mcap", "relative_file_paths": ["a.mcap"]}
    Path("bag/metadata.yaml").write_text(json.dumps({"rosbag2_bagfile_information": about}))
    with open("bag/a.mcap", "wb") as file:
        writer = Writer(file)
        writer.start()
        schema = writer.register_schema("std_msgs/msg/UInt8", "ros2msg", b"uint8 data")
        channel = writer.register_channel("/v", "cdr", schema)
        for time in range(3):
            writer.add_message(channel, time, zstandard.compress(bytes([0, 1, 0, 0, time])), time)
        writer.finish()
    assert convert_as_told("bag")["steps"] == 3


def test_a_mask_beside_a_label_is_a_mask():
    for name in ("ct", "ct_label", "ct_mask"):
        write(f"set/{name}.npy", 1, VOLUME)
    (volume,) = convert_as_told("set")["volumes"].values()
    assert volume["sources"] == {"image": "ct.npy", "label": "ct_label.npy", "mask": "ct_mask.npy"}


def test_a_class_for_each_grid_becomes_a_field():
    write("set/grids.npy", 1, (3, 4, 4, 4))
    write("set/labels.npy", 1, (3,))
    assert any(field.startswith("label") for field in convert_as_told("set")["fields"])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"images/a.jpg": (4, 6), "masks/a.png": (4, 6), "masks/a.gif": (4, 6)}, "a.jpg"),
        ({"a.npy": VOLUME, "a_label.npy": (5, 5, 5)}, "(5, 5, 5)"),
        ({"a_0000.npy": VOLUME, "a_0001.npy": (5, 5, 5), "a_seg.npy": VOLUME}, "must agree"),
    ],
)
def test_no_command_is_given_where_none_would_be_right(files, cause):
    for name, shape in files.items():
        write(f"set/{name}", 1, shape)
    facts = facts_of("set")
    assert "command" not in facts
    assert cause in facts["not_convertible"]


def test_labels_are_told_from_images_and_junk_is_skipped(tmp_path):
    for name in ("gtfine_x/images/a_0000", "gtfine_x/labels/a"):
        saved(tmp_path / f"{name}.npy", np.ones(VOLUME, np.uint8))
    (tmp_path / "gtfine_x" / "dataset.json").write_text("{}")
    (tmp_path / "gtfine_x" / "junk.npy").write_text("junk")
    facts = convert_as_told("gtfine_x")
    assert ["label" in volume for volume in facts["volumes"].values()] == [True]
    assert facts["skipped"][0]["source"] == "junk.npy"


def test_the_main_array_of_every_npz_is_taken(tmp_path):
    (tmp_path / "z [1]").mkdir()
    for name in "ab":
        np.savez(tmp_path / "z [1]" / name, y=np.ones(3), x=np.ones((3, 8, 8, 8), int))
    assert convert_as_told("z [1]")["samples"] == 6


def test_a_capture_is_found_below_the_folder(tmp_path):
    posed_image(tmp_path / "scenes" / "one", "a", 1)
    posed_image(tmp_path / "scenes" / "two", "a", 1)
    assert "scenes/two" in facts_of("scenes")["warning"]
    assert convert_as_told("scenes")["rays"] == 24


def test_a_capture_with_a_lens_that_is_refused_gets_no_command(tmp_path):
    file = posed_image(tmp_path / "in", "a", 1).with_name("transforms.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"latlong": True}))
    assert "latlong" in facts_of("in")["not_convertible"]


@pytest.mark.parametrize("folder", ["-a", "~", "a'\x1b]0;b\x07\n\\"])
def test_odd_names_stay_text_in_a_shell(folder, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for number in range(2):
        write(f"./{folder}/v{number}.npy", number, VOLUME)
        write(f"./{folder}/v{number}_seg.npy", number + 10, VOLUME)
    text = cli("inspect", f"./{folder}").stdout
    assert text.replace("\n", "").isprintable()
    printing = f"printf '%s\\0' {text.splitlines()[-1]}"
    words = subprocess.run(["bash", "-c", printing], capture_output=True, text=True, check=True)
    command = shlex.join(words.stdout.split("\0")[:-1])
    assert_paired(run_suggestion({"command": command}), 2, dimensions=3)


def test_the_command_for_each_converters_sources_converts_them_all(job, tmp_path):
    job.sources(tmp_path / "in")
    facts = convert_as_told("in")
    assert "skipped" not in facts
    cli("validate", next(Path("out").iterdir()))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cityscapes/tree", {"kind": "segmentation"}),
        ("cityscapes/tfds", {"kind": "segmentation"}),
        ("nerfies", {"frames": {"train": 3, "val": 1}}),
    ],
)
def test_the_commands_for_our_own_files_work(name, expected):
    assert expected.items() <= convert_as_told(ROOT / "tests" / "data" / name).items()


@needs_public
def test_the_commands_for_all_real_files_and_folders_run():
    """Labels must be found where there are any, and nothing skipped unless `inspect` warns."""
    paths = [*PUBLIC.glob("*/*"), *PUBLIC.glob("volumes/*/*"), *PUBLIC.glob("mcap/derived/*")]
    converted = 0
    for path in sorted([*paths, *PUBLIC.parent.glob("made/*/*")]):
        if path.name in ("seg", "pinky40_512.npz"):  # Half a gigabyte once it is unpacked.
            continue
        result = CliRunner().invoke(main, ["inspect", str(path), "--json"], catch_exceptions=False)
        facts = json.loads(result.stdout) if result.exit_code == 0 else {}
        if "command" not in facts:
            continue
        made = facts_of(run_suggestion(facts))
        assert "skipped" not in made or "warning" in facts, path
        if path.name in ("em", "nifti", "hdf5"):
            assert all("label" in volume for volume in made["volumes"].values())
        shutil.rmtree("out")
        converted += 1
    assert converted >= 45


def test_a_tiff_stack_among_photographs_is_warned_of():
    for number in range(6):
        write(f"in/{number}.png", number, (4, 5, 3))
    page = Image.new("L", (5, 4))
    page.save("in/stack.tif", save_all=True, append_images=[page])
    facts = facts_of("in")
    assert facts["command"] == "convert images2wds in out/in"
    assert "only the first page of stack.tif" in facts["warning"]
    warnings = cli("images2wds", "in", "out/in").stderr
    assert "Only the first page is used of 1 TIFF file" in warnings


@pytest.mark.parametrize(
    ("member", "reader"), [("0.png", "ImageDataset"), ("0.npy", "ShardDataset")]
)
def test_a_folder_of_tars_is_indexed_for_the_reader_that_suits_it(member, reader):
    write(f"in/{member}", 1, (4, 5, 3))
    with tarfile.open("in/a.tar", "w") as tar:
        tar.add(f"in/{member}", member)
    Path("in", member).unlink()
    assert facts_of("in")["command"] == "convert index in"
    assert f"Loader({reader}('in')" in cli("index", "in").stdout
    assert facts_of("in")["reader"] == reader


def test_validate_prints_paths_as_they_were_typed():
    write("grid.npy", 1, (2, 2, 2))
    cli("npy2wds", "grid.npy", "out/grid")
    assert cli("validate", "out/grid").stdout.startswith("out/grid: whole")
    (tar,) = Path("out/grid").glob("*.tar")
    tar.write_bytes(b"")
    lines = CliRunner().invoke(main, ["validate", "out/grid"]).stderr.splitlines()
    assert {line.partition(":")[0] for line in lines} == {str(tar), "out/grid"}


def test_unknown_values_are_not_printed():
    assert as_text({"scene": {"scale": 1, "near": None}}) == "scene: scale 1"
