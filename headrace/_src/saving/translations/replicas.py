"""Accumulators, and the barrier of synchronous workers, which a file has as a queue of tokens.

In that form nothing tells the workers apart, so they train as TensorFlow's do.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph.building import apply, convert
from headrace._src.graph.registry import OpDef
from headrace._src.graph.scopes import control_dependencies
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import filling, grouping, sources
from headrace._src.ops.queues import queues
from headrace._src.ops.replicas import accumulators, barrier, cuts
from headrace._src.ops.resources import new_resource
from headrace._src.saving.translation import reads, writes


@reads("ConditionalAccumulator")
def _old_accumulator(container: str, shared_name: str, **attrs: Any) -> Tensor:
    return new_resource(accumulators.DENSE, container=container, shared_name=shared_name, **attrs)


@reads("AccumulatorApplyGradient")
def _old_apply(handle: Tensor, local_step: Tensor, gradient: Tensor) -> Any:
    return apply(accumulators.APPLY_DENSE, handle, local_step, gradient)


@reads("AccumulatorTakeGradient")
def _old_take(handle: Tensor, num_required: Tensor, dtype: Any) -> Tensor:
    return apply(accumulators.TAKE_DENSE, handle, num_required, dtype=dtype)


def _read_for_dense(old: OpDef, new: OpDef) -> None:
    """The old types serve both kinds, but a dense accumulator will be written as a resource."""

    @reads(old.name)
    def make(handle: Tensor, *inputs: Tensor) -> Any:
        is_dense = getattr(getattr(handle, "op", None), "definition", None) is accumulators.DENSE
        return apply(new if is_dense else old, handle, *inputs)


_read_for_dense(accumulators.SPARSE_COUNT, accumulators.DENSE_COUNT)
_read_for_dense(accumulators.SPARSE_SET_STEP, accumulators.DENSE_SET_STEP)


@writes(accumulators.APPLY_FROM.name)
def _apply_from(handle: Tensor, step: Tensor, turn: Tensor, parts: list[Tensor]) -> Any:
    if len(parts) == 1:
        return apply(accumulators.APPLY_DENSE, handle, step, *parts)
    no_shape = np.zeros(0, np.int64)
    return apply(accumulators.APPLY_SPARSE, handle, step, *parts, no_shape, has_known_shape=False)


@writes(barrier.BARRIER.name)
def _token_queue(container: str, shared_name: str) -> Tensor:
    naming = {"container": container, "shared_name": shared_name}
    return apply(queues.FIFO, component_types=(dtypes.int64,), shapes=((),), **naming)


@writes(barrier.PAUSE.name, barrier.COLLECT.name, barrier.JOIN.name)
def _global_step(handle: Tensor, step: Tensor) -> Tensor:
    return sources.identity(step)


@writes(barrier.OPEN.name)
def _hand_out(handle: Tensor, step: Tensor, tokens: int) -> Tensor:
    with control_dependencies([apply(queues.ENQUEUE_MANY, handle, [filling.fill([tokens], step)])]):
        return sources.identity(step)


@writes(barrier.ADVANCE.name)
def _hand_out_next(handle: Tensor, round: Tensor, tokens: int) -> Tensor:
    return _hand_out(handle, round + 1, tokens)


@writes(barrier.ARRIVE.name)
def _take_token(handle: Tensor, round: Tensor, turn: Tensor) -> list[Tensor]:
    token = apply(queues.DEQUEUE, handle, component_types=(dtypes.int64,))
    return [token, turn, convert(np.int64(0))]


@writes(barrier.CLOSE.name)
def _close(handle: Tensor) -> Any:
    return apply(queues.CLOSE, handle, cancel_pending_enqueues=True)


@writes(*(x.name for x in (cuts.CALL_ROLL, cuts.REQUEST, cuts.HAND_IN, cuts.LINGER, barrier.LEAVE)))
def _no_cut(*inputs: Tensor) -> Any:
    return grouping.group()


@writes(cuts.RESUME.name)
def _nothing_to_resume(handle: Tensor) -> list[Tensor]:
    return [convert(False), convert(b"")]


@writes(cuts.GATHER.name)
def _nothing_gathered(handle: Tensor) -> list[Tensor]:
    return [convert(np.zeros(0, object), dtypes.string) for _ in range(2)]
