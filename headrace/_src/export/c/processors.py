"""The CPUs that a library may be compiled for, and the code that checks for one as it starts."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

from headrace._src.backends.llvm import jit
from headrace._src.backends.llvm.assembly import INT32, INT64, Function, Value, literal
from headrace._src.backends.llvm.target import Target
from headrace._src.compiler.tiling import Registers
from headrace._src.export.model import ExportError

CHECK = "has_cpu"
"""`i1 has_cpu()`, which runs on any CPU of the architecture."""


class _Bit(NamedTuple):
    """Where CPUID reports a feature. Registers count from EAX."""

    leaf: int
    subleaf: int
    register: int
    bit: int


def _bits(leaf: int, subleaf: int, register: int, bits: dict[str, int]) -> dict[str, _Bit]:
    return {name: _Bit(leaf, subleaf, register, bit) for name, bit in bits.items()}


_CPUID = {
    **_bits(1, 0, 2, {"sse3": 0, "ssse3": 9, "fma": 12, "sse4.1": 19, "sse4.2": 20}),
    **_bits(1, 0, 2, {"popcnt": 23, "avx": 28, "f16c": 29}),
    **_bits(7, 0, 1, {"bmi": 3, "avx2": 5, "bmi2": 8, "avx512f": 16, "avx512dq": 17}),
    **_bits(7, 0, 1, {"avx512cd": 28, "avx512bw": 30, "avx512vl": 31}),
    **_bits(7, 0, 2, {"avx512vnni": 11}),
    **_bits(7, 1, 0, {"avxvnni": 4}),
}
_SYSTEM_SAVES_REGISTERS = _Bit(1, 0, 2, 27)
_SAVED_STATE = {"avx": 0x06, "avx512f": 0xE6}
"""The bits of XCR0 that show that the operating system keeps a feature's registers."""
_AT_HWCAP, _HWCAP_BITS = 16, {"neon": 1, "dotprod": 20}

_V2 = ("sse3", "ssse3", "sse4.1", "sse4.2", "popcnt")
_V3 = (*_V2, "avx", "avx2", "fma", "f16c", "bmi", "bmi2")
_V4 = (*_V3, "avx512f", "avx512dq", "avx512cd", "avx512bw", "avx512vl")
_LEVELS: dict[str, dict[str, tuple[str, ...]]] = {
    "x86_64": {
        "x86-64": (),
        "x86-64-v2": _V2,
        "x86-64-v3": _V3,
        "x86-64-v3+vnni": (*_V3, "avxvnni"),
        "x86-64-v4": _V4,
        "x86-64-v4+vnni": (*_V4, "avx512vnni"),
    },
    "aarch64": {"armv8-a": ("neon",), "armv8-a+dotprod": ("neon", "dotprod")},
}
"""Each architecture's CPUs, the least first."""
_BASELINES = {"x86_64": "x86-64", "aarch64": "generic"}


@dataclass(frozen=True)
class Processor(Target):
    """A target whose functions each name their features, so that they can sit beside plainer ones.

    Its `cpu` says only what to tune for.
    """

    name: str

    @property
    def architecture(self) -> str:
        return _architecture(self.triple)

    @property
    def baseline(self) -> Target:
        """What every CPU of the architecture can run."""
        return Target(self.triple, _BASELINES[self.architecture], "")

    @property
    def is_cross(self) -> bool:
        host = jit.host_target().triple
        return _architecture(host) != self.architecture or "linux" not in host

    @property
    def registers(self) -> Registers:
        return dataclasses.replace(super().registers, shares_weights=True)

    @property
    def function_attributes(self) -> str:
        own = f'"target-features"="{self.features}" "tune-cpu"="{self.cpu}"'
        return f"{super().function_attributes} {own}"


def choose(triple: str | None, cpu: str | None) -> Processor:
    """By default the most that this machine has, or the least if the library is for another."""
    host = jit.host_target()
    triple = triple or host.triple
    architecture, *system = triple.split("-")
    if (
        architecture not in _LEVELS
        or system[-1:] not in (["linux"], ["gnu"])
        or "linux" not in system
    ):
        known = " or ".join(f"{name}-linux-gnu" for name in _LEVELS)
        raise ExportError(f"A C library cannot be made for {triple!r}. The triple must be {known}.")
    is_own = architecture == _architecture(host.triple)
    if architecture == "x86_64" and not is_own:
        raise ExportError("A library for x86_64 can be made only on an x86_64 machine.")
    levels, tuning = _LEVELS[architecture], "generic"
    if cpu is None and is_own:
        *_, cpu = (name for name, needs in levels.items() if all(map(host.has, needs)))
        tuning = host.cpu
    cpu = next(iter(levels)) if cpu is None else cpu
    if cpu not in levels:
        raise ExportError(f"The CPU is {cpu!r}, but must be one of {', '.join(levels)}.")
    features = ",".join(f"+{feature}" for feature in levels[cpu])
    return Processor(f"{architecture}-unknown-linux-gnu", tuning, features, cpu)


def _architecture(triple: str) -> str:
    return triple.partition("-")[0]


def check_module(processor: Processor) -> str:
    fn = Function(processor.baseline)
    needs = _LEVELS[processor.architecture][processor.name]
    (_check_x86 if processor.is_x86 else _check_aarch64)(fn, needs)
    fn.do("ret i1 true")
    return fn.text(f"i1 @{CHECK}()")


def _check_x86(fn: Function, needs: tuple[str, ...]) -> None:
    """A CPU is asked only what the answers so far show that it understands."""
    for feature in needs:
        _require_cpuid(fn, _CPUID[feature])
        if feature in _SAVED_STATE:
            _require_cpuid(fn, _SYSTEM_SAVES_REGISTERS)
            saved = 'call i32 asm sideeffect "xgetbv", "={ax},{cx},~{dx}"(i32 0)'
            _require(fn, fn.emit(saved, INT32), _SAVED_STATE[feature])


def _require_cpuid(fn: Function, place: _Bit) -> None:
    words, registers = "{i32, i32, i32, i32}", "={ax},={bx},={cx},={dx},0,2"
    question = f"i32 {place.leaf}, i32 {place.subleaf}"
    answer = fn.name(f'call {words} asm sideeffect "cpuid", "{registers}"({question})')
    _require(fn, fn.emit(f"extractvalue {words} {answer}, {place.register}", INT32), 1 << place.bit)


def _check_aarch64(fn: Function, needs: tuple[str, ...]) -> None:
    abilities = Value(fn.call("getauxval", "i64", [literal(_AT_HWCAP)]), INT64)
    _require(fn, abilities, sum(1 << _HWCAP_BITS[feature] for feature in needs))


def _require(fn: Function, word: Value, mask: int) -> None:
    with fn.when(fn.binary("icmp ne", fn.binary("and", word, mask), mask)):
        fn.do("ret i1 false")
        fn.label(fn.fresh("unreached"))
