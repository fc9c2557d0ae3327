"""Linear-chain conditional random fields. `transition_params[i, j]` scores tag j after tag i."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.library.shared_variables import get_variable
from headrace._src.ops import binary, filling, gathering, joining, logic, reductions, shaping
from headrace._src.ops.casts import cast
from headrace._src.ops.shaping import size_of
from headrace._src.tf1.rnn import looped
from headrace._src.tf1.rnn.base import RNNCell, Step, width_of


class CrfForwardRnnCell(RNNCell):
    """Its state is the log of the total score of the paths that end in each tag."""

    def __init__(self, transition_params: Any) -> None:
        super().__init__()
        self._transition_params = convert(transition_params)

    @property
    def state_size(self) -> Any:
        return size_of(self._transition_params, 0)

    output_size = state_size

    def _paths(self, state: Tensor) -> Tensor:
        return state[:, :, None] + self._transition_params

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Step:
        totals = inputs + reductions.reduce_logsumexp(self._paths(state), 1)
        return totals, totals


class CrfDecodeForwardRnnCell(CrfForwardRnnCell):
    """Its state is the best score of a path to each tag, and its output that path's last tag."""

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Step:
        paths = self._paths(state)
        return reductions.argmax(paths, 1, dtypes.int32), inputs + reductions.reduce_max(paths, 1)


class CrfDecodeBackwardRnnCell(RNNCell):
    """Follows the forward cell's outputs back from a column of tags."""

    state_size = output_size = 1

    def __init__(self, num_tags: int) -> None:
        super().__init__()

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Step:
        tags = gathering.gather(inputs, state, batch_dims=1)
        return tags, tags


def _picked(scores: Any, tags: Tensor) -> Tensor:
    """The score of each step's tag."""
    return gathering.gather(scores, tags[:, :, None], batch_dims=2)[:, :, 0]


def _total(scores: Tensor, lengths: Any) -> Tensor:
    is_live = filling.sequence_mask(lengths, size_of(scores, 1))
    return reductions.reduce_sum(logic.where(is_live, scores, filling.zeros_like(scores)), 1)


def crf_unary_score(tag_indices: Any, sequence_lengths: Any, inputs: Any) -> Tensor:
    """The sum of the inputs' scores for each sequence's tags."""
    return _total(_picked(inputs, convert(tag_indices)), sequence_lengths)


def crf_binary_score(tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    """The sum of the scores of each sequence's transitions."""
    tags, table = cast(tag_indices, dtypes.int32), convert(transition_params)
    moves = tags[:, :-1] * size_of(table, 0) + tags[:, 1:]
    scores = gathering.gather(shaping.reshape(table, [-1]), moves)
    return _total(scores, convert(sequence_lengths) - 1)


def crf_sequence_score(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any
) -> Tensor:
    """The score of each sequence of tags."""
    own = crf_unary_score(tag_indices, sequence_lengths, inputs)
    return own + crf_binary_score(tag_indices, sequence_lengths, transition_params)


def _forward(cell: RNNCell, inputs: Tensor, lengths: Tensor, dtype: Any) -> Step:
    """Runs from the second step on. A spare last step makes sure that there is one."""
    rest = joining.concat([inputs[:, 1:], filling.zeros_like(inputs[:, :1])], 1)
    rest.set_shape(inputs.shape)
    counts = binary.minimum(lengths, size_of(inputs, 1)) - 1
    return looped.dynamic_rnn(cell, rest, counts, inputs[:, 0], dtype)


def crf_log_norm(inputs: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    """The log of the sum of the exponentiated scores of all sequences of tags."""
    inputs, lengths = convert(inputs), cast(sequence_lengths, dtypes.int32)
    _, totals = _forward(CrfForwardRnnCell(transition_params), inputs, lengths, inputs.dtype)
    norms = reductions.reduce_logsumexp(totals, 1)
    return logic.where(lengths > 0, norms, filling.zeros_like(norms))


def crf_multitag_sequence_score(
    inputs: Any, tag_bitmap: Any, sequence_lengths: Any, transition_params: Any
) -> Tensor:
    """`crf_log_norm`, over only the tags that `tag_bitmap` allows at each step."""
    allowed = logic.where(tag_bitmap, convert(inputs), -math.inf)
    return crf_log_norm(allowed, sequence_lengths, transition_params)


def crf_log_likelihood(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any = None
) -> tuple[Tensor, Any]:
    """Each sequence's log-likelihood, and the transitions: by default, a new variable."""
    inputs = convert(inputs)
    if transition_params is None:
        transition_params = get_variable("transitions", [width_of(inputs.shape)] * 2)
    scores = crf_sequence_score(inputs, tag_indices, sequence_lengths, transition_params)
    return scores - crf_log_norm(inputs, sequence_lengths, transition_params), transition_params


def crf_decode(
    potentials: Any, transition_params: Any, sequence_length: Any
) -> tuple[Tensor, Tensor]:
    """The best tags, which are zeros past a sequence's end, and their scores."""
    potentials, lengths = convert(potentials), cast(sequence_length, dtypes.int32)
    cell = CrfDecodeForwardRnnCell(transition_params)
    pointers, scores = _forward(cell, potentials, lengths, dtypes.int32)
    moves = binary.maximum(lengths - 1, 0)
    last = reductions.argmax(scores, 1, dtypes.int32)[:, None]
    pointers = looped.backwards(pointers, moves, time_major=False)
    earlier, _ = looped.dynamic_rnn(
        CrfDecodeBackwardRnnCell(cell.state_size), pointers, moves, last
    )
    tags = looped.backwards(joining.concat([last, earlier[:, :-1, 0]], 1), lengths, False)
    return tags, reductions.reduce_max(scores, 1)


def viterbi_decode(score: Any, transition_params: Any) -> tuple[list[Any], Any]:
    """The best tags for one sequence, and their score. It works on arrays, outside any graph."""
    best, pointers = np.asarray(score[0]), []
    for row in score[1:]:
        paths = best[:, None] + transition_params
        pointers.append(paths.argmax(0))
        best = row + paths.max(0)
    tags = [best.argmax()]
    for row in reversed(pointers):
        tags.append(row[tags[-1]])
    return tags[::-1], best.max()
