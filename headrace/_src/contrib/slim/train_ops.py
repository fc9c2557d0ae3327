"""A training op from a loss, and changes to the gradients on the way."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._src.contrib.layers.optimizers import Pairs, times, with_values
from headrace._src.frontend.variable_functions import trainable_variables
from headrace._src.graph.scopes import GraphKeys, add_to_collection, get_collection, name_scope_v1
from headrace._src.graph.tensor import Tensor
from headrace._src.library.clipping import clip_by_norm, global_norm
from headrace._src.library.global_step import get_or_create_global_step
from headrace._src.ops import assertions
from headrace._src.summary.v1 import histogram, scalar
from headrace._src.tf1.internals.branches import with_dependencies
from headrace._src.training.supervisor import Supervisor

DEFAULT = Supervisor.USE_DEFAULT


def is_default(value: Any) -> bool:
    return type(value) is int and value == DEFAULT


def clip_gradient_norms(gradients_to_variables: Pairs, max_norm: Any) -> Pairs:
    """Clips each gradient's own norm."""
    clip = partial(clip_by_norm, clip_norm=max_norm)
    return [(with_values(gradient, clip), target) for gradient, target in gradients_to_variables]


def clip_gradient_norms_fn(max_norm: Any) -> Callable[[Pairs], Pairs]:
    return partial(clip_gradient_norms, max_norm=max_norm)


def multiply_gradients(grads_and_vars: Pairs, gradient_multipliers: dict[Any, Any]) -> Pairs:
    """Multiplies the gradients of the variables that are keys, as objects or by name."""
    if not isinstance(gradient_multipliers, dict) or not gradient_multipliers:
        raise ValueError(
            f"gradient_multipliers must be a dict with items, but is {gradient_multipliers!r}."
        )
    pairs = []
    for gradient, target in grads_and_vars:
        factor = gradient_multipliers.get(target, gradient_multipliers.get(target.op.name))
        if factor is not None and gradient is None:
            raise ValueError(f"Variable {target.name} has a multiplier, but no gradient.")
        pairs.append((gradient if factor is None else times(gradient, factor), target))
    return pairs


def add_gradients_summaries(grads_and_vars: Pairs) -> list[Tensor]:
    """A histogram of each gradient, and its norm."""
    made = []
    for gradient, target in grads_and_vars:
        if (values := getattr(gradient, "values", gradient)) is not None:
            made.append(histogram(f"{target.op.name}/gradient", values))
            made.append(scalar(f"{target.op.name}/gradient_norm", global_norm([values])))
    return made


def create_train_op(
    total_loss: Any,
    optimizer: Any,
    global_step: Any = DEFAULT,
    update_ops: Any = None,
    variables_to_train: Any = None,
    clip_gradient_norm: float = 0,
    summarize_gradients: bool = False,
    gate_gradients: int = 1,
    aggregation_method: Any = None,
    colocate_gradients_with_ops: bool = False,
    gradient_multipliers: dict[Any, Any] | None = None,
    check_numerics: bool = True,
) -> Tensor:
    """The loss, as a tensor that takes a training step when it is run."""

    def transform(pairs: Pairs) -> Pairs:
        pairs = multiply_gradients(pairs, gradient_multipliers) if gradient_multipliers else pairs
        return clip_gradient_norms(pairs, clip_gradient_norm) if clip_gradient_norm > 0 else pairs

    given = total_loss, optimizer, global_step, update_ops, variables_to_train, transform
    options = summarize_gradients, gate_gradients, aggregation_method, colocate_gradients_with_ops
    return transformed_train_op(*given, *options, check_numerics)


def transformed_train_op(
    total_loss: Any,
    optimizer: Any,
    global_step: Any = DEFAULT,
    update_ops: Any = None,
    variables_to_train: Any = None,
    transform_grads_fn: Callable[[Pairs], Pairs] | None = None,
    summarize_gradients: bool = False,
    gate_gradients: int = 1,
    aggregation_method: Any = None,
    colocate_gradients_with_ops: bool = False,
    check_numerics: bool = True,
) -> Tensor:
    """The same, with any change to the pairs of gradients and variables."""
    global_step = get_or_create_global_step() if is_default(global_step) else global_step
    if updates := get_collection(GraphKeys.UPDATE_OPS) if update_ops is None else update_ops:
        total_loss = with_dependencies(list(updates), total_loss)
    pairs = optimizer.compute_gradients(
        total_loss,
        trainable_variables() if variables_to_train is None else variables_to_train,
        gate_gradients=gate_gradients,
        aggregation_method=aggregation_method,
        colocate_gradients_with_ops=colocate_gradients_with_ops,
    )
    if transform_grads_fn is not None:
        pairs = transform_grads_fn(pairs)
    if summarize_gradients:
        with name_scope_v1("summarize_grads"):
            add_gradients_summaries(pairs)
    step = optimizer.apply_gradients(pairs, global_step=global_step)
    with name_scope_v1("train_op"):
        if check_numerics:
            total_loss = assertions.check_numerics(total_loss, "LossTensor is inf or nan")
        add_to_collection(GraphKeys.TRAIN_OP, train_op := with_dependencies([step], total_loss))
    return train_op
