"""Nested structures: sequences, mappings and attrs instances, around leaves of any other kind.

A composite, such as a SparseTensor, is a leaf unless `expand_composites` is set. It has three
methods: `_components()` gives its tensors, `_rebuild(tensors)` a like value made of others, and
`_static_key()` a hashable description of all the rest.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import (
    Callable,
    ItemsView,
    Iterator,
    KeysView,
    Mapping,
    MappingView,
    Sequence,
    ValuesView,
)
from typing import Any

from headrace._src.core.text import shortened

Path = tuple[Any, ...]


def is_composite(value: Any) -> bool:
    return hasattr(type(value), "_components")


def _sorted_keys(mapping: Mapping[Any, Any]) -> list[Any]:
    try:
        return sorted(mapping)
    except TypeError:
        raise TypeError(f"A nest's dict needs sortable keys, but has {list(mapping)}.") from None


def _attribute_names(value: Any) -> list[str]:
    return [attribute.name for attribute in type(value).__attrs_attrs__]


def children(value: Any, expand_composites: bool = False) -> Sequence[Any] | None:
    """What is directly inside `value`, in flattening order, or None for a leaf."""
    kind = type(value)
    if kind is list or kind is tuple:
        return value
    if is_composite(value):
        return value._components() if expand_composites else None
    if isinstance(value, Mapping):
        return [value[key] for key in _sorted_keys(value)]
    if hasattr(kind, "__attrs_attrs__"):
        return [getattr(value, name) for name in _attribute_names(value)]
    if hasattr(kind, "__tf_flatten__"):
        return value.__tf_flatten__()[1]
    if isinstance(value, (Sequence, KeysView, ValuesView, ItemsView)) and not isinstance(
        value, (str, bytes)
    ):
        return list(value)
    return None


def child_keys(value: Any) -> Sequence[Any]:
    """The key, field name or index of each of a nest's children."""
    if isinstance(value, Mapping):
        return _sorted_keys(value)
    if hasattr(type(value), "__attrs_attrs__"):
        return _attribute_names(value)
    return value._fields if _is_namedtuple(value) else range(len(children(value, True) or ()))


def _is_namedtuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def with_children(value: Any, items: list[Any]) -> Any:
    """A nest like `value`, around other children."""
    kind: Any = type(value)
    if kind is list or kind is tuple:
        return kind(items)
    if is_composite(value):
        return value._rebuild(items)
    if isinstance(value, Mapping):
        by_key = dict(zip(_sorted_keys(value), items, strict=True))
        return _mapping_like(value, {key: by_key[key] for key in value})
    if _is_namedtuple(value) or hasattr(kind, "__attrs_attrs__"):
        return kind(*items)
    if hasattr(kind, "__tf_flatten__"):
        return kind.__tf_unflatten__(value.__tf_flatten__()[0], tuple(items))
    return items if isinstance(value, (range, MappingView)) else kind(items)


def _mapping_like(mapping: Mapping[Any, Any], pairs: dict[Any, Any]) -> Any:
    kind: Any = type(mapping)
    return kind(mapping.default_factory, pairs) if isinstance(mapping, defaultdict) else kind(pairs)


def is_nested(seq: Any) -> bool:
    """Whether `seq` is a structure, and not a leaf."""
    return isinstance(seq, Mapping) or children(seq) is not None


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """The leaves of `structure`, taking dicts in the order of their sorted keys."""
    items = children(structure, expand_composites)
    if items is None:
        return [structure]
    return [leaf for item in items for leaf in flatten(item, expand_composites)]


def flatten_with_paths(structure: Any, expand_composites: bool = False) -> list[tuple[Path, Any]]:
    """Each leaf, after the keys that lead to it."""
    items = children(structure, expand_composites)
    if items is None:
        return [((), structure)]
    return [
        ((key, *path), leaf)
        for key, item in zip(child_keys(structure), items, strict=True)
        for path, leaf in flatten_with_paths(item, expand_composites)
    ]


def pack_sequence_as(structure: Any, flat_sequence: Any, expand_composites: bool = False) -> Any:
    """A structure like `structure`, whose leaves are those of `flat_sequence`."""
    if not (is_nested(flat_sequence) or hasattr(flat_sequence, "__array__")):
        raise TypeError(f"flat_sequence must be a sequence, but is {flat_sequence!r}.")
    count = len(flatten(structure, expand_composites))
    if count != len(flat_sequence):
        raise ValueError(
            f"The structure {shortened(_outline(structure))} has {count} leaves, "
            f"but flat_sequence has {len(flat_sequence)} items."
        )
    return pack_from(structure, iter(flat_sequence), expand_composites)


