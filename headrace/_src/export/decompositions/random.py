"""Random ops from uniform draws. The numbers are the target's own, with our distribution."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.export import expressions as ex
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts
from headrace._src.ops.unary import floor, log


def _uniform(op: Operation, shape: Tensor, dtype: dtypes.DType) -> Tensor:
    seeds = {key: op.attrs[key] for key in ("seed", "seed2")}
    return apply("RandomUniform", shape, dtype=dtype, **seeds)


@DECOMPOSITIONS.row("RandomUniformInt")
def _integers(op: Operation, shape: Tensor, low: Tensor, high: Tensor, **attrs: Any) -> Tensor:
    spread = _uniform(op, shape, dtypes.float64) * casts.cast(high - low, dtypes.float64)
    return casts.cast(floor(spread), low.dtype) + low


@DECOMPOSITIONS.row("Multinomial", when=ex.has_ranks)
def _categories(op: Operation, logits: Tensor, count: Tensor, **attrs: Any) -> Tensor:
    """The largest of the logits, once each has Gumbel noise added."""
    batch, classes = ex.dims(logits)
    noise = -log(-log(_uniform(op, ex.vector([batch, count, classes]), logits.dtype)))
    return apply("ArgMax", logits[:, None] + noise, 2, output_type=op.outputs[0].dtype)
