"""Passes that work across the edge of a loop or a branch."""

from __future__ import annotations

import dataclasses

from headrace._src.compiler import rewrites, views
from headrace._src.ir import build, control, nodes
from headrace._src.ir.nodes import Node, Program


def drop_unused_results(program: Program) -> Program:
    """Stops bodies computing what nothing reads, such as a history asked only for its shape."""
    live = {*program.outputs, *program.updates.values(), *program.checks}
    wanted: dict[Node, set[int]] = {}
    pruned: dict[Node, Node] = {}
    for node in reversed(program.nodes()):
        if node not in live:
            continue
        if isinstance(node, nodes.Result):
            wanted.setdefault(node.inputs[0], set()).add(node.position)
        if isinstance(node, nodes.Control):
            pruned[node] = _pruned(node, wanted.get(node, set()))
        live.update(pruned.get(node, node).inputs)
    return rewrites.replace(program, pruned) if pruned else program


def _pruned(node: nodes.Control, wanted: set[int]) -> nodes.Control:
    kept = wanted | {0}
    while True:
        bodies = tuple(
            drop_unused_results(
                dataclasses.replace(
                    body, updates={n: x for n, x in body.updates.items() if n in kept}
                )
            )
            for body in node.bodies
        )
        read = {n for body in bodies for n in body.inputs_read()}
        if read <= kept:
            break
        kept |= read
    nothing = nodes.Empty((), (0,), node.dtype)
    inputs = tuple(x if n in kept else nothing for n, x in enumerate(node.inputs))
    return node.remade(inputs, bodies=bodies)


def accumulate_in_place(node: Node) -> Node:
    """x + scatter(zeros) as scatter(x), so that summing one row's gradient takes one row's time."""
    if isinstance(node, nodes.Map) and node.function == "add":
        for total, term in (node.inputs, node.inputs[::-1]):
            chain = [views.without_reshapes(term)]
            while isinstance(chain[-1], nodes.Scatter) and chain[-1].function == "add":
                chain.append(views.without_reshapes(chain[-1].inputs[0]))
            if len(chain) > 1 and build.uniform_value(chain.pop()) == 0:
                for scatter in reversed(chain):
                    total = build.scatter(
                        "add", build.reshape(total, scatter.shape), *scatter.inputs[1:]
                    )
                return build.reshape(total, node.shape)
    return node


def hoist_invariants(node: Node) -> Node:
    """Moves out of a loop or a sweep the packing, products and reductions that never change."""
    if isinstance(node, nodes.Sweep):
        inputs = enumerate(node.bodies[0].inputs)
        fixed = [n for n, x in inputs if isinstance(x, nodes.Input) and x.invariant]
    elif isinstance(node, nodes.Control) and node.repeats:
        fixed = [n for n in range(len(node.inputs)) if n not in node.bodies[0].updates]
    else:
        return node
    (body,) = node.bodies
    outside = {body.inputs[n]: node.inputs[n] for n in fixed}
    invariant, worthwhile = set(outside), []
    for inner in body.nodes():
        if isinstance(inner, (nodes.Input, nodes.Check, nodes.Commit, nodes.Control, nodes.Empty)):
            continue
        if invariant.issuperset(inner.inputs):
            invariant.add(inner)
            is_copy = isinstance(inner, nodes.Map) and inner.function == "copy"
            worthwhile += [inner] * (is_copy or isinstance(inner, (nodes.Contract, nodes.Reduce)))
    if not worthwhile:
        return node
    for inner in nodes.reachable(worthwhile):
        if inner not in outside:
            outside[inner] = inner.remade(outside[x] for x in inner.inputs)
    opened = control.OpenBody(body.updates, body.checks)
    closed = control.close(node.inputs, body.inputs, [opened], set(worthwhile).__contains__, True)
    hoisted = (outside[x] for x in closed.inputs[len(node.inputs) :])
    return node.remade((*node.inputs, *hoisted), bodies=closed.bodies)
