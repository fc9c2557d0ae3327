"""The functions that choose among boxes, and that draw them at random."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.frontend import mapping
from headrace._src.graph import seeds
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.registry import OpDef
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, filling, joining, logic, reductions, shaping
from headrace._src.ops.images import random_boxes, suppression

_JUST_UNDER_ONE = 1 - float(np.finfo(np.float32).eps)


class Detections(NamedTuple):
    nmsed_boxes: Tensor
    nmsed_scores: Tensor
    nmsed_classes: Tensor
    valid_detections: Tensor


class Crop(NamedTuple):
    """The arguments of `tf.slice`, and the same box as `draw_bounding_boxes` takes it."""

    begin: Tensor
    size: Tensor
    bboxes: Tensor


def non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    name: str | None = None,
) -> Tensor:
    """The indices of the best boxes, less those that overlap a better one too much."""
    with op_scope(name, "non_max_suppression", boxes, scores):
        boxes = convert(boxes, name="boxes", hint=dtypes.float32)
        thresholds = (casts.cast(x, dtypes.float32) for x in (iou_threshold, score_threshold))
        return apply(suppression.V3, boxes, scores, max_output_size, *thresholds)


def non_max_suppression_with_scores(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    soft_nms_sigma: Any = 0.0,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The chosen indices and their scores. With a sigma, overlaps lower scores instead."""
    with op_scope(name, "non_max_suppression_with_scores", boxes, scores):
        boxes = convert(boxes, name="boxes", hint=dtypes.float32)
        limits = max_output_size, iou_threshold, score_threshold, soft_nms_sigma
        indices, scores, _ = apply(suppression.V5, boxes, scores, *limits)
        return indices, scores


def non_max_suppression_overlaps(
    overlaps: Any,
    scores: Any,
    max_output_size: Any,
    overlap_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    name: str | None = None,
) -> Tensor:
    """`non_max_suppression`, given how much each pair of boxes overlaps."""
    limits = max_output_size, overlap_threshold, score_threshold
    return apply(suppression.WITH_OVERLAPS, overlaps, scores, *limits, name=name)


def non_max_suppression_padded(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    pad_to_max_output_size: bool = False,
    name: str | None = None,
    sorted_input: bool = False,
    canonicalized_coordinates: bool = False,
    tile_size: int = 512,
) -> tuple[Tensor, Tensor]:
    """The chosen indices and their number, for boxes with any leading dimensions.

    An overlap equal to the threshold suppresses, and a box with no positive coordinate is padding.
    `canonicalized_coordinates` and `tile_size` only tune TensorFlow's algorithm.
    """
    with op_scope(name, "non_max_suppression_padded", boxes, scores):
        boxes, scores = casts.cast(boxes, dtypes.float32), casts.cast(scores, dtypes.float32)
        shapes.with_rank_at_least(boxes.spec.shape, 2, "boxes")
        counted = reductions.reduce_any(boxes > 0, -1) & (scores > score_threshold)
        if sorted_input:
            scores = -casts.cast(filling.range(shaping.shape(scores)[-1]), dtypes.float32)
        scores = logic.where(counted, scores, -math.inf)
        most = casts.cast(iou_threshold, dtypes.float32) * _JUST_UNDER_ONE

        def choose(pair: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            inputs, padded = (*pair, max_output_size, most, -math.inf), bool(pad_to_max_output_size)
            indices, count = apply(suppression.V4, *inputs, pad_to_max_output_size=padded)
            return indices, count

        if boxes.spec.rank in (None, 2):
            return choose((boxes, scores))
        if not pad_to_max_output_size:
            raise ValueError("A batch of boxes needs pad_to_max_output_size=True.")
        batch, length = shaping.shape(scores)[:-1], shaping.shape(scores)[-1]
        images = reductions.reduce_prod(batch)
        rows = (
            shaping.reshape(boxes, [images, length, 4]),
            shaping.reshape(scores, [images, length]),
        )
        indices, counts = mapping.map_fn(choose, rows, fn_output_signature=(dtypes.int32,) * 2)
        dims = joining.concat([batch, [max_output_size]], 0)
        return shaping.reshape(indices, dims), shaping.reshape(counts, batch)


def combined_non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size_per_class: Any,
    max_total_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: str | None = None,
) -> Detections:
    """`non_max_suppression` for each class of each image, and then each image's best overall."""
    limits = max_output_size_per_class, max_total_size, iou_threshold, score_threshold
    attrs = {"pad_per_class": bool(pad_per_class), "clip_boxes": bool(clip_boxes)}
    return Detections(*apply(suppression.COMBINED, boxes, scores, *limits, name=name, **attrs))


def _sample(definition: OpDef, inputs: Any, options: Any, name: str | None, **pair: int) -> Crop:
    """`options` are the op's other attributes in order, with None for a default."""
    given = zip(random_boxes.SAMPLE_STATELESS.attrs, options, strict=True)
    attrs = {key: tuple(x) if np.ndim(x) else x for key, x in given if x is not None}
    return Crop(*apply(definition, *inputs, name=name, **attrs, **pair))


def sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: int | None = 0,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Crop:
    """A random crop that covers enough of one of the boxes, or failing that the whole image."""
    first, second = seeds.get_seed(seed) if seed else (0, 0)
    options = aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    return sample_distorted_bounding_box_v1(
        image_size, bounding_boxes, first, second, min_object_covered, *options, name
    )


def sample_distorted_bounding_box_v1(
    image_size: Any,
    bounding_boxes: Any,
    seed: int | None = None,
    seed2: int | None = None,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Crop:
    """TF1's `sample_distorted_bounding_box`, whose two seeds do not involve the graph's."""
    inputs = image_size, bounding_boxes, min_object_covered
    options = aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    return _sample(random_boxes.SAMPLE_V2, inputs, options, name, seed=seed or 0, seed2=seed2 or 0)


def stateless_sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: Any,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Crop:
    """`sample_distorted_bounding_box`, as `seed` decides."""
    inputs = image_size, bounding_boxes, min_object_covered, seed
    options = aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    return _sample(random_boxes.SAMPLE_STATELESS, inputs, options, name)
