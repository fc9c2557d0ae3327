"""The dataset transformations that `tf.contrib.data` had, and `tf.data.experimental` has not."""

from __future__ import annotations

from typing import Any

from headrace._src.core import nest
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.data import experimental, iterators_v1
from headrace._src.data.datasets import Dataset
from headrace._src.data.experimental import Transformation
from headrace._src.graph.building import convert
from headrace._src.ops import shaping
from headrace._src.tf1.internals.nests import flatten_up_to


def batch_and_drop_remainder(batch_size: Any) -> Transformation:
    return lambda x: x.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(
    batch_size: Any, padded_shapes: Any, padding_values: Any = None
) -> Transformation:
    return lambda x: x.padded_batch(batch_size, padded_shapes, padding_values, drop_remainder=True)


def sloppy_interleave(map_func: Any, cycle_length: Any, block_length: Any = 1) -> Transformation:
    return experimental.parallel_interleave(map_func, cycle_length, block_length, sloppy=True)


def sliding_window_batch(
    window_size: Any, stride: Any = None, window_shift: Any = None, window_stride: Any = 1
) -> Transformation:
    """Batches of `window_size` that start `window_shift` apart. `stride` is its old name."""
    if stride is not None and window_shift is not None:
        raise ValueError("Give window_shift or its old name, stride, but not both.")
    shift = next(x for x in (window_shift, stride, 1) if x is not None)

    def batch(*windows: Any) -> Dataset:
        return Dataset.zip(windows if len(windows) > 1 else windows[0]).batch(window_size)

    return lambda x: x.window(window_size, shift, window_stride, True).flat_map(batch)


def assert_element_shape(expected_shapes: Any) -> Transformation:
    """Checks each element's shapes, which are then known."""

    def check(*parts: Any) -> Any:
        element = parts if len(parts) > 1 else parts[0]
        shapes = flatten_up_to(element, expected_shapes, check_types=False)
        pairs = zip(nest.flatten(element), map(TensorShape, shapes), strict=True)
        return nest.pack_sequence_as(element, [shaping.ensure_shape(*pair) for pair in pairs])

    return lambda x: x.map(check)


def read_batch_features(
    file_pattern: Any,
    batch_size: Any,
    features: Any,
    reader: Any = None,
    reader_args: Any = None,
    randomize_input: bool = True,
    num_epochs: int | None = None,
    capacity: int = 10000,
) -> Any:
    """The tensors of the next batch of `make_batched_features_dataset`."""
    options = reader, None, reader_args, num_epochs, randomize_input, capacity
    made = experimental.make_batched_features_dataset_v1(
        file_pattern, batch_size, features, *options
    )
    return iterators_v1.make_one_shot_iterator(made).get_next()


class Reducer:
    """A fold: `init_func(key)`, `reduce_func(state, element)` and `finalize_func(state)`."""

    def __init__(self, init_func: Any, reduce_func: Any, finalize_func: Any) -> None:
        self.init_func, self.reduce_func, self.finalize_func = init_func, reduce_func, finalize_func


def _folded(dataset: Dataset, key: Any, reducer: Reducer) -> Any:
    state = dataset.reduce(reducer.init_func(key), reducer.reduce_func)
    return reducer.finalize_func(*state) if type(state) is tuple else reducer.finalize_func(state)


def reduce_dataset(dataset: Dataset, reducer: Reducer) -> Any:
    """What the reducer makes of all the elements."""
    return _folded(dataset, convert(0, "int64"), reducer)


def group_by_reducer(key_func: Any, reducer: Reducer) -> Transformation:
    """What the reducer makes of each key's elements. They are all held until the input ends."""

    def fold(key: Any, group: Dataset) -> Dataset:
        return Dataset.from_tensors(_folded(group, key, reducer))

    return lambda x: x.group_by_window(key_func, fold, 2**62)
