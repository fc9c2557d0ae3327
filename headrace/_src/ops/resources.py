"""Ops that are Python objects, such as queues, readers and tables, and ops that use those."""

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

T = TypeVar("T")

HANDLE = Spec(dtypes.resource, (), held=Spec(dtypes.variant, ()))

_shared_eagerly: weakref.WeakValueDictionary[tuple[str, str], Any] = weakref.WeakValueDictionary()


def define_resource(
    op_type: str, make: Callable[..., Any], check: Callable[..., None], **defaults: Any
) -> OpDef:
    """An object with a lock of its own. `make` and `check` take its attributes, less its names."""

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
    attrs = {**definition.attrs, **attrs}
    made = new_object(definition, **attrs)
    if shared_name := attrs["shared_name"]:
        made.made_with = definition, attrs
        made = _shared_eagerly.setdefault((attrs["container"], shared_name), made)
        if made.made_with != (definition, attrs):
            problem = (
                f"The shared_name {shared_name!r} is taken, with another type or other attributes."
            )
            raise errors.InvalidArgumentError(None, None, problem)
    return eager_handle(made, name or definition.name)


def new_object(definition: OpDef, *constants: Tensor, **attrs: Any) -> Any:
    """In eager mode, the object that an op stands for. `attrs` must include the defaults."""
    assert definition.new_state is not None
    try:
        definition.infer(*(x.spec for x in constants), **attrs)
    except ValueError as error:
        raise errors.InvalidArgumentError(None, None, f"{definition.name}: {error}.") from None
    return definition.new_state(*(x.spec.constant for x in constants), **attrs)[()]


def eager_handle(value: Any, name: str) -> Tensor:
    cell = Cell(name, dtypes.variant.numpy, (), EagerTensor.device)
    cell.write(value)
    return EagerTensor(cell, HANDLE)
