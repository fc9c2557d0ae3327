"""A task's process, which cannot outlive the one that started it, and nor can its children."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO

_LONGEST_LINE = 1 << 16
_DRAIN_SECONDS = 1
"""Another process may hold a dead task's output open."""
_GUARD = "import os; os.read(0, 1); os.killpg(0, 9)"
"""It leads the task's process group. Its input ends when we close it, or die in any way."""


class TaskProcess:
    def __init__(
        self,
        arguments: Sequence[str],
        variables: Mapping[str, str],
        cores: set[int] | None,
        on_line: Callable[[int, bytes], None],
    ) -> None:
        """`on_line` is given 1 for standard output or 2 for standard error, and a line."""
        guard = [sys.executable, "-I", "-S", "-c", _GUARD]
        self._guard = subprocess.Popen(guard, stdin=subprocess.PIPE, process_group=0)
        with _confined_to(cores):
            self._process = subprocess.Popen(
                [sys.executable, "-m", "headrace", "run", *arguments],
                env={**os.environ, "PYTHONUNBUFFERED": "1", **variables},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                process_group=self._guard.pid,
            )
        pipes = {1: self._process.stdout, 2: self._process.stderr}
        self._readers = [
            threading.Thread(target=_read_lines, args=(*pair, on_line), daemon=True)
            for pair in pipes.items()
        ]
        for reader in self._readers:
            reader.start()

    def status(self) -> int | None:
        """None while it runs, and minus the signal's number if one killed it."""
        return self._process.poll()

    def ask_to_end(self) -> None:
        self._process.terminate()

    def finish(self, deadline: float) -> None:
        """Kills whatever is left of it at `deadline`, and collects the last of its output."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0, deadline - time.monotonic()))
        self._guard.communicate()
        self._process.kill()  # It may have left its group.
        self._process.wait()
        drained = time.monotonic() + _DRAIN_SECONDS
        for reader in self._readers:
            reader.join(max(0, drained - time.monotonic()))


def _read_lines(stream: int, pipe: IO[bytes], on_line: Callable[[int, bytes], None]) -> None:
    with pipe:
        while line := pipe.readline(_LONGEST_LINE):
            on_line(stream, line.removesuffix(b"\n"))


def share_of_cores(rank: int, count: int) -> set[int] | None:
    """The cores for one of `count` workers. None where a process cannot be confined."""
    if not hasattr(os, "sched_getaffinity"):
        return None
    cores = sorted(os.sched_getaffinity(0))
    start, end = (n * len(cores) // count for n in (rank, rank + 1))
    return set(cores[start : max(end, start + 1)])


@contextlib.contextmanager
def _confined_to(cores: set[int] | None) -> Iterator[None]:
    """A new process takes its cores from the thread that starts it."""
    if cores is None:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
