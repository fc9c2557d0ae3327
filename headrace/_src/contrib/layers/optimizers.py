"""`optimize_loss`: a whole training step from a loss and a few options."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._src.contrib.framework.model_variables import assert_or_get_global_step
from headrace._src.core import dtypes
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph.building import convert, is_tensor
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.scopes import GraphKeys, get_collection
from headrace._src.graph.tensor import Tensor
from headrace._src.library import checks, optimizers
from headrace._src.library.clipping import clip_by_global_norm, global_norm
from headrace._src.library.initializers import Constant
from headrace._src.library.optimizer import Optimizer
from headrace._src.library.shared_variables import get_variable
from headrace._src.ops import random
from headrace._src.ops.binary import maximum, minimum
from headrace._src.ops.casts import cast
from headrace._src.ops.filling import ones_like
from headrace._src.ops.logic import where
from headrace._src.ops.shaping import shape
from headrace._src.ops.unary import exp, log, sqrt, square
from headrace._src.summary.v1 import histogram, scalar
from headrace._src.tf1.internals.branches import with_dependencies
from headrace._src.tf1.internals.training import assign_moving_average
from headrace._src.tf1.layers.core import ZEROS

OPTIMIZER_CLS_NAMES: dict[str, Any] = {
    "Adagrad": optimizers.AdagradOptimizer,
    "Adam": optimizers.AdamOptimizer,
    "Ftrl": optimizers.FtrlOptimizer,
    "Momentum": partial(optimizers.MomentumOptimizer, momentum=0.9),
    "RMSProp": optimizers.RMSPropOptimizer,
    "SGD": optimizers.GradientDescentOptimizer,
}
OPTIMIZER_SUMMARIES = [
    "learning_rate",
    "loss",
    "gradients",
    "gradient_norm",
    "global_gradient_norm",
]

Pairs = list[tuple[Any, Any]]
"""Gradients, each with its variable."""


def optimize_loss(
    loss: Any,
    global_step: Any,
    learning_rate: Any,
    optimizer: Any,
    gradient_noise_scale: Any = None,
    gradient_multipliers: dict[Any, Any] | None = None,
    clip_gradients: Any = None,
    learning_rate_decay_fn: Any = None,
    update_ops: Any = None,
    variables: Any = None,
    name: Any = None,
    summaries: Any = None,
    colocate_gradients_with_ops: bool = False,
    increment_global_step: bool = True,
) -> Tensor:
    """The loss, as a tensor that takes a training step when it is run.

    `optimizer` is an optimizer, its class, its name, or a function of the learning rate.
    """
    loss = checks.assert_scalar_v1(convert(loss))
    global_step = assert_or_get_global_step(None, global_step)
    summaries = (
        ["loss", "learning_rate", "global_gradient_norm"] if summaries is None else summaries
    )
    if unknown := [kind for kind in summaries if kind not in OPTIMIZER_SUMMARIES]:
        raise ValueError(f"summaries must be among {OPTIMIZER_SUMMARIES}, but has {unknown}.")
    with variable_scope(name, "OptimizeLoss", [loss, global_step]):
        if updates := get_collection(GraphKeys.UPDATE_OPS) if update_ops is None else update_ops:
            loss = with_dependencies(list(updates), loss)
        rate = _learning_rate(learning_rate)
        if rate is not None and learning_rate_decay_fn is not None:
            if global_step is None:
                raise ValueError("learning_rate_decay_fn needs a global step.")
            rate = learning_rate_decay_fn(rate, global_step)
            if "learning_rate" in summaries:
                scalar("learning_rate", rate)
        optimizer = _optimizer(optimizer, rate)
        pairs = optimizer.compute_gradients(
            loss, variables, colocate_gradients_with_ops=colocate_gradients_with_ops
        )
        pairs = _adjusted(pairs, gradient_noise_scale, gradient_multipliers)
        _summarize_norm(pairs, summaries, "gradient_norm")
        if clip_gradients is not None:
            pairs = _clipped(pairs, clip_gradients)
        _summarize(loss, pairs, summaries)
        if clip_gradients is not None:
            _summarize_norm(pairs, summaries, "clipped_gradient_norm")
        step = optimizer.apply_gradients(
            pairs, global_step if increment_global_step else None, "train"
        )
        return with_dependencies([step], loss)


def _learning_rate(given: Any) -> Any:
    if given is None or (is_tensor(given) and given.shape.rank == 0):
        return given
    if not isinstance(given, float) or given < 0:
        raise ValueError(
            f"learning_rate must be a scalar tensor or a float of 0 or more, but is {given!r}."
        )
    return get_variable("learning_rate", [], initializer=Constant(given), trainable=False)


def _optimizer(given: Any, rate: Any) -> Optimizer:
    if isinstance(given, str) and given not in OPTIMIZER_CLS_NAMES:
        raise ValueError(f"optimizer must be one of {list(OPTIMIZER_CLS_NAMES)}, but is {given!r}.")
    if isinstance(given, (str, type)) and rate is None:
        raise ValueError(f"The optimizer {given} needs a learning_rate.")
    make = OPTIMIZER_CLS_NAMES[given] if isinstance(given, str) else given
    made = (make() if rate is None else make(rate)) if callable(make) else make
    if not isinstance(made, Optimizer):
        raise ValueError(f"optimizer must be or give an Optimizer, but got {made!r}.")
    return made


def with_values(gradient: Any, change: Callable[[Tensor], Tensor]) -> Any:
    """A gradient whose values are changed, which stays sparse or None if it was."""
    if isinstance(gradient, IndexedSlices):
        return IndexedSlices(change(gradient.values), gradient.indices, gradient.dense_shape)
    return None if gradient is None else change(gradient)


def times(gradient: Any, factor: Any) -> Any:
    return with_values(gradient, lambda values: values * cast(factor, values.dtype))


def _adjusted(pairs: Pairs, noise_scale: Any, multipliers: dict[Any, Any] | None) -> Pairs:
    adjusted, factors = [], multipliers or {}
    for gradient, target in pairs:
        if gradient is not None and noise_scale is not None:
            gradient = convert(gradient)
            gradient += random.truncated_normal(shape(gradient), dtype=gradient.dtype) * noise_scale
        if (factor := factors.get(target, factors.get(target.name))) is not None:
            gradient = times(gradient, factor)
        adjusted.append((gradient, target))
    return adjusted


def _clipped(pairs: Pairs, clip: Any) -> Pairs:
    if callable(clip):
        return clip(pairs)
    if not isinstance(clip, float):
        raise ValueError(f"clip_gradients must be a float or a function, but is {clip!r}.")
    gradients, targets = zip(*pairs, strict=True)
    return list(zip(clip_by_global_norm(gradients, clip)[0], targets, strict=True))


def _summarize_norm(pairs: Pairs, summaries: Any, name: str) -> None:
    if "global_gradient_norm" in summaries or "gradient_norm" in summaries:
        scalar(f"global_norm/{name}", global_norm([gradient for gradient, _ in pairs]))


def _summarize(loss: Tensor, pairs: Pairs, summaries: Any) -> None:
    if "loss" in summaries:
        scalar("loss", loss)
    for gradient, target in pairs:
        values, name = getattr(gradient, "values", gradient), target.name.replace(":", "_")
        if values is not None and "gradients" in summaries:
            histogram(f"gradients/{name}", values)
        if values is not None and "gradient_norm" in summaries:
            scalar(f"gradient_norm/{name}", global_norm([values]))


def adaptive_clipping_fn(
    std_factor: float = 2.0,
    decay: Any = 0.95,
    static_max_norm: Any = None,
    global_step: Any = None,
    report_summary: bool = False,
    epsilon: float = 1e-8,
    name: Any = None,
) -> Callable[[Pairs], Pairs]:
    """A `clip_gradients` that brings an unusually large norm back to its moving geometric mean."""

    def clip(pairs: Pairs) -> Pairs:
        norm = global_norm([gradient for gradient, _ in pairs])
        with variable_scope(name, "AdaptiveMaxNorm", [norm]):
            size, memory = log(norm + epsilon), decay
            if global_step is not None:
                steps = cast(global_step, dtypes.float32)
                memory = minimum(decay, steps / (steps + 1))
            mean, mean_square = (
                assign_moving_average(
                    get_variable(key, [], x.dtype, ZEROS, trainable=False), x, memory, False
                )
                for key, x in (("mean", size), ("sq_mean", square(size)))
            )
            limit = exp(mean + std_factor * sqrt(maximum(epsilon, mean_square - square(mean))))
        if report_summary:
            scalar("global_norm/adaptive_max_gradient_norm", limit)
        factor = where(norm < limit, ones_like(norm), exp(mean) / norm)
        if static_max_norm is not None:
            factor = minimum(static_max_norm / norm, factor)
        return [(times(gradient, factor), target) for gradient, target in pairs]

    return clip
