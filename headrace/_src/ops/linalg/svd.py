"""The singular value decomposition, and the pseudo-inverse and rank that come from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    binary,
    casts,
    diagonals,
    filling,
    joining,
    logic,
    matmul,
    reductions,
    scattering,
    shaping,
    slicing,
)
from headrace._src.ops.linalg import matrices
from headrace._src.ops.linalg.matrices import as_column, as_row


def _infer(x: Spec, compute_uv: bool, full_matrices: bool) -> list[Spec]:
    batch, rows, columns = matrices.parts(x)
    count = matrices.shorter(rows, columns)
    bases = [
        matrices.batched(x.dtype, batch, size, size if full_matrices else count)
        for size in (rows, columns)
    ]
    values = matrices.batched(x.dtype, batch, count)
    return [values, *(bases if compute_uv else [Spec(x.dtype, (0,))] * 2)]


def _svd(x: np.ndarray, compute_uv: bool, full_matrices: bool) -> list[np.ndarray]:
    is_finite = np.isfinite(x).all((-2, -1), keepdims=True)
    x = np.where(is_finite, x, 0)  # LAPACK would fail the whole batch, or never end.
    if not compute_uv:
        values = np.linalg.svd(x, compute_uv=False)
        return [np.where(is_finite[..., 0], values, np.nan), np.zeros(0), np.zeros(0)]
    u, values, v_adjoint = np.linalg.svd(x, full_matrices)
    bases = (np.where(is_finite, basis, np.nan) for basis in (u, matrices.adjoint_of(v_adjoint)))
    return [np.where(is_finite[..., 0], values, np.nan), *bases]


def _thin(basis: Tensor, grad: Tensor | None, count: Any) -> tuple[Tensor, Tensor | None]:
    """The first `count` columns of a square basis, and their gradient. The rest turn with them."""
    first, rest = basis[..., :count], basis[..., count:]
    if grad is None:
        return first, None
    if (rest.spec.shape or [None])[-1] not in (0, 1):
        raise NotImplementedError(
            "With full_matrices, the SVD has a gradient only if the sides are known to differ by "
            "at most 1."
        )
    turn = matmul.matmul(grad[..., count:], first, adjoint_a=True)
    return first, grad[..., :count] - rest @ turn


def _through_left_basis(u: Tensor, s: Tensor, v: Tensor, for_u: Tensor) -> Tensor:
    overlap = matmul.matmul(u, for_u, adjoint_a=True)
    inverse = as_row(matrices.safe_reciprocal(s))
    turn = matrices.inverse_gaps(s * s) * overlap
    inner = (turn + matmul.adjoint(turn)) * as_row(s)
    if u.dtype.is_complex:  # Each basis answers for half of a change in phase.
        inner += 0.25 * diagonals.band_part(overlap - matmul.adjoint(overlap), 0, 0) * inverse
    left = u @ inner
    _, rows, columns = matrices.parts(u.spec)
    if rows is None or rows != columns:
        left += (for_u - u @ overlap) * inverse
    return matmul.matmul(left, v, adjoint_b=True)


def _gradient(
    op: Operation, for_s: Tensor | None, for_u: Tensor | None, for_v: Tensor | None
) -> Tensor:
    s, u, v = op.outputs
    if not op.attrs["compute_uv"]:
        (s, u, v), for_u, for_v = apply(SVD, op.inputs[0]), None, None
    elif op.attrs["full_matrices"]:
        count = shaping.size_of(s, -1)
        (u, for_u), (v, for_v) = _thin(u, for_u, count), _thin(v, for_v, count)
    scales = matrices.real_part(matrices.or_zeros(for_s, s))
    total = matmul.matmul(u * as_row(scales), v, adjoint_b=True)
    if for_u is not None:
        total += _through_left_basis(u, s, v, for_u)
    if for_v is not None:
        total += matmul.adjoint(_through_left_basis(v, s, u, for_v))
    return total


SVD = matrices.lapack_op(
    "Svd", "input: T", _infer, _svd, _gradient, compute_uv=True, full_matrices=False
)


def svd(
    tensor: Any, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None
) -> Any:
    """`s, u, v`, where `tensor` is `u @ diag(s) @ adjoint(v)`, or `s` alone, largest first."""
    options = {"compute_uv": bool(compute_uv), "full_matrices": bool(full_matrices)}
    s, u, v = apply(SVD, tensor, name=name, **options)
    return (casts.real(s), u, v) if compute_uv else casts.real(s)


def spectral_norm(x: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
    """The largest singular value of the matrices that span a pair of axes."""
    rank = x.spec.rank
    order: Any
    if rank is None:
        count = shaping.rank(x)
        pair = (convert(list(axes)) + count) % count
        others = reductions.reduce_all(logic.not_equal(as_column(filling.range(count)), pair), 1)
        order = joining.concat([slicing.boolean_mask(filling.range(count), others), pair], 0)
    else:
        last = [shapes.normalize_axis(axis, rank) for axis in axes]
        order = [*(axis for axis in range(rank) if axis not in last), *last]
    values = as_row(svd(shaping.transpose(x, order), compute_uv=False))
    back = scattering.invert_permutation(order) if rank is None else np.argsort(order)
    in_place = shaping.transpose(values, back)
    return reductions.reduce_max(in_place, axes, keepdims)


def _real_matrices(a: Any) -> Tensor:
    x = convert(a, name="a", hint=None if hasattr(a, "dtype") else dtypes.float32)
    if not x.dtype.is_floating:
        raise TypeError(f"The matrices must be real floats, not {x.dtype.name}.")
    matrices.parts(x.spec, "a")
    return x


def _rounding(x: Tensor) -> Tensor:
    """The share of the largest singular value that rounding errors may add up to."""
    longer = binary.maximum(shaping.size_of(x, -2), shaping.size_of(x, -1))
    return casts.cast(longer, x.dtype) * float(ml_dtypes.finfo(x.dtype.numpy).eps)


def pinv(a: Any, rcond: Any = None, validate_args: bool = False, name: str | None = None) -> Tensor:
    """The pseudo-inverse. Singular values up to `rcond` times the largest count as zero."""
    with op_scope(name, "pinv", a, rcond):
        x = _real_matrices(a)
        share = 10 * _rounding(x) if rcond is None else convert(rcond, x.dtype, "rcond")
        s, u, v = svd(x)
        is_kept = s > as_column(share * reductions.reduce_max(s, -1))
        return matmul.matmul(v / as_row(logic.where(is_kept, s, np.inf)), u, adjoint_b=True)


def matrix_rank(
    a: Any, tol: Any = None, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The number of singular values above `tol`, which by default allows for rounding."""
    with op_scope(name, "matrix_rank", a, tol):
        x = _real_matrices(a)
        s = svd(x, compute_uv=False)
        if tol is None:
            tol = _rounding(x) * reductions.reduce_max(s, -1, keepdims=True)
        return reductions.reduce_sum(casts.cast(s > tol, dtypes.int32), -1)
