"""Hue, saturation and value."""

from __future__ import annotations

from headrace._src.export.expressions import equal, scalar, where
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts
from headrace._src.ops.binary import maximum, minimum
from headrace._src.ops.unary import abs, floor


def _channels(images: Tensor) -> list[Tensor]:
    return apply("Unpack", images, num=3, axis=-1)


def _clipped(x: Tensor) -> Tensor:
    return minimum(maximum(x, 0), 1)


def _hue_and_range(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    red, green, blue = _channels(images)
    low, high = minimum(minimum(red, green), blue), maximum(maximum(red, green), blue)
    chroma = high - low
    others = where(equal(green, high), blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = where(chroma > 0, where(equal(red, high), green - blue, others) / (6 * chroma), 0)
    return where(hue < 0, hue + 1, hue), low, high


def _colors(hue: Tensor, low: Tensor, high: Tensor) -> Tensor:
    shares = abs(6 * hue - 3) - 1, 2 - abs(6 * hue - 2), 2 - abs(6 * hue - 4)
    return apply("Pack", [low + (high - low) * _clipped(share) for share in shares], axis=-1)


def _saturation(low: Tensor, high: Tensor) -> Tensor:
    return where(high > 0, (high - low) / high, scalar(0, high))


@DECOMPOSITIONS.row("RGBToHSV")
def _to_hsv(op: Operation, images: Tensor) -> Tensor:
    hue, low, high = _hue_and_range(images)
    return apply("Pack", [hue, _saturation(low, high), high], axis=-1)


@DECOMPOSITIONS.row("HSVToRGB")
def _to_rgb(op: Operation, images: Tensor) -> Tensor:
    hue, saturation, value = _channels(images)
    return _colors(hue, value * (1 - saturation), value)


@DECOMPOSITIONS.row("AdjustHue")
def _adjust_hue(op: Operation, images: Tensor, delta: Tensor) -> Tensor:
    hue, low, high = _hue_and_range(images)
    hue += casts.cast(delta, hue.dtype)
    return _colors(hue - floor(hue), low, high)


@DECOMPOSITIONS.row("AdjustSaturation")
def _adjust_saturation(op: Operation, images: Tensor, scale: Tensor) -> Tensor:
    hue, low, high = _hue_and_range(images)
    saturation = _clipped(_saturation(low, high) * casts.cast(scale, hue.dtype))
    return _colors(hue, high * (1 - saturation), high)
