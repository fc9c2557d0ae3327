"""The public Fourier transforms."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, filling, gathering, logic, rearranging, shaping, static_values
from headrace._src.ops.signal import sizes
from headrace._src.ops.signal.fourier_ops import COMPLEX_OF, Transform
from headrace._src.ops.signal.sizes import Size


def _operand(transform: Transform, value: Any) -> Tensor:
    is_real = transform.kind == "RFFT"
    allowed = frozenset(COMPLEX_OF) if is_real else dtypes.COMPLEX
    # As in TensorFlow, even a NumPy array of doubles is taken in single precision.
    x = convert(value, name="input", hint=dtypes.float32 if is_real else dtypes.complex64)
    if x.dtype not in allowed:
        raise ValueError(
            f"{transform.op_type} needs {dtypes.describe(allowed)}, not {x.dtype.name}."
        )
    shapes.with_rank_at_least(x.spec.shape, transform.rank or 1, "The input")
    return x


def _lengths(transform: Transform, x: Tensor, fft_length: Any, axes: Sequence[int]) -> list[Size]:
    if fft_length is not None:
        given = convert(fft_length, name="fft_length")
        shapes.merge(given.spec.shape, (len(axes),), "The shapes of fft_length and the axes")
        return [sizes.as_size(given[n], "fft_length") for n in range(len(axes))]
    lengths = [shaping.size_of(x, axis) for axis in axes]
    if transform.kind == "IRFFT":
        lengths[-1] = sizes.at_least(2 * (lengths[-1] - 1), 0)
    return lengths


def _padded_and_transformed(
    transform: Transform, x: Tensor, lengths: list[Size], axes: Sequence[int], name: str
) -> Tensor:
    for axis, needed in zip(axes, transform.input_sizes(lengths), strict=True):
        x = sizes.padded(x, axis, needed)
    return transform.apply(x, lengths, axes, name)


def _complex(kind: str, rank: int) -> Callable[..., Tensor]:
    transform = Transform(kind, rank)

    def function(input: Any, name: str | None = None) -> Tensor:
        with op_scope(name, transform.op_type, input) as scope:
            return transform.apply(_operand(transform, input), None, (), scope)

    function.__doc__ = f"The {kind} over the last {rank} axes."
    return function


def _real(kind: str, rank: int) -> Callable[..., Tensor]:
    transform = Transform(kind, rank)

    def function(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
        with op_scope(name, transform.op_type.lower(), input_tensor, fft_length) as scope:
            x, axes = _operand(transform, input_tensor), transform.last_axes()
            lengths = _lengths(transform, x, fft_length, axes)
            if fft_length is None:
                return transform.apply(x, lengths, axes, scope)
            return _padded_and_transformed(transform, x, lengths, axes, scope)

    function.__doc__ = f"The {kind} over the last {rank} axes, cut or padded to suit `fft_length`."
    return function


def _named_axes(x: Tensor, fft_length: Any, axes: Any) -> list[int]:
    if axes is None:
        count = x.spec.rank if fft_length is None else shapes.size(convert(fft_length).spec.shape)
        axes = None if count is None else list(range(-count, 0))
    constant = None if axes is None else static_values.get_static_value(convert(axes))
    if constant is None:
        raise ValueError("The axes must be constants, or follow from a known rank or fft_length.")
    return constant.ravel().tolist()


def _over_any_axes(kind: str) -> Callable[..., Tensor]:
    transform = Transform(kind, None)

    def function(
        input_tensor: Any,
        fft_length: Any = None,
        axes: Any = None,
        norm: str | None = None,
        name: str | None = None,
    ) -> Tensor:
        powers = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}
        if norm not in powers:
            raise ValueError(f"norm must be 'backward', 'ortho' or 'forward', but is {norm!r}.")
        with op_scope(name, transform.op_type.lower(), input_tensor, fft_length) as scope:
            x = _operand(transform, input_tensor)
            axes = _named_axes(x, fft_length, axes)
            lengths = _lengths(transform, x, fft_length, axes)
            result = _padded_and_transformed(transform, x, lengths, axes, scope)
            if not powers[norm]:
                return result
            count = casts.cast(math.prod(lengths), result.dtype.real_dtype)
            scale = casts.cast(count ** powers[norm], result.dtype)
            return result * scale if kind.startswith("I") else result / scale

    function.__doc__ = f"The {kind} over `axes`, scaled as NumPy does for the same `norm`."
    return function


fft, fft2d, fft3d = (_complex("FFT", rank) for rank in (1, 2, 3))
ifft, ifft2d, ifft3d = (_complex("IFFT", rank) for rank in (1, 2, 3))
rfft, rfft2d, rfft3d = (_real("RFFT", rank) for rank in (1, 2, 3))
irfft, irfft2d, irfft3d = (_real("IRFFT", rank) for rank in (1, 2, 3))
fftnd, ifftnd, rfftnd, irfftnd = map(_over_any_axes, ("FFT", "IFFT", "RFFT", "IRFFT"))


def _rolled_halfway(value: Any, axes: Any, direction: int) -> Tensor:
    x = convert(value, name="x")
    rank = shaping.rank(x)
    axes = filling.range(rank) if axes is None else convert(axes)
    lengths = gathering.gather(shaping.shape(x), logic.where(axes < 0, axes + rank, axes))
    return rearranging.roll(x, direction * (lengths // 2), axes)


def fftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """Moves the zero frequency to the middle of `axes`, or of all of them."""
    with op_scope(name, "fftshift", x):
        return _rolled_halfway(x, axes, 1)


def ifftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """Undoes `fftshift`."""
    with op_scope(name, "ifftshift", x):
        return _rolled_halfway(x, axes, -1)
