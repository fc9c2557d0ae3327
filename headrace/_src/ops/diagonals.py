"""Diagonals and bands of matrices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._src.core import shapes
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import arguments, filling, joining, reductions, shaping


def _grid(rows: int, columns: int, like: Array) -> tuple[Array, Array]:
    """Row and column numbers, which broadcast to a matrix."""
    dtype = np.int32 if rows * columns < 2**30 else np.int64
    return primitives.iota(rows, dtype, like)[:, None], primitives.iota(columns, dtype, like)


def _infer_band_part(x: Spec, lower: Spec, upper: Spec) -> Spec:
    shapes.with_rank(lower.shape, 0, "num_lower")
    shapes.with_rank(upper.shape, 0, "num_upper")
    return Spec(x.dtype, shapes.with_rank_at_least(x.shape, 2))


def _band_part(x: Array, lower: np.ndarray, upper: np.ndarray) -> Array:
    rows, columns = x.shape[-2:]
    below = min(lower.item(), rows) if lower >= 0 else rows
    above = min(upper.item(), columns) if upper >= 0 else columns
    row, column = _grid(rows, columns, x)
    inside = (row - column <= below) & (column - row <= above)
    return np.where(inside, x, filling.zeros_array((), x.dtype))


BAND_PART = define(
    OpDef(
        "MatrixBandPart",
        "input: T, num_lower: static index, num_upper: static index",
        _infer_band_part,
        _band_part,
        lambda op, grad: [band_part(grad, *op.inputs[1:]), None, None],
    )
)


def band_part(input: Any, num_lower: Any, num_upper: Any, name: str | None = None) -> Tensor:
    """Each matrix, zeroed outside a band around its diagonal. A negative width keeps it all."""
    return apply(BAND_PART, input, num_lower, num_upper, name=name)


# A band is stored a diagonal to a row, highest first. `align` says at which end of its row a
# short diagonal lies: those above the main one, then those below.

_ALIGNMENTS = ("RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT")


def _band(k: np.ndarray) -> tuple[int, int]:
    """The lowest and highest diagonals that `k` names."""
    if k.ndim > 1 or k.size not in (1, 2) or k.flat[0] > k.flat[-1]:
        raise ValueError(f"k must be a diagonal or a (low, high) pair, but is {k.tolist()}")
    return int(k.flat[0]), int(k.flat[-1])


def _band_shape(dims: shapes.Shape, k: Spec, align: str) -> shapes.Shape:
    if align not in _ALIGNMENTS:
        raise ValueError(f"align {align!r} is not one of {_ALIGNMENTS}")
    if shapes.with_rank_at_least(dims, 2) is None or dims is None or k.constant is None:
        return None
    (*batch, rows, columns), (low, high) = dims, _band(k.constant)
    length = None
    if rows is not None and columns is not None:
        if low <= -max(rows, 1) or high >= max(columns, 1):
            raise ValueError(f"a matrix of shape {[rows, columns]} has no diagonals {[low, high]}")
        length = min(rows + min(high, 0), columns - max(low, 0))
    return (*batch, length) if low == high else (*batch, high - low + 1, length)


def _placement(diagonal: Array, rows: int, columns: int, width: int, align: str) -> Any:
    """Each diagonal's length, and where it starts in a row of `width`."""
    length = np.minimum(rows + np.minimum(diagonal, 0), columns - np.maximum(diagonal, 0))
    above, below = (side == "RIGHT" for side in align.split("_"))
    return length, (width - length) * np.where(diagonal >= 0, above, below)


def _diag_part(x: Array, k: np.ndarray, padding: Array, align: str) -> Array:
    (*batch, rows, columns), (low, high) = x.shape, _band(k)
    width = min(rows + min(high, 0), columns - max(low, 0))
    diagonal = np.arange(high, low - 1, -1)[:, None]
    length, start = _placement(diagonal, rows, columns, width, align)
    step = np.arange(width) - start
    places = (step - np.minimum(diagonal, 0)) * columns + step + np.maximum(diagonal, 0)
    band = primitives.gather(x.reshape((*batch, rows * columns)), places, len(batch))
    return (
        band[..., 0, :] if low == high else np.where((step >= 0) & (step < length), band, padding)
    )


def _set_diag(x: Array, band: Array, k: np.ndarray, align: str) -> Array:
    (*batch, rows, columns), (low, high), width = x.shape, _band(k), band.shape[-1]
    row, column = _grid(rows, columns, band)
    diagonal = column - row
    _, start = _placement(diagonal, rows, columns, width, align)
    places = np.minimum(row, column)
    if low < high:
        places = places + (high - diagonal) * width + start
    flat = band.reshape((*batch, math.prod(band.shape[len(batch) :])))
    spread = primitives.gather(flat, places, len(batch))
    return np.where((diagonal >= low) & (diagonal <= high), spread, x)


def _infer_set_diag(x: Spec, band: Spec, k: Spec, align: str) -> Spec:
    what = "the shapes of the diagonals and their new values"
    shapes.merge(_band_shape(x.shape, k, align), band.shape, what)
    return Spec(x.dtype, x.shape)


