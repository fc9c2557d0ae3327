"""What a `BasicDecoder` is fed at each step, and when it stops."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, nest, shapes
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.embedding import embedding_lookup_v1
from headrace._src.ops import binary, casts, filling, joining, logic, random, reductions, shaping
from headrace._src.ops.shaping import size_of
from headrace._src.tf1.rnn import looped, steps

Start = tuple[Tensor, Any]
"""Which rows have finished, and the first inputs."""
Next = tuple[Tensor, Any, Any]
"""Which rows have finished, the next inputs, and the next state."""


class Helper:
    """Draws samples from a decoder's outputs, and chooses its next inputs."""

    _batch_size: Any = None
    _sample_ids_shape = TensorShape([])
    _sample_ids_dtype = dtypes.int32

    @property
    def batch_size(self) -> Any:
        if self._batch_size is None:
            raise ValueError(f"This {type(self).__name__} does not know its batch_size yet.")
        return self._batch_size

    @property
    def sample_ids_shape(self) -> TensorShape:
        return self._sample_ids_shape

    @property
    def sample_ids_dtype(self) -> dtypes.DType:
        return self._sample_ids_dtype

    def initialize(self, name: str | None = None) -> Start:
        raise NotImplementedError(f"{type(self).__name__} does not define initialize.")

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define sample.")

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> Next:
        raise NotImplementedError(f"{type(self).__name__} does not define next_inputs.")


def with_rank(value: Any, rank: int, name: str) -> Tensor:
    tensor = convert(value, name=name, hint=dtypes.int32)
    shapes.with_rank(tensor.spec.shape, rank, name)
    return tensor


def embedder(embedding: Any) -> Any:
    """A function from ids to inputs, from that or from a table."""
    return embedding if callable(embedding) else lambda ids: embedding_lookup_v1(embedding, ids)


def _likeliest(logits: Any) -> Tensor:
    return reductions.argmax(logits, -1, dtypes.int32)


def _drawn(logits: Any, seed: int | None) -> Tensor:
    return random.multinomial(logits, 1, seed, output_dtype=dtypes.int32)[:, 0]


class CustomHelper(Helper):
    """A helper made of three functions."""

    def __init__(
        self,
        initialize_fn: Any,
        sample_fn: Any,
        next_inputs_fn: Any,
        sample_ids_shape: Any = None,
        sample_ids_dtype: Any = None,
    ) -> None:
        self._initialize_fn, self._sample_fn = initialize_fn, sample_fn
        self._next_inputs_fn = next_inputs_fn
        self._sample_ids_shape = TensorShape(sample_ids_shape or [])
        self._sample_ids_dtype = sample_ids_dtype or dtypes.int32

    def initialize(self, name: str | None = None) -> Start:
        finished, inputs = self._initialize_fn()
        self._batch_size = shaping.size(finished)
        return finished, inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Tensor:
        return self._sample_fn(time=time, outputs=outputs, state=state)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> Next:
        return self._next_inputs_fn(time=time, outputs=outputs, state=state, sample_ids=sample_ids)


class TrainingHelper(Helper):
    """Feeds the true sequence. Its samples are the likeliest outputs."""

    def __init__(
        self, inputs: Any, sequence_length: Any, time_major: bool = False, name: str | None = None
    ) -> None:
        with op_scope(name, "TrainingHelper", nest.flatten(inputs), sequence_length):
            self._inputs = nest.map_structure(convert, inputs)
            ordered = _time_major(self._inputs, time_major)
            self._input_tas = nest.map_structure(looped.as_array, ordered)
            # A sum, since there may be no first step.
            self._first = nest.map_structure(lambda x: reductions.reduce_sum(x[:1], 0), ordered)
            self._zero_inputs = nest.map_structure(filling.zeros_like, self._first)
            self._sequence_length = with_rank(sequence_length, 1, "sequence_length")
            self._batch_size = shaping.size(self._sequence_length)

    @property
    def inputs(self) -> Any:
        return self._inputs

    @property
    def sequence_length(self) -> Tensor:
        return self._sequence_length

    def initialize(self, name: str | None = None) -> Start:
        return logic.equal(self._sequence_length, 0), self._first

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Tensor:
        return _likeliest(outputs)

    def _following(self, time: Any, arrays: Any) -> tuple[Tensor, Any]:
        """Which rows end at `time`, and the next items. Once all have, those are zeros."""
        finished = time + 1 >= casts.cast(self._sequence_length, dtypes.int32)
        goes_on = ~reductions.reduce_all(finished)

        def item(array: Any) -> Tensor:
            found = array.read(time + casts.cast(goes_on, dtypes.int32))
            return logic.where(goes_on, found, filling.zeros_like(found))

        return finished, nest.map_structure(item, arrays)

    def next_inputs(  # type: ignore[override]
        self, time: Any, outputs: Any, state: Any, name: str | None = None, **unused_kwargs: Any
    ) -> Next:
        return *self._following(time, self._input_tas), state


def _time_major(inputs: Any, is_already: bool) -> Any:
    return nest.map_structure(convert if is_already else steps.transpose_batch_time, inputs)


