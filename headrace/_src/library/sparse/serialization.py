"""Sparse tensors as three strings: the TensorProtos of their indices, values and shape."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import apply
from headrace._src.graph.tensor import Tensor
from headrace._src.library.sparse.tensor import SparseTensor
from headrace._src.ops.arrays import sparse_strings


def serialize_sparse(
    sp_input: Any, out_type: Any = dtypes.string, name: str | None = None
) -> Tensor:
    """A vector of three strings."""
    parts = SparseTensor.from_value(sp_input)._components()
    return apply(sparse_strings.SERIALIZE, *parts, name=name, out_type=dtypes.as_dtype(out_type))


def serialize_sparse_v1(
    sp_input: Any, name: str | None = None, out_type: Any = dtypes.string
) -> Tensor:
    return serialize_sparse(sp_input, out_type, name)


def serialize_many_sparse(
    sp_input: Any, out_type: Any = dtypes.string, name: str | None = None
) -> Tensor:
    """Three strings for each slice along the first axis."""
    parts, out_type = SparseTensor.from_value(sp_input)._components(), dtypes.as_dtype(out_type)
    return apply(sparse_strings.SERIALIZE_MANY, *parts, name=name, out_type=out_type)


def serialize_many_sparse_v1(
    sp_input: Any, name: str | None = None, out_type: Any = dtypes.string
) -> Tensor:
    return serialize_many_sparse(sp_input, out_type, name)


def deserialize_many_sparse(
    serialized_sparse: Any, dtype: Any, rank: int | None = None, name: str | None = None
) -> SparseTensor:
    """The tensors that the rows hold, stacked in the least shape that fits them all."""
    indices, values, dims = apply(
        sparse_strings.DESERIALIZE_MANY, serialized_sparse, name=name, dtype=dtypes.as_dtype(dtype)
    )
    indices.set_shape([None, rank])
    dims.set_shape([rank])
    return SparseTensor(indices, values, dims)
