"""Discrete cosine transforms, each by way of a real FFT."""

from __future__ import annotations

import math
from typing import Any

from headrace._src.core import shapes
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, filling, joining, logic, shaping, unary
from headrace._src.ops.signal import fourier, sizes
from headrace._src.ops.signal.sizes import Size


def _quarter_turn(x: Tensor, length: Size) -> Tensor:
    """exp(i pi k / 2N) for each k below N."""
    angles = sizes.counting(length, x.dtype) * (math.pi / 2) / casts.cast(length, x.dtype)
    return unary.exp(casts.complex(filling.zeros_like(angles), angles))


def _first_and_rest(first: float, rest: float, x: Tensor, length: Size) -> Tensor:
    return logic.where(filling.range(length) > 0, convert(rest, x.dtype), first)


def _type_1(x: Tensor, length: Size, is_ortho: bool) -> Tensor:
    return casts.real(fourier.rfft(joining.concat([x, x[..., -2:0:-1]], -1)))


def _type_2(x: Tensor, length: Size, is_ortho: bool) -> Tensor:
    spectrum = fourier.rfft(x, [2 * length])[..., :length]
    result = 2 * casts.real(spectrum * casts.conj(_quarter_turn(x, length)))
    if not is_ortho:
        return result
    weights = _first_and_rest(1 / 4, 1 / 2, x, length) / casts.cast(length, x.dtype)
    return result * unary.sqrt(weights)


def _type_3(x: Tensor, length: Size, is_ortho: bool) -> Tensor:
    count = casts.cast(length, x.dtype)
    weights = unary.sqrt(_first_and_rest(1, 1 / 2, x, length) * count) if is_ortho else count
    turns = _quarter_turn(x, length)
    return fourier.irfft(casts.cast(2 * weights * x, turns.dtype) * turns, [2 * length])[
        ..., :length
    ]


def _type_4(x: Tensor, length: Size, is_ortho: bool) -> Tensor:
    result = _type_2(x, 2 * length, False)[..., 1::2]
    return result * unary.rsqrt(2 * casts.cast(length, x.dtype)) if is_ortho else result


_TYPES = {1: _type_1, 2: _type_2, 3: _type_3, 4: _type_4}


def dct(
    input: Any,
    type: int = 2,
    n: Any = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The transform of type 1 to 4 along the last axis, which is first cut or padded to `n`."""
    if axis != -1:
        raise NotImplementedError(f"axis must be -1, but is {axis}.")
    if type not in _TYPES:
        raise ValueError(f"type must be 1, 2, 3 or 4, but is {type!r}.")
    if norm not in (None, "ortho") or (norm and type == 1):
        raise ValueError(f"norm must be None, or 'ortho' for types 2 to 4, but is {norm!r}.")
    with op_scope(name, "dct", input):
        x = convert(input, name="input")
        shapes.with_rank_at_least(x.spec.shape, 1, "The input")
        length = shaping.size_of(x, -1) if n is None else sizes.as_size(n, "n", least=1)
        if type == 1 and sizes.known(length) in (0, 1):
            raise ValueError("The transform of type 1 needs at least 2 samples.")
        x = x if n is None else sizes.resized(x, -1, length)
        result = _TYPES[type](x, length, norm == "ortho")
        result.set_shape(x.shape)
        return result


def idct(
    input: Any,
    type: int = 2,
    n: Any = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Undoes `dct` of the same type. Without `norm`, the result is too large by a factor."""
    with op_scope(name, "idct", input):
        return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm)
