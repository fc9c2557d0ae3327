"""The exponential of a matrix, by scaling and squaring a Padé approximant (Higham, 2005)."""

from __future__ import annotations

import math
from typing import Any

from headrace._src.core import dtypes
from headrace._src.frontend.control_flow import while_loop
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, casts, filling, logic, reductions, shaping, sources, unary
from headrace._src.ops.linalg import matrices, solvers

_APPROXIMANTS = {dtypes.float32: (7, 3.925724783138660), dtypes.float64: (13, 5.371920351148152)}
"""By precision, a degree, and the 1-norm up to which that degree is exact to rounding."""


def _pade(x: Tensor, degree: int) -> Tensor:
    weights = [math.comb(degree, n) / math.perm(2 * degree, n) for n in range(degree + 1)]
    square = x @ x
    powers = [filling.eye(shaping.size_of(x, -1), dtype=x.dtype), square]
    while len(powers) <= degree // 2:
        powers.append(powers[-1] @ square)
    even, odd = (sum(w * p for w, p in zip(weights[n::2], powers, strict=True)) for n in (0, 1))
    odd = x @ odd
    return solvers.solve(even - odd, even + odd)


def expm(input: Any, name: str | None = None) -> Tensor:
    """The exponential of each matrix. One that is not finite gives NaNs."""
    with op_scope(name, "matrix_exponential", input):
        x = convert(input, name="input")
        matrices.square_parts(x.spec, "The input")
        if x.dtype not in dtypes.INEXACT:
            raise TypeError(f"The matrices must be floats or complex, not {x.dtype.name}.")
        if x.dtype in dtypes.HALVES:
            return casts.cast(expm(casts.cast(x, dtypes.float32)), x.dtype)
        degree, reach = _APPROXIMANTS[x.dtype.real_dtype]
        sums = reductions.reduce_sum(unary.abs(sources.stop_gradient(x)), -2, keepdims=True)
        norm = reductions.reduce_max(sums, -1, keepdims=True)
        is_finite = unary.is_finite(norm)
        excess = binary.maximum(logic.where(is_finite, norm, 0) / reach, 1)
        halvings = unary.ceil(unary.log(excess) / math.log(2))
        scaled = logic.where(is_finite, x, 0) * casts.cast(2.0**-halvings, x.dtype)

        def square(done: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
            squared = logic.where(done < halvings, y @ y, y)
            squared.set_shape(y.shape)
            return done + 1, squared

        most, start = reductions.reduce_max(halvings), filling.zeros([], norm.dtype)
        _, result = while_loop(lambda done, _: done < most, square, (start, _pade(scaled, degree)))
        result = logic.where(is_finite, result, math.nan)
        result.set_shape(x.shape)
        return result
