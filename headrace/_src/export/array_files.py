"""Samples and calibration data, which are arrays or NumPy's files of them."""

from __future__ import annotations

import lzma
import os
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace._src.export.model import Arrays, ExportError
from headrace._src.export.sources import Source

_BAD_HEADER = ValueError, TypeError, LookupError, OverflowError, SyntaxError, tokenize.TokenError
"""NumPy reads a header as a Python literal, and lets out whatever that raises."""
_BAD_ARCHIVE = zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError


def read(given: Any) -> np.ndarray | Arrays:
    """An array or named arrays, which may be in an .npy or an .npz file."""
    if isinstance(given, Mapping):
        return {name: np.asarray(value) for name, value in given.items()}
    if not isinstance(given, (str, os.PathLike)):
        return np.asarray(given)
    with open(given, "rb") as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            arrays = dict(loaded)  # A member that is not an array comes as bytes.
            if all(isinstance(x, np.ndarray) for x in arrays.values()):
                return arrays
        except MemoryError:
            raise ExportError(f"{file.name} declares an array too large for memory.") from None
        except (*_BAD_HEADER, *_BAD_ARCHIVE):
            pass
    raise ExportError(f"{os.fspath(given)} is not an .npy or .npz file of numbers.")


def samples_for(source: Source, given: Any) -> Arrays:
    """One array needs no name if there is one input."""
    if isinstance(samples := read(given), dict):
        return samples
    names = sorted({name for original in source.values() for name in original.inputs})
    if len(names) != 1:
        raise ExportError(f"The samples need an array for each of {names}.")
    return {names[0]: samples}
