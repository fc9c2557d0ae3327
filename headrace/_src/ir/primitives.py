"""What kernels need beyond NumPy. Each function takes arrays and tracers alike."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from headrace._src.ir import build, guesses, nodes, numpy_functions, scalar_functions  # noqa: F401
from headrace._src.ir.tracer import Tracer, as_node, is_traced

Array = Any
"""An ndarray or a Tracer."""

recorded_checks: ContextVar[list[nodes.Node]] = ContextVar("recorded_checks")

_UNFOLDED_ELEMENTS = 1 << 22
"""The most elements of a window view that `contract` copies at once."""
_FEW_INTEGERS = 256
_SHORT_SUM = 256
"""The most float32 terms that `total` lets NumPy add one after another."""


@contextmanager
def recording_checks() -> Iterator[list[nodes.Node]]:
    """The scope of one trace, or of one body within it."""
    checks: list[nodes.Node] = []
    token = recorded_checks.set(checks)
    try:
        yield checks
    finally:
        recorded_checks.reset(token)


def is_tracing() -> bool:
    return recorded_checks.get(None) is not None


def require(ok: Array, explain: Callable[..., str], *values: Array) -> None:
    """Fails the op unless all of `ok` holds. `explain(*values)` words the error, from arrays."""
    # Even a check that must fail is left to the run, since it may be in a branch that is not taken.
    if is_traced(ok) or (is_tracing() and not np.all(ok)):
        inputs = tuple(as_node(value) for value in (np.all(ok), *values))
        # A function of its own for each check, since that is what identifies it through rewrites.
        recorded_checks.get().append(nodes.Check(inputs, (), np.dtype(bool), partial(explain)))
    elif not np.all(ok):
        raise ValueError(explain(*values))


def assume(subject: Hashable, holds: Array) -> None:
    """In a trace, notes a guess about `subject` that the compiled code depends on."""
    recorded_checks.get().append(guesses.assumption(subject, as_node(holds)))


def report(show: Callable[..., None], *values: Array) -> None:
    """Calls `show` on the values as arrays, when the op runs. It may not keep them."""
    if is_tracing():
        inputs = tuple(map(as_node, values))
        recorded_checks.get().append(nodes.Report(inputs, (), np.dtype(bool), partial(show)))
    else:
        show(*values)


@dataclass
class OutOfRange:
    """Words the failure of `require_in_range`."""

    what: str
    limit: int

    def __call__(self, values: np.ndarray) -> str:
        at = np.argwhere((values < 0) | (values >= self.limit))[0].tolist()
        return f"{self.what}{at or ''} = {values[tuple(at)]} is not in [0, {self.limit})"


def require_in_range(indices: Array, limit: int, what: str = "indices") -> None:
    """Fails the op unless every index is in [0, limit)."""
    if type(indices) is np.ndarray and not indices.ndim and 0 <= indices.item() < limit:
        return
    highest = min(limit - 1, np.iinfo(indices.dtype).max)
    is_inside = (indices >= 0) & (indices <= highest) if limit else indices != indices
    require(is_inside, OutOfRange(what, limit), indices)


def iota(count: int, dtype: Any, like: Array) -> Array:
    """`arange(count)`, which takes no memory if `like` is traced."""
    if is_traced(like) and count:
        return Tracer(nodes.Iota((), (count,), np.dtype(dtype)))
    return np.arange(count, dtype=dtype)


def pad(x: Array, widths: Sequence[Sequence[int]], fill: Array = 0) -> Array:
    """`np.pad` with a constant, which may be traced when `x` is not."""
    pairs = [(int(low), int(high)) for low, high in widths]
    if is_traced(x, fill):
        return Tracer(build.pad(as_node(x), pairs, as_node(fill, x.dtype)))
    if not any(low or high for low, high in pairs):
        return x
    spans = list(zip(x.shape, pairs, strict=True))
    result = np.full([low + n + high for n, (low, high) in spans], fill, x.dtype)
    result[tuple(slice(low, low + n) for n, (low, _) in spans)] = x
    return result


def total(x: Array, axes: Sequence[int], keepdims: bool = False) -> Array:
    """`np.sum` in x's own dtype, and accurate however long the sum and whatever its axes."""
    if type(x) is np.ndarray and x.size <= _SHORT_SUM:
        add: Any = np.add
        return add.reduce(x, tuple(axes), x.dtype, keepdims=keepdims)  # `sum` is slower.
    long = math.prod(x.shape[axis] for axis in axes) > _SHORT_SUM
    if long and not is_traced(x) and x.dtype in (np.float32, np.complex64):
        wide = np.promote_types(x.dtype, np.float64)
        return np.sum(x, tuple(axes), dtype=wide, keepdims=keepdims).astype(x.dtype)
    return np.sum(x, tuple(axes), dtype=x.dtype, keepdims=keepdims)


def gather(x: Array, indices: Array, axis: int = 0) -> Array:
    """`np.take`, with indices out of range clamped. Call `require_in_range` to refuse them."""
    if is_traced(x, indices):
        return Tracer(build.gather(as_node(x), as_node(indices), axis))
    if x.size == 0:
        return np.zeros(x.shape[:axis] + np.shape(indices) + x.shape[axis + 1 :], x.dtype)
    if x.flags.c_contiguous:
        return np.asarray(np.take(x, indices, axis, mode="clip"), x.dtype)
    # `take` would first copy the whole of a strided or broadcast array.
    inside = np.clip(np.asarray(indices, np.int64), 0, x.shape[axis] - 1)
    return np.asarray(x[(*[slice(None)] * axis, inside)], x.dtype)


