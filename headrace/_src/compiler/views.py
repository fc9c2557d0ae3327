"""Following an index through views and reshapes, to the array whose memory they show."""

from __future__ import annotations

from headrace._src.compiler import indexing
from headrace._src.compiler.indexing import Index
from headrace._src.ir import nodes
from headrace._src.ir.nodes import Node

Coordinates = tuple[Index, ...]

VIEWS = (nodes.View, nodes.Reshape)


def source_coordinates(view: Node, at: Coordinates) -> Coordinates:
    """Where in its input a view or a reshape finds the element at `at`."""
    if isinstance(view, nodes.View):
        rows = zip(view.starts, view.steps, strict=True)
        return tuple(indexing.weighted(zip(at, steps, strict=True), start) for start, steps in rows)
    return indexing.unflatten(indexing.flatten(at, view.shape), view.inputs[0].shape)


def too_long(indices: Coordinates) -> bool:
    return sum(index.length for index in indices) > indexing.LONGEST_INDEX


def strided_source(node: Node, at: Coordinates) -> tuple[Node, Index]:
    """The deepest array behind `node` in which `at` is a linear position, and that position."""
    best = node, indexing.flatten(at, node.shape)
    while isinstance(node, VIEWS) and not too_long(at):
        node, at = node.inputs[0], source_coordinates(node, at)
        position = indexing.flatten(at, node.shape)
        if position.is_linear:
            best = node, position
    return best


def without_reshapes(node: Node) -> Node:
    while isinstance(node, nodes.Reshape):
        node = node.inputs[0]
    return node


def overwritten(node: Node) -> Node:
    """The array that a Scatter or a Result is a changed version of."""
    if isinstance(node, nodes.Result):
        return without_reshapes(node.inputs[0].inputs[node.position])
    return without_reshapes(node.inputs[0])
