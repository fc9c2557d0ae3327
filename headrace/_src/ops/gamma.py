"""The logarithm of the gamma function, and its derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ops import families

BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}
_SHIFT = 16
"""How far an argument is raised for the asymptotic series to reach double precision."""
_HIGHEST_ORDER = 150
"""Beyond this, the factorials in the series overflow."""


def _of_positive(order: int, x: np.ndarray) -> np.ndarray:
    """The asymptotic series at a raised argument, and the recurrence from there back to `x`."""
    steps = _SHIFT + order
    far = x + steps
    total = float(math.factorial(order - 1)) / far**order if order else -np.log(far)
    for k, bernoulli in {1: 1 / 2, **BERNOULLI}.items():
        total += (
            bernoulli * (math.factorial(k + order - 1) / math.factorial(k)) / far ** (k + order)
        )
    for step in reversed(range(steps)):
        total += float(math.factorial(order)) / (x + step) ** (order + 1)
    return total if order % 2 else -total


def of_order(order: int, x: np.ndarray) -> np.ndarray:
    """The derivative of digamma of that order. Arguments below 0 are reflected."""
    x = x.astype(np.float64)
    derivative = Polynomial([0, math.pi])  # Of pi * cot(pi * x), as a polynomial in the cotangent.
    for _ in range(order):
        derivative = derivative.deriv() * Polynomial([-math.pi, 0, -math.pi])
    fraction = x - np.rint(x)
    positive = _of_positive(order, np.where(x > 0, x, 1 - x))
    reflected = (-1) ** order * positive - derivative(1 / np.tan(math.pi * fraction))
    # At an odd pole the two sides differ in sign. Only a signed zero says which is meant.
    at_pole = math.inf if order % 2 else np.where(x == 0, -1 / x, math.nan)
    return np.where(x > 0, positive, np.where(fraction == 0, at_pole, reflected))


def _polygamma(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    a, x = np.broadcast_arrays(a, x)
    if (a > _HIGHEST_ORDER).any():
        raise ValueError(f"the order must be at most {_HIGHEST_ORDER}, but is {a.max()}")
    result = np.full(x.shape, np.nan)
    for order in np.unique(a[(a >= 0) & (a == np.floor(a))]):
        result[a == order] = of_order(int(order), x[a == order])
    return np.where((x == 0) & (a % 2 == 0), np.nan, result)


def _polygamma_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    a, x = op.inputs
    return [None, families.unbroadcast(grad * polygamma(a + 1, x), x, [a.spec.shape])]


lgamma: Callable[..., Tensor] = families.unary(
    "Lgamma", primitives.lgamma, lambda g, x, y: g * digamma(x), dtypes.FLOATS
)
digamma: Callable[..., Tensor] = families.unary(
    "Digamma",
    lambda x: of_order(0, x),
    lambda g, x, y: g * polygamma(1, x),
    dtypes.FLOATS,
    compiles=False,
)
POLYGAMMA = define(
    OpDef(
        "Polygamma",
        "a: T, x: T",
        lambda a, x: Spec(x.dtype, shapes.broadcast(a.shape, x.shape)),
        _polygamma,
        _polygamma_gradient,
        accepts=dtypes.FLOATS,
        compiles=False,
    )
)


def polygamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    """The `a`th derivative of `digamma`, or NaN where `a` is not a natural number."""
    return apply(POLYGAMMA, a, x, name=name)
