"""Specs for parsing Examples that have labels and weights as well as features."""

from __future__ import annotations

from typing import Any

import headrace.compat.v1 as tf
from headrace._src.estimator.canned.head import as_weight_column
from headrace._src.tf1.columns.models import make_parse_example_spec


def regressor_parse_example_spec(
    feature_columns: Any,
    label_key: str,
    label_dtype: Any = tf.float32,
    label_default: Any = None,
    label_dimension: int = 1,
    weight_column: Any = None,
) -> dict[str, Any]:
    """`make_parse_example_spec`, with the label and the weight."""
    weights = as_weight_column(weight_column)
    spec = make_parse_example_spec([*feature_columns, *([weights] if weights else [])])
    if label_key in spec:
        raise ValueError(f"The label {label_key!r} must not also be a feature.")
    return spec | {label_key: tf.FixedLenFeature((label_dimension,), label_dtype, label_default)}


def classifier_parse_example_spec(
    feature_columns: Any,
    label_key: str,
    label_dtype: Any = tf.int64,
    label_default: Any = None,
    weight_column: Any = None,
) -> dict[str, Any]:
    """`make_parse_example_spec`, with the label and the weight."""
    return regressor_parse_example_spec(
        feature_columns, label_key, label_dtype, label_default, 1, weight_column
    )
