"""Which versions of a model to serve, and in what order to swap them."""

from __future__ import annotations

import abc
from collections.abc import Collection
from dataclasses import dataclass


class VersionChoice(abc.ABC):
    @abc.abstractmethod
    def choose(self, found: Collection[int]) -> set[int]:
        """The versions to serve, of those that are found."""


@dataclass(frozen=True)
class Latest(VersionChoice):
    num_versions: int = 1

    def choose(self, found: Collection[int]) -> set[int]:
        return set(sorted(found, reverse=True)[: self.num_versions])


@dataclass(frozen=True)
class All(VersionChoice):
    def choose(self, found: Collection[int]) -> set[int]:
        return set(found)


@dataclass(frozen=True)
class Specific(VersionChoice):
    versions: Collection[int]

    def choose(self, found: Collection[int]) -> set[int]:
        return set(found).intersection(self.versions)


@dataclass(frozen=True)
class Transition:
    """The versions of one stream, on the way to those that are aspired. Each list ascends."""

    staying: list[int]
    """Available, and aspired."""
    leaving: list[int]
    """Available, but no longer aspired."""
    unloading: list[int]
    """Closed to new requests, but still in memory."""
    arriving: list[int]
    """Aspired, and loading or ready to."""
    missing: list[int]
    """Aspired, but failed or not yet examined."""


class SwapPolicy(abc.ABC):
    """Decides the order of loads and unloads. The manager asks again after every change."""

    @abc.abstractmethod
    def to_unload(self, transition: Transition) -> list[int]:
        """Those of `transition.leaving` that may go now."""

    @abc.abstractmethod
    def may_load(self, transition: Transition) -> bool:
        """Whether those of `transition.arriving` may load now."""


class AvailabilityPreserving(SwapPolicy):
    """The last old version goes only once a new one is available."""

    def to_unload(self, transition: Transition) -> list[int]:
        is_needed = not transition.staying and (transition.arriving or transition.missing)
        return transition.leaving[:-1] if is_needed else transition.leaving

    def may_load(self, transition: Transition) -> bool:
        return True


class ResourcePreserving(SwapPolicy):
    """Old versions go before a new one loads, so the two are never in memory together."""

    def to_unload(self, transition: Transition) -> list[int]:
        has_successor = transition.staying or transition.arriving or not transition.missing
        return transition.leaving if has_successor else transition.leaving[:-1]

    def may_load(self, transition: Transition) -> bool:
        return not (transition.leaving or transition.unloading)
