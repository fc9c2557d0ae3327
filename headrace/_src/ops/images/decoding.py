"""The ops that decode image files. Each goes by a file's contents, and takes several formats."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.registry import OpDef, Spec
from headrace._src.ops import arguments
from headrace._src.ops.families import host_op
from headrace._src.ops.images import specs
from headrace._src.ops.images.codecs import bmp, common, gif, jpeg, png, webp

_STILLS: dict[str, Callable[..., np.ndarray]] = {"PNG": png.decode, "BMP": bmp.decode}
_ANIMATIONS = {"GIF": gif.decode, "WebP": webp.decode}
_USUAL = ("JPEG", "PNG", "GIF", "WebP")
_JPEG_ATTRS: dict[str, Any] = {
    "channels": 0,
    "ratio": 1,
    "fancy_upscaling": True,
    "try_recover_truncated": False,
    "acceptable_fraction": 1.0,
    "dct_method": "",
}
_CHOICES = {
    "channels": (0, 1, 3, 4),
    "ratio": (1, 2, 4, 8),
    "dct_method": ("", "INTEGER_FAST", "INTEGER_ACCURATE"),
}


def _format_of(data: bytes, formats: Collection[str]) -> str:
    kind = common.format_of(data)
    if kind not in formats:
        raise ValueError(f"it does not take a {kind}. Use decode_image")
    return kind


def _converted(pixels: np.ndarray, dtype: DType, kind: str) -> np.ndarray:
    """As in TensorFlow, a PNG's bytes widen to all of 16 bits, and the others' to the high 8."""
    if dtype is dtypes.uint8:
        return pixels if pixels.dtype == np.uint8 else (pixels >> 8).astype(np.uint8)
    if kind == "PNG" and pixels.dtype == np.uint8:
        pixels = pixels * np.uint16(257)
    if dtype is dtypes.uint16:
        return pixels if pixels.dtype == np.uint16 else pixels * np.uint16(256)
    return pixels * np.float32(1 / np.iinfo(pixels.dtype).max)


def _decode(
    contents: np.ndarray,
    formats: Collection[str],
    channels: int = 0,
    dtype: DType = dtypes.uint8,
    expand_animations: bool = True,
    **jpeg_attrs: Any,
) -> np.ndarray:
    """An image, or the frames of a format that has them."""
    data = contents.item()
    kind = _format_of(data, formats)
    with common.reading(kind):
        if kind == "JPEG":
            pixels = jpeg.decode(data, channels, **jpeg_attrs)
        elif kind in _STILLS:
            pixels = _STILLS[kind](data, channels)
        else:
            frames = _ANIMATIONS[kind](data, channels, expand_animations)
            pixels = frames if expand_animations else frames[0]
    return _converted(pixels, dtype, kind)


def _with_rank(pixels: np.ndarray, rank: int | None) -> np.ndarray:
    if rank in (None, pixels.ndim):
        return pixels
    if rank == 3 and len(pixels) > 1:
        raise ValueError(f"the file has {len(pixels)} frames. Use decode_image")
    return pixels[0] if rank == 3 else pixels[None]


def _check(contents: Spec, **attrs: Any) -> None:
    specs.check_scalars(contents=contents)
    for key in attrs.keys() & _CHOICES.keys():
        arguments.check_choice(key, attrs[key], _CHOICES[key])


def _decoder(
    name: str,
    rank: int | None,
    formats: Collection[str],
    defaults: dict[str, Any],
    results: Collection[DType] = (dtypes.uint8,),
) -> OpDef:
    fixed: dict[str, Any] = {} if "channels" in defaults else {"channels": 3}

    def infer(contents: Spec, dtype: DType = dtypes.uint8, **attrs: Any) -> Spec:
        _check(contents, **attrs)
        arguments.check_choice("dtype", dtype, results)
        known = rank if attrs.get("expand_animations", True) else 3
        channels = (attrs | fixed)["channels"] or None
        return Spec(dtype, None if known is None else (*[None] * (known - 1), channels))

    def kernel(contents: np.ndarray, **attrs: Any) -> np.ndarray:
        return _with_rank(_decode(contents, formats, **attrs, **fixed), rank)

    return host_op(name, "contents: string", infer, kernel, **defaults)


_TYPED = {"channels": 0, "dtype": dtypes.uint8}

JPEG = _decoder("DecodeJpeg", 3, _USUAL, _JPEG_ATTRS)
PNG = _decoder("DecodePng", 3, _USUAL, _TYPED, (dtypes.uint8, dtypes.uint16))
GIF = _decoder("DecodeGif", 4, _USUAL, {})
BMP = _decoder("DecodeBmp", 3, ("BMP", "WebP"), {"channels": 0})
WEBP = _decoder("DecodeWebP", 4, ("JPEG", "PNG", "WebP"), _TYPED)
IMAGE_DTYPES = dtypes.uint8, dtypes.uint16, dtypes.float32
IMAGE = _decoder(
    "DecodeImage", None, (*_USUAL, "BMP"), {**_TYPED, "expand_animations": True}, IMAGE_DTYPES
)


def _infer_cropped(contents: Spec, crop_window: Spec, **attrs: Any) -> Spec:
    _check(contents, **attrs)
    size = specs.vector(crop_window, 4, "crop_window")[2:]
    if any(side is not None and side <= 0 for side in size):
        raise ValueError(f"the crop's size must be positive, but is {shapes.describe(size)}")
    return Spec(dtypes.uint8, (*size, attrs["channels"] or None))


def _decode_cropped(contents: np.ndarray, crop_window: np.ndarray, **attrs: Any) -> np.ndarray:
    pixels = _decode(contents, ["JPEG"], **attrs)
    top, left, height, width = window = crop_window.tolist()
    if not (0 <= top <= len(pixels) - height and 0 <= left <= pixels.shape[1] - width):
        raise ValueError(f"crop_window {window} is not within the size {list(pixels.shape[:2])}")
    return pixels[top : top + height, left : left + width].copy()


CROPPED_JPEG = host_op(
    "DecodeAndCropJpeg",
    "contents: string, crop_window: static int32",
    _infer_cropped,
    _decode_cropped,
    **_JPEG_ATTRS,
)


def _infer_shape(contents: Spec, output_type: DType) -> Spec:
    _check(contents)
    return Spec(arguments.index_dtype(output_type), (3,))


def _jpeg_shape(contents: np.ndarray, output_type: DType) -> np.ndarray:
    with common.reading(_format_of(contents.item(), ["JPEG"])):
        return np.array(jpeg.shape(contents.item()))


JPEG_SHAPE = host_op(
    "ExtractJpegShape", "contents: string", _infer_shape, _jpeg_shape, output_type=dtypes.int32
)
