"""A worker's way to the others: one call a round to the chief's task, which pairs the messages.

A large message stays in Ray's object store, and only its name passes through the chief.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import time
from collections.abc import Sequence
from typing import Any, ClassVar

from headrace._src.core import devices, errors, locks, nest, settings, waiting
from headrace._src.distribute import rendezvous
from headrace._src.distribute.cluster_spec import ClusterSpec
from headrace._src.distribute.links import CLIENT, Link
from headrace._src.distribute.server import Server

Task = tuple[str, int]

_INLINE_BYTES = 1 << 15
_PROBE_SECONDS = 2
_SILENT_SECONDS = 15
"""A worker that is only busy still answers at its address. One that does not is given this long."""
_LINGER_SECONDS = 10
"""What a worker has sent goes with its process, so it waits this long for the others to finish."""


class Peers:
    _every: ClassVar[dict[Any, Peers]] = {}

    @classmethod
    def of(cls, cluster: ClusterSpec, tasks: Sequence[Task], own: Task) -> Peers:
        """A process joins its job once, however many strategies it makes."""
        addresses = {task: cluster.task_address(*task) for task in tasks}
        key = own, *addresses.items()
        if key not in cls._every:
            cls._every[key] = cls(addresses, own)
        return cls._every[key]

    def __init__(self, addresses: dict[Task, str], own: Task) -> None:
        """The first of `addresses` is the chief's."""
        self.count, self.index = len(addresses), list(addresses).index(own)
        self._addresses = {devices.task_name(*task): x for task, x in addresses.items()}
        self._names = list(self._addresses)
        self._lock = locks.new_lock()
        self._fault: str | None = None
        self._lent: Any = None
        jobs = {job: {n: x for (j, n), x in addresses.items() if j == job} for job, _ in addresses}
        Server(jobs, *own)
        for name, address in self._addresses.items():
            rendezvous.wait_for(address, name, awake=False)
        self._chief = Link.to(self._names[0], self._addresses[self._names[0]]).connection()
        self.swap([None] * self.count)
        atexit.register(self._say_goodbye, os.getpid())  # Last, to run before the server's own.

    def swap(self, messages: Sequence[Any]) -> list[Any]:
        """After a failure the workers are out of step, so every later round fails too."""
        with self._lock:
            if self._fault is not None:
                raise errors.UnavailableError(None, None, self._fault)
            try:
                return self._swap(messages)
            except BaseException as error:
                cause = getattr(error, "message", "") or type(error).__name__
                self._fault = f"The workers are no longer in step: {cause}"
                self._chief.tell("leave", CLIENT, f"has given up: {cause}", 0)
                raise

    def _swap(self, messages: Sequence[Any]) -> list[Any]:
        others = {id(x): x for to, x in enumerate(messages) if to != self.index}
        packed = {key: self._packed(message) for key, message in others.items()}
        sent = [None if to == self.index else packed[id(x)] for to, x in enumerate(messages)]
        reply = self._chief.send("swap", CLIENT, self._names[self.index], self.index, sent)
        received = self._result(reply)
        self._lent = sent  # All have read the last round's, since all have come to this one.
        return [
            messages[sender] if sender == self.index else self._unpacked(sender, *received[sender])
            for sender in range(self.count)
        ]

    def _packed(self, message: Any) -> tuple[bool, Any]:
        is_stored = sum(getattr(x, "nbytes", 0) for x in nest.leaves(message)) > _INLINE_BYTES
        return is_stored, self._chief.store(message) if is_stored else message

    def _unpacked(self, sender: int, is_stored: bool, content: Any) -> Any:
        if not is_stored:
            return content
        return self._result(self._chief.stored(content, self._names[sender]))

    def _result(self, pending: Any) -> Any:
        heard = dict.fromkeys(self._names, time.monotonic())
        while True:
            with contextlib.suppress(errors.DeadlineExceededError):
                deadline = time.monotonic() + _PROBE_SECONDS
                return waiting.call_limited(pending.result, deadline=deadline)
            waiting.check_limits()
            self._probe(heard)

    def _probe(self, heard: dict[str, float]) -> None:
        """Ray notices a death, but not a process that is frozen, nor soon one that is cut off."""
        limit = min(_SILENT_SECONDS, settings.cluster_wait())
        for name, address in self._addresses.items():
            if rendezvous.ask(address, rendezvous.LOOK):
                heard[name] = time.monotonic()
            elif time.monotonic() - heard[name] > limit:
                problem = f"{name} at {address} has not answered for {limit:g} s."
                raise errors.UnavailableError(None, None, problem)

    def _say_goodbye(self, process: int) -> None:
        if os.getpid() != process:
            return
        with contextlib.suppress(errors.OpError):
            reply = self._chief.send("leave", CLIENT, "has exited.", _LINGER_SECONDS)
            waiting.call_limited(reply.result, deadline=time.monotonic() + _LINGER_SECONDS)
