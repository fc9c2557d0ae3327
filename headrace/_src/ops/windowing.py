"""Sliding windows, as convolution and pooling share them: their geometry and their arguments."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import shapes
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array

_SPATIAL_LETTERS = {1: "W", 2: "HW", 3: "DHW"}


class Sweep(NamedTuple):
    """How a window moves along one axis."""

    length: int
    size: int
    stride: int
    dilation: int
    before: int
    """The padding at each end. If it is negative, it crops."""
    after: int

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def windows(self) -> int:
        """The number of windows."""
        return (self.before + self.length + self.after - self.span) // self.stride + 1


class Sliding(NamedTuple):
    """The attributes that place an op's windows, with an item for each axis of its input."""

    strides: Sequence[int]
    padding: str
    explicit_paddings: Sequence[int] = ()
    dilations: Sequence[int] = ()

    def sweep(self, axis: int, length: int, size: int) -> Sweep:
        dilation = self.dilations[axis] if self.dilations else 1
        sweep = Sweep(length, size, self.strides[axis], dilation, 0, 0)
        if self.padding == "EXPLICIT":
            before, after = self.explicit_paddings[2 * axis : 2 * axis + 2]
            return sweep._replace(before=before, after=after)
        if self.padding == "SAME":
            last_start = (length - 1) // sweep.stride * sweep.stride
            overhang = max(last_start + sweep.span - length, 0)
            return sweep._replace(before=overhang // 2, after=overhang - overhang // 2)
        return sweep

    def windows(self, axis: int, length: shapes.Dim, size: shapes.Dim) -> shapes.Dim:
        """The number of windows along `axis`, if it is known."""
        if length is None or (size is None and self.padding != "SAME"):
            return None
        sweep = self.sweep(axis, length, size or 1)
        # A window of 1 fits an empty axis, such as a batch of no images.
        if self.padding != "SAME" and max(sweep.before + length + sweep.after, 1) < sweep.span:
            raise ValueError(
                f"a window of {sweep.span} does not fit axis {axis}, which has length {length}"
            )
        return sweep.windows

    def check(self, rank: int, fixed_axes: Sequence[int]) -> None:
        """Refuses attributes that are malformed, or that move along one of `fixed_axes`."""
        check_steps("strides", self.strides, rank, fixed_axes)
        check_steps("dilations", self.dilations or (1,) * rank, rank, fixed_axes)
        if self.padding not in ("SAME", "VALID", "EXPLICIT"):
            raise ValueError(f"padding must be 'SAME', 'VALID' or a list, but is {self.padding!r}")
        if self.padding != "EXPLICIT":
            return
        widths = list(self.explicit_paddings)
        if len(widths) != 2 * rank or min(widths) < 0:
            raise ValueError(f"padding needs {rank} pairs that are not negative, but has {widths}")
        if any(widths[2 * axis] or widths[2 * axis + 1] for axis in fixed_axes):
            raise ValueError(f"padding must be 0 on axes {list(fixed_axes)}, but is {widths}")


def check_steps(what: str, values: Sequence[int], rank: int, fixed_axes: Sequence[int]) -> None:
    if len(values) != rank or min(values) < 1:
        raise ValueError(f"{what} must be {rank} positive numbers, but is {list(values)}")
    if any(values[axis] != 1 for axis in fixed_axes):
        raise ValueError(f"{what} must be 1 on axes {list(fixed_axes)}, but is {list(values)}")


# For kernels


def span_of(x: Array, axis: int, start: int, length: int, fill: Any = 0) -> Array:
    """`length` items along `axis` from `start`, with `fill` wherever that lies outside `x`."""
    return spans_of(x, {axis: (start, length)}, fill)


def spans_of(x: Array, spans: dict[int, tuple[int, int]], fill: Any = 0) -> Array:
    """`span_of` for several axes at once, each with its start and length."""
    kept, widths = [slice(None)] * x.ndim, [(0, 0)] * x.ndim
    for axis, (start, length) in spans.items():
        first, stop = (min(max(at, 0), x.shape[axis]) for at in (start, start + length))
        before = min(max(-start, 0), length)
        kept[axis], widths[axis] = slice(first, stop), (before, length - before - (stop - first))
    return primitives.pad(x[tuple(kept)], widths, fill)


def unfold(x: Array, sweeps: dict[int, Sweep], fill: Any = 0) -> Array:
    """A view of padded `x` in which each swept axis is two: the window, and the place in it."""
    spans = {axis: (-s.before, s.before + s.length + s.after) for axis, s in sweeps.items()}
    x = spans_of(x, spans, fill)
    for axis, sweep in sorted(sweeps.items(), reverse=True):
        x = primitives.windows(x, axis, sweep.size, sweep.stride, sweep.dilation)
    return x


def fold(x: Array, sweeps: dict[int, Sweep]) -> Array:
    """The transpose of `unfold`: adds each window back onto the places that it came from."""
    for axis, sweep in sorted(sweeps.items()):
        x = _fold_axis(spaced(x, axis + 1, sweep.dilation), axis, sweep)
    return x


def _fold_axis(x: Array, axis: int, sweep: Sweep) -> Array:
    """Folds the windows, `x[axis]`, whose places are `x[axis + 1]`.

    One stride's worth of places from every window tile the axis without overlap, so each such run
    is a reshape and a shift, and nothing is scattered.
    """
    terms = []
    for tap in range(0, sweep.span, sweep.stride):
        tiled = merge_axes(span_of(x, axis + 1, tap, sweep.stride), axis)
        terms.append(span_of(tiled, axis, sweep.before - tap, sweep.length))
    return functools.reduce(np.add, terms)


def spaced(x: Array, axis: int, step: int) -> Array:
    """`x` with zeros after each item along `axis`, so that they are `step` apart."""
    if step == 1:
        return x
    return merge_axes(span_of(np.expand_dims(x, axis + 1), axis + 1, 0, step), axis)


def first_true(mask: Array, taps: tuple[int, ...]) -> Array:
    """`mask`, with only the first True left in each window, which runs along the axes `taps`."""
    window = [extent if axis in taps else 1 for axis, extent in enumerate(mask.shape)]
    count = math.prod(window)
    positions = np.arange(count, dtype=np.int32).reshape(window)
    return positions == np.min(np.where(mask, positions, count), taps, keepdims=True)


def merge_axes(x: Array, axis: int) -> Array:
    """`x` with `axis` and the next as one."""
    return x.reshape(*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :])


