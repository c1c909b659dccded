"""The options of `npy2zarr`."""

import math
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any, NamedTuple

from ...formats.arguments import one_of, switch
from ...formats.errors import UsageError
from ...formats.storage.places import Location
from ...formats.stores.spacing import METERS, unit_named
from ...formats.units import parse_shape
from ..options.declaration import Option
from ..options.parsers import Choice, WholeNumber, unchanged
from .grid_options import GridOptions, voxel_sizes

INTEGER_DTYPES = ("uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64")
DTYPES = (*INTEGER_DTYPES, "float16", "float32", "float64")
_METHODS = ("zscore", "minmax", "ct", "zscore-nonzero", "none")

Channels = Location | Sequence[Location | Sequence[Location]]
"""In a list, each item is one channel, and may be a list of its files."""
Files = Location | Sequence[Location | None]
"""A None stands for an image that has no such file."""
Array = Any
"""A NumPy array. Importing NumPy here would slow `convert --help`."""
Preprocess = Callable[..., Mapping[str, Array]]
"""Takes one volume's arrays by role, and perhaps a dict of its facts, and gives such arrays."""


class Clip(NamedTuple):
    low: float
    high: float
    are_percentiles: bool


def are_volume_axes(axes: str) -> bool:
    """Whether the letters are x and y, perhaps with z and c, in any order."""
    return "".join(sorted(axes)) in ("xy", "cxy", "xyz", "cxyz")


def dimensions_of(patch: Sized | None, spacing: Sized | None, axes: str | None) -> int | None:
    """How many axes of space these options imply, if any of them is given. They must agree."""
    space = (axes or "").replace("c", "")
    if patch and len(patch) == 1:  # It is for every axis.
        patch = None
    lengths = {len(option) for option in (patch, spacing, space) if option}
    if lengths not in (set(), {2}, {3}):
        raise UsageError("--patch, --spacing and --axes (less c) must all have 2 axes, or all 3.")
    return lengths.pop() if lengths else None


def _patch(flag: str, value: int | str | Sequence[int]) -> tuple[int, ...]:
    return parse_shape(flag, [value] if isinstance(value, int) else value)


def _axes(flag: str, value: str) -> str:
    axes = str(value).lower()
    if not are_volume_axes(axes):
        raise UsageError(
            f"{flag} must be x and y, with z and c (channels) if the sources have them, in the "
            f"sources' order, such as zyx or zyxc; not {value!r}."
        )
    return axes


def _spacing(flag: str, value: str | Sequence[float]) -> list[float]:
    sizes = voxel_sizes(value)
    if not sizes:
        raise UsageError(
            f"{flag} must be a number above 0 for each axis, such as 30,4,4; not {value!r}."
        )
    return sizes


def _unit(flag: str, value: str) -> str:
    if not value:
        return value
    return one_of(flag, unit_named(value) or value, METERS)


def _clip(flag: str, value: str | Sequence[float | str]) -> Clip:
    wrong = UsageError(f"{flag} must be LOW,HIGH, such as -1000,400 or 0.5%,99.5%; not {value!r}.")
    parts = value.split(",") if isinstance(value, str) else value
    try:
        first, second = (str(part).strip() for part in parts)
        low, high = float(first.removesuffix("%")), float(second.removesuffix("%"))
    except (TypeError, ValueError):
        raise wrong from None
    are_percentiles = first.endswith("%")
    if second.endswith("%") != are_percentiles or not -math.inf < low < high < math.inf:
        raise wrong
    if are_percentiles and (low < 0 or high > 100):
        raise wrong
    return Clip(low, high, are_percentiles)


def _normalize(flag: str, value: str | Sequence[str]) -> str:
    """The methods, with commas between them."""
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    return ",".join(one_of(flag, str(part).strip().lower(), _METHODS) for part in parts)


def _dtype(flag: str, value: object) -> str:
    """From a name, a NumPy type such as `np.uint8`, or an `np.dtype`."""
    return one_of(flag, getattr(value, "__name__", str(value)), DTYPES)


def _names(flag: str, value: str | Sequence[str]) -> list[str]:
    names = [str(name).strip() for name in (value.split(",") if isinstance(value, str) else value)]
    if not all(names):
        raise UsageError(f"{flag} must be a name for each channel, such as T1,T2; not {value!r}.")
    return names


