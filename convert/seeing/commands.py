"""The command that `inspect` suggests."""

import os
import shlex
from collections.abc import Sequence

from ..sources import unique_names

MOST_FILES = 8
"""How many of a folder's files are looked at."""


def command(converter: str, path: str, flags: Sequence[str] = (), src: Sequence[str] = ()) -> str:
    """OUT is named after `path`, which is also SRC unless `src` is given."""
    (name,) = unique_names([os.path.basename(os.path.abspath(path)).partition(".")[0]])
    out = f"out/{name}{'.zarr' * converter.endswith('zarr')}"
    return shlex.join(["convert", converter, *(src or [path]), out, *flags])
