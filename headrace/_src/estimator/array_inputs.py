"""Input functions over NumPy arrays and pandas tables."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

import headrace.compat.v1 as tf
from headrace._src.core import nest


def numpy_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
) -> Callable[[], Any]:
    """Batches of `x` and `y`, each an array or a dict of arrays. Batches run on across epochs.

    The arrays stay out of the graph. There is no queue, so a shuffle is of a whole epoch. As in
    TensorFlow, each of `num_threads` stands for `num_epochs` passes of its own.
    """
    if not isinstance(shuffle, bool):
        raise ValueError(f"shuffle must be True or False, but is {shuffle!r}.")
    if batch_size <= 0:
        raise ValueError(f"batch_size must be positive, but is {batch_size}.")

    def input_fn() -> Any:
        given = _arrays("x", x) if y is None else (_arrays("x", x), _arrays("y", y))
        arrays = nest.flatten(given)
        if len(sizes := set(map(len, arrays))) > 1:
            raise ValueError(f"The arrays of x and y have different lengths: {sorted(sizes)}.")
        count, epochs = sizes.pop(), None if num_epochs is None else num_epochs * num_threads
        seed: Any = tf.get_seed(None)

        def batches() -> Iterator[tuple[np.ndarray, ...]]:
            generator = np.random.default_rng(None if None in seed else seed) if shuffle else None
            for rows in _rows(count, batch_size, epochs, generator):
                yield tuple(array[rows] for array in arrays)

        size = batch_size if epochs is None else None
        dataset = tf.data.Dataset.from_generator(
            batches,
            tuple(tf.string if a.dtype.kind in "OSU" else tf.as_dtype(a.dtype) for a in arrays),
            tuple(tf.TensorShape([size, *a.shape[1:]]) for a in arrays),
        )
        batch = tf.data.make_one_shot_iterator(dataset).get_next()
        return nest.pack_sequence_as(given, list(batch))

    return input_fn


def _arrays(name: str, value: Any) -> Any:
    if not isinstance(value, (Mapping, np.ndarray)):
        raise TypeError(f"{name} must be an array or a dict of them, not a {type(value).__name__}.")
    if isinstance(value, np.ndarray):
        return value
    if not value:
        raise ValueError(f"{name} must not be an empty dict.")
    return {key: np.asarray(array) for key, array in value.items()}


def _rows(count: int, batch_size: int, epochs: int | None, generator: Any) -> Iterator[np.ndarray]:
    """The row numbers of each batch."""
    if count == 0:
        return
    waiting = np.arange(0)
    for _ in itertools.count() if epochs is None else range(epochs):
        order = np.arange(count) if generator is None else generator.permutation(count)
        waiting = np.concatenate([waiting, order])
        whole = len(waiting) - len(waiting) % batch_size
        yield from waiting[:whole].reshape(-1, batch_size)
        waiting = waiting[whole:]
    if len(waiting):
        yield waiting


def pandas_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
    target_column: str = "target",
) -> Callable[[], Any]:
    """`numpy_input_fn` for the columns of the DataFrame `x`, and the Series or DataFrame `y`."""
    if not hasattr(x, "columns"):
        raise TypeError(f"x must be a pandas DataFrame, not a {type(x).__name__}.")
    if y is not None and not x.index.equals(y.index):
        raise ValueError("x and y must have the same index.")
    labels = None if y is None else _columns(y)
    return numpy_input_fn(
        _columns(x), labels, batch_size, num_epochs, shuffle, queue_capacity, num_threads
    )


def _columns(table: Any) -> Any:
    if not hasattr(table, "columns"):
        return table.to_numpy(copy=True)
    return {name: _columns(table[name]) for name in table.columns}
