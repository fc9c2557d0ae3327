"""The `x` and `y` that contrib.learn takes in place of an input function."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import headrace.compat.v1 as tf
from headrace._src.contrib.column_models import infer_real_valued_columns
from headrace._src.core import nest
from headrace._src.estimator.array_inputs import numpy_input_fn


def _arrays(data: Any) -> Any:
    if isinstance(data, Mapping):
        return {key: _arrays(value) for key, value in data.items()}
    if not hasattr(data, "__len__"):
        raise NotImplementedError("x and y must be arrays. For an iterator, write an input_fn.")
    return np.asarray(data)


def input_function(x: Any, y: Any, input_fn: Any, batch_size: int | None, is_training: bool) -> Any:
    """Training goes round `x` without end. With no batch size, a batch is all of it."""
    if (x is None) == (input_fn is None) or (input_fn and not (y is None and batch_size is None)):
        raise ValueError("Give either input_fn, or x with y and batch_size.")
    if input_fn is not None:
        return input_fn
    x, y = _arrays(x), None if y is None else _arrays(y)
    count = len(nest.flatten(x)[0])
    size = min(batch_size or count, count)
    return numpy_input_fn(x, y, size, None if is_training else 1, is_training)


def infer_real_valued_columns_from_input_fn(input_fn: Any) -> list[Any]:
    """A real-valued column for each of the features that `input_fn` gives."""
    with tf.Graph().as_default():
        given = input_fn()
        return infer_real_valued_columns(given[0] if isinstance(given, tuple) else given)


def infer_real_valued_columns_from_input(x: Any) -> list[Any]:
    """A real-valued column for an array, or for each of a dict of them."""
    return infer_real_valued_columns_from_input_fn(input_function(x, None, None, None, False))
