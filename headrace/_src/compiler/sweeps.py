"""Taking a block of examples through a whole chain of kernels, as a Sweep node.

The chain's inner arrays are then a block long and stay in cache, and threads meet only at its end.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from headrace._src.compiler import axes
from headrace._src.compiler.cutting import Cutter, Use
from headrace._src.compiler.sweep_plans import SweepPlan, plan_sweeps
from headrace._src.compiler.views import VIEWS
from headrace._src.ir import build, control, nodes
from headrace._src.ir.nodes import Node, Program


def sweep_in_blocks(program: Program) -> Program:
    order = program.nodes()
    plan = plan_sweeps(order)
    return program if plan is None else _Rebuilder(program, order, plan).run()


def _to_front(x: Node, axis: int) -> Node:
    return build.transpose(x, [axis, *(a for a in range(x.ndim) if a != axis)])


def _from_front(x: Node, axis: int) -> Node:
    return build.transpose(x, [*range(1, axis + 1), 0, *range(axis + 1, x.ndim)])


def _plus(x: Node, y: Node) -> Node:
    return build.elementwise("add", [x, y], x.dtype)


class _Rebuilder:
    """Makes the program again, round by round. Views are made wherever they are read."""

    def __init__(self, program: Program, order: list[Node], plan: SweepPlan) -> None:
        self._program, self._order, self._plan = program, order, plan
        self._new: dict[Node, Node] = {node: node for node in program.inputs}
        self._checks: list[Node] = []

    def run(self) -> Program:
        program, plan = self._program, self._plan
        rounds = defaultdict(list)
        for node in self._order:
            rounds[plan.rounds[node]].append(node)
        escaping, checks = self._escaping(), set(program.checks)
        for _, members in sorted(rounds.items()):
            for node in members:
                if node not in plan.cuts and not isinstance(node, VIEWS):
                    self._whole(node)
            loops = [node for node in members if node in checks and node in plan.cuts]
            if (results := [node for node in members if node in escaping]) or loops:
                self._sweep(results, loops)
        return dataclasses.replace(
            program,
            outputs=[self._whole(node) for node in program.outputs],
            updates={n: self._whole(node) for n, node in program.updates.items()},
            checks=[self._whole(x) for x in program.checks if x not in plan.cuts] + self._checks,
        )

    def _escaping(self) -> set[Node]:
        """The nodes of sweeps that are read after them."""
        program, plan = self._program, self._plan
        read = [*program.outputs, *program.updates.values()]
        for node in self._order:
            if not isinstance(node, VIEWS):
                own = plan.rounds[node] if node in plan.cuts else None
                read += (x for x in node.inputs if plan.rounds[build.behind_views(x)] != own)
        return {node for node in map(build.behind_views, read) if node in plan.cuts}

    def _whole(self, node: Node) -> Node:
        for missing in nodes.reachable([node], lambda x: x not in self._new):
            if missing not in self._new:
                self._new[missing] = missing.remade(self._new[x] for x in missing.inputs)
        return self._new[node]

    def _is_inside(self, use: Use) -> bool:
        node, axis = use
        if isinstance(node, VIEWS):
            return axis is None or node in self._plan.cuts or axes.is_broadcast(node, axis)
        return isinstance(node, nodes.Empty) or node not in self._new

    def _span(self, use: Use, first: int, count: int) -> Node:
        """Some examples of a node that is outside the sweep."""
        node, axis = use
        if axis is None:
            return self._whole(node)
        ranges, each = list(map(range, node.shape)), node.shape[axis] // self._plan.examples.number
        ranges[axis] = range(first * each, (first + count) * each)
        return build.sliced(self._whole(node), ranges)

    def _sweep(self, results: Sequence[Node], loops: Sequence[Node]) -> None:
        """`loops` run even if nothing reads them, since they may fail."""
        plan, swept = self._plan, self._plan.blocks * self._plan.block
        roots = [(node, plan.examples.axes.get(node)) for node in (*results, *loops)]
        edge = _Edge(plan, set(results))

        def given(use: Use) -> Node:
            return edge.take(self._span(use, 0, swept), use[1])

        made = Cutter(plan.examples, plan.block).cut(roots, self._is_inside, given, edge.give)
        sweep = edge.close(made[len(results) :])
        values = [nodes.on_behalf_of(x.origin, edge.result, x, sweep) for x in results]
        self._checks += [sweep] if loops else []
        if rest := plan.examples.number - swept:
            cutter = Cutter(plan.examples, rest)
            made = cutter.cut(roots, self._is_inside, lambda use: self._span(use, swept, rest))
            parts = zip(results, values, made, strict=False)
            values = [nodes.on_behalf_of(x[0].origin, self._joined, *x) for x in parts]
            self._checks += made[len(results) :]
        self._new.update(zip(results, values, strict=True))

    def _joined(self, node: Node, most: Node, rest: Node) -> Node:
        if (axis := self._plan.examples.axes.get(node)) is not None:
            return build.concatenate([most, rest], axis)
        return most if node in self._plan.uniform else _plus(most, rest)


class _Edge:
    """What passes into and out of one sweep. Its examples are on the first axis as it passes."""

    def __init__(self, plan: SweepPlan, results: set[Node]) -> None:
        self._plan, self._results = plan, results
        self._updates: dict[int, Node] = {}
        self._operands: list[Node] = []
        self._parameters: list[Node] = []
        self._places: dict[Node, int] = {}
        self._sums: set[int] = set()

    def _pass(self, operand: Node, parts: int) -> Node:
        """The body's parameter for one of some equal parts, or with none, for the whole."""
        shape = (operand.shape[0] // parts, *operand.shape[1:]) if parts else operand.shape
        self._operands.append(operand)
        self._parameters.append(nodes.Input((), shape, operand.dtype, invariant=not parts))
        return self._parameters[-1]

    def take(self, value: Node, axis: int | None) -> Node:
        if axis is not None:
            return _from_front(self._pass(_to_front(value, axis), self._plan.blocks), axis)
        return value if isinstance(value, nodes.Constant) else self._pass(value, 0)

    def give(self, use: Use, value: Node) -> None:
        """A result is written as soon as it is made, so that what it is made of can go."""
        if use[0] in self._results:
            place = self._places[use[0]] = len(self._operands)
            self._updates[place] = self._written(use[0], value)

    def _written(self, node: Node, value: Node) -> Node:
        plan = self._plan
        if (axis := plan.examples.axes.get(node)) is not None:
            value = _to_front(value, axis)
        elif node in plan.uniform:
            value = build.copy(build.reshape(value, (1, *value.shape)))
        else:
            self._sums.add(len(self._operands))
            zeros = build.full((plan.shares, *node.shape), 0, node.dtype)
            total = _plus(self._pass(zeros, plan.shares), value)
            return nodes.Commit((total,), total.shape, total.dtype, -len(self._operands))
        shape = value.shape[0] * plan.blocks, *value.shape[1:]
        self._pass(nodes.Empty((), shape, node.dtype), plan.blocks)
        return value

    def close(self, checks: list[Node]) -> nodes.Sweep:
        body = Program(self._parameters, [], self._updates, checks)
        layout = self._plan.blocks, self._plan.shares, frozenset(self._sums)
        return nodes.Sweep(tuple(self._operands), (), np.dtype(bool), (body,), False, *layout)

    def result(self, node: Node, sweep: nodes.Sweep) -> Node:
        parts = control.result(sweep, self._places[node])
        if (axis := self._plan.examples.axes.get(node)) is not None:
            return _from_front(parts, axis)
        if node in self._plan.uniform:
            return build.reshape(
                build.sliced(parts, [range(1), *map(range, node.shape)]), node.shape
            )
        return build.reduce("add", parts, [0])
