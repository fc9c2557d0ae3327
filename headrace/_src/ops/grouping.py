"""Ops that make several others finish together."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from headrace._src.core import nest
from headrace._src.graph import scopes
from headrace._src.graph.building import convert, is_tensor, make_op, op_scope
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.operand import unwrapped
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import sources

IDENTITY_N = define(
    OpDef(
        "IdentityN",
        "input: list any",
        lambda *inputs: list(inputs),
        lambda *inputs: inputs,
        lambda op, *grads: grads,
        moves_data=True,
    )
)
NAMES = dataclasses.replace(IDENTITY_N, renames=True)
"""It gives the name of one imported node to tensors that several ops make."""


def identity_n(input: Sequence[Any], name: str | None = None) -> list[Tensor]:
    """Tensors with the same values, all made by one op."""
    return list(make_op(IDENTITY_N, input, name=name).outputs)


def group(*inputs: Any, **kwargs: Any) -> Operation:
    """An op that finishes once all of `inputs` have: ops, tensors, or nests of them."""
    name = kwargs.pop("name", None)
    if kwargs:
        raise ValueError(f"Unknown keyword arguments: {', '.join(kwargs)}.")
    if executing_eagerly():
        return sources.no_op()
    members = list(map(unwrapped, nest.leaves(inputs)))
    for member in members:
        if not (isinstance(member, Operation) or is_tensor(member)):
            raise TypeError(f"Only ops and tensors can be grouped, but got {member!r}.")
    devices = {member.device for member in members}
    with op_scope(name, "group_deps", members) as scope, scopes.control_dependencies(members):
        with scopes.device(devices.pop() if len(devices) == 1 else ""):
            return sources.no_op(scope)


def tuple(tensors: Sequence[Any], control_inputs: Any = None, name: str | None = None) -> list[Any]:
    """The same values, none of which is ready until all of them and `control_inputs` are."""
    with op_scope(name, "tuple", tensors):
        items = [_as_element(item) for item in tensors]
        awaited = [item for item in items if item is not None] + list(control_inputs or ())
        if executing_eagerly():
            return items
        if not awaited:
            raise ValueError("tuple needs at least one tensor.")
        with scopes.control_dependencies([group(awaited)]):
            return [_passed_on(item) for item in items]


def tuple_v1(
    tensors: Sequence[Any], name: str | None = None, control_inputs: Any = None
) -> list[Any]:
    return tuple(tensors, control_inputs, name)


def _as_element(item: Any) -> Any:
    return item if item is None or isinstance(item, (Operation, IndexedSlices)) else convert(item)


def _passed_on(item: Any) -> Any:
    if isinstance(item, IndexedSlices):
        return IndexedSlices(_passed_on(item.values), item.indices, item.dense_shape)
    if isinstance(item, Operation):
        return group(item)
    return None if item is None else sources.identity(item, "control_dependency")
