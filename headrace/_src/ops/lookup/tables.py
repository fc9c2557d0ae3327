"""What a lookup table holds. The lock of its Cell guards every use."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from headrace._src.core import errors
from headrace._src.core.dtypes import DType


class Table:
    """A mutable map from keys to values, each of a fixed dtype and shape."""

    def __init__(
        self,
        key_dtype: DType,
        value_dtype: DType,
        value_shape: tuple[int, ...] = (),
        key_shape: tuple[int, ...] = (),
    ) -> None:
        self.key_dtype, self.value_dtype = key_dtype, value_dtype
        self.key_shape, self.value_shape = key_shape, value_shape
        self._clear()

    def _clear(self) -> None:
        self._rows: dict[Any, int] = {}
        self._free_rows: list[int] = []
        self._values = np.empty((0, *self.value_shape), self.value_dtype.numpy)

    @property
    def size(self) -> int:
        return len(self._rows)

    def find(self, keys: np.ndarray, default: np.ndarray) -> np.ndarray:
        """`default` is one value, or a value for each key."""
        _check_dtype(default, self.value_dtype, "the default value")
        listed, shape = self._listed(keys), self._shape_of_values(keys)
        if default.size == 1 and not self.value_shape:
            default = default.reshape(())
        if default.shape not in (self.value_shape, shape):
            expected = f"{list(self.value_shape)} or {list(shape)}"
            raise ValueError(f"the default must have shape {expected}, not {list(default.shape)}")
        rows = np.fromiter(map(self._rows.get, listed, itertools.repeat(-1)), np.intp, len(listed))
        found = rows >= 0
        result = np.empty(shape, self._values.dtype)
        result[...] = default
        result.reshape((len(rows), *self.value_shape))[found] = self._values[rows[found]]
        return result

    def insert(self, keys: np.ndarray, values: np.ndarray) -> None:
        self._store(*self._pairs(keys, values))

    def remove(self, keys: np.ndarray) -> None:
        self._free_rows += [self._rows.pop(key) for key in self._listed(keys) if key in self._rows]

    def replace(self, keys: np.ndarray, values: np.ndarray) -> None:
        """Takes what `export` gave, in place of all that it has."""
        pairs = self._pairs(keys, values)
        self._clear()
        self._store(*pairs)

    def export(self) -> tuple[np.ndarray, np.ndarray]:
        keys = np.array(list(self._rows), self.key_dtype.numpy)
        rows = np.fromiter(self._rows.values(), np.intp, self.size)
        return keys.reshape((self.size, *self.key_shape)), self._values[rows]

    def _store(self, keys: list[Any], values: np.ndarray) -> None:
        fresh = [key for key in dict.fromkeys(keys) if key not in self._rows]
        if (shortfall := len(fresh) - len(self._free_rows)) > 0:
            self._grow(max(shortfall, len(self._values)))
        for key in fresh:
            self._rows[key] = self._free_rows.pop()
        self._values[np.fromiter(map(self._rows.get, keys), np.intp, len(keys))] = values

    def _grow(self, count: int) -> None:
        old_count = len(self._values)
        room = np.empty((count, *self.value_shape), self._values.dtype)
        self._values = np.concatenate([self._values, room])
        self._free_rows += reversed(range(old_count, old_count + count))

    def _listed(self, keys: np.ndarray) -> list[Any]:
        _check_dtype(keys, self.key_dtype, "the keys")
        if not self.key_shape:
            return keys.ravel().tolist()
        if keys.shape[-1:] != self.key_shape:
            ending = list(self.key_shape)
            raise ValueError(f"the keys' shape must end in {ending}, but is {list(keys.shape)}")
        return list(map(tuple, keys.reshape((-1, *self.key_shape)).tolist()))

    def _shape_of_values(self, keys: np.ndarray) -> tuple[int, ...]:
        return keys.shape[: keys.ndim - len(self.key_shape)] + self.value_shape

    def _pairs(self, keys: np.ndarray, values: np.ndarray) -> tuple[list[Any], np.ndarray]:
        _check_dtype(values, self.value_dtype, "the values")
        listed, shape = self._listed(keys), self._shape_of_values(keys)
        if values.shape != shape:
            raise ValueError(f"the values must have shape {list(shape)}, not {list(values.shape)}")
        return listed, values.reshape((len(listed), *self.value_shape))


class StaticTable(Table):
    """A table that is filled once."""

    initialized = False

    def find(self, keys: np.ndarray, default: np.ndarray) -> np.ndarray:
        self._require_initialized()
        return super().find(keys, default)

    def export(self) -> tuple[np.ndarray, np.ndarray]:
        self._require_initialized()
        return super().export()

    def insert(self, keys: np.ndarray, values: np.ndarray) -> None:
        raise NotImplementedError("a static table cannot be changed")

    def remove(self, keys: np.ndarray) -> None:
        raise NotImplementedError("a static table cannot be changed")

    def replace(self, keys: np.ndarray, values: np.ndarray) -> None:
        """Fills the table. To do so again with the same contents does nothing."""
        filled = self._filled(keys, values)
        if not self.initialized:
            self._rows, self._values, self.initialized = filled._rows, filled._values, True
        elif filled._rows.keys() != self._rows.keys() or self._differing(keys, values).size:
            raise _precondition("Table was already initialized with different data")

    def _filled(self, keys: np.ndarray, values: np.ndarray) -> StaticTable:
        listed, values = self._pairs(keys, values)
        table = StaticTable(self.key_dtype, self.value_dtype)
        table._rows = dict(zip(listed, itertools.count()))
        table._values, table.initialized = values.copy(), True
        if table.size < len(listed) and (clashes := table._differing(keys, values)).size:
            key, position = listed[clashes[0]], clashes[0]
            both = f"{values.item(position)!r} and {values.item(table._rows[key])!r}"
            raise _precondition(f"the key {key!r} is given different values: {both}")
        return table

    def _differing(self, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The positions of the keys that have other values here."""
        given = values.ravel()
        held = self.find(keys.ravel(), given)
        return np.flatnonzero((held != given) & ((held == held) | (given == given)))  # NaN is NaN.

    def _require_initialized(self) -> None:
        if not self.initialized:
            raise _precondition(
                "Table not initialized. Run tf.compat.v1.tables_initializer() first"
            )


def _precondition(problem: str) -> errors.OpError:
    return errors.FailedPreconditionError(None, None, problem)


def _check_dtype(array: np.ndarray, dtype: DType, what: str) -> None:
    if array.dtype != dtype.numpy:
        actual = "string" if array.dtype == object else array.dtype.name
        raise ValueError(f"{what} must be {dtype.name}, as in the table, not {actual}")
