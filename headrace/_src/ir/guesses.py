"""Compiling on a guess at what only the run will show, such as how long a loop is.

A guess is checked as the step runs. If it was wrong, the step stops with its variables untouched,
and is compiled again with a better one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from headrace._src.ir import build, nodes
from headrace._src.ir.nodes import Node
from headrace._src.ir.scalar_functions import NotTraceableError

_GROWTH = 4
_MOST_ROOM = 1 << 30


@dataclass
class Guesses:
    misses: Counter[Hashable]
    """How often each subject has been guessed wrong."""
    any_made: bool = False


_current: ContextVar[Guesses] = ContextVar("guesses")


@contextmanager
def guessing(misses: Counter[Hashable]) -> Iterator[Guesses]:
    token = _current.set(Guesses(misses))
    try:
        yield _current.get()
    finally:
        _current.reset(token)


def was_wrong(subject: Hashable) -> bool:
    return _current.get().misses[subject] > 0


def room(subject: Hashable, first: int) -> int:
    """A guess at a length, which grows each time that it is too short."""
    length = first * _GROWTH ** _current.get().misses[subject]
    if length > _MOST_ROOM:
        raise NotTraceableError(f"more than {_MOST_ROOM} items")
    return length


def assumption(subject: Hashable, holds: Node) -> nodes.Assumption:
    _current.get().any_made = True
    return nodes.Assumption((holds,), (), np.dtype(bool), str, subject)


def constant_difference(high: Node, low: Node) -> int | None:
    """`high - low`, if sums and constant multiples of the same integers make it a constant."""
    weights: Counter[Node | None] = Counter()
    pending = [(high, 1), (low, -1)]
    for _ in range(32):
        if not pending:
            constant = weights.pop(None, 0)
            return None if any(weights.values()) else constant
        node, weight = pending.pop()
        function = node.function if isinstance(node, nodes.Map) else None
        values = [build.uniform_value(x) for x in node.inputs]
        if (value := build.uniform_value(node)) is not None:
            weights[None] += weight * int(value)
        elif function in ("add", "subtract"):
            pending += zip(
                node.inputs, (weight, weight if function == "add" else -weight), strict=True
            )
        elif function == "multiply" and (values[0] is not None or values[1] is not None):
            known = values[0] is None
            pending.append((node.inputs[not known], weight * int(values[known])))
        else:
            weights[node] += weight
    return None
