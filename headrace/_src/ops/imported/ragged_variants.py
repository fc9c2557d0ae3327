"""Ragged tensors as the elements of a variant tensor, as loops and datasets hold their rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.registry import OpDef, Spec, define


@dataclass(frozen=True)
class RaggedParts:
    splits: Sequence[np.ndarray]
    values: np.ndarray

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def row(self, index: int) -> RaggedParts:
        start, end = self.splits[0][index : index + 2]
        inner = []
        for splits in self.splits[1:]:
            inner.append(splits[start : end + 1] - splits[start])
            start, end = splits[start], splits[end]
        return RaggedParts(inner, self.values[start:end])

    def sizes(self) -> list[int]:
        """How many items there are at each depth."""
        return [*(len(splits) - 1 for splits in self.splits), len(self.values)]


def _infer_encode(*parts: Spec, batched_input: bool) -> Spec:
    dims = [shapes.with_rank(splits.shape, 1, "row splits")[0] for splits in parts[:-1]]
    if not batched_input:
        return Spec(dtypes.variant, ())
    if not dims:
        raise ValueError("a batch must have a ragged dimension")
    return Spec(dtypes.variant, (dims[0] and dims[0] - 1,))


def _encode(*parts: np.ndarray, batched_input: bool) -> np.ndarray:
    whole = RaggedParts([np.array(splits) for splits in parts[:-1]], np.array(parts[-1]))
    if not batched_input:
        return np.array(whole, object)
    for splits, size in zip(whole.splits, whole.sizes()[1:], strict=True):
        if not len(splits) or splits[0] or splits[-1] != size or np.any(np.diff(splits) < 0):
            raise ValueError(f"row splits must rise from 0 to {size}")
    return np.array([whole.row(index) for index in range(whole.sizes()[0])], object)


def _infer_decode(
    encoded: Spec,
    input_ragged_rank: int,
    output_ragged_rank: int,
    Tvalues: DType,  # noqa: N803
    Tsplits: DType,  # noqa: N803
) -> list[Spec]:
    if input_ragged_rank >= 0:
        shapes.with_rank(encoded.shape, output_ragged_rank - input_ragged_rank, "encoded_ragged")
    return [*[Spec(Tsplits, (None,))] * output_ragged_rank, Spec(Tvalues, None)]


def _decode(encoded: np.ndarray, output_ragged_rank: int, **attrs: Any) -> Any:
    encoded = np.asarray(encoded)
    depth, dtype, rows = output_ragged_rank - encoded.ndim, attrs["Tvalues"], list(encoded.flat)
    wanted = depth, dtype.numpy
    for row in rows:
        if not isinstance(row, RaggedParts) or (len(row.splits), row.values.dtype) != wanted:
            raise ValueError(f"each element must be a {dtype.name} tensor of ragged rank {depth}")
    parts = _stacked(rows, encoded.shape, depth) if encoded.ndim else list(rows[0].splits)
    values = [row.values for row in rows] or [np.zeros(0, dtype.numpy)]
    parts.append(np.concatenate(values) if encoded.ndim else values[0])
    return parts if output_ragged_rank else parts[0]


def _stacked(rows: Sequence[RaggedParts], dims: tuple[int, ...], depth: int) -> list[np.ndarray]:
    """The nested splits of an array of ragged tensors."""
    lengths = [np.full(math.prod(dims[:axis]), dims[axis]) for axis in range(1, len(dims))]
    lengths.append(np.array([row.sizes()[0] for row in rows], np.int64))
    for level in range(depth):
        lengths.append(np.concatenate([[], *(np.diff(row.splits[level]) for row in rows)]))
    return [np.concatenate([[0], np.cumsum(each, dtype=np.int64)]) for each in lengths]


ENCODE = define(
    OpDef(
        "RaggedTensorToVariant",
        "rt_nested_splits: list index, rt_dense_values: any",
        _infer_encode,
        _encode,
        compiles=False,
        moves_data=True,
    )
)
DECODE = define(
    OpDef(
        "RaggedTensorFromVariant", "encoded_ragged: variant", _infer_decode, _decode, compiles=False
    )
)
