"""Returning freed memory to the system."""

from __future__ import annotations

import ctypes
import gc
import sys


def give_back() -> None:
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
