"""Splitting strings into tokens, and joining tokens into n-grams."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

from headrace._src.graph.building import apply, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.ragged import partitions, tensor as rt
from headrace._src.library.sparse.tensor import SparseTensor
from headrace._src.library.strings import rows
from headrace._src.ops import arguments, shaping
from headrace._src.ops.strings import joining, splitting
from headrace._src.ops.strings.elements import as_attr

Parts = list[Tensor]
"""The indices, values and shape of a sparse matrix."""


def _as_ragged(parts: Parts) -> rt.RaggedTensor:
    indices, values, shape = parts
    return rt.ragged(values, partitions.splits_from_ids(indices[:, 0], shape[0], validate=False))


def _split_each(x: Any, split_vector: Callable[[Tensor], Parts]) -> Any:
    return rows.expand(rows.strings(x), lambda vector: [_as_ragged(split_vector(vector))])[0]


def _split_vector(x: Any, sep: Any, maxsplit: int) -> Parts:
    return apply(splitting.SPLIT, x, "" if sep is None else sep, maxsplit=maxsplit)


def _wants_sparse(result_type: str) -> bool:
    if result_type not in ("SparseTensor", "RaggedTensor"):
        raise ValueError(f"result_type must be SparseTensor or RaggedTensor, not {result_type!r}.")
    return result_type == "SparseTensor"


def split(input: Any, sep: Any = None, maxsplit: int = -1, name: str | None = None) -> Any:
    """The parts of each string between each `sep`, or between runs of white space."""
    with op_scope(name, "StringSplit", rt.flat(input)):
        return _split_each(input, lambda vector: _split_vector(vector, sep, maxsplit))


def split_v1(
    input: Any = None,
    sep: Any = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: Any = None,
    name: str | None = None,
) -> Any:
    """`split`, which takes a scalar as a vector of one, and by default gives a SparseTensor."""
    input, sparse = arguments.either("input", input, "source", source), _wants_sparse(result_type)
    with op_scope(name, "StringSplit", rt.flat(input)):
        x = rows.strings(input)
        x = shaping.reshape(x, [1]) if x.shape.rank == 0 else x
        if sparse and x.shape.rank == 1:
            return SparseTensor(*_split_vector(x, sep, maxsplit))
        parts = split(x, sep, maxsplit)
        return parts.to_sparse() if sparse else parts


def string_split(
    source: Any,
    sep: Any = None,
    skip_empty: bool = True,
    delimiter: Any = None,
    result_type: str = "SparseTensor",
    name: str | None = None,
) -> Any:
    """Splits a vector at each of the bytes in `sep`. An empty `sep` splits it into bytes."""
    marks, sparse = arguments.either("sep", sep, "delimiter", delimiter), _wants_sparse(result_type)
    with op_scope(name, "StringSplit", source):
        marks = " " if marks is None else marks
        parts = apply(splitting.SPLIT_AT_ANY, source, marks, skip_empty=skip_empty)
        return SparseTensor(*parts) if sparse else _as_ragged(parts)


def bytes_split(input: Any, name: str | None = None) -> Any:
    """The bytes of each string."""
    with op_scope(name, "StringsByteSplit", rt.flat(input)):
        rows.known_rank(x := rows.strings(input))
        return _split_each(x, lambda v: apply(splitting.SPLIT_AT_ANY, v, "", skip_empty=False))


def _padding(pad_values: Any, padding_width: int | None) -> dict[str, Any]:
    if pad_values is None:
        if padding_width is not None:
            raise ValueError("padding_width needs pad_values.")
        return {"left_pad": "", "right_pad": "", "pad_width": 0}
    if padding_width is not None and padding_width < 1:
        raise ValueError(f"padding_width must be positive, but is {padding_width}.")
    left, right = pad_values if isinstance(pad_values, (list, tuple)) else [pad_values] * 2
    return {
        "left_pad": as_attr(left),
        "right_pad": as_attr(right),
        "pad_width": padding_width or -1,
    }


def ngrams(
    data: Any,
    ngram_width: Any,
    separator: str = " ",
    pad_values: Any = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
    name: str | None = None,
) -> Any:
    """Each run of `ngram_width` strings along the last axis, joined. It may be a list of widths.

    The result is ragged if `data` is.
    """
    widths = (ngram_width,) if isinstance(ngram_width, numbers.Integral) else tuple(ngram_width)
    if any(width < 1 for width in widths):
        raise ValueError(f"The n-gram widths must be positive, but are {list(widths)}.")
    attrs: dict[str, Any] = _padding(pad_values, padding_width) | {
        "separator": as_attr(separator),
        "ngram_widths": widths,
        "preserve_short_sequences": preserve_short_sequences,
    }

    def of_rows(x: rt.RaggedTensor) -> rt.RaggedTensor:
        return rt.ragged(*apply(joining.NGRAMS, x.values, x.row_splits, **attrs))

    with op_scope(name, "StringNGrams", rt.flat(data)):
        x = rows.strings(data)
        if rows.known_rank(x) == 0:
            raise ValueError("data must have rank 1 or more, but is a scalar.")
        if isinstance(x, rt.RaggedTensor):
            return rows.along_last_axis(x, of_rows)
        return rows.with_leading_shape(of_rows(rows.as_matrix(x)).to_tensor(), x)
