"""The forms in which a canned Estimator takes its optimizer."""

from __future__ import annotations

from typing import Any

from headrace._src.library import optimizers
from headrace._src.library.optimizer import Optimizer

_BY_NAME: dict[str, Any] = {
    "Adagrad": optimizers.AdagradOptimizer,
    "Adam": optimizers.AdamOptimizer,
    "Ftrl": optimizers.FtrlOptimizer,
    "RMSProp": optimizers.RMSPropOptimizer,
    "SGD": optimizers.GradientDescentOptimizer,
}
# For each of Keras's optimizers, ours, and what we call its settings.
_FOR_KERAS: dict[str, tuple[Any, dict[str, str]]] = {
    "Adagrad": (optimizers.AdagradOptimizer, {"initial_accumulator_value": ""}),
    "Adam": (optimizers.AdamOptimizer, {"beta_1": "beta1", "beta_2": "beta2", "epsilon": ""}),
    "SGD": (optimizers.MomentumOptimizer, {"momentum": "", "nesterov": "use_nesterov"}),
    "Ftrl": (
        optimizers.FtrlOptimizer,
        dict.fromkeys(
            (
                *("learning_rate_power", "initial_accumulator_value", "beta"),
                *("l1_regularization_strength", "l2_regularization_strength"),
                "l2_shrinkage_regularization_strength",
            ),
            "",
        ),
    ),
}


def as_optimizer(given: Any, learning_rate: float | None = None) -> Optimizer:
    """From a name, an optimizer, or a function that makes one. A name gets `learning_rate`."""
    if isinstance(given, str):
        if given not in _BY_NAME:
            raise ValueError(f"The optimizer {given!r} is not one of {list(_BY_NAME)}.")
        return _BY_NAME[given](learning_rate or (0.01 if given == "SGD" else 0.001))
    optimizer = given() if callable(given) else given
    if isinstance(optimizer, Optimizer):
        return optimizer
    if hasattr(optimizer, "get_config"):
        return _like_keras(optimizer)
    raise ValueError(f"optimizer must be a name, an optimizer or a function, not {given!r}.")


def _like_keras(optimizer: Any) -> Optimizer:
    """Keras 3's optimizers keep eager variables, and so cannot serve a graph themselves."""
    kind, settings = type(optimizer), optimizer.get_config()
    ours, names = _FOR_KERAS.get(kind.__name__, (None, {}))
    rate, usual = settings.pop("learning_rate"), kind().get_config() if ours else {}
    others = {key for key in settings.keys() - {"name", *names} if settings[key] != usual.get(key)}
    if ours is None or others or not isinstance(rate, float):
        raise NotImplementedError(
            f"An Estimator takes Keras's {', '.join(_FOR_KERAS)} with a constant learning rate and "
            "their classic settings. For this one, use an optimizer of tf.compat.v1.train."
        )
    return ours(rate, **{own or key: settings[key] for key, own in names.items()})
