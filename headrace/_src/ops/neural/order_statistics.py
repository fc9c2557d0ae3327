"""The element of a given rank in each row."""

from __future__ import annotations

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import arguments, casts, logic, reductions, shaping


def _infer_nth(x: Spec, n: Spec, reverse: bool) -> Spec:
    place, dims = arguments.count_of(n, "n"), shapes.with_rank_at_least(x.shape, 1)
    if dims and dims[-1] is not None and place is not None and place >= dims[-1]:
        raise ValueError(f"n is {place}, but each row has only {dims[-1]} elements")
    return Spec(x.dtype, dims and dims[:-1])


def _nth(x: np.ndarray, n: np.ndarray, reverse: bool) -> np.ndarray:
    place = -1 - n.item() if reverse else n.item()
    return np.partition(x, place)[..., place]


def _nth_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    """Equal elements share the gradient."""
    is_chosen = logic.equal(op.inputs[0], shaping.expand_dims(op.outputs[0], -1))
    chosen = casts.cast(is_chosen, grad.dtype)
    return [chosen * shaping.expand_dims(grad / reductions.reduce_sum(chosen, -1), -1), None]


define(
    OpDef(
        "NthElement",
        "input: T, n: static int32",
        _infer_nth,
        _nth,
        _nth_gradient,
        {"reverse": False},
        dtypes.REALS,
        compiles=False,
    )
)
