"""The baselines of serving.py: TensorFlow and ONNX Runtime, each behind FastAPI and uvicorn.

Both use uvloop, httptools and orjson, and skip FastAPI's validation. Each model has two routes, of
which serving.py takes the quicker: one computes on the event loop, and one in FastAPI's threads.
This file also writes the models, since it runs where TensorFlow and ONNX are installed.
"""

import argparse
import importlib
from pathlib import Path

import numpy as np
import specs

SHAPES = {"half_plus_two": [None], "mlp": [None, 784], "cnn": [None, 28, 28, 1]}


def steps(name):
    """A model, as each step's kind and its constant."""
    if name == "half_plus_two":
        return [("Mul", np.float32(0.5)), ("Add", np.float32(2))]
    weights, listed = getattr(specs, name)()[0], []
    for kernel, bias in zip(weights[::2], weights[1::2], strict=True):
        if kernel.ndim == 4:
            listed += [("Conv", kernel), ("Add", bias), ("Relu", None), ("MaxPool", None)]
        else:
            listed += [("Flatten", None), ("MatMul", kernel), ("Add", bias), ("Relu", None)]
    return [*listed[:-1], ("Softmax", None)]


def write_saved_model(name, path):
    tf = importlib.import_module("tensorflow")
    ops = {
        "Mul": tf.multiply,
        "Add": tf.add,
        "MatMul": tf.matmul,
        "Conv": lambda x, kernel: tf.nn.conv2d(x, kernel, 1, "SAME"),
        "MaxPool": lambda x, _: tf.nn.max_pool2d(x, 2, 2, "VALID"),
        "Flatten": lambda x, _: tf.reshape(x, [-1, np.prod(x.shape[1:])]),
        "Relu": lambda x, _: tf.nn.relu(x),
        "Softmax": lambda x, _: tf.nn.softmax(x),
    }
    module = tf.Module()
    module.steps = [(kind, None if x is None else tf.Variable(x)) for kind, x in steps(name)]

    @tf.function(input_signature=[tf.TensorSpec(SHAPES[name], name="x")])
    def serve(x):
        for kind, constant in module.steps:
            x = (
                tf.nn.bias_add(x, constant)
                if kind == "Add" and constant.shape.rank
                else ops[kind](x, constant)
            )
        return {"y": x}

    tf.saved_model.save(module, str(path), serve)


def write_onnx(name, path):
    """Images are turned channels first once, and each bias is part of its convolution."""
    onnx = importlib.import_module("onnx")
    nodes, constants, is_image = [], [], len(SHAPES[name]) == 4

    def constant(value):
        constants.append(onnx.numpy_helper.from_array(np.array(value), f"c{len(constants)}"))
        return constants[-1].name

    def add(kind, *values, **attributes):
        inputs = [nodes[-1].output[0] if nodes else "x", *map(constant, values)]
        nodes.append(onnx.helper.make_node(kind, inputs, [f"v{len(nodes)}"], **attributes))

    if is_image:
        add("Transpose", perm=[0, 3, 1, 2])
    for kind, value in steps(name):
        if kind == "Conv":
            add(kind, value.transpose(3, 2, 0, 1), pads=[len(value) // 2] * 4)
        elif kind == "Add" and is_image:
            nodes[-1].input.append(constant(value))
        elif kind == "MaxPool":
            add(kind, kernel_shape=[2, 2], strides=[2, 2])
        elif kind == "Flatten" and is_image:
            add("Transpose", perm=[0, 2, 3, 1])
            add(kind)
            is_image = False
        elif kind != "Flatten":
            add(kind, *([] if value is None else [value]))
    info, kind = onnx.helper.make_tensor_value_info, onnx.TensorProto.FLOAT
    ends = [info("x", kind, SHAPES[name])], [info(nodes[-1].output[0], kind, None)]
    graph = onnx.helper.make_graph(nodes, name, *ends, constants)
    opset = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opset, ir_version=9), path)


def tensorflow_functions(folder):
    """A Session's callable has less overhead than a signature of tf.saved_model.load has."""
    tf = importlib.import_module("tensorflow").compat.v1
    session = tf.Session(graph=tf.Graph())
    with session.graph.as_default():
        meta = tf.saved_model.load(session, ["serve"], str(folder / "1"))
    signature = meta.signature_def["serving_default"]
    options = importlib.import_module("tensorflow.core.protobuf.config_pb2").CallableOptions(
        feed=[signature.inputs["x"].name], fetch=[signature.outputs["y"].name]
    )
    call = session._make_callable_from_options(options)
    return [lambda x: call(x)[0]] * 2


def onnxruntime_functions(folder):
    """On the event loop, a run has every core. In a thread it has one."""
    onnxruntime = importlib.import_module("onnxruntime")

    def function(threads):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(str(folder / "model.onnx"), options)
        return lambda x: session.run(None, {"x": x})[0]

    return function(0), function(1)


def serve(engine, port, folders):
    fastapi, orjson, uvicorn = map(importlib.import_module, ("fastapi", "orjson", "uvicorn"))
    in_thread = importlib.import_module("fastapi.concurrency").run_in_threadpool
    load = tensorflow_functions if engine == "tensorflow" else onnxruntime_functions
    app = fastapi.FastAPI(openapi_url=None)

    def answer(function, body):
        y = function(np.array(orjson.loads(body)["instances"], np.float32))
        text = orjson.dumps({"predictions": y}, option=orjson.OPT_SERIALIZE_NUMPY)
        return fastapi.Response(text, media_type="application/json")

    def add_routes(name, on_loop, threaded):
        @app.post(f"/v1/models/{name}:predict")
        async def predict(request: fastapi.Request):
            return answer(on_loop, await request.body())

        @app.post(f"/threads/v1/models/{name}:predict")
        async def predict_in_thread(request: fastapi.Request):
            return await in_thread(answer, threaded, await request.body())

    for folder in folders:
        add_routes(folder.name, *load(folder))
    quiet = {"access_log": False, "log_level": "error", "proxy_headers": False}
    uvicorn.run(app, port=port, loop="uvloop", http="httptools", timeout_keep_alive=600, **quiet)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=("write", "tensorflow", "onnxruntime"))
    parser.add_argument("folders", nargs="+", type=Path, help="each named for its model")
    parser.add_argument("--port", type=int)
    options = parser.parse_args()
    if options.task != "write":
        return serve(options.task, options.port, options.folders)
    for folder in options.folders:
        if not (folder / "1").exists():
            write_saved_model(folder.name, folder / "1")
        write_onnx(folder.name, folder / "model.onnx")


if __name__ == "__main__":
    main()
