"""Calls to a task's actor, with Ray's failures as TensorFlow's errors."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import ray

from headrace._src.core import activity, errors, waiting
from headrace._src.distribute.ray_cluster import NAMESPACE

_PAUSE_SECONDS = 0.05
"""How often a wait looks at its deadline, and at the step's other calls."""

_task_names: dict[str, str] = {}
"""By actor. A call can fail because of a task that it depends on, and not its own."""


class Pending:
    def __init__(self, reference: Any, task: str) -> None:
        self.reference, self._task = reference, task

    def result(self, others: Sequence[Pending] = ()) -> Any:
        with activity.span(activity.Kind.INPUT, self._task):
            while True:
                try:
                    return self._get(_PAUSE_SECONDS)
                except ray.exceptions.GetTimeoutError:
                    waiting.check_limits()
                others = [other for other in others if not other._has_succeeded()]

    def _has_succeeded(self) -> bool:
        """Raises its error, if it has failed."""
        done, _ = ray.wait([self.reference], timeout=0)
        if done:
            self._get(None)
        return bool(done)

    def _get(self, timeout: float | None) -> Any:
        try:
            return ray.get(self.reference, timeout=timeout)
        except ray.exceptions.GetTimeoutError:
            raise
        except ray.exceptions.RayError as error:
            raise _translated(error, self._task) from None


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
        self._lease = self._actor.hold.remote(client)
        self._actor.watch.remote(client, [self._lease])

    def caller(self, results: int) -> Callable[..., list[Pending]]:
        """A function that sends a message with this many results. An argument may be a Pending."""
        method = self._actor.call.options(num_returns=results)

        def call(*message: Any) -> list[Pending]:
            made = method.remote(*(x.reference if type(x) is Pending else x for x in message))
            return [Pending(x, self._task) for x in (made if results > 1 else [made])]

        return call

    def ask(self, *message: Any) -> Any:
        self.flush()
        return Pending(self._actor.call.remote(*message), self._task).result()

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
