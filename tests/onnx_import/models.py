"""Small ONNX models written as text, and their comparison with ONNX Runtime."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import numpy_helper

import headrace as tf

SIZES = [{"N": 2, "H": 7, "W": 6}, {"N": 3, "H": 10, "W": 9}]


def model_of(inputs, nodes, outputs="y", opset=18, functions="", **weights):
    """A weight is an array, or the shape of a random one."""
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>'
        f"main ({inputs}) => ({outputs}) {{ {nodes} }} {functions}"
    )
    random = np.random.default_rng(0)
    for name, value in weights.items():
        if isinstance(value, tuple):
            value = random.normal(size=value).astype(np.float32) / 2
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def feeds_for(model, sizes):
    random, feeds = np.random.default_rng(1), {}
    for x in model.graph.input:
        kind = x.type.tensor_type
        shape = [sizes[dim.dim_param] if dim.dim_param else dim.dim_value for dim in kind.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
        drawn = random.normal(size=shape) if dtype.kind == "f" else random.integers(1, 5, shape)
        feeds[x.name] = np.asarray(drawn, dtype)
    return feeds


def runtime_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [x.name for x in model.graph.output]
    return lambda feeds: dict(zip(names, session.run(None, feeds), strict=True))


def check(model, function=None):
    """One load must serve for inputs of each size."""
    function, expected = function or tf.onnx.load(model), runtime_of(model)
    for sizes in SIZES:
        feeds = feeds_for(model, sizes)
        results, wanted = function(**feeds), expected(feeds)
        assert results.keys() == wanted.keys()
        for name, want in wanted.items():
            np.testing.assert_allclose(results[name].numpy(), want, 1e-4, 2e-5, strict=True)
