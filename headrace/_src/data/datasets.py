"""tf.data.Dataset. Each method makes a dataset op, whose cursor is under `stages/`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, nest
from headrace._src.core.namespaces import known_from, lacking
from headrace._src.data import (
    generators,
    iterators_v1,
    op_inputs,
    padding,
    resources,
    sampling,
    saved,
    structure,
    tracing,
)
from headrace._src.data.cursors import AUTOTUNE, INFINITE, UNKNOWN
from headrace._src.data.dataset_ops import make_dataset
from headrace._src.data.iterators import Iterator, LegacyOutputs, NumpyIterator, Opaque
from headrace._src.data.options import Options
from headrace._src.data.stages import shuffling
from headrace._src.data.structure import ElementsSpec
from headrace._src.frontend.tracking import Trackable
from headrace._src.graph.building import apply, convert, graph_of
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.eager_tensor import ObjectTensor
from headrace._src.graph.scopes import control_dependencies
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TensorSpec, TypeSpec
from headrace._src.library.composite_specs import SparseTensorSpec
from headrace._src.ops import (
    assertions,
    casts,
    gathering,
    reductions,
    shaping,
    sources,
)
from headrace._src.ops.io import filesystem

Function = Callable[..., Any]
Name = str | None

_INT64 = TensorSpec((), dtypes.int64)
_LARGEST = 2**63 - 1


class DatasetSpec(ElementsSpec):
    """The type of a dataset."""

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        super().__init__(element_spec, dataset_shape)

    @staticmethod
    def from_value(value: Dataset) -> DatasetSpec:
        return DatasetSpec(value.element_spec)


@known_from("data.ops.dataset_ops")
class DatasetV2:
    """Keras knows a dataset by a base class of this name."""


@lacking("fingerprint", "snapshot")
class Dataset(Opaque, Trackable, DatasetV2):
    """A sequence of elements of one type, which can be gone through any number of times.

    A subclass makes its op with `dataset_ops.make_dataset`, and passes that to this constructor.
    """

    _SPEC = DatasetSpec
    _IS_V1 = False
    _options: Options | None = None

    @classmethod
    def _make(
        cls, op_type: str, element_spec: Any, name: Name, inputs: Any = (), /, **arguments: Any
    ) -> Any:
        """A dataset from a new op. It has the options of `inputs`, and is TF1's if `cls` is."""
        variant = make_dataset(op_type, structure.components(element_spec), name, **arguments)
        made = (DatasetV1 if cls._IS_V1 else Dataset)._of(variant, element_spec)
        if options := [x._options for x in inputs if x._options]:
            made._options = functools.reduce(Options.merge, options)
        return made

    def _then(self, op_type: str, name: Name, spec: Any = None, /, **arguments: Any) -> Any:
        spec = self._element_spec if spec is None else spec
        return self._make(op_type, spec, name, [self], input_dataset=self._tensor, **arguments)

    def _trace(self, function: Function, by_rows: bool = False) -> tracing.Traced:
        return tracing.trace(function, tracing.spread(self._element_spec), self._tensor, by_rows)

    # Sources

    @classmethod
    def from_tensors(cls, tensors: Any, name: Name = None) -> Any:
        """A dataset of one element."""
        element = structure.normalized(tensors)
        spec = structure.spec_of(element)
        return cls._make("TensorDataset", spec, name, components=structure.encode(spec, element))

    @classmethod
    def from_tensor_slices(cls, tensors: Any, name: Name = None) -> Any:
        """A dataset of the rows of a tensor, or of those of several side by side."""
        whole = structure.normalized(tensors)
        whole_spec = structure.spec_of(whole)
        if not (specs := structure.leaves(whole_spec)):
            raise ValueError("from_tensor_slices needs at least one tensor.")
        spec = structure.unbatched(whole_spec)
        if len(sizes := {x._shape[0] for x in specs if x._shape} - {None}) > 1:
            raise ValueError(f"The tensors' first dimensions differ: {sorted(sizes)}.")
        columns = structure.encode(whole_spec, whole, by_rows=True)
        return cls._make("TensorSliceDataset", spec, name, components=columns)

    @classmethod
    def from_generator(
        cls,
        generator: Function,
        output_types: Any = None,
        output_shapes: Any = None,
        args: Any = None,
        output_signature: Any = None,
        name: Name = None,
    ) -> Any:
        """What `generator(*args)` yields. Each iterator calls it anew."""
        if not callable(generator):
            raise TypeError("generator must be a function that returns an iterable.")
        if (output_signature is None) == (output_types is None):
            raise TypeError("from_generator needs either output_signature or output_types.")
        if output_signature is None:
            spec = structure.from_legacy(output_types, output_shapes)
        elif output_shapes is not None:
            raise TypeError("output_shapes cannot be given with output_signature.")
        else:
            spec = structure.with_tuples(output_signature)
        if not all(isinstance(leaf, TypeSpec) for leaf in nest.flatten(spec)):
            raise TypeError(f"output_signature must be made of TypeSpecs, but is {spec}.")
        functions = generators.functions(generator, () if args is None else args, spec)
        return cls._make("GeneratorDataset", spec, name, **functions)

    @classmethod
    def range(cls, *args: Any, **kwargs: Any) -> Any:
        """The numbers of Python's `range`, as int64 or as `output_type`."""
        dtype, name = kwargs.pop("output_type", dtypes.int64), kwargs.pop("name", None)
        if kwargs:
            raise TypeError(f"range has no argument {next(iter(kwargs))!r}.")
        if not 1 <= len(args) <= 3:
            raise ValueError(f"range takes one to three numbers, but got {len(args)}.")
        start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
        spec = TensorSpec((), dtype)
        return cls._make("RangeDataset", spec, name, start=start, stop=stop, step=step)

    @classmethod
    def counter(
        cls, start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64, name: Name = None
    ) -> Any:
        """Numbers from `start` on, without end."""
        start, step = convert(start, dtype), convert(step, dtype)
        return cls.range(_LARGEST).map(lambda n: start + casts.cast(n, dtype) * step, name=name)

    @classmethod
    def random(
        cls, seed: Any = None, rerandomize_each_iteration: bool | None = None, name: Name = None
    ) -> Any:
        """Random int64s of 32 bits, without end."""
        arguments = op_inputs.seed_inputs(seed)
        arguments["rerandomize_each_iteration"] = bool(rerandomize_each_iteration)
        generator = apply(shuffling.DUMMY_SEED_GENERATOR)
        return cls._make("RandomDatasetV2", _INT64, name, seed_generator=generator, **arguments)

    @classmethod
    def list_files(
        cls, file_pattern: Any, shuffle: bool | None = None, seed: Any = None, name: Name = None
    ) -> Any:
        """The files that match any of some patterns: shuffled, unless `shuffle` is False."""
        patterns = op_inputs.as_filenames(file_pattern)
        paths = filesystem.matching_files(patterns)
        count = shaping.size(paths, out_type=dtypes.int64)
        checked = assertions.require(count > 0, ["No files matched pattern:", patterns])
        with control_dependencies([] if checked is None else [checked]):
            dataset = cls.from_tensor_slices(sources.identity(paths), name)
        return dataset.shuffle(count, seed) if shuffle or shuffle is None else dataset

    @classmethod
    def zip(cls, *args: Any, datasets: Any = None, name: Name = None) -> Any:
        """The elements of several datasets side by side, until one ends."""
        if bool(args) == (datasets is not None):
            raise TypeError("zip takes its datasets either by position or as `datasets`.")
        given = datasets if not args else args[0] if len(args) == 1 else args
        if isinstance(given, list):
            raise TypeError("zip takes a tuple or a dict of datasets, and not a list.")
        inputs = _datasets(nest.flatten(given))
        spec = nest.map_structure(lambda x: x.element_spec, structure.with_tuples(given))
        return cls._make(
            "ZipDataset", spec, name, inputs, input_datasets=[x._tensor for x in inputs]
        )

    @classmethod
    def choose_from_datasets(
        cls, datasets: Sequence[Any], choice_dataset: Any, stop_on_empty_dataset: bool = True
    ) -> Any:
        """For each number in `choice_dataset`, the next element of that one of `datasets`."""
        inputs = _datasets(datasets)
        if not _INT64.is_compatible_with(spec := _datasets([choice_dataset])[0].element_spec):
            raise TypeError(f"choice_dataset must have int64 scalars, but has {spec}.")
        return cls._make(
            "DirectedInterleaveDataset",
            structure.common([x.element_spec for x in inputs]),
            None,
            inputs,
            selector_input_dataset=choice_dataset._tensor,
            data_input_datasets=[x._tensor for x in inputs],
            stop_on_empty_dataset=bool(stop_on_empty_dataset),
        )

    @classmethod
    def sample_from_datasets(
        cls,
        datasets: Sequence[Any],
        weights: Any = None,
        seed: Any = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
    ) -> Any:
        """Elements from datasets chosen at random. `weights` may be a dataset of vectors."""
        inputs = _datasets(datasets)
        if not isinstance(weights, Dataset):
            inputs, weights = sampling.weighted(inputs, weights)
            if len(inputs) == 1:
                return inputs[0]
        pairs = cls.random(seed, rerandomize_each_iteration).batch(2, drop_remainder=True)
        if isinstance(weights, Dataset):
            choices = cls.zip(weights, pairs).map(sampling.draw_choice)
        else:
            choices = pairs.map(functools.partial(sampling.draw_choice, weights))
        return cls.choose_from_datasets(inputs, choices, stop_on_empty_dataset)

    # Functions of elements

    def map(
        self,
        map_func: Function,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: Name = None,
    ) -> Any:
        """What the function gives for each element, always in order."""
        if synchronous and num_parallel_calls is not None:
            raise ValueError("A synchronous map cannot have num_parallel_calls.")
        f, spec = self._trace(map_func)
        arguments = {"f": f, "preserve_cardinality": not self._IS_V1}
        if num_parallel_calls is None:
            arguments |= {"force_synchronous": True} if synchronous else {}
            return self._then("MapDataset", name, spec, **arguments)
        arguments["num_parallel_calls"] = num_parallel_calls
        return self._then("ParallelMapDatasetV2", name, spec, **arguments)

    def filter(self, predicate: Function, name: Name = None) -> Any:
        """The elements for which `predicate` holds."""
        function = tracing.require_scalar(self._trace(predicate), dtypes.bool_, "predicate")
        return self._then("FilterDataset", name, predicate=function)

    def take_while(self, predicate: Function, name: Name = None) -> Any:
        """The elements before the first for which `predicate` does not hold."""
        function = tracing.require_scalar(self._trace(predicate), dtypes.bool_, "predicate")
        return self._then("TakeWhileDataset", name, predicate=function)

    def flat_map(self, map_func: Function, name: Name = None) -> Any:
        """The elements of the dataset that the function gives for each element."""
        f, spec = _giving_dataset(self._trace(map_func), "map_func")
        return self._then("FlatMapDataset", name, spec, f=f)

    def interleave(
        self,
        map_func: Function,
        cycle_length: Any = None,
        block_length: Any = None,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: Name = None,
    ) -> Any:
        """Like `flat_map`, with `block_length` from each of `cycle_length` datasets in turn."""
        f, spec = _giving_dataset(self._trace(map_func), "map_func")
        arguments = {
            "f": f,
            "cycle_length": AUTOTUNE if cycle_length is None else cycle_length,
            "block_length": 1 if block_length is None else block_length,
        }
        if num_parallel_calls is None:
            return self._then("InterleaveDataset", name, spec, **arguments)
        arguments["num_parallel_calls"] = num_parallel_calls
        return self._then("ParallelInterleaveDatasetV3", name, spec, **arguments)

    def scan(self, initial_state: Any, scan_func: Function, name: Name = None) -> Any:
        """The outputs of `scan_func(state, element)`, which gives the next state and an output."""
        state = structure.normalized(initial_state)
        traced, spec = tracing.with_state(scan_func, structure.spec_of(state), self, True)
        arguments = {"initial_state": structure.encode(spec, state), "preserve_cardinality": True}
        return self._then(
            "ScanDataset", name, traced.result_spec[1], f=traced.function, **arguments
        )

    def reduce(self, initial_state: Any, reduce_func: Function, name: Name = None) -> Any:
        """The state after `reduce_func(state, element)` has replaced it for each element."""
        state = structure.normalized(initial_state)
        traced, spec = tracing.with_state(reduce_func, structure.spec_of(state), self, False)
        arguments = {"initial_state": structure.encode(spec, state), "f": traced.function}
        specs = structure.components(spec)
        outputs = resources.reduce(specs, name, input_dataset=self._tensor, **arguments)
        return structure.decode(spec, outputs)

    def apply(self, transformation_func: Function) -> Any:
        """`transformation_func(self)`, which must be a dataset."""
        return _datasets([transformation_func(self)])[0]

    # Order and number

    def shuffle(
        self,
        buffer_size: Any,
        seed: Any = None,
        reshuffle_each_iteration: bool | None = True,
        name: Name = None,
    ) -> Any:
        """Each element is drawn from a buffer of the next `buffer_size`."""
        varies = reshuffle_each_iteration is None or bool(reshuffle_each_iteration)
        with graph_of(self._tensor).as_default():
            arguments = op_inputs.seed_inputs(seed) | {"reshuffle_each_iteration": varies}
        return self._then("ShuffleDataset", name, buffer_size=buffer_size, **arguments)

    def repeat(self, count: Any = None, name: Name = None) -> Any:
        """The elements `count` times over, or without end."""
        return self._then("RepeatDataset", name, count=-1 if count is None else count)

    def take(self, count: Any, name: Name = None) -> Any:
        """The first `count` elements, or for -1 all."""
        return self._then("TakeDataset", name, count=count)

    def skip(self, count: Any, name: Name = None) -> Any:
        """All but the first `count` elements, or for -1 none."""
        return self._then("SkipDataset", name, count=count)

    def shard(self, num_shards: Any, index: Any, name: Name = None) -> Any:
        """One element in `num_shards`, from the one at `index`."""
        return self._then("ShardDataset", name, num_shards=num_shards, index=index)

    def concatenate(self, dataset: Any, name: Name = None) -> Any:
        """These elements, and then those of `dataset`."""
        inputs = _datasets([self, dataset])
        spec = structure.common([x.element_spec for x in inputs])
        variants = {"input_dataset": self._tensor, "another_dataset": dataset._tensor}
        return self._make("ConcatenateDataset", spec, name, inputs, **variants)

    def enumerate(self, start: Any = 0, name: Name = None) -> Any:
        """Pairs of a count and an element."""
        with graph_of(self._tensor).as_default():
            return self.zip(self.range(start, _LARGEST), self, name=name)

    def unique(self, name: Name = None) -> Any:
        """The first of each set of equal elements, which are integers or strings."""
        spec = self._element_spec
        if not isinstance(spec, TensorSpec) or spec.dtype not in (*dtypes.INDICES, dtypes.string):
            raise TypeError(f"unique needs elements of int32, int64 or string, not {spec}.")
        return self._then("UniqueDataset", name)

    def ignore_errors(self, log_warning: bool = False, name: Name = None) -> Any:
        """The elements that come without an error."""
        return self._then("IgnoreErrorsDataset", name, log_warning=bool(log_warning))

    def cache(self, filename: Any = "", name: Name = None) -> Any:
        """Keeps the elements of the first whole pass, in memory or in a file, for later passes."""
        return self._then("CacheDataset", name, filename=op_inputs.as_filenames(filename))

    def save(
        self,
        path: Any,
        compression: Any = None,
        shard_func: Any = None,
        checkpoint_args: Any = None,
    ) -> None:
        """Writes the elements to a folder, uncompressed and in a format of headrace's own."""
        saved.save(self, path, compression, shard_func, checkpoint_args)

    @classmethod
    def load(
        cls,
        path: Any,
        element_spec: Any = None,
        compression: Any = None,
        reader_func: Any = None,
        wait: bool = False,
    ) -> Any:
        """What `save` wrote."""
        return saved.load(cls, path, element_spec, compression, reader_func=reader_func, wait=wait)

    def rejection_resample(
        self,
        class_func: Function,
        target_dist: Any,
        initial_dist: Any = None,
        seed: Any = None,
        name: Name = None,
    ) -> Any:
        """(class, element) pairs, thinned so that the classes have the shares `target_dist`."""
        return sampling.resampled(self, class_func, target_dist, initial_dist, seed)

    def prefetch(self, buffer_size: Any, name: Name = None) -> Any:
        """Makes elements on another thread, so that `buffer_size` of them are ready."""
        size = AUTOTUNE if buffer_size is None else buffer_size
        return self._then("PrefetchDataset", name, buffer_size=size)

    # Batches

    def batch(
        self,
        batch_size: Any,
        drop_remainder: Any = False,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: Name = None,
    ) -> Any:
        """Stacks each run of `batch_size` elements. The last may be shorter, or be dropped."""
        size = op_inputs.fixed_size(batch_size, drop_remainder)
        spec = structure.batched(self._element_spec, size)
        arguments = {"batch_size": batch_size, "drop_remainder": op_inputs.flag(drop_remainder)}
        return self._then("BatchDatasetV2", name, spec, **arguments)

    def padded_batch(
        self,
        batch_size: Any,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: Any = False,
        name: Name = None,
    ) -> Any:
        """Like `batch`, after padding to `padded_shapes`, in which None means the longest."""
        with graph_of(self._tensor).as_default():
            vectors = padding.padded_shapes(self._element_spec, padded_shapes)
            values = padding.padding_values(self._element_spec, padding_values)
        pairs = zip(vectors, values, strict=True)
        specs = (TensorSpec(padding.known_dims(vector), value.dtype) for vector, value in pairs)
        padded = nest.pack_from(self._element_spec, specs)
        return self._then(
            "PaddedBatchDatasetV2",
            name,
            structure.batched(padded, op_inputs.fixed_size(batch_size, drop_remainder)),
            batch_size=batch_size,
            padded_shapes=vectors,
            padding_values=values,
            drop_remainder=op_inputs.flag(drop_remainder),
        )

    def ragged_batch(
        self,
        batch_size: Any,
        drop_remainder: Any = False,
        row_splits_dtype: Any = dtypes.int64,
        name: Name = None,
    ) -> Any:
        """Like `batch`, but a component whose shape is not fully known becomes a RaggedTensor."""
        spec = nest.map_structure(
            lambda x: structure.ragged_spec(x, row_splits_dtype), self._element_spec
        )

        def encode(*tensors: Tensor) -> list[Tensor]:
            element = structure.decode(self._element_spec, tensors)
            return structure.encode(spec, nest.map_structure(structure.as_ragged, spec, element))

        with graph_of(self._tensor).as_default():
            f = tracing.Function.trace("as_ragged", structure.components(self.element_spec), encode)
        ragged = self._then("MapDataset", None, spec, f=f, preserve_cardinality=True)
        return ragged.batch(batch_size, drop_remainder, name=name)

    def sparse_batch(self, batch_size: Any, row_shape: Any, name: Name = None) -> Any:
        """Like `batch`, into a SparseTensor each of whose rows has `row_shape`."""
        if not isinstance(self._element_spec, TensorSpec):
            raise TypeError(f"sparse_batch needs elements of one tensor, not {self._element_spec}.")
        with graph_of(self._tensor).as_default():
            (vector,) = padding.padded_shapes(TensorSpec(None), row_shape)
        dims = padding.known_dims(vector)
        spec = SparseTensorSpec(None if dims is None else (None, *dims), self._element_spec.dtype)
        arguments = {"batch_size": batch_size, "row_shape": vector}
        return self._then("DenseToSparseBatchDataset", name, spec, **arguments)

    def _by_rows(self) -> Any:
        """The same elements, with components that can be sliced."""
        if all(
            isinstance(x, (TensorSpec, ElementsSpec)) for x in structure.leaves(self.element_spec)
        ):
            return self
        f, _ = tracing.trace(lambda x: x, [self._element_spec], self._tensor, by_rows=True)
        return self._then("MapDataset", None, f=f, preserve_cardinality=True)

    def unbatch(self, name: Name = None) -> Any:
        """The rows of each element."""
        spec = structure.unbatched(self._element_spec)
        return self._by_rows()._then("UnbatchDataset", name, spec)

    def rebatch(self, batch_size: Any, drop_remainder: Any = False, name: Name = None) -> Any:
        """The same rows in batches of another size, or of each of a list of sizes in turn."""
        sizes = shaping.reshape(convert(batch_size, hint=dtypes.int64), [-1])
        known = set(sizes.spec.items() or [None])
        size = known.pop() if len(known) == 1 else None
        lengths = [x._shape[0] for x in structure.leaves(self._element_spec) if x._shape]
        divides = size and any(length and length % size == 0 for length in lengths)
        size = op_inputs.fixed_size(size, divides or drop_remainder)
        spec = structure.batched(structure.unbatched(self._element_spec), size)
        arguments = {"batch_sizes": sizes, "drop_remainder": op_inputs.flag(drop_remainder)}
        return self._by_rows()._then("RebatchDatasetV2", name, spec, **arguments)

    def window(
        self,
        size: Any,
        shift: Any = None,
        stride: Any = 1,
        drop_remainder: Any = False,
        name: Name = None,
    ) -> Any:
        """For each component, datasets of `size` elements `stride` apart, one every `shift`."""
        return self._then(
            "WindowDataset",
            name,
            nest.map_structure(DatasetSpec, self._element_spec),
            size=size,
            shift=size if shift is None else shift,
            stride=stride,
            drop_remainder=op_inputs.flag(drop_remainder),
        )

    def group_by_window(
        self,
        key_func: Function,
        reduce_func: Function,
        window_size: Any = None,
        window_size_func: Function | None = None,
        name: Name = None,
    ) -> Any:
        """The elements of `reduce_func(key, window)`, for each window of elements with one key."""
        if (window_size is None) == (window_size_func is None):
            raise ValueError("group_by_window needs either window_size or window_size_func.")
        key = tracing.converted(key_func)
        size = tracing.converted(window_size_func or (lambda _: window_size))
        keys = self._trace(lambda *element: convert(key(*element), hint=dtypes.int64))
        sizes = tracing.trace(lambda x: convert(size(x), hint=dtypes.int64), [_INT64], self._tensor)
        traced = tracing.trace(reduce_func, [_INT64, DatasetSpec(self.element_spec)], self._tensor)
        reducer, spec = _giving_dataset(traced, "reduce_func")
        return self._then(
            "GroupByWindowDataset",
            name,
            spec,
            key_func=tracing.require_scalar(keys, dtypes.int64, "key_func"),
            reduce_func=reducer,
            window_size_func=tracing.require_scalar(sizes, dtypes.int64, "window_size_func"),
        )

    def bucket_by_sequence_length(
        self,
        element_length_func: Function,
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: Any = False,
        name: Name = None,
    ) -> Any:
        """Padded batches, each of elements whose lengths lie between the same two boundaries."""
        if len(bucket_batch_sizes) != len(bucket_boundaries) + 1:
            raise ValueError("bucket_batch_sizes must be one longer than bucket_boundaries.")
        limits = np.array(bucket_boundaries, np.int64)
        sizes = np.array(bucket_batch_sizes, np.int64)
        length_of = tracing.converted(element_length_func)

        def bucket(*element: Any) -> Tensor:
            passed = casts.cast(length_of(*element), dtypes.int64) >= limits
            return reductions.reduce_sum(casts.cast(passed, dtypes.int64))

        def batches(key: Tensor, window: Dataset) -> Dataset:
            size, dims = gathering.gather(sizes, key), padded_shapes
            if no_padding:
                return window.batch(size, drop_remainder)
            if pad_to_bucket_boundary:
                dims = padding.up_to_boundary(window.element_spec, padded_shapes, limits, key)
            return window.padded_batch(size, dims, padding_values, drop_remainder)

        return self.group_by_window(
            bucket, batches, None, lambda key: gathering.gather(sizes, key), name
        )

    # Options

    def options(self) -> Options:
        """A copy of the options of this dataset and of those that it is made from."""
        return Options().merge(self._options or Options())

    def with_options(self, options: Options, name: Name = None) -> Any:
        """The same elements. The options that are set replace this dataset's own."""
        if not isinstance(options, Options):
            raise TypeError(f"Expected a tf.data.Options, but got {options!r:.60}.")
        made = (DatasetV1 if self._IS_V1 else Dataset)._of(self._tensor, self._element_spec)
        made._options = self.options().merge(options)
        return made

    # Reading

    def __iter__(self) -> Iterator:
        if not (executing_eagerly() or get_default_graph().building_function):
            raise RuntimeError(
                "A dataset can be looped over only in eager mode or in a tf.function. "
                "In a graph, use tf.compat.v1.data.make_one_shot_iterator. For Keras's fit or "
                "predict, start the program with tf.compat.v1.enable_eager_execution()."
            )
        return Iterator._over(self)

    _graph_iterator = __iter__

    def as_numpy_iterator(self) -> NumpyIterator:
        """An iterator whose elements are NumPy values."""
        return NumpyIterator(self)

    def get_single_element(self, name: Name = None) -> Any:
        """The one element. With any other number, InvalidArgumentError."""
        return self._element_from(resources.SINGLE_ELEMENT, name)

    def cardinality(self) -> Tensor:
        """The number of elements, INFINITE_CARDINALITY or UNKNOWN_CARDINALITY."""
        if type(self._tensor) is ObjectTensor:  # So that a traced function knows it too.
            return convert(resources.recipe_in(self._tensor.value).cardinality, dtypes.int64)
        return apply(resources.CARDINALITY, self._tensor)

    def __len__(self) -> int:
        if not executing_eagerly():
            raise TypeError("A dataset has a len() only in eager mode. Use cardinality().")
        count = int(self.cardinality().numpy())
        if count in (INFINITE, UNKNOWN):
            raise TypeError(
                f"The dataset's length is {'infinite' if count == INFINITE else 'unknown'}."
            )
        return count

    def __bool__(self) -> bool:
        return True

    @property
    def _variant_tensor(self) -> Tensor:
        return self._tensor

    def __repr__(self) -> str:
        return f"<{type(self).__name__} element_spec={self._element_spec}>"


@lacking("filter_with_legacy_function", "from_sparse_tensor_slices", "map_with_legacy_function")
class DatasetV1(Dataset, LegacyOutputs):
    """A dataset with TF1's ways to describe it and to iterate over it."""

    _IS_V1 = True

    def make_one_shot_iterator(self) -> Any:
        """An iterator that needs no initializer."""
        return iterators_v1.make_one_shot_iterator(self)

    def make_initializable_iterator(self, shared_name: Name = None) -> iterators_v1.Iterator:
        """An iterator that starts, or starts again, when its `initializer` is run."""
        return iterators_v1.make_initializable_iterator(self, shared_name)


DatasetSpec.value_type = Dataset


def _datasets(given: Sequence[Any]) -> list[Dataset]:
    if not given:
        raise ValueError("There must be at least one dataset.")
    for value in given:
        if not isinstance(value, Dataset):
            raise TypeError(f"Expected a dataset, but got {value!r:.60}.")
    return list(given)


def _giving_dataset(traced: tracing.Traced, what: str) -> tuple[Any, Any]:
    if not isinstance(traced.result_spec, DatasetSpec):
        raise TypeError(f"{what} must return a dataset, but returns {traced.result_spec}.")
    return traced.function, traced.result_spec.element_spec
