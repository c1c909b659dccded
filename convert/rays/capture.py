"""A capture: the posed images of one scene. And what the readers of its formats need."""

import contextlib
import errno
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from ...formats.errors import FileError
from ...formats.kinds.camera_files import parse_json
from ...formats.kinds.cameras import Camera
from ...formats.kinds.rays import SceneEntry
from ...formats.records import Json
from ...formats.storage.places import Place
from ..options.handwritten import read_text
from ..sources.files import Source

_IMAGE_EXTENSIONS = ("", ".png", ".jpg", ".jpeg", ".PNG", ".JPG", ".JPEG")
LARGEST = float(np.finfo(np.float32).max)
"""Rays and points are read as float32."""


@dataclass(frozen=True)
class Frame:
    id: str
    image: Source
    camera: Source | Json | Camera
    """A Nerfies file, the keys of a transforms.json, or a camera of COLMAP or LLFF."""
    downscale: int
    """How many times smaller the image is than its camera says."""
    ids: dict[str, float]
    """Its `warp`, `appearance`, `camera` and `time`, as far as they are given."""
    named: dict[str, str] = field(default_factory=dict)
    """The paths that it has under `mask_path`, `depth_file_path` and `depth_path`."""
    depth_unit: float | None = None
    """What 1 in its depth file is, if the capture says."""
    original_name: str | None = None
    """The image's name at its full size, in COLMAP or LLFF. A smaller copy may have another."""

    @property
    def is_missing(self) -> bool:
        lacks_camera = isinstance(self.camera, Source) and not is_found(self.camera)
        return lacks_camera or not is_found(self.image)


class Points(NamedTuple):
    positions: np.ndarray
    """Float64 `(N, 3)`, in the capture's own coordinates."""
    colors: np.ndarray | None = None
    """uint8 `(N, 3)`."""

    @classmethod
    def checked(cls, positions: np.ndarray, colors: np.ndarray | None) -> Self:
        if not np.isfinite(positions).all():
            raise ValueError("some of its points are not finite")
        if colors is not None:
            if not ((colors >= 0) & (colors <= 255)).all():
                raise ValueError("some of its colours are not from 0 to 255")
            colors = np.rint(colors).astype(np.uint8, order="C")
        return cls(np.ascontiguousarray(positions, np.float64), colors)

    def in_scene(self, scene: SceneEntry) -> np.ndarray:
        return np.asarray((self.positions - scene.center) * scene.scale, np.float32)


@dataclass
class Capture:
    scene: SceneEntry
    frames: dict[str, Frame] = field(default_factory=dict)
    """By their ids."""
    splits: dict[str, list[str]] = field(default_factory=dict)
    """The ids of each split's frames."""
    points: Points | None = None
    camera_paths: dict[str, list[Camera]] = field(default_factory=dict)
    """Poses to render from, which have no images."""
    read: list[Source] = field(default_factory=list)
    """The files that it was read from, but for the frames' own."""
    named_points: str | None = None
    """The .ply that a transforms.json names, if it is there. Only `--points` has it stored."""
    has_measured_bounds: bool = False
    """Whether near and far come from the frames, so that more frames may widen them."""
    takes_ray_files: bool = True
    """instant-ngp's `enable_ray_loading`."""
    folder: Place | None = None
    """What its files' names are relative to."""
    unread_for_training: list[str] = field(default_factory=list)
    """Other files and folders, whose names tell of masks or depth."""
    unread: list[str] = field(default_factory=list)
    """The rest of its files and folders."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def stored_camera(self, camera: Camera) -> Json:
        """As the manifest has it: centred and scaled with the scene."""
        return camera.in_scene(self.scene.center, self.scene.scale).to_json()


def find_file(folder: Place, name: str, extensions: tuple[str, ...] = _IMAGE_EXTENSIONS) -> Source:
    """The file of that name, with any of the extensions. `is_found` tells whether there is one."""
    for extension in extensions:
        path = folder / f"{name}{extension}"
        if _is_file(path):
            return Source.at(path, f"{name}{extension}")
    return Source(folder / name, name)


def _is_file(path: Place) -> bool:
    try:
        return path.is_file()
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        return False


def is_found(file: Source) -> bool:
    return bool(file.version)


def read_json(path: Place) -> Json:
    """A file's JSON object. It may have comments, as instant-ngp allows."""
    return parse_json(path, read_text(path))


@contextlib.contextmanager
def interpreting(path: Place) -> Iterator[None]:
    """Blame the file for what goes wrong while its values are picked apart."""
    try:
        yield
    except KeyError as error:
        raise FileError(path, f"{error} is missing from it. Add that.") from None
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise FileError(path, f"it is not laid out as expected: {error}. Mend it.") from None


def finite(value: float | str) -> float:
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(f"{value} is not a finite number")
    if abs(number) > LARGEST:
        raise ValueError(f"{number:g} is too large for float32")
    return number
