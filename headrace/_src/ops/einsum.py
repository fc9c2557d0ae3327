"""The Einsum op: a sum of products of one or two tensors whose axes have labels."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import casts, families, filling, joining, shaping

Labels = list[Hashable]

_TERM = r"[a-zA-Z]*+(?:\.\.\.)?[a-zA-Z]*+"
_EQUATION = re.compile(rf"({_TERM}(?:,{_TERM})*)(?:->({_TERM}))?")


def parse(equation: str, count: int) -> tuple[list[str], str]:
    """The terms of `count` inputs and that of the result, which the equation may leave implied."""
    match = _EQUATION.fullmatch(equation.replace(" ", ""))
    if match is None:
        raise ValueError(f"{equation!r:.200} is not an einsum equation")
    terms, given = match[1].split(","), match[1]
    if len(terms) != count:
        raise ValueError(f"{equation!r:.200} needs {len(terms)} inputs, but got {count}")
    once = sorted(letter for letter in letters(given) if given.count(letter) == 1)
    result = "..." * ("..." in given) + "".join(once) if match[2] is None else match[2]
    if not set(letters(result)) <= set(given):
        raise ValueError(f"the result of {equation!r:.200} must have only labels of its inputs")
    return terms, result


def letters(term: str) -> str:
    """The distinct letters of a term, in order."""
    return "".join(dict.fromkeys(filter(str.isalpha, term)))


def labels_of(term: str, rank: int) -> Labels:
    """A term's letters, with negative numbers for the axes that its ellipsis stands for."""
    before, ellipsis, after = term.partition("...")
    spare = rank - len(before) - len(after)
    if spare < 0 or (spare and not ellipsis):
        raise ValueError(f"the term {term!r:.200} does not fit a tensor of rank {rank}")
    return [*before, *range(-spare, 0), *after]


def _infer(*inputs: Spec, equation: str) -> Spec:
    """Axes with one letter must have one size. Those of an ellipsis broadcast."""
    terms, result = parse(equation, len(inputs))
    if len(inputs) > 2:
        raise ValueError(f"it takes one or two inputs, but got {len(inputs)}")
    sizes: dict[Hashable, shapes.Dim] = {}
    spare: shapes.Shape = ()
    for x, term in zip(inputs, terms, strict=True):
        if x.shape is None:
            spare = None if "..." in term else spare
            continue
        axes = list(zip(labels_of(term, len(x.shape)), x.shape, strict=True))
        spare = shapes.broadcast(spare, tuple(n for label, n in axes if isinstance(label, int)))
        for label, size in axes:
            if isinstance(label, str):
                sizes[label] = shapes.merge_dim(sizes.get(label), size, f"the sizes of {label!r}")
    before, ellipsis, after = result.partition("...")
    if spare and not ellipsis:
        raise ValueError(
            f"the result of {equation!r:.200} needs an ellipsis, for {len(spare)} axes"
        )
    if spare is None and ellipsis:
        return Spec(inputs[0].dtype, None)
    return Spec(inputs[0].dtype, (*map(sizes.get, before), *(spare or ()), *map(sizes.get, after)))


class _Labelled(NamedTuple):
    """An array with a label for each axis."""

    array: Array
    labels: Labels

    def ordered(self, labels: Labels) -> Array:
        return np.transpose(self.array, [self.labels.index(label) for label in labels])

    def summed(self, keep: Collection[Hashable]) -> _Labelled:
        axes = [axis for axis, label in enumerate(self.labels) if label not in keep]
        array = primitives.total(self.array, axes) if axes else self.array
        return _Labelled(array, [label for label in self.labels if label in keep])

    def stretched(self) -> set[Hashable]:
        """The labels of an ellipsis along which it would broadcast."""
        axes = zip(self.labels, self.array.shape, strict=True)
        return {label for label, size in axes if isinstance(label, int) and size == 1}


def _only_diagonal(x: Array, first: int, second: int) -> Array:
    """`x`, with zeros wherever the indices along two axes differ. `second` may be broadcast."""
    positions = primitives.iota(x.shape[first], np.int32, like=x)
    rows, columns = (
        positions.reshape([len(positions)] + [1] * (x.ndim - 1 - axis)) for axis in (first, second)
    )
    return np.where(rows == columns, x, 0)


