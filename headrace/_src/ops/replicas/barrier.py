"""Where synchronous workers wait for the update that their gradients go into.

Work goes in numbered rounds. A round's number is the global step until the chief starts again,
and then runs ahead of it, so that nothing that was computed before is taken for current.

A chief that takes cuts (see training/cuts.py) starts by calling the roll. After that, a worker that
joins has lost its state, and sends everyone back to the last cut.

In a file the barrier is TensorFlow's queue of tokens, which are global steps. Only that form needs
`tokens`, or the `step` of `collect` and `join`.
"""

from __future__ import annotations

import enum
import logging
from collections.abc import Callable, Mapping
from typing import Any

from headrace._src.core import dtypes, errors, waiting
from headrace._src.core.devices import DeviceSpec
from headrace._src.graph.registry import OpDef, Spec, State
from headrace._src.ops.replicas.roster import Departures, Roll, sender_key
from headrace._src.ops.resources import define_resource, define_use, held

_NOTE_PERIOD = 30
_GOING_BACK = "A task has started again, so the job goes back to its last checkpoint"


class _Phase(enum.Enum):
    ROLL_CALL = enum.auto()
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
        self._roll: Roll | None = None
        self._handed_in: dict[str, bytes] = {}
        self._departures = Departures()

    def _enter(self, phase: _Phase, round_: int) -> int:
        self._phase, self._round, self._arrivals = phase, round_, {}
        self._handed_in = {}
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
        if self._phase is _Phase.ROLL_CALL and self._roll is not None:
            return f"{self._replicas} workers to start, of which {len(self._roll.present) + 1} have"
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
            self._departures.renew()
            round_ = max(step, self._round + 1)
            if self._phase is _Phase.ROLL_CALL and self._roll is not None:
                self._roll.first_round = round_
            else:
                self._roll = None
            return self._enter(_Phase.PAUSED, round_)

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

    def join(self, step: int, worker: str) -> int:
        """The round to work for, as soon as there is one."""
        answered: Roll | None = None

        def may_start() -> bool:
            nonlocal answered
            if self._roll is not None and self._roll is not answered:
                if self._phase is _Phase.ROLL_CALL:
                    answered = self._roll
                    answered.present.add(worker)
                    self._changed.notify_all()
                elif self._phase in (_Phase.OPEN, _Phase.UPDATING):
                    self._enter(_Phase.ABORTED, self._round)
            return self._phase in (_Phase.OPEN, _Phase.ENDED)

        with self._changed:
            self._departures.remove(worker)
            self._wait(may_start)
            return self._round

    def arrive(self, round_: int, turn: int, worker: str) -> tuple[int, int, int]:
        """Counts a worker's gradients, and waits until it has more to do.

        Gives a round, a turn, and whether a cut comes before them.
        """
        with self._changed:
            openings = self._openings
            if self._phase is _Phase.OPEN and round_ == self._round:
                self._arrivals[sender_key(worker, turn) or len(self._arrivals)] = worker
                self._changed.notify_all()
                if self._has_another_turn(worker, turn):
                    return round_, turn + 1, False

            def has_moved() -> bool:
                return self._round != round_ or self._openings != openings

            def is_outdated() -> bool:
                return self._roll is not None and round_ < self._roll.first_round

            def is_released() -> bool:
                is_next = self._phase is _Phase.OPEN and has_moved()
                return is_next or self._phase in _CLOSED or is_outdated() or self._is_deserted()

            self._wait(is_released)
            if has_moved() and not is_outdated():
                return (
                    self._round,
                    0,
                    self._roll is not None and self._roll.cut_round == self._round,
                )
            if self._phase is _Phase.ENDED:
                raise errors.OutOfRangeError(None, None, "The chief has finished training")
            if self._is_deserted() and not is_outdated():
                raise self._stop_for_departures()
            raise self._aborted()

    def leave(self, worker: str) -> None:
        with self._changed:
            self._departures.add(worker, may_return=True)

    def _is_deserted(self) -> bool:
        """Whether the workers that remain are too few to finish this round."""
        if self._phase is not _Phase.OPEN or len(self._arrivals) >= self._required:
            return False
        return self._replicas - len(self._departures.gone()) < min(self._required, self._replicas)

    def _stop_for_departures(self) -> errors.OpError:
        problem = f"Training stops, since {', '.join(self._departures.gone())} finished earlier"
        logging.getLogger("tensorflow").warning("%s.", problem)
        return errors.OutOfRangeError(None, None, problem)

    def _aborted(self) -> errors.OpError:
        problem = _GOING_BACK if self._roll else "The chief has lost or left its session"
        return errors.AbortedError(None, None, problem)

    def _has_another_turn(self, worker: str, turn: int) -> bool:
        """If workers are fewer than gradients, the first ones make up what equal shares lack."""
        if (task := DeviceSpec.from_string(worker).task) is None:
            return len(self._arrivals) + self._replicas <= self._required
        share, rest = divmod(self._required, self._replicas)
        return turn + 1 < share + (task < rest) and self._required > self._replicas

    # Cuts

    def call_roll(self, states: Mapping[str, bytes]) -> None:
        """Waits for every worker to join afresh, so that none has an older step under way."""
        with self._changed:
            roll = self._roll = Roll(states)
            had_ended = self._phase is _Phase.ENDED
            self._departures.renew()
            self._enter(_Phase.ROLL_CALL, self._round)

            def is_under_way() -> bool:
                return self._roll is roll and self._phase is _Phase.ROLL_CALL

            def is_complete() -> bool:
                return len(roll.present) + 1 >= self._replicas

            self._wait(lambda: is_complete() or not is_under_way() or bool(self._departures.gone()))
            if not is_under_way():
                raise self._aborted()
            if not is_complete():
                self._roll = None
                if had_ended:
                    raise self._stop_for_departures()
                problem = f"{', '.join(self._departures.gone())} left, and must be started again"
                raise errors.DeadlineExceededError(None, None, problem)

    def state_to_resume(self, worker: str) -> bytes | None:
        """None if the chief takes no cuts, and empty if its checkpoint lacks this worker."""
        with self._changed:
            return None if self._roll is None else self._roll.states.get(worker, b"")

    def request_cut(self) -> None:
        """For the start of the next round."""
        with self._changed:
            if self._roll is not None:
                self._roll.cut_round = self._round + 1

    def hand_in(self, state: bytes, worker: str) -> None:
        with self._changed:
            self._handed_in[worker] = state
            self._changed.notify_all()

    def gather(self) -> dict[str, bytes]:
        """Every worker's state. Empty if one has none to give, or has gone on without giving it."""

        def has_heard_all() -> bool:
            return len({*self._handed_in, *self._arrivals.values()}) >= self._replicas

        with self._changed:
            self._wait(lambda: self._phase is not _Phase.OPEN or has_heard_all())
            if self._phase is not _Phase.OPEN:
                raise self._aborted()
            is_whole = sum(map(bool, self._handed_in.values())) >= self._replicas
            return dict(self._handed_in) if is_whole else {}

    def linger(self, worker: str) -> None:
        """Waits for the chief to finish."""
        with self._changed:
            self._departures.add(worker, may_return=False)
            self._wait(lambda: self._phase in (_Phase.ENDED, _Phase.ROLL_CALL))
            if self._phase is _Phase.ROLL_CALL:
                raise self._aborted()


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
LEAVE = _define(Barrier.leave, "", 0)
JOIN = _define(Barrier.join, "step: int64", 1)
ARRIVE = _define(Barrier.arrive, "round: int64, turn: int64", 3)
