"""Fixed rearrangements of elements: reversing, rolling, repeating and folding into channels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ir.tracer import is_traced
from headrace._src.ops import arguments, gathering, shaping


def _known_axes(x: Spec, axes: shapes.Shape) -> list[int]:
    if x.rank is None or axes is None:
        return []
    return [shapes.normalize_axis(axis, x.rank) for axis in axes if axis is not None]


def _infer_reverse(x: Spec, axis: Spec) -> Spec:
    axes = _known_axes(x, arguments.vector_of(axis, "the axes"))
    if len(set(axes)) < len(axes):
        raise ValueError(f"the axes {axes} name one twice")
    return Spec(x.dtype, x.shape)


REVERSE = define(
    OpDef(
        "ReverseV2",
        "tensor: T, axis: static index",
        _infer_reverse,
        lambda x, axis: np.flip(x, tuple(axis.tolist())),
        lambda op, grad: [apply(op.definition, grad, op.inputs[1]), None],
        moves_data=True,
    )
)


@dispatch.overloadable("reverse")
def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    """`tensor` backwards along each of a list of axes."""
    return apply(REVERSE, tensor, axis, name=name)


def _infer_reverse_sequence(x: Spec, lengths: Spec, seq_dim: int, batch_dim: int) -> Spec:
    (count,) = shapes.with_rank(lengths.shape, 1, "seq_lengths")
    if x.shape is None:
        return Spec(x.dtype, None)
    batch_axis, seq_axis = _known_axes(x, (batch_dim, seq_dim))
    if batch_axis == seq_axis:
        raise ValueError(f"seq_axis and batch_axis must differ, but both are {seq_axis}")
    batch = shapes.merge_dim(x.shape[batch_axis], count, "the batch size and the number of lengths")
    return Spec(x.dtype, (*x.shape[:batch_axis], batch, *x.shape[batch_axis + 1 :]))


def _reverse_sequence(x: Array, lengths: Array, seq_dim: int, batch_dim: int) -> Array:
    sequences = np.moveaxis(x, (batch_dim, seq_dim), (0, 1))
    primitives.require_in_range(lengths, sequences.shape[1] + 1, "seq_lengths")
    step, length = primitives.iota(sequences.shape[1], lengths.dtype, lengths), lengths[:, None]
    origins = np.where(step < length, length - 1 - step, step)
    return np.moveaxis(gathering.take(sequences, origins, 1, 1), (0, 1), (batch_dim, seq_dim))


REVERSE_SEQUENCE = define(
    OpDef(
        "ReverseSequence",
        "input: T, seq_lengths: index",
        _infer_reverse_sequence,
        _reverse_sequence,
        lambda op, grad: [apply(op.definition, grad, op.inputs[1], **op.attrs), None],
        moves_data=True,
    )
)


def reverse_sequence(
    input: Any,
    seq_lengths: Any,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`input` with the first `seq_lengths[i]` steps of each sequence `i` backwards."""
    if seq_axis is None:
        raise TypeError("reverse_sequence needs a seq_axis.")
    return apply(
        REVERSE_SEQUENCE, input, seq_lengths, name=name, seq_dim=seq_axis, batch_dim=batch_axis or 0
    )


def reverse_sequence_v1(
    input: Any,
    seq_lengths: Any,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
    seq_dim: int | None = None,
    batch_dim: int | None = None,
) -> Tensor:
    seq_axis = arguments.either("seq_axis", seq_axis, "seq_dim", seq_dim)
    batch_axis = arguments.either("batch_axis", batch_axis, "batch_dim", batch_dim)
    return reverse_sequence(input, seq_lengths, seq_axis, batch_axis, name)


def _infer_roll(x: Spec, shift: Spec, axis: Spec) -> Spec:
    dims = shapes.merge(shift.shape, axis.shape, "the shapes of shift and axis")
    if dims is not None and len(dims) > 1:
        raise ValueError(
            f"shift must be a scalar or a vector, not of shape {shapes.describe(dims)}"
        )
    _known_axes(x, axis.items())
    return Spec(x.dtype, shapes.with_rank_at_least(x.shape, 1))


def _roll(x: Array, shifts: Array, axes: np.ndarray) -> Array:
    for position, axis in enumerate((axes.ravel() % x.ndim).tolist() if x.size else ()):
        length = x.shape[axis]
        first = -shifts.ravel()[position] % length
        if is_traced(first):
            origins = primitives.iota(length, first.dtype, like=first) + first
            x = primitives.gather(x, np.where(origins < length, origins, origins - length), axis)
        else:
            lead = (slice(None),) * axis
            x = np.concatenate([x[(*lead, slice(first, None))], x[(*lead, slice(first))]], axis)
    return x


ROLL = define(
    OpDef(
        "Roll",
        "input: T, shift: index, axis: static index",
        _infer_roll,
        _roll,
        lambda op, grad: [roll(grad, -op.inputs[1], op.inputs[2]), None, None],
        moves_data=True,
    )
)


