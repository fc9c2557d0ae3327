"""The module that calls a step's kernels in order, with its loops, branches, sweeps and checks."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from headrace._src.backends.cpu import stopwatch
from headrace._src.backends.cpu.codegen import PARAMETERS, Launch, slot
from headrace._src.backends.cpu.nests import BEGIN, END
from headrace._src.backends.llvm.assembly import INT32, INT64, Function, Value, literal
from headrace._src.backends.llvm.target import Target
from headrace._src.compiler import memory
from headrace._src.compiler.loops import Kernel
from headrace._src.compiler.memory import Address, NativeStep
from headrace._src.ir import nodes

ENTRY = "step"
"""`i64 step(ptr arguments, ptr call)`, where `call` is support.ll's record of one call.

It gives 0, or what a call out stopped it with. For a check that failed, it gives its position
from 1 in `NativeStep.walk`, plus `PER_THREAD` times the number of the thread that ran it.
"""
PER_THREAD = 1 << 32

_WORTH_SHARING = 6000
"""The cycles below which handing work to another thread costs more than it saves."""
_CYCLES_A_CLAIM = 12000
_CYCLES_A_CALL = 20
_CYCLES_A_POLL = 30_000_000
_BYTE = np.dtype(np.uint8)
_UNOPTIMISED = "noinline optnone"


@dataclass
class _Module:
    target: Target
    timed: bool
    launches: dict[int, tuple[int, Launch]]
    """By a kernel's id, its row in the table of times, and how to call it."""
    statuses: dict[int, int]
    sweeps: list[str] = field(default_factory=list)


def emit_driver(
    step: NativeStep, launches: list[Launch], target: Target, timed: bool, entry: str = ENTRY
) -> str:
    """A timed driver takes `stopwatch`'s table before the step's arguments."""
    numbered = enumerate(zip(step.kernels(), launches, strict=True), 1)
    rows = {id(kernel): (row, launch) for row, ((kernel, _), launch) in numbered}
    statuses = {id(task): position for position, (task, _) in enumerate(step.walk(), 1)}
    module, fn = _Module(target, timed, rows, statuses), Function(target)
    driver = _Driver(module, fn, literal(0))
    driver.lap()
    driver.emit(step)
    fn.do("ret i64 0")
    header = f"i64 @{entry}(ptr %arguments, ptr %call) {_UNOPTIMISED}"
    return "".join([fn.text(header), *module.sweeps])


