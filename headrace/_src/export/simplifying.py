"""Rewrites that make a frozen model smaller and faster, whatever its target."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from headrace._src.core import shapes
from headrace._src.export.model import Signature, constant
from headrace._src.export.rewriting import like, rewrite
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor

_PRODUCTS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative", "MatMul", "Conv2DBackpropInput")
_AFFINE = ("Mul", "RealDiv", "AddV2", "Sub", "BiasAdd")
_BATCH_NORMS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
_NEUTRAL = {"Mul": 1, "RealDiv": 1, "AddV2": 0, "Sub": 0}


def simplify(signature: Signature) -> Signature:
    signature = rewrite(signature, partial(_plain_form, signature))
    return rewrite(rewrite(signature, partial(_into_weights, signature)))


def _plain_form(signature: Signature, op: Operation, inputs: list[Tensor]) -> Any:
    if op.type == "Add" and not op.outputs[0].dtype.numpy.hasobject:
        return apply("AddV2", *inputs)
    if op.type in _BATCH_NORMS and not op.attrs["is_training"]:
        is_plain = not any(signature.uses[x] for x in op.outputs[1:])
        return _batch_norm(*inputs, **op.attrs) if is_plain else None
    if not op.attrs.get("incompatible_shape_error", True):
        return _comparison(op.type, *inputs)
    if op.type == "Reshape" and constant(inputs[1]) is None:
        shape = op.outputs[0].spec.shape
        if shape is not None and shape.count(None) <= 1 and 0 not in shape:
            return apply("Reshape", inputs[0], np.array([dim or -1 for dim in shape], np.int32))
    return inputs[0] if _changes_nothing(op, inputs) else None


def _comparison(op_type: str, x: Tensor, y: Tensor) -> Any:
    """Python's `==` takes shapes that do not broadcast. Unknown ones are assumed to."""
    try:
        shapes.broadcast(x.spec.shape, y.spec.shape)
    except ValueError:
        return op_type == "NotEqual"
    return apply(op_type, x, y)


def _changes_nothing(op: Operation, inputs: list[Tensor]) -> bool:
    if op.type == "Cast":
        return inputs[0].dtype is op.outputs[0].dtype
    if op.type in ("Reshape", "BroadcastTo", "Tile", "Pad", "Slice"):
        shape = op.outputs[0].spec.shape
        return shape is not None and None not in shape and shape == inputs[0].spec.shape
    if op.type == "GatherV2" and (indices := constant(inputs[1])) is not None:
        is_whole = indices.ndim == 1 and (inputs[0].spec.shape or ())[:1] == indices.shape
        is_first = constant(inputs[2]) == 0
        return is_whole and is_first and np.array_equal(indices, np.arange(len(indices)))
    if op.type in _NEUTRAL and (value := constant(inputs[1])) is not None:
        return value.ndim == 0 and value == _NEUTRAL[op.type]
    return op.type == "ConcatV2" and len(inputs) == 2


def _batch_norm(x: Tensor, *vectors: Any, epsilon: float, data_format: str, **_: Any) -> Tensor:
    scale, offset, mean, variance = vectors
    gain = scale * apply("Rsqrt", variance + epsilon)
    dims = [-1] + [1] * (len(data_format) - 1 - data_format.index("C"))
    gain, shift = (apply("Reshape", v, dims) for v in (gain, offset - mean * gain))
    if x.dtype is gain.dtype:
        return x * gain + shift
    wide = apply("Cast", x, DstT=gain.dtype)
    return apply("Cast", wide * gain + shift, DstT=x.dtype)


# A scale or a shift for each channel goes into the product before it.


def _into_weights(signature: Signature, op: Operation, inputs: list[Tensor]) -> Any:
    if op.type not in _AFFINE:
        return None
    at = int(op.type in ("Mul", "AddV2") and constant(inputs[0]) is not None)
    x, value = inputs[at], constant(inputs[1 - at])
    if value is None or value.dtype.kind != "f" or x.spec.rank is None:
        return None
    if op.type == "BiasAdd" and _format(op) == "NCHW":
        value = value.reshape(-1, *[1] * (x.spec.rank - 2))
    if value.ndim > x.spec.rank or not _is_private(signature, op.inputs[at]):
        return None
    if not _squeezes_middle(x.op):
        return _absorbed(op.type, x, value)
    # A 1-D convolution is a 2-D one, and a Squeeze.
    if value.size != (value.shape or (1,))[-1]:
        return None
    inner = _absorbed(op.type, x.op.inputs[0], value.ravel())
    return None if inner is None else like(x.op, [inner])


def _is_private(signature: Signature, x: Tensor) -> bool:
    """Whether nothing else uses `x`, or what lies between it and a product."""
    while signature.uses[x] == 1:
        operands = [each for each in x.op.inputs if constant(each) is None]
        if x.op.type not in (*_AFFINE, "Squeeze") or len(operands) != 1:
            return True
        (x,) = operands
    return False


def _squeezes_middle(op: Operation) -> bool:
    if op.type != "Squeeze" or not (rank := op.inputs[0].spec.rank):
        return False
    axes = op.attrs["squeeze_dims"]
    return bool(axes) and all(axis % rank != rank - 1 for axis in axes)


def _absorbed(op_type: str, x: Tensor, value: np.ndarray) -> Tensor | None:
    product, bias = x.op, None
    if product.type == "BiasAdd" and constant(product.inputs[1]) is not None:
        product, bias = product.inputs[0].op, constant(product.inputs[1])
    if product.type not in _PRODUCTS or constant(product.inputs[1]) is None:
        return None
    if _format(x.op) != _format(product) or (vector := _channel_vector(value, product)) is None:
        return None
    if op_type in ("Mul", "RealDiv"):
        with np.errstate(all="ignore"):
            return _scaled(product, bias, vector if op_type == "Mul" else 1 / vector)
    vector = -vector if op_type == "Sub" else vector
    return _biased(product.outputs[0], vector if bias is None else bias + vector)


def _format(op: Operation) -> str:
    return "NCHW" if op.attrs.get("data_format", "").startswith("NC") else "NHWC"


def _channel_vector(value: np.ndarray, product: Operation) -> np.ndarray | None:
    """`value` as a number for each of the product's channels, if it broadcasts as one."""
    shape = product.outputs[0].spec.shape
    axis = 1 if _format(product) == "NCHW" else -1
    if shape is None or (channels := shape[axis]) is None or value.ndim > len(shape):
        return None
    dims = (1,) * (len(shape) - value.ndim) + value.shape
    fits = value.size == dims[axis] and value.size in (1, channels)
    return np.broadcast_to(value.ravel(), (channels,)) if fits else None


def _scaled(product: Operation, bias: np.ndarray | None, gain: np.ndarray) -> Tensor | None:
    weights: Any = constant(product.inputs[1])
    if product.type == "DepthwiseConv2dNative":
        scaled = weights * gain.reshape(weights.shape[-2:])
    elif product.type == "Conv2DBackpropInput" or product.attrs.get("transpose_b"):
        if weights.shape[-2] != len(gain):
            return None
        scaled = weights * gain[:, None]
    else:
        scaled = weights * gain
    if not np.isfinite(scaled).all():
        return None
    (result,) = like(product, [product.inputs[0], scaled, *product.inputs[2:]])
    return result if bias is None else _biased(result, bias * gain)


def _biased(x: Tensor, bias: np.ndarray) -> Tensor:
    return apply("BiasAdd", x, bias, data_format=_format(x.op))
