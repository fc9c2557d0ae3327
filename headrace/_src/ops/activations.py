"""Activation functions, and the bias that comes before them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import casts, filling, joining, logic, matmul, unary

_SELU_SCALE = 1.0507009873554805
_SELU_FLOOR = 1.7580993408473768
"""How far below zero selu levels out."""


def _define_activation(
    op_type: str,
    kernel: Callable[..., Array],
    backprop: Callable[..., Array],
    curvature: Callable[[Tensor, Tensor], Tensor] | None = None,
    *,
    from_output: bool = False,
    accepts: frozenset[dtypes.DType] = dtypes.FLOATS,
    **attrs: Any,
) -> OpDef:
    """Defines an activation and its gradient op.

    `backprop(g, v)` is g times the slope at v, which is the op's input or, `from_output`, its
    output. `curvature(g, v)` is g times the derivative of that slope, where it is not zero.
    """

    def gradient(op: Operation, grad: Tensor) -> Tensor:
        return apply(grad_op, grad, op.outputs[0] if from_output else op.inputs[0], **op.attrs)

    def second_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
        first, at = op.inputs
        bend = curvature(grad * first, at) if curvature else filling.zeros_like(at)
        return [apply(grad_op, grad, at, **op.attrs), bend]

    def infer(x: Spec, other: Spec | None = None, **attrs: Any) -> Spec:
        return Spec(x.dtype, shapes.merge(x.shape, other.shape if other else None))

    inputs = "gradients: T, outputs: T" if from_output else "gradients: T, features: T"
    grad_op = OpDef(f"{op_type}Grad", inputs, infer, backprop, second_gradient, attrs, accepts)
    define(grad_op)
    return define(OpDef(op_type, "features: T", infer, kernel, gradient, attrs, accepts))


def _where_negative(grad: Tensor, y: Tensor) -> Tensor:
    return logic.where(y < 0, grad, filling.zeros_like(grad))


RELU = _define_activation(
    "Relu",
    lambda x: np.maximum(x, 0),
    lambda g, y: np.where(y > 0, g, 0),
    from_output=True,
    accepts=dtypes.REALS,
)
RELU6 = _define_activation(
    "Relu6",
    lambda x: np.clip(x, 0, 6),
    lambda g, y: np.where((y > 0) & (y < 6), g, 0),
    from_output=True,
    accepts=dtypes.REALS,
)
LEAKY_RELU = _define_activation(
    "LeakyRelu",
    lambda x, alpha: np.where(x > 0, x, x * alpha),
    lambda g, x, alpha: np.where(x > 0, g, g * alpha),
    alpha=0.2,
)
ELU = _define_activation(
    "Elu",
    lambda x: np.where(x < 0, np.expm1(x), x),
    lambda g, y: np.where(y >= 0, g, g * (y + 1)),
    _where_negative,
    from_output=True,
)
SELU = _define_activation(
    "Selu",
    lambda x: np.where(x < 0, _SELU_FLOOR * np.expm1(x), _SELU_SCALE * x),
    lambda g, y: g * np.where(y >= 0, _SELU_SCALE, y + _SELU_FLOOR),
    _where_negative,
    from_output=True,
)
SOFTSIGN = _define_activation(
    "Softsign",
    lambda x: x / (1 + np.abs(x)),
    lambda g, x: g / np.square(1 + np.abs(x)),
    lambda g, x: -2 * g * unary.sign(x) / (1 + unary.abs(x)) ** 3,
)


@dispatch.elementwise
def relu(features: Any, name: str | None = None) -> Tensor:
    """`max(features, 0)`."""
    return apply(RELU, features, name=name)


@dispatch.elementwise
def relu6(features: Any, name: str | None = None) -> Tensor:
    """`min(max(features, 0), 6)`."""
    return apply(RELU6, features, name=name)


@dispatch.elementwise
def leaky_relu(features: Any, alpha: Any = 0.2, name: str | None = None) -> Tensor:
    """`features`, scaled by `alpha` where they are negative. Integers become float32."""
    with op_scope(name, "LeakyRelu", features) as scope:
        x = convert(features, name="features")
        x = casts.cast(x, dtypes.float32) if x.dtype.is_integer else x
        # A float attribute has single precision, whatever the op's dtype.
        return apply(LEAKY_RELU, x, name=scope, alpha=float(np.float32(alpha)))


@dispatch.elementwise
def elu(features: Any, name: str | None = None) -> Tensor:
    """`features`, or `exp(features) - 1` where they are negative."""
    return apply(ELU, features, name=name)


@dispatch.elementwise
def selu(features: Any, name: str | None = None) -> Tensor:
    """The scaled elu that keeps a unit normal input's mean and variance."""
    return apply(SELU, features, name=name)


