"""Old, generic and fused spellings of the neural-network ops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from headrace._src.core import shapes
from headrace._src.graph.building import apply, convert
from headrace._src.graph.tensor import Tensor
from headrace._src.library import normalization
from headrace._src.ops import (
    activations,
    binary,
    casts,
    filling,
    gathering,
    joining,
    matmul,
    reductions,
    scoring,
    shaping,
    sorting,
    unary,
    windowing,
)
from headrace._src.ops.convolution import DEPTHWISE, FAMILIES
from headrace._src.ops.images import resizing
from headrace._src.ops.neural import batch_norm, space_to_batch
from headrace._src.saving.translation import reads

reads("BiasAddV1")(lambda value, bias: activations.bias_add(value, bias))
reads("SoftplusGrad")(lambda gradients, features: gradients * unary.sigmoid(features))
reads("InTopK")(lambda predictions, targets, k: scoring.in_top_k(targets, predictions, k))
reads("TopK")(lambda x, k, sorted: sorting.top_k(x, k, sorted))
reads("SpaceToBatch")(
    lambda x, paddings, block_size: space_to_batch.space_to_batch_v1(x, paddings, block_size)
)
reads("BatchToSpace")(
    lambda x, crops, block_size: space_to_batch.batch_to_space_v1(x, crops, block_size)
)


@reads("BatchNormWithGlobalNormalization")
def _global_norm(*inputs: Tensor, variance_epsilon: float, scale_after_normalization: bool) -> Any:
    x, mean, variance, beta, gamma = inputs
    scale = gamma if scale_after_normalization else None
    return normalization.batch_normalization(x, mean, variance, beta, scale, variance_epsilon)


@reads("BatchNormWithGlobalNormalizationGrad")
def _global_norm_grad(
    *inputs: Tensor, variance_epsilon: float, scale_after_normalization: bool
) -> list[Tensor]:
    x, mean, variance, gamma, dy = inputs
    sharpness = unary.rsqrt(variance + variance_epsilon)
    gain = sharpness * gamma if scale_after_normalization else sharpness
    to_beta, to_gain = (reductions.reduce_sum(v, [0, 1, 2]) for v in (dy, dy * (x - mean)))
    to_gamma = to_gain * sharpness if scale_after_normalization else filling.zeros_like(gamma)
    to_variance = -0.5 * to_gain * gain * sharpness * sharpness
    return [dy * gain, -to_beta * gain, to_variance, to_beta, to_gamma]


# Layouts


def _check_formats(source: str, target: str) -> None:
    is_order = len(set(source)) == len(source) and sorted(source) == sorted(target)
    if not is_order or len(source) not in (4, 5):
        raise ValueError(f"{source!r} and {target!r} must be orders of the same 4 or 5 letters")


@reads("DataFormatDimMap")
def _dim_map(x: Tensor, *, src_format: str, dst_format: str) -> Tensor:
    _check_formats(src_format, dst_format)
    places = convert([dst_format.index(letter) for letter in src_format], x.dtype)
    return gathering.gather(places, x % len(src_format))


@reads("DataFormatVecPermute")
def _vector_permute(x: Tensor, *, src_format: str, dst_format: str) -> Tensor:
    """`x` has a row for each axis, or for each spatial one."""
    _check_formats(src_format, dst_format)
    source, target = (text.replace("N", "").replace("C", "") for text in (src_format, dst_format))
    whole = [src_format.index(letter) for letter in dst_format]
    spatial = [source.index(letter) for letter in target]
    count = shaping.shape(x)[0]
    if count.spec.constant not in (None, len(whole), len(spatial)):
        raise ValueError(
            f"x must have {len(whole)} or {len(spatial)} rows, but has shape {x.shape}"
        )
    # Any other count picks an index that is out of range.
    orders = [whole if n == len(whole) else [-1] * len(whole) for n in range(len(whole) + 1)]
    orders[len(spatial)][: len(spatial)] = spatial
    return gathering.gather(x, gathering.gather(orders, count)[:count])


# Convolution


def _backprop_input(rank: int, x: Tensor, filters: Tensor, dy: Tensor, **attrs: Any) -> Tensor:
    return apply(FAMILIES[rank].backprop_input, shaping.shape(x), filters, dy, **attrs)


def _backprop_filter(rank: int, x: Tensor, filters: Tensor, dy: Tensor, **attrs: Any) -> Tensor:
    return apply(FAMILIES[rank].backprop_filter, x, shaping.shape(filters), dy, **attrs)


# These take the tensor itself where the usual types take its shape.
for _rank, _suffix in ((2, "V2"), (3, "")):
    reads(f"Conv{_rank}DBackpropInput{_suffix}")(partial(_backprop_input, _rank))
    reads(f"Conv{_rank}DBackpropFilter{_suffix}")(partial(_backprop_filter, _rank))


@reads("Conv")
def _conv(x: Tensor, filters: Tensor, *, batch_dims: int, groups: int, **attrs: Any) -> Tensor:
    rank = len(attrs["strides"]) - 2
    if rank not in FAMILIES or batch_dims < 0:
        raise NotImplementedError(
            f"it is not implemented for {rank} spatial and {batch_dims} batch axes"
        )
    letters = windowing.data_format_for(rank, None)[1:-1]
    layout = {"CHANNELS_LAST": f"N{letters}C", "CHANNELS_FIRST": f"NC{letters}"}
    attrs["data_format"] = layout.get(attrs["data_format"], attrs["data_format"])
    attrs["dilations"] = attrs["dilations"] or (1,) * (rank + 2)
    batch, image = shaping.shape(x)[:batch_dims], shaping.shape(x)[batch_dims:]
    flat = shaping.reshape(x, joining.concat([[reductions.reduce_prod(batch)], image], 0))
    y = apply(FAMILIES[rank].forward, flat, filters, **attrs)
    channels = shapes.with_rank(flat.spec.shape, rank + 2)[attrs["data_format"].index("C")]
    inputs = shapes.with_rank(filters.spec.shape, rank + 2)[-2]
    shapes.merge_dim(
        channels, shapes.size((inputs, groups)), "the channels and those of the groups"
    )
    return shaping.reshape(y, joining.concat([batch, shaping.shape(y)[1:]], 0))


@reads("ApproxTopK")
def _approximate_top_k(
    x: Tensor, *, k: int, reduction_dimension: int, is_max_k: bool, **attrs: Any
) -> list[Tensor]:
    """The result is exact, which meets any recall target."""
    if not attrs["aggregate_to_topk"]:
        raise NotImplementedError("it is not implemented for aggregate_to_topk=False")
    if (rank := x.spec.rank) is None:
        raise NotImplementedError("it needs an input of known rank")
    order, axis = list(range(rank)), shapes.normalize_axis(reduction_dimension, rank)
    order[axis], order[-1] = order[-1], order[axis]
    values, indices = sorting.top_k(shaping.transpose(x if is_max_k else -x, order), k)
    return [shaping.transpose(y, order) for y in (values if is_max_k else -values, indices)]


@reads("FusedPadConv2D")
def _pad_conv(x: Tensor, paddings: Tensor, filters: Tensor, *, mode: str, **attrs: Any) -> Tensor:
    return apply(FAMILIES[2].forward, joining.pad(x, paddings, mode), filters, **attrs)


@reads("FusedResizeAndPadConv2D")
def _resize_pad_conv(
    x: Tensor, size: Tensor, *inputs: Tensor, resize_align_corners: bool, **attrs: Any
) -> Tensor:
    resized = apply(resizing.BILINEAR, x, size, align_corners=resize_align_corners)
    return _pad_conv(casts.cast(resized, x.dtype), *inputs, **attrs)


# What graph optimizers fuse: a product, and then a list of steps that take their own inputs.

_ACTIVATIONS: dict[str, Any] = {
    "Identity": lambda x: x,
    "Relu": activations.relu,
    "Relu6": activations.relu6,
    "Elu": activations.elu,
    "Sigmoid": unary.sigmoid,
    "Tanh": unary.tanh,
    "GeluExact": activations.gelu,
    "GeluApproximate": partial(activations.gelu, approximate=True),
    "_FusedHardSwish": lambda x: x * activations.relu6(x + 3) / 6,
    "_MklSwish": activations.silu,
    "_MklFusedMish": lambda x: x * unary.tanh(unary.softplus(x)),
}


def _epilogue(
    y: Tensor,
    args: Sequence[Tensor],
    steps: Sequence[str],
    layout: str,
    epsilon: float,
    alpha: float,
) -> Tensor:
    def normalize(y: Tensor, *vectors: Tensor) -> Tensor:
        return apply(
            batch_norm.FUSED_BATCH_NORM,
            y,
            *vectors,
            epsilon=epsilon,
            data_format=layout,
            is_training=False,
        )[0]

    known: dict[str, tuple[int, Any]] = {
        **{name: (0, function) for name, function in _ACTIVATIONS.items()},
        "LeakyRelu": (0, partial(activations.leaky_relu, alpha=alpha)),
        "Prelu": (1, lambda y, slope: activations.relu(y) - slope * activations.relu(-y)),
        "BiasAdd": (1, partial(activations.bias_add, data_format=layout)),
        "Add": (1, binary.add),
        "FusedBatchNorm": (4, normalize),
    }
    if unknown := [step for step in steps if step not in known]:
        raise NotImplementedError(f"it is not implemented for the fused op {unknown[0]!r}")
    if (needed := sum(known[step][0] for step in steps)) != len(args):
        raise ValueError(f"{list(steps)} need {needed} args, but there are {len(args)}")
    for count, function in map(known.__getitem__, steps):
        y, args = function(y, *args[:count]), args[count:]
    return y


def _fused_convolution(
    family: Any,
    x: Tensor,
    filters: Tensor,
    *lists: Sequence[Tensor],
    fused_ops: Sequence[str],
    epsilon: float,
    leakyrelu_alpha: float,
    **attrs: Any,
) -> Tensor:
    if attrs.pop("filter_format", "HWIO") != "HWIO" or any(lists[1:]):
        raise NotImplementedError("its quantized form is not implemented")
    attrs.pop("num_args", None)
    y = apply(family.forward, x, filters, **attrs)
    return _epilogue(y, lists[0], fused_ops, attrs["data_format"], epsilon, leakyrelu_alpha)


reads("_FusedConv2D")(partial(_fused_convolution, FAMILIES[2]))
reads("_FusedDepthwiseConv2dNative")(partial(_fused_convolution, DEPTHWISE))


@reads("_FusedMatMul")
def _fused_matmul(a: Tensor, b: Tensor, args: Sequence[Tensor], **attrs: Any) -> Tensor:
    y = matmul.matmul(a, b, attrs["transpose_a"], attrs["transpose_b"])
    return _epilogue(y, args, attrs["fused_ops"], "NC", attrs["epsilon"], attrs["leakyrelu_alpha"])


@reads("_FusedBatchNormEx")
def _fused_batch_norm(*inputs: Any, activation_mode: str, **attrs: Any) -> list[Tensor]:
    y, *moments = apply(batch_norm.FUSED_BATCH_NORM, *inputs[:5], **attrs)
    steps = ["Add"] * len(inputs[5]) + [activation_mode]
    return [_epilogue(y, inputs[5], steps, attrs["data_format"], 0.0, 0.2), *moments]
