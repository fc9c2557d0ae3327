"""Who a barrier's workers are: their order, which are present, and which have finished."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from headrace._src.core import settings
from headrace._src.core.devices import DeviceSpec


@functools.cache
def sender_key(worker: str, turn: int) -> tuple[Any, ...] | None:
    """What puts gradients in the order of the workers. None for a device that names no task."""
    spec = DeviceSpec.from_string(worker)
    if spec.task is None:
        return None
    task = spec.job or "", spec.replica or 0, spec.task
    return (*task, spec.device_type or "", spec.device_index or 0), turn


@dataclass
class Roll:
    """The workers that went on from one checkpoint together."""

    states: Mapping[str, bytes]
    present: set[str] = field(default_factory=set)
    first_round: float = math.inf
    cut_round: int = -1


class Departures:
    """One that has only closed its session may open another, and is given the cluster's wait."""

    def __init__(self) -> None:
        self._counts_from: dict[str, float] = {}

    def add(self, worker: str, may_return: bool) -> None:
        grace = settings.cluster_wait() if may_return else 0
        self._counts_from.setdefault(worker, time.monotonic() + grace)

    def remove(self, worker: str) -> None:
        self._counts_from.pop(worker, None)

    def renew(self) -> None:
        """For a new chief: its workers may be starting too."""
        later = time.monotonic() + settings.cluster_wait()
        self._counts_from = dict.fromkeys(self._counts_from, later)

    def gone(self) -> list[str]:
        now = time.monotonic()
        return sorted(x or "a worker" for x, start in self._counts_from.items() if start <= now)
