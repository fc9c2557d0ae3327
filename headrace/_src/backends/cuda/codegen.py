"""A step as commands for a stream, and a module of LLVM IR for each kernel that is distinct."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from headrace._src.backends.cuda import nests, products
from headrace._src.backends.cuda.blas import Gemm
from headrace._src.backends.cuda.grid import THREADS, GridEmitter, GridFunction
from headrace._src.backends.llvm import jit
from headrace._src.backends.llvm.assembly import BOOL, INT64, Value
from headrace._src.backends.llvm.target import Target
from headrace._src.compiler import memory
from headrace._src.compiler.loops import Kernel
from headrace._src.compiler.memory import Address, NativeStep
from headrace._src.ir import nodes
from headrace._src.ir.scalar_functions import NotTraceableError

STATUS, EVIDENCE = Address(-2), Address(-1)
"""Two arguments after the step's own.

The status is 0 until a check fails, and then the check's position from 1 in `NativeStep.walk`.
Later kernels see that and do nothing. cuBLAS cannot see it, so it never writes a variable, and the
check keeps a copy of its values as the evidence.
"""

_MOST_PARAMETERS = 512
_MOST_UNROLLED = 20_000
"""The launches up to which a loop of known length is made part of the graph around it."""
_BLAS = "cuBLAS"
_BYTE = np.dtype(np.uint8)


class Launch(NamedTuple):
    name: str
    blocks: int
    pointers: Sequence[Address]
    numbers: Sequence[int] = ()
    """Parameters that come after the pointers."""
    row: int = 0
    """The kernel's position from 1 in `NativeStep.kernels`, or 0 for a check."""


class Multiply(NamedTuple):
    gemm: Gemm
    pointers: Sequence[Address]
    row: int


@dataclass(eq=False)
class Run:
    """Work that needs no word from the host, and so can be one CUDA graph."""

    launches: list[Launch | Multiply]


class Choice(NamedTuple):
    """A loop or a branch that the host takes, once it has read the selector."""

    selector: Address
    dtype: np.dtype[Any]
    repeats: bool
    bodies: list[list[Command]]


class Report(NamedTuple):
    position: int
    values: Sequence[Address]


Command = Run | Choice | Report


@dataclass
class Code:
    commands: list[Command] = field(default_factory=list)
    modules: dict[str, str] = field(default_factory=dict)
    evidence_bytes: int = 0
    names: dict[int, str] = field(default_factory=dict)
    """Of what runs each kernel, by its row."""

    @property
    def needs_blas(self) -> bool:
        return _BLAS in self.names.values()


