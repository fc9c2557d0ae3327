"""The Fourier transform ops: four kinds, each over the last 1, 2 or 3 axes, or over named ones."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OPS, OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import arguments, casts, filling, logic, shaping
from headrace._src.ops.signal import sizes
from headrace._src.ops.signal.sizes import Size

COMPLEX_OF = {dtypes.float32: dtypes.complex64, dtypes.float64: dtypes.complex128}
_SUFFIXES = {1: "", 2: "2D", 3: "3D", None: "ND"}
_NUMPY: dict[str, Any] = {
    "FFT": np.fft.fftn,
    "IFFT": np.fft.ifftn,
    "RFFT": np.fft.rfftn,
    "IRFFT": np.fft.irfftn,
}
_INVERSES = {"FFT": "IFFT", "IFFT": "FFT", "RFFT": "IRFFT", "IRFFT": "RFFT"}


def bins(length: Size) -> Size:
    """How many frequencies a real signal has. One of no length has none."""
    return (length + 2) // 2 - sizes.at_least(1 - length, 0)


class Transform(NamedTuple):
    kind: str
    rank: int | None
    """The number of last axes, or None if an input names the axes."""

    @property
    def op_type(self) -> str:
        return self.kind + _SUFFIXES[self.rank]

    @property
    def takes_lengths(self) -> bool:
        return self.rank is None or "R" in self.kind

    def last_axes(self) -> list[int]:
        return list(range(-(self.rank or 0), 0))

    def input_sizes(self, lengths: Sequence[Size]) -> list[Size]:
        return _halved(lengths) if self.kind == "IRFFT" else list(lengths)

    def output_sizes(self, lengths: Sequence[Size]) -> list[Size]:
        return _halved(lengths) if self.kind == "RFFT" else list(lengths)

    def result_dtype(self, dtype: DType) -> DType:
        return dtype.real_dtype if self.kind == "IRFFT" else COMPLEX_OF[dtype.real_dtype]

    def apply(self, x: Tensor, lengths: Any, axes: Sequence[int], name: Any = None) -> Tensor:
        steering = [lengths, axes] if self.rank is None else [lengths] * self.takes_lengths
        dtype = self.result_dtype(x.dtype)
        attrs = {"RFFT": {"Tcomplex": dtype}, "IRFFT": {"Treal": dtype}}.get(self.kind, {})
        return apply(OPS[self.op_type], x, *steering, name=name, **attrs)


def _halved(lengths: Sequence[Size]) -> list[Size]:
    return [*lengths[:-1], None if lengths[-1] is None else bins(lengths[-1])]


def _infer(transform: Transform, x: Spec, *steering: Spec, **declared: DType) -> Spec:
    dtype = transform.result_dtype(x.dtype)
    if wrong := set(declared.values()) - {dtype}:
        raise TypeError(f"the transform of {x.dtype.name} cannot be {wrong.pop().name}")
    shape = shapes.with_rank_at_least(x.shape, transform.rank or 1)
    if not steering:
        return Spec(dtype, shape)
    axes: Any = transform.last_axes() or arguments.vector_of(steering[1], "axes")
    if shape is None or not shapes.is_known(axes):
        return Spec(dtype, shapes.unknown(x.rank))
    axes = [shapes.normalize_axis(axis, len(shape)) for axis in axes]
    if not axes or len(set(axes)) < len(axes):
        raise ValueError(f"there must be some axes, and they must differ, but they are {axes}")
    shapes.merge(steering[0].shape, (len(axes),), "the shapes of fft_length and the axes")
    lengths = steering[0].as_shape() or (None,) * len(axes)
    for axis, needed in zip(axes, transform.input_sizes(lengths), strict=True):
        if needed and 0 < (shape[axis] or 0) < needed:
            raise ValueError(f"axis {axis} must have length {needed} or more, not {shape[axis]}")
    changed = dict(zip(axes, transform.output_sizes(lengths), strict=True))
    return Spec(dtype, tuple(changed.get(axis, dim) for axis, dim in enumerate(shape)))


def _kernel(transform: Transform, x: np.ndarray, *steering: np.ndarray, **_: DType) -> np.ndarray:
    axes = transform.last_axes() or steering[1].tolist()
    lengths = steering[0].tolist() if steering else [x.shape[axis] for axis in axes]
    if x.size and all(lengths):
        return _NUMPY[transform.kind](x, lengths, axes)
    shape = np.array(x.shape)
    shape[axes] = transform.output_sizes(lengths)
    return np.zeros(shape)


def _multiplicities(length: Size, trailing_axes: int, dtype: DType) -> Tensor:
    """How often each frequency of a real signal occurs in the whole spectrum."""
    is_own_mirror = logic.equal(2 * filling.range(bins(length)) % length, 0)
    return casts.cast(logic.where(is_own_mirror, 1, 2), dtype)[(..., *[None] * trailing_axes)]


def _gradient_axes(transform: Transform, op: Operation) -> list[int]:
    """The axes, counted from the end."""
    if transform.rank is not None:
        return transform.last_axes()
    axes, rank = op.inputs[2].spec.constant, op.inputs[0].spec.rank
    if axes is None or (rank is None and (axes >= 0).any()):
        raise ValueError(f"The gradient of {op.type} needs constant axes, and the input's rank.")
    return [axis if axis < 0 else axis - rank for axis in axes.tolist()]


def _gradient(transform: Transform, op: Operation, grad: Tensor) -> list[Tensor | None]:
    """The adjoint of each transform is a multiple of its inverse."""
    x, axes = op.inputs[0], _gradient_axes(transform, op)
    if transform.takes_lengths:
        lengths = [sizes.as_size(op.inputs[1][n], "fft_length") for n in range(len(axes))]
    else:
        lengths = [shaping.size_of(x, axis) for axis in axes]
    if transform.kind == "RFFT":
        grad /= _multiplicities(lengths[-1], -1 - axes[-1], grad.dtype)
    result = Transform(_INVERSES[transform.kind], transform.rank).apply(grad, lengths, axes)
    if transform.kind == "IRFFT":
        result *= _multiplicities(lengths[-1], -1 - axes[-1], result.dtype)
    count = casts.cast(math.prod(lengths), result.dtype)
    result = result / count if transform.kind.startswith("I") else result * count
    for axis in axes if transform.takes_lengths else ():
        result = sizes.resized(result, axis, shaping.size_of(x, axis))
    return [result, *[None] * (len(op.inputs) - 1)]


def _define(transform: Transform) -> None:
    inputs = ["input: T", "fft_length: static int32", "axes: static int32"]
    count = 3 if transform.rank is None else 1 + transform.takes_lengths
    attrs = {"RFFT": {"Tcomplex": dtypes.complex64}, "IRFFT": {"Treal": dtypes.float32}}
    define(
        OpDef(
            transform.op_type,
            ", ".join(inputs[:count]),
            functools.partial(_infer, transform),
            functools.partial(_kernel, transform),
            functools.partial(_gradient, transform),
            attrs.get(transform.kind, {}),
            frozenset(COMPLEX_OF) if transform.kind == "RFFT" else dtypes.COMPLEX,
            compiles=False,
        )
    )


for _kind in _NUMPY:
    for _rank in _SUFFIXES:
        _define(Transform(_kind, _rank))
