"""Special functions as approximations, to the precision of float32.

They are in no shared table, because a target that computes in float64 would lose digits.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from headrace._src.export.expressions import where
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.unary import abs, exp, sign

_TAIL_SCALE = 0.3275911
_TAIL = 1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0.0
"""Abramowitz and Stegun's formula 7.1.26, whose absolute error is 1.5e-7."""
_SERIES = [(-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in reversed(range(6))]


def _polynomial(coefficients: Sequence[float], x: Tensor) -> Tensor:
    first, second, *rest = coefficients
    return reduce(lambda total, term: total * x + term, rest, first * x + second)


def erf(op: Operation, x: Tensor) -> Tensor:
    """Near zero, the Taylor series keeps the relative error small too."""
    size, square = abs(x), x * x
    far = sign(x) * (1 - _polynomial(_TAIL, 1 / (1 + _TAIL_SCALE * size)) * exp(-square))
    return where(size < 0.5, x * (2 / math.sqrt(math.pi)) * _polynomial(_SERIES, square), far)
