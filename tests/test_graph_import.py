"""`import_graph_def` on graphs that are old, odd, partly unknown or malformed."""

import random

import numpy as np
import pytest
from google.protobuf import text_format

import headrace.compat.v1 as tf
from headrace._src.saving.importing import library
from tests.native import runners
from tests.test_model_files import FILES

FLOAT = {"T": tf.float32}


def attr(value):
    if isinstance(value, tf.DType):
        return tf.AttrValue(type=value.as_datatype_enum)
    if isinstance(value, list):
        return tf.AttrValue(list={"type": [x.as_datatype_enum for x in value]})
    if isinstance(value, dict):
        return tf.AttrValue(**value)
    return tf.AttrValue(**{{bytes: "s", bool: "b", int: "i"}[type(value)]: value})


def node(name, op, *inputs, **attrs):
    return tf.NodeDef(name=name, op=op, input=inputs, attr={k: attr(x) for k, x in attrs.items()})


def const(name, value):
    proto = tf.make_tensor_proto(value)
    return node(name, "Const", value={"tensor": proto}, dtype=tf.as_dtype(proto.dtype))


def placeholder(name, dtype=tf.float32):
    return node(name, "Placeholder", dtype=dtype)


def imported(*nodes, functions=(), producer=1000, **options):
    graph_def = tf.GraphDef(
        node=nodes, library={"function": functions}, versions={"producer": producer}
    )
    tf.import_graph_def(graph_def, name="", **options)
    return tf.Session()


def function(name, nodes, result):
    signature = {
        "name": name,
        "input_arg": [{"name": "x", "type": 1}],
        "output_arg": [{"name": "y", "type": 1}],
    }
    return {"signature": signature, "node_def": nodes, "ret": {"y": result}}


def call(name, callee, argument):
    return node(
        name,
        "PartitionedCall",
        argument,
        f={"func": {"name": callee}},
        Tin=[tf.float32],
        Tout=[tf.float32],
    )


def test_names_input_map_and_return_elements():
    with tf.Graph().as_default() as source:
        tf.square(tf.placeholder(tf.float32, [None], "x") + 1, "y")
    graph_def = source.as_graph_def()
    y, op = tf.import_graph_def(graph_def, {"x": tf.constant([2.0])}, ["y:0", "y"])
    (again,) = tf.import_graph_def(graph_def, {"x:0": y}, ["y:0"])
    tf.import_graph_def(graph_def, name="")
    (clashing,) = tf.import_graph_def(graph_def, return_elements=["y"], name="")
    assert (y.name, op.type, again.name, clashing.name) == (
        "import/y:0",
        "Square",
        "import_1/y:0",
        "y_1",
    )
    assert tf.Session().run(again) == [100]
    for options, message in [
        ({"input_map": {"z:0": y}}, "there is no node 'z'"),
        ({"input_map": {"x:0": tf.constant(1)}}, "which is float32, to int32"),
        ({"return_elements": ["z"]}, "'z' is not there"),
    ]:
        with pytest.raises(ValueError, match=message):
            tf.import_graph_def(graph_def, **options)


@pytest.mark.parametrize(("producer", "rank"), [(21, None), (22, 0)])
def test_an_old_placeholders_empty_shape_is_unknown(producer, rank):
    session = imported(
        node("x", "Placeholder", dtype=tf.float32, shape={"shape": {}}), producer=producer
    )
    assert session.graph.get_tensor_by_name("x:0").shape.rank == rank


def test_an_op_describes_its_node():
    op = tf.matmul(tf.ones([1, 1], name="a"), tf.ones([1, 1], name="b"), name="c").op
    assert (op.node_def.op, op.node_def.input, op.node_def.attr["T"].type) == (
        "MatMul",
        ["a", "b"],
        1,
    )
    assert tf.concat([[1], [2]], 0).op.get_attr("N") == 2


def test_unknown_ops_import_and_a_run_that_needs_them_names_them_all_before_it_starts():
    session = imported(
        placeholder("x"),
        node("v", "VariableV2", dtype=tf.float32, shape={"shape": {}}),
        node("set", "Assign", "v", "x", **FLOAT),
        node("ready", "IsVariableInitialized", "v", dtype=tf.float32),
        node("a", "Mystery", "set", knob=3),
        node("b", "Riddle", "x"),
        node("python", "PyFunc", "x", token=b"pyfunc_0", Tin=[tf.float32], Tout=[tf.float32]),
        node("sum", "AddN", "a:1", "b", "python", N=3, **FLOAT),
    )
    with pytest.raises(tf.errors.UnimplementedError) as caught:
        session.run("sum:0", {"x:0": 1})
    for part in ("Mystery ('a')", "Riddle ('b')", "PyFunc ('python'): it calls Python"):
        assert part in str(caught.value)
    assert not session.run("ready:0")
    assert session.run("sum:0", {"a:1": 1, "b:0": 2, "python:0": 3}) == 6
    assert session.graph_def.node[4] == node("a", "Mystery", "set", knob=3)


