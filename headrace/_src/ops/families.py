"""Constructors for ops that differ only in a formula, and the gradient of broadcasting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect, OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor


def unary(
    op_type: str,
    kernel: Callable[..., Any],
    gradient: Callable[[Tensor, Tensor, Tensor], Tensor] | None,
    accepts: frozenset[DType] = dtypes.INEXACT,
    result: DType | None = None,
    argument: str = "x",
    compiles: bool = True,
) -> Callable[..., Tensor]:
    """Defines an elementwise op and returns its function. `gradient` takes (grad, x, y)."""

    def differentiate(op: Operation, grad: Tensor, is_masked: bool = False) -> Tensor:
        assert gradient is not None
        for_x = gradient(grad, op.inputs[0], op.outputs[0])
        return _keeping_zeros(grad, for_x) if is_masked else for_x

    definition = define(
        OpDef(
            op_type,
            f"{argument}: T",
            lambda x: Spec(result or x.dtype, x.shape),
            kernel,
            differentiate if gradient else no_gradient,
            accepts=accepts,
            compiles=compiles,
            masked_gradient=partial(differentiate, is_masked=True) if gradient else None,
        )
    )

    def function(x: Any, name: str | None = None) -> Tensor:
        try:
            return apply(definition, x, name=name)
        except TypeError as error:
            return dispatch.retry(error, "elementwise", function, x, name=name)

    function.__doc__ = f"{op_type} of each element of `x`."
    return function


def binary(
    op_type: str,
    kernel: Callable[..., Any],
    gradient: Callable[[Tensor, Tensor, Tensor, Tensor], Sequence[Tensor | None]] | None,
    accepts: frozenset[DType] = dtypes.NUMBERS,
    result: DType | None = None,
    arguments: tuple[str, str] = ("x", "y"),
    default_name: str | None = None,
    compiles: bool = True,
    chooses: bool = False,
) -> Callable[..., Tensor]:
    """Defines an elementwise op that broadcasts, and returns its function.

    `gradient` takes (grad, x, y, z) and gives a pair with z's shape, which is summed down here.
    """

    def differentiate(op: Operation, grad: Tensor, is_masked: bool = False) -> list[Tensor | None]:
        assert gradient is not None
        x, y = op.inputs
        for_x, for_y = gradient(grad, x, y, op.outputs[0])
        if is_masked:
            for_x = _keeping_zeros(grad, for_x) if op.needs_gradient(0) else None
            for_y = _keeping_zeros(grad, for_y) if op.needs_gradient(1) else None
        return [
            None if for_x is None else unbroadcast(for_x, x, [] if x is y else [y.spec.shape]),
            None if for_y is None else unbroadcast(for_y, y, [] if x is y else [x.spec.shape]),
        ]

    definition = define(
        OpDef(
            op_type,
            ", ".join(f"{argument}: T" for argument in arguments),
            lambda x, y: Spec(result or x.dtype, shapes.broadcast(x.shape, y.shape)),
            kernel,
            differentiate if gradient else no_gradient,
            accepts=accepts,
            compiles=compiles,
            chooses=chooses,
            masked_gradient=partial(differentiate, is_masked=True)
            if gradient and not chooses
            else None,
        )
    )
    return binary_function(definition, default_name)


def _keeping_zeros(grad: Tensor, product: Any) -> Any:
    """`grad` times a slope, but 0 and not NaN where `grad` is 0 and the slope is not finite.

    Other zeros are left as they are, so that higher derivatives pass through them.
    """
    if product is None or product is grad or not grad.dtype.is_floating:
        return product
    is_spoiled = apply("LogicalAnd", apply("Equal", grad, 0), apply("IsNan", product))
    return apply("SelectV2", is_spoiled, 0, product)


def binary_function(definition: OpDef, default_name: str | None = None) -> Callable[..., Tensor]:
    """The function of an elementwise op of two inputs, which composite tensors can overload."""

    def function(x: Any, y: Any, name: str | None = None) -> Tensor:
        try:
            return apply(definition, x, y, name=name or default_name)
        except TypeError as error:
            return dispatch.retry(error, "elementwise", function, x, y, name=name)

    function.__doc__ = f"{definition.name} of each pair of elements of `x` and `y`, broadcast."
    return function


def host_op(
    op_type: str,
    inputs: str,
    infer: Callable[..., Any],
    kernel: Callable[..., Any],
    accepts: frozenset[DType] = dtypes.ALL,
    *,
    effect: Effect = Effect.PURE,
    moves_data: bool = False,
    **attrs: Any,
) -> OpDef:
    """Defines an op that is not compiled and has no gradient."""
    fields: dict[str, Any] = {"effect": effect, "moves_data": moves_data, "compiles": False}
    return define(OpDef(op_type, inputs, infer, kernel, no_gradient, attrs, accepts, **fields))


def unbroadcast(grad: Tensor, x: Tensor, others: Sequence[shapes.Shape] | None = None) -> Tensor:
    """`grad` summed down to the shape of `x`.

    The shapes that `x` was broadcast against, `others`, may show that an unknown size is unchanged.
    """
    shape, others = x.spec.shape, [grad.spec.shape] if others is None else others
    if all(other == () for other in others):
        return grad
    axes = _broadcast_axes(shape, others)
    if shape is None or axes is None:
        dims = apply("Shape", x, out_type=dtypes.int32)
        summed, _ = apply(BROADCAST_GRADIENT_ARGS, dims, apply("Shape", grad, out_type=dims.dtype))
        grad = apply("Reshape", apply("Sum", grad, summed), dims)
    else:
        added, stretched = axes
        if stretched:
            grad = apply("Sum", grad, stretched, keep_dims=True)
        if added:
            grad = apply("Sum", grad, added)
    grad.set_shape(shape)
    return grad


def _broadcast_axes(
    shape: shapes.Shape, others: Sequence[shapes.Shape]
) -> tuple[list[int], list[int]] | None:
    """The result's axes that `shape` lacks, and those that stretch it, if both are known now."""
    partner: shapes.Shape = ()
    for other in others:
        partner = shapes.broadcast(partner, other)
    if shape is None or partner is None:
        return None
    rank = max(len(shape), len(partner))
    added = rank - len(shape)
    partner = (1,) * (rank - len(partner)) + partner
    contested = [axis for axis in range(added, rank) if partner[axis] != 1]
    if any(shape[axis - added] is None for axis in contested):
        return None
    return list(range(added)), [axis for axis in contested if shape[axis - added] == 1]


def _summed_axes(s0: Any, s1: Any) -> list[list[int]]:
    rank = max(len(s0), len(s1))
    first, second = ([1] * (rank - len(dims)) + list(dims) for dims in (s0, s1))
    if list(s0) == list(s1):
        return [[], []]
    return [[axis for axis, dim in enumerate(dims) if dim == 1] for dims in (first, second)]


def _infer_summed_axes(s0: Spec, s1: Spec) -> list[Spec]:
    first, second = s0.as_shape(), s1.as_shape()
    shapes.broadcast(first, second)
    if shapes.is_known(first) and shapes.is_known(second):
        return [Spec(s0.dtype, (len(axes),)) for axes in _summed_axes(first, second)]
    return [Spec(s0.dtype, (None,))] * 2


BROADCAST_GRADIENT_ARGS = define(
    OpDef(
        "BroadcastGradientArgs",
        "s0: static T, s1: static T",
        _infer_summed_axes,
        _summed_axes,
        no_gradient,
        accepts=dtypes.INDICES,
    )
)
