"""The ops that are accumulators, and those that use them."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.registry import OpDef, Spec, State
from headrace._src.ops.replicas.roster import sender_key
from headrace._src.ops.replicas.sums import Accumulator, DenseAccumulator, SparseAccumulator
from headrace._src.ops.resources import define_resource, define_use, held

_HANDLE = "handle: variable any"


def _check(dtype: DType, shape: shapes.Shape, reduction_type: str) -> None:
    if dtype not in dtypes.INEXACT:
        raise TypeError(f"gradients must be floating-point or complex, not {dtype.name}")
    if reduction_type not in ("MEAN", "SUM"):
        raise ValueError(f"reduction_type must be 'MEAN' or 'SUM', but is {reduction_type!r}")


DENSE, SPARSE = (
    define_resource(op_type, kind, _check, reduction_type="MEAN")
    for op_type, kind in (
        ("ResourceConditionalAccumulator", DenseAccumulator),
        ("SparseConditionalAccumulator", SparseAccumulator),
    )
)


def _any(handle: State) -> Any:
    return held(handle, Accumulator, "gradient accumulator")


def _infer_step(handle: Spec, step: Spec, *others: Spec, **attrs: Any) -> list[Spec]:
    shapes.with_rank(step.shape, 0, "the step")
    return []


def _infer_sparse(
    handle: Spec, step: Spec, indices: Spec, values: Spec, shape: Spec, has_known_shape: bool
) -> list[Spec]:
    count = shapes.with_rank(indices.shape, 1, "the indices")
    dims = shapes.with_rank_at_least(values.shape, 1, "the values")
    shapes.merge(count, dims and dims[:1], "the lengths of the indices and the values")
    return _infer_step(handle, step)


def _apply_dense(handle: State, step: np.ndarray, gradient: np.ndarray) -> None:
    accumulator = held(handle, DenseAccumulator, "dense accumulator")
    accumulator.apply(step.item(), accumulator.gradient(gradient))


def _apply_sparse(
    handle: State, step: Any, indices: Any, values: Any, shape: Any, has_known_shape: bool
) -> None:
    accumulator = held(handle, SparseAccumulator, "sparse accumulator")
    dims = tuple(None if x < 0 else x for x in shape.ravel().tolist()) if has_known_shape else None
    accumulator.apply(step.item(), accumulator.gradient(indices, values, dims))


def _apply_from(handle: State, step: Any, turn: Any, *parts: Any, worker: str) -> None:
    accumulator = _any(handle)
    accumulator.apply_from(
        sender_key(worker, turn.item()), step.item(), accumulator.gradient(*parts)
    )


def _define_take(op_type: str, kind: type[Accumulator], outputs: Any) -> OpDef:
    def infer(handle: Spec, count: Spec, dtype: DType) -> Any:
        shapes.with_rank(count.shape, 0, "num_required")
        return outputs(dtype)

    def take(handle: State, count: np.ndarray, dtype: DType) -> Any:
        accumulator = held(handle, kind, "matching accumulator")
        if accumulator.dtype is not dtype:
            raise ValueError(f"the accumulator holds {accumulator.dtype.name}, not {dtype.name}")
        return accumulator.take(count.item())

    return define_use(op_type, f"{_HANDLE}, num_required: int32", infer, take)


_STEP = f"{_HANDLE}, local_step: int64"
APPLY_DENSE = define_use(
    "ResourceAccumulatorApplyGradient", f"{_STEP}, gradient: any", _infer_step, _apply_dense
)
APPLY_SPARSE = define_use(
    "SparseAccumulatorApplyGradient",
    f"{_STEP}, gradient_indices: int64, gradient_values: any, gradient_shape: int64",
    _infer_sparse,
    _apply_sparse,
)
APPLY_FROM = define_use(
    "ReplicaApplyGradient", f"{_STEP}, turn: int64, parts: list any", _infer_step, _apply_from
)
"""A worker's gradient, which is one tensor, or indices and values."""
TAKE_DENSE = _define_take(
    "ResourceAccumulatorTakeGradient", DenseAccumulator, lambda dtype: Spec(dtype, None)
)
TAKE_SPARSE = _define_take(
    "SparseAccumulatorTakeGradient",
    SparseAccumulator,
    lambda dtype: [Spec(dtypes.int64, (None,)), Spec(dtype, None), Spec(dtypes.int64, (None,))],
)
# In TensorFlow's files a dense accumulator is a resource, and a sparse one a reference.
DENSE_COUNT, SPARSE_COUNT = (
    define_use(
        f"{prefix}AccumulatorNumAccumulated",
        _HANDLE,
        lambda handle: Spec(dtypes.int32, ()),
        lambda handle: _any(handle).count,
        only_looks=True,
    )
    for prefix in ("Resource", "")
)
DENSE_SET_STEP, SPARSE_SET_STEP = (
    define_use(
        f"{prefix}AccumulatorSetGlobalStep",
        f"{_HANDLE}, new_global_step: int64",
        _infer_step,
        lambda handle, step: _any(handle).set_step(step.item()),
    )
    for prefix in ("Resource", "")
)
