"""Tables that are filled once."""

from __future__ import annotations

import contextlib
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.frontend.tracking import Trackable
from headrace._src.graph.building import convert
from headrace._src.graph.operation import Operation
from headrace._src.graph.scopes import init_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.lookup.base import LookupInterface, map_keys, typed
from headrace._src.library.lookup.initializers import lifted
from headrace._src.ops import casts, logic, sources
from headrace._src.ops.lookup import access, creation
from headrace._src.ops.strings import hashing, numbers


class StaticHashTable(LookupInterface):
    """A table that its initializer fills: at once, or in a graph by `tables_initializer`."""

    def __init__(
        self,
        initializer: Any,
        default_value: Any,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        super().__init__(initializer.key_dtype, initializer.value_dtype, name or "hash_table")
        self._initializer = _tracked(self, initializer)
        self._default_value = lifted(default_value, self.value_dtype, "default_value")
        shapes.with_rank(self._default_value.spec.shape, 0, "default_value")
        stays = getattr(initializer, "_needs_function", False)
        with contextlib.nullcontext() if stays else init_scope():
            self._init_op = self._initialize()

    def _create_resource(self) -> Tensor:
        return self._new_table(creation.STATIC)

    def _initialize(self) -> Operation | None:
        return self._initializer.initialize(self)

    @property
    def default_value(self) -> Tensor:
        return self._default_value

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The value of each key, or the default. The keys may be dense, sparse or ragged."""
        with self._scope(name, "Lookup"):
            return map_keys(self._find, keys)

    def _find(self, keys: Any) -> Tensor:
        return access.find(self.resource_handle, self._as_keys(keys), self._default_value, (0, ()))

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """All the keys, and their values."""
        return self._export(name)


class StaticHashTableV1(StaticHashTable):
    """A static table that also offers its `initializer` op."""

    @property
    def initializer(self) -> Operation | None:
        return self._init_op


class StaticVocabularyTable(LookupInterface):
    """Ids for words. One that is unknown is hashed to one of the ids after the vocabulary's."""

    def __init__(
        self,
        initializer: Any,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        if num_oov_buckets <= 0:
            raise ValueError(f"num_oov_buckets must be positive, but is {num_oov_buckets}.")
        held = None if initializer is None else initializer.key_dtype
        key_dtype = dtypes.as_dtype(lookup_key_dtype or held or dtypes.string)
        _check_vocabulary(initializer, key_dtype)
        super().__init__(key_dtype, dtypes.int64, (name or "hash_bucket").rstrip("/"))
        self._num_oov_buckets = int(num_oov_buckets)
        self._initializer = _tracked(self, initializer)
        self._table = None if initializer is None else StaticHashTableV1(initializer, -1, name)

    def _create_resource(self) -> Tensor | None:
        return self._table._create_resource() if self._table else None

    def _initialize(self) -> Operation | None:
        return self._table._initialize() if self._table else sources.no_op()

    @property
    def resource_handle(self) -> Tensor | None:
        return self._table.resource_handle if self._table else None

    @property
    def name(self) -> str:
        return self._table.name if self._table else self._name.rpartition("/")[2]

    def size(self, name: str | None = None) -> Tensor:
        """The number of ids, with those of the buckets."""
        with self._scope(name, "Size"):
            return self._word_count() + self._num_oov_buckets

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The id of each key. The keys may be dense, sparse or ragged."""
        with self._scope(name, "Lookup"):
            return map_keys(self._ids, keys)

    def _word_count(self) -> Tensor:
        return self._table.size() if self._table else convert(0, dtypes.int64)

    def _ids(self, keys: Any) -> Tensor:
        words = keys = typed(keys, self.key_dtype, "keys")
        if self.key_dtype.is_integer:
            keys = casts.cast(keys, dtypes.int64)
            words = numbers.as_string(keys)
        buckets = hashing.to_hash_bucket_fast(words, self._num_oov_buckets, "hash_bucket")
        if self._table is None:
            return buckets
        ids = self._table.lookup(keys)
        return logic.where(logic.equal(ids, -1), buckets + self._word_count(), ids)


class StaticVocabularyTableV1(StaticVocabularyTable):
    """A vocabulary table that also offers its `initializer` op."""

    @property
    def initializer(self) -> Operation | None:
        return self._table.initializer if self._table else sources.no_op()


def _tracked(table: LookupInterface, initializer: Any) -> Any:
    if isinstance(initializer, Trackable):
        table._track_trackable(initializer, "_initializer")
    return initializer


def _check_vocabulary(initializer: Any, key_dtype: dtypes.DType) -> None:
    if not (key_dtype.is_integer or key_dtype is dtypes.string):
        raise TypeError(f"A vocabulary's keys are integers or strings, not {key_dtype.name}.")
    needed = dtypes.int64 if key_dtype.is_integer else dtypes.string
    if initializer is not None:
        held = initializer.key_dtype, initializer.value_dtype
        if held != (needed, dtypes.int64):
            raise TypeError(
                f"For {key_dtype.name} keys the initializer must map {needed.name} to int64, "
                f"not {held[0].name} to {held[1].name}."
            )