def _repeats(labels: Labels) -> list[tuple[int, int]]:
    """For each later use of a label, the positions of its first use and of that one."""
    return [(labels.index(x), at) for at, x in enumerate(labels) if labels.index(x) < at]


def _diagonals(x: Array, term: str) -> _Labelled:
    labels = labels_of(term, x.ndim)
    for first, second in reversed(_repeats(labels)):
        x = primitives.total(_only_diagonal(x, first, second), [second])
    return _Labelled(x, list(dict.fromkeys(labels)))


def _contract(a: _Labelled, b: _Labelled, keep: Collection[Hashable]) -> _Labelled:
    """The product of `a` and `b`, summed over the labels that are not in `keep`."""
    a = a.summed({*keep, *b.labels} - (a.stretched() & set(b.labels)))
    b = b.summed({*keep, *a.labels} - (b.stretched() & set(a.labels)))
    batch = [label for label in a.labels if label in b.labels and label in keep]
    depth = [label for label in a.labels if label not in keep]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    left, right = a.ordered(batch + rows + depth), b.ordered(batch + depth + columns)
    product = primitives.contract(left, right, len(depth), len(batch))
    return _Labelled(product, batch + rows + columns)


def _einsum(*inputs: Array, equation: str) -> Array:
    terms, result = parse(equation, len(inputs))
    operands = list(map(_diagonals, inputs, terms))
    spare = max(sum(isinstance(label, int) for label in x.labels) for x in operands)
    labels = labels_of(result, len(result.replace("...", "")) + spare)
    product = _contract(operands[0], operands[1], labels) if operands[1:] else operands[0]
    y = product.summed(labels).ordered(list(dict.fromkeys(labels)))
    for first, second in _repeats(labels):
        y = _only_diagonal(np.expand_dims(y, second), first, second)
    return y


def contract(inputs: Sequence[Any], terms: Sequence[str], result: str, name: Any = None) -> Tensor:
    return apply(EINSUM, list(inputs), name=name, equation=f"{','.join(terms)}->{result}")


def _gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    terms, result = parse(op.attrs["equation"], len(op.inputs))
    if "..." not in result:
        terms = [term.replace("...", "") for term in terms]
    grads: list[Tensor | None] = [None] * len(terms)
    for at in filter(op.needs_gradient, range(len(terms))):
        others = [n for n in range(len(terms)) if n != at]
        factors = [grad, *(casts.conj(op.inputs[n]) for n in others)]
        given = [result, *(terms[n] for n in others)]
        grads[at] = _to_input(op.inputs[at], terms[at], factors, given)
    return grads


def _to_input(x: Tensor, term: str, factors: list[Tensor], given: list[str]) -> Tensor:
    """The product of `factors`, summed over what `x` was broadcast to, and spread over the rest."""
    shared = "".join(letter for letter in letters(term) if letter in "".join(given))
    summed = "".join(letter for letter in letters(term) if letter not in shared)
    broadcasts = "..." in "".join(given[1:])
    if not (summed or broadcasts):
        return contract(factors, given, term)
    partial = "..." + shared
    grad = contract(factors, given, partial)
    before, ellipsis, after = term.partition("...")
    dims = shaping.shape(x)
    size = {letter: dims[at] for at, letter in [*enumerate(before), *enumerate(after, -len(after))]}
    if broadcasts:
        own = dims[len(before) : -len(after) or None] if ellipsis else dims[:0]
        shape = joining.concat([own, *([size[letter]] for letter in shared)], 0)
        grad = families.unbroadcast(grad, filling.zeros(shape, x.dtype))
    if not summed:
        return contract([grad], [partial], term)
    ones = filling.ones([size[letter] for letter in summed], x.dtype)
    return contract([grad, ones], [partial, summed], term)


EINSUM = define(
    OpDef("Einsum", "inputs: list T", _infer, _einsum, _gradient, accepts=dtypes.NUMBERS)
)
