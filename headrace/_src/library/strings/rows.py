"""Applying an op on vectors or on rows to a dense or ragged tensor of any rank."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.tensor import Tensor
from headrace._src.library.ragged import dense, tensor as rt
from headrace._src.ops import joining, reductions, shaping


def strings(x: Any) -> Any:
    return rt.as_ragged_or_tensor(x, dtypes.string)


def known_rank(x: Any) -> int:
    if x.shape.rank is None:
        raise ValueError("The rank of the input must be known.")
    return x.shape.rank


def expand(x: Any, to_rows: Callable[[Tensor], list[rt.RaggedTensor]]) -> list[Any]:
    """`x` with a new last axis, for each result of `to_rows`, which gives a row for each item."""
    if isinstance(x, rt.RaggedTensor):
        return [x.with_flat_values(rows) for rows in expand(x.flat_values, to_rows)]
    if x.spec.rank == 0:
        return [rows.values for rows in to_rows(shaping.reshape(x, [1]))]
    return to_rows(x) if x.spec.rank in (1, None) else expand(dense.as_rows(x), to_rows)


def along_last_axis(x: rt.RaggedTensor, of_rows: Callable[[rt.RaggedTensor], Any]) -> Any:
    """`of_rows` takes a ragged matrix and gives an item or a row for each row of it."""
    x = dense.fully_ragged(x)
    return of_rows(x) if x.ragged_rank == 1 else x.with_values(along_last_axis(x.values, of_rows))


def as_matrix(x: Tensor) -> rt.RaggedTensor:
    """The vectors along a dense tensor's last axis, as rows."""
    dims = shaping.shape(x, dtypes.int64)
    count = reductions.reduce_prod(dims[:-1])
    return dense.uniform_rows(shaping.reshape(x, [-1]), count, dims[-1], dtypes.int64)


def with_leading_shape(result: Tensor, x: Tensor) -> Tensor:
    """`result`, which has an item or a row for each row of `as_matrix(x)`, in the shape of `x`."""
    dims = joining.concat([shaping.shape(x)[:-1], shaping.shape(result)[1:]], 0)
    return shaping.reshape(result, dims)
