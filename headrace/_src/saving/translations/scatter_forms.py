"""TensorFlow scatters by no lone index, and indexes no scalar. Each gets a first axis of size 1."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import shapes
from headrace._src.graph.building import apply
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, filling, joining, shaping
from headrace._src.saving.translation import foreign, writes


def _may_index_scalar(rank: int | None, indices: Tensor) -> bool:
    return not rank and not (indices.spec.shape or [None])[-1]


def _from_first_row(indices: Tensor) -> Tensor:
    rank = shaping.rank(indices)
    return joining.pad(indices, filling.one_hot(rank - 1, rank, 1, 0)[:, None] * [1, 0])


def _in_rows(indices: Tensor, updates: Tensor) -> tuple[Tensor, Tensor]:
    return (indices[None], updates[None]) if indices.spec.rank == 1 else (indices, updates)


@writes("GatherNd")
def _gather_nd(params: Tensor, indices: Tensor, **attrs: Any) -> Any:
    if not _may_index_scalar(params.spec.rank, indices):
        return NotImplemented
    return foreign("GatherNd", params[None], _from_first_row(indices), **attrs)


@writes("ScatterNd")
def _scatter_nd(indices: Tensor, updates: Tensor, dims: Tensor, **attrs: Any) -> Any:
    of_scalar = _may_index_scalar(shapes.size(dims.spec.shape), indices)
    if not of_scalar and indices.spec.rank != 1 and indices.dtype is dims.dtype:
        return NotImplemented
    indices, updates = _in_rows(indices, updates)
    indices, dims = (casts.cast(x, "int64") for x in (indices, dims))
    if not of_scalar:
        return foreign("ScatterNd", indices, updates, dims, **attrs)
    dims = joining.concat([[1], dims], 0)
    return foreign("ScatterNd", _from_first_row(indices), updates, dims, **attrs)[0]


def _into_tensor(op_type: str) -> Callable[..., Any]:
    def write(x: Tensor, indices: Tensor, updates: Tensor, **attrs: Any) -> Any:
        if not _may_index_scalar(x.spec.rank, indices):
            return NotImplemented
        indices, updates = _in_rows(indices, updates)
        return foreign(op_type, x[None], _from_first_row(indices), updates, **attrs)[0]

    return write


def _by_rows(op_type: str) -> Callable[..., Any]:
    def write(target: Tensor, indices: Tensor, updates: Tensor, **attrs: Any) -> Any:
        if indices.spec.rank != 1:
            return NotImplemented
        return apply(op_type, target, *_in_rows(indices, updates), **attrs)

    return write


for _kind in ("Update", "Add", "Sub", "Min", "Max"):
    writes(f"TensorScatter{_kind}")(_into_tensor(f"TensorScatter{_kind}"))
    for _family in ("TensorScatter", "ScatterNd", "ResourceScatterNd"):
        writes(_family + _kind)(_by_rows(_family + _kind))
