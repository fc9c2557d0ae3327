"""What the string ops share: arrays of bytes, text attributes, and the elementwise family."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.registry import OpDef, Spec
from headrace._src.ops.families import host_op


def items_of(x: np.ndarray) -> list[Any]:
    return x.ravel().tolist()


def array_of(items: Iterable[Any], shape: Any = -1, dtype: Any = object) -> np.ndarray:
    return np.fromiter(items, dtype).reshape(shape)


def as_attr(text: str | bytes) -> str:
    """Text or bytes as an attribute holds them."""
    if not isinstance(text, (str, bytes)):
        raise TypeError(f"Expected a Python string, but got {text!r}.")
    return text if isinstance(text, str) else text.decode("utf-8", "surrogateescape")


def attr_bytes(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode("utf-8", "surrogateescape")


def splits_of(rows: Iterable[Sequence[Any]]) -> np.ndarray:
    """Where each row starts among all the rows' items, and where the last ends."""
    return np.cumsum([0, *map(len, rows)], dtype=np.int64)


def rows_of(values: np.ndarray, splits: np.ndarray) -> list[list[Any]]:
    """The rows that `splits` cuts a vector into."""
    bounds, items = splits.tolist(), values.tolist()
    if not bounds or bounds[0] != 0 or bounds[-1] != len(items) or bounds != sorted(bounds):
        raise ValueError(f"the row splits must rise from 0 to {len(items)}, but are {splits}")
    return [items[start:end] for start, end in itertools.pairwise(bounds)]


def elementwise(
    op_type: str,
    prepare: Callable[..., Callable[[bytes], Any]],
    result: DType = dtypes.string,
    scalars: Sequence[str] = (),
    **attrs: Any,
) -> OpDef:
    """Defines an op that applies `prepare(*scalars, **attrs)` to each string.

    `scalars` names further inputs, each one string. `prepare` checks what it is given.
    """

    def infer(x: Spec, *others: Spec, **given: Any) -> Spec:
        for label, other in zip(scalars, others, strict=True):
            shapes.with_rank(other.shape, 0, label)
        if not others:
            prepare(**given)
        return Spec(result, x.shape)

    def kernel(x: np.ndarray, *others: np.ndarray, **given: Any) -> np.ndarray:
        function = prepare(*(other.item() for other in others), **given)
        return array_of(map(function, items_of(x)), x.shape, result.numpy)

    inputs = ", ".join(f"{label}: string" for label in ("input", *scalars))
    return host_op(op_type, inputs, infer, kernel, **attrs)
