"""Reading rows of an array before it is scattered into.

A read that came after the scatter, or was fused into a later kernel, would force the scatter to
work on a copy of the whole array.
"""

from __future__ import annotations

from collections import defaultdict

from headrace._src.compiler import views
from headrace._src.ir import nodes
from headrace._src.ir.nodes import Node

_IMMOVABLE = (nodes.Scatter, nodes.Result, nodes.Commit)


def arrange(order: list[Node]) -> tuple[list[Node], set[Node]]:
    """The nodes, with such reads moved up where they can be, and the reads, to be kept there."""
    tables = {views.overwritten(n) for n in order if isinstance(n, (nodes.Scatter, nodes.Result))}
    reads: dict[Node, list[Node]] = defaultdict(list)
    for node in order:
        if isinstance(node, (nodes.Gather, nodes.View)) and node.size < node.inputs[0].size:
            if (table := views.without_reshapes(node.inputs[0])) in tables:
                reads[table].append(node)
    placed: dict[Node, None] = {}
    for node in order:
        for read in (
            reads.get(views.overwritten(node), ()) if isinstance(node, nodes.Scatter) else ()
        ):
            needed = nodes.reachable(
                [read], lambda n: n not in placed and not isinstance(n, _IMMOVABLE)
            )
            if not any(isinstance(n, _IMMOVABLE) for n in needed if n not in placed):
                placed.update(dict.fromkeys(needed))
        placed[node] = None
    return list(placed), {read for group in reads.values() for read in group}
