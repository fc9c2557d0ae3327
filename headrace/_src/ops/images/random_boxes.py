"""Drawing a random crop that keeps enough of an object. Seeded, it is the one TensorFlow draws."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph.registry import Effect, OpDef, Spec, State, define, no_gradient
from headrace._src.ops import philox, stateless_random
from headrace._src.ops.images import specs

Box = tuple[int, int, int, int]
"""Top, left, bottom and right, in pixels."""

_ATTRS = {
    "aspect_ratio_range": (0.75, 1.33),
    "area_range": (0.05, 1.0),
    "max_attempts": 100,
    "use_image_if_no_bounding_boxes": False,
}
_SEEDS = {"seed": 0, "seed2": 0}
_COUNTERS_AT_ONCE = 16


def _below(words: Iterator[int], limit: int) -> int:
    """A uniform integer. The lowest words are skipped, so that those left divide evenly."""
    return next(word for word in words if word >= 2**32 % limit) % limit


def _tallest(width: int, area: np.float32, aspect: np.float32) -> int:
    """The greatest height at which a crop of this aspect has neither more area nor more width."""
    height = round(np.sqrt(area / aspect))
    if round(height * aspect) <= width:
        return height
    height = int((width + 0.5 - 1e-7) / float(aspect))
    return height - (round(height * aspect) > width)


def _try_crop(
    words: Iterator[int], height: int, width: int, aspect: np.float32, area_range: Sequence[float]
) -> Box | None:
    least, most = (np.float32(share) * width * height for share in area_range)
    if least > most:
        return None
    tallest = min(_tallest(width, most, aspect), height)
    rows = min(round(np.sqrt(least / aspect)), tallest)
    if rows < tallest:
        rows += _below(words, tallest - rows + 1)
    # Rounding the width can take the area just out of range.
    rows += int(rows * round(rows * aspect) < least)
    rows -= int(rows * round(rows * aspect) > most)
    columns = round(rows * aspect)
    if not (least <= rows * columns <= most and 0 < rows <= height and 0 < columns <= width):
        return None
    top, left = (_below(words, room) if room else 0 for room in (height - rows, width - columns))
    return top, left, top + rows, left + columns


def _covers(crop: Box, objects: np.ndarray, share: float) -> bool:
    areas = np.prod(objects[:, 2:] - objects[:, :2], 1)
    sides = np.minimum(objects[:, 2:], crop[2:]) - np.maximum(objects[:, :2], crop[:2])
    shared = np.prod(np.maximum(sides, 0), 1)
    return bool(np.any((areas >= 1) & ((shared / areas).astype(np.float32) >= share)))


def _objects(boxes: np.ndarray, extent: np.ndarray, use_image: bool) -> np.ndarray:
    if not np.all((boxes >= 0) & (boxes <= 1)):
        raise ValueError("the coordinates of bounding_boxes must be in [0, 1]")
    if boxes.size == 0 and not use_image:
        raise ValueError("there are no bounding boxes, and use_image_if_no_bounding_boxes is False")
    boxes = boxes.reshape(-1, 4) if boxes.size else np.array([[0, 0, 1, 1]], np.float32)
    return (boxes * extent).astype(np.int64)


def _sample(
    state: State, image_size: Any, boxes: Any, min_object_covered: Any, **attrs: Any
) -> list[Any]:
    height, width, _ = image_size.tolist()
    if not (0 < height < 2**31 and 0 < width < 2**31):
        raise ValueError(f"the height and width must be positive int32s, not {height} and {width}")
    if not min_object_covered >= 0:
        raise ValueError(f"min_object_covered must not be negative, but is {min_object_covered}")
    extent = np.array([height, width] * 2, np.float32)
    objects = _objects(boxes, extent, attrs["use_image_if_no_bounding_boxes"])
    words = philox.each_word(philox.reserve(state, attrs["max_attempts"]), _COUNTERS_AT_ONCE)
    narrowest, widest = np.array(attrs["aspect_ratio_range"], np.float32)
    for _ in range(attrs["max_attempts"]):
        aspect = np.float32(next(words) % 2**23 / 2**23) * (widest - narrowest) + narrowest
        crop = _try_crop(words, height, width, aspect, attrs["area_range"])
        if crop is not None and _covers(crop, objects, min_object_covered):
            break
    else:
        crop = 0, 0, height, width
    top, left, bottom, right = crop
    begin, size = np.array([top, left, 0]), np.array([bottom - top, right - left, -1])
    return [begin.astype(image_size.dtype), size.astype(image_size.dtype), [[crop / extent]]]


def _infer(image_size: Spec, boxes: Spec, *covered: Spec, **attrs: Any) -> list[Spec]:
    specs.vector(image_size, 3, "image_size")
    specs.boxes_of(boxes, 3, "bounding_boxes")
    for share in covered:
        specs.check_scalars(min_object_covered=share)
    for key, most in (("aspect_ratio_range", 2.0**31), ("area_range", 1)):
        if len(attrs[key]) != 2 or not all(0 < bound <= most for bound in attrs[key]):
            raise ValueError(f"{key} must be two numbers in (0, {most:g}], not {list(attrs[key])}")
    if attrs["max_attempts"] <= 0:
        raise ValueError(f"max_attempts must be positive, but is {attrs['max_attempts']}")
    return [*[Spec(image_size.dtype, (3,))] * 2, Spec(dtypes.float32, (1, 1, 4))]


def _infer_stateless(*inputs: Spec, **attrs: Any) -> list[Spec]:
    stateless_random.check_seed(inputs[-1])
    return _infer(*inputs[:-1], **attrs)


def _sample_stateless(*inputs: Any, **attrs: Any) -> list[Any]:
    return _sample(stateless_random.seeded(inputs[-1]), *inputs[:-1], **attrs)


_INPUTS = "image_size: T, bounding_boxes: float32"
_FIELDS: dict[str, Any] = {
    "gradient": no_gradient,
    "accepts": dtypes.SIGNED | {dtypes.uint8},
    "compiles": False,
}
_STATEFUL: dict[str, Any] = {**_FIELDS, "effect": Effect.RANDOM, "new_state": philox.new_stream}

SAMPLE = define(
    OpDef(
        "SampleDistortedBoundingBox",
        _INPUTS,
        _infer,
        _sample,
        attrs={**_ATTRS, **_SEEDS, "min_object_covered": 0.1},
        **_STATEFUL,
    )
)
SAMPLE_V2 = define(
    OpDef(
        "SampleDistortedBoundingBoxV2",
        f"{_INPUTS}, min_object_covered: float32",
        _infer,
        _sample,
        attrs={**_ATTRS, **_SEEDS},
        **_STATEFUL,
    )
)
SAMPLE_STATELESS = define(
    OpDef(
        "StatelessSampleDistortedBoundingBox",
        f"{_INPUTS}, min_object_covered: float32, seed: index",
        _infer_stateless,
        _sample_stateless,
        attrs=_ATTRS,
        **_FIELDS,
    )
)
