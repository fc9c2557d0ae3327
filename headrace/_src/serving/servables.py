"""The terms that the manager and its extensions share.

A servable is any object that clients compute with. A stream is the versions of one servable under
a name. A source announces the versions that a stream should have, with a loader for each.
"""

from __future__ import annotations

import abc
import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from headrace._src.core import errors, text


class State(enum.IntEnum):
    """Where a version is in its life. The numbers are those of TensorFlow Serving's replies."""

    UNKNOWN = 0
    START = 10
    LOADING = 20
    AVAILABLE = 30
    UNLOADING = 40
    END = 50


@dataclass(frozen=True)
class VersionStatus:
    """The error is that of the last try at loading. A version that is LOADING has more tries."""

    version: int
    state: State
    error_code: int = errors.OK
    error_message: str = ""


class Loader(abc.ABC):
    """Makes one version of a servable. The manager calls it on threads of its own."""

    def estimate_memory(self) -> int:
        """At least the bytes that the servable will hold.

        It is asked before each try at loading, and before anything is unloaded to make room. So it
        is also the place to raise if the version is plainly not whole. It should be quick.
        """
        return 0

    @abc.abstractmethod
    def load(self) -> Any:
        """The servable, ready for its first request."""

    def unload(self, servable: Any) -> None:
        """Frees what dropping the servable would not. No request is using it."""
        if callable(close := getattr(servable, "close", None)):
            close()

    def is_outdated(self) -> bool:
        """Whether what it loaded has turned out not to be whole, and should be loaded anew."""
        return False


class Target(Protocol):
    """What a source announces to: a manager."""

    def set_aspired_versions(self, name: str, loaders: Mapping[int, Loader]) -> None: ...

    def handle(self, name: str, version: int | None = None) -> Any: ...

    def statuses(self, name: str, version: int | None = None) -> list[VersionStatus]: ...

    def subscribe(self, listener: Callable[[str, VersionStatus], None]) -> None: ...


class Source(abc.ABC):
    """Finds versions, and announces them."""

    @abc.abstractmethod
    def start(self, target: Target) -> None:
        """From now until `close`, calls `target.set_aspired_versions`, from any thread."""

    def close(self) -> None:  # noqa: B027
        """Stops announcing."""


def not_found(name: str, version: int | None) -> errors.NotFoundError:
    request = f"Latest({name:.200})" if version is None else f"Specific({name:.200}, {version})"
    return errors.NotFoundError(None, None, f"Servable not found for request: {request}")


def as_op_error(error: BaseException) -> errors.OpError:
    """The code and the words of an error, without the frames and ops that it keeps alive."""
    if isinstance(error, errors.OpError):
        return errors.error_of(error.error_code, error.message)
    codes = {
        FileNotFoundError: errors.NOT_FOUND,
        PermissionError: errors.PERMISSION_DENIED,
        MemoryError: errors.RESOURCE_EXHAUSTED,
        NotImplementedError: errors.UNIMPLEMENTED,
        ValueError: errors.INVALID_ARGUMENT,
    }
    code = next((code for kind, code in codes.items() if isinstance(error, kind)), errors.UNKNOWN)
    return errors.error_of(code, str(error) or type(error).__name__)


def invalid(problem: str) -> errors.InvalidArgumentError:
    return errors.InvalidArgumentError(None, None, text.shortened(problem))
