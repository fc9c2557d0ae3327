"""The older ops that parse examples, as the two that can do all that they did."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.graph.building import make_op
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import joining, logic, reductions, shaping
from headrace._src.ops.io.examples import PARSE_EXAMPLE
from headrace._src.ops.io.sequence_examples import PARSE_SEQUENCE_EXAMPLE
from headrace._src.saving.translation import reads

Tensors = Sequence[Tensor]


def _vector(keys: Sequence[Any]) -> Any:
    """Keys that are text, or scalar tensors."""
    if all(isinstance(key, str) for key in keys):
        return np.array([key.encode(errors="surrogateescape") for key in keys], object)
    return joining.stack(keys)


@reads("ParseExample")
def _parse_example(
    serialized: Tensor,
    names: Any,
    sparse_keys: Sequence[Any],
    dense_keys: Sequence[Any],
    dense_defaults: Tensors,
    *,
    sparse_types: Any,
    dense_shapes: Any,
    rank: int = 1,
) -> Tensors:
    serialized = shaping.ensure_shape(serialized, [None] * rank)
    keys = map(_vector, (sparse_keys, dense_keys, ()))
    attrs = {"sparse_types": sparse_types, "dense_shapes": dense_shapes}
    inputs = serialized, names, *keys, dense_defaults
    return make_op(PARSE_EXAMPLE, *inputs, num_sparse=len(sparse_types), **attrs).outputs


@reads("ParseSingleExample")
def _parse_single_example(
    serialized: Tensor,
    dense_defaults: Tensors,
    *,
    sparse_keys: Sequence[str],
    dense_keys: Sequence[str],
    sparse_types: Any,
    dense_shapes: Any,
) -> Tensors:
    inputs = serialized, _vector(()), sparse_keys, dense_keys, dense_defaults
    return _parse_example(*inputs, sparse_types=sparse_types, dense_shapes=dense_shapes, rank=0)


def _parse_sequences(
    serialized: Tensor,
    names: Tensor,
    keys: Sequence[Sequence[Any]],
    may_lack: Any,
    defaults: Tensors,
    attrs: dict[str, Any],
) -> Tensors:
    """`keys` are the sparse and the dense ones of the context, then those of the feature lists."""
    counts = {"Ncontext_sparse": 0, "Nfeature_list_sparse": 2, "Nfeature_list_dense": 3}
    attrs = {name: x for name, x in attrs.items() if name in PARSE_SEQUENCE_EXAMPLE.attrs}
    attrs |= {name: len(keys[position]) for name, position in counts.items()}
    vectors = map(_vector, (*keys[:2], (), *keys[2:], ()))
    inputs = serialized, names, *vectors, may_lack, defaults
    return make_op(PARSE_SEQUENCE_EXAMPLE, *inputs, **attrs).outputs


@reads("ParseSequenceExample")
def _parse_sequence_example(
    serialized: Tensor, debug_name: Tensor, context_dense_defaults: Tensors, **attrs: Any
) -> Tensors:
    groups = ("context_sparse", "context_dense", "feature_list_sparse", "feature_list_dense")
    keys = [attrs[f"{group}_keys"] for group in groups]
    optional = attrs["feature_list_dense_missing_assumed_empty"]
    may_lack = np.array([key in optional for key in keys[3]], np.bool_)
    serialized = shaping.ensure_shape(serialized, [None])
    return _parse_sequences(serialized, debug_name, keys, may_lack, context_dense_defaults, attrs)


@reads("ParseSingleSequenceExample")
def _parse_single_sequence_example(
    serialized: Tensor, optional: Tensor, *inputs: Any, **attrs: Any
) -> Tensors:
    *keys, defaults, debug_name = inputs
    same = logic.equal(shaping.reshape(_vector(keys[3]), [len(keys[3]), 1]), optional)
    serialized, may_lack = shaping.ensure_shape(serialized, []), reductions.reduce_any(same, 1)
    outputs = _parse_sequences(serialized, debug_name, keys, may_lack, defaults, attrs)
    return outputs[: len(outputs) - len(keys[3])]  # It does not give the dense lists' lengths.
