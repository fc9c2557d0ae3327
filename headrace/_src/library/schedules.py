"""Learning rates that change with the global step."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, casts, logic, random, sources, unary


def _deferred_in_eager_mode(schedule: Callable[..., Tensor]) -> Callable[..., Any]:
    """In eager mode a schedule gives a function, so that each call sees the step as it is then."""

    @functools.wraps(schedule)
    def function(*args: Any, **kwargs: Any) -> Any:
        rate = functools.partial(schedule, *args, **kwargs)
        return rate if executing_eagerly() else rate()

    return function


@contextmanager
def _schedule(
    name: str | None, default_name: str, learning_rate: Any, global_step: Any, *others: Any
) -> Iterator[tuple[Any, ...]]:
    """Opens a name scope. Yields it, then the arguments as tensors of the learning rate's dtype."""
    if global_step is None:
        raise ValueError(f"{default_name} needs a global_step.")
    with op_scope(name, default_name, learning_rate, global_step, *others) as scope:
        rate = convert(learning_rate, name="initial_learning_rate")
        yield scope, rate, *(casts.cast(x, rate.dtype) for x in (global_step, *others))


def _periods(step: Tensor, decay_steps: Tensor, staircase: bool) -> Tensor:
    return unary.floor(step / decay_steps) if staircase else step / decay_steps


def _half_cosine(fraction: Tensor) -> Tensor:
    """Falls from 1 to 0 as `fraction` goes from 0 to 1."""
    return 0.5 * (1.0 + unary.cos(math.pi * fraction))


@_deferred_in_eager_mode
def exponential_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """A rate that is multiplied by `decay_rate` every `decay_steps`."""
    arguments = (learning_rate, global_step, decay_steps, decay_rate)
    with _schedule(name, "ExponentialDecay", *arguments) as (scope, rate, step, steps, factor):
        return binary.multiply(rate, factor ** _periods(step, steps, staircase), scope)


@_deferred_in_eager_mode
def natural_exp_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """A rate that is multiplied by `exp(-decay_rate)` every `decay_steps`."""
    arguments = (learning_rate, global_step, decay_steps, decay_rate)
    with _schedule(name, "ExponentialDecay", *arguments) as (scope, rate, step, steps, speed):
        return binary.multiply(rate, unary.exp(-speed * _periods(step, steps, staircase)), scope)


@_deferred_in_eager_mode
def inverse_time_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """`learning_rate / (1 + decay_rate * global_step / decay_steps)`."""
    arguments = (learning_rate, global_step, decay_steps, decay_rate)
    with _schedule(name, "InverseTimeDecay", *arguments) as (scope, rate, step, steps, speed):
        return binary.divide(rate, 1.0 + speed * _periods(step, steps, staircase), scope)


@_deferred_in_eager_mode
def polynomial_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    end_learning_rate: Any = 0.0001,
    power: Any = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Tensor:
    """A rate that reaches its end value at `decay_steps`, or with `cycle` at each multiple."""
    arguments = (learning_rate, global_step, decay_steps, end_learning_rate, power)
    with _schedule(name, "PolynomialDecay", *arguments) as (scope, rate, step, steps, end, power):
        if cycle:
            steps *= binary.maximum(unary.ceil(step / steps), 1.0)
        remaining = 1.0 - binary.minimum(step, steps) / steps
        return binary.add((rate - end) * remaining**power, end, scope)


@_deferred_in_eager_mode
def cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Tensor:
    """A rate that falls along half a cosine wave to `alpha` times its first value."""
    arguments = (learning_rate, global_step, decay_steps, alpha)
    with _schedule(name, "CosineDecay", *arguments) as (scope, rate, step, steps, alpha):
        wave = _half_cosine(binary.minimum(step, steps) / steps)
        return binary.multiply(rate, (1.0 - alpha) * wave + alpha, scope)


