"""Running a cell over a list of inputs, with a copy of its ops for each."""

from __future__ import annotations

from typing import Any

from headrace._src.core import nest
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph import scopes
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import joining, rearranging, sources
from headrace._src.tf1.rnn import steps
from headrace._src.tf1.rnn.base import Step


def _check_inputs(inputs: Any) -> None:
    if not nest.is_nested(inputs):
        raise TypeError(f"inputs must be a list with an item for each step, but is {inputs!r}.")
    if not inputs:
        raise ValueError("inputs must not be empty.")


def static_rnn(
    cell: Any,
    inputs: Any,
    initial_state: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> Step:
    """The list of outputs, and the last state. Past a row's length, its outputs are zero."""
    _check_inputs(inputs)
    with variable_scope(scope or "rnn") as own:
        batch_size = steps.common_size([convert(x) for x in nest.flatten(inputs[0])], 0)
        state = steps.starting_state(cell, initial_state, batch_size, dtype)
        lengths, outputs = steps.lengths_of(sequence_length), []
        for time, x in enumerate(inputs):
            output, following = cell(x, state)
            if lengths is not None:
                finished = lengths <= time
                output = steps.zero_if_finished(finished, output)
                following = steps.unless_finished(finished, state, following)
            outputs.append(output)
            state = following
            own.reuse_variables()
        return outputs, state


def static_state_saving_rnn(
    cell: Any,
    inputs: Any,
    state_saver: Any,
    state_name: Any,
    sequence_length: Any = None,
    scope: Any = None,
) -> Step:
    """`static_rnn`, from the state that `state_saver` keeps. Its results save the last state."""
    names, count = nest.flatten(state_name), len(nest.flatten(cell.state_size))
    if len(names) != count:
        raise ValueError(f"The cell's state has {count} parts, but state_name is {state_name!r}.")
    start = nest.pack_sequence_as(cell.state_size, [state_saver.state(name) for name in names])
    outputs, state = static_rnn(cell, inputs, start, None, sequence_length, scope)
    saved = list(map(state_saver.save_state, names, nest.flatten(state)))
    with scopes.control_dependencies(saved):
        outputs[-1], state = nest.map_structure(sources.identity, (outputs[-1], state))
    return outputs, state


def backwards(sequence: Any, lengths: Any) -> list[Any]:
    if lengths is None:
        return list(sequence)[::-1]

    def reverse(*column: Any) -> list[Tensor]:
        return joining.unstack(rearranging.reverse_sequence(joining.stack(column), lengths, 0, 1))

    columns = map(reverse, *map(nest.flatten, sequence))
    return [nest.pack_sequence_as(sequence[0], row) for row in zip(*columns, strict=True)]


def static_bidirectional_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any, Any]:
    """The two directions' outputs side by side, and the last state of each."""
    _check_inputs(inputs)
    with variable_scope(scope or "bidirectional_rnn"):
        lengths = steps.lengths_of(sequence_length)
        forward, state_fw = static_rnn(cell_fw, inputs, initial_state_fw, dtype, lengths, "fw")
        turned = backwards(inputs, lengths)
        turned, state_bw = static_rnn(cell_bw, turned, initial_state_bw, dtype, lengths, "bw")
    backward = backwards(turned, lengths)
    outputs = nest.map_structure(lambda *pair: joining.concat(pair, -1), forward, backward)
    return outputs, state_fw, state_bw
