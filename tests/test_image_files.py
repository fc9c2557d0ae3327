"""Decoding and encoding image files. Checksums are of the pixels that TensorFlow 2.22 gives."""

import io
import struct
import sys
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import headrace as tf
from headrace._src.ops.images.codecs import jpeg
from tests import image_files
from tests.image_files import pixels, saved

pytestmark = pytest.mark.usefixtures("eager")

FILES = image_files.jpegs() | image_files.others()
Invalid = tf.errors.InvalidArgumentError


@pytest.mark.parametrize(
    ("channels", "downsampled", "options", "checksum"),
    [
        (1, True, {}, 352944862),
        (1, True, {"dct_method": "INTEGER_ACCURATE"}, 2552796031),
        (3, True, {}, 4123923964),
        (3, True, {"ratio": 2}, 1150522578),
        (3, True, {"fancy_upscaling": False}, 3378087165),
        (3, True, {"dct_method": "INTEGER_ACCURATE"}, 2262626229),
        (3, False, {}, 2190918050),
    ],
)
def test_jpeg_pixels(channels, downsampled, options, checksum):
    data = tf.image.encode_jpeg(pixels(channels=channels), chroma_downsampling=downsampled)
    assert zlib.crc32(tf.image.decode_jpeg(data, **options).numpy()) == checksum


def test_cmyk_becomes_rgb_and_gray_spreads():
    flat = np.full((8, 8, 3), (200, 100, 30), np.uint8)
    cmyk = saved(flat, "JPEG", mode="CMYK", quality=100)
    np.testing.assert_allclose(tf.image.decode_jpeg(cmyk), flat, atol=2)
    assert tf.image.extract_jpeg_shape(cmyk, tf.int64).numpy().tolist() == [8, 8, 4]
    gray = tf.image.decode_jpeg(FILES["jpeg gray"]).numpy()
    assert_array_equal(tf.image.decode_jpeg(FILES["jpeg gray"], 3), gray.repeat(3, 2))


def test_cropped_jpeg():
    whole = tf.image.decode_jpeg(FILES["jpeg"])
    assert_array_equal(tf.image.decode_and_crop_jpeg(FILES["jpeg"], [2, 3, 4, 5]), whole[2:6, 3:8])
    for window in ([-1, 0, 2, 2], [0, 0, 0, 2], [18, 0, 2, 2]):
        with pytest.raises(Invalid, match="crop"):
            tf.image.decode_and_crop_jpeg(FILES["jpeg"], window)


