"""Matrix decompositions, which LAPACK does on the host."""

from __future__ import annotations

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.registry import OpDef, Spec, define


def _infer_qr(x: Spec, full_matrices: bool) -> list[Spec]:
    shape = shapes.with_rank_at_least(x.shape, 2)
    if shape is None:
        return [Spec(x.dtype, None)] * 2
    *batch, rows, columns = shape
    inner = rows
    if not full_matrices:
        inner = None if rows is None or columns is None else min(rows, columns)
    return [Spec(x.dtype, (*batch, rows, inner)), Spec(x.dtype, (*batch, inner, columns))]


QR = define(
    OpDef(
        "Qr",
        "input: T",
        _infer_qr,
        lambda x, full_matrices: np.linalg.qr(x, "complete" if full_matrices else "reduced"),
        attrs={"full_matrices": False},
        accepts=dtypes.INEXACT,
        compiles=False,
    )
)
