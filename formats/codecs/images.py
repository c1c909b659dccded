"""JPEG, PNG and TIFF images, and reading WebP. A bad one raises ValueError, with the cause."""

import contextlib
import functools
import io
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..checksums import Bytes
from ..native.jpeg import UnusualSampling
from .jpeg_checking import JPEG_SCAN, JPEG_START, check_jpeg, check_jpeg_end, decode_strictly

if TYPE_CHECKING:
    from PIL.Image import Image

FORMATS = {"jpg": "JPEG", "jpeg": "JPEG", "png": "PNG", "tiff": "TIFF", "tif": "TIFF"}
MOST_PIXELS = 1 << 27
TILE = 128

_DTYPES = {"I;16": "uint16", "I;16B": "uint16", "I": "int32", "F": "float32"}
_CHANNELS = {"JPEG": (3,), "PNG": (2, 3, 4), "TIFF": (3, 4)}
_PNG_START = b"\x89PNG"
_PNG_GREY = 0
_PNG_BIT_DEPTH, _PNG_COLOUR_TYPE = 24, 25  # Bytes of the header.
_PNG_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}  # By colour type.
_TIFF_BITS_PER_SAMPLE = 258
_TIFF_STRIPS, _TIFF_TILES = (273, 279), (324, 325)  # The tags of their starts and lengths.


class ImageInfo(NamedTuple):
    extension: str
    shape: tuple[int, ...]
    dtype: str
    mode: str


def probe_image(data: Bytes) -> ImageInfo:
    """What `decode_image` would give, from the header alone."""
    # A camera's frames share one header, which takes Pillow longer to parse than us to store them.
    header = _jpeg_header(data)
    if header:
        with contextlib.suppress(ValueError):
            return _probe_header(header)
    return _probe(data)


def probe_images(files: Sequence[Bytes]) -> set[ImageInfo]:
    """All that `probe_image` gives for these."""
    header = _jpeg_header(files[0])
    if header and all(bytes(file[: len(header)]) == header for file in files):
        with contextlib.suppress(ValueError):
            return {_probe_header(header)}
    return {*map(probe_image, files)}


def _jpeg_header(data: Bytes) -> bytes | None:
    """All before the coded pixels, if that is short."""
    head = bytes(data[:1024])
    scan = head.find(JPEG_SCAN)
    if not head.startswith(JPEG_START) or scan < 0:
        return None
    return head[: scan + 2 + int.from_bytes(head[scan + 2 : scan + 4])]


def _probe(data: Bytes) -> ImageInfo:
    with opened(data) as image:
        extension = {"PNG": "png", "TIFF": "tiff"}.get(image.format or "", "jpg")
        bands = len(image.getbands())
        dtype = _DTYPES.get(image.mode, "uint8")
        tiff_bits = getattr(image, "tag_v2", {}).get(_TIFF_BITS_PER_SAMPLE, ())
        # Pillow calls a colour image of 16 bits one of 8.
        if extension == "png" and data[_PNG_BIT_DEPTH] == 16:
            dtype = "uint16"
            bands = _PNG_CHANNELS[data[_PNG_COLOUR_TYPE]]
        elif extension == "tiff" and bands > 1 and 16 in tiff_bits:
            dtype = "uint16"
        elif image.mode == "CMYK":
            bands = 3
        size = image.height, image.width
        shape = (*size, bands) if bands > 1 else size
        return ImageInfo(extension, shape, dtype, image.mode)


_probe_header = functools.lru_cache(maxsize=64)(_probe)


def decode_image(data: Bytes) -> np.ndarray:
    """The pixels: (H,W) for grey and for a palette's indexes, else (H,W,C).

    Grey of 1, 2 or 4 bits is spread over 0 to 255, as viewers and other loaders do.
    """
    import imagecodecs

    info = probe_image(data)
    check_whole(data, info.extension)  # A program may have told Pillow to fill in what is lost.
    if info.extension == "jpg":
        return _decode_jpeg(data, info.mode)
    if info.dtype == "uint16":  # Pillow would keep only the high bytes of colour images.
        decode = imagecodecs.png_decode if info.extension == "png" else imagecodecs.tiff_decode
        with _explained():
            return np.asarray(decode(data))
    with opened(data) as image:
        if image.mode in ("CMYK", "1"):
            return np.array(image.convert("RGB" if image.mode == "CMYK" else "L"))
        return np.array(image)


def decode_values(data: Bytes) -> np.ndarray:
    """As `decode_image`, for labels and measurements: grey of few bits keeps its own numbers."""
    pixels = decode_image(data)
    is_grey_png = bytes(data[:4]) == _PNG_START and data[_PNG_COLOUR_TYPE] == _PNG_GREY
    if is_grey_png and data[_PNG_BIT_DEPTH] < 8:
        pixels //= 255 // (2 ** data[_PNG_BIT_DEPTH] - 1)
    return pixels


def _decode_jpeg(data: Bytes, mode: str) -> np.ndarray:
    if mode == "RGB":
        with contextlib.suppress(UnusualSampling):
            return decode_strictly(data, 1)
    check_jpeg(data)
    with opened(data) as image:
        return np.array(image if mode == "L" else image.convert("RGB"))


