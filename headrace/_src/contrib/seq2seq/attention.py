"""Attention mechanisms: from a query, a weight for each step of a memory.

Programs subclass these and use their private attributes, so those have TensorFlow's names.
"""

from __future__ import annotations

import math
from typing import Any

from headrace._src.core import dtypes, nest
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph import scopes
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library import initializers
from headrace._src.library.shared_variables import get_variable
from headrace._src.ops import assertions, casts, filling, logic, reductions, softmax, sources, unary
from headrace._src.ops.shaping import size_of
from headrace._src.tf1.layers.core import ONES, ZEROS, Dense
from headrace._src.tf1.rnn.base import width_of, zero_state_tensors


class AttentionMechanism:
    """What an `AttentionWrapper` calls with a query and a state, for alignments and a state."""

    @property
    def alignments_size(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define alignments_size.")

    @property
    def state_size(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define state_size.")


def _mask(like: Tensor, lengths: Any, mask: Any) -> Any:
    if lengths is not None and mask is not None:
        raise ValueError("Give memory_sequence_length or memory_mask, but not both.")
    return mask if lengths is None else filling.sequence_mask(lengths, size_of(like, 1))


def prepare_memory(
    memory: Any,
    memory_sequence_length: Any = None,
    memory_mask: Any = None,
    check_inner_dims_defined: bool = True,
) -> Any:
    """The memory, with zeros past each row's length."""

    def masked(x: Tensor) -> Tensor:
        if check_inner_dims_defined and not x.shape[2:].is_fully_defined():
            raise ValueError(f"A memory's shape must be known past its second axis: got {x.shape}.")
        mask = _mask(x, memory_sequence_length, memory_mask)
        if mask is None:
            return x
        return x * casts.cast(mask, x.dtype)[(..., *[None] * (len(x.shape) - 2))]

    return nest.map_structure(masked, nest.map_structure(convert, memory))


def masked_score(
    score: Tensor,
    memory_sequence_length: Any = None,
    memory_mask: Any = None,
    score_mask_value: Any = None,
) -> Tensor:
    """The scores, with `score_mask_value` past each row's length."""
    mask = _mask(score, memory_sequence_length, memory_mask)
    if mask is None:
        return score
    value = -math.inf if score_mask_value is None else score_mask_value
    return logic.where(mask, score, convert(value, hint=score.dtype))


class BaseAttentionMechanism(AttentionMechanism):
    """Keeps the masked memory as `values`, and what `memory_layer` makes of it as `keys`."""

    def __init__(
        self,
        query_layer: Any,
        memory: Any,
        probability_fn: Any,
        memory_sequence_length: Any = None,
        memory_layer: Any = None,
        check_inner_dims_defined: bool = True,
        score_mask_value: Any = None,
        custom_key_value_fn: Any = None,
        name: str | None = None,
    ) -> None:
        if not callable(probability_fn):
            raise TypeError(f"probability_fn must be callable, but is {probability_fn!r}.")
        self._query_layer, self._memory_layer, self._name = query_layer, memory_layer, name
        with op_scope(name, "BaseAttentionMechanismInit", nest.flatten(memory)):
            lengths = None if memory_sequence_length is None else _positive(memory_sequence_length)
            self._values = prepare_memory(memory, lengths, None, check_inner_dims_defined)
            self._keys = memory_layer(self._values) if memory_layer else self._values
            if custom_key_value_fn is not None:
                self._keys, self._values = custom_key_value_fn(self._keys, self._values)
            self._batch_size, self._alignments_size = size_of(self._keys, 0), size_of(self._keys, 1)
        self.dtype = self._keys.dtype
        self._probability_fn = lambda score, previous: probability_fn(
            masked_score(score, lengths, None, score_mask_value), previous
        )

    @property
    def memory_layer(self) -> Any:
        return self._memory_layer

    @property
    def query_layer(self) -> Any:
        return self._query_layer

    @property
    def values(self) -> Any:
        return self._values

    @property
    def keys(self) -> Any:
        return self._keys

    @property
    def batch_size(self) -> Any:
        return self._batch_size

    @property
    def alignments_size(self) -> Any:
        return self._alignments_size

    @property
    def state_size(self) -> Any:
        return self._alignments_size

    def initial_alignments(self, batch_size: Any, dtype: Any) -> Tensor:
        return zero_state_tensors(self._alignments_size, batch_size, dtype)

    def initial_state(self, batch_size: Any, dtype: Any) -> Tensor:
        return self.initial_alignments(batch_size, dtype)


def _positive(lengths: Any) -> Tensor:
    lengths = convert(lengths)
    problem = "All values in memory_sequence_length must be greater than zero:"
    check = assertions.require(reductions.reduce_all(lengths > 0), [problem, lengths])
    with scopes.control_dependencies([check]):
        return sources.identity(lengths)


def projection(num_units: int, name: str, dtype: Any) -> Dense:
    return Dense(num_units, use_bias=False, name=name, dtype=dtype or dtypes.float32)


def luong_score(query: Tensor, keys: Tensor, scale: Any) -> Tensor:
    """Each key's product with the query. `scale` is a factor, or True for a variable one."""
    if width_of(query.shape) != width_of(keys.shape):
        raise ValueError(
            f"The query has shape {query.shape}, but the keys {keys.shape}. "
            "The mechanism's num_units must be the size of the cell's output."
        )
    score = reductions.reduce_sum(query[:, None] * keys, 2)
    if scale is True:
        scale = get_variable("attention_g", [], query.dtype, ONES)
    return score if scale is None or scale is False else scale * score


def bahdanau_score(
    processed_query: Tensor,
    keys: Tensor,
    attention_v: Any,
    attention_g: Any = None,
    attention_b: Any = None,
) -> Tensor:
    """`v · tanh(key + query)`. With `g` and `b`, `v` has length `g` and the sum has the bias `b`.

    As before TensorFlow 1.13, a bool in place of `v` makes the variables, and says if all three.
    """
    if isinstance(attention_v, bool):
        return bahdanau_score(processed_query, keys, *_bahdanau_variables(keys, attention_v))
    both = keys + processed_query[:, None]
    if attention_g is not None and attention_b is not None:
        length = unary.sqrt(reductions.reduce_sum(unary.square(attention_v)))
        attention_v, both = attention_g * attention_v / length, both + attention_b
    return reductions.reduce_sum(attention_v * unary.tanh(both), 2)


def _bahdanau_variables(keys: Tensor, normalize: bool) -> list[Any]:
    units, dtype = width_of(keys.shape), keys.dtype
    found = [get_variable("attention_v", [units], dtype)]
    if normalize:
        found.append(get_variable("attention_g", [], dtype, initializers.Constant(units**-0.5)))
        found.append(get_variable("attention_b", [units], dtype, ZEROS))
    return found


def _ignoring_the_past(probability_fn: Any) -> Any:
    return lambda score, previous: (probability_fn or softmax.softmax)(score)


class LuongAttention(BaseAttentionMechanism):
    """Multiplicative attention (Luong and others, 2015)."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        scale: bool = False,
        probability_fn: Any = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "LuongAttention",
    ) -> None:
        given = None, memory, _ignoring_the_past(probability_fn), memory_sequence_length
        layer = projection(num_units, "memory_layer", dtype)
        super().__init__(*given, layer, True, score_mask_value, custom_key_value_fn, name)
        self._num_units, self._scale = num_units, scale

    def __call__(self, query: Any, state: Any) -> tuple[Tensor, Tensor]:
        with variable_scope(None, "luong_attention", [query]):
            score = luong_score(query, self._keys, bool(self._scale))
        alignments = self._probability_fn(score, state)
        return alignments, alignments


class BahdanauAttention(BaseAttentionMechanism):
    """Additive attention (Bahdanau and others, 2015)."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        normalize: bool = False,
        probability_fn: Any = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "BahdanauAttention",
    ) -> None:
        query, layer = (projection(num_units, f"{x}_layer", dtype) for x in ("query", "memory"))
        given = query, memory, _ignoring_the_past(probability_fn), memory_sequence_length
        super().__init__(*given, layer, True, score_mask_value, custom_key_value_fn, name)
        self._num_units, self._normalize = num_units, normalize

    def __call__(self, query: Any, state: Any) -> tuple[Tensor, Tensor]:
        with variable_scope(None, "bahdanau_attention", [query]):
            query = self.query_layer(query) if self.query_layer else query
            score = bahdanau_score(query, self._keys, bool(self._normalize))
        alignments = self._probability_fn(score, state)
        return alignments, alignments


def hardmax(logits: Any, name: str | None = None) -> Tensor:
    """1 at the first of the largest along the last axis, and 0 elsewhere."""
    with op_scope(name, "Hardmax", logits):
        logits = convert(logits)
        return filling.one_hot(
            reductions.argmax(logits, -1), size_of(logits, -1), dtype=logits.dtype
        )
