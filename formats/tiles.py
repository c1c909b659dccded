"""Decoding only a part of an image: just the tiles under it, if it is a TIFF as we write them."""

import itertools
import math
import struct

import numpy as np
import zstandard

from . import images
from .checksums import Bytes
from .zarr_array import zstd

Span = tuple[int, int]

_WIDTH, _HEIGHT, _BITS, _COMPRESSION = 256, 257, 258, 259
_CHANNELS, _PLANAR, _PREDICTOR = 277, 284, 317
_TILE_WIDTH, _TILE_HEIGHT, _OFFSETS, _LENGTHS = 322, 323, 324, 325
_OURS = {
    _COMPRESSION: (50000,),
    _PREDICTOR: (2,),
    _TILE_WIDTH: (images.TILE,),
    _TILE_HEIGHT: (images.TILE,),
}


class Picture:
    """An encoded image. Raises ValueError, with the cause, on a bad one."""

    def __init__(self, data: Bytes) -> None:
        self._data, self._tags = memoryview(data), _tags(data)
        if self._tags:
            channels = self._tags.get(_CHANNELS, (1,))
            self.shape = (
                self._tags[_HEIGHT] + self._tags[_WIDTH] + (channels if channels[0] > 1 else ())
            )
        else:
            self._pixels = _decode(data)
            self.shape = self._pixels.shape

    def read(self, rows: Span, columns: Span) -> np.ndarray:
        if not self._tags:
            return self._pixels[slice(*rows), slice(*columns)]
        import imagecodecs

        size, channels = images.TILE, self.shape[2:]
        ys, xs = (range(low // size, (high - 1) // size + 1) for low, high in (rows, columns))
        canvas = np.empty((len(ys) * size, len(xs) * size, *channels), np.uint8)
        tile = np.empty((size, size, *channels), np.uint8)
        for y, x in itertools.product(ys, xs):
            differences = self._tile(y * -(-self.shape[1] // size) + x)
            top, left = (y - ys[0]) * size, (x - xs[0]) * size
            imagecodecs.delta_decode(differences, axis=1, out=tile)
            canvas[top : top + size, left : left + size] = tile
        top, left = ys[0] * size, xs[0] * size
        return canvas[rows[0] - top : rows[1] - top, columns[0] - left : columns[1] - left]

    def _tile(self, number: int) -> np.ndarray:
        shape, start = (images.TILE, images.TILE, *self.shape[2:]), self._tags[_OFFSETS][number]
        packed = self._data[start : start + self._tags[_LENGTHS][number]]
        try:
            if zstandard.frame_content_size(packed) > math.prod(shape):
                raise ValueError("a tile claims to be larger than it is")
            data = zstd.decompressor.decompress(packed, math.prod(shape))
        except zstandard.ZstdError as error:
            raise ValueError(f"a tile is damaged ({error})") from None
        return np.frombuffer(data, np.uint8).reshape(shape)


def _decode(data: Bytes) -> np.ndarray:
    import imagecodecs

    info = images.probe_image(data)
    if info.extension == "jpg":
        images.decode_jpeg_into(data, pixels := np.empty(info.shape, np.uint8))
        return pixels
    if info.extension == "png" and info.mode == "RGB" and info.dtype == "uint8":
        return np.asarray(imagecodecs.png_decode(data))[..., :3]
    return images.decode_image(data)


def _tags(data: Bytes) -> dict[int, tuple[int, ...]]:
    """The whole-number tags of a TIFF of our own layout, and none for any other image."""
    if bytes(data[:4]) != b"II*\0":
        return {}
    tags = {}
    try:
        (start,) = struct.unpack_from("<I", data, 4)
        for entry in range(
            start + 2, start + 2 + 12 * struct.unpack_from("<H", data, start)[0], 12
        ):
            tag, kind, count, where = struct.unpack_from("<HHII", data, entry)
            if kind in (3, 4):
                layout = f"<{count}{'H' if kind == 3 else 'I'}"
                tags[tag] = struct.unpack_from(
                    layout, data, where if struct.calcsize(layout) > 4 else entry + 8
                )
    except struct.error:
        return {}
    if (
        set(tags.get(_BITS, ())) != {8}
        or tags.get(_PLANAR, (1,)) != (1,)
        or not _OURS.items() <= tags.items()
    ):
        return {}
    sizes = [tags.get(tag, ()) for tag in (_HEIGHT, _WIDTH)]
    if any(len(size) != 1 for size in sizes) or tags.get(_CHANNELS, (1,)) not in ((1,), (3,), (4,)):
        return {}
    count = math.prod(-(-size // images.TILE) for (size,) in sizes)
    whole = 0 < count == len(tags.get(_OFFSETS, ())) == len(tags.get(_LENGTHS, ()))
    return tags if whole and count * images.TILE**2 <= images.MOST_PIXELS else {}
