"""Joining tensors, taking them apart, and extending one with copies or padding."""

from __future__ import annotations

import functools
import itertools
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes, text
from headrace._src.core.tensor_shape import Dimension
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply, convert, is_tensor, make_op, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir.primitives import Array
from headrace._src.ops import arguments, filling, padding, reductions, shaping, slicing, sources


def _with_dim(dims: shapes.Dims, axis: int, dim: shapes.Dim) -> shapes.Dims:
    return (*dims[:axis], dim, *dims[axis + 1 :])


# Along an axis that exists


def _infer_concat(*inputs: Spec) -> Spec:
    *values, axis_spec = inputs
    if not values:
        raise ValueError("there is nothing to concatenate")
    axis, dtype = arguments.scalar_of(axis_spec, "the axis"), values[0].dtype
    rank = next((x.rank for x in values if x.rank is not None), None)
    if rank == 0:
        raise ValueError("cannot concatenate scalars: use stack")
    if rank is None or axis is None:
        return Spec(dtype, shapes.unknown(rank))
    axis = shapes.normalize_axis(axis, rank)
    parts = [shapes.with_rank(x.shape, rank, "each input") for x in values]
    others: list[Any] = [_with_dim(part, axis, None) for part in parts]
    try:
        dims: Any = functools.reduce(shapes.merge, others)
    except ValueError:
        listed = text.shortened(", ".join(map(shapes.describe, dict.fromkeys(parts))))
        raise ValueError(f"shapes may differ only on axis {axis}, but are {listed}") from None
    lengths = tuple(part[axis] for part in parts)
    return Spec(dtype, _with_dim(dims, axis, sum(lengths) if shapes.is_known(lengths) else None))


def _concat_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    *values, axis = op.inputs
    at = arguments.scalar_of(axis.spec, "the axis")
    lengths = [None if at is None or x.spec.shape is None else x.spec.shape[at] for x in values]
    if None not in lengths:
        return [*split(grad, lengths, axis), None]
    sizes = shaping.shape_n(values)
    offsets = make_op(CONCAT_OFFSET, axis, sizes).outputs
    return [*(slicing.slice(grad, *pair) for pair in zip(offsets, sizes, strict=True)), None]


def _concat_offsets(axis: np.ndarray, *sizes: np.ndarray) -> list[np.ndarray]:
    offsets = np.zeros_like(sizes)
    offsets[1:, axis.item()] = np.cumsum([size[axis.item()] for size in sizes[:-1]])
    return list(offsets)


CONCAT = define(
    OpDef(
        "ConcatV2",
        "values: list T, axis: static index",
        _infer_concat,
        lambda *inputs: np.concatenate(inputs[:-1], int(inputs[-1].item())),
        _concat_gradient,
        moves_data=True,
    )
)
CONCAT_OFFSET = define(
    OpDef(
        "ConcatOffset",
        "concat_dim: static index, shape: list static T",
        lambda axis, *sizes: [Spec(size.dtype, size.shape) for size in sizes],
        _concat_offsets,
        no_gradient,
        accepts=dtypes.INDICES,
    )
)


@dispatch.overloadable("concat")
def concat(values: Any, axis: Any, name: str = "concat") -> Tensor:
    """The tensors, end to end along `axis`."""
    if isinstance(axis, (list, tuple)):
        raise ValueError("concat takes the list of tensors first, and then a scalar axis.")
    if not isinstance(values, (list, tuple)):
        values = [values]
    if len(values) == 1:
        return sources.identity(values[0], name)
    return apply(CONCAT, values, axis, name=name)


