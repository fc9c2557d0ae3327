"""Reading slices at indices that are data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply, convert, graph_of, is_tensor, op_scope
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import arguments, casts, filling, joining, scattering, shaping


def as_indices(value: Any, name: str = "indices") -> Tensor:
    """`value` as a tensor. An empty list, and int16, which kernels do not take, become int32."""
    is_empty = isinstance(value, (list, tuple)) and not value
    indices = convert(value, dtypes.int32 if is_empty else None, name)
    return casts.cast(indices, dtypes.int32) if indices.dtype is dtypes.int16 else indices


def row_dtype(indices: Array, rows: int) -> np.dtype[Any]:
    """For kernels: the dtype of `indices`, or a wider one if it cannot number so many rows."""
    return np.promote_types(indices.dtype, np.int32 if rows < 2**31 else np.int64)


def _axes(params_rank: int, indices_rank: int, axis: int, batch_dims: int) -> tuple[int, int]:
    """The axis and the number of batch dimensions, both counted from the front."""
    axis = shapes.normalize_axis(axis, params_rank)
    batch = batch_dims + indices_rank if batch_dims < 0 else batch_dims
    if not 0 <= batch <= min(axis, indices_rank):
        raise ValueError(
            f"batch_dims {batch_dims} does not fit axis {axis} and indices of rank {indices_rank}"
        )
    return axis, batch


def _infer_gather(params: Spec, indices: Spec, axis_spec: Spec, batch_dims: int) -> Spec:
    axis = arguments.scalar_of(axis_spec, "the axis")
    dims = shapes.with_rank_at_least(params.shape, 1, "params")
    if dims is None or indices.shape is None:
        return Spec(params.dtype, None)
    at, batch = _axes(len(dims), len(indices.shape), -1 if axis is None else axis, batch_dims)
    what = "the batch dimensions of params and indices"
    lead = shapes.merge(dims[:batch], indices.shape[:batch], what) or ()
    result = (*lead, *dims[batch:at], *indices.shape[batch:], *dims[at + 1 :])
    return Spec(params.dtype, shapes.unknown(len(result)) if axis is None else result)


def _batch_rows(indices: Array, batch: int, length: int) -> Array:
    """The indices as rows of a table in which each batch item has `length` rows."""
    if batch == 0:
        return indices
    items = math.prod(indices.shape[:batch])
    starts = primitives.iota(items, row_dtype(indices, items * length), like=indices) * length
    return indices + starts.reshape(indices.shape[:batch] + (1,) * (indices.ndim - batch))


def take(params: Array, indices: Array, axis: int, batch_dims: int) -> Array:
    """For kernels: what `gather` computes."""
    at, batch = _axes(params.ndim, indices.ndim, axis, batch_dims)
    _require_in_range(indices, params.shape, at)
    if batch == 0:
        return primitives.gather(params, indices, at)
    table = np.moveaxis(params, at, batch)
    table = table.reshape((math.prod(table.shape[: batch + 1]), *table.shape[batch + 1 :]))
    rows = primitives.gather(table, _batch_rows(indices, batch, params.shape[at]))
    return np.moveaxis(rows, range(indices.ndim, indices.ndim + at - batch), range(batch, at))


def _require_in_range(indices: Array, dims: Sequence[int], axis: int) -> None:
    """Any index will do if what it picks is empty."""
    if 0 not in (*dims[:axis], *dims[axis + 1 :]):
        primitives.require_in_range(indices, dims[axis])


def _gather_grad(
    grad: Array, indices: Array, axis: np.ndarray, shape: np.ndarray, batch_dims: int
) -> Array:
    dims = shape.tolist()
    at, batch = _axes(len(dims), indices.ndim, axis.item(), batch_dims)
    _require_in_range(indices, dims, at)
    lead, rest = [*dims[:batch], dims[at]], dims[batch:at] + dims[at + 1 :]
    rows = np.moveaxis(grad, range(batch, at), range(indices.ndim, indices.ndim + at - batch))
    table = filling.zeros_array((math.prod(lead), *rest), grad.dtype)
    table = primitives.scatter("add", table, _batch_rows(indices, batch, dims[at]), rows)
    return np.moveaxis(table.reshape(lead + rest), batch, at)


def _shape_beside(params: Tensor) -> Tensor:
    """A table's shape, taken on its own device so that the table is not sent."""
    if shapes.is_known(params.spec.shape):
        return shaping.shape(params)
    with graph_of(params).colocate_with(params, ignore_existing=True):
        return shaping.shape(params)


