"""Elementwise arithmetic on two tensors, which broadcast, and sums of many."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.tensor_shape import as_shape
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply, convert, convert_all, op_scope
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import casts, families, logic, sources, unary

Function = Callable[..., Tensor]
Pair = tuple[Tensor, Tensor]


def _is_integer(x: Array) -> bool:
    return x.dtype.kind in "iu"


def _divisor(x: Array, y: Array) -> Array:
    """`y`, checked to be fit to divide `x` by."""
    if _is_integer(y) and x.size:
        primitives.require(y != 0, lambda: "integer division by zero")
    return y


def truncating_divide(x: Array, y: Array) -> Array:
    """The kernel of C's `/`: a quotient of integers is rounded toward zero."""
    return (x - np.fmod(x, _divisor(x, y))) // y if _is_integer(y) else x / y


def _truncate_divide(x: Array, y: Array) -> Array:
    return truncating_divide(x, y) if _is_integer(y) else np.trunc(x / y)


def _floor_divide(x: Array, y: Array) -> Array:
    return x // _divisor(x, y) if _is_integer(y) else np.floor(x / y)


def _power(x: Array, y: Array) -> Array:
    if _is_integer(y) and x.size:
        primitives.require(y >= 0, lambda: "integers to negative integer powers are not allowed")
    elif isinstance(x, np.ndarray) and isinstance(y, np.ndarray) and x.dtype.kind == "f":
        # NumPy may take a square root in place of this power, and they differ at -0 and -inf.
        has_half = y.item() == 0.5 if y.size == 1 else (y == 0.5).any()
        if has_half and np.signbit(x).any():
            x = np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), x)
    return np.power(x, y)


def _squared_difference(x: Array, y: Array) -> Array:
    difference = x - y
    return np.conj(difference) * difference


