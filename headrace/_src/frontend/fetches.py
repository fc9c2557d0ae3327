"""What `Session.run` does with its arguments: fetches to tensors and back, and feeds to arrays.

A composite that can be fetched and fed has two more methods: `_fetched(arrays)` gives its value
from those of its components, and `_fed(value)` gives theirs from its own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from headrace._src.core import conversion, nest, shapes
from headrace._src.graph.graph import Graph
from headrace._src.graph.operand import Operand
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor


def _has_value(composite: Any) -> bool:
    return hasattr(composite, "_fetched")


class Fetches:
    """The distinct tensors and ops that a flat list of fetches asks for."""

    def __init__(self, graph: Graph, fetches: Sequence[Any]) -> None:
        self._graph = graph
        self.tensors: dict[Tensor, int] = {}
        self.targets: list[Operation] = []
        self._pickers = [self._picker(fetch) for fetch in fetches]

    def results(self, values: list[Any]) -> list[Any]:
        """One result for each fetch, from one value for each of `tensors`."""
        results = []
        for pick in self._pickers:
            results.append(pick(values))
        return results

    def _picker(self, fetch: Any) -> Callable[[list[Any]], Any]:
        if _has_value(fetch):
            parts = [self._picker(part) for part in fetch._components()]
            return lambda values: fetch._fetched([pick(values) for pick in parts])
        element = _element(self._graph, fetch, "fetch", allow_operation=True)
        if not self._graph.is_fetchable(element):
            raise ValueError(f"{element.name!r} is marked as not fetchable.")
        if isinstance(element, Operation):
            self.targets.append(element)
            return _nothing
        position = self.tensors.setdefault(element, len(self.tensors))
        return itemgetter(position)


def _nothing(values: list[Any]) -> None:
    return None


def _element(graph: Graph, value: Any, verb: str, allow_operation: bool) -> Any:
    try:
        return graph.as_graph_element(value, allow_operation=allow_operation)
    except (KeyError, TypeError, ValueError) as error:
        kind = ValueError if verb == "fetch" and not isinstance(error, TypeError) else TypeError
        raise kind(f"Cannot {verb} {value!r:.100}. {error.args[0]}") from None


class Feed:
    """A tensor that is fed, and the checks on what it is fed."""

    def __init__(self, graph: Graph, key: Any) -> None:
        self.tensor: Tensor = _element(graph, key, "feed", allow_operation=False)
        if not graph.is_feedable(self.tensor):
            raise ValueError(f"Tensor {self.tensor.name!r} may not be fed.")
        self._dtype = self.tensor.dtype
        self._ready_dtype = None if self._dtype.numpy.hasobject else self._dtype.numpy
        self._accepted_shape: tuple[int, ...] | None = None

    def array(self, value: Any) -> np.ndarray:
        if type(value) is np.ndarray and value.dtype is self._ready_dtype:
            if value.shape == self._accepted_shape and value.flags.carray:
                return value
        if isinstance(value, Operand):
            raise TypeError(f"Cannot feed {self.tensor.name!r} with {value!r}, which has no value.")
        try:
            array = conversion.to_fed_array(value, self._dtype)
        except (TypeError, ValueError) as error:
            raise type(error)(self._complaint(f"this value: {error}")) from None
        if array.shape != self._accepted_shape:
            if not shapes.compatible(array.shape, self.tensor.spec.shape):
                raise ValueError(self._complaint(f"a value of shape {array.shape}"))
            self._accepted_shape = array.shape
        return array

    def _complaint(self, what: str) -> str:
        tensor = self.tensor
        return (
            f"Cannot feed {tensor.name!r}, which is {tensor.dtype.name} and has shape "
            f"{tensor.shape}, with {what.rstrip('.')}.\n  Made at {tensor.op.line}"
        )


def is_compound(key: Any) -> bool:
    return isinstance(key, tuple) or _has_value(key)


def flatten_feeds(feed_dict: Mapping[Any, Any]) -> dict[Any, Any]:
    """`feed_dict` with a key for each tensor inside its tuples and composites."""
    return dict(pair for key, value in feed_dict.items() for pair in _feed_pairs(key, value))


def _feed_pairs(key: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    if _has_value(key):
        try:
            parts = key._fed(value)
        except (TypeError, ValueError) as error:
            made = f"Made at {key._components()[0].op.line}"
            raise type(error)(f"Cannot feed a {type(key).__name__}: {error}.\n  {made}") from None
        yield from zip(key._components(), parts, strict=False)
    elif isinstance(key, tuple):
        if not hasattr(value, "__len__") or len(key) != len(value):
            raise ValueError(f"The value fed to {nest.leaves(key)} does not have its structure.")
        for inner_key, inner_value in zip(key, value, strict=True):
            yield from _feed_pairs(inner_key, inner_value)
    else:
        yield key, value
