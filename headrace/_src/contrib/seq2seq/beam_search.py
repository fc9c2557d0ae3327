"""Beam search. Between steps, a tensor's first two axes are the batch's and the beam's."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from headrace._src.contrib.seq2seq import feeding
from headrace._src.contrib.seq2seq.attention_wrapper import AttentionWrapperState
from headrace._src.contrib.seq2seq.decoding import CellDecoder
from headrace._src.core import dtypes, nest
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.frontend import mapping
from headrace._src.frontend.logs import get_logger
from headrace._src.frontend.tensor_array import TensorArray
from headrace._src.graph.building import convert, is_tensor, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    binary,
    filling,
    gathering,
    joining,
    logic,
    reductions,
    scans,
    shaping,
    softmax,
    sorting,
    unary,
)
from headrace._src.ops.casts import cast
from headrace._src.ops.shaping import size_of
from headrace._src.tf1.rnn import steps


class BeamSearchDecoderState(NamedTuple):
    cell_state: Any
    log_probs: Any
    finished: Any
    lengths: Any
    accumulated_attention_probs: Any


class BeamSearchDecoderOutput(NamedTuple):
    scores: Any
    predicted_ids: Any
    parent_ids: Any


class FinalBeamSearchDecoderOutput(NamedTuple):
    """Each beam's whole sequence, best first, and what each step chose."""

    predicted_ids: Any
    beam_search_decoder_output: Any


def _regrouped(x: Any, old: int, *new: Any) -> Any:
    """`x` with new axes for its first `old`. A scalar or a TensorArray stays as it is."""
    if isinstance(x, TensorArray):
        return x
    x = convert(x)
    if x.spec.rank is None:
        raise ValueError(f"A beam search needs to know the rank of {x.name}.")
    rest = [size_of(x, axis) for axis in range(old, x.spec.rank)]
    return shaping.reshape(x, [*new, *rest]) if x.spec.rank else x


def tile_batch(t: Any, multiplier: Any, name: str | None = None) -> Any:
    """Each tensor of a nest, with each of its rows `multiplier` times in succession."""

    def tiled(x: Any) -> Tensor:
        x = convert(x)
        if not x.spec.rank:
            raise ValueError(f"tile_batch needs a known rank of at least 1, but got {x.shape}.")
        copies = joining.tile(x[:, None], [1, multiplier, *[1] * (x.spec.rank - 1)])
        return _regrouped(copies, 2, size_of(x, 0) * multiplier)

    with op_scope(name, "tile_batch", nest.flatten(t)):
        return nest.map_structure(tiled, t)


def _of_beams(x: Any, beams: Tensor) -> Any:
    """For each new beam, the part of `x` that belongs to the old one that `beams` names."""
    if isinstance(x, TensorArray) or x.spec.rank == 0:
        return x
    return gathering.gather(x, beams, batch_dims=len(beams.shape) - 1)


def _within(lengths: Any, like: Tensor) -> Tensor:
    """Which steps come before the lengths, which have a batch's axis and a beam's."""
    return filling.range(size_of(like, 0))[:, None, None] < cast(lengths, dtypes.int32)


def _ancestors(parent_ids: Tensor, is_live: Tensor) -> Tensor:
    """At each step, the beam that each final beam goes through."""
    own = filling.zeros_like(parent_ids) + filling.range(size_of(parent_ids, 2))
    parents = joining.concat([logic.where(is_live, parent_ids, own), own[:1]], 0)[1:]
    start = reductions.reduce_sum(own[:1], 0)
    return mapping.scan(lambda beams, row: _of_beams(row, beams), parents, start, reverse=True)


