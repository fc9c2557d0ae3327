"""Columns that turn one feature's strings or integers into ids."""

from __future__ import annotations

import abc
import functools
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import headrace.compat.v1 as tf
from headrace._src.formats import files
from headrace._src.ops.coordinates import provided
from headrace._src.ops.lookup.vocabulary import read_lines
from headrace._src.tf1.columns.base import CategoricalColumn, Features, check_positive, checked_key
from headrace._src.tf1.columns.entries import Entries


@dataclass(frozen=True)
class OfOneFeature(CategoricalColumn):
    """In a dense feature, "" and -1 stand for no value."""

    key: str
    dtype: tf.DType
    is_sequence: bool = field(default=False, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        checked_key(self.key)
        if not (self.dtype is tf.string or self.dtype.is_integer):
            raise ValueError(f"The column {self.key!r} cannot be of {self.dtype.name}.")

    @property
    def name(self) -> str:
        return self.key

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: tf.VarLenFeature(self.dtype)}

    def compute_ids(self, features: Features) -> Entries:
        tensor, is_text = features.tensor(self.key), self.dtype is tf.string
        if not (tensor.dtype is tf.string if is_text else tensor.dtype.is_integer):
            raise ValueError(
                f"The column {self.key!r} is of {self.dtype.name}, "
                f"but its feature is {tensor.dtype.name}."
            )
        entries = Entries.of(tensor, "") if is_text else Entries.of(tf.cast(tensor, tf.int64), -1)
        return entries.with_ids(self._ids_of(entries))

    @abc.abstractmethod
    def _ids_of(self, entries: Entries) -> Any: ...


@dataclass(frozen=True)
class HashedCategoricalColumn(OfOneFeature):
    hash_bucket_size: int

    @property
    def num_buckets(self) -> int:
        return self.hash_bucket_size

    def _ids_of(self, entries: Entries) -> Any:
        words = entries.values if self.dtype is tf.string else tf.as_string(entries.values)
        return tf.strings.to_hash_bucket_fast(words, self.hash_bucket_size)


@dataclass(frozen=True)
class IdentityCategoricalColumn(OfOneFeature):
    number_buckets: int
    default_value: int | None

    @property
    def num_buckets(self) -> int:
        return self.number_buckets

    def _ids_of(self, entries: Entries) -> Any:
        ids = entries.values
        fits = (ids >= 0) & (ids < self.number_buckets)
        if self.default_value is not None:
            return tf.where_v2(fits, ids, tf.constant(self.default_value, tf.int64))
        key = self.key.replace("{", "(").replace("}", ")")
        message = f"the feature {key!r} must be in [0, {self.number_buckets}), but has {{}}"
        return provided(
            ids, fits if entries.present is None else fits | ~entries.present, message, ids
        )


@dataclass(frozen=True)
class _Vocabulary(OfOneFeature):
    vocabulary_size: int
    default_value: int
    num_oov_buckets: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(self.key, vocabulary_size=self.vocabulary_size)
        if self.num_oov_buckets < 0 or (self.num_oov_buckets and self.default_value != -1):
            raise ValueError(
                f"The column {self.key!r} takes a positive num_oov_buckets or a default_value, "
                "but not both."
            )

    @property
    def num_buckets(self) -> int:
        return self.vocabulary_size + self.num_oov_buckets

    def _ids_of(self, entries: Entries) -> Any:
        words = self._initializer(entries.values.dtype)
        if self.num_oov_buckets:
            return tf.lookup.StaticVocabularyTable(words, self.num_oov_buckets).lookup(
                entries.values
            )
        return tf.lookup.StaticHashTable(words, self.default_value).lookup(entries.values)

    @abc.abstractmethod
    def _initializer(self, dtype: tf.DType) -> Any: ...


@dataclass(frozen=True)
class VocabularyListCategoricalColumn(_Vocabulary):
    vocabulary_list: tuple[Any, ...]

    def _initializer(self, dtype: tf.DType) -> Any:
        ids = np.arange(self.vocabulary_size)
        return tf.lookup.KeyValueTensorInitializer(list(self.vocabulary_list), ids, dtype, tf.int64)


@dataclass(frozen=True)
class VocabularyFileCategoricalColumn(_Vocabulary):
    vocabulary_file: str

    def _initializer(self, dtype: tf.DType) -> Any:
        index = tf.lookup.TextFileIndex
        columns = dtype, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
        return tf.lookup.TextFileInitializer(self.vocabulary_file, *columns, self.vocabulary_size)


