"""Giving one input to one parser, and telling whether what came of it is allowed."""

import contextlib
import io
import json
import re
import signal
import traceback
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from headrace._src.core import confinement, errors
from tests.fuzz import mutation

LONGEST_MESSAGE = 2500
_PYTHONS_OWN = re.compile(
    "index out of range|object has no attribute|not subscriptable|not iterable|values to unpack|"
    "unsupported operand|maximum recursion|Unable to allocate|"
    "^(?!TF_CONFIG).*integer string conversion|^$"
)
"""Wording that tells a user nothing, whichever class of error carries it."""


class Target(NamedTuple):
    seeds: Callable[[Path], Iterable[bytes]]
    """Gives sound inputs, the cheapest first, and puts any files that go with them in a folder."""
    read: Callable[[bytes, Path], object]
    refusals: tuple[type[Exception], ...]
    mutate: Callable = mutation.damaged


class Finding(BaseException):
    """Not an Exception, so that no parser can take it for a fault of its input."""

    def __init__(self, kind, frames, detail=""):
        ours = [x for x in frames if "/headrace/_src/" in x.filename] or frames
        self.key = f"{kind}-{Path(ours[-1].filename).stem}-{ours[-1].lineno}"
        super().__init__(f"{self.key}: {detail:.300}")


def put(path, data):
    path.write_bytes(data)
    return str(path)


def _too_slow(signal_number, frame):
    raise Finding("slow", traceback.extract_stack(frame))


@contextlib.contextmanager
def _limited_time(seconds):
    previous = signal.signal(signal.SIGVTALRM, _too_slow)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def accepts(target, data, folder, cpu_seconds=0):
    """Whether the parser takes `data`. Anything but that or a clear refusal raises a Finding.

    It is sealed in `folder`, so no path or URL in the input is ever opened. With no
    `cpu_seconds`, it has all the time it needs.
    """
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            with _limited_time(cpu_seconds):
                confinement.call_sealed(confinement.Seal(str(folder)), target.read, data, folder)
    except Exception as error:
        if kind := _fault_of(error, (*target.refusals, errors.PermissionDeniedError)):
            raise Finding(kind, _origin(error), str(error)) from error
        return False
    return True


def _origin(error):
    """Its frames and those of its causes, or all the faults that one line rewords would be one."""
    cause = error.__cause__ or error.__context__
    return traceback.extract_tb(error.__traceback__) + (_origin(cause) if cause else [])


def _fault_of(error, refusals):
    is_stray = isinstance(error, (UnicodeError, json.JSONDecodeError, RecursionError))
    if is_stray or not isinstance(error, refusals):
        return type(error).__name__
    if len(str(error)) > LONGEST_MESSAGE:
        return "long"
    return "unclear" if _PYTHONS_OWN.search(str(error)) else None
