"""The files that say where a capture's cameras are."""

import json
import shutil

import numpy as np

from shardmill.convert.rays.reading import colmap_files, ply
from shardmill.convert.rays.reading.finding import find_capture, finest_scale
from shardmill.formats import ShardmillError
from shardmill.formats.kinds.camera_files import read_cameras
from shardmill.formats.storage.opening import place_of
from tests import captures, support

from .target import SCRATCH, Target, as_file, folder_target


def colmap_file(data):
    """The first byte chooses the file, and whether it is text."""
    parsers = colmap_files.parse_cameras, colmap_files.parse_images, colmap_files.parse_points
    choice = sum(data[:1]) % 6
    parsers[choice % 3](data[1:] if choice < 3 else data[1:].decode())


def colmap_seeds():
    for first, suffix in ((0, ".bin"), (3, ".txt")):
        model = captures.write_model(SCRATCH / "model", ["a.png", "b.png"], suffix=suffix)
        for choice, stem in enumerate(("cameras", "images", "points3D"), first):
            yield bytes([choice]) + (model / f"{stem}{suffix}").read_bytes()


def write_captures(folder):
    shutil.copytree(support.ROOT / "tests/data/nerfies/capture", folder / "nerfies")
    captures.write_colmap(folder / "colmap", suffix=".txt")
    for name in ("llff", "transforms"):
        captures.write_images(folder / name / "images", ["a.png", "b.png"])
    captures.write_poses_bounds(folder / "llff", 2)
    frames = [
        {"file_path": "images/a.png", "transform_matrix": np.eye(4).tolist(), "fl_x": 9},
        {"file_path": "images/b", "transform_matrix": np.eye(4)[:3].tolist()},
    ]
    lens = {"camera_angle_x": 0.7, "k1": 0.1, "w": captures.WIDTH, "h": captures.HEIGHT}
    described = {**lens, "camera_model": "OPENCV", "near": 2, "far": 6}
    described["frames"] = [frame | {"time": time} for time, frame in enumerate(frames)]
    (folder / "transforms" / "transforms.json").write_text(json.dumps(described))


def read_capture(folder):
    find_capture(place_of(folder), finest_scale(place_of(folder)))


def camera_path(data):
    read_cameras(place_of(as_file(data, "path.json")), (4, 6))


def camera_path_seeds():
    pose = np.eye(4)
    viewed = [{"camera_to_world": each.tolist(), "fov": 50} for each in (pose, pose.ravel())]
    splatted = {"rotation": np.eye(3).tolist(), "position": [0, 0, 1], "fx": 5, "fy": 5}
    for described in (
        {
            "camera_type": "perspective",
            "render_width": 6,
            "render_height": 4,
            "camera_path": viewed,
        },
        [splatted | {"width": 6, "height": 4}],
        {"fl_x": 5, "k1": 0.1, "frames": [{"transform_matrix": pose.tolist()}]},
    ):
        yield json.dumps(described).encode()
    yield min((support.ROOT / "tests/data/nerfies/capture/camera").iterdir()).read_bytes()


TARGETS = {
    "colmap": Target(colmap_file, colmap_seeds),
    "ply": Target(
        ply.parse_ply, lambda: [captures.ply(), captures.ply("binary_big_endian", "float")]
    ),
    "llff": folder_target(write_captures, ["poses_bounds.npy"], read_capture),
    "flight": Target(camera_path, camera_path_seeds, ShardmillError),
}
