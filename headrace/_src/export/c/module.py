"""A compiled model as one object file, in which only the interface has global symbols."""

from __future__ import annotations

import dataclasses
import hashlib
import string
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from headrace._src.backends.cpu import drivers, pool
from headrace._src.backends.llvm import jit
from headrace._src.compiler.memory import ALIGNMENT, Address
from headrace._src.core import dtypes
from headrace._src.export.c import processors, statuses
from headrace._src.export.c.processors import Processor
from headrace._src.export.c.statuses import Failure, Status
from headrace._src.export.c.variants import Compiled, End, Variant
from headrace._src.export.model import ExportError

_FUNCTIONS = ("run", "input", "output", "describe", "set_threads", "shutdown")
_MOST_WEIGHT_BYTES = 2_000_000_000
"""Code must be within 2 GiB of what it refers to."""


def exports(prefix: str) -> list[str]:
    return [f"{prefix}_{name}" for name in _FUNCTIONS]


class _Weights:
    """The variants' constants, each distinct one once.

    LLVM is shown only a mark and zeros, which are overwritten in the object file that it makes.
    """

    _MARK = hashlib.sha512(b"the weights").digest()

    def __init__(self) -> None:
        self._placed: dict[bytes, tuple[int, np.ndarray]] = {}
        self._size = 0

    def offset_of(self, value: np.ndarray) -> int:
        raw = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        if (key := hashlib.sha256(raw.data).digest()) not in self._placed:
            self._placed[key] = self._size, raw
            self._size += len(raw) + -len(raw) % ALIGNMENT
        if self._size > _MOST_WEIGHT_BYTES:
            raise ExportError("A C library can hold at most 2 GB of weights.")
        return self._placed[key][0]

    def definition(self) -> str:
        mark, zeros = f"[{len(self._MARK)} x i8]", f"[{self._size} x i8]"
        value = f"<{{{mark}, {zeros}}}> <{{{_bytes(self._MARK)}, {zeros} zeroinitializer}}>"
        return f"@weights = constant {value}, align {ALIGNMENT}\n"

    def put_into(self, code: bytes) -> bytearray:
        filled, start = bytearray(code), code.index(self._MARK)
        for offset, raw in self._placed.values():
            filled[start + offset : start + offset + len(raw)] = raw.data
        return filled


class _Constants:
    """Private globals, written as they are asked for."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def pointer(self, value: str) -> str:
        return "ptr " + self._names.setdefault(value, f"@constant.{len(self._names)}")

    def text(self, text: str) -> str:
        return self.pointer(_bytes(text.encode(errors="replace") + b"\0"))

    def failure(self, failure: Failure) -> str:
        return f"{{{self.text(failure.message)}, i32 {failure.status:d}}}"

    def definitions(self) -> str:
        return "".join(f"{name} = private constant {x}\n" for x, name in self._names.items())


def _array(item: str, values: Iterable[object]) -> str:
    items = [f"{item} {value}" for value in values]
    return f"[{len(items)} x {item}] [{', '.join(items)}]"


def _bytes(raw: bytes) -> str:
    escaped = "".join(f"\\{byte:02X}" for byte in raw)
    return f'[{len(raw)} x i8] c"{escaped}"'


def object_file(compiled: Compiled, processor: Processor, prefix: str, threads: int) -> bytearray:
    weights, kernels, steps = _Weights(), dict[str, str](), []
    for variant in compiled.variants:
        kernels |= variant.kernels
        steps.append(_driver(variant, compiled, weights, processor))
    threads = threads if any("@headrace_share" in text for text in steps) else 1
    runtime = _runtime(compiled, processor, prefix, threads) + weights.definition()
    modules = [runtime, processors.check_module(processor), *steps, *kernels.values()]
    with jit.lock:
        return weights.put_into(jit.whole_object(modules, processor.baseline, exports(prefix)))


def _entry(variant: Variant) -> str:
    return f"step.{variant.examples}"


def _driver(variant: Variant, compiled: Compiled, weights: _Weights, processor: Processor) -> str:
    """The variant's step, on the arguments that runtime.ll passes."""
    step, first_output = variant.step, len(compiled.inputs)
    ticket, constants, arena = (first_output + len(compiled.outputs) + n for n in range(3))
    places = [
        *map(Address, [*range(first_output), ticket]),
        *(Address(n) for n, end in enumerate(compiled.outputs, first_output) if end.bytes),
        *(Address(constants, weights.offset_of(x.value)) for x in step.constants),
        Address(arena),
    ]

    def moved(address: Address) -> Address:
        place = places[address.argument]
        return Address(place.argument, place.offset + address.offset, address.strides)

    step = dataclasses.replace(step, addresses={x: moved(at) for x, at in step.addresses.items()})
    launches = [
        dataclasses.replace(x, arguments=list(map(moved, x.arguments))) for x in variant.launches
    ]
    return drivers.emit_driver(step, launches, processor, timed=False, entry=_entry(variant))


