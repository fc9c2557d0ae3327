"""Decoders, and the loop that runs one until all its rows have finished."""

from __future__ import annotations

from typing import Any, NamedTuple

from headrace._src.contrib.seq2seq import feeding
from headrace._src.core import dtypes, nest
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.frontend.tensor_array import TensorArray
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, casts, filling, logic, reductions
from headrace._src.tf1.rnn import base, steps

_TEACHING = (
    feeding.TrainingHelper,
    feeding.ScheduledEmbeddingTrainingHelper,
    feeding.ScheduledOutputTrainingHelper,
)


class Decoder:
    """What `dynamic_decode` runs. It also has `batch_size`, `output_size` and `output_dtype`."""

    @property
    def tracks_own_finished(self) -> bool:
        """Whether `step` says which rows have finished by now, and not just which finish now."""
        return False

    def initialize(self, name: str | None = None) -> tuple[Tensor, Any, Any]:
        """Which rows have finished, the first inputs, and the first state."""
        raise NotImplementedError(f"{type(self).__name__} does not define initialize.")

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> tuple[Any, ...]:
        """The outputs, the next state, the next inputs, and which rows have finished."""
        raise NotImplementedError(f"{type(self).__name__} does not define step.")

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        """The time-major outputs and the last state, as the caller is to get them."""
        return outputs, final_state


class CellDecoder(Decoder):
    """One that runs a cell, and then perhaps a layer."""

    def __init__(self, cell: Any, output_layer: Any) -> None:
        base.assert_like_rnncell("cell", cell)
        if output_layer is not None and not hasattr(output_layer, "compute_output_shape"):
            raise TypeError(f"output_layer must be a Layer, but is {output_layer!r}.")
        self._cell, self._output_layer = cell, output_layer

    def _rnn_output_size(self) -> Any:
        sizes = self._cell.output_size
        if self._output_layer is None:
            return sizes
        shapes = nest.map_structure(TensorShape([None]).concatenate, sizes)
        return nest.map_structure(lambda x: x[1:], self._output_layer.compute_output_shape(shapes))

    def _projected(self, outputs: Any) -> Any:
        return outputs if self._output_layer is None else self._output_layer(outputs)


class BasicDecoderOutput(NamedTuple):
    rnn_output: Any
    sample_id: Any


class BasicDecoder(CellDecoder):
    """Runs a cell on the inputs that a helper chooses."""

    def __init__(
        self, cell: Any, helper: Any, initial_state: Any, output_layer: Any = None
    ) -> None:
        super().__init__(cell, output_layer)
        if not isinstance(helper, feeding.Helper):
            raise TypeError(f"helper must be a Helper, but is {helper!r}.")
        self._helper, self._initial_state = helper, initial_state

    @property
    def batch_size(self) -> Any:
        return self._helper.batch_size

    @property
    def output_size(self) -> BasicDecoderOutput:
        return BasicDecoderOutput(self._rnn_output_size(), self._helper.sample_ids_shape)

    @property
    def output_dtype(self) -> BasicDecoderOutput:
        dtype = steps.state_dtype(self._initial_state)
        types = nest.map_structure(lambda _: dtype, self._rnn_output_size())
        return BasicDecoderOutput(types, self._helper.sample_ids_dtype)

    def initialize(self, name: str | None = None) -> tuple[Tensor, Any, Any]:
        return *self._helper.initialize(), self._initial_state

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> tuple[Any, ...]:
        outputs, state = self._cell(inputs, state)
        given = {"time": time, "outputs": self._projected(outputs), "state": state}
        ids = self._helper.sample(**given)
        finished, inputs, state = self._helper.next_inputs(**given, sample_ids=ids)
        return BasicDecoderOutput(given["outputs"], ids), state, inputs, finished


def _step_count(decoder: Any, limit: Any) -> Tensor | None:
    """The number of steps, if it can be had before the loop.

    The outputs' shapes then do not wait for the loop, so it compiles along with its gradient.
    """
    helper: Any = getattr(decoder, "_helper", None)
    if type(decoder) is not BasicDecoder or type(helper) not in _TEACHING:
        return None
    count = casts.cast(reductions.reduce_max(helper.sequence_length), dtypes.int32)
    return binary.maximum(count if limit is None else binary.minimum(count, limit), 0)


def dynamic_decode(
    decoder: Any,
    output_time_major: bool = False,
    impute_finished: bool = False,
    maximum_iterations: Any = None,
    parallel_iterations: int = 32,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Tensor]:
    """The outputs of all steps, the last state, and each row's length.

    With `impute_finished`, a row that has finished keeps its state and has zeros for outputs.
    """
    if not isinstance(decoder, Decoder):
        raise TypeError(f"decoder must be a Decoder, but is {decoder!r}.")

    def step(time: Any, done: Any, arrays: Any, state: Any, inputs: Any, lengths: Any) -> Any:
        outputs, following, inputs, ends = decoder.step(time, inputs, state)
        if impute_finished:
            outputs = steps.zero_if_finished(done, outputs)
            following = steps.unless_finished(done, state, following)
        ends = ends if decoder.tracks_own_finished else logic.logical_or(ends, done)
        lengths = logic.where(done, lengths, time + 1)
        return time + 1, ends, steps.written(arrays, time, outputs), following, inputs, lengths

    def goes_on(time: Tensor, done: Tensor, *rest: Any) -> Tensor:
        return ~reductions.reduce_all(done) if count is None else time < count

    with variable_scope(scope, "decoder"):
        limit = maximum_iterations
        if limit is not None:
            limit = casts.cast(feeding.with_rank(limit, 0, "maximum_iterations"), dtypes.int32)
        finished, inputs, state = decoder.initialize()
        count = _step_count(decoder, limit)
        sizes, types = decoder.output_size, decoder.output_dtype  # type: ignore[attr-defined]
        arrays = steps.output_arrays(sizes, types, decoder.batch_size, count)  # type: ignore[attr-defined]
        start = 0, convert(finished), arrays, state, inputs, filling.zeros_like(finished, "int32")
        final = steps.loop(goes_on, step, start, limit if count is None else None)
        _, _, arrays, state, _, lengths = final
        outputs = nest.map_structure(TensorArray.stack, arrays)
        outputs, state = decoder.finalize(outputs, state, lengths)
        if not output_time_major:
            outputs = nest.map_structure(steps.transpose_batch_time, outputs)
    return outputs, state, lengths
