"""Ops of TensorFlow's types, in forms that ours take and its own do not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.formats import op_signatures
from headrace._src.graph.building import apply, convert
from headrace._src.graph.registry import OPS
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, gathering, logic, segments, shaping
from headrace._src.saving.translation import foreign, writes

_ODD_INTEGERS = dtypes.INTEGERS - dtypes.INDICES
_NO_KERNEL = {
    _ODD_INTEGERS: ("Range", "MatMul", "BatchMatMulV2", "Round", "Add"),
    dtypes.HALVES: ("Rint", "RaggedRange", "Lgamma", "Digamma", "Polygamma"),
    dtypes.HALVES | _ODD_INTEGERS: ("TruncateMod", "DenseBincount"),
}
"""The dtypes for which TensorFlow lacks a kernel, or may, of some op types."""


def _agreeing(op_type: str, inputs: Sequence[Any]) -> list[Any]:
    """Each of our index inputs is int32 or int64. TensorFlow fixes some, and ties others."""
    signature = op_signatures.find(op_type)
    assert signature is not None
    kinds = {
        at: signature.inputs[at].type
        for at, argument in enumerate(OPS[op_type].arguments)
        if argument.type == "index"
    }
    wide = {kind for at, kind in kinds.items() if inputs[at].dtype is dtypes.int64}
    agreeing = list(inputs)
    for at, kind in kinds.items():
        tied = dtypes.int64 if kind in wide else dtypes.int32
        agreeing[at] = casts.cast(inputs[at], tied if kind in signature.kinds else kind)
    return agreeing


def _widened(op_type: str, lacking: frozenset[DType]) -> Callable[..., Any]:
    def write(*inputs: Tensor, **attrs: Any) -> Any:
        is_value = [argument.type == "T" for argument in OPS[op_type].arguments]
        if (dtype := inputs[is_value.index(True)].dtype) not in lacking:
            return NotImplemented
        wide = dtypes.float32 if dtype.is_floating else dtypes.int64
        pairs = zip(_agreeing(op_type, inputs), is_value, strict=True)
        results = apply(
            op_type, *(casts.cast(x, wide) if cast else x for x, cast in pairs), **attrs
        )
        *others, values = results if isinstance(results, list) else [results]
        return [*others, casts.cast(values, dtype)]

    return write


for _lacking, _op_types in _NO_KERNEL.items():
    for _op_type in _op_types:
        writes(_op_type)(_widened(_op_type, _lacking))


def _with_agreeing_indices(op_type: str) -> Callable[..., Any]:
    def write(*inputs: Any, **attrs: Any) -> Any:
        agreeing = _agreeing(op_type, inputs)
        if all(new is old for new, old in zip(agreeing, inputs, strict=True)):
            return NotImplemented
        return apply(op_type, *agreeing, **attrs)

    return write


for _op_type in (
    *("ConcatOffset", "DenseBincount", "MatrixBandPart", "OneHot", "Slice"),
    *("Split", "SplitV", "StridedSlice", "StridedSliceGrad", "TensorStridedSliceUpdate"),
):
    writes(_op_type)(_with_agreeing_indices(_op_type))


@writes("OneHot", first=True)
def _one_hot(indices: Tensor, *rest: Tensor, axis: int) -> Any:
    if indices.dtype in dtypes.INDICES:
        return NotImplemented
    indices = casts.cast(indices, dtypes.int64)
    return apply("OneHot", *_agreeing("OneHot", [indices, *rest]), axis=axis)


@writes("Where")
def _where(x: Tensor) -> Any:
    return logic.where(logic.not_equal(x, 0)) if x.dtype in dtypes.HALVES else NotImplemented


def _with_vector_shape(op_type: str, at: int) -> Callable[..., Any]:
    def write(*inputs: Tensor) -> Any:
        if inputs[at].spec.rank != 0:
            return NotImplemented
        return apply(op_type, *inputs[:at], inputs[at][None], *inputs[at + 1 :])

    return write


for _op_type, _at in {"Fill": 0, "Reshape": 1, "BroadcastTo": 1}.items():
    writes(_op_type)(_with_vector_shape(_op_type, _at))


@writes("RealDiv")
def _real_div(x: Tensor, y: Tensor) -> Any:
    return foreign("Div", x, y) if x.dtype.is_integer else NotImplemented


@writes("Reciprocal")
def _reciprocal(x: Tensor) -> Any:
    return foreign("Div", convert(1, x.dtype), x) if x.dtype.is_integer else NotImplemented


def _of_float_logits(op_type: str) -> Callable[..., Any]:
    def write(logits: Tensor, *rest: Tensor, **attrs: Any) -> Any:
        if logits.dtype.is_floating:
            return NotImplemented
        return apply(op_type, casts.cast(logits, dtypes.float64), *rest, **attrs)

    return write


def _channels_last(op_type: str) -> Callable[..., Any]:
    """TensorFlow's CPU kernel takes no other layout."""

    def write(x: Tensor, *, block_size: int, data_format: str) -> Any:
        if data_format == "NHWC":
            return NotImplemented
        moved = apply(op_type, shaping.transpose(x, [0, 2, 3, 1]), block_size=block_size)
        return shaping.transpose(moved, [0, 3, 1, 2])

    return write


for _op_type in ("Multinomial", "StatelessMultinomial"):
    writes(_op_type)(_of_float_logits(_op_type))
for _op_type in ("SpaceToDepth", "DepthToSpace"):
    writes(_op_type)(_channels_last(_op_type))


@writes("SparseTensorDenseMatMul")
def _sparse_matmul(*inputs: Tensor, transpose_a: bool) -> Tensor:
    indices, values, dims, b = inputs
    if b.dtype.is_integer:  # TensorFlow multiplies no integers but int32 this way.
        rows, columns = indices[:, int(transpose_a)], indices[:, 1 - transpose_a]
        products = values[:, None] * gathering.gather(b, columns)
        return segments.unsorted_segment_sum(products, rows, dims[int(transpose_a)])
    values = casts.conj(values) if transpose_a else values
    return foreign("SparseTensorDenseMatMul", indices, values, dims, b, adjoint_a=transpose_a)
