"""`tf.io.parse_example` and its relatives."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import convert, make_op, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.parsing.features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
)
from headrace._src.library.parsing.requests import Request, take
from headrace._src.ops import shaping
from headrace._src.ops.io.examples import PARSE_EXAMPLE
from headrace._src.ops.io.sequence_examples import PARSE_SEQUENCE_EXAMPLE

Features = Mapping[str, Any]
Parsed = dict[str, Any]

_IN_CONTEXT = FixedLenFeature, VarLenFeature, RaggedFeature
_IN_LISTS = FixedLenSequenceFeature, VarLenFeature, RaggedFeature
_IN_EXAMPLE = *_IN_CONTEXT, FixedLenSequenceFeature, SparseFeature


def parse_example(
    serialized: Any, features: Features, example_names: Any = None, name: str | None = None
) -> Parsed:
    """A tensor for each of `features`, from a vector of serialized Examples or from one."""
    if not features:
        raise ValueError("There must be some features to parse.")
    request = Request(features, _IN_EXAMPLE)
    with op_scope(name, "ParseExample", serialized):
        serialized = convert(serialized, dtypes.string, "serialized")
        attrs: dict[str, Any] = request.attrs("", pads=True) | {"num_sparse": len(request.sparse)}
        inputs = serialized, _names(example_names), *request.keys(), request.defaults()
        outputs = iter(make_op(PARSE_EXAMPLE, *inputs, **attrs).outputs)
        return _take_features(request, outputs, serialized)


def parse_single_example(
    serialized: Any, features: Features, example_names: Any = None, name: str | None = None
) -> Parsed:
    """A tensor for each of `features`, from one serialized Example."""
    with op_scope(name, "ParseSingleExample", serialized):
        return parse_example(_scalar(serialized), features, example_names)


def parse_example_v1(
    serialized: Any, features: Features, name: str | None = None, example_names: Any = None
) -> Parsed:
    """A tensor for each of `features`, from a vector of serialized Examples or from one."""
    return parse_example(serialized, features, example_names, name)


def parse_single_example_v1(
    serialized: Any, features: Features, name: str | None = None, example_names: Any = None
) -> Parsed:
    """A tensor for each of `features`, from one serialized Example."""
    return parse_single_example(serialized, features, example_names, name)


def parse_sequence_example(
    serialized: Any,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
    example_names: Any = None,
    name: str | None = None,
) -> tuple[Parsed, Parsed, Parsed]:
    """The context and feature lists of SequenceExamples, and the dense lists' unpadded lengths."""
    if not (context_features or sequence_features):
        raise ValueError("There must be some context_features or sequence_features to parse.")
    context, lists = Request(context_features, _IN_CONTEXT), Request(sequence_features, _IN_LISTS)
    attrs = _sequence_attrs(context, lists)
    with op_scope(name, "ParseSequenceExample", serialized):
        serialized = convert(serialized, dtypes.string, "serialized")
        inputs = serialized, _names(example_names), *context.keys(), *lists.keys()
        op = make_op(PARSE_SEQUENCE_EXAMPLE, *inputs, _may_lack(lists), context.defaults(), **attrs)
        outputs = iter(op.outputs)
        parsed_context = _take_features(context, outputs, serialized)
        parsed, lengths = lists.take_sparse_and_dense(outputs), take(lists.dense, outputs)
        parsed |= lists.take_ragged(outputs, 2, _is_single(lists, serialized))
        return parsed_context, lists.assemble(parsed), lengths


def parse_single_sequence_example(
    serialized: Any,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[Parsed, Parsed]:
    """The context and the feature lists of one serialized SequenceExample."""
    with op_scope(name, "ParseSingleSequenceExample", serialized):
        features = context_features, sequence_features
        return parse_sequence_example(_scalar(serialized), *features, example_name)[:2]


def _sequence_attrs(context: Request, lists: Request) -> dict[str, Any]:
    return {
        **context.attrs("context_"),
        **lists.attrs("feature_list_"),
        "feature_list_dense_types": tuple(feature.dtype for feature in lists.dense.values()),
        "Ncontext_sparse": len(context.sparse),
        "Nfeature_list_sparse": len(lists.sparse),
        "Nfeature_list_dense": len(lists.dense),
    }


def _may_lack(lists: Request) -> np.ndarray:
    features: dict[str, Any] = lists.dense
    for key, feature in features.items():
        if feature.default_value is not None:
            raise ValueError(f"The feature list {key!r} is padded with zeros: give it no default.")
    return np.array([feature.allow_missing for feature in features.values()], np.bool_)


def _take_features(request: Request, outputs: Iterator[Tensor], serialized: Tensor) -> Parsed:
    parsed = request.take_sparse_and_dense(outputs)
    parsed |= request.take_ragged(outputs, 1, _is_single(request, serialized))
    return request.assemble(parsed)


def _is_single(request: Request, serialized: Tensor) -> bool:
    if request.ragged and serialized.spec.rank is None:
        raise ValueError("To parse a ragged feature, the rank of serialized must be known.")
    return serialized.spec.rank == 0


def _names(names: Any) -> Any:
    return np.empty(0, object) if names is None else names


def _scalar(serialized: Any) -> Tensor:
    tensor = convert(serialized, dtypes.string, "serialized")
    if tensor.spec.shape is None:
        return shaping.ensure_shape(tensor, ())
    shapes.with_rank(tensor.spec.shape, 0, "serialized")
    return tensor
