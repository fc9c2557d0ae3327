"""The ops that turn sparse tensors into strings, and back."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.registry import Spec
from headrace._src.ops import coordinates
from headrace._src.ops.families import host_op
from headrace._src.ops.io import decoding

_define = partial(host_op, moves_data=True)


def _infer_strings(*parts: Spec, out_type: DType) -> Spec:
    if out_type is not dtypes.string:
        raise TypeError(f"out_type must be string, not {out_type.name}")
    coordinates.entries_shape(*parts)
    return Spec(dtypes.string, (3,))


def _infer_rows_of_strings(*parts: Spec, out_type: DType) -> Spec:
    _infer_strings(*parts, out_type=out_type)
    dims = shapes.with_rank_at_least(parts[2].as_shape(), 2, "the sparse tensor")
    return Spec(dtypes.string, (None if dims is None else dims[0], 3))


def _serialize(*parts: np.ndarray, out_type: DType) -> np.ndarray:
    return np.array([decoding.serialize_array(part).item() for part in parts], object)


def _serialize_many(indices: np.ndarray, values: np.ndarray, dims: np.ndarray, **attrs: Any) -> Any:
    coordinates.check_indices(indices, values, dims, ordered=True)
    bounds = np.searchsorted(indices[:, 0], np.arange(dims[0] + 1))
    rows = [
        _serialize(indices[start:end, 1:], values[start:end], dims[1:], **attrs)
        for start, end in itertools.pairwise(bounds)
    ]
    return np.array(rows, object).reshape(len(rows), 3)


_PARTS = "sparse_indices: int64, sparse_values: T, sparse_shape: static int64"
SERIALIZE = _define("SerializeSparse", _PARTS, _infer_strings, _serialize, out_type=dtypes.string)
SERIALIZE_MANY = _define(
    "SerializeManySparse", _PARTS, _infer_rows_of_strings, _serialize_many, out_type=dtypes.string
)


def _infer_parts(strings: Spec, dtype: DType) -> list[Spec]:
    dims = shapes.with_rank_at_least(strings.shape, 1)
    shapes.merge_dim(dims[-1] if dims else None, 3, "the last dimension and 3")
    return [Spec(dtypes.int64, (None, None)), Spec(dtype, (None,)), Spec(dtypes.int64, (None,))]


def _infer_parts_of_rows(strings: Spec, dtype: DType) -> list[Spec]:
    return _infer_parts(strings._replace(shape=shapes.with_rank(strings.shape, 2)), dtype)


def _parsed(strings: np.ndarray, dtype: DType) -> list[np.ndarray]:
    kinds = (dtypes.int64, dtype, dtypes.int64)
    parts = [decoding.parse_array(strings[at, ...], kind) for at, kind in enumerate(kinds)]
    coordinates.entries_shape(*map(Spec, kinds, (part.shape for part in parts)))
    return parts


def _deserialize(strings: np.ndarray, dtype: DType) -> list[np.ndarray]:
    outer = strings.shape[:-1]
    items = {at: _parsed(strings[at], dtype) for at in np.ndindex(outer)}
    if len({len(dims) for _, _, dims in items.values()}) != 1:
        raise ValueError("there must be at least one sparse tensor, and all must have one rank")
    indices = [
        np.hstack([np.broadcast_to(np.array(at, np.int64), (len(inner), len(at))), inner])
        for at, (inner, _, _) in items.items()
    ]
    _, values, dims = zip(*items.values(), strict=True)
    return [np.concatenate(indices), np.concatenate(values), np.array([*outer, *np.max(dims, 0)])]


DESERIALIZE = _define("DeserializeSparse", "serialized_sparse: string", _infer_parts, _deserialize)
DESERIALIZE_MANY = _define(
    "DeserializeManySparse", "serialized_sparse: string", _infer_parts_of_rows, _deserialize
)
