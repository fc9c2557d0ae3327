"""What a step with GPUs needs between its stages: copies to the host, and GPUs side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from headrace._src.compiler.staging import Stage
from headrace._src.core import threads
from headrace._src.core.device_arrays import DeviceArray

Run = Callable[[list[Any], float | None], None]
"""What runs on a step's slots, until a deadline."""


def download(slots: list[Any], which: Iterable[int]) -> None:
    for slot in which:
        # Each slot is read once, since another stage's thread may be downloading it too.
        if isinstance(value := slots[slot], DeviceArray):
            slots[slot] = value.on_host()


def then_download(run: Run, which: Sequence[int], slots: list[Any], deadline: float | None) -> None:
    """Each copy is new, so that a session can give it away."""
    run(slots, deadline)
    for slot in which:
        if isinstance(value := slots[slot], DeviceArray):
            slots[slot] = value.download()


def arranged(stages: Sequence[Stage], runs: Sequence[Run]) -> list[tuple[Run, list[int]]]:
    """What to run in turn, each with the slots that are spent afterwards."""
    steps: list[tuple[Run, list[int]]] = []
    pairs = zip(stages, runs, strict=True)
    for _, found in groupby(pairs, lambda pair: pair[0].level):
        level = list(found)
        each = [partial(_after_download, run, stage.static_inputs) for stage, run in level]
        spent = [slot for stage, _ in level for slot in stage.spent]
        has_several = len({stage.gpu for stage, _ in level} - {None}) > 1
        steps.append((partial(_together if has_several else _in_turn, each), spent))
    return steps


def _after_download(run: Run, which: list[int], slots: list[Any], deadline: float | None) -> None:
    download(slots, which)
    run(slots, deadline)


def _in_turn(runs: Sequence[Run], slots: list[Any], deadline: float | None) -> None:
    for run in runs:
        run(slots, deadline)


def _together(runs: Sequence[Run], slots: list[Any], deadline: float | None) -> None:
    """A thread that waits for its GPU lets the others run."""
    with threads.meanwhile(partial(run, slots, deadline) for run in runs[1:]):
        runs[0](slots, deadline)
