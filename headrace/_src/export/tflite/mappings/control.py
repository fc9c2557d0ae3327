"""Loops and branches, as subgraphs. They capture nothing, so all that they use is passed in."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from headrace._src.export.tflite import schema
from headrace._src.export.tflite.building import OPS, Builder, result_of, type_of
from headrace._src.export.tflite.model import Operator, Subgraph, Value, constant
from headrace._src.graph.function_graph import Body
from headrace._src.graph.operation import Operation


def _passes_plain_tensors(op: Operation) -> bool:
    return all(type_of(x.dtype) in schema.TYPE_CODES for x in (*op.inputs, *op.outputs))


def _enter(
    name: str, values: Sequence[Value], passed: Sequence[int]
) -> tuple[Builder, list[Value]]:
    """A new subgraph with an input for each of `passed`, and `values` as it sees them."""
    inside = list(values)
    for at in passed:
        inside[at] = Value(values[at].dtype, values[at].shape)
    return Builder(name, (inside[at] for at in passed)), inside


def _results(out: Builder, body: Body, values: Sequence[Value]) -> list[Value]:
    return out.write({x: values[at] for at, x in body.parameters.items()}, body.results)


@OPS.row("While", when=_passes_plain_tensors)
def _while(out: Builder, op: Operation, *inputs: Value, bodies: Any, **_: Any) -> list[Value]:
    count = len(op.outputs)
    captured = [at for at in range(count, len(inputs)) if not inputs[at].is_constant]
    margins = [_margin(x) for x in inputs[:count]]
    carried = [
        _resized(result_of(x), margin) for x, margin in zip(op.outputs, margins, strict=True)
    ]

    def enter(name: str) -> tuple[Builder, list[Value]]:
        inner, values = _enter(name, [*carried, *inputs[count:]], [*range(count), *captured])
        return inner, [*map(partial(_trimmed, inner), values, margins), *values[count:]]

    inner, values = enter(f"{op.name}/condition")
    condition = inner.finish(_results(inner, bodies[0], values))
    inner, values = enter(f"{op.name}/body")
    results = map(partial(_padded, inner), _results(inner, bodies[1], values), margins)
    body = inner.finish(results, (values[at] for at in captured))

    operands = [*map(partial(_padded, out), inputs, margins), *(inputs[at] for at in captured)]
    unused = [Value(inputs[at].dtype, inputs[at].shape) for at in captured]
    options = {"cond_subgraph_index": condition, "body_subgraph_index": body}
    out.subgraph.operators.append(Operator("WHILE", operands, [*carried, *unused], options))
    return list(map(partial(_trimmed, out), carried, margins))


def _margin(initial: Value) -> list[int]:
    """LiteRT cannot carry an empty tensor round a loop, so one that starts so is padded."""
    return [int(dim == 0) for dim in initial.shape or ()]


def _resized(x: Value, change: Sequence[int]) -> Value:
    if not any(change) or x.shape is None:
        return x
    dims = (None if dim is None else dim + more for dim, more in zip(x.shape, change, strict=True))
    return Value(x.dtype, tuple(dims))


def _padded(out: Builder, x: Value, margin: list[int]) -> Value:
    if not any(margin):
        return x
    widths = constant([(width, 0) for width in margin], np.int32)
    return out.add("PAD", x, widths, result=_resized(x, margin))


def _trimmed(out: Builder, x: Value, margin: list[int]) -> Value:
    if not any(margin):
        return x
    bounds = constant(margin, np.int32), constant([-1] * len(margin), np.int32)
    return out.add("SLICE", x, *bounds, result=_resized(x, [-width for width in margin]))


@OPS.row("Case", when=_passes_plain_tensors)
def _case(out: Builder, op: Operation, *inputs: Value, bodies: Any, **_: Any) -> list[Value]:
    return _choose(out, op, inputs, 0)


def _choose(out: Builder, op: Operation, values: Sequence[Value], first: int) -> list[Value]:
    """Runs the branch `first` if it is the chosen one, and otherwise chooses among the later."""
    branches = op.attrs["bodies"]
    if first == len(branches) - 1:
        return _results(out, branches[first], values)
    needs_index = first + 2 < len(branches)
    used = {at for branch in branches[first:] for at in branch.parameters} | {*[0] * needs_index}
    passed = [at for at in sorted(used) if not values[at].is_constant]

    def side(name: str, is_taken: bool) -> Subgraph:
        inner, inside = _enter(f"{op.name}/{name}", values, passed)
        if is_taken:
            return inner.finish(_results(inner, branches[first], inside))
        return inner.finish(_choose(inner, op, inside, first + 1))

    chosen = out.add("EQUAL", values[0], constant(first, np.int32), result=Value("bool", ()))
    return out.add_for(
        op,
        "IF",
        chosen,
        *(values[at] for at in passed),
        then_subgraph_index=side(f"is_{first}", True),
        else_subgraph_index=side(f"is_not_{first}", False),
    )
