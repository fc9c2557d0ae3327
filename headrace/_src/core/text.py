"""Conversions between text and bytes."""

from __future__ import annotations

import numbers
import os
from typing import Any

import numpy as np


def _check(value: Any) -> None:
    if not isinstance(value, (str, bytes, bytearray)):
        raise TypeError(f"Expected bytes or text, but got {value!r}.")


def as_bytes(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
    """Bytes as they are, and text encoded."""
    _check(bytes_or_text)
    is_text = isinstance(bytes_or_text, str)
    return bytes_or_text.encode(encoding) if is_text else bytes(bytes_or_text)


def as_text(bytes_or_text: Any, encoding: str = "utf-8") -> str:
    """Text as it is, and bytes decoded."""
    _check(bytes_or_text)
    return bytes_or_text if isinstance(bytes_or_text, str) else bytes_or_text.decode(encoding)


def as_str_any(value: Any, encoding: str = "utf-8") -> str:
    """`str(value)`, except that bytes are decoded."""
    return value.decode(encoding) if isinstance(value, bytes) else str(value)


def shortened(problem: object) -> str:
    """A message without its middle if it is long, as one that quotes a bad file can be."""
    message = str(problem)
    return message if len(message) <= 1000 else f"{message[:600]} ... {message[-300:]}"


def path_to_str(path: Any) -> Any:
    """A path object as text, and anything else as it is."""
    return as_str_any(os.fspath(path)) if isinstance(path, os.PathLike) else path


bytes_or_text_types = (bytes, str)
integral_types = (numbers.Integral, np.integer)
real_types = (numbers.Real, np.integer, np.floating)
complex_types = (numbers.Complex, np.number)
