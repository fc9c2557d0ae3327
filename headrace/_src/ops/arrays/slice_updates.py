"""Replacing a strided slice: in a copy of a tensor, or in a variable."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, State, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ir.tracer import is_traced
from headrace._src.ops import assignments, families, filling, slicing

_INPUTS = "begin: static index, end: static index, strides: static index, value: T"


def _updated_shape(x: Spec, *inputs: Spec, **masks: int) -> shapes.Shape:
    *bounds, value = inputs
    part = slicing.STRIDED_SLICE.output_specs([x, *bounds], masks)[0].shape
    if not shapes.compatible(shapes.broadcast(part, value.shape), part):
        raise ValueError(
            f"a value of shape {shapes.describe(value.shape)} does not fit "
            f"a slice of shape {shapes.describe(part)}"
        )
    return x.shape


def _updated(x: Array, *inputs: Array, **masks: int) -> Array:
    *bounds, value = inputs
    index = (*slicing.numpy_index(x.ndim, *(bound.tolist() for bound in bounds), **masks), ...)
    if not is_traced(x, value):
        result = np.array(x)
        result[index] = value
        return result
    places = primitives.iota(x.size, np.int64, like=x).reshape(x.shape)[index]
    values = np.broadcast_to(value, places.shape)
    return primitives.scatter("replace", x.reshape(x.size), places, values).reshape(x.shape)


def _gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    _, *bounds, value = op.inputs
    rest = apply(UPDATE, grad, *bounds, filling.zeros_like(value), **op.attrs)
    part = apply(slicing.STRIDED_SLICE, grad, *bounds, **op.attrs)
    return [rest, None, None, None, families.unbroadcast(part, value)]


UPDATE: OpDef = define(
    OpDef(
        "TensorStridedSliceUpdate",
        f"input: T, {_INPUTS}",
        lambda x, *inputs, **masks: Spec(x.dtype, _updated_shape(x, *inputs, **masks)),
        _updated,
        _gradient,
        attrs=slicing.STRIDED_SLICE.attrs,
        moves_data=True,
    )
)


def _assign(variable: State, *inputs: Any, **masks: int) -> None:
    variable.write(_updated(variable.read(), *inputs, **masks))


ASSIGN = assignments.define_writer(
    "StridedSliceAssign",
    f"ref: variable T, {_INPUTS}",
    _updated_shape,
    _assign,
    dtypes.ALL,
    slicing.STRIDED_SLICE.attrs,
    moves_data=True,
)
