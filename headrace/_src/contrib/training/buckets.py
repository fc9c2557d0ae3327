"""Batches from queues, each of whose members come from the same bucket."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

from headrace._src.core import dtypes, nest
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.frontend import control_flow
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.queues import queues, runners
from headrace._src.ops import casts, reductions
from headrace._src.ops.grouping import group


def _for_each(value: Any, count: int, name: str) -> list[Any]:
    values = list(value) if isinstance(value, (list, tuple)) else [value] * count
    if len(values) != count:
        raise ValueError(f"There are {count} buckets, but {name} has {len(values)} items.")
    return values


def bucket(
    tensors: Any,
    which_bucket: Any,
    batch_size: Any,
    num_buckets: int,
    num_threads: int = 1,
    capacity: int = 32,
    bucket_capacities: Any = None,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    keep_input: Any = True,
    shared_name: str | None = None,
    name: str | None = None,
) -> tuple[Tensor, Any]:
    """A bucket's number, and a batch of the list or dict of tensors that were sent to it."""
    runners.refuse_eager("tf.contrib.training.bucket")
    sizes = _for_each(batch_size, num_buckets, "batch_size")
    rooms = _for_each(bucket_capacities or capacity, num_buckets, "bucket_capacities")
    with op_scope(name, "bucket", nest.flatten(tensors)):
        values = [convert(x) for x in nest.flatten(tensors)]
        types, shapes = [x.dtype for x in values], shapes or [x.shape for x in values]
        kind = queues.PaddingFIFOQueue if dynamic_pad else queues.FIFOQueue
        buckets: list[queues.QueueBase] = [
            kind(room, types, shapes, shared_name=shared_name and f"{shared_name}_{number}")
            for number, room in enumerate(rooms)
        ]
        _fill(buckets, which_bucket, values, keep_input, num_threads)

        is_fixed = isinstance(batch_size, int) and not allow_smaller_final_batch
        rows = TensorShape([batch_size if is_fixed else None])
        batches = [TensorShape([]), *map(rows.concatenate, shapes)]
        top = queues.FIFOQueue(capacity, [dtypes.int32, *types], shared_name=shared_name)
        moves = []
        for number, (queue, size) in enumerate(zip(buckets, sizes, strict=True)):
            take = queue.dequeue_up_to if allow_smaller_final_batch else queue.dequeue_many
            moves.append(top.enqueue([number, *nest.flatten(take(size))]))
        runners.add_queue_runner(runners.QueueRunner(top, moves))
        taken = top.dequeue()
        for x, shape in zip(taken, batches, strict=True):
            x.set_shape(shape)
    is_bare = len(values) == 1 and not isinstance(tensors, Mapping)
    return taken[0], taken[1] if is_bare else nest.pack_sequence_as(tensors, taken[1:])


def _fill(
    buckets: list[queues.QueueBase], which: Any, values: Any, keep: Any, threads: int
) -> None:
    chosen = queues.QueueBase.from_list(casts.cast(which, dtypes.int32), buckets)
    if keep is True:
        enqueue = chosen.enqueue(values)
    else:
        enqueue = group(control_flow.cond(keep, lambda: chosen.enqueue(values), group))
    close, cancel = (group([x.close(cancels) for x in buckets]) for cancels in (False, True))
    runners.add_queue_runner(runners.QueueRunner(buckets[0], [enqueue] * threads, close, cancel))


def bucket_by_sequence_length(
    input_length: Any,
    tensors: Any,
    batch_size: Any,
    bucket_boundaries: Any,
    num_threads: int = 1,
    capacity: int = 32,
    bucket_capacities: Any = None,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    keep_input: Any = True,
    shared_name: str | None = None,
    name: str | None = None,
) -> tuple[Tensor, Any]:
    """A batch's lengths, and its tensors. Each boundary is the least length of a new bucket."""
    if not bucket_boundaries or any(a >= b for a, b in itertools.pairwise(bucket_boundaries)):
        raise ValueError(f"bucket_boundaries must be a rising list, but is {bucket_boundaries}.")
    length = casts.cast(input_length, dtypes.int32)
    which = reductions.reduce_sum(casts.cast(length >= bucket_boundaries, dtypes.int32))
    _, (lengths, *batch) = bucket(
        [length, *nest.flatten(tensors)],
        which,
        batch_size,
        len(bucket_boundaries) + 1,
        num_threads,
        capacity,
        bucket_capacities,
        shapes and [TensorShape([]), *shapes],
        dynamic_pad,
        allow_smaller_final_batch,
        keep_input,
        shared_name,
        name or "bucket_by_sequence_length",
    )
    return lengths, nest.pack_sequence_as(tensors, batch)
