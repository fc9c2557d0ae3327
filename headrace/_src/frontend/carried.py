"""The nests of values that come out of branches and go round loops, and the checks on them.

A composite that knows more than its tensors say, as a TensorArray does, has two more methods:
`_either(other)` gives one that stands for both, and `_check_successor(other, label)` raises
ValueError if what a loop's body assumed of it does not hold of `other`.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from headrace._src.core import nest, shapes, user_line
from headrace._src.core.tensor_shape import TensorShape, as_shape
from headrace._src.graph.building import convert
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.operation import describe_failure
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts


@dataclasses.dataclass(frozen=True)
class Carried:
    structure: Any
    leaves: Sequence[Any]
    """Tensors, composites of tensors, and Nones."""
    names: Sequence[str] = ()
    """What errors call the structure's items. Without them, they are parts of `whole`."""
    whole: str = ""
    dense_shapes: Mapping[int, shapes.Shape] = dataclasses.field(default_factory=dict)
    """What holds of the shapes of sparse leaves, by position, whichever tensors they are given."""

    @staticmethod
    def of(structure: Any, names: Sequence[str] = (), whole: str = "") -> Carried:
        return Carried(structure, [_converted(x) for x in nest.flatten(structure)], names, whole)

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for leaf in self.leaves for tensor in _tensors(leaf)]

    def rebuild(self, tensors: Iterable[Tensor]) -> Any:
        """The same structure, around other tensors."""
        remaining = iter(tensors)
        leaves: list[Any] = []
        for leaf in self.leaves:
            own = list(itertools.islice(remaining, len(_tensors(leaf))))
            leaves.append(leaf._rebuild(own) if nest.is_composite(leaf) else next(iter(own), None))
        for position, shape in self.dense_shapes.items():
            leaves[position].set_shape(shape)
        return nest.pack_sequence_as(self.structure, leaves)

    def with_wide_indices(self, positions: Iterable[int]) -> Carried:
        """These values, but with int64 indices and shapes in the IndexedSlices at `positions`."""
        leaves = list(self.leaves)
        for position in positions:
            values, *integers = _tensors(leaves[position])
            leaves[position] = IndexedSlices(values, *(casts.cast(x, "int64") for x in integers))
        return dataclasses.replace(self, leaves=leaves)

    def labels(self) -> list[str]:
        """What errors call each leaf."""
        if not self.names:
            return list(_paths(self.structure, self.whole))
        pairs = zip(self.structure, self.names, strict=True)
        return [f"'{path}'" for item, name in pairs for path in _paths(item, name)]

    def in_loop(self, invariants: Any) -> tuple[Carried, list[Spec]]:
        """These values as a loop's first, and what holds of each tensor in every iteration."""
        specs, dense_shapes = [], {}
        given = zip(self.labels(), self.leaves, _spread(invariants, self.structure), strict=True)
        for position, (label, leaf, invariant) in enumerate(given):
            if isinstance(leaf, Tensor):
                specs.append(leaf.spec._replace(shape=_loop_shape(label, leaf, invariant)))
                continue
            specs += [_component_spec(leaf, x, invariant is not None) for x in _tensors(leaf)]
            if _is_sparse(leaf):
                dense_shapes[position] = _loop_shape(label, leaf, invariant)
        return dataclasses.replace(self, dense_shapes=dense_shapes), specs

    def loosened_for(self, returned: Any, specs: Sequence[Spec]) -> list[Spec] | None:
        """`specs` with shapes that also fit what a loop's body `returned`. None if they do now."""
        check_loop_structure(self.structure, returned, self.names)
        looser, position = list(specs), 0
        for old, value in zip(self.leaves, nest.flatten(returned), strict=True):
            if isinstance(old, Tensor) and isinstance(new := _converted(value, old.dtype), Tensor):
                spec = specs[position]
                looser[position] = spec._replace(shape=shapes.common(spec.shape, new.spec.shape))
            position += len(_tensors(old))
        return looser if [x.shape for x in looser] != [x.shape for x in specs] else None

    def followed_by(self, returned: Any, specs: Sequence[Spec]) -> Carried:
        """What a loop's body `returned`, checked against these values and their `specs`."""
        check_loop_structure(self.structure, returned, self.names)
        remaining = iter(specs)
        leaves: list[Any] = []
        for label, old, value in zip(
            self.labels(), self.leaves, nest.flatten(returned), strict=True
        ):
            new = _converted(value, old.dtype if isinstance(old, Tensor) else None)
            if _kind(old) != _kind(new):
                same_class = type(old) is type(new) or _are_tensors(old, new)
                raise (TypeError if same_class else ValueError)(
                    f"{label} is {_describe(old)} before the loop, "
                    f"but {_describe(new)} after an iteration"
                )
            for tensor in _tensors(new):
                _check_loop_shape(label, next(remaining).shape, tensor.spec.shape)
            if _is_sparse(new):
                _check_loop_shape(label, self.dense_shapes[len(leaves)], as_shape(new.shape))
            if hasattr(old, "_check_successor"):
                old._check_successor(new, label)
            leaves.append(_either(new, old))
        return dataclasses.replace(self, leaves=leaves)