def test_the_start_of_a_truncated_jpeg_can_be_had():
    data = saved(pixels(64, 64), "JPEG", mode="L")
    whole, half = tf.image.decode_jpeg(data).numpy(), data[: len(data) * 2 // 3]
    assert_array_equal(tf.image.decode_jpeg(half, try_recover_truncated=True)[:32], whole[:32])
    partial = tf.image.decode_jpeg(half, acceptable_fraction=0.4).numpy()
    assert_array_equal(partial[:32], whole[:32])
    assert not partial[48:].any()
    with pytest.raises(Invalid, match="of its 64 rows"):
        tf.image.decode_jpeg(half, acceptable_fraction=0.9)


def test_jpeg_options_reach_the_file():
    options = {"density_unit": "cm", "x_density": 7, "y_density": 9, "xmp_metadata": "<x/>"}
    data = tf.image.encode_jpeg(pixels(), progressive=True, **options).numpy()
    info = Image.open(io.BytesIO(data)).info
    assert (info["jfif_unit"], info["jfif_density"], info["xmp"]) == (2, (7, 9), b"<x/>")
    assert info["progressive"]
    assert [bool(tf.image.is_jpeg(x)) for x in (data, FILES["gif"], b"")] == [True, False, False]


@pytest.mark.parametrize(("color_type", "depth"), image_files.PNG_KINDS)
def test_png_kinds(color_type, depth):
    data, samples = image_files.png_of_kind(color_type, depth)
    wide = samples.astype(np.uint16) * (257 if color_type == 3 else 65535 // (2**depth - 1))
    assert_array_equal(tf.image.decode_png(data, dtype=tf.uint16), wide)
    assert_array_equal(tf.image.decode_png(data), wide >> 8)
    rgba = tf.image.decode_png(data, 4, tf.uint16).numpy()
    assert_array_equal(rgba[..., 2], wide[..., 2 if wide.shape[2] > 2 else 0])
    assert_array_equal(rgba[..., 3], wide[..., -1] if color_type >= 4 else 65535)


def test_png_interlacing_transparency_and_gray():
    interlaced = tf.image.decode_png(FILES["png interlaced"], dtype=tf.uint16)
    assert_array_equal(interlaced, pixels(5, 7, 3, np.uint16))
    colors = np.array([[[255, 0, 0], [10, 200, 90], [77, 77, 77]]])
    keyed = image_files.png(colors, 2, 8, tRNS=struct.pack(">3H", 10, 200, 90))
    assert_array_equal(tf.image.decode_png(keyed, 4)[0, :, 3], [255, 0, 255])
    indexed = image_files.png(np.array([[[1], [0]]]), 3, 1, PLTE=b"abcdef", tRNS=b"\7")
    assert tf.image.decode_png(indexed).numpy().tobytes() == b"def\xffabc\7"
    assert_array_equal(tf.image.decode_png(keyed, 1)[0, :, 0], [76, 130, 77])
    srgb = image_files.png(colors, 2, 8, sRGB=b"\0")
    assert_array_equal(tf.image.decode_png(srgb, 1)[0, :, 0], [147, 159, 77])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png_round_trip(channels, dtype):
    image = pixels(channels=channels, dtype=dtype)
    batch = np.stack([image, np.sort(image, 0), np.sort(image, 1)])
    files = tf.image.encode_png(batch, compression=channels)
    assert_array_equal([tf.image.decode_png(data, dtype=dtype) for data in files], batch)


def test_gif_frames_build_on_each_other():
    first = np.zeros((6, 8, 3), np.uint8) + np.arange(0, 240, 30, dtype=np.uint8)[:, None]
    second = first.copy()
    second[2:4, 1:5:2] = 255, 0, 0
    data = saved(first, "GIF", second)
    assert_array_equal(tf.image.decode_gif(data), [first, second])
    assert_array_equal(tf.image.decode_image(data, expand_animations=False), first)
    with pytest.raises(Invalid, match="2 frames"):
        tf.image.decode_png(data)


def test_lossless_bmp_and_webp():
    rgba = pixels(channels=4) | 1
    assert_array_equal(tf.image.decode_bmp(saved(rgba, "BMP"), 3), rgba[..., :3])
    assert_array_equal(tf.image.decode_bmp(FILES["bmp"]), pixels())
    assert_array_equal(tf.image.decode_webp(saved(rgba, "WEBP", lossless=True)), [rgba])
    assert tf.image.decode_image(FILES["webp animated"]).shape == (2, 19, 26, 4)


def test_decoders_take_each_others_formats():
    png = saved(pixels(), "PNG")
    assert_array_equal(tf.image.decode_jpeg(png), pixels())
    assert_array_equal(tf.image.decode_gif(png), [pixels()])
    np.testing.assert_allclose(tf.image.decode_image(png, dtype=tf.float64), pixels() / 255)
    assert tf.image.decode_png(FILES["gif"]).shape == (19, 26, 3)
    with pytest.raises(Invalid, match="does not take a BMP"):
        tf.image.decode_jpeg(FILES["bmp"])
    for data in (b"", saved(pixels(), "TIFF")):
        with pytest.raises(Invalid, match="not one of JPEG"):
            tf.image.decode_image(data)


@pytest.mark.parametrize("name", FILES)
def test_damaged_files(name):
    data, rng = FILES[name], np.random.default_rng(0)
    for length in (9, 20, len(data) // 2, len(data) - 5):
        with pytest.raises(Invalid):
            tf.image.decode_image(data[:length])
    for at in rng.integers(0, min(len(data), 700), 10):
        try:
            image = tf.image.decode_image(data[:at] + bytes([data[at] ^ 5]) + data[at + 1 :])
        except Invalid:
            continue
        assert image.shape.rank in (3, 4)


def test_a_png_must_have_all_its_rows_and_the_right_checksums():
    with pytest.raises(Invalid, match="truncated"):
        tf.image.decode_png(image_files.png(pixels(4, 5), 2, 8, size=(5, 6)))
    data = FILES["png (2, 8)"]
    with pytest.raises(Invalid, match="offset 33 fails its checksum"):
        tf.image.decode_png(data[:50] + bytes([data[50] ^ 1]) + data[51:])


def vast_files():
    def patched(data, at, new):
        return data[:at] + new + data[at + len(new) :]

    jpeg = FILES["jpeg"]
    yield patched(jpeg, jpeg.index(b"\xff\xc0") + 5, struct.pack(">HH", 60000, 60000))
    yield image_files.png(pixels(), 2, 8, size=(2**20, 2**20))
    yield patched(FILES["bmp"], 18, struct.pack("<ii", 2**30, 2**30))
    yield patched(FILES["webp alpha"], 24, b"\xff\xff\0\xff\x7f\0")
    frame = b"," + struct.pack("<4HB", 0, 0, 8000, 8000, 0) + b"\2\0"
    yield b"GIF89a" + bytes(7) + 3 * frame + b";"


@pytest.mark.parametrize("data", list(vast_files()), ids=["jpeg", "png", "bmp", "webp", "gif"])
def test_a_header_cannot_claim_too_much(data):
    with pytest.raises(Invalid, match="1 to 536870912 numbers"):
        tf.image.decode_image(data)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tf.image.decode_jpeg(FILES["jpeg"], ratio=3), "ratio must be one of"),
        (lambda: tf.image.decode_jpeg(FILES["jpeg"], channels=4), "channels must be one of"),
        (lambda: tf.image.decode_png([b"", b""]), "contents must have rank 0"),
        (lambda: tf.image.encode_jpeg(pixels(channels=4)), "number of channels"),
        (lambda: tf.image.encode_jpeg(pixels(), "grayscale"), "number of channels"),
        (lambda: tf.image.encode_jpeg(pixels(1, 65501)), "at most 65500"),
        (lambda: tf.image.encode_png(pixels(0)), "must not be empty"),
        (lambda: tf.image.adjust_jpeg_quality(pixels(), 101), "quality must be from 0 to 100"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(Invalid, match=message):
        call()


def test_random_quality_keeps_the_dtype():
    image = pixels() / np.float32(255)
    expected = tf.image.adjust_jpeg_quality(image, 40)
    assert expected.dtype == tf.float32
    assert_array_equal(tf.image.random_jpeg_quality(image, 40, 41), expected)
    assert_array_equal(tf.image.stateless_random_jpeg_quality(image, 40, 41, [1, 2]), expected)


def test_without_the_images_extra(monkeypatch):
    monkeypatch.setattr(jpeg, "_simplejpeg", lambda: None)
    for module in ("PIL.Image", "PIL.JpegImagePlugin"):
        monkeypatch.setitem(sys.modules, module, None)
    for name in ("jpeg", "png (2, 8)"):
        with pytest.raises(tf.errors.UnimplementedError, match=r'pip install "\.\[images\]"'):
            tf.image.decode_image(FILES[name])


@pytest.mark.parametrize("channels", [0, 1, 3])
@pytest.mark.parametrize("depth", [1, 3])
def test_both_jpeg_libraries_give_the_same_pixels(channels, depth, monkeypatch):
    data = jpeg.encode(np.random.default_rng(0).integers(256, size=(37, 42, depth), dtype="u1"), 90)
    first = jpeg.decode(data, channels)
    monkeypatch.setattr(jpeg, "_simplejpeg", lambda: None)
    assert first.tolist() == jpeg.decode(data, channels).tolist()
