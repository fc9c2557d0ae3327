"""AudioSpectrogram and Mfcc, the front end of TensorFlow's speech command models."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.ops.signal.mel import BREAK_HERTZ

LEAST_ENERGY = 1e-12


def fft_length(window_size: int) -> int:
    return 1 << (window_size - 1).bit_length()


def _frame_count(samples: int, window_size: int, stride: int) -> int:
    return max((samples - window_size) // stride + 1, 0)


def _infer_spectrogram(x: Spec, window_size: int, stride: int, magnitude_squared: bool) -> Spec:
    if window_size < 2 or stride < 1:
        raise ValueError(
            f"the window_size {window_size} is under 2, or the stride {stride} under 1"
        )
    samples, channels = shapes.with_rank(x.shape, 2)
    frames = None if samples is None else _frame_count(samples, window_size, stride)
    return Spec(dtypes.float32, (channels, frames, fft_length(window_size) // 2 + 1))


def _spectrogram(
    x: np.ndarray, window_size: int, stride: int, magnitude_squared: bool
) -> np.ndarray:
    length = fft_length(window_size)
    if len(x) < window_size:
        return np.zeros((x.shape[1], 0, length // 2 + 1))
    frames = np.lib.stride_tricks.sliding_window_view(x.T, window_size, 1)[:, ::stride]
    magnitudes = np.abs(np.fft.rfft(frames * np.hanning(window_size + 1)[:-1], length))
    return magnitudes**2 if magnitude_squared else magnitudes


SPECTROGRAM = define(
    OpDef(
        "AudioSpectrogram",
        "input: float32",
        _infer_spectrogram,
        _spectrogram,
        attrs={"magnitude_squared": False},
        compiles=False,
    )
)


def _infer_mfcc(
    spectrogram: Spec,
    sample_rate: Spec,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Spec:
    if not 0 <= lower_frequency_limit < upper_frequency_limit:
        raise ValueError("the lower frequency limit must be at least 0, and under the upper one")
    if not 1 <= dct_coefficient_count <= filterbank_channel_count:
        raise ValueError("dct_coefficient_count must be from 1 to filterbank_channel_count")
    shapes.with_rank(sample_rate.shape, 0, "sample_rate")
    channels, frames, bins = shapes.with_rank(spectrogram.shape, 3, "the spectrogram")
    if bins is not None and bins < 2:
        raise ValueError(f"the spectrogram must have 2 or more bins, but has {bins}")
    return Spec(dtypes.float32, (channels, frames, dct_coefficient_count))


def _filterbank(bins: int, sample_rate: int, lower: float, upper: float, bands: int) -> np.ndarray:
    if sample_rate <= 0:
        raise ValueError(f"sample_rate must be positive, but is {sample_rate}")
    spacing, at = sample_rate / 2 / (bins - 1), np.arange(bins)[:, None]
    pitches, low, high = (np.log1p(x / BREAK_HERTZ) for x in (at * spacing, lower, upper))
    distances = (pitches - low) / (high - low) * (bands + 1) - np.arange(1, bands + 1)
    is_used = (at >= int(1.5 + lower / spacing)) & (at <= int(upper / spacing))
    return np.maximum(1 - np.abs(distances), 0) * is_used


def mfcc_matrices(
    bins: int,
    sample_rate: int,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """From magnitudes to the bands' energies, and from the logarithms of those to coefficients."""
    bands, limits = filterbank_channel_count, (lower_frequency_limit, upper_frequency_limit)
    filters = _filterbank(bins, sample_rate, *limits, bands)
    angles = np.outer(np.arange(bands) + 0.5, np.arange(dct_coefficient_count)) * np.pi / bands
    # TensorFlow gives zeros, and no error, for a limit beyond the spectrogram's last bin.
    fits = int(upper_frequency_limit / (sample_rate / 2 / (bins - 1))) < bins
    return filters, np.cos(angles) * np.sqrt(2 / bands) * fits


def _mfcc(spectrogram: np.ndarray, sample_rate: np.ndarray, **attrs: Any) -> np.ndarray:
    filters, cosines = mfcc_matrices(spectrogram.shape[-1], sample_rate.item(), **attrs)
    energies = np.sqrt(spectrogram, dtype=np.float64) @ filters
    return np.log(np.maximum(energies, LEAST_ENERGY)) @ cosines


MFCC = define(
    OpDef(
        "Mfcc",
        "spectrogram: float32, sample_rate: int32",
        _infer_mfcc,
        _mfcc,
        attrs={
            "upper_frequency_limit": 4000.0,
            "lower_frequency_limit": 20.0,
            "filterbank_channel_count": 40,
            "dct_coefficient_count": 13,
        },
        compiles=False,
    )
)
