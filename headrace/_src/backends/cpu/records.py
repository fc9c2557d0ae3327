"""The functions of records.ll, for `formats/records.py` and `formats/example_scan.py`."""

from __future__ import annotations

import ctypes
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

from headrace._src.backends.cpu import executable
from headrace._src.backends.llvm import jit
from headrace._src.core import settings

_POINTER, _INT = ctypes.c_void_p, ctypes.c_int64
_PARAMETERS = {
    "find_features": (_POINTER, _POINTER, _INT, _POINTER, _INT, _POINTER),
    "read_features": (_POINTER, _POINTER, _INT, _POINTER, _INT, _POINTER, _POINTER, _POINTER),
    "find_records": (_POINTER, _INT, _INT, _POINTER),
}


class Scanner(NamedTuple):
    find_features: Any
    read_features: Any
    find_records: Any
    library: jit.Library


def scanner() -> Scanner | None:
    """None where no compiled code may run."""
    return None if settings.jit_mode() == "never" else _loaded()


@cache
def _loaded() -> Scanner | None:
    if not executable.is_available():
        return None
    text = (resources.files(__package__) / "records.ll").read_text("utf-8")
    with jit.lock:
        library = jit.link([text], jit.host_target(), list(_PARAMETERS), {})
    functions = (ctypes.CFUNCTYPE(_INT, *x)(library[name]) for name, x in _PARAMETERS.items())
    return Scanner._make([*functions, library])
