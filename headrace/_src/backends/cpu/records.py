"""The functions of examples.ll, for `formats/example_scan.py`."""

from __future__ import annotations

import ctypes
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

from headrace._src.backends.cpu import executable, jit

_POINTER, _INT = ctypes.c_void_p, ctypes.c_int64
_PARAMETERS = {
    "find_features": (_POINTER, _POINTER, _INT, _POINTER, _INT, _POINTER),
    "read_features": (_POINTER, _POINTER, _INT, _POINTER, _INT, _POINTER, _POINTER, _POINTER),
}


class Scanner(NamedTuple):
    find_features: Any
    read_features: Any
    library: jit.Library


@cache
def scanner() -> Scanner | None:
    """None where no code can be run."""
    if not executable.is_available():
        return None
    text = (resources.files(__package__) / "examples.ll").read_text("utf-8")
    with jit.lock:
        library = jit.link([text], jit.host_target(), list(_PARAMETERS), {})
    find, read = (ctypes.CFUNCTYPE(_INT, *x)(library[name]) for name, x in _PARAMETERS.items())
    return Scanner(find, read, library)
