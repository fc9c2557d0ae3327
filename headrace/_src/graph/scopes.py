"""The default graph's scopes and collections, as functions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from headrace._src.core import devices
from headrace._src.graph import recording
from headrace._src.graph.building import graph_of
from headrace._src.graph.default_graph import (
    executing_eagerly_outside_functions,
    get_default_graph,
    outside_functions,
)


class NameScopeV1:
    """Prefixes the names of new ops, in the graph of `values`. It may be entered repeatedly."""

    def __init__(
        self, name: str | None, default_name: str | None = None, values: Any = None
    ) -> None:
        if not isinstance(default_name, (str, type(None))):
            raise TypeError(
                f"default_name must be a string, but is {default_name!r}. "
                "Pass tensors as `values=`."
            )
        self.name = default_name if name is None else name
        self._values = values
        self._entered: list[ExitStack] = []

    def __enter__(self) -> str:
        if self.name is None and self._values is not None:
            raise ValueError("A name scope with values needs a name or a default_name.")
        graph = graph_of(self._values)
        with ExitStack() as stack:
            if graph is not graph_of():
                stack.enter_context(graph.as_default())
            scope = stack.enter_context(graph.name_scope(self.name))
            self._entered.append(stack.pop_all())
        return scope

    def __exit__(self, *exception: object) -> None:
        self._entered.pop().close()


class NameScope(NameScopeV1):
    """Prefixes the names of new ops."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise ValueError(f"A name scope's name must be a string, but is {name!r}.")
        super().__init__(name)


name_scope = NameScope
name_scope_v1 = NameScopeV1


def get_current_name_scope() -> str:
    """The prefix that new ops get, without its last slash."""
    return get_default_graph().get_name_scope()


def control_dependencies(control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
    """Makes new ops run after `control_inputs`. None clears the enclosing dependencies."""
    return get_default_graph().control_dependencies(control_inputs)


def container(container_name: str) -> AbstractContextManager[str]:
    """Puts new variables, queues and tables in a group that `Session.reset` can clear."""
    return get_default_graph().container(container_name)


def device(device_name: Any) -> AbstractContextManager[None]:
    """Asks for new ops to be on a device. None clears the enclosing requests."""
    if callable(device_name):
        raise RuntimeError("tf.device does not take a function. Use tf.compat.v1.device.")
    return device_v1(device_name)


def device_v1(device_name_or_function: Any) -> AbstractContextManager[None]:
    """Asks for new ops to be on a device, or on whichever a function of the op names."""
    request = device_name_or_function
    if request and not callable(request) and executing_eagerly_outside_functions():
        devices.local.check(request if isinstance(request, str) else request.to_string())
    return get_default_graph().device(request)


def colocate_with(op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
    """Gives new ops the device of `op`."""
    return get_default_graph().colocate_with(op, ignore_existing)


@contextmanager
def init_scope() -> Iterator[None]:
    """Leaves all functions, control dependencies and tapes, as an initializer must.

    The name scope and the devices stay as they are.
    """
    inner, outer = get_default_graph()._scopes, outside_functions()
    kept = {"name": inner.name, "container": inner.container, "devices": inner.devices}
    with outer.as_default(), outer._setting(control_inputs=(), **kept), recording.paused():
        yield


def add_to_collection(name: Any, value: Any) -> None:
    """Appends `value` to one of the default graph's collections."""
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: Any, value: Any) -> None:
    """Appends `value` to each of several collections, once."""
    get_default_graph().add_to_collections(names, value)


def get_collection(key: Any, scope: str | None = None) -> list[Any]:
    """A copy of a collection, or of its items whose names start with the pattern `scope`."""
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: Any) -> list[Any]:
    """The collection itself, which the caller may change."""
    return get_default_graph().get_collection_ref(key)


class GraphKeys:
    """The names of the standard collections."""

    GLOBAL_VARIABLES = VARIABLES = "variables"
    LOCAL_VARIABLES = "local_variables"
    METRIC_VARIABLES = "metric_variables"
    MODEL_VARIABLES = "model_variables"
    TRAINABLE_VARIABLES = "trainable_variables"
    TRAINABLE_RESOURCE_VARIABLES = "trainable_resource_variables"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    CONCATENATED_VARIABLES = "concatenated_variables"
    GLOBAL_STEP = "global_step"
    EVAL_STEP = "eval_step"

    ACTIVATIONS = "activations"
    BIASES = "biases"
    WEIGHTS = "weights"
    LOSSES = "losses"
    REGULARIZATION_LOSSES = "regularization_losses"
    UPDATE_OPS = "update_ops"

    INIT_OP = "init_op"
    LOCAL_INIT_OP = "local_init_op"
    READY_OP = "ready_op"
    READY_FOR_LOCAL_INIT_OP = "ready_for_local_init_op"
    SUMMARY_OP = "summary_op"
    TRAIN_OP = "train_op"

    ASSET_FILEPATHS = "asset_filepaths"
    COND_CONTEXT = "cond_context"
    WHILE_CONTEXT = "while_context"
    LOCAL_RESOURCES = "local_resources"
    RESOURCES = "resources"
    QUEUE_RUNNERS = "queue_runners"
    SAVEABLE_OBJECTS = "saveable_objects"
    SAVERS = "savers"
    SUMMARIES = "summaries"
    TABLE_INITIALIZERS = "table_initializer"
