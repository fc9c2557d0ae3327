"""Feature crosses: in each row, every way to take one feature from each column.

TensorFlow's ops take several lists of tensors, of different lengths. Here they are one list, in the
same order, and the attributes say where each part ends.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.registry import Spec
from headrace._src.ops.families import host_op
from headrace._src.ops.strings import hash_functions, splitting
from headrace._src.ops.strings.elements import array_of
from headrace._src.ops.strings.hash_functions import MASK, farm_hash, hash_all

SEPARATOR = b"_X_"


class _Column(NamedTuple):
    values: np.ndarray
    lengths: np.ndarray
    is_dense: bool = False


def _dense_column(matrix: np.ndarray) -> _Column:
    return _Column(matrix.ravel(), np.full(len(matrix), matrix.shape[1]), is_dense=True)


def _sparse_column(indices: np.ndarray, values: np.ndarray, shape: np.ndarray) -> _Column:
    rows = indices[:, 0]
    if shape[0] < 0 or ((rows < 0) | (rows >= shape[0])).any():
        raise ValueError(f"a sparse input has an entry outside its {shape[0]} rows")
    return _Column(values[np.argsort(rows, kind="stable")], np.bincount(rows, minlength=shape[0]))


def _ragged_column(values: np.ndarray, splits: np.ndarray) -> _Column:
    lengths = np.diff(splits).astype(np.int64)
    if not splits.size or splits[0] or splits[-1] != len(values) or (lengths < 0).any():
        raise ValueError(f"the row splits must rise from 0 to {len(values)}, but are {splits}")
    return _Column(values, lengths)


def _grouped(inputs: Sequence[Any], count: int, parts: int) -> tuple[list[Any], Sequence[Any]]:
    """The `parts` tensors of each of `count` leading inputs, and the tensors that follow."""
    if not 0 <= count * parts <= len(inputs):
        raise ValueError(f"{len(inputs)} tensors are too few for {count} inputs of {parts} each")
    return [inputs[n : count * parts : count] for n in range(count)], inputs[count * parts :]


def _check_features(spec: Spec, rank: int, what: str) -> shapes.Dims:
    if spec.dtype not in (dtypes.int64, dtypes.string):
        raise TypeError(f"{what} must be int64 or string, not {spec.dtype.name}")
    return shapes.with_rank(spec.shape, rank, what)


def _check_columns(inputs: Sequence[Spec], sparse_count: int) -> None:
    sparse, dense = _grouped(inputs, sparse_count, 3)
    for indices, values, shape in sparse:
        (count,) = _check_features(values, 1, "a sparse input's values")
        shapes.merge(indices.shape, (count, 2), "the actual and needed shapes of sparse indices")
        shapes.merge(shape.shape, (2,), "the actual and needed shapes of a dense_shape")
    for matrix in dense:
        _check_features(matrix, 2, "a dense input")


def _columns(inputs: Sequence[np.ndarray], sparse_count: int) -> list[_Column]:
    sparse, dense = _grouped(inputs, sparse_count, 3)
    return [*(_sparse_column(*parts) for parts in sparse), *map(_dense_column, dense)]


def _crossed(
    columns: Sequence[_Column], features: Callable[[_Column], np.ndarray]
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each column's feature in each cross, and the number of crosses in each row."""
    if len(sizes := {len(column.lengths) for column in columns}) != 1:
        raise ValueError(f"the inputs must have one number of rows, but have {sorted(sizes)}")
    lengths = [column.lengths for column in columns]
    if np.prod(lengths, 0, np.float64).sum() >= 2**62:
        raise MemoryError("there are too many crosses")
    counts = np.prod(lengths, 0)
    rows, rest = splitting.sparse_parts(counts, counts)[0].T
    chosen = []
    for column in reversed(columns):  # The last column varies fastest.
        rest, within = np.divmod(rest, column.lengths[rows])
        starts = np.cumsum(column.lengths) - column.lengths
        chosen.append(features(column)[starts[rows] + within])
    return chosen[::-1], counts


def _texts(column: _Column) -> np.ndarray:
    values = column.values
    return values if values.dtype == object else array_of(b"%d" % n for n in values.tolist())


def _joined(columns: Sequence[_Column], separator: bytes) -> tuple[np.ndarray, np.ndarray]:
    chosen, counts = _crossed(columns, _texts)
    return array_of(map(separator.join, zip(*chosen, strict=True))), counts


def _fingerprints(column: _Column) -> np.ndarray:
    """An integer is its own."""
    values = column.values
    return hash_all(farm_hash, values.tolist()) if values.dtype == object else values.view("u8")


def _bucket(hashes: Sequence[Any], num_buckets: int) -> np.ndarray:
    if num_buckets < 0:
        raise ValueError(f"num_buckets must not be negative, but is {num_buckets}")
    combined = functools.reduce(hash_functions.concatenated, hashes)
    return combined % np.uint64(num_buckets or 2**63 - 1)


def _joined_or_hashed(
    columns: Sequence[_Column], hashed_output: bool, num_buckets: int, hash_key: int
) -> tuple[np.ndarray, np.ndarray]:
    if not hashed_output:
        return _joined(columns, SEPARATOR)
    chosen, counts = _crossed(columns, _fingerprints)
    return _bucket([hash_key & MASK, *chosen], num_buckets), counts


