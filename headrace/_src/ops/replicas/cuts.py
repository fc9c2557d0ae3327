"""The ops with which synchronous workers pass their private state through the barrier."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph.registry import OpDef, Spec, State
from headrace._src.ops.replicas.barrier import Barrier
from headrace._src.ops.resources import define_use, held

_TEXTS = Spec(dtypes.string, (None,))


def _define(name: str, inputs: str, outputs: list[Spec], call: Callable[..., Any]) -> OpDef:
    def kernel(handle: State, *values: np.ndarray, **attrs: Any) -> Any:
        return call(held(handle, Barrier, "barrier"), *(x.tolist() for x in values), **attrs)

    signature = ", ".join(filter(None, ["handle: variable any", inputs]))
    return define_use(f"ReplicaBarrier{name}", signature, lambda *_, **__: outputs, kernel)


def _call_roll(barrier: Barrier, workers: list[bytes], states: list[bytes]) -> None:
    barrier.call_roll(dict(zip(map(bytes.decode, workers), states, strict=True)))


def _resume(barrier: Barrier, worker: str) -> list[np.ndarray]:
    state = barrier.state_to_resume(worker)
    return [np.array(state is not None), np.array(state or b"", object)]


def _gather(barrier: Barrier) -> list[np.ndarray]:
    states = barrier.gather()
    return [np.array(list(x), object) for x in (map(str.encode, states), states.values())]


CALL_ROLL = _define("CallRoll", "workers: string, states: string", [], _call_roll)
RESUME = _define("Resume", "", [Spec(dtypes.bool_, ()), Spec(dtypes.string, ())], _resume)
"""Whether the chief takes cuts, and the worker's state in the one that it has restored."""
REQUEST = _define("RequestCut", "", [], Barrier.request_cut)
HAND_IN = _define("HandIn", "state: string", [], Barrier.hand_in)
GATHER = _define("Gather", "", [_TEXTS, _TEXTS], _gather)
LINGER = _define("Linger", "", [], Barrier.linger)
