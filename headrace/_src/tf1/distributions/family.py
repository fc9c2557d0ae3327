"""Distributions that are given by tensors of parameters, which broadcast to the batch's shape."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.graph.building import convert, is_tensor
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    binary,
    casts,
    filling,
    joining,
    logic,
    random,
    reductions,
    shaping,
    softmax,
    unary,
)
from headrace._src.tf1.distributions.base import (
    FULLY_REPARAMETERIZED,
    NOT_REPARAMETERIZED,
    Distribution,
    checked,
)


class Family(Distribution):
    """The parameters become attributes. Those in `_VECTORS` have a last axis of their own."""

    _VECTORS: tuple[str, ...] = ()
    _EVENTS_ARE_VECTORS = False
    _IS_DISCRETE = False
    _POSITIVE = frozenset(
        "concentration concentration0 concentration1 rate scale temperature".split()
    )
    """The parameters that `validate_args` checks, if the family has them."""
    logits: Tensor
    probs: Tensor

    def _setup(self, arguments: dict[str, Any], **parameters: Any) -> None:
        """`arguments` are the constructor's `locals()`."""
        self.validate_args = arguments["validate_args"]
        self._tensors = self._converted(parameters)
        vars(self).update(self._tensors)
        tensors = list(self._tensors.values())
        super().__init__(
            dtypes.as_dtype(arguments.get("dtype") or tensors[0].dtype),
            NOT_REPARAMETERIZED if self._IS_DISCRETE else FULLY_REPARAMETERIZED,
            arguments["validate_args"],
            arguments["allow_nan_stats"],
            arguments,
            tensors,
            arguments["name"],
        )
        self._batch_shape()  # Parameters that do not broadcast are refused now.

    def _converted(self, parameters: dict[str, Any]) -> dict[str, Tensor]:
        typed = [x for x in parameters.values() if is_tensor(x) or hasattr(x, "dtype")]
        dtype = dtypes.as_dtype(typed[0].dtype) if typed else dtypes.float32
        if not dtype.is_floating:
            raise TypeError(f"{type(self).__name__} needs floats, but got {dtype.name}.")
        tensors = {name: convert(x, dtype, name) for name, x in parameters.items()}
        for name in tensors.keys() & self._POSITIVE if self.validate_args else ():
            tensors[name] = checked(tensors[name], tensors[name] > 0, f"{name} must be positive.")
        return tensors

    def _setup_odds(self, arguments: dict[str, Any], **others: Any) -> None:
        """For a family that takes either `logits` or `probs`, and has both."""
        given = {key: arguments[key] for key in ("logits", "probs") if arguments[key] is not None}
        if len(given) != 1:
            raise ValueError("Must pass probs or logits, but not both.")
        self._setup(arguments, **given, **others)
        is_vector = "logits" in self._VECTORS
        if "logits" in given:
            self.probs = (softmax.softmax if is_vector else unary.sigmoid)(self.logits)
            return
        p = self._sound(self.probs, lambda p: (p >= 0) & (p <= 1), "probs must be in [0, 1].")
        if is_vector:
            p = self._sound(p, lambda p: abs(total(p) - 1) < 1e-4, "probs must sum to 1.")
        self.probs = p
        self.logits = unary.log(p) if is_vector else unary.log(p) - unary.log1p(-p)

    def _sound(self, x: Tensor, test: Any, message: str) -> Tensor:
        return checked(x, test(x), message) if self.validate_args else x

    def _batch_shape(self) -> TensorShape:
        each = [x.shape[:-1] if k in self._VECTORS else x.shape for k, x in self._tensors.items()]
        return functools.reduce(shaping.broadcast_static_shape, each)

    def _batch_shape_tensor(self) -> Tensor:
        sizes = {name: shaping.shape(x) for name, x in self._tensors.items()}
        each = [x[:-1] if name in self._VECTORS else x for name, x in sizes.items()]
        return functools.reduce(shaping.broadcast_dynamic_shape, each)

    @property
    def _vector(self) -> Tensor:
        return next(x for name, x in self._tensors.items() if name in self._VECTORS)

    def _event_shape(self) -> Any:
        return self._vector.shape.with_rank_at_least(1)[-1:] if self._EVENTS_ARE_VECTORS else []

    def _event_shape_tensor(self) -> Tensor:
        return shaping.shape(self._vector)[-1:]

    @property
    def _float(self) -> dtypes.DType:
        return self._graph_parents[0].dtype

    def _real(self, x: Tensor) -> Tensor:
        return casts.cast(x, self._float)

    def _sizes(self, n: Any) -> Tensor:
        """The shape of `n` samples."""
        return joining.concat([[n], self.batch_shape_tensor(), self.event_shape_tensor()], 0)

    def _whole(self, x: Any) -> Tensor:
        """`x`, for each distribution of the batch."""
        return x + filling.zeros(self._sizes(1)[1:], self._float)

    def _where_defined(self, condition: Tensor, value: Any, quantity: str) -> Tensor:
        """NaN elsewhere, or without `allow_nan_stats`, an error."""
        value = self._whole(value)
        if self.allow_nan_stats:
            return logic.where(condition, value, convert(math.nan, value.dtype))
        return checked(value, condition, f"The {quantity} is not defined for these parameters.")


def total(x: Any, keepdims: bool = False) -> Tensor:
    """The sum along the last axis."""
    return reductions.reduce_sum(x, -1, keepdims)


def other_seed(seed: int | None, salt: int = 1) -> int | None:
    """A seed for a second random op, which must not repeat the first one's stream."""
    return None if seed is None else (seed * 7919 + salt * 104729) % 2**31


def open_uniform(sizes: Tensor, dtype: dtypes.DType, seed: int | None) -> Tensor:
    """Uniform numbers that are neither 0 nor 1."""
    tiny = float(np.finfo(dtype.numpy).tiny)
    return binary.maximum(random.uniform(sizes, dtype=dtype, seed=seed), tiny)