def pack_from(structure: Any, source: Iterator[Any], expand_composites: bool = False) -> Any:
    """A structure like `structure`, with as many leaves from `source` as it takes."""
    items = children(structure, expand_composites)
    if items is None:
        return next(source)
    return with_children(structure, [pack_from(item, source, expand_composites) for item in items])


def map_structure(func: Callable[..., Any], *structure: Any, **kwargs: Any) -> Any:
    """A structure like the given ones, of what `func` gives for their corresponding leaves."""
    if not callable(func):
        raise TypeError(f"func must be callable, but is {func!r}.")
    if not structure:
        raise ValueError("map_structure needs at least one structure.")
    check_types, expand = kwargs.pop("check_types", True), kwargs.pop("expand_composites", False)
    if kwargs:
        raise ValueError(f"Expected check_types or expand_composites, but got {sorted(kwargs)}.")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types, expand)
    columns = zip(*(flatten(each, expand) for each in structure), strict=True)
    return pack_from(structure[0], iter([func(*column) for column in columns]), expand)


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raises ValueError if the nests differ in layout, or TypeError if in their containers."""
    try:
        _compare(nest1, nest2, check_types, expand_composites)
    except (TypeError, ValueError) as error:
        first, second, why = map(shortened, (_outline(nest1), _outline(nest2), error))
        raise type(error)(f"The structures {first} and {second} differ: {why}.") from None


def _compare(a: Any, b: Any, check_types: bool, expand: bool) -> None:
    left, right = children(a, expand), children(b, expand)
    if left is None and right is None:
        return
    kinds = f"{type(a).__name__} against {type(b).__name__}"
    if left is None or right is None:
        raise ValueError(kinds)
    if check_types and not _same_container(a, b):
        raise TypeError(kinds)
    if is_composite(a) and is_composite(b) and a._static_key() != b._static_key():
        raise ValueError(f"{a._static_key()} against {b._static_key()}")
    if check_types and isinstance(a, Mapping) and a.keys() != b.keys():
        raise ValueError(f"the keys {_sorted_keys(a)} against {_sorted_keys(b)}")
    if len(left) != len(right):
        raise ValueError(f"{len(left)} items against {len(right)}")
    for x, y in zip(left, right, strict=True):
        _compare(x, y, check_types, expand)


def _same_container(a: Any, b: Any) -> bool:
    if _is_namedtuple(a) and _is_namedtuple(b):
        return (type(a).__name__, a._fields) == (type(b).__name__, b._fields)
    if any(isinstance(a, kind) and isinstance(b, kind) for kind in (list, Mapping)):
        return True
    return type(a) is type(b)


def _outline(structure: Any) -> str:
    """The structure as text, with a dot for each leaf."""
    items = children(structure)
    if items is None:
        return type(structure).__name__ if is_composite(structure) else "."
    parts = [_outline(item) for item in items]
    if isinstance(structure, Mapping):
        pairs = zip(child_keys(structure), parts, strict=True)
        return "{" + ", ".join(f"{key!r}: {part}" for key, part in pairs) + "}"
    if isinstance(structure, list):
        return f"[{', '.join(parts)}]"
    return f"{'' if type(structure) is tuple else type(structure).__name__}({', '.join(parts)})"


# A Session's fetches may have any keys, tensors included, so they are walked in iteration order.


def map_leaves(function: Callable[[Any], Any], structure: Any) -> Any:
    """A structure of the same types, with `function` applied to each leaf in iteration order."""
    kind: Any = type(structure)
    if isinstance(structure, (list, tuple)):
        items = [map_leaves(function, item) for item in structure]
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    if isinstance(structure, Mapping):
        pairs = {key: map_leaves(function, item) for key, item in structure.items()}
        return _mapping_like(structure, pairs)
    return function(structure)


def leaves(structure: Any) -> list[Any]:
    """The leaves, in the order that `map_leaves` visits them."""
    if isinstance(structure, Mapping):
        structure = list(structure.values())
    if isinstance(structure, (list, tuple)):
        return [leaf for item in structure for leaf in leaves(item)]
    return [structure]
