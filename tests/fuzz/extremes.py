"""Small files that ask for much: what mutation is unlikely to come upon."""

import gzip
import struct

import numpy as np
import onnx

import headrace as tf
from headrace._src.formats import attr_values
from headrace._src.formats.framework import TensorProto
from headrace._src.formats.tensors import shape_proto
from tests.onnx_import.models import model_of

v1 = tf.compat.v1
FLOAT, INT, BOOL = (x.as_datatype_enum for x in (tf.float32, tf.int32, tf.bool))


def node(name, op, *inputs, **attrs):
    def encoded(key, value):
        if key in ("T", "dtype"):
            return {"type": value}
        if key in ("Tin", "Tout"):
            return {"list": {"type": value}}
        kind = {"value": "tensor", "shape": "shape", "f": "func"}.get(key)
        return attr_values.encode(kind or attr_values.kind_of(value), value)

    return v1.NodeDef(
        name=name, op=op, input=inputs, attr={k: encoded(k, x) for k, x in attrs.items()}
    )


def fed(name, dtype=FLOAT, shape=None):
    return node(name, "Placeholder", dtype=dtype, shape=shape)


def constant(name, shape, *values):
    value = TensorProto(dtype=INT, tensor_shape=shape_proto(shape), int_val=values)
    return node(name, "Const", dtype=INT, value=value)


def graph(*nodes, functions=()):
    versions = {"producer": 1000}
    return v1.GraphDef(
        node=nodes, library={"function": functions}, versions=versions
    ).SerializeToString()


def function(name, *nodes):
    return {"signature": {"name": name}, "node_def": nodes}


def call(name, callee):
    return node(name, "PartitionedCall", f=callee, Tin=[], Tout=[])


def calls(depth, width, *innermost):
    """Each function calls the next `width` times."""
    outer = [
        function(f"f{n}", *(call(f"c{k}", f"f{n + 1}") for k in range(width))) for n in range(depth)
    ]
    return graph(call("c", "f0"), functions=[*outer, function(f"f{depth}", *innermost)])


def splits(count, outputs):
    nodes = (node(f"s{n}", "Unpack", "x", T=FLOAT, num=outputs) for n in range(count))
    return graph(fed("x"), *nodes)


def padded_constants(count, elements):
    return graph(*(constant(f"c{n}", [elements], 1, 2) for n in range(count)))


def switches(count):
    """Each is behind all those before it."""
    nodes = (node(f"x{n + 1}", "Switch", f"x{n}", f"p{n}", T=FLOAT) for n in range(count))
    return graph(fed("x0"), *(fed(f"p{n}", BOOL) for n in range(count)), *nodes)


def long_pivot(count):
    """Many switches of a predicate that is at the end of as many identities."""
    chain = (node(f"p{n + 1}", "Identity", f"p{n}", T=BOOL) for n in range(count))
    users = (node(f"s{n}", "Switch", f"p{count}", f"p{count}", T=BOOL) for n in range(count))
    return graph(fed("p0", BOOL), *chain, *users)


def waits(count):
    """In a function, each NoOp waits for the one before it and for one more value."""
    pairs = ((fed(f"x{n}"), node(f"n{n + 1}", "NoOp", f"^n{n}", f"^x{n}")) for n in range(count))
    return calls(0, 0, node("n0", "NoOp"), *(x for pair in pairs for x in pair))


def summed_constant(elements):
    total = node("sum", "Sum", "c", "axis", T=INT)
    return graph(constant("c", [elements], 1), constant("axis", [], 0), total)


def reshaped(rank):
    return graph(fed("x"), fed("s", INT, [rank]), node("y", "Reshape", "x", "s", T=FLOAT))


def onnx_calls(depth, width, wrap="{}"):
    """Each function calls the next `width` times, with that inside `wrap`."""

    def defined(n):
        steps = [f"x{k + 1} = local.f{n + 1} (x{k})" for k in range(width * (n < depth))]
        body = wrap.format(" ".join([*steps, f"y = Neg (x{len(steps)})"]))
        return (
            f'<domain: "local", opset_import: ["": 18, "local": 1]> f{n} (x0) => (y) {{ {body} }}'
        )

    functions = " ".join(map(defined, range(depth + 1)))
    return model_of("float x", "y = local.f0 (x)", functions=functions).SerializeToString()


def onnx_branches(depth):
    """What `onnx_calls` can wrap a body in."""
    text = "{}"
    for _ in range(depth):
        other = "else_branch = b () => (y) {{ y = Neg (x0) }}"
        text = f"c = IsNaN (x0) y = If (c) <then_branch = a () => (y) {{{{ {text} }}}}, {other}>"
    return text


def onnx_sparse(count, elements):
    model = model_of("float x", "y = Add (x, w0)")
    for n in range(count):
        values = onnx.numpy_helper.from_array(np.float32([1]), f"w{n}")
        indices = onnx.numpy_helper.from_array(np.int64([0]))
        model.graph.sparse_initializer.add(values=values, indices=indices, dims=[elements])
    return model.SerializeToString()


def idx(count, megabytes):
    """The labels that it declares, and then many more."""
    return (
        gzip.compress(struct.pack(">2I", 0x801, count)) + gzip.compress(bytes(1 << 20)) * megabytes
    )