def scatter(function: str, base: Array, indices: Array, updates: Array) -> Array:
    """`base` with `updates[i]` combined into row `indices[i]`, for each `i` in order.

    `function` is "replace" or a binary ufunc's name. Indices out of range are skipped.
    """
    if is_traced(base, indices, updates):
        return Tracer(build.scatter(function, as_node(base), as_node(indices), as_node(updates)))
    result = np.array(base, order="C")
    scatter_in_place(function, result, indices, updates)
    return result


def scatter_in_place(function: str, base: np.ndarray, indices: Any, updates: Any) -> None:
    rows = np.ravel(indices)
    values = np.broadcast_to(np.asarray(updates, base.dtype), np.shape(indices) + base.shape[1:])
    values = values.reshape(rows.shape + base.shape[1:])
    inside = (rows >= 0) & (rows < len(base))
    if not inside.all():
        rows, values = rows[inside], values[inside]
    if function == "replace":
        base[rows] = values
    else:
        getattr(np, function).at(base, rows, values)


def representatives(indices: Array, limit: int) -> Array:
    """For each of a vector of indices in [0, limit), one position that all its equals share.

    It stands in for `unique` where the shape must not depend on the data, and takes time in
    proportion to the indices, not to `limit`.
    """
    positions = iota(len(indices), np.int64, like=indices)
    if is_traced(indices):
        table = Tracer(nodes.Empty((), (limit,), positions.dtype))
        return gather(scatter("replace", table, indices, positions), indices)
    _, first, group = np.unique(indices, return_index=True, return_inverse=True)
    return first[group]


def windows(x: Array, axis: int, size: int, stride: int = 1, dilation: int = 1) -> Array:
    """A view in which `axis` becomes two: the window, and the position within it."""
    span = (size - 1) * dilation + 1
    count = max(0, (x.shape[axis] - span) // stride + 1)
    shape = (*x.shape[:axis], count, size, *x.shape[axis + 1 :])
    if 0 in shape:
        return np.zeros(shape, x.dtype)
    if is_traced(x):
        steps = np.insert(np.eye(x.ndim, dtype=int), axis + 1, 0, axis=1)
        steps[axis, axis : axis + 2] = stride, dilation
        return Tracer(build.view(x.node, shape, [0] * x.ndim, steps.tolist()))
    every = np.moveaxis(sliding_window_view(x, span, axis), -1, axis + 1)
    return every[(*[slice(None)] * axis, slice(None, None, stride), slice(None, None, dilation))]


def contract(a: Array, b: Array, depth_rank: int, batch_rank: int = 0) -> Array:
    """Sums products over the last `depth_rank` axes of `a` and the first of `b`, past the batch."""
    if is_traced(a, b):
        return Tracer(build.contract(as_node(a), as_node(b), batch_rank, depth_rank))
    kept, batch = a.ndim - depth_rank, a.shape[:batch_rank]
    if a.size > _UNFOLDED_ELEMENTS and not batch and not a.flags.forc:
        if kept and len(a) > 1 and (depth_rank == 0 or len(a) >= len(b)):
            return np.concatenate([contract(half, b, depth_rank) for half in np.array_split(a, 2)])
        if depth_rank and len(b) > 1:
            halves = zip(np.array_split(a, 2, kept), np.array_split(b, 2), strict=True)
            return np.add(*(contract(left, right, depth_rank) for left, right in halves))
    rows, columns = a.shape[batch_rank:kept], b.shape[batch_rank + depth_rank :]
    depth = math.prod(a.shape[kept:])
    a, b = a.reshape(*batch, math.prod(rows), depth), b.reshape(*batch, depth, math.prod(columns))
    return matmul(a, b).reshape(batch + rows + columns)


def matmul(a: Array, b: Array) -> Array:
    """`np.matmul`. It has no fast loop for integers, so they go as floats where that is exact."""
    if a.dtype.kind not in "iu" or is_traced(a, b) or min(a.size, b.size) < _FEW_INTEGERS:
        return np.matmul(a, b)
    largest = a.shape[-1] * math.prod(max(-int(x.min()), int(x.max())) for x in (a, b))
    if largest >= 2**53:
        return np.matmul(a, b)
    exact = np.float32 if largest < 2**24 else np.float64
    return np.matmul(a.astype(exact), b.astype(exact)).astype(np.int64).astype(a.dtype)


def _special(name: str, scalar: Callable[[float], float]) -> Callable[[Array], Array]:
    def function(x: Array) -> Array:
        if is_traced(x):
            return Tracer(scalar_functions.apply(name, [x.node], x.dtype))
        return np.fromiter(map(scalar, np.ravel(x).tolist()), x.dtype, x.size).reshape(x.shape)

    return function


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


erf = _special("erf", math.erf)
erfc = _special("erfc", math.erfc)
lgamma = _special("lgamma", _lgamma)
