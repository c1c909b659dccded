import json
import math
import shutil

import numpy as np
import pytest
from PIL import Image

from shardmill.convert import rays2zarr
from shardmill.convert.rays import conversion
from shardmill.formats import ShardmillError
from shardmill.readers import RayDataset
from tests.jobs import posed_image
from tests.support import PUBLIC, ROOT, contents, needs_public

NERFIES = ROOT / "tests" / "data" / "nerfies" / "capture"
STILL = np.eye(4).tolist()
MOVED = [[1, 0, 0, 5], [0, 1, 0, 6], [0, 0, 1, 7]]


def write_capture(folder, top, own=(), name="transforms.json"):
    """One frame, 16 wide and 8 high."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (16, 8)).save(folder / "images" / "a.png")
    frame = {"file_path": "images/a.png", "transform_matrix": STILL, **dict(own)}
    (folder / name).write_text(json.dumps({"frames": [frame], **top}))
    return folder


@pytest.fixture
def convert(tmp_path):
    def run(top, own=()):
        summary = rays2zarr(write_capture(tmp_path / "in", top, own), tmp_path / "d", workers=0)
        return RayDataset(tmp_path / "d").whole_frames().cameras[0], summary

    return run


@pytest.mark.parametrize(
    ("top", "own", "expected", "warning"),
    [
        ({"x_fov": 90}, {}, (8, 8), None),
        ({"y_fov": 90}, {}, (4, 4), None),
        ({"x_fov": 90, "y_fov": 90, "camera_angle_x": 1}, {}, (8, 4), None),
        ({"x_fov": 90.001, "fl_x": 8}, {}, (8, 8), None),
        ({"x_fov": 90, "fl_x": 20}, {}, (8, 8), "nerfstudio would take the focal length"),
        ({"camera_angle_x": 1}, {"x_fov": 90}, (8, 8), None),
        ({"x_fov": 30}, {"fl_x": 20, "fl_y": 21}, (20, 21), None),
        ({"fl_x": 10, "fl_y": 10}, {"fl_x": 20}, (20, 20), None),
        ({"fl_x": 10, "fl_y": 10}, {"camera_angle_y": math.pi / 2}, (4, 4), None),
        ({"fl_x": 10, "fl_y": 11}, {"fl_x": None}, (10, 11), None),
        ({"fl_x": 10}, {"fl_y": 20}, (10, 20), "Both are taken"),
    ],
)
def test_focal_lengths_follow_instant_ngp(convert, top, own, expected, warning):
    camera, summary = convert(top, own)
    focal = camera.focal_length
    assert (focal, focal * camera.pixel_aspect_ratio) == pytest.approx(expected)
    assert [warning in text for text in summary.warnings] == ([True] if warning else [])


def test_a_frames_own_size_pose_and_distortion_come_first(convert):
    top = {"fl_x": 30, "w": 32, "h": 32, "cx": 18, "cy": 12, "distortion_params": [0.1] + [0] * 5}
    camera, _ = convert(top, {"w": 16, "h": 8, "k2": 0.01, "transform_matrix_start": MOVED})
    assert camera.principal_point == (9, 3)
    assert camera.radial_distortion == (0, 0.01, 0)
    assert camera.position == (5, 6, 7)


@pytest.mark.parametrize(
    ("top", "own", "cause"),
    [
        ({"ftheta_p0": 0.0, "ftheta_p1": 0.01}, {}, "ftheta_p0"),
        ({"normal_mts_args": ""}, {}, "Mitsuba"),
        ({"rolling_shutter": [0, 0, 1]}, {"transform_matrix_end": MOVED}, "rolling_shutter"),
        ({"k1": [0] * 5000}, {}, "10,000 characters"),
        ({"x_fov": 200}, {}, "in degrees"),
        ({"fl_x": 1e-25}, {}, "focal length is next to 0"),
        ({"fl_x": 1e-308}, {}, "focal length is next to 0"),
        ({"cx": 1e25}, {}, "principal point far off"),
        ({}, {"transform_matrix": np.diag([1e25] * 3 + [1]).tolist()}, "not a rotation"),
        ({}, {"transform_matrix": np.diag([1e-25] * 3 + [1]).tolist()}, "not a rotation"),
        ({}, {"transform_matrix": [[1, 0, 0, 1e39], *MOVED[1:]]}, "frame images/a is too far"),
        ({}, {"time": 1e308}, "too large for float32"),
        ({"near": 1, "far": 1e39}, {}, "too large for float32"),
    ],
)
def test_geometry_that_a_store_cannot_hold_is_refused(convert, top, own, cause):
    with pytest.raises(ShardmillError, match=cause):
        convert({"fl_x": 9, **top}, own)


@pytest.mark.parametrize(
    ("scene", "point", "cause"),
    [
        ({"scale": 1e308}, 0, "scene.json: .* too large for float32"),
        ({"scale": 1e30, "center": [1e30, 0, 0]}, 0, "frame 000000 is too far"),
        ({"scale": 1e10}, 1e30, "a point is too far"),
    ],
)
def test_a_scene_that_would_be_read_as_infinite_is_refused(scene, point, cause, tmp_path):
    source = shutil.copytree(NERFIES, tmp_path / "in")
    file = source / "scene.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | scene))
    np.save(source / "points.npy", np.full((2, 3), point))
    with pytest.raises(ShardmillError, match=cause):
        rays2zarr(source, tmp_path / "d", workers=0)


def test_a_file_of_rays_is_refused_unless_it_is_switched_off(convert, tmp_path):
    (write_capture(tmp_path / "in", {}) / "images" / "rays_a.dat").touch()
    with pytest.raises(ShardmillError, match="enable_ray_loading"):
        convert({"fl_x": 9})
    assert "rays_a.dat" in str(convert({"fl_x": 9, "enable_ray_loading": False})[1])


def test_a_frame_with_two_lenses_is_refused(convert, tmp_path):
    write_capture(tmp_path / "in", {"fl_x": 10}, name="transforms_val.json")
    with pytest.raises(ShardmillError, match="listed twice"):
        convert({"fl_x": 9})


def test_a_pose_of_too_many_pixels_is_refused(convert, tmp_path):
    huge = {"fl_x": 9, "w": 10**6, "h": 10**6, "frames": [{"transform_matrix": STILL}]}
    write_capture(tmp_path / "in", huge, name="transforms_video.json")
    with pytest.raises(ShardmillError, match="134,217,728 pixels"):
        convert({"fl_x": 9})


def test_comments_change_nothing(tmp_path):
    source = write_capture(tmp_path / "in", {"fl_x": 9}, {"file_path": "images//a.png", "n": '"/*'})
    rays2zarr(source, tmp_path / "plain", workers=0)
    file = source / "transforms.json"
    file.write_text(file.read_text().replace("{", '{ // "fl_x": 1,\n /* "\n */', 1) + "// end")
    rays2zarr(source, tmp_path / "commented", workers=0)
    assert contents(tmp_path / "plain") == contents(tmp_path / "commented")


@pytest.mark.parametrize("key", ["mask_path", "depth_file_path", "depth_path"])
def test_masks_and_depths_that_a_frame_names_warn(convert, key):
    (warning,) = convert({"fl_x": 9}, {key: "other/a.png"})[1].warnings
    assert key in warning


def test_files_and_keys_that_are_not_stored_are_named(convert, tmp_path):
    source = write_capture(tmp_path / "in", {})
    for name in ("images/dynamic_mask_a.png", "images/b.png", "sparse.ply", "images_2/a.png"):
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).touch()
    _, summary = convert({"fl_x": 9, "scale": 0.5})
    assert ["images/dynamic_mask_a.png" in text for text in summary.warnings] == [True]
    assert "Not stored: images/b.png, sparse.ply." in str(summary)
    assert "Not used from transforms.json: scale." in str(summary)


def test_frames_of_the_plain_file_alone_warn(convert, tmp_path):
    write_capture(tmp_path / "in", {"fl_x": 9}, name="transforms_train.json")
    (warning,) = convert({"fl_x": 9}, {"file_path": "images/b.png"})[1].warnings
    assert "images/b" in warning


def test_nerfies_older_key_wins_and_its_leftovers_are_named(tmp_path):
    source = shutil.copytree(NERFIES, tmp_path / "in")
    (source / "depth").mkdir()
    both = {"tangential": [0.001, 0], "tangential_distortion": [0, 0]}
    for name, keys in (("camera/000000.json", both), ("dataset.json", {"ids": ["spare"]})):
        (source / name).write_text(json.dumps(json.loads((source / name).read_text()) | keys))
    summary = rays2zarr(source, tmp_path / "d", workers=0)
    assert RayDataset(tmp_path / "d").whole_frames().cameras[0].tangential_distortion == (0.001, 0)
    assert "depth/" in summary.warnings[0]
    assert "no split has them: spare" in str(summary)


@pytest.mark.parametrize(
    "source", [NERFIES, pytest.param(PUBLIC / "rays" / "lego", marks=needs_public)]
)
def test_a_sound_capture_leaves_nothing_out(source, tmp_path):
    summary = rays2zarr(source, tmp_path / "d", workers=0)
    assert not summary.warnings
    assert "Not " not in str(summary)


def test_many_cut_images_are_skipped_in_a_few_plans(tmp_path, monkeypatch):
    for number in range(30):
        image = posed_image(tmp_path / "in", f"{number}", number)
        if number % 10:
            image.write_bytes(image.read_bytes()[:-20])
    plans, pixel_tasks = [], conversion.pixel_tasks
    monkeypatch.setattr(conversion, "pixel_tasks", lambda *a: plans.append(a) or pixel_tasks(*a))
    rays2zarr(tmp_path / "in", tmp_path / "d", skip_bad=True, workers=0)
    assert RayDataset(tmp_path / "d").frame_ids == ["0", "10", "20"]
    assert len(plans) < 10


def test_a_transforms_file_that_changes_midway_is_refused(tmp_path, monkeypatch):
    source, pixel_tasks = write_capture(tmp_path / "in", {"fl_x": 9}), conversion.pixel_tasks

    def edit_then_plan(*arguments):
        (source / "transforms.json").write_text("{}")
        return pixel_tasks(*arguments)

    monkeypatch.setattr(conversion, "pixel_tasks", edit_then_plan)
    with pytest.raises(ShardmillError, match=r"transforms\.json: it changed"):
        rays2zarr(source, tmp_path / "d", workers=0)
