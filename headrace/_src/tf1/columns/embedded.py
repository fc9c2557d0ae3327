"""Columns that make a categorical one dense: embeddings and indicators."""

from __future__ import annotations

import abc
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.frontend.variable_scope import graph_store
from headrace._src.tf1.columns.base import (
    CategoricalColumn,
    DenseColumn,
    Features,
    Weights,
    check_positive,
    checked_kind,
)
from headrace._src.tf1.columns.entries import Entries


@dataclass(frozen=True)
class _OfCategories(DenseColumn):
    categorical_column: CategoricalColumn

    def __post_init__(self) -> None:
        checked_kind(self.categorical_column, CategoricalColumn, type(self).__name__)

    @property
    def is_sequence(self) -> bool:
        return self.categorical_column.is_sequence

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.categorical_column.parse_example_spec

    def dense(self, features: Features, weights: Weights) -> Any:
        ids = features.ids(self.categorical_column)
        if not self.is_sequence:
            return self._vectors(ids, weights)
        shape = tf.stack([ids.row_count, ids.step_count, *self.variable_shape.as_list()])
        return tf.reshape(self._vectors(ids.by_step(), weights), shape)

    def lengths(self, features: Features) -> Any:
        return features.ids(self.categorical_column).lengths()

    @abc.abstractmethod
    def _vectors(self, ids: Entries, weights: Weights) -> Any: ...


class IndicatorColumn(_OfCategories):
    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_indicator"

    @property
    def variable_shape(self) -> tf.TensorShape:
        return tf.TensorShape([self.categorical_column.num_buckets])

    def _vectors(self, ids: Entries, weights: Weights) -> Any:
        return ids.counts(self.categorical_column.num_buckets)


@dataclass(frozen=True)
class EmbeddingColumn(_OfCategories):
    dimension: int
    combiner: str
    initializer: Any
    ckpt_to_load_from: Any
    tensor_name_in_ckpt: str | None
    max_norm: Any
    trainable: bool
    use_safe_embedding_lookup: bool = field(default=True, kw_only=True)

    _table_name = "embedding_weights"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(self.name, dimension=self.dimension)
        if (self.ckpt_to_load_from is None) != (self.tensor_name_in_ckpt is None):
            raise ValueError("Give both ckpt_to_load_from and tensor_name_in_ckpt, or neither.")
        if not (self.initializer is None or callable(self.initializer)):
            raise ValueError(f"The initializer of {self.name!r} must be a function.")

    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_embedding"

    @property
    def variable_shape(self) -> tf.TensorShape:
        return tf.TensorShape([self.dimension])

    def _vectors(self, ids: Entries, weights: Weights) -> Any:
        is_safe = self.use_safe_embedding_lookup or self.is_sequence
        return ids.look_up(self._table(weights), self.combiner or "mean", self.max_norm, is_safe)

    def _table(self, weights: Weights) -> Any:
        initializer = self.initializer or tf.truncated_normal_initializer(0, self.dimension**-0.5)
        shape = self.categorical_column.num_buckets, self.dimension
        table = weights.make(self._table_name, shape, initializer, self.trainable)
        if self.ckpt_to_load_from is not None:
            tf.train.init_from_checkpoint(self.ckpt_to_load_from, {self.tensor_name_in_ckpt: table})
        return table


@dataclass(frozen=True)
class SharedEmbeddingColumn(EmbeddingColumn):
    """The first of its group to be used in a graph makes the table."""

    shared_embedding_collection_name: str

    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_shared_embedding"

    @property
    def scope_name(self) -> str:
        return self.shared_embedding_collection_name

    def _table(self, weights: Weights) -> Any:
        with tf.init_scope():
            tables = graph_store("shared_embeddings", dict)
        key = self.shared_embedding_collection_name
        if key not in tables:
            tables[key] = self._new_table(weights)
        if tables[key].shape.as_list() != [self.categorical_column.num_buckets, self.dimension]:
            raise ValueError(f"Shared embeddings of different shapes have the one name {key!r}.")
        return tables[key]

    def _new_table(self, weights: Weights) -> Any:
        return super()._table(weights)


class SharedEmbeddingColumnV2(SharedEmbeddingColumn):
    """Its table is outside every variable scope."""

    @property
    def _table_name(self) -> str:  # type: ignore[override]
        return self.shared_embedding_collection_name

    def _new_table(self, weights: Weights) -> Any:
        with tf.variable_scope(tf.VariableScope(False), auxiliary_name_scope=False):
            return super()._new_table(weights)


def indicator_column(categorical_column: CategoricalColumn) -> IndicatorColumn:
    """For each id, how often the example has it, or the sum of its weights."""
    return IndicatorColumn(categorical_column)


def embedding_column(
    categorical_column: CategoricalColumn,
    dimension: int,
    combiner: str = "mean",
    initializer: Any = None,
    ckpt_to_load_from: Any = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: Any = None,
    trainable: bool = True,
    use_safe_embedding_lookup: bool = True,
) -> EmbeddingColumn:
    """A learned vector for each id. An example's are combined by "mean", "sum" or "sqrtn"."""
    table = initializer, ckpt_to_load_from, tensor_name_in_ckpt, max_norm, trainable
    lookup: dict[str, Any] = {"use_safe_embedding_lookup": use_safe_embedding_lookup}
    return EmbeddingColumn(categorical_column, dimension, combiner, *table, **lookup)


def sharing(kind: type[SharedEmbeddingColumn]) -> Any:
    def share(
        categorical_columns: Iterable[CategoricalColumn],
        dimension: int,
        combiner: str = "mean",
        initializer: Any = None,
        shared_embedding_collection_name: str | None = None,
        ckpt_to_load_from: Any = None,
        tensor_name_in_ckpt: str | None = None,
        max_norm: Any = None,
        trainable: bool = True,
        use_safe_embedding_lookup: bool = True,
    ) -> list[SharedEmbeddingColumn]:
        """An `embedding_column` for each column, all with one table."""
        columns = [checked_kind(x, CategoricalColumn, "Sharing") for x in categorical_columns]
        if len(sizes := {column.num_buckets for column in columns}) != 1:
            raise ValueError(f"Columns that share a table need one number of ids, not {sizes}.")
        name = "_".join([*sorted(column.name for column in columns), "shared_embedding"])
        name = shared_embedding_collection_name or name
        table = initializer, ckpt_to_load_from, tensor_name_in_ckpt, max_norm, trainable, name
        lookup: dict[str, Any] = {"use_safe_embedding_lookup": use_safe_embedding_lookup}
        return [kind(column, dimension, combiner, *table, **lookup) for column in columns]

    return share


shared_embedding_columns = sharing(SharedEmbeddingColumn)
shared_embeddings = sharing(SharedEmbeddingColumnV2)
