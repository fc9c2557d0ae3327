"""TensorFlow's array and math types that are older forms or plain compositions of ours."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph import signatures
from headrace._src.graph.building import apply
from headrace._src.graph.registry import OPS
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    binary,
    bincounts,
    casts,
    diagonals,
    filling,
    gathering,
    joining,
    logic,
    matmul,
    partitions,
    rearranging,
    scattering,
    shaping,
    sources,
    variables,
)
from headrace._src.ops.coordinates import provided
from headrace._src.saving.translation import reads

_RENAMED = {
    "BatchMatMul": "BatchMatMulV2",
    "BatchMatrixBandPart": "MatrixBandPart",
    "CheckNumericsV2": "CheckNumerics",
    "DeepCopy": "Identity",
    "Div": "RealDiv",
    "Inv": "Reciprocal",
    "InvGrad": "ReciprocalGrad",
    "Mod": "TruncateMod",
    "ScatterNdNonAliasingAdd": "TensorScatterAdd",
    **{f"Segment{kind}V2": f"UnsortedSegment{kind}" for kind in ("Sum", "Prod", "Min", "Max")},
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "AccumulateNV2": lambda inputs, *, shape: shaping.ensure_shape(binary.add_n(inputs), shape),
    "Concat": lambda axis, values: apply(joining.CONCAT, values, axis),
    "Diag": lambda x: diagonals.tensor_diag(x),
    "DiagPart": lambda x: diagonals.tensor_diag_part(x),
    "Empty": lambda shape, *, dtype, init: filling.zeros(shape, dtype),
    "Gather": lambda params, indices, *, validate_indices: gathering.gather(params, indices),
    "ParallelDynamicStitch": lambda indices, data: partitions.dynamic_stitch(indices, data),
    "PlaceholderV2": lambda *, dtype, shape: sources.placeholder(dtype, shape),
    "ResourceGatherNd": lambda handle, indices: gathering.gather_nd(
        variables.read(handle), indices
    ),
    "VariableShape": lambda handle, *, out_type: shaping.shape(variables.read(handle), out_type),
}


def _renamed(op_type: str) -> Callable[..., Any]:
    return lambda *inputs, **attrs: apply(op_type, *inputs, **attrs)


for _theirs, _ours in _RENAMED.items():
    reads(_theirs)(_renamed(_ours))
for _theirs, _function in _FUNCTIONS.items():
    reads(_theirs)(_function)


@reads("Copy", "CopyHost", "DebugGradientIdentity")
@reads("DebugIdentity", "DebugIdentityV2", "DebugIdentityV3")
def _watched(x: Tensor, **what_to_tell_a_debugger: Any) -> Tensor:
    return sources.identity(x)


def _with_narrow_indices(op_type: str) -> Callable[..., Any]:
    """TensorFlow takes narrower integers for these ops' indices than our kernels do."""

    def read(*inputs: Tensor, **attrs: Any) -> Any:
        definition = OPS[op_type]
        widened = [
            casts.cast(x, dtypes.int32) if argument.type == "index" and x.dtype.size < 4 else x
            for argument, x in zip(definition.arguments, inputs, strict=True)
        ]
        if all(new is old for new, old in zip(widened, inputs, strict=True)):
            return NotImplemented
        return apply(definition, *signatures.regroup(definition, widened), **attrs)

    return read


for _theirs in (
    *("GatherV2", "GatherNd", "ScatterNd", "SplitV", "StridedSlice", "TopKV2", "ArgMax", "ArgMin"),
    *(f"UnsortedSegment{kind}" for kind in ("Sum", "Prod", "Min", "Max")),
    *(f"TensorScatter{kind}" for kind in ("Update", "Add", "Sub", "Min", "Max")),
):
    reads(_theirs)(_with_narrow_indices(_theirs))


def _with_implied_result(op_type: str) -> Callable[..., Tensor]:
    def read(*inputs: Tensor, Tout: DType) -> Tensor:  # noqa: N803
        result = apply(op_type, *inputs)
        if result.dtype is not Tout:
            raise TypeError(f"Tout must be {result.dtype.name}, but is {Tout.name}")
        return result

    return read


