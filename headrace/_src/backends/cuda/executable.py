"""What the runtime sees of this back end: a program in, and a run of it on one GPU out."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, count
from typing import Any, NamedTuple

import numpy as np

from headrace._src.backends.cuda import codegen
from headrace._src.backends.cuda.codegen import Choice, Command, Launch, Multiply, Report, Run
from headrace._src.backends.cuda.gpu import Gpu, Handle
from headrace._src.backends.llvm import jit
from headrace._src.compiler import pipeline
from headrace._src.compiler.memory import ALIGNMENT, Address
from headrace._src.core import activity, settings, waiting
from headrace._src.core.activity import Kind
from headrace._src.core.device_arrays import DeviceArray
from headrace._src.ir import nodes
from headrace._src.ir.nodes import Program

_LARGEST_PACKED = 16 << 20
"""A larger feed is copied by itself, so as not to pin that much of the host's memory."""
_KEPT_GRAPHS = 8
_WORD = 8
"""The bytes of the status, and of each result that is a scalar."""
_PART_ALIGNMENT = 256

Arguments = tuple[int, ...]
"""The addresses that a step is called with: its own, the status and the evidence."""


class _Call(NamedTuple):
    arguments: Arguments
    deadline: float | None
    times: np.ndarray | None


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

    def __init__(
        self, program: Program, gpu: Gpu, closing: waiting.Cancellation | None = None
    ) -> None:
        self._closing = closing or waiting.Cancellation()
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
        tasks = enumerate(self.step.walk(), 1)
        self._checks = {n: task for n, (task, _) in tasks if isinstance(task, nodes.Check)}
        self._reply_bytes = _WORD * (1 + sum(not x.ndim for x in self._outputs))
        self._graphs: dict[Run, dict[Arguments, Handle | None]] = {}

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
        """All memory is taken before any work is begun, and the scratch memory last."""
        gpu = self.gpu
        if self._needs_blas:
            gpu.blas()
        self._constants = self._constants or [gpu.put(x.value) for x in self.step.constants]
        inputs = [x if _is_packed(x) else gpu.put(x) for x in inputs]
        outputs = [DeviceArray(gpu, x.shape, x.dtype) if x.ndim else None for x in self._outputs]
        feeds, offsets = self._packed(inputs)
        arguments = self._arguments(inputs, offsets, outputs, len(feeds))
        gpu.copy_in(arguments[codegen.STATUS.argument], feeds)
        self._perform(self.code.commands, _Call(arguments, deadline, times))
        words = iter(self._reply(arguments, self._reply_bytes)[1:])
        pairs = zip(outputs, self._outputs, strict=True)
        return [array or _scalar(next(words), node.dtype) for array, node in pairs]

    def _packed(self, inputs: Sequence[Any]) -> tuple[np.ndarray, list[int]]:
        """What the scratch memory is to start with, and where each input is in that."""
        sizes = (_aligned(x.nbytes) if _is_packed(x) else 0 for x in inputs)
        *offsets, end = accumulate(sizes, initial=_aligned(self._reply_bytes))
        block = self.gpu.pinned(end)[:end]
        block[:_WORD] = 0
        for x, offset in zip(inputs, offsets, strict=True):
            if _is_packed(x) and x.size:
                np.ndarray(x.shape, x.dtype, block, offset)[...] = x
        return block, offsets

    def _arguments(
        self,
        inputs: Sequence[Any],
        offsets: Sequence[int],
        outputs: Sequence[DeviceArray | None],
        packed_bytes: int,
    ) -> Arguments:
        evidence = _aligned(packed_bytes, _PART_ALIGNMENT)
        arena = evidence + _aligned(self.code.evidence_bytes, _PART_ALIGNMENT)
        start = self.gpu.scratch(arena + max(1, self.step.arena_bytes))
        placed, scalars = zip(inputs, offsets, strict=True), count(start + _WORD, _WORD)
        return (
            *(start + offset if _is_packed(x) else x.address for x, offset in placed),
            *(x.address if x else next(scalars) for x in outputs),
            *(x.address for x in self._constants),
            start + arena,
            start,
            start + evidence,
        )

    def _reply(self, arguments: Arguments, size: int = _WORD) -> np.ndarray:
        """Waits for the GPU, and gives its scratch memory's first words, or raises for a check."""
        block = self.gpu.pinned(size)[:size]
        self.gpu.copy_out(block, arguments[codegen.STATUS.argument])
        self.gpu.wait()
        words = block.view(np.int64)
        if status := words[0]:
            check, start = self._checks[status], arguments[codegen.EVIDENCE.argument]
            places = [start + offset for offset in codegen.evidence_offsets(check)[:-1]]
            raise CheckFailedError(check, self._values(check, places))
        return words

    def _values(self, check: nodes.Check, places: Sequence[int]) -> list[np.ndarray]:
        pairs = zip(places, check.inputs, strict=True)
        return [self.gpu.read(place, x.shape, x.dtype) for place, x in pairs]

    def _perform(self, commands: Sequence[Command], call: _Call) -> None:
        for command in commands:
            if isinstance(command, Choice):
                for body in self._chosen(command, call):
                    self._perform(body, call)
            elif isinstance(command, Report):
                self._reply(call.arguments)
                report = self._checks[command.position]
                report.explain(*self._values(report, _resolved(command.values, call.arguments)))
            elif call.times is None:
                self._launch(command, call.arguments)
            else:
                for launch in command.launches:
                    self._time(launch, call.arguments, call.times[launch.row])

    def _chosen(self, choice: Choice, call: _Call) -> Iterator[Sequence[Command]]:
        """The bodies to run, one after another."""
        if not choice.repeats:
            number = self._selector(choice, call.arguments)
            yield choice.bodies[number if 0 <= number < len(choice.bodies) else -1]
            return
        while self._selector(choice, call.arguments):
            if call.deadline is not None and time.monotonic() > call.deadline:
                raise waiting.deadline_exceeded()
            self._closing.check()
            yield choice.bodies[0]

    def _selector(self, choice: Choice, arguments: Arguments) -> int:
        if self._checks:
            self._reply(arguments)  # After a failed check it would never change.
        (address,) = _resolved([choice.selector], arguments)
        return int(self.gpu.read(address, (), choice.dtype))

    def _launch(self, run: Run, arguments: Arguments) -> None:
        graph = self._graph_for(run, arguments) if len(run.launches) > 1 else None
        if graph:
            self.gpu.replay(graph)
        else:
            self._issue(run.launches, arguments)

    def _graph_for(self, run: Run, arguments: Arguments) -> Handle | None:
        """A graph holds addresses. It is captured when the same ones come a second time."""
        graphs = self._graphs.setdefault(run, {})
        if arguments not in graphs:
            if len(graphs) >= _KEPT_GRAPHS:
                del graphs[next(iter(graphs))]
            graphs[arguments] = None
        elif graphs[arguments] is None:
            graphs[arguments] = self.gpu.capture(partial(self._issue, run.launches, arguments))
        return graphs[arguments]

    def _issue(self, launches: Sequence[Launch | Multiply], arguments: Arguments) -> None:
        for launch in launches:
            pointers = _resolved(launch.pointers, arguments)
            if isinstance(launch, Multiply):
                a, b, result = pointers
                self.gpu.blas().multiply(launch.gemm, a, b, result, self._may_round)
            else:
                parameters = [*pointers, *launch.numbers]
                self.gpu.launch(self._kernels[launch.name], launch.blocks, parameters)

    def _time(self, launch: Launch | Multiply, arguments: Arguments, row: np.ndarray) -> None:
        self.gpu.wait()
        start = time.perf_counter_ns()
        self._issue([launch], arguments)
        self.gpu.wait()
        row += time.perf_counter_ns() - start, 1


def _is_packed(value: Any) -> bool:
    return not isinstance(value, DeviceArray) and value.nbytes <= _LARGEST_PACKED


def _resolved(addresses: Sequence[Address], arguments: Arguments) -> list[int]:
    return [arguments[address.argument] + address.offset for address in addresses]


def _scalar(word: np.int64, dtype: np.dtype[Any]) -> np.ndarray:
    return np.frombuffer(word.tobytes(), dtype, 1).reshape(()).copy()
