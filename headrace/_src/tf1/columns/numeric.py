"""Columns of numbers: as they are, in buckets, and in sequences."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import headrace.compat.v1 as tf
from headrace._src.graph.building import apply
from headrace._src.ops.arrays.searching import BUCKETIZE
from headrace._src.tf1.columns.base import (
    CategoricalColumn,
    DenseColumn,
    Features,
    Weights,
    checked_key,
    checked_kind,
)
from headrace._src.tf1.columns.entries import Entries


@dataclass(frozen=True)
class _Numbers(DenseColumn):
    key: str
    shape: tuple[int, ...]
    default_value: Any
    dtype: tf.DType
    normalizer_fn: Any

    @property
    def name(self) -> str:
        return self.key

    @property
    def variable_shape(self) -> tf.TensorShape:
        return tf.TensorShape(self.shape)

    def _normalized(self, tensor: Any) -> Any:
        return self.normalizer_fn(tensor) if self.normalizer_fn else tensor


class NumericColumn(_Numbers):
    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: tf.FixedLenFeature(self.shape, self.dtype, self.default_value)}

    def numbers(self, features: Features) -> Any:
        if isinstance(tensor := features.tensor(self.key), tf.SparseTensor):
            raise ValueError(f"The numeric column {self.key!r} cannot take a SparseTensor.")
        return tf.cast(self._normalized(tensor), tf.float32)

    def dense(self, features: Features, weights: Weights) -> Any:
        return self.numbers(features)


class SequenceNumericColumn(_Numbers):
    is_sequence = True

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: tf.VarLenFeature(self.dtype)}

    def dense(self, features: Features, weights: Weights) -> Any:
        tensor = self._normalized(features.tensor(self.key))
        if isinstance(tensor, tf.SparseTensor):
            tensor = tf.sparse.to_dense(tensor, tf.cast(self.default_value, tensor.dtype))
        return tf.reshape(tf.cast(tensor, tf.float32), [tf.shape(tensor)[0], -1, *self.shape])

    def lengths(self, features: Features) -> Any:
        tensor = features.tensor(self.key)
        per_step = math.prod(self.shape) if tensor.shape.rank == 2 else 1
        return (Entries.of(tensor).lengths() + per_step - 1) // per_step


@dataclass(frozen=True)
class BucketizedColumn(DenseColumn, CategoricalColumn):
    source_column: NumericColumn
    boundaries: tuple[float, ...]

    @property
    def name(self) -> str:
        return f"{self.source_column.name}_bucketized"

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.source_column.parse_example_spec

    @property
    def variable_shape(self) -> tf.TensorShape:
        return tf.TensorShape([*self.source_column.shape, len(self.boundaries) + 1])

    @property
    def num_buckets(self) -> int:
        return self.source_column.shape[0] * (len(self.boundaries) + 1)

    def buckets(self, features: Features) -> Any:
        boundaries = [float(x) for x in self.boundaries]
        return apply(BUCKETIZE, self.source_column.numbers(features), boundaries=boundaries)

    def dense(self, features: Features, weights: Weights) -> Any:
        return tf.one_hot(self.buckets(features), len(self.boundaries) + 1)

    def compute_ids(self, features: Features) -> Entries:
        entries = Entries.of(tf.cast(self.buckets(features), tf.int64))
        return entries._replace(values=entries.values + entries.steps * (len(self.boundaries) + 1))


def _checked(key: Any, shape: Any, dtype: Any, normalizer_fn: Any) -> tuple[int, ...]:
    dims = (shape,) if isinstance(shape, numbers.Integral) else tuple(shape)
    if not all(isinstance(size, numbers.Integral) and int(size) > 0 for size in dims):
        raise ValueError(f"The shape of the column {key!r} must be positive integers: {shape}.")
    if not (dtype.is_integer or dtype.is_floating):
        raise ValueError(f"The numeric column {key!r} cannot be of {dtype.name}.")
    if not (normalizer_fn is None or callable(normalizer_fn)):
        raise TypeError(f"normalizer_fn must be a function, but is {normalizer_fn!r}.")
    return tuple(map(int, dims))


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def numeric_column(
    key: str,
    shape: Any = (1,),
    default_value: Any = None,
    dtype: Any = tf.float32,
    normalizer_fn: Any = None,
) -> NumericColumn:
    """Numbers of `shape` for each example. `default_value` is for parsing Examples that lack it."""
    dims = _checked(checked_key(key), shape, dtype := tf.as_dtype(dtype), normalizer_fn)
    if default_value is not None:
        default = np.asarray(default_value)
        if default.shape not in ((), dims):
            raise ValueError(f"The default of {key!r} has shape {default.shape}, and not {dims}.")
        if default.dtype.kind not in ("iuf" if dtype.is_floating else "iu"):
            raise TypeError(f"The default of {key!r}, {default_value!r}, is not {dtype.name}.")
        default_value = _as_tuples(np.broadcast_to(default, dims).tolist())
    return NumericColumn(key, dims, default_value, dtype, normalizer_fn)


def sequence_numeric_column(
    key: str,
    shape: Any = (1,),
    default_value: float = 0.0,
    dtype: Any = tf.float32,
    normalizer_fn: Any = None,
) -> SequenceNumericColumn:
    """Numbers of `shape` for each step. Short sequences are padded with `default_value`."""
    dims = _checked(checked_key(key), shape, dtype := tf.as_dtype(dtype), normalizer_fn)
    return SequenceNumericColumn(key, dims, default_value, dtype, normalizer_fn)


def bucketized_column(source_column: NumericColumn, boundaries: Sequence[float]) -> Any:
    """Which range each number is in. A boundary belongs to the range above it."""
    source = checked_kind(source_column, NumericColumn, "bucketized_column")
    if len(source.shape) != 1:
        raise ValueError(f"Only a vector can be bucketized, but {source.key!r} is {source.shape}.")
    edges = tuple(boundaries)
    if not edges or any(a >= b for a, b in itertools.pairwise(edges)):
        raise ValueError(f"boundaries must be a sorted list, with no repeats, but are {edges}.")
    return BucketizedColumn(source, edges)
