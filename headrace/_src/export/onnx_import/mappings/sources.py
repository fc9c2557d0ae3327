"""Ops that make a tensor from a shape, and random ones."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export.onnx_import import values
from headrace._src.export.onnx_import.table import maps
from headrace._src.export.onnx_import.values import Setting
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, filling, logic, random, shaping


@maps("Shape", settings="x")
def _shape(x: Setting, start: int = 0, end: int | None = None) -> Tensor:
    shape = shaping.shape(values.tensor_of(x), dtypes.int64)
    return shape if (start, end) == (0, None) else shape[start:end]


@maps("Size", settings="x")
def _size(x: Setting) -> Tensor:
    return shaping.size(values.tensor_of(x), dtypes.int64)


@maps("ConstantOfShape", settings="shape")
def _constant_of_shape(shape: Setting, value: np.ndarray | None = None) -> Tensor:
    item = np.float32(0) if value is None else value.reshape(())
    return filling.fill(values.tensor_of(shape), values.tensor_of(item))


@maps("Range", settings="start limit delta")
def _range(start: Setting, limit: Setting, delta: Setting) -> Tensor:
    dtype = values.tensor_of(start).dtype
    wide = dtype if dtype.size >= 4 else dtypes.float32 if dtype.is_floating else dtypes.int32
    first, end, step = (values.scalar_of(x, wide) for x in (start, limit, delta))
    # ONNX has an empty range where we would have an error.
    end = logic.where(logic.equal(end < first, step > 0), first, end)
    return casts.cast(filling.range(first, end, step), dtype)


def diagonal_offsets(x: Tensor) -> Tensor:
    """For each place in the matrices of `x`, how far it is above the diagonal."""
    rows, columns = (filling.range(values.length_of(x, n), dtype=dtypes.int64) for n in (-2, -1))
    return columns - rows[:, None]


@maps("EyeLike", settings="x")
def _eye_like(x: Setting, k: int, dtype: int | None = None) -> Tensor:
    x = values.tensor_of(x)
    result_type = x.dtype if dtype is None else values.dtype_of(dtype)
    return casts.cast(logic.equal(diagonal_offsets(x), k), result_type)


@maps("OneHot", settings="indices depth")
def _one_hot(indices: Setting, depth: Setting, levels: Tensor, axis: int, opset: int) -> Tensor:
    (count,) = values.items(values.tensor_of(depth, dtypes.int64), "depth")
    indices = values.tensor_of(indices, dtypes.int64)
    indices = values.from_front(indices, count) if opset >= 11 else indices
    is_on = logic.equal(indices[..., None], filling.range(count, dtype=dtypes.int64))
    return logic.where(values.moved(is_on, -1, axis), levels[1], levels[0])


def _seed(seed: float | None) -> int | None:
    return None if seed is None else int(np.float32(seed).view(np.int32))


@maps("RandomNormal")
def _normal(
    shape: Sequence[int] | Tensor, dtype: int, mean: float, scale: float, seed: float | None = None
) -> Tensor:
    return random.normal(shape, mean, scale, values.dtype_of(dtype), _seed(seed))


@maps("RandomUniform")
def _uniform(
    shape: Sequence[int] | Tensor, dtype: int, low: float, high: float, seed: float | None = None
) -> Tensor:
    return random.uniform(shape, low, high, values.dtype_of(dtype), _seed(seed))


@maps("RandomNormalLike")
def _normal_like(
    x: Tensor, mean: float, scale: float, dtype: int = 0, seed: float | None = None
) -> Tensor:
    return _normal(shaping.shape(x), dtype or values.element_type_of(x.dtype), mean, scale, seed)


@maps("RandomUniformLike")
def _uniform_like(
    x: Tensor, low: float, high: float, dtype: int = 0, seed: float | None = None
) -> Tensor:
    return _uniform(shaping.shape(x), dtype or values.element_type_of(x.dtype), low, high, seed)


@maps("Dropout", settings="ratio training_mode")
def _dropout(
    x: Tensor,
    ratio: Setting = None,
    training_mode: Setting = None,
    *,
    seed: int | None = None,
    outputs: int,
    opset: int,
) -> tuple[Tensor, ...]:
    training = False if training_mode is None else values.known(training_mode)
    if training is not None and not training:
        mask_type = dtypes.bool_ if opset >= 10 else x.dtype
        return (x,) if outputs == 1 else (x, filling.ones_like(x, mask_type))
    rate = values.scalar_of(0.5 if ratio is None else ratio, dtypes.float32)
    rate *= values.scalar_of(training_mode, dtypes.float32)
    kept = random.uniform(shaping.shape(x), seed=seed) >= rate
    return logic.where(kept, x / casts.cast(1 - rate, x.dtype), 0), kept