class _Driver:
    """Emits tasks into a function that has `%arguments` and `%call`, and runs on `thread`."""

    def __init__(self, module: _Module, fn: Function, thread: Value) -> None:
        self._module, self._fn, self._thread = module, fn, thread
        self._counters: tuple[Value, ...] = ()
        most = max((len(launch.arguments) for _, launch in module.launches.values()), default=3)
        self._table = fn.name(f"alloca [{max(most, 3)} x ptr]")
        self._budget = fn.name("alloca i64")
        fn.store(literal(_CYCLES_A_POLL), self._budget)

    def emit(self, step: NativeStep) -> float:
        """Emits the tasks, and gives a rough count of their cycles, leaving out inner loops."""
        fn, cycles = self._fn, 0.0
        for task in step.tasks:
            status = literal(self._module.statuses[id(task)])
            if isinstance(task, Kernel):
                cycles += self._launch(task)
            elif isinstance(task, nodes.Report):
                self._call_out("headrace_report", status)
            elif isinstance(task, nodes.Check):
                holds = fn.load(self._first_buffer(task, step), _BYTE)
                self._stop_if(fn.binary("icmp eq", holds, 0), status)
            elif isinstance(task.node, nodes.Sweep):
                cycles += self._sweep(task.node, task.threads, *step.bodies(task))
            elif task.node.repeats:
                self._loop(self._first_buffer(task, step), *step.bodies(task))
            else:
                index = fn.load(self._first_buffer(task, step), INT32)
                cycles += self._branch(index, step.bodies(task))
        return cycles

    def lap(self, row: int = 0) -> None:
        if self._module.timed:
            times = self._fn.name("load ptr, ptr %arguments")
            self._fn.call(stopwatch.LAP, "void", [f"ptr {times}", literal(row), self._thread])

    def _first_buffer(self, task: memory.Task, step: NativeStep) -> str:
        return self._pointer(step.addresses[memory.buffers_of(task)[0]])

    def _pointer(self, address: Address) -> str:
        fn, position = self._fn, address.argument + self._module.timed
        base = fn.name(f"load ptr, ptr {slot(fn, '%arguments', position)}")
        for counter, stride in zip(self._counters, address.strides, strict=False):
            if stride:
                base = fn.element(base, _BYTE, fn.binary("mul", counter, stride))
        return fn.element(base, _BYTE, address.offset)

    def _launch(self, kernel: Kernel) -> float:
        fn, (row, launch) = self._fn, self._module.launches[id(kernel)]
        for position, address in enumerate(launch.arguments):
            fn.do(f"store ptr {self._pointer(address)}, ptr {slot(fn, self._table, position)}")
        units, cycles = launch.work
        if units > 1 and self._is_worth_sharing(cycles):
            fn.declarations[f"declare void @{launch.name}(ptr, i64, i64, i64)"] = None
            claim = max(1, min(units // 4, int(units * _CYCLES_A_CLAIM / cycles)))
            self._share(launch.name, units, claim)
        else:
            fn.call(launch.name, "void", [f"ptr {self._table}", *map(literal, (0, units, 0))])
        self.lap(row)
        if row % 32 == 0:  # LLVM's time grows faster than the length of a basic block.
            fn.do(f"br label %{(onward := fn.fresh('onward'))}")
            fn.label(onward)
        return cycles + _CYCLES_A_CALL

    def _is_worth_sharing(self, cycles: float) -> bool:
        return cycles >= _WORTH_SHARING

    def _share(self, function: str, units: int, claim: int) -> None:
        pool = self._fn.name("load ptr, ptr %call")
        pointers = [f"ptr {name}" for name in (pool, f"@{function}", self._table)]
        self._fn.call("headrace_share", "void", [*pointers, literal(units), literal(claim)])

    def _sweep(self, sweep: nodes.Sweep, threads: int, body: NativeStep) -> float:
        fn, module = self._fn, self._module
        if threads == 1:
            return self.run_shares(sweep, body, literal(0), literal(sweep.shares))
        name, worker = f"sweep_{len(module.sweeps)}", Function(module.target)
        cycles = _Worker(module, worker).run_shares(sweep, body, BEGIN, END)
        worker.do("ret void")
        module.sweeps.append(
            worker.definition(f"private void @{name}({PARAMETERS}) {_UNOPTIMISED}")
        )
        fn.declarations.update(worker.declarations)
        for position, pointer in enumerate(["%arguments", "%call", "null"]):
            fn.do(f"store ptr {pointer}, ptr {slot(fn, self._table, position)}")
        self._share(name, sweep.shares, 1)
        status = fn.load(slot(fn, self._table, 2), INT64)
        self._stop_if(fn.binary("icmp ne", status, 0), status)
        return cycles

    def run_shares(self, sweep: nodes.Sweep, body: NativeStep, begin: Value, end: Value) -> float:
        """Emits some shares of a sweep, and gives the cycles of them all."""
        fn = self._fn
        with fn.loop(begin, end) as shares:
            first, last = (
                fn.binary("udiv", fn.binary("mul", share, sweep.blocks), sweep.shares)
                for share in (shares.index, fn.binary("add", shares.index, 1))
            )
            with fn.loop(first, last) as blocks:
                self._counters = blocks.index, shares.index, self._thread
                cycles = self.emit(body)
        self._counters = ()
        return cycles * sweep.blocks

    def _stop_if(self, condition: Value, status: Value | None) -> None:
        fn = self._fn
        stop, proceed = fn.fresh("stop"), fn.fresh("proceed")
        fn.do(f"br {condition}, label %{stop}, label %{proceed}")
        fn.label(stop)
        self._return(status)
        fn.label(proceed)

    def _return(self, status: Value | None) -> None:
        self._fn.do(f"ret {status}")

    def _loop(self, flag: str, body: NativeStep) -> None:
        fn = self._fn
        head = fn.fresh("while")
        fn.do(f"br label %{head}")
        fn.label(head)
        with fn.when(fn.binary("icmp ne", fn.load(flag, _BYTE), 0)):
            cycles = int(self.emit(body) + _CYCLES_A_CALL)
            left = fn.binary("sub", fn.load(self._budget, INT64), cycles)
            fn.store(left, self._budget)
            with fn.when(fn.binary("icmp slt", left, 0)):
                fn.store(literal(_CYCLES_A_POLL), self._budget)
                self._poll()
            fn.do(f"br label %{head}")
            fn.label(fn.fresh("unreached"))

    def _poll(self) -> None:
        self._call_out("headrace_poll")

    def _call_out(self, function: str, *arguments: Value) -> None:
        status = Value(self._fn.call(function, "i64", ["ptr %call", *arguments]), INT64)
        self._stop_if(self._fn.binary("icmp ne", status, 0), status)
        self.lap()  # Time in Python is no kernel's.

    def _branch(self, index: Value, bodies: list[NativeStep]) -> float:
        fn, costs = self._fn, []
        *numbered, last = labels = [fn.fresh("branch") for _ in bodies]
        after = fn.fresh("after")
        cases = " ".join(f"i32 {number}, label %{label}" for number, label in enumerate(numbered))
        fn.do(f"switch {index}, label %{last} [{cases}]")
        for label, body in zip(labels, bodies, strict=True):
            fn.label(label)
            costs.append(self.emit(body))
            fn.do(f"br label %{after}")
        fn.label(after)
        return max(costs)


class _Worker(_Driver):
    """A thread's part in a sweep. Its `%buffers` are the arguments, the call and a status."""

    def __init__(self, module: _Module, fn: Function) -> None:
        super().__init__(module, fn, Value("%thread", INT64))
        fn.do("%arguments = load ptr, ptr %buffers")
        fn.do(f"%call = load ptr, ptr {slot(fn, '%buffers', 1)}")
        self._status = slot(fn, "%buffers", 2)
        self._leave_if_stopped()

    def _is_worth_sharing(self, cycles: float) -> bool:
        return False

    def _return(self, status: Value | None) -> None:
        fn = self._fn
        if status is not None:
            status = fn.binary("add", fn.binary("mul", self._thread, PER_THREAD), status)
            fn.do(f"cmpxchg ptr {self._status}, i64 0, {status} monotonic monotonic")
        fn.do("ret void")

    def _poll(self) -> None:
        """Only the calling thread may enter Python. The pool always gives it a share."""
        with self._fn.when(self._fn.binary("icmp eq", self._thread, 0)):
            super()._poll()
        self._leave_if_stopped()

    def _leave_if_stopped(self) -> None:
        status = self._fn.emit(f"load atomic i64, ptr {self._status} monotonic, align 8", INT64)
        self._stop_if(self._fn.binary("icmp ne", status, 0), None)
