"""Where new ops go: the default graph, or the eager context."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from headrace._src.core import devices
from headrace._src.core.settings import behavior
from headrace._src.graph import defaults
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.graph import Graph, out_of_scope
from headrace._src.graph.tensor import Tensor


class EagerContext(Graph):
    """What stands for a graph while ops run at once, so that one piece of code serves both modes.

    It has the scopes and collections of the global graph, but no ops, and makes no name unique.
    """

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self._scopes, self._collections = graph._scopes, graph._collections
        self.is_global = graph.is_global = True

    def as_default(self) -> AbstractContextManager[Graph]:
        return _eagerly(self)

    def capture(self, tensor: Tensor) -> Tensor:
        if not isinstance(tensor, EagerTensor):
            raise out_of_scope(tensor)
        return tensor

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        return f"{self._scopes.name}/{name}" if self._scopes.name else name


@contextmanager
def _eagerly(context: Graph) -> Iterator[Graph]:
    with defaults.graphs.pushed(None):
        yield context


_global_graph = Graph()
_eager_context = EagerContext(_global_graph)


def eager_context() -> Graph:
    return _eager_context


def requested_device() -> str:
    """What the `tf.device` scopes around an eager op ask for."""
    requests = (x for x in _eager_context._scopes.devices if isinstance(x, str))
    return functools.reduce(devices.merge, requests, "")


def outside_functions() -> Graph:
    """The graph, or the eager context, around all the functions that are being traced."""
    for graph in reversed(defaults.graphs.items):
        if graph is None or not graph.building_function:
            return graph or _eager_context
    root = get_default_graph().root
    return _eager_context if behavior.eager else root


def executing_eagerly_outside_functions() -> bool:
    """Whether ops run at once, or would if no function were being traced."""
    return outside_functions() is _eager_context


def get_default_graph() -> Graph:
    """The graph that this thread's new ops go into."""
    return defaults.graphs.top() or _global_graph


def reset_default_graph() -> None:
    """Replaces the global default graph with an empty one."""
    global _global_graph, _eager_context
    if defaults.graphs.items:
        raise AssertionError("Cannot reset the default graph inside `with graph.as_default():`.")
    _global_graph.is_global = _eager_context.is_global = False
    _global_graph = Graph()
    _eager_context = EagerContext(_global_graph)
