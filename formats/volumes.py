"""The schema of a volume store: each volume is an OME-Zarr 0.5 image with its labels."""

from collections.abc import Sequence
from typing import Any

ROLES = ("image", "label", "label_aux", "mask")
LABEL_ROLES = ("label", "mask")


def role_path(volume: str, role: str) -> str:
    """The group of a volume's array. OME's labels are integers, so `label_aux` is not one."""
    if role in LABEL_ROLES:
        return f"{volume}/labels/{role}"
    return volume if role == "image" else f"{volume}-aux"


def labels_attributes(roles: Sequence[str]) -> dict[str, Any]:
    return {"ome": {"version": "0.5", "labels": list(roles)}}


def image_attributes(
    name: str,
    role: str,
    axes: str,
    unit: str | None,
    levels: Sequence[tuple[list[float], list[float]]],
) -> dict[str, Any]:
    """`levels` has the scale and the translation of each level of the pyramid."""
    space = {"type": "space"} | ({"unit": unit} if unit else {})
    datasets = [
        {
            "path": str(level),
            "coordinateTransformations": [
                {"type": "scale", "scale": scale},
                {"type": "translation", "translation": translation},
            ],
        }
        for level, (scale, translation) in enumerate(levels)
    ]
    described = [{"name": axis, **({"type": "channel"} if axis == "c" else space)} for axis in axes]
    ome: dict[str, Any] = {
        "version": "0.5",
        "multiscales": [{"name": name, "axes": described, "datasets": datasets}],
    }
    if role in LABEL_ROLES:
        ome["image-label"] = {"source": {"image": "../../"}}
    return {"ome": ome}
