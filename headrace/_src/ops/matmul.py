"""Matrix products, and transposes of the last two axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply, convert, convert_all, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import casts, families, filling, joining, shaping


def _product_shape(a: shapes.Shape, b: shapes.Shape, flip_a: bool, flip_b: bool) -> shapes.Shape:
    if a is None or b is None:
        return None
    rows, depth = a[-2:][:: -1 if flip_a else 1]
    other_depth, columns = b[-2:][:: -1 if flip_b else 1]
    if not shapes.compatible((depth,), (other_depth,)):
        left, right = (
            shapes.describe(shape) + " transposed" * flip
            for shape, flip in ((a, flip_a), (b, flip_b))
        )
        raise ValueError(
            f"inner dimensions must be equal, but are {depth} and {other_depth} "
            f"in {left} times {right}"
        )
    batch = shapes.broadcast(a[:-2], b[:-2])
    assert batch is not None
    return (*batch, rows, columns)


def _infer_matmul(a: Spec, b: Spec, transpose_a: bool, transpose_b: bool) -> Spec:
    left, right = shapes.with_rank(a.shape, 2, "a"), shapes.with_rank(b.shape, 2, "b")
    return Spec(a.dtype, _product_shape(left, right, transpose_a, transpose_b))


def _infer_batched(x: Spec, y: Spec, adj_x: bool, adj_y: bool) -> Spec:
    left = shapes.with_rank_at_least(x.shape, 2, "a")
    right = shapes.with_rank_at_least(y.shape, 2, "b")
    return Spec(x.dtype, _product_shape(left, right, adj_x, adj_y))


def _matmul(a: Array, b: Array, transpose_a: bool, transpose_b: bool) -> Array:
    return primitives.matmul(a.T if transpose_a else a, b.T if transpose_b else b)


def _adjoint(x: Array) -> Array:
    return np.swapaxes(np.conj(x) if x.dtype.kind == "c" else x, -1, -2)


def _batched(x: Array, y: Array, adj_x: bool, adj_y: bool) -> Array:
    return primitives.matmul(_adjoint(x) if adj_x else x, _adjoint(y) if adj_y else y)


def _matmul_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    a, b = map(casts.conj, op.inputs)
    flip_a, flip_b = op.attrs["transpose_a"], op.attrs["transpose_b"]
    products = [
        (b, grad, flip_b, True) if flip_a else (grad, b, False, not flip_b),
        (grad, a, True, flip_a) if flip_b else (a, grad, not flip_a, False),
    ]
    return [matmul(*each) if op.needs_gradient(n) else None for n, each in enumerate(products)]


def _batched_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    def product(a: Any, b: Any, adjoint_a: bool, adjoint_b: bool) -> Tensor:
        return matmul(a, b, adjoint_a=adjoint_a, adjoint_b=adjoint_b)

    x, y = op.inputs
    adj_x, adj_y = op.attrs["adj_x"], op.attrs["adj_y"]
    for_x = product(y, grad, adj_y, True) if adj_x else product(grad, y, False, not adj_y)
    for_x = families.unbroadcast(for_x, x, [_batch_of(y)])
    batch = _batch_of(x)
    if y.spec.rank == 2 and not adj_x and shapes.is_known(y.spec.shape) and all(y.spec.shape):
        # One product over all the rows, rather than a product for each matrix and then their sum.
        depth, columns = y.spec.shape[:: -1 if adj_y else 1]
        x, grad = shaping.reshape(x, [-1, depth]), shaping.reshape(grad, [-1, columns])
        batch = ()
    for_y = product(grad, x, True, adj_x) if adj_y else product(x, grad, not adj_x, False)
    return [for_x, families.unbroadcast(for_y, y, [batch])]


def _batch_of(x: Tensor) -> shapes.Shape:
    """The shape that `x` broadcasts the other operand against."""
    return None if x.spec.shape is None else (*x.spec.shape[:-2], 1, 1)


MATMUL = define(
    OpDef(
        "MatMul",
        "a: T, b: T",
        _infer_matmul,
        _matmul,
        _matmul_gradient,
        attrs={"transpose_a": False, "transpose_b": False},
        accepts=dtypes.NUMBERS,
    )
)
BATCH_MATMUL = define(
    OpDef(
        "BatchMatMulV2",
        "x: T, y: T",
        _infer_batched,
        _batched,
        _batched_gradient,
        attrs={"adj_x": False, "adj_y": False},
        accepts=dtypes.NUMBERS,
    )
)


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: str | None = None,
) -> Tensor:
    """The matrix product over the last two axes. The other axes broadcast.

    `a_is_sparse`, `b_is_sparse`, `grad_a` and `grad_b` are hints that do not change the result.
    """
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("matmul can take an operand's transpose or its adjoint, but not both.")
    flip_a, flip_b = bool(transpose_a or adjoint_a), bool(transpose_b or adjoint_b)
    with op_scope(name, "MatMul", a, b) as scope:
        a, b = convert_all(a, b, names="ab")
        if output_type is not None:
            a, b = casts.cast(a, output_type), casts.cast(b, output_type)
        # MatMul transposes and BatchMatMulV2 takes adjoints. A conjugate turns one into the other.
        if a.spec.rank == b.spec.rank == 2:
            a, b = casts.conj(a) if adjoint_a else a, casts.conj(b) if adjoint_b else b
            return apply(MATMUL, a, b, name=scope, transpose_a=flip_a, transpose_b=flip_b)
        a, b = casts.conj(a) if transpose_a else a, casts.conj(b) if transpose_b else b
        return apply(BATCH_MATMUL, a, b, name=scope, adj_x=flip_a, adj_y=flip_b)


def sparse_matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """`matmul` in float32, of dense matrices that may hold many zeros."""
    with op_scope(name, "SparseMatMul", a, b) as scope:
        a, b = (casts.cast(x, dtypes.float32) for x in (a, b))
        return apply(MATMUL, a, b, name=scope, transpose_a=transpose_a, transpose_b=transpose_b)


def matvec(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of the matrices `a` and the vectors `b`."""
    with op_scope(name, "MatVec", a, b):
        a, b = convert_all(a, b, names="ab")
        columns = matmul(a, shaping.expand_dims(b, -1), transpose_a, adjoint_a=adjoint_a)
        return shaping.squeeze(columns, [-1])


def matrix_transpose(a: Any, name: str = "matrix_transpose", conjugate: bool = False) -> Tensor:
    """`a` with its last two axes swapped."""
    with op_scope(name, "matrix_transpose", a):
        a = convert(a, name="a")
        shapes.with_rank_at_least(a.spec.shape, 2, "A matrix")
        order: Any
        if a.spec.rank is None:
            rank = shaping.rank(a)
            order = joining.concat([filling.range(rank - 2), [rank - 1, rank - 2]], 0)
        else:
            order = [*range(a.spec.rank - 2), a.spec.rank - 1, a.spec.rank - 2]
        return shaping.transpose(a, order, conjugate=conjugate)


def adjoint(matrix: Any, name: str | None = None) -> Tensor:
    """The conjugate of `matrix`, with its last two axes swapped."""
    return matrix_transpose(matrix, name or "adjoint", conjugate=True)
