"""Sets and sequences that lie along the last axis of a dense or sparse tensor."""

from __future__ import annotations

from typing import Any

from headrace._src.graph.building import apply
from headrace._src.graph.tensor import Tensor
from headrace._src.library.sparse.tensor import SparseTensor, is_sparse
from headrace._src.ops.arrays import edit_distances, sets


def _parts(x: Any) -> list[Any]:
    return SparseTensor.from_value(x)._components() if is_sparse(x) else [x]


def _combine(a: Any, b: Any, operation: str, validate_indices: bool) -> SparseTensor:
    if is_sparse(a) and not is_sparse(b):
        return _combine(
            b, a, {"a-b": "b-a", "b-a": "a-b"}.get(operation, operation), validate_indices
        )
    kinds = (sets.DENSE_TO_DENSE, sets.DENSE_TO_SPARSE, sets.SPARSE_TO_SPARSE)
    definition = kinds[is_sparse(a) + is_sparse(b)]
    attrs = {"set_operation": operation, "validate_indices": validate_indices}
    return SparseTensor(*apply(definition, *_parts(a), *_parts(b), **attrs))  # type: ignore[arg-type]


def difference(a: Any, b: Any, aminusb: bool = True, validate_indices: bool = True) -> SparseTensor:
    """The members of each set of `a` that its partner in `b` lacks, or the other way about."""
    return _combine(a, b, "a-b" if aminusb else "b-a", validate_indices)


def intersection(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """The members that each set of `a` shares with its partner in `b`."""
    return _combine(a, b, "intersection", validate_indices)


def union(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """The members of each set of `a` and of its partner in `b`."""
    return _combine(a, b, "union", validate_indices)


def size(a: Any, validate_indices: bool = True) -> Tensor:
    """The number of distinct members in each set of a SparseTensor."""
    return apply(sets.SIZE, *_parts(SparseTensor.from_value(a)), validate_indices=validate_indices)


def edit_distance(
    hypothesis: Any, truth: Any, normalize: bool = True, name: str = "edit_distance"
) -> Tensor:
    """The Levenshtein distance of each pair of sequences: with `normalize`, per item of truth."""
    parts = (part for x in (hypothesis, truth) for part in _parts(SparseTensor.from_value(x)))
    return apply(edit_distances.EDIT_DISTANCE, *parts, name=name, normalize=normalize)
