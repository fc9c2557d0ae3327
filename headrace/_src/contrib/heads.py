"""`tf.contrib.estimator`'s heads, which are `tf.estimator`'s under their earlier names."""

from __future__ import annotations

from typing import Any

from headrace._src.estimator.canned import classifier_heads, regressor_heads


def _summing_trapezoids(kind: type[classifier_heads.ClassifierHead]) -> Any:
    return type(kind.__name__, (kind,), {"area_method": "trapezoidal"})


def _weights_first(kind: type[regressor_heads.RegressionHead]) -> Any:
    def make(weight_column: Any = None, label_dimension: int = 1, *args: Any, **kwargs: Any) -> Any:
        return kind(label_dimension, weight_column, *args, **kwargs)

    return make


binary_classification_head = _summing_trapezoids(classifier_heads.BinaryClassHead)
multi_label_head = _summing_trapezoids(classifier_heads.MultiLabelHead)
regression_head = _weights_first(regressor_heads.RegressionHead)
poisson_regression_head = _weights_first(regressor_heads.PoissonRegressionHead)
