"""What every array file offers."""

import contextlib
import errno
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...formats.errors import ShardmillError
from ...formats.zarr_array import Shape
from ..sources import Source

_OUR_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class ArrayFile:
    """The description of an array on disk. It holds no open file, so it travels in a task."""

    source: Source
    shape: Shape
    dtype: str

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def read(self, start: Shape, size: Shape) -> np.ndarray:
        """A box of the array, in native byte order and any memory order."""
        with blamed_on(self.source):
            values = self._read(start, size)
        return values.astype(np.dtype(self.dtype), copy=False)

    def _read(self, start: Shape, size: Shape) -> np.ndarray:
        raise NotImplementedError


@contextlib.contextmanager
def blamed_on(source: Source) -> Iterator[None]:
    """Name the source in whatever a library raises while reading it."""
    try:
        yield
    except (ShardmillError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _OUR_DISK:
            raise
        cause = (
            (error.strerror if isinstance(error, OSError) else None) or str(error) or repr(error)
        )
        raise source.error(f"cannot be read: {cause}. Check the file, or save it again.") from error
