"""The nodes that run functions. A call is inlined, so its shapes and constants are known inside."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from headrace._src.autodiff.sweep import backpropagate
from headrace._src.core import dtypes
from headrace._src.graph.building import convert
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, lists, logic, sources
from headrace._src.ops.imported import predicates
from headrace._src.saving.importing import control

Made = tuple[list[Tensor], list[Operation]]
"""Outputs, and the ops that must run with them."""
Inline = Callable[[Any, Sequence[Tensor]], Made]
"""(a NameAttrList, arguments) to what that function makes in the default graph."""
Attrs = Mapping[str, Any]


def _call(inline: Inline, inputs: list[Tensor], attrs: Attrs) -> Made:
    return inline(attrs["f"].func, inputs)


def as_body(inline: Inline, function: Any, arguments: Sequence[Tensor]) -> list[Tensor]:
    results, effects = inline(function, arguments)
    graph: Any = get_default_graph()
    graph.effects += filter(None, map(graph._awaited, effects))
    return results


def _branch(inline: Inline, index: Tensor, functions: Sequence[Any], inputs: list[Tensor]) -> Made:
    branches = [partial(as_body, inline, function, inputs) for function in functions]
    op, outputs = control.make_case(index, branches, "Case")
    return outputs, [op]


def _if(inline: Inline, inputs: list[Tensor], attrs: Attrs) -> Made:
    index = casts.cast(~predicates.to_bool(inputs[0]), dtypes.int32)
    return _branch(
        inline, index, [attrs["then_branch"].func, attrs["else_branch"].func], inputs[1:]
    )


def _case(inline: Inline, inputs: list[Tensor], attrs: Attrs) -> Made:
    return _branch(inline, inputs[0], attrs["branches"].list.func, inputs[1:])


def _while(inline: Inline, inputs: list[Tensor], attrs: Attrs) -> Made:
    def condition(arguments: list[Tensor], counter: Tensor) -> list[Tensor]:
        return [predicates.to_bool(x) for x in as_body(inline, attrs["cond"].func, arguments)]

    def body(arguments: list[Tensor], counter: Tensor) -> list[Tensor]:
        return as_body(inline, attrs["body"].func, arguments)

    op, outputs = control.make_loop(inputs, condition, body, "While")
    return outputs, [op]


def _for(inline: Inline, inputs: list[Tensor], attrs: Attrs) -> Made:
    start, limit, delta, *initial = inputs

    def condition(arguments: list[Tensor], counter: Tensor) -> list[Tensor]:
        index = start + counter * delta
        return [logic.where(delta > 0, index < limit, index > limit)]

    def body(arguments: list[Tensor], counter: Tensor) -> list[Tensor]:
        return as_body(inline, attrs["body"].func, [start + counter * delta, *arguments])

    op, outputs = control.make_loop(initial, condition, body, "While")
    return outputs, [op]


def _symbolic_gradient(inline: Inline, inputs: list[Tensor], attrs: Attrs) -> Made:
    count = len(attrs["Tout"].list.type)
    origins = [x if x.is_handle else sources.identity(x) for x in inputs[:count]]
    results, _ = inline(attrs["f"].func, origins)
    grads = backpropagate(list(zip(results, inputs[count:], strict=True)), origins)
    pairs = zip(origins, grads, strict=True)
    return [lists.zeros_like(x) if grad is None else convert(grad) for x, grad in pairs], []


CALLS: dict[str, Callable[[Inline, list[Tensor], Attrs], Made]] = {
    "PartitionedCall": _call,
    "StatefulPartitionedCall": _call,
    "BatchFunction": _call,  # Each request is a batch of its own.
    "If": _if,
    "StatelessIf": _if,
    "Case": _case,
    "StatelessCase": _case,
    "While": _while,
    "StatelessWhile": _while,
    "For": _for,
    "SymbolicGradient": _symbolic_gradient,
}
