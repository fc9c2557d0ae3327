"""The feature columns of `tf.contrib.layers`, which came before `tf.feature_column`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.tf1.columns import categorical, combined, embedded, numeric
from headrace._src.tf1.columns.base import CategoricalColumn, Features, check_positive
from headrace._src.tf1.columns.entries import Entries


@dataclass(frozen=True)
class SparseColumn(CategoricalColumn):
    """A categorical column that also says how a linear model combines an example's weights."""

    source: CategoricalColumn
    combiner: str

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.source.parse_example_spec

    @property
    def num_buckets(self) -> int:
        return self.source.num_buckets

    length = num_buckets

    def compute_ids(self, features: Features) -> Entries:
        return features.ids(self.source)


class Remainders(categorical.HashedCategoricalColumn):
    def _ids_of(self, entries: Entries) -> Any:
        return entries.values % self.hash_bucket_size


class Cross(combined.CrossedColumn):
    """It crosses a sparse column's own values, and not their ids."""

    def compute_ids(self, features: Features) -> Entries:
        leaves = [x.name if isinstance(x, SparseColumn) else x for x in self.leaves]
        parts = [combined.crossed_part(features, leaf) for leaf in leaves]
        if self.hash_key:
            return Entries.of(tf.sparse.cross_hashed(parts, self.hash_bucket_size, self.hash_key))
        return Entries.of(_cross_without_key(parts, self.hash_bucket_size))


def _cross_without_key(parts: list[Any], size: int) -> tf.SparseTensor:
    """Mixes the values by an older function than `cross_hashed`'s, on which checkpoints depend."""
    choices = tf.sparse.cross(list(map(_as_numbers, parts)))
    digits = tf.string_split(choices.values, "_X").values
    numbers = tf.reshape(tf.strings.to_number(digits, tf.int64), [-1, len(parts)])
    mixed: Any = tf.constant(0xDECAFCAFFE, tf.int64)
    for at in range(len(parts)):
        stirred = numbers[:, at] + (0x9E3779B97F4A7800 - 2**64) + mixed * 1024 + mixed // 16
        mixed = tf.bitwise.bitwise_xor(mixed, stirred)
    as_unsigned = tf.cast(mixed < 0, tf.int64) * (2**64 % size)
    return choices.with_values((mixed % size + as_unsigned) % size)


def _as_numbers(part: Any) -> Any:
    if isinstance(part, tf.SparseTensor):
        return part.with_values(_as_numbers(part.values))
    if part.dtype is not tf.string:
        return part
    fingerprints = tf.bitcast(tf.fingerprint(tf.reshape(part, [-1])), tf.int64)
    return tf.reshape(fingerprints, tf.shape(part))


class OneHotColumn(embedded.IndicatorColumn):
    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_one_hot"


class Embedding(embedded.EmbeddingColumn):
    _table_name = "weights"


class SharedEmbedding(embedded.SharedEmbeddingColumn):
    @property
    def scope_name(self) -> str:
        return self.name

    @property
    def _table_name(self) -> str:  # type: ignore[override]
        return self.shared_embedding_collection_name


def real_valued_column(
    column_name: str,
    dimension: int = 1,
    default_value: Any = None,
    dtype: Any = tf.float32,
    normalizer: Any = None,
) -> numeric.NumericColumn:
    """`numeric_column`."""
    return numeric.numeric_column(column_name, (dimension,), default_value, dtype, normalizer)


def sparse_column_with_hash_bucket(
    column_name: str,
    hash_bucket_size: int,
    combiner: str = "sum",
    dtype: Any = tf.string,
    hash_keys: Any = None,
) -> SparseColumn:
    """`categorical_column_with_hash_bucket`."""
    if hash_keys is not None:
        raise NotImplementedError("headrace does not have hash_keys for a sparse column.")
    source = categorical.categorical_column_with_hash_bucket(column_name, hash_bucket_size, dtype)
    return SparseColumn(source, combiner)


