"""Choosing elements at random: `sample_from_datasets` and `rejection_resample`."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    binary,
    casts,
    filling,
    gathering,
    random,
    reductions,
    shaping,
    stateless_random,
    unary,
)

_PRIOR_COUNT = 10.0
"""Of each class, so that an early estimate of their shares is not wild."""


def weighted(inputs: list[Any], weights: Any) -> tuple[list[Any], Tensor]:
    """The datasets that are not known to have no weight, and their weights."""
    weights = [1.0] * len(inputs) if weights is None else weights
    vector = convert(weights)
    if vector.dtype not in (dtypes.float32, dtypes.float64):
        raise TypeError(f"weights must be float32 or float64, but are {vector.dtype.name}.")
    if not shapes.compatible(vector.spec.shape, (len(inputs),)):
        raise ValueError(f"There are {len(inputs)} datasets, but weights has shape {vector.shape}.")
    if (known := vector.spec.constant) is None:
        return inputs, vector
    kept = known > 0 if (known > 0).any() else np.arange(len(inputs)) == 0
    return list(itertools.compress(inputs, kept)), convert(known[kept])


def draw_choice(weights: Tensor, seed: Tensor) -> Tensor:
    logits = shaping.expand_dims(unary.log(weights), 0)
    return stateless_random.stateless_categorical(logits, 1, seed)[0, 0]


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
