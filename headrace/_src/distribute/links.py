"""A client's side of the tasks that are in other processes."""

from __future__ import annotations

import itertools
import uuid
import weakref
from collections.abc import Collection
from typing import Any, ClassVar

from headrace._src.compiler.instruction import Instruction
from headrace._src.core import errors, locks, namespaces
from headrace._src.distribute import ray_cluster, read_ahead, rendezvous
from headrace._src.distribute.task import Registration, Step

CLIENT = uuid.uuid4().hex
"""This process, as tasks know it."""

_part_numbers = itertools.count()


def _on_ray(name: str) -> Any:
    """Ray reads its settings as it is imported, so these modules wait until it has been joined."""
    return namespaces.deferred(f"distribute.{name}")


class Link:
    """The way to whichever process is a task now."""

    _every: ClassVar[dict[tuple[str, str], Link]] = {}

    def __init__(self, name: str, address: str) -> None:
        self._name, self._address = name, address
        self._cpus: int | None = None
        self._connection: Any = None

    @classmethod
    def to(cls, name: str, address: str) -> Link:
        return cls._every.setdefault((name, address), cls(name, address))

    def count_cpus(self, ask: bool) -> int:
        if ask and self._cpus is None:
            self._status(awake=False)
        return self._cpus or 1

    def connection(self) -> Any:
        """Waits for the task, and connects again if it has been started again."""
        status = self._status(awake=True)
        if self._connection is None or self._connection.actor_name != status["actor"]:
            ray_cluster.join(ray_cluster.Location(*status["ray"]))
            self._connection = _on_ray("connections:Connection")(
                self._name, status["actor"], CLIENT
            )
        return self._connection

    def _status(self, awake: bool) -> rendezvous.Status:
        status = rendezvous.wait_for(self._address, self._name, awake)
        if status["task"] != self._name:
            problem = f"{self._address} should be {self._name}, but says it is {status['task']}."
            raise errors.FailedPreconditionError(None, None, problem)
        self._cpus = status["cpus"]
        return status


class SessionLink:
    """A session on one task. It stays with the process that it first met, whose state it knows."""

    def __init__(self, link: Link, key: tuple[str, int], threads: int) -> None:
        self.link, self.key = link, key
        self._threads = threads
        self._connection: Any = None
        self._lock = locks.new_lock()

    def connection(self) -> Any:
        if self._connection is None:
            found = self.link.connection()  # Not under the lock: each wait has its own limits.
            with self._lock:
                if self._connection is None:
                    found.ask("open", self.key, self._threads)
                    self._connection = found
        return self._connection

    def tell(self, *message: Any) -> None:
        if self._connection is not None:
            self._connection.tell(*message)

    def release(self) -> None:
        if self._connection is not None:
            self._connection.tell_later("close", self.key)

    def flush(self) -> None:
        if self._connection is not None:
            self._connection.flush()


class LinkedPart:
    """A part on another task."""

    def __init__(
        self, link: SessionLink, part: Registration, others: Collection[Instruction]
    ) -> None:
        self._link, self._part, self._others = link, part, others
        self._number = next(_part_numbers)
        self._connection: Any = None
        self._run: Any = None
        self._carried: LinkedPart | None = None
        self._kept: read_ahead.KeptReading | None = None

    def carry(self, first: LinkedPart) -> None:
        """Has this part's reply bring what `first` would send in the next step."""
        if self._part.reply is not None:
            self._carried = first

    def prepare(self) -> None:
        if self._run is None:
            connection: Any = self._link.connection()
            name: Any = self._link.key, self._number
            connection.ask("register", *name, _on_ray("shipping:Parcel")(self._part, self._others))
            weakref.finalize(self, connection.tell_later, "forget", *name).atexit = False
            self._connection = connection
            if self._carried is not None and connection.call_count is not None:
                self._carried._kept = read_ahead.KeptReading(connection.call_count)
            self._run = connection.runner(len(self._part.sends), self._part.reply)

    def start(
        self, step: Step, timeout: float | None, granted: Any, received: list[Any]
    ) -> list[Any]:
        if self._kept is not None and (sends := self._kept.take()) is not None:
            return sends
        message = self._link.key, self._number, step, timeout, granted
        if (first := self._carried) is None or (kept := first._kept) is None:
            return self._run(message, received, None)
        ahead = (self._link.key, first._number, step, timeout, ()) if kept.is_wanted else ()
        sent = self._run(message, received, ahead)
        sent[self._part.reply].kept = kept
        return sent

    def check_task(self, waited: float) -> None:
        self._connection.pulse.check(waited)

    def cancel(self, step: Step) -> None:
        self._connection.tell("cancel", self._link.key, step)
