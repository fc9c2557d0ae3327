"""Finding the axis along which most of a program's work is independent: its examples.

An axis of a node is tied to the axes of its inputs that a part of it needs only a part of. Tied
axes form families, such as a batch, or a layer's units. A reshape may merge a family's axis with
those after it, so an extent is any multiple of the number of examples.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from headrace._src.ir import nodes
from headrace._src.ir.nodes import Node

_ITERATIONS = 32
T = TypeVar("T", bound=Hashable)
Cuts = tuple[int | None, ...]
"""The axis that each input is cut on, or None for one that is needed whole."""


class Examples(NamedTuple):
    number: int
    axes: dict[Node, int]
    """The axis that they run along, in each node that has exactly one."""


class Families(Generic[T]):
    """Disjoint sets."""

    def __init__(self) -> None:
        self._parents: dict[T, T] = {}

    def head(self, item: T) -> T:
        parents = self._parents
        while (parent := parents.get(item, item)) != item:
            parents[item] = item = parents.get(parent, parent)
        return item

    def join(self, first: T, second: T) -> None:
        self._parents[self.head(first)] = self.head(second)


def find_examples(order: Sequence[Node]) -> Examples | None:
    """The family that takes the most data through products and reductions, best as a first axis."""
    runs = dict(with_bodies(order))
    order = list(runs)
    families: Families[tuple[Node, int]] = Families()
    for node in order:
        for first, second in _ties(node):
            families.join(first, second)
    weights: dict[tuple[Node, int], float] = defaultdict(float)
    for node in order:
        if isinstance(node, (nodes.Contract, nodes.Reduce)):
            data = node.inputs[0] if isinstance(node, nodes.Reduce) else node
            for rank, axis in enumerate(_long_axes(data), 1):
                weights[families.head((data, axis))] += runs[node] * data.size / rank
    if not weights:
        return None
    chosen = max(weights, key=weights.__getitem__)
    found = defaultdict(list)
    for node in order:
        for axis in _long_axes(node):
            if families.head((node, axis)) == chosen:
                found[node].append(axis)
    axes = {node: axis for node, (axis, *others) in found.items() if not others}
    return Examples(math.gcd(*(node.shape[axis] for node, axis in axes.items())), axes)


def with_bodies(order: Iterable[Node], runs: int = 1) -> Iterator[tuple[Node, int]]:
    """The nodes and those inside them, each with a guess at how often it runs."""
    for node in order:
        yield node, runs
        if isinstance(node, nodes.Control):
            for body in node.bodies:
                yield from with_bodies(body.nodes(), runs * _ITERATIONS if node.repeats else runs)


def _ties(node: Node) -> Iterator[tuple[tuple[Node, int], tuple[Node, int]]]:
    for axis in _long_axes(node):
        for source, cut in zip(node.inputs, cuts_for(node, axis) or (), strict=False):
            if cut is not None and not is_broadcast(source, cut):
                yield (node, axis), (source, cut)
    for first, second in _aliases(node):
        for axis in _long_axes(first) if first.shape == second.shape else ():
            if not is_broadcast(second, axis):
                yield (first, axis), (second, axis)


def _aliases(node: Node) -> Iterator[tuple[Node, Node]]:
    """The nodes that are one array, on the two sides of a body's edge."""
    if isinstance(node, nodes.Result):
        control = node.inputs[0]
        assert isinstance(control, nodes.Control)
        yield node, control.bodies[0].inputs[node.position]
    if isinstance(node, nodes.Control):
        for body in node.bodies:
            yield from zip(body.inputs, node.inputs, strict=True)
            yield from zip(body.inputs, node.bodies[0].inputs, strict=True)
            yield from ((body.inputs[n], value) for n, value in body.updates.items())


def is_broadcast(node: Node, axis: int) -> bool:
    """Such an axis belongs to no family, since unrelated nodes share equal broadcasts."""
    return isinstance(node, nodes.View) and not any(steps[axis] for steps in node.steps)


def _long_axes(node: Node) -> list[int]:
    return [axis for axis, extent in enumerate(node.shape) if extent > 1] if node.size else []


def cuts_for(node: Node, axis: int) -> Cuts | None:
    """What a part of `node` along `axis` needs of its inputs, or None if it cannot be had alone."""
    match node:
        case nodes.Map() | nodes.Empty():
            return (axis,) * len(node.inputs)
        case nodes.Result():
            return (None,)
        case nodes.Scatter(inputs=(_, indices, _)) if axis:
            return axis, None, indices.ndim + axis - 1
        case nodes.View():
            return _view_cuts(node, axis)
        case nodes.Reshape(inputs=(source,)):
            before = math.prod(node.shape[:axis])
            starts = (a for a in _long_axes(source) if math.prod(source.shape[:a]) == before)
            return next(((a,) for a in starts), None)
        case nodes.Pad(inputs=(source, _)) if source.shape[axis] == node.shape[axis]:
            return axis, None
        case nodes.Concat() if axis != node.axis:
            return (axis,) * len(node.inputs)
        case nodes.Gather(inputs=(_, indices)):
            if axis < node.axis:
                return axis, None
            past = axis - node.axis - indices.ndim
            return (None, axis - node.axis) if past < 0 else (node.axis + 1 + past, None)
        case nodes.Reduce(inputs=(source,)):
            return ([a for a in range(source.ndim) if a not in node.axes][axis],)
        case nodes.Contract(inputs=(a, _)):
            kept = a.ndim - node.depth_rank
            if axis < kept:
                return axis, axis if axis < node.batch_rank else None
            return None, node.batch_rank + node.depth_rank + axis - kept
    return None


def _view_cuts(view: nodes.View, axis: int) -> Cuts | None:
    moved = [a for a, steps in enumerate(view.steps) if steps[axis]]
    if not moved:
        return (None,)
    a, steps = moved[0], view.steps[moved[0]]
    is_kept = steps[axis] == sum(map(abs, steps)) == 1
    is_whole = view.inputs[0].shape[a] == view.shape[axis]
    return (a,) if len(moved) == 1 and is_kept and is_whole else None


def whole_cuts(node: Node, axes: dict[Node, int]) -> Cuts:
    """What a node with no examples of its own needs, when it is computed for some of them."""
    if isinstance(node, nodes.Control):
        return tuple(map(axes.get, node.bodies[0].inputs))
    return summed_cuts(node, axes) or (None,) * len(node.inputs)


def summed_cuts(node: Node, axes: dict[Node, int]) -> Cuts | None:
    """The cuts of a sum over the examples, which is the sum of its sums over parts of them."""
    cuts = tuple(axes.get(source) for source in node.inputs)
    match node, cuts:
        case nodes.Reduce(function="add"), (int(axis),) if axis in node.axes:
            return cuts
        case nodes.Contract(inputs=(a, _)), (int(left), int(right)):
            depth = left - (a.ndim - node.depth_rank)
            return cuts if 0 <= depth == right - node.batch_rank else None
    return None
