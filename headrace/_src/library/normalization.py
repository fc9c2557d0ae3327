"""Moments, and the ways to normalise a tensor by them."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import convert, convert_all, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library import pooling
from headrace._src.ops import (
    arguments,
    binary,
    casts,
    joining,
    reductions,
    shaping,
    sources,
    unary,
    windowing,
)


def _widened(x: Tensor) -> Tensor:
    return casts.cast(x, dtypes.float32) if x.dtype in dtypes.HALVES else x


def moments(
    x: Any, axes: Any, shift: Any = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance over `axes`. Two passes are made, so no `shift` is needed."""
    with op_scope(name, "moments", x, axes):
        x = convert(x, name="x")
        wide = _widened(x)
        mean = reductions.reduce_mean(wide, axes, keepdims=True, name="mean")
        squares = binary.squared_difference(wide, mean)
        variance = reductions.reduce_mean(squares, axes, keepdims, name="variance")
        if not keepdims:
            # Moving averages of the moments are named after these ops, in checkpoints too.
            mean = shaping.reshape(mean, shaping.shape(variance), "Squeeze")
            variance = sources.identity(variance, "Squeeze_1")
        return casts.cast(mean, x.dtype), casts.cast(variance, x.dtype)


def moments_v1(
    x: Any,
    axes: Any,
    shift: Any = None,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    return moments(
        x, axes, shift, bool(arguments.either("keepdims", keepdims, "keep_dims", keep_dims)), name
    )


def weighted_moments(
    x: Any, axes: Any, frequency_weights: Any, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance over `axes`, counting each item as often as its weight says."""
    with op_scope(name, "weighted_moments", x, frequency_weights, axes):
        x = convert(x, name="x")
        wide = _widened(x)
        weights = casts.cast(convert(frequency_weights, name="frequency_weights"), wide.dtype)
        spread = shaping.broadcast_to(weights, shaping.shape(weights * wide))

        def average(values: Tensor, keepdims: bool) -> Tensor:
            total = reductions.reduce_sum(weights * values, axes, keepdims)
            return binary.divide_no_nan(total, reductions.reduce_sum(spread, axes, keepdims))

        variance = average(binary.squared_difference(wide, average(wide, True)), keepdims)
        return casts.cast(average(wide, keepdims), x.dtype), casts.cast(variance, x.dtype)


def weighted_moments_v1(
    x: Any,
    axes: Any,
    frequency_weights: Any,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    keep = bool(arguments.either("keepdims", keepdims, "keep_dims", keep_dims))
    return weighted_moments(x, axes, frequency_weights, keep, name)


def sufficient_statistics(
    x: Any, axes: Any, shift: Any = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """Over `axes`: the count, the sums of `x - shift` and of its squares, and `shift`."""
    with op_scope(name, "sufficient_statistics", x, shift):
        x, axes = convert(x, name="x"), sorted(set(axes))
        dims = shaping.shape(x)
        count = casts.cast(reductions.reduce_prod([dims[axis] for axis in axes]), x.dtype)
        if shift is not None:
            shift = convert(shift, x.dtype, "shift")
            x = x - shift
        total = reductions.reduce_sum(x, axes, keepdims, "mean_ss")
        return count, total, reductions.reduce_sum(x * x, axes, keepdims, "var_ss"), shift


def sufficient_statistics_v1(
    x: Any,
    axes: Any,
    shift: Any = None,
    keep_dims: bool | None = None,
    name: str | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    keep = bool(arguments.either("keepdims", keepdims, "keep_dims", keep_dims))
    return sufficient_statistics(x, axes, shift, keep, name)


def normalize_moments(
    counts: Any, mean_ss: Any, variance_ss: Any, shift: Any, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance, from the results of `sufficient_statistics`."""
    with op_scope(name, "normalize", counts, mean_ss, variance_ss, shift):
        mean_ss, variance_ss, counts = convert_all(mean_ss, variance_ss, counts)
        mean = binary.divide(mean_ss, counts, "mean" if shift is None else "shifted_mean")
        variance = binary.subtract(variance_ss / counts, unary.square(mean), "variance")
        return mean if shift is None else binary.add(mean, shift, "mean"), variance


def batch_normalization(
    x: Any,
    mean: Any,
    variance: Any,
    offset: Any,
    scale: Any,
    variance_epsilon: Any,
    name: str | None = None,
) -> Tensor:
    """`scale * (x - mean) / sqrt(variance + variance_epsilon) + offset`. Both may be None."""
    with op_scope(name, "batchnorm", x, mean, variance, scale, offset):
        x = convert(x, name="x")
        gain = unary.rsqrt(convert(variance, hint=x.dtype) + variance_epsilon)
        if scale is not None:
            gain = gain * scale
        shift = -(gain * mean) if offset is None else offset - gain * mean
        return x * casts.cast(gain, x.dtype) + casts.cast(shift, x.dtype)


def fused_batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
    exponential_avg_factor: float = 1.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalises each channel. Returns the result, the running mean and the running variance.

    In training, the batch's own moments are used, and are blended into `mean` and `variance`.
    No gradient flows to or from the running moments.
    """
    blends = exponential_avg_factor != 1.0
    if (blends or not is_training) and (mean is None or variance is None):
        raise ValueError("mean and variance are needed for inference, and for a running average.")
    layout = windowing.format_like(len(data_format) - 2, data_format)
    with op_scope(name, "FusedBatchNormV3", x, scale, offset, mean, variance) as scope:
        x = convert(x, name="input")
        wide = _widened(x)
        scale, offset = (_per_channel(v, wide, layout) for v in (scale, offset))
        if blends or not is_training:
            given = (_per_channel(v, wide, layout) for v in (mean, variance))
            used = running = [sources.stop_gradient(v) for v in given]
        if is_training:
            used = list(moments(wide, [0, *windowing.spatial_axes(layout)]))
            count = casts.cast(shaping.size(x) // shaping.size(scale), wide.dtype)
            unbiased = [used[0], used[1] * (count / binary.maximum(count - 1, 1))]
            running = _blended(running, unbiased, exponential_avg_factor) if blends else unbiased
        along = [-1 if letter == "C" else 1 for letter in layout]
        gain = scale * unary.rsqrt(used[1] + epsilon)
        centre, gain, offset = (shaping.reshape(v, along) for v in (used[0], gain, offset))
        y = sources.identity(casts.cast((wide - centre) * gain + offset, x.dtype), scope)
        return y, sources.stop_gradient(running[0]), sources.stop_gradient(running[1])


def _per_channel(value: Any, x: Tensor, layout: str) -> Tensor:
    """`value`, which must have an item for each of x's channels."""
    vector = convert(value, x.dtype)
    channels = shapes.with_rank(x.spec.shape, len(layout), "The input")[layout.index("C")]
    shapes.merge(vector.spec.shape, (channels,), f"The shape of {vector.name!r} and [channels]")
    return vector


def _blended(old: list[Tensor], new: list[Tensor], factor: float) -> list[Tensor]:
    return [a * (1 - factor) + b * factor for a, b in zip(old, new, strict=True)]


def l2_normalize(
    x: Any, axis: Any = None, epsilon: Any = 1e-12, name: str | None = None, dim: Any = None
) -> Tensor:
    """`x / sqrt(max(sum(abs(x) ** 2), epsilon))`, with the sum over `axis`."""
    axis = arguments.either("axis", axis, "dim", dim)
    with op_scope(name, "l2_normalize", x) as scope:
        x = convert(x, name="x")
        squares = unary.square(unary.abs(x) if x.dtype.is_complex else x)
        total = binary.maximum(reductions.reduce_sum(squares, axis, keepdims=True), epsilon)
        return binary.multiply(x, casts.cast(unary.rsqrt(total), x.dtype), name=scope)


def local_response_normalization(
    input: Any,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: str | None = None,
) -> Tensor:
    """`input / (bias + alpha * s) ** beta`, where s sums the squares of the nearby channels."""
    if depth_radius < 0:
        raise ValueError(f"depth_radius must not be negative, but is {depth_radius}.")
    with op_scope(name, "LRN", input) as scope:
        x = convert(input, name="input")
        shapes.with_rank(x.spec.shape, 4, "The input of local_response_normalization")
        wide, window = _widened(x), 2 * depth_radius + 1
        squares = joining.pad(unary.square(wide), [[0, 0]] * 3 + [[depth_radius] * 2])
        means = pooling.avg_pool2d(squares, [1, 1, 1, window], 1, "VALID")
        y = wide * (bias + alpha * window * means) ** -beta
        return sources.identity(casts.cast(y, x.dtype), scope)
