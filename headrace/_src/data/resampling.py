"""`Dataset.rejection_resample`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import convert
from headrace._src.ops import binary, casts, filling, gathering, random, reductions, shaping

_PRIOR_COUNT = 10.0
"""Of each class, so that an early estimate of their shares is not wild."""


def resampled(
    dataset: Any, class_func: Callable[..., Any], target_dist: Any, initial_dist: Any, seed: Any
) -> Any:
    """(class, element) pairs, of which some are dropped so that the classes have their shares."""
    target = casts.cast(convert(target_dist), dtypes.float32)
    counts = (
        filling.fill(shaping.shape(target), _PRIOR_COUNT) if initial_dist is None else initial_dist
    )

    def labelled(*parts: Any) -> Any:
        return convert(class_func(*parts)), parts[0] if len(parts) == 1 else parts

    def with_chance(counts: Any, pair: Any) -> Any:
        if initial_dist is None:
            counts += filling.one_hot(pair[0], shaping.size(counts))
        ratios = binary.divide_no_nan(target, counts)
        return counts, (gathering.gather(ratios, pair[0]) / reductions.reduce_max(ratios), pair)

    pairs = dataset.map(labelled).scan(casts.cast(convert(counts), dtypes.float32), with_chance)
    kept = pairs.filter(lambda chance, pair: random.uniform([], seed=seed) < chance)
    return kept.map(lambda chance, pair: pair)
