"""Normalizations."""

from __future__ import annotations

from collections.abc import Sequence

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.export.onnx_import import values
from headrace._src.export.onnx_import.mappings import layouts
from headrace._src.export.onnx_import.table import maps
from headrace._src.export.onnx_import.values import Setting
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, casts, reductions, shaping, unary


def _moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    mean = reductions.reduce_mean(x, axes, keepdims=True)
    return mean, reductions.reduce_mean(unary.square(x - mean), axes, keepdims=True)


def _standardized(x: Tensor, axes: Sequence[int], epsilon: float, stash: DType) -> list[Tensor]:
    """The result, the mean, and one over the deviation. The last two have the type `stash`."""
    wide = casts.cast(x, _wider(x.dtype, stash))
    mean, variance = _moments(wide, axes)
    factor = unary.rsqrt(variance + epsilon)
    y = casts.cast((wide - mean) * factor, x.dtype)
    return [y, casts.cast(mean, stash), casts.cast(factor, stash)]


def _wider(a: DType, b: DType) -> DType:
    return a if a.size > b.size else b


def _by_channel(vector: Setting, x: Tensor) -> Tensor:
    rank = values.rank_of(x)
    return values.along(values.tensor_of(vector, x.dtype), min(1, rank - 1), rank)


def _from_axis(x: Tensor, axis: int) -> list[int]:
    return list(range(values.axis_of(x, axis), values.rank_of(x)))


@maps("BatchNormalization", settings="mean variance")
def _batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Setting,
    variance: Setting,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
) -> tuple[Tensor, ...]:
    wide = casts.cast(x, _wider(x.dtype, dtypes.float32))
    stored = values.tensor_of(mean), values.tensor_of(variance)
    running = []
    if training_mode:
        mean, variance = _moments(wide, [n for n in range(values.rank_of(x)) if n != 1])
        for old, new in zip(stored, (mean, variance), strict=True):
            seen = casts.cast(shaping.reshape(new, [-1]), old.dtype)
            running.append(old * momentum + seen * (1 - momentum))
    factor = _by_channel(scale, wide) * unary.rsqrt(_by_channel(variance, wide) + epsilon)
    y = (wide - _by_channel(mean, wide)) * factor + _by_channel(bias, wide)
    return casts.cast(y, x.dtype), *running


@maps("InstanceNormalization")
def _instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    y = _standardized(x, _from_axis(x, 2), epsilon, dtypes.float32)[0]
    return y * _by_channel(scale, x) + _by_channel(bias, x)


@maps("LayerNormalization")
def _layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
) -> tuple[Tensor, ...]:
    y, *statistics = _standardized(x, _from_axis(x, axis), epsilon, values.dtype_of(stash_type))
    return y * scale if bias is None else y * scale + bias, *statistics


@maps("com.microsoft.SkipLayerNormalization")
def _skip_layer_normalization(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-12,
) -> tuple[Tensor, ...]:
    total = x + skip if bias is None else x + skip + bias
    results = _layer_normalization(total, scale, shift, axis=-1, epsilon=epsilon, stash_type=1)
    return *results, total


@maps("RMSNormalization")
def _rms_normalization(
    x: Tensor, scale: Tensor, axis: int, epsilon: float, stash_type: int
) -> Tensor:
    wide = casts.cast(x, _wider(x.dtype, values.dtype_of(stash_type)))
    power = reductions.reduce_mean(unary.square(wide), _from_axis(x, axis), keepdims=True)
    return casts.cast(wide * unary.rsqrt(power + epsilon), scale.dtype) * scale


@maps("LpNormalization")
def _lp_normalization(x: Tensor, axis: int, p: int) -> Tensor:
    size = values.choice("p", p, {1: unary.abs, 2: unary.square})(x)
    total = reductions.reduce_sum(size, axis, keepdims=True)
    return binary.divide_no_nan(x, total if p == 1 else unary.sqrt(total))


@maps("LRN")
def _local_response(x: Tensor, size: int, alpha: float, beta: float, bias: float) -> Tensor:
    values.check_unrolled(size)
    widths = [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (values.rank_of(x) - 2)]
    wide = casts.cast(x, _wider(x.dtype, dtypes.float32))
    squares, channels = layouts.padded(unary.square(wide), widths), values.length_of(x, 1)
    total = binary.add_n(squares[:, n : n + channels] for n in range(size))
    return casts.cast(wide * (bias + total * (alpha / size)) ** -beta, x.dtype)