@dispatch.elementwise
def softsign(features: Any, name: str | None = None) -> Tensor:
    """`features / (1 + abs(features))`."""
    return apply(SOFTSIGN, features, name=name)


@dispatch.elementwise
def gelu(features: Any, approximate: bool = False, name: str | None = None) -> Tensor:
    """`features` times their standard normal CDF, or its tanh approximation."""
    with op_scope(name, "Gelu", features):
        x = convert(features, name="features")
        if not x.dtype.is_floating:
            raise ValueError(f"gelu needs floating-point features, but they are {x.dtype.name}.")
        if approximate:
            return 0.5 * x * (1 + unary.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
        return 0.5 * x * unary.erfc(x * -math.sqrt(0.5))


@dispatch.elementwise
def silu(features: Any, beta: Any = 1.0) -> Tensor:
    """`features * sigmoid(beta * features)`, also called swish."""
    with op_scope(None, "swish", features, beta):
        x = convert(features, name="features")
        return x * unary.sigmoid(casts.cast(convert(beta, name="beta"), x.dtype) * x)


def crelu(features: Any, axis: Any = -1, name: str | None = None) -> Tensor:
    """The relu of `features` and that of their negation, joined along `axis`."""
    with op_scope(name, "CRelu", features):
        x = convert(features, name="features")
        return relu(joining.concat([x, -x], axis))


def crelu_v1(features: Any, name: str | None = None, axis: Any = -1) -> Tensor:
    return crelu(features, axis, name)


# Bias


def _channel_axis(rank: int, data_format: str) -> int:
    return 1 if data_format == "NCHW" else rank - 1


def _infer_bias_add(x: Spec, bias: Spec, data_format: str) -> Spec:
    (length,) = shapes.with_rank(bias.shape, 1, "the bias")
    if x.shape is None:
        return Spec(x.dtype, None)
    shapes.with_rank_at_least(x.shape, 2)
    axis = _channel_axis(len(x.shape), data_format)
    channels = shapes.merge_dim(x.shape[axis], length, "the input's channels and the bias's")
    return Spec(x.dtype, (*x.shape[:axis], channels, *x.shape[axis + 1 :]))


def _bias_add(x: Array, bias: Array, data_format: str) -> Array:
    return x + bias.reshape(len(bias), *[1] * (x.ndim - 1 - _channel_axis(x.ndim, data_format)))


def _infer_bias_grad(dy: Spec, data_format: str) -> Spec:
    shape = shapes.with_rank_at_least(dy.shape, 2)
    return Spec(dy.dtype, (shape[_channel_axis(len(shape), data_format)] if shape else None,))


def _bias_grad(dy: Array, data_format: str) -> Array:
    kept = _channel_axis(dy.ndim, data_format)
    return primitives.total(dy, [axis for axis in range(dy.ndim) if axis != kept])


BIAS_ADD = define(
    OpDef(
        "BiasAdd",
        "value: T, bias: T",
        _infer_bias_add,
        _bias_add,
        lambda op, grad: [grad, apply("BiasAddGrad", grad, **op.attrs)],
        {"data_format": "NHWC"},
        dtypes.NUMBERS,
    )
)
define(
    OpDef(
        "BiasAddGrad",
        "out_backprop: T",
        _infer_bias_grad,
        _bias_grad,
        lambda op, grad: apply(BIAS_ADD, filling.zeros_like(op.inputs[0]), grad, **op.attrs),
        {"data_format": "NHWC"},
        dtypes.NUMBERS,
    )
)


def bias_add(
    value: Any, bias: Any, data_format: str | None = None, name: str | None = None
) -> Tensor:
    """Adds a vector along the channel axis: the last, or the second for a format like "NCHW"."""
    if data_format is not None and not re.fullmatch("NC.*|N.*C", data_format):
        raise ValueError(f"data_format must be like 'N...C' or 'NC...', but is {data_format!r}.")
    layout = "NCHW" if data_format and data_format.startswith("NC") else "NHWC"
    return apply(BIAS_ADD, value, bias, name=name, data_format=layout)


def xw_plus_b(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    """`matmul(x, weights) + biases`."""
    with op_scope(name, "xw_plus_b", x, weights, biases) as scope:
        return bias_add(matmul.matmul(x, weights), biases, name=scope)


def relu_layer(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    """`relu(matmul(x, weights) + biases)`."""
    with op_scope(name, "relu_layer", x, weights, biases) as scope:
        return relu(bias_add(matmul.matmul(x, weights), biases), name=scope)
