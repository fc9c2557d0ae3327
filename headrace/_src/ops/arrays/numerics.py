"""Small numerical ops and functions that belong to no larger family."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply, convert, convert_all, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect, OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import families, filling, logic, reductions, scans, shaping, unary

_next_after = families.binary(
    "NextAfter",
    np.nextafter,
    lambda g, x, y, z: (g, filling.zeros_like(g)),
    dtypes.FLOATS - dtypes.HALVES,
    arguments=("x1", "x2"),
    compiles=False,
)


def nextafter(x1: Any, x2: Any, name: str | None = None) -> Tensor:
    """The next number after `x1`, in the direction of `x2`, that their dtype holds."""
    return _next_after(x1, x2, name)


APPROXIMATE_EQUAL = define(
    OpDef(
        "ApproximateEqual",
        "x: T, y: T",
        lambda x, y, tolerance: Spec(dtypes.bool_, shapes.merge(x.shape, y.shape)),
        lambda x, y, tolerance: np.abs(x - y) < float(np.float32(tolerance)),
        no_gradient,
        attrs={"tolerance": 1e-5},
        accepts=dtypes.FLOATS - dtypes.HALVES,
    )
)
population_count = families.unary(
    "PopulationCount",
    lambda x: np.bitwise_count(x.view(f"u{x.dtype.itemsize}")),
    None,
    dtypes.INTEGERS,
    dtypes.uint8,
    compiles=False,
)


def _logsumexp_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    """The sum of `grad[j] * exp(x[i] - y[j])` over later j: in logarithms, a sign at a time."""
    (x, axis), y = op.inputs, op.outputs[0]
    exclusive, reverse = op.attrs["exclusive"], op.attrs["reverse"]

    def of_positive(part: Tensor) -> Tensor:
        counts = (part > 0) & (y > x.dtype.min)
        logs = logic.where(counts, unary.log(logic.where(counts, part, 1)) - y, x.dtype.min)
        return unary.exp(x + cumulative_logsumexp(logs, axis, exclusive, not reverse))

    return [of_positive(grad) - of_positive(-grad), None]


cumulative_logsumexp: Callable[..., Tensor] = scans.define_scan(
    "CumulativeLogsumexp", np.logaddexp, _logsumexp_gradient, dtypes.FLOATS
)


def polyval(coeffs: Any, x: Any, name: str | None = None) -> Tensor:
    """The polynomial with the list `coeffs`, highest power first, at `x`."""
    if not isinstance(coeffs, list):
        raise ValueError(f"coeffs must be a list, but is a {type(coeffs).__name__}.")
    with op_scope(name, "polyval", x, coeffs):
        x, *coeffs = convert_all(x, *coeffs)
        if len(coeffs) < 2:
            return sum(coeffs, filling.zeros_like(x))
        total = coeffs[0]
        for coefficient in coeffs[1:]:
            total = total * x + coefficient
        return total


def _monotony(default_name: str, compare: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def function(x: Any, name: str | None = None) -> Tensor:
        with op_scope(name, default_name, x):
            flat = shaping.reshape(convert(x, name="x"), [-1])
            return reductions.reduce_all(compare(flat[:-1], flat[1:]))

    function.__doc__ = f"Whether `x`, flattened, {default_name.replace('_', ' ')}."
    return function


is_non_decreasing = _monotony("is_non_decreasing", logic.less_equal)
is_strictly_increasing = _monotony("is_strictly_increasing", logic.less)


def is_numeric_tensor(tensor: Any) -> bool:
    """Whether it is a tensor of numbers."""
    return isinstance(tensor, Tensor) and tensor.dtype in dtypes.NUMBERS


TIMESTAMP = define(
    OpDef(
        "Timestamp",
        "",
        lambda: Spec(dtypes.float64, ()),
        time.time,
        no_gradient,
        effect=Effect.EXTERNAL,
        compiles=False,
    )
)


def timestamp(name: str | None = None) -> Tensor:
    """The seconds since the Unix epoch, when the op runs."""
    return apply(TIMESTAMP, name=name)
