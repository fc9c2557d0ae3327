"""The rest of `tensorflow.python.util.nest`: paths to leaves, and walking only so deep."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from headrace._src.core import nest


def yield_flat_paths(structure: Any, expand_composites: bool = False) -> Iterator[nest.Path]:
    """The keys that lead to each leaf."""
    return (path for path, _ in nest.flatten_with_paths(structure, expand_composites))


def flatten_with_joined_string_paths(
    structure: Any, separator: str = "/", expand_composites: bool = False
) -> list[tuple[str, Any]]:
    """Each leaf, after its path as text."""
    pairs = nest.flatten_with_paths(structure, expand_composites)
    return [(separator.join(map(str, path)), leaf) for path, leaf in pairs]


def map_structure_with_tuple_paths(func: Callable[..., Any], *structure: Any, **kwargs: Any) -> Any:
    """`map_structure`, where `func` first takes the path."""
    paths = yield_flat_paths(structure[0], kwargs.get("expand_composites", False))
    return nest.map_structure(lambda *leaves: func(next(paths), *leaves), *structure, **kwargs)


def map_structure_with_paths(func: Callable[..., Any], *structure: Any, **kwargs: Any) -> Any:
    """The same, with the path as text."""
    return map_structure_with_tuple_paths(
        lambda path, *leaves: func("/".join(map(str, path)), *leaves), *structure, **kwargs
    )


def flatten_up_to(
    shallow_tree: Any, input_tree: Any, check_types: bool = True, expand_composites: bool = False
) -> list[Any]:
    """The parts of `input_tree` that are where `shallow_tree` has leaves."""
    outline = nest.children(shallow_tree, expand_composites)
    if outline is None:
        return [input_tree]
    items = nest.children(input_tree, expand_composites)
    if items is None:
        kind = type(shallow_tree).__name__
        raise TypeError(f"The shallow structure has a {kind}, where the input has {input_tree!r}.")
    top = nest.with_children(shallow_tree, [0] * len(outline))
    nest.assert_same_structure(top, nest.with_children(input_tree, [0] * len(items)), check_types)
    return [
        part
        for pair in zip(outline, items, strict=True)
        for part in flatten_up_to(*pair, check_types, expand_composites)
    ]


def assert_shallow_structure(
    shallow_tree: Any, input_tree: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raises an error unless `input_tree` is `shallow_tree` with its leaves replaced."""
    flatten_up_to(shallow_tree, input_tree, check_types, expand_composites)


def map_structure_up_to(
    shallow_tree: Any, func: Callable[..., Any], *inputs: Any, **kwargs: Any
) -> Any:
    """`map_structure`, but no deeper than `shallow_tree`."""
    if not inputs:
        raise ValueError("map_structure_up_to needs at least one structure.")
    columns = zip(*(flatten_up_to(shallow_tree, each, **kwargs) for each in inputs), strict=True)
    results = [func(*column) for column in columns]
    return nest.pack_sequence_as(shallow_tree, results, kwargs.get("expand_composites", False))


def flatten_dict_items(dictionary: Mapping[Any, Any]) -> dict[Any, Any]:
    """A dict of the leaves of keys that are nests, and of their values."""
    pairs = [
        pair
        for key, value in dictionary.items()
        for pair in zip(nest.flatten(key), flatten_up_to(key, value, False), strict=True)
    ]
    if len(flat := dict(pairs)) < len(pairs):
        raise ValueError("A key appears more than once among the dictionary's nests.")
    return flat


def sequence_like(instance: Any, args: Any) -> Any:
    """A nest of the type of `instance`, around `args`."""
    return nest.with_children(instance, list(args))
