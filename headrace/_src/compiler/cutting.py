"""Making nodes again for only some of the examples."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence

from headrace._src.compiler import axes
from headrace._src.compiler.axes import Examples
from headrace._src.ir import build, nodes
from headrace._src.ir.nodes import Extents, Node, Program

Use = tuple[Node, int | None]
"""A node, and the axis that it is cut on, or None for the whole of it."""


class Cutter:
    def __init__(self, examples: Examples, count: int) -> None:
        self._examples, self._count = examples, count

    def cut(
        self,
        roots: Sequence[Use],
        is_inside: Callable[[Use], bool],
        given: Callable[[Use], Node],
        on_made: Callable[[Use, Node], None] = lambda use, node: None,
    ) -> list[Node]:
        """The roots, made of the nodes inside, and of what `given` gives for the others."""
        made: dict[Use, Node] = {}
        for use in self._uses(roots, is_inside):
            if is_inside(use):
                inputs = tuple(made[source] for source in self._sources(use))
                made[use] = nodes.on_behalf_of(use[0].origin, self._remade, use, inputs)
                nodes.on_behalf_of(use[0].origin, on_made, use, made[use])
            else:
                made[use] = given(use)
        return [made[use] for use in roots]

    def _sources(self, use: Use) -> Iterable[Use]:
        node, axis = use
        found = self._examples.axes
        cuts = axes.whole_cuts(node, found) if axis is None else axes.cuts_for(node, axis)
        return zip(node.inputs, cuts or (), strict=True)

    def _uses(self, roots: Sequence[Use], is_inside: Callable[[Use], bool]) -> list[Use]:
        pending, seen = list(roots), set(roots)
        while pending:
            use = pending.pop()
            fresh = set(self._sources(use)) - seen if is_inside(use) else set()
            seen |= fresh
            pending += fresh
        return sorted(seen, key=lambda use: (use[0].serial, -1 if use[1] is None else use[1]))

    def _shape(self, use: Use) -> Extents:
        (node, axis), number = use, self._examples.number
        return tuple(
            n // number * self._count if a == axis else n for a, n in enumerate(node.shape)
        )

    def _remade(self, use: Use, inputs: tuple[Node, ...]) -> Node:
        """The constructors simplify what an extent of one has made trivial."""
        node, shape = use[0], self._shape(use)
        match node:
            case nodes.View():
                return build.view(inputs[0], shape, node.starts, node.steps)
            case nodes.Reshape():
                return build.reshape(inputs[0], shape)
            case nodes.Reduce():
                return build.reduce(node.function, inputs[0], node.axes)
            case nodes.Control():
                bodies = tuple(map(self._body, node.bodies))
                return node.remade(inputs, bodies=bodies)
        return node.remade(inputs, shape=shape)

    def _body(self, body: Program) -> Program:
        cuts = list(map(self._examples.axes.get, body.inputs))
        roots: list[Use] = [*zip(body.inputs, cuts, strict=True)]
        roots += [(value, cuts[position]) for position, value in body.updates.items()]
        roots += [(check, None) for check in body.checks]
        made = iter(self.cut(roots, lambda use: True, lambda use: use[0]))
        inputs = [next(made) for _ in body.inputs]
        updates = {position: next(made) for position in body.updates}
        return dataclasses.replace(body, inputs=inputs, updates=updates, checks=list(made))
