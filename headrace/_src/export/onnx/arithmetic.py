"""Elementwise ops and products."""

from __future__ import annotations

from typing import Any

from headrace._src.export.onnx.writer import OPS, Writer
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor

_SAME = {"AddV2": "Add", "Mul": "Mul", "Sub": "Sub", "Relu": "Relu", "Tanh": "Tanh"}


@OPS.row(*_SAME)
def _same(out: Writer, op: Operation, *inputs: Tensor, **attrs: Any) -> str:
    return out.node(_SAME[op.type], *inputs)


@OPS.row("MatMul")
def _matmul(out: Writer, op: Operation, a: Tensor, b: Tensor, **attrs: Any) -> str:
    return out.node("Gemm", a, b, transA=attrs["transpose_a"], transB=attrs["transpose_b"])
