"""The public functions for quantized integers. Their arithmetic is in translations/quantized.py."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import convert
from headrace._src.saving import raw_ops, translation

_WHOLE = -1


def _run(op_type: str, **arguments: Any) -> Any:
    translation.load_all()
    return raw_ops.function(op_type)(**arguments)


def _check_quantized(what: str, dtype: dtypes.DType) -> None:
    if not dtype.is_integer:
        raise TypeError(f"{what} must be a quantized dtype, but is {dtype.name}.")


def _axis_of(x: Any, axis: int | None) -> int:
    if axis is None or axis >= 0:
        return _WHOLE if axis is None else axis
    if (rank := convert(x).spec.rank) is None:
        raise ValueError("A negative axis needs an input of known rank.")
    return shapes.normalize_axis(axis, rank)


def quantize(
    input: Any,
    min_range: Any,
    max_range: Any,
    T: Any,  # noqa: N803
    mode: str = "MIN_COMBINED",
    round_mode: str = "HALF_AWAY_FROM_ZERO",
    name: str | None = None,
    narrow_range: bool = False,
    axis: int | None = None,
    ensure_minimum_range: float = 0.01,
) -> Any:
    """`input` as integers of the dtype `T`, and the two ends of the range that they cover."""
    _check_quantized("T", dtypes.as_dtype(T))
    return _run("QuantizeV2", **locals() | {"axis": _axis_of(input, axis)})


def quantize_v2(
    input: Any,
    min_range: Any,
    max_range: Any,
    T: Any,  # noqa: N803
    mode: str = "MIN_COMBINED",
    name: str | None = None,
    round_mode: str = "HALF_AWAY_FROM_ZERO",
    narrow_range: bool = False,
    axis: int | None = None,
    ensure_minimum_range: float = 0.01,
) -> Any:
    """`quantize`, with its parameters in an older order."""
    return quantize(**locals())


def dequantize(
    input: Any,
    min_range: Any,
    max_range: Any,
    mode: str = "MIN_COMBINED",
    name: str | None = None,
    axis: int | None = None,
    narrow_range: bool = False,
    dtype: Any = dtypes.float32,
) -> Any:
    """The floats that the integers of `input` stand for."""
    _check_quantized("The input's dtype", (input := convert(input)).dtype)
    return _run("Dequantize", **locals() | {"axis": _axis_of(input, axis)})


def quantized_concat(
    concat_dim: Any, values: Any, input_mins: Any, input_maxes: Any, name: str | None = None
) -> Any:
    """Quantized tensors joined, in one range that covers them all, and the ends of that range."""
    return _run("QuantizedConcat", **locals())


def _pool(op_type: str, result: str) -> Callable[..., Any]:
    def function(
        input: Any,
        min_input: Any,
        max_input: Any,
        ksize: Any,
        strides: Any,
        padding: str,
        name: str | None = None,
    ) -> Any:
        window = {"ksize": ksize, "strides": strides, "padding": padding}
        return _run(
            op_type, input=input, min_input=min_input, max_input=max_input, name=name, **window
        )

    function.__doc__ = f"The {result} of each window, and the unchanged range."
    return function


quantized_avg_pool = _pool("QuantizedAvgPool", "mean, rounded toward zero,")
quantized_max_pool = _pool("QuantizedMaxPool", "maximum")


def quantized_conv2d(
    input: Any,
    filter: Any,
    min_input: Any,
    max_input: Any,
    min_filter: Any,
    max_filter: Any,
    strides: Any,
    padding: str,
    out_type: Any = dtypes.int32,
    dilations: Any = [1, 1, 1, 1],  # noqa: B006
    name: str | None = None,
) -> Any:
    """The convolution of two quantized tensors, and the range that its integers cover."""
    return _run("QuantizedConv2D", **locals())


def quantized_relu_x(
    features: Any,
    max_value: Any,
    min_features: Any,
    max_features: Any,
    out_type: Any = dtypes.uint8,
    name: str | None = None,
) -> Any:
    """`features` clipped to the levels from zero to `max_value`, and the unchanged range."""
    return _run("QuantizedReluX", **locals())
