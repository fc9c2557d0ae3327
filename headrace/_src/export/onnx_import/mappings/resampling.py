"""Resizing, and sampling at given places. Both weigh a few neighbours along each axis."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from headrace._src.core import dtypes
from headrace._src.export.onnx_import import values
from headrace._src.export.onnx_import.mappings.elementwise import clip
from headrace._src.export.onnx_import.table import maps
from headrace._src.export.onnx_import.values import Length, Setting
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    binary,
    casts,
    filling,
    gathering,
    joining,
    logic,
    reductions,
    shaping,
    unary,
)

_TIE = 1e-6
"""A place this near to halfway between two others is there but for rounding."""
_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda x: unary.ceil(x - (0.5 + _TIE)),
    "round_prefer_ceil": lambda x: unary.floor(x + (0.5 + _TIE)),
    "floor": unary.floor,
    "ceil": unary.ceil,
}
_REACHES = {"nearest": 0, "linear": 1, "cubic": 2}


def _real(value: Setting) -> Tensor:
    return values.tensor_of(value, dtypes.float32)


def _whole(x: Tensor) -> Length:
    return values.items(casts.cast(x, dtypes.int64), "size")[0]


def _weight(distance: Tensor, reach: int, a: float) -> Tensor:
    """A triangle, or Keys's cubic with the coefficient `a`."""
    d = unary.abs(distance)
    if reach == 1:
        return binary.maximum(1 - d, 0)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
    return logic.where(d <= 1, near, logic.where(d < 2, far, 0))


class _Axis(NamedTuple):
    """One axis of a Resize."""

    old: Length
    new: Length
    scale: Tensor
    region: tuple[Tensor, Tensor] | None

    def sources(self, mode: str) -> Tensor:
        """Where in the input each place of the output lies."""
        at = _real(filling.range(self.new, dtype=dtypes.int64))
        old, new = _real(self.old), _real(self.new)
        centred = (at + 0.5) / self.scale - 0.5
        spread = at * (old - 1) / binary.maximum(new - 1, 1)
        if mode == "tf_crop_and_resize":
            if self.region is None:
                raise ValueError("tf_crop_and_resize needs a roi")
            start, end = self.region
            middle = (start + end) * (old - 1) / 2
            return logic.where(new > 1, start * (old - 1) + spread * (end - start), middle)
        modes = {
            "half_pixel": centred,
            "half_pixel_symmetric": (at + 0.5 - new / 2) / self.scale + (old - 1) / 2,
            "pytorch_half_pixel": logic.where(new > 1, centred, 0),
            "tf_half_pixel_for_nn": (at + 0.5) / self.scale,
            "align_corners": spread,
            "asymmetric": at / self.scale,
        }
        return values.choice("coordinate_transformation_mode", mode, modes)


class _Filter(NamedTuple):
    reach: int
    coefficient: float
    antialias: int
    exclude_outside: int

    def applied(self, x: Tensor, axis: int, at: Tensor, plan: _Axis) -> Tensor:
        narrowing = binary.minimum(plan.scale, 1) if self.antialias else _real(1)
        reach = _whole(unary.ceil(self.reach / narrowing))
        places = unary.floor(at)[:, None] + _real(filling.range(1 - reach, reach + 1))
        weights = _weight((places - at[:, None]) * narrowing, self.reach, self.coefficient)
        if self.exclude_outside:
            weights = logic.where((places >= 0) & (places < _real(plan.old)), weights, 0)
        if self.antialias or self.exclude_outside:
            weights /= reductions.reduce_sum(weights, 1, keepdims=True)
        later = [None] * (values.rank_of(x) - axis - 1)
        weights = casts.cast(weights, x.dtype)[(..., *later)]
        return reductions.reduce_sum(_taken(x, places, axis) * weights, axis + 1)


def _taken(x: Tensor, places: Tensor, axis: int) -> Tensor:
    inside = clip(casts.cast(places, dtypes.int64), 0, values.length_of(x, axis) - 1)
    constant = values.known(inside)
    return gathering.gather(x, inside if constant is None else constant, axis=axis)


def _is_given(value: Setting) -> bool:
    return value is not None and values.tensor_of(value).spec.shape != (0,)