def test_a_dtype_that_we_lack_stops_only_what_needs_it():
    narrow = node("q", "Const", dtype={"type": 29}, value={"tensor": {"dtype": 29}})
    session = imported(narrow, const("c", 1))
    assert session.run("c:0") == 1
    with pytest.raises(tf.errors.UnimplementedError, match="int4 is not supported"):
        session.run("q:0")


def test_each_merge_runs_only_its_own_side_effects_and_a_branchs_tensors_can_be_fetched():
    session = imported(
        placeholder("p", tf.bool),
        const("x", 2.0),
        node("v", "VariableV2", dtype=tf.float32, shape={"shape": {}}),
        node("start", "Assign", "v", "x", **FLOAT),
        node("x_in", "Switch", "x", "p", **FLOAT),
        node("v_in", "RefSwitch", "v", "p", **FLOAT),
        node("add", "AssignAdd", "v_in:1", "x_in:1", **FLOAT),
        node("neg", "Neg", "x_in:1", **FLOAT),
        node("writes", "Merge", "x_in", "add", N=2, **FLOAT),
        node("pure", "Merge", "x_in", "neg", N=2, **FLOAT),
    )
    session.run("start")
    assert session.run(["pure:0", "pure:1", "neg:0", "v:0"], {"p:0": True}) == [-2, 1, -2, 2]
    assert session.run(["writes:0", "writes:1", "v:0"], {"p:0": False}) == [2, 0, 2]
    assert session.run(["writes:0", "v:0"], {"p:0": True}) == [4, 4]
    with pytest.raises(tf.errors.InvalidArgumentError, match="branch that was not taken"):
        session.run("neg:0", {"p:0": False})


def test_a_merge_of_unrelated_branches_is_refused():
    switches = [node(f"by_{p}", "Switch", "x", p, **FLOAT) for p in "pq"]
    merge = node("merge", "Merge", "by_p", "by_q:1", N=2, **FLOAT)
    session = imported(const("x", 1.0), const("p", True), const("q", True), *switches, merge)
    with pytest.raises(tf.errors.UnimplementedError, match="not the sides of a branch"):
        session.run("merge:0")


def test_old_functions_are_called_by_name_with_attributes_and_symbolic_gradients():
    square = text_format.Parse(
        """signature {
          name: "Squared" attr { name: "T" type: "type" }
          input_arg { name: "x" type_attr: "T" } output_arg { name: "y" type_attr: "T" } }
        node_def {
          name: "m" op: "Mul" input: ["x", "x"] attr { key: "T" value { placeholder: "T" } } }
        ret { key: "y" value: "m:z:0" }""",
        tf.GraphDef().library.function.add(),
    )
    named = {"func": {"name": "Squared", "attr": {"T": attr(tf.float32)}}}
    gradient = node(
        "g", "SymbolicGradient", "x", "x", f=named, Tin=[tf.float32] * 2, Tout=[tf.float32]
    )
    session = imported(
        const("x", 3.0), node("y", "Squared", "x", **FLOAT), gradient, functions=[square]
    )
    assert session.run(["y:0", "g:0"]) == [9, 18]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("a", "Neg", "b", **FLOAT)], "there is no node 'b'"),
        ([const("a", 1.0), node("b", "Neg", "a:1", **FLOAT)], "there is no tensor 'a:1'"),
        ([const("a", 1.0), const("a", 1.0)], "another node has its name"),
        ([const("a", 1.0), node("b", "Neg", "a", "a", **FLOAT)], "it takes 1 inputs, but has 2"),
        ([const("a", 1.0), node("b", "Neg", "a")], "it lacks the attribute 'T'"),
        ([node("a", "Neg", "b", **FLOAT), node("b", "Neg", "a", **FLOAT)], "a cycle"),
        (
            [
                const("a", 1.0),
                node("b", "Unpack", "a", num=1 << 40, **FLOAT),
                node("c", "Neg", "b", **FLOAT),
            ],
            "not in",
        ),
        ([const("a\n", 1.0)], "not a valid name"),
        ([const("a", 1.0), call("b", "absent", "a")], "a function 'absent' that its library lacks"),
    ],
)
def test_a_malformed_graph(nodes, message):
    with pytest.raises(ValueError, match=message):
        imported(*nodes)


