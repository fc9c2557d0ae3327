"""What all distributions share: the public methods, their fallbacks, and the table of KLs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, NoReturn

from headrace._src.core import dtypes
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.graph.building import convert, graph_of, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import assertions, casts, joining, logic, reductions, shaping, sources, unary


class ReparameterizationType(NamedTuple):
    """Whether gradients flow from a distribution's samples to its parameters."""

    rep_type: str


FULLY_REPARAMETERIZED = ReparameterizationType("FULLY_REPARAMETERIZED")
NOT_REPARAMETERIZED = ReparameterizationType("NOT_REPARAMETERIZED")

_FALLBACKS: dict[str, tuple[str, Callable[[Tensor], Tensor]]] = {
    "log_prob": ("prob", unary.log),
    "prob": ("log_prob", unary.exp),
    "log_cdf": ("cdf", unary.log),
    "cdf": ("log_cdf", unary.exp),
    "log_survival_function": ("cdf", lambda p: unary.log1p(-p)),
    "survival_function": ("cdf", lambda p: 1.0 - p),
    "variance": ("stddev", unary.square),
    "stddev": ("variance", unary.sqrt),
}
"""For a quantity that a subclass does not define, another and how to get from that to it."""


def _of_value(quantity: str) -> Callable[..., Tensor]:
    def method(self: Distribution, value: Any, name: str = quantity) -> Tensor:
        with self._name_scope(name, [value]):
            return self._compute(quantity, convert(value, name="value", hint=self.dtype))

    method.__name__ = quantity
    return method


def _statistic(quantity: str) -> Callable[..., Tensor]:
    def method(self: Distribution, name: str = quantity) -> Tensor:
        with self._name_scope(name):
            return self._compute(quantity)

    method.__name__ = quantity
    return method


class Distribution:
    """A batch of distributions. Subclasses define `_sample_n`, `_log_prob`, `_mean` and so on.

    A sample's shape is the shape that was asked for, then `batch_shape`, then `event_shape`.
    """

    def __init__(
        self,
        dtype: Any,
        reparameterization_type: ReparameterizationType,
        validate_args: bool,
        allow_nan_stats: bool,
        parameters: dict[str, Any] | None = None,
        graph_parents: Any = None,
        name: str | None = None,
    ) -> None:
        self.dtype = dtype
        self.reparameterization_type = reparameterization_type
        self.validate_args = validate_args
        self.allow_nan_stats = allow_nan_stats
        own = (parameters or {}).items()
        self.parameters = {key: x for key, x in own if key != "self" and not key.startswith("__")}
        self._graph_parents = list(graph_parents or ())
        with op_scope(name, type(self).__name__, self._graph_parents) as scope:
            self.name = scope or f"{name or type(self).__name__}/"

    def _name_scope(self, name: str, values: Any = ()) -> AbstractContextManager[str]:
        graph = graph_of(self._graph_parents, values)
        scope = graph.get_name_scope()
        with graph.name_scope(self.name if not scope.startswith(self.name) else f"{scope}/"):
            return op_scope(f"{graph.unique_name(name)}/", name, self._graph_parents, values)

    def _compute(self, quantity: str, *value: Tensor) -> Tensor:
        if own := getattr(self, f"_{quantity}", None):
            return own(*value)
        other, adapt = _FALLBACKS.get(quantity, ("", unary.exp))
        if hasattr(self, f"_{other}") or (other == "cdf" and hasattr(self, "_log_cdf")):
            return adapt(self._compute(other, *value))
        self._lacks(quantity)

    def _lacks(self, quantity: str) -> NoReturn:
        raise NotImplementedError(f"{quantity} is not implemented for {type(self).__name__}.")

    log_prob, prob = _of_value("log_prob"), _of_value("prob")
    log_cdf, cdf, quantile = _of_value("log_cdf"), _of_value("cdf"), _of_value("quantile")
    log_survival_function = _of_value("log_survival_function")
    survival_function = _of_value("survival_function")
    mean, mode, entropy = _statistic("mean"), _statistic("mode"), _statistic("entropy")
    variance, stddev = _statistic("variance"), _statistic("stddev")
    covariance = _statistic("covariance")

    def _batch_shape(self) -> Any:
        return None

    def _event_shape(self) -> Any:
        return None

    @property
    def batch_shape(self) -> TensorShape:
        return TensorShape(self._batch_shape())

    @property
    def event_shape(self) -> TensorShape:
        return TensorShape(self._event_shape())

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Tensor:
        return self._shape_tensor(self.batch_shape, "batch_shape_tensor", name)

    def event_shape_tensor(self, name: str = "event_shape_tensor") -> Tensor:
        return self._shape_tensor(self.event_shape, "event_shape_tensor", name)

    def _shape_tensor(self, static: TensorShape, quantity: str, name: str) -> Tensor:
        with self._name_scope(name):
            if static.is_fully_defined():
                return convert(static.as_list(), dtypes.int32)
            return self._compute(quantity)

    def is_scalar_batch(self, name: str = "is_scalar_batch") -> Tensor:
        return logic.equal(shaping.size(self.batch_shape_tensor()), 0, name)

    def is_scalar_event(self, name: str = "is_scalar_event") -> Tensor:
        return logic.equal(shaping.size(self.event_shape_tensor()), 0, name)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        self._lacks("sample")

    def sample(self, sample_shape: Any = (), seed: int | None = None, name: str = "sample") -> Any:
        """Independent draws from each distribution of the batch."""
        with self._name_scope(name, [sample_shape]):
            sizes = shaping.reshape(convert(sample_shape, hint=dtypes.int32), [-1])
            sizes = casts.cast(sizes, dtypes.int32)
            known = sizes.spec.constant
            count = reductions.reduce_prod(sizes) if known is None else int(math.prod(known))
            flat = self._sample_n(count, seed)
            draws = shaping.reshape(flat, joining.concat([sizes, shaping.shape(flat)[1:]], 0))
            draws.set_shape(
                TensorShape(sizes.spec.as_shape()) + self.batch_shape + self.event_shape
            )
            return draws

    def kl_divergence(self, other: Distribution, name: str = "kl_divergence") -> Tensor:
        return kl_divergence(self, other, self.allow_nan_stats, name)

    def cross_entropy(self, other: Distribution, name: str = "cross_entropy") -> Tensor:
        return self.entropy() + self.kl_divergence(other, name)

    def copy(self, **override_parameters_kwargs: Any) -> Distribution:
        """One with the same arguments, but for these."""
        return type(self)(**{**self.parameters, **override_parameters_kwargs})

    def _description(self) -> str:
        shapes = f"batch_shape={self.batch_shape} event_shape={self.event_shape}"
        return f"{type(self).__name__} {self.name!r} {shapes} dtype={self.dtype.name}"

    def __repr__(self) -> str:
        return f"<tf.distributions.{self._description()}>"


