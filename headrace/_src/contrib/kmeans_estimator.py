"""K-means clustering as an Estimator."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import headrace.compat.v1 as tf
from headrace._src.contrib import clustering
from headrace._src.estimator.estimator import Estimator
from headrace._src.estimator.specs import EstimatorSpec
from headrace._src.tf1.columns.models import input_layer
from headrace._src.training.hooks import (
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)


class _StopWhenSettled(SessionRunHook):
    def __init__(self, loss: Any, tolerance: float) -> None:
        self._request, self._tolerance = SessionRunArgs(loss), tolerance
        self._last: float | None = None

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return self._request

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        last, self._last = self._last, run_values.results
        if last and abs(run_values.results - last) / (1 + abs(last)) < self._tolerance:
            run_context.request_stop()


def _points(features: Any, columns: Any) -> Any:
    if not isinstance(features, Mapping):
        return features
    if columns:
        return input_layer(features, columns)
    return tf.concat([features[key] for key in sorted(features)], 1)


class KMeansClustering(Estimator):
    """The centres are chosen from the first batch of training, and each step moves them."""

    SQUARED_EUCLIDEAN_DISTANCE = clustering.SQUARED_EUCLIDEAN_DISTANCE
    COSINE_DISTANCE = clustering.COSINE_DISTANCE
    RANDOM_INIT = clustering.RANDOM_INIT
    KMEANS_PLUS_PLUS_INIT = clustering.KMEANS_PLUS_PLUS_INIT
    SCORE, CLUSTER_INDEX, ALL_DISTANCES = "score", "cluster_index", "all_distances"

    def __init__(
        self,
        num_clusters: int,
        model_dir: Any = None,
        initial_clusters: Any = RANDOM_INIT,
        distance_metric: str = SQUARED_EUCLIDEAN_DISTANCE,
        random_seed: int = 0,
        use_mini_batch: bool = True,
        mini_batch_steps_per_iteration: int = 1,
        kmeans_plus_plus_num_retries: int = 2,
        relative_tolerance: float | None = None,
        config: Any = None,
        feature_columns: Any = None,
    ) -> None:
        settings = num_clusters, initial_clusters, distance_metric, use_mini_batch
        more = mini_batch_steps_per_iteration, random_seed, kmeans_plus_plus_num_retries

        def model_fn(features: Any, labels: Any, mode: str) -> EstimatorSpec:
            points = tf.identity(_points(features, feature_columns))
            kmeans = clustering.KMeans(points, *settings, *more)
            distances, nearest, scores, is_ready, start, step = kmeans.training_graph()
            loss, count = tf.reduce_sum(scores[0]), tf.train.get_global_step()
            with tf.control_dependencies([step]):
                counted = tf.assign_add(count, 1)
            stops = [_StopWhenSettled(loss, relative_tolerance)] if relative_tolerance else []
            return EstimatorSpec(
                mode,
                {self.ALL_DISTANCES: distances[0], self.CLUSTER_INDEX: nearest[0]},
                loss,
                counted,
                {self.SCORE: tf.metrics.mean(loss)},
                training_hooks=[_ChooseCentres(points, is_ready, start), *stops],
            )

        super().__init__(model_fn, model_dir, config)

    def cluster_centers(self) -> np.ndarray:
        return self.get_variable_value("clusters")

    def predict_cluster_index(self, input_fn: Any) -> Iterator[int]:
        return (x[self.CLUSTER_INDEX] for x in self.predict(input_fn, [self.CLUSTER_INDEX]))

    def transform(self, input_fn: Any) -> Iterator[np.ndarray]:
        """Each point's distances from the centres."""
        return (x[self.ALL_DISTANCES] for x in self.predict(input_fn, [self.ALL_DISTANCES]))

    def score(self, input_fn: Any) -> float:
        """The sum of one batch's distances from their nearest centres."""
        return self.evaluate(input_fn, steps=1)[self.SCORE]


class _ChooseCentres(SessionRunHook):
    """The batch that they are chosen from is also the first step's, as it may be the only one."""

    def __init__(self, points: Any, is_ready: Any, start: Any) -> None:
        self._points, self._is_ready, self._start = points, is_ready, start
        self._feeds: dict[Any, Any] = {}

    def after_create_session(self, session: Any, coord: Any) -> None:
        if not session.run(self._is_ready):
            self._feeds = {self._points: session.run([self._points, self._start])[0]}

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        feeds, self._feeds = self._feeds, {}
        return SessionRunArgs(None, feeds)
