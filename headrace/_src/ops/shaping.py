"""Ops that report a tensor's shape, and ops that give its elements another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import TensorShape, as_shape
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply, constant_of, convert, is_tensor, make_op, op_scope
from headrace._src.graph.evaluation import partly_known
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import arguments, families, filling, scattering, sources

newaxis = None


# Reporting shapes


def _known(items: Sequence[int | None], out_type: DType) -> np.ndarray:
    if any(item is not None and item > out_type.max for item in items):
        raise ValueError(f"{shapes.describe(items)} does not fit in {out_type.name}")
    return partly_known(items, out_type)


def _infer_shape(x: Spec, out_type: DType) -> Spec:
    return Spec(out_type, (x.rank,), None if x.shape is None else _known(x.shape, out_type))


def _define_query(name: str, inputs: str, infer: Any, kernel: Any) -> OpDef:
    return define(OpDef(name, inputs, infer, kernel, no_gradient, reads_shape_only=True))


SHAPE = _define_query("Shape", "input: T", _infer_shape, lambda x, out_type: np.array(x.shape))
SHAPE_N = _define_query(
    "ShapeN",
    "input: list T",
    lambda *xs, out_type: [_infer_shape(x, out_type) for x in xs],
    lambda *xs, out_type: [np.array(x.shape) for x in xs],
)
SIZE = _define_query(
    "Size",
    "input: T",
    lambda x, out_type: Spec(out_type, (), _known([shapes.size(x.shape)], out_type).reshape(())),
    lambda x, out_type: math.prod(x.shape),
)
RANK = _define_query(
    "Rank",
    "input: T",
    lambda x: Spec(dtypes.int32, (), _known([x.rank], dtypes.int32).reshape(())),
    lambda x: len(x.shape),
)


def _query(definition: OpDef, input: Any, name: str | None, **attrs: Any) -> Tensor:
    """The op's result. If that is known already it is a constant, which needs nothing fed."""
    with op_scope(name, definition.name, input) as scope:
        x = convert(input)
        known = definition.output_specs([x.spec], attrs)[0].constant
        return (
            apply(definition, x, name=scope, **attrs)
            if known is None
            else constant_of(known, scope)
        )