def _plans(
    x: Tensor, axes: Sequence[int], roi: Setting, scales: Setting, sizes: Setting, policy: str
) -> list[_Axis]:
    old = [values.length_of(x, axis) for axis in axes]
    if _is_given(scales) == _is_given(sizes):
        raise ValueError("it needs either scales or sizes")
    if _is_given(scales):
        factors = joining.unstack(_real(scales), len(axes))
        new = [_scaled(n, factor) for n, factor in zip(old, factors, strict=True)]
    else:
        new = values.items(sizes, "sizes")
        factors = [_real(b) / _real(a) for a, b in zip(old, new, strict=True)]
        policies = {
            "stretch": None,
            "not_larger": reductions.reduce_min,
            "not_smaller": reductions.reduce_max,
        }
        if choose := values.choice("keep_aspect_ratio_policy", policy, policies):
            factors = [choose(joining.stack(factors))] * len(axes)
            new = [_whole(unary.floor(_real(n) * factors[0] + 0.5)) for n in old]
    regions: Any = [None] * len(axes)
    if _is_given(roi):
        bounds = joining.unstack(_real(roi), 2 * len(axes))
        regions = zip(bounds[: len(axes)], bounds[len(axes) :], strict=True)
    return list(map(_Axis, old, new, factors, regions))


def _scaled(length: Length, factor: Tensor) -> Length:
    return length if values.known(factor) == 1 else _whole(unary.floor(_real(length) * factor))


@maps("Resize", settings="roi scales sizes")
def _resize(
    x: Tensor,
    roi: Setting = None,
    scales: Setting = None,
    sizes: Setting = None,
    *,
    mode: str,
    opset: int,
    axes: Sequence[int] | None = None,
    antialias: int = 0,
    coordinate_transformation_mode: str = "asymmetric",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    nearest_mode: str | None = None,
) -> Tensor:
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    roi, scales = (None, roi) if opset < 11 else (roi if crops else None, scales)
    rank, dtype, reach = values.rank_of(x), x.dtype, values.choice("mode", mode, _REACHES)
    axes = [values.axis_of(x, axis) for axis in axes or range(rank)]
    plans = _plans(x, axes, roi, scales, sizes, keep_aspect_ratio_policy)
    x = _real(x) if reach and not dtype.is_floating else x
    outside = []
    for axis, plan in zip(axes, plans, strict=True):
        if not crops and values.known(plan.scale) == 1:
            continue
        if (
            not crops
            and axis == 0
            and rank > 2
            and _is_given(sizes)
            and not isinstance(plan.old, int)
        ):
            # Sizes nearly always repeat the batch's. This fails, when it runs, if they do not.
            x = shaping.broadcast_to(x, values.vector_of([plan.new, *values.lengths_of(x)[1:]]))
            continue
        at = plan.sources(coordinate_transformation_mode)
        if reach:
            x = _Filter(reach, cubic_coeff_a, antialias, exclude_outside).applied(x, axis, at, plan)
        elif nearest_mode is None:  # Before opset 11.
            x = _taken(x, logic.where(plan.scale < 1, unary.ceil(at), unary.floor(at)), axis)
        else:
            x = _taken(x, values.choice("nearest_mode", nearest_mode, _ROUNDINGS)(at), axis)
        outside.append(values.along((at < 0) | (at > _real(plan.old) - 1), axis, rank))
    for is_outside in outside if crops else ():
        x = logic.where(is_outside, values.tensor_of(extrapolation_value, x.dtype), x)
    return x if x.dtype is dtype else casts.saturate_cast(unary.round(x), dtype)


@maps("Upsample", settings="scales")
def _upsample(x: Tensor, scales: Setting, mode: str) -> Tensor:
    return _resize(x, scales, mode=mode, opset=10)


def _reflected(at: Tensor, low: Any, high: Tensor) -> Tensor:
    span = high - low
    return low + span - unary.abs((at - low) % binary.maximum(2 * span, 1) - span)