def mixed_index_types(branches: Iterable[Carried]) -> list[int]:
    """The positions at which every branch has an IndexedSlices, but not all of one kind."""
    return [
        position
        for position, leaves in enumerate(zip(*(x.leaves for x in branches), strict=False))
        if all(isinstance(x, IndexedSlices) for x in leaves) and len(set(map(_kind, leaves))) > 1
    ]


def one_of(branches: Mapping[str, Carried]) -> Carried:
    """What stands for the results of any of `branches`, which must agree."""
    (first_label, first), *others = branches.items()
    leaves = first.leaves
    for label, other in others:
        if found := _difference(first.structure, other.structure, first.names, "the result"):
            raise TypeError(f"{found[0]} is {found[1]} in {first_label}, but {found[2]} in {label}")
        for what, a, b in zip(first.labels(), leaves, other.leaves, strict=True):
            if _kind(a) != _kind(b):
                raise TypeError(
                    f"{what} is {_describe(a)} in {first_label}, but {_describe(b)} in {label}"
                )
        leaves = list(map(_either, leaves, other.leaves))
    dense_shapes = {
        n: functools.reduce(shapes.common, (as_shape(x.leaves[n].shape) for x in branches.values()))
        for n, leaf in enumerate(leaves)
        if _is_sparse(leaf)
    }
    return dataclasses.replace(first, leaves=leaves, dense_shapes=dense_shapes)


@contextmanager
def blaming(op_type: str, scope: str) -> Iterator[None]:
    """Puts the op's name and the user's line around the errors of the checks in this module."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(describe_failure(op_type, scope[:-1], user_line.current(), error)) from None


# Structures


def same_structure(a: Any, b: Any) -> bool:
    """Whether two nests agree, if lists and tuples count as alike."""
    left, right = _items(a), _items(b)
    if left is None or right is None:
        return left is right
    return left.keys() == right.keys() and all(same_structure(left[k], right[k]) for k in left)


def check_loop_structure(before: Any, after: Any, names: Sequence[str] = ()) -> None:
    if found := _difference(before, after, names, "loop_vars"):
        raise ValueError(
            f"{found[0]} is {found[1]} before the loop, but {found[2]} after an iteration"
        )


def _items(structure: Any) -> dict[Any, Any] | None:
    """A nest's items by key, in the order that they are flattened in. None for a leaf."""
    items = nest.children(structure)
    if items is None:
        return None
    keys = nest.child_keys(structure) if isinstance(structure, Mapping) else range(len(items))
    return dict(zip(keys, items, strict=True))


def _paths(structure: Any, path: str) -> Iterator[str]:
    items = _items(structure)
    if items is None:
        yield path
    for key, item in (items or {}).items():
        yield from _paths(item, f"{path}[{key!r}]")


