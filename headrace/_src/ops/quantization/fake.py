"""Fake quantization: rounding floats to evenly spaced levels, one of which is exactly zero."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import shapes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array

_BITS = {"num_bits": 8, "narrow_range": False}
_RANGE = {"min": -6.0, "max": 6.0}


class _Levels(NamedTuple):
    """The range of the levels, once it has been nudged so that zero is one of them."""

    low: Array
    high: Array
    step: Array
    per_unit: Array
    is_empty: Array
    """Whether both bounds were zero, as those of an untrained range are."""


def _levels(low: Array, high: Array, num_bits: int, narrow_range: bool) -> _Levels:
    first, last = int(narrow_range), 2**num_bits - 1
    step = (high - low) / (last - first)
    zero = np.floor(np.clip(first - low / step, first, last).astype(np.float64) + 0.5)
    ends = [(end - zero.astype(np.float32)) * step for end in (first, last)]
    return _Levels(ends[0], ends[1], step, (last - first) / (high - low), (low == 0) & (high == 0))


def _quantize(x: Array, low: Array, high: Array, divides: bool = False, **bits: Any) -> Array:
    """Whether it `divides` or multiplies decides some ties, and TensorFlow's ops differ in that."""
    levels = _levels(low, high, **bits)

    def in_steps(distance: Array) -> Array:
        return distance / levels.step if divides else distance * levels.per_unit

    zero = np.floor(in_steps(-levels.low) + 0.5)
    steps = in_steps(np.clip(x, levels.low, levels.high) - levels.low)
    return np.where(levels.is_empty, 0, np.floor(steps - zero + 0.5) * levels.step)


def _gradients(grad: Array, x: Array, low: Array, high: Array, **bits: Any) -> list[Array]:
    """The gradient passes straight to what is within the range, and to the bound for the rest."""
    levels = _levels(low, high, **bits)
    within = ((x >= levels.low) & (x <= levels.high)) | levels.is_empty
    axes = range(x.ndim - low.ndim)
    outside = (np.where(beyond, grad, 0) for beyond in (x < levels.low, x > levels.high))
    return [np.where(within, grad, 0), *(primitives.total(part, axes) for part in outside)]


def _check_bits(num_bits: int, narrow_range: bool) -> None:
    if not 2 <= num_bits <= 16:
        raise ValueError(f"num_bits must be from 2 to 16, but is {num_bits}")


def _like_both(grad: Spec, x: Spec) -> Spec:
    return Spec(x.dtype, shapes.merge(grad.shape, x.shape, "the shapes of gradients and inputs"))


def _infer_args(x: Spec, min: float, max: float, **bits: Any) -> Spec:
    _check_bits(**bits)
    if not min < max:
        raise ValueError(f"min must be less than max, but they are {min} and {max}")
    return Spec(x.dtype, x.shape)


def _quantize_args(x: Array, min: float, max: float, **bits: Any) -> Array:
    return _quantize(x, np.float32(min), np.float32(max), **bits)


def _args_gradient(grad: Array, x: Array, min: float, max: float, **bits: Any) -> Array:
    levels = _levels(np.float32(min), np.float32(max), **bits)
    return np.where((x >= levels.low) & (x <= levels.high), grad, 0)


ARGS_GRADIENT = define(
    OpDef(
        "FakeQuantWithMinMaxArgsGradient",
        "gradients: float32, inputs: float32",
        lambda grad, x, **attrs: _infer_args(_like_both(grad, x), **attrs),
        _args_gradient,
        no_gradient,
        _RANGE | _BITS,
    )
)
ARGS = define(
    OpDef(
        "FakeQuantWithMinMaxArgs",
        "inputs: float32",
        _infer_args,
        _quantize_args,
        lambda op, grad: apply(ARGS_GRADIENT, grad, *op.inputs, **op.attrs),
        _RANGE | _BITS,
    )
)


