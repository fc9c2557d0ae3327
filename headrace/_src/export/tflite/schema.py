"""The facts of TensorFlow Lite's file format: its types and its built-in operators."""

from __future__ import annotations

from importlib import resources
from typing import NamedTuple

TYPE_CODES = {
    "float32": 0,
    "float16": 1,
    "int32": 2,
    "uint8": 3,
    "int64": 4,
    "bool": 6,
    "int16": 7,
    "complex64": 8,
    "int8": 9,
    "float64": 10,
    "complex128": 11,
    "uint64": 12,
    "uint32": 15,
    "uint16": 16,
    "bfloat16": 18,
}
PADDINGS = {"SAME": 0, "VALID": 1}
ACTIVATIONS = {"RELU": 1, "RELU6": 3}
MIRROR_MODES = {"REFLECT": 0, "SYMMETRIC": 1}

_TYPE_LETTERS = {
    "f": "float32",
    "i": "int32",
    "l": "int64",
    "b": "bool",
    "u": "uint8",
    "s": "int8",
    "h": "int16",
    "c": "complex64",
}


class Builtin(NamedTuple):
    """A row of builtins.txt."""

    code: int
    options_code: int
    fields: dict[str, tuple[int, str]]
    """Each option's position in its table, and its kind."""
    operand: int
    """The position of the input whose type chooses the kernel."""
    types: frozenset[str]
    quantizes: bool
    keeps_scale: bool
    versions: dict[str, int]


def _builtin(code: str, options: str, types: str, versions: str) -> Builtin:
    options_code, *fields = options.split() or ["0"]
    *operand, letters = types.split() or ["*"]
    named = [field.partition(":") for field in fields]
    return Builtin(
        int(code),
        int(options_code),
        {name: (at, kind or "i") for at, (name, _, kind) in enumerate(named) if name != "_"},
        int(operand[0][1:]) if operand else 0,
        frozenset(
            TYPE_CODES if "*" in letters else (_TYPE_LETTERS[x] for x in letters if x not in "qk")
        ),
        "q" in letters or "k" in letters,
        "k" in letters,
        {name: int(number) for name, number in (item.split("=") for item in versions.split())},
    )


def _read_builtins() -> dict[str, Builtin]:
    lines = resources.files(__package__).joinpath("builtins.txt").read_text().splitlines()
    rows = (line.partition(" ") for line in lines if not line.startswith("#"))
    return {name: _builtin(*columns.split("|")) for name, _, columns in rows}


BUILTINS = _read_builtins()
