"""Running a stage on a GPU."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from headrace._src.backends.cuda.executable import CheckFailedError, GpuExecutable
from headrace._src.backends.cuda.gpu import Gpu
from headrace._src.compiler.tracing import Trace
from headrace._src.core import activity, devices, errors, waiting
from headrace._src.graph.cells import Cell
from headrace._src.ir.nodes import Node
from headrace._src.runtime.compiled import NativeStage
from headrace._src.runtime.measurements import StageFacts

_LISTED_TENSORS = 8


class GpuStage(NativeStage):
    """Its results stay on the GPU, and so do the variables that it uses."""

    def __init__(
        self,
        name: str,
        trace: Trace,
        slots: list[Any],
        gpu: Gpu,
        number: int,
        closing: waiting.Cancellation,
    ) -> None:
        to_read, to_write = (partial(x, gpu=gpu) for x in (Cell.shared_with, Cell.writable_on))
        super().__init__(name, trace, slots, (), to_read, to_write)
        self._gpu, self._device = gpu, devices.local_gpu(number)
        self._written = [cell for cell, take, _ in self._cells if take is to_write]
        self._executable = GpuExecutable(trace.program, gpu, closing)

    @property
    def constants(self) -> list[np.ndarray]:
        return [node.value for node in self._executable.step.constants]

    def run(self, slots: list[Any], deadline: float | None) -> None:
        trace, outputs = self._trace, list[Any]()
        call = self._call_with_state if self._locks else self._call
        try:
            call([slots[slot] for slot in trace.arrays], outputs, deadline)
        except (MemoryError, errors.ResourceExhaustedError) as error:
            raise errors.ResourceExhaustedError(None, None, f"{error} {self._largest()}") from None
        for slot, value in (*zip(trace.results, outputs, strict=False), *trace.constants.items()):
            slots[slot] = value

    def _call(self, inputs: list[Any], outputs: list[Any], deadline: float | None) -> None:
        try:
            if activity.listeners:
                span, times = self._timing(self._facts, self._device)
                with span:
                    outputs += self._executable.run(inputs, deadline, times)
            else:
                outputs += self._executable.run(inputs, deadline)
        except CheckFailedError as failed:
            raise self._error_of(failed.check, failed.values) from None
        finally:
            for array in filter(None, (cell.resident for cell in self._written)):
                array.forget_copies()  # One may have been made by someone who takes no lock.

    @cached_property
    def _facts(self) -> StageFacts:
        return self._facts_of(self._executable.step)

    def _largest(self) -> str:
        lines = ["The step's largest tensors are:"]
        for node, what in heapq.nlargest(_LISTED_TENSORS, self._tensors(), lambda x: _bytes(x[0])):
            size = f"{_bytes(node) / 2**20:9,.1f} MiB"
            lines.append(f"  {size}  {node.dtype}{list(node.shape)}  {what}")
        return "\n".join(lines)

    def _tensors(self) -> Iterator[tuple[Node, str]]:
        inputs, first = self._trace.program.inputs, len(self._trace.arrays)
        yield from ((node, "an input") for node in inputs[:first])
        for node, (cell, _, _) in zip(inputs[first:], self._cells, strict=True):
            yield node, f"the variable {cell.name}"
        for node, address in self._executable.step.addresses.items():
            if address.argument >= len(inputs):
                op = node.origin[-1].op if node.origin else None
                yield node, f"{op.name} ({op.type}), made at {op.line}" if op else "a loop's memory"


def _bytes(node: Node) -> int:
    return node.size * node.dtype.itemsize
