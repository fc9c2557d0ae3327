"""`tf.contrib.factorization.KMeans`: the ops of Lloyd's algorithm, whole or in mini-batches."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.frontend import control_flow, variable_functions
from headrace._src.frontend.variables import VariableV1
from headrace._src.graph.building import convert
from headrace._src.graph.scopes import control_dependencies
from headrace._src.graph.tensor import Tensor
from headrace._src.library.normalization import l2_normalize
from headrace._src.ops import (
    binary,
    casts,
    filling,
    gathering,
    grouping,
    joining,
    matmul,
    random,
    reductions,
    segments,
    shaping,
    slicing,
    unary,
)

SQUARED_EUCLIDEAN_DISTANCE, COSINE_DISTANCE = "squared_euclidean", "cosine"
RANDOM_INIT, KMEANS_PLUS_PLUS_INIT = "random", "kmeans_plus_plus"


def _squared_distances(points: Tensor, centres: Tensor) -> Tensor:
    lengths = [reductions.reduce_sum(unary.square(x), 1) for x in (points, centres)]
    return lengths[0][:, None] - 2 * matmul.matmul(points, centres, transpose_b=True) + lengths[1]


class KMeans:
    """`inputs` is a matrix with a row for each point, or a list of such."""

    def __init__(
        self,
        inputs: Any,
        num_clusters: Any,
        initial_clusters: Any = RANDOM_INIT,
        distance_metric: str = SQUARED_EUCLIDEAN_DISTANCE,
        use_mini_batch: bool = False,
        mini_batch_steps_per_iteration: int = 1,
        random_seed: int = 0,
        kmeans_plus_plus_num_retries: int = 2,
        kmc2_chain_length: int = 200,
    ) -> None:
        if distance_metric not in (SQUARED_EUCLIDEAN_DISTANCE, COSINE_DISTANCE):
            raise ValueError(f"There is no distance_metric {distance_metric!r}.")
        if isinstance(initial_clusters, str) and initial_clusters not in (
            RANDOM_INIT,
            KMEANS_PLUS_PLUS_INIT,
        ):
            raise NotImplementedError(f"initial_clusters={initial_clusters!r} is not supported.")
        if mini_batch_steps_per_iteration != 1:
            raise NotImplementedError("mini_batch_steps_per_iteration must be 1.")
        self._is_cosine = distance_metric == COSINE_DISTANCE
        self._inputs = [convert(x) for x in (inputs if isinstance(inputs, list) else [inputs])]
        self._count, self._start, self._seed = num_clusters, initial_clusters, random_seed
        self._in_mini_batches = use_mini_batch
        self._tries = 1 + max(kmeans_plus_plus_num_retries, 0)

    def _placed(self, points: Any) -> Tensor:
        return l2_normalize(points, 1) if self._is_cosine else convert(points)

    def training_graph(self) -> tuple[Any, ...]:
        """For each input, all its distances, its nearest centres and their distances. Then whether
        the centres have been chosen, the op that chooses them, and the op that improves them.
        """
        inputs = [self._placed(x) for x in self._inputs]
        points = joining.concat(inputs, 0)
        empty = filling.zeros([self._count, points.shape[1] or 0], points.dtype)
        centres = VariableV1(empty, name="clusters", validate_shape=False)
        is_ready = VariableV1(False, False, name="initialized")
        scale = 0.5 if self._is_cosine else 1.0
        distances = tuple(scale * _squared_distances(x, self._placed(centres)) for x in inputs)
        nearest = tuple(reductions.argmin(x, 1) for x in distances)
        scores = tuple(reductions.reduce_min(x, 1) for x in distances)
        chosen = variable_functions.assign(centres, self._first_centres(points), False)
        with control_dependencies([chosen]):
            start = is_ready.assign(True)
        step = self._improvement(centres, points, joining.concat(nearest, 0))
        return distances, nearest, scores, is_ready, start, step

    def _first_centres(self, points: Tensor) -> Tensor:
        if callable(self._start):
            return self._placed(self._start(points, self._count))
        if not isinstance(self._start, str):
            return self._placed(convert(self._start, points.dtype))
        order = random.shuffle(filling.range(shaping.shape(points)[0]), self._seed)
        if self._start == RANDOM_INIT:
            return gathering.gather(points, slicing.slice(order, [0], [self._count]))

        def add_far_point(centres: Tensor) -> list[Tensor]:
            gaps = binary.maximum(
                reductions.reduce_min(_squared_distances(points, centres), 1), 0.0
            )
            drawn = random.categorical(unary.log(gaps + 1e-30)[None], self._tries, seed=self._seed)
            tried = gathering.gather(points, drawn[0])
            left = reductions.reduce_sum(binary.minimum(_squared_distances(tried, points), gaps), 1)
            return [joining.concat([centres, tried[reductions.argmin(left)][None]], 0)]

        (centres,) = control_flow.while_loop(
            lambda centres: shaping.shape(centres)[0] < self._count,
            add_far_point,
            [gathering.gather(points, order[:1])],
            [TensorShape([None, None])],
        )
        return centres

    def _improvement(self, centres: Any, points: Tensor, nearest: Tensor) -> Any:
        sums = segments.unsorted_segment_sum(points, nearest, self._count)
        counts = segments.unsorted_segment_sum(filling.ones_like(nearest), nearest, self._count)
        added = casts.cast(counts, points.dtype)[:, None]
        if not self._in_mini_batches:
            return variable_functions.assign(centres, self._placed(sums / (added + 1e-6)), False).op
        seen = VariableV1(filling.ones([self._count], dtypes.int64), False).assign_add(counts)
        moves = (sums - added * centres) / casts.cast(seen, points.dtype)[:, None]
        return grouping.group(centres.assign_add(moves))
