"""tf.data.experimental: mostly older spellings of a dataset's methods, for `Dataset.apply`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from headrace._src.core import dtypes, nest
from headrace._src.data import structure
from headrace._src.data.cursors import AUTOTUNE
from headrace._src.data.datasets import Dataset, DatasetV1, Function, Name
from headrace._src.data.readers import TFRecordDataset
from headrace._src.formats.records import TFRecordWriter as RecordWriter
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TensorSpec
from headrace._src.library.parsing.examples import parse_example
from headrace._src.ops.static_values import get_static_value

Transformation = Callable[[Dataset], Dataset]


def counter(start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64) -> Dataset:
    return Dataset.counter(start, step, dtype)


def counter_v1(start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64) -> Dataset:
    return DatasetV1.counter(start, step, dtype)


def from_list(elements: Sequence[Any], name: Name = None) -> Dataset:
    """A dataset of these elements, which may differ in shape."""
    if not isinstance(elements, list) or not elements:
        raise ValueError("elements must be a list that is not empty.")
    items = list(map(structure.normalized, elements))
    spec = structure.common(list(map(structure.spec_of, items)))
    tensors = [tensor for item in items for tensor in structure.encode(spec, item)]
    return Dataset._make("ListDataset", spec, name, tensors=tensors)


def to_variant(dataset: Dataset) -> Tensor:
    return dataset._tensor


def from_variant(variant: Tensor, structure: Any) -> Dataset:
    return Dataset(variant, structure)


def cardinality(dataset: Dataset) -> Tensor:
    return dataset.cardinality()


def get_single_element(dataset: Dataset) -> Any:
    return dataset.get_single_element()


def get_next_as_optional(iterator: Any) -> Any:
    return iterator.get_next_as_optional()


def choose_from_datasets(
    datasets: Sequence[Any], choice_dataset: Any, stop_on_empty_dataset: bool = False
) -> Dataset:
    return _family(datasets).choose_from_datasets(datasets, choice_dataset, stop_on_empty_dataset)


def sample_from_datasets(
    datasets: Sequence[Any],
    weights: Any = None,
    seed: Any = None,
    stop_on_empty_dataset: bool = False,
) -> Dataset:
    return _family(datasets).sample_from_datasets(datasets, weights, seed, stop_on_empty_dataset)


def _family(datasets: Sequence[Any]) -> type[Dataset]:
    return DatasetV1 if any(isinstance(x, DatasetV1) for x in datasets) else Dataset


def assert_cardinality(expected_cardinality: Any) -> Transformation:
    """Gives a dataset a known length, which is checked as it is read."""
    return lambda x: x._then("AssertCardinalityDataset", None, cardinality=expected_cardinality)


def bucket_by_sequence_length(
    element_length_func: Function,
    bucket_boundaries: Sequence[int],
    bucket_batch_sizes: Sequence[int],
    padded_shapes: Any = None,
    padding_values: Any = None,
    pad_to_bucket_boundary: bool = False,
    no_padding: bool = False,
    drop_remainder: Any = False,
) -> Transformation:
    buckets = element_length_func, bucket_boundaries, bucket_batch_sizes
    pads = padded_shapes, padding_values, pad_to_bucket_boundary, no_padding
    return lambda x: x.bucket_by_sequence_length(*buckets, *pads, drop_remainder)


def dense_to_ragged_batch(
    batch_size: Any, drop_remainder: Any = False, row_splits_dtype: Any = dtypes.int64
) -> Transformation:
    return lambda x: x.ragged_batch(batch_size, drop_remainder, row_splits_dtype)


def dense_to_sparse_batch(batch_size: Any, row_shape: Any) -> Transformation:
    return lambda x: x.sparse_batch(batch_size, row_shape)


def enumerate_dataset(start: Any = 0) -> Transformation:
    return lambda x: x.enumerate(start)


def group_by_window(
    key_func: Function,
    reduce_func: Function,
    window_size: Any = None,
    window_size_func: Function | None = None,
) -> Transformation:
    return lambda x: x.group_by_window(key_func, reduce_func, window_size, window_size_func)


def ignore_errors(log_warning: bool = False) -> Transformation:
    return lambda x: x.ignore_errors(log_warning)


def map_and_batch(
    map_func: Function,
    batch_size: Any,
    num_parallel_batches: Any = None,
    drop_remainder: Any = False,
    num_parallel_calls: Any = None,
) -> Transformation:
    if num_parallel_batches is not None and num_parallel_calls is not None:
        raise ValueError("Give at most one of num_parallel_batches and num_parallel_calls.")
    calls = AUTOTUNE if num_parallel_calls is None else num_parallel_calls
    return lambda x: x.map(map_func, calls).batch(batch_size, drop_remainder)


def parallel_interleave(
    map_func: Function,
    cycle_length: Any,
    block_length: Any = 1,
    sloppy: bool = False,
    buffer_output_elements: Any = None,
    prefetch_input_elements: Any = None,
) -> Transformation:
    return lambda x: x.interleave(map_func, cycle_length, block_length, cycle_length)


def parse_example_dataset(
    features: Any, num_parallel_calls: Any = 1, deterministic: bool | None = None
) -> Transformation:
    if not features:
        raise ValueError("There must be some features to parse.")
    return lambda x: x.map(lambda texts: parse_example(texts, features), num_parallel_calls)


def prefetch_to_device(device: Any, buffer_size: Any = None) -> Transformation:
    """`prefetch`. Elements stay in the host's memory."""
    return lambda x: x.prefetch(buffer_size)


