"""Reading a capture in the format of Nerfies and HyperNeRF."""

import numpy as np

from ....formats.codecs import npy
from ....formats.errors import FileError, listing
from ....formats.kinds.cameras import Camera
from ....formats.kinds.rays import SceneEntry
from ....formats.records import Json
from ....formats.storage.places import Place, is_clutter
from ...sources.files import Source, natural_key
from ..capture import Capture, Frame, Points, find_file, finite, interpreting, read_json

_FILES = ("dataset.json", "scene.json", "metadata.json", "points.npy", "camera-paths")
_ID_KEYS = {
    "warp": "warp_id",
    "appearance": "appearance_id",
    "camera": "camera_id",
    "time": "time_id",
}


def read_nerfies(folder: Place, scale: int) -> Capture:
    files = [folder / name for name in _FILES]
    read = [Source.at(file) for file in files if file.exists()]
    splits, all_ids = _read_ids(folder / "dataset.json")
    scene = _read_scene(folder / "scene.json")
    frame_ids = list(dict.fromkeys(name for names in splits.values() for name in names))
    return Capture(
        scene=scene,
        frames=_read_frames(folder, frame_ids, _choose_downscale(folder, scale)),
        splits=splits,
        points=_read_points(folder / "points.npy"),
        camera_paths=_read_camera_paths(folder, scale),
        read=read,
        notes=_unsplit_notes(all_ids, set(frame_ids)),
    )


def _read_ids(path: Place) -> tuple[dict[str, list[str]], list[str]]:
    """Those of each split, and those of the whole capture."""
    listed = read_json(path)
    with interpreting(path):
        splits = {
            "train": _names(listed["train_ids"]),
            "val": _names(listed.get("val_ids", [])),
            "test": _names(listed.get("test_ids", [])),
        }
        return splits, _names(listed.get("ids") or [])


def _names(ids: object) -> list[str]:
    if not isinstance(ids, list):
        raise ValueError(f"ids must be in a list, unlike {ids!r:.40}")
    return [str(name) for name in ids]


def _unsplit_notes(all_ids: list[str], in_splits: set[str]) -> list[str]:
    others = [name for name in all_ids if name not in in_splits]
    return [f"Not stored, since no split has them: {listing(others, 5)}."] if others else []


def _read_scene(path: Place) -> SceneEntry:
    scene = read_json(path)
    with interpreting(path):
        x, y, z = (finite(value) for value in scene["center"])
        scale, near, far = (finite(scene[key]) for key in ("scale", "near", "far"))
    return SceneEntry([x, y, z], scale, near, far)


def _choose_downscale(folder: Place, scale: int) -> int:
    """The N of rgb/Nx: the smallest images that shrink to `scale` by a whole factor."""
    for downscale in range(scale, 0, -1):
        if scale % downscale == 0 and (folder / "rgb" / f"{downscale}x").is_dir():
            return downscale
    found = listing(sorted(path.name for path in folder.glob("rgb/*x")))
    raise FileError(
        folder / "rgb",
        f"it has no {scale}x, nor larger images to shrink. Pass --image-scale for one of: {found}.",
    )


def _read_frames(folder: Place, frame_ids: list[str], downscale: int) -> dict[str, Frame]:
    path = folder / "metadata.json"
    metadata = read_json(path) if path.exists() else {}
    frames = {}
    for name in frame_ids:
        with interpreting(path):
            ids = _embedding_ids(metadata.get(name, {}))
        image = find_file(folder, f"rgb/{downscale}x/{name}")
        camera = find_file(folder, f"camera/{name}.json", extensions=("",))
        frames[name] = Frame(name, image, camera, downscale, ids)
    return frames


def _embedding_ids(metadata: Json) -> dict[str, float]:
    """A frame without a time takes its warp id for one."""
    given = {"time_id": metadata.get("warp_id"), **metadata}
    return {
        name: finite(given[key]) for name, key in _ID_KEYS.items() if given.get(key) is not None
    }


def _read_points(path: Place) -> Points | None:
    if not path.exists():
        return None
    with interpreting(path):
        points = npy.decode_array(path.read_bytes()).astype(np.float64)
        np.broadcast_shapes(points.shape, (3,))  # It raises unless they can be centred.
        return Points(points)


def _read_camera_paths(folder: Place, scale: int) -> dict[str, list[Camera]]:
    paths: dict[str, list[Camera]] = {}
    for file in sorted(folder.glob("camera-paths/*/*.json"), key=natural_key):
        if not is_clutter(file.name):
            with interpreting(file):
                camera = Camera.from_nerfies(read_json(file)).shrunk(scale)
            paths.setdefault(file.parent.name, []).append(camera)
    return paths
