"""The table that exports its buckets.

TensorFlow restores those as they lie, so an export puts each key where its probing will look.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.ops.lookup.tables import Table
from headrace._src.ops.strings.hash_functions import hash_all, murmur_hash

MAX_INITIAL_BUCKETS = 1 << 32


class DenseTable(Table):
    """Two keys are reserved, to mark buckets that are empty and those that were emptied."""

    def __init__(
        self,
        empty_key: np.ndarray,
        deleted_key: np.ndarray,
        value_dtype: DType,
        value_shape: tuple[int, ...],
        bucket_count: int,
        max_load_factor: float,
    ) -> None:
        super().__init__(
            dtypes.as_dtype(empty_key.dtype), value_dtype, value_shape, empty_key.shape
        )
        self._empty_key, self._deleted_key = empty_key, deleted_key
        self._bucket_count, self._max_load_factor = bucket_count, max_load_factor

    def insert(self, keys: np.ndarray, values: np.ndarray) -> None:
        listed, values = self._pairs(keys, values)
        self._reserve(self.size + len(listed))
        self._store(listed, values)

    def replace(self, keys: np.ndarray, values: np.ndarray) -> None:
        widths = math.prod(self.key_shape), math.prod(self.value_shape)
        count = len(keys) if keys.ndim else 0
        if (keys.size, values.size) != (count * widths[0], count * widths[1]):
            shapes = f"{list(keys.shape)} and {list(values.shape)}"
            raise ValueError(f"keys and values of shapes {shapes} are not this table's buckets")
        keys = keys.reshape((count, *self.key_shape))
        used = ~(self._are(keys, self._empty_key) | self._are(keys, self._deleted_key))
        super().replace(keys[used], values.reshape((count, *self.value_shape))[used])
        self._bucket_count = max(4, 1 << (count - 1).bit_length())
        self._reserve(self.size)

    def export(self) -> tuple[np.ndarray, np.ndarray]:
        keys, values = super().export()
        buckets, count = self._buckets(keys), self._bucket_count
        all_keys = np.full((count, *self.key_shape), self._empty_key, keys.dtype)
        blank = b"" if values.dtype == object else 0
        all_values = np.full((count, *self.value_shape), blank, values.dtype)
        all_keys[buckets], all_values[buckets] = keys, values
        return all_keys.reshape(count, -1), all_values.reshape(count, -1)

    def _reserve(self, count: int) -> None:
        while count > self._bucket_count * self._max_load_factor:
            self._bucket_count *= 2

    def _buckets(self, keys: np.ndarray) -> list[int]:
        taken: dict[int, None] = {}
        for hashed in _hashes(keys.reshape(len(keys), math.prod(self.key_shape))).tolist():
            bucket, step = hashed % self._bucket_count, 1
            while bucket in taken:
                bucket, step = (bucket + step) % self._bucket_count, step + 1
            taken[bucket] = None
        return list(taken)

    def _listed(self, keys: np.ndarray) -> list[Any]:
        listed = super()._listed(keys)
        for name, reserved in (("empty_key", self._empty_key), ("deleted_key", self._deleted_key)):
            if self._are(keys, reserved).any():
                raise ValueError(f"the {name} cannot be used as a key")
        return listed

    def _are(self, keys: np.ndarray, key: np.ndarray) -> np.ndarray:
        return np.all(keys == key, axis=-1 if self.key_shape else ())


def _hashes(keys: np.ndarray) -> np.ndarray:
    """TensorFlow's hash of each row. An integer is its own."""
    if keys.dtype == object:
        words = hash_all(murmur_hash, keys.ravel().tolist()).reshape(keys.shape)
    else:
        words = keys.astype(np.uint64)
    if keys.shape[1] == 1:
        return words[:, 0]
    combined = np.zeros(len(keys), np.uint64)
    for column in words.T:
        combined ^= column + 0x9E3779B97F4A7800 + (combined << 10) + (combined >> 4)
    return combined
