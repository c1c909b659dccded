"""Sizes as people write them."""

import math
import re
from collections.abc import Sequence

from .arguments import whole_number
from .errors import UsageError

DEFAULT_SHARD_SIZE = "256MB"

_SIZE = re.compile(r"\s*(?P<number>\d+\.?\d*(e\d+)?)\s*((?P<prefix>[kmgt])(?P<binary>i?))?b?\s*")
_POWERS = {None: 0, "k": 1, "m": 2, "g": 3, "t": 4}


def parse_bytes(name: str, value: int | str) -> int:
    """A number of bytes, from `4096`, `"256MB"` or `"2GiB"`."""
    if not isinstance(value, str):
        return whole_number(name, value, 1)
    match = _SIZE.fullmatch(value.lower())
    if match:
        base = 1024 if match["binary"] else 1000
        size = float(match["number"]) * base ** _POWERS[match["prefix"]]
        if 1 <= size < math.inf:
            return int(size)
    raise UsageError(f"{name} must be a size such as 256MB or 2GiB, not {value!r}.")


def parse_shard_size(value: int | str) -> int:
    size = parse_bytes("shard_size", value)
    if size > 10**12:  # An index counts blocks in 32 bits.
        raise UsageError(f"shard_size must be at most 1TB, not {value!r}.")
    return size


def format_bytes(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.2f} TB"


def parse_shape(name: str, value: str | Sequence[int], least: int = 1) -> tuple[int, ...]:
    """A shape, from a sequence, `"112,112,112"` or `"512x1024"`."""
    try:
        parts = [int(p) for p in re.split("[,xX]", value)] if isinstance(value, str) else [*value]
        return tuple(whole_number(name, part, least) for part in parts)
    except (TypeError, ValueError):
        raise UsageError(
            f"{name} must be whole numbers of at least {least}, one for each axis, "
            f"such as 512x1024 or 16,128,128; not {value!r}."
        ) from None


def format_shape(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
