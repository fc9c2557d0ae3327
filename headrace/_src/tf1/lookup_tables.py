"""TensorFlow 1's ways of making tables, from `tf.contrib.lookup` and `lookup_ops`."""

from __future__ import annotations

from typing import Any, NamedTuple

from headrace._src.core import dtypes
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.library.lookup.base import LookupInterface, map_keys, typed
from headrace._src.library.lookup.initializers import (
    KeyValueTensorInitializer,
    TextFileIndex,
    TextFileInitializer,
)
from headrace._src.library.lookup.static import StaticHashTableV1
from headrace._src.ops import arguments, casts, filling, logic, shaping, sources
from headrace._src.ops.strings import hashing, numbers

_WHOLE_LINE, _LINE_NUMBER = TextFileIndex.WHOLE_LINE, TextFileIndex.LINE_NUMBER


class HasherSpec(NamedTuple):
    """How unknown words are hashed: "fasthash", "legacy", or "stronghash" with a key."""

    hasher: str
    key: Any


FastHashSpec = HasherSpec("fasthash", None)


class StrongHashSpec(HasherSpec):
    """A keyed hash. The key is two 64-bit integers."""

    def __new__(cls, key: Any) -> StrongHashSpec:
        if len(key) != 2 or not all(isinstance(x, int) for x in key):
            raise ValueError(f"The key must be two integers, but is {key!r}.")
        return super().__new__(cls, "stronghash", key)


_HASHERS: dict[str, Any] = {
    "fasthash": lambda words, count, key: hashing.to_hash_bucket_fast(words, count),
    "legacy": lambda words, count, key: hashing.to_hash_bucket(words, count),
    "stronghash": hashing.to_hash_bucket_strong,
}


class HashTable(StaticHashTableV1):
    """`StaticHashTable` under its first name."""

    def __init__(
        self, initializer: Any, default_value: Any, shared_name: Any = None, name: Any = None
    ) -> None:
        if shared_name:
            raise NotImplementedError("headrace does not have tables with a shared_name.")
        super().__init__(initializer, default_value, name)

    init = StaticHashTableV1.initializer


class IdTableWithHashBuckets(LookupInterface):
    """A table of ids, or None, and after those ids, buckets for the keys that it lacks."""

    def __init__(
        self,
        table: Any,
        num_oov_buckets: int,
        hasher_spec: HasherSpec = FastHashSpec,
        name: str | None = None,
        key_dtype: Any = None,
    ) -> None:
        if num_oov_buckets < (table is None):
            raise ValueError(f"num_oov_buckets is {num_oov_buckets}, which is too few.")
        if not isinstance(hasher_spec, HasherSpec) or hasher_spec.hasher not in _HASHERS:
            raise TypeError(f"hasher_spec must be a known HasherSpec, but is {hasher_spec!r}.")
        if table is not None and table.value_dtype is not dtypes.int64:
            raise TypeError(f"The table's values must be int64, not {table.value_dtype.name}.")
        key_dtype = key_dtype or (dtypes.string if table is None else table.key_dtype)
        super().__init__(key_dtype, dtypes.int64, name or "hash_bucket")
        self._table, self._num_oov_buckets, self._hasher_spec = table, num_oov_buckets, hasher_spec

    @property
    def resource_handle(self) -> Any:
        return self._table and self._table.resource_handle

    @property
    def initializer(self) -> Any:
        return self._table.initializer if self._table else sources.no_op()

    init = initializer

    def _word_count(self) -> Tensor:
        return self._table.size() if self._table else convert(0, dtypes.int64)

    def size(self, name: str | None = None) -> Tensor:
        with self._scope(name, "Size"):
            return self._word_count() + self._num_oov_buckets

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        with self._scope(name, "Lookup"):
            return map_keys(self._ids, keys)

    def _ids(self, keys: Any) -> Tensor:
        words = keys = typed(keys, self.key_dtype, "keys")
        if self.key_dtype.is_integer:
            words, keys = numbers.as_string(keys), casts.cast(keys, dtypes.int64)
        if not self._num_oov_buckets:
            return self._table.lookup(keys)
        hasher, key = self._hasher_spec
        buckets = _HASHERS[hasher](words, self._num_oov_buckets, key) + self._word_count()
        if self._table is None:
            return buckets
        ids = self._table.lookup(keys)
        return logic.where(logic.equal(ids, self._table.default_value), buckets, ids)


class TextFileIdTableInitializer(TextFileInitializer):
    """By default, from each line of a file to its number."""

    def __init__(
        self,
        filename: Any,
        key_column_index: int = _WHOLE_LINE,
        value_column_index: int = _LINE_NUMBER,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = "text_file_id_table_init",
        key_dtype: Any = dtypes.string,
    ) -> None:
        columns = key_dtype, key_column_index, dtypes.int64, value_column_index
        super().__init__(filename, *columns, vocab_size, delimiter, name)