def test_a_constant_is_not_given_memory_that_its_file_does_not_hold():
    def huge(name, **content):
        tensor = {"dtype": 1, "tensor_shape": {"dim": [{"size": 1 << 36}]}, **content}
        return node(name, "Const", dtype=tf.float32, value={"tensor": tensor})

    session = imported(
        huge("filled", float_val=[1]),
        huge("listed", float_val=[1, 2]),
        huge("packed", tensor_content=b"1234"),
    )
    assert session.graph.get_tensor_by_name("filled:0").shape == [1 << 36]
    for name, message in [
        ("listed:0", "lists only 2 elements"),
        ("packed:0", "cannot have 4 bytes"),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            session.run(name)


def test_recursion_and_calls_that_multiply_are_refused(monkeypatch):
    endless = function("f", [call("c", "f", "x")], "c:output:0")
    with pytest.raises(ValueError, match="nested more than 48 deep"):
        imported(const("a", 1.0), call("b", "f", "a"), functions=[endless])
    doubling = [
        function(
            f"f{n}",
            [call("c", f"f{n + 1}", "x"), call("d", f"f{n + 1}", "c:output:0")],
            "d:output:0",
        )
        for n in range(40)
    ]
    monkeypatch.setattr(library, "FREE_EXPANSION", 0)
    with pytest.raises(ValueError, match="expand to more than"):
        imported(
            const("a", 1.0), call("b", "f0", "a"), functions=[*doubling, function("f40", [], "x")]
        )


def test_a_models_ops_write_only_where_the_caller_says(tmp_path):
    session = imported(
        placeholder("path", tf.string),
        const("fixed", str(tmp_path / "chosen by the model")),
        const("up", "_temp/../../escaped"),
        node("joined", "Add", "path", "up", T=tf.string),
        *(node(f"to_{x}", "WriteFile", x, "up") for x in ("path", "fixed", "joined")),
    )
    feeds = {"path:0": str(tmp_path / "inner" / "given")}
    for target in ("to_fixed", "to_joined"):
        with pytest.raises(tf.errors.PermissionDeniedError, match="may not write"):
            session.run(target, feeds)
    session.run("to_path", feeds)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["given", "inner"]


@pytest.mark.parametrize("seed", range(12))
def test_a_graph_with_random_edits_runs_or_says_why_not(seed):
    rng = random.Random(seed)
    path = FILES / rng.choice(["references", "resources"]) / "model.meta"
    graph_def = tf.MetaGraphDef.FromString(path.read_bytes()).graph_def
    nodes = rng.choice([graph_def.node] * 3 + [x.node_def for x in graph_def.library.function])
    edited, other = (rng.choice([x for x in nodes if x.input] or nodes) for _ in range(2))
    if seed % 3 == 0:
        edited.op = other.op
    elif seed % 3 == 1:
        edited.input[:1] = other.input[:1]
    else:
        edited.ClearField("attr")
    try:
        tf.import_graph_def(graph_def, name="")
        session = tf.Session(config=tf.ConfigProto(operation_timeout_in_ms=5000))
        session.run("init")
        loss, _ = session.run(["loss:0", "Momentum"], {"ids:0": [[0, 1]], "target:0": [1]})
    except (ValueError, tf.errors.OpError) as error:
        assert 0 < len(str(error)) < 2000
    else:
        assert np.asarray(loss).dtype == np.float32


@pytest.mark.usefixtures("eager")
def test_raw_ops():
    assert tf.raw_ops.Sum(input=[[1, 2]], axis=1).numpy() == [3]
    assert tf.raw_ops.TopKV2(input=[1.0, 2.0], k=1).indices.numpy() == [1]
    with pytest.raises(AttributeError, match=r"does not have .*raw_ops\.PyFunc"):
        _ = tf.raw_ops.PyFunc


@pytest.mark.parametrize(
    ("key", "begin", "end", "masks"),
    [
        (
            lambda t: np.s_[:, t],
            lambda t: [0, t],
            lambda t: [0, t + 1],
            {"begin_mask": 1, "end_mask": 1, "shrink_axis_mask": 2},
        ),
        (
            lambda t: np.s_[..., None, t - 3],
            lambda t: [0, 0, t - 3],
            lambda t: [0, 0, t - 2],
            {"ellipsis_mask": 1, "new_axis_mask": 2, "shrink_axis_mask": 4},
        ),
        (lambda t: np.s_[1:2, t : t + 2], lambda t: [1, t], lambda t: [2, t + 2], {}),
    ],
)
def test_a_slice_that_moves_is_compiled_once(key, begin, end, masks, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    x, t = np.arange(30.0).reshape(2, 5, 3), tf.placeholder(tf.int32, [])
    bounds = {"begin": tf.stack(begin(t)), "end": tf.stack(end(t)), "strides": [1] * len(end(0))}
    part = tf.raw_ops.StridedSlice(input=x, **bounds, **masks)
    grad = tf.raw_ops.StridedSliceGrad(shape=x.shape, dy=part, **bounds, **masks)
    session = tf.Session()
    for at in range(3):
        whole = np.zeros_like(x)
        whole[key(at)] = x[key(at)]
        np.testing.assert_equal(session.run([part, grad], {t: at}), [x[key(at)], whole])
    assert {len(runner.variants) for runner in runners(session)} == {1}
