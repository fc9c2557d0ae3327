"""A sparse matrix times a dense one, and a dense product at a few places: each other's gradient."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ir.tracer import is_traced
from headrace._src.ops import casts, coordinates, filling

_CHUNK_ELEMENTS = 1 << 16
"""The most products that the interpreter holds at once."""


def _chunks(count: int, width: int) -> Iterator[slice]:
    step = max(1, _CHUNK_ELEMENTS // max(width, 1))
    return (slice(start, start + step) for start in range(0, count, step))


def _infer_matmul(indices: Spec, values: Spec, a_shape: Spec, b: Spec, transpose_a: bool) -> Spec:
    coordinates.entries_shape(indices, values, a_shape)
    dims = shapes.with_rank(a_shape.as_shape(), 2, "the sparse matrix")
    rows, depth = dims[::-1] if transpose_a else dims
    b_depth, columns = shapes.with_rank(b.shape, 2, "the dense matrix")
    shapes.merge_dim(depth, b_depth, "the inner dimensions")
    return Spec(b.dtype, (rows, columns))


def _matmul(indices: Array, values: Array, a_shape: np.ndarray, b: Array, transpose_a: bool) -> Any:
    coordinates.require_inside(indices, a_shape)
    targets, sources = indices[:, int(transpose_a)], indices[:, 1 - transpose_a]
    shape = (a_shape[int(transpose_a)].item(), b.shape[1])
    if is_traced(indices, values, b):
        products = values[:, None] * primitives.gather(b, sources)
        return primitives.scatter("add", filling.zeros_array(shape, b.dtype), targets, products)
    result, order = np.zeros(shape, b.dtype), np.argsort(targets, kind="stable")
    for chunk in _chunks(len(order), shape[1]):
        at = order[chunk]
        rows, products = targets[at], values[at, None] * b[sources[at]]
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        result[rows[starts]] += np.add.reduceat(products, starts, dtype=b.dtype)
    return result


def _matmul_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    indices, values, a_shape, b = op.inputs
    flipped = op.attrs["transpose_a"]
    factors = (casts.conj(b), grad) if flipped else (grad, casts.conj(b))
    for_b = apply(MATMUL, indices, casts.conj(values), a_shape, grad, transpose_a=not flipped)
    for_b.set_shape(b.spec.shape)
    return [None, apply(SAMPLED_MATMUL, indices, a_shape, *factors), None, for_b]


MATMUL: OpDef = define(
    OpDef(
        "SparseTensorDenseMatMul",
        "a_indices: int64, a_values: T, a_shape: static int64, b: T",
        _infer_matmul,
        _matmul,
        _matmul_gradient,
        accepts=dtypes.NUMBERS,
    )
)


def _sampled_matmul(indices: Array, shape: np.ndarray, a: Array, b: Array) -> Array:
    def dots(at: Array) -> Array:
        return primitives.total(
            primitives.gather(a, at[:, 0]) * primitives.gather(b, at[:, 1]), [1]
        )

    coordinates.require_inside(indices, shape)
    if is_traced(indices, a, b) or not len(indices):
        return dots(indices)
    return np.concatenate([dots(indices[chunk]) for chunk in _chunks(len(indices), a.shape[1])])


def _sampled_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    indices, shape, a, b = op.inputs
    for_a = apply(MATMUL, indices, grad, shape, casts.conj(b), transpose_a=False)
    return [None, None, for_a, apply(MATMUL, indices, grad, shape, casts.conj(a), transpose_a=True)]


SAMPLED_MATMUL: OpDef = define(
    OpDef(
        "SampledMatMul",
        "indices: int64, shape: static int64, a: T, b: T",
        lambda indices, shape, a, b: Spec(a.dtype, shapes.with_rank(indices.shape, 2)[:1]),
        _sampled_matmul,
        _sampled_gradient,
        accepts=dtypes.NUMBERS,
    )
)
"""The elements of `a` times the transpose of `b` that are at `indices`."""
