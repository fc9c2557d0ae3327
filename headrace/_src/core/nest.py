"""Nested structures of lists, tuples and dicts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any


def map_leaves(function: Callable[[Any], Any], structure: Any) -> Any:
    """A structure of the same types, with `function` applied to each leaf in iteration order."""
    kind: Any = type(structure)
    if isinstance(structure, (list, tuple)):
        items = [map_leaves(function, item) for item in structure]
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    if isinstance(structure, Mapping):
        pairs = {key: map_leaves(function, item) for key, item in structure.items()}
        if isinstance(structure, defaultdict):
            return kind(structure.default_factory, pairs)
        return kind(pairs)
    return function(structure)


def leaves(structure: Any) -> list[Any]:
    """The leaves, in the order that `map_leaves` visits them."""
    if isinstance(structure, Mapping):
        structure = list(structure.values())
    if isinstance(structure, (list, tuple)):
        return [leaf for item in structure for leaf in leaves(item)]
    return [structure]
