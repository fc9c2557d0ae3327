"""The derivatives of a product, to any order. They never divide, so zeros need no special care.

`ProdGrad(axes, [x])` gives, for each element of `x`, the product of the others along the axes.
Each further operand is a direction along which that is differentiated. Derivatives commute, so the
op's gradients are the op again.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import casts

Jet = list[Array]
"""A value and its derivatives. Item `m` is the one along the directions that m's bits select."""


def _times(a: Jet, b: Jet) -> Jet:
    """Leibniz's rule."""
    return [
        functools.reduce(np.add, (a[s] * b[m ^ s] for s in range(m + 1) if s & m == s))
        for m in range(len(a))
    ]


def _others(jet: Jet) -> Jet:
    """In each row, an element's partner times the product of all the other pairs."""
    length = jet[0].shape[1]
    if length <= 1:
        return [np.ones_like(jet[0]), *map(np.zeros_like, jet[1:])]
    half = (length + 1) // 2
    padded = [primitives.pad(x, [(0, 0), (0, length % 2)], int(m == 0)) for m, x in enumerate(jet)]
    left, right = [x[:, :half] for x in padded], [x[:, half:] for x in padded]
    outer = _others(_times(left, right))
    halves = zip(_times(outer, right), _times(outer, left), strict=True)
    return [np.concatenate(pair, 1)[:, :length] for pair in halves]


def _kernel(axis: np.ndarray, x: Array, *directions: Array) -> Array:
    axes = [each % x.ndim for each in axis.ravel().tolist()]
    kept = [each for each in range(x.ndim) if each not in axes]
    matrix = [math.prod(x.shape[each] for each in group) for group in (kept, axes)]
    known = {0: x} | {1 << bit: direction for bit, direction in enumerate(directions)}
    jet = [known.get(m, np.zeros_like(x)) for m in range(1 << len(directions))]
    result = _others([np.transpose(part, kept + axes).reshape(matrix) for part in jet])[-1]
    result = result.reshape([x.shape[each] for each in kept + axes])
    return np.transpose(result, np.argsort(kept + axes).tolist())


def _gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    axis = op.inputs[0]
    x, *directions = map(casts.conj, op.inputs[1:])
    for_directions = [
        product_of_others(x, axis, *directions[:at], grad, *directions[at + 1 :])
        for at in range(len(directions))
    ]
    return [None, product_of_others(x, axis, *directions, grad), *for_directions]


PROD_GRAD = define(
    OpDef(
        "ProdGrad",
        "reduction_indices: static index, operands: list T",
        lambda axis, x, *directions: Spec(x.dtype, x.shape),
        _kernel,
        _gradient,
        accepts=dtypes.NUMBERS,
    )
)


def product_of_others(x: Tensor, axis: Tensor, *directions: Any) -> Tensor:
    """The gradient of `reduce_prod(x, axis)`, differentiated along each of `directions`."""
    return apply(PROD_GRAD, axis, [x, *directions])
