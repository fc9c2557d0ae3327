"""`switch` and `merge`, TF1's own parts for a conditional.

No tensor is dead here. Each side of a switch checks that it is the one taken, and `merge` copies
its inputs' ops without those checks, computes them all, and chooses.
"""

from __future__ import annotations

import functools
import operator
from typing import Any, NamedTuple

from headrace._src.frontend import control_flow
from headrace._src.graph.building import convert, graph_of, op_scope
from headrace._src.graph.operation import Operation, needed_by
from headrace._src.graph.registry import Effect
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import assertions, sources


class _Twin(NamedTuple):
    """The unchecked copy of an op that follows a switch."""

    op: Operation
    is_taken: Tensor


def _twins(graph: Any) -> dict[Operation, _Twin]:
    """The graph keeps them, so that two merges of one branch see the same random numbers."""
    return vars(graph).setdefault("_switched_twins", {})


def _checked(value: Tensor, is_taken: Tensor, problem: str) -> Tensor:
    """`value`, which it is an error to compute unless `is_taken`."""
    graph = graph_of(value)
    with graph.control_dependencies([assertions.require(is_taken, [problem])]):
        checked = sources.identity(value)
    plain, conditions = _unchecked(value)
    own, outer = _unchecked(is_taken)
    _twins(graph)[checked.op] = _Twin(sources.identity(plain).op, _all([own, *conditions, *outer]))
    return checked


def _all(conditions: list[Tensor]) -> Tensor:
    return functools.reduce(operator.and_, dict.fromkeys(conditions))


def _unchecked(value: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The twin of a tensor and when it is taken, or else the tensor and no condition."""
    twins = _twins(value.graph)

    def twin_of(x: Tensor) -> Tensor:
        return twins[x.op].op.outputs[x.value_index] if x.op in twins else x

    stops = {x for op in twins for x in op.outputs}
    for op in needed_by([value], [], stops):
        before = [x for x in (*(x.op for x in op.inputs), *op.control_inputs) if x in twins]
        if op in twins or not before:
            continue
        if op.definition.effect in (Effect.WRITES, Effect.EXTERNAL) and op.type != "Assert":
            raise NotImplementedError(
                f"All of a merge's inputs are computed, so {op.name!r}, which has an effect, "
                "cannot lie between it and a switch. Use tf.cond."
            )
        graph, specs = op.graph, [x.spec for x in op.outputs]
        with graph.control_dependencies(
            [twins[x].op if x in twins else x for x in op.control_inputs]
        ):
            inputs = list(map(twin_of, op.inputs))
            copy = graph.add_op(graph.unique_name(op.name), op.definition, inputs, op.attrs, specs)
        copy.gradient_name = op.gradient_name
        twins[op] = _Twin(copy, _all([twins[x].is_taken for x in before]))
    return twin_of(value), [twins[value.op].is_taken] if value.op in twins else []


def switch(data: Any, pred: Any, dtype: Any = None, name: str | None = None) -> list[Tensor]:
    """`data` for when `pred` is false, and for when it is true."""
    with op_scope(name, "Switch", data, pred):
        data, pred = convert(data, dtype), control_flow.truth(pred, "pred")
        problem = "This side of a switch was not taken. Only a merge can use it."
        return [_checked(data, is_taken, problem) for is_taken in (~pred, pred)]


def merge(inputs: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The first input whose switches were all taken, and its position."""
    with op_scope(name, "Merge", inputs):
        pairs = [_unchecked(convert(x)) for x in inputs]
        taken = [_all(conditions or [convert(True)]) for _, conditions in pairs]
        branches = [lambda x=x, n=n: (x, convert(n)) for n, (x, _) in enumerate(pairs)]
        chosen = control_flow.case(list(zip(taken, branches, strict=True)), branches[-1])
        any_taken = functools.reduce(operator.or_, taken)
        value, index = (_checked(x, any_taken, "No input of a merge was taken.") for x in chosen)
        return value, index
