"""An object file as a static library, and, by the system's linker, as a shared one."""

from __future__ import annotations

import os
import shutil
import struct
import subprocess
from collections.abc import Sequence
from pathlib import Path

from headrace._src.export.c.processors import Processor
from headrace._src.export.model import ExportError

_MAGIC, _HEADER_BYTES = b"!<arch>\n", 60


def write_archive(path: Path, code: bytearray, symbols: Sequence[str]) -> None:
    """As `ar` would: an index of the symbols, and then the one member that has them all."""
    names = b"".join(symbol.encode() + b"\0" for symbol in symbols)
    names += b"\0" * (len(names) % 2)
    member = len(_MAGIC) + _HEADER_BYTES + 4 * (1 + len(symbols)) + len(names)
    index = struct.pack(f">{1 + len(symbols)}I", len(symbols), *[member] * len(symbols)) + names
    with path.open("wb") as file:
        file.write(_MAGIC)
        for name, contents in (("/", index), ("model.o/", code)):
            file.write(f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(contents):<10}`\n".encode())
            file.writelines([contents, b"\n" * (len(contents) % 2)])


def find_linker(processor: Processor, asked: str | None) -> str:
    """A C compiler's driver, since only that knows where its C library is. It compiles nothing."""
    cross = f"{processor.architecture}-linux-gnu-gcc"
    names = [asked] if asked else [cross] if processor.is_cross else ["cc", "gcc", "clang"]
    for name in names:
        if found := shutil.which(name):
            return os.path.abspath(found)
    raise ExportError(
        f"Making the shared library needs a linker, but there is no {' or '.join(names)}. "
        "Install GCC for the target, or name a driver like it with --linker."
    )


def link_shared(linker: str, archive: Path, path: Path) -> None:
    whole = ["-Wl,--whole-archive", archive.name, "-Wl,--no-whole-archive"]
    options = [f"-Wl,-soname,{path.name}", "-Wl,-z,defs", "-Wl,-Bsymbolic", "-Wl,--as-needed"]
    command = [linker, "-shared", "-o", path.name, *options, *whole, "-lm", "-pthread"]
    done = subprocess.run(
        command, cwd=path.parent, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode or not path.exists():
        raise ExportError(f"The linker {linker} failed.\n{done.stderr}".strip())
