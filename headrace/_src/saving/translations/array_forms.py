"""Ops of TensorFlow's types, in forms that ours take and its own do not."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.formats import op_signatures
from headrace._src.graph.building import apply, convert
from headrace._src.graph.registry import OPS
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, filling, gathering, joining, segments, shaping
from headrace._src.saving.translation import foreign, writes

_ODD_INTEGERS = dtypes.INTEGERS - dtypes.INDICES
_NO_KERNEL = {
    _ODD_INTEGERS: ("Range", "MatMul", "BatchMatMulV2", "Round", "Add"),
    dtypes.HALVES: ("Rint", "RaggedRange", "Lgamma", "Digamma", "Polygamma"),
    dtypes.HALVES | _ODD_INTEGERS: ("TruncateMod", "DenseBincount"),
}
"""The dtypes for which TensorFlow lacks a kernel, or may, of some op types."""


def _widened(op_type: str, lacking: frozenset[DType]) -> Callable[..., Any]:
    def write(*inputs: Tensor, **attrs: Any) -> Any:
        is_value = [argument.type == "T" for argument in OPS[op_type].arguments]
        if (dtype := inputs[is_value.index(True)].dtype) not in lacking:
            return NotImplemented
        wide = dtypes.float32 if dtype.is_floating else dtypes.int64
        pairs = zip(inputs, is_value, strict=True)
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
    """Each of our index inputs is int32 or int64. TensorFlow fixes some, and ties others."""

    def write(*inputs: Any, **attrs: Any) -> Any:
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
        if all(new is old for new, old in zip(agreeing, inputs, strict=True)):
            return NotImplemented
        return apply(op_type, *agreeing, **attrs)

    return write


for _op_type in (
    *("ConcatOffset", "DenseBincount", "MatrixBandPart", "OneHot", "ScatterNd", "Slice"),
    *("Split", "SplitV", "StridedSlice", "StridedSliceGrad", "TensorStridedSliceUpdate"),
):
    writes(_op_type)(_with_agreeing_indices(_op_type))


@writes("OneHot")
def _one_hot(indices: Tensor, *rest: Tensor, axis: int) -> Any:
    if indices.dtype in dtypes.INDICES:
        return NotImplemented
    return apply("OneHot", casts.cast(indices, dtypes.int64), *rest, axis=axis)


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


# TensorFlow cannot index a scalar by no coordinates, so it is given a first axis of size 1.


def _may_index_scalar(rank: int | None, indices: Tensor) -> bool:
    return not rank and not (indices.spec.shape or [None])[-1]


def _from_first_row(indices: Tensor) -> Tensor:
    rank = shaping.rank(indices)
    return joining.pad(indices, filling.one_hot(rank - 1, rank, 1, 0)[:, None] * [1, 0])


@writes("GatherNd")
def _gather_nd(params: Tensor, indices: Tensor, **attrs: Any) -> Any:
    if not _may_index_scalar(params.spec.rank, indices):
        return NotImplemented
    return foreign("GatherNd", params[None], _from_first_row(indices), **attrs)


@writes("ScatterNd")
def _scatter_nd(indices: Tensor, updates: Tensor, dims: Tensor, **attrs: Any) -> Any:
    if not _may_index_scalar(shapes.size(dims.spec.shape), indices):
        return NotImplemented
    dims = joining.concat([[1], dims], 0)
    return foreign("ScatterNd", _from_first_row(indices), updates, dims, **attrs)[0]


@writes("TensorScatterUpdate")
def _tensor_scatter(x: Tensor, indices: Tensor, updates: Tensor, **attrs: Any) -> Any:
    if not _may_index_scalar(x.spec.rank, indices):
        return NotImplemented
    return foreign("TensorScatterUpdate", x[None], _from_first_row(indices), updates, **attrs)[0]
