"""Tensors made from a shape and a pattern: constants, ranges and one-hot codes."""

from __future__ import annotations

import builtins
import math
from typing import Any

import numpy as np

from headrace._src.core import conversion, dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph import dispatch
from headrace._src.graph.building import (
    apply,
    constant_of,
    convert,
    convert_all,
    is_tensor,
    op_scope,
)
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import (
    arguments,
    binary,
    casts,
    diagonals,
    gathering,
    joining,
    logic,
    reductions,
    shaping,
)


def zeros_array(shape: Any, dtype: np.dtype[Any]) -> np.ndarray:
    """For kernels: zeros, or empty strings, that take no memory."""
    return np.broadcast_to(np.array(b"" if dtype.kind == "O" else 0, dtype), shape)


def _ones_array(shape: Any, dtype: np.dtype[Any]) -> np.ndarray:
    if dtype.kind == "O":
        raise TypeError("Only numbers and bools can be ones.")
    return np.broadcast_to(np.ones((), dtype), shape)


def _refuse_layout(layout: Any) -> None:
    if layout is not None:
        raise NotImplementedError("headrace has no DTensor, so layout must be None.")


def _infer_fill(dims: Spec, value: Spec) -> Spec:
    shapes.with_rank(value.shape, 0, "the value")
    return Spec(value.dtype, dims.as_shape())


FILL = define(
    OpDef(
        "Fill",
        "dims: static index, value: T",
        _infer_fill,
        lambda dims, value: np.broadcast_to(value, dims.tolist()),
        lambda op, grad: [None, reductions.reduce_sum(grad)],
        moves_data=True,
    )
)


def fill(dims: Any, value: Any, name: str | None = None, layout: Any = None) -> Tensor:
    """A tensor of shape `dims` whose every element is `value`."""
    _refuse_layout(layout)
    return apply(FILL, dims, value, name=name)


def _uniform(make: Any, shape: Any, dtype: Any, name: str | None, default_name: str) -> Tensor:
    """One constant if `shape` holds no tensor, and otherwise a Fill."""
    numpy_dtype = dtypes.as_dtype(dtype).numpy
    items = shape if isinstance(shape, (list, tuple)) else [shape]
    with op_scope(name, default_name, shape) as scope:
        if any(map(is_tensor, items)):
            return fill(shape, constant_of(make((), numpy_dtype)), scope)
        return constant_of(make(_plain_shape(shape), numpy_dtype), scope)


def _plain_shape(shape: Any) -> shapes.Shape:
    dims = conversion.to_array(shape)
    items = dims.ravel().tolist()
    if dims.dtype.kind not in "iuf" or any(item % 1 for item in items):
        raise TypeError(f"A shape must hold whole numbers, but is {shape!r}.")
    if dims.ndim > 1 or min(items, default=0) < 0:
        raise ValueError(f"A shape must be a vector with no negative number, but is {shape!r}.")
    return tuple(map(int, items))


def zeros(
    shape: Any, dtype: Any = dtypes.float32, name: str | None = None, layout: Any = None
) -> Tensor:
    """A tensor of zeros."""
    _refuse_layout(layout)
    return _uniform(zeros_array, shape, dtype, name, "zeros")


def ones(
    shape: Any, dtype: Any = dtypes.float32, name: str | None = None, layout: Any = None
) -> Tensor:
    """A tensor of ones."""
    _refuse_layout(layout)
    return _uniform(_ones_array, shape, dtype, name, "ones")


def _define_like(name: str, make: Any, accepts: frozenset[DType]) -> OpDef:
    return define(
        OpDef(
            name,
            "x: T",
            lambda x: Spec(x.dtype, x.shape),
            lambda x: make(x.shape, x.dtype),
            no_gradient,
            accepts=accepts,
            reads_shape_only=True,
        )
    )


ZEROS_LIKE = _define_like("ZerosLike", zeros_array, dtypes.ALL)
ONES_LIKE = _define_like("OnesLike", _ones_array, dtypes.NUMBERS | {dtypes.bool_})


def _like(definition: OpDef, make: Any, x: Tensor, dtype: Any, name: str, optimize: bool) -> Tensor:
    dtype = dtypes.as_dtype(x.dtype if dtype is None else dtype)
    if optimize and shapes.is_known(x.spec.shape):
        return make(x.spec.shape, dtype, name)
    if dtype is x.dtype:
        return apply(definition, x, name=name)
    return make(apply(shaping.SHAPE, x, out_type=dtypes.int32), dtype, name)


