"""`tf.contrib.staging`."""

from __future__ import annotations

from typing import Any

from headrace._src.core import nest
from headrace._src.core.namespaces import lacking
from headrace._src.frontend.control_flow import while_loop
from headrace._src.graph.scopes import control_dependencies
from headrace._src.library.queues.queues import FIFOQueue
from headrace._src.ops import grouping

_UNBOUNDED = 2**31 - 1


@lacking("peek")
class StagingArea:
    """A queue that hands values from one step to a later one."""

    def __init__(
        self,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        capacity: int = 0,
        memory_limit: int = 0,
    ) -> None:
        if memory_limit:
            raise NotImplementedError("A StagingArea has no memory_limit here. Give a capacity.")
        self._queue = FIFOQueue(capacity or _UNBOUNDED, dtypes, None, names, shared_name)
        self.dtypes, self.names, self.name = self._queue.dtypes, names, self._queue.name
        self.shapes, self.capacity, self.memory_limit = shapes, capacity, memory_limit

    def put(self, values: Any, name: str | None = None) -> Any:
        return self._queue.enqueue(values, name)

    def get(self, name: str | None = None) -> Any:
        """The oldest values, as a list or, if they have names, a dict. It waits for some."""
        taken = self._queue.dequeue(name)
        tensors = [taken[key] for key in self.names] if self.names else nest.flatten(taken)
        for tensor, shape in zip(tensors, self.shapes or (), strict=False):
            tensor.set_shape(shape)
        return taken if self.names else tensors

    def size(self, name: str | None = None) -> Any:
        return self._queue.size(name)

    def clear(self, name: str | None = None) -> Any:
        def take_one(left: Any) -> list[Any]:
            with control_dependencies(nest.flatten(self._queue.dequeue())):
                return [left - 1]

        return grouping.group(while_loop(lambda left: left > 0, take_one, [self.size()]), name=name)
