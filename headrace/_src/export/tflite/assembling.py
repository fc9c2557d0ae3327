"""From a lowered model to the bytes of its file, through the passes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from headrace._src.core import dtypes
from headrace._src.export import notes
from headrace._src.export.model import ExportError, Model
from headrace._src.export.tflite import building, fusing, integers, weights, writing
from headrace._src.export.tflite.model import Signature, Subgraph, subgraphs_of
from headrace._src.export.tflite.schema import TYPE_CODES

Namer = Callable[[Signature], tuple[list[str], list[str]]]
"""Gives the names of a signature's input and output tensors."""


class Settings(NamedTuple):
    float16: bool = False
    input_type: str = "float32"
    output_type: str = "float32"
    integer_only: bool = False
    per_tensor: tuple[str, ...] = ()
    """The operators whose weights are to have one scale."""
    names: Namer = lambda signature: (signature.input_names, signature.output_names)


def assemble(model: Model, settings: Settings) -> bytes:
    for each in model.values():
        each.check_ends("TensorFlow Lite", lambda dtype: dtype.name in TYPE_CODES)
    _note_doubles(model)
    signatures = [
        Signature(
            key, building.entry(key if len(model) > 1 else "main", x), [*x.inputs], [*x.outputs]
        )
        for key, x in model.items()
    ]
    subgraphs = subgraphs_of(signatures)
    for subgraph in subgraphs:
        fusing.fuse(subgraph)
        integers.use_integer_kernels(subgraph, settings.per_tensor)
        weights.use_one_scale(subgraph, settings.per_tensor)
        weights.use_hybrid_kernels(subgraph)
        weights.look_up_bytes(subgraph)
        if settings.float16:
            weights.halve(subgraph)
        weights.unpack(subgraph)
    for signature in signatures:
        _finish_ends(signature, settings)
    if settings.integer_only:
        _require_integers(subgraphs)
    return writing.serialize(signatures)


def _finish_ends(signature: Signature, settings: Settings) -> None:
    subgraph = signature.subgraph
    if settings.input_type != "float32":
        integers.retype_inputs(subgraph, settings.input_type, signature.input_names)
    if settings.output_type != "float32":
        integers.retype_outputs(subgraph, settings.output_type, signature.output_names)
    input_names, output_names = settings.names(signature)
    ends = [*subgraph.inputs, *subgraph.outputs]
    for value, name in zip(ends, [*input_names, *output_names], strict=True):
        value.name = name


def _require_integers(subgraphs: list[Subgraph]) -> None:
    names = {operator.name for x in subgraphs for operator in integers.float_operators(x)}
    if names:
        listed = ", ".join(sorted(names - {"QUANTIZE", "DEQUANTIZE"} or names))
        raise ExportError(
            f"Only integer operators are allowed, but these would compute in floats: {listed}."
        )


def _note_doubles(model: Model) -> None:
    results = (x for each in model.values() for op in each.all_ops() for x in op.outputs)
    if any(x.dtype in (dtypes.float64, dtypes.complex128) for x in results):
        notes.add("TensorFlow Lite has no float64 kernels, so float64 is computed in float32.")