def _chosen_rows(batch_size: Any, probability: Any, seed: int | None) -> Tensor:
    probability = casts.cast(probability, dtypes.float32)
    if probability.spec.rank not in (0, 1, None):
        raise ValueError(f"sampling_probability must be a scalar or a vector: {probability.shape}.")
    return random.uniform([batch_size], seed=seed) < probability


class ScheduledEmbeddingTrainingHelper(TrainingHelper):
    """At times feeds the embedding of a drawn output. Where it does not, the sample is -1."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Any,
        embedding: Any,
        sampling_probability: Any,
        time_major: bool = False,
        seed: int | None = None,
        scheduling_seed: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(inputs, sequence_length, time_major, name)
        self._embedding_fn, self._sampling_probability = embedder(embedding), sampling_probability
        self._seed, self._scheduling_seed = seed, scheduling_seed

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Tensor:
        chosen = _chosen_rows(self.batch_size, self._sampling_probability, self._scheduling_seed)
        return logic.where(chosen, _drawn(outputs, self._seed), -1)

    def next_inputs(  # type: ignore[override]
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> Next:
        finished, true = self._following(time, self._input_tas)
        own = self._embedding_fn(binary.maximum(sample_ids, 0))
        return finished, logic.where_v1(sample_ids >= 0, own, true), state


class ScheduledOutputTrainingHelper(TrainingHelper):
    """At times feeds the output itself. The sample is 1 where it does, and otherwise 0."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Any,
        sampling_probability: Any,
        time_major: bool = False,
        seed: int | None = None,
        next_inputs_fn: Any = None,
        auxiliary_inputs: Any = None,
        name: str | None = None,
    ) -> None:
        self._auxiliary_input_tas = None
        if auxiliary_inputs is not None:
            inputs = nest.map_structure(_joined, inputs, auxiliary_inputs)
            ordered = _time_major(auxiliary_inputs, time_major)
            self._auxiliary_input_tas = nest.map_structure(looped.as_array, ordered)
        super().__init__(inputs, sequence_length, time_major, name)
        self._sampling_probability, self._seed = sampling_probability, seed
        self._next_inputs_fn = next_inputs_fn

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Tensor:
        chosen = _chosen_rows(self.batch_size, self._sampling_probability, self._seed)
        return casts.cast(chosen, dtypes.int32)

    def next_inputs(  # type: ignore[override]
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> Next:
        finished, true = self._following(time, self._input_tas)
        own = self._next_inputs_fn(outputs) if self._next_inputs_fn else outputs
        if self._auxiliary_input_tas is not None:
            _, extra = self._following(time, self._auxiliary_input_tas)
            own = nest.map_structure(_joined, own, extra)
        return finished, steps.unless_finished(sample_ids > 0, own, true), state


def _joined(x: Any, y: Any) -> Tensor:
    return joining.concat([x, y], -1)


class InferenceHelper(Helper):
    """Feeds back what `sample_fn` makes of the outputs, until `end_fn` holds of that."""

    def __init__(
        self,
        sample_fn: Any,
        sample_shape: Any,
        sample_dtype: Any,
        start_inputs: Any,
        end_fn: Any,
        next_inputs_fn: Any = None,
    ) -> None:
        self._sample_fn, self._end_fn, self._next_inputs_fn = sample_fn, end_fn, next_inputs_fn
        self._sample_ids_shape, self._sample_ids_dtype = TensorShape(sample_shape), sample_dtype
        self._start_inputs = convert(start_inputs, name="start_inputs")
        self._batch_size = convert(size_of(self._start_inputs, 0))

    def initialize(self, name: str | None = None) -> Start:
        return filling.fill([self._batch_size], False), self._start_inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Tensor:
        return self._sample_fn(outputs)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> Next:
        inputs = self._next_inputs_fn(sample_ids) if self._next_inputs_fn else sample_ids
        return self._end_fn(sample_ids), inputs, state


class GreedyEmbeddingHelper(Helper):
    """Feeds back the embedding of the likeliest output, until that is `end_token`."""

    def __init__(self, embedding: Any, start_tokens: Any, end_token: Any) -> None:
        self._embedding_fn = embedder(embedding)
        self._start_tokens = with_rank(start_tokens, 1, "start_tokens")
        self._end_token = casts.cast(with_rank(end_token, 0, "end_token"), dtypes.int32)
        self._batch_size = shaping.size(self._start_tokens)
        self._start_inputs = self._embedding_fn(self._start_tokens)

    def initialize(self, name: str | None = None) -> Start:
        return filling.fill([self._batch_size], False), self._start_inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Tensor:
        return _likeliest(outputs)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> Next:
        return logic.equal(sample_ids, self._end_token), self._embedding_fn(sample_ids), state


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    """Feeds back the embedding of an output that is drawn from the softmax."""

    def __init__(
        self,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        softmax_temperature: Any = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(embedding, start_tokens, end_token)
        self._softmax_temperature, self._seed = softmax_temperature, seed

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Tensor:
        temperature = self._softmax_temperature
        return _drawn(outputs if temperature is None else outputs / temperature, self._seed)
