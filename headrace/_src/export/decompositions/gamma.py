"""Lgamma and Digamma, by Stirling's series at a point moved away from zero."""

from __future__ import annotations

import math

from headrace._src.export.expressions import equal, is_floating, where
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.unary import abs, floor, log

_SHIFT = 7


def _is_pole(x: Tensor) -> Tensor:
    return (x <= 0) & equal(x, floor(x))


def _angle(x: Tensor) -> Tensor:
    return math.pi * (x - apply("Rint", x))


@DECOMPOSITIONS.row("Lgamma", when=is_floating)
def _lgamma(op: Operation, x: Tensor) -> Tensor:
    positive = where(x < 0, 1 - x, x)
    z = positive + _SHIFT
    series = (1 / 12 - (1 / 360 - (1 / 1260 - 1 / 1680 / (z * z)) / (z * z)) / (z * z)) / z
    steps = apply("AddN", [log(positive + n) for n in range(_SHIFT)])
    value = (z - 0.5) * log(z) - z + math.log(2 * math.pi) / 2 + series - steps
    reflected = log(math.pi / abs(apply("Sin", _angle(x)))) - value
    return where(_is_pole(x) | apply("IsInf", x), math.inf, where(x < 0, reflected, value))


@DECOMPOSITIONS.row("Digamma", when=is_floating)
def _digamma(op: Operation, x: Tensor) -> Tensor:
    positive = where(x < 0, 1 - x, x)
    z = positive + _SHIFT
    series = (1 / 12 - (1 / 120 - (1 / 252 - 1 / 240 / (z * z)) / (z * z)) / (z * z)) / (z * z)
    steps = apply("AddN", [1 / (positive + n) for n in range(_SHIFT)])
    value = log(z) - 0.5 / z - series - steps
    reflected = value - math.pi * apply("Cos", _angle(x)) / apply("Sin", _angle(x))
    return where(_is_pole(x), math.nan, where(x < 0, reflected, value))
