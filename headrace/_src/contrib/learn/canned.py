"""The canned Estimators of contrib.learn."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from functools import partial, partialmethod
from types import SimpleNamespace as Options
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.contrib.column_models import (
    input_from_feature_columns,
    weighted_sum_from_feature_columns,
)
from headrace._src.contrib.learn.estimator import Estimator
from headrace._src.estimator.canned import models
from headrace._src.estimator.canned.constructors import class_with_options, head_for
from headrace._src.estimator.canned.optimizers import as_optimizer
from headrace._src.estimator.extenders import clip_gradients_by_norm

_CLIP = "gradient_clip_norm enable_centered_bias"
_DEEP = f"weight_column_name optimizer activation_fn dropout {_CLIP} config feature_engineering_fn"
_TABLES = "embedding_lr_multipliers input_layer_min_slice_size"
_BOTH = (
    "weight_column_name linear_feature_columns linear_optimizer _joint_linear_weights "
    f"dnn_feature_columns dnn_optimizer dnn_hidden_units dnn_activation_fn dnn_dropout {_CLIP}"
)
_FIX = "fix_global_step_increment_bug"
_PARAMETERS = {
    "DNNClassifier": f"hidden_units feature_columns model_dir n_classes {_DEEP} {_TABLES} "
    "label_keys",
    "DNNRegressor": f"hidden_units feature_columns model_dir {_DEEP} label_dimension {_TABLES}",
    "LinearClassifier": f"feature_columns model_dir n_classes weight_column_name optimizer {_CLIP} "
    "_joint_weight config feature_engineering_fn label_keys",
    "LinearRegressor": f"feature_columns model_dir weight_column_name optimizer {_CLIP} "
    "label_dimension _joint_weights config feature_engineering_fn",
    "DNNLinearCombinedClassifier": f"model_dir n_classes {_BOTH} config feature_engineering_fn "
    f"{_TABLES} label_keys {_FIX}",
    "DNNLinearCombinedRegressor": f"model_dir {_BOTH} label_dimension config "
    f"feature_engineering_fn {_TABLES} {_FIX}",
}
_LACKING = (
    *("enable_centered_bias", "embedding_lr_multipliers"),
    *("_joint_weight", "_joint_weights", "_joint_linear_weights"),
)
_DEFAULTS = {
    "n_classes": 2,
    "label_dimension": 1,
    **dict.fromkeys(("activation_fn", "dnn_activation_fn"), tf.nn.relu),
    **dict.fromkeys(("hidden_units", "feature_columns"), inspect.Parameter.empty),
}
_RENAMED_METRICS = {
    "accuracy": ("accuracy",),
    "auc": ("auc",),
    "auc_precision_recall": ("auc_precision_recall",),
}
_RENAMED_IF_BINARY = {
    "prediction/mean": ("labels/prediction_mean",),
    "label/mean": ("labels/actual_label_mean", "accuracy/baseline_label_mean"),
    "accuracy": ("accuracy", "accuracy/threshold_0.500000_mean"),
    "precision": ("precision/positive_threshold_0.500000_mean",),
    "recall": ("recall/positive_threshold_0.500000_mean",),
}


def _model(features: Any, labels: Any, mode: str, options: Options) -> Any:
    features = features if isinstance(features, Mapping) else {"": features}
    units, logits, optimizers = options.head.logits_dimension, [], {}
    is_combined = not hasattr(options, "feature_columns")
    if options.dnn_feature_columns:
        with tf.variable_scope("dnn"):
            x = input_from_feature_columns(features, options.dnn_feature_columns)
            logits.append(models.dense_layers(x, units, mode, options, ("weights", "biases")))
        optimizers["dnn"] = options.dnn_optimizer or "Adagrad", 0.001 if is_combined else 0.05
    if columns := options.linear_feature_columns:
        logits.append(
            weighted_sum_from_feature_columns(features, columns, units, scope="linear")[0]
        )
        rate = min(0.005 if is_combined else 0.2, len(columns) ** -0.5)
        optimizers["linear"] = options.linear_optimizer or "Ftrl", rate
    makers: Any = {key: partial(_optimizer, options, *given) for key, given in optimizers.items()}
    step = models.step_by_scope(makers, 1 if getattr(options, _FIX, True) else len(makers))
    spec = options.head.create_estimator_spec(
        features, mode, tf.add_n(logits), labels, train_op_fn=step
    )
    renamed = _RENAMED_METRICS | (_RENAMED_IF_BINARY if "auc" in spec.eval_metric_ops else {})
    metrics = {new: x for key, x in spec.eval_metric_ops.items() for new in renamed.get(key, ())}
    return spec._replace(
        predictions=_predictions(spec.predictions, options), eval_metric_ops=metrics
    )


def _optimizer(options: Options, given: Any, rate: float) -> Any:
    optimizer, norm = as_optimizer(given, rate), options.gradient_clip_norm
    return optimizer if norm is None else clip_gradients_by_norm(optimizer, norm)


def _predictions(new: dict[str, Any], options: Options) -> dict[str, Any]:
    if "predictions" in new:
        scores = new["predictions"]
        return {"scores": scores[:, 0] if options.label_dimension == 1 else scores}
    classes = new["classes" if options.label_keys else "class_ids"][:, 0]
    kept: dict[str, Any] = {
        key: new[key] for key in ("logits", "logistic", "probabilities") if key in new
    }
    return {"classes": classes, **kept}


class _Canned(Estimator):
    _usual_prediction: str

    def predict(  # type: ignore[override]
        self,
        x: Any = None,
        input_fn: Any = None,
        batch_size: int | None = None,
        outputs: Any = None,
        as_iterable: bool = True,
    ) -> Any:
        """The classes or the scores, or else a dict of the predictions called `outputs`."""
        if outputs:
            return super().predict(x, input_fn, batch_size, outputs, as_iterable)
        return self._predict_only(self._usual_prediction, x, input_fn, batch_size, as_iterable)

    def _predict_only(
        self,
        key: str,
        x: Any = None,
        input_fn: Any = None,
        batch_size: int | None = None,
        as_iterable: bool = True,
    ) -> Any:
        found = super().predict(x, input_fn, batch_size, [key], as_iterable)
        return (prediction[key] for prediction in found) if as_iterable else found[key]


class _Classifier(_Canned):
    _usual_prediction = "classes"
    predict_classes = partialmethod(_Canned._predict_only, "classes")
    predict_proba = partialmethod(_Canned._predict_only, "probabilities")


class _Regressor(_Canned):
    _usual_prediction = "scores"
    predict_scores = partialmethod(_Canned._predict_only, "scores")


def _start(self: Estimator, options: Options) -> None:
    given = vars(options)
    if lacking := [name for name in _LACKING if given.get(name)]:
        raise NotImplementedError(f"headrace's {type(self).__name__} does not have {lacking[0]}.")
    if "feature_columns" in given:
        part = "linear" if options.hidden_units is None else "dnn"
        given |= dict.fromkeys(("linear_feature_columns", "dnn_feature_columns"))
        given |= {f"{part}_{name}": given[name] for name in ("feature_columns", "optimizer")}
    given |= {
        "weight_column": options.weight_column_name,
        "label_vocabulary": given.get("label_keys"),
        "loss_reduction": tf.losses.Reduction.MEAN,
        "is_v2": False,
    }
    options.head = head_for(options)
    settings = options.model_dir, options.config, None, options.feature_engineering_fn
    Estimator.__init__(self, partial(_model, options=options), *settings)


def _canned(name: str) -> Any:
    base = _Classifier if name.endswith("Classifier") else _Regressor
    return class_with_options(name, base, _PARAMETERS[name].split(), _DEFAULTS, _start)


globals().update({name: _canned(name) for name in _PARAMETERS})
