"""Distributions that are made of others."""

from __future__ import annotations

from typing import Any

from headrace._src.contrib.distributions.bijectors import Identity
from headrace._src.contrib.distributions.vectors import OneHotCategorical
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, filling, joining, reductions, shaping, softmax
from headrace._src.ops.static_values import get_static_value
from headrace._src.ops.unary import square
from headrace._src.tf1.distributions.base import (
    NOT_REPARAMETERIZED,
    Distribution,
    RegisterKL,
    kl_divergence,
)
from headrace._src.tf1.distributions.categories import Categorical
from headrace._src.tf1.distributions.family import other_seed


def _summed(x: Tensor, axes: int) -> Tensor:
    return reductions.reduce_sum(x, list(range(-axes, 0))) if axes else x


def _rank(shape: TensorShape, what: str) -> int:
    if shape.rank is None:
        raise ValueError(f"The rank of {what} must be known.")
    return shape.rank


class _Compound(Distribution):
    """It has the dtype, and by default the shapes, of one of its parts."""

    def _setup(self, arguments: dict[str, Any], part: Distribution, kind: Any = None) -> None:
        self._part = part
        flags = arguments["validate_args"], arguments.get("allow_nan_stats", part.allow_nan_stats)
        kind = kind or part.reparameterization_type
        super().__init__(
            part.dtype, kind, *flags, arguments, part._graph_parents, arguments["name"]
        )

    def _batch_shape(self) -> TensorShape:
        return self._part.batch_shape

    def _event_shape(self) -> TensorShape:
        return self._part.event_shape

    def _batch_shape_tensor(self) -> Tensor:
        return self._part.batch_shape_tensor()

    def _event_shape_tensor(self) -> Tensor:
        return self._part.event_shape_tensor()


