"""Distributions of how often categories come, and of their probabilities."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, diagonals, filling, joining, reductions, shaping, softmax
from headrace._src.ops.binary import multiply_no_nan, xlogy
from headrace._src.ops.gamma import digamma, lgamma
from headrace._src.ops.logic import equal, where
from headrace._src.ops.sampling import distributions as sampling
from headrace._src.ops.special.distributions import lbeta
from headrace._src.ops.unary import log
from headrace._src.tf1.distributions.base import RegisterKL
from headrace._src.tf1.distributions.categories import Categorical
from headrace._src.tf1.distributions.family import Family, other_seed, total


def _count_samples(n: Any, trials: Tensor, logits: Tensor, seed: int | None) -> Tensor:
    """How often each category comes in `trials` draws. The two have one batch shape."""
    most = casts.cast(reductions.reduce_max(trials), dtypes.int32)
    choices = Categorical(logits).sample([n, most], seed)
    order = shaping.reshape(
        filling.range(most), joining.concat([[-1], filling.ones_like(shaping.shape(trials))], 0)
    )
    counted = where(casts.cast(order, trials.dtype) < trials, choices, -1)
    return reductions.reduce_sum(
        filling.one_hot(counted, shaping.shape(logits)[-1], dtype=logits.dtype), 1
    )


def spread(probs: Tensor) -> Tensor:
    """The covariance of one choice, as a one-hot vector."""
    return diagonals.diag(probs) - probs[..., None] * probs[..., None, :]


class _Counts(Family):
    _IS_DISCRETE = _EVENTS_ARE_VECTORS = True
    _VECTORS = ("logits", "probs", "concentration")
    total_count: Tensor

    def _log_orders(self, x: Tensor) -> Tensor:
        """The logarithm of how many sequences of draws have these counts."""
        x = self._sound(x, lambda x: (x >= 0) & equal(x % 1, 0), "Counts must be whole numbers.")
        x = self._sound(
            x, lambda x: equal(total(x), self.total_count), "Counts must sum to total_count."
        )
        return lgamma(self.total_count + 1) - total(lgamma(x + 1))

    def _trials(self) -> Tensor:
        return self._whole(self.total_count[..., None])[..., 0]

    def _variance(self) -> Tensor:
        return diagonals.diag_part(self._compute("covariance"))


class Multinomial(_Counts):
    """How often each category comes in `total_count` draws."""

    def __init__(
        self,
        total_count: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Multinomial",
    ) -> None:
        self._setup_odds(locals(), total_count=total_count)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return _count_samples(n, self._trials(), self._whole(self.logits), seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        return total(multiply_no_nan(softmax.log_softmax(self.logits), x)) + self._log_orders(x)

    def _mean(self) -> Tensor:
        return self.total_count[..., None] * self.probs

    def _covariance(self) -> Tensor:
        return self.total_count[..., None, None] * spread(self.probs)


def dirichlet_samples(n: Any, concentration: Tensor, seed: int | None) -> Tensor:
    draws = sampling.gamma([n], concentration, None, concentration.dtype, seed)
    return draws / total(draws, keepdims=True)


def _mean_logs(concentration: Tensor) -> Tensor:
    return digamma(concentration) - digamma(total(concentration, keepdims=True))


def dirichlet_entropy(concentration: Tensor) -> Tensor:
    return lbeta(concentration) - total((concentration - 1) * _mean_logs(concentration))


def dirichlet_kl(a: Tensor, b: Tensor) -> Tensor:
    return total((a - b) * _mean_logs(a)) + lbeta(b) - lbeta(a)


class Dirichlet(Family):
    """The probabilities of some categories."""

    _EVENTS_ARE_VECTORS = True
    _VECTORS = ("concentration",)
    concentration: Tensor

    def __init__(
        self,
        concentration: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Dirichlet",
    ) -> None:
        self._setup(locals(), concentration=concentration)
        self.total_concentration = total(self.concentration)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return dirichlet_samples(n, self.concentration, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._sound(
            x,
            lambda x: (x > 0) & (abs(total(x, True) - 1) < 1e-4),
            "A sample must be positive and sum to 1.",
        )
        return total(xlogy(self.concentration - 1, x)) - lbeta(self.concentration)

    def _entropy(self) -> Tensor:
        return dirichlet_entropy(self.concentration)

    def _mean(self) -> Tensor:
        return self.concentration / self.total_concentration[..., None]

    def _covariance(self) -> Tensor:
        return spread(self._mean()) / (1 + self.total_concentration[..., None, None])

    def _variance(self) -> Tensor:
        return self._mean() * (1 - self._mean()) / (1 + self.total_concentration[..., None])

    def _mode(self) -> Tensor:
        excess = self.concentration - 1
        exists = reductions.reduce_all(excess > 0, -1, True)
        return self._where_defined(exists, excess / total(excess, keepdims=True), "mode")


@RegisterKL(Dirichlet, Dirichlet)
def _dirichlet_kl(a: Dirichlet, b: Dirichlet, name: str | None = None) -> Tensor:
    return dirichlet_kl(a.concentration, b.concentration)


class DirichletMultinomial(_Counts):
    """A Multinomial whose probabilities are drawn from a Dirichlet."""

    concentration: Tensor

    def __init__(
        self,
        total_count: Any,
        concentration: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "DirichletMultinomial",
    ) -> None:
        self._setup(locals(), concentration=concentration, total_count=total_count)
        self.total_concentration = total(self.concentration)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        logits = log(dirichlet_samples(n, self._whole(self.concentration), seed))
        trials = self._trials() + filling.zeros_like(logits[..., 0])
        return _count_samples(1, trials, logits, other_seed(seed))[0]

    def _log_prob(self, x: Tensor) -> Tensor:
        return lbeta(self.concentration + x) - lbeta(self.concentration) + self._log_orders(x)

    def _shares(self) -> Tensor:
        return self.concentration / self.total_concentration[..., None]

    def _mean(self) -> Tensor:
        return self.total_count[..., None] * self._shares()

    def _covariance(self) -> Tensor:
        count, weight = self.total_count, self.total_concentration
        return (count * (count + weight) / (1 + weight))[..., None, None] * spread(self._shares())
