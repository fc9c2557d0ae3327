"""Ops that are objects with locks of their own, and ops that use those: queues and readers."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from headrace._src.core import dtypes, errors
from headrace._src.graph.building import apply
from headrace._src.graph.cells import Cell
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.registry import Effect, OpDef, Spec, State, define, no_gradient
from headrace._src.graph.scopes import init_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.lookup.creation import HANDLE

T = TypeVar("T")

_shared_eagerly: weakref.WeakValueDictionary[tuple[str, str], Any] = weakref.WeakValueDictionary()


def define_resource(
    op_type: str, make: Callable[..., Any], check: Callable[..., None], **defaults: Any
) -> OpDef:
    """`make` and `check` take the attributes, less those that name the resource."""

    def infer(container: str, shared_name: str, **attrs: Any) -> Spec:
        check(**attrs)
        return HANDLE

    def new_state(container: str, shared_name: str, **attrs: Any) -> np.ndarray:
        return np.array(make(**attrs), object)

    attrs = {"container": "", "shared_name": "", **defaults}
    return define(
        OpDef(
            op_type,
            "",
            infer,
            None,
            no_gradient,
            attrs,
            effect=Effect.VARIABLE,
            new_state=new_state,
            waits=True,
        )
    )


def define_use(
    op_type: str,
    inputs: str,
    infer: Callable[..., Any],
    kernel: Callable[..., Any],
    only_looks: bool = False,
    **attrs: Any,
) -> OpDef:
    return define(
        OpDef(
            op_type,
            inputs,
            infer,
            kernel,
            no_gradient,
            attrs,
            effect=Effect.READS if only_looks else Effect.EXTERNAL,
            compiles=False,
            moves_data=True,
            waits=not only_looks,
        )
    )


def held(state: State, kind: type[T], what: str) -> T:
    """The object behind a handle."""
    value = state.read()
    found = None if value.ndim else value[()]
    if not isinstance(found, kind):
        raise ValueError(f"the handle is not that of a {what}")
    return found


def new_resource(definition: OpDef, name: str | None = None, **attrs: Any) -> Tensor:
    """Its handle. It is made outside all functions, so that it outlives their calls."""
    if get_default_graph().building_function:
        with init_scope():
            return new_resource(definition, name, **attrs)
    if not executing_eagerly():
        return apply(definition, name=name, **attrs)
    cell = Cell(name or definition.name, dtypes.variant.numpy, (), EagerTensor.device)
    cell.write(_eager_object(definition, {**definition.attrs, **attrs}))
    return EagerTensor(cell, HANDLE)


def _eager_object(definition: OpDef, attrs: dict[str, Any]) -> Any:
    assert definition.new_state is not None
    try:
        definition.infer(**attrs)
    except ValueError as error:
        raise errors.InvalidArgumentError(None, None, f"{definition.name}: {error}.") from None
    made: Any = definition.new_state(**attrs)[()]
    if name := attrs["shared_name"]:
        made.made_with = definition, attrs
        made = _shared_eagerly.setdefault((attrs["container"], name), made)
        if made.made_with != (definition, attrs):
            problem = f"The shared_name {name!r} is taken, with another type or other attributes."
            raise errors.InvalidArgumentError(None, None, problem)
    return made
