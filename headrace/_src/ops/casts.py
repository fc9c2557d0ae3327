"""Changing the dtype: casts, and the parts of complex numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir.primitives import Array
from headrace._src.ops import binary, families, filling, logic, unary

_CASTABLE = dtypes.NUMBERS | dtypes.FLOAT8S | {dtypes.bool_}


def _infer_cast(x: Spec, DstT: DType, Truncate: bool = False) -> Spec:  # noqa: N803
    if DstT not in _CASTABLE:
        raise TypeError(f"it cannot cast {x.dtype.name} to {DstT.name}")
    is_partial_shape = x.constant is None and DstT in dtypes.INDICES
    return Spec(DstT, x.shape, x.value if is_partial_shape else None)


def _truncated(x: Array, target: DType) -> Array:
    """`x` without the bits of its mantissa that `target` has no room for."""
    if x.dtype.kind == "c":
        return _complex(_truncated(x.real, target), _truncated(x.imag, target))
    spare = np.finfo(x.dtype).nmant - ml_dtypes.finfo(target.real_dtype.numpy).nmant
    if spare <= 0:
        return x
    bits = x.view(f"i{x.dtype.itemsize}") & -(1 << spare)
    return np.where(np.isnan(x), x, bits.view(x.dtype))


def _cast(x: Array, DstT: DType, Truncate: bool = False) -> Array:  # noqa: N803
    if Truncate and x.dtype.kind in "fc" and DstT in dtypes.INEXACT:
        x = _truncated(x, DstT)
    return (x if DstT.is_complex else np.real(x)).astype(DstT.numpy, copy=False)


def _cast_gradient(op: Operation, grad: Tensor) -> Any:
    source, target = op.inputs[0].dtype, op.outputs[0].dtype
    return cast(grad, source) if {source, target} <= dtypes.INEXACT | dtypes.FLOAT8S else None


CAST = define(OpDef("Cast", "x: T", _infer_cast, _cast, _cast_gradient, accepts=_CASTABLE))


@dispatch.elementwise
def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """`x` as `dtype`. Floats become integers by truncation, and complex numbers their real part."""
    dtype = dtypes.as_dtype(dtype)
    if isinstance(x, IndexedSlices):
        return IndexedSlices(cast(x.values, dtype, name), x.indices, x.dense_shape)
    if isinstance(x, Tensor) and x.dtype is dtype:
        return x
    with op_scope(name, "Cast", x) as scope:
        x = convert(x, name="x")
        return x if x.dtype is dtype else apply(CAST, x, name=scope, DstT=dtype)


def in_float32(
    function: Callable[..., Any], x: Any, *arguments: Any, name: str | None = None
) -> Any:
    """`function` of float16 numbers, whose squares, sums and counts would overflow on the way."""
    return cast(function(cast(x, dtypes.float32), *arguments), dtypes.float16, name)


def _caster(dtype: DType, default_name: str) -> Callable[..., Tensor]:
    def function(x: Any, name: str | None = default_name) -> Tensor:
        return cast(x, dtype, name)

    function.__doc__ = f"`x` as {dtype.name}."
    return function


to_float = _caster(dtypes.float32, "ToFloat")
to_double = _caster(dtypes.float64, "ToDouble")
to_bfloat16 = _caster(dtypes.bfloat16, "ToBFloat16")
to_int32 = _caster(dtypes.int32, "ToInt32")
to_int64 = _caster(dtypes.int64, "ToInt64")
to_complex64 = _caster(dtypes.complex64, "ToComplex64")
to_complex128 = _caster(dtypes.complex128, "ToComplex128")


@dispatch.elementwise
def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> Tensor:
    """`cast`, after clamping `value` to the range of `dtype`."""
    target = dtypes.as_dtype(dtype)
    with op_scope(name, "saturate_cast", value) as scope:
        value = convert(value, name="value")
        if value.dtype.is_complex and target.is_complex:
            parts = (saturate_cast(part(value), target.real_dtype) for part in (real, imag))
            return complex(next(parts), next(parts), scope)
        value = real(value)
        low, high = _limits(value.dtype)
        least, greatest = _limits(target.real_dtype)
        if least > low or greatest < high:
            value = binary.maximum(value, _toward_zero(max(least, low), value.dtype))
            value = binary.minimum(value, _toward_zero(min(greatest, high), value.dtype))
        return cast(value, target, scope)


def _limits(dtype: DType) -> tuple[int, int]:
    """As Python integers, which compare exactly. A float's limits are whole numbers too."""
    return int(dtype.min), int(dtype.max)


def _toward_zero(limit: int, dtype: DType) -> np.ndarray:
    """The value of `dtype` that is nearest to `limit` without passing it."""
    if dtype.is_integer:
        return np.array(limit, dtype.numpy)
    nearest = np.array(float(limit), dtype.numpy)
    if math.trunc(abs(float(nearest))) <= abs(limit):
        return nearest
    return np.nextafter(nearest, np.zeros_like(nearest))


