"""One product after a loop, in place of one in each iteration that is added to a running total.

That is how a recurrent network's weights get their gradients. Each iteration keeps its operands
instead, so the loop stops reading and writing the whole total, and its examples stay independent.
"""

from __future__ import annotations

import dataclasses
from collections import Counter

from headrace._src.compiler.rewrites import Rule
from headrace._src.ir import build, control, nodes
from headrace._src.ir.nodes import Node, Program

_MOST_KEPT_BYTES = 1 << 27
_LONGEST_INEXACT = 128
"""The iterations that a loop does not reach still cost their part of the product."""


def sum_after_loops() -> Rule:
    moved: dict[Node, _Sums] = {}

    def rule(node: Node) -> Node:
        if isinstance(node, nodes.Result) and (sums := moved.get(node.inputs[0])):
            return sums.total(node.position) if node.position in sums.terms else node
        if isinstance(node, nodes.Control) and node.repeats and (sums := _worth_moving(node)):
            moved[sums.loop] = sums
            return sums.loop
        return node

    return rule


def _worth_moving(loop: nodes.Control) -> _Sums | None:
    terms = _running_totals(loop.bodies[0])
    every = [term for found in terms.values() for term in found]
    if not any(isinstance(x, nodes.Contract) and x.size > x.inputs[0].size for x in every):
        return None
    count, is_exact = control.iterations_of(loop)
    if count is None or count < 2 or not (is_exact or count <= _LONGEST_INEXACT):
        return None
    kept = {source for term in every for source in term.inputs}
    if count * sum(x.size * x.dtype.itemsize for x in kept) > _MOST_KEPT_BYTES:
        return None
    return _Sums(loop, terms, count, is_exact)


def _running_totals(body: Program) -> dict[int, list[Node]]:
    """By position, the products and sums that are added to an input, and used for nothing else."""
    readers = Counter(source for node in body.nodes() for source in node.inputs)
    readers.update(body.updates.values())
    totals = {}
    for position, update in body.updates.items():
        pending, leaves = [update], []
        while pending:
            node = pending.pop()
            is_sum = isinstance(node, nodes.Map) and node.function == "add"
            if readers[node] == 1 and (is_sum or isinstance(node, nodes.Reshape)):
                pending += node.inputs
            else:
                leaves.append(node)
        terms = [leaf for leaf in leaves if leaf is not body.inputs[position]]
        is_private = all(readers[leaf] == 1 for leaf in leaves) and update.dtype.kind == "f"
        if is_private and 0 < len(terms) < len(leaves) and all(map(_is_sum, terms)):
            totals[position] = terms
    return totals


def _is_sum(node: Node) -> bool:
    is_product = isinstance(node, nodes.Contract) and not node.batch_rank
    return is_product or (isinstance(node, nodes.Reduce) and node.function == "add")


def _operands(term: Node) -> tuple[Node, ...]:
    """A product's have their depth first, which undoes the transposition of a layer's input."""
    if not isinstance(term, nodes.Contract):
        return term.inputs
    a, b = term.inputs
    rows = a.ndim - term.depth_rank
    return build.transpose(a, [*range(rows, a.ndim), *range(rows)]), b


class _Sums:
    """A loop that keeps its terms' operands, and the totals that are made of them."""

    def __init__(
        self, loop: nodes.Control, terms: dict[int, list[Node]], count: int, is_exact: bool
    ) -> None:
        (body,) = loop.bodies
        self.terms = terms
        counter = nodes.Input((), (), (zero := build.constant(0, "int32")).dtype)
        initial, parameters = [*loop.inputs, zero], [*body.inputs, counter]
        updates = {n: x for n, x in body.updates.items() if n not in terms}
        one = build.constant(1, zero.dtype)
        updates[len(loop.inputs)] = build.elementwise("add", [counter, one], zero.dtype)
        self._operands = {term: _operands(term) for found in terms.values() for term in found}
        places: dict[Node, int] = {}
        for row in dict.fromkeys(row for rows in self._operands.values() for row in rows):
            shape, places[row] = (count, *row.shape), len(initial)
            blank = nodes.Empty((), shape, row.dtype)
            initial.append(blank if is_exact else build.full(shape, 0, row.dtype))
            parameters.append(nodes.Input((), shape, row.dtype))
            updates[len(initial) - 1] = build.scatter("replace", parameters[-1], counter, row)
        body = dataclasses.replace(body, inputs=parameters, updates=updates)
        self._starts = {position: initial[position] for position in terms}
        for position in terms:
            initial[position] = nodes.Empty((), (0,), zero.dtype)
        self.loop = loop.remade(initial, bodies=(body,))
        self._kept = {row: control.result(self.loop, place) for row, place in places.items()}

    def total(self, position: int) -> Node:
        total = self._starts[position]
        for term in self.terms[position]:
            whole = build.reshape(nodes.on_behalf_of(term.origin, self._whole, term), total.shape)
            is_zero = build.uniform_value(total) == 0
            total = whole if is_zero else build.elementwise("add", [total, whole], total.dtype)
        return total

    def _whole(self, term: Node) -> Node:
        first, *others = (self._kept[x] for x in self._operands[term])
        if isinstance(term, nodes.Reduce):
            return build.reduce("add", first, [0, *(axis + 1 for axis in term.axes)])
        assert isinstance(term, nodes.Contract)
        depth = term.depth_rank + 1
        a = build.transpose(first, [*range(depth, first.ndim), *range(depth)])
        return build.contract(a, others[0], 0, depth)
