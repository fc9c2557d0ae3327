"""The optimizers' sparse ops. TensorFlow's need the rows of a repeated index summed beforehand."""

from __future__ import annotations

from functools import partial
from typing import Any

from headrace._src.graph.building import apply
from headrace._src.graph.registry import OpDef
from headrace._src.ops import partitions, segments, shaping, update_rules
from headrace._src.ops.neural import rare_updates  # noqa: F401  (adds to the table)
from headrace._src.saving.translation import writes


def _with_distinct_indices(sparse: OpDef, *inputs: Any, **attrs: Any) -> Any:
    at = [argument.name for argument in sparse.arguments].index("grad")
    indices, places = partitions.unique(inputs[at + 1])
    sums = segments.unsorted_segment_sum(inputs[at], places, shaping.size(indices))
    return apply(sparse, *inputs[:at], sums, indices, *inputs[at + 2 :], **attrs)


for _summing, _sparse in update_rules.IN_TURN.items():
    writes(_summing.name)(partial(_with_distinct_indices, _sparse))
