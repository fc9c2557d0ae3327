"""The TensorFlow.js target: a folder with model.json and its weight shards."""

from __future__ import annotations

import json
from pathlib import Path

from headrace._src.core import dtypes
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.export import notes, targets
from headrace._src.export.model import Model, Signature
from headrace._src.export.quantization import markers
from headrace._src.export.tfjs import arithmetic, arrays, control, layers, running  # noqa: F401
from headrace._src.export.tfjs.forms import FORMS, LAST_RESORTS
from headrace._src.export.tfjs.writer import (
    OPS,
    Json,
    Shared,
    Writer,
    is_held,
    shape_json,
    type_name,
)
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor

_WIDE_INTEGERS = (dtypes.int64, dtypes.uint32, dtypes.uint64)
_GROWING = ("Mul", "Pow", "Prod", "Square", "Sum", "Cumsum", "Cumprod")


def write(model: Model, path: Path) -> None:
    (signature,) = model.values()
    signature.check_ends("TensorFlow.js", is_held)
    _note_losses(signature)
    shared = Shared(signature)
    out = Writer(shared)
    for key, x in signature.inputs.items():
        attrs = {"dtype": x.dtype, "shape": TensorShape(x.spec.shape)}
        out.names[x] = out.named_node(shared.new_name(key), "Placeholder", [], attrs)
    out.write(signature.ops())
    inputs = {key: out.names[x] for key, x in signature.inputs.items()}
    outputs = {
        key: out.named_node(shared.new_name(key), "Identity", [x], {})
        for key, x in signature.outputs.items()
    }
    nodes = out.nodes_for([*inputs.values(), *outputs.values()])
    inner = (node for function in shared.functions for node in function["nodeDef"])
    path.mkdir()
    description = {
        "format": "graph-model",
        "generatedBy": "headrace",
        "convertedBy": "headrace",
        "signature": {
            "inputs": {key: _end(inputs[key], x) for key, x in signature.inputs.items()},
            "outputs": {key: _end(outputs[key], x) for key, x in signature.outputs.items()},
        },
        "modelTopology": {
            "node": nodes,
            "library": {"function": shared.functions},
            "versions": {"producer": 0, "minConsumer": 0},
        },
        "weightsManifest": shared.weights.write(path, {x["name"] for x in (*nodes, *inner)}),
    }
    text = json.dumps(description, separators=(",", ":"), allow_nan=False)
    # A name must not end the script of a page that has the model inline.
    (path / "model.json").write_text(text.replace("<", "\\u003c"))


def _note_losses(signature: Signature) -> None:
    ops = list(signature.all_ops())
    ends = {x.dtype for _, x in signature.ends()}
    used = ends.union(x.dtype for op in ops for x in op.outputs)
    if dtypes.float64 in used:
        notes.add("TensorFlow.js has no float64, so that is float32 in the export.")
    growing = {op.outputs[0].dtype for op in ops if _may_overflow(op)}
    for dtype in _WIDE_INTEGERS:
        if dtype in ends | growing:
            notes.add(f"TensorFlow.js has no {dtype.name}, so that is int32 in the export.")
    if any(op.definition is markers.QUANTIZE for op in ops):
        notes.add("TensorFlow.js has no 8-bit kernels, so rounding activations only adds work.")


def _may_overflow(op: Operation) -> bool:
    """Positions and sizes are often int64, and always fit."""
    return op.type in _GROWING or (op.type == "Cast" and op.inputs[0].dtype.is_floating)


def _end(name: str, x: Tensor) -> Json:
    shape = {"unknownRank": True} if x.spec.shape is None else shape_json(x.spec.shape)
    return {"name": f"{name}:0", "dtype": type_name(x.dtype), "tensorShape": shape}


TARGET = targets.Target(
    "TensorFlow.js", OPS, write, running.load, decompositions=FORMS, last_resorts=LAST_RESORTS
)
