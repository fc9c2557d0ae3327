"""Splitting a vector of strings into the parts of a sparse matrix."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.registry import Spec
from headrace._src.ops.families import host_op
from headrace._src.ops.strings.elements import array_of


def sparse_specs(dtype: dtypes.DType) -> list[Spec]:
    return [Spec(dtypes.int64, (None, 2)), Spec(dtype, (None,)), Spec(dtypes.int64, (2,))]


def sparse_parts(values: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    """The indices, values and shape of a matrix whose rows have these lengths."""
    rows = np.repeat(np.arange(len(lengths)), lengths)
    columns = np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]
    return [np.stack([rows, columns], 1), values, np.array([len(lengths), lengths.max(initial=0)])]


def _from_rows(rows: Sequence[Sequence[bytes]]) -> list[np.ndarray]:
    lengths = np.fromiter(map(len, rows), np.int64)
    return sparse_parts(array_of(itertools.chain.from_iterable(rows)), lengths)


def _infer(x: Spec, separator: Spec, **_: object) -> list[Spec]:
    shapes.with_rank(x.shape, 1)
    shapes.with_rank(separator.shape, 0, "the separator")
    return sparse_specs(dtypes.string)


def _split_at_any(x: np.ndarray, delimiter: np.ndarray, skip_empty: bool) -> list[np.ndarray]:
    """Each byte of `delimiter` separates. If there is none, each byte of the input is a part."""
    marks: bytes = delimiter.item()
    if not marks:
        return _from_rows([[text[at : at + 1] for at in range(len(text))] for text in x.tolist()])
    alike = bytes.maketrans(marks, marks[:1] * len(marks))
    rows: list[list[bytes]] = [
        text.translate(alike).split(marks[:1]) if text else [] for text in x.tolist()
    ]
    return _from_rows([list(filter(None, row)) for row in rows] if skip_empty else rows)


def _split(x: np.ndarray, sep: np.ndarray, maxsplit: int) -> list[np.ndarray]:
    separator = sep.item() or None
    rows = [text.split(separator, maxsplit) if maxsplit else [text] for text in x.tolist()]
    if separator is None:
        # The rest of the string is a part even if it is empty.
        rows = [[*row, b""] if len(row) == maxsplit else row for row in rows]
    return _from_rows(rows)


SPLIT_AT_ANY = host_op(
    "StringSplit", "input: string, delimiter: string", _infer, _split_at_any, skip_empty=True
)
SPLIT = host_op("StringSplitV2", "input: string, sep: string", _infer, _split, maxsplit=-1)
