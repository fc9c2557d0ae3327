"""Windows cut from images, with noise wherever they reach outside."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import arguments
from headrace._src.ops.images import sampling, specs

_ATTRS = {"centered": True, "normalized": True, "uniform_noise": True, "noise": "uniform"}


def _infer(
    images: Spec, size: Spec, offsets: Spec, uniform_noise: bool, noise: str, **placing: bool
) -> Spec:
    arguments.check_choice("noise", noise, ("uniform", "gaussian", "zero", ""))
    if uniform_noise and noise not in ("uniform", ""):
        raise ValueError(f"uniform_noise is set, but noise is {noise!r}")
    batch, _, _, channels = specs.batch_of(images, "input")
    pairs = shapes.merge(offsets.shape, (batch, 2), "the shapes of offsets and of a pair an image")
    specs.vector(size, 2, "size")
    return Spec(dtypes.float32, (*(pairs or ())[:1], *(size.as_shape() or (None, None)), channels))


def _corners_v1(offsets: Any, extent: Any, size: Any, centered: bool, normalized: bool) -> Any:
    offsets = offsets * extent if normalized else offsets
    return (offsets / 2 + extent / 2 if centered else offsets) - size / 2


def _corners_v2(offsets: Any, extent: Any, size: Any, centered: bool, normalized: bool) -> Any:
    if centered and normalized:
        return _corners_v1(offsets, extent, size, centered, normalized)
    return offsets * extent if normalized else offsets + extent / 2 * centered


def _noise(images: np.ndarray, shape: tuple[int, ...], kind: str) -> Any:
    """Within each image's range of values, or for Gaussian noise, within each channel's."""
    if kind == "zero":
        return 0
    axes = (1, 2, 3) if kind == "uniform" else (1, 2)
    low, high = images.min(axes, keepdims=True), images.max(axes, keepdims=True)
    generator = np.random.default_rng()
    if kind == "uniform":
        return low + (high - low) * generator.random(shape, np.float32)
    mean, deviation = images.mean(axes, keepdims=True), images.std(axes, keepdims=True)
    return np.clip(mean + deviation * generator.standard_normal(shape, np.float32), low, high)


def _define(name: str, corners_of: Callable[..., np.ndarray]) -> OpDef:
    def kernel(
        images: Any, size: Any, offsets: Any, uniform_noise: bool, noise: str, **placing: bool
    ) -> np.ndarray:
        batch, height, width, _ = images.shape
        extent = np.array([height, width], np.float32)
        corners = np.trunc(corners_of(offsets, extent, size.astype(np.float32), **placing))
        rows = corners[:, 0, None, None] + np.arange(size[0])[:, None]
        columns = corners[:, 1, None, None] + np.arange(size[1])
        pixels = sampling.pixels_at(images, np.arange(batch)[:, None, None], rows, columns)
        inside = sampling.inside(rows, height) & sampling.inside(columns, width)
        if inside.all() or pixels.size == 0:
            return pixels
        kind = noise or ("uniform" if uniform_noise else "gaussian")
        return np.where(inside[..., None], pixels, _noise(images, pixels.shape, kind))

    inputs = "input: float32, size: static int32, offsets: float32"
    return define(OpDef(name, inputs, _infer, kernel, no_gradient, _ATTRS, compiles=False))


GLIMPSE = _define("ExtractGlimpse", _corners_v1)
GLIMPSE_V2 = _define("ExtractGlimpseV2", _corners_v2)


def extract_glimpse(
    input: Any,
    size: Any,
    offsets: Any,
    centered: bool = True,
    normalized: bool = True,
    noise: str = "uniform",
    name: str | None = None,
) -> Tensor:
    """A window of `size` from each image, at that image's row of `offsets`."""
    attrs = {"centered": centered, "normalized": normalized, "uniform_noise": False, "noise": noise}
    return apply(GLIMPSE_V2, input, size, offsets, name=name, **attrs)


def extract_glimpse_v1(
    input: Any,
    size: Any,
    offsets: Any,
    centered: bool = True,
    normalized: bool = True,
    uniform_noise: bool = True,
    name: str | None = None,
) -> Tensor:
    """TF1's `extract_glimpse`, in which an offset always places the window's center."""
    attrs = {"centered": centered, "normalized": normalized, "uniform_noise": uniform_noise}
    noise = "uniform" if uniform_noise else "gaussian"
    return apply(GLIMPSE, input, size, offsets, name=name, noise=noise, **attrs)
