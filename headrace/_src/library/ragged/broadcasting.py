"""Elementwise functions of ragged tensors, with each other and with dense ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.graph.tensor import Tensor
from headrace._src.library.ragged import dense, indexing, tensor as rt
from headrace._src.ops import binary, filling, logic
from headrace._src.ops.coordinates import provided, provided_same, take


def broadcast(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """`function` of the operands' flat values, once those have been lined up."""
    found = [x for x in operands if isinstance(x, rt.RaggedTensor)]
    if not found:
        return function(*operands)
    inner_rank = min(x.flat_values.spec.rank or 1 for x in found) - 1
    # An operand that spans only the inner axes of the flat values needs no lining up.
    outer = [n for n, x in enumerate(operands) if x.shape.rank is None or x.shape.rank > inner_rank]
    ranks = [operands[n].shape.rank for n in outer]
    if None in ranks and len(found) < len(outer):
        raise ValueError("Ranks must be known to broadcast a dense tensor against a ragged one.")
    rank, dtype = max(each or 0 for each in ranks), dense.splits_dtype(*found)
    lined_up = {n: _with_rank(operands[n], rank) for n in outer}
    rows = {n: dense.as_rows(x, dtype) for n, x in lined_up.items()}
    varying = [n for n in outer if _varies(lined_up[n])]
    target = _target([rows[n] for n in varying + outer])
    splits, values = target.row_splits, list(operands)
    for n, x in rows.items():
        is_ragged = n in varying
        if x.row_splits is target.row_splits or (is_ragged and not _has_one_row(x)):
            splits = provided_same(splits, target.row_splits, x.row_splits, "the row splits")
            values[n] = x.values
        else:
            values[n] = indexing.take_rows(x.values, _origins(x, target, stretches=not is_ragged))
    return rt.ragged(broadcast(function, values), splits, target._row_length)


def _with_rank(x: Any, rank: int) -> Any:
    while x.shape.rank is not None and x.shape.rank < rank:
        x = dense.expand_dims(x, 0)
    return x


def _varies(x: Any) -> bool:
    return isinstance(x, rt.RaggedTensor) and x._row_length is None


def _has_one_row(x: rt.RaggedTensor) -> bool:
    return x.row_splits.spec.shape == (2,)


def _target(rows: Sequence[rt.RaggedTensor]) -> rt.RaggedTensor:
    """Rows like those of the result: the first that need not be stretched."""
    target = next((x for x in rows if x._row_length != 1), rows[0])
    longer = [x for x in rows if not _has_one_row(x)]
    if longer and _has_one_row(target):
        return indexing.take_rows(target, filling.zeros_like(longer[0].row_starts()))
    return target


def _origins(x: rt.RaggedTensor, target: rt.RaggedTensor, stretches: bool) -> Tensor:
    """For each of the target's values, the one in `x` that broadcasts to it."""
    count, wanted = x.nrows(), target.nrows()
    fits = logic.equal(count, 1) | logic.equal(count, wanted)
    count = provided(count, fits, "cannot broadcast {} rows to {}", count, wanted)
    rows = binary.minimum(filling.range(wanted), count - 1)
    lengths, wanted = take(x.row_lengths(), rows), target.row_lengths()
    fits = logic.equal(lengths, wanted) | (logic.equal(lengths, 1) & stretches)
    message = "cannot broadcast rows of lengths {} to lengths {}"
    lengths, ids = provided(lengths, fits, message, lengths, wanted), target.value_rowids()
    within = binary.minimum(dense.positions_in_rows(target, ids), take(lengths, ids) - 1)
    return take(take(x.row_splits, rows), ids) + within
