"""Dropout."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import shapes
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply, convert, is_tensor, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import arguments, filling, logic, random, shaping, stateless_random


@dispatch.overloadable("dropout")
def dropout(
    x: Any, rate: Any, noise_shape: Any = None, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Zeroes each item with probability `rate`, and scales the rest to keep the expected sum.

    Items along an axis where `noise_shape` is 1 are kept or dropped together.
    """
    return general_dropout(
        x, rate, functools.partial(random.uniform, seed=seed), noise_shape, name or "dropout"
    )


@dispatch.overloadable("dropout")
def stateless_dropout(
    x: Any,
    rate: Any,
    seed: Any,
    rng_alg: Any = None,
    noise_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    """`dropout`, as `seed` decides."""
    sampler = functools.partial(stateless_random.stateless_uniform, seed=seed, alg=rng_alg)
    return general_dropout(x, rate, sampler, noise_shape, name or "stateless_dropout")


_DROP = dataclasses.replace(logic.SELECT_V2, chooses=False)
"""What is dropped is no likelier to be NaN than the rest, so gradients need no care for that."""


def general_dropout(
    x: Any,
    rate: Any,
    uniform_sampler: Callable[..., Any],
    noise_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    """`dropout`, with draws from `uniform_sampler(shape=..., dtype=...)`."""
    with op_scope(name, "general_dropout", x, rate):
        x = convert(x, name="x")
        if not x.dtype.is_floating:
            raise ValueError(f"dropout needs a floating-point x, but it is {x.dtype.name}.")
        if is_tensor(rate):
            rate = convert(rate, x.dtype)
            shapes.with_rank(rate.spec.shape, 0, "The rate of dropout")
            # So that a rate of 1, which drops everything, has a gradient of 0 and not NaN.
            scaled = x / logic.where(rate < 1, 1 - rate, filling.ones_like(rate))
        elif np.ndim(rate) or not 0 <= rate < 1:
            raise ValueError(f"The rate of dropout must be a number in [0, 1), but is {rate}.")
        elif rate == 0:
            return x
        else:
            scaled = x * (1 / (1 - float(rate)))
        noise = uniform_sampler(shape=_noise_shape(x, noise_shape), dtype=x.dtype)
        y = apply(_DROP, noise >= rate, scaled, filling.zeros([], x.dtype))
        y.set_shape(x.spec.shape)
        return y


def _noise_shape(x: Tensor, noise_shape: Any) -> Any:
    """`noise_shape`, with x's own dimension for each None."""
    if noise_shape is None:
        return shaping.shape(x)
    if is_tensor(noise_shape):
        return noise_shape
    dims = noise_shape.as_list() if isinstance(noise_shape, TensorShape) else noise_shape
    ends = enumerate(dims, -len(dims))
    return [shaping.shape(x)[axis] if dim is None else dim for axis, dim in ends]


def dropout_v1(
    x: Any,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
    rate: Any = None,
) -> Tensor:
    """As v2's, but its second argument is the probability that an item is kept."""
    if arguments.either("rate", rate, "keep_prob", keep_prob) is None:
        raise ValueError("dropout needs a rate or a keep_prob.")
    return dropout(x, 1.0 - keep_prob if rate is None else rate, noise_shape, seed, name)
