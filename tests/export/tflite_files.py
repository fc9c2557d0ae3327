"""Reading a .tflite file with LiteRT's own schema, and running it."""

from typing import Any, NamedTuple

import numpy as np
import pytest

schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
litert = pytest.importorskip("ai_edge_litert.interpreter")

OPERATOR_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items()}
TYPE_NAMES = {code: name.lower() for name, code in vars(schema.TensorType).items()}


class Operator(NamedTuple):
    name: str
    version: int
    types: list
    """Those of its inputs."""
    inputs: list
    options: Any


def operators(content, subgraph=0):
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    graph, found = model.subgraphs[subgraph], []
    for operator in graph.operators:
        code = model.operatorCodes[operator.opcodeIndex]
        inputs = [graph.tensors[at] for at in operator.inputs if at >= 0]
        name, types = OPERATOR_NAMES[code.builtinCode], [TYPE_NAMES[x.type] for x in inputs]
        found.append(Operator(name, code.version, types, inputs, operator.builtinOptions))
    return found


def names(content, subgraph=0):
    return [operator.name for operator in operators(content, subgraph)]


def run(content, *inputs, delegates=True):
    """The outputs of the first subgraph, as floats if they are quantized."""
    resolvers = litert.OpResolverType
    resolver = resolvers.AUTO if delegates else resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    model = litert.Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    pairs = list(zip(model.get_input_details(), map(np.asarray, inputs), strict=True))
    for details, x in pairs:
        model.resize_tensor_input(details["index"], x.shape, strict=True)
    model.allocate_tensors()
    for details, x in pairs:
        scale, zero_point = details["quantization"]
        if scale:
            limits = np.iinfo(details["dtype"])
            x = np.clip(np.rint(x / scale) + zero_point, limits.min, limits.max)
        model.set_tensor(details["index"], x.astype(details["dtype"]))
    model.invoke()
    results = []
    for details in model.get_output_details():
        y, (scale, zero_point) = model.get_tensor(details["index"]), details["quantization"]
        results.append((y.astype(np.float32) - zero_point) * scale if scale else y)
    return results