def gather_tree(
    step_ids: Any, parent_ids: Any, max_sequence_lengths: Any, end_token: Any, name: Any = None
) -> Tensor:
    """Each final beam's ids at every step. After its first `end_token`, all are that."""
    with op_scope(name, "GatherTree", step_ids, parent_ids):
        step_ids = feeding.with_rank(step_ids, 3, "step_ids")
        parent_ids = feeding.with_rank(parent_ids, 3, "parent_ids")
        step_ids.set_shape([None] * 3)
        parent_ids.set_shape(step_ids.shape)
        is_live = _within(convert(max_sequence_lengths)[:, None], step_ids)
        ids = _of_beams(step_ids, _ancestors(parent_ids, is_live))
        ends = scans.cumsum(cast(logic.equal(ids, end_token), dtypes.int32))
        return logic.where(is_live & logic.equal(ends, 0), ids, end_token)


def gather_tree_from_array(t: Tensor, parent_ids: Tensor, sequence_length: Any) -> Tensor:
    """Time-major rows for each batch and beam, in the order of the final beams."""
    longest = reductions.reduce_max(sequence_length, 1, keepdims=True)
    beams = _ancestors(parent_ids, _within(longest, parent_ids))
    own = filling.range(size_of(parent_ids, 2))
    beams = logic.where(_within(sequence_length, parent_ids), beams, own)
    rows = shaping.reshape(t, [*(size_of(parent_ids, axis) for axis in range(3)), -1])
    return shaping.reshape(_of_beams(rows, beams), shaping.shape(t))


def _attention_of(state: Any) -> Tensor | None:
    """The mean of the alignments in a cell's state."""
    if isinstance(state, AttentionWrapperState):
        found = nest.flatten(state.alignments)
    else:
        found = [x for x in map(_attention_of, nest.children(state) or ()) if x is not None]
    return binary.add_n(found) / len(found) if found else None


def _is_zero(weight: Any) -> bool:
    return not is_tensor(weight) and weight == 0


