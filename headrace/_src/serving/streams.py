"""The versions of one servable. Only the manager's lock holder changes them."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from headrace._src.serving.policies import Transition
from headrace._src.serving.servables import Loader, State, VersionStatus
from headrace._src.serving.versions import Version

_KEPT_ENDED = 100
"""How many unloaded versions a stream goes on reporting."""


class Stream:
    def __init__(self, name: str, wake: Callable[[], None]) -> None:
        self.name, self._wake = name, wake
        self.versions: list[Version] = []
        """Oldest first. A number is there twice while one loader takes over from another."""
        self.serving: dict[int | None, Version] = {}
        """The available ones by number, and the latest by None. It is replaced, never changed."""
        self._ended: dict[int, VersionStatus] = {}

    def aspire(self, loaders: Mapping[int, Loader]) -> None:
        kept = set()
        for version in self.versions:
            is_wanted = loaders.get(version.number) is version.loader
            is_past_return = not version.is_aspired and version.state > State.AVAILABLE
            version.is_aspired = is_wanted and not is_past_return
            if version.is_aspired:
                kept.add(version.number)
        for number in sorted(loaders.keys() - kept):
            self.versions.append(Version(self.name, number, loaders[number], self._wake))

    def publish(self) -> None:
        serving = {x.number: x for x in self.versions if x.state is State.AVAILABLE}
        latest = {None: serving[max(serving)]} if serving else {}
        for version in serving.values():
            version.is_serving = True
        self.serving = {**serving, **latest}  # type: ignore[dict-item]
        # Only now, so that a request which finds a version closed will find its successor.
        for version in self.versions:
            version.is_serving = serving.get(version.number) is version

    def forget_ended(self) -> None:
        for version in [x for x in self.versions if x.state is State.END and not x.is_aspired]:
            self.versions.remove(version)
            self._ended.pop(version.number, None)
            self._ended[version.number] = version.status()
        while len(self._ended) > _KEPT_ENDED:
            del self._ended[next(iter(self._ended))]

    def statuses(self) -> list[VersionStatus]:
        ranked = sorted(self.versions, key=lambda x: (x.is_serving, x.is_aspired))
        by_number = self._ended | {x.number: x.status() for x in ranked}
        return [by_number[number] for number in sorted(by_number, reverse=True)]

    def transition(self) -> Transition:
        transition = Transition([], [], [], [], [])
        for version in sorted(self.versions, key=lambda x: x.number):
            if version.state is State.AVAILABLE:
                group = transition.staying if version.is_aspired else transition.leaving
            elif version.state is State.UNLOADING:
                group = transition.unloading
            elif version.is_aspired:
                group = transition.missing if version.estimate is None else transition.arriving
            else:
                continue
            group.append(version.number)
        return transition
