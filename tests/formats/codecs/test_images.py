import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile

from shardmill.formats.codecs import images, members, tiles
from shardmill.formats.layouts import array_layout

PIXELS = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)


def saved(kind, pixels=PIXELS, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def with_thumbnail(jpeg):
    """The thumbnail has a scan and an end marker of its own."""
    thumbnail = saved("JPEG", PIXELS[:8, :8])
    return jpeg[:2] + b"\xff\xe9" + (len(thumbnail) + 2).to_bytes(2) + thumbnail + jpeg[2:]


def grey_png(values, bits):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    columns = np.unpackbits(values[..., None], axis=2)[..., -bits:].reshape(len(values), -1)
    rows = np.pad(np.packbits(columns, axis=1), [(0, 0), (1, 0)])
    header = struct.pack(">II5B", values.shape[1], len(values), bits, 0, 0, 0, 0)
    chunks = [(b"IHDR", header), (b"IDAT", zlib.compress(rows.tobytes())), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in chunks)


def decoders(codec):
    layout = array_layout("uint8", PIXELS.shape)
    return [
        images.decode_image,
        images.to_rgb,
        lambda data: tiles.Picture(data).stored,
        lambda data: members.decode_batch(codec, layout, [data])[0],
    ]


FILES = {
    "baseline": ("jpg", saved("JPEG")),
    "progressive": ("jpg", saved("JPEG", progressive=True)),
    "thumbnail": ("jpg", with_thumbnail(saved("JPEG"))),
    "png": ("png", saved("PNG")),
    "strips": ("tiff", saved("TIFF")),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("pillow_fills_in", [False, True])
def test_a_cut_image_is_refused_by_every_decoder(name, pillow_fills_in, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", pillow_fills_in)
    codec, whole = FILES[name]
    for length in (len(whole) * 2 // 3, len(whole) - 20):
        for decode in (*decoders(codec), lambda data: members.layout_of(codec, data)):
            with pytest.raises(ValueError, match="cut short"):
                decode(whole[:length])


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("trailer", [bytes(100), b"ftyp\xff\xd9 a video \xff\xda and more"])
def test_bytes_after_the_end_do_no_harm(name, trailer):
    codec, whole = FILES[name]
    for decode in decoders(codec):
        np.testing.assert_array_equal(decode(whole + trailer), decode(whole))


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_grey_of_few_bits_keeps_its_values_as_labels_and_its_look_as_a_picture(bits):
    values = (np.arange(35).reshape(5, 7) % 2**bits).astype(np.uint8)
    file = grey_png(values, bits)
    np.testing.assert_array_equal(images.decode_values(file), values)
    np.testing.assert_array_equal(images.decode_image(file), values * (255 // (2**bits - 1)))


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_with_a_hole_is_refused_by_every_decoder(mode, progressive):
    file = io.BytesIO()
    Image.fromarray(PIXELS).convert(mode).save(file, "JPEG", progressive=progressive)
    whole = file.getvalue()
    for decode in decoders("jpg"):
        pixels = decode(whole)
        expected = Image.open(file).convert("RGB" if pixels.ndim == 3 else "L")
        np.testing.assert_array_equal(pixels, expected)
        with pytest.raises(ValueError, match="damaged"):
            decode(whole[:-200] + whole[-40:])


def test_a_tiff_whose_strips_are_listed_as_text_is_refused():
    Image.new("L", (2, 2)).save(file := io.BytesIO(), "TIFF")
    data = file.getvalue()
    for tag in (273, 279):  # StripOffsets and StripByteCounts, from LONG to ASCII.
        data = data.replace(struct.pack("<HHI", tag, 4, 1), struct.pack("<HHI", tag, 2, 1))
    with pytest.raises(ValueError, match="list of strips or tiles is damaged"):
        images.check_whole(data, "tiff")
