"""Giving an int32 product of small integers the narrow operands that a CPU's dot products take.

A quantized layer arrives as casts to int32, a zero point's subtraction and a contraction. All the
arithmetic here wraps as int32 does, so the result is the same to the bit.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._src.compiler.tiling import Dot, Registers
from headrace._src.compiler.views import VIEWS
from headrace._src.ir import build, nodes
from headrace._src.ir.nodes import Node

Bounds = tuple[int, int]

_SHALLOWEST = 5
_FEW_ROWS = 16
"""Such a product waits for its weights, so they stay bytes and are widened as they are loaded."""
_LARGE_WEIGHTS = 1 << 16
_FURTHEST_BACK = 12


def use_integer_tiles(node: Node, registers: Registers) -> Node:
    if type(node) is not nodes.Contract or (dot := dot_for(node, registers)) is None:
        return node
    a, b = node.inputs
    offset = _offset_into(dot.left, bounds(a))
    rows = math.prod(a.shape[node.batch_rank : a.ndim - node.depth_rank])
    stays_bytes = rows <= _FEW_ROWS or (registers.shares_weights and b.size >= _LARGE_WEIGHTS)
    right = np.int8 if stays_bytes and _offset_into(np.int8, bounds(b)) == 0 else dot.right
    assert offset is not None
    product = node.remade([narrowed(a, dot.left, offset), narrowed(b, right)])
    return with_offset_restored(product, node, offset)


def dot_for(node: nodes.Contract, registers: Registers) -> Dot | None:
    """The best instruction that the operands are sure to fit."""
    a, b = node.inputs
    depth = math.prod(a.shape[a.ndim - node.depth_rank :])
    if not node.dtype == a.dtype == np.int32 or depth < _SHALLOWEST:
        return None
    left, right = bounds(a), bounds(b)
    for dot in registers.dots:
        if _offset_into(dot.left, left) is not None and _offset_into(dot.right, right) == 0:
            return dot
    return None


def bounds(node: Node, steps: int = _FURTHEST_BACK) -> Bounds:
    """The least and the greatest value that an array of integers can have."""
    limits = np.iinfo(node.dtype)
    low, high = limits.min, limits.max
    match node if steps else None:
        case nodes.Constant(value=value):
            low, high = int(value.min()), int(value.max())
        case nodes.View() | nodes.Reshape() | nodes.Pad():
            ends = [end for x in node.inputs for end in bounds(x, steps - 1)]
            low, high = min(ends), max(ends)
        case nodes.Map(function="cast", inputs=(x,)) if x.dtype.kind in "iu":
            low, high = bounds(x, steps - 1)
        case nodes.Map() if (shift := _shift_of(node)) is not None:
            low, high = (end + shift for end in bounds(node.inputs[0], steps - 1))
    return (low, high) if limits.min <= low and high <= limits.max else (limits.min, limits.max)


def _shift_of(node: Node) -> int | None:
    """The one number that a node adds to its first input, if that is what it does."""
    if not isinstance(node, nodes.Map) or node.function not in ("add", "subtract"):
        return None
    amount = build.uniform_value(node.inputs[1])
    return None if amount is None else int(amount) * (1 if node.function == "add" else -1)


def _offset_into(dtype: Any, span: Bounds) -> int | None:
    """What to subtract so that the span fits the dtype."""
    limits, (low, high) = np.iinfo(dtype), span
    if limits.min <= low and high <= limits.max:
        return 0
    return low - limits.min if high - low <= limits.max - limits.min else None


def narrowed(node: Node, dtype: Any, offset: int = 0, steps: int = _FURTHEST_BACK) -> Node:
    """`node - offset` in a dtype that holds it. Windows and padding come after the conversion."""

    def inner(x: Node, offset: int = offset) -> Node:
        return narrowed(x, dtype, offset, steps - 1)

    if isinstance(node, nodes.Constant):
        return build.constant((node.value.astype(np.int64) - offset).astype(dtype))
    if steps and isinstance(node, (*VIEWS, nodes.Pad)):
        return node.remade(map(inner, node.inputs), dtype=np.dtype(dtype))
    if steps and (shift := _shift_of(node)) is not None and node.dtype.itemsize >= 2:
        return inner(node.inputs[0], offset - shift)
    if steps and isinstance(node, nodes.Map) and node.function == "cast":
        (source,) = node.inputs
        if source.dtype.kind in "iu" and np.can_cast(source.dtype, node.dtype):
            return inner(source)
    node = build.cast(node, dtype)
    return build.elementwise("subtract", [node, wrapped(offset, dtype)], dtype) if offset else node


def wrapped(number: int, dtype: Any) -> Node:
    """A constant that equals `number` in the wrapping arithmetic of a dtype of up to 32 bits."""
    return build.constant(np.array(number % 2**32).astype(dtype))


def with_offset_restored(product: Node, original: nodes.Contract, offset: int) -> Node:
    """Adds to a product what it lost when `offset` was taken from each element of its left."""
    if not offset:
        return product
    (a, b), batch = original.inputs, original.batch_rank
    depth, amount = range(batch, batch + original.depth_rank), wrapped(offset, np.int32)
    if isinstance(b, nodes.Constant) and isinstance(amount, nodes.Constant):
        lost = build.constant(b.value.sum(tuple(depth), np.int32) * amount.value)
    else:
        lost = build.elementwise("multiply", [build.reduce("add", b, depth), amount], np.int32)
    rows = (1,) * (a.ndim - batch - original.depth_rank)
    lost = build.reshape(lost, lost.shape[:batch] + rows + lost.shape[batch:])
    return build.elementwise("add", [product, lost], np.int32)
