"""JPEG, through libjpeg: simplejpeg's for sound files at full size, and Pillow's for the rest."""

from __future__ import annotations

import contextlib
import functools
import importlib
import io
import struct
from typing import Any

import numpy as np

from headrace._src.ops.images.codecs import common

_LONGEST_SIDE = 65500
_END = b"\xff\xd9"
_MODES = {1: "L", 3: "RGB", 4: "CMYK"}
_DENSITY_AT = 13
"""Where the JFIF segment, which comes first, has its unit and its two densities."""
DENSITY_UNITS = {"in": 1, "cm": 2}

_RED, _GREEN_BY_BLUE, _GREEN_BY_RED, _BLUE = (
    round(factor * 65536) / 65536 for factor in (1.402, -0.34414, -0.71414, 1.772)
)
_YCBCR_TO_RGB = (
    *(1, 0, _RED, -128 * _RED),
    *(1, _GREEN_BY_BLUE, _GREEN_BY_RED, -128 * (_GREEN_BY_BLUE + _GREEN_BY_RED)),
    *(1, _BLUE, 0, -128 * _BLUE),
)
"""JFIF's matrix, to the 16 bits that libjpeg keeps."""


def _header(data: bytes) -> Any:
    return common.pillow("JpegImagePlugin").JpegImageFile(io.BytesIO(data))


def shape(data: bytes) -> tuple[int, int, int]:
    header = _header(data)
    return header.height, header.width, header.layers


