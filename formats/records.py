"""Records: typed, frozen values that are stored as JSON."""

import json
import math
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

Json = dict[str, Any]
"""A JSON object whose keys are not fixed, such as a converter's options."""
Number = int | float
"""Unlike `float`, it keeps 1 from being written back as 1.0."""


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """Its fields are stored in the order of their declaration, less those at their default."""


def to_json(value: object) -> Any:
    """Records, and containers of them, as what `json` can write."""
    return msgspec.to_builtins(value, enc_hook=_from_numpy)


def from_json(value: object, kind: type[T]) -> T:
    """Raises ValueError, with the place and the cause, unless the value is of that type."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def load_json(text: str | bytes, **hooks: Any) -> Any:
    """`json.loads` for other people's files. It refuses what would fail later on, by ValueError."""
    try:
        value = json.loads(text, parse_int=_bounded_int, **hooks)
        # Some halves of characters pass, since they stand for the odd bytes of a file's name.
        json.dumps(value, ensure_ascii=False).encode(errors="surrogateescape")
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except UnicodeEncodeError as error:
        raise ValueError(f"it has {error.object[error.start]!a}, half of a character") from None
    return value


def _bounded_int(digits: str) -> int:
    if math.isinf(float(digits)):
        raise ValueError("it has a number too large for a float")
    return int(digits)


def defaults_of(record: Record) -> Json:
    """The fields that `to_json` leaves out while they have these values."""
    defaults = {}
    for field in msgspec.structs.fields(record):
        if field.default_factory is not msgspec.NODEFAULT:
            defaults[field.encode_name] = to_json(field.default_factory())
        elif not field.required:
            defaults[field.encode_name] = to_json(field.default)
    return defaults


def _from_numpy(value: Any) -> Any:
    return value.tolist()
