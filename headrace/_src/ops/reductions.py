"""Ops that reduce a tensor along some of its axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import build, primitives
from headrace._src.ir.primitives import Array
from headrace._src.ir.tracer import is_traced
from headrace._src.ops import binary, casts, filling, logic, products, shaping, sources, unary

Function = Callable[..., Tensor]
Axes = tuple[int, ...]


def _known_axes(axis: Spec, rank: int | None) -> Axes | None:
    """The axes in order and counted from the front, if they are known."""
    if axis.constant is None or rank is None:
        return None
    given = axis.constant.ravel().tolist()
    axes = sorted({shapes.normalize_axis(each, rank) for each in given})
    if len(axes) < len(given):
        raise ValueError(f"axes must not repeat, but are {given}")
    return tuple(axes)


def _infer(x: Spec, axis: Spec, keep_dims: bool) -> Spec:
    if axis.rank not in (None, 0, 1):
        raise ValueError(f"axes must be a scalar or a vector, not {shapes.describe(axis.shape)}")
    axes = _known_axes(axis, x.rank)
    if axes is None or x.shape is None:
        return Spec(x.dtype, shapes.unknown(x.rank) if keep_dims else None)
    if keep_dims:
        return Spec(x.dtype, tuple(1 if at in axes else dim for at, dim in enumerate(x.shape)))
    return Spec(x.dtype, tuple(dim for at, dim in enumerate(x.shape) if at not in axes))


def _reduction(
    op_type: str,
    kernel: Callable[..., Any],
    gradient: Callable[[Operation, Tensor], Tensor] | None,
    accepts: frozenset[DType] = dtypes.NUMBERS,
) -> Function:
    """Defines a reduction and returns its function.

    `kernel` takes (x, axes, keepdims). `gradient` takes (op, grad), with grad lined up against x.
    """

    def run(x: Array, axis: np.ndarray, keep_dims: bool) -> Array:
        return kernel(
            x, tuple([each % x.ndim for each in axis.ravel().tolist()]), keepdims=keep_dims
        )

    def differentiate(op: Operation, grad: Tensor) -> list[Tensor | None]:
        assert gradient is not None
        for_input = gradient(op, _lined_up(op, grad))
        for_input.set_shape(op.inputs[0].spec.shape)
        return [for_input, None]

    definition = define(
        OpDef(
            op_type,
            "input: T, reduction_indices: static index",
            _infer,
            run,
            differentiate if gradient else no_gradient,
            attrs={"keep_dims": False},
            accepts=accepts,
        )
    )

    @dispatch.overloadable(op_type)
    def function(
        input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
    ) -> Tensor:
        with op_scope(name, op_type, input_tensor, axis) as scope:
            x = convert(input_tensor, name="input")
            axes = _all_axes(x) if axis is None else axis
            result = apply(definition, x, axes, name=scope, keep_dims=bool(keepdims))
        if axis is None and not keepdims and result.ndim is None:
            result.set_shape(())
        return result

    function.__doc__ = f"{op_type} over `axis`, or over all axes. `keepdims` leaves them as size 1."
    return function


def _all_axes(x: Tensor) -> Any:
    rank = x.ndim
    return filling.range(shaping.rank(x)) if rank is None else list(range(rank))


def _lined_up(op: Operation, reduced: Tensor) -> Tensor:
    """A tensor of the result's shape, made to broadcast against the op's input."""
    x, axis = op.inputs
    if op.attrs["keep_dims"] or op.outputs[0].spec.shape == ():
        return reduced
    axes = _known_axes(axis.spec, x.spec.rank)
    if axes is None:
        return shaping.reshape(reduced, shaping.shape(apply(op.type, x, axis, keep_dims=True)))
    if axes != tuple(range(len(axes))):
        for each in axes:
            reduced = shaping.expand_dims(reduced, each)
    return reduced


def _mean(x: Array, axes: Axes, keepdims: bool) -> Array:
    count = math.prod(x.shape[axis] for axis in axes)
    if x.dtype.kind not in "iu":
        return primitives.total(x, axes, keepdims) / count
    total = primitives.total(x.astype(f"{x.dtype.kind}8"), axes, keepdims)
    return binary.truncating_divide(total, total.dtype.type(max(count, 1)))


def _extreme(function: str, reduce: Callable[..., Any]) -> Callable[..., Any]:
    def kernel(x: Array, axes: Axes, keepdims: bool) -> Array:
        return reduce(x, axes, keepdims=keepdims, initial=build.identity_of(function, x.dtype))

    return kernel


def _euclidean_norm(x: Array, axes: Axes, keepdims: bool) -> Array:
    squares = primitives.total(np.real(x * np.conj(x)), axes, keepdims)
    return np.sqrt(squares.astype(np.float64) if x.dtype.kind in "iu" else squares)


def _sum_gradient(op: Operation, grad: Tensor) -> Tensor:
    x = op.inputs[0]
    dims = list(x.spec.shape) if shapes.is_known(x.spec.shape) else shaping.shape(x)
    return shaping.broadcast_to(grad, dims)


def _reduced_count(op: Operation) -> Any:
    """How many elements go into each result."""
    x, axis = op.inputs
    axes = _known_axes(axis.spec, x.spec.rank)
    if axes is not None and x.spec.shape is not None:
        if (count := shapes.size(tuple(x.spec.shape[each] for each in axes))) is not None:
            return count
    sizes = [shaping.size(each, out_type=dtypes.int64) for each in (x, op.outputs[0])]
    return sizes[0] // binary.maximum(sizes[1], 1)


def _shared(grad: Tensor, count: Any) -> Tensor:
    """`grad / count`, where the count may be too large for half precision."""
    dtype = dtypes.float32 if grad.dtype in dtypes.HALVES else grad.dtype
    count = casts.cast(count, dtype) if isinstance(count, Tensor) else count
    return casts.cast(casts.cast(grad, dtype) / count, grad.dtype)


def _mean_gradient(op: Operation, grad: Tensor) -> Tensor:
    return _sum_gradient(op, _shared(grad, _reduced_count(op)))


def _prod_gradient(op: Operation, grad: Tensor) -> Tensor:
    x, axis = op.inputs
    return grad * products.product_of_others(casts.conj(x), axis)


def _extreme_gradient(op: Operation, grad: Tensor) -> Tensor:
    """Elements that tie share the gradient equally."""
    x, axis = op.inputs
    chosen = logic.equal(x, _lined_up(op, op.outputs[0]))
    ties = reduce_sum(casts.cast(chosen, dtypes.int32), axis, keepdims=True)
    return casts.cast(chosen, grad.dtype) * _shared(grad, ties)


def _euclidean_norm_gradient(op: Operation, grad: Tensor) -> Tensor:
    """The norm has no slope at zero. Of its subgradients there, 0 is the least."""
    direction = binary.divide_no_nan(op.inputs[0], _lined_up(op, op.outputs[0]))
    return casts.cast(casts.real(grad), grad.dtype) * direction


reduce_sum: Function = _reduction("Sum", primitives.total, _sum_gradient)
reduce_mean = _reduction("Mean", _mean, _mean_gradient)
reduce_prod = _reduction(
    "Prod", lambda x, axes, keepdims: np.prod(x, axes, x.dtype, keepdims=keepdims), _prod_gradient
)
reduce_max = _reduction("Max", _extreme("maximum", np.max), _extreme_gradient, dtypes.REALS)
reduce_min = _reduction("Min", _extreme("minimum", np.min), _extreme_gradient, dtypes.REALS)
reduce_any = _reduction("Any", np.any, None, frozenset({dtypes.bool_}))
reduce_all = _reduction("All", np.all, None, frozenset({dtypes.bool_}))
reduce_euclidean_norm = _reduction("EuclideanNorm", _euclidean_norm, _euclidean_norm_gradient)


def reduce_logsumexp(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """`log(reduce_sum(exp(input_tensor)))`, without overflow or underflow."""
    with op_scope(name, "ReduceLogSumExp", input_tensor) as scope:
        x = convert(input_tensor, name="input")
        if x.dtype is dtypes.float16:
            return casts.in_float32(reduce_logsumexp, x, axis, keepdims, name=scope)
        greatest = reduce_max(x, axis, keepdims=True)
        shift = sources.stop_gradient(logic.where(unary.is_finite(greatest), greatest, 0))
        total = reduce_sum(unary.exp(x - shift), axis, keepdims)
        rest = unary.log(_flat_at_zero(total))  # A row that is all -inf gets no gradient.
        return binary.add(rest, reduce_sum(shift, axis, keepdims), scope)


@dispatch.overloadable("variance")
def reduce_variance(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The mean squared distance from the mean, which is real even for complex numbers."""
    with op_scope(name, "reduce_variance", input_tensor):
        x = convert(input_tensor, name="input")
        if x.dtype not in dtypes.INEXACT:
            raise TypeError(f"A variance needs floats or complex numbers, not {x.dtype.name}.")
        if x.dtype is dtypes.float16:
            return casts.in_float32(reduce_variance, x, axis, keepdims)
        squares = binary.squared_difference(x, reduce_mean(x, axis, keepdims=True))
        return reduce_mean(casts.real(squares), axis, keepdims)


