"""Stacks of bidirectional layers, each of which sees both directions of the one below."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.frontend.variable_scope import get_variable_scope, variable_scope
from headrace._src.ops import joining
from headrace._src.tf1.rnn import looped, unrolled

Stacked = tuple[Any, tuple[Any, ...], tuple[Any, ...]]
"""The top layer's outputs, and each layer's last state in either direction."""


def _stacked(
    layer: Callable[..., Any], inputs: Any, cells: Sequence[Any], states: Sequence[Any], scope: Any
) -> Stacked:
    if not all(isinstance(each, (list, tuple)) and each for each in cells):
        raise ValueError("cells_fw and cells_bw must be lists of cells, with one for each layer.")
    columns = [*cells, *([None] * len(cells[0]) if each is None else each for each in states)]
    if len(counts := {len(column) for column in columns}) > 1:
        raise ValueError(f"The lists of cells and of states have {sorted(counts)} items.")
    forward, backward = [], []
    with variable_scope(scope or "stack_bidirectional_rnn"):
        for number, row in enumerate(zip(*columns, strict=True)):
            with variable_scope(f"cell_{number}"):
                inputs, state_fw, state_bw = layer(inputs, *row)
            forward.append(state_fw)
            backward.append(state_bw)
    return inputs, tuple(forward), tuple(backward)


def stack_bidirectional_rnn(
    cells_fw: Any,
    cells_bw: Any,
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> Stacked:
    """Layers of `static_bidirectional_rnn`."""

    def layer(x: Any, fw: Any, bw: Any, state_fw: Any, state_bw: Any) -> Any:
        given = fw, bw, x, state_fw, state_bw, dtype, sequence_length
        return unrolled.static_bidirectional_rnn(*given, get_variable_scope())

    states = initial_states_fw, initial_states_bw
    return _stacked(layer, inputs, (cells_fw, cells_bw), states, scope)


def stack_bidirectional_dynamic_rnn(
    cells_fw: Any,
    cells_bw: Any,
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Any = None,
    swap_memory: bool = False,
) -> Stacked:
    """Layers of `bidirectional_dynamic_rnn`."""

    def layer(x: Any, fw: Any, bw: Any, state_fw: Any, state_bw: Any) -> Any:
        outputs, states = looped.bidirectional_dynamic_rnn(
            fw, bw, x, sequence_length, state_fw, state_bw, dtype, time_major=time_major
        )
        return joining.concat(outputs, 2), *states

    states = initial_states_fw, initial_states_bw
    return _stacked(layer, inputs, (cells_fw, cells_bw), states, scope)