def copy_to_device(target_device: Any, source_device: Any = "/cpu:0") -> Transformation:
    """Changes nothing, since elements stay in the host's memory."""
    return lambda x: x


def rejection_resample(
    class_func: Function, target_dist: Any, initial_dist: Any = None, seed: Any = None
) -> Transformation:
    return lambda x: x.rejection_resample(class_func, target_dist, initial_dist, seed)


def save(
    dataset: Dataset,
    path: Any,
    compression: Any = None,
    shard_func: Any = None,
    checkpoint_args: Any = None,
) -> None:
    dataset.save(path, compression, shard_func, checkpoint_args)


def load(
    path: Any, element_spec: Any = None, compression: Any = None, reader_func: Any = None
) -> Dataset:
    return Dataset.load(path, element_spec, compression, reader_func)


class Reducer(NamedTuple):
    """A key's first state, its next from an element, and the result from its last."""

    init_func: Function
    reduce_func: Function
    finalize_func: Function


def group_by_reducer(key_func: Function, reducer: Reducer) -> Transformation:
    """One element for each key. All the input is held until its end."""

    def reduced(key: Tensor, group: Dataset) -> Dataset:
        state = group.reduce(reducer.init_func(key), reducer.reduce_func)
        return Dataset.from_tensors(state).map(reducer.finalize_func)

    return lambda x: x.group_by_window(key_func, reduced, dtypes.int64.max)


class TFRecordWriter:
    """Writes a dataset of strings to a file."""

    def __init__(self, filename: Any, compression_type: Any = None) -> None:
        self._filename, self._compression = filename, compression_type

    def write(self, dataset: Dataset) -> None:
        if dataset.element_spec != TensorSpec((), dtypes.string):
            raise TypeError(f"The elements must be strings, but are {dataset.element_spec}.")
        if not executing_eagerly():
            raise NotImplementedError("In a graph, use tf.io.TFRecordWriter on fetched elements.")
        with RecordWriter(get_static_value(self._filename), self._compression) as writer:
            for batch in dataset.batch(1024).as_numpy_iterator():
                for record in batch:
                    writer.write(record)


def scan(initial_state: Any, scan_func: Function) -> Transformation:
    return lambda x: x.scan(initial_state, scan_func)


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> Transformation:
    return lambda x: x.shuffle(buffer_size, seed).repeat(count)


def take_while(predicate: Function) -> Transformation:
    return lambda x: x.take_while(predicate)


def unbatch() -> Transformation:
    return lambda x: x.unbatch()


def unique() -> Transformation:
    return lambda x: x.unique()


def make_batched_features_dataset(
    file_pattern: Any,
    batch_size: Any,
    features: Any,
    reader: Any = None,
    label_key: str | None = None,
    reader_args: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: Any = 10000,
    shuffle_seed: Any = None,
    prefetch_buffer_size: Any = None,
    reader_num_threads: Any = None,
    parser_num_threads: Any = None,
    sloppy_ordering: bool = False,
    drop_final_batch: bool = False,
) -> Dataset:
    """Batches of parsed Examples: dicts, or with `label_key` pairs of a dict and a label."""
    if label_key is not None and label_key not in features:
        raise ValueError(f"label_key {label_key!r} is not one of the features.")
    read, threads = reader or TFRecordDataset, reader_num_threads or 1
    paths = Dataset.list_files(file_pattern, shuffle, shuffle_seed)
    records = paths.interleave(lambda x: read(x, *reader_args or ()), threads, 1, threads)
    if len(nest.flatten(records.element_spec)) == 2:
        records = records.map(lambda key, value: value)
    if shuffle:
        records = records.shuffle(shuffle_buffer_size, shuffle_seed)
    batches = records.repeat(num_epochs).batch(batch_size, drop_final_batch or num_epochs is None)
    parsed = batches.apply(parse_example_dataset(features))
    if label_key is not None:
        parsed = parsed.map(lambda x: (x, x.pop(label_key)))
    return parsed.prefetch(prefetch_buffer_size)


@functools.wraps(make_batched_features_dataset)
def make_batched_features_dataset_v1(*args: Any, **kwargs: Any) -> Dataset:
    made = make_batched_features_dataset(*args, **kwargs)
    return DatasetV1(made._tensor, made.element_spec)
