"""Distributions over an interval, or over the positive numbers."""

from __future__ import annotations

import math
from typing import Any

from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, filling, joining, random, unary
from headrace._src.ops.binary import xlog1py, xlogy
from headrace._src.ops.gamma import digamma, lgamma
from headrace._src.ops.logic import where
from headrace._src.ops.sampling import distributions as sampling
from headrace._src.ops.special.distributions import betainc, igamma, lbeta
from headrace._src.ops.unary import log, square
from headrace._src.tf1.distributions.base import RegisterKL
from headrace._src.tf1.distributions.counts import (
    dirichlet_entropy,
    dirichlet_kl,
    dirichlet_samples,
)
from headrace._src.tf1.distributions.family import Family, open_uniform


class Uniform(Family):
    """Even between `low` and `high`."""

    low: Tensor
    high: Tensor

    def __init__(
        self,
        low: Any = 0.0,
        high: Any = 1.0,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Uniform",
    ) -> None:
        self._setup(locals(), low=low, high=high)
        self.low = self._sound(self.low, lambda x: x < self.high, "low must be less than high.")

    def range(self, name: str = "range") -> Tensor:
        return binary.subtract(self.high, self.low, name)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return self.low + self.range() * random.uniform(self._sizes(n), dtype=self.dtype, seed=seed)

    def _prob(self, x: Tensor) -> Tensor:
        density = self._real((x >= self.low) & (x < self.high)) / self.range()
        return where(unary.is_nan(x), x, density)

    def _cdf(self, x: Tensor) -> Tensor:
        return binary.minimum(binary.maximum((x - self.low) / self.range(), 0.0), 1.0)

    def _entropy(self) -> Tensor:
        return log(self.range())

    def _mean(self) -> Tensor:
        return (self.low + self.high) / 2

    def _stddev(self) -> Tensor:
        return self.range() / math.sqrt(12)


class Gamma(Family):
    """The gamma distribution of shape `concentration` and inverse scale `rate`."""

    concentration: Tensor
    rate: Tensor

    def __init__(
        self,
        concentration: Any,
        rate: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Gamma",
    ) -> None:
        self._setup(locals(), concentration=concentration, rate=rate)

    def _positive(self, x: Tensor) -> Tensor:
        return self._sound(x, lambda x: x > 0, "A sample must be positive.")

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return sampling.gamma([n], self.concentration, self.rate, self.dtype, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        a, x = self.concentration, self._positive(x)
        return xlogy(a - 1, x) - self.rate * x + a * log(self.rate) - lgamma(a)

    def _cdf(self, x: Tensor) -> Tensor:
        return igamma(self.concentration, self.rate * self._positive(x))

    def _entropy(self) -> Tensor:
        a = self.concentration
        return a - log(self.rate) + lgamma(a) + (1 - a) * digamma(a)

    def _mean(self) -> Tensor:
        return self.concentration / self.rate

    def _variance(self) -> Tensor:
        return self.concentration / square(self.rate)

    def _mode(self) -> Tensor:
        a = self.concentration
        return self._where_defined(a > 1, (a - 1) / self.rate, "mode")


@RegisterKL(Gamma, Gamma)
def _gamma_kl(a: Gamma, b: Gamma, name: str | None = None) -> Tensor:
    p, q, ratio = a.concentration, b.concentration, b.rate / a.rate
    return (p - q) * digamma(p) + lgamma(q) - lgamma(p) - q * log(ratio) + p * (ratio - 1)


class Exponential(Gamma):
    """The time to the first event of a Poisson process."""

    def __init__(
        self,
        rate: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Exponential",
    ) -> None:
        self._setup(locals(), rate=rate, concentration=1.0)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return -log(open_uniform(self._sizes(n), self.dtype, seed)) / self.rate

    def _log_survival_function(self, x: Tensor) -> Tensor:
        return -self.rate * x


class Beta(Family):
    """The probability of a success, after `concentration1` of them and `concentration0` not."""

    concentration1: Tensor
    concentration0: Tensor

    def __init__(
        self,
        concentration1: Any = None,
        concentration0: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Beta",
    ) -> None:
        self._setup(locals(), concentration1=concentration1, concentration0=concentration0)
        self.total_concentration = self.concentration1 + self.concentration0

    def _pair(self) -> Tensor:
        return joining.stack(
            [self._whole(self.concentration1), self._whole(self.concentration0)], -1
        )

    def _inside(self, x: Tensor) -> Tensor:
        return self._sound(x, lambda x: (x > 0) & (x < 1), "A sample must be in (0, 1).")

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return dirichlet_samples(n, self._pair(), seed)[..., 0]

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._inside(x)
        kernel = xlogy(self.concentration1 - 1, x) + xlog1py(self.concentration0 - 1, -x)
        return kernel - lbeta(self._pair())

    def _cdf(self, x: Tensor) -> Tensor:
        zeros = self._whole(filling.zeros_like(x))
        return betainc(
            self.concentration1 + zeros, self.concentration0 + zeros, self._inside(x) + zeros
        )

    def _entropy(self) -> Tensor:
        return dirichlet_entropy(self._pair())

    def _mean(self) -> Tensor:
        return self.concentration1 / self.total_concentration

    def _variance(self) -> Tensor:
        return self._mean() * (1 - self._mean()) / (1 + self.total_concentration)

    def _mode(self) -> Tensor:
        exists = (self.concentration1 > 1) & (self.concentration0 > 1)
        return self._where_defined(
            exists, (self.concentration1 - 1) / (self.total_concentration - 2), "mode"
        )


@RegisterKL(Beta, Beta)
def _beta_kl(a: Beta, b: Beta, name: str | None = None) -> Tensor:
    return dirichlet_kl(a._pair(), b._pair())
