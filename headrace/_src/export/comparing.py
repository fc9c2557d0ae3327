"""Sample inputs, and how far an export's results are from the original's."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, errors, shapes
from headrace._src.export.model import Arrays, ExportError, Run, Signature
from headrace._src.export.targets import CannotCompareError
from headrace._src.graph.tensor import Tensor

_TOLERANCES = {2: 2e-2, 4: 1e-3, 8: 1e-5}
"""For floats of each width, the error that counts as a match, relative to the largest value."""


class _Guess(NamedTuple):
    """What a model may accept."""

    batch: int
    length: int
    """For unknown dimensions after the first."""
    integers: range


_GUESSES = (
    _Guess(2, 8, range(8)),
    _Guess(2, 8, range(2)),
    _Guess(1, 1, range(1, 2)),
    _Guess(2, 32, range(2)),
    _Guess(1, 224, range(2)),
)


@dataclass(frozen=True)
class Difference:
    """How one output differs."""

    output: str
    error: float
    """The largest absolute error. It is infinite if the shapes, the dtypes or the NaNs differ."""
    scale: float
    """The largest magnitude in the original's result."""
    matches: bool


def read_arrays(given: Any) -> Arrays:
    """Named arrays, from a mapping or from the path of an .npz file."""
    if not isinstance(given, (str, os.PathLike)):
        return {name: np.asarray(value) for name, value in given.items()}
    try:
        loaded = np.load(given, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            raise ValueError("it has one array, with no name")
        with loaded:
            return dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise ExportError(f"{os.fspath(given)} is not an .npz file of plain arrays.") from None


def checked_samples(inputs: Mapping[str, Tensor], samples: Mapping[str, np.ndarray]) -> Arrays:
    """An array for each input, of its dtype."""
    feeds = {}
    for name, tensor in inputs.items():
        if name not in samples:
            raise ExportError(f"The samples have no array {name!r}, but have {sorted(samples)}.")
        array, dtype = samples[name], tensor.dtype.numpy
        if not shapes.compatible(tensor.spec.shape, array.shape):
            raise ExportError(
                f"The sample for {name!r} has the shape {shapes.describe(array.shape)}, "
                f"but must have {shapes.describe(tensor.spec.shape)}."
            )
        is_whole = array.dtype.kind in "iu" and dtype.kind in "iu"
        if not (is_whole or dtype.hasobject or np.can_cast(array.dtype, dtype, "same_kind")):
            raise ExportError(f"The sample for {name!r} is {array.dtype}, but must be {dtype}.")
        feeds[name] = array.astype(dtype)
    return feeds


def random_samples(signature: Signature, original: Run) -> tuple[Arrays, Arrays]:
    """Random inputs that the original accepts, and its results for them."""
    problems = []
    for guess in _GUESSES:
        random = np.random.default_rng(0)
        feeds = {name: _random(name, x, guess, random) for name, x in signature.inputs.items()}
        try:
            return feeds, original(feeds)
        except (errors.OpError, ValueError) as error:
            problems.append(str(error).partition("\n")[0].rstrip("."))
    raise CannotCompareError(f"the original refuses random inputs ({problems[0]}), so give samples")


def _random(name: str, tensor: Tensor, guess: _Guess, random: np.random.Generator) -> np.ndarray:
    """Integers are small, since they may be indices, but bytes are first taken for pixels."""
    known, dtype = enumerate(tensor.spec.shape or ()), tensor.dtype
    dims = [(guess.length if axis else guess.batch) if dim is None else dim for axis, dim in known]
    if dtype.is_floating or dtype.is_complex:
        return np.asarray(random.random(dims), dtype.numpy)
    if dtype.is_bool:
        return np.asarray(random.random(dims) < 0.5)
    if dtype.is_integer:
        values = range(256) if dtype is dtypes.uint8 and guess is _GUESSES[0] else guess.integers
        return np.asarray(random.integers(values.start, values.stop, dims), dtype.numpy)
    raise CannotCompareError(f"the input {name!r} is of {dtype.name}, so give samples")


def difference(name: str, got: np.ndarray, wanted: np.ndarray) -> Difference:
    if got.shape != wanted.shape or got.dtype != wanted.dtype:
        return Difference(name, np.inf, 0.0, False)
    if wanted.dtype.hasobject:
        same = np.array_equal(got, wanted)
        return Difference(name, 0.0 if same else np.inf, 0.0, same)
    dtype = dtypes.as_dtype(wanted.dtype)
    a, b = (x.astype(np.complex128 if dtype.is_complex else np.float64) for x in (got, wanted))
    with np.errstate(all="ignore"):
        gaps = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.abs(a - b))
    error = float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0))
    scale = float(np.abs(b[np.isfinite(b)]).max(initial=0))
    if not (dtype.is_floating or dtype.is_complex):
        return Difference(name, error, scale, np.array_equal(got, wanted))
    tolerance = _TOLERANCES.get(dtype.real_dtype.size, _TOLERANCES[2])
    return Difference(name, error, scale, error <= tolerance * max(scale, 1e-3))
