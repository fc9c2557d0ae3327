"""Fused batch normalization, in its three versions, and their gradient ops.

The forward op's last outputs are for its gradient op: the moments that it normalised by, and from
the third version on, a number that only a GPU has a use for.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import casts, reductions, shaping, unary, windowing

_ATTRS = {"epsilon": 1e-4, "data_format": "NHWC", "is_training": True}


def _other_axes(data_format: str) -> list[int]:
    return [axis for axis, letter in enumerate(data_format) if letter != "C"]


def _along_channels(data_format: str) -> list[int]:
    """The shape in which a number for each channel broadcasts against the input."""
    return [-1 if letter == "C" else 1 for letter in data_format]


def _moment_dtype(x: dtypes.DType) -> dtypes.DType:
    return dtypes.float32 if x in dtypes.HALVES else x


# Shape rules


def _checked(x: Spec, data_format: str, **vectors: Spec) -> tuple[Spec, Spec]:
    """What is known of the input, and of a vector with an item for each of its channels."""
    axis = windowing.data_format_for(len(data_format) - 2, data_format).index("C")
    dims, dtype = list(shapes.with_rank(x.shape, len(data_format))), _moment_dtype(x.dtype)
    for name, vector in vectors.items():
        if vector.dtype is not dtype:
            raise TypeError(f"{name} must be {dtype.name}, but is {vector.dtype.name}")
        (length,) = shapes.with_rank(vector.shape, 1, name)
        dims[axis] = shapes.merge_dim(dims[axis], length, f"the channels of the input and {name}")
    return Spec(x.dtype, tuple(dims)), Spec(dtype, (dims[axis],))


def _infer(
    x: Spec, scale: Spec, offset: Spec, mean: Spec, variance: Spec, **attrs: Any
) -> list[Spec]:
    ignores_given = attrs["is_training"] and attrs["exponential_avg_factor"] == 1
    given = {} if ignores_given else {"mean": mean, "variance": variance}
    y, vector = _checked(x, attrs["data_format"], scale=scale, offset=offset, **given)
    return [y, *[vector] * 4, Spec(vector.dtype, ())]


def _infer_grad(
    dy: Spec, x: Spec, scale: Spec, mean: Spec, variance: Spec, *_: Spec, **attrs: Any
) -> list[Spec]:
    x = Spec(x.dtype, shapes.merge(x.shape, dy.shape, "the shapes of x and y_backprop"))
    dx, vector = _checked(x, attrs["data_format"], scale=scale, mean=mean, variance=variance)
    return [dx, vector, vector, *[Spec(vector.dtype, (0,))] * 2]


# Kernels


def _spread(vector: Array, data_format: str) -> Array:
    return np.expand_dims(vector, _other_axes(data_format))


def _count(x: Array, data_format: str) -> int:
    return x.size // max(x.shape[data_format.index("C")], 1)


def _normalize(
    x: Array,
    scale: Array,
    offset: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> list[Array]:
    axes, count = _other_axes(data_format), _count(x, data_format)
    running = [mean, variance]
    if is_training:
        mean = primitives.total(x, axes) / count
        variance = primitives.total(np.square(x - _spread(mean, data_format)), axes) / count
        unbiased = [mean, variance * (count / max(count - 1, 1))]
        running = _blended(running, unbiased, exponential_avg_factor)
    gain = scale / np.sqrt(variance + epsilon)
    centre, gain, offset = (_spread(v, data_format) for v in (mean, gain, offset))
    return [(x - centre) * gain + offset, *running, mean, variance, np.zeros(())]


def _blended(old: list[Array], new: list[Array], factor: float) -> list[Array]:
    if factor == 1:
        return new
    return [a * (1 - factor) + b * factor for a, b in zip(old, new, strict=True)]


def _backprop(
    dy: Array,
    x: Array,
    scale: Array,
    mean: Array,
    variance: Array,
    *_: Array,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> list[Array]:
    if x.size == 0:
        return [x, np.zeros(scale.shape), np.zeros(scale.shape), np.zeros(0), np.zeros(0)]
    axes, count = _other_axes(data_format), _count(x, data_format)
    sharpness, centred = 1 / np.sqrt(variance + epsilon), x - _spread(mean, data_format)
    to_offset, to_scale = (
        primitives.total(dy, axes),
        primitives.total(dy * centred, axes) * sharpness,
    )
    if is_training:
        slope = _spread(to_scale * sharpness / count, data_format)
        dy = dy - _spread(to_offset / count, data_format) - centred * slope
    dx = dy * _spread(scale * sharpness, data_format)
    return [dx, to_scale, to_offset, np.zeros(0), np.zeros(0)]


# Gradients


def _gradient(op: Operation, grad: Tensor, *_: Any) -> list[Tensor | None]:
    """No gradient flows to or from the running moments."""
    x, scale, _offset, *given = op.inputs
    moments = op.outputs[3:5] if op.attrs["is_training"] else given
    attrs = {key: op.attrs[key] for key in _ATTRS}
    grad_type = op.type.replace("Norm", "NormGrad")
    return [*apply(grad_type, grad, x, scale, *moments, *op.outputs[5:], **attrs)[:3], None, None]


def _second_gradient(op: Operation, *grads: Tensor) -> list[Tensor | None]:
    """In training, the moments that the op was given count as functions of `x`."""
    data_format, is_training = op.attrs["data_format"], op.attrs["is_training"]
    axes, dtype = _other_axes(data_format), op.inputs[2].dtype
    dy, x, for_dx = (casts.cast(v, dtype) for v in (*op.inputs[:2], grads[0]))
    vectors = (
        shaping.reshape(v, _along_channels(data_format)) for v in (*op.inputs[2:5], *grads[1:3])
    )
    scale, mean, variance, for_scale, for_offset = vectors

    def average(v: Tensor) -> Tensor:
        return reductions.reduce_mean(v, axes, keepdims=True)

    if is_training:
        mean = average(x)
        variance = average(unary.square(x - mean))
    sharpness = unary.rsqrt(variance + op.attrs["epsilon"])
    unit, gain = (x - mean) * sharpness, scale * sharpness

    def projected(v: Tensor) -> Tensor:
        """`v`, less what a change in the batch's moments would cancel."""
        return v - average(v) - unit * average(v * unit) if is_training else v

    to_dy = gain * projected(for_dx) + for_scale * unit + for_offset
    to_gain, to_unit = for_dx * projected(dy), for_scale * dy
    if is_training:
        to_unit -= gain * (for_dx * average(dy * unit) + dy * average(for_dx * unit))
    to_x = sharpness * projected(to_unit)
    if is_training:
        to_x -= gain * sharpness * unit * average(to_gain)
    to_scale = reductions.reduce_sum(to_gain * sharpness, axes)
    to_dy, to_x = (casts.cast(v, op.inputs[1].dtype) for v in (to_dy, to_x))
    return [to_dy, to_x, to_scale, *[None] * (len(op.inputs) - 3)]