def _difference(a: Any, b: Any, names: Sequence[str], whole: str) -> tuple[str, str, str] | None:
    """Where two nests differ, and the form that each has there."""
    if same_structure(a, b):
        return None
    for name, left, right in zip(names, a, b, strict=True) if names else ():
        if found := _difference(left, right, (), f"'{name}'"):
            return found
    return whole, outline(a), outline(b)


def outline(structure: Any) -> str:
    items = _items(structure)
    if items is None:
        return "None" if structure is None else "tensor"
    if isinstance(structure, Mapping):
        return "{" + ", ".join(f"{key!r}: {outline(x)}" for key, x in items.items()) + "}"
    return "[" + ", ".join(map(outline, items.values())) + "]"


def _spread(invariants: Any, structure: Any) -> list[Any]:
    """The invariant for each of the structure's leaves. None stands for the default throughout."""
    items = _items(structure)
    if items is None or invariants is None:
        return [invariants] * len(nest.flatten(structure))
    given = _items(invariants)
    if given is None or given.keys() != items.keys():
        raise ValueError(f"shape_invariants needs the form {outline(structure)}: got {invariants}")
    return [found for key, item in items.items() for found in _spread(given[key], item)]


# Leaves


def _is_sparse(leaf: Any) -> bool:
    return hasattr(leaf, "dense_shape") and hasattr(leaf, "set_shape")


def _are_tensors(*leaves: Any) -> bool:
    return all(isinstance(leaf, Tensor) for leaf in leaves)


def _converted(leaf: Any, hint: Any = None) -> Any:
    if nest.is_composite(leaf):
        return leaf._rebuild([convert(part) for part in leaf._components()])
    return None if leaf is None else convert(leaf, hint=hint)


def _tensors(leaf: Any) -> list[Tensor]:
    if nest.is_composite(leaf):
        return list(leaf._components())
    return [] if leaf is None else [leaf]


def _kind(leaf: Any) -> tuple[Any, ...]:
    """What values must share in order to take each other's place."""
    key = None
    if nest.is_composite(leaf):
        key = type(leaf) if hasattr(leaf, "_either") else leaf._static_key()
    return key, *(tensor.spec.content.dtype for tensor in _tensors(leaf))


def _describe(leaf: Any) -> str:
    types = ", ".join(tensor.spec.content.dtype.name for tensor in _tensors(leaf))
    return f"{type(leaf).__name__}({types})" if nest.is_composite(leaf) else types or "None"


def _either(a: Any, b: Any) -> Any:
    return a._either(b) if hasattr(a, "_either") else a


# Shapes in loops


def _loop_shape(label: str, leaf: Any, invariant: Any) -> shapes.Shape:
    """The shape that `invariant` says: it is a TensorShape, a spec, a list, or None for its own."""
    own = as_shape(leaf.shape)
    shape = own if invariant is None else as_shape(getattr(invariant, "shape", invariant))
    if _is_sparse(leaf) and isinstance(invariant, TensorShape) and shape == (len(own or ()),):
        return shapes.unknown(len(own or ()))  # TensorFlow takes this for `dense_shape`'s shape.
    if not _fits(own, shape):
        raise ValueError(
            f"{label} has shape {shapes.describe(own)}, "
            f"which does not fit its shape invariant {shapes.describe(shape)}"
        )
    return shape


def _component_spec(composite: Any, tensor: Tensor, loosened: bool) -> Spec:
    """The number of values that a composite stores may change. With an invariant, any size may."""
    shape = tensor.spec.shape
    if not shape or tensor is getattr(composite, "dense_shape", None):
        return tensor.spec
    return tensor.spec._replace(shape=(None,) * len(shape) if loosened else (None, *shape[1:]))


def _fits(shape: shapes.Shape, invariant: shapes.Shape) -> bool:
    return shapes.common(shape, invariant) == invariant


def _check_loop_shape(label: str, invariant: shapes.Shape, shape: shapes.Shape) -> None:
    if not _fits(shape, invariant):
        raise ValueError(
            f"{label} has shape {shapes.describe(invariant)} before the loop, but "
            f"{shapes.describe(shape)} after an iteration. "
            "Use shape_invariants to let its shape vary"
        )
