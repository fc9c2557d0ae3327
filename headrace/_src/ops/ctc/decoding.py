"""The likeliest labels for a sequence of frames, greedily or by a beam search."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.ops.ctc import frames

Labels = tuple[int, ...]
_MAX_PATHS = 1 << 16


def _infer(logits: Spec, lengths: Spec, paths: int) -> list[Spec]:
    parts = [Spec(dtypes.int64, shape) for shape in ((None, 2), (None,), (2,))]
    scores = Spec(logits.dtype, (frames.batch_size(logits, lengths), paths))
    return [*(part for part in parts for _ in range(paths)), scores]


def _sparse(rows: Sequence[Sequence[int]]) -> list[np.ndarray]:
    indices = [(index, place) for index, row in enumerate(rows) for place in range(len(row))]
    values = np.array([label for row in rows for label in row], np.int64)
    shape = np.array([len(rows), max(map(len, rows), default=0)])
    return [np.array(indices, np.int64).reshape(-1, 2), values, shape]


def _merged(labels: Sequence[int], merge_repeated: bool) -> Sequence[int]:
    return [label for label, _ in itertools.groupby(labels)] if merge_repeated else labels


def _greedy(
    logits: np.ndarray, lengths: np.ndarray, merge_repeated: bool, blank_index: int
) -> list[np.ndarray]:
    classes, sequences = logits.shape[2], frames.sequences(logits, lengths)
    if not -classes <= blank_index < classes:
        raise ValueError(f"blank_index is {blank_index}, but there are {classes} classes")
    best = (_merged(each.argmax(1).tolist(), merge_repeated) for each in sequences)
    rows = [[label for label in row if label != blank_index % classes] for row in best]
    return [*_sparse(rows), np.reshape([-each.max(1).sum() for each in sequences], (-1, 1))]


GREEDY = define(
    OpDef(
        "CTCGreedyDecoder",
        "inputs: T, sequence_length: int32",
        lambda logits, lengths, **attrs: _infer(logits, lengths, 1),
        _greedy,
        no_gradient,
        {"merge_repeated": False, "blank_index": -1},
        accepts=dtypes.FLOATS,
        compiles=False,
    )
)


class _Odds(NamedTuple):
    """The log probability of some labels, split by what the last frame was."""

    total: float
    blank: float
    label: float


_Beam = dict[Labels, _Odds]


def _before(label: int, prefix: Labels, odds: _Odds) -> float:
    """The log probability that `label` can follow `prefix`. A repeat needs a blank between."""
    return odds.blank if prefix and prefix[-1] == label else odds.total


def _staying(labels: Labels, beam: _Beam, frame: Sequence[float]) -> _Odds:
    odds, by_label = beam[labels], -math.inf
    if labels:
        prefix, last = labels[:-1], labels[-1]
        entering = _before(last, prefix, beam[prefix]) if prefix in beam else -math.inf
        by_label = float(np.logaddexp(odds.label, entering)) + frame[last]
    by_blank = odds.total + frame[-1]
    return _Odds(float(np.logaddexp(by_blank, by_label)), by_blank, by_label)


def _advance(beam: _Beam, frame: Sequence[float], width: int) -> _Beam:
    """The beam after one more frame, likeliest first.

    As in TensorFlow, an entry that has been pushed out by the time that its prefix is extended is
    not extended itself.
    """
    kept = {labels: _staying(labels, beam, frame) for labels in beam}
    worst_first = sorted((odds.total, labels) for labels, odds in kept.items())
    abandoned: set[Labels] = set()

    def floor() -> float:
        return worst_first[0][0] if len(kept) == width else -math.inf

    for prefix, odds in beam.items():
        if prefix in abandoned or odds.total <= floor():
            continue
        for label, chance in enumerate(frame[:-1]):
            labels, total = (*prefix, label), chance + _before(label, prefix, odds)
            if labels in kept:
                continue
            if total <= floor():
                abandoned.add(labels)
                continue
            if len(kept) == width:
                del kept[heapq.heappop(worst_first)[1]]
            kept[labels] = _Odds(total, -math.inf, total)
            heapq.heappush(worst_first, (total, labels))
    return dict(sorted(kept.items(), key=lambda item: -item[1].total))


def _best_paths(sequence: np.ndarray, width: int, count: int) -> list[tuple[Labels, _Odds]]:
    beam: _Beam = {(): _Odds(0.0, 0.0, -math.inf)}
    for frame in frames.log_softmax(sequence).tolist():
        beam = _advance(beam, frame, width)
    if len(beam) < count:
        raise ValueError(f"top_paths is {count}, but a sequence has only {len(beam)} paths")
    return list(beam.items())[:count]


def _infer_beam(logits: Spec, lengths: Spec, beam_width: int, top_paths: int, **attrs: Any) -> Any:
    most = min(beam_width, _MAX_PATHS)
    if not 1 <= top_paths <= most:
        raise ValueError(f"top_paths is {top_paths}, but must be from 1 to {most}")
    return _infer(logits, lengths, top_paths)


def _beam_search(
    logits: np.ndarray, lengths: np.ndarray, beam_width: int, top_paths: int, merge_repeated: bool
) -> list[np.ndarray]:
    found = [_best_paths(each, beam_width, top_paths) for each in frames.sequences(logits, lengths)]
    ranked = [
        _sparse([_merged(paths[rank][0], merge_repeated) for paths in found])
        for rank in range(top_paths)
    ]
    scores = np.reshape([odds.total for paths in found for _, odds in paths], (-1, top_paths))
    return [*itertools.chain(*zip(*ranked, strict=True)), scores]


BEAM_SEARCH = define(
    OpDef(
        "CTCBeamSearchDecoder",
        "inputs: T, sequence_length: int32",
        _infer_beam,
        _beam_search,
        no_gradient,
        {"merge_repeated": True},
        accepts=dtypes.FLOATS,
        compiles=False,
    )
)
