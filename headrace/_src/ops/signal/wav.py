"""WAV files. Integer and float samples are read, and 16-bit ones are written."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor

_CHUNK = struct.Struct("<4sI")
_FORMAT = struct.Struct("<HHIIHH")
"""The coding, channels, frames a second, bytes a second, bytes a frame and bits a sample."""
_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_READABLE = {_PCM: (8, 16, 24, 32), _FLOAT: (32, 64)}
"""The bits a sample, by coding."""
_UNKNOWN_SIZE = 2**32 - 1
"""What a program that writes to a pipe gives its data chunk."""
_FULL_SCALE = 2**15
_MOST_SAMPLES = 2**31 - 1


class DecodeWav(NamedTuple):
    audio: Any
    sample_rate: Any


def _chunks(contents: bytes) -> list[memoryview]:
    """The format and the data. Each is a view, so no size in the file allocates anything."""
    if contents[:4] != b"RIFF" or contents[8:12] != b"WAVE":
        raise ValueError("the contents do not start as a WAV file does")
    found: dict[bytes, memoryview] = {}
    at = 12
    while len(found) < 2:
        if at + _CHUNK.size > len(contents):
            raise ValueError("the WAV file ends without a format chunk and a data chunk")
        label, size = _CHUNK.unpack_from(contents, at)
        at += _CHUNK.size
        size = len(contents) - at if (label, size) == (b"data", _UNKNOWN_SIZE) else size
        if size > len(contents) - at:
            raise ValueError(f"the WAV chunk {label!r} claims {size} of {len(contents) - at} bytes")
        if label in (b"fmt ", b"data"):
            found[label] = memoryview(contents)[at : at + size]
        at += size + size % 2
    return [found[b"fmt "], found[b"data"]]


def _format(header: memoryview) -> tuple[int, int, int, int]:
    """The coding, bytes a sample, channels and frames a second."""
    if len(header) < _FORMAT.size:
        raise ValueError(f"the WAV format chunk has only {len(header)} bytes")
    coding, channels, rate, byte_rate, frame_bytes, bits = _FORMAT.unpack_from(header)
    if coding == _EXTENSIBLE:
        coding = int.from_bytes(header[24:26], "little")
    if bits not in _READABLE.get(coding, ()):
        problem = f"this has {bits} bits and coding {coding}"
        raise ValueError(f"only PCM of 8 to 32 bits and floats are read, but {problem}")
    width = bits // 8
    if not channels or (frame_bytes, byte_rate) != (width * channels, width * channels * rate):
        raise ValueError(f"the WAV header's sizes do not fit {channels} channels at {rate} Hz")
    return coding, width, channels, rate


def _samples(data: memoryview, coding: int, width: int) -> np.ndarray:
    if coding == _FLOAT:
        return np.frombuffer(data, f"<f{width}")
    if width == 1:  # Only these are unsigned.
        return np.frombuffer(data, np.uint8) / np.float32(128) - 1
    if width == 3:
        padded = np.pad(np.frombuffer(data, np.uint8).reshape(-1, 3), [(0, 0), (1, 0)])
        data, width = padded.ravel().data, 4
    return np.frombuffer(data, f"<i{width}") / np.float32(2 ** (8 * width - 1))


def _infer_decode(contents: Spec, desired_channels: int, desired_samples: int) -> list[Spec]:
    shapes.with_rank(contents.shape, 0, "contents")
    if min(desired_channels, desired_samples) < -1:
        raise ValueError("desired_channels and desired_samples must each be -1 or a count")
    dims = tuple(None if count == -1 else count for count in (desired_samples, desired_channels))
    return [Spec(dtypes.float32, dims), Spec(dtypes.int32, ())]


def _decode(contents: np.ndarray, desired_channels: int, desired_samples: int) -> list[Any]:
    header, data = _chunks(contents.item())
    coding, width, channels, rate = _format(header)
    count = len(data) // (width * channels)
    samples = _samples(data[: count * channels * width], coding, width).reshape(count, channels)
    rows = count if desired_samples == -1 else desired_samples
    columns = channels if desired_channels == -1 else desired_channels
    if max(rows, 1) * columns > _MOST_SAMPLES:
        raise ValueError(f"{rows} samples of {columns} channels are more than {_MOST_SAMPLES}")
    audio = np.zeros((rows, columns), np.float32)
    audio[:count] = samples[:rows].take(np.arange(columns), 1, mode="clip")
    return [audio, rate]


DECODE = define(
    OpDef(
        "DecodeWav",
        "contents: string",
        _infer_decode,
        _decode,
        attrs={"desired_channels": -1, "desired_samples": -1},
        compiles=False,
    )
)


def decode_wav(
    contents: Any, desired_channels: int = -1, desired_samples: int = -1, name: str | None = None
) -> DecodeWav:
    """The samples, in [-1, 1) with a column for each channel, and their rate.

    Further channels repeat the last, and further samples are zero.
    """
    desired = {"desired_channels": desired_channels, "desired_samples": desired_samples}
    return DecodeWav(*apply(DECODE, contents, name=name, **desired))


def _infer_encode(audio: Spec, sample_rate: Spec) -> Spec:
    shapes.with_rank(audio.shape, 2, "audio")
    shapes.with_rank(sample_rate.shape, 0, "sample_rate")
    return Spec(dtypes.string, ())


def encode(audio: np.ndarray, sample_rate: np.ndarray) -> np.ndarray:
    channels, rate = audio.shape[1], sample_rate.item()
    if not (0 < channels < 2**15 and 0 < rate * channels < 2**31 and audio.size < 2**31 - 18):
        raise ValueError(f"a WAV file cannot hold audio of shape {list(audio.shape)} at {rate} Hz")
    scaled = np.nan_to_num(audio.astype(np.float64) * _FULL_SCALE)
    rounded = np.trunc(scaled + np.copysign(0.5, scaled))
    data = rounded.clip(-_FULL_SCALE, _FULL_SCALE - 1).astype("<i2").tobytes()
    header = _FORMAT.pack(_PCM, channels, rate, 2 * channels * rate, 2 * channels, 16)
    start = b"WAVE" + _CHUNK.pack(b"fmt ", len(header)) + header + _CHUNK.pack(b"data", len(data))
    return np.array(_CHUNK.pack(b"RIFF", len(start) + len(data)) + start + data, object)


ENCODE = define(
    OpDef("EncodeWav", "audio: float32, sample_rate: int32", _infer_encode, encode, compiles=False)
)


def encode_wav(audio: Any, sample_rate: Any, name: str | None = None) -> Tensor:
    """A WAV file of `audio`, which has a column for each channel and is clipped to [-1, 1)."""
    return apply(ENCODE, audio, sample_rate, name=name)
