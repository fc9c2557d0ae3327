"""Reductions, scans, losses and normalizations."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.export import expressions as ex
from headrace._src.export.expressions import has_ranks, is_floating, rank, with_constants
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts
from headrace._src.ops.binary import maximum
from headrace._src.ops.unary import exp, log, sqrt


@DECOMPOSITIONS.row("Any")
def _any(op: Operation, x: Tensor, axes: Tensor, keep_dims: bool) -> Tensor:
    return apply("Sum", ex.int32(x), axes, keep_dims=keep_dims) > 0


@DECOMPOSITIONS.row("All")
def _all(op: Operation, x: Tensor, axes: Tensor, keep_dims: bool) -> Tensor:
    return ~apply("Any", ~x, axes, keep_dims=keep_dims)


@DECOMPOSITIONS.row(
    "Mean", when=lambda op: with_constants(1)(op) and not op.inputs[0].dtype.is_complex
)
def _mean(op: Operation, x: Tensor, axes: Any, keep_dims: bool) -> Tensor:
    listed = {axis % rank(x) for axis in axes.spec.constant.ravel().tolist()}
    count = casts.cast(ex.product(ex.dims(x)[axis] for axis in listed), x.dtype)
    total = apply("Sum", x, axes, keep_dims=keep_dims)
    return total / count if is_floating(op) else apply("TruncateDiv", total, maximum(count, 1))


@DECOMPOSITIONS.row("EuclideanNorm", when=is_floating)
def _euclidean_norm(op: Operation, x: Tensor, axes: Tensor, keep_dims: bool) -> Tensor:
    return sqrt(apply("Sum", x * x, axes, keep_dims=keep_dims))


@DECOMPOSITIONS.row("L2Loss")
def _l2_loss(op: Operation, x: Tensor) -> Tensor:
    return ex.reduced("Sum", ex.reshape(x * x, [-1]), [0]) * 0.5


@DECOMPOSITIONS.row("BiasAddGrad", when=has_ranks)
def _bias_add_grad(op: Operation, x: Tensor, data_format: str) -> Tensor:
    channels = 1 if data_format.startswith("NC") else rank(x) - 1
    return ex.reduced("Sum", x, [axis for axis in range(rank(x)) if axis != channels])


@DECOMPOSITIONS.row("Cumsum", "Cumprod", when=with_constants(1))
def _scan(op: Operation, x: Any, axis: Any, exclusive: bool, reverse: bool) -> Any:
    """Each step doubles the span that an element covers (Hillis and Steele, 1986)."""
    axis = axis.spec.constant.item() % rank(x)
    if (length := x.spec.shape[axis]) is None:
        return NotImplemented
    combine, neutral = ("AddV2", 0) if op.type == "Cumsum" else ("Mul", 1)

    def shifted(x: Tensor, by: int) -> Tensor:
        wide = ex.padded(x, {axis: (0, by) if reverse else (by, 0)}, ex.scalar(neutral, x))
        return ex.sliced(wide, {axis: slice(by, None) if reverse else slice(length)})

    x = shifted(x, 1) if exclusive else x
    for power in range((length - 1).bit_length()):
        x = apply(combine, x, shifted(x, 1 << power))
    return x


@DECOMPOSITIONS.row("Softmax", "LogSoftmax")
def _softmax(op: Operation, x: Tensor) -> Tensor:
    x = x - ex.reduced("Max", x, [-1], keep_dims=True)
    total = ex.reduced("Sum", exp(x), [-1], keep_dims=True)
    return exp(x) / total if op.type == "Softmax" else x - log(total)


@DECOMPOSITIONS.row("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(op: Operation, logits: Tensor, labels: Tensor) -> list[Tensor]:
    losses = -ex.reduced("Sum", labels * apply("LogSoftmax", logits), [-1])
    return [losses, apply("Softmax", logits) - labels]


@DECOMPOSITIONS.row("SparseSoftmaxCrossEntropyWithLogits", when=has_ranks)
def _sparse_cross_entropy(op: Operation, logits: Tensor, labels: Tensor) -> list[Tensor]:
    chosen = ex.equal(ex.count_to(ex.dims(logits)[-1]), apply("ExpandDims", ex.int32(labels), -1))
    terms = ex.where(chosen, apply("LogSoftmax", logits), ex.scalar(0, logits))
    slopes = apply("Softmax", logits) - casts.cast(chosen, logits.dtype)
    return [-ex.reduced("Sum", terms, [-1]), slopes]


@DECOMPOSITIONS.row("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", when=has_ranks)
def _batch_norm(op: Operation, x: Tensor, *vectors: Tensor, **attrs: Any) -> list[Tensor]:
    scale, offset, mean, variance = vectors
    layout, running = attrs["data_format"], [mean, variance]
    axes = [axis for axis, letter in enumerate(layout) if letter != "C"]
    wide = casts.cast(x, scale.dtype)

    def spread(vector: Tensor) -> Tensor:
        return apply("Reshape", vector, [-1 if letter == "C" else 1 for letter in layout])

    if attrs["is_training"]:
        mean = ex.reduced("Mean", wide, axes)
        variance = ex.reduced("Mean", apply("Square", wide - spread(mean)), axes)
        count = casts.cast(ex.product(ex.dims(x)[axis] for axis in axes), scale.dtype)
        batch, share = (
            [mean, variance * count / maximum(count - 1, 1)],
            attrs["exponential_avg_factor"],
        )
        pairs = zip(running, batch, strict=True)
        running = batch if share == 1 else [a * (1 - share) + b * share for a, b in pairs]
    gain = scale * apply("Rsqrt", variance + attrs["epsilon"])
    y = casts.cast((wide - spread(mean)) * spread(gain) + spread(offset), x.dtype)
    return [y, *running, mean, variance, ex.scalar(0, scale)][: len(op.outputs)]


@DECOMPOSITIONS.row("LRN", when=has_ranks)
def _local_response(
    op: Operation, x: Tensor, depth_radius: int, bias: float, alpha: float, beta: float
) -> Tensor:
    squares = ex.padded(x * x, {3: (depth_radius, depth_radius)})
    width = 2 * depth_radius + 1
    shifts = [ex.sliced(squares, {3: slice(at, at + 1 - width or None)}) for at in range(width)]
    return x * (bias + alpha * apply("AddN", shifts)) ** -beta


@DECOMPOSITIONS.row("ArgMin", when=is_floating)
def _arg_min(op: Operation, x: Tensor, axis: Tensor, output_type: Any) -> Tensor:
    return apply("ArgMax", -x, axis, output_type=output_type)


@DECOMPOSITIONS.row("ArgMax", "ArgMin", when=lambda op: op.attrs["output_type"] is not dtypes.int32)
def _position_in_int32(op: Operation, x: Tensor, axis: Tensor, output_type: Any) -> Tensor:
    return casts.cast(apply(op.type, x, axis, output_type=dtypes.int32), output_type)
