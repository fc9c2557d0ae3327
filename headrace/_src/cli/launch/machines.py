"""What a launcher asks of a machine: its own, or through an actor, a node of a Ray cluster."""

from __future__ import annotations

import queue
import socket
import sys
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from headrace._src.cli.launch.processes import TaskProcess, share_of_cores
from headrace._src.distribute import rendezvous

_GRACE_SECONDS = 5


class TaskName(NamedTuple):
    job: str
    number: int

    def __str__(self) -> str:
        return f"{self.job} {self.number}"


class Line(NamedTuple):
    task: TaskName
    stream: int
    text: bytes


class MachineLostError(Exception):
    """A machine has died or cannot be reached."""


class Machine:
    def __init__(self, host: str, variables: Mapping[str, str]) -> None:
        """Each of its tasks gets the environment `variables`."""
        self._host, self._variables = host, variables
        self._reserved: list[socket.socket] = []
        self._processes: dict[TaskName, TaskProcess] = {}
        self._lines: queue.SimpleQueue[Line] = queue.SimpleQueue()

    def new_address(self) -> str:
        """On Linux the port stays bound, which keeps it from all but a task that asks for it."""
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((self._host, 0))
        port = holder.getsockname()[1]
        self._reserved.append(holder) if sys.platform == "linux" else holder.close()
        return f"{self._host}:{port}"

    def start(
        self, task: TaskName, arguments: Sequence[str], config: str, share: tuple[int, int]
    ) -> None:
        """`share` is the task's rank among those that divide the cores, and their number."""
        self._processes[task] = TaskProcess(
            arguments,
            {**self._variables, "TF_CONFIG": config},
            share_of_cores(*share),
            lambda stream, text: self._lines.put(Line(task, stream, text)),
        )

    def is_filled(self, address: str) -> bool | None:
        """Whether the server there has a variable with a value. None until it can say."""
        return (rendezvous.ask(address, rendezvous.FILLED) or {}).get("is_filled")

    def news(self) -> tuple[list[Line], dict[TaskName, int]]:
        """What has been printed since the last time, and the statuses of tasks that have ended."""
        statuses = {task: process.status() for task, process in self._processes.items()}
        ended = {task: status for task, status in statuses.items() if status is not None}
        return self.stop(list(ended)), ended

    def stop(self, tasks: Sequence[TaskName]) -> list[Line]:
        """Gives what any task has printed since the last time."""
        processes = [self._processes.pop(task) for task in tasks if task in self._processes]
        for process in processes:
            process.ask_to_end()
        deadline = time.monotonic() + _GRACE_SECONDS
        for process in processes:
            process.finish(deadline)
        return [self._lines.get() for _ in range(self._lines.qsize())]
