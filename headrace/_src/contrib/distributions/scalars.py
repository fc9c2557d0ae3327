"""More distributions of one real number."""

from __future__ import annotations

import math
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, filling, random, unary
from headrace._src.ops.gamma import digamma, lgamma
from headrace._src.ops.logic import where
from headrace._src.ops.sampling import distributions as sampling
from headrace._src.ops.special.distributions import igammac, ndtri
from headrace._src.ops.unary import erf, log, log1p, softplus, square
from headrace._src.tf1.distributions.bounded import Gamma
from headrace._src.tf1.distributions.family import Family, open_uniform
from headrace._src.tf1.distributions.scalars import HALF_LOG_TWO_PI, LocationScale, Normal


class Logistic(LocationScale):
    """The distribution whose distribution function is the sigmoid."""

    def __init__(
        self,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Logistic",
    ) -> None:
        self._setup(locals(), loc=loc, scale=scale)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        u = open_uniform(self._sizes(n), self.dtype, seed)
        return (log(u) - log1p(-u)) * self.scale + self.loc

    def _log_prob(self, x: Tensor) -> Tensor:
        z = self._z(x)
        return -z - 2 * softplus(-z) - log(self.scale)

    def _log_cdf(self, x: Tensor) -> Tensor:
        return -softplus(-self._z(x))

    def _entropy(self) -> Tensor:
        return self._whole(2 + log(self.scale))

    def _stddev(self) -> Tensor:
        return self._whole(self.scale * math.pi / math.sqrt(3))


class Cauchy(LocationScale):
    """Student's t with one degree of freedom."""

    def __init__(
        self,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Cauchy",
    ) -> None:
        self._setup(locals(), loc=loc, scale=scale)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return self._quantile(open_uniform(self._sizes(n), self.dtype, seed))

    def _log_prob(self, x: Tensor) -> Tensor:
        return -log1p(square(self._z(x))) - log(math.pi * self.scale)

    def _cdf(self, x: Tensor) -> Tensor:
        return 0.5 + unary.atan(self._z(x)) / math.pi

    def _quantile(self, x: Tensor) -> Tensor:
        return unary.tan(math.pi * (x - 0.5)) * self.scale + self.loc

    def _entropy(self) -> Tensor:
        return self._whole(log(4 * math.pi * self.scale))

    def _mean(self) -> Tensor:
        return self._where_defined(convert(False), self.loc, "mean")

    def _stddev(self) -> Tensor:
        return self._where_defined(convert(False), self.scale, "standard deviation")


class NormalWithSoftplusScale(Normal):
    """A Normal whose scale is the softplus of the one that is given."""

    def __init__(
        self,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "NormalWithSoftplusScale",
    ) -> None:
        self._setup(locals(), loc=loc, scale=softplus(scale))


class HalfNormal(Family):
    """The magnitude of a Normal about zero."""

    scale: Tensor

    def __init__(
        self,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "HalfNormal",
    ) -> None:
        self._setup(locals(), scale=scale)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return abs(random.normal(self._sizes(n), dtype=self.dtype, seed=seed)) * self.scale

    def _log_prob(self, x: Tensor) -> Tensor:
        logs = -0.5 * square(x / self.scale) - HALF_LOG_TWO_PI - log(0.5 * self.scale)
        return where(x < 0, -math.inf, logs)

    def _cdf(self, x: Tensor) -> Tensor:
        return erf(binary.maximum(x, 0.0) / self.scale / math.sqrt(2))

    def _quantile(self, x: Tensor) -> Tensor:
        return ndtri(0.5 + 0.5 * x) * self.scale

    def _entropy(self) -> Tensor:
        return 0.5 + HALF_LOG_TWO_PI + log(0.5 * self.scale)

    def _mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    def _mode(self) -> Tensor:
        return filling.zeros_like(self.scale)

    def _variance(self) -> Tensor:
        return square(self.scale) * (1 - 2 / math.pi)


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal numbers."""

    def __init__(
        self,
        df: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Chi2",
    ) -> None:
        self._setup(locals(), concentration=0.5 * convert(df, hint=dtypes.float32), rate=0.5)
        self.df = 2 * self.concentration


class InverseGamma(Family):
    """The reciprocal of a Gamma."""

    concentration: Tensor
    rate: Tensor

    def __init__(
        self,
        concentration: Any,
        rate: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "InverseGamma",
    ) -> None:
        self._setup(locals(), concentration=concentration, rate=rate)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return 1 / sampling.gamma([n], self.concentration, self.rate, self.dtype, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        a, x = self.concentration, self._sound(x, lambda x: x > 0, "A sample must be positive.")
        return a * log(self.rate) - lgamma(a) - (a + 1) * log(x) - self.rate / x

    def _cdf(self, x: Tensor) -> Tensor:
        return igammac(self.concentration, self.rate / x)

    def _entropy(self) -> Tensor:
        a = self.concentration
        return a + log(self.rate) + lgamma(a) - (1 + a) * digamma(a)

    def _mean(self) -> Tensor:
        return self._where_defined(
            self.concentration > 1, self.rate / (self.concentration - 1), "mean"
        )

    def _variance(self) -> Tensor:
        a = self.concentration
        return self._where_defined(a > 2, square(self.rate / (a - 1)) / (a - 2), "variance")

    def _mode(self) -> Tensor:
        return self.rate / (1 + self.concentration)
