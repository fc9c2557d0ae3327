"""Targets for models of one op, which are quick to import and reach every op's own reader."""

import contextlib
import itertools
import random

import numpy as np
import onnx
from google.protobuf.message import DecodeError

import headrace as tf
from headrace._src.formats import attr_values, op_signatures
from headrace._src.saving import reading, translation
from tests.fuzz import extremes, models, mutation
from tests.fuzz.judging import Target
from tests.onnx_import import node_cases

DTYPES = [1, 1, 1, 1, 3, 3, 3, 9, 9, 7, 10, 2, 4, 8, 19, 12, 20, 21]
"""By number, with the usual ones more often."""
WORDS = ["", "a", "SAME", "VALID", "EXPLICIT", "NHWC", "NCHW", "ab,bc->ac", "%s", "(", b"\xff"]
HANDLE_MAKERS = {
    tf.resource.as_datatype_enum: "VarHandleOp HashTableV2 FIFOQueueV2 TensorArrayV3 IteratorV2",
    tf.variant.as_datatype_enum: "EmptyTensorList TensorListReserve RangeDataset OptionalNone",
}
_LARGEST_SEED = 3000


def number(rng):
    return rng.choice(mutation.INTEGERS) if rng.random() < 0.2 else rng.choice([-1, 0, 1, 1, 2, 3])


def shape(rng):
    return [number(rng) for _ in range(rng.choice([0, 1, 1, 2, 2, 3, 4, 4, 5]))]


def array(rng, dtype):
    dims = rng.choice([[], [], [], [0], [1], [1], [2], [2], [3], [4], [2, 2], [1, 2], [4, 2]])
    if dtype is tf.string:
        return np.full(dims, tf.compat.as_bytes(rng.choice(WORDS)), object)
    numbers = [number(rng) for _ in range(np.prod(dims, dtype=int))]
    return np.reshape(numbers, dims).astype(dtype.as_numpy_dtype)


def attribute(rng, kind):
    if kind.startswith("list("):
        return [attribute(rng, kind[5:-1]) for _ in range(rng.choice([0, 1, 1, 2, 4, 4, 5]))]
    if makers := {"int": number, "shape": shape, "tensor": lambda x: array(x, tf.int32)}.get(kind):
        made = makers(rng)
        return [None if x < 0 else x for x in made] if kind == "shape" else made
    choices = {"type": DTYPES, "float": mutation.FLOATS, "bool": [False, True], "func": ["f"]}
    return rng.choice(choices.get(kind, WORDS))


def add_node(rng, nodes, op_type):
    """It has the inputs and the attributes that its signature asks for, with any values."""
    signature = op_signatures.find(op_type)
    counts = {port.count_attr for port in (*signature.inputs, *signature.outputs)}
    attrs = {
        name: attr_values.encode(kind, rng.randrange(4) if name in counts else attribute(rng, kind))
        for name, kind in signature.kinds.items()
        if name not in signature.defaults or rng.random() < 0.2
    }
    dtypes = [x for port in signature.inputs for x in signature.types(port, attrs)]
    inputs = [add_input(rng, nodes, dtype) for dtype in dtypes]
    nodes.append({"name": f"n{len(nodes)}", "op": op_type, "input": inputs, "attr": attrs})
    return nodes[-1]["name"]


def add_input(rng, nodes, dtype):
    dtype = rng.choice(DTYPES) if rng.random() < 0.02 else dtype
    if dtype in HANDLE_MAKERS and rng.random() < 0.8:
        return add_node(rng, nodes, rng.choice(HANDLE_MAKERS[dtype].split()))
    name = f"n{len(nodes)}"
    if dtype in (1, 2, 3, 7, 9, 10) and rng.random() < (0.3 if dtype == 1 else 0.8):
        nodes.append(
            extremes.node(name, "Const", dtype=dtype, value=array(rng, tf.as_dtype(dtype)))
        )
    else:
        nodes.append(extremes.fed(name, dtype, rng.choice([None, *[attribute(rng, "shape")] * 5])))
    return name


def graph_of(rng, op_type):
    add_node(rng, nodes := [], op_type)
    return extremes.graph(*nodes, functions=[extremes.function("f")])


def tensorflow_ops(folder):
    translation.load_all()
    rng = random.Random(0)
    return (graph_of(rng, x) for x in op_signatures.op_types() if reading.is_known(x))


def mutate_tensorflow_op(rng, data):
    with contextlib.suppress(DecodeError, IndexError):
        op_type = tf.compat.v1.GraphDef.FromString(data).node[-1].op
        if op_signatures.find(op_type) and rng.random() < 0.7:
            return graph_of(rng, op_type)
    return models.mutate_op_graph(rng, data)


def onnx_ops(folder):
    """ONNX's own cases take some seconds to make, so a few others go first."""
    yield from itertools.islice(models.onnx_models(folder), 3)
    for name, case in node_cases.cases().items():
        ((inputs, _),) = case.data_sets
        model = node_cases.with_constant_integers(case.model, inputs)
        if "expanded" not in name and model.ByteSize() < _LARGEST_SEED:
            yield model.SerializeToString()


def change_onnx_op(rng, model):
    graph, choice = model.graph, rng.random()
    if choice < 0.25:
        dims = rng.choice(graph.input).type.tensor_type.shape.dim
        sizes = [rng.choice([x.dim_value] * 2 + [number(rng)]) for x in dims]
        del dims[:]
        for size in rng.choice([sizes, sizes, shape(rng)]):
            dims.add(dim_value=size)
    elif choice < 0.45:
        tensor = rng.choice(graph.initializer or [graph.initializer.add()])
        name = tensor.name or rng.choice(graph.input).name
        tensor.CopyFrom(onnx.numpy_helper.from_array(array(rng, tf.int64), name))
    elif choice < 0.55:
        rng.choice(graph.input).type.tensor_type.elem_type = rng.randrange(25)
    elif choice < 0.65:
        model.opset_import[0].version = rng.randrange(1, 26)
    else:
        node = rng.choice(graph.node)
        rules = onnx.defs.get_schema(node.op_type).attributes
        name = rng.choice(sorted(rules))
        values = {"i": number(rng), "ints": shape(rng), "f": rng.choice(mutation.FLOATS)}
        node.attribute.add(name=name, type=int(rules[name].type), **values)


def mutate_onnx_op(rng, data):
    with contextlib.suppress(DecodeError, IndexError, TypeError, ValueError, onnx.defs.SchemaError):
        if rng.random() < 0.7:
            change_onnx_op(rng, model := onnx.ModelProto.FromString(data))
            return model.SerializeToString()
    return mutation.message(onnx.ModelProto)(rng, data)


TARGETS = {
    "graph_nodes": Target(
        tensorflow_ops, models.import_graph, models.BAD_MODEL, mutate_tensorflow_op
    ),
    "onnx_ops": models.TARGETS["onnx"]._replace(seeds=onnx_ops, mutate=mutate_onnx_op),
}
