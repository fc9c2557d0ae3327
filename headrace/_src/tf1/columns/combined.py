"""Categorical columns that are made of several features: crosses, and ids with weights."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.tf1.columns.base import CategoricalColumn, Features, check_positive, checked_kind
from headrace._src.tf1.columns.categorical import HashedCategoricalColumn
from headrace._src.tf1.columns.entries import Entries


@dataclass(frozen=True)
class WeightedCategoricalColumn(CategoricalColumn):
    categorical_column: CategoricalColumn
    weight_feature_key: str
    dtype: tf.DType

    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_weighted_by_{self.weight_feature_key}"

    @property
    def is_sequence(self) -> bool:
        return self.categorical_column.is_sequence

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        own = {self.weight_feature_key: tf.VarLenFeature(self.dtype)}
        return self.categorical_column.parse_example_spec | own

    @property
    def num_buckets(self) -> int:
        return self.categorical_column.num_buckets

    def compute_ids(self, features: Features) -> Entries:
        ids = features.ids(self.categorical_column)
        weights = Entries.of(tf.cast(features.tensor(self.weight_feature_key), tf.float32), 0.0)
        if (ids.present is None) != (weights.present is None):  # One is dense, and one sparse.
            ids, weights = ids.without_blanks(), weights.without_blanks()
        return ids._replace(weights=tf.reshape(weights.values, tf.shape(ids.values)))


@dataclass(frozen=True)
class CrossedColumn(CategoricalColumn):
    keys: tuple[Any, ...]
    hash_bucket_size: int
    hash_key: int | None

    @property
    def leaves(self) -> list[Any]:
        """The keys, with those of a crossed column in its place."""
        nested = (key.leaves if isinstance(key, CrossedColumn) else [key] for key in self.keys)
        return [leaf for leaves in nested for leaf in leaves]

    @property
    def name(self) -> str:
        return "_X_".join(sorted(x if isinstance(x, str) else x.name for x in self.leaves))

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        spec: dict[str, Any] = {}
        for leaf in self.leaves:
            is_raw = isinstance(leaf, str)
            spec |= {leaf: tf.VarLenFeature(tf.string)} if is_raw else leaf.parse_example_spec
        return spec

    @property
    def num_buckets(self) -> int:
        return self.hash_bucket_size

    def compute_ids(self, features: Features) -> Entries:
        parts = [crossed_part(features, leaf) for leaf in self.leaves]
        return Entries.of(tf.sparse.cross_hashed(parts, self.hash_bucket_size, self.hash_key))


def crossed_part(features: Features, leaf: Any) -> Any:
    if isinstance(leaf, str):
        return features.tensor(leaf)
    if (ids := features.ids(leaf)).weights is not None:
        raise ValueError(f"The column {leaf.name!r} has weights, and so cannot be crossed.")
    return ids.as_sparse()


def weighted_categorical_column(
    categorical_column: CategoricalColumn, weight_feature_key: str, dtype: Any = tf.float32
) -> WeightedCategoricalColumn:
    """Each id counts as much as the number at the same place in the feature of weights."""
    column = checked_kind(categorical_column, CategoricalColumn, "weighted_categorical_column")
    if not ((dtype := tf.as_dtype(dtype)).is_integer or dtype.is_floating):
        raise ValueError(f"Weights cannot be of {dtype.name}.")
    return WeightedCategoricalColumn(column, weight_feature_key, dtype)


def crossed_column(
    keys: Iterable[Any], hash_bucket_size: int, hash_key: int | None = None
) -> CrossedColumn:
    """An id for each choice of one value from every key: a feature's name, or a column."""
    if len(keys := tuple(keys)) < 2:
        raise ValueError(f"A cross needs two keys or more, but has {keys}.")
    for key in keys:
        if isinstance(key, HashedCategoricalColumn):
            raise ValueError(f"Hashing twice adds collisions. Cross the name {key.key!r} instead.")
        if not isinstance(key, str):
            checked_kind(key, CategoricalColumn, "crossed_column")
    column = CrossedColumn(keys, hash_bucket_size, hash_key)
    check_positive(column.name, hash_bucket_size=hash_bucket_size)
    return column
