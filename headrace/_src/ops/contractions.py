"""Sums of products over chosen axes, built from other ops."""

from __future__ import annotations

import math
import operator
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import convert, convert_all, is_tensor, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    casts,
    filling,
    gathering,
    joining,
    logic,
    matmul,
    reductions,
    shaping,
    sources,
)
from headrace._src.ops.einsum import contract, letters, parse


def _only_diagonal(x: Tensor, first: int, second: int) -> Tensor:
    """`x`, with zeros wherever the indices along two axes, counted from the back, differ."""
    positions = [
        shaping.reshape(
            filling.range(shaping.size_of(x, axis)), [shaping.size_of(x, axis)] + [1] * (-axis - 1)
        )
        for axis in (first, second)
    ]
    return logic.where(logic.equal(*positions), x, 0)


def einsum(equation: str, *inputs: Any, **kwargs: Any) -> Tensor:
    """The sum of products that `equation` spells in Einstein's notation, taken left to right."""
    if unknown := sorted(kwargs.keys() - {"name", "optimize"}):
        raise TypeError(f"einsum has no argument named {unknown[0]!r}.")
    terms, result = parse(equation, len(inputs))
    if len(letters(result)) < len(result.replace("...", "")):
        raise ValueError(f"The result of {equation!r:.200} must have distinct labels.")
    with op_scope(kwargs.get("name"), "einsum", *inputs):
        tensors = convert_all(*inputs)
        while len(tensors) > 2:
            pair, later = "".join(terms[:2]), "".join([*terms[2:], result])
            kept = "..." * ("..." in pair) + "".join(x for x in letters(pair) if x in later)
            tensors[:2], terms[:2] = [contract(tensors[:2], terms[:2], kept)], [kept]
        return contract(tensors, terms, result)


def _paired_axes(axes: Any) -> list[Any]:
    """The axes of `a` and those of `b`, as two lists or two vectors."""
    if is_tensor(axes):
        tensor = convert(axes)
        if tensor.spec.constant is None:
            return [shaping.reshape(group, [-1]) for group in joining.unstack(tensor, 2)]
        axes = tensor.spec.constant.tolist()
    if not hasattr(axes, "__len__"):
        if operator.index(axes) < 0:
            raise ValueError(f"A count of axes must not be negative, but is {axes}.")
        return [list(range(-axes, 0)), list(range(axes))]
    groups = [list(group) if hasattr(group, "__len__") else [group] for group in axes]
    if len(groups) != 2 or len(groups[0]) != len(groups[1]):
        raise ValueError(f"axes must be a count or two lists of one length, but is {axes!r}.")
    return groups


def _static_matrix(x: Tensor, rows: list[int], columns: list[int]) -> Tensor:
    order = rows + columns
    ordered = x if order == sorted(order) else shaping.transpose(x, order)
    if len(rows) == len(columns) == 1:
        return ordered
    sizes = [math.prod(shaping.size_of(x, axis) for axis in group) for group in (rows, columns)]
    return shaping.reshape(ordered, sizes)


def _summed_and_free(axes: list[int], rank: Any) -> tuple[list[int], list[int]]:
    summed = [shapes.normalize_axis(axis, rank) for axis in axes]
    if len(set(summed)) < len(summed):
        raise ValueError(f"axes must not repeat, but are {axes}.")
    return summed, [axis for axis in range(rank) if axis not in summed]


def _static_tensordot(a: Tensor, b: Tensor, a_axes: list[int], b_axes: list[int]) -> Tensor:
    (a_axes, rows), (b_axes, columns) = map(_summed_and_free, (a_axes, b_axes), (a.ndim, b.ndim))
    for i, j in zip(a_axes, b_axes, strict=True):
        shapes.merge_dim(a.shape.as_list()[i], b.shape.as_list()[j], "The sizes of paired axes")
    product = matmul.matmul(_static_matrix(a, rows, a_axes), _static_matrix(b, b_axes, columns))
    if len(rows) == len(columns) == 1:
        return product
    return shaping.reshape(
        product, [shaping.size_of(a, i) for i in rows] + [shaping.size_of(b, j) for j in columns]
    )


def _as_matrix(x: Tensor, axes: Any) -> tuple[Tensor, Tensor]:
    """`x` with `axes` as columns, and the sizes that make up its rows, all found as it runs."""
    axes, rank = casts.cast(axes, dtypes.int32), shaping.rank(x)
    axes = logic.where(axes < 0, axes + rank, axes)
    is_free = reductions.reduce_all(logic.not_equal(filling.range(rank)[:, None], axes), 1)
    free = casts.cast(logic.where(is_free)[:, 0], dtypes.int32)
    rows, columns = (gathering.gather(shaping.shape(x), group) for group in (free, axes))
    ordered = shaping.transpose(x, joining.concat([free, axes], 0))
    sizes = [reductions.reduce_prod(dims) for dims in (rows, columns)]
    return shaping.reshape(ordered, sizes), rows


def tensordot(a: Any, b: Any, axes: Any, name: str | None = None) -> Tensor:
    """Sums products over pairs of axes: two lists, or a count of a's last and b's first."""
    with op_scope(name, "Tensordot", a, b) as scope:
        a, b = convert_all(a, b, names="ab")
        a_axes, b_axes = _paired_axes(axes)
        if a.spec.rank is not None and b.spec.rank is not None and not is_tensor(a_axes):
            return sources.identity(_static_tensordot(a, b, a_axes, b_axes), scope)
        (left, rows), (right, columns) = _as_matrix(a, a_axes), _as_matrix(b, b_axes)
        product = matmul.matmul(left, right, transpose_b=True)
        return shaping.reshape(product, joining.concat([rows, columns], 0), scope)


def trace(x: Any, name: str | None = None) -> Tensor:
    """The sum of the main diagonal of each matrix in the last two axes."""
    with op_scope(name, "Trace", x) as scope:
        x = convert(x, name="x")
        shapes.with_rank_at_least(x.spec.shape, 2, "A matrix")
        return reductions.reduce_sum(_only_diagonal(x, -2, -1), [-2, -1], name=scope)


def cross(a: Any, b: Any, name: str | None = None) -> Tensor:
    """The cross products of the vectors along the last axis, which must have length 3."""
    with op_scope(name, "Cross", a, b) as scope:
        a, b = convert_all(a, b, names=("a", "b"))
        shapes.merge(a.spec.shape, b.spec.shape, "The shapes of a and b")
        (ax, ay, az), (bx, by, bz) = (joining.unstack(v, 3, -1) for v in (a, b))
        return joining.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], -1, scope)
