import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from shardmill.convert import rays2zarr
from shardmill.readers import RayDataset
from tests import captures
from tests.convert.tools.test_inspect import facts_of, run_suggestion
from tests.jobs import posed_image
from tests.support import cli

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


@pytest.mark.parametrize("path", [".", "in", "in/sparse", "in/sparse/0", "in/sparse/0/images.bin"])
def test_a_model_gets_a_command_from_anywhere(path):
    captures.write_colmap(Path("in"))
    facts = facts_of(path)
    assert "warning" not in facts
    assert RayDataset(run_suggestion(facts)).frame_ids == ["a", "b", "c"]


def test_llff_with_only_smaller_images_gets_their_scale_and_a_preview():
    captures.write_images(Path("in/images_2"), ["a.png", "b.png"], (11, 7))
    captures.write_poses_bounds(Path("in"), 2)
    out = run_suggestion(facts_of("in"))
    assert len(RayDataset(out)) == 2 * 11 * 7
    cli("preview", out, "frames.png")
    assert Path("frames.png").read_bytes().startswith(b"\x89PNG")


def test_transforms_come_before_a_model_and_their_points_are_suggested():
    file = posed_image(Path("in"), "own", 1).with_name("transforms.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"ply_file_path": "cloud.ply"}))
    captures.write_colmap(Path("in"), where="colmap/sparse/0")
    Path("in/cloud.ply").write_bytes(captures.ply())
    out = run_suggestion(facts_of("in"))
    assert RayDataset(out).frame_ids == ["own"]
    assert RayDataset(out).points.tolist() == captures.POINTS.tolist()
    shutil.rmtree(out)
    assert "pass --points cloud.ply" in cli("rays2zarr", "in", out, "--workers", "0").stdout
    assert RayDataset(out).points is None


def test_the_command_keeps_the_masks_alpha_and_16_bits_of_any_frame_and_preview_draws_them():
    captures.colmap_image(Path("in"), "a", 1)
    captures.layered_image(Path("in"), "b", 1)
    out = run_suggestion(facts_of("in"))
    assert facts_of(out)["pixels_carry"] == ["masks", "depth", "alpha", "16 bits"]
    rays2zarr("in", "no_depth", workers=0, **captures.LAYERS | {"depth_folder": None})
    heights = []
    for store in ("no_depth", out):
        cli("preview", store, f"{len(heights)}.png")
        with Image.open(f"{len(heights)}.png") as picture:
            heights.append(picture.height)
    assert heights[0] < heights[1]


def test_a_folder_of_depths_is_suggested_unless_it_holds_only_pictures_of_them():
    captures.layered_image(Path("in"), "a", 1)
    facts = facts_of("in")
    assert "--depth-folder depths" in facts["command"]
    assert "--depth-unit" in facts["warning"] and "not stored" not in facts["warning"]
    Image.new("L", (6, 4)).save("in/depths/a.png")
    facts = facts_of("in")
    assert "--depth" not in facts["command"] and "not stored: depths/" in facts["warning"]


def test_transforms_with_only_smaller_images_get_their_scale():
    captures.write_images(Path("in/images_2"), ["a.png"], (11, 7))
    frames = [{"file_path": "./images/a.png", "transform_matrix": np.eye(4).tolist()}]
    Path("in/transforms.json").write_text(
        json.dumps({"fl_x": 9, "w": 22, "h": 14, "frames": frames})
    )
    assert len(RayDataset(run_suggestion(facts_of("in")))) == 11 * 7