def _rows_gradient(params: Tensor, indices: Tensor, grad: Tensor) -> IndexedSlices:
    """The gradient of reading the rows `indices` of `params`."""
    dims = _shape_beside(params)
    if indices.spec.rank == 1:
        return IndexedSlices(grad, indices, dims)
    flat = shaping.reshape(indices, [-1])
    values = shaping.reshape(grad, joining.concat([shaping.shape(flat), dims[1:]], 0))
    return IndexedSlices(values, flat, dims)


def _gather_gradient(op: Operation, grad: Tensor) -> list[Any]:
    params, indices, axis = op.inputs
    if arguments.scalar_of(axis.spec, "the axis") == 0:
        return [_rows_gradient(params, indices, grad), None, None]
    return [apply(GATHER_GRAD, grad, indices, axis, shaping.shape(params), **op.attrs), None, None]


GATHER = define(
    OpDef(
        "GatherV2",
        "params: T, indices: index, axis: static index",
        _infer_gather,
        lambda params, indices, axis, batch_dims: take(params, indices, axis.item(), batch_dims),
        _gather_gradient,
        attrs={"batch_dims": 0},
        moves_data=True,
    )
)
GATHER_GRAD = define(
    OpDef(
        "GatherGrad",
        "grad: T, indices: index, axis: static index, shape: static index",
        lambda grad, indices, axis, shape, batch_dims: Spec(grad.dtype, shape.as_shape()),
        _gather_grad,
        lambda op, grad: [apply(GATHER, grad, *op.inputs[1:3], **op.attrs), None, None, None],
        accepts=dtypes.NUMBERS,
    )
)


@dispatch.overloadable("gather")
def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Tensor:
    """The slices of `params` at `indices` along `axis`. Indices are always checked."""
    axis = batch_dims if axis is None else axis
    if hasattr(indices, "dtype") and dtypes.int16 == indices.dtype:
        with graph_of(params, indices).as_default():
            indices = as_indices(indices)
    if hasattr(params, "sparse_read") and not is_tensor(axis) and axis == batch_dims == 0:
        return params.sparse_read(indices, name=name)
    return apply(GATHER, params, indices, axis, name=name, batch_dims=batch_dims)


def gather_v1(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    name: str | None = None,
    axis: Any = None,
    batch_dims: int = 0,
) -> Tensor:
    return gather(params, indices, validate_indices, axis, batch_dims, name)


def batch_gather(params: Any, indices: Any, name: str | None = None) -> Tensor:
    """`gather` by the last axis of `indices`, whose other axes are the batch."""
    with op_scope(name, "BatchGather", params, indices) as scope:
        indices = as_indices(indices)
        if indices.spec.rank is None:
            raise ValueError("batch_gather needs the rank of indices, which is not known.")
        return gather(params, indices, batch_dims=indices.spec.rank - 1, name=scope)


# Indices into several axes at once

_POLICIES = ("", "DEFAULT", "ERROR", "IGNORE")


def flat_rows(indices: Array, shape: Sequence[int], bad_indices_policy: str = "") -> Array:
    """For kernels: N-d indices as rows of `as_table(x, indices)`, where `x` has `shape`.

    An index out of range fails the op, or under the policy "IGNORE" gives the row -1.
    """
    depth = indices.shape[-1]
    wide = indices.astype(row_dtype(indices, math.prod(shape[:depth])))
    rows = filling.zeros_array(indices.shape[:-1], wide.dtype)
    inside = np.broadcast_to(True, rows.shape)
    for axis, length in enumerate(shape[:depth]):
        column = wide[..., axis]
        rows = rows * length + column if axis else column
        inside = inside & (column >= 0) & (column < length)
    if bad_indices_policy == "IGNORE":
        return np.where(inside, rows, -1)

    def explain(values: np.ndarray) -> str:
        at = np.argwhere(((values < 0) | (values >= shape[:depth])).any(-1))[0].tolist()
        bad = values[tuple(at)].tolist()
        return f"indices{at or ''} = {bad} does not index into shape {list(shape)}"

    primitives.require(inside, explain, indices)
    return rows


