"""Calls to a task's actor, with Ray's failures as TensorFlow's errors."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable
from typing import Any

import ray

from headrace._src.core import activity, errors, waiting
from headrace._src.distribute import envelopes, read_ahead
from headrace._src.distribute.pulse import Pulse
from headrace._src.distribute.ray_cluster import NAMESPACE

_PAUSE_SECONDS = 0.05
"""How often a wait looks at its limits."""

_task_names: dict[str, str] = {}
"""By actor. A call can fail because of a task that it depends on, and not its own."""


class Pending:
    def __init__(self, reference: Any, task: str, pulse: Pulse | None = None) -> None:
        self.reference, self._task, self._pulse = reference, task, pulse
        self._waited = 0.0

    def result(self) -> Any:
        with activity.span(activity.Kind.INPUT, self._task):
            while True:
                try:
                    return self._get(_PAUSE_SECONDS)
                except ray.exceptions.GetTimeoutError:
                    waiting.check_limits()
                self._waited += _PAUSE_SECONDS
                if self._pulse is not None:
                    self._pulse.check(self._waited)

    def has_succeeded(self, waited: float) -> bool:
        """Raises its error if it has failed, or if its task is frozen."""
        done, _ = ray.wait([self.reference], timeout=0)
        if done:
            self._get(None)
        elif self._pulse is not None:
            self._pulse.check(waited)
        return bool(done)

    def _get(self, timeout: float | None) -> Any:
        try:
            return ray.get(self.reference, timeout=timeout)
        except ray.exceptions.GetTimeoutError:
            raise
        except ray.exceptions.RayError as error:
            raise _translated(error, self._task) from None


class Sent(Pending):
    """The values that a part sends to one other."""

    loan: tuple[Any, envelopes.Window] | None = None
    """A window, and where it goes back to. After a failure the task may still be writing to it."""
    kept: read_ahead.KeptReading | None = None
    """What takes the reading that comes with the values, if one does."""

    def result(self) -> list[Any]:
        values = envelopes.unpack(super().result())
        if self.loan is not None:
            self.loan[0].append(self.loan[1])
        if self.kept is not None:
            values, reading = values
            self.kept.keep(reading)
        return values


def _translated(error: Any, task: str) -> Exception:
    while isinstance(error, ray.exceptions.RayTaskError):
        error = error.cause
    if isinstance(error, errors.OpError):
        return error
    if isinstance(error, ray.exceptions.RayError):
        return _lost(_task_names.get(getattr(error, "actor_id", ""), task))
    return errors.InternalError(None, None, f"{task} failed: {type(error).__name__}: {error}")


def _lost(task: str) -> Exception:
    problem = f"{task} has died or cannot be reached. A new Session will wait for it."
    return errors.UnavailableError(None, None, problem)


class Connection:
    """To one process of a task."""

    def __init__(self, task: str, actor_name: str, client: str) -> None:
        self.actor_name, self._task = actor_name, task
        self._postponed: deque[tuple[Any, ...]] = deque()
        try:
            self._actor: Any = ray.get_actor(actor_name, NAMESPACE)
        except ValueError:
            raise _lost(task) from None
        _task_names[self._actor._actor_id.hex()] = task
        actor = self._actor
        self.pulse = Pulse(task, lambda: Pending(actor.call.remote("ping"), task))
        self._lease: Any = self._actor.hold.remote(client)
        self._actor.watch.remote(client, [self._lease])
        self._windows: list[envelopes.Window] | None = self._first_windows()
        """Those that are idle, or None if the task cannot see them."""
        self.call_count = self._find_call_count()
        """The task's own count of its calls, if this process can see that."""

    def _pending(self, reference: Any) -> Pending:
        return Pending(reference, self._task, self.pulse)

    def _find_call_count(self) -> Any:
        window = self._pending(self._actor.counter_window.remote()).result()
        with contextlib.suppress(OSError):
            return window and read_ahead.count_in(window)
        return None

    def _first_windows(self) -> list[envelopes.Window] | None:
        if not envelopes.HAS_WINDOWS:
            return None
        window = envelopes.Window()
        is_shared = self._pending(self._actor.can_map.remote(window.address)).result()
        return [window] if is_shared else None

    def _take_window(self) -> envelopes.Window | None:
        try:
            return None if self._windows is None else self._windows.pop()
        except IndexError:
            return envelopes.Window()

    def runner(self, sends: int, reply: int | None) -> Callable[..., list[Sent]]:
        """What starts a part, from a message and what it receives: lists of values, or Sents.

        With `ahead`, the reply also brings a reading, by that message or of the count alone.
        A part with no reply gives a receipt after its sends. That is empty, so the client can learn
        of a failure without fetching what is meant for other tasks.
        """
        count = sends + (reply is None)
        method = self._actor.run.options(num_returns=count)

        def start(message: tuple[Any, ...], received: list[Any], ahead: Any) -> list[Sent]:
            window = None if reply is None else self._take_window()
            address = None if window is None else window.address
            given = [None if type(x) is Sent else x for x in received]
            request = envelopes.pack((address, reply, message, given, ahead), address)
            made = method.remote(request, *(x.reference for x in received if type(x) is Sent))
            sent = [Sent(x, self._task, self.pulse) for x in (made if count > 1 else [made])]
            if reply is not None and window is not None:
                sent[reply].loan = self._windows, window
            return sent

        return start

    @staticmethod
    def store(value: Any) -> Any:
        """A small stand-in for `value`, from which any task can get it while this process lives."""
        return ray.put(value)

    @staticmethod
    def stored(reference: Any, owner: str) -> Pending:
        return Pending(reference, owner)

    def send(self, *message: Any) -> Pending:
        self.flush()
        return self._pending(self._actor.call.remote(*message))

    def ask(self, *message: Any) -> Any:
        return self.send(*message).result()

    def tell(self, *message: Any) -> None:
        self._actor.call.remote(*message)

    def tell_later(self, *message: Any) -> None:
        """For finalizers, which may run in the middle of one of Ray's own calls."""
        self._postponed.append(message)

    def flush(self) -> None:
        while True:
            try:
                message = self._postponed.popleft()
            except IndexError:
                return
            self.tell(*message)
