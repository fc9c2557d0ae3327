"""Counting values in bins of equal width."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply, convert, convert_all, op_scope
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import arguments, binary, casts, filling, unary


def _infer(values: Spec, value_range: Spec, nbins: Spec, dtype: DType) -> Spec:
    shapes.merge(value_range.shape, (2,), "the shapes of value_range and of a pair")
    if (count := arguments.count_of(nbins, "nbins")) == 0:
        raise ValueError("nbins must be positive, but is 0")
    return Spec(arguments.index_dtype(dtype), (count,))


def _histogram(values: Array, value_range: Array, nbins: np.ndarray, dtype: DType) -> Array:
    count, (low, high) = nbins.item(), (value_range.astype(np.float64)[at] for at in range(2))
    primitives.require(low < high, "value_range must rise, but is {}".format, value_range)
    primitives.require(values == values, lambda: "the values must not hold NaN")
    places = (values.astype(np.float64).reshape(values.size) - low) / ((high - low) / count)
    bins = np.clip(places, 0, count - 1).astype(np.int32)
    ones = np.broadcast_to(np.ones((), dtype.numpy), bins.shape)
    return primitives.scatter("add", filling.zeros_array((count,), dtype.numpy), bins, ones)


HISTOGRAM = define(
    OpDef(
        "HistogramFixedWidth",
        "values: T, value_range: T, nbins: static int32",
        _infer,
        _histogram,
        no_gradient,
        attrs={"dtype": dtypes.int32},
        accepts=dtypes.INDICES | dtypes.FLOATS - dtypes.HALVES,
    )
)


def histogram_fixed_width(
    values: Any,
    value_range: Any,
    nbins: Any = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """How many values each bin of the range has. Those outside it count in the nearest bin."""
    name, dtype = name or "histogram_fixed_width", dtypes.as_dtype(dtype)
    return apply(HISTOGRAM, values, value_range, nbins, name=name, dtype=dtype)


def histogram_fixed_width_bins(
    values: Any,
    value_range: Any,
    nbins: Any = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """The bin of `histogram_fixed_width` that each value falls in."""
    with op_scope(name, "histogram_fixed_width_bins", values, value_range, nbins):
        values, limits = convert_all(values, value_range, names=("values", "value_range"))
        nbins = convert(nbins, dtypes.int32, "nbins")
        _infer(values.spec, limits.spec, nbins.spec, dtypes.int32)
        if limits.spec.constant is not None and limits.spec.constant[0] >= limits.spec.constant[1]:
            raise ValueError(f"value_range must rise, but is {limits.spec.constant}.")
        fractions = (values - limits[0]) / (limits[1] - limits[0])
        count = casts.cast(nbins, fractions.dtype)
        bins = binary.maximum(binary.minimum(unary.floor(count * fractions), count - 1), 0)
        return casts.cast(bins, dtype)
