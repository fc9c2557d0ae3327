"""TensorFlow 2's summaries. Each is a tensor, in the layout that its TensorBoard plugin reads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.formats.events import SummaryMetadata
from headrace._src.frontend import mapping
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.library.images import colors, files
from headrace._src.ops import binary, casts, filling, joining, logic, reductions, segments, shaping
from headrace._src.ops.signal import wav
from headrace._src.ops.strings import numbers
from headrace._src.summary import recording

_BUCKETS = 30
_WAV_ENCODING = b"\x10\x0b"
"""The audio plugin's own message, with field 2, the encoding, set to 11."""


def plugin_metadata(plugin: str, description: str | None = None, content: bytes = b"") -> Any:
    data = SummaryMetadata.PluginData(plugin_name=plugin, content=content)
    return SummaryMetadata(plugin_data=data, summary_description=description)


def _write(name: str, step: Any, metadata: Any, make: Callable[[], Tensor]) -> Tensor:
    """`make` is called, or its ops run, only if the summary is recorded."""
    with recording.summary_scope(name, metadata.plugin_data.plugin_name) as (tag, _):
        return recording.write(tag, make, step, metadata)


def _with_rank(tensor: Tensor, rank: int, wanted: str) -> Tensor:
    if tensor.spec.rank is None:
        return shaping.ensure_shape(tensor, [None] * rank)
    if tensor.spec.rank != rank:
        raise ValueError(f"Expected {wanted}, but got shape {shapes.describe(tensor.spec.shape)}.")
    return tensor


def _first(batch: Tensor, max_outputs: Any) -> Tensor:
    if (known := convert(max_outputs).spec.constant) is not None and known < 0:
        raise ValueError(f"max_outputs must not be negative, but is {known}.")
    return batch[:max_outputs]


def scalar(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    """Writes a number. Like the others here, it says whether it did."""

    def make() -> Tensor:
        return casts.cast(_with_rank(convert(data), 0, "a scalar"), dtypes.float32)

    return _write(name, step, plugin_metadata("scalars", description), make)


def histogram(
    name: str, data: Any, step: Any = None, buckets: Any = None, description: str | None = None
) -> Tensor:
    """Writes how many values fall in each of `buckets` equal ranges, which are 30 by default."""

    def make() -> Tensor:
        values = shaping.reshape(casts.cast(convert(data), dtypes.float64), [-1])
        count = casts.cast(convert(_BUCKETS if buckets is None else buckets), dtypes.int32)
        return _buckets(values, binary.maximum(count, 0))

    return _write(name, step, plugin_metadata("histograms", description), make)


def _buckets(values: Tensor, count: Tensor) -> Tensor:
    """A row of the left edge, the right edge and the number of values, for each bucket."""
    zero = np.float64(0)
    least, most = (
        logic.where(shaping.size(values) > 0, extreme(values), zero)
        for extreme in (reductions.reduce_min, reductions.reduce_max)
    )
    last = casts.cast(count - 1, dtypes.float64)
    width = (most - least) / (last + 1)
    places = (values - least) / width
    # If all values are equal then the places are NaN, and so go to the last bucket too.
    indices = casts.cast(logic.where(places < last, places, last), dtypes.int32)
    counts = segments.unsorted_segment_sum(filling.ones_like(values), indices, count)
    numbered = casts.cast(filling.range(count), dtypes.float64)
    right = logic.where(numbered < last, least + (numbered + 1) * width, most)
    left = logic.where(numbered > 0, least + numbered * width, least)
    return joining.stack([left, right, counts], axis=1)


def image(
    name: str, data: Any, step: Any = None, max_outputs: Any = 3, description: str | None = None
) -> Tensor:
    """Writes the first of a batch of images with 1 to 4 channels. Floats are clipped to [0, 1]."""

    def make() -> Tensor:
        batch = _with_rank(convert(data), 4, "images of shape [count, height, width, channels]")
        pixels = colors.convert_image_dtype(_first(batch, max_outputs), dtypes.uint8, saturate=True)
        dims = shaping.shape(pixels)
        size = numbers.as_string(joining.stack([dims[2], dims[1]]))
        return joining.concat([size, files.encode_png(pixels)], 0)

    return _write(name, step, plugin_metadata("images", description), make)


def audio(
    name: str,
    data: Any,
    sample_rate: Any,
    step: Any = None,
    max_outputs: Any = 3,
    encoding: str | None = None,
    description: str | None = None,
) -> Tensor:
    """Writes the first of a batch of sounds, whose samples are in [-1, 1]."""
    if encoding not in (None, "wav"):
        raise ValueError(f"encoding must be 'wav', but is {encoding!r}.")

    def make() -> Tensor:
        batch = _with_rank(convert(data), 3, "audio of shape [count, frames, channels]")
        rate = casts.cast(convert(sample_rate), dtypes.int32)
        clips = mapping.map_fn(
            lambda clip: wav.encode_wav(clip, rate),
            casts.cast(_first(batch, max_outputs), dtypes.float32),
            fn_output_signature=dtypes.string,
        )
        labels = filling.fill(shaping.shape(clips), "")
        return joining.stack([clips, labels], axis=1)

    return _write(name, step, plugin_metadata("audio", description, _WAV_ENCODING), make)


def strings_of(data: Any) -> Tensor:
    tensor = convert(data)
    if tensor.dtype is not dtypes.string:
        raise TypeError(f"A text summary needs strings, but got {tensor.dtype.name}.")
    return tensor


def text(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    """Writes Markdown. A vector or a matrix of strings is shown as a table."""
    return _write(name, step, plugin_metadata("text", description), lambda: strings_of(data))
