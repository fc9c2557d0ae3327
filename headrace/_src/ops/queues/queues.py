"""The ops that are queues, and those that use them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes as shape_rules
from headrace._src.core.dtypes import DType
from headrace._src.graph.registry import Spec, State
from headrace._src.ops.arguments import count_of
from headrace._src.ops.queues import stores
from headrace._src.ops.resources import define_resource, define_use, held

Shapes = Sequence[shape_rules.Shape]


def _check_components(component_types: Sequence[DType], shapes: Shapes) -> None:
    if not component_types:
        raise ValueError("a queue needs at least one component")
    if {dtypes.resource, dtypes.variant}.intersection(component_types):
        raise NotImplementedError("a queue cannot hold resources or variants")
    if shapes and len(shapes) != len(component_types):
        raise ValueError(f"there are {len(component_types)} dtypes, but {len(shapes)} shapes")


def _check_fifo(component_types: Sequence[DType], shapes: Shapes, capacity: int) -> None:
    _check_components(component_types, shapes)
    if not all(map(shape_rules.is_known, shapes)):
        raise ValueError("the shapes must be fully known, except in a PaddingFIFOQueue")


def _check_padding(component_types: Sequence[DType], shapes: Shapes, capacity: int) -> None:
    _check_components(component_types, shapes)
    if not shapes or None in shapes:
        raise ValueError("each component needs a shape of known rank")


def _check_shuffle(min_after_dequeue: int, seed: int, seed2: int, **attrs: Any) -> None:
    _check_fifo(**attrs)
    if min_after_dequeue < 0 or 0 <= attrs["capacity"] <= min_after_dequeue:
        raise ValueError(
            f"min_after_dequeue must be from 0 to below the capacity, {attrs['capacity']}, "
            f"but is {min_after_dequeue}"
        )


def _with_priority(component_types: Sequence[DType], shapes: Shapes, capacity: int) -> Any:
    return (dtypes.int64, *component_types), ((), *shapes) if shapes else (), capacity


def _priority_store(component_types: Sequence[DType], shapes: Shapes, capacity: int) -> Any:
    return stores.PriorityStore(*_with_priority(component_types, shapes, capacity))


_USUAL: dict[str, Any] = {"shapes": (), "capacity": -1}
FIFO = define_resource("FIFOQueueV2", stores.FifoStore, _check_fifo, **_USUAL)
PADDING = define_resource("PaddingFIFOQueueV2", stores.PaddingStore, _check_padding, **_USUAL)
SHUFFLE = define_resource(
    "RandomShuffleQueueV2",
    stores.ShuffleStore,
    _check_shuffle,
    min_after_dequeue=0,
    seed=0,
    seed2=0,
    **_USUAL,
)
PRIORITY = define_resource(
    "PriorityQueueV2",
    _priority_store,
    lambda **attrs: _check_fifo(*_with_priority(**attrs)),
    component_types=(),
    **_USUAL,
)


def store_of(handle: State) -> stores.FifoStore:
    return held(handle, stores.FifoStore, "queue")


def _giving(handle: State, component_types: Sequence[DType]) -> stores.FifoStore:
    store = store_of(handle)
    if store.dtypes != tuple(component_types):
        asked = ", ".join(dtype.name for dtype in component_types)
        raise ValueError(f"the queue holds ({store.describe_dtypes()}), not ({asked})")
    return store


def _infer_enqueue_many(handle: Spec, *components: Spec) -> list[Spec]:
    count = None
    for component in components:
        dims = shape_rules.with_rank_at_least(component.shape, 1, "each component")
        count = shape_rules.merge_dim(count, dims[0] if dims else None, "the components' lengths")
    return []


def _infer_dequeue(handle: Spec, *n: Spec, component_types: Sequence[DType]) -> list[Spec]:
    for spec in n:
        count_of(spec, "n")
    return [Spec(dtype, None) for dtype in component_types]


def _dequeue_many(handle: State, n: np.ndarray, component_types: Sequence[DType]) -> Any:
    return _giving(handle, component_types).dequeue_batch(n.item(), least=n.item())


def _dequeue_up_to(handle: State, n: np.ndarray, component_types: Sequence[DType]) -> Any:
    return _giving(handle, component_types).dequeue_batch(n.item(), least=1)


_HANDLE = "handle: variable any"
ENQUEUE = define_use(
    "QueueEnqueueV2",
    f"{_HANDLE}, components: list any",
    lambda handle, *components: [],
    lambda handle, *components: store_of(handle).enqueue(components),
)
ENQUEUE_MANY = define_use(
    "QueueEnqueueManyV2",
    f"{_HANDLE}, components: list any",
    _infer_enqueue_many,
    lambda handle, *components: store_of(handle).enqueue_many(components),
)
DEQUEUE = define_use(
    "QueueDequeueV2",
    _HANDLE,
    _infer_dequeue,
    lambda handle, component_types: _giving(handle, component_types).dequeue(),
)
DEQUEUE_MANY = define_use(
    "QueueDequeueManyV2", f"{_HANDLE}, n: static int32", _infer_dequeue, _dequeue_many
)
DEQUEUE_UP_TO = define_use(
    "QueueDequeueUpToV2", f"{_HANDLE}, n: static int32", _infer_dequeue, _dequeue_up_to
)
CLOSE = define_use(
    "QueueCloseV2",
    _HANDLE,
    lambda handle, cancel_pending_enqueues: [],
    lambda handle, cancel_pending_enqueues: store_of(handle).close(cancel_pending_enqueues),
    cancel_pending_enqueues=False,
)
SIZE = define_use(
    "QueueSizeV2",
    _HANDLE,
    lambda handle: Spec(dtypes.int32, ()),
    lambda handle: store_of(handle).size,
    only_looks=True,
)
IS_CLOSED = define_use(
    "QueueIsClosedV2",
    _HANDLE,
    lambda handle: Spec(dtypes.bool_, ()),
    lambda handle: store_of(handle).is_closed,
    only_looks=True,
)
