"""Grey-level dilation, which is a depthwise convolution with max for sum and plus for times."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply, convert_all, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import arguments, rearranging, unary, windowing

_TAPS = (2, 4)
"""The axes of an unfolded image that run within a window."""


def _infer(x: Spec, filters: Spec, *, strides: Any, rates: Any, padding: str) -> Spec:
    sliding = windowing.Sliding(strides, padding, (), rates)
    sliding.check(4, fixed_axes=(0, 3))
    image, taps = shapes.with_rank(x.shape, 4), shapes.with_rank(filters.shape, 3, "the filter")
    if 0 in taps[:2]:
        raise ValueError(f"the filter must not be empty, but has shape {shapes.describe(taps)}")
    channels = shapes.merge_dim(image[3], taps[2], "the channels of the input and the filter")
    space = [sliding.windows(axis, image[axis], taps[axis - 1]) for axis in (1, 2)]
    return Spec(x.dtype, (image[0], *space, channels))


def _sweeps(x: Array, filters: Array, strides: Any, rates: Any, padding: str) -> dict[int, Any]:
    sliding = windowing.Sliding(strides, padding, (), rates)
    return {axis: sliding.sweep(axis, x.shape[axis], filters.shape[axis - 1]) for axis in (1, 2)}


def _candidates(x: Array, filters: Array, **attrs: Any) -> Array:
    """Each window's sums. Those over the padding are the least of their dtype."""
    sweeps = _sweeps(x, filters, **attrs)
    inside = windowing.unfold(np.ones((1, *x.shape[1:3], 1), bool), sweeps, False)
    lowest = (np.finfo if x.dtype.kind == "f" else np.iinfo)(x.dtype).min
    return np.where(inside, windowing.unfold(x, sweeps) + filters[:, None], lowest)


def _dilate(x: Array, filters: Array, **attrs: Any) -> Array:
    return np.max(_candidates(x, filters, **attrs), _TAPS)


def _routed(x: Array, filters: Array, dy: Array, **attrs: Any) -> Array:
    """`dy`, at the first tap of each window that gave its maximum."""
    sums = _candidates(x, filters, **attrs)
    chosen = windowing.first_true(sums == np.max(sums, _TAPS, keepdims=True), _TAPS)
    return np.where(chosen, np.expand_dims(dy, _TAPS), 0)


def _to_input(x: Array, filters: Array, dy: Array, **attrs: Any) -> Array:
    return windowing.fold(_routed(x, filters, dy, **attrs), _sweeps(x, filters, **attrs))


def _to_filter(x: Array, filters: Array, dy: Array, **attrs: Any) -> Array:
    return primitives.total(_routed(x, filters, dy, **attrs), (0, 1, 3))


def _define_backprop(op_type: str, position: int, kernel: Any) -> OpDef:
    def infer(x: Spec, filters: Spec, dy: Spec, **attrs: Any) -> Spec:
        what = "the shapes of the dilation and of out_backprop"
        shapes.merge(_infer(x, filters, **attrs).shape, dy.shape, what)
        return Spec(x.dtype, shapes.with_rank((x, filters)[position].shape, 4 - position))

    inputs = "input: T, filter: T, out_backprop: T"
    return define(OpDef(op_type, inputs, infer, kernel, accepts=dtypes.REALS))


_BACKPROPS = (
    _define_backprop("Dilation2DBackpropInput", 0, _to_input),
    _define_backprop("Dilation2DBackpropFilter", 1, _to_filter),
)


def _gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    return [apply(backprop, *op.inputs, grad, **op.attrs) for backprop in _BACKPROPS]


DILATION = define(
    OpDef("Dilation2D", "input: T, filter: T", _infer, _dilate, _gradient, accepts=dtypes.REALS)
)


def dilation2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: str,
    data_format: str,
    dilations: Any,
    name: str | None = None,
) -> Tensor:
    """The maximum over each window of its sum with `filters`, of shape [height, width, depth]."""
    if data_format != "NHWC":
        raise ValueError(f"data_format must be 'NHWC', but is {data_format!r}.")
    strides = windowing.per_axis("strides", strides, data_format)
    rates = windowing.per_axis("dilations", dilations, data_format)
    return apply(DILATION, input, filters, name=name, strides=strides, rates=rates, padding=padding)


def erosion2d(
    value: Any,
    filters: Any,
    strides: Any,
    padding: str,
    data_format: str,
    dilations: Any,
    name: str | None = None,
) -> Tensor:
    """The minimum over each window of its difference from the reflected `filters`."""
    with op_scope(name, "erosion2d", value, filters) as scope:
        x, filters = convert_all(value, filters, names=["value", "filters"])
        reflected = rearranging.reverse(filters, [0, 1])
        dual = dilation2d(-x, reflected, strides, padding, data_format, dilations)
        return unary.negative(dual, scope)


def dilation2d_v1(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    filters = arguments.either("filters", filters, "filter", filter)
    dilations = arguments.either("dilations", dilations, "rates", rates)
    return dilation2d(input, filters, strides, padding, "NHWC", dilations, name)


def erosion2d_v1(
    value: Any, kernel: Any, strides: Any, rates: Any, padding: str, name: str | None = None
) -> Tensor:
    return erosion2d(value, kernel, strides, padding, "NHWC", rates, name)
