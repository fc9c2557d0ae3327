"""Samples and calibration data, which are arrays or NumPy's files of them."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace._src.export.model import Arrays, ExportError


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
