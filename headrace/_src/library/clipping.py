"""Limiting values and norms, usually those of gradients."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph import dispatch
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, casts, filling, logic, reductions, shaping, sources, unary


def _values(t: Any, name: str) -> Tensor:
    return convert(t.values if isinstance(t, IndexedSlices) else t, name=name)


def _with_values(t: Any, values: Tensor) -> Any:
    """`values`, as the rows of `t` if that is sparse."""
    if isinstance(t, IndexedSlices):
        return IndexedSlices(values, t.indices, t.dense_shape)
    return values


def _check_not_broadcast(values: Tensor, clipped: Tensor) -> None:
    what = "The shapes of a tensor before and after clipping"
    shapes.merge(values.spec.shape, clipped.spec.shape, what)


@dispatch.elementwise
def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    """`t` with each element limited to a range."""
    with op_scope(name, "clip_by_value", t, clip_value_min, clip_value_max) as scope:
        values = _values(t, "t")
        clipped = binary.maximum(binary.minimum(values, clip_value_max), clip_value_min, scope)
        _check_not_broadcast(values, clipped)
        return _with_values(t, clipped)


def _finite_limit(clip_norm: Any, like: Tensor) -> tuple[Tensor, Tensor]:
    """The limit, with 1 in place of infinity, which turns clipping off, and where that is so."""
    limit = casts.cast(convert(clip_norm, hint=like.dtype), like.dtype)
    is_unlimited = logic.equal(limit, math.inf)
    return logic.where(is_unlimited, filling.ones_like(limit), limit), is_unlimited


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Any:
    """`t` scaled down, where need be, so that its L2 norm over `axes` is at most `clip_norm`."""
    with op_scope(name, "clip_by_norm", t, clip_norm) as scope:
        values = _values(t, "t")
        if values.dtype is dtypes.float16:
            return _with_values(
                t, casts.in_float32(clip_by_norm, values, clip_norm, axes, name=scope)
            )
        squares = reductions.reduce_sum(values * values, axes, keepdims=True)
        # The root of zero is never taken, since its infinite slope would make the gradient NaN.
        positive = squares > 0
        root = unary.sqrt(logic.where(positive, squares, filling.ones_like(squares)))
        norm = logic.where(positive, root, squares)
        limit, is_unlimited = _finite_limit(clip_norm, values)
        limit = binary.maximum(limit, 0)
        clipped = values * limit / logic.where(is_unlimited, limit, binary.maximum(norm, limit))
        _check_not_broadcast(values, clipped)
        return _with_values(t, sources.identity(clipped, scope))


def clip_by_average_norm(t: Any, clip_norm: Any, name: str | None = None) -> Tensor:
    """`t` scaled down, if need be, so that its L2 norm over its size is at most `clip_norm`."""
    with op_scope(name, "clip_by_average_norm", t, clip_norm) as scope:
        t = convert(t, name="t")
        limit = convert(clip_norm, t.dtype) * casts.cast(shaping.size(t), t.dtype)
        return clip_by_norm(t, limit, name=scope)


def _as_list(t_list: Iterable[Any]) -> list[Any]:
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"t_list must be a sequence of tensors, but is a {type(t_list).__name__}.")
    return list(t_list)


def global_norm(t_list: Sequence[Any], name: str | None = None) -> Tensor:
    """The L2 norm of all the tensors together. Entries that are None are left out."""
    t_list = _as_list(t_list)
    with op_scope(name, "global_norm", t_list):
        values = [_values(t, f"t_{n}") for n, t in enumerate(t_list) if t is not None]
        if values and all(value.dtype is dtypes.float16 for value in values):
            wide = [casts.cast(value, dtypes.float32) for value in values]
            return casts.cast(global_norm(wide), dtypes.float16, "global_norm")
        squares = [reductions.reduce_sum(unary.square(value)) for value in values]
        total = binary.add_n(squares) if squares else convert(0.0)
        return reductions.root_of_squares(total, "global_norm")


def clip_by_global_norm(
    t_list: Sequence[Any], clip_norm: Any, use_norm: Any = None, name: str | None = None
) -> tuple[list[Any], Any]:
    """The tensors scaled by one factor to a global norm of at most `clip_norm`, and the old norm.

    If that norm is not finite, every element becomes NaN.
    """
    t_list = _as_list(t_list)
    use_norm = global_norm(t_list, name) if use_norm is None else use_norm
    with op_scope(name, "clip_by_global_norm", t_list, clip_norm) as scope:
        values = {n: _values(t, f"t_{n}") for n, t in enumerate(t_list) if t is not None}
        norm = convert(use_norm, hint=next((value.dtype for value in values.values()), None))
        limit, is_unlimited = _finite_limit(clip_norm, norm)
        ratio = limit * binary.minimum(1 / norm, 1 / limit)
        scale = logic.where(is_unlimited, limit, ratio) + (norm - norm)
        for n, value in values.items():
            clipped = value * casts.cast(scale, value.dtype)
            t_list[n] = _with_values(t_list[n], sources.identity(clipped, f"{scope}_{n}"))
    return t_list, use_norm
