"""How a graph's seed, or eager mode's, and an op's seed choose the op's random stream."""

from __future__ import annotations

import operator
import random
import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from headrace._src.core import locks
from headrace._src.graph.cells import Cell
from headrace._src.graph.default_graph import executing_eagerly_outside_functions, get_default_graph
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.registry import OpDef

_DEFAULT_GRAPH_SEED = 87654321
_SEED_LIMIT = 2**31 - 1
_LIVE_SEEDS = 1024

ON_RESET: list[Callable[[], None]] = []
"""What restarts the streams of traced functions, as setting eager mode's seed does."""


class _EagerSeeds:
    def __init__(self, seed: int | None) -> None:
        self.seed = seed
        self.op_seeds = random.Random(None if seed is None else operator.index(seed))
        self.streams: dict[tuple[int, int], dict[Any, Cell]] = {}
        """For the seeds that the program gave to ops. The others are never used twice."""
        self.resting: dict[Any, dict[int, bytes]] = {}
        """By the kind of op, the streams of seeds given long ago, in a tenth of the memory."""
        self.lock = locks.new_lock(threading.RLock)
        """A finalizer or a signal's handler may draw while its thread holds it."""

    def note_given(self, pair: tuple[int, int]) -> None:
        with self.lock:
            self.streams[pair] = self.streams.pop(pair, {})
            if len(self.streams) > _LIVE_SEEDS:
                oldest = next(iter(self.streams))
                for kind, cell in self.streams.pop(oldest).items():
                    self.resting.setdefault(kind, {})[_packed(oldest)] = cell.read().tobytes()


def _packed(pair: tuple[int, int]) -> int:
    return pair[0] << 32 | pair[1]


_eager = _EagerSeeds(None)


def set_seed(seed: int | None) -> None:
    """Makes later random ops repeat from one run of the program, or session, to the next."""
    if executing_eagerly():
        set_eager_seed(seed)
    else:
        get_default_graph().seed = seed


def set_eager_seed(seed: int | None) -> None:
    global _eager
    _eager = _EagerSeeds(seed)
    for reset in ON_RESET:
        reset()


def get_seed(op_seed: int | None) -> tuple[int, int] | tuple[None, None]:
    """The two seeds of the next random op. Ops with no seed of their own are given one."""
    seed = _current_seed()
    if seed is None and op_seed is None:
        return None, None
    first = operator.index(_DEFAULT_GRAPH_SEED if seed is None else seed) % _SEED_LIMIT
    second = operator.index(_next_op_seed() if op_seed is None else op_seed) % _SEED_LIMIT
    pair = first, second if first or second else _SEED_LIMIT  # Two zeros would mean unseeded.
    if op_seed is not None and executing_eagerly():
        _eager.note_given(pair)
    return pair


def _current_seed() -> int | None:
    graph: Any = get_default_graph()
    while graph.building_function and graph.seed is None:
        graph = graph.outer
    is_eager = not graph.building_function and executing_eagerly_outside_functions()
    return _eager.seed if is_eager else graph.seed


def _next_op_seed() -> int:
    if executing_eagerly():
        return _eager.op_seeds.randint(0, _SEED_LIMIT)
    graph = get_default_graph()
    return next((graph if executing_eagerly_outside_functions() else graph.root)._op_seeds)


def eager_stream(definition: OpDef, attrs: Mapping[str, Any]) -> Cell:
    """The state of an eager random op, which it shares with those of equal type and attributes."""
    pair = attrs.get("seed", 0), attrs.get("seed2", 0)
    kind = definition, *(item for item in attrs.items() if item[0] not in ("seed", "seed2"))
    with _eager.lock:
        streams = _eager.streams.get(pair, {})
        if kind not in streams:
            assert definition.new_state is not None
            state = definition.new_state(**attrs)
            if pair in _eager.streams:
                saved = _eager.resting.get(kind, {}).pop(_packed(pair), None)
                state = state if saved is None else np.frombuffer(saved, state.dtype)
            streams[kind] = Cell.holding(definition.name, state, "")
        return streams[kind]