def decode_jpeg_into(data: Bytes, out: np.ndarray) -> None:
    """Decode a JPEG of a known shape straight into a batch, without the GIL."""
    info = probe_image(data)
    if info.mode == "RGB" and info.shape == out.shape and out.flags.c_contiguous:
        with contextlib.suppress(UnusualSampling):
            decode_strictly(data, 1, out)
            return
    out[...] = to_rgb(data) if out.ndim == 3 else decode_image(data)


def check_whole(data: Bytes, extension: str) -> None:
    """Catch an image that was cut short, without decoding it."""
    if extension == "jpg":
        check_jpeg_end(data)
    if extension == "png" and b"IEND" not in bytes(data[-64:]) and b"IEND" not in bytes(data):
        raise ValueError("the PNG image is cut short")
    if extension == "tiff" and _end_of_tiff_pixels(data) > len(data):
        raise ValueError("the TIFF image is cut short")


def _end_of_tiff_pixels(data: Bytes) -> int:
    with opened(data) as image:
        tags = getattr(image, "tag_v2", {})
        pieces = [
            piece
            for starts, lengths in (_TIFF_STRIPS, _TIFF_TILES)
            for piece in zip(tags.get(starts, ()), tags.get(lengths, ()), strict=False)
        ]
    if not all(isinstance(number, int) for piece in pieces for number in piece):
        raise ValueError("the TIFF image's list of strips or tiles is damaged")
    return max((start + length for start, length in pieces), default=0)


def to_rgb(data: Bytes, background: tuple[int, ...] | None = None) -> np.ndarray:
    """An 8-bit photograph of any mode as RGB. Without a `background`, alpha is dropped."""
    info = probe_image(data)
    check_whole(data, info.extension)
    if info.dtype != "uint8":
        raise ValueError("the image has more than 8 bits a channel, and needs to be saved with 8")
    if info.extension == "jpg":
        pixels = _decode_jpeg(data, info.mode)
        return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)
    with opened(data) as image:
        if background and image.has_transparency_data:
            colour, alpha = np.split(np.array(image.convert("RGBA"), np.uint16), [3], axis=2)
            blend = colour * alpha + np.array(background, np.uint16) * (255 - alpha)
            return np.asarray((blend + 127) // 255, np.uint8)
        return np.array(image.convert("RGBA" if image.mode == "P" else image.mode).convert("RGB"))


def is_webp(data: Bytes) -> bool:
    return bytes(data[:4]) == b"RIFF" and bytes(data[8:12]) == b"WEBP"


def webp_size(data: Bytes) -> tuple[int, int]:
    with opened(data, ("WEBP",)) as image:
        return image.height, image.width


def decode_webp(data: Bytes) -> np.ndarray:
    """As RGB: alpha is dropped, and an animation gives its first frame."""
    with opened(data, ("WEBP",)) as image:
        return np.array(image.convert("RGB"))


def encode_image(pixels: np.ndarray, extension: str, quality: int = 95) -> bytes:
    import imagecodecs

    kind = FORMATS[extension]
    channels = _CHANNELS[kind]
    if pixels.dtype != np.uint8:
        raise ValueError(f"an image must be uint8, not {pixels.dtype}; store other types as .npy")
    has_channels = pixels.ndim == 3 and pixels.shape[2] in channels
    if not pixels.size or not (pixels.ndim == 2 or has_channels):
        raise ValueError(
            f"a {kind} image must have shape (H,W) or (H,W,C) with C in {channels}, "
            f"not {pixels.shape}"
        )
    pixels = np.ascontiguousarray(pixels)
    if kind == "JPEG":
        return bytes(imagecodecs.jpeg8_encode(pixels, level=quality))
    if kind == "PNG":
        return bytes(imagecodecs.png_encode(pixels, level=3))
    import tifffile

    file = io.BytesIO()
    tifffile.imwrite(
        file,
        pixels,
        photometric="rgb" if pixels.ndim == 3 else "minisblack",
        tile=(TILE, TILE),
        compression="zstd",
        predictor=True,
        metadata=None,
        software=False,
        maxworkers=1,
    )
    return file.getvalue()


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, SyntaxError, EOFError, IndexError, KeyError, TypeError) as error:
        raise ValueError(f"the image is damaged ({error})") from None


@contextlib.contextmanager
def opened(data: Bytes, formats: tuple[str, ...] = ("JPEG", "PNG", "TIFF")) -> Iterator["Image"]:
    """Pillow's image. What goes wrong with it inside the block is raised as ValueError."""
    from PIL import Image, UnidentifiedImageError

    with _explained():
        try:
            image = Image.open(io.BytesIO(data), formats=formats)
        except UnidentifiedImageError:
            known = f"{', '.join(formats[:-1])} or {formats[-1]}".removeprefix(" or ")
            raise ValueError(f"it is not a {known} image") from None
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            raise ValueError("the image has too many pixels") from None
        with image:
            if image.width * image.height > MOST_PIXELS:
                raise ValueError(f"the image has more than {MOST_PIXELS:,} pixels")
            yield image