def categorical_column_with_hash_bucket(
    key: str, hash_bucket_size: int, dtype: Any = tf.string
) -> HashedCategoricalColumn:
    """The id of a value is its text's hash, modulo `hash_bucket_size`."""
    check_positive(key, hash_bucket_size=hash_bucket_size)
    return HashedCategoricalColumn(key, tf.as_dtype(dtype), int(hash_bucket_size))


def categorical_column_with_identity(
    key: str, num_buckets: int, default_value: int | None = None
) -> IdentityCategoricalColumn:
    """The values are ids already. One that is out of range gets `default_value`, or is an error."""
    check_positive(key, num_buckets=num_buckets)
    if default_value is not None and not 0 <= default_value < num_buckets:
        raise ValueError(f"The default of {key!r} must be in [0, {num_buckets}): {default_value}.")
    return IdentityCategoricalColumn(key, tf.int64, int(num_buckets), default_value)


def categorical_column_with_vocabulary_list(
    key: str,
    vocabulary_list: Iterable[Any],
    dtype: Any = None,
    default_value: int = -1,
    num_oov_buckets: int = 0,
) -> VocabularyListCategoricalColumn:
    """The id of a value is its place in the list. Others are hashed, or get `default_value`."""
    words = tuple(x.item() if isinstance(x, np.generic) else x for x in vocabulary_list)
    if len(set(words)) < len(words):
        raise ValueError(f"The vocabulary of {key!r} has duplicates.")
    is_text = all(isinstance(word, (str, bytes)) for word in words)
    if not (is_text or all(isinstance(word, int) for word in words)):
        raise ValueError(f"The vocabulary of {key!r} must be all strings or all integers.")
    dtype = tf.as_dtype(dtype or (tf.string if is_text else tf.int64))
    if words and is_text != (dtype is tf.string):
        raise ValueError(f"The vocabulary of {key!r} is not of {dtype.name}.")
    settings = len(words), default_value, num_oov_buckets or 0
    return VocabularyListCategoricalColumn(key, dtype, *settings, words)


def categorical_column_with_vocabulary_file_v1(
    key: str,
    vocabulary_file: Any,
    vocabulary_size: int | None = None,
    num_oov_buckets: int = 0,
    default_value: int | None = None,
    dtype: Any = tf.string,
) -> VocabularyFileCategoricalColumn:
    """The id of a value is its line in the file. Others are hashed, or get `default_value`."""
    if not vocabulary_file or (vocabulary_size is None and not files.exists(vocabulary_file)):
        raise ValueError(f"The vocabulary file of {key!r}, {vocabulary_file!r}, does not exist.")
    if vocabulary_size is None:
        vocabulary_size = len(read_lines(vocabulary_file))
    settings = vocabulary_size, -1 if default_value is None else default_value, num_oov_buckets or 0
    path = files.as_path(vocabulary_file)
    return VocabularyFileCategoricalColumn(key, tf.as_dtype(dtype), *settings, path)


def categorical_column_with_vocabulary_file(
    key: str,
    vocabulary_file: Any,
    vocabulary_size: int | None = None,
    dtype: Any = tf.string,
    default_value: int | None = None,
    num_oov_buckets: int = 0,
    file_format: str | None = None,
) -> VocabularyFileCategoricalColumn:
    """The id of a value is its line in the file. Others are hashed, or get `default_value`."""
    if file_format is not None:
        raise NotImplementedError(f"headrace reads vocabularies as text, not as {file_format}.")
    return categorical_column_with_vocabulary_file_v1(
        key, vocabulary_file, vocabulary_size, num_oov_buckets, default_value, dtype
    )


def _for_sequences(make: Any) -> Any:
    @functools.wraps(make)
    def make_sequence(*args: Any, **kwargs: Any) -> OfOneFeature:
        return replace(make(*args, **kwargs), is_sequence=True)

    return make_sequence


sequence_categorical_column_with_hash_bucket = _for_sequences(categorical_column_with_hash_bucket)
sequence_categorical_column_with_identity = _for_sequences(categorical_column_with_identity)
sequence_categorical_column_with_vocabulary_list = _for_sequences(
    categorical_column_with_vocabulary_list
)
sequence_categorical_column_with_vocabulary_file = _for_sequences(
    categorical_column_with_vocabulary_file_v1
)
