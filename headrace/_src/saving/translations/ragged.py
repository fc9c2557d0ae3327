"""TensorFlow's ragged op types, as calls of the ragged library."""

from __future__ import annotations

from collections.abc import Sequence

from headrace._src.core import dtypes, shapes
from headrace._src.graph.tensor import Tensor
from headrace._src.library.ragged import dense, indexing, partitions
from headrace._src.library.ragged.tensor import RaggedTensor, flat
from headrace._src.library.sparse import counting
from headrace._src.ops import filling, joining, logic, shaping
from headrace._src.ops.coordinates import take
from headrace._src.saving.translation import reads


def _ragged(values: Tensor, splits: list[Tensor]) -> RaggedTensor:
    if not splits:
        raise ValueError("it needs at least one row partition")
    return RaggedTensor.from_nested_row_splits(values, splits)


@reads("RaggedGather")
def _gather(
    splits: list[Tensor],
    values: Tensor,
    indices: Tensor,
    *,
    OUTPUT_RAGGED_RANK: int,  # noqa: N803
) -> list[Tensor]:
    indices = shaping.ensure_shape(indices, shapes.unknown(OUTPUT_RAGGED_RANK - len(splits) + 1))
    found = indexing.gather(_ragged(values, splits), indices, 0, 0)
    return [*getattr(found, "nested_row_splits", ()), flat(found)]


@reads("RaggedTensorToSparse")
def _to_sparse(splits: list[Tensor], values: Tensor) -> list[Tensor]:
    x = _ragged(values, splits)
    within = logic.where(filling.ones_like(values, dtypes.bool_))
    indices = joining.concat([take(dense.coordinates_of(x), within[:, 0]), within[:, 1:]], 1)
    indices.set_shape([shapes.size(values.spec.shape), None])
    return [indices, shaping.reshape(values, [-1]), x.bounding_shape(out_type=dtypes.int64)]


def _nested_splits(tensors: Sequence[Tensor], kinds: Sequence[str]) -> list[Tensor]:
    splits, row_count = [], None
    for partition, kind in zip(tensors, kinds, strict=True):
        if kind == "FIRST_DIM_SIZE":
            row_count = partition
            continue
        if kind not in ("ROW_SPLITS", "VALUE_ROWIDS"):
            raise NotImplementedError(f"it is not implemented for partitions by {kind}")
        if kind == "VALUE_ROWIDS":
            partition = partitions.splits_from_ids(partition, row_count)
        splits.append(partition)
        row_count = partition[-1]
    return splits


@reads("RaggedTensorToTensor")
def _to_tensor(
    shape: Tensor,
    values: Tensor,
    default: Tensor,
    tensors: list[Tensor],
    *,
    row_partition_types: Sequence[str],
) -> Tensor:
    x = _ragged(values, _nested_splits(tensors, row_partition_types))
    # A scalar -1 leaves every size to the values.
    return x.to_tensor(default, shape=None if shape.spec.rank == 0 else shape)


@reads("RaggedBincount")
def _bincount(*inputs: Tensor, binary_output: bool) -> Tensor:
    splits, values, size, weights = inputs
    rows = counting.Rows.of_ragged(splits, values)
    return counting.count_densely(rows, size, weights, binary_output)
