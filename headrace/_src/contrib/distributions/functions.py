"""Functions that make distributions' parameters, or describe their samples."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, casts, diagonals, gathering, joining, shaping, sorting, unary
from headrace._src.ops.unary import expm1, log


def softplus_inverse(x: Any, name: str | None = None) -> Tensor:
    """log(exp(x) - 1), without overflow."""
    x = convert(x)
    return binary.add(x, log(-expm1(-x)), name)


def matrix_diag_transform(matrix: Any, transform: Any = None, name: str | None = None) -> Tensor:
    """`matrix`, with `transform` applied to its diagonal."""
    if transform is None:
        return convert(matrix)
    return diagonals.set_diag(
        matrix, transform(diagonals.diag_part(matrix)), name=name or "set_diag"
    )


def fill_triangular(x: Any, upper: bool = False, name: str | None = None) -> Tensor:
    """Triangular matrices, which the last axis of `x` fills in TensorFlow's spiral order."""
    x = convert(x)
    count = x.shape.with_rank_at_least(1).as_list()[-1] or 0
    side = math.isqrt(2 * count)
    if not count or side * (side + 1) != 2 * count:
        raise ValueError(
            f"The last axis of x must have a known, triangular size, but x is {x.shape}."
        )
    order = np.arange(count)
    spiral = np.r_[order, order[: side - 1 : -1]] if upper else np.r_[order[side:], order[::-1]]
    full = gathering.gather(x, spiral.reshape(side, side), axis=len(x.shape) - 1)
    return diagonals.band_part(full, *((0, -1) if upper else (-1, 0)), name=name)


_ROUNDINGS = {"lower": unary.ceil, "higher": unary.floor, "nearest": unary.round}


def percentile(
    x: Any,
    q: Any,
    axis: Any = None,
    interpolation: str | None = None,
    keep_dims: bool = False,
    validate_args: bool = False,
    name: str | None = None,
) -> Tensor:
    """The element that is `q` percent of the way up from the least, along some axes or all."""
    if (interpolation or "nearest") not in _ROUNDINGS:
        raise ValueError(
            f"interpolation must be one of {list(_ROUNDINGS)}, but is {interpolation!r}."
        )
    x = convert(x)
    rank = len(x.shape)
    axes = range(rank) if axis is None else sorted(np.ravel(axis) % rank)
    kept = [at for at in range(rank) if at not in axes]
    moved = shaping.transpose(x, [*kept, *axes])
    rows = shaping.reshape(moved, joining.concat([shaping.shape(moved)[: len(kept)], [-1]], 0))
    last = casts.cast(shaping.shape(rows)[-1] - 1, dtypes.float64)
    from_top = _ROUNDINGS[interpolation or "nearest"](
        last * (1 - casts.cast(q, dtypes.float64) / 100)
    )
    descending = sorting.sort(rows, direction="DESCENDING")
    found = gathering.gather(descending, casts.cast(from_top, dtypes.int32), axis=len(kept))
    return (
        found[tuple(slice(None) if at in kept else None for at in range(rank))]
        if keep_dims
        else found
    )
