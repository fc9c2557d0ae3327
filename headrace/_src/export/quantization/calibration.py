"""Typical inputs, and the ranges that a model's activations take on them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.core import errors, shapes
from headrace._src.export.model import Arrays, ExportError, Signature
from headrace._src.frontend.session import Session
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import joining, reductions

Range = tuple[float, float]

_BATCH = 32
_KINDS = {"f": "f", "V": "fV", "i": "iu", "u": "iu", "O": "OSU"}


def in_batches(examples: np.ndarray | Arrays, inputs: Mapping[str, Tensor]) -> Iterator[Arrays]:
    """Cuts arrays along their first axes. Those with differing lengths are one batch."""
    arrays = _named(examples, inputs)
    cut = [name for name, x in arrays.items() if x.ndim]
    lengths = {len(arrays[name]) for name in cut}
    fixed = {(inputs[name].spec.shape or [None])[0] for name in cut} - {None}
    size = min(fixed, default=_BATCH)  # type: ignore[type-var]
    if len(lengths) != 1 or not size or (fixed and max(lengths) % size) or lengths == {0}:
        yield arrays
        return
    for name in cut:  # Before it is cut, so that an error shows the array as it was given.
        shape = inputs[name].spec.shape
        _check(name, arrays[name], inputs[name].dtype.numpy, shape and (None, *shape[1:]))
    for start in range(0, max(lengths), size):
        yield arrays | {name: arrays[name][start : start + size] for name in cut}


def _named(batch: Any, inputs: Mapping[str, Tensor]) -> Arrays:
    if isinstance(batch, Mapping):
        if missing := [name for name in inputs if name not in batch]:
            raise ExportError(
                f"The calibration data has no array {missing[0]!r}, but has {sorted(batch)}."
            )
        return {name: np.asarray(batch[name]) for name in inputs}
    arrays = batch if isinstance(batch, (list, tuple)) else [batch]
    if len(arrays) != len(inputs):
        raise ExportError(f"The calibration data needs an array for each of {list(inputs)}.")
    return dict(zip(inputs, map(np.asarray, arrays), strict=True))


def _check(name: str, array: np.ndarray, dtype: np.dtype[Any], shape: shapes.Shape) -> None:
    if problem := _problem(array, dtype, shape):
        raise ExportError(f"The calibration data for {name!r} {problem}.")


def _problem(array: np.ndarray, dtype: np.dtype[Any], shape: shapes.Shape) -> str:
    if not shapes.compatible(shape, array.shape):
        return (
            f"has the shape {shapes.describe(array.shape)}, but must have {shapes.describe(shape)}"
        )
    if array.dtype.kind not in _KINDS.get(dtype.kind, dtype.kind):
        return f"is {array.dtype}, but must be {dtype}"
    if not array.size:
        return "is empty"
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        at = np.argwhere(~np.isfinite(array))[0].tolist()
        return f"has {'a NaN' if np.isnan(array[tuple(at)]) else 'an infinity'} at {at}"
    if dtype.kind in "iuf":
        limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        if array.min().item() < float(limits.min) or array.max().item() > float(limits.max):
            return f"has values that {dtype} cannot hold"
    return ""


def measure(
    signature: Signature, tensors: Sequence[Tensor], batches: Iterable[Any]
) -> dict[Tensor, Range]:
    """The least and greatest value of each tensor whose values are all finite."""
    with signature.graph.as_default():
        ends = [f(x) for x in tensors for f in (reductions.reduce_min, reductions.reduce_max)]
        stacked = joining.stack(ends or [0.0, 0.0])
    found = []
    with Session(graph=signature.graph) as session:
        for batch in batches:
            feeds = {}
            for name, array in _named(batch, signature.inputs).items():
                x = signature.inputs[name]
                _check(name, array, x.dtype.numpy, x.spec.shape)
                feeds[x] = array.astype(x.dtype.numpy)
            try:
                found.append(session.run(stacked, feeds))
            except errors.OpError as error:
                problem = error.message.partition("\n")[0]
                raise ExportError(f"The model refuses the calibration data: {problem}") from None
    if not found:
        raise ExportError("The calibration data is empty.")
    lows, highs = np.min(found, 0)[0::2].tolist(), np.max(found, 0)[1::2].tolist()
    ranges = zip(tensors, zip(lows, highs, strict=True), strict=False)
    return {x: ends for x, ends in ranges if np.isfinite(ends).all()}
