"""Penalties on the size of weights."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.scopes import GraphKeys, add_to_collection, get_collection
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import unary
from headrace._src.ops.binary import add_n, multiply
from headrace._src.ops.reductions import reduce_sum
from headrace._src.ops.scoring import l2_loss
from headrace._src.ops.sources import constant

Regularizer = Callable[[Any], Tensor | None]


def _regularizer(default_name: str, norm: Any, scale: Any, scope: str | None) -> Regularizer:
    if isinstance(scale, numbers.Integral):
        raise ValueError(f"scale must be a float, but is the integer {scale}.")
    if isinstance(scale, numbers.Real):
        if scale < 0:
            raise ValueError(f"scale cannot be negative, but is {scale}.")
        if scale == 0:
            return lambda weights: None

    def penalty(weights: Any) -> Tensor:
        with op_scope(scope, default_name, weights) as name:
            weights = convert(weights)
            return multiply(convert(scale, weights.dtype, "scale"), norm(weights), name=name)

    return penalty


def l1_regularizer(scale: Any, scope: str | None = None) -> Regularizer:
    """`scale` times the sum of the weights' magnitudes."""
    return _regularizer("l1_regularizer", lambda x: reduce_sum(unary.abs(x)), scale, scope)


def l2_regularizer(scale: Any, scope: str | None = None) -> Regularizer:
    """`scale` times half the sum of the weights' squares."""
    return _regularizer("l2_regularizer", l2_loss, scale, scope)


def l1_l2_regularizer(
    scale_l1: Any = 1.0, scale_l2: Any = 1.0, scope: str | None = None
) -> Regularizer:
    """The sum of the two penalties."""
    both = [l1_regularizer(scale_l1), l2_regularizer(scale_l2)]
    return sum_regularizer(both, scope or "l1_l2_regularizer")


def sum_regularizer(regularizer_list: Any, scope: str | None = None) -> Any:
    """The sum of several penalties, or None if there is none."""
    regularizers = [each for each in regularizer_list if each is not None]

    def penalty(weights: Any) -> Tensor | None:
        with op_scope(scope, "sum_regularizer", weights) as name:
            terms = [term for each in regularizers if (term := each(weights)) is not None]
            return add_n(terms, name) if terms else None

    return penalty if regularizers else None


def apply_regularization(regularizer: Regularizer, weights_list: Any = None) -> Tensor:
    """The total penalty, by default on WEIGHTS, which joins the regularization losses."""
    if not (weights_list := weights_list or get_collection(GraphKeys.WEIGHTS)):
        raise ValueError("There are no weights to regularize.")
    with op_scope(None, "get_regularization_penalty", weights_list) as name:
        terms = [constant(0.0) if x is None else x for x in map(regularizer, weights_list)]
        if any(term.ndim != 0 for term in terms):
            raise ValueError("A regularizer must give a scalar.")
        add_to_collection(GraphKeys.REGULARIZATION_LOSSES, total := add_n(terms, name))
        return total
