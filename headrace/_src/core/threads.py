"""Work on another thread. Unlike a ThreadPoolExecutor, it goes on working as Python exits."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


def start(function: Callable[..., T], *arguments: Any) -> Future[T]:
    """Calls `function` on a new thread, or at once if none can be started."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    try:
        threading.Thread(target=run, name="headrace").start()
    except RuntimeError:
        run()
    return future


@contextmanager
def meanwhile(jobs: Iterable[Callable[[], object]]) -> Iterator[None]:
    """Runs each job on a thread beside the block. It ends with the last, and raises any error."""
    futures = list(map(start, jobs))
    try:
        yield
    finally:
        wait(futures)
    for future in futures:
        future.result()
