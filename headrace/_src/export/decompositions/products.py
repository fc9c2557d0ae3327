"""Einsum and the forms of the matrix product."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from headrace._src.export import expressions as ex
from headrace._src.export.expressions import has_ranks, rank
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import einsum

Labels = list[Hashable]


def _is_real(op: Operation) -> bool:
    return has_ranks(op) and not op.inputs[0].dtype.is_complex


def _flipped(x: Tensor, flips: bool) -> Tensor:
    return ex.flipped(x) if flips else x


@DECOMPOSITIONS.row(
    "MatMul", "BatchMatMulV2", when=lambda op: _is_real(op) and any(op.attrs.values())
)
def _untransposed(op: Operation, a: Tensor, b: Tensor, **attrs: bool) -> Tensor:
    keys = ("transpose_a", "transpose_b") if op.type == "MatMul" else ("adj_x", "adj_y")
    return apply(op.type, _flipped(a, attrs[keys[0]]), _flipped(b, attrs[keys[1]]))


@DECOMPOSITIONS.row("BatchMatMulV2", when=lambda op: has_ranks(op) and rank(op.inputs[1]) == 2)
def _rows_product(op: Operation, a: Tensor, b: Tensor, adj_x: bool, adj_y: bool) -> Any:
    if adj_x or adj_y:
        return NotImplemented
    *leading, depth = ex.dims(a)
    rows = apply("MatMul", ex.reshape(a, [ex.product(leading), depth]), b)
    return ex.reshape(rows, [*leading, ex.dims(b)[1]])


@DECOMPOSITIONS.row("MatMul", when=_is_real)
def _as_batch(op: Operation, a: Tensor, b: Tensor, transpose_a: bool, transpose_b: bool) -> Tensor:
    return apply("BatchMatMulV2", a, b, adj_x=transpose_a, adj_y=transpose_b)


@DECOMPOSITIONS.row("Einsum", when=has_ranks)
def _einsum(op: Operation, inputs: list[Tensor], equation: str) -> Any:
    terms, result = einsum.parse(equation, len(inputs))
    labels = [einsum.labels_of(term, rank(x)) for term, x in zip(terms, inputs, strict=True)]
    spare = max(sum(isinstance(label, int) for label in each) for each in labels)
    wanted = einsum.labels_of(result, len(result.replace("...", "")) + spare)
    if any(len(set(each)) < len(each) for each in (*labels, wanted)):
        return NotImplemented
    if len(inputs) == 1:
        return _ordered(*_summed(inputs[0], labels[0], wanted), wanted)
    left = _summed(inputs[0], labels[0], wanted + labels[1])
    right = _summed(inputs[1], labels[1], wanted + labels[0])
    return _ordered(*_contracted(*left, *right, wanted), wanted)


def _summed(x: Tensor, labels: Labels, kept: Labels) -> tuple[Tensor, Labels]:
    axes = [axis for axis, label in enumerate(labels) if label not in kept]
    return ex.reduced("Sum", x, axes) if axes else x, [label for label in labels if label in kept]


def _ordered(x: Tensor, labels: Labels, wanted: Labels) -> Tensor:
    return ex.transpose(x, [labels.index(label) for label in wanted])


def _contracted(
    a: Tensor, left: Labels, b: Tensor, right: Labels, wanted: Labels
) -> tuple[Tensor, Labels]:
    batch = [label for label in wanted if label in left and label in right]
    inner = [label for label in left if label in right and label not in wanted]
    rows, columns = ([x for x in own if x not in batch + inner] for own in (left, right))
    a, b = _ordered(a, left, batch + rows + inner), _ordered(b, right, batch + inner + columns)
    of_a, of_b, count = ex.dims(a), ex.dims(b), len(batch)
    row_sizes, column_sizes = of_a[count : count + len(rows)], of_b[count + len(inner) :]
    depth = ex.product(of_b[count : count + len(inner)])
    # With no batch, the rows' axes can stay apart, which spares working out their sizes.
    leading = row_sizes if rows and not batch else [*of_a[:count], ex.product(row_sizes)]
    a = _reshaped(a, [*leading, depth], len(inner) == 1 and len(leading) == count + len(rows))
    b = _reshaped(
        b, [*of_b[:count], depth, ex.product(column_sizes)], len(inner) == len(columns) == 1
    )
    product = apply("BatchMatMulV2", a, b)
    is_done = len(columns) == 1 and len(leading) == count + len(rows)
    sizes = [*ex.dims(product)[:count], *row_sizes, *column_sizes]
    return _reshaped(product, sizes, is_done), batch + rows + columns


def _reshaped(x: Tensor, sizes: list[ex.Size], has_them: bool) -> Tensor:
    return x if has_them else ex.reshape(x, sizes)
