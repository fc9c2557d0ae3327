"""A step's kernels as LLVM modules, one for each that is distinct.

A kernel's module depends on nothing but its loop nest, so equal layers share one, across steps too.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from headrace._src.backends.cpu import nests, products
from headrace._src.backends.llvm import jit
from headrace._src.backends.llvm.assembly import Function
from headrace._src.backends.llvm.target import Target
from headrace._src.compiler import memory
from headrace._src.compiler.loops import Kernel
from headrace._src.compiler.memory import Address, NativeStep
from headrace._src.ir import nodes

PARAMETERS = "ptr %buffers, i64 %begin, i64 %end, i64 %thread"
"""Of every function that the pool runs."""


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


def slot(fn: Function, table: str, position: int) -> str:
    return fn.name(f"getelementptr ptr, ptr {table}, i64 {position}")


def _emit_kernel(
    kernel: Kernel, positions: dict[nodes.Node, int], target: Target
) -> tuple[str, str, nests.Work]:
    """Its name, its module and its work."""
    fn = Function(target)
    count = max(positions.values()) + 1
    loaded = [fn.name(f"load ptr, ptr {slot(fn, '%buffers', n)}") for n in range(count)]
    pointers = {buffer: loaded[position] for buffer, position in positions.items()}
    work = (products.emit_product if kernel.product else nests.emit_nest)(fn, kernel, pointers)
    fn.do("ret void")
    return *jit.named_kernel(fn.text(f"void {jit.UNNAMED}{PARAMETERS})")), work