def split_axis(x: Array, axis: int, outer: int, inner: int) -> Array:
    return x.reshape(*x.shape[:axis], outer, inner, *x.shape[axis + 1 :])


# For public functions


def data_format_for(spatial_rank: int, data_format: str | None) -> str:
    """`data_format`, checked. By default, channels come last."""
    if spatial_rank not in _SPATIAL_LETTERS:
        raise ValueError(f"There must be 1, 2 or 3 spatial axes, but there are {spatial_rank}.")
    letters = _SPATIAL_LETTERS[spatial_rank]
    last, first = f"N{letters}C", f"NC{letters}"
    if data_format not in (None, last, first):
        raise ValueError(f"data_format must be {last!r} or {first!r}, but is {data_format!r}.")
    return data_format or last


def format_like(spatial_rank: int, data_format: str | None) -> str:
    """The format of this rank that has its channels where `data_format`, of any rank, has them."""
    if data_format is None:
        return data_format_for(spatial_rank, None)
    data_format_for(len(data_format) - 2, data_format)
    letters = data_format_for(spatial_rank, None)[1:-1]
    return f"NC{letters}" if data_format.startswith("NC") else f"N{letters}C"


def spatial_axes(data_format: str) -> list[int]:
    return [axis for axis, letter in enumerate(data_format) if letter not in "NC"]


def per_axis(what: str, value: Any, data_format: str) -> tuple[int, ...]:
    """A number for every axis, given one for all spatial axes, for each of them, or for all."""
    given = [shapes.whole(n) for n in np.ravel(1 if value is None else value).tolist()]
    axes = spatial_axes(data_format)
    if len(given) == len(data_format):
        return tuple(given)
    if len(given) not in (1, len(axes)):
        counts = " or ".join(map(str, sorted({1, len(axes), len(data_format)})))
        raise ValueError(f"{what} must have {counts} items, but is {given}.")
    numbers = dict(zip(axes, given * len(axes), strict=False))
    return tuple(numbers.get(axis, 1) for axis in range(len(data_format)))


def padding_attrs(padding: Any) -> dict[str, Any]:
    """The attributes for a padding's name, or for a pair of widths for each axis."""
    if not isinstance(padding, (list, tuple)):
        return {"padding": padding.decode() if isinstance(padding, bytes) else padding}
    if any(np.shape(pair) != (2,) for pair in padding):
        raise ValueError(f"padding must be a name or a list of pairs, but is {padding}.")
    widths = tuple(shapes.whole(width) for pair in padding for width in pair)
    return {"padding": "EXPLICIT", "explicit_paddings": widths}


def with_unit_height(attrs: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a 1-D op, for the 2-D op that does its work on an image one row high."""
    at = attrs["data_format"].index("W")
    result = {**attrs, "data_format": attrs["data_format"].replace("W", "HW")}
    for key in attrs.keys() & {"ksize", "strides", "dilations"}:
        result[key] = (*attrs[key][:at], 1, *attrs[key][at:])
    if widths := attrs.get("explicit_paddings"):
        result["explicit_paddings"] = (*widths[: 2 * at], 0, 0, *widths[2 * at :])
    return result
