"""`batch`, `shuffle_batch` and their kin: a queue, a runner that fills it, and a dequeue."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from headrace._src.core import dtypes
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.frontend import control_flow
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.queues import fullness, queues, runners
from headrace._src.library.sparse import serialization
from headrace._src.library.sparse.tensor import SparseTensor
from headrace._src.ops import gathering, grouping, logic


class _Sparse(NamedTuple):
    """What is needed to make a batch of sparse tensors again from their strings."""

    dtype: dtypes.DType
    batch_rank: int | None


class _Batching(NamedTuple):
    batch_size: Any
    capacity: int
    enqueue_many: bool
    shapes: Any
    allow_smaller_final_batch: bool
    shared_name: str | None
    name: str | None
    dynamic_pad: bool = False
    min_after_dequeue: int | None = None
    """None unless it shuffles."""
    seed: int | None = None

    def build(self, sources: Sequence[Any], keep: Any, threads: int, default_name: str) -> Any:
        """Each source is a list or a dict of tensors, and gets `threads` threads."""
        runners.refuse_eager(f"tf.train.{default_name}")
        lists = _as_lists(sources)
        with op_scope(self.name, default_name, lists) as scope:
            sparse = self._common_sparse(lists)
            lists = [list(map(self._dense, tensors)) for tensors in lists]
            queue = self._new_queue(lists)
            enqueues = [self._enqueue(queue, tensors, keep) for tensors in lists]
            runners.add_queue_runner(runners.QueueRunner(queue, enqueues * threads))
            self._summarize(queue)
            take = queue.dequeue_up_to if self.allow_smaller_final_batch else queue.dequeue_many
            taken = take(self.batch_size, scope)
            results = list(map(_restored, taken if len(sparse) > 1 else [taken], sparse))
        if isinstance(sources[0], Mapping):
            return dict(zip(sorted(sources[0], key=str), results, strict=True))
        return results[0] if len(results) == 1 else results

    def _summarize(self, queue: queues.QueueBase) -> None:
        least = self.min_after_dequeue
        part = (
            f"of_{self.capacity}" if least is None else f"over_{least}_of_{self.capacity - least}"
        )
        fullness.summarize(queue, f"fraction_{part}_full", self.capacity, least or 0)

    def _common_sparse(self, lists: list[list[Any]]) -> list[_Sparse | None]:
        def describe(x: Any) -> _Sparse | None:
            if not isinstance(x, SparseTensor):
                return None
            rank = x.shape.rank
            return _Sparse(x.dtype, None if rank is None else rank + (not self.enqueue_many))

        first, *others = (list(map(describe, tensors)) for tensors in lists)
        for other in others:
            if [x and x.dtype for x in other] != [x and x.dtype for x in first]:
                raise ValueError(
                    "Each source must have as many tensors, with the same ones sparse."
                )
        return first

    def _dense(self, x: Any) -> Tensor:
        if not isinstance(x, SparseTensor):
            return convert(x)
        many, one = serialization.serialize_many_sparse, serialization.serialize_sparse
        return many(x) if self.enqueue_many else one(x)

    def _new_queue(self, lists: list[list[Tensor]]) -> queues.QueueBase:
        types = [x.dtype for x in lists[0]]
        if any([x.dtype for x in tensors] != types for tensors in lists):
            raise TypeError("Each source must have the same dtypes.")
        make: Callable[..., queues.QueueBase] = queues.FIFOQueue
        if self.min_after_dequeue is not None:
            make = partial(
                queues.RandomShuffleQueue, min_after_dequeue=self.min_after_dequeue, seed=self.seed
            )
        elif self.dynamic_pad:
            make = queues.PaddingFIFOQueue
        shapes = self._element_shapes(lists) if self.shapes is None else self.shapes
        return make(self.capacity, dtypes=types, shapes=shapes, shared_name=self.shared_name)

    def _element_shapes(self, lists: list[list[Tensor]]) -> list[TensorShape]:
        shapes = [TensorShape(None)] * len(lists[0])
        for tensors in lists:
            own = [
                x.shape.with_rank_at_least(1)[1:] if self.enqueue_many else x.shape for x in tensors
            ]
            shapes = list(map(TensorShape.merge_with, shapes, own))
        return shapes

    def _enqueue(self, queue: queues.QueueBase, tensors: list[Tensor], keep: Any) -> Any:
        enqueue = queue.enqueue_many if self.enqueue_many else queue.enqueue
        keep = convert(keep, dtypes.bool_, "keep_input")
        if keep.spec.rank == 1 and self.enqueue_many:
            kept = logic.where(keep)[:, 0]
            return enqueue([gathering.gather(x, kept) for x in tensors])
        if keep.spec.rank != 0:
            raise ValueError(
                "keep_input must be a scalar, or with enqueue_many a vector, "
                f"but has shape {keep.shape}."
            )
        if keep.spec.constant:
            return enqueue(tensors)
        return grouping.group(control_flow.cond(keep, lambda: enqueue(tensors), grouping.group))


def _as_lists(sources: Sequence[Any]) -> list[list[Any]]:
    if not len(sources) or not all(map(len, sources)):
        raise ValueError("There must be at least one tensor to batch.")
    keys = [sorted(x, key=str) if isinstance(x, Mapping) else None for x in sources]
    if any(own != keys[0] for own in keys):
        raise ValueError("The sources must all be lists, or all be dicts with the same keys.")
    return [[x[key] for key in keys[0]] if keys[0] else list(x) for x in sources]


def _restored(batch: Tensor, sparse: _Sparse | None) -> Any:
    return batch if sparse is None else serialization.deserialize_many_sparse(batch, *sparse)


def batch(
    tensors: Any,
    batch_size: Any,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Batches of the values that a list or dict of tensors takes, run after run.

    With `enqueue_many` each row of the tensors is one value.
    """
    common = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = _Batching(*common, name, dynamic_pad)
    return batching.build([tensors], True, num_threads, "batch")


