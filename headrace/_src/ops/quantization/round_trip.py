"""QuantizeAndDequantize: rounding floats to integer multiples of a step that a range decides."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import arguments

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "HALF_TO_EVEN": np.rint,
    "HALF_UP": lambda x: np.floor(x + 0.5),
}
_WHOLE = -1
"""The `axis` that stands for one range for the whole tensor."""
_SHARED = {"signed_input": True, "narrow_range": False, "axis": _WHOLE}
_ATTRS = {**_SHARED, "num_bits": 8, "range_given": False, "round_mode": "HALF_TO_EVEN"}
_INPUTS = "input: T, input_min: T, input_max: T"


def _bounds_shape(x: Spec, low: Spec, high: Spec, axis: int) -> shapes.Shape:
    if axis < _WHOLE:
        raise ValueError(f"axis must be -1 or more, but is {axis}")
    dims = shapes.with_rank_at_least(x.shape, axis + 1)
    expected = () if axis == _WHOLE else (None if dims is None else dims[axis],)
    bounds = shapes.merge(low.shape, high.shape, "the shapes of input_min and input_max")
    return shapes.merge(bounds, expected, f"the shapes of the bounds and of those for axis {axis}")


def _infer(
    x: Spec,
    low: Spec,
    high: Spec,
    num_bits: int | None,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool,
    axis: int,
    round_mode: str,
) -> Spec:
    if round_mode not in _ROUNDINGS:
        raise ValueError(f"round_mode must be one of {list(_ROUNDINGS)}, but is {round_mode!r}")
    most = 61 if signed_input else 62
    if num_bits is not None and not 1 <= num_bits <= most:
        raise ValueError(f"num_bits must be from 1 to {most}, but is {num_bits}")
    unread = Spec(x.dtype, None)
    _bounds_shape(x, *((low, high) if range_given else (unread, unread)), axis)
    return Spec(x.dtype, x.shape)


def _along(bound: Array, x: Array, axis: int) -> Array:
    return bound if axis == _WHOLE else bound.reshape(len(bound), *[1] * (x.ndim - axis - 1))


def _other_axes(x: Array, axis: int) -> tuple[int, ...]:
    return tuple(other for other in range(x.ndim) if other != axis)


def _round_trip(
    x: Array,
    low: Array,
    high: Array,
    num_bits: int,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool,
    axis: int,
    round_mode: str,
) -> Array:
    if x.size == 0:
        return x
    if range_given:
        explain = "input_min must not exceed input_max, but they are {} and {}".format
        primitives.require(low <= high, explain, low, high)
    else:
        low, high = np.min(x, _other_axes(x, axis)), np.max(x, _other_axes(x, axis))
    low, high = _along(low, x, axis), _along(high, x, axis)
    last = 2.0 ** (num_bits - signed_input) - 1
    first = -(last + (not narrow_range)) if signed_input else 0.0
    # The bound that needs the longer step keeps its place, and the other moves out to fit.
    largest = np.finfo(x.dtype).max
    by_low = np.where(first * low > 0, first / low, largest)
    by_high = np.where(last * high > 0, last / high, largest)
    keeps_low = by_low < by_high
    step = np.where(keeps_low, low / first, high / last)
    if range_given:
        x = np.clip(
            x, np.where(keeps_low, low, first * step), np.where(keeps_low, last * step, high)
        )
    return _ROUNDINGS[round_mode](x * np.minimum(by_low, by_high)) * step


def _infer_v3(x: Spec, low: Spec, high: Spec, num_bits: Spec, **attrs: Any) -> Spec:
    bits = arguments.scalar_of(num_bits, "num_bits")
    return _infer(x, low, high, bits, round_mode="HALF_TO_EVEN", **attrs)


def _round_trip_v3(x: Array, low: Array, high: Array, num_bits: Any, **attrs: Any) -> Array:
    return _round_trip(x, low, high, num_bits.item(), round_mode="HALF_TO_EVEN", **attrs)


def _straight_through(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [grad, *[None] * (len(op.inputs) - 1)]


def _infer_gradients(grad: Spec, x: Spec, low: Spec, high: Spec, axis: int) -> list[Spec]:
    dims = shapes.merge(grad.shape, x.shape, "the shapes of gradients and input")
    bounds = Spec(x.dtype, _bounds_shape(x, low, high, axis))
    return [Spec(x.dtype, dims), bounds, bounds]


def _gradients(grad: Array, x: Array, low: Array, high: Array, axis: int) -> list[Array]:
    """As in TensorFlow, the bounds' gradients are zero."""
    within = (x >= _along(low, x, axis)) & (x <= _along(high, x, axis))
    return [np.where(within, grad, 0), np.zeros_like(low), np.zeros_like(high)]


def _second_gradient(op: Operation, grad: Tensor, *others: Any) -> list[Tensor | None]:
    return [apply(V4_GRAD, grad, *op.inputs[1:], **op.attrs)[0], None, None, None]


def _define(version: str, inputs: str, *fields: Any) -> OpDef:
    name = f"QuantizeAndDequantize{version}"
    return define(OpDef(name, inputs, *fields, accepts=dtypes.FLOATS))  # type: ignore[misc]


def _clipped_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    return apply(V4_GRAD, grad, *op.inputs, axis=op.attrs["axis"])


V2 = _define("V2", _INPUTS, _infer, _round_trip, _straight_through, _ATTRS)
V3 = _define(
    "V3",
    f"{_INPUTS}, num_bits: static int32",
    _infer_v3,
    _round_trip_v3,
    _straight_through,
    {**_SHARED, "range_given": True},
)
V4 = _define("V4", _INPUTS, _infer, _round_trip, _clipped_gradient, _ATTRS)
V4_GRAD = _define(
    "V4Grad",
    f"gradients: T, {_INPUTS}",
    _infer_gradients,
    _gradients,
    _second_gradient,
    {"axis": _WHOLE},
)


def _function(definition: OpDef, gradient: str) -> Callable[..., Tensor]:
    def function(
        input: Any,
        input_min: Any,
        input_max: Any,
        signed_input: bool = True,
        num_bits: int = 8,
        range_given: bool = False,
        round_mode: str = "HALF_TO_EVEN",
        name: str | None = None,
        narrow_range: bool = False,
        axis: int | None = None,
    ) -> Tensor:
        with op_scope(name, definition.name, input, input_min, input_max) as scope:
            x = convert(input, name="input")
            if axis is not None and axis < 0:
                if x.spec.rank is None:
                    raise ValueError("A negative axis needs an input of known rank.")
                axis = shapes.normalize_axis(axis, x.spec.rank)
            return apply(
                definition,
                *(x, input_min, input_max),
                name=scope,
                signed_input=bool(signed_input),
                num_bits=int(num_bits),
                range_given=bool(range_given),
                round_mode=round_mode,
                narrow_range=bool(narrow_range),
                axis=_WHOLE if axis is None else axis,
            )

    function.__doc__ = f"`input`, rounded as integers of `num_bits` would hold it. {gradient}"
    return function


quantize_and_dequantize = _function(V2, "The gradient passes unchanged.")
quantize_and_dequantize_v2 = _function(V4, "The gradient is zero outside the bounds.")
