"""Non-maximum suppression: choosing the best boxes that do not overlap better ones too much."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.ops import arguments
from headrace._src.ops.images import specs

Overlap = Callable[[Any, Any], np.ndarray]
"""(candidates, chosen) to how much they overlap. Both are indices, and they broadcast."""

_BLOCK = 64
_PADDING = {"pad_to_max_output_size": False}


def _intersection_over_union(boxes: np.ndarray) -> Overlap:
    first, second = np.ascontiguousarray(boxes.T).reshape(2, 2, len(boxes))
    (top, left), (bottom, right) = np.minimum(first, second), np.maximum(first, second)
    areas = (bottom - top) * (right - left)

    def overlap(a: Any, b: Any) -> np.ndarray:
        height = np.minimum(bottom[a], bottom[b]) - np.maximum(top[a], top[b])
        width = np.minimum(right[a], right[b]) - np.maximum(left[a], left[b])
        shared = np.maximum(height, 0) * np.maximum(width, 0)
        return np.where(shared > 0, shared / (areas[a] + areas[b] - shared), 0)

    return overlap


def _ranked(scores: np.ndarray, least: Any) -> np.ndarray:
    """The indices of the scores above `least`: the best first, and of equals the earliest."""
    candidates = np.flatnonzero(scores > least)
    return candidates[np.argsort(-scores[candidates], kind="stable")]


def _choose(overlap: Overlap, scores: np.ndarray, limit: Any, most: Any, least: Any) -> np.ndarray:
    """Candidates come in blocks, since the best few usually fill the result."""
    ranked = _ranked(scores, least)
    chosen: list[int] = []
    for start in range(0, len(ranked), _BLOCK):
        if len(chosen) >= limit:
            break
        block = ranked[start : start + _BLOCK]
        block = block[~(overlap(block, np.array(chosen, np.intp)[:, None]) > most).any(0)]
        spares, alive = ~(overlap(block, block[:, None]) > most), np.ones(len(block), bool)
        for n, index in enumerate(block.tolist()):
            if alive[n]:
                chosen.append(index)
                alive &= spares[n]
    del chosen[limit:]
    return np.array(chosen, np.int32)


def _choose_softly(
    overlap: Overlap, scores: np.ndarray, limit: Any, least: Any, sigma: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Soft-NMS (Bodla et al., 2017). A score is brought up to date only when it is the best."""
    queue = [(-scores[index], index, 0) for index in _ranked(scores, least).tolist()]
    chosen: list[int] = []
    final_scores = []
    while queue and len(chosen) < limit:
        negated, index, seen = heapq.heappop(queue)
        overlaps = overlap(index, np.array(chosen[seen:], np.intp))
        score = -negated * np.prod(np.exp(-0.5 / sigma * overlaps * overlaps))
        if score == -negated:
            chosen.append(index)
            final_scores.append(score)
        elif score > least:
            heapq.heappush(queue, (-score, index, len(chosen)))
    return np.array(chosen, np.int32), np.array(final_scores, np.float32)


def _choose_boxes(
    boxes: np.ndarray, scores: np.ndarray, limit: Any, iou_threshold: Any, least: Any = -np.inf
) -> np.ndarray:
    _check_threshold(iou_threshold)
    return _choose(_intersection_over_union(boxes), scores, limit, iou_threshold, least)


def _check_threshold(iou_threshold: Any) -> None:
    if not 0 <= iou_threshold <= 1:
        raise ValueError(f"iou_threshold must be in [0, 1], but is {iou_threshold}")


def _padded(x: np.ndarray, length: Any) -> np.ndarray:
    return np.pad(x, [(0, int(length) - len(x))] + [(0, 0)] * (x.ndim - 1))


def _chosen_spec(count: shapes.Dim, scores: Spec, limit: Spec, *thresholds: Spec) -> Spec:
    (scored,) = shapes.with_rank(scores.shape, 1, "scores")
    shapes.merge_dim(count, scored, "the numbers of boxes and scores")
    specs.check_scalars(max_output_size=limit)
    arguments.count_of(limit, "max_output_size")
    for threshold in thresholds:
        shapes.with_rank(threshold.shape, 0, "each threshold")
    return Spec(dtypes.int32, (None,))


def _infer(boxes: Spec, *others: Spec, **attrs: Any) -> Spec:
    return _chosen_spec(specs.boxes_of(boxes, 2)[0], *others)


def _infer_overlaps(overlaps: Spec, *others: Spec) -> Spec:
    rows, columns = shapes.with_rank(overlaps.shape, 2, "overlaps")
    return _chosen_spec(shapes.merge_dim(rows, columns, "the two sizes of overlaps"), *others)


def _infer_v4(*inputs: Spec, pad_to_max_output_size: bool) -> list[Spec]:
    indices = _infer(*inputs)
    if pad_to_max_output_size:
        indices = Spec(dtypes.int32, (arguments.count_of(inputs[2], "max_output_size"),))
    return [indices, Spec(dtypes.int32, ())]


def _infer_v5(*inputs: Spec, pad_to_max_output_size: bool) -> list[Spec]:
    indices, count = _infer_v4(*inputs, pad_to_max_output_size=pad_to_max_output_size)
    return [indices, Spec(inputs[0].dtype, indices.shape), count]


def _v4(*inputs: Any, pad_to_max_output_size: bool) -> list[Any]:
    indices, _, count = _v5(*inputs, 0, pad_to_max_output_size=pad_to_max_output_size)
    return [indices, count]