@_deferred_in_eager_mode
def cosine_decay_restarts(
    learning_rate: Any,
    global_step: Any,
    first_decay_steps: Any,
    t_mul: Any = 2.0,
    m_mul: Any = 1.0,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Tensor:
    """`cosine_decay` again and again, each time `t_mul` times as long and `m_mul` times as high."""
    arguments = (learning_rate, global_step, first_decay_steps, t_mul, m_mul, alpha)
    with _schedule(name, "SGDRDecay", *arguments) as tensors:
        scope, rate, step, steps, t_mul, m_mul, alpha = tensors
        restarts, fraction = _restarts(step / steps, t_mul)
        wave = m_mul**restarts * _half_cosine(fraction)
        return binary.multiply(rate, (1.0 - alpha) * wave + alpha, scope)


def _restarts(time: Tensor, growth: Tensor) -> tuple[Tensor, Tensor]:
    """How many periods, each `growth` times the last, fit in `time`, and what part of one."""
    even = logic.equal(growth, 1.0)
    geometric = unary.log(1.0 - time * (1.0 - growth)) / unary.log(growth)
    count = unary.floor(logic.where(even, time, geometric))
    length = growth**count
    start = logic.where(even, count, (1.0 - length) / (1.0 - growth))
    return count, (time - start) / length


@_deferred_in_eager_mode
def linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Tensor:
    """A rate that follows a cosine wave whose height falls linearly."""
    arguments = (learning_rate, global_step, decay_steps, num_periods, alpha, beta)
    with _schedule(name, "LinearCosineDecay", *arguments) as tensors:
        return _linear_cosine(*tensors)


@_deferred_in_eager_mode
def noisy_linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    initial_variance: Any = 1.0,
    variance_decay: Any = 0.55,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Tensor:
    """`linear_cosine_decay` with Gaussian noise, which dies away, added to the wave's height."""
    arguments = (learning_rate, global_step, decay_steps, num_periods, alpha, beta)
    noise = (initial_variance, variance_decay)
    with _schedule(name, "NoisyLinearCosineDecay", *arguments, *noise) as tensors:
        scope, rate, step, steps, periods, alpha, beta, variance, speed = tensors
        deviation = unary.sqrt(variance / (1.0 + binary.minimum(step, steps)) ** speed)
        alpha += random.normal([], stddev=deviation, dtype=rate.dtype)
        return _linear_cosine(scope, rate, step, steps, periods, alpha, beta)


def _linear_cosine(
    scope: str,
    rate: Tensor,
    step: Tensor,
    steps: Tensor,
    periods: Tensor,
    alpha: Tensor,
    beta: Tensor,
) -> Tensor:
    done = binary.minimum(step, steps) / steps
    wave = (alpha + (1.0 - done)) * _half_cosine(2.0 * periods * done)
    return binary.multiply(rate, wave + beta, scope)


@_deferred_in_eager_mode
def piecewise_constant(
    x: Any, boundaries: Sequence[Any], values: Sequence[Any], name: str | None = None
) -> Tensor:
    """`values[i]`, for the first `i` at which `x <= boundaries[i]`, or else the last value."""
    if len(values) != len(boundaries) + 1:
        raise ValueError(
            f"{len(boundaries)} boundaries need {len(boundaries) + 1} values, not {len(values)}."
        )
    with op_scope(name, "PiecewiseConstant", x, boundaries, values) as scope:
        x = convert(x)
        limits = [convert(boundary, hint=x.dtype) for boundary in boundaries]
        choices = [convert(value) for value in values]
        if len({choice.dtype for choice in choices}) > 1:
            raise ValueError(f"The values must have one dtype, but are {list(values)}.")
        result = choices.pop()
        for limit, choice in reversed(list(zip(limits, choices, strict=True))):
            widens = limit.dtype.name == "int32" and x.dtype.name == "int64"
            if limit.dtype is not x.dtype and not widens:
                raise ValueError(f"x is {x.dtype.name}, but a boundary is {limit.dtype.name}.")
            result = logic.where(x <= casts.cast(limit, x.dtype), choice, result)
        return sources.identity(result, scope)
