"""Spectrograms, as products with tables of sines. No complex number is made."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.export import expressions as ex
from headrace._src.export.expressions import has_ranks, known, with_constants
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.binary import maximum
from headrace._src.ops.signal import speech
from headrace._src.ops.unary import log, sqrt

_LONGEST = 4096
"""A longer transform would put more than 64 MB of tables in the file."""


def _times(x: Tensor, matrix: np.ndarray) -> Tensor:
    return apply("Einsum", [x, matrix.astype(x.dtype.numpy)], equation="...i,ij->...j")


def _transform(x: Any, length: int, window: Any = 1.0) -> tuple[Tensor, Tensor]:
    """The real and imaginary parts of the transform along the last axis."""
    steps, bins = np.arange(x.shape[-1])[:, None], np.arange(length // 2 + 1)
    angles, weights = 2 * np.pi / length * (steps * bins % length), (steps < length) * window
    return _times(x, np.cos(angles) * weights), _times(x, -np.sin(angles) * weights)


def _follows_transform(op: Operation) -> bool:
    source = op.inputs[0].op
    if source.type != "RFFT" or not with_constants(1)(source):
        return False
    return source.inputs[0].shape[-1] is not None and 0 < known(source.inputs[1])[0] <= _LONGEST


@DECOMPOSITIONS.row("ComplexAbs", "Real", "Imag", "Angle", when=_follows_transform)
def _part(op: Operation, spectrum: Tensor, **attrs: Any) -> Tensor:
    x, length = spectrum.op.inputs
    real, imaginary = _transform(x, known(length)[0])
    if op.type == "ComplexAbs":
        return sqrt(real * real + imaginary * imaginary)
    return {"Real": real, "Imag": imaginary, "Angle": apply("Atan2", imaginary, real)}[op.type]


@DECOMPOSITIONS.row(
    "AudioSpectrogram", when=lambda op: has_ranks(op) and op.attrs["window_size"] <= _LONGEST
)
def _spectrogram(
    op: Operation, x: Tensor, window_size: int, stride: int, magnitude_squared: bool
) -> Tensor:
    count = maximum((ex.dims(x)[0] - window_size) // stride + 1, 0)
    places = ex.count_to(count, 1) * stride + np.arange(window_size, dtype=np.int32)
    frames = ex.gather(ex.transpose(x, [1, 0]), places, 1)
    window = np.hanning(window_size + 1)[:-1, None]
    real, imaginary = _transform(frames, speech.fft_length(window_size), window)
    power = real * real + imaginary * imaginary
    return power if magnitude_squared else sqrt(power)


@DECOMPOSITIONS.row("Mfcc", when=lambda op: with_constants(1)(op) and op.inputs[0].shape[-1])
def _mfcc(op: Operation, spectrogram: Any, sample_rate: Tensor, **attrs: Any) -> Tensor:
    filters, cosines = speech.mfcc_matrices(spectrogram.shape[-1], known(sample_rate), **attrs)
    return _times(log(maximum(_times(sqrt(spectrogram), filters), speech.LEAST_ENERGY)), cosines)
