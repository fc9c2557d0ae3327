"""Running sums and products along an axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts


def _infer(x: Spec, axis: Spec, exclusive: bool, reverse: bool) -> Spec:
    shapes.with_rank(axis.shape, 0, "the axis")
    if axis.constant is not None and x.rank is not None:
        shapes.normalize_axis(axis.constant, x.rank)
    return Spec(x.dtype, x.shape)


def define_scan(
    op_type: str, ufunc: np.ufunc, gradient: Any, accepts: frozenset[DType] = dtypes.NUMBERS
) -> Callable[..., Tensor]:
    """Defines the running total by `ufunc`, and returns its function."""

    def kernel(x: np.ndarray, axis: np.ndarray, exclusive: bool, reverse: bool) -> np.ndarray:
        result = np.full(x.shape, ufunc.identity, x.dtype)
        terms, totals = (np.moveaxis(a, int(axis), 0)[:: -1 if reverse else 1] for a in (x, result))
        if exclusive:
            terms, totals = terms[:-1], totals[1:]
        ufunc.accumulate(terms, 0, x.dtype, totals)
        return result

    definition = define(
        OpDef(
            op_type,
            "x: T, axis: static index",
            _infer,
            kernel,
            gradient,
            attrs={"exclusive": False, "reverse": False},
            accepts=accepts,
            compiles=False,
        )
    )

    def function(
        x: Any,
        axis: Any = 0,
        exclusive: bool = False,
        reverse: bool = False,
        name: str | None = None,
    ) -> Tensor:
        return apply(definition, x, axis, name=name, exclusive=exclusive, reverse=reverse)

    function.__doc__ = f"{op_type} along `axis`. With `exclusive`, each leaves its own element out."
    return function


def _cumsum_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [cumsum(grad, op.inputs[1], op.attrs["exclusive"], not op.attrs["reverse"]), None]


def _recurrence(factors: np.ndarray, terms: np.ndarray, axis: np.ndarray, reverse: bool) -> Any:
    """y[0] = 0, and y[i + 1] = terms[i] + factors[i] * y[i]."""
    result = np.zeros(terms.shape, terms.dtype)
    a, b, y = (
        np.moveaxis(x, int(axis), 0)[:: -1 if reverse else 1] for x in (factors, terms, result)
    )
    y[1:2] = b[:1]  # Not multiplied out, since a factor may be infinite.
    for i in range(1, len(y) - 1):
        y[i + 1] = b[i] + a[i] * y[i]
    return result


def _recurrence_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    factors, _, axis = op.inputs
    for_terms = apply(RECURRENCE, casts.conj(factors), grad, axis, reverse=not op.attrs["reverse"])
    return [for_terms * casts.conj(op.outputs[0]), for_terms, None]


RECURRENCE = define(
    OpDef(
        "LinearRecurrence",
        "factors: T, terms: T, axis: static index",
        lambda a, b, axis, reverse: Spec(a.dtype, shapes.merge(a.shape, b.shape)),
        _recurrence,
        _recurrence_gradient,
        compiles=False,
    )
)


def _cumprod_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    """It never divides, so every order is right however many zeros there are."""
    x, axis = casts.conj(op.inputs[0]), op.inputs[1]
    exclusive, reverse = op.attrs["exclusive"], op.attrs["reverse"]
    later = apply(RECURRENCE, x, grad if exclusive else grad * x, axis, reverse=not reverse)
    return [cumprod(x, axis, True, reverse) * (later if exclusive else later + grad), None]


cumsum: Callable[..., Tensor] = define_scan("Cumsum", np.add, _cumsum_gradient)
cumprod: Callable[..., Tensor] = define_scan("Cumprod", np.multiply, _cumprod_gradient)
