"""What each field becomes in LeRobot, and under which name."""

import math
import re
import shlex
from typing import Literal, NamedTuple

import numpy as np

from .....formats.errors import UsageError, listing, suggest
from .....formats.kinds.episodes import rgb_layout
from ....sources.lerobot.metadata import BOOKKEEPING
from ..options import ExportOptions
from .stored import StoredEpisodes

STATE, ACTION, CAMERAS = "observation.state", "action", "observation.images."
TASK = "task"

_MOST_AXES = 5
_STATE_WORDS = ("state", "joint", "qpos", "proprio")
_ACTION_WORDS = ("action", "command", "cmd", "target")

Form = Literal["numbers", "string", "video", "image", "depth"]


class Column(NamedTuple):
    """One of LeRobot's features. All but videos lie in its parquet files."""

    key: str
    field: str
    member: str
    form: Form
    dtype: str = "string"
    """Of one step's value, as is `shape`."""
    shape: tuple[int, ...] = ()
    names: tuple[str, ...] = ()

    @property
    def is_picture(self) -> bool:
        return self.form in ("video", "image", "depth")

    @property
    def step_bytes(self) -> int:
        """In memory."""
        if self.form == "string":
            return 64
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class Features(NamedTuple):
    columns: list[Column]
    task_member: str | None
    task: str
    """Of every step, where there is no such member. It is empty if none was given."""

    @property
    def videos(self) -> list[Column]:
        return [column for column in self.columns if column.form == "video"]

    @property
    def in_tables(self) -> list[Column]:
        return [column for column in self.columns if column.form != "video"]


def choose_features(stored: StoredEpisodes, options: ExportOptions, version: int) -> Features:
    fields = stored.episodes.fields
    for flag, names in (("--rename", options.rename), ("--drop", options.drop)):
        for name in names:
            if name not in fields:
                raise UsageError(
                    f"{flag} names {name!r}, which is no field. {suggest(name, fields)}"
                )
    keys = {name: name for name in fields}
    if stored.manifest.made.by == "lerobot2wds":  # It changes the names that we reserve.
        keys |= {name: each.origin or name for name, each in fields.items() if name != TASK}
    keys = {name: key for name, key in (keys | options.rename).items() if name not in options.drop}
    _check_keys(keys)
    _check_shapes(stored, list(keys))
    columns = [_column(stored, name, key, options, version) for name, key in keys.items()]
    task = next((column for column in columns if column.key == TASK), None)
    _check_task(task, options.task)
    for column in columns:
        if version == 2 and "image" in column.key and column.form == "numbers":
            raise UsageError(
                f"Version 2.1 takes any feature with 'image' in its name for a colour camera, and "
                f"{column.key} is not one. Pass --rename {column.field}=observation.NAME."
            )
    others = [column for column in columns if column is not task]
    return Features(others, task.member if task else None, options.task or "")


def _check_keys(keys: dict[str, str]) -> None:
    owners: dict[str, str] = {}
    for field, key in keys.items():
        remedy = f"Pass --rename {field}=NAME with another name."
        if not re.fullmatch(r"\w[\w.-]{0,199}", key):
            raise UsageError(f"{key!r} must be of letters, digits, '_', '-' and '.'. {remedy}")
        if key in BOOKKEEPING or key.endswith("_is_pad"):
            raise UsageError(f"LeRobot keeps the name {key!r} for itself. {remedy}")
        if owners.setdefault(key.lower(), field) != field:
            raise UsageError(f"{owners[key.lower()]} and {field} would both be {key}. {remedy}")


def _check_shapes(stored: StoredEpisodes, names: list[str]) -> None:
    causes = {name: _why_unfit(stored, name) for name in names}
    unfit = {name: cause for name, cause in causes.items() if cause}
    if unfit:
        named = listing(f"{name} ({cause})" for name, cause in unfit.items())
        flags = " ".join(f"--drop {name}" for name in unfit)
        raise UsageError(f"{stored.root}: LeRobot cannot hold {named}. To go without: {flags}")


def _why_unfit(stored: StoredEpisodes, name: str) -> str | None:
    field = stored.episodes.fields[name]
    layout = stored.layout(field.member)
    if field.kind == "text":
        return None
    if field.kind == "image":
        is_fixed = rgb_layout(layout).is_fixed
        return None if is_fixed else "its frames differ in size, unless converted with --resize"
    if not layout.is_fixed or layout.dtype is None:
        return "its shape differs from step to step"
    if 0 in layout.fixed_shape or len(layout.fixed_shape) > _MOST_AXES:
        return f"it has the shape {layout.fixed_shape}"
    return f"it is of {layout.dtype}" if np.dtype(layout.dtype).kind not in "biuf" else None


def _column(
    stored: StoredEpisodes, name: str, key: str, options: ExportOptions, version: int
) -> Column:
    field = stored.episodes.fields[name]
    layout = stored.layout(field.member)
    if field.kind == "text":
        return Column(key, name, field.member, "string")
    if field.kind == "image":
        form: Form = "image" if options.image_format == "png" else "video"
        return Column(key, name, field.member, form, "uint8", rgb_layout(layout).fixed_shape)
    dtype, shape = str(layout.dtype), layout.fixed_shape
    is_depth = field.kind == "array" and not field.columns and len(shape) == 2
    # LeRobot's readers of version 2 take a 16-bit image as signed.
    if is_depth and dtype in ("uint16", "float32") and version == 3:
        return Column(key, name, field.member, "depth", dtype, (*shape, 1))
    names = field.columns if len(shape) < 2 else []
    return Column(key, name, field.member, "numbers", dtype, shape or (1,), tuple(names))


def _check_task(task: Column | None, given: str | None) -> None:
    if task and task.form != "string":
        raise UsageError(f"LeRobot's task is text. Pass --rename {task.field}=NAME, and --task.")
    if task and given is not None:
        raise UsageError(
            f"The field {task.field} has the tasks already. Leave out --task, or pass "
            f"--drop {task.field} too."
        )


def suggested_renames(columns: list[Column]) -> str:
    """The flags that would give the names which LeRobot's policies look for."""
    renames = {
        column.field: CAMERAS + column.key.removeprefix("observation.")
        for column in columns
        if column.is_picture and not column.key.startswith("observation.image")
    }
    keys = [column.key for column in columns]
    free = [each for each in columns if each.form == "numbers" and each.key not in (STATE, ACTION)]
    for wanted, words in ((ACTION, _ACTION_WORDS), (STATE, _STATE_WORDS)):
        likely = [each for word in words for each in free if word in each.key.lower()]
        if likely and wanted not in keys:
            renames[likely[0].field] = wanted
        free = [column for column in free if column not in likely]
    return " ".join(f"--rename {shlex.quote(f'{old}={new}')}" for old, new in renames.items())
