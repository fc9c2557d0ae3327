"""Writing a function that every thread of a grid runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from headrace._src.backends.cuda import libm
from headrace._src.backends.llvm import arithmetic
from headrace._src.backends.llvm.assembly import BOOL, INT32, INT64, Function, Value, type_name
from headrace._src.backends.llvm.expressions import Emitter
from headrace._src.backends.llvm.target import Target
from headrace._src.compiler import loops
from headrace._src.compiler.indexing import Quotient, Var
from headrace._src.ir.nodes import Node

THREADS = 256
"""In every block. Blocks and grids have one dimension."""
TRIPLE = "nvptx64-nvidia-cuda"
ARCHITECTURES = 70, 75, 80, 86, 89, 90
"""A driver compiles PTX for any later GPU too."""

_BYTE = np.dtype(np.uint8)


def target_for(architecture: int) -> Target:
    """The newest target that a GPU runs. Compute capability 8.6 is architecture 86."""
    return Target(TRIPLE, f"sm_{max(x for x in ARCHITECTURES if x <= architecture)}", "")


def blocks_for(count: int, each: int = THREADS) -> int:
    return -(-count // each)


class GridFunction(Function):
    def thread(self) -> Value:
        """Its number within its block."""
        return self._register("tid")

    def block(self) -> Value:
        return self._register("ctaid")

    def _register(self, name: str) -> Value:
        number = Value(self.call(f"llvm.nvvm.read.ptx.sreg.{name}.x", "i32", []), INT32)
        return self.convert("zext", number, INT64)

    def barrier(self) -> None:
        """Every thread of the block must come to it."""
        self.call("llvm.nvvm.barrier.cta.sync.aligned.all", "void", ["i32 0"])

    def shared_memory(self, size: int) -> str:
        """The block's own bytes. A kernel asks once."""
        variable = f"@shared = internal addrspace(3) global [{size} x i8] undef, align 32"
        self.declarations[variable] = None
        return self.name("addrspacecast ptr addrspace(3) @shared to ptr")

    def alignment(self, dtype: np.dtype[Any], lanes: int) -> int:
        """Anything less, and a GPU would move a byte at a time."""
        return dtype.itemsize * lanes

    def libm(self, name: str, *operands: Value) -> Value:
        return libm.call(self, name, *operands)

    def divide(self, x: Value, divisor: int, limit: int) -> tuple[Value, Value]:
        """The quotient and remainder of what is below `limit`. 32 bits are far quicker."""
        dtype = INT32 if limit <= 2**31 else INT64
        narrow = arithmetic.cast(self, x, dtype)
        parts = [self.binary(opcode, narrow, divisor) for opcode in ("udiv", "urem")]
        quotient, rest = (self.convert("zext", y, INT64) if dtype == INT32 else y for y in parts)
        return quotient, rest

    def below(self, x: Value, limit: int) -> Value:
        return self.binary("icmp slt", x, limit)

    def multiply_add(self, x: Value, factor: int, offset: Value | int) -> Value:
        return self.binary("add", self.binary("mul", x, factor), offset)

    def put(self, value: Value, memory: str, index: Value | int) -> None:
        """`memory[index] = value`, with a byte for a bool."""
        value = arithmetic.cast(self, value, _BYTE) if value.dtype == BOOL else value
        self.store(value, self.element(memory, value.dtype, index))

    def get(self, memory: str, dtype: np.dtype[Any], index: Value | int) -> Value:
        stored = _BYTE if dtype == BOOL else dtype
        return arithmetic.cast(self, self.load(self.element(memory, stored, index), stored), dtype)

    def add_atomically(self, pointer: str, value: Value) -> None:
        opcode = "fadd" if value.dtype.kind == "f" else "add"
        order = f'syncscope("device") monotonic, align {value.dtype.itemsize}'
        self.name(
            f"atomicrmw {opcode} ptr {pointer}, {type_name(value.dtype)} {value.text} {order}"
        )


class GridEmitter(Emitter):
    """A thread works on one element, so nothing is a vector."""

    fn: GridFunction

    def __init__(
        self, fn: GridFunction, kernel: loops.Kernel, pointers: Mapping[Node, str]
    ) -> None:
        super().__init__(fn, kernel, pointers)

    @contextmanager
    def at(self, nest: Sequence[Var], position: Value) -> Iterator[None]:
        """The scope of one iteration of a nest of loops, by its number."""
        with ExitStack() as scope:
            for depth in reversed(range(len(nest))):
                var, limit = nest[depth], loops.trip_count(nest[: depth + 1])
                index = position
                if depth:
                    position, index = self.fn.divide(position, var.extent, limit)
                scope.enter_context(self.bind(var, index))
            yield

    def value_of(self, expr: loops.Expr) -> Value:
        self.evaluate([expr])
        return self._known[expr]

    def _quotient(self, atom: Quotient) -> Value:
        _, highest = atom.dividend.bounds
        quotient, _ = self.fn.divide(self.index(atom.dividend), atom.divisor, highest + 1)
        return quotient

    def _load(self, load: loops.Load, dtype: np.dtype[Any]) -> Value:
        if load.guards:
            return self._gather(load, self._holds(load.guards), dtype)
        return super()._load(load, dtype)
