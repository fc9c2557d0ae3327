"""A lowered model as an ONNX file, with its weights in a second file if they are too large."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from headrace._src.export.model import ExportError, Model, Signature
from headrace._src.export.onnx.writer import IR_VERSION, OPSET, Writer, type_of, value_info

LARGEST_WEIGHTS = 2**31 - 2**27
"""A protocol buffer holds less than 2 GiB, and the nodes need some of that."""
_SMALL_BYTES = 1024
"""Arrays up to this size always stay in the graph, where shape inference can read them."""
_PAGE = 1 << 16


def write(model: Model, path: Path) -> None:
    ((name, signature),) = model.items()
    out = Writer(signature)
    out.write(signature.ops())
    graph = helper.make_graph([], name, _inputs(signature), _outputs(out, signature))
    graph.node.extend(out.nodes)
    opsets = [helper.make_opsetid("", OPSET)]
    proto = helper.make_model(
        graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="headrace"
    )
    large = {k: x for k, x in out.weights.items() if x.nbytes > _SMALL_BYTES and x.dtype != object}
    _embed(proto, {key: x for key, x in out.weights.items() if key not in large})
    _check(proto, large)
    if sum(x.nbytes for x in large.values()) > LARGEST_WEIGHTS:
        _write_beside(proto, large, path.with_name(f"{path.name}.data"))
    else:
        _embed(proto, large)
    path.write_bytes(proto.SerializeToString())


def _inputs(signature: Signature) -> list[Any]:
    """Dimensions with one name must be equal, so only a lone input has "batch"."""
    infos = []
    for name, x in signature.inputs.items():
        first = "batch" if len(signature.inputs) == 1 else f"{name}_batch"
        dims = [
            (f"{name}_{axis}" if axis else first) if dim is None else dim
            for axis, dim in enumerate(x.spec.shape or ())
        ]
        infos.append(value_info(name, x.spec, dims))
    return infos


def _outputs(out: Writer, signature: Signature) -> list[Any]:
    """An output that has an input's name gets a suffix."""
    infos = []
    for key, x in signature.outputs.items():
        name = out.fresh_name(key) if key in signature.inputs else key
        out.nodes.append(helper.make_node("Identity", [out.name(x)], [name]))
        infos.append(value_info(name, x.spec))
    return infos


def _embed(proto: Any, weights: Mapping[str, np.ndarray]) -> None:
    for name, array in weights.items():
        proto.graph.initializer.append(numpy_helper.from_array(array, name))


def _write_beside(proto: Any, weights: Mapping[str, np.ndarray], path: Path) -> None:
    with path.open("wb") as file:
        for name, array in weights.items():
            if array.nbytes >= _PAGE:  # Then a runtime can map it.
                file.write(bytes(-file.tell() % _PAGE))
            tensor = proto.graph.initializer.add(name=name, dims=array.shape)
            tensor.data_type, tensor.data_location = type_of(array.dtype), tensor.EXTERNAL
            place = {"location": path.name, "offset": file.tell(), "length": array.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def _check(proto: Any, missing: Mapping[str, np.ndarray]) -> None:
    """The checker gets the large weights as inputs, and wants a shape even if none is known."""
    outline = onnx.ModelProto.FromString(proto.SerializeToString())
    for name, array in missing.items():
        info = helper.make_tensor_value_info(name, type_of(array.dtype), array.shape)
        outline.graph.input.append(info)
    for output in outline.graph.output:
        output.type.tensor_type.shape.SetInParent()
    try:
        onnx.checker.check_model(outline)
    except onnx.checker.ValidationError as error:
        raise ExportError(f"The model is not valid in ONNX: {error}") from None
