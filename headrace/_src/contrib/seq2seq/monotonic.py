"""Attention that only moves forward through the memory (Raffel and others, 2017)."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from headrace._src.contrib.seq2seq import attention
from headrace._src.frontend import mapping
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph.building import convert, is_tensor
from headrace._src.graph.tensor import Tensor
from headrace._src.library import initializers
from headrace._src.library.clipping import clip_by_value
from headrace._src.library.shared_variables import get_variable
from headrace._src.ops import casts, filling, joining, random, scans, shaping, unary


def safe_cumprod(x: Any, *args: Any, **kwargs: Any) -> Tensor:
    """`cumprod` of numbers up to 1, by way of logarithms, so that zeros have gradients."""
    x = convert(x)
    logs = unary.log(clip_by_value(x, np.finfo(x.dtype.numpy).tiny, 1))
    return unary.exp(scans.cumsum(logs, *args, **kwargs))


def _recursive(p: Tensor, previous: Tensor) -> Tensor:
    passed = joining.concat([filling.ones_like(p[:, :1]), 1 - p[:, :-1]], 1)
    columns = shaping.transpose(passed), shaping.transpose(previous)
    reached = mapping.scan(lambda x, y: x * y[0] + y[1], columns, filling.zeros_like(columns[0][0]))
    return p * shaping.transpose(reached)


def _parallel(p: Tensor, previous: Tensor) -> Tensor:
    passed = safe_cumprod(1 - p, 1, exclusive=True)
    return p * passed * scans.cumsum(previous / clip_by_value(passed, 1e-10, 1), 1)


def _hard(p: Tensor, previous: Tensor) -> Tensor:
    p *= scans.cumsum(previous, 1)
    return p * scans.cumprod(1 - p, 1, exclusive=True)


_MODES = {"recursive": _recursive, "parallel": _parallel, "hard": _hard}


def monotonic_attention(p_choose_i: Any, previous_attention: Any, mode: str) -> Tensor:
    """The chance of stopping at each step, from that of choosing it once it is reached."""
    if mode not in _MODES:
        raise ValueError(f"mode must be one of {list(_MODES)}, but is {mode!r}.")
    return _MODES[mode](convert(p_choose_i), convert(previous_attention))


def probabilities(
    score: Tensor, previous_alignments: Any, sigmoid_noise: Any, mode: str, seed: int | None = None
) -> Tensor:
    """`monotonic_attention`, from scores to which noise of that deviation is added."""
    if is_tensor(sigmoid_noise) or sigmoid_noise > 0:
        score += sigmoid_noise * random.normal(shaping.shape(score), dtype=score.dtype, seed=seed)
    chosen = casts.cast(score > 0, score.dtype) if mode == "hard" else unary.sigmoid(score)
    return monotonic_attention(chosen, previous_alignments, mode)


class BaseMonotonicAttentionMechanism(attention.BaseAttentionMechanism):
    """A mechanism whose attention starts at the memory's first step."""

    _score_bias_init: float

    def initial_alignments(self, batch_size: Any, dtype: Any) -> Tensor:
        zeros = super().initial_alignments(batch_size, dtype)
        return zeros + filling.one_hot(0, self._alignments_size, dtype=dtype)

    def _aligned(self, score: Tensor, state: Any) -> tuple[Tensor, Tensor]:
        start = initializers.Constant(self._score_bias_init)
        score += get_variable("attention_score_bias", [], score.dtype, start)
        alignments = self._probability_fn(score, state)
        return alignments, alignments


class BahdanauMonotonicAttention(BaseMonotonicAttentionMechanism):
    """Monotonic attention with additive scores."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        normalize: bool = False,
        score_mask_value: Any = None,
        sigmoid_noise: Any = 0.0,
        sigmoid_noise_seed: int | None = None,
        score_bias_init: float = 0.0,
        mode: str = "parallel",
        dtype: Any = None,
        name: str = "BahdanauMonotonicAttention",
    ) -> None:
        rule = partial(
            probabilities, sigmoid_noise=sigmoid_noise, mode=mode, seed=sigmoid_noise_seed
        )
        query = attention.projection(num_units, "query_layer", dtype)
        layer = attention.projection(num_units, "memory_layer", dtype)
        given = query, memory, rule, memory_sequence_length, layer
        super().__init__(*given, score_mask_value=score_mask_value, name=name)
        self._num_units, self._normalize = num_units, normalize
        self._score_bias_init = score_bias_init

    def __call__(self, query: Any, state: Any) -> tuple[Tensor, Tensor]:
        with variable_scope(None, "bahdanau_monotonic_attention", [query]):
            query = self.query_layer(query)
            score = attention.bahdanau_score(query, self._keys, bool(self._normalize))
            return self._aligned(score, state)


class LuongMonotonicAttention(BaseMonotonicAttentionMechanism):
    """Monotonic attention with multiplicative scores."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        scale: bool = False,
        score_mask_value: Any = None,
        sigmoid_noise: Any = 0.0,
        sigmoid_noise_seed: int | None = None,
        score_bias_init: float = 0.0,
        mode: str = "parallel",
        dtype: Any = None,
        name: str = "LuongMonotonicAttention",
    ) -> None:
        rule = partial(
            probabilities, sigmoid_noise=sigmoid_noise, mode=mode, seed=sigmoid_noise_seed
        )
        layer = attention.projection(num_units, "memory_layer", dtype)
        given = None, memory, rule, memory_sequence_length, layer
        super().__init__(*given, score_mask_value=score_mask_value, name=name)
        self._num_units, self._scale, self._score_bias_init = num_units, scale, score_bias_init

    def __call__(self, query: Any, state: Any) -> tuple[Tensor, Tensor]:
        with variable_scope(None, "luong_monotonic_attention", [query]):
            return self._aligned(attention.luong_score(query, self._keys, bool(self._scale)), state)