def as_table(x: Array, indices: Array) -> Array:
    """For kernels: `x` with the axes that N-d `indices` address merged into one."""
    depth = indices.shape[-1]
    return x.reshape((math.prod(x.shape[:depth]), *x.shape[depth:]))


def check_policy(bad_indices_policy: str) -> None:
    if bad_indices_policy not in _POLICIES:
        raise ValueError(f"bad_indices_policy {bad_indices_policy!r} is not one of {_POLICIES}")


def addressed_shape(
    dims: shapes.Shape, indices: Spec, bad_indices_policy: str = ""
) -> shapes.Shape:
    """For shape rules: the shape of all the slices that N-d `indices` address in `dims`."""
    check_policy(bad_indices_policy)
    index_dims = shapes.with_rank_at_least(indices.shape, 1, "indices")
    if dims is None or index_dims is None or (depth := index_dims[-1]) is None:
        return None
    if depth > len(dims):
        raise ValueError(f"indices of length {depth} do not fit shape {shapes.describe(dims)}")
    return index_dims[:-1] + dims[depth:]


def _gather_nd(params: Array, indices: Array, bad_indices_policy: str) -> Array:
    rows = flat_rows(indices, params.shape, bad_indices_policy)
    slices = primitives.gather(as_table(params, indices), rows)
    if bad_indices_policy != "IGNORE":
        return slices
    inside = (rows >= 0).reshape(rows.shape + (1,) * (slices.ndim - rows.ndim))
    return np.where(inside, slices, filling.zeros_array((), params.dtype))


def _gather_nd_gradient(op: Operation, grad: Tensor) -> list[Any]:
    params, indices = op.inputs
    by_row = indices.spec.shape is not None and indices.spec.shape[1:] == (1,)
    if by_row and op.attrs["bad_indices_policy"] != "IGNORE":
        return [_rows_gradient(params, shaping.squeeze(indices, 1), grad), None]
    return [scattering.scatter_nd(indices, grad, shaping.shape(params), **op.attrs), None]


GATHER_ND = define(
    OpDef(
        "GatherNd",
        "params: T, indices: index",
        lambda params, indices, bad_indices_policy: Spec(
            params.dtype, addressed_shape(params.shape, indices, bad_indices_policy)
        ),
        _gather_nd,
        _gather_nd_gradient,
        attrs={"bad_indices_policy": ""},
        moves_data=True,
    )
)


def gather_nd(
    params: Any,
    indices: Any,
    batch_dims: int = 0,
    name: str | None = None,
    bad_indices_policy: str = "",
) -> Tensor:
    """The slices of `params` at `indices`, whose last axis holds coordinates."""
    with op_scope(name, "GatherNd", params, indices) as scope:
        indices = as_indices(indices)
        if batch_dims:
            params = convert(params, name="params")
            indices = _with_batch_coordinates(params, indices, batch_dims)
        return apply(GATHER_ND, params, indices, name=scope, bad_indices_policy=bad_indices_policy)


def gather_nd_v1(
    params: Any,
    indices: Any,
    name: str | None = None,
    batch_dims: int = 0,
    bad_indices_policy: str = "",
) -> Tensor:
    return gather_nd(params, indices, batch_dims, name, bad_indices_policy)


def _with_batch_coordinates(params: Tensor, indices: Tensor, batch_dims: int) -> Tensor:
    if indices.spec.shape is None or not 0 < batch_dims < len(indices.spec.shape):
        raise ValueError(f"batch_dims {batch_dims} does not fit indices of shape {indices.shape}.")
    if params.spec.shape is not None:
        what = "The batch dimensions of params and indices"
        shapes.merge(params.spec.shape[:batch_dims], indices.spec.shape[:batch_dims], what)
    *dims, _ = joining.unstack(shaping.shape(indices, indices.dtype))
    coordinates = []
    for axis in range(batch_dims):
        line = shaping.reshape(filling.range(dims[axis]), [-1, *[1] * (len(dims) - axis)])
        coordinates.append(shaping.broadcast_to(line, [*dims, 1]))
    return joining.concat([*coordinates, indices], -1)
