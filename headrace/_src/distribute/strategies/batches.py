"""Cutting the rows of a batch, whether it is dense, ragged or sparse, and making one with none."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, nest
from headrace._src.data import structure
from headrace._src.graph.building import convert
from headrace._src.graph.type_specs import TensorSpec
from headrace._src.library.composite_specs import RaggedTensorSpec, SparseTensorSpec
from headrace._src.library.ragged.tensor import RaggedTensor
from headrace._src.library.sparse import layout
from headrace._src.library.sparse.tensor import SparseTensor
from headrace._src.ops import casts, filling, joining, shaping


def has_rows(element_spec: Any) -> bool:
    kinds = (TensorSpec, RaggedTensorSpec, SparseTensorSpec)
    return all(isinstance(x, kinds) and x._shape != () for x in structure.leaves(element_spec))


def known_length(element_spec: Any) -> int | None:
    """The number of rows, if every component is known to have it."""
    lengths = {x._shape and x._shape[0] for x in structure.leaves(element_spec)}
    return lengths.pop() if len(lengths) == 1 else None


def with_length(element_spec: Any, length: int | None) -> Any:
    return structure.reshaped(element_spec, lambda shape: (length, *shape[1:]))


def length_of(batch: Any) -> Any:
    leaf = next(x for x in nest.flatten(batch) if x is not None)
    if isinstance(leaf, RaggedTensor):
        return casts.cast(leaf.nrows(), dtypes.int64)
    if isinstance(leaf, SparseTensor):
        return leaf.dense_shape[0]
    if leaf.spec.shape and leaf.spec.shape[0] is not None:
        return leaf.spec.shape[0]
    return shaping.shape(leaf, out_type=dtypes.int64)[0]


def rows(batch: Any, start: Any, stop: Any) -> Any:
    """As many of these rows as there are."""

    def cut(leaf: Any) -> Any:
        if not isinstance(leaf, SparseTensor):
            return None if leaf is None else leaf[start:stop]
        rest = leaf.dense_shape[1:]
        origin = joining.concat([convert([start], dtypes.int64), filling.zeros_like(rest)], 0)
        size = joining.concat([convert([stop - start], dtypes.int64), rest], 0)
        return layout.slice(leaf, origin, size)

    return nest.map_structure(cut, batch)


def part(batch: Any, index: Any, count: int) -> Any:
    """One of `count` parts, each as long as the first until the rows run out."""
    size = (length_of(batch) + (count - 1)) // count
    return rows(batch, index * size, (index + 1) * size)


def empty(element_spec: Any) -> Any:
    """A batch of no rows."""
    return nest.map_structure(_empty_leaf, element_spec)


def _empty_leaf(spec: Any) -> Any:
    if isinstance(spec, structure.NoneTensorSpec):
        return None
    dims = [0, *(dim or 0 for dim in (spec._shape or ())[1:])]
    if isinstance(spec, SparseTensorSpec):
        indices = filling.zeros([0, len(dims)], dtypes.int64)
        return SparseTensor(indices, filling.zeros([0], spec.dtype), convert(dims, dtypes.int64))
    dense = filling.zeros(dims, spec.dtype)
    if isinstance(spec, RaggedTensorSpec) and spec.ragged_rank:
        splits = [filling.zeros([1], spec.row_splits_dtype)] * spec.ragged_rank
        flat = filling.zeros([0, *dims[spec.ragged_rank + 1 :]], spec.dtype)
        return RaggedTensor.from_nested_row_splits(flat, splits)
    return dense