def _runtime(compiled: Compiled, processor: Processor, prefix: str, threads: int) -> str:
    batched = [n for n, end in enumerate(compiled.inputs) if end.is_batched]
    template = string.Template(Path(__file__).with_name("runtime.ll").read_text())
    code = template.substitute(
        {status.name: status.value for status in Status},
        statuses=len(Status),
        prefix=prefix,
        inputs=len(compiled.inputs),
        outputs=len(compiled.outputs),
        tensors=len(compiled.inputs + compiled.outputs),
        is_batched=int(bool(batched)),
        measured=min(batched, default=0),
        least_batch=compiled.least_batch,
        variants=len(compiled.variants),
        first_piece=int(compiled.is_one_apart and compiled.variants[0].examples == 1),
        most_threads=threads,
        pool_bytes=pool.HEADER_BYTES + pool.SHARE_BYTES * threads,
        alignment=ALIGNMENT,
        arena_bytes=max(ALIGNMENT, *(x.step.arena_bytes for x in compiled.variants)),
    )
    return pool.module_text(processor.baseline) + code + _tables(compiled, processor)


def _tables(compiled: Compiled, processor: Processor) -> str:
    made = _Constants()
    tensors = [_tensor(made, "input", end) for end in compiled.inputs]
    tensors += [_tensor(made, "output", end) for end in compiled.outputs]
    failures = (made.failure(Failure(*x)) for x in statuses.meanings(processor.name).items())
    too_few = f"The model needs a batch of at least {compiled.least_batch}."
    tables = {
        "tensors": _array("%Tensor", tensors),
        "variants": _array("%Variant", (_variant(made, x) for x in compiled.variants)),
        "failures": _array("%Failure", failures),
        "too_few_examples": "%Failure " + made.failure(Failure(Status.BAD_SIZE, too_few)),
        "unknown_status": "%Failure " + made.failure(Failure(Status.OK, "An unknown status.")),
    }
    lines = [f"@{name} = private constant {value}\n" for name, value in tables.items()]
    lines += [f"declare i64 @{_entry(variant)}(ptr, ptr)\n" for variant in compiled.variants]
    return "".join(lines) + made.definitions()


def _tensor(made: _Constants, role: str, end: End) -> str:
    shape = made.pointer(_array("i64", (-1 if n is None else n for n in end.shape)))
    numbers = dtypes.as_dtype(end.dtype).as_datatype_enum, len(end.shape), int(end.is_batched)
    each = " for each example of the batch" * end.is_batched
    wrong = Failure(Status.BAD_SIZE, f"The {role} {end.name!r} must have {end.bytes} bytes{each}.")
    fields = [made.text(end.name), shape, f"i64 {end.bytes}", *(f"i32 {n}" for n in numbers)]
    return f"{{{', '.join(fields)}, %Failure {made.failure(wrong)}}}"


def _variant(made: _Constants, variant: Variant) -> str:
    checks = (f"{{i32 {n}, %Failure {made.failure(x)}}}" for n, x in variant.failures.items())
    table = made.pointer(_array("%Check", checks))
    return f"{{i64 {variant.examples}, ptr @{_entry(variant)}, {table}}}"
