"""What a list of columns gives: a model's input, a linear model, or a spec for parsing."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.tf1.columns.base import (
    CategoricalColumn,
    DenseColumn,
    FeatureColumn,
    Features,
    Weights,
    checked_kind,
)


def sorted_columns(columns: Any, kind: Any, user: str) -> list[Any]:
    """One column, or a collection of them, as a list in order of name."""
    if isinstance(columns, Mapping):
        raise ValueError(f"{user} needs a list of columns, but got a dict.")
    given = list(columns) if isinstance(columns, Iterable) else [columns]
    if not given:
        raise ValueError("feature_columns must not be empty.")
    names = Counter(checked_kind(column, kind, user).name for column in given)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise ValueError(f"Each feature column needs a name of its own, but {repeated} repeat.")
    return sorted(given, key=lambda column: column.name)


def scope_name(column: FeatureColumn) -> str:
    """A feature's name may have characters that a scope's may not."""
    return re.sub(r"[^A-Za-z0-9_.\-/>]", "_", column.scope_name)


def _flat(column: DenseColumn, features: Features, weights: Weights, is_sequence: bool) -> Any:
    if column.is_sequence != is_sequence:
        user = "sequence_input_layer takes" if is_sequence else "Only sequence_input_layer takes"
        raise ValueError(f"{user} sequence columns, and so {column.name!r} does not fit here.")
    tensor = column.dense(features, weights)
    size = column.variable_shape.num_elements()
    if tensor.shape.rank == 2 + is_sequence and tensor.shape.as_list()[-1] == size:
        return tensor
    outer = [tf.shape(tensor)[axis] for axis in range(1 + is_sequence)]
    return tf.reshape(tensor, [*outer, size])


def dense_parts(
    features: Features,
    columns: Sequence[DenseColumn],
    collections: Any,
    trainable: bool,
    cols_to_vars: Any = None,
    is_sequence: bool = False,
) -> list[Any]:
    """Each column's numbers, flat, with its variables in a scope of its own."""
    parts = []
    for column in columns:
        with tf.variable_scope(None, scope_name(column)):
            weights = Weights(collections, trainable)
            parts.append(_flat(column, features, weights, is_sequence))
        if cols_to_vars is not None:
            cols_to_vars[column] = weights.made
    return parts


def input_layer(
    features: Mapping[str, Any],
    feature_columns: Any,
    weight_collections: Any = None,
    trainable: bool = True,
    cols_to_vars: Any = None,
    cols_to_output_tensors: Any = None,
) -> Any:
    """A matrix with a row for each example: the columns' numbers, in order of name."""
    columns = sorted_columns(feature_columns, DenseColumn, "input_layer")
    with tf.variable_scope(None, "input_layer"):
        parts = dense_parts(
            Features(features), columns, weight_collections, trainable, cols_to_vars
        )
        if cols_to_output_tensors is not None:
            cols_to_output_tensors.update(zip(columns, parts, strict=True))
        return tf.concat(parts, 1)


def sequence_input_layer(
    features: Mapping[str, Any],
    feature_columns: Any,
    weight_collections: Any = None,
    trainable: bool = True,
) -> tuple[Any, Any]:
    """The columns' numbers as [batch, time, size], and each example's number of steps."""
    columns = sorted_columns(feature_columns, DenseColumn, "sequence_input_layer")
    with tf.variable_scope(None, "sequence_input_layer"):
        inputs = Features(features)
        parts = dense_parts(inputs, columns, weight_collections, trainable, is_sequence=True)
        first, *others = [column.lengths(inputs) for column in columns]
        message = "The sequence columns of an example must have one length."
        with tf.control_dependencies([tf.assert_equal(first, x, message=message) for x in others]):
            return tf.concat(parts, 2), tf.identity(first)


def linear_term(
    column: Any, features: Features, weights: Weights, name: str, units: int, combiner: str
) -> Any:
    """One column's share of a linear model, whose weights start as zeros."""
    if isinstance(column, CategoricalColumn):
        table = weights.make(name, [column.num_buckets, units])
        return features.ids(column).look_up(table, combiner)
    matrix = weights.make(name, [column.variable_shape.num_elements(), units])
    return tf.matmul(_flat(column, features, weights, is_sequence=False), matrix)


def linear_model(
    features: Mapping[str, Any],
    feature_columns: Any,
    units: int = 1,
    sparse_combiner: str = "sum",
    weight_collections: Any = None,
    trainable: bool = True,
    cols_to_vars: Any = None,
) -> Any:
    """A weighted sum of the columns, plus a bias, of shape [batch, units]."""
    columns = sorted_columns(feature_columns, FeatureColumn, "linear_model")
    inputs, terms, made = Features(features), [], dict[Any, Any]()
    # Checkpoints depend on it: a column's name is made unique in the caller's scope.
    names = list(map(_claimed_name, map(scope_name, columns)))
    with tf.variable_scope(None, "linear_model"):
        for column, name in zip(columns, names, strict=True):
            with tf.variable_scope(name):
                weights = Weights(weight_collections, trainable)
                terms.append(
                    linear_term(column, inputs, weights, "weights", units, sparse_combiner)
                )
            made[column] = weights.made
        made["bias"] = [Weights(weight_collections, trainable).make("bias_weights", [units])]
        if cols_to_vars is not None:
            cols_to_vars.update(made)
        return tf.nn.bias_add(tf.add_n(terms), made["bias"][0], name="weighted_sum")


def _claimed_name(name: str) -> str:
    with tf.variable_scope(None, name, auxiliary_name_scope=False) as scope:
        return scope.name.rpartition("/")[2]


def make_parse_example_spec(feature_columns: Iterable[FeatureColumn]) -> dict[str, Any]:
    """What `tf.io.parse_example` needs, to give the features that these columns read."""
    spec: dict[str, Any] = {}
    for given in feature_columns:
        column = checked_kind(given, FeatureColumn, "make_parse_example_spec")
        for key, feature in column.parse_example_spec.items():
            if spec.setdefault(key, feature) != feature:
                raise ValueError(f"Columns parse {key!r} both as {spec[key]} and as {feature}.")
    return spec