def _define_version(suffix: str, moment_type: str, reserves: int) -> OpDef:
    def arguments(*names: str) -> str:
        return ", ".join(f"{name}: {moment_type}" for name in names)

    reserved = [f"reserve_space_{n + 1}" for n in range(reserves)]
    define(
        OpDef(
            f"FusedBatchNormGrad{suffix}",
            f"y_backprop: T, x: T, {arguments('scale', *reserved)}",
            _infer_grad,
            _backprop,
            _second_gradient,
            _ATTRS,
            dtypes.FLOATS,
        )
    )
    return define(
        OpDef(
            f"FusedBatchNorm{suffix}",
            f"x: T, {arguments('scale', 'offset', 'mean', 'variance')}",
            lambda *specs, **attrs: _infer(*specs, **attrs)[: 3 + reserves],
            lambda *values, **attrs: _normalize(*values, **attrs)[: 3 + reserves],
            _gradient,
            {**_ATTRS, "exponential_avg_factor": 1.0},
            dtypes.FLOATS,
        )
    )


_define_version("", "T", 2)
_define_version("V2", "U", 2)
FUSED_BATCH_NORM = _define_version("V3", "U", 3)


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
    if (exponential_avg_factor != 1.0 or not is_training) and (mean is None or variance is None):
        raise ValueError("mean and variance are needed for inference, and for a running average.")
    with op_scope(name, FUSED_BATCH_NORM.name, x, scale, offset, mean, variance) as scope:
        x = convert(x, name="input")
        given = (scale, offset, mean, variance)
        y, mean, variance, *_ = apply(
            FUSED_BATCH_NORM,
            x,
            *(convert([] if v is None else v, _moment_dtype(x.dtype)) for v in given),
            name=scope,
            epsilon=float(epsilon),
            exponential_avg_factor=float(exponential_avg_factor),
            data_format=data_format,
            is_training=bool(is_training),
        )
        return y, mean, variance