class Independent(_Compound):
    """A distribution whose last batch axes count as part of the event: by default, all but one."""

    def __init__(
        self,
        distribution: Distribution,
        reinterpreted_batch_ndims: Any = None,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        self._setup(dict(locals()), distribution)
        self.distribution = distribution
        rank, given = _rank(distribution.batch_shape, "the batch"), reinterpreted_batch_ndims
        self.reinterpreted_batch_ndims = (
            max(rank - 1, 0) if given is None else int(get_static_value(given))
        )
        self._kept = rank - self.reinterpreted_batch_ndims
        if self._kept < 0:
            raise ValueError(f"Cannot reinterpret {given} axes of a batch that has {rank}.")

    def _batch_shape(self) -> TensorShape:
        return self._part.batch_shape[: self._kept]

    def _event_shape(self) -> TensorShape:
        return self._part.batch_shape[self._kept :] + self._part.event_shape

    def _batch_shape_tensor(self) -> Tensor:
        return self._part.batch_shape_tensor()[: self._kept]

    def _event_shape_tensor(self) -> Tensor:
        return joining.concat(
            [self._part.batch_shape_tensor()[self._kept :], self._part.event_shape_tensor()], 0
        )

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return self._part.sample(n, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        return _summed(self._part.log_prob(x), self.reinterpreted_batch_ndims)

    def _entropy(self) -> Tensor:
        return _summed(self._part.entropy(), self.reinterpreted_batch_ndims)

    def _mean(self) -> Tensor:
        return self._part.mean()

    def _mode(self) -> Tensor:
        return self._part.mode()

    def _variance(self) -> Tensor:
        return self._part.variance()


@RegisterKL(Independent, Independent)
def _independent_kl(a: Independent, b: Independent, name: str | None = None) -> Tensor:
    a.event_shape.assert_is_compatible_with(b.event_shape)
    return _summed(kl_divergence(a.distribution, b.distribution), a.reinterpreted_batch_ndims)


class _Mixed(_Compound):
    """A subclass gives `_each`, whose results have the components on the axis before the event."""

    _chooser: Categorical

    def _each(self, method: str, *arguments: Any, event_axes: int) -> Tensor:
        raise NotImplementedError

    @property
    def _event_axes(self) -> int:
        return _rank(self.event_shape, "the event")

    def _weighted(self, weights: Tensor, values: Tensor) -> Tensor:
        axes = self._event_axes
        return reductions.reduce_sum(
            casts.cast(weights, values.dtype)[..., *[None] * axes] * values, -1 - axes
        )

    def _mixed_logs(self, method: str, x: Tensor) -> Tensor:
        logs = self._each(method, x, event_axes=0) + softmax.log_softmax(self._chooser.logits)
        return reductions.reduce_logsumexp(logs, -1)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        draws = self._each("sample", n, seed, event_axes=self._event_axes)
        logits = (
            self._chooser.logits
            + filling.zeros(self.batch_shape_tensor(), self._chooser.logits.dtype)[..., None]
        )
        return self._weighted(OneHotCategorical(logits).sample(n, other_seed(seed, -1)), draws)

    def _log_prob(self, x: Tensor) -> Tensor:
        return self._mixed_logs("log_prob", x)

    def _log_cdf(self, x: Tensor) -> Tensor:
        return self._mixed_logs("log_cdf", x)

    def _mean(self) -> Tensor:
        return self._weighted(self._chooser.probs, self._each("mean", event_axes=self._event_axes))

    def _variance(self) -> Tensor:
        means, variances = (
            self._each(x, event_axes=self._event_axes) for x in ("mean", "variance")
        )
        offsets = means - shaping.expand_dims(self._mean(), -1 - self._event_axes)
        return self._weighted(self._chooser.probs, variances + square(offsets))

    def _covariance(self) -> Tensor:
        offsets = self._each("mean", event_axes=1) - self._mean()[..., None, :]
        each = self._each("covariance", event_axes=2) + offsets[..., None] * offsets[..., None, :]
        return reductions.reduce_sum(self._chooser.probs[..., None, None] * each, -3)


class Mixture(_Mixed):
    """One of a list of distributions, which `cat` chooses."""

    def __init__(
        self,
        cat: Categorical,
        components: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        use_static_graph: bool = False,
        name: str = "Mixture",
    ) -> None:
        if not cat.logits.shape[-1:].is_compatible_with([len(components)]):
            raise ValueError(
                f"There are {len(components)} components, but logits of shape {cat.logits.shape}."
            )
        self._setup(dict(locals()), components[0], NOT_REPARAMETERIZED)
        self.cat = self._chooser = cat
        self.components, self.num_components = list(components), len(components)

    def _each(self, method: str, *arguments: Any, event_axes: int) -> Tensor:
        def given(at: int) -> Any:
            return (arguments[0], other_seed(arguments[1], at)) if method == "sample" else arguments

        results = [getattr(part, method)(*given(at)) for at, part in enumerate(self.components)]
        return joining.stack(results, -1 - event_axes)


class MixtureSameFamily(_Mixed):
    """One of the distributions along the last batch axis of `components_distribution`."""

    def __init__(
        self,
        mixture_distribution: Any,
        components_distribution: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MixtureSameFamily",
    ) -> None:
        self._setup(dict(locals()), components_distribution, NOT_REPARAMETERIZED)
        self.mixture_distribution = self._chooser = mixture_distribution
        self.components_distribution = components_distribution

    def _batch_shape(self) -> TensorShape:
        return self._part.batch_shape[:-1]

    def _batch_shape_tensor(self) -> Tensor:
        return self._part.batch_shape_tensor()[:-1]

    def _each(self, method: str, *arguments: Any, event_axes: int) -> Tensor:
        if method.startswith("log_"):
            arguments = (shaping.expand_dims(arguments[0], -1 - self._event_axes),)
        return getattr(self._part, method)(*arguments)


class TransformedDistribution(_Compound):
    """The distribution of `bijector.forward(x)`, for `x` from `distribution`."""

    def __init__(
        self,
        distribution: Distribution,
        bijector: Any = None,
        batch_shape: Any = None,
        event_shape: Any = None,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        if batch_shape is not None or event_shape is not None:
            raise NotImplementedError(
                "TransformedDistribution takes no batch_shape or event_shape here. Give the "
                "distribution's parameters that shape, and use Independent."
            )
        self._setup(dict(locals()), distribution)
        self.distribution, self.bijector = distribution, bijector or Identity()

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return self.bijector.forward(self._part.sample(n, seed))

    def _log_prob(self, x: Tensor) -> Tensor:
        stretch = self.bijector.inverse_log_det_jacobian(x, _rank(self.event_shape, "the event"))
        return self._part.log_prob(self.bijector.inverse(x)) + stretch

    def _cdf(self, x: Tensor) -> Tensor:
        return self._part.cdf(self.bijector.inverse(x))

    def _log_cdf(self, x: Tensor) -> Tensor:
        return self._part.log_cdf(self.bijector.inverse(x))

    def _quantile(self, x: Tensor) -> Tensor:
        return self.bijector.forward(self._part.quantile(x))
