"""What the runtime sees of this back end: a program in, and a run of it on one GPU out."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from headrace._src.backends.cuda import codegen
from headrace._src.backends.cuda.arrays import DeviceArray
from headrace._src.backends.cuda.codegen import Choice, Command, Launch, Multiply, Run
from headrace._src.backends.cuda.gpu import Gpu
from headrace._src.backends.llvm import jit
from headrace._src.compiler import pipeline
from headrace._src.compiler.memory import ALIGNMENT
from headrace._src.core import activity, settings, waiting
from headrace._src.core.activity import Kind
from headrace._src.ir import nodes
from headrace._src.ir.nodes import Program

_LARGEST_PACKED = 16 << 20
"""A larger feed is copied by itself, so as not to pin that much of the host's memory."""
_KEPT_GRAPHS = 8
_STATUS = np.dtype(np.int64)


class CheckFailedError(Exception):
    def __init__(self, check: nodes.Check, values: list[np.ndarray]) -> None:
        self.check, self.values = check, values


def _aligned(size: int, multiple: int = ALIGNMENT) -> int:
    return size + -size % multiple


class GpuExecutable:
    """The GPU's scratch memory holds, in order: the status, the results that are scalars, the feeds
    from the host, the evidence and the arena. So one copy takes all the feeds there, and one brings
    back all that the host is likely to want.
    """

    def __init__(self, program: Program, gpu: Gpu) -> None:
        self.gpu, self._outputs = gpu, program.outputs
        self._may_round = bool(settings.behavior.tensor_float_32)
        with jit.lock:
            with activity.span(Kind.COMPILE, "fusing and planning memory"):
                self.step = pipeline.lower_for_gpu(program)
            with activity.span(Kind.COMPILE, "writing LLVM IR"):
                self.code = codegen.emit_step(self.step, gpu.target)
            ptx = {x: jit.object_code(text, gpu.target) for x, text in self.code.modules.items()}
        with activity.span(Kind.COMPILE, "loading kernels"):
            self._kernels = {name: gpu.call(gpu.load, name, text) for name, text in ptx.items()}
        self._needs_blas = self.code.needs_blas
        self._constants: list[DeviceArray] = []
        self._checks = {n: x for n, (x, _) in enumerate(self.step.walk(), 1)}
        self._reply_bytes = _STATUS.itemsize * (1 + sum(not x.ndim for x in self._outputs))
        self._graphs: dict[Run, dict[tuple[int, ...], Any]] = {}

    def run(
        self, inputs: Sequence[Any], deadline: float | None, times: np.ndarray | None = None
    ) -> list[Any]:
        """The results: arrays on the GPU, but for scalars. The inputs may be anywhere.

        With `times`, which has a row of nanoseconds and calls for each kernel after a spare one,
        it waits for each kernel.
        """
        return self.gpu.call(self._run, inputs, deadline, times)

    def _run(
        self, inputs: Sequence[Any], deadline: float | None, times: np.ndarray | None
    ) -> list[Any]:
        gpu = self.gpu
        if self._needs_blas:
            gpu.blas()  # Its workspace, like all memory, is taken before any work is begun.
        self._constants = self._constants or [gpu.put(x.value) for x in self.step.constants]
        inputs = [x if _is_packed(x) else gpu.put(x) for x in inputs]
        offsets = self._feed_offsets(inputs)
        evidence = _aligned(offsets[-1], 256)
        arena = evidence + _aligned(self.code.evidence_bytes, 256)
        start = gpu.scratch(arena + self.step.arena_bytes + 1)
        outputs = [DeviceArray(gpu, x.shape, x.dtype) if x.ndim else x for x in self._outputs]
        scalars = iter(range(start + _STATUS.itemsize, start + offsets[0], _STATUS.itemsize))
        arguments = (
            *(start + at if _is_packed(x) else x.address for x, at in zip(inputs, offsets)),  # noqa: B905
            *(x.address if x.ndim else next(scalars) for x in outputs),  # type: ignore[union-attr]
            *(x.address for x in self._constants),
            *(start + arena, start, start + evidence),
        )
        gpu.copy_in(start, self._packed(inputs, offsets))
        self._perform(self.code.commands, arguments, deadline, times)
        replies = iter(self._reply(arguments, self._reply_bytes)[1:])
        return [x if x.ndim else _scalar(next(replies), x.dtype) for x in outputs]

    def _feed_offsets(self, inputs: Sequence[Any]) -> list[int]:
        offsets = [_aligned(self._reply_bytes)]
        for x in inputs:
            offsets.append(offsets[-1] + _is_packed(x) * _aligned(x.nbytes))
        return offsets

    def _packed(self, inputs: Sequence[Any], offsets: list[int]) -> np.ndarray:
        block = self.gpu.pinned(offsets[-1])[: offsets[-1]]
        block[: _STATUS.itemsize] = 0
        for x, offset in zip(inputs, offsets):  # noqa: B905
            if _is_packed(x) and x.size:
                np.ndarray(x.shape, x.dtype, block, offset)[...] = x
        return block

    def _reply(self, arguments: tuple[int, ...], size: int = _STATUS.itemsize) -> np.ndarray:
        """Waits for the GPU, and gives its scratch memory's first words, or raises for a check."""
        block = self.gpu.pinned(size)[:size]
        self.gpu.copy_out(block, arguments[codegen.STATUS.argument])
        self.gpu.wait()
        words = block.view(_STATUS)
        if words[0]:
            check = self._checks[words[0]]
            assert isinstance(check, nodes.Check)
            start = arguments[codegen.EVIDENCE.argument]
            places = (start + offset for offset in codegen.evidence_offsets(check))
            raise CheckFailedError(check, self._values(check, places))
        return words

    def _values(self, check: nodes.Node, places: Iterator[int]) -> list[np.ndarray]:
        return [self.gpu.read(next(places), x.shape, x.dtype) for x in check.inputs]

    def _perform(
        self,
        commands: Sequence[Command],
        arguments: tuple[int, ...],
        deadline: float | None,
        times: np.ndarray | None,
    ) -> None:
        for command in commands:
            if isinstance(command, Run):
                self._launch(command, arguments, times)
            elif isinstance(command, Choice):
                for body in self._chosen(command, arguments, deadline):
                    self._perform(body, arguments, deadline, times)
            else:
                self._reply(arguments)
                report = self._checks[command.position]
                assert isinstance(report, nodes.Report)
                report.explain(*self._values(report, iter(_resolved(command.values, arguments))))

    def _chosen(
        self, choice: Choice, arguments: tuple[int, ...], deadline: float | None
    ) -> Iterator[Sequence[Command]]:
        """The bodies to run, one after another."""
        (address,), bodies = _resolved([choice.selector], arguments), choice.bodies
        while True:
            selector = int(self.gpu.read(address, (), choice.dtype))
            if self.code.evidence_bytes:
                self._reply(arguments)
            if not choice.repeats:
                yield bodies[selector if 0 <= selector < len(bodies) else -1]
            if not (choice.repeats and selector):
                return
            if deadline is not None and time.monotonic() > deadline:
                raise waiting.deadline_exceeded()
            yield bodies[0]

    def _launch(self, run: Run, arguments: tuple[int, ...], times: np.ndarray | None) -> None:
        """A graph holds addresses. It is captured when the same ones come a second time."""
        if times is not None:
            for launch in run.launches:
                self._time(partial(self._issue, [launch], arguments), times[launch.row])
            return
        graphs = self._graphs.setdefault(run, {})
        if arguments not in graphs or len(run.launches) == 1:
            if len(graphs) >= _KEPT_GRAPHS:
                del graphs[next(iter(graphs))]
            self._issue(run.launches, arguments)
            graphs[arguments] = None
            return
        if graphs[arguments] is None:
            graphs[arguments] = self.gpu.capture(partial(self._issue, run.launches, arguments))
        self.gpu.replay(graphs[arguments])

    def _issue(self, launches: Sequence[Launch | Multiply], arguments: tuple[int, ...]) -> None:
        for launch in launches:
            pointers = _resolved(launch.pointers, arguments)
            if isinstance(launch, Multiply):
                self.gpu.blas().multiply(launch.gemm, *pointers, self._may_round)  # type: ignore[call-arg, arg-type]
            else:
                parameters = [*pointers, *launch.numbers]
                self.gpu.launch(self._kernels[launch.name], launch.blocks, parameters)

    def _time(self, issue: Callable[[], None], row: np.ndarray) -> None:
        self.gpu.wait()
        start = time.perf_counter_ns()
        issue()
        self.gpu.wait()
        row += time.perf_counter_ns() - start, 1


def _is_packed(value: Any) -> bool:
    return not isinstance(value, DeviceArray) and value.nbytes <= _LARGEST_PACKED


def _resolved(addresses: Sequence[Any], arguments: tuple[int, ...]) -> list[int]:
    return [arguments[address.argument] + address.offset for address in addresses]


def _scalar(word: np.int64, dtype: np.dtype[Any]) -> np.ndarray:
    return np.frombuffer(word.tobytes(), dtype, 1).reshape(()).copy()
