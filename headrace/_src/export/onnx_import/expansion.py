"""Holding an ONNX model to a graph's limits on nesting, and on the nodes that inlining makes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from headrace._src.saving.importing.frames import MAX_NESTING
from headrace._src.saving.importing.library import FREE_EXPANSION, MAX_EXPANSION

_COUNTING = -1


class Expansion:
    def __init__(self, function_of: Callable[[Any], Any], functions: Sequence[Any]) -> None:
        """`function_of` gives the one of `functions` that a node calls, or None."""
        self._function_of, self._has_functions = function_of, bool(functions)
        self._left = FREE_EXPANSION + MAX_EXPANSION * sum(len(x.node) for x in functions)
        self._sizes: dict[int, int] = {}
        self._depth = 0

    @contextmanager
    def entering(self, nodes: Sequence[Any]) -> Iterator[None]:
        """For the reading of a graph, a body or a call. It raises ValueError past a limit."""
        _check_depth(self._depth)
        if self._has_functions:
            self._left += MAX_EXPANSION * len(nodes) * (self._depth == 0)
            if self._size(nodes, self._depth) > self._left:
                raise ValueError("its functions expand to too many nodes")
            self._left -= len(nodes)
        self._depth += 1
        yield
        self._depth -= 1

    def _size(self, nodes: Sequence[Any], depth: int) -> int:
        """With every call inlined, but for those in a body that is passed to a function."""
        _check_depth(depth)
        size = len(nodes)
        for node in nodes:
            if (function := self._function_of(node)) is None:
                size += sum(self._size(x.g.node, depth + 1) for x in node.attribute if x.g.node)
                continue
            if id(function) not in self._sizes:
                self._sizes[id(function)] = _COUNTING
                self._sizes[id(function)] = self._size(function.node, depth + 1)
            elif self._sizes[id(function)] == _COUNTING:
                raise ValueError(f"the function {function.name!r} calls itself")
            size += self._sizes[id(function)]
        return size


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise ValueError(f"its bodies and calls are nested more than {MAX_NESTING} deep")
