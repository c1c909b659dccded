"""`.npy` and `.npz` files."""

import math
import mmap
import os
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from ...formats import npy
from ...formats.checksums import hex_checksum
from ...formats.errors import listing, suggest
from ...formats.zarr_array import Shape, box
from ..sources import Source
from .base import ArrayFile

_MOST_MAPPED = 1 << 26
SMALL = 1 << 25  # Compressed arrays up to this size are unpacked in memory, each time.


@dataclass(frozen=True)
class RawFile(ArrayFile):
    """An array that lies in a file as it would in memory."""

    path: str
    offset: int
    stored_dtype: str
    fortran: bool

    def _read(self, start: Shape, size: Shape) -> np.ndarray:
        step = -1 if self.fortran else 1
        out = np.empty(size[::step], self.dtype)
        with open(self.path, "rb") as file:
            if os.fstat(file.fileno()).st_size < self.offset + self.nbytes:
                raise ValueError("it has been cut short")
            if out.size:
                self._copy(file, self.offset, self.shape[::step], start[::step], out)
        return out.T if self.fortran else out

    def _copy(
        self, file: IO[bytes], offset: int, shape: Shape, start: Shape, out: np.ndarray
    ) -> None:
        """Map a little of the file at a time, so that memory stays flat in any order."""
        stride = math.prod(shape[1:]) * out.itemsize
        if stride > _MOST_MAPPED:
            for n, part in enumerate(out):
                self._copy(file, offset + (start[0] + n) * stride, shape[1:], start[1:], part)
            return
        for first in range(0, len(out), rows := _MOST_MAPPED // stride):
            part = out[first : first + rows]
            begin = offset + (start[0] + first) * stride
            slack = begin % mmap.ALLOCATIONGRANULARITY
            with mmap.mmap(
                file.fileno(),
                slack + len(part) * stride,
                access=mmap.ACCESS_READ,
                offset=begin - slack,
            ) as mapped:
                slab = np.ndarray((len(part), *shape[1:]), self.stored_dtype, mapped, slack)
                part[...] = slab[box((0, *start[1:]), part.shape)]
                del slab


@dataclass(frozen=True)
class _ZippedFile(ArrayFile):
    member: str

    def _read(self, start: Shape, size: Shape) -> np.ndarray:
        with zipfile.ZipFile(self.source.path) as archive:
            return npy.decode_array(archive.read(self.member))[box(start, size)]


def open_npy(source: Source, path: str = "") -> ArrayFile:
    path = path or source.path
    with open(path, "rb") as file:
        header = _read_header(source, file, os.fstat(file.fileno()).st_size)
    native = header.dtype.newbyteorder("=").str
    return RawFile(
        source, header.shape, native, path, header.offset, header.dtype.str, header.fortran
    )


def open_npz(source: Source, scratch: Path) -> ArrayFile:
    with zipfile.ZipFile(source.path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        member = archive.getinfo(f"{choose_array(source, names)}.npy")
        with archive.open(member) as file:
            header = _read_header(source, file, member.file_size)
        if member.file_size <= SMALL:
            return _ZippedFile(
                source, header.shape, header.dtype.newbyteorder("=").str, member.filename
            )
        with archive.open(member) as file:
            return open_npy(source, unpack(source, file, scratch))


def unpack(source: Source, stream: IO[bytes], scratch: Path) -> str:
    """Copy a stream that cannot seek into a file that can."""
    path = scratch_file(source, scratch)
    with open(path, "wb") as file:
        shutil.copyfileobj(stream, file, 1 << 22)
    return path


def scratch_file(source: Source, scratch: Path) -> str:
    return str(scratch / hex_checksum(repr(source).encode()))


def choose_array(source: Source, names: list[str]) -> str:
    """The array that the user named, or the only one."""
    if source.key and source.key not in names:
        raise source.error(f"there is no such array. {suggest(source.key, names)}")
    if not names:
        raise source.error("the file holds no array.")
    if not source.key and len(names) > 1:
        raise source.error(
            f"the file holds several arrays: {listing(names)}. "
            f"Name one, as in {os.path.basename(source.path)}:/{names[0]}."
        )
    return source.key or names[0]


def _read_header(source: Source, file: IO[bytes], size: int) -> npy.Header:
    header = npy.read_header(file)
    if header.dtype.names:
        raise source.error("the array is structured. Save one of its fields as a plain array.")
    if size != (expected := header.offset + header.nbytes):
        cause = "cut short" if size < expected else "longer than its array, as if saved to twice"
        raise source.error(
            f"the file is {cause}: it has {size:,} bytes, and its header promises {expected:,}. "
            "Copy or save it again."
        )
    return header
