"""Crosses of sparse, ragged and dense matrices of features."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import apply, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.ragged import dense, tensor as rt
from headrace._src.library.sparse.tensor import SparseTensor, is_sparse
from headrace._src.ops import casts
from headrace._src.ops.strings import crosses

_DEFAULT_KEY = 0xDECAFCAFFE


def _features(x: Tensor) -> Tensor:
    return x if x.dtype is dtypes.string else casts.cast(x, dtypes.int64)


def _columns(inputs: Sequence[Any]) -> list[Any]:
    if not isinstance(inputs, (list, tuple)):
        raise TypeError(f"inputs must be a list, but is a {type(inputs).__name__}.")
    return [
        SparseTensor.from_value(x) if is_sparse(x) else rt.as_ragged_or_tensor(x) for x in inputs
    ]


def _scope(name: str | None, default_name: str, inputs: Any) -> Any:
    given = inputs if isinstance(inputs, (list, tuple)) else []
    return op_scope(name, default_name, *(getattr(x, "values", x) for x in given))


def _tensors(columns: Sequence[Any]) -> list[Tensor]:
    """The ragged columns' parts, the sparse ones', and the dense columns, as the ops take them."""
    ragged = [x for x in columns if isinstance(x, rt.RaggedTensor)]
    sparse = [x for x in columns if isinstance(x, SparseTensor)]
    if any(x.ragged_rank != 1 for x in ragged):
        raise ValueError("Only matrices can be crossed.")
    return [
        *(_features(x.values) for x in ragged),
        *(x.row_splits for x in ragged),
        *(x.indices for x in sparse),
        *(_features(x.values) for x in sparse),
        *(x.dense_shape for x in sparse),
        *(_features(x) for x in columns if isinstance(x, Tensor)),
    ]


def _sparse_operands(inputs: Sequence[Any]) -> tuple[list[Tensor], int]:
    columns = _columns(inputs)
    if any(isinstance(x, rt.RaggedTensor) for x in columns):
        raise TypeError("The inputs must be sparse or dense. Use tf.ragged.cross for ragged ones.")
    return _tensors(columns), sum(map(is_sparse, columns))


def _hashing(num_buckets: int, hash_key: int | None) -> dict[str, Any]:
    key = _DEFAULT_KEY if hash_key is None else hash_key
    signed = key - 2**64 if key >= 2**63 else key
    return {"num_buckets": num_buckets, "hash_key": signed}


def sparse_cross(inputs: Any, name: str | None = None, separator: Any = None) -> SparseTensor:
    """For each row, every choice of a feature from each input, joined. Sparse inputs come first."""
    with _scope(name, "SparseCross", inputs) as scope:
        tensors, count = _sparse_operands(inputs)
        separator = crosses.SEPARATOR if separator is None else separator
        return SparseTensor(*apply(crosses.CROSS_V2, tensors, separator, name=scope, N=count))


def sparse_cross_hashed(
    inputs: Any, num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> SparseTensor:
    """A fingerprint of each cross, modulo `num_buckets` unless that is 0."""
    with _scope(name, "SparseCross", inputs) as scope:
        tensors, count = _sparse_operands(inputs)
        attrs = {"N": count, "hashed_output": True, **_hashing(num_buckets, hash_key or None)}
        types = {"out_type": dtypes.int64, "internal_type": dtypes.int64}
        return SparseTensor(*apply(crosses.CROSS, tensors, name=scope, **attrs, **types))


def _ragged_cross(inputs: Any, name: str | None, hashed: bool, **hashing: Any) -> rt.RaggedTensor:
    with _scope(name, "RaggedCross", inputs) as scope:
        columns = _columns(inputs)
        kinds = {rt.RaggedTensor: "R", SparseTensor: "S"}
        values, splits = apply(
            crosses.RAGGED_CROSS,
            _tensors(columns),
            name=scope,
            input_order="".join(kinds.get(type(x), "D") for x in columns),
            hashed_output=hashed,
            out_values_type=dtypes.int64 if hashed else dtypes.string,
            out_row_splits_type=dense.splits_dtype(*columns),
            **hashing,
        )
        return rt.ragged(values, splits)


def ragged_cross(inputs: Any, name: str | None = None) -> rt.RaggedTensor:
    """For each row, every choice of a feature from each input, joined by "_X_"."""
    return _ragged_cross(inputs, name, False, **_hashing(0, None))


def ragged_cross_hashed(
    inputs: Any, num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> rt.RaggedTensor:
    """A fingerprint of each cross, modulo `num_buckets` unless that is 0."""
    return _ragged_cross(inputs, name, True, **_hashing(num_buckets, hash_key))
