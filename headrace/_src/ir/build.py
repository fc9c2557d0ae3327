"""Constructors of nodes. They check shapes, and fold views of views and of constants."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from headrace._src.ir import nodes
from headrace._src.ir.nodes import Extents, Node


def constant(value: Any, dtype: Any = None) -> Node:
    """A constant. One that NumPy holds as a broadcast stays a broadcast."""
    array = np.asarray(value)
    if array.size == 0:
        return nodes.Constant((), array.shape, np.dtype(dtype or array.dtype), array)
    core = array[(*(slice(None) if step else slice(1) for step in array.strides), ...)]
    core = core.astype(dtype or core.dtype, copy=False)
    return broadcast(nodes.Constant((), core.shape, core.dtype, core), array.shape)


def full(shape: Extents, value: Any, dtype: Any) -> Node:
    return broadcast(constant(value, dtype), shape)


def behind_views(node: Node) -> Node:
    """The array whose elements a chain of views and reshapes shows."""
    while isinstance(node, (nodes.View, nodes.Reshape)):
        node = node.inputs[0]
    return node


def uniform_value(node: Node) -> Any:
    """The one value that all of a constant's elements are stored as, or None."""
    node = behind_views(node)
    return node.value.flat[0] if isinstance(node, nodes.Constant) and node.size == 1 else None


def elementwise(function: str, inputs: Sequence[Node], dtype: Any) -> Node:
    shapes = {node.shape for node in inputs} - {()}
    shape = next(iter(shapes)) if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    operands = tuple(broadcast(node, shape) for node in inputs)
    return nodes.Map(operands, shape, np.dtype(dtype), function)


def cast(x: Node, dtype: Any) -> Node:
    if x.dtype == dtype:
        return x
    if isinstance(x, nodes.Constant):
        return constant(x.value, dtype)
    return elementwise("cast", [x], dtype)


def copy(x: Node) -> Node:
    """The same value in memory of its own."""
    return nodes.Map((x,), x.shape, x.dtype, "copy")


def view(x: Node, shape: Extents, starts: Sequence[int], steps: Sequence[Sequence[int]]) -> Node:
    if 0 in shape:
        return constant(np.empty(shape, x.dtype))
    origin = np.array(starts, np.int64)
    matrix = np.array(steps, np.int64).reshape(x.ndim, len(shape)) * (np.array(shape) > 1)
    _check_view(x, shape, origin, matrix)
    if isinstance(x, nodes.View):
        inner = np.array(x.steps, np.int64).reshape(len(x.starts), x.ndim)
        origin, matrix, x = (
            np.array(x.starts, np.int64) + inner @ origin,
            inner @ matrix,
            x.inputs[0],
        )
    if shape == x.shape and np.array_equal(matrix, np.diag(np.array(shape) > 1)):
        return x
    if isinstance(x, nodes.Constant) and math.prod(shape) <= x.size:
        onward: Any = (*(slice(start, None) for start in origin), ...)
        corner = x.value[onward]
        strides = (np.array(corner.strides, np.int64) @ matrix).tolist()
        return nodes.Constant((), shape, x.dtype, _strided(corner, shape, strides))
    rows = tuple(map(tuple, matrix.tolist()))
    return nodes.View((x,), shape, x.dtype, tuple(origin.tolist()), rows)


def _strided(array: np.ndarray, shape: Extents, strides: list[int]) -> np.ndarray:
    # as_strided goes through the array interface, which cannot name bfloat16.
    return as_strided(array.view(f"u{array.itemsize}"), shape, strides).view(array.dtype)