def _infer_bitcast(x: Spec, type: DType) -> Spec:
    if type not in dtypes.NUMBERS:
        raise TypeError(f"it cannot make {type.name}")
    if x.shape is None or x.dtype.size == type.size:
        return Spec(type, x.shape)
    if x.dtype.size > type.size:
        return Spec(type, (*x.shape, x.dtype.size // type.size))
    count = type.size // x.dtype.size
    if not x.shape or x.shape[-1] not in (None, count):
        raise ValueError(
            f"{x.dtype.name} needs a last dimension of {count} to become {type.name}, "
            f"but has shape {shapes.describe(x.shape)}"
        )
    return Spec(type, x.shape[:-1])


def _bitcast(x: Array, type: DType) -> Array:
    if x.dtype.itemsize == type.size:
        return x.view(type.numpy)
    if x.dtype.itemsize > type.size:
        return np.ascontiguousarray(x[..., None]).view(type.numpy)
    return np.ascontiguousarray(x).view(type.numpy)[..., 0]


BITCAST = define(
    OpDef(
        "Bitcast",
        "input: T",
        _infer_bitcast,
        _bitcast,
        no_gradient,
        accepts=dtypes.NUMBERS,
        moves_data=True,
    )
)


def bitcast(input: Any, type: Any, name: str | None = None) -> Tensor:
    """The same bytes as another dtype. A change of size adds or removes the last axis."""
    return apply(BITCAST, input, name=name, type=dtypes.as_dtype(type))


def _infer_complex(real: Spec, imag: Spec) -> Spec:
    dtype = dtypes.complex64 if real.dtype is dtypes.float32 else dtypes.complex128
    return Spec(dtype, shapes.broadcast(real.shape, imag.shape))


def _complex(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    # `real + 1j * imag` would turn an infinite part into NaN.
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.result_type(real, 1j))
    result.real, result.imag = real, imag
    return result


def _complex_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    x, y = op.inputs
    return [
        families.unbroadcast(real(grad), x, [y.spec.shape]),
        families.unbroadcast(imag(grad), y, [x.spec.shape]),
    ]


COMPLEX = define(
    OpDef(
        "Complex",
        "real: T, imag: T",
        _infer_complex,
        _complex,
        _complex_gradient,
        accepts=dtypes.FLOATS - dtypes.HALVES,
        compiles=False,
    )
)


def _real_valued(op_type: str, kernel: Any, gradient: Callable[[Any, Tensor], Tensor]) -> OpDef:
    """An op from complex numbers to real ones. `gradient` takes (grad, x)."""
    return define(
        OpDef(
            op_type,
            "input: T",
            lambda x: Spec(x.dtype.real_dtype, x.shape),
            kernel,
            lambda op, grad: gradient(grad, op.inputs[0]),
            accepts=dtypes.COMPLEX,
            compiles=False,
        )
    )


REAL = _real_valued("Real", np.real, lambda g, x: complex(g, 0))
IMAG = _real_valued("Imag", np.imag, lambda g, x: complex(0, g))
ANGLE = _real_valued("Angle", np.angle, lambda g, x: binary.divide_no_nan(complex(0, g), conj(x)))
COMPLEX_ABS = _real_valued("ComplexAbs", np.abs, lambda g, x: complex(g, 0) * unary.sign(x))
_conj = families.unary("Conj", np.conj, lambda g, x, y: conj(g), dtypes.COMPLEX, argument="input")


@dispatch.elementwise
def complex(real: Any, imag: Any, name: str | None = None) -> Tensor:
    """Complex numbers from their two parts, which broadcast."""
    return apply(COMPLEX, real, imag, name=name)


@dispatch.elementwise
def real(input: Any, name: str | None = None) -> Tensor:
    """The real part of each element."""
    x = convert(input, name="input")
    return apply(REAL, x, name=name) if x.dtype.is_complex else x


@dispatch.elementwise
def imag(input: Any, name: str | None = None) -> Tensor:
    """The imaginary part of each element."""
    x = convert(input, name="input")
    return apply(IMAG, x, name=name) if x.dtype.is_complex else filling.zeros_like(x, name=name)


@dispatch.elementwise
def angle(input: Any, name: str | None = None) -> Tensor:
    """The argument of each element, in radians."""
    with op_scope(name, "Angle", input) as scope:
        x = convert(input, name="input")
        if x.dtype.is_complex:
            return apply(ANGLE, x, name=scope)
        return logic.where(x < 0, convert(math.pi, x.dtype), 0, scope)


@dispatch.elementwise
def conj(x: Any, name: str | None = None) -> Tensor:
    """The complex conjugate of each element. A real tensor is returned as it is."""
    x = convert(x, name="x")
    if not x.dtype.is_numeric:
        raise TypeError(f"conj needs numbers, but {x.name!r} is {x.dtype.name}.")
    return _conj(x, name) if x.dtype.is_complex else x
