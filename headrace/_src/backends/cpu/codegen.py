"""A step as LLVM modules: one for each distinct kernel, and a driver that calls them in order.

A kernel's module depends on nothing but its loop nest, so equal layers share one, across steps too.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

from headrace._src.backends.cpu import nests, products
from headrace._src.backends.cpu.assembly import BOOL, Function
from headrace._src.backends.cpu.target import Target
from headrace._src.compiler import memory
from headrace._src.compiler.loops import Kernel
from headrace._src.compiler.memory import Address, NativeStep
from headrace._src.ir import nodes

ENTRY = "step"
"""`i64 step(ptr arguments, ptr pool)` gives 0, or the position from 1 of the check that failed."""

_WORTH_SHARING = 6000
"""The cycles below which handing work to another thread costs more than it saves."""
_CYCLES_A_CLAIM = 12000
_UNNAMED = "@kernel("


@dataclass
class _Compiled:
    name: str
    text: str
    arguments: list[Address]
    work: nests.Work


def generate(step: NativeStep, target: Target) -> list[str]:
    fn = Function(target)
    kernels = {
        time: _kernel(task, step, target)
        for time, task in enumerate(step.tasks)
        if isinstance(task, Kernel)
    }
    most = max((len(kernel.arguments) for kernel in kernels.values()), default=1)
    table = fn.name(f"alloca [{most} x ptr]")
    for time, task in enumerate(step.tasks):
        if isinstance(task, nodes.Check):
            _check(fn, _pointer(fn, step.addresses[memory.buffers_of(task)[0]]), time + 1)
        else:
            _launch(fn, kernels[time], table)
    fn.do("ret i64 0")
    driver = fn.text(f"i64 @{ENTRY}(ptr %arguments, ptr %pool) noinline optnone")
    return [*dict.fromkeys(kernel.text for kernel in kernels.values()), driver]


def _slot(fn: Function, table: str, position: int) -> str:
    return fn.name(f"getelementptr ptr, ptr {table}, i64 {position}")


def _kernel(kernel: Kernel, step: NativeStep, target: Target) -> _Compiled:
    fn = Function(target)
    buffers = memory.buffers_of(kernel)
    addresses = dict.fromkeys(step.addresses[buffer] for buffer in buffers)
    loaded = {
        address: fn.name(f"load ptr, ptr {_slot(fn, '%buffers', position)}")
        for position, address in enumerate(addresses)
    }
    pointers = {buffer: loaded[step.addresses[buffer]] for buffer in buffers}
    work = (products.emit_product if kernel.product else nests.emit_nest)(fn, kernel, pointers)
    fn.do("ret void")
    text = fn.text(f"void {_UNNAMED}ptr %buffers, i64 %begin, i64 %end)")
    name = "kernel_" + hashlib.sha256(text.encode()).hexdigest()[:24]
    return _Compiled(name, text.replace(_UNNAMED, f"@{name}("), list(addresses), work)


def _pointer(fn: Function, address: Address) -> str:
    base = fn.name(f"load ptr, ptr {_slot(fn, '%arguments', address.argument)}")
    return fn.element(base, BOOL, address.offset)


def _launch(fn: Function, kernel: _Compiled, table: str) -> None:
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


def _check(fn: Function, flag: str, status: int) -> None:
    failed, passed = fn.fresh("failed"), fn.fresh("passed")
    fn.do(f"br i1 {fn.name(f'load i1, ptr {flag}')}, label %{passed}, label %{failed}")
    fn.label(failed)
    fn.do(f"ret i64 {status}")
    fn.label(passed)
