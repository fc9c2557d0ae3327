"""Which ops some tensors need, looking inside branches and loops."""

from __future__ import annotations

from collections.abc import Container, Iterable

from headrace._src.export.model import bodies, ops_between
from headrace._src.graph.function_graph import Body
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import control


def live_tensors(wanted: Iterable[Tensor], given: Iterable[Tensor]) -> set[Tensor]:
    """`wanted`, and the tensors of its graph that it needs, back as far as `given`."""
    live, known = set(wanted), set(given)
    for op in reversed(ops_between(known, live)):
        if used := [at for at, x in enumerate(op.outputs) if x in live and x not in known]:
            if op.type == control.WHILE:
                used = loop_variables(op, used)
                live.update(op.outputs[at] for at in used)
            live.update(op.inputs[at] for at in _needed_inputs(op, used))
    return live


def inner_results(op: Operation, body: Body, positions: Iterable[int]) -> dict[int, Tensor]:
    """What `body` gives for some outputs of `op`: results, and tensors whose histories are kept."""
    inner = [*body.results, *op.attrs["histories"]]
    return {at: inner[at] for at in positions if inner[at].graph is body.graph}


def loop_variables(loop: Operation, used: Iterable[int]) -> list[int]:
    """`used`, and the loop variables that they or the condition depend on, and the counter."""
    condition, body = bodies(loop)
    count = len(body.results)
    kept = {0, *used, *(at for at in _parameters(condition, condition.results) if at < count)}
    while True:
        read = _parameters(body, inner_results(loop, body, kept).values())
        if not (more := {at for at in read if at < count} - kept):
            return sorted(kept)
        kept |= more


def _needed_inputs(op: Operation, used: list[int]) -> Iterable[int]:
    if op.type == control.CASE:
        each = (_parameters(x, inner_results(op, x, used).values()) for x in bodies(op))
        return {0}.union(*each)
    if op.type == control.WHILE:
        condition, body = bodies(op)
        return {at for at in used if at < len(body.results)}.union(
            _parameters(condition, condition.results),
            _parameters(body, inner_results(op, body, used).values()),
        )
    return used if op.type == "IdentityN" else range(len(op.inputs))


def _parameters(body: Body, results: Iterable[Tensor]) -> set[int]:
    live: Container[Tensor] = live_tensors(results, body.parameters.values())
    return {at for at, parameter in body.parameters.items() if parameter in live}
