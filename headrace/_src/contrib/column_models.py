"""What `tf.contrib.layers` makes of a list of feature columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.contrib import columns as old
from headrace._src.tf1.columns import categorical, combined, embedded, models, numeric
from headrace._src.tf1.columns.base import (
    CategoricalColumn,
    DenseColumn,
    FeatureColumn,
    Features,
    Weights,
)

# Columns are joined in this order, on which the first layer's weights in a checkpoint depend.
_KINDS = (
    numeric.BucketizedColumn,
    combined.CrossedColumn,
    embedded.EmbeddingColumn,
    embedded.IndicatorColumn,
    numeric.NumericColumn,
    categorical.HashedCategoricalColumn,
    old.Remainders,
    categorical.VocabularyListCategoricalColumn,
    categorical.VocabularyFileCategoricalColumn,
    combined.WeightedCategoricalColumn,
)


def _place(column: Any) -> tuple[Any, ...]:
    column = getattr(column, "source", column)
    kind = max((at for at, x in enumerate(_KINDS) if isinstance(column, x)), default=len(_KINDS))
    inner = getattr(column, "categorical_column", None) or getattr(column, "source_column", None)
    return kind, _place(inner) if inner else (), column.name


def input_from_feature_columns(
    columns_to_tensors: Mapping[str, Any],
    feature_columns: Any,
    weight_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
    cols_to_outs: Any = None,
) -> Any:
    """`tf.feature_column.input_layer`, with the columns in order of kind and then of name."""
    user = "input_from_feature_columns"
    columns = sorted(models.sorted_columns(feature_columns, DenseColumn, user), key=_place)
    with tf.variable_scope(scope, user):
        parts = models.dense_parts(
            Features(columns_to_tensors), columns, weight_collections, trainable
        )
        if cols_to_outs is not None:
            cols_to_outs.update(zip(columns, parts, strict=True))
        return tf.concat(parts, 1)


def weighted_sum_from_feature_columns(
    columns_to_tensors: Mapping[str, Any],
    feature_columns: Any,
    num_outputs: int,
    weight_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> tuple[Any, dict[Any, list[Any]], Any]:
    """A linear model's outputs, the variables of each column, and the bias."""
    user = "weighted_sum_from_feature_columns"
    features, terms, made = Features(columns_to_tensors), [], {}
    with tf.variable_scope(scope, user):
        for column in models.sorted_columns(feature_columns, FeatureColumn, user):
            name = "weights" if isinstance(column, CategoricalColumn) else "weight"
            combiner = column.combiner if isinstance(column, old.SparseColumn) else "sum"
            with tf.variable_scope(None, models.scope_name(column)):
                weights = Weights(weight_collections, trainable)
                terms.append(
                    models.linear_term(column, features, weights, name, num_outputs, combiner)
                )
            made[column] = weights.made
        bias = Weights(weight_collections, trainable).make("bias_weight", [num_outputs])
        return tf.nn.bias_add(tf.add_n(terms), bias), made, bias


def infer_real_valued_columns(features: Any) -> list[numeric.NumericColumn]:
    """A column for each tensor of a dict, or one called "" for a single tensor."""
    named = features if isinstance(features, Mapping) else {"": features}
    return [
        old.real_valued_column(key, tensor.shape[1:].num_elements(), dtype=tensor.dtype)
        for key, tensor in named.items()
    ]