def reduce_std(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The square root of `reduce_variance`. Where that is 0, so is the gradient."""
    with op_scope(name, "reduce_std", input_tensor):
        if getattr(input_tensor, "dtype", None) == dtypes.float16:
            return casts.in_float32(reduce_std, input_tensor, axis, keepdims)
        return root_of_squares(reduce_variance(input_tensor, axis, keepdims))


def root_of_squares(total: Tensor, name: str | None = None) -> Tensor:
    """`sqrt`, with a gradient of 0 at 0, where an infinite slope would meet the squares' 0."""
    return unary.sqrt(_flat_at_zero(total), name)


def _flat_at_zero(x: Tensor) -> Tensor:
    return logic.where(logic.equal(x, 0), 0, x)


def count_nonzero(
    input: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """How many elements are not zero, false or the empty string."""
    with op_scope(name, "count_nonzero", input):
        x = convert(input, name="input")
        counted = x if x.dtype.is_bool else logic.not_equal(x, filling.zeros([], x.dtype))
        counts = reduce_sum(casts.cast(counted, dtypes.int64), axis, bool(keepdims))
        return casts.cast(counts, dtype)


def _infer_position(x: Spec, axis: Spec, output_type: DType) -> Spec:
    if output_type not in dtypes.INDICES | {dtypes.int16, dtypes.uint16}:
        raise TypeError(
            f"output_type must be int16, uint16, int32 or int64, not {output_type.name}"
        )
    shapes.with_rank(axis.shape, 0, "the axis")
    if x.shape is None:
        return Spec(output_type, None)
    shapes.with_rank_at_least(x.shape, 1)
    if axis.constant is None:
        return Spec(output_type, shapes.unknown(len(x.shape) - 1))
    at = shapes.normalize_axis(axis.constant, len(x.shape))
    if x.shape[at] == 0:
        raise ValueError(f"axis {at} is empty in shape {shapes.describe(x.shape)}")
    return Spec(output_type, x.shape[:at] + x.shape[at + 1 :])


def _position_of(op_type: str, function: str, reduce: Callable[..., Any]) -> Function:
    """Defines an op that finds the first extreme element, and returns its function."""

    def kernel(x: Array, axis: np.ndarray, output_type: DType) -> Array:
        at = int(axis) % x.ndim
        if x.dtype.kind == "f":
            x = np.where(np.isnan(x), build.identity_of(function, x.dtype), x)
        if not is_traced(x):
            return x.argmax(at) if function == "maximum" else x.argmin(at)
        length = x.shape[at]
        positions = primitives.iota(length, np.int32 if length < 2**31 else np.int64, like=x)
        positions = positions.reshape(length, *(1,) * (x.ndim - at - 1))
        return np.min(np.where(x == reduce(x, at, keepdims=True), positions, length), at)

    definition = define(
        OpDef(
            op_type,
            "input: T, dimension: static index",
            _infer_position,
            kernel,
            no_gradient,
            attrs={"output_type": dtypes.int64},
            accepts=dtypes.REALS | {dtypes.bool_},
        )
    )

    def find(
        input: Any, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None
    ) -> Tensor:
        axis = 0 if axis is None else axis
        return apply(definition, input, axis, name=name, output_type=dtypes.as_dtype(output_type))

    find.__doc__ = f"The index of the first {function} along `axis`. NaNs are passed over."
    return find


argmax = _position_of("ArgMax", "maximum", np.max)
argmin = _position_of("ArgMin", "minimum", np.min)
