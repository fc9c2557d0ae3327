"""Decoders that run a cell over a list of inputs, or over their own outputs."""

from __future__ import annotations

from typing import Any

from headrace._src.contrib.rnn.wrappers import additive_reading, keys_of
from headrace._src.core import nest
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.library.embedding import embedding_lookup_v1
from headrace._src.library.shared_variables import get_variable
from headrace._src.ops import activations, reductions, sources
from headrace._src.ops.shaping import size_of
from headrace._src.tf1.rnn.base import width_of, zero_state_tensors
from headrace._src.tf1.rnn.cells import linear

Decoded = tuple[list[Any], Any]
"""Each step's output, and the last state."""


def feeding_back(
    embedding: Any, output_projection: Any = None, update_embedding: bool = True
) -> Any:
    """A `loop_function` that gives the embedding of the likeliest symbol."""

    def loop_function(prev: Tensor, _: int) -> Tensor:
        logits = (
            prev if output_projection is None else activations.xw_plus_b(prev, *output_projection)
        )
        inputs = embedding_lookup_v1(embedding, reductions.argmax(logits, 1))
        return inputs if update_embedding else sources.stop_gradient(inputs)

    return loop_function


def _next_input(given: Any, outputs: list[Any], loop_function: Any) -> Any:
    if loop_function is None or not outputs:
        return given
    with variable_scope("loop_function", reuse=True):
        return loop_function(outputs[-1], len(outputs))


def rnn_decoder(
    decoder_inputs: Any, initial_state: Any, cell: Any, loop_function: Any = None, scope: Any = None
) -> Decoded:
    """With `loop_function(output, step)`, each input but the first comes from the last output."""
    outputs: list[Any] = []
    with variable_scope(scope or "rnn_decoder") as own:
        state = initial_state
        for given in decoder_inputs:
            output, state = cell(_next_input(given, outputs, loop_function), state)
            outputs.append(output)
            own.reuse_variables()
    return outputs, state


def check_projection(output_projection: Any, num_symbols: int) -> None:
    if output_projection is not None:
        kernel, bias = map(convert, output_projection)
        kernel.shape.assert_is_compatible_with([None, num_symbols])
        bias.shape.assert_is_compatible_with([num_symbols])


def _embedded(
    ids: Any, shape: list[int], projection: Any, feeds_back: bool, updates: bool
) -> tuple[list[Tensor], Any]:
    """The embedded inputs, and the loop function."""
    check_projection(projection, shape[0])
    table = get_variable("embedding", shape)
    inputs = [embedding_lookup_v1(table, each) for each in ids]
    return inputs, feeding_back(table, projection, updates) if feeds_back else None


def embedding_rnn_decoder(
    decoder_inputs: Any,
    initial_state: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    scope: Any = None,
) -> Decoded:
    """`rnn_decoder` on ids. With `feed_previous`, it is fed its own likeliest symbols."""
    options = output_projection, feed_previous, update_embedding_for_previous
    with variable_scope(scope or "embedding_rnn_decoder"):
        inputs, loop = _embedded(decoder_inputs, [num_symbols, embedding_size], *options)
        return rnn_decoder(inputs, initial_state, cell, loop)


class _Head:
    """One way of reading a memory."""

    def __init__(self, number: int, memory: Tensor) -> None:
        self._number, self._memory, self._size = number, memory, width_of(memory.shape)
        self._keys = keys_of(
            memory, get_variable(f"AttnW_{number}", [1, 1, self._size, self._size])
        )
        self._direction = get_variable(f"AttnV_{number}", [self._size])

    def read(self, state: Any) -> Tensor:
        with variable_scope(f"Attention_{self._number}"):
            query = linear(nest.flatten(state), self._size, True)
            return additive_reading(self._memory, self._keys, query, self._direction)


def attention_decoder(
    decoder_inputs: Any,
    initial_state: Any,
    attention_states: Any,
    cell: Any,
    output_size: int | None = None,
    num_heads: int = 1,
    loop_function: Any = None,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    """`rnn_decoder`, with what it reads in `attention_states` mixed into inputs and outputs."""
    if not decoder_inputs or num_heads < 1:
        raise ValueError("An attention decoder needs at least one input and one head.")
    outputs: list[Any] = []
    with variable_scope(scope or "attention_decoder", dtype=dtype) as own:
        memory, state = convert(attention_states), initial_state
        heads = [_Head(number, memory) for number in range(num_heads)]
        if initial_state_attention:
            read = [head.read(state) for head in heads]
        else:
            sizes = [width_of(memory.shape)] * num_heads
            read = zero_state_tensors(sizes, size_of(convert(decoder_inputs[0]), 0), memory.dtype)
        for given in decoder_inputs:
            x = _next_input(given, outputs, loop_function)
            output, state = cell(linear([x, *read], width_of(x.shape), True), state)
            with variable_scope(
                own, reuse=bool(initial_state_attention), auxiliary_name_scope=False
            ):
                read = [head.read(state) for head in heads]
            with variable_scope("AttnOutputProjection"):
                outputs.append(linear([output, *read], output_size or cell.output_size, True))
            own.reuse_variables()
    return outputs, state


def embedding_attention_decoder(
    decoder_inputs: Any,
    initial_state: Any,
    attention_states: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_size: int | None = None,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    """`attention_decoder` on ids. With `feed_previous`, it is fed its own likeliest symbols."""
    options = output_projection, feed_previous, update_embedding_for_previous
    with variable_scope(scope or "embedding_attention_decoder", dtype=dtype):
        inputs, loop = _embedded(decoder_inputs, [num_symbols, embedding_size], *options)
        given = inputs, initial_state, attention_states, cell, output_size, num_heads, loop
        return attention_decoder(*given, initial_state_attention=initial_state_attention)
