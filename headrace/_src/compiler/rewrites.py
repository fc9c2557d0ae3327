"""The rewrite engine, and the passes over primitives that hold for any back end."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from headrace._src.ir import build, nodes
from headrace._src.ir.nodes import Node, Program

T = TypeVar("T")
Rule = Callable[[Node], Node]
Inputs = tuple[Node, ...]

_LONGEST_ROW_SUM = 4096
_LONGEST_COLUMN_SUM = 256
"""A sum along the last axis is spread over many lanes. Any other has one accumulator."""


def rewrite(program: Program, rule: Rule, kinds: tuple[type[Node], ...]) -> Program:
    """The program, with each node of these kinds in any body replaced by what `rule` gives."""

    def apply(node: Node, inputs: Inputs) -> Node:
        fresh = node.remade(inputs)
        if isinstance(fresh, nodes.Control):
            fresh.bodies = tuple(rewrite(body, rule, kinds) for body in fresh.bodies)
        return nodes.on_behalf_of(node.origin, rule, fresh) if isinstance(node, kinds) else fresh

    if not any(isinstance(node, (*kinds, nodes.Control)) for node in program.nodes()):
        return program
    return _rebuild(program, apply, {})


def in_every_body(program: Program, run: Callable[[Program], Program]) -> Program:
    """Runs a pass on the program, and then on the bodies of its loops and branches."""
    program = run(program)
    changed: dict[Node, Node] = {
        node: dataclasses.replace(node, bodies=tuple(in_every_body(x, run) for x in node.bodies))
        for node in program.nodes()
        if type(node) is nodes.Control
    }
    return replace(program, changed) if changed else program


def replace(program: Program, substitutes: Mapping[Node, Node]) -> Program:
    return _rebuild(program, Node.remade, substitutes)


def rewrite_some(
    program: Program, chosen: Mapping[Node, T], rule: Callable[[Node, T], Node]
) -> Program:
    """Replaces the chosen nodes by what `rule` makes of each, and of its entry."""

    def apply(node: Node, inputs: Inputs) -> Node:
        fresh = node.remade(inputs)
        return (
            nodes.on_behalf_of(node.origin, rule, fresh, chosen[node]) if node in chosen else fresh
        )

    return _rebuild(program, apply, {})


def _rebuild(
    program: Program, make: Callable[[Node, Inputs], Node], substitutes: Mapping[Node, Node]
) -> Program:
    """Every node is made again, in order, so that the order of creation stays the program's."""
    new: dict[Node, Node] = {node: node for node in program.inputs}
    for node in program.nodes():
        if node not in new:
            source = substitutes.get(node, node)
            made = new[node] = make(source, tuple(map(new.get, source.inputs, source.inputs)))
            if made.shape != node.shape or made.dtype != node.dtype:
                raise AssertionError(f"A rewrite turned {node} into {made}.")
    return dataclasses.replace(
        program,
        outputs=[new[node] for node in program.outputs],
        updates={position: new[node] for position, node in program.updates.items()},
        checks=[new[node] for node in program.checks],
    )


def drop_identities(node: Node) -> Node:
    """Multiplying or dividing by one, as the first step of every gradient does."""
    if isinstance(node, nodes.Map) and node.function in ("multiply", "divide"):
        x, y = node.inputs
        if build.uniform_value(y) == 1:
            return x
        if node.function == "multiply" and build.uniform_value(x) == 1:
            return y
    return node


def share_duplicates() -> Rule:
    """A rule that computes equal nodes once."""
    seen: dict[Any, Node] = {}

    def rule(node: Node) -> Node:
        fields = dict(vars(node))
        del fields["serial"], fields["origin"]
        if isinstance(node, nodes.Constant):
            value = node.value
            place = value.ctypes.data, value.strides
            fields["value"] = value.tobytes() if value.size <= 16 else place
        # Two variables may not share the memory of one write.
        elif isinstance(node, (nodes.Empty, nodes.Scatter, nodes.Commit, nodes.Control)):
            return node
        return seen.setdefault((type(node), *fields.values()), node)

    return rule


def as_reduction(node: nodes.Contract) -> Node:
    """A contraction as the sum of an elementwise product."""
    a, b = node.inputs
    kept, columns = a.ndim - node.depth_rank, b.ndim - node.batch_rank - node.depth_rank
    left = build.reshape(a, a.shape + (1,) * columns)
    rows = (1,) * (kept - node.batch_rank)
    right = build.reshape(b, b.shape[: node.batch_rank] + rows + b.shape[node.batch_rank :])
    terms = build.elementwise(
        "multiply", [build.cast(x, node.dtype) for x in (left, right)], node.dtype
    )
    return build.reduce("add", terms, range(kept, a.ndim))


def split_long_reductions(node: Node) -> Node:
    """Reduces in stages, so that long sums stay accurate and all threads have a share."""
    while isinstance(node, nodes.Reduce) and (split := _split_once(node)) is not None:
        node = split
    return node


def _split_once(node: nodes.Reduce) -> Node | None:
    (x,) = node.inputs
    last = max(axis for axis, extent in enumerate(x.shape) if extent > 1)
    limit = _LONGEST_ROW_SUM if last in node.axes else _LONGEST_COLUMN_SUM
    if math.prod(x.shape[axis] for axis in node.axes) <= 2 * limit:
        return None
    outer, inner, length = list(node.axes), [], 1
    while length * x.shape[outer[-1]] <= limit:
        length *= x.shape[outer[-1]]
        inner.append(outer.pop())
    axis, room = outer[-1], limit // length
    chunk = largest_divisor(x.shape[axis], room)
    if chunk * 8 <= room:
        chunk = room
        widths = [(0, -extent % chunk * (a == axis)) for a, extent in enumerate(x.shape)]
        x = build.pad(x, widths, build.constant(build.identity_of(node.function, x.dtype)))
    shape = (*x.shape[:axis], x.shape[axis] // chunk, chunk, *x.shape[axis + 1 :])
    partial = build.reduce(node.function, build.reshape(x, shape), [a + 1 for a in (axis, *inner)])
    return build.reduce(node.function, partial, outer)


def largest_divisor(number: int, limit: int) -> int:
    return next(d for d in range(max(1, min(number, limit)), 0, -1) if number % d == 0)
