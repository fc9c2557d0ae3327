"""The model functions of the canned Estimators. `options` has a constructor's arguments."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace as Options
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.estimator.canned.head import Head
from headrace._src.estimator.canned.optimizers import as_optimizer
from headrace._src.estimator.specs import EstimatorSpec, ModeKeys
from headrace._src.tf1.columns.models import input_layer, linear_model

_LARGE_SLICE = 64 << 20


def dense_layers(
    x: Any,
    units: int,
    mode: str,
    options: Options,
    variable_names: tuple[str, str] = ("kernel", "bias"),
) -> Any:
    """The hidden layers, and then the logits."""

    def dense(x: Any, size: int) -> Any:
        shape, glorot = [x.shape.as_list()[1], size], tf.glorot_uniform_initializer()
        kernel = tf.get_variable(variable_names[0], shape, initializer=glorot)
        bias = tf.get_variable(variable_names[1], [size], initializer=tf.zeros_initializer())
        return tf.nn.bias_add(tf.matmul(x, kernel), bias)

    is_training = mode == ModeKeys.TRAIN
    for number, size in enumerate(options.hidden_units):
        with tf.variable_scope(f"hiddenlayer_{number}"):
            x = dense(x, size)
            x = options.activation_fn(x) if options.activation_fn else x
            if options.dropout and is_training:
                x = tf.nn.dropout(x, rate=options.dropout)
            if options.batch_norm:
                name = f"batchnorm_{number}"
                x = tf.layers.batch_normalization(x, -1, 0.999, training=is_training, name=name)
            _summarize(x)
    with tf.variable_scope("logits"):
        return _summarize(dense(x, units))


def _summarize(x: Any) -> Any:
    tf.summary.scalar("fraction_of_zero_values", tf.nn.zero_fraction(x))
    tf.summary.histogram("activation", x)
    return x


def _partitioner(options: Options, config: Any, min_slice_size: int = 256 << 10) -> Any:
    """TensorFlow 1 partitions even with no server, and the names of slots depend on that."""
    if options.is_v2:
        return None
    return tf.min_max_variable_partitioner(max(config.num_ps_replicas, 1), 0, min_slice_size)


def _deep(features: Any, mode: str, config: Any, head: Head, options: Options, columns: Any) -> Any:
    partitioner = options.input_layer_partitioner or _partitioner(options, config, _LARGE_SLICE)
    with tf.variable_scope("input_from_feature_columns", partitioner=partitioner):
        x = input_layer(features, columns)
    return dense_layers(x, head.logits_dimension, mode, options)


def _spec(
    head: Head, inputs: tuple[Any, Any, str], logits: Any, optimizer: Any, rate: float | None
) -> EstimatorSpec:
    def step(loss: Any) -> Any:
        return as_optimizer(optimizer, rate).minimize(loss, tf.train.get_global_step())

    features, labels, mode = inputs
    return head.create_estimator_spec(features, mode, logits, labels, train_op_fn=step)


def baseline(features: Any, labels: Any, mode: str, config: Any, options: Options) -> Any:
    if not features:
        raise ValueError("A baseline model needs some feature, from which to tell the batch size.")
    head, first = options.head, tf.convert_to_tensor_or_sparse_tensor(next(iter(features.values())))
    with tf.variable_scope("baseline"):
        bias = tf.get_variable("bias", [head.logits_dimension], initializer=tf.zeros_initializer())
    logits = bias * tf.ones([tf.shape(first)[0], 1])
    return _spec(head, (features, labels, mode), logits, options.optimizer, 0.3)


def linear(features: Any, labels: Any, mode: str, config: Any, options: Options) -> Any:
    head, partitioner = options.head, _partitioner(options, config, _LARGE_SLICE)
    with tf.variable_scope("linear", partitioner=options.partitioner or partitioner):
        columns, combiner = options.feature_columns, options.sparse_combiner
        logits = linear_model(features, columns, head.logits_dimension, combiner)
        return _spec(head, (features, labels, mode), logits, options.optimizer, 0.2)


def dnn(features: Any, labels: Any, mode: str, config: Any, options: Options) -> Any:
    with tf.variable_scope("dnn", partitioner=_partitioner(options, config)):
        logits = _deep(features, mode, config, options.head, options, options.feature_columns)
        rate = None if options.is_v2 else 0.05
        return _spec(options.head, (features, labels, mode), logits, options.optimizer, rate)


def combined(features: Any, labels: Any, mode: str, config: Any, options: Options) -> Any:
    """The sum of a linear model's logits and a network's, each with an optimizer of its own."""
    head, logits, optimizers = options.head, [], {}
    if options.dnn_feature_columns:
        with tf.variable_scope("dnn", partitioner=_partitioner(options, config)):
            logits.append(_deep(features, mode, config, head, options, options.dnn_feature_columns))
        optimizers["dnn"] = options.dnn_optimizer, 0.001
    if columns := options.linear_feature_columns:
        partitioner = options.input_layer_partitioner or _partitioner(options, config, _LARGE_SLICE)
        with tf.variable_scope("linear", partitioner=partitioner):
            combiner = options.linear_sparse_combiner
            logits.append(linear_model(features, columns, head.logits_dimension, combiner))
        optimizers["linear"] = options.linear_optimizer, min(0.005, len(columns) ** -0.5)
    step = step_by_scope({scope: _later(*given) for scope, given in optimizers.items()})
    return head.create_estimator_spec(features, mode, tf.add_n(logits), labels, train_op_fn=step)


def _later(optimizer: Any, rate: float) -> Callable[[], Any]:
    return lambda: as_optimizer(optimizer, rate)


def step_by_scope(optimizers: dict[str, Callable[[], Any]], count: int = 1) -> Callable[[Any], Any]:
    """Trains the variables of each scope by its optimizer, and adds `count` to the global step."""

    def step(loss: Any) -> Any:
        # The tables of shared embeddings may be in no scope. They go to the first optimizer.
        first, groups = next(iter(optimizers)), {scope: list[Any]() for scope in optimizers}
        for variable in tf.trainable_variables():
            groups.get(variable.name.partition("/")[0], groups[first]).append(variable)
        updates = [make().minimize(loss, var_list=groups[x]) for x, make in optimizers.items()]
        with tf.control_dependencies(updates):
            return tf.assign_add(tf.train.get_global_step(), count).op

    return step
