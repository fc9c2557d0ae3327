"""The ops whose output is a serialized Summary. They run after the compiled part of a step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.ops.summaries import values

RED = np.array([255, 0, 0, 255], np.uint8)
"""The colour of a pixel that is not finite."""
_SERIALIZED = Spec(dtypes.string, ())


def _define(
    op_type: str, inputs: str, infer: Callable[..., Spec], make: Callable[..., Any], **fields: Any
) -> OpDef:
    def kernel(*arrays: np.ndarray, **attrs: Any) -> np.ndarray:
        return np.array(make(*arrays, **attrs).SerializeToString(), object)

    return define(OpDef(op_type, inputs, infer, kernel, no_gradient, compiles=False, **fields))


def _scalars(tags: np.ndarray, numbers: np.ndarray) -> Any:
    """Not the shape rule's check: old graphs have faulty summaries that are never run."""
    if tags.shape != numbers.shape:
        found = f"{list(tags.shape)} != {list(numbers.shape)}"
        raise ValueError(f"tags and values are not the same shape: {found}")
    return values.scalars(tags, numbers)


def _infer_tagged(tag: Spec, *others: Spec) -> Spec:
    shapes.with_rank(tag.shape, 0, "tag")
    return _SERIALIZED


def _check_limit(limit: int) -> None:
    if limit < 1:
        raise ValueError(f"max_outputs must be at least 1, but is {limit}")


def _infer_image(tag: Spec, tensor: Spec, max_images: int, bad_color: np.ndarray) -> Spec:
    _check_limit(max_images)
    dims = shapes.with_rank(tensor.shape, 4, "a batch of images")
    if dims[3] not in (None, 1, 3, 4) or 0 in dims[1:3]:
        described = shapes.describe(dims)
        raise ValueError(f"images must have pixels of 1, 3 or 4 channels, not shape {described}")
    if bad_color.dtype != np.uint8 or bad_color.ndim != 1 or len(bad_color) < (dims[3] or 0):
        raise ValueError("bad_color must have a uint8 for each channel")
    return _infer_tagged(tag)


def _infer_audio(tag: Spec, tensor: Spec, sample_rate: Spec, max_outputs: int) -> Spec:
    _check_limit(max_outputs)
    shapes.with_rank(sample_rate.shape, 0, "sample_rate")
    if tensor.rank not in (None, 2, 3):
        described = shapes.describe(tensor.shape)
        raise ValueError(f"audio must be [clips, frames] or [clips, frames, channels]: {described}")
    return _infer_tagged(tag)


def _infer_tensor(tag: Spec, tensor: Spec, metadata: Spec) -> Spec:
    shapes.with_rank(metadata.shape, 0, "the metadata")
    return _infer_tagged(tag)


def _untagged(array: np.ndarray, node_name: str, **described: Any) -> Any:
    summary = values.tensor(b"", array, None)
    summary.value[0].node_name = node_name
    return summary


SCALAR = _define(
    "ScalarSummary",
    "tags: string, values: T",
    lambda *_: _SERIALIZED,
    _scalars,
    accepts=dtypes.REALS,
)
HISTOGRAM = _define(
    "HistogramSummary",
    "tag: string, values: T",
    _infer_tagged,
    lambda tag, numbers: values.histogram(tag.item(), numbers),
    accepts=dtypes.REALS,
)
IMAGE = _define(
    "ImageSummary",
    "tag: string, tensor: T",
    _infer_image,
    lambda tag, batch, max_images, bad_color: values.images(
        tag.item(), batch, max_images, bad_color
    ),
    attrs={"max_images": 3, "bad_color": RED},
    accepts=frozenset({dtypes.uint8, dtypes.float16, dtypes.float32, dtypes.float64}),
)
AUDIO = _define(
    "AudioSummaryV2",
    "tag: string, tensor: float32, sample_rate: float32",
    _infer_audio,
    lambda tag, batch, rate, max_outputs: values.audio(tag.item(), batch, rate.item(), max_outputs),
    attrs={"max_outputs": 3},
)
TENSOR = _define(
    "TensorSummaryV2",
    "tag: string, tensor: T, serialized_summary_metadata: string",
    _infer_tensor,
    lambda tag, array, metadata: values.tensor(tag.item(), array, metadata.item()),
    moves_data=True,
)
UNTAGGED = _define(
    "TensorSummary",
    "tensor: T",
    lambda tensor, **attrs: _SERIALIZED,
    _untagged,
    attrs={"node_name": "TensorSummary", "description": "", "labels": (), "display_name": ""},
    moves_data=True,
)


def _infer_merge(*inputs: Spec) -> Spec:
    if not inputs:
        raise ValueError("there must be at least one summary to merge")
    return _SERIALIZED


MERGE = _define("MergeSummary", "inputs: list string", _infer_merge, values.merged)
