"""Graphs of quantized integers, which come with the range of the floats that they stand for.

A quantized dtype is read as the plain integer of its size, and each op becomes arithmetic.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply, convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    binary,
    coordinates,
    joining,
    logic,
    matmul,
    reductions,
    shaping,
    unary,
)
from headrace._src.ops.casts import cast
from headrace._src.saving.translation import reads

_WHOLE = -1
"""The `axis` that stands for one range for the whole tensor."""


class Quantized(NamedTuple):
    levels: Tensor
    low: Tensor
    high: Tensor

    @property
    def step(self) -> Tensor:
        return (self.high - self.low) / _span(self.levels.dtype)

    def from_zero(self) -> Tensor:
        """How many steps each element is from zero. As float64, so that long sums are exact."""
        zero = _nearest(convert(0.0), self.low, self.high, self.levels.dtype)
        return cast(self.levels, dtypes.float64) - cast(zero, dtypes.float64)

    def real(self) -> Tensor:
        """The floats, on a grid that is moved so that zero is on it."""
        scaled = cast(self.from_zero(), dtypes.float32) * self.step
        return scaled + logic.where(logic.equal(self.low, self.high), self.low, 0.0)


def _span(dtype: DType) -> float:
    return float(dtype.max) - float(dtype.min)


def _round_away(x: Tensor) -> Tensor:
    return unary.sign(x) * unary.floor(abs(x) + 0.5)


def _clip(x: Tensor, low: Any, high: Any) -> Tensor:
    return binary.maximum(binary.minimum(x, high), low)


def _saturate(x: Tensor, dtype: DType) -> Tensor:
    return cast(_clip(cast(x, dtypes.float64), float(dtype.min), float(dtype.max)), dtype)


def _nearest(x: Tensor, low: Tensor, high: Tensor, dtype: DType) -> Tensor:
    """The level that is nearest to `x`, even if `dtype` cannot hold it."""
    scale = logic.where(logic.equal(low, high), 0.0, _span(dtype) / (high - low))
    return _round_away(x * scale) - (_round_away(low * scale) + -float(dtype.min))


def _quantized(x: Tensor, low: Tensor, high: Tensor, dtype: DType) -> Quantized:
    return Quantized(_saturate(_nearest(x, low, high, dtype), dtype), low, high)


def _requantized(x: Quantized, low: Tensor, high: Tensor, dtype: DType) -> Quantized:
    """Unlike `_quantized`, it leaves the grid where it is."""
    scale = logic.where(logic.equal(low, high), 0.0, _span(dtype) / (high - low))
    if x.levels.dtype is not dtypes.int32:
        raise NotImplementedError("it is implemented only for an input of qint32")
    # Counting from the middle of the range keeps the digits of levels that lie close to it.
    real = cast(x.levels, dtypes.float32) * x.step + (x.low + x.high) / 2
    levels = unary.floor((real - low) * scale + 0.5) + float(dtype.min)
    return Quantized(_saturate(levels, dtype), low, high)


def _along(bound: Tensor, x: Tensor, axis: int) -> Tensor:
    if axis == _WHOLE:
        return shaping.reshape(bound, [])
    ones = shaping.shape(x)[axis + 1 :] * 0 + 1
    return shaping.reshape(bound, joining.concat([shaping.shape(x)[axis : axis + 1], ones], 0))


def _check_mode(mode: str) -> None:
    if mode not in (modes := ["MIN_COMBINED", "MIN_FIRST", "SCALED"]):
        raise ValueError(f"mode must be one of {modes}, but is {mode!r}")


@reads("Dequantize")
def _dequantize(
    levels: Tensor, *bounds: Tensor, mode: str, narrow_range: bool, axis: int, dtype: DType
) -> Tensor:
    _check_mode(mode)
    x = Quantized(levels, *(_along(bound, levels, axis) for bound in bounds))
    first, last = float(levels.dtype.min), float(levels.dtype.max)
    floats = cast(levels, dtypes.float32)
    if mode == "MIN_FIRST":
        return cast(x.real(), dtype)
    if mode == "MIN_COMBINED":
        return cast((floats - first) * x.step + x.low, dtype)
    step = binary.maximum(x.low / (first + narrow_range), x.high / last) if first else x.high / last
    return cast(floats * step, dtype)


@reads("QuantizeV2")
def _quantize(
    x: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    T: DType,  # noqa: N803
    mode: str,
    round_mode: str,
    narrow_range: bool,
    axis: int,
    ensure_minimum_range: float,
) -> Sequence[Tensor]:
    _check_mode(mode)
    if round_mode != "HALF_AWAY_FROM_ZERO" and (mode, round_mode) != ("SCALED", "HALF_TO_EVEN"):
        raise ValueError(f"round_mode cannot be {round_mode!r} in the mode {mode}")
    least_width = binary.maximum(binary.maximum(abs(low), abs(high)), 1.0) * ensure_minimum_range
    zero = coordinates.provided(convert(0), low <= high, "min_range must not exceed max_range")
    low = binary.minimum(low, cast(zero, dtypes.float32))
    high = binary.maximum(binary.maximum(high, low + least_width), 0.0)
    if mode == "SCALED":
        first, last = float(T.min + narrow_range), float(T.max)
        by_low, by_high = (
            logic.where(end * bound > 0, end / bound, dtypes.float32.max)
            for end, bound in ((first, low), (last, high))
        )
        scale = binary.minimum(by_low, by_high)
        rounding = unary.rint if round_mode == "HALF_TO_EVEN" else _round_away
        levels = rounding(_clip(x * _along(scale, x, axis), first, last))
        return _saturate(levels, T), first / scale, last / scale
    start, end = _along(low, x, axis), _along(high, x, axis)
    if mode == "MIN_FIRST":
        return _quantized(x, start, end, T).levels, low, high
    levels = _round_away((x - start) * (_span(T) / (end - start)) + float(T.min))
    return _saturate(levels, T), low, high


@reads("RequantizationRange")
def _used_range(*inputs: Tensor) -> list[Tensor]:
    x = Quantized(*inputs).real()
    return [binary.minimum(reductions.reduce_min(x), 0.0), reductions.reduce_max(x)]


@reads("Requantize")
def _requantize(*inputs: Tensor, out_type: DType) -> Quantized:
    return _requantized(Quantized(*inputs[:3]), inputs[3], inputs[4], out_type)


@reads("QuantizeDownAndShrinkRange")
def _shrink(*inputs: Tensor, out_type: DType) -> Quantized:
    return _requantize(*inputs, *_used_range(*inputs), out_type=out_type)


def _operands(inputs: Sequence[Tensor]) -> tuple[Quantized, Quantized]:
    x, y, x_low, x_high, y_low, y_high = inputs
    return Quantized(x, x_low, x_high), Quantized(y, y_low, y_high)


def _product(multiply: Callable[..., Tensor], inputs: Sequence[Tensor], dtype: DType) -> Quantized:
    x, y = _operands(inputs)
    levels, step = _saturate(multiply(x.from_zero(), y.from_zero()), dtype), x.step * y.step
    return Quantized(levels, step * float(dtype.min), step * float(dtype.max))


def _each_rounded(x: Quantized, scale: Tensor) -> Tensor:
    return _round_away(x.real() * scale)


def _in_whole_steps(x: Quantized, scale: Tensor) -> Tensor:
    """The levels 0 and 1 are rounded, and the rest follow in line."""
    first, second = (
        _each_rounded(x._replace(levels=convert(level, x.levels.dtype)), scale) for level in (0, 1)
    )
    return first + cast(x.levels, dtypes.float32) * (second - first)


def _sum(inputs: Sequence[Tensor], dtype: DType, headroom: float, rescaled: Any) -> Quantized:
    high = functools.reduce(binary.maximum, map(abs, inputs[2:])) * headroom
    x, y = (rescaled(operand, _span(dtype) / 2 / high) for operand in _operands(inputs))
    return Quantized(_saturate(x + y, dtype), -high, high)


reads("QuantizedMul")(lambda *inputs, Toutput: _product(binary.multiply, inputs, Toutput))  # noqa: N803
reads("QuantizedAdd")(lambda *inputs, Toutput: _sum(inputs, Toutput, 2**14, _in_whole_steps))  # noqa: N803
reads("QuantizedBiasAdd")(lambda *inputs, out_type: _sum(inputs, out_type, 2**17, _each_rounded))
reads("QuantizedReshape")(lambda x, shape, low, high: [shaping.reshape(x, shape), low, high])


@reads("QuantizedMatMul")
def _matmul(*inputs: Tensor, Toutput: DType, transpose_a: bool, transpose_b: bool) -> Quantized:  # noqa: N803
    multiply = partial(matmul.matmul, transpose_a=transpose_a, transpose_b=transpose_b)
    return _product(multiply, inputs, Toutput)


@reads("QuantizedConv2D")
def _convolution(*inputs: Tensor, out_type: DType, **attrs: Any) -> Quantized:
    return _product(partial(apply, "Conv2D", **attrs), inputs, out_type)


def _pool(op_type: str, x: Tensor, low: Tensor, high: Tensor, **attrs: Any) -> Quantized:
    pooled = apply(op_type, cast(x, dtypes.float32), **attrs)
    # A mean is rounded toward zero, so one that is whole must not come out just short.
    return Quantized(cast(pooled * (1 + 2.0**-20), x.dtype), low, high)


reads("QuantizedMaxPool")(partial(_pool, "MaxPool"))
reads("QuantizedAvgPool")(partial(_pool, "AvgPool"))


def _relu(limit: Any, x: Tensor, low: Tensor, high: Tensor, *, out_type: DType) -> Quantized:
    least = _nearest(convert(0.0), low, high, x.dtype)
    most = float(x.dtype.max) if limit is None else _nearest(convert(limit), low, high, x.dtype)
    return Quantized(_saturate(_clip(cast(x, dtypes.float32), least, most), out_type), low, high)


reads("QuantizedRelu")(partial(_relu, None))
reads("QuantizedRelu6")(partial(_relu, 6.0))
reads("QuantizedReluX")(lambda x, limit, *ends, out_type: _relu(limit, x, *ends, out_type=out_type))


@reads("QuantizedConcat")
def _concat(axis: Tensor, *lists: list[Tensor]) -> Quantized:
    parts = [Quantized(*part) for part in zip(*lists, strict=True)]
    dtype = parts[0].levels.dtype
    low = functools.reduce(binary.minimum, [part.low for part in parts], convert(0.0))
    high = functools.reduce(binary.maximum, [part.high for part in parts])
    if not dtype.is_unsigned:
        high = binary.maximum(abs(low), abs(high))
        low = -high
    levels = [_quantized(part.real(), low, high, dtype).levels for part in parts]
    return Quantized(joining.concat(levels, axis), low, high)


@reads("QuantizedResizeBilinear")
def _resize(x: Tensor, size: Tensor, low: Tensor, high: Tensor, **attrs: Any) -> Quantized:
    resized = apply("ResizeBilinear", cast(x, dtypes.float32), size, **attrs)
    return Quantized(cast(resized, x.dtype), low, high)
