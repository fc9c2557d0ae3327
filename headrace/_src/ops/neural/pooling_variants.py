"""Max pooling whose window is an input, and the gradients that follow recorded positions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OPS, OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import arguments, filling, pooling


def _define_v2(name: str, transpose: str) -> None:
    """The op of that name, with `ksize` and `strides` as two more inputs."""
    plain = OPS[name]

    def infer(*inputs: Spec, **attrs: Any) -> Any:
        *tensors, ksize, strides = inputs
        window = {"ksize": arguments.vector_of(ksize, "ksize")}
        window["strides"] = arguments.vector_of(strides, "strides")
        if all(map(shapes.is_known, window.values())):
            return plain.infer(*tensors, **window, **attrs)
        return Spec(inputs[0].dtype, shapes.unknown(4))

    def kernel(*inputs: Array, **attrs: Any) -> Array:
        assert plain.kernel is not None
        *arrays, ksize, strides = inputs
        return plain.kernel(*arrays, ksize=ksize.tolist(), strides=strides.tolist(), **attrs)

    def gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
        *tensors, ksize, strides = op.inputs
        x, y, *_ = *tensors, op.outputs[0]
        routed = apply(f"{transpose}V2", x, y, grad, ksize, strides, **op.attrs)
        return [*map(filling.zeros_like, tensors[:-1]), routed, None, None]

    inputs = f"{plain.inputs}, ksize: static int32, strides: static int32"
    attrs = {"data_format": "NHWC"}
    define(OpDef(f"{name}V2", inputs, infer, kernel, gradient, attrs, plain.accepts))


_define_v2("MaxPool", "MaxPoolGrad")
_define_v2("MaxPoolGrad", "MaxPoolGradGrad")
_define_v2("MaxPoolGradGrad", "MaxPoolGrad")


def _pooled_shape(x: Spec, argmax: Spec, **attrs: Any) -> shapes.Shape:
    pooled, _ = pooling.MAX_POOL_WITH_ARGMAX.output_specs([x], {**attrs, "Targmax": argmax.dtype})
    return shapes.merge(pooled.shape, argmax.shape, "the pooled shape and that of argmax")


def _infer_grad(x: Spec, dy: Spec, argmax: Spec, **attrs: Any) -> Spec:
    shapes.merge(_pooled_shape(x, argmax, **attrs), dy.shape, "the pooled shape and that of grad")
    return Spec(x.dtype, shapes.with_rank(x.shape, 4))


def _infer_grad_grad(x: Spec, ddx: Spec, argmax: Spec, **attrs: Any) -> Spec:
    shapes.merge(x.shape, ddx.shape, "the shapes of the input and of grad")
    return Spec(x.dtype, _pooled_shape(x, argmax, **attrs))


def _places(x: Array, argmax: Array, include_batch_in_index: bool, **layout: Any) -> Array:
    """Where in the whole flattened batch each maximum is."""
    per_image = math.prod(x.shape[1:])
    primitives.require_in_range(argmax, x.size if include_batch_in_index else per_image, "argmax")
    if include_batch_in_index:
        return argmax
    return argmax + (np.arange(len(x)) * per_image)[:, None, None, None]


def _grad(x: Array, dy: Array, argmax: Array, **attrs: Any) -> Array:
    zeros = filling.zeros_array([x.size], dy.dtype)
    return primitives.scatter("add", zeros, _places(x, argmax, **attrs), dy).reshape(x.shape)


def _grad_grad(x: Array, ddx: Array, argmax: Array, **attrs: Any) -> Array:
    return primitives.gather(ddx.reshape(ddx.size), _places(x, argmax, **attrs))


def _define_with_argmax(name: str, transpose: str, infer: Any, kernel: Any) -> None:
    def gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
        x, _, argmax = op.inputs
        return [filling.zeros_like(x), apply(transpose, x, grad, argmax, **op.attrs), None]

    inputs, attrs = "input: T, grad: T, argmax: index", {"include_batch_in_index": False}
    define(OpDef(name, inputs, infer, kernel, gradient, attrs, dtypes.REALS))


_define_with_argmax("MaxPoolGradWithArgmax", "MaxPoolGradGradWithArgmax", _infer_grad, _grad)
_define_with_argmax(
    "MaxPoolGradGradWithArgmax", "MaxPoolGradWithArgmax", _infer_grad_grad, _grad_grad
)
