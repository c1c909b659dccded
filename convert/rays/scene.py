"""What is done to a capture of any format: holding frames out, and centring and scaling it."""

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from ...formats.errors import ShardmillError
from ...formats.kinds.cameras import Camera
from ...formats.kinds.rays import SceneEntry
from .capture import LARGEST, Capture, Frame


def hold_out(capture: Capture, every: int) -> None:
    """Move the first training frame by name, and each `every`th after it, to another split."""
    training = capture.splits.get("train")
    if not training:
        raise ShardmillError("The capture has no training frames to hold out. Drop --holdout.")
    names = {name: name + capture.frames[name].image.file.suffix for name in training}
    held_out = set(sorted(names, key=names.__getitem__)[::every])
    split = "holdout" if capture.splits.get("test") else "test"
    capture.splits["train"] = [name for name in training if name not in held_out]
    moved = [name for name in training if name in held_out]
    capture.splits[split] = capture.splits.get(split, []) + moved


def settle_scene(
    capture: Capture, cameras: list[Camera], normalizes: bool, old: SceneEntry | None
) -> SceneEntry:
    """The scene to store. An append, which has an `old` one, keeps its coordinates."""
    scene = capture.scene
    if normalizes:
        scene = _moved(scene, old or _around(cameras))
    if old and capture.has_measured_bounds:
        nears = [bound for bound in (old.near, scene.near) if bound is not None]
        fars = [bound for bound in (old.far, scene.far) if bound is not None]
        scene = replace(scene, near=min(nears), far=max(fars))
    return scene


def check_within_range(capture: Capture, frames: list[Frame], cameras: list[Camera]) -> None:
    """Centred and scaled, all must fit float32. What does not would be read as infinity."""
    scene = capture.scene

    def check(name: str, distances: ArrayLike) -> None:
        if (np.abs(distances) > LARGEST).any():
            raise ShardmillError(
                f"At the scene's scale of {scene.scale:g}, {name} is too far away for float32. "
                "Mend that, or the scale."
            )

    def in_scene(positions: ArrayLike) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.asarray(np.subtract(positions, scene.center) * scene.scale)

    for frame, camera in zip(frames, cameras, strict=True):
        check(f"frame {frame.id}", in_scene(camera.position))
    for name, path in capture.camera_paths.items():
        for camera in path:
            check(f"the camera path {name}", in_scene(camera.position))
    if capture.points:
        # Points that Nerfies' own file has as NaN or infinity are stored as they are.
        check("a point", in_scene(np.nan_to_num(capture.points.positions, posinf=0, neginf=0)))
    check("near or far", [scene.near or 0, scene.far or 0])


def _around(cameras: list[Camera]) -> SceneEntry:
    """In it the cameras' mean is the origin, and the farthest is at 1."""
    positions = np.array([camera.position for camera in cameras])
    center = positions.mean(axis=0)
    farthest = float(np.linalg.norm(positions - center, axis=1).max())
    is_one_place = farthest <= 1e-9 * np.abs(center).max()
    return SceneEntry(center.tolist(), 1 if is_one_place else 1 / farthest, None, None)


def _moved(scene: SceneEntry, target: SceneEntry) -> SceneEntry:
    """With the target's centre and scale. Near and far are in the units of the rays."""
    if not scene.scale:
        raise ShardmillError("The scale in scene.json is 0. Mend it.")
    factor = target.scale / scene.scale
    near, far = (None if bound is None else bound * factor for bound in (scene.near, scene.far))
    return SceneEntry(target.center, target.scale, near, far)
