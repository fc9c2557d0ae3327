"""Grouping elements by their values. The results' shapes depend on the data, so none compiles."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply, make_op
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ops import arguments, filling, gathering, shaping


def _row_shape(data: Spec, labels: Spec) -> shapes.Shape:
    """The shape of the part of `data` that each of `labels` is for."""
    if data.shape is None or labels.shape is None:
        return None
    lead = len(labels.shape)
    shapes.merge(data.shape[:lead], labels.shape, "data's first dimensions and the indices'")
    return data.shape[lead:]


def _infer_partition(data: Spec, partitions: Spec, num_partitions: int) -> list[Spec]:
    if num_partitions < 1:
        raise ValueError(f"num_partitions must be positive, but is {num_partitions}")
    row = _row_shape(data, partitions)
    return [Spec(data.dtype, None if row is None else (None, *row))] * num_partitions


def _partition(data: np.ndarray, partitions: np.ndarray, num_partitions: int) -> list[np.ndarray]:
    primitives.require_in_range(partitions, num_partitions, "partitions")
    return [data[partitions == part] for part in range(num_partitions)]


def _partition_gradient(op: Operation, *grads: Tensor) -> list[Tensor | None]:
    data, partitions = op.inputs
    origins = shaping.reshape(filling.range(shaping.size(partitions)), shaping.shape(partitions))
    rows = dynamic_stitch(dynamic_partition(origins, partitions, len(grads)), grads)
    return [shaping.reshape(rows, shaping.shape(data)), None]


PARTITION = define(
    OpDef(
        "DynamicPartition",
        "data: T, partitions: int32",
        _infer_partition,
        _partition,
        _partition_gradient,
        compiles=False,
        moves_data=True,
    )
)


def dynamic_partition(
    data: Any, partitions: Any, num_partitions: int, name: str | None = None
) -> list[Tensor]:
    """The slices of `data`, dealt into the parts that `partitions` names."""
    op = make_op(PARTITION, data, partitions, name=name, num_partitions=int(num_partitions))
    return list(op.outputs)


def _halves(inputs: Any) -> tuple[Any, Any]:
    return inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]


def _infer_stitch(*inputs: Spec) -> Spec:
    indices, data = _halves(inputs)
    row = functools.reduce(shapes.merge, map(_row_shape, data, indices))
    length = None
    if all(part.constant is not None for part in indices):
        length = max(int(part.constant.max(initial=-1)) for part in indices) + 1
    return Spec(data[0].dtype, None if row is None else (length, *row))


def _stitch(*inputs: np.ndarray) -> np.ndarray:
    indices, data = _halves(inputs)
    length = max(int(part.max(initial=-1)) for part in indices) + 1
    result = filling.zeros_array((length, *data[0].shape[indices[0].ndim :]), data[0].dtype).copy()
    for rows, values in zip(indices, data, strict=True):
        primitives.require_in_range(rows, length)
        primitives.scatter_in_place("replace", result, rows, values)
    return result


def _stitch_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    indices, _ = _halves(op.inputs)
    return [*[None] * len(indices), *(gathering.gather(grad, rows) for rows in indices)]


STITCH = define(
    OpDef(
        "DynamicStitch",
        "indices: list int32, data: list T",
        _infer_stitch,
        _stitch,
        _stitch_gradient,
        compiles=False,
        moves_data=True,
    )
)


def dynamic_stitch(indices: Any, data: Any, name: str | None = None) -> Tensor:
    """One tensor whose row `indices[m][i]` is `data[m][i]`. Later rows replace earlier ones."""
    if not 0 < len(indices) == len(data):
        raise ValueError(f"Cannot stitch {len(data)} tensors by {len(indices)} of indices.")
    return apply(STITCH, indices, data, name=name)


class Unique(NamedTuple):
    y: Any
    idx: Any


class UniqueWithCounts(NamedTuple):
    y: Any
    idx: Any
    count: Any


def _infer_unique(x: Spec, out_idx: DType) -> list[Spec]:
    dims = shapes.with_rank(x.shape, 1)
    return [Spec(x.dtype, (None,)), Spec(out_idx, dims), Spec(out_idx, (None,))]


def distinct(x: np.ndarray) -> list[np.ndarray]:
    """For kernels: what `unique_with_counts` computes."""
    _, first, group, counts = np.unique(
        x, return_index=True, return_inverse=True, return_counts=True, equal_nan=False
    )
    by_appearance = np.argsort(first)
    return [x[first[by_appearance]], np.argsort(by_appearance)[group], counts[by_appearance]]


def _define_unique(name: str, outputs: int) -> OpDef:
    return define(
        OpDef(
            name,
            "x: T",
            lambda x, out_idx: _infer_unique(x, out_idx)[:outputs],
            lambda x, out_idx: distinct(x)[:outputs],
            attrs={"out_idx": dtypes.int32},
            accepts=dtypes.REALS | {dtypes.bool_, dtypes.string},
            compiles=False,
        )
    )


UNIQUE = _define_unique("Unique", 2)
UNIQUE_WITH_COUNTS = _define_unique("UniqueWithCounts", 3)


def unique(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> Unique:
    """A vector's distinct values in order of appearance, and each element's place among them."""
    return Unique(*apply(UNIQUE, x, name=name, out_idx=arguments.index_dtype(out_idx)))


def unique_with_counts(
    x: Any, out_idx: Any = dtypes.int32, name: str | None = None
) -> UniqueWithCounts:
    """`unique`, and how often each distinct value occurs."""
    results = apply(UNIQUE_WITH_COUNTS, x, name=name, out_idx=arguments.index_dtype(out_idx))
    return UniqueWithCounts(*results)
