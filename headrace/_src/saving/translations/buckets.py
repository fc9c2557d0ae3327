"""The one op of boosted trees that other models use: TensorFlow Transform bucketizes with it."""

from __future__ import annotations

from headrace._src.graph.tensor import Tensor
from headrace._src.ops import shaping
from headrace._src.ops.arrays import searching
from headrace._src.saving.translation import reads


@reads("BoostedTreesBucketize")
def _bucketize(features: list[Tensor], boundaries: list[Tensor]) -> list[Tensor]:
    """Each boundary ends a bucket, and the last bucket also takes all that is above its end."""
    return [
        searching.searchsorted(ends[:-1], shaping.reshape(values, [-1]))
        for values, ends in zip(features, boundaries, strict=True)
    ]
