"""The ops that put a sparse tensor into one component, and take it out again.

Stacked components come out as one tensor with more axes, so batching need not know of them.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.graph.registry import OpDef, Spec, no_gradient


def _host_op(name: str, inputs: str, infer: Any, kernel: Any, **attrs: Any) -> OpDef:
    return OpDef(name, inputs, infer, kernel, no_gradient, attrs, compiles=False, moves_data=True)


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
    if packed.shape[-1:] != (3,) or set(map(type, packed.ravel().tolist())) - {np.ndarray}:
        raise ValueError("expected a sparse tensor")
    if packed.ndim == 1:
        kinds = [(2, dtypes.int64.numpy), (1, dtype.numpy), (1, dtypes.int64.numpy)]
        if [(part.ndim, part.dtype) for part in packed] != kinds:
            raise ValueError(f"expected a sparse tensor of {dtype.name}")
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
        np.concatenate([outer, np.concatenate(shapes).reshape(len(shapes), -1).max(0)]),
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