class TextFileStringTableInitializer(TextFileInitializer):
    """By default, from the number of each line of a file to that line."""

    def __init__(
        self,
        filename: Any,
        key_column_index: int = _LINE_NUMBER,
        value_column_index: int = _WHOLE_LINE,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = "text_file_string_table_init",
    ) -> None:
        columns = dtypes.int64, key_column_index, dtypes.string, value_column_index
        super().__init__(filename, *columns, vocab_size, delimiter, name)


def _held(key_dtype: Any) -> dtypes.DType:
    key_dtype = dtypes.as_dtype(key_dtype)
    if not (key_dtype.is_integer or key_dtype is dtypes.string):
        raise TypeError(f"A vocabulary's keys are integers or strings, not {key_dtype.name}.")
    return dtypes.int64 if key_dtype.is_integer else key_dtype


def _index_table(
    initializer: Any, buckets: int, default: int, hasher: HasherSpec, key_dtype: Any, name: Any
) -> LookupInterface:
    table = HashTable(initializer, default, name=name)
    if not buckets and dtypes.as_dtype(key_dtype) is table.key_dtype:
        return table
    return IdTableWithHashBuckets(table, buckets, hasher, name, key_dtype)


def index_table_from_file(
    vocabulary_file: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: int = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    key_dtype: Any = dtypes.string,
    name: str | None = None,
    key_column_index: int = _WHOLE_LINE,
    value_column_index: int = _LINE_NUMBER,
    delimiter: str = "\t",
) -> LookupInterface:
    """A table from a file's words to their ids. Others get a bucket, or else the default."""
    source = vocabulary_file, key_column_index, value_column_index, vocab_size, delimiter
    initializer = TextFileIdTableInitializer(*source, key_dtype=_held(key_dtype))
    return _index_table(initializer, num_oov_buckets, default_value, hasher_spec, key_dtype, name)


def _numbered(words: Any, dtype: Any) -> tuple[Tensor, Tensor]:
    if words is None:
        raise ValueError("There must be a vocabulary.")
    words = convert(words, hint=dtype)
    if _held(words.dtype) is not _held(dtype):
        raise ValueError(f"The vocabulary must be {dtypes.as_dtype(dtype).name}: got {words}.")
    ids = filling.range(shaping.size(words, out_type=dtypes.int64))
    return casts.cast(words, _held(dtype)), ids


def index_table_from_tensor(
    vocabulary_list: Any = None,
    num_oov_buckets: int = 0,
    default_value: int = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    dtype: Any = dtypes.string,
    name: str | None = None,
    mapping: Any = None,
) -> LookupInterface:
    """`index_table_from_file`, for a vector of words. `tf.contrib` calls that `mapping`."""
    words = arguments.either("vocabulary_list", vocabulary_list, "mapping", mapping)
    initializer = KeyValueTensorInitializer(*_numbered(words, dtype))
    return _index_table(initializer, num_oov_buckets, default_value, hasher_spec, dtype, name)


def index_to_string_table_from_file(
    vocabulary_file: Any,
    vocab_size: int | None = None,
    default_value: Any = "UNK",
    name: str | None = None,
    key_column_index: int = _LINE_NUMBER,
    value_column_index: int = _WHOLE_LINE,
    delimiter: str = "\t",
) -> HashTable:
    """A table from int64 ids to a file's words."""
    source = vocabulary_file, key_column_index, value_column_index, vocab_size, delimiter
    return HashTable(TextFileStringTableInitializer(*source), default_value, name=name)


def index_to_string_table_from_tensor(
    vocabulary_list: Any = None, default_value: Any = "UNK", name: Any = None, mapping: Any = None
) -> HashTable:
    """A table from int64 ids to a vector's words. `tf.contrib` calls that `mapping`."""
    words = arguments.either("vocabulary_list", vocabulary_list, "mapping", mapping)
    words, ids = _numbered(words, dtypes.string)
    return HashTable(KeyValueTensorInitializer(ids, words), default_value, name=name)


def string_to_index(tensor: Any, mapping: Any, default_value: int = -1, name: Any = None) -> Any:
    """Looks words up in a new table."""
    return index_table_from_tensor(mapping, 0, default_value, name=name).lookup(tensor)


def index_to_string(tensor: Any, mapping: Any, default_value: Any = "UNK", name: Any = None) -> Any:
    """Looks ids up in a new table."""
    return index_to_string_table_from_tensor(mapping, default_value, name).lookup(tensor)
