"""Slices of tensors."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply, convert, is_tensor, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import (
    arguments,
    dynamic_slices,
    filling,
    gathering,
    joining,
    logic,
    shaping,
    sources,
)

_WHOLE = builtins.slice(None)


def _slice_length(length: shapes.Dim, begin: shapes.Dim, size: shapes.Dim) -> shapes.Dim:
    start, count = begin or 0, size or 0
    if start < 0 or count < -1 or (length is not None and start + max(count, 0) > length):
        raise ValueError(f"begin {begin} and size {size} do not fit a dimension of {length}")
    if size != -1:
        return size
    return None if length is None or begin is None else length - begin


def _infer_slice(x: Spec, begin: Spec, size: Spec) -> Spec:
    starts, sizes = arguments.vector_of(begin, "begin"), arguments.vector_of(size, "size")
    known = [dims for dims in (x.shape, starts, sizes) if dims is not None]
    if not known:
        return Spec(x.dtype, None)
    if len(set(map(len, known))) > 1:
        raise ValueError(
            f"begin {shapes.describe(starts)} and size {shapes.describe(sizes)} must have an "
            f"element for each axis of shape {shapes.describe(x.shape)}"
        )
    columns = (shapes.with_rank(dims, len(known[0])) for dims in (x.shape, starts, sizes))
    return Spec(x.dtype, tuple(map(_slice_length, *columns)))


def _slice(x: Array, begin: np.ndarray, size: np.ndarray) -> Array:
    pairs = zip(map(int, begin), map(int, size), strict=True)
    return x[(*(builtins.slice(at, None if n == -1 else at + n) for at, n in pairs), ...)]


def _slice_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, begin, _ = op.inputs
    after = shaping.shape(x, begin.dtype) - shaping.shape(op.outputs[0], begin.dtype) - begin
    return [joining.pad(grad, joining.stack([begin, after], 1)), None, None]


SLICE = define(
    OpDef(
        "Slice",
        "input: T, begin: static index, size: static index",
        _infer_slice,
        _slice,
        _slice_gradient,
        moves_data=True,
    )
)


def slice(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """The block of `size` that starts at `begin`. A size of -1 takes all the rest."""
    with op_scope(name, "Slice", input_, begin, size) as scope:
        begin, size = gathering.as_indices(begin, "begin"), gathering.as_indices(size, "size")
        if not (moving := moving_axes(begin, size)):
            return apply(SLICE, input_, begin, size, name=scope)
        sizes = size.spec.items() or ()
        begin = shaping.ensure_shape(begin, [len(sizes)])
        starts = [0 if axis in moving else at for axis, at in enumerate(begin.spec.items() or ())]
        counts = [-1 if axis in moving else count for axis, count in enumerate(sizes)]
        x = apply(SLICE, input_, starts, counts)
        for axis in moving:
            last = scope if axis == moving[-1] else None
            x = apply(
                dynamic_slices.DYNAMIC_SLICE, x, begin[axis], sizes[axis], name=last, axis=axis
            )
        return x


def moving_axes(begin: Tensor, size: Tensor) -> list[int]:
    """The axes along which a block of one shape moves from run to run, if it is such a block."""
    sizes = size.spec.constant
    if sizes is None or sizes.ndim != 1 or not shapes.compatible(begin.spec.shape, sizes.shape):
        return []
    starts = shapes.with_rank(begin.spec.items(), len(sizes))
    unknown = [axis for axis, at in enumerate(starts) if at is None]
    fixed_shape = all(sizes[axis] >= 0 for axis in unknown)
    return unknown if fixed_shape and dynamic_slices.varies(begin) else []


# Strided slices

MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")

# These stand in a NumPy index for items whose numbers are not known yet.
_SOME_POSITION, _SOME_SLICE = object(), object()


def _numpy_item(begin: shapes.Dim, end: shapes.Dim, stride: shapes.Dim, masks: set[str]) -> Any:
    if "ellipsis_mask" in masks:
        return ...
    if "new_axis_mask" in masks:
        return None
    if stride == 0:
        raise ValueError("strides must not be 0")
    if "shrink_axis_mask" in masks:
        return _SOME_POSITION if begin is None else begin
    ends = {"begin_mask": begin, "end_mask": end}
    if stride is None or any(at is None and mask not in masks for mask, at in ends.items()):
        return _SOME_SLICE
    start, stop = (None if mask in masks else at for mask, at in ends.items())
    return builtins.slice(start, stop, stride)


def numpy_index(rank: int, *bounds: Sequence[shapes.Dim], **masks: int) -> list[Any]:
    """The index that (begin, end, strides) mean, with an item for every axis and no ellipsis."""
    items = [
        _numpy_item(begin, end, stride, {name for name in masks if masks[name] >> bit & 1})
        for bit, (begin, end, stride) in enumerate(zip(*bounds, strict=True))
    ]
    if items.count(...) > 1:
        raise ValueError("an index may hold only one ellipsis")
    used = sum(item is not None and item is not ... for item in items)
    if used > rank:
        raise ValueError(f"cannot index {used} axes of a tensor of rank {rank}")
    at = items.index(...) if ... in items else len(items)
    return [*items[:at], *[_WHOLE] * (rank - used), *items[at + 1 :]]


def _indexed_shape(dims: shapes.Dims, index: Sequence[Any]) -> shapes.Dims:
    result: list[shapes.Dim] = []
    axes = enumerate(dims)
    for item in index:
        if item is None:
            result.append(1)
            continue
        axis, length = next(axes)
        if isinstance(item, builtins.slice):
            result.append(None if length is None else len(range(length)[item]))
        elif item is _SOME_SLICE:
            result.append(None)
        elif isinstance(item, int) and length is not None and not -length <= item < length:
            raise ValueError(f"index {item} is not in [{-length}, {length}) on axis {axis}")
    return tuple(result)


def _infer_strided_slice(x: Spec, *bounds: Spec, **masks: int) -> Spec:
    vectors = [arguments.vector_of(spec, "each of begin, end and strides") for spec in bounds]
    lengths = {len(vector) for vector in vectors if vector is not None}
    if len(lengths) > 1:
        listed = ", ".join(map(shapes.describe, vectors))
        raise ValueError(f"begin, end and strides must be equally long, but are {listed}")
    if x.shape is None or not lengths:
        return Spec(x.dtype, None)
    columns = [shapes.with_rank(vector, max(lengths)) for vector in vectors]
    return Spec(x.dtype, _indexed_shape(x.shape, numpy_index(len(x.shape), *columns, **masks)))


def _strided_slice(x: Array, *bounds: np.ndarray, **masks: int) -> Array:
    return x[(*numpy_index(x.ndim, *(bound.tolist() for bound in bounds), **masks), ...)]


def _infer_strided_slice_grad(shape: Spec, *inputs: Spec, **masks: int) -> Spec:
    *bounds, grad = inputs
    whole = Spec(grad.dtype, shape.as_shape())
    sliced = _infer_strided_slice(whole, *bounds, **masks)
    shapes.merge(sliced.shape, grad.shape, "the shapes of the slice and its gradient")
    return whole


def _spread(x: Array, axis: int, stride: int) -> Array:
    """`x` with `stride - 1` zeros between neighbours along `axis`."""
    length = x.shape[axis]
    if stride == 1 or length == 1:
        return x
    widths = [(0, (stride - 1) * (at == axis + 1)) for at in range(x.ndim + 1)]
    wide = primitives.pad(np.expand_dims(x, axis + 1), widths)
    wide = wide.reshape((*x.shape[:axis], length * stride, *x.shape[axis + 1 :]))
    return wide[(*[_WHOLE] * axis, builtins.slice((length - 1) * stride + 1))]


def _strided_slice_grad(shape: np.ndarray, *inputs: Array, **masks: int) -> Array:
    (*bounds, grad), dims = inputs, shape.tolist()
    if grad.size == 0:
        return filling.zeros_array(dims, grad.dtype)
    index = numpy_index(len(dims), *(bound.tolist() for bound in bounds), **masks)
    items = [item for item in index if item is not None]
    chosen = [range(length)[item] for length, item in zip(dims, items, strict=True)]
    spans = [at if isinstance(at, range) else range(at, at + 1) for at in chosen]
    grad = grad.reshape([len(span) for span in spans])
    widths = []
    for axis, span in enumerate(spans):
        if span.step < 0:
            grad, span = np.flip(grad, axis), span[::-1]
        grad = _spread(grad, axis, span.step)
        widths.append((span[0], dims[axis] - 1 - span[-1]))
    return primitives.pad(grad, widths)


def _strided_slice_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, *bounds = op.inputs
    whole = apply(STRIDED_SLICE_GRAD, shaping.shape(x), *bounds, grad, **op.attrs)
    return [whole, None, None, None]


_BOUNDS = "begin: static index, end: static index, strides: static index"
STRIDED_SLICE = define(
    OpDef(
        "StridedSlice",
        f"input: T, {_BOUNDS}",
        _infer_strided_slice,
        _strided_slice,
        _strided_slice_gradient,
        attrs=dict.fromkeys(MASKS, 0),
        moves_data=True,
    )
)
STRIDED_SLICE_GRAD = define(
    OpDef(
        "StridedSliceGrad",
        f"shape: static index, {_BOUNDS}, dy: T",
        _infer_strided_slice_grad,
        _strided_slice_grad,
        lambda op, grad: [*[None] * 4, apply(STRIDED_SLICE, grad, *op.inputs[1:4], **op.attrs)],
        attrs=STRIDED_SLICE.attrs,
        accepts=dtypes.NUMBERS,
        moves_data=True,
    )
)


def _moving_ranges(begin: Tensor, end: Tensor) -> tuple[builtins.slice, ...]:
    """Python's slices for bounds that both move from run to run, and otherwise none."""
    are_vectors = begin.spec.rank == 1 and begin.spec.shape == end.spec.shape
    if not (are_vectors and dynamic_slices.varies(begin) and dynamic_slices.varies(end)):
        return ()
    return tuple(map(builtins.slice, _elements(begin), _elements(end)))