def reach_of(shape: Extents, starts: Any, steps: Any) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest index that a view reads on each axis of its input."""
    matrix = np.asarray(steps, np.int64).reshape(len(starts), len(shape))
    reach = matrix * (np.array(shape, np.int64) - 1)
    return starts + np.minimum(reach, 0).sum(1), starts + np.maximum(reach, 0).sum(1)


def _check_view(x: Node, shape: Extents, origin: np.ndarray, matrix: np.ndarray) -> None:
    low, high = reach_of(shape, origin, matrix)
    if (low < 0).any() or (high >= x.shape).any():
        raise ValueError(f"a view of shape {list(shape)} reaches outside shape {list(x.shape)}")


def broadcast(x: Node, shape: Extents) -> Node:
    if x.shape == shape:
        return x
    if not x.shape and type(x) is not nodes.View and math.prod(shape) > 1:  # The commonest by far.
        return nodes.View((x,), shape, x.dtype, (), ())
    if np.broadcast_shapes(x.shape, shape) != shape:
        raise ValueError(f"cannot broadcast shape {list(x.shape)} to {list(shape)}")
    lead = len(shape) - x.ndim
    steps = [[i == lead + a and n != 1 for i in range(len(shape))] for a, n in enumerate(x.shape)]
    return view(x, shape, [0] * x.ndim, steps)


def transpose(x: Node, order: Sequence[int]) -> Node:
    if sorted(order) != list(range(x.ndim)):
        raise ValueError(f"{list(order)} is not an order of {x.ndim} axes")
    steps = [[source == axis for source in order] for axis in range(x.ndim)]
    return view(x, tuple(x.shape[axis] for axis in order), [0] * x.ndim, steps)


def sliced(x: Node, ranges: Sequence[range]) -> Node:
    steps = np.diag([r.step if len(r) > 1 else 0 for r in ranges]).tolist() if ranges else []
    return view(x, tuple(map(len, ranges)), [r.start for r in ranges], steps)


def reshape(x: Node, shape: Extents) -> Node:
    if math.prod(shape) != x.size or any(extent < 0 for extent in shape):
        raise ValueError(f"cannot reshape {list(x.shape)} to {list(shape)}")
    if isinstance(x, nodes.Reshape):
        x = x.inputs[0]
    if x.shape == shape:
        return x
    if isinstance(x, nodes.Constant):
        return nodes.Constant((), shape, x.dtype, x.value.reshape(shape))
    return nodes.Reshape((x,), shape, x.dtype)


def pad(x: Node, widths: Sequence[Sequence[int]], fill: Node) -> Node:
    if any(width < 0 for pair in widths for width in pair):
        raise ValueError(f"paddings must not be negative, but are {widths}")
    shape = tuple(low + n + high for n, (low, high) in zip(x.shape, widths, strict=True))
    fill = reshape(cast(fill, x.dtype), ())
    if shape == x.shape:
        return x
    if x.size == 0:
        return broadcast(fill, shape)
    if isinstance(x, nodes.Constant) and isinstance(fill, nodes.Constant):
        return constant(np.pad(x.value, np.array(widths), constant_values=fill.value))
    return nodes.Pad((x, fill), shape, x.dtype, tuple(low for low, _ in widths))


def concatenate(parts: Sequence[Node], axis: int) -> Node:
    first = parts[0]
    if len({(part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
        raise ValueError(f"cannot concatenate shapes {[list(part.shape) for part in parts]}")
    filled = tuple(part for part in parts if part.shape[axis]) or (first,)
    if len(filled) == 1:
        return filled[0]
    length = sum(part.shape[axis] for part in filled)
    shape = (*first.shape[:axis], length, *first.shape[axis + 1 :])
    return nodes.Concat(filled, shape, first.dtype, axis)


def gather(x: Node, indices: Node, axis: int) -> Node:
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    if x.size == 0:
        return full(shape, 0, x.dtype)
    return nodes.Gather((x, indices), shape, x.dtype, axis)


def scatter(function: str, base: Node, indices: Node, updates: Node) -> Node:
    if base.size == 0 or indices.size == 0:
        return base
    updates = broadcast(cast(updates, base.dtype), indices.shape + base.shape[1:])
    return nodes.Scatter((base, indices, updates), base.shape, base.dtype, function)


def identity_of(function: str, dtype: np.dtype[Any]) -> Any:
    """The result of reducing nothing."""
    if function in ("add", "multiply"):
        return dtype.type(function == "multiply")
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min if function == "maximum" else np.iinfo(dtype).max)
    if dtype.kind == "b":
        return np.bool_(function == "minimum")
    return dtype.type(-np.inf if function == "maximum" else np.inf)


def reduce(function: str, x: Node, axes: Sequence[int]) -> Node:
    shape = tuple(extent for axis, extent in enumerate(x.shape) if axis not in axes)
    if x.size == 0:
        return full(shape, identity_of(function, x.dtype), x.dtype)
    if x.size == math.prod(shape):
        return reshape(x, shape)
    return nodes.Reduce((x,), shape, x.dtype, function, tuple(sorted(axes)))


def contract(a: Node, b: Node, batch_rank: int, depth_rank: int, dtype: Any = None) -> Node:
    kept, columns = a.ndim - depth_rank, batch_rank + depth_rank
    dtype = np.dtype(dtype or a.dtype)
    if a.shape[:batch_rank] + a.shape[kept:] != b.shape[:columns]:
        raise ValueError(f"cannot contract shapes {list(a.shape)} and {list(b.shape)}")
    shape = a.shape[:kept] + b.shape[columns:]
    if a.size == 0 or b.size == 0:
        return full(shape, 0, dtype)
    return nodes.Contract((a, b), shape, dtype, batch_rank, depth_rank)
