"""Sliding windows as strided slices: one for each place in the window."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from headrace._src.export.model import constant
from headrace._src.export.rewriting import like
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import joining
from headrace._src.ops.windowing import Sliding, Sweep

_maximum = partial(apply, "Maximum")


def _sweeps(x: Tensor, sliding: Sliding, sizes: Sequence[Any]) -> dict[int, Sweep] | None:
    """Those of the axes that have windows, if their padding is known."""
    if x.spec.shape is None or None in sizes:
        return None
    sweeps = {}
    for axis, (length, size) in enumerate(zip(x.spec.shape, sizes, strict=True)):
        if length is None and sliding.padding == "SAME" and size > 1 and sliding.strides[axis] > 1:
            return None
        if size > 1 or sliding.strides[axis] > 1:
            sweeps[axis] = sliding.sweep(axis, length or 1, size)
    return sweeps


def _taps(x: Any, sweeps: dict[int, Sweep], fill: Any) -> list[Tensor]:
    widths = np.zeros((x.spec.rank, 2), np.int32)
    for axis, sweep in sweeps.items():
        widths[axis] = sweep.before, sweep.after
    if widths.any():
        x = apply("PadV2", x, widths, np.array(fill, x.dtype.numpy))
    taps = []
    for place in itertools.product(*(range(0, s.span, s.dilation) for s in sweeps.values())):
        index = [slice(None)] * x.spec.rank
        for at, (axis, sweep) in zip(place, sweeps.items(), strict=True):
            index[axis] = slice(at, at + 1 - sweep.span or None, sweep.stride)
        taps.append(x[tuple(index)])
    return taps


def _lowest(x: Tensor) -> Any:
    return -np.inf if x.dtype.is_floating else x.dtype.min


@DECOMPOSITIONS.row("Dilation2D", when=lambda op: op.inputs[1].spec.rank)
def _dilation(
    op: Operation, x: Tensor, filters: Any, strides: Any, rates: Any, padding: str
) -> Any:
    height, width, _ = filters.spec.shape
    sweeps = _sweeps(x, Sliding(strides, padding, (), rates), (1, height, width, 1))
    if sweeps is None or not x.dtype.is_floating:
        return NotImplemented
    places = itertools.product(range(height), range(width))
    taps = zip(_taps(x, sweeps, -np.inf), places, strict=True)
    return reduce(_maximum, (tap + filters[place] for tap, place in taps))


@DECOMPOSITIONS.row("ExtractImagePatches", "ExtractVolumePatches")
def _patches(
    op: Operation, x: Tensor, ksizes: Any, strides: Any, padding: str, rates: Any = ()
) -> Any:
    sweeps = _sweeps(x, Sliding(strides, padding, (), rates), ksizes)
    return NotImplemented if sweeps is None else joining.concat(_taps(x, sweeps, 0), -1)


@DECOMPOSITIONS.row("MaxPoolV2")
def _fixed_window(op: Operation, x: Tensor, *windows: Tensor, **attrs: Any) -> Any:
    ksize, strides = map(constant, windows)
    if ksize is None or strides is None:
        return NotImplemented
    return apply("MaxPool", x, ksize=(*ksize.tolist(),), strides=(*strides.tolist(),), **attrs)


# A target adds these to its own table, for the layout that it has. Otherwise they would be taken
# only after a needless change of layout.


def pool_by_axis(
    op: Operation, x: Any, ksize: Any, strides: Any, padding: str, **attrs: Any
) -> Any:
    """Any pooling, along one axis after another."""
    sweeps = _sweeps(x, Sliding(strides, padding, attrs.get("explicit_paddings", ())), ksize)
    if sweeps is None:
        return NotImplemented
    for axis, sweep in sweeps.items():
        if op.type.startswith("Max"):
            x = reduce(_maximum, _taps(x, {axis: sweep}, _lowest(x)))
            continue
        counts: Any = sweep.size
        if sweep.before or sweep.after:
            if x.spec.shape[axis] is None:
                return NotImplemented
            starts = np.arange(sweep.windows) * sweep.stride - sweep.before
            counts = np.minimum(starts + sweep.size, sweep.length) - np.maximum(starts, 0)
            counts = counts.reshape(-1, *[1] * (x.spec.rank - axis - 1))
        total = reduce(partial(apply, "AddV2"), _taps(x, {axis: sweep}, 0))
        x = total / np.array(counts, x.dtype.numpy)
    return x


def pad_first(op: Operation, x: Tensor, *filters: Tensor, explicit_paddings: Any, **_: Any) -> Any:
    """A convolution or a max pool with explicit padding, as one with none."""
    widths = np.reshape(explicit_paddings, (-1, 2)).astype(np.int32)
    if filters:
        x = apply("Pad", x, widths)
    else:
        x = apply("PadV2", x, widths, np.array(_lowest(x), x.dtype.numpy))
    return like(op, [x, *filters], padding="VALID", explicit_paddings=())
