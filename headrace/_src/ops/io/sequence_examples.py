"""The op that parses SequenceExamples."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.formats.example_columns import Batch, ListColumn, fault, read_sequence_examples
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.ops.io import examples
from headrace._src.ops.io.examples import Layout, by_output

_COUNTED = {
    "Ncontext_sparse": "context_sparse_types",
    "Nfeature_list_sparse": "feature_list_sparse_types",
    "Nfeature_list_dense": "feature_list_dense_types",
}
_TYPES_AND_SHAPES = (
    *_COUNTED.values(),
    *("context_dense_shapes", "context_ragged_value_types", "context_ragged_split_types"),
    "feature_list_dense_shapes",
    *("feature_list_ragged_value_types", "feature_list_ragged_split_types"),
)


def _layouts(defaults: Sequence[Any], attrs: Mapping[str, Any]) -> list[Layout]:
    """That of the context, and that of the feature lists."""
    attrs = {**attrs, "context_dense_types": [dtypes.as_dtype(x.dtype) for x in defaults]}
    parts = "sparse_types dense_types ragged_value_types dense_shapes ragged_split_types".split()
    groups = ("context", "feature_list")
    return [Layout(*(attrs[f"{group}_{part}"] for part in parts)) for group in groups]


def _infer(serialized: Spec, names: Spec, *inputs: Spec, **attrs: Any) -> list[Spec]:
    may_lack, defaults = inputs[6], inputs[7:]
    context, lists = _layouts(defaults, attrs)
    context.check(*inputs[:3])
    lists.check(*inputs[3:6])
    for count, types in _COUNTED.items():
        shapes.merge_dim(attrs[count], len(attrs[types]), f"{count} and the count of {types}")
    shapes.merge_dim(shapes.size(may_lack.shape), len(lists.dense_types), "flags and dense lists")
    if not all(map(shapes.is_known, (*context.dense_shapes, *lists.dense_shapes))):
        raise ValueError("the shapes of the dense features must be known")
    batch = examples.batch_shape(serialized, names)
    dense = zip(lists.dense_types, lists.dense_shapes, strict=True)
    return [
        *examples.infer_outputs(context, batch, defaults),
        *examples.sparse_specs(lists.sparse_types, batch, 2),
        *(Spec(dtype, None if batch is None else (*batch, None, *shape)) for dtype, shape in dense),
        *(Spec(dtypes.int64, batch) for _ in lists.dense_types),
        *(Spec(dtype, (None,)) for dtype in lists.ragged_types),
        *(examples.outer_splits_spec(dtype, batch) for dtype in lists.split_types),
        *(Spec(dtype, (None,)) for dtype in lists.split_types),
    ]


def _parse(serialized: Any, names: Any, *inputs: np.ndarray, **attrs: Any) -> list[np.ndarray]:
    may_lack, defaults, is_single = inputs[6], inputs[7:], serialized.ndim == 0
    context, lists = _layouts(defaults, attrs)
    batch = Batch(serialized.ravel().tolist(), names.ravel().tolist())
    wanted, wanted_lists = context.wanted(*inputs[:3]), lists.wanted(*inputs[3:6])
    columns, list_columns = read_sequence_examples(batch, wanted, wanted_lists)
    sparse, dense, ragged = lists.grouped(list_columns)
    described = zip(dense, inputs[4].flat, lists.dense_shapes, may_lack.flat, strict=True)
    tensors = by_output([_dense(*description, batch) for description in described])
    sparse_parts = [
        examples.sparse_parts(steps.values, [lengths, steps.counts], is_single)
        for lengths, steps in sparse
    ]
    ragged_parts = [
        (steps.values, examples.splits(lengths), examples.splits(steps.counts))
        for lengths, steps in ragged
    ]
    return [
        *examples.outputs(context, batch, is_single, wanted, columns, defaults),
        *by_output(sparse_parts),
        *(x[0, ...] if is_single else x for x in tensors),
        *by_output(ragged_parts),
    ]


def _dense(
    column: ListColumn, key: bytes, shape: tuple[int, ...], may_lack: bool, batch: Batch
) -> tuple[np.ndarray, np.ndarray]:
    """The steps of each example, padded to the longest, and how many each has."""
    lengths, (counts, values) = column
    if not may_lack and (lengths < 0).any():
        problem = "is required but could not be found. To allow that, set allow_missing"
        raise fault(key, batch.label(int(lengths.argmin())), problem)
    size = math.prod(shape)
    for step in np.flatnonzero(counts != size).tolist():
        problem = f"has {counts[step]} values, but its shape {list(shape)} needs {size}"
        raise fault(key, batch.step_label(lengths, step), problem)
    lengths = np.maximum(lengths, 0)
    longest, padding = lengths.max(initial=0), b"" if values.dtype == object else 0
    matrix = examples.padded(values, lengths * size, longest * size, padding)
    return matrix.reshape((len(lengths), longest, *shape)), lengths


PARSE_SEQUENCE_EXAMPLE = define(
    OpDef(
        "ParseSequenceExampleV2",
        "serialized: string, debug_name: string, "
        "context_sparse_keys: string, context_dense_keys: string, context_ragged_keys: string, "
        "feature_list_sparse_keys: string, feature_list_dense_keys: string, "
        "feature_list_ragged_keys: string, feature_list_dense_missing_assumed_empty: bool, "
        "context_dense_defaults: list any",
        _infer,
        _parse,
        no_gradient,
        attrs=dict.fromkeys(_COUNTED, 0) | dict.fromkeys(_TYPES_AND_SHAPES, ()),
        compiles=False,
        moves_data=True,
    )
)
