"""The two kinds of variable as classes, and the collections of other resources."""

from __future__ import annotations

from typing import Any

from headrace._src.frontend.variables import Variable, VariableV1
from headrace._src.graph.operation import Operation
from headrace._src.graph.scopes import GraphKeys, add_to_collection, get_collection
from headrace._src.ops import grouping, variables


def _kind_of_variable(name: str, is_resource: bool) -> type:
    class Kind(type):
        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, Variable) and variables.is_resource(value) == is_resource

        def __call__(cls, *args: Any, **kwargs: Any) -> Variable:
            return VariableV1(*args, **{**kwargs, "use_resource": is_resource})

    def refuse_subclass(cls: type) -> None:
        raise NotImplementedError(f"{name} cannot be subclassed. Subclass tf.Variable.")

    return Kind(name, (), {"__init_subclass__": refuse_subclass})


ResourceVariable = _kind_of_variable("ResourceVariable", True)
RefVariable = _kind_of_variable("RefVariable", False)


def is_resource_variable(var: Any) -> bool:
    return isinstance(var, ResourceVariable)


class _Resource:
    def __init__(self, handle: Any, create: Any, is_initialized: Any) -> None:
        self.handle, self.create, self.is_initialized = handle, create, is_initialized


def register_resource(
    handle: Any, create_op: Any, is_initialized_op: Any, is_shared: bool = True
) -> None:
    """Lists a resource for `initialize_resources`."""
    key = GraphKeys.RESOURCES if is_shared else GraphKeys.LOCAL_RESOURCES
    add_to_collection(key, _Resource(handle, create_op, is_initialized_op))


def shared_resources() -> list[_Resource]:
    return get_collection(GraphKeys.RESOURCES)


def local_resources() -> list[_Resource]:
    return get_collection(GraphKeys.LOCAL_RESOURCES)


def initialize_resources(resource_list: Any, name: str = "init") -> Operation:
    """An op that creates these resources."""
    return grouping.group([resource.create for resource in resource_list], name=name)
