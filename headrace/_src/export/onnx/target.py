"""The ONNX target: its file, and running that in ONNX Runtime."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from headrace._src.export import targets
from headrace._src.export.model import Arrays, Model, Run
from headrace._src.export.onnx import arithmetic  # noqa: F401
from headrace._src.export.onnx.writer import IR_VERSION, OPS, OPSET, Writer, value_info


def write(model: Model, path: Path) -> None:
    ((name, signature),) = model.items()
    out = Writer(signature)
    out.write(signature.ops())
    inputs = [value_info(key, x.spec) for key, x in signature.inputs.items()]
    outputs = {key: (x, value_info(key, x.spec)) for key, x in signature.outputs.items()}
    graph = out.graph(name, inputs, outputs)
    graph.initializer.extend(numpy_helper.from_array(x, key) for key, x in out.weights.items())
    opsets = [helper.make_opsetid("", OPSET)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION), path)


def load(path: Path, model: Model) -> dict[str, Run]:
    session = targets.runtime("onnxruntime", "onnxruntime").InferenceSession(str(path))
    ((name, signature),) = model.items()

    def run(feeds: Mapping[str, np.ndarray]) -> Arrays:
        return dict(zip(signature.outputs, session.run(None, dict(feeds)), strict=True))

    return {name: run}


TARGET = targets.Target("ONNX", OPS, write, load)