def evidence_offsets(check: nodes.Check) -> list[int]:
    """Where a failed check leaves each of its inputs, and last where they end."""
    sizes = (-(-x.size * x.dtype.itemsize // 8) * 8 for x in check.inputs)
    return np.cumsum([0, *sizes]).tolist()


def emit_step(step: NativeStep, target: Target) -> Code:
    writer = _Writer(step, target)
    writer.code.commands = writer.commands(step)
    return writer.code


class _Writer:
    def __init__(self, step: NativeStep, target: Target) -> None:
        self.code, self._target = Code(), target
        self._rows = {id(kernel): row for row, (kernel, _) in enumerate(step.kernels(), 1)}
        self._positions = {id(task): n for n, (task, _) in enumerate(step.walk(), 1)}
        self._emitted: dict[Hashable, tuple[str, int]] = {}
        self._may_have_failed = False

    def commands(self, step: NativeStep) -> list[Command]:
        merged: list[Command] = []
        every = [command for task in step.tasks for command in self._task(task, step)]
        for is_launch, group in groupby(every, lambda x: isinstance(x, (Launch, Multiply))):
            together = list(group)
            merged += [Run(together)] if is_launch else together
        return merged

    def _task(self, task: memory.Task, step: NativeStep) -> Iterator[Any]:
        addresses = [step.addresses[buffer] for buffer in memory.buffers_of(task)]
        if isinstance(task, Kernel):
            yield self._kernel(task, step, list(dict.fromkeys(addresses)))
        elif isinstance(task, nodes.Report):
            yield Report(self._positions[id(task)], addresses)
        elif isinstance(task, nodes.Check):
            yield self._check(task, addresses)
        else:
            yield from self._call(task, step, addresses[0])

    def _call(self, call: memory.Call, step: NativeStep, selector: Address) -> Iterator[Any]:
        node, steps = call.node, step.bodies(call)
        if node.repeats:
            self._may_have_failed |= any(isinstance(x, nodes.Check) for x, _ in steps[0].walk())
        bodies = [self.commands(body) for body in steps]
        match bodies[0]:
            case [Run(launches)] if (
                call.iterations is not None and call.iterations * len(launches) <= _MOST_UNROLLED
            ):
                yield from launches * call.iterations
            case _:
                yield Choice(selector, node.inputs[0].dtype, node.repeats, bodies)

    def _kernel(self, kernel: Kernel, step: NativeStep, addresses: list[Address]) -> Any:
        row = self._rows[id(kernel)]
        if any(isinstance(node, nodes.LibraryContract) for node in kernel.nodes):
            self.code.names[row] = _BLAS
            buffers = [*(x.buffer for x in kernel.operands()), kernel.stores[0].buffer]
            return Multiply(Gemm.of(kernel), [step.addresses[x] for x in buffers], row)
        if len(addresses) >= _MOST_PARAMETERS:
            raise NotTraceableError(f"a kernel that reads {len(addresses)} arrays")
        positions = {x: addresses.index(step.addresses[x]) for x in memory.buffers_of(kernel)}
        key = kernel.fingerprint(positions.__getitem__), self._may_have_failed
        if key not in self._emitted:
            fn = GridFunction(self._target)
            if self._may_have_failed:
                _leave_if(fn, _has_failed(fn))
            emitter = GridEmitter(fn, kernel, {x: f"%p{n}" for x, n in positions.items()})
            blocks = (products.emit_product if kernel.product else nests.emit_nest)(emitter)
            parameters = ["ptr %status", *(f"ptr %p{n}" for n in range(len(addresses)))]
            self._emitted[key] = self._add_module(fn, parameters), blocks
        self.code.names[row] = self._emitted[key][0]
        return Launch(*self._emitted[key], [STATUS, *addresses], row=row)

    def _check(self, check: nodes.Check, addresses: list[Address]) -> Launch:
        self._may_have_failed = True
        count, offsets = len(addresses), evidence_offsets(check)
        self.code.evidence_bytes = max(self.code.evidence_bytes, offsets[-1])
        if count not in self._emitted:
            self._emitted[count] = self._add_module(*_check_function(self._target, count)), 1
        copies = [EVIDENCE._replace(offset=offset) for offset in offsets[:-1]]
        sizes = [x.size * x.dtype.itemsize for x in check.inputs]
        numbers = [*sizes, self._positions[id(check)]]
        return Launch(*self._emitted[count], [STATUS, *addresses, *copies], numbers)

    def _add_module(self, fn: GridFunction, parameters: list[str]) -> str:
        fn.do("ret void")
        header = f'ptx_kernel void {jit.UNNAMED}{", ".join(parameters)}) "nvvm.reqntid"="{THREADS}"'
        name, text = jit.named_kernel(fn.text(header))
        self.code.modules[name] = text
        return name


def _has_failed(fn: GridFunction) -> Value:
    return fn.binary("icmp ne", fn.load("%status", INT64), 0)


def _leave_if(fn: GridFunction, condition: Value) -> None:
    with fn.when(condition):
        fn.do("ret void")
        fn.label(fn.fresh("unreached"))


def _check_function(target: Target, count: int) -> tuple[GridFunction, list[str]]:
    fn = GridFunction(target)
    _leave_if(fn, fn.binary("or", _has_failed(fn), fn.get("%value0", BOOL, 0)))
    for n in range(count):
        thread, size = fn.thread(), Value(f"%size{n}", INT64)
        with fn.when(fn.binary("icmp slt", thread, size)), fn.loop(thread, size, THREADS) as loop:
            fn.put(fn.get(f"%value{n}", _BYTE, loop.index), f"%copy{n}", loop.index)
    fn.barrier()  # Every thread has read the status.
    with fn.when(fn.below(fn.thread(), 1)):
        fn.store(Value("%position", INT64), "%status")
    each = [f"{kind}{n}" for kind in ("ptr %value", "ptr %copy", "i64 %size") for n in range(count)]
    return fn, ["ptr %status", *each, "i64 %position"]
