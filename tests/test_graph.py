"""Names, scopes, collections and devices."""

import threading

import numpy as np
import pytest

import headrace.compat.v1 as tf


def names():
    return [op.name for op in tf.get_default_graph().get_operations()]


def test_each_api_reaches_the_other():
    v2 = tf.compat.v2
    assert v2.compat.v1.Session is tf.compat.v1.Session is tf.Session
    assert v2.compat.v2.constant is v2.constant is not tf.constant


def test_text_and_bytes():
    assert tf.compat.as_bytes("é") == tf.compat.as_bytes(bytearray(b"\xc3\xa9")) == b"\xc3\xa9"
    assert tf.compat.as_str(b"\xc3\xa9") == tf.compat.as_text("é") == "é"
    assert [tf.compat.as_str_any(x) for x in (b"a", 1)] == ["a", "1"]
    with pytest.raises(TypeError):
        tf.compat.as_bytes(1)


def test_taken_names_get_suffixes_whatever_their_case():
    for name in ("a", "a_1", "a", "A", "a_1", None, None):
        tf.no_op(name)
    assert names() == ["a", "a_1", "a_2", "A_3", "a_1_1", "NoOp", "NoOp_1"]


def test_name_scopes():
    with tf.name_scope("outer") as outer:
        with tf.name_scope(None, "inner", []) as inner:
            tf.no_op("x")
            assert tf.compat.v2.get_current_name_scope() == "outer/inner"
        with tf.name_scope(None) as top:
            tf.no_op("x")
    with tf.compat.v2.name_scope("outer") as second:
        tf.no_op("x")
        with tf.name_scope(inner):
            tf.no_op("x")
    tf.no_op(outer)
    assert (outer, inner, top, second) == ("outer/", "outer/inner/", "", "outer_1/")
    assert names() == ["outer/inner/x", "x", "outer_1/x", "outer/inner/x_1", "outer"]


def test_a_name_scope_enters_the_graph_of_its_values():
    with tf.Graph().as_default() as graph:
        x = tf.constant(1)
    with tf.name_scope("scope", values=[x]):
        assert tf.no_op().graph is graph
    assert tf.get_default_graph() is not graph


@pytest.mark.parametrize("name", ["a b", "_a", "a:0", "é"])
def test_bad_names(name):
    with pytest.raises(ValueError):
        tf.constant(1, name=name)
    with pytest.raises(ValueError), tf.name_scope(name):
        pass


def test_scopes_belong_to_a_thread():
    graph = tf.get_default_graph()

    def build():
        with graph.as_default():
            tf.no_op()

    with tf.name_scope("mine"), tf.device("/cpu:0"):
        thread = threading.Thread(target=build)
        thread.start()
        thread.join()
    (op,) = graph.get_operations()
    assert (op.name, op.device) == ("NoOp", "")


def test_finding_by_name():
    x, graph = tf.constant(1, name="x"), tf.get_default_graph()
    assert graph.get_tensor_by_name("x:0") is x
    assert graph.get_operation_by_name("x") is x.op
    for name, error in (("x", ValueError), ("x:1", KeyError), ("y:0", KeyError), (1, TypeError)):
        with pytest.raises(error):
            graph.get_tensor_by_name(name)


def test_a_finalized_graph_is_read_only():
    tf.get_default_graph().finalize()
    for change in (tf.no_op, lambda: tf.add_to_collection("key", 1)):
        with pytest.raises(RuntimeError):
            change()


def test_graphs_do_not_mix():
    x = tf.constant(1)
    with tf.Graph().as_default():
        assert (x + 1).graph is x.graph
        with pytest.raises(ValueError):
            x + tf.constant(1)


def test_control_dependencies():
    a, b = tf.no_op(), tf.constant(1)
    with tf.control_dependencies([a]), tf.control_dependencies([b]):
        assert set(tf.no_op().control_inputs) == {a, b.op}
        with tf.control_dependencies(None):
            assert tf.no_op().control_inputs == []
        with tf.name_scope("kept"), tf.init_scope():
            op = tf.no_op()
    assert (op.name, op.control_inputs) == ("kept/NoOp", [])
    with pytest.raises(TypeError), tf.control_dependencies([1]):
        pass


def test_group():
    a, b = tf.no_op(), tf.constant(1)
    group = tf.group(a, [{"b": b}])
    assert (group.name, group.type) == ("group_deps", "NoOp")
    assert set(group.control_inputs) == {a, b.op}
    assert tf.group(name="empty").name == "empty"
    with pytest.raises(TypeError):
        tf.group(a, None)
    with pytest.raises(ValueError):
        tf.group(a, title="x")


def test_tuple_waits_for_everything():
    calls = []
    effect = tf.py_func(lambda: calls.append("ran"), [], [])
    first, nothing, second = tf.tuple([tf.constant(1), None, 2], control_inputs=[effect])
    assert (first.name, nothing) == ("tuple/control_dependency:0", None)
    assert tf.Session().run(second) == 2
    assert calls == ["ran"]


def test_devices_merge():
    with tf.device("/job:worker/cpu:0"):
        with tf.device("/task:1/gpu:2"):
            assert tf.no_op().device == "/job:worker/task:1/device:GPU:2"
        with tf.device(None):
            assert tf.no_op().device == ""
        with tf.device(tf.DeviceSpec(job="ps")):
            assert tf.no_op().device == "/job:ps/device:CPU:0"


def test_device_functions_and_colocation():
    with tf.device(lambda op: "/job:ps" if op.type == "Const" else op.device):
        x, other = tf.constant(1), tf.no_op()
    assert (x.device, other.device) == ("/job:ps", "")
    with tf.device("/job:worker"), tf.colocate_with(x):
        assert tf.no_op().device == "/job:ps"
    with pytest.raises(RuntimeError):
        tf.compat.v2.device(lambda op: "")
    with pytest.raises(ValueError), tf.device("/nonsense"):
        tf.no_op()


def test_collections():
    a, b = tf.constant(1, name="left/a"), tf.constant(1, name="right/b")
    tf.add_to_collections(["one", "two", "one"], a)
    tf.add_to_collection("one", b)
    tf.get_collection_ref("one").append(3)
    tf.get_collection("one").clear()
    assert len(tf.get_collection("one")) == 3
    assert [x.name for x in tf.get_collection("one", "right")] == [b.name]
    assert [x.name for x in tf.get_collection("two")] == [a.name]
    assert tf.get_collection("three") == []


def test_operations_and_tensors_describe_themselves():
    x = tf.placeholder(tf.float32, [None, 2], "x")
    y = tf.matmul(x, x, transpose_b=True)
    assert str(x) == 'Tensor("x:0", shape=(None, 2), dtype=float32)'
    assert (y.op.get_attr("T"), y.op.get_attr("transpose_b")) == (tf.float32, True)
    assert y.op in x.consumers()
    with pytest.raises(ValueError):
        y.op.get_attr("missing")
    with pytest.raises(TypeError):
        bool(x)
    with pytest.raises(NotImplementedError):
        np.asarray(x)
    with pytest.raises(ValueError):
        x.set_shape([3, 3])


def test_each_export_of_a_finalized_graph_is_its_callers_own():
    graph = tf.constant(1, name="one").graph
    graph.finalize()
    graph.as_graph_def().node[0].name = "changed"
    assert [node.name for node in graph.as_graph_def().node] == ["one"]
    assert "_output_shapes" in graph.as_graph_def(add_shapes=True).node[0].attr
    graph._unsafe_unfinalize()
    tf.constant(2, name="two")
    graph.finalize()
    assert len(graph.as_graph_def(add_shapes=True).node) == 2
