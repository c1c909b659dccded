"""Choosing the reader for an array file."""

from pathlib import Path

from ..sources import Source
from .base import ArrayFile, blamed_on
from .numpy_files import open_npy, open_npz

NUMPY_SUFFIXES = (".npy", ".npz")


def open_array(source: Source, scratch: Path) -> ArrayFile:
    """Read a file's header. A large array that cannot be read in parts is unpacked to `scratch`."""
    with blamed_on(source):
        if source.path.lower().endswith(".npz"):
            return open_npz(source, scratch)
        return open_npy(source)
