"""Window functions."""

from __future__ import annotations

import math
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, casts, joining, logic, scans, unary
from headrace._src.ops.signal import sizes
from headrace._src.ops.special import bessel


def _checked(window_length: Any, dtype: Any) -> tuple[sizes.Size, DType]:
    dtype = dtypes.as_dtype(dtype)
    if not dtype.is_floating:
        raise ValueError(f"A window's dtype must be a float, not {dtype.name}.")
    return sizes.as_size(window_length, "window_length"), dtype


def _raised_cosine(window_length: Any, periodic: Any, dtype: Any, floor: float) -> Tensor:
    length, dtype = _checked(window_length, dtype)
    # As in TensorFlow, a window of odd length is symmetric even if it is called periodic.
    period = length - 1 + casts.cast(convert(periodic), dtypes.int32) * (1 - length % 2)
    angles = 2 * math.pi * sizes.counting(length, dtype) / casts.cast(period, dtype)
    window = (1 + floor) / 2 - (1 - floor) / 2 * unary.cos(angles)
    return logic.where(logic.equal(length, 1), 1, window)


def hann_window(
    window_length: Any, periodic: Any = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """One period of a cosine, which rises from 0 to 1."""
    with op_scope(name, "hann_window", window_length, periodic):
        return _raised_cosine(window_length, periodic, dtype, 0.0)


def hamming_window(
    window_length: Any, periodic: Any = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """One period of a cosine, which rises from 0.08 to 1."""
    with op_scope(name, "hamming_window", window_length, periodic):
        return _raised_cosine(window_length, periodic, dtype, 0.08)


def vorbis_window(
    window_length: Any, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """The Vorbis codec's window, which lets the MDCT be inverted."""
    with op_scope(name, "vorbis_window", window_length):
        length, dtype = _checked(window_length, dtype)
        angles = (sizes.counting(length, dtype) + 0.5) * math.pi / casts.cast(length, dtype)
        return unary.sin(math.pi / 2 * unary.square(unary.sin(angles)))


def kaiser_window(
    window_length: Any, beta: Any = 12.0, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """Kaiser's window. A greater `beta` makes it narrower."""
    with op_scope(name, "kaiser_window", window_length, beta):
        length, dtype = _checked(window_length, dtype)
        beta = casts.cast(convert(beta, hint=dtype), dtype)
        span = casts.cast(length - 1, dtype)
        offsets = binary.divide_no_nan(2 * sizes.counting(length, dtype) - span, span)
        heights = beta * unary.sqrt(1 - unary.square(offsets))
        return unary.exp(heights - beta) * bessel.bessel_i0e(heights) / bessel.bessel_i0e(beta)


def kaiser_bessel_derived_window(
    window_length: Any, beta: Any = 12.0, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """A window made from the running sum of Kaiser's, which lets the MDCT be inverted."""
    with op_scope(name, "kaiser_bessel_derived_window", window_length, beta):
        length, dtype = _checked(window_length, dtype)
        sums = scans.cumsum(kaiser_window(length // 2 + 1, beta, dtype))
        rising = unary.sqrt(sums[:-1] / sums[-1])
        return joining.concat([rising, rising[::-1]], 0)