class _File:
    def __init__(self, data: bytes, ratio: int) -> None:
        self.data, self.ratio, self.header = data, ratio, _header(data)
        common.check_size(self.header.height, self.header.width, self.header.layers)
        self.size = tuple(-(-side // ratio) for side in self.header.size)

    def read(self, mode: str, quickly: bool) -> Any:
        """Pillow ties two choices together: the fast transform, and repeating coarse samples."""
        image = common.pillow().new(mode, self.size)
        self.read_into(image, quickly)
        return image

    def read_into(self, image: Any, quickly: bool) -> None:
        image.frombytes(self.data, "jpeg", image.mode, "", self.ratio, quickly)

    def whole_rows(self) -> int:
        """How many rows can be decoded: those that come out the same over two backgrounds."""
        mode = _MODES[self.header.layers]
        images = [common.pillow().new(mode, self.size, color) for color in ("black", "white")]
        for image in images:
            with contextlib.suppress(ValueError):
                self.read_into(image, quickly=False)
        return int(np.equal(*map(common.with_channel_axis, images)).all((1, 2)).sum())

    def is_ycbcr(self) -> bool:
        names = bytes(layer[0] for layer in self.header.layer)
        transform = self.header.info.get("adobe_transform", names != b"RGB")
        return len(names) == 3 and ("jfif" in self.header.info or bool(transform))

    def coarseness(self) -> list[tuple[int, int]]:
        """For each channel, how many rows and columns of the result one sample spans."""
        factors = np.array([(layer[2], layer[1]) for layer in self.header.layer])
        spans = factors.max(0) // np.maximum(factors, 1)
        # When it shrinks an image, libjpeg first shrinks the coarse channels less.
        for _ in range(self.ratio.bit_length() - 1):
            spans[(spans % 2 == 0).all(1)] //= 2
        return [(rows, columns) for rows, columns in spans.tolist()]


def _doubled(x: np.ndarray, axis: int, biases: tuple[int, int], shift: int) -> np.ndarray:
    """Two samples for each: three parts of it and one of the neighbour on that side."""
    result = np.empty((*x.shape[:axis], 2 * x.shape[axis], *x.shape[axis + 1 :]), x.dtype)
    rows, doubled, thrice = (np.swapaxes(array, 0, axis) for array in (x, result, 3 * x))
    neighbours = np.concatenate([rows[:1], rows, rows[-1:]])
    doubled[0::2] = (thrice + neighbours[:-2] + biases[0]) >> shift
    doubled[1::2] = (thrice + neighbours[2:] + biases[1]) >> shift
    return result


def _smoothed(band: Any, span: tuple[int, int]) -> Any:
    """A channel whose samples were repeated, as libjpeg would have interpolated them."""
    if span not in ((1, 2), (2, 1), (2, 2)) or (span[1] == 2 and band.width <= 4):
        return band
    samples = np.asarray(band)[:: span[0], :: span[1]].astype(np.int16)
    if span == (2, 2):
        samples = _doubled(_doubled(samples, 0, (0, 0), 0), 1, (8, 7), 4)
    else:
        samples = _doubled(samples, span.index(2), (1, 2), 2)
    return common.pillow().fromarray(samples[: band.height, : band.width].astype(np.uint8))


def _read(file: _File, mode: str, fast: bool, smooth: bool) -> Any:
    spans = file.coarseness()
    smooth = smooth and file.ratio < 8  # libjpeg never interpolates at its smallest scale.
    is_full = set(spans[:1] if mode == "L" and file.is_ycbcr() else spans) == {(1, 1)}
    if is_full or fast != smooth or file.ratio == 8:
        return file.read(mode, quickly=fast)
    if not file.is_ycbcr() or mode == "L":
        return file.read(mode, quickly=not smooth)
    bands = list(file.read("YCbCr", quickly=True).split())
    if smooth:
        bands = [_smoothed(band, span) for band, span in zip(bands, spans, strict=True)]
    else:
        bands[0] = file.read("L", quickly=False)
    return common.pillow().merge("RGB", bands).convert("RGB", _YCBCR_TO_RGB)


def _pixels(file: _File, channels: int, fast: bool, smooth: bool) -> np.ndarray:
    layers = file.header.layers
    allowed = (0, 3) if layers == 4 else (0, 1, 3)
    if channels not in allowed:
        raise ValueError(f"channels must be one of {list(allowed)}, but is {channels}")
    mode = _MODES[1 if channels == 1 else layers]
    pixels = common.with_channel_axis(_read(file, mode, fast, smooth))
    if layers < 4:
        return common.with_channels(pixels, channels)
    light = (pixels if "adobe" in file.header.info else ~pixels).astype(np.uint16)
    return (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)


@functools.cache
def _simplejpeg() -> Any:
    try:
        return importlib.import_module("simplejpeg")
    except ImportError:
        return None


def _plain_pixels(data: bytes, channels: int, fast: bool, smooth: bool) -> np.ndarray | None:
    """The same as `_pixels` in a fifth of the time, or None for a file that is at all unusual."""
    if (library := _simplejpeg()) is None or channels not in (0, 1, 3):
        return None
    try:
        height, width, space, _ = library.decode_jpeg_header(data)
        if space not in ("Gray", "YCbCr"):
            return None
        is_gray = channels == 1 or (channels == 0 and space == "Gray")
        common.check_size(height, width, 1 if is_gray else 3)
        return library.decode_jpeg(data, "GRAY" if is_gray else "RGB", fast, not smooth)
    except (KeyError, ValueError):
        return None


def decode(
    data: bytes,
    channels: int,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1.0,
    dct_method: str = "",
) -> np.ndarray:
    options = channels, dct_method != "INTEGER_ACCURATE", fancy_upscaling
    if ratio == 1 and (plain := _plain_pixels(data, *options)) is not None:
        return plain
    file = _File(data + _END if try_recover_truncated else data, ratio)
    try:
        return _pixels(file, *options)
    except ValueError:
        if acceptable_fraction >= 1:
            raise
    rows = file.whole_rows()
    if rows < acceptable_fraction * file.size[1]:
        raise ValueError(f"only {rows} of its {file.size[1]} rows are there")
    pixels = _pixels(_File(data + _END, ratio), *options).copy()
    pixels[rows:] = 0
    return pixels


def encode(
    pixels: np.ndarray,
    quality: int,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
) -> bytes:
    if max(pixels.shape) > _LONGEST_SIDE:
        raise ValueError(
            f"a JPEG's sides are at most {_LONGEST_SIDE}, not {list(pixels.shape[:2])}"
        )
    is_gray = pixels.shape[2] == 1
    output = io.BytesIO()
    common.pillow().fromarray(pixels[..., 0] if is_gray else pixels).save(
        output,
        "JPEG",
        quality=max(quality, 1),
        progressive=progressive,
        optimize=optimize_size,
        subsampling="4:2:0" if chroma_downsampling and not is_gray else "4:4:4",
        xmp=xmp_metadata.encode(errors="surrogateescape"),
    )
    density = DENSITY_UNITS[density_unit], x_density, y_density
    struct.pack_into(">BHH", output.getbuffer(), _DENSITY_AT, *density)
    return output.getvalue()
