"""Distributions of vectors: Gaussians, and one-hot choices with their relaxations."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.library.linear_operators import (
    LinearOperator,
    LinearOperatorDiag,
    LinearOperatorLowerTriangular,
)
from headrace._src.ops import diagonals, filling, random, reductions, shaping, softmax
from headrace._src.ops.binary import multiply_no_nan
from headrace._src.ops.gamma import lgamma
from headrace._src.ops.linalg import triangular
from headrace._src.ops.logic import equal
from headrace._src.ops.unary import exp, log, softplus, square
from headrace._src.tf1.distributions.base import RegisterKL
from headrace._src.tf1.distributions.categories import Choice, choice_kl
from headrace._src.tf1.distributions.counts import spread
from headrace._src.tf1.distributions.family import Family, open_uniform, total
from headrace._src.tf1.distributions.scalars import HALF_LOG_TWO_PI


class _MultivariateNormal(Family):
    """`loc + scale @ z`, for a standard normal `z`."""

    _EVENTS_ARE_VECTORS = True
    _VECTORS = ("loc", "scale_diagonal")
    loc: Tensor
    scale_diagonal: Tensor

    def _setup_scale(self, arguments: dict[str, Any], scale: LinearOperator) -> None:
        loc, diagonal = arguments["loc"], scale.diag_part()
        self._setup(
            arguments,
            scale_diagonal=diagonal,
            loc=filling.zeros_like(diagonal) if loc is None else loc,
        )
        self.scale = scale

    def _log_normalizer(self) -> Tensor:
        return total(log(abs(self.scale_diagonal)) + HALF_LOG_TWO_PI)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return (
            self.scale.matvec(random.normal(self._sizes(n), dtype=self.dtype, seed=seed)) + self.loc
        )

    def _log_prob(self, x: Tensor) -> Tensor:
        return -0.5 * total(square(self.scale.solvevec(x - self.loc))) - self._log_normalizer()

    def _entropy(self) -> Tensor:
        return total(self._whole(0.5)) + self._log_normalizer()

    def _mean(self) -> Tensor:
        return self._whole(self.loc)

    def _mode(self) -> Tensor:
        return self._whole(self.loc)

    def _covariance(self) -> Tensor:
        return (
            self.scale.matmul(self.scale.to_dense(), adjoint_arg=True) + self._whole(0.0)[..., None]
        )

    def _variance(self) -> Tensor:
        return self._whole(total(square(self.scale.to_dense())))


@RegisterKL(_MultivariateNormal, _MultivariateNormal)
def _gaussian_kl(a: Any, b: Any, name: str | None = None) -> Tensor:
    if isinstance(a, MultivariateNormalDiag) and isinstance(b, MultivariateNormalDiag):
        ratio = total(square(a.scale_diagonal / b.scale_diagonal))
    else:
        ratio = total(total(square(b.scale.solve(a.scale.to_dense()))))
    return 0.5 * ratio - b.log_prob(a.loc) - a.entropy()


def _ones_like_loc(loc: Any) -> Tensor:
    if loc is None:
        raise ValueError("The event's size must come from loc or from the scale.")
    return filling.ones(shaping.shape(loc)[-1:], convert(loc).dtype)


def _like(value: Any, loc: Any) -> Tensor:
    return convert(value, hint=getattr(loc, "dtype", dtypes.float32))


class MultivariateNormalDiag(_MultivariateNormal):
    """Independent Gaussians, whose deviations are `scale_diag + scale_identity_multiplier`."""

    def __init__(
        self,
        loc: Any = None,
        scale_diag: Any = None,
        scale_identity_multiplier: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalDiag",
    ) -> None:
        arguments = dict(locals())
        diagonal = _ones_like_loc(loc) if scale_diag is None else _like(scale_diag, loc)
        if scale_identity_multiplier is not None:
            multiplier = convert(scale_identity_multiplier, diagonal.dtype)[..., None]
            diagonal = diagonal * multiplier if scale_diag is None else diagonal + multiplier
        self._setup_scale(arguments, LinearOperatorDiag(diagonal))

    def _variance(self) -> Tensor:
        return self._whole(square(self.scale_diagonal))


class MultivariateNormalDiagWithSoftplusScale(MultivariateNormalDiag):
    """The same, with the softplus of `scale_diag`."""

    def __init__(
        self,
        loc: Any,
        scale_diag: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalDiagWithSoftplusScale",
    ) -> None:
        self._setup_scale(dict(locals()), LinearOperatorDiag(softplus(scale_diag)))


class MultivariateNormalTriL(_MultivariateNormal):
    """A Gaussian that is given by the Cholesky factor of its covariance."""

    def __init__(
        self,
        loc: Any = None,
        scale_tril: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalTriL",
    ) -> None:
        self._setup_scale(dict(locals()), LinearOperatorLowerTriangular(_matrix(scale_tril, loc)))


class MultivariateNormalFullCovariance(MultivariateNormalTriL):
    """A Gaussian that is given by its covariance."""

    def __init__(
        self,
        loc: Any = None,
        covariance_matrix: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalFullCovariance",
    ) -> None:
        arguments, factor = dict(locals()), triangular.cholesky(_matrix(covariance_matrix, loc))
        self._setup_scale(arguments, LinearOperatorLowerTriangular(factor))


def _matrix(given: Any, loc: Any) -> Tensor:
    return diagonals.diag(_ones_like_loc(loc)) if given is None else _like(given, loc)


class OneHotCategorical(Choice):
    """A category, as a one-hot vector."""

    _EVENTS_ARE_VECTORS = True

    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = dtypes.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "OneHotCategorical",
    ) -> None:
        self._setup_odds(locals())

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return filling.one_hot(self._indices(n, seed), self.event_size, dtype=self.dtype)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._sound(self._real(x), lambda x: equal(total(x), 1), "A sample must be one-hot.")
        return total(multiply_no_nan(softmax.log_softmax(self.logits), x))

    def _mode(self) -> Tensor:
        return filling.one_hot(
            reductions.argmax(self.logits, -1), self.event_size, dtype=self.dtype
        )

    def _mean(self) -> Tensor:
        return self.probs

    def _variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def _covariance(self) -> Tensor:
        return spread(self.probs)


RegisterKL(OneHotCategorical, OneHotCategorical)(choice_kl)


class ExpRelaxedOneHotCategorical(Family):
    """The logarithm of a RelaxedOneHotCategorical, which does not underflow."""

    _EVENTS_ARE_VECTORS = True
    _VECTORS = ("logits", "probs")
    temperature: Tensor

    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "ExpRelaxedOneHotCategorical",
    ) -> None:
        self._setup_odds(locals(), temperature=temperature)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        gumbel = -log(-log(open_uniform(self._sizes(n), self.dtype, seed)))
        return softmax.log_softmax((gumbel + self.logits) / self.temperature[..., None])

    def _log_prob(self, x: Tensor) -> Tensor:
        count = self._real(shaping.shape(self.logits)[-1])
        logs = softmax.log_softmax(self.logits - x * self.temperature[..., None])
        return lgamma(count) + (count - 1) * log(self.temperature) + total(logs)


class RelaxedOneHotCategorical(ExpRelaxedOneHotCategorical):
    """The Gumbel-softmax: probabilities that near a one-hot vector as `temperature` falls."""

    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "RelaxedOneHotCategorical",
    ) -> None:
        self._setup_odds(locals(), temperature=temperature)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return exp(super()._sample_n(n, seed))

    def _log_prob(self, x: Tensor) -> Tensor:
        return super()._log_prob(log(x)) - total(log(x))
