"""Sums of products over chosen axes, built from transposes, reshapes and matrix products."""

from __future__ import annotations

import math
import operator
import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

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

Labels = list[Hashable]

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
_EQUATION = re.compile(rf"({_TERM}(?:,{_TERM})*)(?:->({_TERM}))?")


class _Labelled(NamedTuple):
    """A tensor with a label for each axis."""

    tensor: Tensor
    labels: Labels

    def dims(self, labels: Labels) -> list[Any]:
        """The sizes of some axes: integers where they are known, and otherwise tensors."""
        return [_dim(self.tensor, self.labels.index(label)) for label in labels]

    def ordered(self, labels: Labels) -> Tensor:
        if labels == self.labels:
            return self.tensor
        return shaping.transpose(self.tensor, [self.labels.index(label) for label in labels])

    def matrices(self, batch: Labels, rows: Labels, columns: Labels) -> Tensor:
        ordered = self.ordered(batch + rows + columns)
        if len(rows) == len(columns) == 1:
            return ordered
        sizes = [math.prod(self.dims(group)) for group in (rows, columns)]
        return shaping.reshape(ordered, self.dims(batch) + sizes)

    def summed(self, keep: Collection[Hashable]) -> _Labelled:
        axes = [axis for axis, label in enumerate(self.labels) if label not in keep]
        tensor = reductions.reduce_sum(self.tensor, axes) if axes else self.tensor
        return _Labelled(tensor, [label for label in self.labels if label in keep])


def _dim(x: Tensor, axis: int) -> Any:
    known = None if x.spec.shape is None else x.spec.shape[axis]
    return shaping.shape(x)[axis] if known is None else known


def _rank(x: Tensor) -> int:
    if x.spec.rank is None:
        raise ValueError(f"The rank of {x.name!r} must be known. Use set_shape.")
    return x.spec.rank


def _contract(a: _Labelled, b: _Labelled, keep: Collection[Hashable]) -> _Labelled:
    """The product of `a` and `b`, summed over the labels that are not in `keep`."""
    a, b = a.summed({*keep, *b.labels}), b.summed({*keep, *a.labels})
    batch = [label for label in a.labels if label in b.labels and label in keep]
    depth = [label for label in a.labels if label not in keep]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    product = matmul.matmul(a.matrices(batch, rows, depth), b.matrices(batch, depth, columns))
    if not len(rows) == len(columns) == 1:
        batch_dims = [_dim(product, axis) for axis in range(len(batch))]
        product = shaping.reshape(product, batch_dims + a.dims(rows) + b.dims(columns))
    return _Labelled(product, batch + rows + columns)


def _only_diagonal(x: Tensor, first: int, second: int) -> Tensor:
    """`x`, with zeros wherever the indices along two axes, counted from the back, differ."""
    positions = [
        shaping.reshape(filling.range(_dim(x, axis)), [_dim(x, axis)] + [1] * (-axis - 1))
        for axis in (first, second)
    ]
    return logic.where(logic.equal(*positions), x, 0)


def _without_repeats(x: _Labelled) -> _Labelled:
    """The diagonals that repeated labels ask for."""
    tensor, labels = x.tensor, list(x.labels)
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first, second, *_ = (at - len(labels) for at, y in enumerate(labels) if y == repeated[0])
        tensor = reductions.reduce_sum(_only_diagonal(tensor, first, second), second)
        del labels[second]
    return _Labelled(tensor, labels)


def _check_sizes(operands: Sequence[_Labelled], function: str) -> None:
    """Axes with one letter must have one size. Those of an ellipsis are left to broadcast."""
    sizes: dict[str, shapes.Dim] = {}
    for tensor, labels in operands:
        for label, size in zip(labels, tensor.spec.shape or (), strict=True):
            if isinstance(label, str):
                what = f"The sizes of {function}'s axis {label!r}"
                sizes[label] = shapes.merge_dim(sizes.get(label), size, what)


def _labels(term: str, rank: int) -> Labels:
    """A term's letters, with negative numbers for the axes that its ellipsis stands for."""
    before, ellipsis, after = term.partition("...")
    spare = rank - len(before) - len(after)
    if spare < 0 or (spare and not ellipsis):
        raise ValueError(f"The einsum term {term!r} does not fit a tensor of rank {rank}.")
    return [*before, *range(-spare, 0), *after]


def _labelled(x: Tensor, term: str) -> _Labelled:
    if x.spec.rank is None and "..." not in term:
        x = shaping.ensure_shape(x, [None] * len(term))
    return _Labelled(x, _labels(term, _rank(x)))


def _parse(equation: str, tensors: Sequence[Tensor]) -> tuple[list[_Labelled], Labels]:
    """The inputs with their labels, and the labels of the result."""
    match = _EQUATION.fullmatch(equation.replace(" ", ""))
    if match is None:
        raise ValueError(f"{equation!r} is not an einsum equation.")
    terms = match[1].split(",")
    if len(terms) != len(tensors):
        raise ValueError(f"{equation!r} needs {len(terms)} inputs, but got {len(tensors)}.")
    inputs = list(map(_labelled, tensors, terms))
    counts = Counter(filter(str.isalpha, match[1]))
    implied = "..." + "".join(sorted(letter for letter in counts if counts[letter] == 1))
    term = implied if match[2] is None else match[2]
    letters = term.replace("...", "")
    if len(set(letters) & set(counts)) != len(letters):
        raise ValueError(f"The result of {equation!r} must have distinct labels of its inputs.")
    spare = max(sum(isinstance(label, int) for label in x.labels) for x in inputs)
    return inputs, _labels(term, len(letters) + spare)


def einsum(equation: str, *inputs: Any, **kwargs: Any) -> Tensor:
    """The sum of products that `equation` spells in Einstein's notation, taken left to right."""
    if unknown := sorted(kwargs.keys() - {"name", "optimize"}):
        raise TypeError(f"einsum has no argument named {unknown[0]!r}.")
    with op_scope(kwargs.get("name"), "einsum", *inputs):
        operands, output = _parse(equation, convert_all(*inputs))
        _check_sizes(operands, "einsum")
        result = _without_repeats(operands[0])
        for position, operand in enumerate(operands[1:], 1):
            needed = set(output).union(*(later.labels for later in operands[position + 1 :]))
            result = _contract(result, _without_repeats(operand), needed)
        return result.summed(output).ordered(output)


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


def _static_tensordot(a: Tensor, b: Tensor, a_axes: list[int], b_axes: list[int]) -> Tensor:
    left: Labels = [f"a{axis}" for axis in range(_rank(a))]
    right: Labels = [f"b{axis}" for axis in range(_rank(b))]
    for a_axis, b_axis in zip(a_axes, b_axes, strict=True):
        label = left[shapes.normalize_axis(a_axis, len(left))]
        right[shapes.normalize_axis(b_axis, len(right))] = label
    if len(set(left) & set(right)) < len(a_axes):
        raise ValueError(f"axes must not repeat, but are {a_axes} and {b_axes}.")
    operands = _Labelled(a, left), _Labelled(b, right)
    _check_sizes(operands, "tensordot")
    return _contract(*operands, set(left) ^ set(right)).tensor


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
