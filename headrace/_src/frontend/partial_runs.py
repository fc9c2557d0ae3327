"""`Session.partial_run`: a step in instalments, in which no op runs twice."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import errors, nest
from headrace._src.frontend.fetches import Feed, Fetches, flatten_feeds
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation, is_alias, needed_by
from headrace._src.graph.registry import Effect
from headrace._src.graph.tensor import Tensor


def _invalid(message: str) -> errors.OpError:
    return errors.InvalidArgumentError(None, None, message)


class PartialRun:
    """Each instalment also fetches what later ones will need, and those are fed it."""

    def __init__(self, graph: Graph, fetches: Any, feeds: Any) -> None:
        self._graph = graph
        wanted = Fetches(graph, nest.leaves(fetches))
        self._unfetched = {*wanted.tensors, *wanted.targets}
        keys = nest.flatten([] if feeds is None else feeds, expand_composites=True)
        self._unfed = {Feed(graph, key).tensor for key in keys}
        self._values: dict[Tensor, Any] = {}
        self._done: set[Operation] = set()

    def run(self, run: Callable[..., Any], fetches: Any, feed_dict: Any) -> Any:
        fed: Any = {Feed(self._graph, key).tensor: x for key, x in flatten_feeds(feed_dict).items()}
        wanted = Fetches(self._graph, nest.leaves(fetches))
        asked: set[Any] = {*wanted.tensors, *wanted.targets}
        for given, allowed, verb in (
            (fed, self._unfed, "fed"),
            (asked, self._unfetched, "fetched"),
        ):
            if wrong := sorted(x.name for x in given if x not in allowed):
                raise _invalid(f"{wrong} were not set up to be {verb}, or have been already.")
        values = self._values | fed
        ops = self._ops_for(asked, values)
        if unfed := [x.name for op in ops for x in op.outputs if x in self._unfed - fed.keys()]:
            raise _invalid(f"These fetches need {unfed}, which have not been fed yet.")
        self._check_none_repeats(ops)
        later = self._unfetched - asked
        used = later.union(*(op.inputs for op in self._ops_for(later, values)))
        kept = [x for op in ops for x in op.outputs if x in used and self._can_keep(x)]
        results, found = run([fetches, kept], values)
        self._values = values | dict(zip(kept, found, strict=True))
        self._done.update(ops)
        self._unfed -= fed.keys()
        self._unfetched = later
        return results

    def _ops_for(self, fetches: set[Any], values: dict[Tensor, Any]) -> list[Operation]:
        tensors = [x for x in fetches if isinstance(x, Tensor) and x not in values]
        return needed_by(tensors, [x for x in fetches if isinstance(x, Operation)], values)

    def _can_keep(self, tensor: Tensor) -> bool:
        is_state = tensor.op.definition.effect is Effect.VARIABLE or is_alias(tensor.op)
        return tensor.dtype.is_numpy_compatible and self._graph.is_feedable(tensor) and not is_state

    def _check_none_repeats(self, ops: list[Operation]) -> None:
        for op in self._done.intersection(ops):
            if op.definition.effect not in (Effect.PURE, Effect.VARIABLE, Effect.READS):
                raise NotImplementedError(
                    f"{op.name!r} ran in an earlier part of this partial run, and would run again "
                    "as a control input. Fetch what depends on it in the same call."
                )
