"""Distributions over all the real numbers."""

from __future__ import annotations

import math
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, filling, random, unary
from headrace._src.ops.gamma import digamma, lgamma
from headrace._src.ops.logic import where
from headrace._src.ops.sampling import distributions as sampling
from headrace._src.ops.special.distributions import betainc, ndtri
from headrace._src.ops.unary import erfc, exp, log, log1p, square
from headrace._src.tf1.distributions.base import RegisterKL
from headrace._src.tf1.distributions.family import Family, open_uniform, other_seed

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


def ndtr(z: Tensor) -> Tensor:
    """The standard normal distribution function."""
    return 0.5 * erfc(-z / math.sqrt(2))


def _log_ndtr(z: Tensor) -> Tensor:
    """Its logarithm. Each formula sees only its own range, so that no gradient is NaN."""
    edge = -20.0 if z.dtype is dtypes.float64 else -10.0
    far = square(binary.minimum(z, edge))
    series = 1 - (1 - (3 - 15 / far) / far) / far
    tail = -0.5 * (far + log(far)) - HALF_LOG_TWO_PI + log(series)
    middle = log(ndtr(binary.minimum(binary.maximum(z, edge), 0.0)))
    return where(z > 0, log1p(-ndtr(-binary.maximum(z, 0.0))), where(z > edge, middle, tail))


class LocationScale(Family):
    """A standard distribution, stretched by `scale` and moved by `loc`, about which it is even."""

    loc: Tensor
    scale: Tensor

    def _z(self, x: Tensor) -> Tensor:
        return (x - self.loc) / self.scale

    def _mean(self) -> Tensor:
        return self._whole(self.loc)

    def _mode(self) -> Tensor:
        return self._whole(self.loc)

    def _survival_function(self, x: Tensor) -> Tensor:
        return self._compute("cdf", 2 * self.loc - x)

    def _log_survival_function(self, x: Tensor) -> Tensor:
        return self._compute("log_cdf", 2 * self.loc - x)


class Normal(LocationScale):
    """The Gaussian of mean `loc` and standard deviation `scale`."""

    def __init__(
        self,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Normal",
    ) -> None:
        self._setup(locals(), loc=loc, scale=scale)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return random.normal(self._sizes(n), dtype=self.dtype, seed=seed) * self.scale + self.loc

    def _log_prob(self, x: Tensor) -> Tensor:
        return -0.5 * square(self._z(x)) - (HALF_LOG_TWO_PI + log(self.scale))

    def _cdf(self, x: Tensor) -> Tensor:
        return ndtr(self._z(x))

    def _log_cdf(self, x: Tensor) -> Tensor:
        return _log_ndtr(self._z(x))

    def _quantile(self, x: Tensor) -> Tensor:
        return ndtri(x) * self.scale + self.loc

    def _entropy(self) -> Tensor:
        return self._whole(0.5 + HALF_LOG_TWO_PI + log(self.scale))

    def _stddev(self) -> Tensor:
        return self._whole(self.scale)


@RegisterKL(Normal, Normal)
def _normal_kl(a: Normal, b: Normal, name: str | None = None) -> Tensor:
    ratio = square(a.scale / b.scale)
    return 0.5 * (square(b._z(a.loc)) + ratio - 1 - log(ratio))


class Laplace(LocationScale):
    """The double exponential."""

    def __init__(
        self,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Laplace",
    ) -> None:
        self._setup(locals(), loc=loc, scale=scale)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        u = open_uniform(self._sizes(n), self.dtype, seed)
        z = where(u < 0.5, log(2 * u), -log(2 - 2 * u))
        return z * self.scale + self.loc

    def _log_prob(self, x: Tensor) -> Tensor:
        return -abs(self._z(x)) - log(2 * self.scale)

    def _log_cdf(self, x: Tensor) -> Tensor:
        z = self._z(x)
        return where(z < 0, z - math.log(2), log1p(-0.5 * exp(-abs(z))))

    def _entropy(self) -> Tensor:
        return self._whole(1 + log(2 * self.scale))

    def _stddev(self) -> Tensor:
        return self._whole(math.sqrt(2) * self.scale)


class StudentT(LocationScale):
    """Student's t with `df` degrees of freedom."""

    _POSITIVE = frozenset({"df"})
    df: Tensor

    def __init__(
        self,
        df: Any,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "StudentT",
    ) -> None:
        self._setup(locals(), df=df, loc=loc, scale=scale)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        chi2 = sampling.gamma([n], self._whole(0.5 * self.df), 0.5, self.dtype, other_seed(seed))
        z = random.normal(self._sizes(n), dtype=self.dtype, seed=seed)
        return z * unary.rsqrt(chi2 / self.df) * self.scale + self.loc

    def _log_normalizer(self) -> Tensor:
        gammas = lgamma(0.5 * self.df) - lgamma(0.5 * (self.df + 1))
        return log(abs(self.scale)) + 0.5 * log(self.df * math.pi) + gammas

    def _log_prob(self, x: Tensor) -> Tensor:
        return -0.5 * (self.df + 1) * log1p(square(self._z(x)) / self.df) - self._log_normalizer()

    def _cdf(self, x: Tensor) -> Tensor:
        z = (x - self.loc) / abs(self.scale)
        at = self.df / (square(z) + self.df)
        tail = 0.5 * betainc(0.5 * self.df + filling.zeros_like(at), 0.5, at)
        return where(z < 0, tail, 1 - tail)

    def _entropy(self) -> Tensor:
        half = 0.5 * (self.df + 1)
        return self._whole(self._log_normalizer() + half * (digamma(half) - digamma(0.5 * self.df)))

    def _mean(self) -> Tensor:
        return self._where_defined(self.df > 1, self.loc, "mean")

    def _variance(self) -> Tensor:
        finite = square(self.scale) * self.df / where(self.df > 2, self.df - 2, 1.0)
        return self._where_defined(self.df > 1, where(self.df > 2, finite, math.inf), "variance")
