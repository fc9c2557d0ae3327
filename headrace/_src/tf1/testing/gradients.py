"""Checking gradients against finite differences. A complex number counts as two real ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.autodiff.gradients import gradients_v1
from headrace._src.autodiff.tape import GradientTape
from headrace._src.core import dtypes
from headrace._src.graph import defaults
from headrace._src.graph.building import convert, is_tensor
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import filling, sources

Function = Callable[[np.ndarray], Any]
Jacobians = tuple[np.ndarray, np.ndarray]


def _reals(array: np.ndarray) -> np.ndarray:
    """A flat view."""
    return array.reshape(-1).view(array.real.dtype)


def _jacobians(x: np.ndarray, forward: Function, backward: Function, delta: float) -> Jacobians:
    """By the gradient and by differences, each with a row for each element of `x`."""
    y = np.array(forward(x), order="C")
    size = (_reals(x).size, _reals(y).size)
    theoretical, numerical = np.zeros(size, x.real.dtype), np.zeros(size, x.real.dtype)
    for column in range(size[1]):
        weights = np.zeros_like(y)
        _reals(weights)[column] = 1
        gradient = np.array(backward(weights), order="C")
        if gradient.shape != x.shape:
            raise ValueError(f"The gradient has shape {gradient.shape}, but x has {x.shape}.")
        theoretical[:, column] = _reals(gradient)
    for row in range(size[0]):
        above, below = x.copy(), x.copy()
        _reals(above)[row] += delta
        _reals(below)[row] -= delta
        numerical[row] = _reals(np.array(forward(above) - forward(below))) / (2 * delta)
    return theoretical, numerical


def _in_session(
    x: Tensor, value: np.ndarray, y: Tensor, delta: float, feeds: dict[Any, Any]
) -> Jacobians:
    with y.graph.as_default():
        weights = sources.placeholder(y.dtype, y.shape)
        (gradient,) = gradients_v1(y, x, weights)
        gradient = filling.zeros_like(x) if gradient is None else convert(gradient)
    return _jacobians(
        value,
        lambda at: y.eval({**feeds, x: at}),
        lambda given: gradient.eval({**feeds, x: value, weights: given}),
        delta,
    )


def _start(x: Tensor, shape: Any, value: Any) -> np.ndarray:
    if not (x.dtype.is_floating or x.dtype.is_complex):
        raise ValueError(f"Cannot differentiate by {x.name!r}, which is {x.dtype.name}.")
    dims = [int(size) for size in shape]
    if value is None:
        value = np.random.random_sample(dims)
        value = value + 1j * np.random.random_sample(dims) if x.dtype.is_complex else value
    if list(np.shape(value)) != dims:
        raise ValueError(f"x_init_value has shape {np.shape(value)}, but x_shape is {dims}.")
    return np.array(value, x.dtype.numpy, order="C")


def compute_gradient_v1(
    x: Any,
    x_shape: Any,
    y: Any,
    y_shape: Any,
    x_init_value: Any = None,
    delta: float = 1e-3,
    init_targets: Any = None,
    extra_feed_dict: Any = None,
) -> Any:
    """Both Jacobians of `y`, from the default session. For a list `x`, a list of such pairs."""
    for target in init_targets or ():
        target.run()
    y = convert(y)
    y.shape.assert_is_compatible_with(y_shape)
    feeds = extra_feed_dict or {}
    if not isinstance(x, list):
        return _in_session(x, _start(x, x_shape, x_init_value), y, delta, feeds)
    starts = map(_start, x, x_shape, x_init_value or [None] * len(x))
    return [_in_session(*each, y, delta, feeds) for each in zip(x, starts, strict=True)]


def compute_gradient_error(
    x: Any,
    x_shape: Any,
    y: Any,
    y_shape: Any,
    x_init_value: Any = None,
    delta: float = 1e-3,
    init_targets: Any = None,
    extra_feed_dict: Any = None,
) -> Any:
    """The largest difference between the two Jacobians."""
    found = compute_gradient_v1(
        x, x_shape, y, y_shape, x_init_value, delta, init_targets, extra_feed_dict
    )
    return max_error(*zip(*(found if isinstance(x, list) else [found]), strict=True))


def max_error(grad1: Any, grad2: Any) -> Any:
    """The largest difference between two lists of Jacobians."""
    return np.max([np.abs(a - b).max(initial=0) for a, b in zip(grad1, grad2, strict=True)])


def compute_gradient(f: Callable[..., Any], x: Any, delta: float | None = None) -> tuple[Any, ...]:
    """The Jacobians of `f(*x)` by the gradient, and by differences: each has a row per result."""
    if not isinstance(x, (list, tuple)):
        raise ValueError(f"x must be a list or a tuple of f's arguments, but is {x!r}.")
    tensors = [convert(value) for value in x]
    check = _eagerly if defaults.executing_eagerly() else _in_graph
    pairs = [check(f, tensors, at, delta or 1 / 1024) for at in range(len(x))]
    return tuple(tuple(pair[kind].T for pair in pairs) for kind in (0, 1))


def _in_graph(f: Callable[..., Any], tensors: list[Tensor], at: int, delta: float) -> Jacobians:
    x = sources.identity(tensors[at])
    return _in_session(x, np.array(x.eval()), f(*tensors[:at], x, *tensors[at + 1 :]), delta, {})


def _eagerly(f: Callable[..., Any], tensors: list[Tensor], at: int, delta: float) -> Jacobians:
    def call(value: Any) -> Tensor:
        return convert(f(*tensors[:at], value if is_tensor(value) else convert(value), *rest))

    x, rest = sources.identity(tensors[at]), tensors[at + 1 :]
    if x.dtype not in dtypes.FLOATS and not x.dtype.is_complex:
        raise ValueError(f"Cannot differentiate by argument {at}, which is {x.dtype.name}.")
    with GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = call(x)
    return _jacobians(
        np.array(x, order="C"),
        lambda value: np.asarray(call(value)),
        lambda weights: convert(tape.gradient(y, x, convert(weights), "zero")),
        delta,
    )
