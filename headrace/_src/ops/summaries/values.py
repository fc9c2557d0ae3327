"""Arrays as the values of a Summary."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from headrace._src.formats import tensors
from headrace._src.formats.events import HistogramProto, Summary, SummaryMetadata
from headrace._src.ops.images.codecs import png
from headrace._src.ops.signal import wav

_FLAT = 1e-6
"""An image with no greater magnitude is taken for blank."""


def parsed(message_class: Any, data: bytes) -> Any:
    try:
        return message_class.FromString(data)
    except DecodeError:
        raise ValueError(f"{data!r:.40} is not a serialized {message_class.__name__}") from None


def scalars(tags: np.ndarray, values: np.ndarray) -> Any:
    summary = Summary()
    for tag, value in zip(tags.flat, values.astype(np.float32).flat, strict=True):
        summary.value.add(tag=tag, simple_value=value)
    return summary


@functools.cache
def _bucket_limits() -> np.ndarray:
    """Each is a tenth further from zero than the last, from 1e-12 to 1e20."""
    growing = np.cumprod([1e-12, *[1.1] * 800])
    positive = np.append(growing[growing < 1e20], sys.float_info.max)
    return np.concatenate([-positive[::-1], [0], positive])


def histogram(tag: bytes, values: np.ndarray) -> Any:
    # Sorting uses vector instructions, and so beats a search for each value's bucket.
    ordered = np.sort(values, axis=None).astype(np.float64, copy=False)
    limits = _bucket_limits()
    least, most = (ordered[0], ordered[-1]) if ordered.size else (limits[-1], limits[0])
    if not np.isfinite([least, most]).all():
        kind = "Nan" if np.isnan(most) else "Infinity"
        raise ValueError(f"{kind} in summary histogram for: {tag.decode(errors='replace')}")
    counts = np.diff(np.searchsorted(ordered, limits[:-1]), prepend=0, append=ordered.size)
    # A run of empty buckets is stored as one.
    kept = (counts > 0) | np.append(counts[1:] > 0, True)
    histo = HistogramProto(
        min=least,
        max=most,
        num=ordered.size,
        sum=ordered.sum(),
        sum_squares=np.einsum("i,i", ordered, ordered),
        bucket_limit=limits[kept].tolist(),
        bucket=counts[kept].tolist(),
    )
    return Summary(value=[Summary.Value(tag=tag, histo=histo)])


def _numbered(tag: bytes, kind: bytes, number: int, limit: int) -> bytes:
    return b"%s/%s/%d" % (tag, kind, number) if limit > 1 else b"%s/%s" % (tag, kind)


def images(tag: bytes, batch: np.ndarray, limit: int, bad_color: np.ndarray) -> Any:
    summary = Summary()
    _, height, width, channels = batch.shape
    for number, pixels in enumerate(batch[:limit]):
        image = Summary.Image(height=height, width=width, colorspace=channels)
        image.encoded_image_string = png.encode(normalized(pixels, bad_color), -1)
        summary.value.add(tag=_numbered(tag, b"image", number, limit), image=image)
    return summary


def normalized(pixels: np.ndarray, bad_color: np.ndarray) -> np.ndarray:
    """An image in bytes that use their whole range. With negative values, zero is mid-gray."""
    if pixels.dtype == np.uint8:
        return pixels
    pixels = pixels.astype(np.float32)
    is_good = np.isfinite(pixels).all(-1, keepdims=True)
    pixels = np.where(is_good, pixels, 0)
    extent, (span, offset) = np.abs(pixels).max(), (127, 128) if pixels.min() < 0 else (255, 0)
    scaled = pixels * (0 if extent < _FLAT else np.float32(span) / extent) + offset
    return np.where(is_good, scaled, bad_color[: pixels.shape[-1]]).astype(np.uint8)


def audio(tag: bytes, batch: np.ndarray, sample_rate: float, limit: int) -> Any:
    if not sample_rate > 0:
        raise ValueError(f"sample_rate must be positive, but is {sample_rate}")
    summary = Summary()
    for number, clip in enumerate(batch[:limit]):
        frames = clip if clip.ndim == 2 else clip[:, None]
        sound = Summary.Audio(
            sample_rate=sample_rate,
            num_channels=frames.shape[1],
            length_frames=len(frames),
            encoded_audio_string=wav.encode(frames, np.array(max(round(sample_rate), 1))).item(),
            content_type="audio/wav",
        )
        summary.value.add(tag=_numbered(tag, b"audio", number, limit), audio=sound)
    return summary


def tensor(tag: bytes, array: np.ndarray, metadata: bytes | None) -> Any:
    summary = Summary()
    value = summary.value.add(tag=tag)
    if array.dtype == object:
        tensors.to_proto(np.array(array), value.tensor)  # A copy, so that each string is listed.
    else:
        tensors.to_proto(np.zeros(0, array.dtype), value.tensor)
        value.tensor.tensor_shape.CopyFrom(tensors.shape_proto(array.shape))
        value.tensor.tensor_content = array.tobytes()
    if metadata is not None:
        value.metadata.CopyFrom(parsed(SummaryMetadata, metadata))
    return summary


def merged(*inputs: np.ndarray) -> Any:
    summary = parsed(Summary, b"".join(data for array in inputs for data in array.flat))
    seen = set()
    for value in summary.value:
        if value.tag and value.tag in seen:
            raise ValueError(f"Duplicate tag {value.tag:.200} found in summary inputs")
        seen.add(value.tag)
    return summary