def _v5(*inputs: Any, pad_to_max_output_size: bool) -> list[Any]:
    boxes, scores, limit, iou_threshold, least, sigma = inputs
    if not sigma >= 0:
        raise ValueError(f"soft_nms_sigma must not be negative, but is {sigma}")
    if sigma > 0:
        _check_threshold(iou_threshold)
        overlap = _intersection_over_union(boxes)
        indices, scores = _choose_softly(overlap, scores, limit, least, sigma)
    else:
        indices = _choose_boxes(boxes, scores, limit, iou_threshold, least)
        scores = scores[indices]
    length = limit if pad_to_max_output_size else len(indices)
    return [_padded(indices, length), _padded(scores, length), len(indices)]


def _define(
    version: str, inputs: str, infer: Callable[..., Any], kernel: Callable[..., Any], **attrs: Any
) -> OpDef:
    accepts = frozenset({dtypes.float16, dtypes.float32})
    name = f"NonMaxSuppression{version}"
    return define(OpDef(name, inputs, infer, kernel, no_gradient, attrs, accepts, compiles=False))


_INPUTS = "boxes: T, scores: T, max_output_size: static int32"
_WITH_THRESHOLDS = f"{_INPUTS}, iou_threshold: U, score_threshold: U"

V1 = _define("", _INPUTS, _infer, _choose_boxes, iou_threshold=0.5)
V2 = _define("V2", f"{_INPUTS}, iou_threshold: U", _infer, _choose_boxes)
V3 = _define("V3", _WITH_THRESHOLDS, _infer, _choose_boxes)
V4 = _define("V4", _WITH_THRESHOLDS, _infer_v4, _v4, **_PADDING)
V5 = _define(
    "V5",
    f"{_INPUTS}, iou_threshold: T, score_threshold: T, soft_nms_sigma: T",
    _infer_v5,
    _v5,
    **_PADDING,
)
WITH_OVERLAPS = _define(
    "WithOverlaps",
    "overlaps: float32, scores: float32, max_output_size: static int32, "
    "overlap_threshold: float32, score_threshold: float32",
    _infer_overlaps,
    lambda overlaps, *others: _choose(lambda a, b: overlaps[a, b], *others),
)


def _combined_length(per_class: Any, total: Any, classes: Any, pad_per_class: bool) -> shapes.Dim:
    if not pad_per_class:
        return total
    return None if None in (per_class, total, classes) else min(total, per_class * classes)


def _infer_combined(
    boxes: Spec, scores: Spec, *scalars: Spec, pad_per_class: bool, clip_boxes: bool
) -> list[Spec]:
    dims = specs.boxes_of(boxes, 4)
    *scored, classes = shapes.with_rank(scores.shape, 3, "scores")
    what = "the first two dimensions of boxes and scores"
    batch, _ = shapes.merge(dims[:2], tuple(scored), what) or ()
    if classes is not None and dims[2] not in (None, 1, classes):
        raise ValueError(f"there must be 1 or {classes} boxes for each score row, not {dims[2]}")
    for scalar in scalars:
        shapes.with_rank(scalar.shape, 0, "each size and threshold")
    per_class, total = (arguments.scalar_of(size, "each size") for size in scalars[:2])
    if any(size is not None and size <= 0 for size in (per_class, total)):
        raise ValueError(f"the sizes must be positive, but are {per_class} and {total}")
    shape = batch, _combined_length(per_class, total, classes, pad_per_class)
    floats = [Spec(dtypes.float32, dims) for dims in ((*shape, 4), shape, shape)]
    return [*floats, Spec(dtypes.int32, (batch,))]


def _best_of_classes(boxes: Any, scores: Any, *limits: Any) -> tuple[np.ndarray, np.ndarray]:
    """The rows and classes of one image's detections, the best first."""
    kept = np.zeros(scores.shape, bool)
    for label in np.flatnonzero((scores > limits[-1]).any(0)):
        kept[_choose_boxes(boxes[:, label], scores[:, label], *limits), label] = True
    labels, rows = np.nonzero(kept.T)
    order = np.argsort(-scores[rows, labels], kind="stable")
    return rows[order], labels[order]


def _combined(*inputs: Any, pad_per_class: bool, clip_boxes: bool) -> list[np.ndarray]:
    boxes, scores, per_class, total, iou_threshold, least = inputs
    _check_threshold(iou_threshold)
    boxes = np.broadcast_to(boxes, (*scores.shape, 4))
    length = _combined_length(int(per_class), int(total), scores.shape[2], pad_per_class) or 0
    found = np.zeros((len(scores), length, 6), np.float32)
    counts = np.zeros(len(scores), np.int32)
    for n in range(len(scores)):
        best = _best_of_classes(boxes[n], scores[n], per_class, iou_threshold, least)
        rows, labels = (part[:length] for part in best)
        counts[n] = len(rows)
        columns = boxes[n, rows, labels], scores[n, rows, labels], labels
        found[n, : len(rows)] = np.column_stack(columns)
    corners = np.clip(found[..., :4], 0, 1) if clip_boxes else found[..., :4]
    return [corners, found[..., 4], found[..., 5], counts]


COMBINED = define(
    OpDef(
        "CombinedNonMaxSuppression",
        "boxes: float32, scores: float32, max_output_size_per_class: static int32, "
        "max_total_size: static int32, iou_threshold: float32, score_threshold: float32",
        _infer_combined,
        _combined,
        no_gradient,
        {"pad_per_class": False, "clip_boxes": True},
        compiles=False,
    )
)
