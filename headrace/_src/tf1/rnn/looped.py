"""Running a cell in a loop.

The loops take one step after another, so `parallel_iterations` and `swap_memory` change nothing.
"""

from __future__ import annotations

from typing import Any

from headrace._src.core import nest
from headrace._src.frontend.tensor_array import TensorArray
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, rearranging, reductions, shaping
from headrace._src.tf1.rnn import base, steps
from headrace._src.tf1.rnn.base import Step


def dynamic_rnn(
    cell: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> Step:
    """The outputs of all steps, and the last state. Past a row's length, its outputs are zero."""
    with variable_scope(scope or "rnn"):
        inputs = nest.map_structure(convert if time_major else steps.transpose_batch_time, inputs)
        state = steps.starting_state(
            cell, initial_state, steps.common_size(nest.flatten(inputs), 1), dtype
        )
        dtype = dtype or steps.state_dtype(state)
        outputs, state = _over_time(cell, inputs, steps.lengths_of(sequence_length), state, dtype)
        if not time_major:
            outputs = nest.map_structure(steps.transpose_batch_time, outputs)
        return outputs, state


def _over_time(cell: Any, inputs: Any, lengths: Tensor | None, state: Any, dtype: Any) -> Step:
    count, batch_size = (steps.common_size(nest.flatten(inputs), axis) for axis in (0, 1))
    sources = nest.map_structure(as_array, inputs)

    def step(time: Tensor, arrays: Any, state: Any) -> Any:
        output, following = cell(nest.map_structure(lambda x: x.read(time), sources), state)
        if lengths is not None:
            finished = lengths <= time
            output = steps.zero_if_finished(finished, output)
            following = steps.unless_finished(finished, state, following)
        return time + 1, steps.written(arrays, time, output), following

    # There is always a step, whose outputs give a shape to the zeros of those that are not taken.
    last = count if lengths is None else binary.maximum(reductions.reduce_max(lengths), 1)
    arrays = steps.output_arrays(cell.output_size, dtype, batch_size, count)
    limit = None if lengths is None else count
    _, arrays, state = steps.loop(lambda time, *_: time < last, step, (0, arrays, state), limit)
    return nest.map_structure(TensorArray.stack, arrays), state


def as_array(x: Tensor) -> TensorArray:
    return TensorArray(x.dtype, 0).unstack(x)


def backwards(sequences: Any, lengths: Any, time_major: bool) -> Any:
    """Each row's first `lengths` steps, or all of them, in reverse order."""
    time_axis = 0 if time_major else 1

    def reverse(x: Any) -> Tensor:
        if lengths is None:
            return rearranging.reverse(x, [time_axis])
        return rearranging.reverse_sequence(x, lengths, time_axis, 1 - time_axis)

    return nest.map_structure(reverse, sequences)


def bidirectional_dynamic_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Step, Step]:
    """The pair of the two directions' outputs, and the pair of their last states."""
    options = {"dtype": dtype, "time_major": time_major}
    with variable_scope(scope or "bidirectional_rnn"):
        lengths = steps.lengths_of(sequence_length)
        with variable_scope("fw") as own:
            forward = dynamic_rnn(cell_fw, inputs, lengths, initial_state_fw, scope=own, **options)
        with variable_scope("bw") as own:
            turned = backwards(inputs, lengths, time_major)
            backward = dynamic_rnn(cell_bw, turned, lengths, initial_state_bw, scope=own, **options)
    return (forward[0], backwards(backward[0], lengths, time_major)), (forward[1], backward[1])


def raw_rnn(
    cell: Any,
    loop_fn: Any,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """TensorArrays of what was emitted, the last state, and the last loop state.

    `loop_fn(time, cell_output, cell_state, loop_state)` gives `(finished, next_input, next_state,
    emit_output, loop_state)`. At time 0 it gets Nones, and emits None or a model of one row.
    """
    base.assert_like_rnncell("cell", cell)
    if not callable(loop_fn):
        raise TypeError(f"loop_fn must be callable, but is {loop_fn!r}.")

    def step(time: Tensor, finished: Tensor, inputs: Any, arrays: Any, state: Any, own: Any) -> Any:
        ends, inputs, following, emitted, new = loop_fn(time + 1, *cell(inputs, state), own)
        arrays = steps.written(arrays, time, steps.zero_if_finished(finished, emitted))
        state = steps.unless_finished(finished, state, following)
        kept = own if new is None or own is None else new
        return time + 1, finished | ends, inputs, arrays, state, kept

    with variable_scope(scope or "rnn"):
        finished, inputs, state, model, own = loop_fn(convert(0), None, None, None)
        batch_size = steps.common_size([convert(x) for x in nest.flatten(inputs)], 0)
        sizes, types = cell.output_size, steps.state_dtype(state)
        if model is not None:
            model = nest.map_structure(convert, model)
            sizes = nest.map_structure(_size, model)
            types = nest.map_structure(lambda x: x.dtype, model)
        start = 0, finished, inputs, steps.output_arrays(sizes, types, batch_size), state, own
        return steps.loop(lambda _, done, *rest: ~reductions.reduce_all(done), step, start)[3:]


def _size(x: Tensor) -> Any:
    return x.shape if x.shape.is_fully_defined() else shaping.shape(x)
