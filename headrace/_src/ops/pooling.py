"""The pooling ops. Their kernels slide along whichever axes the window covers, in any layout."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import arguments, filling, shaping, windowing


class _Layout(NamedTuple):
    """A pooling op's attributes."""

    ksize: tuple[int, ...]
    strides: tuple[int, ...]
    padding: str
    data_format: str = "NHWC"
    explicit_paddings: tuple[int, ...] = ()

    @property
    def sliding(self) -> windowing.Sliding:
        return windowing.Sliding(self.strides, self.padding, self.explicit_paddings)

    def pooled_shape(self, shape: shapes.Shape) -> shapes.Dims:
        rank = len(windowing.data_format_for(len(self.data_format) - 2, self.data_format))
        self.sliding.check(rank, fixed_axes=[0])
        windowing.check_steps("ksize", self.ksize, rank, fixed_axes=[0])
        if any(width >= self.ksize[at // 2] for at, width in enumerate(self.explicit_paddings)):
            raise ValueError(
                f"padding {list(self.explicit_paddings)} must be less than ksize {list(self.ksize)}"
            )
        dims = enumerate(shapes.with_rank(shape, rank))
        return tuple(self.sliding.windows(axis, length, self.ksize[axis]) for axis, length in dims)

    def sweeps(self, shape: tuple[int, ...]) -> dict[int, windowing.Sweep]:
        """The sweep of each axis that is pooled."""
        every = (self.sliding.sweep(axis, n, self.ksize[axis]) for axis, n in enumerate(shape))
        return {axis: s for axis, s in enumerate(every) if s.size > 1 or s.stride > 1}


def _tap_axes(sweeps: dict[int, windowing.Sweep]) -> tuple[int, ...]:
    """The axes of an unfolded array that run within a window."""
    return tuple(axis + earlier + 1 for earlier, axis in enumerate(sweeps))


# Maximum


def _max_pool(x: Array, **attrs: Any) -> Array:
    sweeps = _Layout(**attrs).sweeps(x.shape)
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return np.max(windowing.unfold(x, sweeps, lowest), _tap_axes(sweeps))


def _first_maxima(x: Array, y: Array, sweeps: dict[int, windowing.Sweep]) -> Array:
    """Where, in unfolded `x`, each window first takes its maximum `y`."""
    taps = _tap_axes(sweeps)
    if x.dtype.kind == "f":  # Then there is a padding that equals no maximum.
        matches = windowing.unfold(x, sweeps, np.nan) == np.expand_dims(y, taps)
    else:
        inside = windowing.unfold(np.broadcast_to(True, x.shape), sweeps, False)
        matches = inside & (windowing.unfold(x, sweeps) == np.expand_dims(y, taps))
    return windowing.first_true(matches, taps)


def _max_pool_grad(x: Array, y: Array, dy: Array, **attrs: Any) -> Array:
    sweeps = _Layout(**attrs).sweeps(x.shape)
    dx = np.where(_first_maxima(x, y, sweeps), np.expand_dims(dy, _tap_axes(sweeps)), 0)
    return windowing.fold(dx, sweeps)


def _max_pool_grad_grad(x: Array, y: Array, ddx: Array, **attrs: Any) -> Array:
    sweeps = _Layout(**attrs).sweeps(x.shape)
    chosen = np.where(_first_maxima(x, y, sweeps), windowing.unfold(ddx, sweeps), 0)
    return primitives.total(chosen, _tap_axes(sweeps))


def _max_pool_with_argmax(
    x: Array, include_batch_in_index: bool, **attrs: Any
) -> tuple[Array, Array]:
    numbered = x.shape if include_batch_in_index else x.shape[1:]
    dtype = attrs.pop("Targmax").numpy
    positions = primitives.iota(math.prod(numbered), dtype, like=x).reshape(numbered)
    y = _max_pool(x, **attrs)
    return y, _max_pool_grad_grad(x, y, np.broadcast_to(positions, x.shape), **attrs)


# Mean


def _window_sizes(sweeps: dict[int, windowing.Sweep], like: Array) -> Array:
    """How many items of each window are not padding. It broadcasts against the pooled shape."""
    sizes = np.ones((), like.dtype)
    for axis, sweep in sweeps.items():
        starts = np.arange(sweep.windows) * sweep.stride - sweep.before
        inside = np.minimum(starts + sweep.size, sweep.length) - np.maximum(starts, 0)
        distinct = inside[:1] if len(set(inside)) == 1 else inside
        sizes = sizes * distinct.astype(like.dtype).reshape(-1, *[1] * (like.ndim - axis - 1))
    return sizes


def _avg_pool(x: Array, **attrs: Any) -> Array:
    sweeps = _Layout(**attrs).sweeps(x.shape)
    sums = primitives.total(windowing.unfold(x, sweeps), _tap_axes(sweeps))
    return sums / _window_sizes(sweeps, x)


def _avg_pool_grad(shape: np.ndarray, dy: Array, **attrs: Any) -> Array:
    sweeps = _Layout(**attrs).sweeps(tuple(shape.tolist()))
    dx = dy / _window_sizes(sweeps, dy)
    for axis, sweep in sweeps.items():
        spread = (*dx.shape[: axis + 1], sweep.size, *dx.shape[axis + 1 :])
        dx = windowing.fold(np.broadcast_to(np.expand_dims(dx, axis + 1), spread), {axis: sweep})
    return dx


# Shape rules


def _infer_pool(x: Spec, **attrs: Any) -> Spec:
    return Spec(x.dtype, _Layout(**attrs).pooled_shape(x.shape))


def _infer_with_argmax(x: Spec, include_batch_in_index: bool, **attrs: Any) -> tuple[Spec, Spec]:
    dtype = arguments.index_dtype(attrs.pop("Targmax"))
    pooled = _infer_pool(x, **attrs)
    return pooled, Spec(dtype, pooled.shape)


def _input_shape(shape: shapes.Shape, attrs: dict[str, Any], *pooled: Spec) -> shapes.Dims:
    """`shape`, once it is seen to pool to the shape of each of `pooled`."""
    expected = _Layout(**attrs).pooled_shape(shape)
    for spec in pooled:
        shapes.merge(expected, spec.shape, "the expected and the given pooled shape")
    return shapes.with_rank(shape, len(expected))


def _infer_max_grad(x: Spec, y: Spec, dy: Spec, **attrs: Any) -> Spec:
    return Spec(x.dtype, _input_shape(x.shape, attrs, y, dy))


def _infer_max_grad_grad(x: Spec, y: Spec, ddx: Spec, **attrs: Any) -> Spec:
    shape = _input_shape(shapes.merge(x.shape, ddx.shape), attrs, y)
    return _infer_pool(Spec(x.dtype, shape), **attrs)


def _infer_avg_grad(shape: Spec, dy: Spec, **attrs: Any) -> Spec:
    return Spec(dy.dtype, _input_shape(shape.as_shape(), attrs, dy))


# The ops


def _define_max_pool(name: str, **attrs: Any) -> OpDef:
    def gradient(op: Operation, grad: Tensor) -> Tensor:
        return apply(f"{name}Grad", op.inputs[0], op.outputs[0], grad, **op.attrs)

    def define_selection(op_type: str, infer: Any, kernel: Any, transpose: str) -> None:
        """Defines an op that is linear in its last input, and piecewise constant in the others."""

        def transposed(op: Operation, grad: Tensor) -> list[Tensor]:
            x, y, _ = op.inputs
            flat = [filling.zeros_like(x), filling.zeros_like(y)]
            return [*flat, apply(transpose, x, y, grad, **op.attrs)]

        inputs = "orig_input: T, orig_output: T, grad: T"
        define(OpDef(op_type, inputs, infer, kernel, transposed, attrs, dtypes.REALS))

    define_selection(f"{name}Grad", _infer_max_grad, _max_pool_grad, f"{name}GradGrad")
    define_selection(f"{name}GradGrad", _infer_max_grad_grad, _max_pool_grad_grad, f"{name}Grad")
    return define(OpDef(name, "input: T", _infer_pool, _max_pool, gradient, attrs, dtypes.REALS))


def _define_avg_pool(name: str, **attrs: Any) -> OpDef:
    def gradient(op: Operation, grad: Tensor) -> Tensor:
        return apply(f"{name}Grad", shaping.shape(op.inputs[0]), grad, **op.attrs)

    define(
        OpDef(
            f"{name}Grad",
            "orig_input_shape: static index, grad: T",
            _infer_avg_grad,
            _avg_pool_grad,
            lambda op, grad: [None, apply(name, grad, **op.attrs)],
            attrs,
            dtypes.FLOATS,
        )
    )
    return define(OpDef(name, "value: T", _infer_pool, _avg_pool, gradient, attrs, dtypes.FLOATS))


POOLS = {
    ("MAX", 2): _define_max_pool("MaxPool", data_format="NHWC", explicit_paddings=()),
    ("MAX", 3): _define_max_pool("MaxPool3D", data_format="NDHWC"),
    ("AVG", 2): _define_avg_pool("AvgPool", data_format="NHWC"),
    ("AVG", 3): _define_avg_pool("AvgPool3D", data_format="NDHWC"),
}
"""The op for each kind of pooling and number of spatial axes."""


def _with_argmax_gradient(op: Operation, grad: Tensor, _: Any) -> Tensor:
    layout = {key: op.attrs[key] for key in ("ksize", "strides", "padding")}
    return apply("MaxPoolGrad", op.inputs[0], op.outputs[0], grad, **layout)


MAX_POOL_WITH_ARGMAX = define(
    OpDef(
        "MaxPoolWithArgmax",
        "input: T",
        _infer_with_argmax,
        _max_pool_with_argmax,
        _with_argmax_gradient,
        attrs={"Targmax": dtypes.int64, "include_batch_in_index": False},
        accepts=dtypes.REALS,
    )
)
