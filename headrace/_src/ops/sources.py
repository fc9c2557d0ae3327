"""Where values enter a graph, and the ops that pass them on unchanged."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import conversion, dtypes, shapes, tracebacks
from headrace._src.core.tensor_shape import as_shape
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply, constant_of, convert, is_tensor
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor


def pass_gradient(op: Operation, grad: Any) -> Any:
    return grad


def _define_identity(name: str, gradient: Any) -> OpDef:
    return define(OpDef(name, "input: T", lambda x: x, lambda x: x, gradient, moves_data=True))


IDENTITY = _define_identity("Identity", pass_gradient)
STOP_GRADIENT = _define_identity("StopGradient", no_gradient)
SNAPSHOT = _define_identity("Snapshot", pass_gradient)
GUARANTEE_CONST = _define_identity("GuaranteeConst", pass_gradient)
NO_OP = define(OpDef("NoOp", "", lambda: (), lambda: (), no_gradient))
PLACEHOLDER = define(
    OpDef("Placeholder", "", lambda dtype, shape: Spec(dtype, shape), None, no_gradient)
)


def _refuse_gradient(op: Operation, grad: Any) -> None:
    raise LookupError(f"The gradient of {op.name!r} is disabled: {op.attrs['message']}")


PREVENT_GRADIENT = define(
    OpDef(
        "PreventGradient",
        "input: T",
        lambda x, message: x,
        lambda x, message: x,
        _refuse_gradient,
        attrs={"message": ""},
        moves_data=True,
    )
)


def _infer_default(x: Spec, shape: shapes.Shape) -> Spec:
    shapes.merge(x.shape, shape, "the default's shape and the placeholder's")
    return Spec(x.dtype, shape)


PLACEHOLDER_WITH_DEFAULT = define(
    OpDef(
        "PlaceholderWithDefault",
        "input: T",
        _infer_default,
        lambda x, shape: x,
        pass_gradient,
        moves_data=True,
        meant_to_be_fed=True,
    )
)


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str = "Const") -> Tensor:
    """A constant tensor. With `shape`, `value` is reshaped, or if it is one element, repeated."""
    if isinstance(value, EagerTensor) and shape is None and dtype in (None, value.dtype):
        return value
    array = _constant_array(value, dtype)
    if shape is not None and array.size not in (1, shapes.size(as_shape(shape))):
        raise TypeError(f"Cannot make a constant of shape {shape} from {array.size} elements.")
    return constant_of(_with_shape(array, shape), name)


def constant_v1(
    value: Any,
    dtype: Any = None,
    shape: Any = None,
    name: str = "Const",
    verify_shape: bool = False,
) -> Tensor:
    """A constant tensor. If `value` is too short for `shape`, its last element fills the rest."""
    array = _constant_array(value, dtype)
    if verify_shape and shape is not None and array.shape != as_shape(shape):
        raise TypeError(f"Expected a value of shape {shape}, but got one of shape {array.shape}.")
    return constant_of(_with_shape(array, shape), name)


def _constant_array(value: Any, dtype: Any) -> np.ndarray:
    if is_tensor(value):
        if not (isinstance(value, EagerTensor) or executing_eagerly()):
            raise TypeError(f"Cannot make a constant from {value!r}, which has no value yet.")
        if dtype not in (None, value.dtype):
            raise TypeError(f"Expected {dtypes.as_dtype(dtype).name}, but got {value!r}.")
    try:
        array = conversion.to_array(value, None if dtype is None else dtypes.as_dtype(dtype))
    except (TypeError, ValueError) as error:
        tracebacks.hide_library_frames(error)
        raise
    return np.array(array, order="C")


def _with_shape(array: np.ndarray, shape: Any) -> np.ndarray:
    if shape is None:
        return array
    dims = as_shape(shape)
    if not shapes.is_known(dims):
        raise TypeError(f"A constant's shape must be known, but is {shapes.describe(dims)}.")
    missing = int(np.prod(dims)) - array.size
    if array.size == 1:
        return np.broadcast_to(array.reshape(()), dims)
    if missing < 0:
        raise ValueError(f"Too many elements for shape {list(dims)}: got {array.size}.")
    return np.pad(array.ravel(), (0, missing), "edge" if array.size else "constant").reshape(dims)


def convert_to_tensor(
    value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None
) -> Tensor:
    """`value` as a tensor. It must take `dtype`, and takes `dtype_hint` if it can."""
    return convert(value, dtype, name, dtype_hint)


def convert_to_tensor_v1(
    value: Any,
    dtype: Any = None,
    name: str | None = None,
    preferred_dtype: Any = None,
    dtype_hint: Any = None,
) -> Tensor:
    return convert(value, dtype, name, preferred_dtype if dtype_hint is None else dtype_hint)


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor that must be fed. A dimension of None or -1 takes any size."""
    return apply(PLACEHOLDER, name=name, dtype=dtypes.as_dtype(dtype), shape=fed_shape(shape))


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """A tensor that is `input` unless it is fed."""
    return apply(PLACEHOLDER_WITH_DEFAULT, input, name=name, shape=fed_shape(shape))


def fed_shape(shape: Any) -> shapes.Shape:
    if isinstance(shape, (list, tuple)):
        shape = [None if dim == -1 else dim for dim in shape]
    return as_shape(shape)


@dispatch.elementwise
def identity(input: Any, name: str | None = None) -> Tensor:
    """A tensor with the same value."""
    return apply(IDENTITY, input, name=name)


@dispatch.elementwise
def stop_gradient(input: Any, name: str | None = None) -> Tensor:
    """A tensor with the same value, through which no gradient flows."""
    return apply(STOP_GRADIENT, input, name=name)


def guarantee_const(input: Any, name: str | None = None) -> Tensor:
    """A tensor with the same value, which the caller promises never changes."""
    return apply(GUARANTEE_CONST, input, name=name)


def no_op(name: str | None = None) -> Operation:
    """An op that does nothing, but may have control dependencies."""
    return apply(NO_OP, name=name)
