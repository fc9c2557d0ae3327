"""An encoder and a decoder together. `feed_previous` may be a bool or a tensor."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._src.contrib.legacy_seq2seq import decoders
from headrace._src.contrib.legacy_seq2seq.decoders import Decoded
from headrace._src.contrib.rnn.wrappers import EmbeddingWrapper, OutputProjectionWrapper
from headrace._src.core import dtypes
from headrace._src.frontend import control_flow
from headrace._src.frontend.variable_scope import get_variable_scope, variable_scope
from headrace._src.graph.building import is_tensor
from headrace._src.library.embedding import embedding_lookup_v1
from headrace._src.library.shared_variables import get_variable
from headrace._src.ops import joining
from headrace._src.tf1.layers.base import Layer
from headrace._src.tf1.layers.contents import Record
from headrace._src.tf1.rnn.unrolled import static_rnn


def _twin(cell: Any) -> Any:
    """A cell like this one, whose variables are in the scope that it is first called in.

    From the second bucket on, the cell has already decoded, and a plain copy would share with it.
    """
    copies: dict[int, Any] = {}
    twin = copy.deepcopy(cell, copies)
    for layer in copies.values():
        if isinstance(layer, Layer) and "_scope" in vars(layer):
            vars(layer).update(built=False, _scope=None, _made={}, _own_record=Record())
    return twin


def basic_rnn_seq2seq(
    encoder_inputs: Any,
    decoder_inputs: Any,
    cell: Any,
    dtype: Any = dtypes.float32,
    scope: Any = None,
) -> Decoded:
    """A copy of the cell encodes, and the cell decodes from its last state."""
    with variable_scope(scope or "basic_rnn_seq2seq"):
        _, state = static_rnn(_twin(cell), encoder_inputs, dtype=dtype)
        return decoders.rnn_decoder(decoder_inputs, state, cell)


def tied_rnn_seq2seq(
    encoder_inputs: Any,
    decoder_inputs: Any,
    cell: Any,
    loop_function: Any = None,
    dtype: Any = dtypes.float32,
    scope: Any = None,
) -> Decoded:
    """One cell, with the same variables, both encodes and decodes."""
    scope = scope or "tied_rnn_seq2seq"
    with variable_scope("combined_tied_rnn_seq2seq") as own:
        _, state = static_rnn(cell, encoder_inputs, dtype=dtype, scope=scope)
        own.reuse_variables()
        return decoders.rnn_decoder(decoder_inputs, state, cell, loop_function, scope)


def _either_way(feed_previous: Any, decode: Callable[..., Decoded]) -> Decoded:
    """`decode(feed_previous=...)`. For a tensor, both forms are built on the same variables."""
    if not is_tensor(feed_previous):
        return decode(feed_previous=bool(feed_previous))

    def branch(feeds_back: bool) -> Decoded:
        with variable_scope(get_variable_scope(), reuse=not feeds_back):
            return decode(feed_previous=feeds_back, update_embedding_for_previous=False)

    return control_flow.cond(feed_previous, partial(branch, True), partial(branch, False))


def _encoded(inputs: Any, cell: Any, num_symbols: int, embedding_size: int) -> Decoded:
    cell = EmbeddingWrapper(cell, num_symbols, embedding_size)
    return static_rnn(cell, inputs, dtype=get_variable_scope().dtype)


def _projecting(cell: Any, num_symbols: int, output_projection: Any) -> Any:
    return OutputProjectionWrapper(cell, num_symbols) if output_projection is None else cell


def embedding_rnn_seq2seq(
    encoder_inputs: Any,
    decoder_inputs: Any,
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> Decoded:
    """`basic_rnn_seq2seq` on ids. Without `output_projection`, the outputs are logits."""
    with variable_scope(scope or "embedding_rnn_seq2seq", dtype=dtype):
        _, state = _encoded(encoder_inputs, _twin(cell), num_encoder_symbols, embedding_size)
        cell = _projecting(cell, num_decoder_symbols, output_projection)
        given = decoder_inputs, state, cell, num_decoder_symbols, embedding_size, output_projection
        return _either_way(feed_previous, partial(decoders.embedding_rnn_decoder, *given))


def embedding_tied_rnn_seq2seq(
    encoder_inputs: Any,
    decoder_inputs: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_decoder_symbols: int | None = None,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> Decoded:
    """`tied_rnn_seq2seq` on ids, with one embedding for both sides."""

    def decode(feed_previous: bool, update_embedding_for_previous: bool = True) -> Decoded:
        loop = decoders.feeding_back(table, output_projection, update_embedding_for_previous)
        return tied_rnn_seq2seq(source, target, cell, loop if feed_previous else None, own.dtype)

    with variable_scope(scope or "embedding_tied_rnn_seq2seq", dtype=dtype) as own:
        decoders.check_projection(output_projection, num_symbols)
        table = get_variable("embedding", [num_symbols, embedding_size])
        source = [embedding_lookup_v1(table, ids) for ids in encoder_inputs]
        target = [embedding_lookup_v1(table, ids) for ids in decoder_inputs]
        cell = _projecting(cell, num_decoder_symbols or num_symbols, output_projection)
        return _either_way(feed_previous, decode)


def embedding_attention_seq2seq(
    encoder_inputs: Any,
    decoder_inputs: Any,
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    """`embedding_rnn_seq2seq`, whose decoder attends to the encoder's outputs."""
    with variable_scope(scope or "embedding_attention_seq2seq", dtype=dtype):
        outputs, state = _encoded(encoder_inputs, _twin(cell), num_encoder_symbols, embedding_size)
        decode = partial(
            decoders.embedding_attention_decoder,
            decoder_inputs,
            state,
            joining.stack(outputs, 1),
            _projecting(cell, num_decoder_symbols, output_projection),
            num_decoder_symbols,
            embedding_size,
            num_heads,
            output_projection=output_projection,
            initial_state_attention=initial_state_attention,
        )
        return _either_way(feed_previous, decode)


def one2many_rnn_seq2seq(
    encoder_inputs: Any,
    decoder_inputs_dict: Any,
    enc_cell: Any,
    dec_cells_dict: Any,
    num_encoder_symbols: int,
    num_decoder_symbols_dict: Any,
    embedding_size: int,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """One encoder and a decoder for each key: the dicts of their outputs and their states."""
    if set(dec_cells_dict) != set(decoder_inputs_dict):
        raise ValueError("dec_cells_dict and decoder_inputs_dict must have the same keys.")
    outputs, states = {}, {}
    with variable_scope(scope or "one2many_rnn_seq2seq", dtype=dtype):
        _, state = _encoded(encoder_inputs, enc_cell, num_encoder_symbols, embedding_size)
        for key, inputs in decoder_inputs_dict.items():
            count = num_decoder_symbols_dict[key]
            with variable_scope(f"one2many_decoder_{key}"):
                cell = OutputProjectionWrapper(dec_cells_dict[key], count)
                given = inputs, state, cell, count, embedding_size
                decode = partial(decoders.embedding_rnn_decoder, *given)
                outputs[key], states[key] = _either_way(feed_previous, decode)
    return outputs, states
