"""A worker's way to the others: one call a round to the chief's task, which pairs the messages.

Only the name of a large message passes through the chief. It lies in a window if all the workers
are on one machine and it fits, and otherwise in Ray's object store.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import random
import secrets
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar

from headrace._src.core import devices, errors, locks, settings, waiting
from headrace._src.distribute import envelopes, rendezvous
from headrace._src.distribute.cluster_spec import ClusterSpec
from headrace._src.distribute.links import CLIENT, Link
from headrace._src.distribute.server import Server

Task = tuple[str, int]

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
        self._rounds, self._is_near = 0, False
        self._windows: dict[tuple[int, int], envelopes.Window] = defaultdict(envelopes.Window)
        jobs = {job: {n: x for (j, n), x in addresses.items() if j == job} for job, _ in addresses}
        Server(jobs, *own)
        for name, address in self._addresses.items():
            rendezvous.wait_for(address, name, awake=False)
        self._chief = Link.to(self._names[0], self._addresses[self._names[0]]).connection()
        self._is_near = self._share_memory()
        self.seeds = random.Random(self.swap([secrets.randbits(64)] * self.count)[0])
        atexit.register(self._say_goodbye, os.getpid())  # Last, to run before the server's own.

    def swap(self, messages: Sequence[Any]) -> list[Any]:
        """What it gives is valid until the next round. After a failure every round fails."""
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
        self._rounds += 1
        others = {id(x): x for to, x in enumerate(messages) if to != self.index}
        packed = {key: self._packed(x, number) for number, (key, x) in enumerate(others.items())}
        sent = [None if to == self.index else packed[id(x)] for to, x in enumerate(messages)]
        reply = self._chief.send("swap", CLIENT, self._names[self.index], self.index, sent)
        received = self._result(reply)
        self._lent = sent  # All have read the last round's, since all have come to this one.
        return [
            messages[sender] if sender == self.index else self._unpacked(sender, received[sender])
            for sender in range(self.count)
        ]

    def _share_memory(self) -> bool:
        """Whether every worker can see every other's windows."""
        window = envelopes.Window() if envelopes.HAS_WINDOWS else None
        addresses, sees_all = self.swap([window and window.address] * self.count), False
        with contextlib.suppress(OSError):
            sees_all = all(x and envelopes.mapped(x) is not None for x in addresses)
        return all(self.swap([sees_all] * self.count))

    def _packed(self, message: Any, number: int) -> Any:
        """Rounds take turns at two sets of windows, since the last round's may still be read."""
        address = self._windows[self._rounds % 2, number].address if self._is_near else None
        packed = envelopes.pack(message, address)
        return packed if isinstance(packed, bytes) else self._chief.store(packed)

    def _unpacked(self, sender: int, packed: Any) -> Any:
        name = self._names[sender]
        if not isinstance(packed, bytes):
            packed = self._result(self._chief.stored(packed, name))
        try:
            return envelopes.unpack(packed, borrow=True)
        except OSError:
            raise errors.UnavailableError(None, None, f"{name} has died.") from None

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
