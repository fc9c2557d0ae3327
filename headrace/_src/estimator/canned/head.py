"""Heads: everything about a model that follows from its logits."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.estimator import callbacks
from headrace._src.estimator.canned.optimizers import as_optimizer
from headrace._src.estimator.specs import EstimatorSpec, ModeKeys
from headrace._src.tf1.columns.base import Features
from headrace._src.tf1.columns.numeric import NumericColumn, numeric_column

MEAN = "sum_over_batch_size"
_REDUCTIONS = {MEAN: tf.losses.Reduction.SUM_OVER_BATCH_SIZE, "sum": tf.losses.Reduction.SUM}


class Head(abc.ABC):
    """A subclass gives the loss and the predictions, and may give metrics and signatures."""

    name: str | None = None
    logits_dimension: int

    @abc.abstractmethod
    def loss(
        self,
        labels: Any,
        logits: Any,
        features: Any = None,
        mode: str | None = None,
        regularization_losses: Any = None,
    ) -> Any:
        """The scalar that training minimises."""

    @abc.abstractmethod
    def predictions(self, logits: Any, keys: Sequence[Any] | None = None) -> dict[Any, Any]:
        """Those called `keys`, or all."""

    def _metric_ops(self, labels: Any, logits: Any, features: Any) -> dict[str, Any]:
        return {}

    def _export_outputs(self, predictions: dict[Any, Any]) -> dict[str, Any] | None:
        return None

    def create_estimator_spec(
        self,
        features: Any,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Any = None,
        trainable_variables: Any = None,
        train_op_fn: Callable[[Any], Any] | None = None,
        update_ops: Any = None,
        regularization_losses: Any = None,
    ) -> EstimatorSpec:
        """What a model function returns. Training takes `optimizer`, or `train_op_fn(loss)`."""
        with tf.name_scope(self.name, "head"):
            predictions = self.predictions(logits)
            if mode == ModeKeys.PREDICT:
                outputs = self._export_outputs(predictions)
                return EstimatorSpec(mode, predictions, export_outputs=outputs)
            loss = self.loss(labels, logits, features, mode, regularization_losses)
            if mode == ModeKeys.EVAL:
                metrics = self._metric_ops(labels, logits, features)
                if regularization_losses:
                    penalty = tf.metrics.mean(tf.add_n(regularization_losses))
                    metrics[self._key("regularization_loss")] = penalty
                return EstimatorSpec(mode, predictions, loss, eval_metric_ops=metrics)
            step = _training_step(loss, optimizer, trainable_variables, train_op_fn)
            updates = (
                tf.get_collection(tf.GraphKeys.UPDATE_OPS) if update_ops is None else update_ops
            )
            return EstimatorSpec(mode, predictions, loss, tf.group(step, *updates))

    def _key(self, metric: str) -> str:
        return f"{metric}/{self.name}" if self.name else metric


def _training_step(loss: Any, optimizer: Any, variables: Any, train_op_fn: Any) -> Any:
    if (optimizer is None) == (train_op_fn is None):
        raise ValueError("To train, a head needs either optimizer or train_op_fn.")
    if train_op_fn is not None:
        return train_op_fn(loss)
    return as_optimizer(optimizer).minimize(loss, tf.train.get_global_step(), variables)


class WeightedHead(Head):
    """A head with a loss for each example, which a feature may weight."""

    def __init__(
        self,
        logits_dimension: int,
        weight_column: Any,
        loss_reduction: str,
        loss_fn: Any,
        name: str | None,
    ) -> None:
        self._reduction = _REDUCTIONS.get(loss_reduction, loss_reduction)
        if self._reduction not in set(tf.losses.Reduction.all()) - {tf.losses.Reduction.NONE}:
            raise ValueError(f"A head cannot reduce its loss by {loss_reduction!r}.")
        if loss_fn is not None:
            callbacks.check_parameters("loss_fn", loss_fn, "labels", "logits", "features")
        self.logits_dimension, self.loss_reduction = logits_dimension, loss_reduction
        self.name, self._loss_fn = name, loss_fn
        self._weight_column = as_weight_column(weight_column)

    @abc.abstractmethod
    def _labels(self, labels: Any) -> Any:
        """The labels as numbers, with a last axis."""

    @abc.abstractmethod
    def _default_losses(self, labels: Any, logits: Any) -> Any: ...

    @abc.abstractmethod
    def _predictions(self, logits: Any) -> dict[str, Any]: ...

    @abc.abstractmethod
    def _metrics(
        self, labels: Any, predictions: dict[str, Any], weights: Any
    ) -> dict[str, Any]: ...

    def predictions(self, logits: Any, keys: Sequence[Any] | None = None) -> dict[Any, Any]:
        logits = tf.cast(tf.convert_to_tensor(logits), tf.float32)
        if not logits.shape[-1:].is_compatible_with([self.logits_dimension]):
            raise ValueError(f"logits must end in {self.logits_dimension}, but are {logits.shape}.")
        every = self._predictions(logits)
        return {key: every[key] for key in keys or every}

    def loss(
        self,
        labels: Any,
        logits: Any,
        features: Any = None,
        mode: str | None = None,
        regularization_losses: Any = None,
    ) -> Any:
        _, losses, weights = self._each(labels, logits, features)
        loss = tf.losses.compute_weighted_loss(losses, weights, None, None, self._reduction)
        return tf.add_n([loss, *(regularization_losses or ())])

    def _metric_ops(self, labels: Any, logits: Any, features: Any) -> dict[str, Any]:
        labels, losses, weights = self._each(labels, logits, features)
        metrics = self._metrics(labels, self.predictions(logits), weights)
        metrics["average_loss"] = tf.metrics.mean(losses, weights)
        return {self._key(name): metric for name, metric in metrics.items()}

    def _each(self, labels: Any, logits: Any, features: Any) -> tuple[Any, Any, Any]:
        """The label, loss and weight of each example."""
        if labels is None or isinstance(labels, Mapping):
            raise ValueError(
                f"The input function must give a tensor of labels, not {labels!r:.80}."
            )
        logits = tf.cast(tf.convert_to_tensor(logits), tf.float32)
        labels = self._labels(_like(tf.convert_to_tensor_or_sparse_tensor(labels), logits))
        if self._loss_fn is None:
            losses = self._default_losses(labels, logits)
        else:
            losses = callbacks.call(self._loss_fn, labels=labels, logits=logits, features=features)
        if self._weight_column is None:
            return labels, losses, 1.0
        return labels, losses, _like(self._weight_column.numbers(Features(features)), logits)


def as_weight_column(column: Any) -> NumericColumn | None:
    if not isinstance(column, (str, NumericColumn, type(None))):
        raise TypeError(f"weight_column must be a name or a numeric column, but is {column!r}.")
    return numeric_column(column) if isinstance(column, str) else column


def _like(tensor: Any, logits: Any) -> Any:
    """`tensor` with a last axis, if it has one axis fewer than the logits."""
    if isinstance(tensor, tf.SparseTensor) or tensor.shape.rank == logits.shape.rank:
        return tensor
    if tensor.shape.rank is None or logits.shape.rank is None:
        return tf.reshape(tensor, tf.concat([tf.shape(logits)[:-1], [-1]], 0))
    if tensor.shape.rank != logits.shape.rank - 1:
        raise ValueError(f"Labels or weights of shape {tensor.shape} do not fit {logits.shape}.")
    return tensor[..., None]


def with_width(labels: Any, width: int) -> Any:
    if isinstance(labels, tf.SparseTensor):
        raise ValueError("This head needs dense labels. For sparse ones, use a MultiLabelHead.")
    if not labels.shape[-1:].is_compatible_with([width]):
        raise ValueError(
            f"Mismatched label shape: each example needs {width}, but the labels are "
            f"{labels.shape}. Check n_classes or label_dimension, and do not one-hot classes."
        )
    return tf.ensure_shape(labels, labels.shape[:-1].concatenate([width]))
