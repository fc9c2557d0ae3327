"""Where synchronous workers wait for the update that their gradients go into.

Work goes in numbered rounds. A round's number is the global step until the chief starts again,
and then runs ahead of it, so that nothing that was computed before is taken for current.

In a file the barrier is TensorFlow's queue of tokens, which are global steps. Only that form needs
`tokens`, or the `step` of `collect` and `join`.
"""

from __future__ import annotations

import enum
import functools
import logging
from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes, errors, waiting
from headrace._src.core.devices import DeviceSpec
from headrace._src.graph.registry import OpDef, Spec, State
from headrace._src.ops.queues.resources import define_resource, define_use, held

_NOTE_PERIOD = 30


@functools.cache
def sender_key(worker: str, turn: int) -> tuple[Any, ...] | None:
    """What puts gradients in the order of the workers. None for a device that names no task."""
    spec = DeviceSpec.from_string(worker)
    if spec.task is None:
        return None
    task = spec.job or "", spec.replica or 0, spec.task
    return (*task, spec.device_type or "", spec.device_index or 0), turn


class _Phase(enum.Enum):
    PAUSED = enum.auto()
    OPEN = enum.auto()
    UPDATING = enum.auto()
    ENDED = enum.auto()
    ABORTED = enum.auto()


_CLOSED = (_Phase.ENDED, _Phase.ABORTED)


class Barrier:
    """A round needs `required` arrivals from `replicas` workers."""

    def __init__(self, required: int, replicas: int) -> None:
        self._required, self._replicas = required, replicas
        self._changed = waiting.new_condition()
        self._phase, self._round = _Phase.PAUSED, -1
        self._arrivals: dict[Any, str] = {}
        self._pauses = self._openings = 0

    def _enter(self, phase: _Phase, round_: int) -> int:
        self._phase, self._round, self._arrivals = phase, round_, {}
        self._openings += phase is _Phase.OPEN
        self._changed.notify_all()
        return round_

    def _wait(self, ready: Callable[[], bool]) -> None:
        periods_noted = 0

        def note(seconds: float) -> None:
            nonlocal periods_noted
            if seconds // _NOTE_PERIOD > periods_noted:
                periods_noted += 1
                logging.getLogger("tensorflow").warning("Waiting for %s.", self._awaited())

        waiting.call_limited(waiting.wait_until, self._changed, ready, on_stall=note)

    def _awaited(self) -> str:
        if self._phase is not _Phase.OPEN or len(self._arrivals) >= self._required:
            return "the chief of the synchronous workers"
        senders = ", ".join(sorted(filter(None, self._arrivals.values())))
        count = f"{self._required} gradients, of which {len(self._arrivals)} have come"
        return f"{count}, from {senders}" if senders else count

    # The chief's side

    def pause(self, step: int) -> int:
        """Gives the number of the round that `open` will start."""
        with self._changed:
            self._pauses += 1
            return self._enter(_Phase.PAUSED, max(step, self._round + 1))

    def open(self, step: int, tokens: int) -> int:
        """Starts the first round, unless rounds are under way."""
        with self._changed:
            if self._phase in (_Phase.OPEN, _Phase.UPDATING):
                return self._round
            return self._enter(_Phase.OPEN, max(step, self._round + (self._phase in _CLOSED)))

    def collect(self, step: int) -> int:
        """Waits until enough workers have delivered all of their gradients. Gives the round."""
        with self._changed:
            pauses = self._pauses

            def is_dismissed() -> bool:
                return self._phase in _CLOSED or pauses != self._pauses

            self._wait(lambda: is_dismissed() or len(self._arrivals) >= self._required)
            if self._phase in _CLOSED:
                raise errors.OutOfRangeError(None, None, "Synchronous training has stopped")
            if is_dismissed():
                raise errors.CancelledError(None, None, "Another chief has taken over")
            return self._enter(_Phase.UPDATING, self._round)

    def advance(self, round_: int, tokens: int) -> int:
        """Ends a round whose update is complete."""
        with self._changed:
            if round_ == self._round:
                self._enter(self._phase if self._phase in _CLOSED else _Phase.OPEN, round_ + 1)
            return self._round

    def close(self, is_final: bool) -> None:
        """Workers then stop if it is final, and otherwise wait for the chief to start again."""
        with self._changed:
            if self._phase is not _Phase.ENDED:
                self._enter(_Phase.ENDED if is_final else _Phase.ABORTED, self._round)

    # The workers' side

    def join(self, step: int) -> int:
        """The round to work for, as soon as there is one."""
        with self._changed:
            self._wait(lambda: self._phase in (_Phase.OPEN, _Phase.ENDED))
            return self._round

    def arrive(self, round_: int, turn: int, worker: str) -> tuple[int, int]:
        """Counts a worker's gradients, and waits until it has more to do: a round and a turn."""
        with self._changed:
            openings = self._openings
            if self._phase is _Phase.OPEN and round_ == self._round:
                self._arrivals[sender_key(worker, turn) or len(self._arrivals)] = worker
                self._changed.notify_all()
                if self._has_another_turn(worker, turn):
                    return round_, turn + 1

            def has_moved() -> bool:
                return self._round != round_ or self._openings != openings

            self._wait(
                lambda: self._phase in _CLOSED or (self._phase is _Phase.OPEN and has_moved())
            )
            if has_moved():
                return self._round, 0
            if self._phase is _Phase.ENDED:
                raise errors.OutOfRangeError(None, None, "The chief has finished training")
            raise errors.AbortedError(None, None, "The chief has lost or left its session")

    def _has_another_turn(self, worker: str, turn: int) -> bool:
        """If workers are fewer than gradients, the first ones make up what equal shares lack."""
        if (task := DeviceSpec.from_string(worker).task) is None:
            return len(self._arrivals) + self._replicas <= self._required
        share, rest = divmod(self._required, self._replicas)
        return turn + 1 < share + (task < rest) and self._required > self._replicas


def _check(required: int, replicas: int) -> None:
    if min(required, replicas) < 1:
        raise ValueError(f"the numbers of replicas must be positive, not {required} and {replicas}")


BARRIER = define_resource("ReplicaBarrier", Barrier, _check)


def _define(method: Callable[..., Any], inputs: str, output_count: int) -> OpDef:
    def kernel(handle: State, *numbers: Any, **attrs: Any) -> Any:
        return method(held(handle, Barrier, "barrier"), *(x.item() for x in numbers), **attrs)

    return define_use(
        f"ReplicaBarrier{method.__name__.title()}",
        f"handle: variable any, {inputs}",
        lambda *inputs, **attrs: [Spec(dtypes.int64, ())] * output_count,
        kernel,
    )


PAUSE = _define(Barrier.pause, "step: int64", 1)
OPEN = _define(Barrier.open, "step: int64", 1)
COLLECT = _define(Barrier.collect, "step: int64", 1)
ADVANCE = _define(Barrier.advance, "round: int64", 1)
CLOSE = _define(Barrier.close, "", 0)
JOIN = _define(Barrier.join, "step: int64", 1)
ARRIVE = _define(Barrier.arrive, "round: int64, turn: int64", 2)
