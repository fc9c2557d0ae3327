"""The Ray actor through which other processes reach a task.

It holds the task itself, unless the task's own process has a session. A process that is not an
actor cannot be called, so then the actor relays: that process fetches each message from it.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import itertools
import math
import os
import queue
import threading
import time
import uuid
from concurrent.futures import Future
from typing import Any, NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from headrace._src.distribute import envelopes, read_ahead
from headrace._src.distribute.ray_cluster import NAMESPACE
from headrace._src.distribute.task import Task

_EXIT_SECONDS = 5
_LAST_REPLY_SECONDS, _SENDING_SECONDS = 2, 0.25
_SPARE_THREADS, _THREADS_A_TASK = 32, 8
"""A step that waits on a queue holds a thread, so each of the cluster's tasks brings some."""


class Surroundings(NamedTuple):
    """What makes an actor's process behave as the one that it serves for."""

    process: int
    folder: str
    environment: dict[str, str]
    cores: set[int] | None

    @classmethod
    def here(cls) -> Surroundings:
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        variables = {name: x for name, x in os.environ.items() if not name.startswith("RAY_")}
        return cls(os.getpid(), os.getcwd(), variables, cores)

    def adopt(self) -> None:
        os.environ.update(self.environment)
        with contextlib.suppress(OSError):
            os.chdir(self.folder)
        for descriptor in (1, 2):
            with contextlib.suppress(OSError):  # Where this fails, `tf.print` goes to Ray's logs.
                path = f"/proc/{self.process}/fd/{descriptor}"
                os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOCTTY), descriptor)
        for thread in os.listdir("/proc/self/task") if self.cores else ():
            with contextlib.suppress(OSError):
                os.sched_setaffinity(int(thread), self.cores or ())


class TaskActor:
    def __init__(self, name: str, relays: bool, surroundings: Surroundings) -> None:
        surroundings.adopt()
        self._task = None if relays else Task(name, is_served=True)
        self._counter = read_ahead.CallCounter() if envelopes.HAS_WINDOWS and not relays else None
        self._numbers = itertools.count()
        self._outgoing: queue.SimpleQueue[tuple[int, str, Any]] = queue.SimpleQueue()
        self._replies: dict[int, Future[Any]] = {}
        self._replied_at = -math.inf
        self._leases: dict[str, threading.Event] = {}

    def call(self, method: str, *arguments: Any) -> Any:
        if self._task is not None:
            try:
                return getattr(self._task, method)(*arguments)
            finally:
                if self._counter is not None:
                    self._counter.add_call()
        number, reply = next(self._numbers), Future[Any]()
        self._replies[number] = reply
        self._outgoing.put((number, method, arguments))
        return reply.result()

    def run(self, request: Any, *forwarded: Any) -> Any:
        """`call("run", ...)`, in envelopes. What other tasks have sent fills the request's gaps."""
        window, reply, message, given, ahead = envelopes.unpack(request)
        others = map(envelopes.unpack, forwarded)
        sends = self.call("run", *message, *(next(others) if x is None else x for x in given))
        if ahead is not None:
            sends[reply] = sends[reply], self._take_reading(ahead)
        packed = [envelopes.pack(x, window if n == reply else None) for n, x in enumerate(sends)]
        if reply is None:
            packed.append(None)  # The receipt: see Connection.runner.
        return packed[0] if len(packed) == 1 else packed

    def _take_reading(self, message: tuple[Any, ...]) -> read_ahead.Reading | None:
        """`message` would run a part, or is empty."""
        assert self._task is not None and self._counter is not None
        read = functools.partial(self._task.run, *message) if message else None
        return self._counter.take_reading(read)

    def counter_window(self) -> envelopes.Address | None:
        return None if self._counter is None else self._counter.window.address

    def can_map(self, window: envelopes.Address) -> bool:
        with contextlib.suppress(OSError):
            return envelopes.mapped(window) is not None
        return False

    def next_message(self) -> tuple[int, str, Any]:
        return self._outgoing.get()

    def reply(self, number: int, result: Any, error: Exception | None) -> None:
        self._replied_at = time.monotonic()
        future = self._replies.pop(number)
        future.set_result(result) if error is None else future.set_exception(error)

    def finish(self) -> None:
        """Lets the last replies out: one may be to the very step that told the task to exit."""
        deadline = time.monotonic() + _LAST_REPLY_SECONDS
        while self._replies and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(max(0, self._replied_at + _SENDING_SECONDS - time.monotonic()))

    def hold(self, client: str) -> None:
        """Does not return while the client lives."""
        self._leases.setdefault(client, threading.Event()).wait()

    def watch(self, client: str, lease: list[Any]) -> None:
        """`lease` has the result of the client's `hold`, which Ray fails if its owner dies."""

        def lose() -> None:
            with contextlib.suppress(ray.exceptions.RayError):
                ray.get(lease)
            self.call("lose", client)
            envelopes.mapped.cache_clear()
            self._leases.setdefault(client, threading.Event()).set()

        threading.Thread(target=lose, daemon=True).start()


def start(task_name: str, own: Task | None, cluster_size: int) -> tuple[str, Any]:
    """An actor on this machine that dies with this process, and its name."""
    name, node = uuid.uuid4().hex, ray.get_runtime_context().get_node_id()
    options = {
        "name": name,
        "namespace": NAMESPACE,
        "num_cpus": 0,
        "max_concurrency": _SPARE_THREADS + _THREADS_A_TASK * cluster_size,
        "enable_task_events": False,
        "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False),
    }
    actor: Any = (
        ray.remote(TaskActor).options(**options).remote(task_name, bool(own), Surroundings.here())
    )
    ray.get(actor.__ray_ready__.remote())
    return name, actor


def is_filled(actor: Any) -> bool | None:
    """None if it does not answer at once."""
    with contextlib.suppress(ray.exceptions.RayError):
        return ray.get(actor.call.remote("is_filled"), timeout=1)
    return None


def attend(actor: Any, own: Task | None) -> None:
    """Answers what the actor relays to `own`, and returns when the actor has died."""

    def answer(number: int, method: str, arguments: Any) -> None:
        try:
            actor.reply.remote(number, getattr(own, method)(*arguments), None)
        except Exception as error:
            actor.reply.remote(number, None, error)

    def leave() -> None:
        """A thread that is still inside Ray when that shuts down would abort the process."""
        if not has_left.is_set() and os.getpid() == process:
            with contextlib.suppress(ray.exceptions.RayError):
                ray.get(actor.finish.remote() if own else [], timeout=_EXIT_SECONDS)
            ray.kill(actor)
            has_left.wait(_EXIT_SECONDS)

    has_left, process = threading.Event(), os.getpid()
    atexit.register(leave)
    with contextlib.suppress(ray.exceptions.RayError, RuntimeError):
        while True:
            message = ray.get(actor.next_message.remote())
            threading.Thread(target=answer, args=message, daemon=True).start()
    has_left.set()