def checked(value: Tensor, condition: Tensor, message: str) -> Tensor:
    """`value`, once every element of `condition` has been found true."""
    check = assertions.require(reductions.reduce_all(condition), [message])
    with graph_of(value).control_dependencies([] if check is None else [check]):
        return sources.identity(value)


_divergences: dict[tuple[type, type], Callable[..., Tensor]] = {}


class RegisterKL:
    """Decorates `(a, b, name=None)`, the KL divergence between two classes of distribution."""

    def __init__(self, dist_cls_a: type, dist_cls_b: type) -> None:
        self._key = dist_cls_a, dist_cls_b

    def __call__(self, kl_fn: Callable[..., Tensor]) -> Callable[..., Tensor]:
        if not callable(kl_fn):
            raise TypeError(f"kl_fn must be callable, but is {kl_fn!r}.")
        if self._key in _divergences:
            raise ValueError(f"The KL divergence of {self._key} is already registered.")
        _divergences[self._key] = kl_fn
        return kl_fn


def kl_divergence(
    distribution_a: Any, distribution_b: Any, allow_nan_stats: bool = True, name: str | None = None
) -> Tensor:
    """KL(a || b), by the formula that is registered for the nearest of their classes."""
    kinds = type(distribution_a), type(distribution_b)
    pairs = itertools.product(*(enumerate(kind.__mro__) for kind in kinds))
    found = [(i + j, i, (a, b)) for (i, a), (j, b) in pairs if (a, b) in _divergences]
    if not found:
        names = " and ".join(kind.__name__ for kind in kinds)
        raise NotImplementedError(f"No KL divergence is registered for {names}.")
    with op_scope(name, "KullbackLeibler", distribution_a._graph_parents):
        result = _divergences[min(found)[2]](distribution_a, distribution_b, name=name)
        if allow_nan_stats:
            return result
        return checked(result, ~unary.is_nan(result), "The KL divergence is NaN.")
