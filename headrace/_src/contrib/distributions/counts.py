"""Distributions of the outcomes of trials."""

from __future__ import annotations

from typing import Any

from headrace._src.contrib.distributions.scalars import Logistic
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, filling, unary
from headrace._src.ops.binary import multiply_no_nan
from headrace._src.ops.gamma import lgamma
from headrace._src.ops.logic import equal, where
from headrace._src.ops.sampling import distributions as sampling
from headrace._src.ops.special.distributions import betainc, igammac
from headrace._src.ops.unary import exp, expm1, log, log1p, sigmoid
from headrace._src.tf1.distributions.categories import binary_log_prob
from headrace._src.tf1.distributions.family import Family, open_uniform, other_seed


class _Count(Family):
    _IS_DISCRETE = True

    def _count(self, x: Tensor) -> Tensor:
        return self._sound(
            x, lambda x: (x >= 0) & equal(x % 1, 0), "A sample must be a whole number."
        )


class Poisson(_Count):
    """How many events come, where `rate` are expected."""

    rate: Tensor
    log_rate: Tensor

    def __init__(
        self,
        rate: Any = None,
        log_rate: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Poisson",
    ) -> None:
        if (rate is None) == (log_rate is None):
            raise ValueError("Must pass rate or log_rate, but not both.")
        self._setup(locals(), rate=exp(log_rate) if rate is None else rate)
        self.log_rate = log(self.rate) if log_rate is None else convert(log_rate)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return sampling.poisson([n], self.rate, self.dtype, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._count(x)
        return multiply_no_nan(self.log_rate, x) - lgamma(1 + x) - self.rate

    def _cdf(self, x: Tensor) -> Tensor:
        return igammac(1 + self._count(x), self.rate)

    def _mean(self) -> Tensor:
        return self.rate

    def _variance(self) -> Tensor:
        return self.rate

    def _mode(self) -> Tensor:
        return unary.floor(self.rate)


class Binomial(_Count):
    """The successes in `total_count` trials."""

    total_count: Tensor

    def __init__(
        self,
        total_count: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Binomial",
    ) -> None:
        self._setup_odds(locals(), total_count=total_count)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._count(x)
        rest = self.total_count - x
        orders = lgamma(self.total_count + 1) - lgamma(x + 1) - lgamma(rest + 1)
        return binary_log_prob(x, rest, self.logits) + orders

    def _cdf(self, x: Tensor) -> Tensor:
        zeros = self._whole(filling.zeros_like(x))
        rest = self.total_count - self._count(x) + zeros
        below = betainc(where(rest > 0, rest, 1.0), x + 1 + zeros, 1 - self.probs + zeros)
        return where(rest > 0, below, 1.0)

    def _mean(self) -> Tensor:
        return self.total_count * self.probs

    def _variance(self) -> Tensor:
        return self._mean() * (1 - self.probs)

    def _mode(self) -> Tensor:
        return unary.floor((1 + self.total_count) * self.probs)


class Geometric(_Count):
    """The failures before the first success."""

    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Geometric",
    ) -> None:
        self._setup_odds(locals())

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return unary.floor(log(open_uniform(self._sizes(n), self.dtype, seed)) / log1p(-self.probs))

    def _log_prob(self, x: Tensor) -> Tensor:
        return binary_log_prob(filling.ones_like(x), unary.floor(self._count(x)), self.logits)

    def _cdf(self, x: Tensor) -> Tensor:
        return where(x < 0, 0.0, -expm1((1 + unary.floor(self._count(x))) * log1p(-self.probs)))

    def _entropy(self) -> Tensor:
        return -binary_log_prob(self.probs, 1 - self.probs, self.logits) / self.probs

    def _mean(self) -> Tensor:
        return exp(-self.logits)

    def _variance(self) -> Tensor:
        return self._mean() / self.probs

    def _mode(self) -> Tensor:
        return filling.zeros_like(self.probs)


class NegativeBinomial(_Count):
    """The successes before `total_count` failures."""

    total_count: Tensor

    def __init__(
        self,
        total_count: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "NegativeBinomial",
    ) -> None:
        self._setup_odds(locals(), total_count=total_count)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        rates = sampling.gamma([n], self.total_count, exp(-self.logits), self.dtype, seed)
        return sampling.poisson([], rates, self.dtype, other_seed(seed))

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._count(x)
        orders = lgamma(self.total_count + x) - lgamma(x + 1) - lgamma(self.total_count)
        return binary_log_prob(x, self.total_count, self.logits) + orders

    def _cdf(self, x: Tensor) -> Tensor:
        zeros = self._whole(filling.zeros_like(x))
        return betainc(
            self.total_count + zeros, 1 + self._count(x) + zeros, sigmoid(-self.logits) + zeros
        )

    def _mean(self) -> Tensor:
        return self.total_count * exp(self.logits)

    def _variance(self) -> Tensor:
        return self._mean() / sigmoid(-self.logits)

    def _mode(self) -> Tensor:
        return unary.floor(binary.maximum(self.total_count - 1, 0.0) * exp(self.logits))


class RelaxedBernoulli(Family):
    """A number in (0, 1) that nears a Bernoulli as `temperature` falls, and has a gradient."""

    temperature: Tensor

    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "RelaxedBernoulli",
    ) -> None:
        self._setup_odds(locals(), temperature=temperature)
        self.distribution = Logistic(self.logits / self.temperature, 1 / self.temperature)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return sigmoid(self.distribution.sample(n, seed))

    def _log_prob(self, x: Tensor) -> Tensor:
        return self.distribution.log_prob(log(x) - log1p(-x)) - log(x) - log1p(-x)

    def _log_cdf(self, x: Tensor) -> Tensor:
        return self.distribution.log_cdf(log(x) - log1p(-x))
