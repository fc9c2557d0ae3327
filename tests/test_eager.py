"""Eager tensors and variables. Printed forms, numbers and error classes are TensorFlow's."""

import copy
import gc
import pickle
import subprocess
import sys
import threading
import weakref
from functools import cache, partial

import numpy as np
import pytest

import headrace as tf
from headrace._src.frontend import eager_plans
from headrace._src.runtime.compiled import CompiledStage
from headrace._src.runtime.tiers import TieredRunner

v1 = tf.compat.v1
pytestmark = pytest.mark.usefixtures("eager")
assert_equal, assert_close = np.testing.assert_array_equal, np.testing.assert_allclose


def test_programs_start_eager_and_light(pytestconfig):
    program = """
import sys, headrace.compat.v1 as tf
print(tf.constant(1) + 1, {"llvmlite", "google.protobuf"} & set(sys.modules))
"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=pytestconfig.rootpath)
    assert output.decode().strip() == "tf.Tensor(2, shape=(), dtype=int32) set()"


@pytest.mark.parametrize(
    ("value", "text", "representation"),
    [
        (0.1, "0.1, shape=(), dtype=float32", "(), dtype=float32, numpy=0.10000000149011612"),
        ("a", "b'a', shape=(), dtype=string", "(), dtype=string, numpy=b'a'"),
        (
            [[1], [2]],
            "\n[[1]\n [2]], shape=(2, 1), dtype=int32",
            "(2, 1), dtype=int32, numpy=\narray([[1],\n       [2]], dtype=int32)",
        ),
    ],
)
def test_printing(value, text, representation):
    assert str(tf.constant(value)) == f"tf.Tensor({text})"
    assert repr(tf.constant(value)) == f"<tf.Tensor: shape={representation}>"
    with tf.name_scope("a"):
        variable = tf.Variable(value)
    assert repr(variable) == f"<tf.Variable 'a/Variable:0' shape={representation}>".replace(
        "), dtype=", ") dtype=", 1
    )


def test_python_protocols():
    x = tf.constant([1.5, 2.5])
    assert (len(x), float(x[0]), int(x[1]), bool(x[0] > 2)) == (2, 1.5, 2, False)
    assert f"{x[0]:.2f} {x}" == "1.50 [1.5 2.5]"
    assert "abc"[tf.constant(1)] == "b"
    assert [item.numpy() for item in x] == [1.5, 2.5]
    assert type(x[0].numpy()) is np.float32
    assert_equal(pickle.loads(pickle.dumps(x)), x)
    assert isinstance(np.ones(2) + x, tf.Tensor)
    for use in (len, list):
        with pytest.raises(TypeError, match=r"(?i)scalar tensor"):
            use(x[0])


def test_a_tensor_never_changes():
    array = np.ones(3, np.float32)
    tensors = [tf.constant(array), tf.convert_to_tensor(array), tf.identity(array)]
    array[:] = 7
    for tensor in tensors:
        tensor.numpy()[:] = 8
        np.array(tensor)[:] = 9
        assert not np.asarray(tensor).flags.writeable
        assert_equal(tensor, [1, 1, 1])


@pytest.mark.parametrize(
    "make", [lambda: tf.range(4.0)[::-1], lambda: tf.ones([2, 2]), lambda: tf.constant(1)]
)
def test_dlpack(make):
    x = make()
    assert_equal(np.from_dlpack(x), x.numpy())
    dlpack = tf.experimental.dlpack
    assert_equal(dlpack.from_dlpack(dlpack.to_dlpack(x)), x.numpy())


def test_equality():
    x, variable = tf.constant([1, 2]), tf.Variable([1, 3])
    assert_equal(x == variable, [True, False])
    assert_equal(variable != 1, [False, True])
    assert_equal(tf.function(lambda t: t == 2)(x), [False, True])
    assert (x == None, x != None) == (False, True)  # noqa: E711
    assert not x == tf.constant([1, 2, 3])
    assert {x.ref(): 1}[x.ref()] == 1 and x.ref().deref() is x and x.ref() != (x + 0).ref()
    with tf.Graph().as_default():
        assert (tf.constant(1) == tf.constant(1)) is False


@pytest.mark.parametrize(
    ("run", "error", "words"),
    [
        (lambda x: x + tf.ones([3]), tf.errors.InvalidArgumentError, r"AddV2.*\[2\] and \[3\]"),
        (lambda x: x * tf.constant(1), tf.errors.InvalidArgumentError, "Mul.*float32 and int32"),
        (lambda x: tf.gather(x, 5), tf.errors.InvalidArgumentError, r"5 is not in \[0, 2\)"),
        (lambda x: tf.constant(1) * 1.5, TypeError, "int32.*1.5"),
        (lambda x: v1.placeholder(tf.float32), RuntimeError, "not compatible with eager"),
        (lambda x: tf.gradients(x, x), RuntimeError, "GradientTape"),
        (lambda x: v1.Session().run(x), RuntimeError, "graph is empty"),
        (lambda x: tf.Variable(x).assign([1.0]), ValueError, r"\[2\] and \[1\]"),
        (lambda x: x.op, AttributeError, "eager execution"),
    ],
)
def test_errors(run, error, words):
    with pytest.raises(error, match=words):
        run(tf.ones([2]))


def test_what_is_remembered_of_one_call_does_not_leak_into_the_next():
    x = tf.ones([2, 3])
    assert [tf.reduce_sum(x, axis).shape for axis in (0, 1)] == [[3], [2]]
    assert [float(1 / (tf.ones([]) * zero)) for zero in (0.0, -0.0)] == [np.inf, -np.inf]
    assert [(tf.ones([], t) * 2).dtype for t in (tf.int8, tf.half)] == [tf.int8, tf.half]
    assert [tf.where(row).shape[0] for row in ([True, True], [True, False])] == [2, 1]


def test_graphs_and_eager_mode_side_by_side():
    x, variable = tf.constant(2.0), tf.Variable(1.0)
    with v1.Session() as session:
        y, seen = x * x, []
        thread = threading.Thread(target=lambda: seen.append(tf.executing_eagerly()))
        thread.start()
        thread.join()
        assert (session.run(y), tf.executing_eagerly(), seen) == (4, False, [True])
        with pytest.raises(RuntimeError, match="made in eager mode"):
            variable + 1
    with pytest.raises(TypeError, match="out of scope"):
        y + 1


def test_a_tensor_that_escaped_its_function():
    escaped = []
    tf.function(lambda x: escaped.append(x + 1))(tf.constant(1))
    with pytest.raises(TypeError, match=r"(?s)out of scope.*test_eager.py.*escaped\[0\] \* 2"):
        escaped[0] * 2


def test_large_products_are_compiled(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    plans, plan_for = [], eager_plans.plan_for.__wrapped__
    monkeypatch.setattr(eager_plans, "plan_for", lambda *a: plans.append(plan_for(*a)) or plans[-1])
    monkeypatch.setattr("headrace._src.graph.eager._prepared", {})
    rng = np.random.default_rng(0)
    shapes = (2, 16, 16, 16), (3, 3, 16, 16), (4096, 128)
    inputs = [tf.constant(rng.normal(size=shape), tf.float32) for shape in shapes]

    def step():
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = tf.reshape(tf.nn.conv2d(*inputs[:2], 1, "SAME"), [2, -1]) @ inputs[2]
        return [y, *tape.gradient(y, inputs)]

    actual = step()
    runners = [runner for plan in plans for runner in plan.runners]
    assert len(runners) == 6 and all(isinstance(runner, TieredRunner) for runner in runners)
    assert all(variant.compiled for runner in runners for variant in runner.variants.values())
    monkeypatch.setattr("headrace._src.graph.eager._prepared", {})
    monkeypatch.setattr("headrace._src.graph.eager.ACCELERATORS", {})
    for ours, expected in zip(actual, step(), strict=True):
        assert_close(ours, expected, atol=1e-5 * np.abs(expected).max())


def test_compiled_products_copy_neither_operands_nor_results(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "auto")
    monkeypatch.setattr(eager_plans, "plan_for", cache(eager_plans.plan_for.__wrapped__))
    calls, call = [], CompiledStage._call
    monkeypatch.setattr(CompiledStage, "_call", lambda *a: calls.append(a[1:3]) or call(*a))
    rng = np.random.default_rng(0)
    for product, shapes in [
        (partial(tf.matmul, transpose_b=True), [(1024, 512), (768, 512)]),
        (partial(tf.nn.conv2d, strides=1, padding="SAME"), [(32, 32, 32, 32), (3, 3, 32, 32)]),
    ]:
        x, weights = (tf.constant(rng.random(shape, np.float32)) for shape in shapes)
        weights = tf.Variable(weights)
        calls.clear()
        results = [product(x, weights) for _ in range(3)]
        inputs, (output,) = calls[-1]
        assert all(any(np.shares_memory(y, each) for each in inputs) for y in (x, weights))
        assert np.shares_memory(results[-1], output)


# Variables


def test_a_value_once_read_never_changes():
    variable = tf.Variable([1.0, 2.0])
    reads = [variable.read_value(), variable[:1], np.asarray(variable), tf.identity(variable)]
    variable.scatter_add(tf.IndexedSlices(tf.constant([5.0]), tf.constant([0])))
    variable[1].assign(0.0)
    assert_equal(variable.assign_add([1, 1]).assign_sub([0, 3]), [7, -2])
    assert [float(read[0]) for read in reads] == [1] * 4


def test_a_sparse_update_is_in_place():
    table = tf.Variable(tf.zeros([100, 4]))
    address = table.handle.value.value.ctypes.data
    optimizer = v1.train.AdagradOptimizer(0.1)
    for _ in range(2):
        optimizer.minimize(lambda: tf.nn.embedding_lookup(table, [3, 3]))
        assert table.handle.value.value.ctypes.data == address
    assert np.flatnonzero(table.numpy()[:, 0]).tolist() == [3]


def test_a_variable_is_freed_and_copied():
    variable = tf.Variable([1.0], name="w", trainable=False)
    for twin in (copy.deepcopy(variable), pickle.loads(pickle.dumps(variable))):
        assert (twin.assign_add([1.0]).numpy(), twin.name, twin.trainable) == (2, "w:0", False)
    assert variable.numpy() == 1 and v1.global_variables() == []
    gone = weakref.ref(variable)
    del variable
    gc.collect()
    assert gone() is None


def test_a_variable_of_open_shape():
    variable = tf.Variable([1.0], shape=[None])
    assert_equal(variable.assign([1.0, 2.0]) * 2, [2, 4])
    assert variable.shape.as_list() == [None]


def test_initial_values_are_lifted_out_of_functions():
    base, made = tf.Variable(2.0), []

    @tf.function
    def first_call(x):
        if not made:
            made.append(tf.Variable(tf.fill(tf.shape(x), base * 2) + tf.random.uniform([])))
            made.append(tf.Variable(lambda: tf.constant(float(tf.executing_eagerly()))))
        return made[0] * x

    assert_equal(first_call(tf.ones([2])), made[0])
    assert 4 <= made[0][0] < 5 and made[1] == 1
    with pytest.raises(ValueError, match="cannot depend on 'x:0', an argument"):
        tf.function(lambda x: tf.Variable(x + 1)).get_concrete_function(tf.TensorSpec([]))


def test_variables_made_in_a_branch_of_a_graph():
    with v1.Session() as session:
        start = tf.constant(2.0) + 1
        result = tf.cond(
            tf.constant(1) < tf.constant(2), lambda: tf.Variable(start * 2) + 1, lambda: start
        )
        session.run(v1.global_variables_initializer())
        assert session.run(result) == 7


def test_creators_nest():
    def named(suffix):
        return lambda create, **kwargs: create(**kwargs | {"name": kwargs["name"] + suffix})

    with tf.variable_creator_scope(named("_outer")), tf.variable_creator_scope(named("_inner")):
        assert tf.Variable(1, name="v").name == "v_inner_outer:0"
    assert tf.Variable(1, name="v").name == "v:0"


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("name", ["GradientDescent", "Adam", "Adagrad", "RMSProp", "Adadelta"])
def test_v1_training_matches_its_graph(name, traced):
    def build():
        w, step = tf.Variable([1.0, -2.0]), v1.train.get_or_create_global_step()
        optimizer = getattr(v1.train, f"{name}Optimizer")(
            v1.train.exponential_decay(0.1, step, 1, 0.5)
        )
        averages = v1.train.ExponentialMovingAverage(0.5)
        averages.apply([w])  # Makes the average now, before the first step.

        def train():
            with tf.control_dependencies([optimizer.minimize(lambda: w * w, step)]):
                return averages.apply([w])

        return train, lambda: [w, averages.average(w), step]

    with v1.Session(graph=tf.Graph()) as session:
        train, state = build()
        op = train()
        session.run(v1.global_variables_initializer())
        session.run(op), session.run(op)
        expected = session.run(state())
    train, state = build()
    train = tf.function(train) if traced else train
    train(), train()
    for actual, value in zip(state(), expected, strict=True):
        assert_close(actual, value, 1e-6)


def test_get_variable_shares_only_when_asked():
    assert v1.get_variable("w", [1]) is not v1.get_variable("w", [1])
    template = v1.make_template("t", lambda: v1.get_variable("w", [2]))
    assert template() is template() is template.trainable_variables[0]


# Random numbers


def test_seeded_draws():
    for _ in range(2):
        tf.random.set_seed(1)
        assert_close(tf.random.uniform([2]), [0.16513085, 0.9014813], 1e-6)
        assert_close(tf.random.uniform([2]), [0.51010704, 0.44353175], 1e-6)
        assert_close(tf.random.normal([2], seed=3), [-0.67086124, 0.22357145], 1e-5)
        assert_close(tf.random.normal([2], seed=3), [-1.5412978, 0.6792056], 1e-5)


def test_seeded_draws_in_a_function():
    draw = tf.function(lambda: [tf.random.uniform([]), tf.random.uniform([])])
    for _ in range(2):
        tf.random.set_seed(1)
        assert_close([draw(), draw()], [[0.81269646, 0.05554414], [0.5272893, 0.8388307]], 1e-6)


def test_stateless_draws():
    random, seed = tf.random, [1, 2]
    assert_close(random.stateless_uniform([3], seed), [0.8440604, 0.19204533, 0.9962232], 1e-6)
    assert_close(random.stateless_normal([3], seed), [0.5441101, 0.20738031, 0.07356432], 1e-6)
    assert_equal(random.stateless_uniform([3], [-1, 2], 0, 10, tf.int32), [6, 0, 1])
    assert_equal(random.split(seed), [[1105988140, 1738052849], [-335576002, 370444179]])
    assert_equal(random.fold_in(seed, 3), [1105988140, 3])
    with pytest.raises(tf.errors.InvalidArgumentError, match="seed"):
        random.stateless_uniform([3], [1, 2, 3])


def test_uniform_draws_are_the_same_once_they_are_compiled(monkeypatch):
    monkeypatch.setattr(eager_plans, "plan_for", cache(eager_plans.plan_for.__wrapped__))

    def draws(mode):
        monkeypatch.setenv("HEADRACE_JIT", mode)
        eager_plans.plan_for.cache_clear()
        tf.random.set_seed(3)
        shapes = [], [0], [5, 7], [5, 7]
        return [tf.random.uniform(shape, seed=1).numpy().tolist() for shape in shapes]

    interpreted = draws("never")
    assert draws("always") == interpreted
    assert interpreted[2] != interpreted[3]


@pytest.mark.parametrize("name", ["Variable:0", "first layer", "权重", "_w"])
def test_eager_code_may_use_names_that_a_graph_refuses(name):
    with tf.name_scope(name):
        variable = tf.Variable(2.0, name=name)
        assert float(tf.function(lambda: variable * 3)()) == 6
    assert variable.name == f"{name}/{name}:0"
    with tf.Graph().as_default(), pytest.raises(ValueError, match="not a valid scope name"):
        tf.name_scope(name).__enter__()
