"""From a dict of features to the arguments of a parsing op, and from its outputs to a dict."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from headrace._src.core import conversion, dtypes, shapes, text
from headrace._src.core.tensor_shape import as_shape
from headrace._src.graph.building import is_tensor
from headrace._src.graph.tensor import Tensor
from headrace._src.library.parsing import composites
from headrace._src.library.parsing.features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
)
from headrace._src.library.ragged.tensor import ragged
from headrace._src.library.sparse.tensor import SparseTensor
from headrace._src.ops import shaping


class Request:
    """The plain features, sparse, dense and ragged, that some `features` are stored as."""

    def __init__(self, features: Mapping[str, Any] | None, allowed: tuple[type, ...]) -> None:
        self._features = dict(sorted((features or {}).items()))
        self.sparse: dict[str, Any] = {}
        """The dtype of each."""
        self.dense: dict[str, FixedLenFeature | FixedLenSequenceFeature] = {}
        self.ragged: dict[str, tuple[Any, Any]] = {}
        """The dtypes of each one's values and row splits."""
        for key, feature in self._features.items():
            if not isinstance(feature, allowed):
                kinds = ", ".join(kind.__name__ for kind in allowed)
                raise ValueError(f"The feature {key!r} must be one of {kinds}, not {feature!r}.")
            if feature.dtype is None:  # type: ignore[attr-defined]
                raise ValueError(f"The feature {key!r} needs a dtype.")
            self._add(key, feature)

    def _add(self, key: str, feature: Any) -> None:
        dtype = dtypes.as_dtype(feature.dtype)
        if isinstance(feature, VarLenFeature):
            self._put(self.sparse, key, dtype)
        elif isinstance(feature, SparseFeature):
            for index_key in composites.index_keys(feature):
                self._put(self.sparse, index_key, dtypes.int64)
            self._put(self.sparse, feature.value_key, dtype)
        elif isinstance(feature, RaggedFeature):
            self._put(self.ragged, feature.value_key or key, (dtype, feature.row_splits_dtype))
            for partition in feature.partitions:
                if hasattr(partition, "key"):
                    self._put(self.ragged, partition.key, (dtypes.int64, feature.row_splits_dtype))
        else:
            shape = as_shape(feature.shape)
            if not shapes.is_known(shape):
                raise ValueError(f"The feature {key!r} needs a known shape, not {feature.shape}.")
            self._put(self.dense, key, feature._replace(shape=shape, dtype=dtype))

    def _put(self, group: dict[str, Any], key: str, description: Any) -> None:
        elsewhere = any(key in g for g in (self.sparse, self.dense, self.ragged) if g is not group)
        if elsewhere or (key in group and group[key] != description):
            raise ValueError(f"The feature {key!r} is asked for in two ways that differ.")
        group[key] = description

    def keys(self) -> list[np.ndarray]:
        groups = self.sparse, self.dense, self.ragged
        return [np.array([text.as_bytes(key) for key in group], object) for group in groups]

    def attrs(self, prefix: str, pads: bool = False) -> dict[str, Any]:
        """With `pads`, the shape of a FixedLenSequenceFeature has the axis of its steps."""
        return {
            f"{prefix}sparse_types": tuple(self.sparse.values()),
            f"{prefix}dense_shapes": tuple(
                (None, *x.shape) if pads and isinstance(x, FixedLenSequenceFeature) else x.shape
                for x in self.dense.values()
            ),
            f"{prefix}ragged_value_types": tuple(types[0] for types in self.ragged.values()),
            f"{prefix}ragged_split_types": tuple(types[1] for types in self.ragged.values()),
        }

    def defaults(self) -> list[Any]:
        return [_default(key, feature) for key, feature in self.dense.items()]

    def take_sparse_and_dense(self, outputs: Iterator[Tensor]) -> dict[str, Any]:
        parts = [take(self.sparse, outputs) for _ in range(3)]
        sparse = {key: SparseTensor(*(part[key] for part in parts)) for key in self.sparse}
        return sparse | take(self.dense, outputs)

    def take_ragged(
        self, outputs: Iterator[Tensor], levels: int, is_single: bool
    ) -> dict[str, Any]:
        """Each has `levels` of row splits, the first of which is that of the batch."""
        parsed: dict[str, Any] = take(self.ragged, outputs)
        splits = [take(self.ragged, outputs) for _ in range(levels)]
        for level in reversed(splits[is_single:]):
            parsed = {key: ragged(values, level[key]) for key, values in parsed.items()}
        return parsed

    def assemble(self, parsed: Mapping[str, Any]) -> dict[str, Any]:
        """The features that were asked for, from the plain ones."""
        built = {}
        for key, feature in self._features.items():
            if isinstance(feature, SparseFeature):
                built[key] = composites.sparse_feature(feature, parsed)
            elif isinstance(feature, RaggedFeature):
                built[key] = composites.ragged_feature(key, feature, parsed)
            else:
                built[key] = parsed[key]
        return built


def take(keys: Mapping[str, Any], outputs: Iterator[Tensor]) -> dict[str, Tensor]:
    """The next of the outputs, one for each key."""
    return {key: next(outputs) for key in keys}


def _default(key: str, feature: FixedLenFeature | FixedLenSequenceFeature) -> Any:
    value, shape, dtype = feature.default_value, feature.shape, feature.dtype
    if isinstance(feature, FixedLenSequenceFeature):
        if not feature.allow_missing:
            raise ValueError(f"In an Example, the sequence {key!r} needs allow_missing=True.")
        blank = b"" if dtype is dtypes.string else 0
        value, shape = blank if value is None else value, ()
    if value is None:
        return np.empty(0, dtype.numpy)
    if is_tensor(value):
        if value.dtype is not dtype:
            raise TypeError(f"The default of {key!r} must be {dtype.name}, not {value.dtype.name}.")
        return value if shape else shaping.reshape(value, ())
    array = conversion.to_array(value, dtype)
    if array.size != shapes.size(shape):
        raise ValueError(
            f"The default of {key!r} has shape {list(array.shape)}, not {list(shape)}."
        )
    return array.reshape(shape)