class VolumeOptions(GridOptions):
    """Images and their labels to a store of OME-Zarr volumes.

    Sources are .npy, .npz, HDF5 (FILE.h5:/KEY), TIFF, PNG, NIfTI, NRRD, MetaImage, DICOM,
    Zarr (also zipped), folders of slices, or an nnU-Net or Medical Decathlon folder.

    Example:
      convert npy2zarr image.npy out/em.zarr --label label.npy --patch 16,128,128
    """

    label: Option[Files, Files | None] = Option(
        unchanged,
        "Integer labels, paired with the images by name: a file, a folder or a quoted glob.",
        metavar="P",
        repeats=True,
    )
    label_aux: Option[Files, Files | None] = Option(
        unchanged, "Further targets of any type, such as distances.", metavar="P", repeats=True
    )
    mask: Option[Files, Files | None] = Option(
        unchanged, "Masks, which are 0 where a volume is not valid.", metavar="P", repeats=True
    )
    channel: Option[Channels, Channels | None] = Option(
        unchanged,
        "The files of one more channel, paired with the images by name. SRC is the first.",
        metavar="P",
        repeats=True,
    )
    channel_names: Option[str | Sequence[str], list[str] | None] = Option(
        _names, "A name for each channel, such as T1,T2,FLAIR.", metavar="NAMES"
    )
    splits: Option[Location, Location | None] = Option(
        unchanged,
        "A file of cross-validation folds, by the volumes' names, like nnU-Net's "
        "splits_final.json.",
        metavar="FILE",
    )
    patch: Option[int | str | Sequence[int], tuple[int, ...] | None] = Option(
        _patch,
        "The crop size to choose chunks for, such as 16,128,128, or 96 for every axis.",
        metavar="SIZE",
        append_may_change=True,
    )
    axes: Option[str, str | None] = Option(
        _axes,
        "The sources' axes, in their order: z, y, x, and c for channels.",
        metavar="zyx",
        append_may_change=True,
    )
    spacing: Option[str | Sequence[float], list[float] | None] = Option(
        _spacing, "The size of a voxel, such as 30,4,4.", metavar="Z,Y,X", append_may_change=True
    )
    unit: Option[str, str | None] = Option(
        _unit, "The unit of --spacing, such as nanometer.", metavar="UNIT", append_may_change=True
    )
    codec: Option[str, str] = Option(
        Choice("auto", "none", "zstd", "lz4"),
        "How chunks are compressed. auto tries zstd on each array.",
        default="auto",
        append_may_change=True,
    )
    levels: Option[int, int] = Option(
        WholeNumber(1, 16),
        "The number of resolutions to store, counting the full size.",
        metavar="N",
        default=1,
    )
    clip: Option[str | Sequence[float | str], Clip | None] = Option(
        _clip,
        "Clip images to values (-1000,400) or percentiles (0.5%,99.5%).",
        metavar="LOW,HIGH",
        recorded_as=("clip", "percentiles"),
    )
    normalize: Option[str | Sequence[str], str | None] = Option(
        _normalize,
        "Normalise the images: one method for all channels, or one for each, as in ct,zscore.",
        metavar="|".join(_METHODS),
    )
    dtype: Option[object, str | None] = Option(
        _dtype, "Cast images to this type. A value that does not fit is an error.", metavar="TYPE"
    )
    like: Option[Location, Location | None] = Option(
        unchanged,
        "Preprocess these scans as those of another store were, with its statistics.",
        metavar="STORE",
    )
    preprocess: Option[Preprocess, Preprocess | None] = Option(
        unchanged,
        "A function that takes a dict of one volume's arrays, whole, and gives such a dict. "
        "A second parameter gets its name, spacing, unit and affine.",
        python_only=True,
    )
    preprocess_channels: Option[bool, bool] = Option(
        switch,
        "Give that function every array with an axis of channels first, as MONAI expects.",
        default=False,
        python_only=True,
    )

    def check(self) -> None:
        super().check()
        dimensions_of(self.patch, self.spacing, self.axes)
        for method in self.normalize.split(",") if self.normalize else ():
            if method not in ("minmax", "none") and self.dtype in INTEGER_DTYPES:
                raise UsageError(
                    f"--normalize {method} gives fractions, which {self.dtype} cannot hold. Use "
                    "minmax."
                )
            if method == "ct" and self.clip:
                raise UsageError("--normalize ct clips by itself. Leave --clip out.")
        if self.preprocess_channels and not self.preprocess:
            raise UsageError("preprocess_channels says what preprocess gets. Give that too.")

    def given_settings(self) -> set[str]:
        # A manifest cannot hold the function, so an append cannot inherit it.
        return super().given_settings() | {"preprocess"}
