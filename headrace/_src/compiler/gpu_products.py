"""Laying contractions out for a GPU.

A product of matrices goes to the BLAS library, if need be from a copy. A convolution's windows are
far larger than the image behind them, so it reads them in place, in a kernel of ours. Either way
the node is a tiled contraction whose panels are single columns, which lets `b` have any strides.
"""

from __future__ import annotations

import math

from headrace._src.compiler import tiling, views
from headrace._src.compiler.indexing import Index, Var
from headrace._src.compiler.rewrites import as_reduction, largest_divisor
from headrace._src.ir import build, nodes
from headrace._src.ir.nodes import Node

_ENOUGH_RESULTS = 1 << 20
"""About what it takes to give each multiprocessor of a large GPU two tiles."""
_SHORTEST_DEPTH_PART = 256
_LARGEST_BLAS_SIZE = 2**31 - 1


def split_deep_contractions(node: Node) -> Node:
    """Cuts the depth of a small result, such as a filter's gradient, as the library would."""
    if not isinstance(node, nodes.Contract) or not node.depth_rank or _suits_library(node):
        return node
    depth = node.inputs[0].shape[-node.depth_rank :]
    wanted = min(_ENOUGH_RESULTS // max(1, node.size), math.prod(depth) // _SHORTEST_DEPTH_PART)
    parts = largest_divisor(depth[0], wanted)
    return tiling.split_depth(node, parts) if parts > 1 else node


def lay_out_contractions(node: Node) -> Node:
    if not isinstance(node, nodes.Contract):
        return node
    a, b = _matrices(node)
    if node.dtype.kind != "f" or min(*a.shape[1:], b.shape[2]) == 1:
        return as_reduction(node)
    product: Node
    if _suits_library(node):
        a, b = (x if _is_blas_matrix(x) else build.copy(x) for x in (a, b))
        inputs, shape = (a, build.reshape(b, (*b.shape, 1))), (*a.shape[:2], b.shape[2])
        product = nodes.LibraryContract(inputs, shape, node.dtype, 1, 1, 1)
    else:
        left, right = node.inputs
        inner = right.shape[: node.batch_rank + node.depth_rank]
        inputs = left, build.reshape(right, (*inner, b.shape[2], 1))
        shape = *left.shape[: left.ndim - node.depth_rank], b.shape[2]
        product = nodes.TiledContract(
            inputs, shape, node.dtype, node.batch_rank, node.depth_rank, 1
        )
    return build.reshape(product, node.shape)


def _matrices(node: nodes.Contract) -> tuple[Node, Node]:
    """The operands, each as one batch of matrices."""
    batch, rows, depth, columns = map(math.prod, tiling.Sizes.of(node))
    a, b = node.inputs
    return build.reshape(a, (batch, rows, depth)), build.reshape(b, (batch, depth, columns))


def _suits_library(node: nodes.Contract) -> bool:
    return all(
        max(x.shape) <= _LARGEST_BLAS_SIZE
        and (x.size <= build.behind_views(x).size or _is_blas_matrix(x))
        for x in _matrices(node)
    )


def _is_blas_matrix(x: Node) -> bool:
    """Whether it is in memory by rows or by columns, which do not overlap."""
    axes = [Var(name, extent) for name, extent in zip("brc", x.shape, strict=True)]
    source, position = views.strided_source(x, tuple(map(Index.of, axes)))
    if source.size > build.behind_views(source).size:
        return False  # It would be stored, and is larger than what it is a view of.
    batch, down, across = map(position.coefficient, axes)
    fits = (across == 1 and down >= x.shape[2]) or (down == 1 and across >= x.shape[1])
    return fits and batch >= 0 and max(down, across) <= _LARGEST_BLAS_SIZE
