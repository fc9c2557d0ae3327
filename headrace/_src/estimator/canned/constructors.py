"""The canned Estimators' classes, made from a table of their parameters."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace as Options
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.estimator.canned import models
from headrace._src.estimator.canned.classifier_heads import BinaryClassHead, MultiClassHead
from headrace._src.estimator.canned.head import MEAN, Head
from headrace._src.estimator.canned.regressor_heads import RegressionHead
from headrace._src.estimator.estimator import Estimator

_CLASSES = "n_classes weight_column label_vocabulary"
_NUMBERS = "label_dimension weight_column"
_DEEP = "optimizer activation_fn dropout input_layer_partitioner config warm_start_from"
_WIDE = "optimizer config partitioner warm_start_from loss_reduction sparse_combiner"
_BOTH = (
    "model_dir linear_feature_columns linear_optimizer dnn_feature_columns dnn_optimizer "
    "dnn_hidden_units dnn_activation_fn dnn_dropout"
)
_REST = "input_layer_partitioner config warm_start_from loss_reduction batch_norm"
_LAST = "linear_sparse_combiner"
_PARAMETERS = {
    "BaselineClassifier": f"model_dir {_CLASSES} optimizer config loss_reduction",
    "BaselineRegressor": f"model_dir {_NUMBERS} optimizer config loss_reduction",
    "BaselineEstimator": "head model_dir optimizer config",
    "LinearClassifier": f"feature_columns model_dir {_CLASSES} {_WIDE}",
    "LinearRegressor": f"feature_columns model_dir {_NUMBERS} {_WIDE}",
    "LinearEstimator": "head feature_columns model_dir optimizer config partitioner "
    "sparse_combiner warm_start_from",
    "DNNClassifier": f"hidden_units feature_columns model_dir {_CLASSES} {_DEEP} "
    "loss_reduction batch_norm",
    "DNNRegressor": f"hidden_units feature_columns model_dir {_NUMBERS} {_DEEP} "
    "loss_reduction batch_norm",
    "DNNEstimator": f"head hidden_units feature_columns model_dir {_DEEP} batch_norm",
    "DNNLinearCombinedClassifier": f"{_BOTH} {_CLASSES} {_REST} {_LAST}",
    "DNNLinearCombinedRegressor": f"{_BOTH} {_NUMBERS} {_REST} {_LAST}",
    "DNNLinearCombinedEstimator": f"head {_BOTH} input_layer_partitioner config {_LAST} batch_norm",
}
_MODELS = {
    "Baseline": (models.baseline, "Learns the best constant prediction."),
    "Linear": (models.linear, "A linear model of its feature columns."),
    "DNNLinearCombined": (models.combined, "The sum of a linear model and a network."),
    "DNN": (models.dnn, "A network of dense layers over its feature columns."),
}
_DEFAULTS = {
    "n_classes": 2,
    "label_dimension": 1,
    "batch_norm": False,
    "linear_optimizer": "Ftrl",
    "dnn_optimizer": "Adagrad",
    **dict.fromkeys(("activation_fn", "dnn_activation_fn"), tf.nn.relu),
    **dict.fromkeys(("sparse_combiner", "linear_sparse_combiner"), "sum"),
    **dict.fromkeys(("head", "hidden_units", "feature_columns"), inspect.Parameter.empty),
}


def class_with_options(
    name: str,
    base: type,
    parameters: list[str],
    defaults: Mapping[str, Any],
    start: Callable[..., None],
) -> Any:
    """A class whose constructor calls `start(self, options)`. Defaults not given are None."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    own = [inspect.Parameter(x, kind, default=defaults.get(x)) for x in parameters]
    signature = inspect.Signature([inspect.Parameter("self", kind), *own])

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:  # noqa: N807
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        start(self, checked_options({x: bound.arguments[x] for x in parameters}))

    vars(__init__)["__signature__"] = signature
    return type(name, (base,), {"__init__": __init__, "__module__": start.__module__})


def checked_options(arguments: dict[str, Any]) -> Options:
    """The arguments, in which a combined model's network also has a plain network's names."""
    for key in [key for key in arguments if key.endswith("feature_columns")]:
        arguments[key] = list(arguments[key] or ())
    if not any(value for key, value in arguments.items() if key.endswith("feature_columns")):
        if any(key.endswith("feature_columns") for key in arguments):
            raise ValueError("The model needs at least one feature column.")
    if arguments.get("dnn_feature_columns") and not arguments["dnn_hidden_units"]:
        raise ValueError("dnn_feature_columns need dnn_hidden_units.")
    plain = {x: arguments.get(f"dnn_{x}") for x in ("hidden_units", "activation_fn", "dropout")}
    absent = ("partitioner", "input_layer_partitioner", "warm_start_from", "batch_norm")
    return Options(**dict.fromkeys(absent) | plain | arguments)


def head_for(options: Options) -> Head:
    """The head that a classifier's or a regressor's arguments describe."""
    common = {"weight_column": options.weight_column, "loss_reduction": options.loss_reduction}
    if not hasattr(options, "n_classes"):
        return RegressionHead(options.label_dimension, **common)
    kind = BinaryClassHead if options.n_classes == 2 else partial(MultiClassHead, options.n_classes)
    head = kind(label_vocabulary=options.label_vocabulary, **common)
    if not options.is_v2:
        head.area_method = "trapezoidal"
    return head


def _canned(name: str, is_v2: bool) -> Any:
    model, description = next(row for prefix, row in _MODELS.items() if name.startswith(prefix))

    def start(self: Estimator, options: Options) -> None:
        options.is_v2 = is_v2
        options.head = getattr(options, "head", None) or head_for(options)
        settings = options.model_dir, options.config, None, options.warm_start_from
        Estimator.__init__(self, partial(model, options=options), *settings)

    parameters = [x for x in _PARAMETERS[name].split() if not (is_v2 and "partitioner" in x)]
    defaults = _DEFAULTS | {
        "optimizer": "Adagrad" if model is models.dnn else "Ftrl",
        "loss_reduction": MEAN if is_v2 else tf.losses.Reduction.SUM,
    }
    kind = class_with_options(name, Estimator, parameters, defaults, start)
    kind.__doc__ = description
    return kind


# TensorFlow 1's sum their losses over a batch, and TensorFlow 2's take the mean.
globals().update({name: _canned(name, is_v2=True) for name in _PARAMETERS})
globals().update({f"{name}V1": _canned(name, is_v2=False) for name in _PARAMETERS})
