"""The many spellings of pooling, over the 2-D and 3-D ops."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from headrace._src.core import dtypes
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import arguments, binary, shaping, windowing
from headrace._src.ops.pooling import MAX_POOL_WITH_ARGMAX, POOLS


def _pool(
    kind: str, x: Any, ksize: Any, strides: Any, padding: Any, data_format: str, name: str
) -> Tensor:
    rank = len(data_format) - 2
    attrs = {
        "ksize": windowing.per_axis("ksize", ksize, data_format),
        "strides": windowing.per_axis("strides", strides, data_format),
        "data_format": data_format,
        **windowing.padding_attrs(padding),
    }
    op_type = POOLS[kind, max(rank, 2)]
    if "explicit_paddings" in attrs and "explicit_paddings" not in op_type.attrs:
        raise ValueError(f"{op_type.name} takes padding 'SAME' or 'VALID', but got {padding}.")
    if rank > 1:
        return apply(op_type, x, name=name, **attrs)
    with op_scope(name, op_type.name, x) as scope:
        height = data_format.index("W")
        rows = shaping.expand_dims(x, height)
        pooled = apply(op_type, rows, name=scope, **windowing.with_unit_height(attrs))
        return shaping.squeeze(pooled, [height])


def _format_of(x: Tensor, data_format: str | None) -> str:
    rank = x.ndim if data_format is None else len(data_format)
    if rank is None:
        raise ValueError(f"Cannot pool {x.name!r}: its rank is unknown, and so is data_format.")
    return windowing.data_format_for(rank - 2, data_format)


def _pooling(kind: str, default_format: str | None, default_name: str) -> Callable[..., Tensor]:
    """The function for one rank, or with no `default_format`, for any."""

    def function(
        input: Any,
        ksize: Any,
        strides: Any,
        padding: Any,
        data_format: str | None = default_format,
        name: str | None = None,
    ) -> Tensor:
        with op_scope(name, default_name, input) as scope:
            x = convert(input, name="input")
            if default_format is None:
                layout = _format_of(x, data_format)
            else:
                layout = windowing.format_like(len(default_format) - 2, data_format)
            return _pool(kind, x, ksize, strides, padding, layout, scope)

    summary = "greatest item" if kind == "MAX" else "mean"
    function.__doc__ = f"The {summary} of each window. Padding does not count."
    return function


max_pool = _pooling("MAX", None, "MaxPool")
max_pool1d = _pooling("MAX", "NWC", "MaxPool1d")
max_pool2d = _pooling("MAX", "NHWC", "MaxPool2d")
max_pool3d = _pooling("MAX", "NDHWC", "MaxPool3D")
avg_pool = _pooling("AVG", None, "AvgPool")
avg_pool1d = _pooling("AVG", "NWC", "AvgPool1D")
avg_pool2d = _pooling("AVG", "NHWC", "AvgPool2D")
avg_pool3d = _pooling("AVG", "NDHWC", "AvgPool3D")


def _pooling_v1(pool2d: Callable[..., Tensor], default_name: str) -> Callable[..., Tensor]:
    def function(
        value: Any,
        ksize: Any,
        strides: Any,
        padding: Any,
        data_format: str = "NHWC",
        name: str | None = None,
        input: Any = None,
    ) -> Tensor:
        x = arguments.either("input", input, "value", value)
        return pool2d(x, ksize, strides, padding, data_format, name or default_name)

    function.__doc__ = pool2d.__doc__
    return function


max_pool_v1 = _pooling_v1(max_pool2d, "MaxPool")
avg_pool_v1 = _pooling_v1(avg_pool2d, "AvgPool")


class MaxPoolWithArgmax(NamedTuple):
    output: Tensor
    argmax: Tensor


def max_pool_with_argmax(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    output_dtype: Any = dtypes.int64,
    include_batch_in_index: bool = False,
    name: str | None = None,
) -> MaxPoolWithArgmax:
    """Each window's greatest item, and where it is in the flattened image, or batch."""
    if data_format != "NHWC" or padding not in ("SAME", "VALID"):
        raise ValueError(
            f"max_pool_with_argmax needs 'NHWC', and 'SAME' or 'VALID', but got {data_format!r} "
            f"and {padding!r}."
        )
    outputs = apply(
        MAX_POOL_WITH_ARGMAX,
        input,
        name=name,
        ksize=windowing.per_axis("ksize", ksize, data_format),
        strides=windowing.per_axis("strides", strides, data_format),
        padding=padding,
        Targmax=arguments.index_dtype(output_dtype),
        include_batch_in_index=include_batch_in_index,
    )
    return MaxPoolWithArgmax(*outputs)


def max_pool_with_argmax_v1(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    Targmax: Any = None,  # noqa: N803
    name: str | None = None,
    output_dtype: Any = None,
    include_batch_in_index: bool = False,
) -> MaxPoolWithArgmax:
    dtype = arguments.either("output_dtype", output_dtype, "Targmax", Targmax) or dtypes.int64
    return max_pool_with_argmax(
        input, ksize, strides, padding, data_format, dtype, include_batch_in_index, name
    )


def pool(
    input: Any,
    window_shape: Any,
    pooling_type: str,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The "MAX" or the "AVG" of each window, over as many axes as `window_shape` has."""
    if pooling_type not in ("MAX", "AVG"):
        raise ValueError(f"pooling_type must be 'MAX' or 'AVG', but is {pooling_type!r}.")
    layout = windowing.format_like(len(window_shape), data_format)
    name = name or f"{pooling_type.lower()}_pool"
    gaps = windowing.per_axis("dilations", dilations, layout)
    if set(gaps) == {1}:
        return _pool(pooling_type, input, window_shape, strides, padding, layout, name)
    if padding != "VALID" or set(windowing.per_axis("strides", strides, layout)) != {1}:
        raise ValueError(f"Dilated pooling needs 'VALID' and stride 1, not {padding!r}, {strides}.")
    sizes = windowing.per_axis("window_shape", window_shape, layout)
    windowing.check_steps("dilations", gaps, len(layout), [0])
    with op_scope(name, name, input):
        x = convert(input, name="input")
        for axis in reversed(windowing.spatial_axes(layout)):
            x = _dilated_pool(pooling_type, x, axis, sizes[axis], gaps[axis])
        return x


def _dilated_pool(kind: str, x: Tensor, axis: int, size: int, gap: int) -> Tensor:
    reach = (size - 1) * gap
    shifts = [slice(start, start - reach or None) for start in range(0, reach + 1, gap)]
    taps = [x[(*[slice(None)] * axis, shift)] for shift in shifts]
    return functools.reduce(binary.maximum, taps) if kind == "MAX" else binary.add_n(taps) / size


def pool_v1(
    input: Any,
    window_shape: Any,
    pooling_type: str,
    padding: Any,
    dilation_rate: Any = None,
    strides: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    dilations = arguments.either("dilations", dilations, "dilation_rate", dilation_rate)
    return pool(input, window_shape, pooling_type, strides, padding, data_format, dilations, name)
