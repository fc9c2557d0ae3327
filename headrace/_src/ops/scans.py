"""Running sums and products along an axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, casts, logic


def _infer(x: Spec, axis: Spec, exclusive: bool, reverse: bool) -> Spec:
    shapes.with_rank(axis.shape, 0, "the axis")
    if axis.constant is not None and x.rank is not None:
        shapes.normalize_axis(axis.constant, x.rank)
    return Spec(x.dtype, x.shape)


def _scan(op_type: str, ufunc: np.ufunc, gradient: Callable[..., Any]) -> Callable[..., Tensor]:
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
            accepts=dtypes.NUMBERS,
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


def _sum_backward(op: Operation, terms: Tensor) -> Tensor:
    """For each input element, the sum of `terms` over the results that it goes into."""
    return cumsum(terms, op.inputs[1], op.attrs["exclusive"], not op.attrs["reverse"])


def _cumprod_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    """A zero cannot be divided out of the results, so the first one is left out of them instead.

    Later zeros get no gradient. That is exact, but their second derivatives are lost.
    """
    x, axis = casts.conj(op.inputs[0]), op.inputs[1]
    is_zero = logic.equal(x, 0)
    zeros_before = cumsum(casts.cast(is_zero, dtypes.int32), axis, True, op.attrs["reverse"])
    is_first_zero = is_zero & logic.equal(zeros_before, 0)
    without_zero = cumprod(logic.where(is_first_zero, 1, x), axis, **op.attrs)
    elsewhere = binary.divide_no_nan(_sum_backward(op, grad * casts.conj(op.outputs[0])), x)
    return [logic.where(is_first_zero, _sum_backward(op, grad * without_zero), elsewhere), None]


cumsum: Callable[..., Tensor] = _scan(
    "Cumsum", np.add, lambda op, grad: [_sum_backward(op, grad), None]
)
cumprod: Callable[..., Tensor] = _scan("Cumprod", np.multiply, _cumprod_gradient)
