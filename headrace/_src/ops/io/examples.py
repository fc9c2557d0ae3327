"""The op that parses Examples, and the parts of it that also serve a SequenceExample's context."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.formats.example_columns import KINDS, Batch, fault, read_examples
from headrace._src.formats.example_scan import Column, Wanted
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient


class Layout(NamedTuple):
    """The dtypes and shapes of some features. Their keys and outputs come in this order."""

    sparse_types: Sequence[DType]
    dense_types: Sequence[DType]
    ragged_types: Sequence[DType]
    dense_shapes: Sequence[Any]
    split_types: Sequence[DType]

    def check(self, sparse_keys: Spec, dense_keys: Spec, ragged_keys: Spec) -> None:
        for keys, types in zip((sparse_keys, dense_keys, ragged_keys), self[:3], strict=True):
            shapes.merge_dim(shapes.size(keys.shape), len(types), "the counts of keys and dtypes")
            if others := [dtype.name for dtype in types if dtype not in KINDS]:
                raise TypeError(f"a feature is float32, int64 or string, not {others[0]}")
        counts = len(self.dense_types), len(self.ragged_types)
        if (len(self.dense_shapes), len(self.split_types)) != counts:
            raise ValueError("each dense feature needs a shape, and each ragged one a split type")
        if not dtypes.INDICES.issuperset(self.split_types):
            raise TypeError("row splits must be int32 or int64")

    def wanted(self, *keys: np.ndarray) -> Wanted:
        types = (*self.sparse_types, *self.dense_types, *self.ragged_types)
        return tuple(zip([key for part in keys for key in part.flat], types, strict=True))

    def grouped(self, items: Sequence[Any]) -> tuple[Sequence[Any], ...]:
        """Those of `items` for the sparse features, the dense ones and the ragged ones."""
        first, second = len(self.sparse_types), len(self.sparse_types) + len(self.dense_types)
        return items[:first], items[first:second], items[second:]


def by_output(parts: Sequence[Sequence[Any]]) -> list[Any]:
    """The first part of every feature, then the second part of every feature, and so on."""
    return [part for group in zip(*parts, strict=True) for part in group]


def batch_shape(serialized: Spec, names: Spec) -> shapes.Shape:
    if serialized.rank not in (None, 0, 1):
        raise ValueError(f"serialized must be a scalar or a vector, but has rank {serialized.rank}")
    if shapes.size(names.shape):
        sizes = shapes.size(serialized.shape), shapes.size(names.shape)
        shapes.merge_dim(*sizes, "the counts of examples and names")
    return serialized.shape


def sparse_specs(types: Sequence[DType], batch: shapes.Shape, inner_rank: int) -> list[Spec]:
    rank = None if batch is None else len(batch) + inner_rank
    indices, dims = Spec(dtypes.int64, (None, rank)), Spec(dtypes.int64, (rank,))
    return by_output([(indices, Spec(dtype, (None,)), dims) for dtype in types])


def outer_splits_spec(dtype: DType, batch: shapes.Shape) -> Spec:
    return Spec(dtype, (batch[0] + 1 if batch and batch[0] is not None else None,))


def infer_outputs(layout: Layout, batch: shapes.Shape, defaults: Sequence[Spec]) -> list[Spec]:
    pairs = list(zip(defaults, layout.dense_shapes, strict=True))
    for default, shape in pairs:
        _check_default(default, shape)
    return [
        *sparse_specs(layout.sparse_types, batch, 1),
        *(Spec(x.dtype, None if batch is None else (*batch, *shape)) for x, shape in pairs),
        *(Spec(dtype, (None,)) for dtype in layout.ragged_types),
        *(outer_splits_spec(dtype, batch) for dtype in layout.split_types),
    ]


def _check_default(default: Spec, shape: shapes.Shape) -> None:
    if shape is None or None in shape[1:]:
        described = shapes.describe(shape)
        raise ValueError(f"only a feature's first dimension may be unknown, unlike in {described}")
    size = shapes.size(default.shape)
    if None in shape and size not in (None, 1):
        raise ValueError(f"the padding of a feature must be one element, but has {size}")
    if None not in shape and size != 0:
        shapes.merge(default.shape, shape, "a default's shape and its feature's")


def outputs(
    layout: Layout,
    batch: Batch,
    is_single: bool,
    wanted: Wanted,
    columns: Sequence[Column],
    defaults: Sequence[np.ndarray],
) -> list[np.ndarray]:
    sparse, dense, ragged = layout.grouped(columns)
    described = zip(dense, layout.grouped(wanted)[1], layout.dense_shapes, defaults, strict=True)
    tensors = [
        (_padded if None in shape else _fixed)(column, key, shape, default, batch)
        for column, (key, _), shape, default in described
    ]
    return [
        *by_output([sparse_parts(x.values, [x.counts], is_single) for x in sparse]),
        *(x[0, ...] if is_single else x for x in tensors),
        *(column.values for column in ragged),
        *(splits(column.counts) for column in ragged),
    ]


def splits(counts: np.ndarray) -> np.ndarray:
    result = np.zeros(len(counts) + 1, np.int64)
    np.maximum(counts, 0).cumsum(out=result[1:])
    return result


def sparse_parts(
    values: np.ndarray, levels: Sequence[np.ndarray], is_single: bool
) -> tuple[np.ndarray, ...]:
    """Indices, values and shape. Each level has the number of items in each item of the last."""
    axes, dims = [np.arange(len(levels[0]))], [len(levels[0])]
    for level in levels:
        counts = np.maximum(level, 0)
        starts = (counts.cumsum() - counts).repeat(counts)
        axes = [*(axis.repeat(counts) for axis in axes), np.arange(len(starts)) - starts]
        dims.append(counts.max(initial=0))
    return np.stack(axes[is_single:], axis=1), values, np.array(dims[is_single:])


def padded(values: np.ndarray, counts: np.ndarray, width: int, padding: Any) -> np.ndarray:
    """A matrix whose rows start with their `counts` of the values."""
    result = np.full((len(counts), width), padding, values.dtype)
    result[np.arange(width) < counts[:, None]] = values
    return result


def _fixed(
    column: Column, key: bytes, shape: tuple[int, ...], default: np.ndarray, batch: Batch
) -> np.ndarray:
    (counts, values), size = column, math.prod(shape)
    present = counts == size
    found = np.count_nonzero(present)
    if found == len(counts):
        return values.reshape((found, *shape))
    for index in np.flatnonzero(~present & (counts >= 0) if default.size else ~present).tolist():
        problem = f"has {counts[index]} values, but its shape {list(shape)} needs {size}"
        missing = "is required but could not be found. To allow that, give it a default_value"
        raise fault(key, batch.label(index), problem if counts[index] >= 0 else missing)
    result = np.empty((len(counts), *shape), values.dtype)
    result[present], result[~present] = values.reshape((found, *shape)), default
    return result


def _padded(
    column: Column, key: bytes, shape: tuple[Any, ...], padding: np.ndarray, batch: Batch
) -> np.ndarray:
    counts, stride = np.maximum(column.counts, 0), math.prod(shape[1:])
    for index in np.flatnonzero(counts % stride if stride else counts).tolist():
        problem = f"has {counts[index]} values, which is not a multiple of {stride}"
        raise fault(key, batch.label(index), problem)
    width = counts.max(initial=0)
    matrix = padded(column.values, counts, width, padding.reshape(()))
    return matrix.reshape((len(counts), width // max(stride, 1), *shape[1:]))


def layout_of(
    defaults: Sequence[Any],
    num_sparse: int,
    sparse_types: Sequence[DType],
    dense_shapes: Sequence[Any],
    ragged_value_types: Sequence[DType],
    ragged_split_types: Sequence[DType],
) -> Layout:
    shapes.merge_dim(num_sparse, len(sparse_types), "num_sparse and the count of sparse_types")
    dense_types = [dtypes.as_dtype(default.dtype) for default in defaults]
    return Layout(sparse_types, dense_types, ragged_value_types, dense_shapes, ragged_split_types)


def _infer(serialized: Spec, names: Spec, *inputs: Spec, **attrs: Any) -> list[Spec]:
    keys, defaults = inputs[:3], inputs[3:]
    layout = layout_of(defaults, **attrs)
    layout.check(*keys)
    return infer_outputs(layout, batch_shape(serialized, names), defaults)


def _parse(serialized: Any, names: Any, *inputs: np.ndarray, **attrs: Any) -> list[np.ndarray]:
    keys, defaults = inputs[:3], inputs[3:]
    layout = layout_of(defaults, **attrs)
    batch, wanted = Batch(serialized.ravel().tolist(), names.ravel().tolist()), layout.wanted(*keys)
    columns = read_examples(batch, wanted)
    return outputs(layout, batch, serialized.ndim == 0, wanted, columns, defaults)


PARSE_EXAMPLE = define(
    OpDef(
        "ParseExampleV2",
        "serialized: string, names: string, sparse_keys: string, dense_keys: string, "
        "ragged_keys: string, dense_defaults: list any",
        _infer,
        _parse,
        no_gradient,
        attrs={
            "num_sparse": 0,
            "sparse_types": (),
            "dense_shapes": (),
            "ragged_value_types": (),
            "ragged_split_types": (),
        },
        compiles=False,
        moves_data=True,
    )
)
