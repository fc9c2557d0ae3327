"""A step as LLVM modules: one for each distinct kernel, and a driver that calls them in order.

A kernel's module depends on nothing but its loop nest, so equal layers share one, across steps too.
"""

from __future__ import annotations

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from headrace._src.backends.cpu import nests, products, stopwatch
from headrace._src.backends.cpu.assembly import INT32, INT64, Function, Value, literal
from headrace._src.backends.cpu.target import Target
from headrace._src.compiler import memory
from headrace._src.compiler.loops import Kernel
from headrace._src.compiler.memory import Address, NativeStep
from headrace._src.ir import nodes

ENTRY = "step"
"""`i64 step(ptr arguments, ptr call)`, where `call` is support.ll's record of one call.

It gives 0, or what a call out stopped it with, or for a check that failed, its position from 1
in `NativeStep.walk`.
"""

_WORTH_SHARING = 6000
"""The cycles below which handing work to another thread costs more than it saves."""
_CYCLES_A_CLAIM = 12000
_CYCLES_A_CALL = 20
_CYCLES_A_POLL = 30_000_000
_BYTE = np.dtype(np.uint8)
_UNNAMED = "@kernel("


@dataclass
class Launch:
    """How a driver calls one kernel."""

    name: str
    arguments: list[Address]
    work: nests.Work


def emit_kernels(step: NativeStep, target: Target) -> tuple[dict[str, str], list[Launch]]:
    """The module of each distinct kernel, by name, and the launch of each in `step.kernels`."""
    modules: dict[str, str] = {}
    # An unrolled network has the same kernel many times over, and emitting is the slow part.
    emitted: dict[Hashable, tuple[str, nests.Work]] = {}
    launches = []
    for kernel, owner in step.kernels():
        buffers = memory.buffers_of(kernel)
        addresses = list(dict.fromkeys(owner.addresses[buffer] for buffer in buffers))
        positions = {buffer: addresses.index(owner.addresses[buffer]) for buffer in buffers}
        key = kernel.fingerprint(positions.__getitem__)
        if key not in emitted:
            name, text, work = _emit_kernel(kernel, positions, target)
            modules[name], emitted[key] = text, (name, work)
        name, work = emitted[key]
        launches.append(Launch(name, addresses, work))
    return modules, launches


def emit_driver(step: NativeStep, launches: list[Launch], target: Target, timed: bool) -> str:
    """A timed driver takes `stopwatch`'s table before the step's arguments."""
    return _Driver(step, launches, target, timed).text