def maybe_batch(
    tensors: Any,
    keep_input: Any,
    batch_size: Any,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """`batch`, of the values for which `keep_input` holds."""
    common = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = _Batching(*common, name, dynamic_pad)
    return batching.build([tensors], keep_input, num_threads, "batch")


def batch_join(
    tensors_list: Sequence[Any],
    batch_size: Any,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """`batch`, from several sources with a thread each."""
    common = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = _Batching(*common, name, dynamic_pad)
    return batching.build(tensors_list, True, 1, "batch_join")


def maybe_batch_join(
    tensors_list: Sequence[Any],
    keep_input: Any,
    batch_size: Any,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """`batch_join`, of the values for which `keep_input` holds."""
    common = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = _Batching(*common, name, dynamic_pad)
    return batching.build(tensors_list, keep_input, 1, "batch_join")


def shuffle_batch(
    tensors: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """`batch`, drawn at random from a pool of at least `min_after_dequeue` values."""
    common = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = _Batching(*common, name, False, min_after_dequeue, seed)
    return batching.build([tensors], True, num_threads, "shuffle_batch")


def maybe_shuffle_batch(
    tensors: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    keep_input: Any,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """`shuffle_batch`, of the values for which `keep_input` holds."""
    common = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = _Batching(*common, name, False, min_after_dequeue, seed)
    return batching.build([tensors], keep_input, num_threads, "shuffle_batch")


def shuffle_batch_join(
    tensors_list: Sequence[Any],
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """`shuffle_batch`, from several sources with a thread each."""
    common = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = _Batching(*common, name, False, min_after_dequeue, seed)
    return batching.build(tensors_list, True, 1, "shuffle_batch_join")


def maybe_shuffle_batch_join(
    tensors_list: Sequence[Any],
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    keep_input: Any,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """`shuffle_batch_join`, of the values for which `keep_input` holds."""
    common = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = _Batching(*common, name, False, min_after_dequeue, seed)
    return batching.build(tensors_list, keep_input, 1, "shuffle_batch_join")
