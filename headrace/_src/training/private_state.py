"""What a worker's session has to itself: random streams, local variables and iterators."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from headrace._src.core import errors
from headrace._src.data import resources
from headrace._src.frontend.logs import get_logger
from headrace._src.frontend.session import Session
from headrace._src.graph.cells import Cell
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect
from headrace._src.graph.scopes import GraphKeys

Snapshot = dict[str, np.ndarray]
"""By the name of the op that has the state. An iterator's is its position, as bytes."""


class PrivateState:
    """That of a graph, in one session after another. Only what this process keeps is covered."""

    def __init__(self, graph: Graph, left_out: Collection[Operation]) -> None:
        variables = (x.op for x in graph.get_collection(GraphKeys.LOCAL_VARIABLES))
        self._ops = dict(_with_state(graph)) | {x.name: x for x in variables if x not in left_out}
        self._iterators: dict[Operation, Cell] = {}
        self._reported: set[str] = set()

    def move_to(self, session: Session) -> None:
        """Iterators carry over from the last session, since a program starts each only once."""
        self._session = session
        for op in filter(_is_iterator, self._ops.values()):
            if (cell := session._cell(op)) is not None:
                if op in self._iterators and not cell.read().item().is_started:
                    cell.write(self._iterators[op].read())
                self._iterators[op] = cell

    def save(self) -> Snapshot:
        snapshot = {}
        for name, op, cell in self._cells(()):
            try:
                if _is_iterator(op) and cell.read().item().is_started:
                    snapshot[name] = np.array(cell.read().item().save(), object)
                elif not _is_iterator(op) and cell.initialized:
                    snapshot[name] = cell.read()
            except (errors.UnimplementedError, errors.FailedPreconditionError) as error:
                self._report(name, f"A checkpoint cannot hold {name}: {error.message}")
        return snapshot

    def restore(self, snapshot: Snapshot) -> None:
        """What does not fit is passed over: the program may have changed since the checkpoint."""
        for name, op, cell in self._cells(snapshot):
            try:
                if name in snapshot:
                    self._restore(op, cell, snapshot[name])
                elif _starts_by_itself(op):
                    cell.write(Cell.for_op(op, cell.device).read())
            except errors.InvalidArgumentError as error:
                self._report(name, f"{name} is not restored: {error.message}")

    def _restore(self, op: Operation, cell: Cell, value: np.ndarray) -> None:
        if _is_iterator(op):
            if value.shape or type(value.item()) is not bytes:
                raise errors.InvalidArgumentError(None, op, "It was not an iterator then.")
            if op.definition is resources.ONE_SHOT:
                self._session.run(op)
            if cell.read().item().is_started:
                cell.read().item().restore(value.item())
        elif value.dtype == cell.dtype and (value.shape == cell.shape or not _has_one_shape(op)):
            cell.write(value)
        else:
            raise errors.InvalidArgumentError(None, op, "It has another dtype or shape now.")

    def _cells(self, names: Collection[str]) -> Iterator[tuple[str, Operation, Cell]]:
        """Those that the session has used, and those of `names`."""
        executor: Any = self._session._executor
        for name, op in self._ops.items():
            if (name in names or op in executor.placed) and (cell := executor.cell(op)):
                yield name, op, cell

    def _report(self, name: str, problem: str) -> None:
        if name not in self._reported:
            self._reported.add(name)
            get_logger().warning("%s", problem)


def _with_state(graph: Graph, scope: str = "") -> Iterator[tuple[str, Operation]]:
    """The random ops and iterators, those in loops and branches too."""
    for op in graph.get_operations():
        if op.definition.effect is Effect.RANDOM:
            yield scope + op.name, op
        for number, body in enumerate(op.attrs.get("bodies", ())):
            yield from _with_state(body.graph, f"{scope}{op.name}:{number}/")


def _is_iterator(op: Operation) -> bool:
    return op.definition.new_state is resources.ITERATOR.new_state


def _starts_by_itself(op: Operation) -> bool:
    is_stream = op.definition.effect is Effect.RANDOM and not _is_iterator(op)
    return is_stream or op.definition is resources.ONE_SHOT


def _has_one_shape(op: Operation) -> bool:
    shape = op.outputs[0].spec.content.shape
    return op.definition.effect is Effect.RANDOM or (shape is not None and None not in shape)
