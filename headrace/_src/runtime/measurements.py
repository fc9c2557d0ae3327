"""The details that the runtime attaches to the spans of stages and of interpreted ops."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from headrace._src.compiler.accounting import KernelFacts, Source

Shapes = list[tuple[int, ...] | None]
"""Those of an op's outputs, with None for what is not an array."""


@dataclass(eq=False)
class StageFacts:
    kernels: list[KernelFacts]
    arena_bytes: int
    shapes: dict[str, Shapes]
    """For each op of the stage, by name."""
    buffers: dict[str, list[int]]
    """The sizes of those that each op fills. One that is fused away has none."""


class NativeCall(NamedTuple):
    stage: StageFacts
    times: np.ndarray
    """The nanoseconds and the calls of each kernel."""

    def kernels(self) -> Iterator[tuple[KernelFacts, int, int]]:
        """The kernels that ran, in order, with their nanoseconds and calls."""
        rows = zip(self.stage.kernels, self.times.tolist(), strict=True)
        return ((kernel, time, calls) for kernel, (time, calls) in rows if calls)


class InterpretedOp(NamedTuple):
    source: Source
    shapes: Shapes
