"""What each thread's gradient tapes have seen of the ops that it made or ran."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor

_INEXACT = ("float", "complex")


class Recorder:
    """Keeps the ops of one graph, or the eager ones, that descend from watched tensors."""

    def __init__(self, graph: Any, watches_variables: bool) -> None:
        self.graph = graph
        """None for eager execution."""
        self.ops: dict[Operation, None] = {}
        self.variables: dict[Any, None] = {}
        self._watches_variables = watches_variables
        self._tensors: set[Tensor] = set()

    def watch(self, tensor: Tensor) -> None:
        self._tensors.add(tensor)
        if (variable := variable_of(tensor)) is not None:
            self.variables[variable] = None

    def wants(self, inputs: Sequence[Tensor]) -> bool:
        """Whether an op with these inputs must be kept. Trainable variables become watched."""
        if self._watches_variables:
            for tensor in inputs:
                if tensor.is_handle and tensor not in self._tensors:
                    if getattr(variable_of(tensor), "trainable", False):
                        self.watch(tensor)
        if self.graph is None:
            return not self._tensors.isdisjoint(inputs)
        return any(map(self.follows, inputs))

    def follows(self, tensor: Tensor) -> bool:
        # A graph's tensors are also known by their ops, since a loop gains outputs later.
        return tensor in self._tensors or (self.graph is not None and tensor.op in self.ops)

    def add(self, op: Operation) -> None:
        followed = [x for x in op.outputs if carries_gradient(x)]
        if followed or "bodies" in op.attrs:  # Which may gain such outputs later.
            self.ops[op] = None
            self._tensors.update(followed)


class _VariableWatcher(Recorder):
    def wants(self, inputs: Sequence[Tensor]) -> bool:
        super().wants(inputs)
        return False


class _Active(threading.local):
    def __init__(self) -> None:
        self.recorders: list[Recorder] = []


active = _Active()


def carries_gradient(tensor: Tensor) -> bool:
    dtype = tensor.dtype
    return (tensor.spec.content.dtype if dtype.kind == "handle" else dtype).kind in _INEXACT


def interested(graph: Any, inputs: Sequence[Tensor]) -> list[Recorder]:
    """The recorders that must keep an op of `graph`, or an eager op, with these inputs."""
    return [each for each in active.recorders if each.graph is graph and each.wants(inputs)]


@contextmanager
def paused() -> Iterator[None]:
    """Hides ops from the recorders that are active now."""
    previous, active.recorders = active.recorders, []
    try:
        yield
    finally:
        active.recorders = previous


@contextmanager
def watching_variables() -> Iterator[Iterable[Any]]:
    """Collects the trainable variables that eager ops use."""
    watcher = _VariableWatcher(None, watches_variables=True)
    active.recorders.append(watcher)
    try:
        yield watcher.variables
    finally:
        active.recorders.remove(watcher)


def variable_of(handle: Tensor) -> Any:
    """The Variable that `handle` belongs to, even if a function has captured it, or else None."""
    while handle.owner is None:
        if isinstance(handle, EagerTensor) or not handle.is_handle:
            return None
        captures = getattr(handle.graph, "captures", ())
        outside = [source for source, stand_in in captures if stand_in is handle]
        if not outside:
            return None
        handle = outside[0]
    return handle.owner()
