"""What the manager knows of one version, and the handles that keep it loaded."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, Self

from headrace._src.core import errors
from headrace._src.serving.servables import Loader, State, VersionStatus


class Version:
    def __init__(self, name: str, number: int, loader: Loader, wake: Callable[[], None]) -> None:
        self.name, self.number, self.loader, self.wake = name, number, loader, wake
        self.state = State.START
        self.is_aspired = True
        self.is_busy = False
        """Whether a thread is in a call of its loader."""
        self.estimate: int | None = None
        self.reserved = 0
        self.servable: Any = None
        self.error: errors.OpError | None = None
        self.failures = 0
        self.retry_at = 0.0
        self.is_serving = False
        self.users: list[None] = []
        """An item for each handle. Unlike adding to a number, appending needs no lock."""

    @property
    def is_waiting(self) -> bool:
        """Whether it is yet to be loaded, and nothing is being done about that."""
        return self.state in (State.START, State.LOADING) and not self.is_busy

    def status(self) -> VersionStatus:
        if self.error is None:
            return VersionStatus(self.number, self.state)
        return VersionStatus(self.number, self.state, self.error.error_code, self.error.message)


class Handle:
    """Keeps a version loaded until `release`, the end of a `with` block, or its own deletion."""

    __slots__ = ("_held", "name", "servable", "version")

    def __init__(self, version: Version) -> None:
        version.users.append(None)
        self._held = [version]
        self.name, self.version, self.servable = version.name, version.number, version.servable

    def release(self, *exception: object) -> None:
        """It may be called more than once, and from any thread."""
        if not self._held:
            return
        try:
            version = self._held.pop()
        except IndexError:
            return
        self.servable = None
        version.users.pop()
        if not version.is_serving:
            version.wake()

    def release_after(self, result: Any) -> Any:
        """Gives `result`, and releases once it is done: a future, an iterator or a plain value."""
        if isinstance(result, Future):
            result.add_done_callback(self.release)
        elif isinstance(result, Iterator):
            return self._streamed(result)
        else:
            self.release()
        return result

    def _streamed(self, items: Iterator[Any]) -> Iterator[Any]:
        with self:
            yield from items

    def __enter__(self) -> Self:
        return self

    __exit__ = __del__ = release
