"""Constructors for ops that differ only in a formula."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor


def unary(
    op_type: str,
    kernel: Callable[..., Any],
    gradient: Callable[[Tensor, Tensor, Tensor], Tensor] | None,
    accepts: frozenset[DType] = dtypes.INEXACT,
) -> Callable[..., Tensor]:
    """Defines an elementwise op and returns its function. `gradient` takes (grad, x, y)."""
    definition = define(
        OpDef(
            op_type,
            "x: T",
            lambda x: Spec(x.dtype, x.shape),
            kernel,
            (lambda op, g: gradient(g, op.inputs[0], op.outputs[0])) if gradient else no_gradient,
            accepts=accepts,
        )
    )

    def function(x: Any, name: str | None = None) -> Tensor:
        return apply(definition, x, name=name)

    return function
