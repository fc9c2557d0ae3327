"""Invertible functions, with the logarithms of their Jacobians' determinants."""

from __future__ import annotations

import functools
from typing import Any

from headrace._src.contrib.distributions.functions import softplus_inverse
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import filling, reductions
from headrace._src.ops.unary import exp, log, log1p, sigmoid, softplus


class Bijector:
    """A subclass defines `_forward`, `_inverse` and either of the `_log_det_jacobian` methods."""

    def __init__(
        self,
        graph_parents: Any = None,
        is_constant_jacobian: bool = False,
        validate_args: bool = False,
        dtype: Any = None,
        forward_min_event_ndims: int | None = None,
        inverse_min_event_ndims: int | None = None,
        name: str | None = None,
    ) -> None:
        self.is_constant_jacobian, self.validate_args = is_constant_jacobian, validate_args
        self.dtype, self.name = dtype, name or type(self).__name__.lower()
        given = [x for x in (forward_min_event_ndims, inverse_min_event_ndims) if x is not None]
        self.forward_min_event_ndims = given[0] if given else 0
        self.inverse_min_event_ndims = given[-1] if given else 0

    def _forward(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _forward.")

    def _inverse(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _inverse.")

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        if type(self)._inverse_log_det_jacobian is Bijector._inverse_log_det_jacobian:
            raise NotImplementedError(f"{type(self).__name__} does not define its Jacobian.")
        return -self._inverse_log_det_jacobian(self._forward(x))

    def _inverse_log_det_jacobian(self, x: Tensor) -> Tensor:
        return -self._forward_log_det_jacobian(self._inverse(x))

    def forward(self, x: Any, name: str = "forward") -> Tensor:
        return self._forward(convert(x, hint=self.dtype))

    def inverse(self, y: Any, name: str = "inverse") -> Tensor:
        return self._inverse(convert(y, hint=self.dtype))

    def forward_log_det_jacobian(self, x: Any, event_ndims: int, name: Any = None) -> Tensor:
        x = convert(x, hint=self.dtype)
        return _over_event(
            self._forward_log_det_jacobian(x), x, event_ndims, self.forward_min_event_ndims
        )

    def inverse_log_det_jacobian(self, y: Any, event_ndims: int, name: Any = None) -> Tensor:
        y = convert(y, hint=self.dtype)
        return _over_event(
            self._inverse_log_det_jacobian(y), y, event_ndims, self.inverse_min_event_ndims
        )


def _over_event(logs: Tensor, x: Tensor, event_axes: int, own_axes: int) -> Tensor:
    """The sum over those of the event's axes that the bijector does not itself span."""
    if event_axes < own_axes:
        raise ValueError(f"event_ndims must be at least {own_axes}, but is {event_axes}.")
    logs = convert(logs, x.dtype)
    if event_axes == own_axes:
        return logs
    whole = logs + filling.zeros_like(x[..., *[0] * own_axes])
    return reductions.reduce_sum(whole, list(range(own_axes - event_axes, 0)))


class _Fixed(Bijector):
    def __init__(self, validate_args: bool = False, name: str | None = None) -> None:
        super().__init__(validate_args=validate_args, name=name)


class Identity(Bijector):
    """y = x."""

    def __init__(self, validate_args: bool = False, name: str | None = None) -> None:
        super().__init__(is_constant_jacobian=True, validate_args=validate_args, name=name)

    def _forward(self, x: Tensor) -> Tensor:
        return x

    def _inverse(self, x: Tensor) -> Tensor:
        return x

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return filling.zeros([], x.dtype)


class Exp(_Fixed):
    """y = exp(x)."""

    def _forward(self, x: Tensor) -> Tensor:
        return exp(x)

    def _inverse(self, x: Tensor) -> Tensor:
        return log(x)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x


class Sigmoid(_Fixed):
    """y = 1 / (1 + exp(-x))."""

    def _forward(self, x: Tensor) -> Tensor:
        return sigmoid(x)

    def _inverse(self, x: Tensor) -> Tensor:
        return log(x) - log1p(-x)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return -softplus(-x) - softplus(x)


class Softplus(Bijector):
    """y = c log(1 + exp(x / c)), where c is `hinge_softness`."""

    def __init__(
        self, hinge_softness: Any = None, validate_args: bool = False, name: str = "softplus"
    ) -> None:
        super().__init__(validate_args=validate_args, name=name)
        self.hinge_softness = 1.0 if hinge_softness is None else hinge_softness

    def _forward(self, x: Tensor) -> Tensor:
        return self.hinge_softness * softplus(x / self.hinge_softness)

    def _inverse(self, x: Tensor) -> Tensor:
        return self.hinge_softness * softplus_inverse(x / self.hinge_softness)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return -softplus(-x / self.hinge_softness)


class AffineScalar(Bijector):
    """y = scale x + shift."""

    def __init__(
        self,
        shift: Any = None,
        scale: Any = None,
        validate_args: bool = False,
        name: str = "affine_scalar",
    ) -> None:
        super().__init__(is_constant_jacobian=True, validate_args=validate_args, name=name)
        self.shift, self.scale = 0.0 if shift is None else shift, 1.0 if scale is None else scale

    def _forward(self, x: Tensor) -> Tensor:
        return x * self.scale + self.shift

    def _inverse(self, x: Tensor) -> Tensor:
        return (x - self.shift) / self.scale

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return log(abs(convert(self.scale, x.dtype)))


class Invert(Bijector):
    """Another bijector, backwards."""

    def __init__(self, bijector: Any, validate_args: bool = False, name: str | None = None) -> None:
        axes = bijector.inverse_min_event_ndims, bijector.forward_min_event_ndims
        super().__init__(
            None, bijector.is_constant_jacobian, validate_args, bijector.dtype, *axes, name
        )
        self.bijector = bijector

    def _forward(self, x: Tensor) -> Tensor:
        return self.bijector.inverse(x)

    def _inverse(self, x: Tensor) -> Tensor:
        return self.bijector.forward(x)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self.bijector.inverse_log_det_jacobian(x, self.forward_min_event_ndims)


class Chain(Bijector):
    """Several bijectors, of which the last is applied first."""

    def __init__(
        self, bijectors: Any = None, validate_args: bool = False, name: str | None = None
    ) -> None:
        self.bijectors = list(bijectors or ())
        axes = max((each.forward_min_event_ndims for each in self.bijectors), default=0)
        is_constant = all(each.is_constant_jacobian for each in self.bijectors)
        super().__init__(None, is_constant, validate_args, forward_min_event_ndims=axes, name=name)

    def _forward(self, x: Tensor) -> Tensor:
        return functools.reduce(lambda x, each: each.forward(x), self.bijectors[::-1], x)

    def _inverse(self, x: Tensor) -> Tensor:
        return functools.reduce(lambda x, each: each.inverse(x), self.bijectors, x)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        logs = filling.zeros([], x.dtype)
        for each in reversed(self.bijectors):
            logs += each.forward_log_det_jacobian(x, self.forward_min_event_ndims)
            x = each.forward(x)
        return logs
