"""Activations, initializers and regularizers that are given by their Keras names."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._src.library import clipping, initializers
from headrace._src.ops import activations, reductions, softmax, unary

_PENALTY = 0.01

_ACTIVATIONS: dict[str, Callable[..., Any]] = {
    "linear": lambda x: x,
    "relu": activations.relu,
    "elu": activations.elu,
    "selu": activations.selu,
    "softsign": activations.softsign,
    "softplus": unary.softplus,
    "softmax": softmax.softmax,
    "sigmoid": unary.sigmoid,
    "hard_sigmoid": lambda x: clipping.clip_by_value(0.2 * x + 0.5, 0.0, 1.0),
    "tanh": unary.tanh,
    "exponential": unary.exp,
}

# Each key is a name without its case and underscores, which is all that its spellings differ in.
_INITIALIZERS: dict[str, Callable[[], Any]] = {
    **dict.fromkeys(["zero", "zeros"], initializers.Zeros),
    **dict.fromkeys(["one", "ones"], initializers.Ones),
    **dict.fromkeys(["uniform", "randomuniform"], partial(initializers.RandomUniform, -0.05, 0.05)),
    **dict.fromkeys(["normal", "randomnormal"], partial(initializers.RandomNormal, 0.0, 0.05)),
    "truncatednormal": partial(initializers.TruncatedNormal, 0.0, 0.05),
    "constant": initializers.Constant,
    "identity": initializers.Identity,
    "orthogonal": initializers.Orthogonal,
    "variancescaling": initializers.VarianceScaling,
    "glorotuniform": initializers.GlorotUniform,
    "glorotnormal": initializers.GlorotNormal,
    "heuniform": initializers.he_uniform,
    "henormal": initializers.he_normal,
    "lecununiform": initializers.lecun_uniform,
    "lecunnormal": initializers.lecun_normal,
}

_REGULARIZERS: dict[str, Callable[..., Any]] = {
    "l1": lambda x: _PENALTY * reductions.reduce_sum(unary.abs(x)),
    "l2": lambda x: _PENALTY * reductions.reduce_sum(unary.square(x)),
    "l1_l2": lambda x: _PENALTY * reductions.reduce_sum(unary.abs(x) + unary.square(x)),
}


def _found(table: dict[str, Any], kind: str, name: str) -> Any:
    if name not in table:
        raise ValueError(f"Unknown {kind} {name!r}. Pass a function, or one of {sorted(table)}.")
    return table[name]


def activation(given: Any) -> Any:
    """The activation that `given` names, or else `given` itself."""
    return _found(_ACTIVATIONS, "activation", given) if isinstance(given, str) else given


def initializer(given: Any) -> Any:
    """The initializer that `given` names, or else `given` itself."""
    if not isinstance(given, str):
        return given
    return _found(_INITIALIZERS, "initializer", given.lower().replace("_", ""))()


def regularizer(given: Any) -> Any:
    """The regularizer that `given` names, or else `given` itself."""
    return _found(_REGULARIZERS, "regularizer", given) if isinstance(given, str) else given
