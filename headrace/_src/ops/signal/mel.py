"""The mel scale, and cepstral coefficients."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, casts, joining, shaping, static_values, unary
from headrace._src.ops.signal import cosine, sizes

BREAK_HERTZ = 700.0
"""A pitch is a multiple of log(1 + f / BREAK_HERTZ). Evenly spaced bands do not need the factor."""


def _check_band(sample_rate: Any, lower: Any, upper: Any) -> None:
    rate, lower, upper = map(static_values.get_static_value, (sample_rate, lower, upper))
    if lower is not None and (lower < 0 or (upper is not None and lower >= upper)):
        raise ValueError(f"lower_edge_hertz must be in [0, {upper}), but is {lower}.")
    if rate is not None and (rate <= 0 or (upper is not None and upper > rate / 2)):
        raise ValueError(f"sample_rate must be at least twice {upper}, but is {rate}.")


def linear_to_mel_weight_matrix(
    num_mel_bins: Any = 20,
    num_spectrogram_bins: Any = 129,
    sample_rate: Any = 8000,
    lower_edge_hertz: Any = 125.0,
    upper_edge_hertz: Any = 3800.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """A column for each mel band: a triangle of height 1 over the spectrogram's bins."""
    dtype, band = dtypes.as_dtype(dtype), (sample_rate, lower_edge_hertz, upper_edge_hertz)
    if not dtype.is_floating:
        raise ValueError(f"dtype must be a float, not {dtype.name}.")
    with op_scope(name, "linear_to_mel_weight_matrix", num_mel_bins, num_spectrogram_bins, *band):
        _check_band(*band)
        bands = sizes.as_size(num_mel_bins, "num_mel_bins", least=1)
        bins = sizes.as_size(num_spectrogram_bins, "num_spectrogram_bins", least=1)
        rate, lower, upper = (casts.cast(convert(x, hint=dtype), dtype) for x in band)
        hertz = sizes.counting(bins, dtype)[1:] * (rate / 2 / casts.cast(bins - 1, dtype))
        pitches, low, high = (unary.log1p(x / BREAK_HERTZ) for x in (hertz, lower, upper))
        positions = (pitches - low) / (high - low) * casts.cast(bands + 1, dtype)
        distances = shaping.expand_dims(positions, 1) - (sizes.counting(bands, dtype) + 1)
        return joining.pad(binary.maximum(1 - unary.abs(distances), 0), [[1, 0], [0, 0]])


def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: Any, name: str | None = None) -> Tensor:
    """The cosine transform of the last axis, scaled as HTK scales it."""
    with op_scope(name, "mfccs_from_log_mel_spectrograms", log_mel_spectrograms):
        x = convert(log_mel_spectrograms, name="log_mel_spectrograms")
        bands = shaping.size_of(x, -1)
        if sizes.known(bands) == 0:
            raise ValueError("There must be at least one mel band.")
        return cosine.dct(x) * unary.rsqrt(2 * casts.cast(bands, x.dtype))
