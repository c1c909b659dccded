"""JSON files that describe cameras."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import FileError
from ..records import Json, load_json
from ..storage.places import Place, is_clutter
from .camera_keys import Description, camera_keys, frame_camera, numbers_at
from .cameras import Camera

_STRING_OR_COMMENT = re.compile(
    r'(?P<string>"(?:[^"\\]|\\.)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL
)
_WANTED = "Give a transforms.json, a camera_path.json, a cameras.json, or cameras of Nerfies."


def parse_json(path: Place, text: str) -> Json:
    """A file's JSON object. It may have comments, as instant-ngp allows."""
    found = _parse_value(path, text)
    if not isinstance(found, dict):
        raise FileError(path, "it must hold a JSON object. Mend it.")
    return found


def _parse_value(path: Place, text: str) -> Any:
    if "//" in text or "/*" in text:
        text = _STRING_OR_COMMENT.sub(_blank_comment, text)
    try:
        return load_json(text)
    except ValueError as error:
        raise FileError(path, f"it is not valid JSON: {error}. Mend it.") from None


def _blank_comment(match: re.Match[str]) -> str:
    """Spaces take its place, so that an error's line and column are the file's."""
    return match["string"] or re.sub(r"[^\n]", " ", match[0])


def read_cameras(path: Place, size: tuple[int, ...] | None) -> list[Camera]:
    """Those of a file, or of a folder's JSON files. `size` serves where a camera states none."""
    files = [path]
    if path.is_dir():
        files = [file for file in path.iterdir() if file.suffix.lower() == ".json"]
        files = sorted((file for file in files if not is_clutter(file.name)), key=_by_number)
        if not files:
            raise FileError(path, f"it has no JSON file. {_WANTED}")
    cameras = []
    for file in files:
        try:
            data = file.read_bytes()
            given = _parse_value(file, data.decode(json.detect_encoding(data)))
            cameras += _cameras_of(given, size)
        except OSError as error:
            raise FileError(file, f"{error.strerror}. Check the path.") from None
        except UnicodeDecodeError:
            raise FileError(file, f"it is not JSON. {_WANTED}") from None
        except (ValueError, TypeError, AttributeError) as error:
            raise FileError(file, f"its cameras cannot be used: {error}.") from None
    return cameras


def described_camera(given: Description, size: tuple[int, ...] | None = None) -> Camera:
    """One camera, whose lens can be undone.

    It has the keys of a transforms.json, of Gaussian splatting's cameras.json, or of Nerfies.
    """
    if not isinstance(given, Mapping):
        raise ValueError(f"it must have keys and values, but is {given!r:.40}")
    if "transform_matrix" in given or "transform_matrix_start" in given:
        camera = Camera.from_transforms(given, size)
    elif "rotation" in given and "orientation" not in given:
        camera = Camera.from_transforms(_from_splatting(given))
    else:
        camera = Camera.from_nerfies(given)
    camera.newton_steps()
    return camera


def _by_number(file: Place) -> str:
    """A key that puts 2 before 10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), file.name)


def _cameras_of(given: Any, size: tuple[int, ...] | None) -> list[Camera]:
    if isinstance(given, list):
        return [described_camera(entry, size) for entry in given]
    if not isinstance(given, dict):
        raise ValueError("it must hold a JSON object, or a list of them")
    if "camera_path" in given:
        return [described_camera(_from_viewer(given, entry)) for entry in given["camera_path"]]
    if "frames" in given:
        shared = camera_keys(given)
        return [described_camera(frame_camera(shared, entry), size) for entry in given["frames"]]
    return [described_camera(given, size)]


def _from_splatting(given: Description) -> Json:
    """From an entry of Gaussian splatting's cameras.json to the keys of a transforms.json."""
    to_world = np.array(numbers_at(given, "rotation", (3, 3))) * [1, -1, -1]  # From OpenCV's axes.
    return {
        "transform_matrix": np.column_stack([to_world, numbers_at(given, "position", (3,))]),
        "w": numbers_at(given, "width"),
        "h": numbers_at(given, "height"),
        "fl_x": numbers_at(given, "fx"),
        "fl_y": numbers_at(given, "fy"),
    }


def _from_viewer(given: Json, entry: Json) -> Json:
    """From an entry of nerfstudio's camera_path.json to the keys of a transforms.json."""
    is_nested = len(entry.get("camera_to_world") or ()) == 4
    pose = numbers_at(entry, "camera_to_world", (4, 4) if is_nested else (16,))
    return {
        "transform_matrix": pose if is_nested else [pose[row : row + 4] for row in (0, 4, 8)],
        "camera_model": given.get("camera_type"),
        "w": numbers_at(given, "render_width"),
        "h": numbers_at(given, "render_height"),
        "y_fov": numbers_at(entry, "fov"),
    }