for _theirs in ("Complex", "Real", "Imag", "Angle", "ComplexAbs"):
    reads(_theirs)(_with_implied_result(_theirs))


@reads("ResourceGather")
def _resource_gather(
    handle: Tensor, indices: Tensor, *, batch_dims: int, validate_indices: bool
) -> Tensor:
    if batch_dims:
        axis = batch_dims if batch_dims > 0 else shaping.rank(indices) + batch_dims
        return gathering.gather(variables.read(handle), indices, axis=axis, batch_dims=batch_dims)
    return apply(variables.GATHER, handle, indices)


@reads("BatchMatMulV3")
def _mixed_batch_matmul(x: Tensor, y: Tensor, *, Tout: DType, adj_x: bool, adj_y: bool) -> Tensor:  # noqa: N803
    return matmul.matmul(casts.cast(x, Tout), casts.cast(y, Tout), adjoint_a=adj_x, adjoint_b=adj_y)


reads("SparseMatMul")(lambda a, b, **attrs: matmul.sparse_matmul(a, b, **attrs))


@reads("ClipByValue")
def _clip_by_value(x: Tensor, least: Tensor, most: Tensor) -> Tensor:
    if x.dtype.is_complex:
        parts = (_clip_by_value(*map(part, (x, least, most))) for part in (casts.real, casts.imag))
        return casts.complex(*parts)
    return binary.maximum(binary.minimum(x, most), least)


@reads("LinSpace")
def _linspace(start: Tensor, stop: Tensor, num: Tensor) -> Tensor:
    if num.spec.constant is None or num.spec.constant <= 0:
        num = provided(num, num > 0, "num must be positive, but is {}", num)
    return filling.linspace(shaping.ensure_shape(start, ()), shaping.ensure_shape(stop, ()), num)


@reads("Reverse")
def _reverse(x: Tensor, dims: Tensor) -> Tensor:
    shapes.merge(dims.spec.shape, (x.spec.rank,), "the length of dims and the rank")
    if dims.spec.constant is not None:
        return rearranging.reverse(x, dims.spec.constant.nonzero()[0])
    return rearranging.reverse(x, logic.where(dims)[:, 0])


@reads("ParallelConcat")
def _parallel_concat(values: list[Tensor], *, shape: shapes.Shape) -> Tensor:
    return shaping.ensure_shape(joining.concat(values, 0), shape)


@reads("TileGrad")
def _tile_grad(grad: Tensor, multiples: Tensor) -> Tensor:
    return joining.sum_of_tiles(grad, multiples, shaping.shape(grad) // multiples)


@reads("Bincount")
def _bincount(values: Tensor, size: Tensor, weights: Tensor) -> Tensor:
    values, weights = (shaping.reshape(x, [-1]) for x in (values, weights))
    return apply(bincounts.BINCOUNT, values, size, weights)


# Rows


def _rows(x: Tensor, rows: Tensor) -> Tensor:
    """Row numbers, which wrap around, as coordinates."""
    return (rows % shaping.shape(x)[0])[:, None]


reads("InplaceUpdate")(lambda x, i, v: scattering.tensor_scatter_nd_update(x, _rows(x, i), v))
reads("InplaceAdd")(lambda x, i, v: scattering.tensor_scatter_nd_add(x, _rows(x, i), v))
reads("InplaceSub")(lambda x, i, v: scattering.tensor_scatter_nd_sub(x, _rows(x, i), v))


# Diagonals

reads("MatrixDiag", "BatchMatrixDiag")(lambda x: diagonals.diag(x))
reads("MatrixDiagPart", "BatchMatrixDiagPart")(lambda x: diagonals.diag_part(x))
reads("MatrixSetDiag", "BatchMatrixSetDiag")(lambda x, diagonal: diagonals.set_diag(x, diagonal))


def _left_aligned(op_type: str) -> Callable[..., Tensor]:
    return lambda *inputs: apply(op_type, *inputs, align="LEFT_LEFT")


for _theirs in ("MatrixDiag", "MatrixDiagPart", "MatrixSetDiag"):
    reads(f"{_theirs}V2")(_left_aligned(f"{_theirs}V3"))
