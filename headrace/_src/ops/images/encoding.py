"""The ops that encode images as JPEG and PNG files."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.ops import arguments
from headrace._src.ops.images import specs
from headrace._src.ops.images.codecs import jpeg, png

_JPEG_CHANNELS = {"": (1, 3), "grayscale": (1,), "rgb": (3,)}
_RANGES = {"quality": (0, 100), "x_density": (0, 65535), "y_density": (0, 65535)}


def _check_image(dims: shapes.Dims, channels: tuple[int, ...]) -> None:
    if 0 in dims:
        raise ValueError(f"the image must not be empty, but has shape {shapes.describe(dims)}")
    arguments.check_choice("the number of channels", dims[-1] or channels[0], channels)


def _check_range(what: str, value: int, least: int, most: int) -> None:
    if not least <= value <= most:
        raise ValueError(f"{what} must be from {least} to {most}, but is {value}")


def _infer_jpeg(image: Spec, format: str, density_unit: str, **attrs: Any) -> Spec:
    arguments.check_choice("format", format, _JPEG_CHANNELS)
    arguments.check_choice("density_unit", density_unit, jpeg.DENSITY_UNITS)
    for key, bounds in _RANGES.items():
        _check_range(key, attrs[key], *bounds)
    _check_image(shapes.with_rank(image.shape, 3, "image"), _JPEG_CHANNELS[format])
    return Spec(dtypes.string, ())


def _infer_variable_quality(images: Spec, quality: Spec) -> Spec:
    specs.check_scalars(quality=quality)
    _check_image(shapes.with_rank(images.shape, 3, "images"), _JPEG_CHANNELS[""])
    return Spec(dtypes.string, ())


def _encode_variable_quality(images: np.ndarray, quality: np.ndarray) -> bytes:
    _check_range("quality", int(quality), *_RANGES["quality"])
    return jpeg.encode(images, int(quality))


def _infer_png(image: Spec, compression: int) -> Spec:
    _check_range("compression", compression, -1, 9)
    dims = shapes.with_rank_at_least(image.shape, 3, "image")
    if dims is not None:
        _check_image(dims[-3:], (1, 2, 3, 4))
    return Spec(dtypes.string, dims and dims[:-3])


def _encode_pngs(image: np.ndarray, compression: int) -> np.ndarray:
    files = [png.encode(one, compression) for one in image.reshape(-1, *image.shape[-3:])]
    return np.array(files, object).reshape(image.shape[:-3])


JPEG = define(
    OpDef(
        "EncodeJpeg",
        "image: uint8",
        _infer_jpeg,
        lambda image, format, **attrs: jpeg.encode(image, **attrs),
        no_gradient,
        {
            "format": "",
            "quality": 95,
            "progressive": False,
            "optimize_size": False,
            "chroma_downsampling": True,
            "density_unit": "in",
            "x_density": 300,
            "y_density": 300,
            "xmp_metadata": "",
        },
        compiles=False,
    )
)
JPEG_OF_QUALITY = define(
    OpDef(
        "EncodeJpegVariableQuality",
        "images: uint8, quality: int32",
        _infer_variable_quality,
        _encode_variable_quality,
        no_gradient,
        compiles=False,
    )
)
PNG = define(
    OpDef(
        "EncodePng",
        "image: T",
        _infer_png,
        _encode_pngs,
        no_gradient,
        {"compression": -1},
        frozenset({dtypes.uint8, dtypes.uint16}),
        compiles=False,
    )
)
