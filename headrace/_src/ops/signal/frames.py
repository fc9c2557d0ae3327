"""Cutting a signal into frames and joining them again, with a transform of each between."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, filling, gathering, joining, reductions, segments, shaping
from headrace._src.ops.signal import cosine, fourier, sizes
from headrace._src.ops.signal.sizes import Size
from headrace._src.ops.signal.windows import hann_window, vorbis_window

Window = Callable[..., Tensor] | None


def _positions(count: Size, length: Size, step: Size) -> Tensor:
    """Where in the signal each sample of each frame lies."""
    return shaping.expand_dims(filling.range(count) * step, 1) + filling.range(length)


def frame(
    signal: Any,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: Any = -1,
    name: str | None = None,
) -> Tensor:
    """Replaces `axis` with frames and their samples. `pad_end` keeps those that run off the end."""
    with op_scope(name, "frame", signal, frame_length, frame_step, pad_value):
        x = convert(signal, name="signal")
        shape = shapes.with_rank_at_least(x.spec.shape, 1, "The signal")
        length = sizes.as_size(frame_length, "frame_length")
        step = sizes.as_size(frame_step, "frame_step", least=1)
        axis = sizes.as_size(axis, "axis", least=-(x.spec.rank or 2**31))
        if shape is not None and sizes.known(axis) is not None:
            axis = shapes.normalize_axis(axis, len(shape))
        samples = shaping.size_of(x, axis)
        count = (
            -(-samples // step) if pad_end else sizes.at_least((samples - length) // step + 1, 0)
        )
        if pad_end:
            x = sizes.padded(x, axis, (count - 1) * step + length, pad_value)
        result = gathering.gather(x, _positions(count, length, step), axis=axis)
        result.set_shape(sizes.replace_axis(shape, axis, count, length))
        return result


def overlap_and_add(signal: Any, frame_step: Any, name: str | None = None) -> Tensor:
    """Sums the frames along the last two axes, each `frame_step` later than the one before."""
    with op_scope(name, "overlap_and_add", signal, frame_step):
        x = convert(signal, name="signal")
        shape = shapes.with_rank_at_least(x.spec.shape, 2, "The signal")
        step = sizes.as_size(frame_step, "frame_step", least=1)
        count, length = shaping.size_of(x, -2), shaping.size_of(x, -1)
        total, batch = sizes.at_least((count - 1) * step + length, 0), shaping.shape(x)[:-2]
        by_frame = shaping.reshape(x, [reductions.reduce_prod(batch), count, length])
        samples_first = shaping.transpose(by_frame, [1, 2, 0])
        sums = segments.unsorted_segment_sum(samples_first, _positions(count, length, step), total)
        result = shaping.reshape(
            shaping.transpose(sums, [1, 0]), joining.concat([batch, [total]], 0)
        )
        result.set_shape(shape and sizes.replace_axis(shape[:-1], -1, total))
        return result


def _fft_length(fft_length: Any, frame_length: Size) -> Size:
    """By default, the least power of two that holds a frame."""
    if fft_length is not None:
        return sizes.as_size(fft_length, "fft_length")
    if isinstance(frame_length, int):
        return 1 << max(frame_length - 1, 0).bit_length()
    powers = convert([1 << n for n in range(31)])
    return 1 + reductions.reduce_sum(powers * casts.cast(powers < frame_length, dtypes.int32))


def _windowed(frames: Tensor, length: Size, window_fn: Window, flat: float = 1.0) -> Tensor:
    if window_fn is None:
        return frames if flat == 1 else frames * flat
    return frames * window_fn(convert(length), dtype=frames.dtype)


def stft(
    signals: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Window = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    """The real FFT of each windowed frame of the last axis."""
    with op_scope(name, "stft", signals, frame_length, frame_step):
        length = sizes.as_size(frame_length, "frame_length")
        frames = _windowed(frame(signals, length, frame_step, pad_end), length, window_fn)
        return fourier.rfft(frames, [_fft_length(fft_length, length)])


def inverse_stft(
    stfts: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Window = hann_window,
    name: str | None = None,
) -> Tensor:
    """Overlaps the windowed inverse FFTs. `inverse_stft_window_fn` makes that undo `stft`."""
    with op_scope(name, "inverse_stft", stfts):
        length = sizes.as_size(frame_length, "frame_length")
        frames = sizes.resized(fourier.irfft(stfts, [_fft_length(fft_length, length)]), -1, length)
        return overlap_and_add(_windowed(frames, length, window_fn), frame_step)


def inverse_stft_window_fn(
    frame_step: Any, forward_window_fn: Callable[..., Tensor] = hann_window, name: str | None = None
) -> Callable[..., Tensor]:
    """The window function with which `inverse_stft` undoes an `stft` with the forward one."""

    def inverse_window(frame_length: Any, dtype: Any) -> Tensor:
        with op_scope(name, "inverse_stft_window_fn", frame_length, frame_step):
            step = sizes.as_size(frame_step, "frame_step", least=1)
            forward = forward_window_fn(frame_length, dtype=dtype)
            phases = filling.range(shaping.size_of(forward, 0)) % step
            power = segments.unsorted_segment_sum(forward * forward, phases, step)
            return forward / gathering.gather(power, phases)

    return inverse_window


def mdct(
    signals: Any,
    frame_length: Any,
    window_fn: Window = vorbis_window,
    pad_end: bool = False,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The modified cosine transform of frames that overlap by half."""
    with op_scope(name, "mdct", signals, frame_length):
        length = sizes.as_size(frame_length, "frame_length", least=4)
        if isinstance(length, int) and length % 4:
            raise ValueError(f"frame_length must be a multiple of 4, but is {length}.")
        frames = frame(signals, length, length // 2, pad_end)
        a, b, c, d = joining.split(_windowed(frames, length, window_fn, math.sqrt(0.5)), 4, -1)
        folded = joining.concat([-c[..., ::-1] - d, a - b[..., ::-1]], -1)
        return cosine.dct(folded, 4, norm=norm)


def inverse_mdct(
    mdcts: Any, window_fn: Window = vorbis_window, norm: str | None = None, name: str | None = None
) -> Tensor:
    """Undoes `mdct` with the same window and norm, but for half a frame at each end."""
    with op_scope(name, "inverse_mdct", mdcts):
        folded = cosine.dct(mdcts, 4, norm=norm)
        half = shaping.size_of(folded, -1)
        folded = folded if norm else folded / casts.cast(2 * half, folded.dtype)
        late, early = joining.split(folded, 2, -1)
        frames = joining.concat([early, -early[..., ::-1], -late[..., ::-1], -late], -1)
        return overlap_and_add(_windowed(frames, 2 * half, window_fn, math.sqrt(0.5)), half)
