"""The ops that write variables. Each has one kernel, and a type for each kind of variable."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, errors, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply, convert
from headrace._src.graph.registry import Effect, OpDef, Spec, State, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ops import filling, gathering, joining, shaping, variables


class Writer(NamedTuple):
    """One way to write a variable. For a reference it gives the new value; else just the op."""

    reference: OpDef
    resource: OpDef

    def __call__(self, variable: Any, *inputs: Any, name: str | None = None, **attrs: Any) -> Any:
        definition = self.resource if variables.is_resource(variable) else self.reference
        return apply(definition, variable, *inputs, name=name, **attrs)


def define_writer(
    op_type: str,
    inputs: str,
    new_shape: Callable[..., shapes.Shape],
    write: Callable[..., None],
    accepts: frozenset[DType] = dtypes.NUMBERS,
    attrs: Mapping[str, Any] | None = None,
    resource_type: str | None = None,
    moves_data: bool = False,
    compiles: bool = True,
) -> Writer:
    """Defines both types of an op. `new_shape` checks the Specs, and `write` does the work."""

    def infer(variable: Spec, *specs: Spec, **attrs: Any) -> Spec:
        return Spec(variable.dtype, new_shape(variable, *specs, **attrs))

    def check(*specs: Spec, **attrs: Any) -> tuple[()]:
        new_shape(*specs, **attrs)
        return ()

    def write_and_read(variable: State, *values: Any, **attrs: Any) -> Any:
        write(variable, *values, **attrs)
        return variable.read()

    record = partial(
        OpDef,
        gradient=no_gradient,
        attrs=attrs or {},
        accepts=accepts,
        effect=Effect.WRITES,
        moves_data=moves_data,
        compiles=compiles,
    )
    return Writer(
        define(record(op_type, inputs, infer, write_and_read)),
        define(record(resource_type or f"Resource{op_type}", inputs, check, write)),
    )


# Whole variables


def _assigned_shape(variable: Spec, value: Spec, validate_shape: bool = True) -> shapes.Shape:
    if not validate_shape:
        return value.shape
    return shapes.merge(variable.shape, value.shape, "the variable's shape and the value's")


ASSIGN = define_writer(
    "Assign",
    "ref: variable T, value: T",
    _assigned_shape,
    lambda variable, value, validate_shape: variable.write(value),
    dtypes.ALL,
    attrs={"validate_shape": True},
    resource_type="AssignVariableOp",
    moves_data=True,
)


def _define_assign(op_type: str, function: np.ufunc) -> Writer:
    return define_writer(
        op_type,
        "ref: variable T, value: T",
        _assigned_shape,
        lambda variable, value: variable.write(function(variable.read(), value)),
        resource_type=f"{op_type}VariableOp",
    )


ASSIGN_ADD = _define_assign("AssignAdd", np.add)
ASSIGN_SUB = _define_assign("AssignSub", np.subtract)


def _infer_count(variable: Spec, limit: int) -> Spec:
    return Spec(variable.dtype, shapes.with_rank(variable.shape, 0, "the variable"))


def _count_up_to(variable: State, limit: int) -> Any:
    count = variable.read()
    if count >= limit:
        raise errors.OutOfRangeError(None, None, f"Reached limit of {limit}")
    variable.write(count + 1)
    return count


def _define_count(op_type: str) -> OpDef:
    # It runs on the host because a compiled check can raise only InvalidArgumentError.
    return define(
        OpDef(
            op_type,
            "ref: variable T",
            _infer_count,
            _count_up_to,
            no_gradient,
            accepts=dtypes.INDICES,
            effect=Effect.WRITES,
            compiles=False,
        )
    )


COUNT_UP_TO = Writer(_define_count("CountUpTo"), _define_count("ResourceCountUpTo"))


# Rows


def _scattered_shape(variable: Spec, indices: Spec, updates: Spec) -> shapes.Shape:
    shape = shapes.with_rank_at_least(variable.shape, 1, "the variable")
    if shape is not None and indices.shape is not None and updates.shape != ():
        what = "the shapes of the updates and of the rows that they go to"
        shapes.merge(updates.shape, indices.shape + shape[1:], what)
    return shape


def _scatter(function: str, variable: State, indices: Any, updates: Any) -> None:
    shape = variable.read().shape
    primitives.require_in_range(indices, shape[0])
    if function == "divide" and updates.dtype.kind in "iu":
        primitives.require(updates != 0, lambda: "integer updates must not contain 0")
    if updates.shape == ():
        updates = np.broadcast_to(updates, indices.shape + shape[1:])
    variable.scatter(function, indices, updates)


def _define_scatter(op_type: str, function: str, accepts: frozenset[DType]) -> Writer:
    inputs = "ref: variable T, indices: index, updates: T"
    write = partial(_scatter, function)
    return define_writer(op_type, inputs, _scattered_shape, write, accepts, moves_data=True)


SCATTER_UPDATE = _define_scatter("ScatterUpdate", "replace", dtypes.ALL)
SCATTER_ADD = _define_scatter("ScatterAdd", "add", dtypes.NUMBERS)
SCATTER_SUB = _define_scatter("ScatterSub", "subtract", dtypes.NUMBERS)
SCATTER_MUL = _define_scatter("ScatterMul", "multiply", dtypes.NUMBERS)
SCATTER_DIV = _define_scatter("ScatterDiv", "divide", dtypes.NUMBERS)
SCATTER_MIN = _define_scatter("ScatterMin", "minimum", dtypes.REALS)
SCATTER_MAX = _define_scatter("ScatterMax", "maximum", dtypes.REALS)


# Elements and slices, by their coordinates


def _scattered_nd_shape(
    variable: Spec, indices: Spec, updates: Spec, bad_indices_policy: str
) -> shapes.Shape:
    gathering.check_policy(bad_indices_policy)
    shape = shapes.with_rank_at_least(variable.shape, 1, "the variable")
    index_shape = shapes.with_rank_at_least(indices.shape, 1, "indices")
    if shape is None or index_shape is None or (depth := index_shape[-1]) is None:
        return shape
    if not 1 <= depth <= len(shape):
        raise ValueError(
            f"an index of {depth} coordinates does not fit the shape {shapes.describe(shape)}"
        )
    what = "the shapes of the updates and of the slices that they go to"
    shapes.merge(updates.shape, index_shape[:-1] + shape[depth:], what)
    return shape


def _scatter_nd(
    function: str, variable: State, indices: Any, updates: Any, bad_indices_policy: str
) -> None:
    shape, depth = variable.read().shape, indices.shape[-1]
    per_row, count = math.prod(shape[1:depth]), math.prod(indices.shape[:-1])
    places = gathering.flat_rows(indices, shape, bad_indices_policy).reshape(count)
    updates = updates.reshape(count, *shape[depth:])

    def scattered(rows: Any, places: Any) -> Any:
        slices = rows.reshape(len(rows) * per_row, *shape[depth:])
        return primitives.scatter(function, slices, places, updates).reshape(rows.shape)

    if depth == 1:
        variable.scatter(function, places, updates)
    elif count >= shape[0] or bad_indices_policy == "IGNORE":
        variable.write(scattered(variable.read(), places))
    else:
        # A State is written a row at a time, so the rows that are hit are updated in a copy.
        hit = indices[..., 0].reshape(count)
        first = primitives.representatives(hit, shape[0])
        rows = scattered(primitives.gather(variable.read(), hit), places + (first - hit) * per_row)
        variable.scatter("replace", hit, primitives.gather(rows, first))


def _define_scatter_nd(op_type: str, function: str, accepts: frozenset[DType]) -> Writer:
    inputs = "ref: variable T, indices: index, updates: T"
    write, attrs = partial(_scatter_nd, function), {"bad_indices_policy": ""}
    return define_writer(
        op_type, inputs, _scattered_nd_shape, write, accepts, attrs, moves_data=True
    )


SCATTER_ND_UPDATE = _define_scatter_nd("ScatterNdUpdate", "replace", dtypes.ALL)
SCATTER_ND_ADD = _define_scatter_nd("ScatterNdAdd", "add", dtypes.NUMBERS)
SCATTER_ND_SUB = _define_scatter_nd("ScatterNdSub", "subtract", dtypes.NUMBERS)
SCATTER_ND_MIN = _define_scatter_nd("ScatterNdMin", "minimum", dtypes.REALS)
SCATTER_ND_MAX = _define_scatter_nd("ScatterNdMax", "maximum", dtypes.REALS)


def slice_as_scatter(
    whole: Tensor, select: Callable[[Tensor], Tensor], value: Any
) -> tuple[Tensor, Tensor]:
    """The coordinates and the updates that write `value` to `select(whole)`."""
    rank, dims = whole.spec.rank, shaping.shape(whole)
    if not rank:
        raise ValueError(f"Cannot assign to a slice of a variable of shape {whole.shape}.")
    lines = [
        shaping.reshape(filling.range(dims[axis]), [-1] + [1] * (rank - 1 - axis))
        for axis in range(rank)
    ]
    indices = joining.stack([select(shaping.broadcast_to(line, dims)) for line in lines], -1)
    return indices, shaping.broadcast_to(convert(value, whole.dtype), shaping.shape(indices)[:-1])
