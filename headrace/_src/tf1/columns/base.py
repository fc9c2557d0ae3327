"""The kinds of column, and what they are given: features, and a way to make variables."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Mapping
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.tf1.columns.entries import Entries


class Features:
    """A batch of inputs by name. A column's ids are worked out once, however many use them."""

    def __init__(self, tensors: Mapping[Any, Any]) -> None:
        if not hasattr(tensors, "keys"):
            raise ValueError(f"Feature columns need a dict of features, not {tensors!r:.80}.")
        self._tensors = tensors
        self._ids: dict[CategoricalColumn, Entries] = {}

    def tensor(self, key: str) -> Any:
        """The feature `key`, dense or sparse, with an axis more if it has only the batch's."""
        if key not in self._tensors:
            raise ValueError(f"Feature {key} is not in features dictionary: {list(self._tensors)}.")
        given = self._tensors[key]
        given = given.to_sparse() if isinstance(given, tf.RaggedTensor) else given
        tensor = tf.convert_to_tensor_or_sparse_tensor(given)
        if tensor.shape.rank == 0:
            raise ValueError(f"The feature {key!r} is a scalar, but must be a batch.")
        if tensor.shape.rank not in (1, None):
            return tensor
        is_sparse = isinstance(tensor, tf.SparseTensor)
        if tensor.shape.rank == 1 and not is_sparse:
            return tf.expand_dims(tensor, 1)
        shape = tensor.dense_shape if is_sparse else tf.shape(tensor)
        shape = tf.concat([shape, tf.ones([tf.maximum(2 - tf.size(shape), 0)], shape.dtype)], 0)
        return tf.sparse.reshape(tensor, shape) if is_sparse else tf.reshape(tensor, shape)

    def ids(self, column: CategoricalColumn) -> Entries:
        if column not in self._ids:
            self._ids[column] = column.compute_ids(self)
        return self._ids[column]


class Weights:
    """Makes a column's variables in the current variable scope, and lists them in `made`."""

    def __init__(self, collections: Iterable[str] | None = None, trainable: bool = True) -> None:
        usual = tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.MODEL_VARIABLES
        self._collections = list(dict.fromkeys([*(collections or ()), *usual]))
        self._trainable = trainable
        self.made: list[Any] = []

    def make(self, name: str, shape: Any, initializer: Any = None, trainable: bool = True) -> Any:
        variable = tf.get_variable(
            name,
            shape,
            tf.float32,
            initializer or tf.zeros_initializer(),
            trainable=trainable and self._trainable,
            collections=self._collections,
        )
        self.made.append(variable)
        return variable


class FeatureColumn(abc.ABC):
    is_sequence: Any = False

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """What columns are sorted by."""

    @property
    @abc.abstractmethod
    def parse_example_spec(self) -> dict[str, Any]:
        """How to parse the features that it reads."""

    @property
    def scope_name(self) -> str:
        """The variable scope of its weights."""
        return self.name


class DenseColumn(FeatureColumn):
    """Gives the same number of floats for each example, or for each step of a sequence."""

    @property
    @abc.abstractmethod
    def variable_shape(self) -> tf.TensorShape: ...

    @abc.abstractmethod
    def dense(self, features: Features, weights: Weights) -> Any:
        """A tensor that has the batch along axis 0, and for a sequence, time along axis 1."""

    def lengths(self, features: Features) -> Any:
        """The number of steps in each example of a sequence column."""
        raise ValueError(f"The column {self.name!r} is not a sequence column.")


class CategoricalColumn(FeatureColumn):
    """Gives any number of ids for each example."""

    @property
    @abc.abstractmethod
    def num_buckets(self) -> int:
        """The number of different ids."""

    @abc.abstractmethod
    def compute_ids(self, features: Features) -> Entries: ...


def checked_kind(column: Any, kind: type, user: str) -> Any:
    if not isinstance(column, kind):
        is_sparse = kind is DenseColumn and isinstance(column, CategoricalColumn)
        advice = " Wrap it in an embedding_column or an indicator_column." if is_sparse else ""
        raise ValueError(f"{user} needs a {kind.__name__}, but got {column!r:.120}.{advice}")
    return column


def checked_key(key: Any) -> str:
    if not isinstance(key, str):
        raise ValueError(f"A column's key must be a string, but is {key!r}.")
    return key


def check_positive(key: str, **counts: Any) -> None:
    for name, count in counts.items():
        if count is None or count < 1:
            raise ValueError(f"The column {key!r} needs a positive {name}, not {count}.")