def _result_dtype(hashed_output: bool, declared: DType) -> DType:
    if declared is not (dtypes.int64 if hashed_output else dtypes.string):
        raise TypeError(f"with hashed_output={hashed_output}, the result cannot be {declared.name}")
    return declared


def _infer_cross(
    *inputs: Spec,
    N: int,  # noqa: N803
    hashed_output: bool,
    num_buckets: int,
    hash_key: int,
    out_type: DType,
    internal_type: DType,
) -> list[Spec]:
    _check_columns(inputs, N)
    return splitting.sparse_specs(_result_dtype(hashed_output, out_type))


def _cross(
    *inputs: np.ndarray,
    N: int,  # noqa: N803
    out_type: DType,
    internal_type: DType,
    **hashing: Any,
) -> list[np.ndarray]:
    return splitting.sparse_parts(*_joined_or_hashed(_columns(inputs, N), **hashing))


def _infer_cross_v2(*inputs: Spec, N: int) -> list[Spec]:  # noqa: N803
    _check_columns(inputs[:-1], N)
    shapes.with_rank(inputs[-1].shape, 0, "sep")
    return splitting.sparse_specs(dtypes.string)


def _cross_v2(*inputs: np.ndarray, N: int) -> list[np.ndarray]:  # noqa: N803
    return splitting.sparse_parts(*_joined(_columns(inputs[:-1], N), inputs[-1].item()))


def _infer_cross_hashed(*inputs: Spec, N: int) -> list[Spec]:  # noqa: N803
    *columns, num_buckets, strong_hash, salt = inputs
    _check_columns(columns, N)
    shapes.with_rank(num_buckets.shape, 0, "num_buckets")
    shapes.with_rank(strong_hash.shape, 0, "strong_hash")
    shapes.merge(salt.shape, (2,), "the actual and needed shapes of salt")
    return splitting.sparse_specs(dtypes.int64)


def _cross_hashed(*inputs: np.ndarray, N: int) -> list[np.ndarray]:  # noqa: N803
    *columns, num_buckets, strong_hash, salt = inputs
    keyed = functools.partial(hash_functions.sip_hash, salt.tolist())

    def hashes(column: _Column) -> np.ndarray:
        if column.is_dense and not strong_hash:
            return _fingerprints(column)
        items = column.values.tolist()
        if column.values.dtype != object:  # TensorFlow hashes only an integer's low four bytes.
            items = [(n & 0xFFFFFFFF).to_bytes(4, "little") for n in items]
        return hash_all(keyed if strong_hash else farm_hash, items)

    chosen, counts = _crossed(_columns(columns, N), hashes)
    return splitting.sparse_parts(_bucket(chosen, num_buckets.item()), counts)


def _infer_ragged_cross(
    *inputs: Spec,
    input_order: str,
    hashed_output: bool,
    num_buckets: int,
    hash_key: int,
    out_values_type: DType,
    out_row_splits_type: DType,
) -> list[Spec]:
    needed = [{"R": 2, "S": 3, "D": 1}.get(kind) for kind in input_order]
    if None in needed or sum(filter(None, needed)) != len(inputs):
        raise ValueError(f"the input_order {input_order!r} does not fit {len(inputs)} tensors")
    ragged, others = _grouped(inputs, input_order.count("R"), 2)
    bounds: shapes.Shape = (None,)
    for values, splits in ragged:
        _check_features(values, 1, "a ragged input's values")
        bounds = shapes.merge(bounds, splits.shape, "the shapes of the row splits")
    _check_columns(others, input_order.count("S"))
    dtype = _result_dtype(hashed_output, out_values_type)
    return [Spec(dtype, (None,)), Spec(out_row_splits_type, bounds)]


def _ragged_cross(
    *inputs: np.ndarray,
    input_order: str,
    out_values_type: DType,
    out_row_splits_type: DType,
    **hashing: Any,
) -> list[np.ndarray]:
    ragged, others = _grouped(inputs, input_order.count("R"), 2)
    sparse, dense = _grouped(others, input_order.count("S"), 3)
    by_kind = {
        "R": (_ragged_column(*parts) for parts in ragged),
        "S": (_sparse_column(*parts) for parts in sparse),
        "D": (_dense_column(matrix) for matrix in dense),
    }
    values, counts = _joined_or_hashed([next(by_kind[kind]) for kind in input_order], **hashing)
    return [values, np.concatenate([[0], np.cumsum(counts)])]


CROSS = host_op("SparseCross", "inputs: list any", _infer_cross, _cross)
CROSS_V2 = host_op("SparseCrossV2", "inputs: list any, sep: string", _infer_cross_v2, _cross_v2)
CROSS_HASHED = host_op(
    "SparseCrossHashed",
    "inputs: list any, num_buckets: int64, strong_hash: bool, salt: int64",
    _infer_cross_hashed,
    _cross_hashed,
)
RAGGED_CROSS = host_op("RaggedCross", "inputs: list any", _infer_ragged_cross, _ragged_cross)
