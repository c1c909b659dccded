"""The command that `inspect` suggests."""

import os
import shlex
from collections.abc import Sequence
from typing import TypeVar

from ....formats.storage.places import Place
from ...sources.files import unique_names

T = TypeVar("T")

MOST_FILES = 8
"""How many of a folder's files are described."""
_MOST_CHECKED = 32


def command(
    converter: str, path: Place, flags: Sequence[str], src: Sequence[Place] = (), out: str = ""
) -> str:
    """A line for the shell. By default, `path` is SRC, and OUT is named after it."""
    out = out or out_for(path) + (".zarr" if converter.endswith("zarr") else "")
    return shlex.join(["convert", converter, *map(str, src or [path]), out, *flags])


def file_flags(files: dict[str, list[Place]]) -> list[str]:
    """The flags for files that are given by their option, such as `label_aux`."""
    flags = []
    for option, places in files.items():
        for place in places:
            flags += ["--" + option.replace("_", "-"), str(place)]
    return flags


def out_for(path: Place) -> str:
    stem, _, _ = os.path.basename(str(path.absolute())).partition(".")
    (name,) = unique_names([stem])
    return f"out/{name}"


def for_terminal(line: str) -> str:
    """The same command with no control code in it, in the `$'...'` quotes of bash and zsh."""
    return " ".join(map(_quoted, shlex.split(line)))


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    characters = (
        character
        if character.isprintable() and character not in "'\\"
        else "".join(f"\\x{byte:02x}" for byte in os.fsencode(character))
        for character in word
    )
    return f"$'{''.join(characters)}'"


def spot_checks(items: Sequence[T]) -> list[T]:
    """All of a few items. Of many, the first ones and some from among the rest, up to the last."""
    if len(items) <= _MOST_CHECKED:
        return list(items)
    rest, count = items[MOST_FILES:], _MOST_CHECKED - MOST_FILES
    spread = [rest[(len(rest) - 1) * number // (count - 1)] for number in range(count)]
    return [*items[:MOST_FILES], *spread]
