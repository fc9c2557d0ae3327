"""The ops that put a sparse or a ragged tensor into one component, and take it out again.

Stacked components come out as one tensor with more axes, so batching need not know of them.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.data.chunks import boxed
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient


def _host_op(name: str, inputs: str, infer: Any, kernel: Any, **attrs: Any) -> OpDef:
    return OpDef(name, inputs, infer, kernel, no_gradient, attrs, compiles=False, moves_data=True)


def _splits(lengths: Any) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


# A sparse tensor is a vector of three variants: its indices, its values and its shape.


def pack_sparse(*parts: np.ndarray, **attrs: Any) -> np.ndarray:
    return np.fromiter(parts, object, 3)


def pack_sparse_rows(
    indices: np.ndarray, values: np.ndarray, shape: np.ndarray, **attrs: Any
) -> np.ndarray:
    if not len(shape):
        raise ValueError("a sparse scalar has no rows")
    if ((indices[:, 0] < 0) | (indices[:, 0] >= shape[0])).any():
        raise ValueError(f"a sparse tensor of {shape[0]} rows has an index outside them")
    order = np.argsort(indices[:, 0], kind="stable")
    indices, values = indices[order], values[order]
    bounds = np.searchsorted(indices[:, 0], np.arange(shape[0] + 1)).tolist()
    rows = np.empty((shape[0], 3), object)
    for row, (start, end) in enumerate(itertools.pairwise(bounds)):
        rows[row] = pack_sparse(indices[start:end, 1:], values[start:end], shape[1:])
    return rows


def _unpack_sparse(packed: np.ndarray, dtype: DType) -> list[np.ndarray]:
    if packed.shape[-1:] != (3,) or not all(type(x) is np.ndarray for x in packed.flat):
        raise ValueError("expected a sparse tensor")
    if packed.ndim == 1:
        return list(packed)
    if not packed.size:
        raise ValueError("there must be at least one sparse tensor")
    indices, values, shapes = packed.reshape(-1, 3).T.tolist()
    if len(set(map(len, shapes))) > 1:
        raise ValueError("sparse tensors of different ranks cannot be batched")
    outer = packed.shape[:-1]
    owners = np.arange(len(values)).repeat(list(map(len, values)))
    leading = np.stack(np.unravel_index(owners, outer), 1)
    return [
        np.concatenate([leading, np.concatenate(indices)], 1),
        np.concatenate(values),
        np.concatenate([outer, np.max(shapes, 0)]),
    ]


_SPARSE = "sparse_indices: int64, sparse_values: any, sparse_shape: int64"
PACK_SPARSE = _host_op(
    "SerializeSparse",
    _SPARSE,
    lambda *parts, out_type: Spec(dtypes.variant, (3,)),
    pack_sparse,
    out_type=dtypes.variant,
)
PACK_SPARSE_ROWS = _host_op(
    "SerializeManySparse",
    _SPARSE,
    lambda *parts, out_type: Spec(dtypes.variant, (None, 3)),
    pack_sparse_rows,
    out_type=dtypes.variant,
)
UNPACK_SPARSE = _host_op(
    "DeserializeSparse",
    "serialized_sparse: any",
    lambda packed, dtype: [
        Spec(dtypes.int64, (None, None)),
        Spec(dtype, (None,)),
        Spec(dtypes.int64, (None,)),
    ],
    _unpack_sparse,
)


class RaggedParts:
    """A ragged tensor in a variant. With no splits it is a dense one."""

    __slots__ = ("splits", "values")

    def __init__(self, values: np.ndarray, splits: Sequence[np.ndarray]) -> None:
        self.values, self.splits = values, splits

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    @property
    def row_count(self) -> int:
        return len(self.splits[0]) - 1 if self.splits else len(self.values)

    def row(self, number: int) -> RaggedParts:
        if not self.splits:
            return RaggedParts(self.values[number, ...], ())
        start, end = self.splits[0][number : number + 2].tolist()
        inner = []
        for splits in self.splits[1:]:
            inner.append(splits[start : end + 1] - splits[start])
            start, end = int(splits[start]), int(splits[end])
        return RaggedParts(self.values[start:end], inner)


def _infer_packed(*parts: Spec, batched_input: bool, **attrs: Any) -> Spec:
    if not batched_input:
        return Spec(dtypes.variant, ())
    length = parts[0].shape[0] if parts[0].shape else None
    return Spec(dtypes.variant, (length and length - (len(parts) > 1),))


def _pack_ragged(*parts: np.ndarray, batched_input: bool, **attrs: Any) -> np.ndarray:
    whole = RaggedParts(parts[-1], parts[:-1])
    if not batched_input:
        return boxed(whole)
    return np.fromiter(map(whole.row, range(whole.row_count)), object, whole.row_count)


def _infer_unpacked(packed: Spec, output_ragged_rank: int, **attrs: Any) -> list[Spec]:
    return [*[Spec(attrs["Tsplits"], (None,))] * output_ragged_rank, Spec(attrs["Tvalues"], None)]


def _unpack_ragged(packed: np.ndarray, output_ragged_rank: int, **attrs: Any) -> list[np.ndarray]:
    items, depth = packed.ravel().tolist(), output_ragged_rank - packed.ndim
    if not all(type(x) is RaggedParts and len(x.splits) == depth for x in items):
        raise ValueError(f"expected ragged tensors of ragged rank {depth}")
    if not packed.ndim:
        return [*items[0].splits, items[0].values]
    outer = [
        np.arange(np.prod(packed.shape[:axis]) + 1) * packed.shape[axis]
        for axis in range(1, packed.ndim)
    ]
    if not items:
        return [*outer, *[np.zeros(1)] * (depth + 1), np.zeros(0)]
    inner = [_splits(np.concatenate([np.diff(x.splits[n]) for x in items])) for n in range(depth)]
    rows = _splits([x.row_count for x in items])
    return [*outer, rows, *inner, np.concatenate([x.values for x in items])]


PACK_RAGGED = define(
    _host_op(
        "RaggedTensorToVariant",
        "rt_nested_splits: list index, rt_dense_values: any",
        _infer_packed,
        _pack_ragged,
    )
)
UNPACK_RAGGED = define(
    _host_op(
        "RaggedTensorFromVariant",
        "encoded_ragged: any",
        _infer_unpacked,
        _unpack_ragged,
        input_ragged_rank=-1,
        Tsplits=dtypes.int64,
    )
)
