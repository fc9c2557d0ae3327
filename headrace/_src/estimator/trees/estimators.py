"""BoostedTreesClassifier and BoostedTreesRegressor."""

from __future__ import annotations

import inspect
import math
from functools import partial
from types import SimpleNamespace as Options
from typing import Any

import numpy as np

import headrace.compat.v1 as tf
from headrace._src.estimator.canned.constructors import class_with_options, head_for
from headrace._src.estimator.canned.head import MEAN
from headrace._src.estimator.estimator import Estimator
from headrace._src.estimator.specs import EstimatorSpec, ModeKeys
from headrace._src.estimator.trees.growing import Forest, Sample, Settings, grown
from headrace._src.tf1.columns.base import CategoricalColumn, FeatureColumn, Features
from headrace._src.tf1.columns.embedded import EmbeddingColumn, indicator_column
from headrace._src.tf1.columns.models import dense_parts, sorted_columns
from headrace._src.tf1.columns.numeric import BucketizedColumn
from headrace._src.training.hooks import (
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)

_DEEPEST = 16
_SHARED = {
    "n_trees": 100,
    "max_depth": 6,
    "learning_rate": 0.1,
    **dict.fromkeys(("l1_regularization", "l2_regularization"), 0.0),
    **dict.fromkeys(("tree_complexity", "min_node_weight"), 0.0),
    "config": None,
    "center_bias": False,
    "pruning_mode": "none",
    "quantile_sketch_epsilon": 0.01,
    "train_in_memory": False,
}


def _inputs(features: Features, column: Any) -> Any:
    if isinstance(column, BucketizedColumn):
        return tf.cast(column.buckets(features), tf.float32)
    if isinstance(column, EmbeddingColumn):
        raise ValueError(f"Trees cannot learn the embedding {column.name!r}.")
    dense = indicator_column(column) if isinstance(column, CategoricalColumn) else column
    return dense_parts(features, [dense], None, trainable=False)[0]


def _new_forest(options: Options) -> Forest:
    nodes = options.n_trees, 2**options.max_depth - 1
    starts = Forest(
        tf.zeros(nodes, tf.int32),
        tf.fill(nodes, math.inf),
        tf.zeros([options.n_trees, 2**options.max_depth]),
        tf.constant(0.0),
        tf.constant(-1 if options.center_bias else 0),
    )
    with tf.variable_scope("boosted_trees"):
        pairs = starts._asdict().items()
        return Forest(*(tf.get_variable(name, initializer=x, trainable=False) for name, x in pairs))


def _pick(table: Any, places: Any) -> Any:
    """For each example and tree, the item of the tree's row of `table`."""
    count, width = table.shape.as_list()
    return tf.gather(tf.reshape(table, [-1]), places + np.arange(count, dtype=np.int32) * width)


def _leaves_reached(forest: Forest, inputs: Any, options: Options) -> Any:
    nodes = tf.zeros([tf.shape(inputs)[0], options.n_trees], tf.int32)
    for _ in range(options.max_depth):
        values = tf.gather(inputs, _pick(forest.features, nodes), batch_dims=1)
        nodes = 2 * nodes + 1 + tf.cast(values > _pick(forest.thresholds, nodes), tf.int32)
    return nodes - (2**options.max_depth - 1)


