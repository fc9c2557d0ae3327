"""Quantized values. Products are taken in int32, so they are exact."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from headrace._src.core import dtypes
from headrace._src.export.onnx_import import values
from headrace._src.export.onnx_import.mappings import convolution, elementwise, products
from headrace._src.export.onnx_import.table import maps
from headrace._src.export.onnx_import.values import Setting
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, casts, filling, gathering, logic, reductions, unary


def _spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point for the whole, each slice or each block, to broadcast against `x`."""
    if block_size:
        blocks = filling.range(values.length_of(x, axis), dtype=dtypes.int64) // block_size
        return gathering.gather(parameter, blocks, axis=axis)
    if parameter.spec.shape in ((), (1,)):
        return values.scalar_of(parameter)
    return values.along(parameter, values.axis_of(x, axis), values.rank_of(x))


def _numpy_dtype(value: Setting) -> np.dtype[Any]:
    return value.dtype.numpy if isinstance(value, Tensor) else value.dtype


def _rounded(x: Tensor, zero: Tensor | None, dtype: np.dtype[Any], saturate: int = 1) -> Tensor:
    """The nearest quantized values to `x`, which is already divided by the scale."""
    held_as = values.widened(dtype)
    x = casts.cast(x, dtypes.float32)
    x = unary.round(x) if held_as.is_integer else x
    x = x if zero is None else x + casts.cast(zero, x.dtype)
    if held_as.is_integer:
        x = elementwise.clip(x, ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max)
    return elementwise.converted(x, held_as, saturate)


@maps("QuantizeLinear", settings="scale zero")
def _quantize(
    x: Tensor,
    scale: Setting,
    zero: Setting = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    dtype = np.dtype(np.uint8) if zero is None else _numpy_dtype(zero)
    dtype = values.numpy_dtype_of(output_dtype) if output_dtype else dtype
    scale = values.tensor_of(scale, values.dtype_of(precision) if precision else None)
    ratio = casts.cast(x, scale.dtype) / _spread(scale, x, axis, block_size)
    zero = None if zero is None else _spread(values.tensor_of(zero), x, axis, block_size)
    return _rounded(ratio, zero, dtype, saturate)


@maps("DequantizeLinear", settings="scale zero")
def _dequantize(
    x: Tensor,
    scale: Setting,
    zero: Setting = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    dtype = values.dtype_of(output_dtype) if output_dtype else values.tensor_of(scale).dtype
    y = casts.cast(x, dtypes.float32)
    if zero is not None:
        y -= _spread(values.tensor_of(zero, y.dtype), x, axis, block_size)
    return casts.cast(y * _spread(values.tensor_of(scale, y.dtype), x, axis, block_size), dtype)


@maps("DynamicQuantizeLinear")
def _quantize_dynamically(x: Tensor) -> tuple[Tensor, ...]:
    low = binary.minimum(reductions.reduce_min(x), 0)
    high = binary.maximum(reductions.reduce_max(x), 0)
    scale = logic.where(high > low, (high - low) / 255, 1)
    zero = _rounded(-low / scale, None, np.dtype(np.uint8))
    return _quantize(x, scale, zero), scale, zero


def _centred(x: Tensor, zero: Setting, axis: int) -> Tensor:
    wide = casts.cast(x, dtypes.int32)
    return wide if zero is None else wide - _per_slice(zero, wide, axis)


def _per_slice(parameter: Setting, x: Tensor, axis: int) -> Tensor:
    """A parameter of more than one axis already broadcasts."""
    given = values.tensor_of(parameter, x.dtype)
    return given if values.rank_of(given) > 1 else _spread(given, x, axis)


@maps("MatMulInteger", settings="a_zero b_zero")
def _integer_product(a: Tensor, b: Tensor, a_zero: Setting = None, b_zero: Setting = None) -> Any:
    return products.product(_centred(a, a_zero, -2), _centred(b, b_zero, -1))


@maps("QLinearMatMul", settings="a_scale a_zero b_scale b_zero scale zero")
def _quantized_product(
    a: Tensor,
    a_scale: Setting,
    a_zero: Setting,
    b: Tensor,
    b_scale: Setting,
    b_zero: Setting,
    scale: Setting,
    zero: Setting,
) -> Tensor:
    if not (a.dtype.is_integer and b.dtype.is_integer):
        raise NotImplementedError("its operands must be integers")
    y = casts.cast(_integer_product(a, b, a_zero, b_zero), dtypes.float32)
    factor = _per_slice(a_scale, y, -2) * _per_slice(b_scale, y, -1) / _per_slice(scale, y, -2)
    return _rounded(y * factor, _per_slice(zero, y, -2), _numpy_dtype(zero))


@maps("ConvInteger", settings="x_zero w_zero", passes_on=convolution.convolve)
def _integer_convolution(
    x: Tensor, w: Tensor, x_zero: Setting = None, w_zero: Setting = None, **layout: Any
) -> Tensor:
    return convolution.convolve(_centred(x, x_zero, 1), _centred(w, w_zero, 0), **layout)


@maps(
    "QLinearConv",
    settings="x_scale x_zero w_scale w_zero scale zero",
    passes_on=convolution.convolve,
)
def _quantized_convolution(
    x: Tensor,
    x_scale: Setting,
    x_zero: Setting,
    w: Tensor,
    w_scale: Setting,
    w_zero: Setting,
    scale: Setting,
    zero: Setting,
    bias: Tensor | None = None,
    **layout: Any,
) -> Tensor:
    sums = _integer_convolution(x, w, x_zero, w_zero, **layout)
    y = casts.cast(sums if bias is None else sums + _per_slice(bias, sums, 1), dtypes.float32)
    factor = _per_slice(x_scale, y, 1) * _per_slice(w_scale, y, 1) / _per_slice(scale, y, 1)
    return _rounded(y * factor, _per_slice(zero, y, 1), _numpy_dtype(zero))
