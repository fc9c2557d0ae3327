"""Local response normalization, and its gradient op."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import binary, joining, windowing

_ATTRS = {"depth_radius": 5, "bias": 1.0, "alpha": 1.0, "beta": 0.5}


def _infer(x: Spec, *others: Spec, depth_radius: int, **attrs: Any) -> Spec:
    if depth_radius < 0:
        raise ValueError(f"depth_radius must not be negative, but is {depth_radius}")
    shape: shapes.Shape = shapes.with_rank(x.shape, 4)
    for other in others:
        shape = shapes.merge(shape, other.shape)
    return Spec(x.dtype, shape)


def _nearby_sums(x: Array, radius: int) -> Array:
    radius = min(radius, x.shape[3])
    sweep = windowing.Sweep(x.shape[3], 2 * radius + 1, 1, 1, radius, radius)
    return primitives.total(windowing.unfold(x, {3: sweep}), [4])


def _normalize(x: Array, depth_radius: int, bias: float, alpha: float, beta: float) -> Array:
    return x * (bias + alpha * _nearby_sums(x * x, depth_radius)) ** -beta


def _backprop(
    dy: Array, x: Array, y: Array, depth_radius: int, bias: float, alpha: float, beta: float
) -> Array:
    norm = bias + alpha * _nearby_sums(x * x, depth_radius)
    return dy * norm**-beta - 2 * alpha * beta * x * _nearby_sums(dy * y / norm, depth_radius)


def _second_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    dy, x, y = op.inputs
    radius, bias, alpha, beta = (op.attrs[key] for key in _ATTRS)

    def nearby_sums(v: Tensor) -> Tensor:
        padded = joining.pad(v, [[0, 0]] * 3 + [[radius, radius]])
        return binary.add_n(
            [padded[..., n : n - 2 * radius or None] for n in range(2 * radius + 1)]
        )

    norm = bias + alpha * nearby_sums(x * x)
    direct, shared = grad * norm**-beta, -2 * alpha * beta * nearby_sums(grad * x) / norm
    to_norm = -(beta * direct + shared * y) * dy / norm
    to_x = 2 * alpha * (x * nearby_sums(to_norm) - beta * grad * nearby_sums(dy * y / norm))
    return [direct + shared * y, to_x, shared * dy]


_LRN_GRAD = define(
    OpDef(
        "LRNGrad",
        "input_grads: T, input_image: T, output_image: T",
        _infer,
        _backprop,
        _second_gradient,
        _ATTRS,
        dtypes.FLOATS,
    )
)
LRN = define(
    OpDef(
        "LRN",
        "input: T",
        _infer,
        _normalize,
        lambda op, grad: apply(_LRN_GRAD, grad, op.inputs[0], op.outputs[0], **op.attrs),
        _ATTRS,
        dtypes.FLOATS,
    )
)


def local_response_normalization(
    input: Any,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: str | None = None,
) -> Tensor:
    """`input / (bias + alpha * s) ** beta`, where s sums the squares of the nearby channels."""
    numbers = {"bias": float(bias), "alpha": float(alpha), "beta": float(beta)}
    return apply(LRN, input, name=name, depth_radius=int(depth_radius), **numbers)