def _neighbours(
    at: Tensor, length: Tensor, reach: int, padding_mode: str, align_corners: int
) -> list[tuple[Tensor, Tensor]]:
    """The places along one axis that GridSample reads for each coordinate, with their weights."""
    at = (at + 1) / 2 * (length - 1) if align_corners else ((at + 1) * length - 1) / 2
    low, high = (0, length - 1) if align_corners else (-0.5, length - 0.5)
    if reach < 2 and padding_mode != "zeros":
        at = clip(_reflected(at, low, high) if padding_mode == "reflection" else at, 0, length - 1)
    found = []
    for offset in range(1 - reach, reach + 1) if reach else [0]:
        place = unary.floor(at) + offset if reach else unary.round(at)
        weight = _weight(place - at, reach, -0.75) if reach else filling.ones_like(at)
        if padding_mode == "zeros":
            weight = logic.where((place >= 0) & (place < length), weight, 0)
        elif padding_mode == "reflection":
            place = _reflected(place, low, high)
        found.append((casts.cast(clip(place, 0, length - 1), dtypes.int64), weight))
    return found


@maps("GridSample")
def _grid_sample(x: Tensor, grid: Tensor, mode: str, padding_mode: str, align_corners: int) -> Any:
    reach = values.choice("mode", mode.removeprefix("bi"), _REACHES)
    values.choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    lengths = [values.tensor_of(n, grid.dtype) for n in values.lengths_of(x)[2:]]
    axes = [
        _neighbours(grid[..., -1 - n], length, reach, padding_mode, align_corners)
        for n, length in enumerate(lengths)
    ]
    values.check_unrolled(math.prod(map(len, axes)))
    image, terms = casts.cast(values.moved(x, 1, -1), grid.dtype), []
    for corner in itertools.product(*axes):
        places, weights = zip(*corner, strict=True)
        taken = gathering.gather_nd(image, joining.stack(places, -1), batch_dims=1)
        terms.append(taken * functools.reduce(binary.multiply, weights)[..., None])
    return casts.cast(values.moved(binary.add_n(terms), -1, 1), x.dtype)


def _bin_samples(
    start: Tensor, extent: Tensor, bins: int, ratio: int, length: Length
) -> tuple[Tensor, Tensor, Tensor]:
    """RoiAlign along one axis: places and weights, as [roi, bin, sample, 2], and sample counts."""
    size = (extent / bins)[:, None, None]
    counts = filling.ones_like(size) * ratio if ratio else binary.maximum(unary.ceil(size), 0)
    most = ratio or _whole(binary.maximum(reductions.reduce_max(counts), 1))
    samples, last = _real(filling.range(most)), _real(length) - 1
    offsets = _real(filling.range(bins))[:, None] + (samples + 0.5) / binary.maximum(counts, 1)
    at = start[:, None, None] + offsets * size
    is_used = (samples < counts) & (at >= -1) & (at <= last + 1)
    at = clip(at, 0, last)[..., None]
    places = unary.floor(at) + _real([0, 1])
    weights = logic.where(is_used[..., None], _weight(places - at, 1, 0), 0)
    return casts.cast(binary.minimum(places, last), dtypes.int64), weights, counts


@maps("RoiAlign", settings="images")
def _roi_align(
    x: Tensor,
    rois: Tensor,
    images: Setting,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Tensor:
    values.choice("mode", mode, ("avg",))
    shifts = {"half_pixel": 0.5, "output_half_pixel": 0}
    shift = values.choice("coordinate_transformation_mode", coordinate_transformation_mode, shifts)
    corners = _real(rois) * spatial_scale - shift
    starts, extents = corners[:, :2], corners[:, 2:] - corners[:, :2]
    extents = extents if shift else binary.maximum(extents, 1)
    _, _, height, width = values.lengths_of(x)
    rows, columns = (
        _bin_samples(starts[:, n], extents[:, n], bins, sampling_ratio, length)
        for n, bins, length in ((1, output_height, height), (0, output_width, width))
    )
    # The axes are the roi, and then the bin, the sample and the neighbour of rows and of columns.
    by_row, by_column = (..., None, None, None), (slice(None), None, None, None)
    lines = shaping.reshape(values.tensor_of(images), [-1, 1, 1, 1]) * height + rows[0]
    pixels = values.reshaped(values.moved(_real(x), 1, -1), [-1, values.length_of(x, 1)])
    taken = gathering.gather(pixels, lines[by_row] * width + columns[0][by_column])
    weights = (rows[1][by_row] * columns[1][by_column])[..., None]
    total = reductions.reduce_sum(taken * weights, [2, 3, 5, 6])
    mean = total / binary.maximum(rows[2] * columns[2], 1)[..., None]
    return casts.cast(values.moved(mean, -1, 1), x.dtype)