class _Driver:
    def __init__(
        self, step: NativeStep, launches: list[Launch], target: Target, timed: bool
    ) -> None:
        self._fn = fn = Function(target)
        self._timed = timed
        self._statuses = {id(task): position for position, (task, _) in enumerate(step.walk(), 1)}
        self._rows = {id(kernel): row for row, (kernel, _) in enumerate(step.kernels(), 1)}
        self._launches = launches
        most = max((len(launch.arguments) for launch in launches), default=1)
        self._table = fn.name(f"alloca [{most} x ptr]")
        self._budget = fn.name("alloca i64")
        fn.store(literal(_CYCLES_A_POLL), self._budget)
        fn.do("%pool = load ptr, ptr %call")
        if timed:
            fn.do("%times = load ptr, ptr %given")
            fn.do("%arguments = getelementptr ptr, ptr %given, i64 1")
        self._lap()
        self._emit(step)
        fn.do("ret i64 0")
        first = "%given" if timed else "%arguments"
        self.text = fn.text(f"i64 @{ENTRY}(ptr {first}, ptr %call) noinline optnone")

    def _lap(self, row: int = 0) -> None:
        if self._timed:
            self._fn.call(stopwatch.LAP, "void", ["ptr %times", literal(row)])

    def _emit(self, step: NativeStep) -> float:
        """Emits the tasks, and gives a rough count of their cycles, leaving out inner loops."""
        fn, cycles = self._fn, 0.0
        for task in step.tasks:
            if isinstance(task, Kernel):
                row = self._rows[id(task)]
                launch = self._launches[row - 1]
                _launch(fn, launch, self._table)
                self._lap(row)
                cycles += launch.work.cycles + _CYCLES_A_CALL
                continue
            if isinstance(task, nodes.Report):
                self._call_out("headrace_report", literal(self._statuses[id(task)]))
                continue
            first = _pointer(fn, step.addresses[memory.buffers_of(task)[0]])
            if isinstance(task, nodes.Check):
                failed = fn.binary("icmp eq", fn.load(first, _BYTE), 0)
                self._return_if(failed, literal(self._statuses[id(task)]))
            elif task.repeats:
                self._loop(first, *step.bodies(task))
            else:
                cycles += self._branch(fn.load(first, INT32), step.bodies(task))
        return cycles

    def _return_if(self, condition: Value, status: Value) -> None:
        fn = self._fn
        stop, proceed = fn.fresh("stop"), fn.fresh("proceed")
        fn.do(f"br {condition}, label %{stop}, label %{proceed}")
        fn.label(stop)
        fn.do(f"ret {status}")
        fn.label(proceed)

    def _loop(self, flag: str, body: NativeStep) -> None:
        fn = self._fn
        head = fn.fresh("while")
        fn.do(f"br label %{head}")
        fn.label(head)
        with fn.when(fn.binary("icmp ne", fn.load(flag, _BYTE), 0)):
            self._poll_when_due(self._emit(body) + _CYCLES_A_CALL)
            fn.do(f"br label %{head}")
            fn.label(fn.fresh("unreached"))

    def _poll_when_due(self, cycles: float) -> None:
        fn = self._fn
        left = fn.binary("sub", fn.load(self._budget, INT64), int(cycles))
        fn.store(left, self._budget)
        with fn.when(fn.binary("icmp slt", left, 0)):
            fn.store(literal(_CYCLES_A_POLL), self._budget)
            self._call_out("headrace_poll")

    def _call_out(self, function: str, *arguments: Value) -> None:
        status = Value(self._fn.call(function, "i64", ["ptr %call", *arguments]), INT64)
        self._return_if(self._fn.binary("icmp ne", status, 0), status)
        self._lap()  # Time in Python is no kernel's.

    def _branch(self, index: Value, bodies: list[NativeStep]) -> float:
        fn, costs = self._fn, []
        *numbered, last = labels = [fn.fresh("branch") for _ in bodies]
        after = fn.fresh("after")
        cases = " ".join(f"i32 {number}, label %{label}" for number, label in enumerate(numbered))
        fn.do(f"switch {index}, label %{last} [{cases}]")
        for label, body in zip(labels, bodies, strict=True):
            fn.label(label)
            costs.append(self._emit(body))
            fn.do(f"br label %{after}")
        fn.label(after)
        return max(costs)


def _slot(fn: Function, table: str, position: int) -> str:
    return fn.name(f"getelementptr ptr, ptr {table}, i64 {position}")


def _emit_kernel(
    kernel: Kernel, positions: dict[nodes.Node, int], target: Target
) -> tuple[str, str, nests.Work]:
    """Its name, its module and its work."""
    fn = Function(target)
    count = max(positions.values()) + 1
    loaded = [fn.name(f"load ptr, ptr {_slot(fn, '%buffers', n)}") for n in range(count)]
    pointers = {buffer: loaded[position] for buffer, position in positions.items()}
    work = (products.emit_product if kernel.product else nests.emit_nest)(fn, kernel, pointers)
    fn.do("ret void")
    text = fn.text(f"void {_UNNAMED}ptr %buffers, i64 %begin, i64 %end)")
    name = "kernel_" + hashlib.sha256(text.encode()).hexdigest()[:24]
    return name, text.replace(_UNNAMED, f"@{name}("), work


def _pointer(fn: Function, address: Address) -> str:
    base = fn.name(f"load ptr, ptr {_slot(fn, '%arguments', address.argument)}")
    return fn.element(base, _BYTE, address.offset)


def _launch(fn: Function, kernel: Launch, table: str) -> None:
    for position, address in enumerate(kernel.arguments):
        fn.do(f"store ptr {_pointer(fn, address)}, ptr {_slot(fn, table, position)}")
    units, cycles = kernel.work
    if units == 1 or cycles < _WORTH_SHARING:
        fn.call(kernel.name, "void", [f"ptr {table}", "i64 0", f"i64 {units}"])
        return
    fn.declarations[f"declare void @{kernel.name}(ptr, i64, i64)"] = None
    claim = max(1, min(units // 4, int(units * _CYCLES_A_CLAIM / cycles)))
    arguments = ["ptr %pool", f"ptr @{kernel.name}", f"ptr {table}", f"i64 {units}", f"i64 {claim}"]
    fn.call("headrace_share", "void", arguments)