def _with_range_inputs(name: str, range_rank: int) -> tuple[OpDef, OpDef]:
    """Defines an op whose bounds cover the last `range_rank` axes, and the op of its gradient."""

    def infer_all(x: Spec, low: Spec, high: Spec, **bits: Any) -> list[Spec]:
        _check_bits(**bits)
        bounds = shapes.merge(low.shape, high.shape, "the shapes of min and max")
        bounds = shapes.with_rank(bounds, range_rank, "min and max")
        dims = shapes.with_rank_at_least(x.shape, range_rank, "inputs")
        if range_rank and dims:
            bounds = (shapes.merge_dim(dims[-1], bounds[0], "the numbers of channels and bounds"),)
        return [Spec(x.dtype, dims), Spec(x.dtype, bounds), Spec(x.dtype, bounds)]

    def infer(*inputs: Spec, **bits: Any) -> Spec:
        return infer_all(*inputs, **bits)[0]

    def infer_gradients(grad: Spec, x: Spec, *bounds: Spec, **bits: Any) -> list[Spec]:
        return infer_all(_like_both(grad, x), *bounds, **bits)

    def gradient(op: Operation, grad: Tensor) -> list[Tensor]:
        return apply(backward, grad, *op.inputs, **op.attrs)

    inputs = "inputs: float32, min: float32, max: float32"
    kernel = partial(_quantize, divides=range_rank == 0)
    forward = define(OpDef(name, inputs, infer, kernel, gradient, _BITS))
    inputs = f"gradients: float32, {inputs}"
    backward = define(
        OpDef(f"{name}Gradient", inputs, infer_gradients, _gradients, no_gradient, _BITS)
    )
    return forward, backward


VARS, VARS_GRADIENT = _with_range_inputs("FakeQuantWithMinMaxVars", 0)
PER_CHANNEL, PER_CHANNEL_GRADIENT = _with_range_inputs("FakeQuantWithMinMaxVarsPerChannel", 1)


def _bits(num_bits: int, narrow_range: bool) -> dict[str, Any]:
    return {"num_bits": int(num_bits), "narrow_range": bool(narrow_range)}


def fake_quant_with_min_max_args(
    inputs: Any,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """`inputs` at the nearest of `2**num_bits` levels from about `min` to about `max`."""
    bits = _bits(num_bits, narrow_range)
    return apply(ARGS, inputs, name=name, min=float(min), max=float(max), **bits)


def fake_quant_with_min_max_args_gradient(
    gradients: Any,
    inputs: Any,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """`gradients` where `inputs` is within the range, and zero elsewhere."""
    attrs = {"min": float(min), "max": float(max), **_bits(num_bits, narrow_range)}
    return apply(ARGS_GRADIENT, gradients, inputs, name=name, **attrs)


def _function(definition: OpDef, bounds: str) -> Callable[..., Tensor]:
    def function(
        inputs: Any,
        min: Any,
        max: Any,
        num_bits: int = 8,
        narrow_range: bool = False,
        name: str | None = None,
    ) -> Tensor:
        return apply(definition, inputs, min, max, name=name, **_bits(num_bits, narrow_range))

    function.__doc__ = f"`fake_quant_with_min_max_args`, with bounds that are {bounds}."
    return function


class Backprops(NamedTuple):
    backprops_wrt_input: Tensor
    backprop_wrt_min: Tensor
    backprop_wrt_max: Tensor


def _gradient_function(definition: OpDef) -> Callable[..., Backprops]:
    def function(
        gradients: Any,
        inputs: Any,
        min: Any,
        max: Any,
        num_bits: int = 8,
        narrow_range: bool = False,
        name: str | None = None,
    ) -> Backprops:
        """The gradients of a fake quantization's inputs, min and max."""
        bits = _bits(num_bits, narrow_range)
        return Backprops(*apply(definition, gradients, inputs, min, max, name=name, **bits))

    return function


fake_quant_with_min_max_vars = _function(VARS, "scalar tensors")
fake_quant_with_min_max_vars_per_channel = _function(PER_CHANNEL, "vectors along the last axis")
fake_quant_with_min_max_vars_gradient = _gradient_function(VARS_GRADIENT)
fake_quant_with_min_max_vars_per_channel_gradient = _gradient_function(PER_CHANNEL_GRADIENT)
