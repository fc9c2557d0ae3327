"""The graphs that imported branches and loops are built in, and how one reaches into another.

In TF1 a gradient's branch uses the forward branch's tensors, and a gradient's loop pops what the
forward loop pushed. Here both read the forward op's histories.
"""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from typing import Any

from headrace._src.graph.building import constant_of
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import control, lists
from headrace._src.saving.importing.frames import Frame


@dataclass(eq=False)
class Scope:
    graph: Graph
    frame: Frame
    parent: Scope | None = None
    holds: Set[Any] = frozenset()
    """The part of a guard that is known to hold in here."""
    counter: Tensor | None = None
    """For a loop's body, the number of the iteration."""
    op: Any = None
    """The Case or While, once it is made. It never is for an attempt that is thrown away."""
    inner: dict[Graph, Scope] = field(default_factory=dict)
    """Every scope under the same root, by its graph."""
    _reached: dict[Tensor, Tensor] = field(default_factory=dict)

    def child(self, graph: Graph, frame: Frame, holds: Set[Any], counter: Any = None) -> Scope:
        self.inner[graph] = Scope(graph, frame, self, holds, counter, inner=self.inner)
        return self.inner[graph]

    def lineage(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def apart_from(self, other: Scope) -> list[Scope]:
        """The scopes that this one is in and `other` is not, from the outermost."""
        shared = set(other.lineage())
        return [scope for scope in self.lineage() if scope not in shared][::-1]

    def can_use(self, owner: Scope) -> bool:
        """Whether what was built in `owner` has a value whenever this scope runs."""
        here = next((scope for scope in self.lineage() if scope.frame is owner.frame), None)
        is_finished = all(scope.op is not None for scope in owner.apart_from(self))
        return is_finished and (here is None or owner.holds <= here.holds)

    def awaitable(self, op: Operation) -> Operation:
        """`op`, or the Case or While that it is out of sight in."""
        owner = self.inner.get(op.graph)
        hiding = owner.apart_from(self) if owner else []
        return hiding[0].op if hiding else op

    def reach(self, tensor: Tensor) -> Tensor:
        """`tensor`, in a form that this scope's graph can use or capture."""
        owner = self.inner.get(getattr(tensor, "graph", None))  # type: ignore[arg-type]
        if owner is None or not owner.apart_from(self):
            return tensor
        if tensor not in self._reached:
            self._reached[tensor] = self._recalled(tensor, owner)
        return self._reached[tensor]

    def _recalled(self, tensor: Tensor, owner: Scope) -> Tensor:
        if tensor.spec.constant is not None:
            return constant_of(tensor.spec.constant.view())
        run: Any = 0
        if owner.counter is not None:
            run = self.reach(owner.op.outputs[0]) - 1 - self._mirror(owner)
        return lists.get_item(self.reach(control.history(owner.op, tensor)), run, tensor.spec)

    def _mirror(self, forward: Scope) -> Tensor:
        """The counter of the loop around this scope that undoes the loop `forward`."""
        depth = sum(scope.counter is not None for scope in forward.apart_from(self))
        counters = [x.counter for x in self.apart_from(forward) if x.counter is not None]
        if depth > len(counters):
            raise NotImplementedError("its stack is not that of a loop's gradient")
        return counters[depth - 1]
