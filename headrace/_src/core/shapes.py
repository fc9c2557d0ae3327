"""Partly known shapes as plain tuples, and the algebra that shape rules are written in.

A `Shape` is None when even its rank is unknown, and holds None for each unknown dimension.
Errors are sentence fragments: the caller puts the op's name in front.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from itertools import zip_longest
from numbers import Real
from typing import Any, TypeGuard

Dim = int | None
Dims = tuple[Dim, ...]
Shape = Dims | None


def describe(shape: Iterable[Any] | None) -> str:
    if shape is None:
        return "<unknown>"
    return "[" + ", ".join("?" if dim is None else str(dim) for dim in shape) + "]"


def whole(number: Any) -> int:
    """A size as an int. A whole float counts, since Python 2's `n / 2` gives one in Python 3."""
    is_whole_float = isinstance(number, Real) and float(number).is_integer()
    return int(number) if is_whole_float else operator.index(number)


def is_known(shape: Shape) -> TypeGuard[tuple[int, ...]]:
    return shape is not None and None not in shape


def size(shape: Shape) -> Dim:
    """The number of elements, if it is known."""
    return math.prod(shape) if is_known(shape) else None


def unknown(rank: int | None) -> Shape:
    return None if rank is None else (None,) * rank


def compatible(a: Shape, b: Shape) -> bool:
    if a is None or b is None:
        return True
    return len(a) == len(b) and all(
        x == y or x is None or y is None for x, y in zip(a, b, strict=True)
    )


def merge(a: Shape, b: Shape, what: str = "shapes") -> Shape:
    """All that is known of a shape that is both `a` and `b`."""
    if a is None or b is None:
        return b if a is None else a
    if not compatible(a, b):
        raise ValueError(f"{what} must be equal, but are {describe(a)} and {describe(b)}")
    return tuple(y if x is None else x for x, y in zip(a, b, strict=True))


def merge_dim(a: Dim, b: Dim, what: str = "dimensions") -> Dim:
    if a is not None and b is not None and a != b:
        raise ValueError(f"{what} must be equal, but are {a} and {b}")
    return b if a is None else a


def common(a: Shape, b: Shape) -> Shape:
    """All that is known of a shape that is either `a` or `b`."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b, strict=True))


def broadcast(a: Shape, b: Shape) -> Shape:
    if a is None or b is None:
        return None
    if a == b:
        return a
    dims = []
    for x, y in zip_longest(reversed(a), reversed(b), fillvalue=1):
        if x not in (1, None) and y not in (1, None, x):
            raise ValueError(f"shapes {describe(a)} and {describe(b)} cannot be broadcast together")
        dims.append(y if x == 1 or (x is None and y != 1) else x)
    return tuple(reversed(dims))


def with_rank(shape: Shape, rank: int, what: str = "the input") -> Dims:
    if shape is None:
        return (None,) * rank
    if len(shape) != rank:
        raise ValueError(f"{what} must have rank {rank}, but has shape {describe(shape)}")
    return shape


def with_rank_at_least(shape: Shape, rank: int, what: str = "the input") -> Shape:
    if shape is not None and len(shape) < rank:
        raise ValueError(f"{what} must have rank {rank} or more, but has shape {describe(shape)}")
    return shape


def normalize_axis(axis: Any, rank: int) -> int:
    """`axis` counted from the front."""
    index = whole(axis)
    if not -rank <= index < rank:
        raise ValueError(f"axis {index} is not in [{-rank}, {rank})")
    return index % rank
