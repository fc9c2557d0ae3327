"""The devices that ops ask for as a graph is built."""

from types import SimpleNamespace

import pytest

import headrace
import headrace.compat.v1 as tf
from tests.cluster_graphs import classic_devices
from tests.variable_kinds import both_kinds

PS = [f"/job:ps/task:{task}" for task in range(3)]
JOBS = {"ps": ["a:1", "b:1"], "worker": ["c:1"]}


@both_kinds
def test_a_classic_program(resource):
    devices, groups = classic_devices(headrace, resource)
    variables = ["global_step", "table/part_0", "table/part_1", "weights", "last"]
    assert [devices[name] for name in variables] == [*PS, PS[0], PS[2]]
    assert devices["bias"] == devices["bias/Adam_1"] == PS[1] + "/device:CPU:0"
    assert devices["local"] == "/job:worker"
    assert devices["loss"] == "/job:worker/task:1"
    assert devices["weights/ExponentialMovingAverage"] == devices["beside"] == PS[0]
    assert groups == [b"loc:@weights"]


@pytest.mark.parametrize(
    "cluster",
    [
        JOBS,
        SimpleNamespace(as_dict=lambda: JOBS),
        SimpleNamespace(job=[SimpleNamespace(name="ps", tasks={0: "a:1", 1: "b:1"})]),
    ],
)
def test_kinds_of_cluster(cluster):
    with tf.device(tf.train.replica_device_setter(cluster=cluster)):
        assert [tf.Variable(1).device for _ in range(3)] == [PS[0], PS[1], PS[0]]


def test_setter_options():
    assert tf.train.replica_device_setter(cluster={"worker": ["a:1"]}) is None
    options = {"ps_ops": ["Const"], "ps_strategy": lambda op: 2, "merge_devices": False}
    with tf.device(tf.train.replica_device_setter(3, **options)):
        assert (tf.constant(1).device, tf.Variable(1).device) == (PS[2], "/job:worker")
        with tf.device("/cpu:0"):
            assert tf.constant(1).device == "/device:CPU:0"


@both_kinds
def test_all_that_handles_a_variable_is_beside_it(resource):
    with tf.device(tf.train.replica_device_setter(1)):
        v = tf.get_variable("v", [2], use_resource=resource, regularizer=tf.nn.l2_loss)
        tf.train.ExponentialMovingAverage(0.9, name="mean").apply([v])
        assert v.assign_add([1, 1]).device == v.initial_value.device == PS[0]
    ops = tf.get_default_graph().get_operations()
    assert {op.device for op in ops if op.name.startswith(("v/", "mean/Assign"))} == {PS[0]}


@both_kinds
def test_caching_device(resource):
    with tf.device("/job:ps"):
        v = tf.get_variable("v", initializer=1.0, caching_device="/job:w", use_resource=resource)
    assert (v.device, v.value().device) == ("/job:ps", "/job:w")
    assert (v + 1).op.inputs[0] is (v * 2).op.inputs[0]
    session = tf.Session(config=tf.ConfigProto(allow_soft_placement=True))
    session.run(v.initializer)
    assert session.run([tf.gradients(v * v, v), v.assign_add(2.0)]) == [[2], 3]


def test_gradients_are_colocated_on_request():
    x = tf.placeholder(tf.float32)
    with tf.device("/job:other"):
        y = tf.sin(x)
    assert tf.gradients(y, x)[0].device == ""
    (grad,) = tf.gradients(y, x, colocate_gradients_with_ops=True)
    assert (grad.device, grad.op.colocation_groups()) == ("/job:other", [b"loc:@Sin"])


def test_colocation_nests_and_survives_a_file():
    with tf.name_scope("s"):
        a, b = tf.constant(1, name="a"), tf.constant(2, name="b")
        with tf.colocate_with(a):
            c = tf.constant(3)
        with tf.colocate_with(c), tf.colocate_with(b):
            d = tf.constant(4, name="d")
            with tf.colocate_with(None, ignore_existing=True):
                assert tf.constant(5, name="e").op.colocation_groups() == [b"loc:@s/e"]
    assert d.op.get_attr("_class") == [b"loc:@s/a", b"loc:@s/b"]
    meta = tf.train.export_meta_graph(export_scope="s")
    with tf.Graph().as_default() as graph:
        tf.train.import_meta_graph(meta, import_scope="in")
    assert graph.get_operation_by_name("in/d").colocation_groups() == [b"loc:@in/a", b"loc:@in/b"]
