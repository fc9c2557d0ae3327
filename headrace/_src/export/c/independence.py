"""Proving that a model treats each example by itself, so that any batch can be run in pieces.

The model is traced for a batch whose size is a prime that none of its own extents has, so the
examples run along just the axes that are multiples of it. No node may take from another example.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from headrace._src.compiler import axes
from headrace._src.graph.registry import Effect
from headrace._src.ir import nodes
from headrace._src.ir.nodes import Node, Program

Runs = frozenset[int] | None
"""How long each example's runs along the axis may be, or None for a node with no examples.

[batch * time] has runs of `time`, and [time * batch] runs of 1. A broadcast can stand for either.
"""
_MIXED: Runs = frozenset()


class Independence:
    def __init__(self, program: Program, batch: int) -> None:
        self._batch = batch
        self._runs: dict[Node, Runs] = {
            x: frozenset([1]) if self._axes(x) else None for x in program.inputs
        }
        self._follow(program)

    def is_shared(self, node: Node) -> bool:
        """Whether it depends on no example."""
        return self._runs[node] is None

    def first_mixing(self, node: Node) -> Node | None:
        """The first of the nodes behind this one that takes from several examples."""
        return next((x for x in nodes.reachable([node]) if self._runs[x] == _MIXED), None)

    def _follow(self, program: Program) -> None:
        for node in program.nodes():
            if isinstance(node, nodes.Control):
                self._follow_bodies(node)
            elif not isinstance(node, nodes.Input):
                self._runs[node] = self._runs_of(node)

    def _follow_bodies(self, control: nodes.Control) -> None:
        """Goes round until what the bodies give back is what they were taken to get."""
        before, now = None, [self._runs[x] for x in control.inputs]
        while now != before:
            before = list(now)
            for body in control.bodies:
                self._runs.update(zip(body.inputs, before, strict=True))
                self._follow(body)
                for position, value in body.updates.items():
                    now[position] = _common([now[position], self._runs[value]])
        self._runs[control] = None if now[0] is None else _MIXED

    def _axes(self, node: Node) -> list[int]:
        return [a for a, extent in enumerate(node.shape) if extent and extent % self._batch == 0]

    def _runs_of(self, node: Node) -> Runs:
        given = [self._runs[x] for x in node.inputs]
        if _MIXED in given or len(found := self._axes(node)) > 1:
            return _MIXED
        if isinstance(node, nodes.Result):
            control = node.inputs[0]
            assert isinstance(control, nodes.Control)
            return self._runs[control.bodies[0].inputs[node.position]]
        if not found:
            return None if _is_drawn(node) else _common(given) and _MIXED
        each = node.shape[found[0]] // self._batch
        lesser = [n for n in range(1, math.isqrt(each) + 1) if each % n == 0]
        possible = frozenset([*lesser, *(each // n for n in lesser)])
        return possible if _is_drawn(node) else self._along(node, found[0], possible)

    def _along(self, node: Node, axis: int, possible: frozenset[int]) -> Runs:
        match node:
            case nodes.Constant(value=value):
                rows = np.moveaxis(value, axis, 0)
                return possible if (rows == rows[:1]).all() else _MIXED
            case nodes.Reshape(inputs=(source,)):
                scale, unit = _step(source, *self._axes(source)), _step(node, axis)
                lengths = (n * scale for n in self._runs[source] or ())
                return possible.intersection(n // unit for n in lengths if n % unit == 0)
            case nodes.Iota() if _gathers_by_example(node):
                return frozenset([max(possible)])
            case nodes.Gather(inputs=operands, axis=0) if _gathers_by_example(node):
                return self._runs[operands[1]] if all(map(self._leads, operands)) else _MIXED
            case nodes.View() if not axes.is_broadcast(node, axis):
                return _common([possible, self._through_view(node, axis)])
        is_joined = isinstance(node, nodes.Concat)
        cuts = (axis,) * len(node.inputs) if is_joined else axes.cuts_for(node, axis)
        pairs = zip(node.inputs, cuts or (), strict=False)
        if cuts is None or any(self._axes(x) != [cut] * (cut is not None) for x, cut in pairs):
            return _MIXED
        return _common([possible, *(self._runs[x] for x in node.inputs)])

    def _leads(self, node: Node) -> bool:
        """Whether each example's elements are all together."""
        return self._axes(node) == [0] and node.shape[0] // self._batch in (self._runs[node] or ())

    def _through_view(self, view: nodes.View, axis: int) -> Runs:
        """It may start anywhere that the first example does."""
        (source,) = view.inputs
        moved = [a for a, steps in enumerate(view.steps) if steps[axis]]
        steps, start = view.steps[moved[0]], view.starts[moved[0]]
        if moved != self._axes(source) or not steps[axis] == sum(map(abs, steps)) == 1:
            return _MIXED
        return frozenset(n for n in self._runs[source] or () if start % (n * self._batch) == 0)


def _step(node: Node, axis: int) -> int:
    return math.prod(node.shape[axis + 1 :])


def _common(options: Iterable[Runs]) -> Runs:
    known: Sequence[frozenset[int]] = [runs for runs in options if runs is not None]
    return reduce(frozenset.intersection, known) if known else None


def _gathers_by_example(node: Node) -> bool:
    """With `batch_dims`, the examples' tables become one, and each looks only in its own part."""
    instruction = node.origin[-1]
    return instruction.op.type == "GatherV2" and instruction.attrs["batch_dims"] > 0


def _is_drawn(node: Node) -> bool:
    """Random numbers are as good for one example as for another."""
    definition = node.origin[-1].definition if node.origin else None
    if definition is None or definition.effect is not Effect.RANDOM:
        return False
    return all(argument.is_static for argument in definition.arguments)
