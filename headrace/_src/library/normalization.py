"""Moments, and the ways to normalise a tensor by them."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.frontend import replication
from headrace._src.graph.building import convert, convert_all, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    arguments,
    binary,
    casts,
    logic,
    reductions,
    shaping,
    sources,
    unary,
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
        mean, variance = _zero_if_idle(mean, x), _zero_if_idle(variance, x)
        return casts.cast(mean, x.dtype), casts.cast(variance, x.dtype)


def _zero_if_idle(moment: Tensor, x: Tensor) -> Tensor:
    """A replica may be dealt no rows, and its NaN would reach the others' weights."""
    replica = replication.current.mode.replica
    if replica is None or replica.num_replicas_in_sync == 1 or shapes.size(x.spec.shape):
        return moment
    return logic.where(shaping.size(x) > 0, moment, 0)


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


def batch_norm_with_global_normalization(
    input: Any,
    mean: Any,
    variance: Any,
    beta: Any,
    gamma: Any,
    variance_epsilon: Any,
    scale_after_normalization: bool,
    name: str | None = None,
) -> Tensor:
    """`batch_normalization`, which leaves `gamma` out unless `scale_after_normalization`."""
    scale = gamma if scale_after_normalization else None
    return batch_normalization(input, mean, variance, beta, scale, variance_epsilon, name)


def batch_norm_with_global_normalization_v1(
    t: Any = None,
    m: Any = None,
    v: Any = None,
    beta: Any = None,
    gamma: Any = None,
    variance_epsilon: Any = None,
    scale_after_normalization: Any = None,
    name: str | None = None,
    input: Any = None,
    mean: Any = None,
    variance: Any = None,
) -> Tensor:
    x, mean = arguments.either("input", input, "t", t), arguments.either("mean", mean, "m", m)
    variance = arguments.either("variance", variance, "v", v)
    return batch_norm_with_global_normalization(
        x, mean, variance, beta, gamma, variance_epsilon, scale_after_normalization, name
    )


def l2_normalize(
    x: Any, axis: Any = None, epsilon: Any = 1e-12, name: str | None = None, dim: Any = None
) -> Tensor:
    """`x / sqrt(max(sum(abs(x) ** 2), epsilon))`, with the sum over `axis`."""
    axis = arguments.either("axis", axis, "dim", dim)
    with op_scope(name, "l2_normalize", x) as scope:
        x = convert(x, name="x")
        if x.dtype is dtypes.float16:
            wide_epsilon = casts.cast(epsilon, dtypes.float32)
            return casts.in_float32(l2_normalize, x, axis, wide_epsilon, name=scope)
        squares = unary.square(unary.abs(x) if x.dtype.is_complex else x)
        total = binary.maximum(reductions.reduce_sum(squares, axis, keepdims=True), epsilon)
        return binary.multiply(x, casts.cast(unary.rsqrt(total), x.dtype), name=scope)
