"""Giving a TF1 program back what NumPy and Python have dropped since its day.

Only the program's own modules get the lenient NumPy. Libraries, and headrace, get the real one.
"""

from __future__ import annotations

import builtins
import collections
import collections.abc
import functools
import inspect
import math
import os
import sysconfig
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from headrace._src.core import user_line

_RENAMED = """
    Inf=inf Infinity=inf PINF=inf infty=inf NaN=nan NAN=nan float_=float64 complex_=complex128
    bool8=bool_ int0=intp string_=bytes_ unicode_=str_ alltrue=all sometrue=any product=prod
    cumproduct=cumprod round_=round row_stack=vstack trapz=trapezoid mat=asmatrix
"""
_NOT_THE_PROGRAM = (
    user_line.PACKAGE,
    *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib")),
)

ArgSpec = collections.namedtuple("ArgSpec", "args varargs keywords defaults")


def _ragged_as_objects(make: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    @functools.wraps(make)
    def make_array(*args: Any, **kwargs: Any) -> np.ndarray:
        try:
            return make(*args, **kwargs)
        except ValueError as error:
            if (
                len(args) > 1
                or kwargs.get("dtype") is not None
                or "inhomogeneous" not in str(error)
            ):
                raise
        return make(*args, **{**kwargs, "dtype": object})

    return make_array


def _reshape(a: Any, shape: Any = None, order: Any = "C", newshape: Any = None, **more: Any) -> Any:
    return np.reshape(a, shape if newshape is None else newshape, order=order, **more)


def _fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> np.ndarray:
    if sep:
        return np.fromstring(string, dtype, count, sep=sep)
    return np.frombuffer(
        string.encode() if isinstance(string, str) else string, dtype, count
    ).copy()


@functools.cache
def lenient_numpy() -> ModuleType:
    """NumPy, with the names and the habits of version 1.18."""
    pairs = (pair.split("=") for pair in _RENAMED.split())
    dropped = {old: getattr(np, new) for old, new in pairs}
    dropped |= {kind.__name__: kind for kind in (complex, float, int, object, str)}
    dropped |= {
        "NINF": -np.inf,
        "asfarray": lambda a, dtype=np.float64: np.asarray(a, dtype),
        "asscalar": lambda a: a.item(),
        "in1d": lambda first, *args, **kwargs: np.isin(np.ravel(first), *args, **kwargs),
        "math": math,
    }
    module = ModuleType("numpy")
    vars(module).update(dropped | vars(np), reshape=_reshape, fromstring=_fromstring)
    vars(module).update(array=_ragged_as_objects(np.array), asarray=_ragged_as_objects(np.asarray))
    vars(module)["__getattr__"] = functools.partial(getattr, np)
    return module


def _is_the_program(namespace: dict[str, Any] | None) -> bool:
    path = (namespace or {}).get("__file__")
    if path is None:
        return (namespace or {}).get("__name__") == "__main__"
    return not (path.startswith(_NOT_THE_PROGRAM) or f"-packages{os.sep}" in path)


def restore() -> None:
    """Lasts until this process ends."""
    for name in collections.abc.__all__:
        vars(collections).setdefault(name, vars(collections.abc)[name])
    vars(time).setdefault("clock", time.process_time)
    vars(inspect).setdefault("getargspec", lambda f: ArgSpec(*inspect.getfullargspec(f)[:4]))
    plain_import = builtins.__import__

    def import_leniently(name: str, globals: Any = None, *args: Any, **kwargs: Any) -> Any:
        module = plain_import(name, globals, *args, **kwargs)
        return lenient_numpy() if module is np and _is_the_program(globals) else module

    builtins.__import__ = import_leniently
