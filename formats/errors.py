"""The errors that users are meant to see, and the checks of arguments that raise them."""

import difflib
import numbers
from collections.abc import Collection, Iterable


class ShardmillError(Exception):
    """An expected failure. Its message names the file, the cause and the remedy."""


class UsageError(ShardmillError, ValueError):
    """An argument or option is wrong, whatever the data."""


class FileError(ShardmillError):
    """One file is at fault."""

    def __init__(self, path: object, cause: str) -> None:
        super().__init__(str(path), cause)
        self.path = str(path)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class SourceError(FileError):
    """A raw source cannot be converted. `--skip-bad` leaves such sources out."""


class DeniedError(FileError):
    """A server refuses a file. S3 says so of a missing one too, unless one may list the bucket."""


class DamageError(FileError):
    """A file of a dataset is not as it was written."""

    def __str__(self) -> str:
        return (
            f"{self.path}: {self.cause}. Restore the file or convert again; "
            "`shardmill validate` lists all damage."
        )


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, cut short where there are many."""
    words = [str(name) for name in names]
    more = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more if words else "none"


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence with the nearest matches to a misspelt name, or else with the choices."""
    choices = list(known)
    if close := difflib.get_close_matches(name, choices, n=3):
        return f"Did you mean {' or '.join(close)}?"
    return f"Choose from: {listing(choices)}."


def check_options(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise UsageError(f"There is no option {name!r}. {suggest(name, known)}")


def whole_number(name: str, value: object, least: int = 0, most: int | None = None) -> int:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= least and (most is None or number <= most):
            return number
    rule = f"of at least {least}" if most is None else f"from {least} to {most}"
    raise UsageError(f"{name} must be a whole number {rule}, not {value!r}.")


def share(name: str, value: object) -> float:
    if isinstance(value, numbers.Real) and 0 <= float(value) <= 1:
        return float(value)
    raise UsageError(f"{name} must be a number from 0 to 1, not {value!r}.")


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    raise UsageError(f"{name} must be one of {listing(choices, 30)}, not {value!r}.")