def roll(input: Any, shift: Any, axis: Any, name: str | None = None) -> Tensor:
    """`input` moved by `shift` along `axis`, with what leaves one end entering at the other."""
    return apply(ROLL, input, shift, axis, name=name)


def _infer_repeat_indices(repeats: Spec, length_spec: Spec) -> Spec:
    counts, length = repeats.as_shape(), arguments.scalar_of(length_spec, "the length")
    if counts is not None and len(counts) == 1:
        return Spec(dtypes.int32, (shapes.size((counts[0], length)),))
    if counts is not None:
        shapes.merge_dim(len(counts), length, "the number of repeats and the axis's length")
    return Spec(dtypes.int32, (sum(counts) if shapes.is_known(counts) else None,))


REPEAT_INDICES = define(
    OpDef(
        "RepeatIndices",
        "repeats: static index, length: static index",
        _infer_repeat_indices,
        lambda repeats, length: np.repeat(np.arange(length.item()), repeats),
        no_gradient,
    )
)


def repeat(input: Any, repeats: Any, axis: int | None = None, name: str | None = None) -> Tensor:
    """Each element along `axis`, or of the flattened input, `repeats` times in a row."""
    with op_scope(name, "Repeat", input, repeats) as scope:
        x = convert(input, name="input")
        x = shaping.reshape(x, [-1]) if axis is None or x.spec.rank == 0 else x
        axis = axis or 0
        if x.spec.rank is not None:
            # Counted from the end, the axis gives the gather a dense gradient.
            axis = shapes.normalize_axis(axis, x.spec.rank) - x.spec.rank
        origins = apply(REPEAT_INDICES, repeats, shaping.shape(x)[axis])
        return gathering.gather(x, origins, axis=axis, name=scope)


# Blocks of pixels and channels

_CHANNEL_AXIS = {"NHWC": 3, "NCHW": 1}


def _scaled(dim: shapes.Dim, times: int, over: int) -> shapes.Dim:
    if dim is not None and dim % over:
        raise ValueError(f"a dimension of {dim} is not a multiple of {over}")
    return None if dim is None else dim * times // over


def _blocks_shape(
    dims: shapes.Shape, folds: bool, block_size: int, data_format: str
) -> shapes.Dims:
    if block_size < 2:
        raise ValueError(f"block_size must be 2 or more, but is {block_size}")
    if data_format not in _CHANNEL_AXIS:
        raise ValueError(f"data_format must be NHWC or NCHW, but is {data_format!r}")
    batch, *rest = shapes.with_rank(dims, 4)
    grow, shrink = (1, block_size) if folds else (block_size, 1)
    scaled = (
        _scaled(dim, shrink**2, grow**2) if letter == "C" else _scaled(dim, grow, shrink)
        for dim, letter in zip(rest, data_format[1:], strict=True)
    )
    return (batch, *scaled)


def _move_blocks(x: Array, folds: bool, block_size: int, data_format: str) -> Array:
    x = np.moveaxis(x, _CHANNEL_AXIS[data_format], 3)
    (batch, height, width, depth), side = x.shape, block_size
    if folds:
        blocks = x.reshape((batch, height // side, side, width // side, side, depth))
    else:
        blocks = x.reshape((batch, height, width, side, side, depth // side**2))
    moved = np.swapaxes(blocks, 2, 3).reshape(_blocks_shape(x.shape, folds, side, "NHWC"))
    return np.moveaxis(moved, 3, _CHANNEL_AXIS[data_format])


def _blocks(op_type: str, inverse: str, folds: bool) -> tuple[Callable[..., Tensor], ...]:
    """Defines the op, and returns its TensorFlow 2 and TensorFlow 1 functions."""
    definition = define(
        OpDef(
            op_type,
            "input: T",
            lambda x, **attrs: Spec(x.dtype, _blocks_shape(x.shape, folds, **attrs)),
            lambda x, **attrs: _move_blocks(x, folds, **attrs),
            lambda op, grad: apply(inverse, grad, **op.attrs),
            attrs={"data_format": "NHWC"},
            moves_data=True,
        )
    )

    def function(
        input: Any, block_size: int, data_format: str = "NHWC", name: str | None = None
    ) -> Tensor:
        side = shapes.whole(block_size)
        return apply(definition, input, name=name, block_size=side, data_format=data_format)

    def function_v1(
        input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC"
    ) -> Tensor:
        return function(input, block_size, data_format, name)

    function.__doc__ = f"Moves square blocks of pixels {'into' if folds else 'out of'} channels."
    return function, function_v1


space_to_depth, space_to_depth_v1 = _blocks("SpaceToDepth", "DepthToSpace", folds=True)
depth_to_space, depth_to_space_v1 = _blocks("DepthToSpace", "SpaceToDepth", folds=False)
