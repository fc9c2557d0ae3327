"""The op by which workers combine their tensors. Each worker gets the same bits."""

from __future__ import annotations

import enum
import math
import random
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from headrace._src.core import waiting
from headrace._src.graph.building import make_op
from headrace._src.graph.registry import Effect, OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor

_SHARED_OUT_BYTES = 1 << 18
"""From this size, three or more workers each add up a part of a tensor, in two rounds."""


class Workers(Protocol):
    count: int
    index: int
    seeds: random.Random
    """It gives each worker the same numbers."""

    def swap(self, messages: Sequence[Any]) -> list[Any]:
        """Sends each worker its message, and gives the one that each has sent to this."""


class How(enum.Enum):
    SUM = "sum"
    CONCAT = "concatenation"
    FIRST = "first worker's value"


class Request(NamedTuple):
    """What is to be done with one tensor."""

    workers: Workers
    how: How
    axis: int = 0
    timeout: float = math.inf


def exchange(tensors: Sequence[Tensor], requests: Sequence[Request]) -> list[Tensor]:
    return list(make_op(EXCHANGE, tensors, requests=tuple(requests)).outputs) if tensors else []


def _shared_shape(shape: Any, request: Request) -> Any:
    """What all the workers' tensors, and the result, have in common."""
    if shape is None or request.how is not How.CONCAT:
        return shape
    return tuple(None if axis == request.axis else dim for axis, dim in enumerate(shape))


def _infer(*inputs: Spec, requests: Sequence[Request]) -> list[Spec]:
    pairs = zip(inputs, requests, strict=True)
    return [Spec(x.dtype, _shared_shape(x.shape, request)) for x, request in pairs]


def _run(*arrays: np.ndarray, requests: Sequence[Request]) -> list[np.ndarray]:
    deadline = time.monotonic() + min(request.timeout for request in requests)
    return waiting.call_limited(_combine_all, arrays, requests, deadline=deadline)


def _combine_all(arrays: Sequence[np.ndarray], requests: Sequence[Request]) -> list[np.ndarray]:
    workers, pairs = requests[0].workers, list(zip(arrays, requests, strict=True))
    label = [f"{r.how.value} of {x.dtype} {_shared_shape(x.shape, r)}" for x, r in pairs]
    parts = {
        n: np.array_split(x.ravel(), workers.count)
        for n, (x, request) in enumerate(pairs)
        if request.how is How.SUM and workers.count > 2 and x.nbytes >= _SHARED_OUT_BYTES
    }
    whole = [None if r.how is How.FIRST and workers.index else x for x, r in pairs]
    messages = [(label, whole)] * workers.count
    if parts:
        messages = [
            (label, [parts[n][to] if n in parts else x for n, x in enumerate(whole)])
            for to in range(workers.count)
        ]
    labels, rows = zip(*workers.swap(messages), strict=True)
    _check_agreement(labels)
    results = list(map(_combine, zip(*rows, strict=True), requests))
    if parts:
        sums = workers.swap([{n: results[n] for n in parts}] * workers.count)
        for n in parts:
            results[n] = np.concatenate([x[n] for x in sums]).reshape(arrays[n].shape)
    return results


def _check_agreement(labels: Sequence[list[str]]) -> None:
    for index, label in enumerate(labels):
        if label != labels[0]:
            raise ValueError(
                f"every worker must make the same reductions and variables in the same order, but "
                f"worker 0 asks for {labels[0]!s:.300} and worker {index} for {label!s:.300}"
            )


def _combine(values: Sequence[np.ndarray], request: Request) -> np.ndarray:
    """A new array, since what was received is in memory that is only lent."""
    if request.how is How.FIRST:
        return values[0].copy()
    if request.how is How.CONCAT:
        return np.concatenate(values, request.axis)
    total = values[0] + values[1]
    for value in values[2:]:
        total += value
    return total


EXCHANGE = define(
    OpDef(
        "WorkerExchange",
        "input: list any",
        _infer,
        _run,
        no_gradient,
        effect=Effect.EXTERNAL,
        compiles=False,
        moves_data=True,
        waits=True,
        merges=True,
    )
)
