"""The Levenshtein distance between the rows of two sparse tensors."""

from __future__ import annotations

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.ops import coordinates
from headrace._src.ops.arrays import sets


def _infer(*parts: Spec, normalize: bool) -> Spec:
    first, second = sets.shape_of_rows(*parts[:3]), sets.shape_of_rows(*parts[3:])
    if first is None or second is None:
        return Spec(dtypes.float32, None)
    shapes.merge_dim(len(first) + 1, len(second) + 1, "the ranks")
    pairs = zip(first, second, strict=True)
    return Spec(dtypes.float32, tuple(max(x) if shapes.is_known(x) else None for x in pairs))


def _distance(hypothesis: list[object], truth: np.ndarray) -> int:
    steps = np.arange(len(truth) + 1)
    costs = steps
    for item in hypothesis:
        kept = np.minimum(costs[1:] + 1, costs[:-1] + (truth != item))
        # An insertion costs 1 for each place that it moves a cost along.
        costs = np.minimum.accumulate(np.concatenate([costs[:1] + 1, kept]) - steps) + steps
    return int(costs[-1])


def _kernel(*parts: np.ndarray, normalize: bool) -> np.ndarray:
    for indices, values, dims in (parts[:3], parts[3:]):
        # The last coordinate picks no element, and programs leave its size at 1.
        coordinates.check_indices(indices[:, :-1], values, dims[:-1], ordered=False)
    hypotheses, truths = sets.rows_of(*parts[:2]), sets.rows_of(*parts[3:5])
    result = np.zeros(np.maximum(parts[2], parts[5])[:-1], np.float32)
    for at in hypotheses.keys() | truths.keys():
        truth = np.array(truths[at], parts[4].dtype)
        result[at] = np.divide(_distance(hypotheses[at], truth), len(truth) if normalize else 1)
    return result


EDIT_DISTANCE = define(
    OpDef(
        "EditDistance",
        f"{sets.sparse_arguments('hypothesis')}, {sets.sparse_arguments('truth')}",
        _infer,
        _kernel,
        no_gradient,
        attrs={"normalize": True},
        accepts=dtypes.REALS | {dtypes.bool_, dtypes.string},
        compiles=False,
    )
)
