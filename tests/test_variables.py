"""Making, initialising and reading variables."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import headrace.compat.v1 as tf
from tests.variable_kinds import both_kinds, names, started_session


@both_kinds
def test_what_a_variable_is(resource):
    with tf.name_scope("layer"):
        v = tf.Variable([[1, 2, 3]], name="w", dtype=tf.float64, use_resource=resource)
    assert (v.name, v.dtype.base_dtype, v.shape, v.trainable) == (
        "layer/w:0",
        tf.float64,
        [1, 3],
        True,
    )
    assert v.op.type == ("VarHandleOp" if resource else "VariableV2")
    assert v.initializer.name == "layer/w/Assign"
    assert v.initial_value.name == f"layer/w/{'Initializer/' * resource}initial_value:0"
    assert repr(v).startswith("<tf.Variable 'layer/w:0' shape=(1, 3) dtype=float64")
    assert isinstance(v, tf.compat.v2.Variable)
    assert v.ref() == v.ref()
    assert v.ref().deref() is v


def test_the_kind_follows_the_version():
    assert tf.Variable(1).op.type == "VarHandleOp"
    tf.disable_resource_variables()
    assert tf.Variable(1).op.type == "VariableV2"
    assert tf.compat.v2.Variable(1).op.type == "VarHandleOp"
    with tf.variable_scope("s", use_resource=True):
        assert tf.Variable(1).op.type == "VarHandleOp"


def test_either_class_recognises_every_variable():
    assert isinstance(tf.compat.v2.Variable(1), tf.Variable)
    assert not isinstance(tf.constant(1), tf.Variable)


def test_collections():
    tf.Variable(0.0)
    tf.Variable(0.0, False)
    tf.Variable(0.0, False, [tf.GraphKeys.LOCAL_VARIABLES], name="local")
    tf.Variable(0.0, synchronization=tf.VariableSynchronization.ON_READ, name="on_read")
    assert names() == ["Variable", "Variable_1", "on_read"]
    assert names(tf.trainable_variables()) == ["Variable"]
    assert names(tf.local_variables()) == ["local"]
    assert names(tf.global_variables("Variable_")) == ["Variable_1"]


@both_kinds
@pytest.mark.parametrize(
    "arguments",
    [
        {"initial_value": None},
        {"initial_value": 1.0, "collections": "variables"},
        {"initial_value": 1.0, "constraint": 3},
        {"initial_value": [1.0, 2.0], "shape": [3]},
    ],
)
def test_bad_arguments(resource, arguments):
    with pytest.raises(ValueError):
        tf.Variable(use_resource=resource, **arguments)
    assert tf.global_variables() == []


@both_kinds
def test_reading_before_initialising(resource, jit):
    v = tf.Variable([1.0], name="weights", use_resource=resource)
    session = tf.Session()
    for fetch in (v, v * 2, tf.gather(v, 0), v.assign_add([1.0]), tf.scatter_add(v, [0], [1.0])):
        with pytest.raises(tf.errors.FailedPreconditionError, match="weights"):
            session.run(fetch)
    session.run(v.assign([3.0]))
    assert session.run(v * 2) == [6.0]


@both_kinds
def test_finding_the_uninitialised(resource, jit):
    assert tf.assert_variables_initialized() is None
    session = tf.Session()
    assert session.run(tf.report_uninitialized_variables()).shape == (0,)
    a, b = (tf.Variable([1.0], name=name, use_resource=resource) for name in "ab")
    report, check = tf.report_uninitialized_variables(), tf.assert_variables_initialized()
    flags = [tf.is_variable_initialized(a), tf.is_variable_initialized(b)]
    assert session.run(flags) == [False, False]
    session.run(tf.variables_initializer([a]))
    assert session.run(flags) == [True, False]
    assert session.run(report).tolist() == [b"b"]
    with pytest.raises(tf.errors.FailedPreconditionError):
        session.run(check)
    session.run(b.initializer)
    assert session.run(report).tolist() == []
    assert session.run(check).tolist() == [1, 1]


@both_kinds
def test_initial_values_from_other_variables(resource, jit):
    first = tf.Variable(tf.random_uniform([3]), use_resource=resource)
    doubled = tf.Variable(first * 2, use_resource=resource)
    summed = tf.Variable(doubled + first.initialized_value(), use_resource=resource)
    picked = tf.Variable(tf.gather(doubled, [2, 0]), use_resource=resource)
    same = tf.Variable(first, use_resource=resource)
    session = started_session()
    value = session.run(first)
    assert_array_equal(session.run([doubled, summed, same]), [value * 2, value * 3, value])
    assert_array_equal(session.run(picked), value[[2, 0]] * 2)
    first.load([1, 2, 3], session)
    session.run(doubled.initializer)
    assert_array_equal(session.run(doubled), [2, 4, 6])


@both_kinds
def test_gradient_of_initialized_value(resource):
    start = tf.constant(3.0)
    v = tf.Variable(start, use_resource=resource)
    grads = tf.gradients(v.initialized_value() * 2, [v, start])
    assert tf.Session().run(grads) == [0, 2]
    assert started_session().run(grads) == [2, 0]


@both_kinds
def test_creation_ignores_control_dependencies(resource):
    with tf.control_dependencies([tf.placeholder(tf.float32)]):
        v = tf.Variable(lambda: tf.fill([2], 7), use_resource=resource)
    assert started_session().run(v).tolist() == [7, 7]


@both_kinds
def test_a_variable_joins_the_graph_of_its_initial_value(resource):
    with tf.Graph().as_default() as graph:
        value = tf.constant(1.0)
    assert graph.get_collection("variables") == []
    v = tf.Variable(value, use_resource=resource)
    session = tf.Session(graph=graph)
    session.run(v.assign(4.0))
    assert session.run(v + 1) == 5
    assert tf.get_default_graph().get_operations() == []


@both_kinds
def test_sessions_keep_their_own_values(resource):
    v = tf.Variable([b"a", b"b"], use_resource=resource)
    one, other = started_session(), started_session()
    tf.get_default_graph().finalize()
    with one.as_default():
        v.load([b"c", b"d"])
        assert v.eval().tolist() == [b"c", b"d"]
    assert v.eval(other).tolist() == [b"a", b"b"]


def test_feeding_a_reference_variable():
    v = tf.Variable([1.0, 2.0], use_resource=False)
    assert tf.Session().run(tf.gather(v, 1) * 2, {v: [3, 4]}) == 8


@both_kinds
def test_reads_follow_control_dependencies(resource, jit):
    v = tf.Variable(1.0, use_resource=resource)
    with tf.control_dependencies([v.assign_add(10.0)]):
        after = [v + 0, tf.identity(v), v.read_value()]
    assert started_session().run(after) == [11, 11, 11]


@both_kinds
@pytest.mark.parametrize("shape", [[4, 2], [None, 2], None])
def test_gathered_rows_have_a_sparse_gradient(resource, shape, jit):
    table = np.arange(8.0).reshape(4, 2)
    v = tf.Variable(table, shape=tf.TensorShape(shape), use_resource=resource)
    indices = tf.placeholder(tf.int64, [None, 2])
    rows = tf.gather(v, indices)
    (grad,) = tf.gradients(tf.square(rows), v)
    (second,) = tf.gradients(grad.values, v)
    session = started_session()
    rows, grad, second = session.run(
        [rows, grad, tf.convert_to_tensor(second)], {indices: [[3, 0], [3, 1]]}
    )
    assert_array_equal(rows, table[[[3, 0], [3, 1]],])
    assert_array_equal(grad.values, 2 * table[[3, 0, 3, 1]])
    assert (grad.indices.tolist(), grad.dense_shape.tolist()) == ([3, 0, 3, 1], [4, 2])
    assert second.tolist() == [[2, 2], [2, 2], [0, 0], [4, 4]]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"4 is not in \[0, 4\)"):
        session.run(tf.gather(v, indices), {indices: [[0, 4]]})


def test_a_reference_variable_needs_a_known_shape():
    value = tf.placeholder(tf.float32, [None])
    with pytest.raises(ValueError, match="shape"):
        tf.Variable(value, use_resource=False)
    assert tf.Variable(value, validate_shape=False, use_resource=False).shape.rank is None
    assert tf.Variable(value, use_resource=True).shape.as_list() == [None]


@both_kinds
def test_set_shape(resource):
    v = tf.Variable([1.0, 2.0], shape=tf.TensorShape(None), use_resource=resource)
    v.set_shape([2])
    assert v.shape == (v + 1).shape == [2]


def test_augmented_assignment_is_not_an_update():
    reference, resource = (tf.Variable(1.0, use_resource=kind) for kind in (False, True))
    reference += 2
    assert started_session().run([reference, *tf.global_variables()]) == [3, 1, 1]
    with pytest.raises(RuntimeError, match="assign_add"):
        resource += 2


def test_a_variable_has_no_value_outside_a_session():
    with pytest.raises(NotImplementedError):
        np.asarray(tf.Variable([1.0]))