def _elements(vector: Tensor) -> list[int | Tensor]:
    return [vector[n] if at is None else at for n, at in enumerate(vector.spec.items() or ())]


def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    """`input_[begin:end:strides]` on each axis. Bit `i` of a mask changes what item `i` means.

    With `var`, the result has an `assign` method that writes that part of the variable.
    """
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    attrs: dict[str, Any] = dict(zip(MASKS, masks, strict=True))
    with op_scope(name, "StridedSlice", input_, begin, end, strides) as scope:
        if strides is None and var is None and not any(masks):
            begin, end = gathering.as_indices(begin, "begin"), gathering.as_indices(end, "end")
            if key := _moving_ranges(begin, end):
                return sources.identity(convert(input_)[key], scope)
        strides = filling.ones_like(begin) if strides is None else strides
        part = apply(STRIDED_SLICE, input_, begin, end, strides, name=scope, **attrs)
    if var is not None:
        part.assign = partial(
            var._assign_part, lambda x: apply(STRIDED_SLICE, x, *part.op.inputs[1:], **attrs)
        )
    return part


def boolean_mask(tensor: Any, mask: Any, axis: Any = None, name: str = "boolean_mask") -> Tensor:
    """The slices where `mask`, which covers the axes from `axis` on, is true."""
    with op_scope(name, "boolean_mask", tensor, mask):
        tensor, mask = convert(tensor, name="tensor"), convert(mask, name="mask")
        if not mask.spec.rank:
            raise ValueError(f"The mask must have a known rank of 1 or more, not {mask.shape}.")
        first = 0 if axis is None else axis
        if tensor.spec.shape is not None and not is_tensor(first):
            first = shapes.normalize_axis(first, len(tensor.spec.shape))
            covered = tensor.spec.shape[first : first + mask.spec.rank]
            shapes.merge(covered, mask.spec.shape, "The masked dimensions and the mask's")
        flat_mask, dims = shaping.reshape(mask, [-1]), shaping.shape(tensor)
        parts = [dims[:first], shaping.shape(flat_mask), dims[first + mask.spec.rank :]]
        flat = shaping.reshape(tensor, joining.concat(parts, 0))
        return gathering.gather(flat, shaping.squeeze(logic.where(flat_mask), 1), axis=first)


def boolean_mask_v1(tensor: Any, mask: Any, name: str = "boolean_mask", axis: Any = None) -> Tensor:
    return boolean_mask(tensor, mask, axis, name)
