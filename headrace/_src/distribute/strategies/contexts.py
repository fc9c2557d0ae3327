"""What a replica can do: learn which it is, and meet the others."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from headrace._src.autodiff.custom import with_gradient
from headrace._src.core import dtypes, nest
from headrace._src.distribute.strategies.options import ReduceOp
from headrace._src.distribute.strategies.replicas import Replicas
from headrace._src.distribute.strategies.turns import Turns
from headrace._src.distribute.strategies.values import mirrored, select
from headrace._src.frontend import autograph, replication
from headrace._src.frontend.replication import Mode
from headrace._src.graph.building import convert
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.ops import filling, gathering, reductions, shaping


def between_replicas(strategy: Any) -> AbstractContextManager[None]:
    return replication.entered(Mode(strategy, None, (strategy, None)))


class ReplicaContext:
    """What `get_replica_context` gives inside `strategy.run`."""

    _turns: Turns | None = None

    def __init__(self, strategy: Any, replica_id_in_sync_group: int) -> None:
        self.strategy, self._id = strategy, replica_id_in_sync_group
        self._replicas: Replicas = strategy.extended._replicas
        self._index = self._replicas.ids.index(self._id)

    def _entered(self, turns: Turns) -> AbstractContextManager[None]:
        self._turns = turns
        return replication.entered(Mode(self.strategy, self, (self.strategy, self._id)))

    @property
    def num_replicas_in_sync(self) -> int:
        return self._replicas.count

    @property
    def replica_id_in_sync_group(self) -> Any:
        """An int32 tensor inside `strategy.run`, and 0 with no strategy."""
        return self._id if self._turns is None else convert(self._id, dtypes.int32)

    @property
    def devices(self) -> tuple[str, ...]:
        return (self._replicas.devices[self._index],)

    def merge_call(
        self,
        merge_fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        """Waits for the other replicas, and then `merge_fn(strategy, ...)` is called once."""
        if replication.current.mode.replica is not (None if self._turns is None else self):
            raise RuntimeError("A ReplicaContext can be used only while its replica runs.")

        def call(given: Any) -> Any:
            with between_replicas(self.strategy):
                return autograph.converted(merge_fn)(self.strategy, *given[0], **given[1])

        given = tuple(args), dict(kwargs or {})
        if self._turns is None:
            return select(0, call(given))
        return self._turns.merge(self._index, call, given)

    def all_reduce(self, reduce_op: Any, value: Any, options: Any = None) -> Any:
        """Each tensor of a nest, combined with its peers in all the replicas."""
        reduce_op, replicas = ReduceOp(reduce_op), self._replicas.with_options(options)
        flat = nest.flatten(value)
        if replicas.count == 1 or not flat:
            return value

        def merge(_: Any, *each: Any) -> list[Any]:
            return [mirrored(x, replicas.local_count) for x in replicas.reduce(reduce_op, each)]

        def reduce(*own: Any) -> list[Any]:
            return self.merge_call(merge, own)

        def differentiable(*own: Any) -> Any:
            return reduce(*own), lambda *grads: self.all_reduce(reduce_op, _dense(grads, own))

        is_dense = not any(x is None or isinstance(x, IndexedSlices) for x in flat)
        totals = with_gradient(differentiable, flat) if is_dense else reduce(*flat)
        return nest.pack_sequence_as(value, totals)

    def all_gather(self, value: Any, axis: int, options: Any = None) -> Any:
        """Each tensor of a nest, joined along `axis` with its peers in all the replicas."""
        replicas, flat = self._replicas.with_options(options), nest.flatten(value)
        if any(isinstance(x, IndexedSlices) for x in flat):
            raise NotImplementedError("all_gather does not take IndexedSlices.")

        def differentiable(*own: Any) -> Any:
            def gradient(*grads: Any) -> list[Any]:
                totals = self.all_reduce(ReduceOp.SUM, _dense(grads, whole))
                lengths = self.all_gather([shaping.shape(x)[axis : axis + 1] for x in own], 0)
                return [self._own_part(*pair, axis) for pair in zip(totals, lengths, strict=True)]

            whole = self.merge_call(lambda _, *each: replicas.gather(each, axis), own)
            return whole, gradient

        return nest.pack_sequence_as(value, with_gradient(differentiable, flat))

    def _own_part(self, whole: Any, lengths: Any, axis: int) -> Any:
        start = reductions.reduce_sum(lengths[: self._id])
        return gathering.gather(whole, filling.range(start, start + lengths[self._id]), axis=axis)


def _dense(grads: Sequence[Any], likes: Sequence[Any]) -> list[Any]:
    pairs = zip(grads, likes, strict=True)
    return [filling.zeros_like(x) if grad is None else convert(grad) for grad, x in pairs]
