"""Growing a forest one layer at a time, by Newton's method.

Every tree is stored as a full binary one, with its nodes in level order. An example goes right if
its feature is above the node's threshold, so a node that is not split has an infinite one.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

_SETTLED = 0.01


class Forest(NamedTuple):
    features: Any
    thresholds: Any
    leaves: Any
    bias: Any
    layer_count: Any
    """How many layers have been grown in all, or -1 while the bias is still being found."""


class Sample(NamedTuple):
    """Examples, with the derivatives of the mean loss by their logits."""

    inputs: Any
    gradients: Any
    hessians: Any
    leaves: Any
    """The leaf that each one reaches in the tree that is growing."""


class Settings(NamedTuple):
    batch_count: int
    depth: int
    learning_rate: float
    l1: float
    l2: float
    split_cost: float
    min_node_weight: float
    needs_gain: bool
    quantile_count: int

    def step(self, gradient: Any, hessian: Any) -> tuple[Any, Any]:
        """The best change in a node's logit, and twice what that takes off the loss."""
        shrunk = np.sign(gradient) * np.maximum(np.abs(gradient) - self.l1, 0)
        curvature = hessian + self.l2
        change = -shrunk / np.where(curvature > 1e-15, curvature, np.inf)
        return change, -shrunk * change


def grown(forest: Forest, sample: Sample, settings: Settings) -> Forest:
    """The forest with one more layer, or with a better bias."""
    if forest.layer_count < 0:
        # TensorFlow takes a batch's mean again here, so regularization slows these steps much more.
        means = (x.mean() * settings.batch_count for x in (sample.gradients, sample.hessians))
        change, _ = settings.step(*means)
        is_settled = abs(change) <= _SETTLED * abs(forest.bias)
        return forest._replace(bias=forest.bias + change, layer_count=0 if is_settled else -1)
    forest = Forest(*map(np.array, forest))
    tree, level = divmod(int(forest.layer_count), settings.depth)
    span = 2 ** (settings.depth - level)  # The leaves under a node of this level.
    nodes = sample.leaves // span
    for node in np.unique(nodes):
        at = 2**level - 1 + node
        if level and np.isinf(forest.thresholds[tree, (at - 1) // 2]):
            continue  # Its parent has stayed a leaf.
        if split := _best_split(Sample(*(x[nodes == node] for x in sample)), settings):
            forest.features[tree, at], forest.thresholds[tree, at], changes = split
            below = forest.leaves[tree, node * span : (node + 1) * span]
            below += np.repeat(changes, span // 2) * settings.learning_rate
    return forest._replace(layer_count=forest.layer_count + 1)


def _best_split(sample: Sample, settings: Settings) -> tuple[int, float, np.ndarray] | None:
    """A feature, a threshold, and the change for each side."""
    totals = np.array([[x.sum(dtype=np.float64)] for x in (sample.gradients, sample.hessians)])
    if totals[1, 0] < settings.min_node_weight:
        return None
    best_gain, best = -np.inf, None
    for feature, values in enumerate(sample.inputs.T):
        thresholds = _candidates(values, settings.quantile_count)
        bins = np.searchsorted(thresholds, values)
        left = np.cumsum([np.bincount(bins, x) for x in (sample.gradients, sample.hessians)], 1)
        changes, gains = settings.step(*np.stack([left, totals - left], 1))
        if (gain := gains.sum(0))[at := gain.argmax()] > best_gain:
            best_gain, best = gain[at], (feature, thresholds[at], changes[:, at])
    net_gain = best_gain - settings.step(*totals)[1] - settings.split_cost
    return None if settings.needs_gain and net_gain < 0 else best


def _candidates(values: np.ndarray, count: int) -> np.ndarray:
    """All the different values, or `count` quantiles if there are more. The last is the largest."""
    distinct = np.unique(values)
    if len(distinct) <= count:
        return distinct
    return np.unique(np.quantile(values, np.arange(1, count + 1) / count, method="lower"))
