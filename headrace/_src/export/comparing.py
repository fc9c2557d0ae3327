"""Sample inputs, and how far an export's results are from the original's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from headrace._src.core import dtypes, errors, shapes
from headrace._src.export.model import (
    Arrays,
    ExportError,
    Run,
    Signature,
    ops_between,
    with_inner_ops,
)
from headrace._src.export.targets import CannotCompareError
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect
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


def is_random(op: Operation) -> bool:
    return op.definition.effect is Effect.RANDOM


def is_unsorted(op: Operation) -> bool:
    return op.type == "TopKV2" and not op.attrs["sorted"]


_FREEDOMS = {is_random: "random numbers", is_unsorted: "the order of an unsorted top_k"}
"""Ops that may rightly give other results, and what those depend on."""


def differences(
    signature: Signature, original: Run, exported: Run, feeds: Arrays | None
) -> list[Difference]:
    """For each output, on `feeds` or else on random inputs."""
    if feeds is None:
        feeds, wanted = random_samples(signature, original)
    else:
        try:
            wanted = original(feeds)
        except errors.OpError as error:
            raise ExportError(f"The original refuses the samples: {error.message}") from None
    got = exported(feeds)
    found = [difference(name, got[name], x) for name, x in wanted.items()]
    excuses = [_excuse(signature, x.output) for x in found if not x.matches]
    if excuses and all(excuses):
        raise CannotCompareError(f"its results depend on {excuses[0]}")
    return found


def _excuse(signature: Signature, output: str) -> str | None:
    ops = with_inner_ops(ops_between(signature.inputs.values(), [signature.outputs[output]]))
    return next((why for op in ops for is_free, why in _FREEDOMS.items() if is_free(op)), None)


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
