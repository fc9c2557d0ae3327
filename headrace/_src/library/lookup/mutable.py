"""Tables that can be changed, and that checkpoints keep."""

from __future__ import annotations

from typing import Any

from headrace._src.core import shapes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.scopes import GraphKeys
from headrace._src.graph.tensor import Tensor
from headrace._src.library.lookup.base import LookupInterface, map_keys, typed
from headrace._src.library.lookup.initializers import lifted
from headrace._src.ops.lookup import access, creation


class _MutableTable(LookupInterface):
    _LEGACY_SAVEABLE_NAME = "table"
    _key_rank = 0

    def __init__(
        self, key_dtype: Any, value_dtype: Any, default_value: Any, name: str, checkpoint: bool
    ) -> None:
        super().__init__(key_dtype, value_dtype, name)
        self._default_value = lifted(default_value, self.value_dtype, "default_value")
        shape = self._default_value.spec.shape
        if not shapes.is_known(shape):
            raise ValueError(f"default_value needs a known shape, not {shapes.describe(shape)}.")
        self._value_shape = shape
        handle = self.resource_handle
        if checkpoint and hasattr(handle, "graph"):
            handle.graph.add_to_collection(GraphKeys.SAVEABLE_OBJECTS, self)

    def _serialize_to_tensors(self) -> dict[str, Any]:
        keys, values = self.export()
        return {"-keys": keys, "-values": values}

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        keys, values = restored_tensors["-keys"], restored_tensors["-values"]
        with self._scope(None, "Import"):
            return apply(access.IMPORT, self.resource_handle, keys, values)

    def insert(self, keys: Any, values: Any, name: str | None = None) -> Operation | None:
        """Gives the keys these values, in place of any that they have."""
        with self._scope(name, "Insert"):
            values = typed(values, self.value_dtype, "values")
            return apply(access.INSERT, self.resource_handle, self._as_keys(keys), values)

    def remove(self, keys: Any, name: str | None = None) -> Operation | None:
        """Removes those of the keys that are in the table."""
        with self._scope(name, "Remove"):
            return apply(access.REMOVE, self.resource_handle, self._as_keys(keys))

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """All the keys and their values. A DenseHashTable gives a row for each bucket."""
        return self._export(name)

    def _lookup(self, keys: Any, default: Any, name: str | None) -> Any:
        def find(dense: Any) -> Tensor:
            fallback = typed(default, self.value_dtype, "values")
            layout = self._key_rank, self._value_shape
            return access.find(self.resource_handle, self._as_keys(dense), fallback, layout)

        with self._scope(name, "Lookup"):
            return map_keys(find, keys)


class MutableHashTable(_MutableTable):
    """A table whose values have the shape of `default_value`."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        name: str = "MutableHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        name = name or "MutableHashTable"
        super().__init__(key_dtype, value_dtype, default_value, name, checkpoint)

    def _create_resource(self) -> Tensor:
        if self._value_shape:
            return self._new_table(creation.MUTABLE_OF_TENSORS, value_shape=self._value_shape)
        return self._new_table(creation.MUTABLE)

    def lookup(self, keys: Any, dynamic_default_values: Any = None, name: str | None = None) -> Any:
        """The value of each key. Defaults given here are one value, or one for each key."""
        given = dynamic_default_values
        return self._lookup(keys, self._default_value if given is None else given, name)


class DenseHashTable(_MutableTable):
    """A table whose keys have the shape of `empty_key`. That and `deleted_key` are reserved."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        empty_key: Any,
        deleted_key: Any,
        initial_num_buckets: int | None = None,
        name: str = "MutableDenseHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        # Arrays, so that a function that makes the table has them as constants of its own.
        reserved = lifted(empty_key, key_dtype, "empty_key"), lifted(deleted_key, key_dtype, "key")
        self._empty_key, self._deleted_key = (key.spec.constant for key in reserved)
        if self._empty_key is None or self._deleted_key is None:
            raise ValueError("empty_key and deleted_key must be constants.")
        self._key_rank = self._empty_key.ndim
        self._initial_num_buckets = initial_num_buckets
        name = name or "MutableDenseHashTable"
        super().__init__(key_dtype, value_dtype, default_value, name, checkpoint)

    def _create_resource(self) -> Tensor:
        attrs: dict[str, Any] = {"value_shape": self._value_shape}
        if self._initial_num_buckets is not None:
            attrs["initial_num_buckets"] = int(self._initial_num_buckets)
        return self._new_table(creation.DENSE, self._empty_key, self._deleted_key, **attrs)

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The value of each key, or the default."""
        return self._lookup(keys, self._default_value, name)

    insert_or_assign = _MutableTable.insert
    erase = _MutableTable.remove
