"""How a graph's seed and an op's seed choose the op's random stream."""

from __future__ import annotations

import operator

from headrace._src.graph.graph import get_default_graph

_DEFAULT_GRAPH_SEED = 87654321
_SEED_LIMIT = 2**31 - 1


def set_seed(seed: int | None) -> None:
    """Makes the default graph's later random ops repeat from one session to the next."""
    get_default_graph().seed = seed


def get_seed(op_seed: int | None) -> tuple[int, int] | tuple[None, None]:
    """The two seeds of the next random op. Ops with no seed of their own are numbered."""
    graph = get_default_graph().root
    if graph.seed is None and op_seed is None:
        return None, None
    first = operator.index(_DEFAULT_GRAPH_SEED if graph.seed is None else graph.seed) % _SEED_LIMIT
    second = operator.index(next(graph._op_seeds) if op_seed is None else op_seed) % _SEED_LIMIT
    return first, second if first or second else _SEED_LIMIT  # Two zeros would mean unseeded.
