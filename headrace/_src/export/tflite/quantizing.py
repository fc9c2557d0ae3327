"""Quantizing a model so that as many of its operators as possible have int8 kernels."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from headrace._src.export import lowering, rewriting
from headrace._src.export.model import Model, constant
from headrace._src.export.quantization import quantizer, trained_levels
from headrace._src.export.tables import ANY_TYPE, OpTable
from headrace._src.export.targets import Target
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor


def quantize(model: Model, samples: Mapping[str, Iterable[Any]] | None, target: Target) -> Model:
    """The model is lowered first, so that the parts of a decomposed op get ranges too."""
    ops, kept = target.ops, OpTable()
    kept.row(ANY_TYPE, when=lambda op: trained_levels.of(op) or ops.find(op))(rewriting.like)
    model = lowering.lower(model, replace(target, ops=kept))
    model = {key: rewriting.rewrite(x, _as_product) for key, x in model.items()}
    return quantizer.quantize(model, samples, everything=True)


def has_trained_ranges(model: Model) -> bool:
    return any(trained_levels.of(op) for signature in model.values() for op in signature.ops())


def _as_product(op: Operation, inputs: list[Any]) -> Tensor | None:
    """Multiplication has an int8 kernel, and these have none."""
    if op.type not in ("Square", "Neg", "RealDiv") or not inputs[0].dtype.is_floating:
        return None
    if op.type != "RealDiv":
        return inputs[0] * (inputs[0] if op.type == "Square" else -1)
    divisor = constant(inputs[1])
    return (
        None if divisor is None or not (abs(divisor) > 1e-30).all() else inputs[0] * (1 / divisor)
    )