def _equal_lengths(length: shapes.Dim, count: int) -> shapes.Dims:
    if count < 1 or (length is not None and length % count):
        raise ValueError(f"cannot split a dimension of {length} into {count} equal parts")
    return (None if length is None else length // count,) * count


def _given_lengths(length: shapes.Dim, sizes: shapes.Dims) -> shapes.Dims:
    """`sizes`, with their -1 worked out if it can be."""
    if sizes.count(-1) > 1 or any(n is not None and n < -1 for n in sizes):
        raise ValueError(f"sizes may hold one -1 and no other negative: {shapes.describe(sizes)}")
    rest = None
    if length is not None and shapes.is_known(sizes):
        rest = length - sum(n for n in sizes if n != -1)
        if rest < 0 or (rest and -1 not in sizes):
            raise ValueError(f"cannot split a dimension of {length} into sizes {list(sizes)}")
    return tuple(rest if n == -1 else n for n in sizes)


def _infer_parts(x: Spec, axis_spec: Spec, count: int, divide: Any) -> list[Spec]:
    axis = arguments.scalar_of(axis_spec, "the axis")
    if x.shape is None or axis is None:
        return [Spec(x.dtype, shapes.unknown(x.rank))] * count
    axis = shapes.normalize_axis(axis, len(x.shape))
    return [Spec(x.dtype, _with_dim(x.shape, axis, n)) for n in divide(x.shape[axis])]


def _infer_split_v(x: Spec, sizes: Spec, axis: Spec, num_split: int) -> list[Spec]:
    given = arguments.vector_of(sizes, "the sizes") or (None,) * num_split
    shapes.merge_dim(len(given), num_split, "the number of sizes and num")
    return _infer_parts(x, axis, num_split, lambda length: _given_lengths(length, given))


def _parts(x: Array, axis: int, lengths: Sequence[Any]) -> list[Array]:
    lead = (slice(None),) * (axis % x.ndim)
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [x[(*lead, slice(start, stop))] for start, stop in bounds]


def _split(axis: np.ndarray, x: Array, num_split: int) -> list[Array]:
    return _parts(x, axis.item(), _equal_lengths(x.shape[axis.item()], num_split))


def _split_v(x: Array, sizes: np.ndarray, axis: np.ndarray, num_split: int) -> list[Array]:
    return _parts(x, axis.item(), _given_lengths(x.shape[axis.item()], tuple(sizes.tolist())))


SPLIT = define(
    OpDef(
        "Split",
        "split_dim: static index, value: T",
        lambda axis, x, num_split: _infer_parts(
            x, axis, num_split, lambda length: _equal_lengths(length, num_split)
        ),
        _split,
        lambda op, *grads: [None, concat(grads, op.inputs[0])],
        moves_data=True,
    )
)
SPLIT_V = define(
    OpDef(
        "SplitV",
        "value: T, size_splits: static index, split_dim: static index",
        _infer_split_v,
        _split_v,
        lambda op, *grads: [concat(grads, op.inputs[2]), None, None],
        moves_data=True,
    )
)


def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: int | None = None, name: str = "split"
) -> list[Tensor]:
    """`value` cut along `axis` into a number of equal parts, or into parts of given sizes."""
    if isinstance(num_or_size_splits, (numbers.Integral, Dimension)):
        count = int(num_or_size_splits)
        return list(make_op(SPLIT, axis, value, name=name, num_split=count).outputs)
    with op_scope(name, "split", value, num_or_size_splits) as scope:
        sizes = convert(num_or_size_splits, name="size_splits")
        (length,) = shapes.with_rank(sizes.spec.shape, 1, "A tensor of sizes")
        if not (parts := length if num is None else num):
            raise ValueError(f"Cannot tell the number of parts from sizes of shape {sizes.shape}.")
        return list(make_op(SPLIT_V, value, sizes, axis, name=scope, num_split=parts).outputs)


# Along a new axis


def _infer_pack(*values: Spec, axis: int) -> Spec:
    dims = functools.reduce(shapes.merge, (x.shape for x in values))
    if dims is None:
        return Spec(values[0].dtype, None)
    axis = shapes.normalize_axis(axis, len(dims) + 1)
    return Spec(values[0].dtype, (*dims[:axis], len(values), *dims[axis:]))


def _infer_unpack(x: Spec, num: int, axis: int) -> list[Spec]:
    if x.shape is None:
        return [Spec(x.dtype, None)] * num
    axis = shapes.normalize_axis(axis, len(x.shape))
    shapes.merge_dim(x.shape[axis], num, f"the length of axis {axis} and num")
    return [Spec(x.dtype, x.shape[:axis] + x.shape[axis + 1 :])] * num


def _unpack(x: Array, num: int, axis: int) -> list[Array]:
    rows = np.moveaxis(x, axis, 0)
    return [rows[position, ...] for position in range(num)]


