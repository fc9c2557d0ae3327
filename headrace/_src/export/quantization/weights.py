"""Constants as 8-bit integers: which ones, along which axis, and with what scales."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from headrace._src.export.model import constant
from headrace._src.export.quantization import markers
from headrace._src.export.quantization.markers import HIGHEST, SMALLEST_SCALE, Levels
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor

_LARGEST_BIAS = 2**30
_SAMPLED = 32
_OFF_GRID = 1e-3


class Integers(NamedTuple):
    values: np.ndarray
    levels: Levels

    def dequantized(self) -> Tensor:
        return markers.dequantize(self.values, self.levels)


def finite_floats(x: Tensor) -> np.ndarray | None:
    value = constant(x)
    fits = value is not None and value.dtype == np.float32 and value.size
    return value if fits and np.isfinite(value).all() else None  # type: ignore[arg-type]


def channel_axes(op: Operation) -> dict[int, int | None]:
    """For each input that may be weights, the axis that gets a scale for each index."""
    attrs, ranks = op.attrs, [x.spec.rank or 0 for x in op.inputs]
    match op.type:
        case "Conv2D" | "Conv3D":
            return {1: ranks[1] - 1}
        case "Conv2DBackpropInput" | "Conv3DBackpropInputV2":
            return {1: ranks[1] - 2}
        case "DepthwiseConv2dNative":
            # With several copies of each channel, the outputs run along two axes.
            return {1: 2 if (op.inputs[1].spec.shape or [0])[-1] == 1 else None}
        case "MatMul" | "BatchMatMulV2":
            flips = [attrs.get(f"transpose_{x}", attrs.get(f"adj_{y}")) for x, y in ("ax", "by")]
            return {0: ranks[0] - 2 + bool(flips[0]), 1: ranks[1] - 1 - bool(flips[1])}
        case "Einsum":
            return {position: rank - 1 for position, rank in enumerate(ranks)}
        case "GatherV2":
            return {0: 0}
    return {}


def symmetric(
    weights: np.ndarray, axis: int | None, least_scale: np.ndarray | float = 0
) -> Integers:
    """In [-127, 127]."""
    channels = weights.reshape(1, -1) if axis is None else np.moveaxis(weights, axis, 0)
    channels = channels.reshape(len(channels), -1)
    scales = np.maximum(_steps(channels), np.maximum(least_scale, SMALLEST_SCALE))
    levels = Levels(tuple(scales.astype(np.float32).tolist()), 0, axis)
    return Integers(np.rint(weights / levels.scales_for(weights.ndim)).astype(np.int8), levels)


def _steps(channels: np.ndarray) -> np.ndarray:
    """Weights that training has already rounded to a grid keep it, and so lose nothing."""
    largest = np.maximum(abs(channels).max(1), SMALLEST_SCALE)
    sample, counts = channels[:, :_SAMPLED] / largest[:, None], np.full(len(channels), HIGHEST)
    for count in range(1, HIGHEST + 1):
        counts[_is_whole(sample * count)] = count
    coarse = np.flatnonzero(counts < HIGHEST)
    is_whole = _is_whole(channels[coarse] * (counts / largest)[coarse, None])
    counts[coarse[~is_whole]] = HIGHEST
    return largest / counts


def _is_whole(rows: np.ndarray) -> np.ndarray:
    return (abs(rows - np.rint(rows)) < _OFF_GRID).all(1)


def with_bias(
    weights: np.ndarray, axis: int | None, bias: np.ndarray, input_scale: float
) -> tuple[Integers, Integers]:
    """The bias is in the steps of the sums. Where it would overflow, the weights get coarser."""
    least = abs(bias.astype(np.float64)) / (input_scale * _LARGEST_BIAS)
    rounded = symmetric(weights, axis, least.max() if axis is None else least)
    scales = np.array(rounded.levels.scale, np.float32) * np.float32(input_scale)
    levels = Levels(tuple(scales.tolist()), 0, None if axis is None else 0)
    return rounded, Integers(np.rint(bias / scales.astype(np.float64)).astype(np.int32), levels)


def like_an_activation(value: np.ndarray) -> Integers:
    levels = Levels.covering(float(value.min()), float(value.max()))
    return Integers(np.asarray(markers.rounded(value, **levels._asdict())), levels)