class BeamSearchDecoder(CellDecoder):
    """Keeps the `beam_width` best sequences of each row. It has the penalties of GNMT.

    The first state, and any attention's memory, must have gone through `tile_batch`.
    """

    def __init__(
        self,
        cell: Any,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        initial_state: Any,
        beam_width: int,
        output_layer: Any = None,
        length_penalty_weight: Any = 0.0,
        coverage_penalty_weight: Any = 0.0,
        reorder_tensor_arrays: bool = True,
    ) -> None:
        super().__init__(cell, output_layer)
        self._embedding_fn, self._beam_width = feeding.embedder(embedding), beam_width
        self._length_penalty_weight = length_penalty_weight
        self._coverage_penalty_weight = coverage_penalty_weight
        self._reorder_tensor_arrays = reorder_tensor_arrays
        start_tokens = feeding.with_rank(start_tokens, 1, "start_tokens")
        self._end_token = cast(feeding.with_rank(end_token, 0, "end_token"), dtypes.int32)
        self._batch_size = convert(size_of(start_tokens, 0))
        self._start_tokens = joining.tile(start_tokens[:, None], [1, beam_width])
        self._start_inputs = self._embedding_fn(self._start_tokens)
        self._initial_cell_state = self._split(initial_state)

    @property
    def batch_size(self) -> Tensor:
        return self._batch_size

    @property
    def tracks_own_finished(self) -> bool:
        return True

    @property
    def output_size(self) -> BeamSearchDecoderOutput:
        return BeamSearchDecoderOutput(*[TensorShape([self._beam_width])] * 3)

    @property
    def output_dtype(self) -> BeamSearchDecoderOutput:
        dtype = steps.state_dtype(self._initial_cell_state)
        return BeamSearchDecoderOutput(dtype, dtypes.int32, dtypes.int32)

    def _split(self, values: Any) -> Any:
        rows = self._batch_size, self._beam_width
        return nest.map_structure(lambda x: _regrouped(x, 1, *rows), values)

    def _merged(self, values: Any) -> Any:
        rows = size_of(self._start_tokens, 0) * self._beam_width
        return nest.map_structure(lambda x: _regrouped(x, 2, rows), values)

    def initialize(self, name: str | None = None) -> tuple[Tensor, Any, Any]:
        # The beams start alike, so only the first may go on.
        lengths = filling.zeros_like(self._start_tokens, dtypes.int64)
        finished = lengths + filling.range(self._beam_width, dtype=dtypes.int64) > 0
        log_probs = cast(logic.where(finished, -math.inf, 0.0), self.output_dtype.scores)
        coverage: Any = ()
        if not _is_zero(self._coverage_penalty_weight):
            if (alignments := _attention_of(self._initial_cell_state)) is None:
                raise ValueError("coverage_penalty_weight needs a cell with an AttentionWrapper.")
            coverage = alignments
        state = self._initial_cell_state, log_probs, finished, lengths, coverage
        return finished, self._start_inputs, BeamSearchDecoderState(*state)

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> tuple[Any, ...]:
        outputs, inner = self._split(self._cell(*self._merged((inputs, state.cell_state))))
        logits, finished, coverage = self._projected(outputs), state.finished, state[-1]
        if is_tensor(coverage):
            coverage += _attention_of(inner) * cast(~finished, coverage.dtype)[:, :, None]
        count = size_of(logits, 2)
        is_end = logic.equal(filling.range(count), self._end_token)
        # A beam that has finished can only end again, and at no cost.
        staying = logic.where(is_end, filling.zeros([], logits.dtype), logits.dtype.min)
        totals = logic.where(finished[:, :, None], staying, softmax.log_softmax(logits))
        totals += state.log_probs[:, :, None]
        scores = self._scores(totals, state, is_end, coverage)

        flat = [self._batch_size, self._beam_width * count]
        scores, best = sorting.top_k(shaping.reshape(scores, flat), self._beam_width)
        words, beams = best % count, best // count
        kept = inner, finished, state.lengths, coverage
        inner, finished, lengths, coverage = nest.map_structure(lambda x: _of_beams(x, beams), kept)
        lengths += cast(~finished, lengths.dtype)
        finished |= logic.equal(words, self._end_token)
        log_probs = _of_beams(shaping.reshape(totals, flat), best)
        state = BeamSearchDecoderState(inner, log_probs, finished, lengths, coverage)
        outputs = BeamSearchDecoderOutput(scores, words, beams)
        return outputs, state, self._embedding_fn(words), finished

    def _scores(self, totals: Tensor, state: Any, is_end: Tensor, coverage: Any) -> Tensor:
        if not _is_zero(weight := self._length_penalty_weight):
            grows = ~state.finished[:, :, None] & ~is_end
            lengths = cast(state.lengths[:, :, None] + cast(grows, dtypes.int64), totals.dtype)
            totals /= ((5 + lengths) / 6) ** cast(weight, totals.dtype)
        if is_tensor(coverage):
            covered = logic.where(coverage > 0, binary.minimum(coverage, 1), 1)
            penalty = reductions.reduce_sum(unary.log(covered), 2) * self._coverage_penalty_weight
            totals += (penalty * cast(state.finished, totals.dtype))[:, :, None]
        return totals

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        """With `reorder_tensor_arrays`, each TensorArray of the state becomes a sorted tensor."""

        def ordered(x: Any) -> Any:
            if not (self._reorder_tensor_arrays and isinstance(x, TensorArray)):
                return x
            if (
                self._batch_size.spec.constant is not None
                and x.element_shape[:2].is_fully_defined()
            ):
                get_logger().warning(
                    "As in TensorFlow, a TensorArray of fixed shape is not sorted."
                )
                return x
            return gather_tree_from_array(x.stack(), outputs.parent_ids, final_state.lengths)

        longest = reductions.reduce_max(final_state.lengths, 1)
        ids = gather_tree(outputs.predicted_ids, outputs.parent_ids, longest, self._end_token)
        inner = nest.map_structure(ordered, final_state.cell_state)
        return FinalBeamSearchDecoderOutput(ids, outputs), final_state._replace(cell_state=inner)