def _multiply_gradient(grad: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Pair:
    return grad * casts.conj(y), grad * casts.conj(x)


def _quotient_gradient(divide: Function, grad: Tensor, y: Tensor, z: Tensor) -> Pair:
    for_x = divide(grad, casts.conj(y))
    return for_x, -for_x * casts.conj(z)


def _divide_gradient(grad: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Pair:
    return _quotient_gradient(realdiv, grad, y, z)


def _power_gradient(grad: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Pair:
    may_be_zeroth = y.spec.constant is None or not y.spec.constant.all()
    x, y, z = map(casts.conj, (x, y, z))
    # x ** 0 is flat even at 0, where the rule would give 0 * inf.
    base = logic.where(logic.equal(x, 0) & logic.equal(y, 0), 1, x) if may_be_zeroth else x
    # Where the base has no logarithm, the exponent gets no gradient.
    has_log = logic.not_equal(x, 0) if x.dtype.is_complex else x > 0
    return grad * y * pow(base, y - 1), grad * z * unary.log(logic.where(has_log, x, 1))


def _squared_difference_gradient(grad: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Pair:
    for_x = 2 * casts.cast(casts.real(grad), grad.dtype) * (x - y)
    return for_x, -for_x


def _atan2_gradient(grad: Tensor, y: Tensor, x: Tensor, z: Tensor) -> Pair:
    scaled = divide_no_nan(grad, unary.square(x) + unary.square(y))
    return x * scaled, -y * scaled


def _routed(grad: Tensor, to_first: Tensor) -> Pair:
    return logic.where(to_first, grad, 0), logic.where(to_first, 0, grad)


def _scaled_log_gradient(grad: Tensor, x: Tensor, log: Tensor, argument: Tensor) -> Pair:
    """The gradient of `x * log`, where `log` is the logarithm of `argument`."""
    return grad * casts.conj(log), grad * casts.conj(xdivy(x, argument))


def _xdivy_gradient(grad: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Pair:
    is_used = casts.cast(logic.not_equal(x, 0), x.dtype)
    return grad * casts.conj(xdivy(is_used, y)), -grad * casts.conj(xdivy(z, y))


_add = families.binary("AddV2", np.add, lambda g, x, y, z: (g, g), default_name="Add")
_add_or_join = families.binary(
    "Add", np.add, lambda g, x, y, z: (g, g), dtypes.NUMBERS | {dtypes.string}
)
subtract = families.binary("Sub", np.subtract, lambda g, x, y, z: (g, -g))
multiply = families.binary("Mul", np.multiply, _multiply_gradient)
realdiv: Function = families.binary("RealDiv", truncating_divide, _divide_gradient)
truncatediv = families.binary("TruncateDiv", _truncate_divide, None, dtypes.REALS)
floor_div = families.binary("FloorDiv", _floor_divide, None, dtypes.REALS)
floormod = families.binary(
    "FloorMod",
    lambda x, y: x % _divisor(x, y),
    lambda g, x, y, z: (g, -g * floor_div(x, y)),
    dtypes.REALS,
)
truncatemod = families.binary(
    "TruncateMod",
    lambda x, y: np.fmod(x, _divisor(x, y)),
    lambda g, x, y, z: (g, -g * truncatediv(x, y)),
    dtypes.REALS,
)
pow: Function = families.binary("Pow", _power, _power_gradient, dtypes.SIGNED | dtypes.INEXACT)
maximum = families.binary(
    "Maximum", np.maximum, lambda g, x, y, z: _routed(g, x >= y), dtypes.REALS, chooses=True
)
minimum = families.binary(
    "Minimum", np.minimum, lambda g, x, y, z: _routed(g, x <= y), dtypes.REALS, chooses=True
)
squared_difference = families.binary(
    "SquaredDifference",
    _squared_difference,
    _squared_difference_gradient,
    dtypes.INEXACT | dtypes.INDICES,
)
_atan2 = families.binary("Atan2", np.arctan2, _atan2_gradient, dtypes.FLOATS, arguments=("y", "x"))

divide_no_nan: Function = families.binary(
    "DivNoNan",
    lambda x, y: np.where(y == 0, 0, x / y),
    lambda g, x, y, z: _quotient_gradient(divide_no_nan, g, y, z),
    dtypes.INEXACT,
    default_name="div_no_nan",
)
multiply_no_nan: Function = families.binary(
    "MulNoNan",
    lambda x, y: np.where(y == 0, 0, x * y),
    lambda g, x, y, z: (multiply_no_nan(g, casts.conj(y)), multiply_no_nan(casts.conj(x), g)),
    dtypes.INEXACT,
    default_name="multiply_no_nan",
)
xdivy: Function = families.binary(
    "Xdivy", lambda x, y: np.where(x == 0, 0, x / y), _xdivy_gradient, dtypes.INEXACT
)
xlogy = families.binary(
    "Xlogy",
    lambda x, y: np.where(x == 0, 0, x * np.log(y)),
    lambda g, x, y, z: _scaled_log_gradient(g, x, unary.log(y), y),
    dtypes.INEXACT,
)
xlog1py = families.binary(
    "Xlog1py",
    lambda x, y: np.where(x == 0, 0, x * unary.log_of_one_more(y)),
    lambda g, x, y, z: _scaled_log_gradient(g, x, unary.log1p(y), 1 + y),
    dtypes.INEXACT,
)


def add(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x + y`, elementwise. Strings are joined."""
    if type(x) is EagerTensor and x.dtype is not dtypes.string:
        return _add(x, y, name)
    with op_scope(name, "Add", x, y) as scope:
        try:
            x, y = convert_all(x, y, names="xy")
        except TypeError as error:
            return dispatch.retry(error, "elementwise", add, x, y)
        return (_add_or_join if x.dtype is dtypes.string else _add)(x, y, scope)


@dispatch.elementwise
def truediv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x / y`, elementwise. Integers are divided as floats that are wide enough for them."""
    with op_scope(name, "truediv", x, y) as scope:
        x, y = convert_all(x, y, names="xy")
        if x.dtype.is_integer and x.dtype is y.dtype:
            dtype = dtypes.float32 if x.dtype.size <= 2 else dtypes.float64
            x, y = casts.cast(x, dtype), casts.cast(y, dtype)
        return realdiv(x, y, scope)


divide = truediv


@dispatch.elementwise
def div(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x / y` as in Python 2, where a quotient of integers is rounded down."""
    with op_scope(name, "div", x, y) as scope:
        x, y = convert_all(x, y, names="xy")
        return (floor_div if x.dtype.is_integer else realdiv)(x, y, scope)


def floordiv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x // y`, elementwise."""
    return floor_div(x, y, name or "floordiv")


def atan2(y: Any, x: Any, name: str | None = None) -> Tensor:
    """The angle of each point (x, y), in [-pi, pi]."""
    return _atan2(y, x, name)


@dispatch.elementwise
def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Any:
    """`scalar * x`, which stays sparse if `x` is IndexedSlices."""
    if isinstance(x, IndexedSlices):
        return IndexedSlices(scalar_mul(scalar, x.values, name), x.indices, x.dense_shape)
    with op_scope(name, "Mul", x, scalar) as scope:
        x, scalar = convert_all(x, scalar, names=("x", "scalar"))
        if scalar.spec.rank != 0:
            raise ValueError(f"scalar_mul needs a scalar, but got shape {scalar.shape}.")
        return multiply(scalar, x, scope)


def _infer_add_n(*terms: Spec) -> Spec:
    return Spec(terms[0].dtype, functools.reduce(shapes.merge, (term.shape for term in terms)))


ADD_N = define(
    OpDef(
        "AddN",
        "inputs: list T",
        _infer_add_n,
        lambda *terms: functools.reduce(np.add, terms),
        lambda op, grad: [grad] * len(op.inputs),
        accepts=dtypes.NUMBERS,
    )
)


@dispatch.overloadable("flat")
def add_n(inputs: Iterable[Any], name: str | None = None) -> Tensor:
    """The sum of tensors that have one shape."""
    terms = list(inputs)
    if not terms:
        raise ValueError("add_n needs at least one tensor.")
    if len(terms) > 1:
        return apply(ADD_N, terms, name=name)
    return sources.identity(terms[0], name) if name else convert(terms[0])


def accumulate_n(
    inputs: Iterable[Any], shape: Any = None, tensor_dtype: Any = None, name: str | None = None
) -> Tensor:
    """`add_n`, with checks of the shape and dtype."""
    total = add_n(inputs, name)
    if tensor_dtype is not None and total.dtype != tensor_dtype:
        raise TypeError(f"tensor_dtype is {tensor_dtype!r}, but the inputs are {total.dtype.name}.")
    total.set_shape(as_shape(shape))
    return total