def sparse_column_with_integerized_feature(
    column_name: str, bucket_size: int, combiner: str = "sum", dtype: Any = tf.int64
) -> SparseColumn:
    """The id of an integer is its remainder by `bucket_size`."""
    check_positive(column_name, bucket_size=bucket_size)
    return SparseColumn(Remainders(column_name, tf.as_dtype(dtype), bucket_size), combiner)


def sparse_column_with_keys(
    column_name: str,
    keys: Iterable[Any],
    default_value: int = -1,
    combiner: str = "sum",
    dtype: Any = tf.string,
) -> SparseColumn:
    """`categorical_column_with_vocabulary_list`."""
    arguments = column_name, keys, dtype, default_value
    return SparseColumn(categorical.categorical_column_with_vocabulary_list(*arguments), combiner)


def sparse_column_with_vocabulary_file(
    column_name: str,
    vocabulary_file: Any,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: int = -1,
    combiner: str = "sum",
    dtype: Any = tf.string,
) -> SparseColumn:
    """`categorical_column_with_vocabulary_file`."""
    source = categorical.categorical_column_with_vocabulary_file_v1(
        column_name, vocabulary_file, vocab_size, num_oov_buckets, default_value, dtype
    )
    return SparseColumn(source, combiner)


def weighted_sparse_column(
    sparse_id_column: SparseColumn, weight_column_name: str, dtype: Any = tf.float32
) -> SparseColumn:
    """`weighted_categorical_column`."""
    source = combined.weighted_categorical_column(sparse_id_column, weight_column_name, dtype)
    return SparseColumn(source, sparse_id_column.combiner)


def crossed_column(
    columns: Sequence[CategoricalColumn],
    hash_bucket_size: int,
    combiner: str = "sum",
    ckpt_to_load_from: Any = None,
    tensor_name_in_ckpt: str | None = None,
    hash_key: int | None = None,
) -> SparseColumn:
    """An id for each choice of one id from every column."""
    if ckpt_to_load_from is not None or tensor_name_in_ckpt is not None:
        raise NotImplementedError("A cross does not load its weights. Use tf.train.warm_start.")
    combined.crossed_column(columns, hash_bucket_size)  # For its checks.
    ordered = sorted(columns, key=lambda column: column.name)
    sources = [getattr(column, "source", column) for column in ordered]
    keys = [x if isinstance(x, Cross) else own for x, own in zip(sources, ordered, strict=True)]
    return SparseColumn(Cross(tuple(keys), hash_bucket_size, hash_key), combiner)


def one_hot_column(sparse_id_column: CategoricalColumn) -> OneHotColumn:
    """`indicator_column`."""
    return OneHotColumn(sparse_id_column)


def _with_initializer(column: Any) -> Any:
    usual = tf.truncated_normal_initializer(0, column.categorical_column.num_buckets**-0.5)
    return replace(column, initializer=column.initializer or usual)


def embedding_column(
    sparse_id_column: CategoricalColumn,
    dimension: int,
    combiner: str = "mean",
    initializer: Any = None,
    ckpt_to_load_from: Any = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: Any = None,
    trainable: bool = True,
) -> Embedding:
    """A learned vector for each id."""
    rest = ckpt_to_load_from, tensor_name_in_ckpt, max_norm, trainable
    return _with_initializer(Embedding(sparse_id_column, dimension, combiner, initializer, *rest))


def shared_embedding_columns(
    sparse_id_columns: Sequence[CategoricalColumn],
    dimension: int,
    combiner: str = "mean",
    shared_embedding_name: str | None = None,
    initializer: Any = None,
    ckpt_to_load_from: Any = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: Any = None,
    trainable: bool = True,
) -> tuple[SharedEmbedding, ...]:
    """An `embedding_column` for each column, all with one table."""
    rest = shared_embedding_name, ckpt_to_load_from, tensor_name_in_ckpt, max_norm, trainable
    share = embedded.sharing(SharedEmbedding)
    return tuple(
        map(_with_initializer, share(sparse_id_columns, dimension, combiner, initializer, *rest))
    )
