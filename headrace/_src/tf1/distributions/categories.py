"""Distributions of one choice among categories."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, filling, joining, random, reductions, shaping, softmax
from headrace._src.ops.binary import multiply_no_nan
from headrace._src.ops.logic import equal
from headrace._src.ops.unary import exp, sigmoid, softplus
from headrace._src.tf1.distributions.base import RegisterKL
from headrace._src.tf1.distributions.family import Family, total


def binary_log_prob(successes: Tensor, failures: Tensor, logits: Tensor) -> Tensor:
    """Of one sequence of trials. An outcome that never came costs nothing, even if impossible."""
    return -multiply_no_nan(softplus(-logits), successes) - multiply_no_nan(
        softplus(logits), failures
    )


class Bernoulli(Family):
    """1 with probability `probs`, and otherwise 0."""

    _IS_DISCRETE = True

    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = dtypes.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Bernoulli",
    ) -> None:
        self._setup_odds(locals())

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        draws = random.uniform(self._sizes(n), dtype=self._float, seed=seed)
        return casts.cast(draws < self.probs, self.dtype)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._sound(self._real(x), lambda x: equal(x * (1 - x), 0), "A sample must be 0 or 1.")
        return binary_log_prob(x, 1 - x, self.logits)

    def _entropy(self) -> Tensor:
        return -binary_log_prob(self.probs, sigmoid(-self.logits), self.logits)

    def _mean(self) -> Tensor:
        return self.probs

    def _variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def _mode(self) -> Tensor:
        return casts.cast(self.probs > 0.5, self.dtype)


@RegisterKL(Bernoulli, Bernoulli)
def _bernoulli_kl(a: Bernoulli, b: Bernoulli, name: str | None = None) -> Tensor:
    return -binary_log_prob(a.probs, sigmoid(-a.logits), b.logits) - a.entropy()


class Choice(Family):
    """One of as many categories as `logits` has along its last axis."""

    _IS_DISCRETE = True
    _VECTORS = ("logits", "probs")

    @property
    def event_size(self) -> Tensor:
        return shaping.shape(self.logits)[-1]

    def _indices(self, n: Any, seed: int | None) -> Tensor:
        rows = shaping.reshape(self.logits, [-1, self.event_size])
        draws = shaping.transpose(random.categorical(rows, n, dtypes.int32, seed))
        return shaping.reshape(draws, joining.concat([[n], shaping.shape(self.logits)[:-1]], 0))

    def _entropy(self) -> Tensor:
        logs = softmax.log_softmax(self.logits)
        return -total(multiply_no_nan(logs, exp(logs)))


def choice_kl(a: Choice, b: Choice, name: str | None = None) -> Tensor:
    logs = softmax.log_softmax(a.logits)
    return total(multiply_no_nan(logs - softmax.log_softmax(b.logits), exp(logs)))


class Categorical(Choice):
    """The index of a category."""

    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = dtypes.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Categorical",
    ) -> None:
        self._setup_odds(locals())

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return casts.cast(self._indices(n, seed), self.dtype)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._sound(x, lambda x: equal(x % 1, 0), "A sample must be a whole number.")
        labels = casts.cast(x, dtypes.int32) + filling.zeros(
            self.batch_shape_tensor(), dtypes.int32
        )
        logits = self.logits + filling.zeros_like(labels, self._float)[..., None]
        return -softmax.sparse_softmax_cross_entropy_with_logits(labels, logits)

    def _cdf(self, x: Tensor) -> Tensor:
        """As in TensorFlow 1, it leaves out the category `x` itself."""
        return total(
            self.probs
            * self._real(self._real(filling.range(self.event_size)) < self._real(x)[..., None])
        )

    def _mode(self) -> Tensor:
        return casts.cast(reductions.argmax(self.logits, -1), self.dtype)


RegisterKL(Categorical, Categorical)(choice_kl)
