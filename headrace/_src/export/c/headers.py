"""The C and C++ headers, from their templates."""

from __future__ import annotations

import re
import string
from pathlib import Path

from headrace._src.core import dtypes
from headrace._src.export.c import statuses
from headrace._src.export.c.processors import Processor
from headrace._src.export.c.variants import Compiled, End
from headrace._src.export.model import ExportError
from headrace._src.ir.scalar_functions import NATIVE_DTYPES

_TAKEN = frozenset(
    """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires return
    short signed sizeof static static_assert static_cast struct switch template this thread_local
    throw true try typedef typeid typename union unsigned using virtual void volatile wchar_t while
    xor xor_eq std main headrace c m pthread""".split()
)
"""A prefix names a C++ namespace, and a library that is linked beside the system's."""


def check_prefix(prefix: str) -> None:
    if not re.fullmatch("[a-z][a-z0-9_]{0,63}", prefix):
        rule = "a lowercase letter, then up to 63 of those, digits or underscores"
        raise ExportError(f"The prefix is {prefix!r}, but must be {rule}.")
    if prefix in _TAKEN:
        raise ExportError(f"The prefix cannot be {prefix!r}, which has a meaning in C or C++.")


def write(
    folder: Path, compiled: Compiled, processor: Processor, prefix: str, threads: int
) -> None:
    meanings = statuses.meanings(processor.name)
    types = sorted((x.as_datatype_enum, x.name) for x in map(dtypes.as_dtype, NATIVE_DTYPES))
    lines = [_line("Input", *x) for x in enumerate(compiled.inputs)]
    lines += [_line("Output", *x) for x in enumerate(compiled.outputs)]
    parts = {
        "prefix": prefix,
        "PREFIX": prefix.upper(),
        "cpu": processor.name,
        "threads": threads,
        "tensors": "\n".join(lines),
        "inputs": len(compiled.inputs),
        "outputs": len(compiled.outputs),
        "statuses": ",\n".join(
            f"  /* {text} */\n  HEADRACE_{x.name} = {x:d}" for x, text in meanings.items()
        ),
        "dtypes": ",\n".join(f"  HEADRACE_{name.upper()} = {number}" for number, name in types),
    }
    for suffix in ("h", "hpp"):
        template = string.Template(Path(__file__).with_name(f"model.{suffix}.in").read_text())
        (folder / f"{prefix}.{suffix}").write_text(template.substitute(parts))


def _line(role: str, index: int, end: End) -> str:
    dims = ", ".join("batch" if n is None else str(n) for n in end.shape)
    return f" * {role} {index}: {_quoted(end.name)}, {end.dtype.name} [{dims}]"


def _quoted(name: str) -> str:
    """A C string with nothing in it that could end a comment or a line."""
    plain = frozenset(f"{string.ascii_letters}{string.digits} _:./-".encode())
    raw = name.encode(errors="replace")
    return '"' + "".join(chr(x) if x in plain else f"\\{x:03o}" for x in raw) + '"'
