"""Writing an LLVM function as text, which is far quicker than building it from objects."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from headrace._src.backends.llvm.target import Target

BOOL, INT32, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def is_float(dtype: np.dtype[Any]) -> bool:
    """Half-precision values are held as their bits, so they do not count."""
    return dtype in (FLOAT32, FLOAT64)


@cache
def type_name(dtype: np.dtype[Any], lanes: int = 1) -> str:
    if is_float(dtype):
        element = "float" if dtype == FLOAT32 else "double"
    else:
        element = "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"
    return element if lanes == 1 else f"<{lanes} x {element}>"


class Value(NamedTuple):
    """A scalar, or a vector if it has several lanes."""

    text: str
    dtype: np.dtype[Any]
    lanes: int = 1
    constant: Any = None
    """The value of every lane, if it is a literal."""

    @property
    def type(self) -> str:
        return type_name(self.dtype, self.lanes)

    @property
    def suffix(self) -> str:
        """The type as the name of an intrinsic spells it."""
        element = f"f{8 * self.dtype.itemsize}" if is_float(self.dtype) else type_name(self.dtype)
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def literal(value: Any, dtype: np.dtype[Any] = INT64, lanes: int = 1) -> Value:
    if type(value) is int and dtype is INT64 and lanes == 1 and abs(value) < 2**63:
        return Value(str(value), dtype, 1, value)
    array = np.asarray(value).astype(dtype)
    if is_float(dtype):
        text = "0x" + struct.pack(">d", float(array)).hex().upper()
    elif dtype == BOOL:
        text = "true" if array else "false"
    else:
        text = str(array.view(f"i{dtype.itemsize}"))
    text = text if lanes == 1 else f"splat ({type_name(dtype)} {text})"
    return Value(text, dtype, lanes, array[()])


def vector_literal(items: Sequence[int], dtype: np.dtype[Any] = INT32) -> Value:
    text = ", ".join(f"{type_name(dtype)} {item}" for item in items)
    return Value(f"<{text}>", dtype, len(items))


@dataclass
class Loop:
    index: Value
    carried: list[Value] = field(default_factory=list)
    """This iteration's values. The body replaces them with the next's, which outlast the loop."""


class Function:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.declarations: dict[str, None] = {}
        self._lines: list[str] = []
        self._block = "entry"
        self._count = 0

    def text(self, header: str) -> str:
        """The module that defines this function."""
        return "\n".join([*self.declarations, self.definition(header)])

    def definition(self, header: str) -> str:
        opening = f"define {header} {self.target.function_attributes} {{\nentry:"
        return "\n".join([opening, *self._lines, "}\n"])

    def fresh(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def name(self, instruction: str) -> str:
        result = self.fresh()
        self._lines.append(f"  {result} = {instruction}")
        return result

    def emit(self, instruction: str, dtype: np.dtype[Any], lanes: int = 1) -> Value:
        return Value(self.name(instruction), dtype, lanes)

    def label(self, block: str) -> None:
        self._lines.append(f"{block}:")
        self._block = block

    def spread(self, value: Value, lanes: int) -> Value:
        """A scalar in every lane."""
        if value.lanes == lanes:
            return value
        if value.constant is not None:
            return literal(value.constant, value.dtype, lanes)
        vector = type_name(value.dtype, lanes)
        first = self.name(f"insertelement {vector} poison, {value}, i32 0")
        mask = f"<{lanes} x i32> zeroinitializer"
        return self.emit(
            f"shufflevector {vector} {first}, {vector} poison, {mask}", value.dtype, lanes
        )

    def alike(self, *values: Any) -> list[Value]:
        """Values with equally many lanes. Python numbers take the last Value's dtype."""
        given = [value for value in values if isinstance(value, Value)]
        dtype, lanes = given[-1].dtype, max(value.lanes for value in given)
        return [
            self.spread(v if isinstance(v, Value) else literal(v, dtype), lanes) for v in values
        ]

    def binary(self, opcode: str, left: Any, right: Any) -> Value:
        x, y = self.alike(left, right)
        return self.emit(f"{opcode} {x}, {y.text}", BOOL if "cmp" in opcode else x.dtype, x.lanes)

    def select(self, condition: Value, chosen: Any, otherwise: Any) -> Value:
        x, y = self.alike(chosen, otherwise)
        lanes = max(condition.lanes, x.lanes)
        x, y = self.spread(x, lanes), self.spread(y, lanes)
        return self.emit(f"select {condition}, {x}, {y}", x.dtype, lanes)

    def convert(self, opcode: str, value: Value, dtype: np.dtype[Any]) -> Value:
        return self.emit(f"{opcode} {value} to {type_name(dtype, value.lanes)}", dtype, value.lanes)

    def call(self, name: str, result: str, arguments: Sequence[object]) -> str:
        """Calls an outside function. Each argument is a type and a name."""
        types = [a.type if isinstance(a, Value) else str(a).rsplit(" ", 1)[0] for a in arguments]
        self.declarations[f"declare {result} @{name}({', '.join(types)})"] = None
        call = f"call {result} @{name}({', '.join(map(str, arguments))})"
        if result != "void":
            return self.name(call)
        self.do(call)
        return ""

    def intrinsic(self, name: str, *operands: Any) -> Value:
        values = self.alike(*operands)
        x = values[0]
        return Value(self.call(f"llvm.{name}.{x.suffix}", x.type, values), x.dtype, x.lanes)

    def libm(self, name: str, *operands: Value) -> Value:
        """Calls the C library, one lane at a time."""
        dtype = operands[0].dtype
        name += "f" if dtype == FLOAT32 else ""
        lanes = zip(*map(self.scalars, self.alike(*operands)), strict=True)
        return self.vector([Value(self.call(name, lane[0].type, lane), dtype) for lane in lanes])

    def lanes_of(self, vector: Value, chosen: range) -> Value:
        if vector.lanes == 1:
            return vector
        if len(chosen) == 1:
            return self.emit(f"extractelement {vector}, i32 {chosen[0]}", vector.dtype)
        shuffle = f"shufflevector {vector}, {vector.type} poison, {vector_literal(chosen)}"
        return self.emit(shuffle, vector.dtype, len(chosen))

    def scalars(self, vector: Value) -> list[Value]:
        return [self.lanes_of(vector, range(lane, lane + 1)) for lane in range(vector.lanes)]

    def vector(self, scalars: Sequence[Value]) -> Value:
        if len(scalars) == 1:
            return scalars[0]
        result = Value("poison", scalars[0].dtype, len(scalars))
        for lane, scalar in enumerate(scalars):
            result = self.emit(f"insertelement {result}, {scalar}, i32 {lane}", *result[1:3])
        return result

    def element(self, pointer: str, dtype: np.dtype[Any], index: Value | int) -> str:
        """The address of `pointer[index]`."""
        if index == 0:
            return pointer
        offset = index if isinstance(index, Value) else literal(index)
        return self.name(f"getelementptr i{8 * dtype.itemsize}, ptr {pointer}, {offset}")

    def load(
        self, pointer: str, dtype: np.dtype[Any], lanes: int = 1, is_fixed: bool = False
    ) -> Value:
        """What `is_fixed` for the whole call can be loaded again, and need not be spilled."""
        load = (
            f"load {type_name(dtype, lanes)}, ptr {pointer}, align {self.alignment(dtype, lanes)}"
        )
        return self.emit(load + ", !invariant.load !{}" * is_fixed, dtype, lanes)

    def load_part(self, pointer: str, dtype: np.dtype[Any], count: int, lanes: int) -> Value:
        """A vector whose first `count` lanes are loaded. The others are zero."""
        if count == lanes:
            return self.load(pointer, dtype, lanes)
        zeros = literal(0, dtype, lanes)
        if count > 1 and count.bit_count() == 1:
            part = self.load(pointer, dtype, count)
            order = vector_literal([min(lane, count) for lane in range(lanes)])
            return self.emit(
                f"shufflevector {part}, {part.type} zeroinitializer, {order}", dtype, lanes
            )
        mask = vector_literal([int(lane < count) for lane in range(lanes)], BOOL)
        name = f"llvm.masked.load.{zeros.suffix}.p0"
        return Value(self.call(name, zeros.type, [f"ptr {pointer}", mask, zeros]), dtype, lanes)

    def prefetch(self, pointer: str, to_write: bool = False) -> None:
        """Asks for a line in the second cache. The address need not be valid."""
        arguments = [f"ptr {pointer}", f"i32 {to_write:d}", "i32 2", "i32 1"]
        self.call("llvm.prefetch.p0", "void", arguments)

    def store(self, value: Value, pointer: str) -> None:
        self.do(f"store {value}, ptr {pointer}, align {self.alignment(value.dtype, value.lanes)}")

    def alignment(self, dtype: np.dtype[Any], lanes: int) -> int:
        """The bytes that the address of each load and store is a multiple of."""
        return 1

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        inside, after = self.fresh("then"), self.fresh("after")
        self.do(f"br {condition}, label %{inside}, label %{after}")
        self.label(inside)
        yield
        self.do(f"br label %{after}")
        self.label(after)

    def select_rarely(self, condition: Value, rare: Callable[[], Value], usual: Value) -> Value:
        """As `select`, but `rare` is computed only if some lane needs it."""
        needed, before = condition, self._block
        if condition.lanes > 1:
            name = f"llvm.vector.reduce.or.{condition.suffix}"
            needed = Value(self.call(name, "i1", [condition]), BOOL)
        with self.when(needed):
            mixed, inside = self.select(condition, rare(), usual), self._block
        phi = f"phi {usual.type} [{usual.text}, %{before}], [{mixed.text}, %{inside}]"
        return self.emit(phi, usual.dtype, usual.lanes)

    @contextmanager
    def loop(
        self, start: Value | int, stop: Value | int, step: int = 1, carried: Sequence[Value] = ()
    ) -> Iterator[Loop]:
        """A loop whose body runs at least once."""
        first = start if isinstance(start, Value) else literal(start)
        if isinstance(start, int) and isinstance(stop, int) and start + step >= stop:
            yield Loop(first, list(carried))
            return
        before, body, after = self._block, self.fresh("loop"), self.fresh("after")
        self.do(f"br label %{body}")
        self.label(body)
        initial = [first, *carried]
        phis = [Value(self.fresh(), value.dtype, value.lanes) for value in initial]
        place = len(self._lines)
        loop = Loop(phis[0], phis[1:])
        yield loop
        following = [self.binary("add nsw", phis[0], step), *loop.carried]
        self.do(f"br {self.binary('icmp slt', following[0], stop)}, label %{body}, label %{after}")
        self._lines[place:place] = [
            f"  {phi.text} = phi {phi.type} [{a.text}, %{before}], [{b.text}, %{self._block}]"
            for phi, a, b in zip(phis, initial, following, strict=True)
        ]
        self.label(after)
