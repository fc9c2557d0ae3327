"""Tables with rows for types of op: a target's mappings, and decompositions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from headrace._src.graph.operation import Operation

Row = TypeVar("Row", bound=Callable[..., Any])
Condition = Callable[[Operation], Any]

ANY_TYPE = "*"
"""A row for this is tried for every op, after the rows for the op's own type."""


class OpTable:
    def __init__(self) -> None:
        self._rows: dict[str, list[tuple[Any, Condition | None]]] = defaultdict(list)

    def row(
        self, *op_types: str, when: Condition | None = None, first: bool = False
    ) -> Callable[[Row], Row]:
        """A decorator that adds a function for the ops of some types that `when` accepts.

        If two modules have rows for a type, one says `first`, so that imports do not decide.
        """

        def add(function: Row) -> Row:
            for op_type in op_types:
                rows = self._rows[op_type]
                rows.insert(0 if first else len(rows), (function, when))
            return function

        return add

    def matches(self, op: Operation) -> Iterator[Callable[..., Any]]:
        """The functions that take `op`, in the order that they were added."""
        for function, when in (*self._rows.get(op.type, ()), *self._rows.get(ANY_TYPE, ())):
            if when is None or when(op):
                yield function

    def find(self, op: Operation) -> Callable[..., Any] | None:
        return next(self.matches(op), None)

    def __contains__(self, op_type: str) -> bool:
        return op_type in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)


DECOMPOSITIONS = OpTable()
"""Each row is (op, *its inputs, **its attributes) to its outputs, made of simpler ops.

A list argument comes as a list. The modules of `decompositions/` fill it.
"""
