"""A target for TF1's loops and branches, whose structure is only in how their nodes are wired."""

import contextlib

from google.protobuf.message import DecodeError

import headrace as tf
from headrace._src.formats import message_files
from tests.fuzz import extremes, models, mutation
from tests.fuzz.extremes import BOOL, INT, constant, fed, node
from tests.fuzz.judging import Target

v1 = tf.compat.v1
ROUTERS = ["Identity", "Enter", "Exit", "NextIteration", "LoopCond", "Neg"], ["Switch", "Merge"]
"""Those of one input, and those of two."""


def branch(name, x, predicate):
    return [
        node(f"{name}/switch", "Switch", x, predicate, T=INT),
        node(f"{name}/neg", "Neg", f"{name}/switch:1", T=INT),
        node(name, "Merge", f"{name}/switch", f"{name}/neg", T=INT, N=2),
    ]


def loop(name, x, body):
    """`body` gives nodes from a name, a value and a predicate. The last has that name."""
    return [
        node(f"{name}/enter", "Enter", x, T=INT, frame_name=name),
        node(f"{name}/limit", "Enter", x, T=INT, frame_name=name, is_constant=True),
        node(f"{name}/merge", "Merge", f"{name}/enter", f"{name}/next", T=INT, N=2),
        node(f"{name}/less", "Less", f"{name}/merge", f"{name}/limit", T=INT),
        node(f"{name}/cond", "LoopCond", f"{name}/less"),
        node(f"{name}/switch", "Switch", f"{name}/merge", f"{name}/cond", T=INT),
        node(f"{name}/value", "Identity", f"{name}/switch:1", T=INT),
        *body(f"{name}/body", f"{name}/value", f"{name}/less"),
        node(f"{name}/next", "NextIteration", f"{name}/body", T=INT),
        node(name, "Exit", f"{name}/switch", T=INT),
    ]


def pushing(name, x, predicate):
    return [
        node("in", "Enter", "stack", T=20, frame_name="a", is_constant=True),
        node(name, "StackPushV2", "in", x, T=INT),
    ]


def popping(name, x, predicate):
    kind = v1.AttrValue(type=INT)
    return [
        node("out", "Enter", "stack", T=20, frame_name="b", is_constant=True),
        v1.NodeDef(name=name, op="StackPopV2", input=["out", f"^{x}"], attr={"elem_type": kind}),
    ]


def seeds(folder):
    stack = v1.NodeDef(name="stack", op="StackV2", input=["x"], attr={"elem_type": {"type": INT}})
    for nodes in (
        [*branch("a", "x", "p"), *branch("b", "a/switch:1", "p")],
        loop("a", "x", branch),
        loop("a", "x", lambda name, x, _: loop(name, x, branch)),
        [stack, *loop("a", "x", pushing), *loop("b", "a", popping)],
    ):
        yield extremes.graph(constant("x", [], 1), fed("p", BOOL), *nodes)


def rewire(rng, nodes):
    one, other, choice = rng.choice(nodes), rng.choice(nodes), rng.random()
    if choice < 0.55:
        one.input[rng.choice(range(len(one.input)))] = other.name + rng.choice(["", "", "", ":1"])
    elif choice < 0.7:
        one.input.append(f"^{other.name}")
    elif choice < 0.8:
        one.attr["is_constant"].b ^= True
        one.attr["frame_name"].s = rng.choice([b"a", b"b", b"a/body"])
    else:
        one = rng.choice([one, nodes.add(name=f"n{len(nodes)}", input=[one.name, other.name])])
        del one.input[rng.choice([1, 2]) :]
        one.op = rng.choice(ROUTERS[len(one.input) > 1])
        one.MergeFrom(node("", "", T=INT, N=2, frame_name="a"))
        if not nodes[-1].op:
            del nodes[-1]


def mutate(rng, data):
    with contextlib.suppress(DecodeError, IndexError):
        if rng.random() < 0.9:
            graph_def = v1.GraphDef.FromString(data)
            for _ in range(rng.choice([1, 1, 2, 3])):
                rewire(rng, graph_def.node)
            return graph_def.SerializeToString()
    return mutation.message(v1.GraphDef)(rng, data)


def import_all(data, folder):
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(message_files.parse(data, v1.GraphDef, "graph"), name="")
        for name in list(graph._unbuilt):
            graph.get_operation_by_name(name)


TARGETS = {"graph_wiring": Target(seeds, import_all, models.BAD_MODEL, mutate)}
