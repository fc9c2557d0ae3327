"""Writing slices at indices that are data: into zeros, or into a copy of a tensor."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply, convert
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import binary, casts, filling, gathering, joining, logic, shaping


def _check_updates(
    dims: shapes.Shape, indices: Spec, updates: Spec, bad_indices_policy: str = ""
) -> None:
    """For shape rules: refuses updates that do not match the slices that `indices` address."""
    addressed = gathering.addressed_shape(dims, indices, bad_indices_policy)
    shapes.merge(addressed, updates.shape, "the shapes of the indexed slices and the updates")


def _scatter_slices(
    function: str, base: Array, indices: Array, updates: Array, bad_indices_policy: str = ""
) -> Array:
    """For kernels: `primitives.scatter` with N-d indices."""
    rows = gathering.flat_rows(indices, base.shape, bad_indices_policy)
    return primitives.scatter(function, gathering.as_table(base, indices), rows, updates).reshape(
        base.shape
    )


def _infer_scatter_nd(indices: Spec, updates: Spec, shape: Spec, bad_indices_policy: str) -> Spec:
    _check_updates(shape.as_shape(), indices, updates, bad_indices_policy)
    return Spec(updates.dtype, shape.as_shape())


SCATTER_ND = define(
    OpDef(
        "ScatterNd",
        "indices: index, updates: T, shape: static index",
        _infer_scatter_nd,
        lambda indices, updates, shape, **attrs: _scatter_slices(
            "add", filling.zeros_array(shape.tolist(), updates.dtype), indices, updates, **attrs
        ),
        lambda op, grad: [None, gathering.gather_nd(grad, op.inputs[0], **op.attrs), None],
        attrs={"bad_indices_policy": ""},
    )
)


def scatter_nd(
    indices: Any, updates: Any, shape: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """Zeros of `shape`, with `updates` added at `indices`."""
    return apply(
        SCATTER_ND, indices, updates, shape, name=name, bad_indices_policy=bad_indices_policy
    )


def _infer(tensor: Spec, indices: Spec, updates: Spec, bad_indices_policy: str) -> Spec:
    _check_updates(tensor.shape, indices, updates, bad_indices_policy)
    return Spec(tensor.dtype, tensor.shape)


def _define(op_type: str, function: str, gradient: Any, **options: Any) -> OpDef:
    inputs = "tensor: T, indices: index, updates: T"
    kernel = functools.partial(_scatter_slices, function)
    attrs = {"bad_indices_policy": ""}
    return define(OpDef(op_type, inputs, _infer, kernel, gradient, attrs, **options))


def _at_indices(op: Operation, x: Tensor) -> Tensor:
    return gathering.gather_nd(x, op.inputs[1], **op.attrs)


def _update_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    _, indices, updates = op.inputs
    kept = apply(UPDATE, grad, indices, filling.zeros_like(updates), **op.attrs)
    return [kept, None, _at_indices(op, grad)]


def _extreme_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    """The values that tie for an element share its gradient."""
    (tensor, indices, updates), result = op.inputs, op.outputs[0]
    tensor_won = casts.cast(logic.equal(tensor, result), grad.dtype)
    update_won = casts.cast(logic.equal(updates, _at_indices(op, result)), grad.dtype)
    share = binary.divide(grad, tensor_scatter_nd_add(tensor_won, indices, update_won, **op.attrs))
    return [share * tensor_won, None, _at_indices(op, share) * update_won]


UPDATE = _define("TensorScatterUpdate", "replace", _update_gradient, moves_data=True)


def tensor_scatter_nd_update(
    tensor: Any, indices: Any, updates: Any, name: str | None = None
) -> Tensor:
    """`tensor` with the slices at `indices` replaced by `updates`."""
    return apply(UPDATE, tensor, indices, updates, name=name)


def _combining(op_type: str, ufunc: str, gradient: Any, accepts: Any) -> Callable[..., Tensor]:
    definition = _define(op_type, ufunc, gradient, accepts=accepts)

    def function(
        tensor: Any,
        indices: Any,
        updates: Any,
        bad_indices_policy: str = "",
        name: str | None = None,
    ) -> Tensor:
        return apply(
            definition, tensor, indices, updates, name=name, bad_indices_policy=bad_indices_policy
        )

    function.__doc__ = f"`tensor` with `updates` combined into it at `indices`, by {ufunc}."
    return function


tensor_scatter_nd_add = _combining(
    "TensorScatterAdd", "add", lambda op, g: [g, None, _at_indices(op, g)], dtypes.NUMBERS
)
tensor_scatter_nd_sub = _combining(
    "TensorScatterSub", "subtract", lambda op, g: [g, None, -_at_indices(op, g)], dtypes.NUMBERS
)
tensor_scatter_nd_min = _combining("TensorScatterMin", "minimum", _extreme_gradient, dtypes.REALS)
tensor_scatter_nd_max = _combining("TensorScatterMax", "maximum", _extreme_gradient, dtypes.REALS)


def _invert_permutation(x: Array) -> Array:
    def explain(values: np.ndarray) -> str:
        return f"{np.flatnonzero(np.bincount(values) > 1)[0]} appears twice in the permutation"

    primitives.require_in_range(x, len(x), "x")
    positions = primitives.iota(len(x), x.dtype, like=x)
    inverse = primitives.scatter(
        "replace", np.broadcast_to(x.dtype.type(-1), x.shape), x, positions
    )
    primitives.require(inverse >= 0, explain, x)
    return inverse


INVERT_PERMUTATION = define(
    OpDef(
        "InvertPermutation",
        "x: index",
        lambda x: Spec(x.dtype, shapes.with_rank(x.shape, 1, "the permutation")),
        _invert_permutation,
        no_gradient,
    )
)


def invert_permutation(x: Any, name: str | None = None) -> Tensor:
    """The permutation `y` for which `y[x[i]] == i`."""
    return apply(INVERT_PERMUTATION, x, name=name)


def batch_coordinates(indices: Any) -> Tensor:
    """For each index, its own place along all but the last axis, and then the index itself."""
    indices = convert(indices, name="indices")
    if not (rank := indices.spec.rank):
        raise ValueError("indices must have a known rank of at least 1.")
    dims = shaping.shape(indices, out_type=indices.dtype)
    columns = [
        shaping.reshape(filling.range(dims[axis]), [-1, *[1] * (rank - axis - 1)])
        for axis in range(rank - 1)
    ]
    return joining.stack([*(shaping.broadcast_to(x, dims) for x in columns), indices], -1)
