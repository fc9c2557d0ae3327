"""A job's tasks, dealt to machines and given their addresses."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Collection, Sequence

from headrace._src.cli.launch.machines import Line, Machine, MachineLostError, TaskName

_PLACEHOLDER = re.compile(r"\{(job|index|ps_hosts|worker_hosts)\}")


class Cluster:
    def __init__(
        self, tasks: Sequence[TaskName], machines: Sequence[Machine], arguments: Sequence[str]
    ) -> None:
        """`arguments` are those of `headrace run`."""
        self._machines, self._arguments = machines, arguments
        self._homes = {task: machines[n % len(machines)] for n, task in enumerate(tasks)}
        self._jobs: dict[str, list[str]] = {}
        for task, machine in self._homes.items():
            self._jobs.setdefault(task.job, []).append(machine.new_address())

    def start(self, task: TaskName) -> None:
        config = {"cluster": self._jobs, "task": {"type": task.job, "index": task.number}}
        values = {f"{job}_hosts": ",".join(self._jobs.get(job, ())) for job in ("ps", "worker")}
        values |= {"job": task.job, "index": str(task.number)}
        arguments = [_PLACEHOLDER.sub(lambda found: values[found[1]], x) for x in self._arguments]
        self._homes[task].start(task, arguments, json.dumps(config), self._share(task))

    def _share(self, task: TaskName) -> tuple[int, int]:
        """A machine's workers divide its cores. Other tasks mostly wait, and may use them all."""
        if task.job != "worker":
            return 0, 1
        home = self._homes[task]
        peers = [x for x, machine in self._homes.items() if machine is home and x.job == task.job]
        return peers.index(task), len(peers)

    def is_filled(self, server: TaskName) -> bool | None:
        return self._homes[server].is_filled(self._jobs[server.job][server.number])

    def news(self) -> tuple[list[Line], dict[TaskName, int]]:
        news = [machine.news() for machine in self._machines]
        lines = [line for printed, _ in news for line in printed]
        return lines, {task: status for _, ended in news for task, status in ended.items()}

    def stop(self, tasks: Collection[TaskName]) -> list[Line]:
        """Gives what was still to be printed."""
        lines = []
        for machine in self._machines:
            with contextlib.suppress(MachineLostError):
                lines += machine.stop(list(tasks))
        return lines
