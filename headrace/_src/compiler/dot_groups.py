"""Cutting a product's depth into the groups of neighbours that one lane of a dot product sums.

A depth that does not divide is lengthened. The right operand gets zeros there, so the left may show
anything, and a view of windows just reaches a little further instead of being copied.
"""

from __future__ import annotations

import math

from headrace._src.compiler import indexing, views
from headrace._src.ir import build, nodes
from headrace._src.ir.nodes import Node


def in_groups(node: nodes.Contract, group: int) -> tuple[Node, Node]:
    """The operands, with a last axis of depth that is `group` long, and adjacent in the left."""
    a, b = node.inputs
    joined = 2 if node.depth_rank > 1 and a.shape[-1] % group and _is_one_run(a) else 1
    axis, within = a.ndim - joined, math.prod(a.shape[a.ndim - joined + 1 :])
    spare = -a.shape[axis] % (group // math.gcd(within, group))
    run = (a.shape[axis] + spare) * within // group, group
    a = build.reshape(_lengthened(a, axis, spare), a.shape[:axis] + run)
    end = node.batch_rank + node.depth_rank
    b = build.reshape(
        _padded(b, end - joined, spare), b.shape[: end - joined] + run + b.shape[end:]
    )
    return a if group == 1 or _strides(a)[-1] == 1 else build.copy(a), b


def _strides(x: Node) -> list[int]:
    _, at = indexing.variables_for("i", x.shape)
    position = views.strided_source(x, at)[1]
    return [position.coefficient(indexing.Var(f"i{n}", extent)) for n, extent in enumerate(x.shape)]


def _is_one_run(x: Node) -> bool:
    """Whether the last two axes are adjacent in memory, as a window's row of few channels is."""
    (outer, inner), length = _strides(x)[-2:], x.shape[-1]
    return length < 16 and outer == length and (inner == 1 or length == 1)


def _padded(x: Node, axis: int, spare: int) -> Node:
    widths = [(0, spare * (n == axis)) for n in range(x.ndim)]
    return build.pad(x, widths, build.constant(0, x.dtype))


def _lengthened(x: Node, axis: int, spare: int) -> Node:
    if not spare or not isinstance(x, nodes.View) or any(steps[axis] < 0 for steps in x.steps):
        return _padded(x, axis, spare)
    shape = tuple(extent + spare * (n == axis) for n, extent in enumerate(x.shape))
    source = x.inputs[0]
    for n, last in enumerate(build.reach_of(shape, x.starts, x.steps)[1].tolist()):
        source = _padded(source, n, max(0, last + 1 - source.shape[n]))
    return build.view(source, shape, x.starts, x.steps)