def _matrix_shape(band: shapes.Dims, k: np.ndarray, rows: Any, columns: Any) -> shapes.Dims:
    """The shape of the matrices that hold a band. -1 asks for the least number that fits."""
    low, high = _band(k)
    band_rank = 1 if low == high else 2
    shapes.with_rank_at_least(band, band_rank, "the diagonal")
    least_rows, least_columns = (
        None if band[-1] is None else band[-1] + extra for extra in (-min(high, 0), max(low, 0))
    )
    if rows == columns == -1 and least_rows is not None and least_columns is not None:
        rows = columns = max(least_rows, least_columns)
    dims = (least_rows if rows == -1 else rows, least_columns if columns == -1 else columns)
    return band[:-band_rank] + dims


def _infer_diag(band: Spec, k: Spec, rows: Spec, columns: Spec, padding: Spec, align: str) -> Spec:
    shapes.with_rank(padding.shape, 0, "padding_value")
    if band.shape is None or k.constant is None:
        return Spec(band.dtype, None)
    sizes = arguments.scalar_of(rows, "num_rows"), arguments.scalar_of(columns, "num_cols")
    matrices = Spec(band.dtype, _matrix_shape(band.shape, k.constant, *sizes))
    return _infer_set_diag(matrices, band, k, align)


def _diag(band: Array, k: np.ndarray, rows: Any, columns: Any, padding: Array, align: str) -> Array:
    dims: Any = _matrix_shape(band.shape, k, rows.item(), columns.item())
    return _set_diag(np.broadcast_to(padding, dims), band, k, align)


def _infer_diag_part(x: Spec, k: Spec, padding: Spec, align: str) -> Spec:
    shapes.with_rank(padding.shape, 0, "padding_value")
    return Spec(x.dtype, _band_shape(x.shape, k, align))


def _diag_part_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, k, _ = op.inputs
    return [set_diag(filling.zeros_like(x), grad, k=k, **op.attrs), None, None]


def _set_diag_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    _, band, k = op.inputs
    rest = set_diag(grad, filling.zeros_like(band), k=k, **op.attrs)
    return [rest, diag_part(grad, k=k, **op.attrs), None]


DIAG = define(
    OpDef(
        "MatrixDiagV3",
        "diagonal: T, k: static int32, num_rows: static int32, num_cols: static int32, "
        "padding_value: T",
        _infer_diag,
        _diag,
        lambda op, grad: [diag_part(grad, k=op.inputs[1], **op.attrs), *[None] * 4],
    )
)
DIAG_PART = define(
    OpDef(
        "MatrixDiagPartV3",
        "input: T, k: static int32, padding_value: T",
        _infer_diag_part,
        _diag_part,
        _diag_part_gradient,
    )
)
SET_DIAG = define(
    OpDef(
        "MatrixSetDiagV3",
        "input: T, diagonal: T, k: static int32",
        _infer_set_diag,
        _set_diag,
        _set_diag_gradient,
    )
)


def _padding_for(x: Tensor, value: Any) -> Any:
    """The default of 0 also stands for False and for the empty string."""
    return filling.zeros((), x.dtype) if isinstance(value, int) and value == 0 else value


def diag(
    diagonal: Any,
    name: str = "diag",
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Matrices with `diagonal` on diagonal `k`, or on a band of them."""
    with op_scope(name, "diag", diagonal) as scope:
        x = convert(diagonal, name="diagonal")
        padding = _padding_for(x, padding_value)
        return apply(DIAG, x, k, num_rows, num_cols, padding, name=scope, align=align)


def diag_part(
    input: Any,
    name: str = "diag_part",
    k: Any = 0,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Diagonal `k` of each matrix, or a band of them."""
    with op_scope(name, "diag_part", input) as scope:
        x = convert(input, name="input")
        return apply(DIAG_PART, x, k, _padding_for(x, padding_value), name=scope, align=align)


def set_diag(
    input: Any, diagonal: Any, name: str = "set_diag", k: Any = 0, align: str = "RIGHT_LEFT"
) -> Tensor:
    """Each matrix with diagonal `k`, or a band of them, replaced."""
    return apply(SET_DIAG, input, diagonal, k, name=name, align=align)


def tensor_diag(diagonal: Any, name: str | None = None) -> Tensor:
    """A tensor of twice the rank, which is `diagonal[i...]` at `[i..., i...]` and else zero."""
    with op_scope(name, "Diag", diagonal) as scope:
        x = convert(diagonal, name="diagonal")
        shapes.with_rank_at_least(x.spec.shape, 1, "The diagonal")
        dims = shaping.shape(x)
        matrix = diag(shaping.reshape(x, [-1]))
        return shaping.reshape(matrix, joining.concat([dims, dims], 0), scope)


def tensor_diag_part(input: Any, name: str | None = None) -> Tensor:
    """The elements at `[i..., i...]` of a tensor whose shape is the same twice over."""
    with op_scope(name, "DiagPart", input) as scope:
        x = convert(input, name="input")
        if (dims := shapes.with_rank_at_least(x.spec.shape, 2, "The input")) is not None:
            shapes.merge(dims[: len(dims) // 2], dims[len(dims) // 2 :], "The shape's halves")
        half = shaping.shape(x)[: shaping.rank(x) // 2]
        side = reductions.reduce_prod(half)
        return shaping.reshape(diag_part(shaping.reshape(x, [side, side])), half, scope)
