"""Samples and calibration data, which are arrays or NumPy's files of them."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace._src.export.model import Arrays, ExportError
from headrace._src.export.sources import Source


def read(given: Any) -> np.ndarray | Arrays:
    """An array or named arrays, which may be in an .npy or an .npz file."""
    if isinstance(given, Mapping):
        return {name: np.asarray(value) for name, value in given.items()}
    if not isinstance(given, (str, os.PathLike)):
        return np.asarray(given)
    try:
        with open(given, "rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise ExportError(f"{os.fspath(given)} is not an .npy or .npz file of numbers.") from None


def samples_for(source: Source, given: Any) -> Arrays:
    """One array needs no name if there is one input."""
    if isinstance(samples := read(given), dict):
        return samples
    names = sorted({name for original in source.values() for name in original.inputs})
    if len(names) != 1:
        raise ExportError(f"The samples need an array for each of {names}.")
    return {names[0]: samples}