@dispatch.overloadable("shape")
def shape(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """The tensor's dimensions, as a vector."""
    return _query(SHAPE, input, name, out_type=arguments.index_dtype(out_type))


def shape_v1(input: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    return shape(input, out_type, name)


def shape_n(input: Any, out_type: Any = dtypes.int32, name: str | None = None) -> list[Tensor]:
    """The shape of each tensor."""
    return list(
        make_op(SHAPE_N, input, name=name, out_type=arguments.index_dtype(out_type)).outputs
    )


@dispatch.overloadable("size")
def size(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """The number of elements."""
    return _query(SIZE, input, name, out_type=arguments.index_dtype(out_type))


def size_v1(input: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    return size(input, out_type, name)


@dispatch.overloadable("rank")
def rank(input: Any, name: str | None = None) -> Tensor:
    """The number of dimensions."""
    return _query(RANK, input, name)


def size_of(x: Tensor, axis: Any) -> Any:
    """The length of an axis: an int if it is known, and otherwise a tensor."""
    known = x.spec.shape[axis] if x.spec.shape is not None and isinstance(axis, int) else None
    return shape(x)[axis] if known is None else known


ENSURE_SHAPE = define(
    OpDef(
        "EnsureShape",
        "input: T",
        lambda x, shape: Spec(
            x.dtype, shapes.merge(x.shape, shape, "the tensor's shape and the expected one")
        ),
        lambda x, shape: x,
        sources.pass_gradient,
        moves_data=True,
    )
)


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    """`x`, checked to have a shape both now and when it is run."""
    return apply(ENSURE_SHAPE, x, name=name, shape=as_shape(shape))


# Reshaping


def _reshaped(old: shapes.Shape, new: shapes.Dims) -> shapes.Dims:
    """`new`, with its -1 worked out if it can be."""
    if new.count(-1) > 1 or any(n is not None and n < -1 for n in new):
        raise ValueError(f"a shape may hold one -1 and no other negative: {shapes.describe(new)}")
    given = [n for n in new if n is not None and n != -1]
    missing = None
    if shapes.is_known(old) and new.count(-1) + new.count(None) <= 1:
        have, want = math.prod(old), math.prod(given)
        if want == have == 0 and -1 in new:
            # The empty dimensions cancel, so that an empty batch flattens as any other does.
            have, want = (math.prod(filter(None, dims)) for dims in (old, given))
            missing = have // want
        elif len(given) < len(new) and want and have % want == 0:
            missing = have // want
        elif have != want:
            raise ValueError(
                f"cannot reshape {have} elements of shape {list(old)} to {shapes.describe(new)}"
            )
    return tuple(missing if n in (None, -1) else n for n in new)


def _infer_reshape(x: Spec, shape: Spec) -> Spec:
    dims = shape.items() if shape.rank == 0 else arguments.vector_of(shape, "the shape")
    return Spec(x.dtype, None if dims is None else _reshaped(x.shape, dims))


def _restore_shape(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [reshape(grad, shape(op.inputs[0])), *[None] * (len(op.inputs) - 1)]


RESHAPE = define(
    OpDef(
        "Reshape",
        "tensor: T, shape: static index",
        _infer_reshape,
        lambda x, shape: x.reshape(_reshaped(x.shape, tuple(shape.ravel().tolist()))),
        _restore_shape,
        moves_data=True,
    )
)


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    """The same elements in another shape, of which one dimension may be left as -1."""
    return apply(RESHAPE, tensor, shape, name=name)


def _infer_expand_dims(x: Spec, dim: Spec) -> Spec:
    axis = arguments.scalar_of(dim, "the axis")
    if x.shape is None or axis is None:
        return Spec(x.dtype, None)
    axis = shapes.normalize_axis(axis, len(x.shape) + 1)
    return Spec(x.dtype, (*x.shape[:axis], 1, *x.shape[axis:]))


EXPAND_DIMS = define(
    OpDef(
        "ExpandDims",
        "input: T, dim: static index",
        _infer_expand_dims,
        lambda x, dim: np.expand_dims(x, dim.item()),
        _restore_shape,
        moves_data=True,
    )
)


@dispatch.overloadable("expand_dims")
def expand_dims(input: Any, axis: Any, name: str | None = None) -> Tensor:
    """`input` with a new dimension of 1 at `axis`."""
    return apply(EXPAND_DIMS, input, axis, name=name)


def expand_dims_v1(
    input: Any, axis: Any = None, name: str | None = None, dim: Any = None
) -> Tensor:
    return expand_dims(input, arguments.either("axis", axis, "dim", dim), name)


def _squeezed(dims: shapes.Shape, axes: Sequence[int]) -> shapes.Shape:
    if dims is None or (not axes and None in dims):
        return None
    chosen = {shapes.normalize_axis(axis, len(dims)) for axis in axes}
    for axis in chosen:
        if dims[axis] not in (1, None):
            raise ValueError(f"cannot squeeze axis {axis} of shape {shapes.describe(dims)}")
    return tuple(n for axis, n in enumerate(dims) if (axis not in chosen if axes else n != 1))


SQUEEZE = define(
    OpDef(
        "Squeeze",
        "input: T",
        lambda x, squeeze_dims: Spec(x.dtype, _squeezed(x.shape, squeeze_dims)),
        lambda x, squeeze_dims: x.reshape(_squeezed(x.shape, squeeze_dims)),
        _restore_shape,
        attrs={"squeeze_dims": ()},
        moves_data=True,
    )
)


def squeeze(input: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """`input` without the dimensions of 1 at `axis`, or without any."""
    if is_tensor(axis):
        raise TypeError(f"The axis to squeeze must be an integer or a list of them, not {axis!r}.")
    axes = () if axis is None else tuple(np.ravel(axis).tolist())
    return apply(SQUEEZE, input, name=name, squeeze_dims=axes)


def squeeze_v1(
    input: Any, axis: Any = None, name: str | None = None, squeeze_dims: Any = None
) -> Tensor:
    return squeeze(input, arguments.either("axis", axis, "squeeze_dims", squeeze_dims), name)


# Transposing


def _infer_transpose(x: Spec, perm: Spec) -> Spec:
    order = arguments.vector_of(perm, "perm")
    if order is None:
        return Spec(x.dtype, shapes.unknown(x.rank))
    dims = shapes.with_rank(x.shape, len(order), f"for perm {shapes.describe(order)}, the input")
    axes = [shapes.normalize_axis(axis, len(dims)) for axis in order if axis is not None]
    if len(set(axes)) < len(axes):
        raise ValueError(f"perm {shapes.describe(order)} names an axis twice")
    return Spec(x.dtype, tuple(None if axis is None else dims[axis] for axis in order))


def _transpose_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    perm = op.inputs[1]
    if (known := perm.spec.constant) is not None:
        inverse: Any = np.argsort(known % max(len(known), 1)).astype(np.int32)
    else:
        inverse = scattering.invert_permutation(perm % size(perm, perm.dtype))
    return [apply(op.definition, grad, inverse, name="transpose"), None]


TRANSPOSE = define(
    OpDef(
        "Transpose",
        "x: T, perm: static index",
        _infer_transpose,
        lambda x, perm: np.transpose(x, perm.tolist()),
        _transpose_gradient,
        moves_data=True,
    )
)
CONJUGATE_TRANSPOSE = define(
    OpDef(
        "ConjugateTranspose",
        TRANSPOSE.inputs,
        _infer_transpose,
        lambda x, perm: np.transpose(np.conj(x) if x.dtype.kind == "c" else x, perm.tolist()),
        _transpose_gradient,
    )
)


def transpose(a: Any, perm: Any = None, conjugate: bool = False, name: str = "transpose") -> Tensor:
    """`a` with its axes in the order `perm`, or reversed."""
    with op_scope(name, "transpose", a) as scope:
        a = convert(a, name="a")
        if perm is None and a.spec.rank is not None:
            perm = list(reversed(range(a.spec.rank)))
        elif perm is None:
            perm = filling.range(rank(a) - 1, -1, -1)
        definition = CONJUGATE_TRANSPOSE if conjugate and a.dtype.is_complex else TRANSPOSE
        return apply(definition, a, perm, name=scope)


def transpose_v1(
    a: Any, perm: Any = None, name: str = "transpose", conjugate: bool = False
) -> Tensor:
    return transpose(a, perm, conjugate, name)


# Broadcasting


def _infer_broadcast_to(x: Spec, shape: Spec) -> Spec:
    target = shape.as_shape()
    if x.shape is None or target is None:
        return Spec(x.dtype, target)
    lead = len(target) - len(x.shape)
    forced = (None,) * lead + tuple(None if n == 1 else n for n in x.shape)
    if not shapes.compatible(forced, target):
        raise ValueError(
            f"cannot broadcast shape {shapes.describe(x.shape)} to {shapes.describe(target)}"
        )
    return Spec(x.dtype, shapes.merge(forced, target))


BROADCAST_TO = define(
    OpDef(
        "BroadcastTo",
        "input: T, shape: static index",
        _infer_broadcast_to,
        lambda x, shape: np.broadcast_to(x, shape.tolist()),
        lambda op, grad: [families.unbroadcast(grad, op.inputs[0]), None],
        moves_data=True,
    )
)


def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """`input`, repeated to fill `shape` as broadcasting does."""
    return apply(BROADCAST_TO, input, shape, name=name)


def _infer_broadcast_args(s0: Spec, s1: Spec) -> Spec:
    dims = shapes.broadcast(s0.as_shape(), s1.as_shape())
    return _infer_shape(Spec(s0.dtype, dims), s0.dtype)


BROADCAST_ARGS = define(
    OpDef(
        "BroadcastArgs",
        "s0: static T, s1: static T",
        _infer_broadcast_args,
        lambda s0, s1: np.array(np.broadcast_shapes(s0.tolist(), s1.tolist())),
        no_gradient,
        accepts=dtypes.INDICES,
    )
)


def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Tensor:
    """The shape that two shapes, given as vectors, broadcast to."""
    return apply(BROADCAST_ARGS, shape_x, shape_y)


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    """The shape that two TensorShapes broadcast to."""
    return TensorShape(shapes.broadcast(as_shape(shape_x), as_shape(shape_y)))
