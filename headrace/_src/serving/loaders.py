"""Loaders that are made of functions, or of other loaders."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from headrace._src.core import errors
from headrace._src.serving.servables import Loader, State, Target


class FunctionLoader(Loader):
    """Its servable is what `load()` gives."""

    def __init__(self, load: Callable[[], Any], memory: int = 0) -> None:
        self._load, self._memory = load, memory

    def estimate_memory(self) -> int:
        return self._memory

    def load(self) -> Any:
        return self._load()


class CompositeLoader(Loader):
    """Several servables as one version, which go live together or not at all.

    Its servable is what `combine` makes of the parts, which it gets as keywords.
    """

    def __init__(self, parts: Mapping[str, Loader], combine: Callable[..., Any] = dict) -> None:
        self._parts, self._combine = dict(parts), combine
        self._loaded: dict[int, ExitStack] = {}

    def estimate_memory(self) -> int:
        return sum(part.estimate_memory() for part in self._parts.values())

    def load(self) -> Any:
        with ExitStack() as unloads:
            servables = {}
            for name, part in self._parts.items():
                servables[name] = part.load()
                unloads.callback(part.unload, servables[name])
            whole = self._combine(**servables)
            self._loaded[id(whole)] = unloads.pop_all()
        return whole

    def unload(self, servable: Any) -> None:
        self._loaded.pop(id(servable)).close()

    def is_outdated(self) -> bool:
        return any(part.is_outdated() for part in self._parts.values())


class DeltaLoader(Loader):
    """Builds a version of a stream on the latest earlier one that is available.

    `build` gets that one's servable, which is still in use and must not be changed, and its number.
    Both are None if there is none, as at the start or under the resource-preserving policy.
    """

    def __init__(
        self,
        target: Target,
        name: str,
        version: int,
        build: Callable[[Any, int | None], Any],
        memory: int = 0,
    ) -> None:
        self._target, self._name, self._version = target, name, version
        self._build, self._memory = build, memory

    def estimate_memory(self) -> int:
        return self._memory

    def load(self) -> Any:
        for status in self._target.statuses(self._name):
            if status.state is State.AVAILABLE and status.version < self._version:
                try:
                    handle = self._target.handle(self._name, status.version)
                except errors.NotFoundError:
                    continue
                with handle:
                    return self._build(handle.servable, handle.version)
        return self._build(None, None)