def _model(features: Any, labels: Any, mode: str, options: Options) -> EstimatorSpec:
    columns = sorted_columns(options.feature_columns, FeatureColumn, "A tree")
    given = Features(features)
    inputs, forest = tf.concat([_inputs(given, x) for x in columns], 1), _new_forest(options)
    leaves = _leaves_reached(forest, inputs, options)
    logits = forest.bias + tf.reduce_sum(_pick(forest.leaves, leaves), 1, keepdims=True)
    count_step = lambda loss: tf.assign_add(tf.train.get_global_step(), 1)  # noqa: E731
    spec = options.head.create_estimator_spec(
        features, mode, logits, labels, train_op_fn=count_step
    )
    if mode != ModeKeys.TRAIN:
        return spec
    (gradients,) = tf.gradients(spec.loss, logits)
    hessians = _hessians(options, labels, logits, features, gradients)
    tree = tf.clip_by_value(forest.layer_count // options.max_depth, 0, options.n_trees - 1)
    sample = Sample(inputs, gradients[:, 0], hessians[:, 0], tf.gather(leaves, tree, axis=1))
    return spec._replace(training_hooks=[_Grower(forest, sample, options)])


def _hessians(options: Options, labels: Any, logits: Any, features: Any, gradients: Any) -> Any:
    if not hasattr(options, "n_classes"):
        return tf.gradients(gradients, logits)[0]
    # The loss is written in two pieces, and their second derivatives are wrong where they meet.
    chances, weights = tf.sigmoid(logits), options.head._each(labels, logits, features)[2]
    return chances * (1 - chances) * weights / tf.cast(tf.size(logits), tf.float32)


class _Grower(SessionRunHook):
    """Collects `n_batches_per_layer` batches for each layer, and stops when the forest is whole."""

    def __init__(self, forest: Forest, sample: Sample, options: Options) -> None:
        self._forest, self._request, self._options = forest, SessionRunArgs(sample), options
        self._layer_total = options.n_trees * options.max_depth
        self._batches: list[Sample] = []

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return self._request

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        self._batches.append(run_values.results)
        if (count := len(self._batches)) < self._options.n_batches_per_layer:
            return
        sample, self._batches = Sample(*map(np.concatenate, zip(*self._batches, strict=True))), []
        sample = sample._replace(
            gradients=sample.gradients / count, hessians=sample.hessians / count
        )
        forest = run_context.session.run(self._forest)
        if forest.layer_count < self._layer_total:
            forest = grown(forest, sample, self._options.settings)
            for variable, value in zip(self._forest, forest, strict=True):
                variable.load(value, run_context.session)
        if forest.layer_count >= self._layer_total:
            run_context.request_stop()


def _settings(options: Options) -> Settings:
    if (
        not 1 <= options.max_depth <= _DEEPEST
        or min(options.n_trees, options.n_batches_per_layer) < 1
    ):
        raise ValueError(
            f"max_depth must be from 1 to {_DEEPEST}, and n_trees and n_batches_per_layer positive."
        )
    if options.pruning_mode not in ("none", "pre"):
        raise NotImplementedError(
            f"headrace's trees lack the pruning_mode {options.pruning_mode!r}."
        )
    if options.head.logits_dimension != 1:
        raise NotImplementedError("headrace's trees take two classes, or labels of one dimension.")
    return Settings(
        options.n_batches_per_layer,
        options.max_depth,
        options.learning_rate,
        options.l1_regularization,
        options.l2_regularization,
        options.tree_complexity,
        options.min_node_weight,
        needs_gain=options.pruning_mode == "pre",
        quantile_count=math.ceil(1 / options.quantile_sketch_epsilon),
    )


def _start(self: Estimator, options: Options) -> None:
    options.loss_reduction, options.is_v2 = MEAN, False
    options.head = head_for(options)
    options.settings = _settings(options)
    Estimator.__init__(self, partial(_model, options=options), options.model_dir, options.config)
    if self.config.num_worker_replicas > 1:
        raise NotImplementedError("headrace grows boosted trees on one worker.")


def _boosted(name: str, **own: Any) -> Any:
    needed = dict.fromkeys(("feature_columns", "n_batches_per_layer"), inspect.Parameter.empty)
    defaults = {**needed, "model_dir": None, **own, **_SHARED}
    return class_with_options(name, Estimator, list(defaults), defaults, _start)


BoostedTreesClassifier = _boosted(
    "BoostedTreesClassifier", n_classes=2, weight_column=None, label_vocabulary=None
)
BoostedTreesRegressor = _boosted("BoostedTreesRegressor", label_dimension=1, weight_column=None)