def zeros_like(
    input: Any, dtype: Any = None, name: str | None = None, layout: Any = None
) -> Tensor:
    """Zeros in the shape of `input`."""
    _refuse_layout(layout)
    return zeros_like_v1(input, dtype, name)


@dispatch.elementwise
def zeros_like_v1(
    tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True
) -> Tensor:
    with op_scope(name, "zeros_like", tensor) as scope:
        return _like(ZEROS_LIKE, zeros, convert(tensor, name="tensor"), dtype, scope, optimize)


def ones_like(input: Any, dtype: Any = None, name: str | None = None, layout: Any = None) -> Tensor:
    """Ones in the shape of `input`."""
    _refuse_layout(layout)
    return ones_like_v1(input, dtype, name)


@dispatch.elementwise
def ones_like_v1(
    tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True
) -> Tensor:
    with op_scope(name, "ones_like", tensor) as scope:
        return _like(ONES_LIKE, ones, convert(tensor, name="tensor"), dtype, scope, optimize)


# Ranges

_RANGE_DTYPES = (
    dtypes.int32,
    dtypes.int64,
    dtypes.float16,
    dtypes.bfloat16,
    dtypes.float32,
    dtypes.float64,
)
"""A range's dtype is the last of these that any of its arguments has."""


def _range_length(dtype: DType, start: Any, limit: Any, delta: Any) -> int:
    if delta == 0 or (start > limit if delta > 0 else start < limit):
        raise ValueError(f"cannot go from {start} to {limit} in steps of {delta}")
    if dtype.is_integer:
        return -((start - limit) // delta)
    # Rounding decides whether the last step is taken, so divide in the range's own precision.
    real = np.promote_types(dtype.numpy, np.float32).type
    with np.errstate(all="ignore"):
        steps = float((real(limit) - real(start)) / real(delta))
    if not math.isfinite(steps):
        raise ValueError(f"the range from {start} to {limit} in steps of {delta} has no length")
    return math.ceil(steps)


def _infer_range(start: Spec, limit: Spec, delta: Spec) -> Spec:
    named = {"start": start, "limit": limit, "delta": delta}
    bounds = [arguments.scalar_of(spec, what) for what, spec in named.items()]
    return Spec(start.dtype, (None if None in bounds else _range_length(start.dtype, *bounds),))


def _range(start: np.ndarray, limit: np.ndarray, delta: np.ndarray) -> np.ndarray:
    length = _range_length(dtypes.as_dtype(start.dtype), start.item(), limit.item(), delta.item())
    return start + np.arange(length).astype(start.dtype) * delta


RANGE = define(
    OpDef(
        "Range",
        "start: static T, limit: static T, delta: static T",
        _infer_range,
        _range,
        no_gradient,
        accepts=dtypes.REALS,
    )
)


def range(
    start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str = "range"
) -> Tensor:
    """The numbers from `start` up to but not including `limit`, or from 0 up to `start`."""
    if limit is None:
        start, limit = 0, start
    named = {"start": start, "limit": limit, "delta": delta}
    with op_scope(name, "Range", start, limit, delta) as scope:
        bounds = [convert(x, None if is_tensor(x) else dtype, what) for what, x in named.items()]
        if dtype is None:
            if unfit := [x.dtype.name for x in bounds if x.dtype not in _RANGE_DTYPES]:
                raise TypeError(f"Cannot make a range from a bound of dtype {unfit[0]}.")
            dtype = max((x.dtype for x in bounds), key=_RANGE_DTYPES.index)
        return apply(RANGE, *(_cast_bound(x, dtypes.as_dtype(dtype)) for x in bounds), name=scope)


def _cast_bound(x: Tensor, dtype: DType) -> Tensor:
    """A cast that keeps a known value known, so that the range's length is too."""
    if x.dtype is not dtype and x.spec.constant is not None:
        return constant_of(x.spec.constant.astype(dtype.numpy))
    return casts.cast(x, dtype)


def linspace(start: Any, stop: Any, num: Any, name: str | None = None, axis: int = 0) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`, along a new `axis`."""
    with op_scope(name, "linspace", start, stop, num) as scope:
        start, stop = convert_all(start, stop, names=("start", "stop"))
        if start.dtype.is_integer:
            start, stop = (casts.cast(x, dtypes.float64) for x in (start, stop))
        last = shaping.ensure_shape(casts.cast(num, dtypes.int32), ()) - 1
        steps = binary.maximum(last, 1)
        delta = (stop - start) / casts.cast(steps, start.dtype)
        start, stop = (shaping.broadcast_to(x, shaping.shape(delta)) for x in (start, stop))
        start, stop, delta = (shaping.expand_dims(x, axis) for x in (start, stop, delta))
        rank = shaping.rank(delta)
        position = shaping.reshape(range(last + 1), one_hot(axis % rank, rank, -1, 1))
        values = start + delta * casts.cast(position, start.dtype)
        values = logic.where(logic.equal(position, 0), start, values)  # `delta` may be infinite.
        return logic.where(logic.equal(position, steps), stop, values, name=scope)


def meshgrid(*args: Any, **kwargs: Any) -> list[Tensor]:
    """Each vector, broadcast over a grid with an axis for each. `indexing` is "xy" or "ij"."""
    indexing, name = kwargs.pop("indexing", "xy"), kwargs.pop("name", "meshgrid")
    if kwargs:
        raise TypeError(f"meshgrid has no argument {next(iter(kwargs))!r}.")
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', but is {indexing!r}.")
    axes = list(builtins.range(len(args)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    with op_scope(name, "meshgrid", *args):
        lines = [
            shaping.reshape(x, [-1 if other == axis else 1 for other in sorted(axes)])
            for x, axis in zip(args, axes, strict=True)
        ]
        grid = [shaping.size(lines[axis]) for axis in axes]
        return [shaping.broadcast_to(line, grid) for line in lines]


# Indicators


def _infer_one_hot(indices: Spec, depth: Spec, on: Spec, off: Spec, axis: int) -> Spec:
    if not indices.dtype.is_integer:
        raise TypeError(f"indices must be integers, but are {indices.dtype.name}")
    shapes.with_rank(on.shape, 0, "on_value")
    shapes.with_rank(off.shape, 0, "off_value")
    count, dims = arguments.count_of(depth, "depth"), indices.shape
    if dims is None:
        return Spec(on.dtype, None)
    axis = shapes.normalize_axis(axis, len(dims) + 1)
    return Spec(on.dtype, (*dims[:axis], count, *dims[axis:]))


def _one_hot(indices: Array, depth: np.ndarray, on: Array, off: Array, axis: int) -> Array:
    if indices.dtype.itemsize < 4:
        indices = indices.astype(np.int32)
    classes = primitives.iota(depth.item(), indices.dtype, like=indices)
    is_hot: Array = indices[..., None] == classes
    return np.where(np.moveaxis(is_hot, -1, axis), on, off)


ONE_HOT = define(
    OpDef(
        "OneHot",
        "indices: I, depth: static index, on_value: T, off_value: T",
        _infer_one_hot,
        _one_hot,
        no_gradient,
        attrs={"axis": -1},
    )
)


@dispatch.overloadable("one_hot")
def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """A new axis of `depth` that is on at each index. An index out of range leaves it all off."""
    with op_scope(name, "one_hot", indices, depth, on_value, off_value) as scope:
        on, off = (
            None if value is None else convert(value, name=what, hint=dtype)
            for what, value in (("on_value", on_value), ("off_value", off_value))
        )
        given = [x.dtype for x in (on, off) if x is not None]
        dtype = dtypes.as_dtype(dtype or (given[0] if given else dtypes.float32))
        if given and given[0] is not dtype:
            raise TypeError(f"on_value and off_value must be {dtype.name}, not {given[0].name}.")
        on = ones((), dtype, "on_value") if on is None else on
        off = zeros((), dtype, "off_value") if off is None else off
        indices = gathering.as_indices(indices)
        return apply(
            ONE_HOT, indices, depth, on, off, name=scope, axis=-1 if axis is None else axis
        )


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """An identity matrix, or a batch of them."""
    with op_scope(name, "eye", num_rows, num_columns, batch_shape) as scope:
        dims: Any = [num_rows, num_rows if num_columns is None else num_columns]
        if batch_shape is not None:
            index_type = next((dim.dtype for dim in dims if is_tensor(dim)), dtypes.int32)
            dims = joining.concat([convert(batch_shape, hint=index_type), dims], 0)
        return diagonals.band_part(ones(dims, dtype), 0, 0, scope)


def sequence_mask(
    lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool_, name: str | None = None
) -> Tensor:
    """A new last axis of `maxlen` that is true in the first `lengths` places."""
    with op_scope(name, "SequenceMask", lengths, maxlen):
        lengths = convert(lengths)
        maxlen = binary.maximum(reductions.reduce_max(lengths), 0) if maxlen is None else maxlen
        positions = range(maxlen)
        mask = positions < casts.cast(shaping.expand_dims(lengths, -1), positions.dtype)
        return casts.cast(mask, dtype)
