"""`reduce_join` and `format`, and what they do with ragged tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph import dispatch
from headrace._src.graph.building import op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.ragged import dense, overloads, tensor as rt
from headrace._src.ops import gathering, logic, slicing
from headrace._src.ops.strings import numbers, regex
from headrace._src.ops.strings.joining import (
    join,
    reduce_join as reduce_join,
    reduce_join_v1 as reduce_join_v1,
    unsorted_segment_join,
)
from headrace._src.ops.strings.numbers import format as format


@dispatch.overload(rt.RaggedTensor, "reduce_join")
def _reduce_join(
    function: Callable[..., Any],
    inputs: Any,
    axis: Any = None,
    keepdims: bool = False,
    separator: str = "",
    name: Any = None,
) -> Any:
    along_dense = functools.partial(function, separator=separator)
    by_segment = functools.partial(unsorted_segment_join, separator=separator)
    with op_scope(name, "RaggedReduceJoin", inputs.flat_values):
        if axis is None:
            result = along_dense(inputs.flat_values, keepdims=keepdims)
            return result[(None,) * inputs.ragged_rank] if keepdims else result
        axes = overloads.constant_axes(inputs, axis)
        for each in reversed(axes):
            inputs = overloads.reduce_along(along_dense, by_segment, inputs, each)
        return functools.reduce(dense.expand_dims, axes if keepdims else [], inputs)


def _bracketed(x: rt.RaggedTensor, summarize: int) -> Tensor:
    """The text of each row, whose flat values are text already."""
    items = x.values if x.ragged_rank == 1 else _bracketed(x.values, summarize)
    rows = x.value_rowids()
    if summarize >= 0:
        at, lengths = dense.positions_in_rows(x, rows), gathering.gather(x.row_lengths(), rows)
        is_shown = (at < summarize) | (at >= lengths - summarize)
        kept = is_shown | logic.equal(at, summarize)
        items = slicing.boolean_mask(logic.where(is_shown, items, "..."), kept)
        rows = slicing.boolean_mask(rows, kept)
    return join(["[", unsorted_segment_join(items, rows, x.nrows(), ", "), "]"])


def _as_text(x: rt.RaggedTensor, summarize: int) -> Tensor:
    x = dense.fully_ragged(dense.expand_dims(x, 0))
    if x.dtype is dtypes.string:
        texts = join(["'", regex.regex_replace(x.flat_values, r"(['\\])", r"\\\1"), "'"])
    else:
        texts = numbers.as_string(x.flat_values)
    return _bracketed(x.with_flat_values(texts), summarize)[0]


@dispatch.overload(rt.RaggedTensor, "format")
def _format(
    function: Callable[..., Any],
    template: str,
    inputs: Any,
    placeholder: str = "{}",
    summarize: int = 3,
    name: Any = None,
) -> Tensor:
    inputs = inputs if isinstance(inputs, (list, tuple)) else [inputs]
    with op_scope(name, "StringFormat", *map(rt.flat, inputs)):
        pieces: list[Any] = []
        for before, x in zip(template.split(placeholder), inputs, strict=False):
            is_ragged = isinstance(x, rt.RaggedTensor)
            text = _as_text(x, summarize) if is_ragged else function("{}", [x], "{}", summarize)
            pieces += [before, text]
        return join([*pieces, template.split(placeholder)[-1]])
