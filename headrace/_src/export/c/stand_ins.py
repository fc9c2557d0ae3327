"""Kernels that trace, for ops that a session leaves to the host."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from headrace._src.export.tables import OpTable
from headrace._src.graph.list_values import DenseList
from headrace._src.ir import build, primitives
from headrace._src.ir.primitives import Array
from headrace._src.ir.scalar_functions import NotTraceableError
from headrace._src.ir.tracer import is_traced
from headrace._src.ops import lists
from headrace._src.ops.imported import list_editing

STAND_INS = OpTable()

_MOST_SELECTED = 16


def _known(value: Array, what: str) -> np.ndarray:
    if is_traced(value):
        raise NotTraceableError(f"{what} is known only as it runs")
    return value


def _scan(combine: np.ufunc, x: Array, axis: np.ndarray, exclusive: bool, reverse: bool) -> Array:
    """Each round doubles how far back every total reaches."""
    order = slice(None, None, -1 if reverse else 1)
    totals = np.moveaxis(x, int(axis), -1)[..., order]
    length = totals.shape[-1]

    def delayed(values: Array, steps: int) -> Array:
        widths = [(0, 0)] * (x.ndim - 1) + [(steps, 0)]
        return primitives.pad(values[..., : length - steps], widths, combine.identity)

    for power in range(max(0, length - 1).bit_length()):
        totals = combine(delayed(totals, 1 << power), totals)
    totals = delayed(totals, 1) if exclusive and length else totals
    return np.moveaxis(totals[..., order], -1, int(axis))


STAND_INS.row("Cumsum")(partial(_scan, np.add))
STAND_INS.row("Cumprod")(partial(_scan, np.multiply))


@STAND_INS.row("TopKV2")
def _top_k(x: Array, k: np.ndarray, **attrs: Any) -> list[Array]:
    """NaN counts as the largest, and the first of equals comes first."""
    if x.size * (count := k.item()) == 0:
        return [np.zeros((*x.shape[:-1], count))] * 2
    places = np.arange(x.shape[-1], dtype=np.int32)
    least = build.identity_of("maximum", x.dtype)
    return (_selected if count <= _MOST_SELECTED else _ranked)(x, count, places, least)


def _selected(x: Array, count: int, places: np.ndarray, least: Any) -> list[Array]:
    values, indices = [], []
    is_left: Array = np.True_
    for _ in range(count):
        values.append(np.max(np.where(is_left, x, least), -1, keepdims=True))
        is_best = is_left & ((x == values[-1]) | (x != x))
        indices.append(np.min(np.where(is_best, places, len(places)), -1, keepdims=True))
        is_left = is_left & (places != indices[-1])
    return [np.concatenate(values, -1), np.concatenate(indices, -1)]


def _ranked(x: Array, count: int, places: np.ndarray, least: Any) -> list[Array]:
    """An element's rank is the number of others that come before it."""
    own, other = x[..., :, None], x[..., None, :]
    at = primitives.iota(len(places), np.int32, like=x)
    is_equal = (own == other) | ((own != own) & (other != other))
    is_before = np.where(is_equal, at < at[:, None], (other > own) | (other != other))
    ranks: Array = np.sum(is_before, -1, dtype=np.int32)
    is_at = ranks[..., None, :] == places[:count, None]
    return [np.max(np.where(is_at, other, least), -1), np.max(np.where(is_at, places, 0), -1)]


@STAND_INS.row("DynamicStitch")
def _stitch(*inputs: Array) -> Array:
    indices, data = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    length = max(int(_known(part, "its length").max(initial=-1)) for part in indices) + 1
    result = np.zeros((length, *data[0].shape[indices[0].ndim :]), data[0].dtype)
    for rows, values in zip(indices, data, strict=True):
        primitives.require_in_range(rows, length)
        result = primitives.scatter("replace", result, rows, values)
    return result


# A list may change its length, wherever that is known as it is traced.


@STAND_INS.row("TensorListResize")
def _resize(items: DenseList, size: Array) -> DenseList:
    if (length := int(_known(size, "the list's length"))) < 0:
        raise ValueError(f"a list cannot have {length} items")
    if items.array is None:
        return DenseList(length, None, items.depth)
    widths = [(0, max(0, length - items.length))] + [(0, 0)] * (items.array.ndim - 1)
    return DenseList(length, primitives.pad(items.array[:length], widths), items.depth)


def _with_room_for(items: DenseList, indices: Array) -> DenseList:
    last = _known(indices, "the length of a growing list").max(initial=-1)
    return _resize(items, max(items.length, last + 1))


@STAND_INS.row("TensorListSetItem", when=lambda op: op.attrs.get("resize_if_index_out_of_bounds"))
def _set_growing(items: DenseList, index: Array, item: Any, **attrs: Any) -> DenseList:
    assert lists.SET_ITEM.kernel is not None
    return lists.SET_ITEM.kernel(_with_room_for(items, index), index, item)


@STAND_INS.row("TensorListPushBack")
def _push(items: DenseList, item: Any) -> DenseList:
    return _set_growing(items, np.array(items.length), item)


@STAND_INS.row(list_editing.SCATTER.name, when=lambda op: not op.definition.compiles)
def _scatter_growing(items: DenseList, rows: Array, indices: Array) -> DenseList:
    assert list_editing.SCATTER.kernel is not None
    return list_editing.SCATTER.kernel(_with_room_for(items, indices), rows, indices)