PACK = define(
    OpDef(
        "Pack",
        "values: list T",
        _infer_pack,
        lambda *values, axis: np.stack(values, axis),
        lambda op, grad: unstack(grad, len(op.inputs), op.attrs["axis"]),
        attrs={"axis": 0},
        moves_data=True,
    )
)


def _unpack_gradient(op: Operation, *grads: Tensor) -> Tensor:
    return stack(grads, op.attrs["axis"])


UNPACK = define(
    OpDef(
        "Unpack",
        "value: T",
        _infer_unpack,
        _unpack,
        _unpack_gradient,
        attrs={"axis": 0},
        moves_data=True,
    )
)


@dispatch.overloadable("stack")
def stack(values: Any, axis: int = 0, name: str = "stack") -> Tensor:
    """The tensors, side by side along a new `axis`."""
    if axis == 0 and not (isinstance(values, (list, tuple)) and any(map(is_tensor, values))):
        return convert(values, name=name)
    if not (values := list(values)):
        raise ValueError(f"Cannot stack no tensors along axis {axis}.")
    return apply(PACK, values, name=name, axis=axis)


def parallel_stack(values: Any, name: str = "parallel_stack") -> Tensor:
    """`stack` along the first axis."""
    return stack(values, 0, name)


def unstack(
    value: Any, num: int | None = None, axis: int = 0, name: str = "unstack"
) -> list[Tensor]:
    """The slices of `value` along `axis`, which they do not keep."""
    with op_scope(name, "unstack", value) as scope:
        value = convert(value, name="value")
        dims = value.spec.shape
        if num is None and dims is not None:
            num = dims[shapes.normalize_axis(axis, len(dims))]
        if num is None:
            raise ValueError(f"Cannot tell num from axis {axis} of shape {shapes.describe(dims)}.")
        return list(make_op(UNPACK, value, name=scope, num=int(num), axis=axis).outputs)


# Copies


def _infer_tile(x: Spec, multiples: Spec) -> Spec:
    shapes.with_rank(multiples.shape, 1, "multiples")
    counts = multiples.as_shape()
    if counts is None:
        return Spec(x.dtype, shapes.unknown(x.rank))
    dims = shapes.with_rank(x.shape, len(counts), f"for {len(counts)} multiples, the input")
    pairs = zip(dims, counts, strict=True)
    return Spec(x.dtype, tuple(0 if 0 in pair else shapes.size(pair) for pair in pairs))


def sum_of_tiles(x: Tensor, multiples: Tensor, tile_shape: Tensor) -> Tensor:
    interleaved = shaping.reshape(stack([multiples, tile_shape], 1), [-1])
    copy_axes = filling.range(0, shaping.size(interleaved), 2)
    return reductions.reduce_sum(shaping.reshape(x, interleaved), copy_axes)


def _tile_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, multiples = op.inputs
    return [sum_of_tiles(grad, multiples, shaping.shape(x, multiples.dtype)), None]


TILE = define(
    OpDef(
        "Tile",
        "input: T, multiples: static index",
        _infer_tile,
        lambda x, multiples: np.tile(x, multiples.tolist()),
        _tile_gradient,
        moves_data=True,
    )
)


@dispatch.overloadable("tile")
def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    """`input` repeated whole, `multiples[i]` times along each axis `i`."""
    return apply(TILE, input, multiples, name=name)


def pad(
    tensor: Any,
    paddings: Any,
    mode: str = "CONSTANT",
    constant_values: Any = 0,
    name: str | None = None,
) -> Tensor:
    """`tensor` with `paddings[i]` more places before and after each axis `i`."""
    mode = mode.upper()
    if mode in ("REFLECT", "SYMMETRIC"):
        return apply(padding.MIRROR_PAD, tensor, paddings, name=name, mode=mode)
    if mode != "CONSTANT":
        raise ValueError(f"mode must be CONSTANT, REFLECT or SYMMETRIC, but is {mode!r}.")
    if isinstance(constant_values, (int, float)) and constant_values == 0:
        return apply(padding.PAD, tensor, paddings, name=name)
    return apply(padding.PAD_V2, tensor, paddings, constant_values, name=name)


def pad_v1(
    tensor: Any,
    paddings: Any,
    mode: str = "CONSTANT",
    name: str | None = None,
    constant_values: Any = 0,
) -> Tensor:
    return pad(tensor, paddings, mode, constant_values, name)
