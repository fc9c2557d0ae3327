import collections
import gc
import os
import traceback
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace as tf

pytestmark = pytest.mark.usefixtures("eager")

Pair = collections.namedtuple("Pair", "left right")


def traces_after(*calls, **options):
    """The tracing count after each call of a function that takes anything."""
    function = tf.function(lambda x=None, y=1: None, **options)
    counts = []
    with warnings.catch_warnings(action="ignore"):
        for value in calls:
            function(value)
            counts.append(function.experimental_get_tracing_count())
    return counts


# Signatures


def test_tensors_are_matched_by_dtype_and_shape():
    calls = tf.ones(2), tf.zeros(2), np.ones(2, np.float32), tf.ones(3), tf.ones(2, tf.int32)
    assert traces_after(*calls) == [1, 1, 1, 2, 3]


def test_python_values_are_matched_by_value():
    assert traces_after(1, 1, 2, "a", "a", None, tf.float32, tf.float32) == [1, 1, 2, 3, 3, 4, 5, 5]
    assert traces_after(float("nan"), float("nan")) == [1, 1]


def test_equal_values_that_behave_differently_are_told_apart():
    assert traces_after(1, True, 1.0, 0.0, -0.0) == [1, 2, 3, 4, 5]


def test_nests_are_matched_by_structure():
    x = tf.ones(1)
    calls = {"a": x, "b": 1}, {"b": 1, "a": x + 1}, {"a": x, "c": 1}, [x, x], (x, x), Pair(x, x)
    assert traces_after(*calls) == [1, 1, 2, 3, 4, 5]


def test_keywords_and_defaults_share_a_trace():
    @tf.function
    def f(a, b=2, *rest, scale=1.0, **named):
        return (a * b + sum(rest) + named.get("p", 0) - named.get("q", 0)) * scale

    x = tf.constant(3.0)
    assert [y.numpy() for y in (f(x), f(x, 2), f(b=2, a=x), f(x, scale=1.0))] == [6] * 4
    assert f.experimental_get_tracing_count() == 1
    assert f(x, x, x, q=x, p=2 * x).numpy() == f(x, x, x, p=2 * x, q=x).numpy() == 15
    with pytest.raises(TypeError, match="missing a required argument"):
        f()


def test_results_keep_their_structure(jit):
    f = tf.function(lambda x: {"pair": Pair(x, None), "list": [1, x * 2], "text": "a"})
    for _ in range(2):
        result = tf.nest.map_structure(lambda x: x and x.numpy(), f(tf.constant(2)))
        assert result == {"pair": Pair(2, None), "list": [1, 4], "text": b"a"}
    with pytest.raises(TypeError, match="return"):
        tf.function(lambda: object())()


def test_an_array_is_copied_on_the_way_in():
    array = np.ones(2)
    result = tf.function(lambda x: x)(array)
    array[0] = 5
    assert_array_equal(result, [1, 1])


def test_variable_arguments_are_updated():
    bump = tf.function(lambda v: v.assign_add(1))
    a, b = tf.Variable(1), tf.Variable(10)
    assert [bump(v).numpy() for v in (a, b, a)] == [2, 11, 3]


def test_object_arguments_are_not_kept_alive():
    class Holder:
        def __init__(self, n):
            self.n = n

    f = tf.function(lambda holder: tf.constant(holder.n))
    for n in range(3):  # A new object often has the last one's address.
        holder = Holder(n)
        assert f(holder).numpy() == n
        reference = weakref.ref(holder)
        del holder
        assert reference() is None


def test_a_dropped_function_leaves_nothing_on_an_object_that_it_was_given():
    model = tf.Module()
    before = weakref.getweakrefcount(model)
    for _ in range(3):
        tf.function(lambda model: 1)(model)
    gc.collect()
    assert weakref.getweakrefcount(model) == before


def test_composites_go_in_and_out():
    double = tf.function(lambda x: x.with_values(x.values * 2))
    for dense in ([[1, 0], [0, 2]], [[0, 0], [3, 0]]):
        result = double(tf.sparse.from_dense(dense))
        assert_array_equal(tf.sparse.to_dense(result), np.multiply(dense, 2))
    for rows in ([[1], [2, 3]], [[], [4]]):
        assert double(tf.ragged.constant(rows)).to_list() == [[2 * x for x in r] for r in rows]
    assert double.experimental_get_tracing_count() == 2
    array = tf.function(lambda a: a.write(1, 2.0))(tf.TensorArray(tf.float32, 2).write(0, 1.0))
    assert_array_equal(array.stack(), [1, 2])


def test_composite_specs():
    specs = [tf.SparseTensorSpec([None, 2]), tf.RaggedTensorSpec([None, None], tf.int32)]
    f = tf.function(lambda s, r: (s.shape[1], tf.sparse.to_dense(s), r.row_lengths()), specs)
    width, dense, lengths = f(tf.sparse.from_dense([[0.0, 1]]), tf.ragged.constant([[1], [2, 3]]))
    assert (width.numpy(), dense.numpy().tolist(), lengths.numpy().tolist()) == (
        2,
        [[0, 1]],
        [1, 2],
    )
    assert tf.type_spec_from_value(tf.ragged.constant([[1], []])).is_subtype_of(specs[1])


def test_input_signature():
    @tf.function(input_signature=[tf.TensorSpec([None]), {"n": tf.TensorSpec([], tf.int64)}])
    def f(x, options, power=2):
        return tf.reduce_sum(x**power) + tf.cast(options["n"], tf.float32)

    assert f([1, 2], {"n": 1}).numpy() == 6
    assert f(options={"n": 0}, x=tf.Variable([1.0, 1, 1])).numpy() == 3
    assert f.experimental_get_tracing_count() == 1
    for bad in (tf.ones([1, 1]), tf.ones(1, tf.int32)):
        with pytest.raises(TypeError):
            f(bad, {"n": 1})
    with pytest.raises(TypeError):
        f([1.0], {"m": 1})
    with pytest.raises(TypeError):
        tf.function(f, input_signature=[1])


def test_reduce_retracing_widens_shapes():
    calls = [tf.ones([n, 2]) for n in (1, 2, 3)] + [tf.ones(2, tf.int32)]
    assert traces_after(*calls, reduce_retracing=True) == [1, 2, 2, 3]


def test_tensor_spec():
    spec = tf.TensorSpec([None, 2], name="x")
    assert repr(spec) == "TensorSpec(shape=(None, 2), dtype=tf.float32, name='x')"
    assert spec.is_compatible_with(tf.ones([3, 2])) and not spec.is_compatible_with(tf.ones(2))
    assert tf.TensorSpec.from_tensor(tf.ones(2)) == tf.TensorSpec([2]) != tf.TensorSpec([None])


# Concrete functions


def test_a_concrete_function():
    v = tf.Variable(2.0)
    f = tf.function(lambda x, n: {"y": v * x**n})
    concrete = f.get_concrete_function(tf.TensorSpec([None]), 2)
    assert concrete.structured_input_signature == ((tf.TensorSpec([None], name="x"), 2), {})
    assert concrete.structured_outputs["y"].shape.as_list() == [None]
    assert (concrete.inputs[0].name, len(concrete.inputs), len(concrete.outputs)) == ("x:0", 2, 1)
    assert "Pow" in [op.type for op in concrete.graph.get_operations()]
    assert concrete.variables[0] is v
    assert_array_equal(concrete(tf.constant([3.0]))["y"], [18])
    assert_array_equal(concrete(n=2, x=tf.ones(2))["y"], [2, 2])
    with pytest.raises(TypeError):
        concrete(tf.ones(2), 3)
    assert_array_equal(f(tf.ones(3), 2)["y"], [2, 2, 2])
    assert f.experimental_get_tracing_count() == 1


def test_the_most_specific_trace_is_called():
    f = tf.function(lambda x: x.shape.rank or -1)
    f.get_concrete_function(tf.TensorSpec([None]))
    f.get_concrete_function(tf.TensorSpec(None))
    assert [f(x).numpy() for x in (tf.ones(3), tf.ones([2, 2]))] == [1, -1]


# State


class Counter:
    def __init__(self):
        self.total = None

    @tf.function
    def add(self, x):
        if self.total is None:
            self.total = tf.Variable(tf.zeros_like(x))
        return self.total.assign_add(x)


def test_each_instance_makes_its_variables_on_its_first_call():
    a, b, one = Counter(), Counter(), tf.ones([])
    assert [c.add(one).numpy() for c in (a, a, b)] == [1, 2, 1]
    assert a.add.experimental_get_tracing_count() == 2
    assert a.add.get_concrete_function(one)(one).numpy() == 3
    reference = weakref.ref(a)
    del a
    gc.collect()
    assert reference() is None


def test_a_method_of_a_temporary_object():
    total = Counter().add(tf.ones([]))
    assert total.numpy() == 1


@pytest.mark.parametrize("signature", [None, [tf.TensorSpec([])]])
def test_initial_values_may_depend_on_the_first_arguments(signature):
    state = []

    @tf.function(input_signature=signature)
    def f(x):
        if not state:
            state.append(tf.Variable(2 * x))
            state.append(tf.Variable(state[0] * 3))
        return state[0] * state[1] * x

    assert [f(tf.constant(x)).numpy() for x in (1.0, 3.0)] == [12, 36]


def test_variables_cannot_be_made_again():
    with pytest.raises(ValueError, match=r"singleton tf\.Variables"):
        tf.function(lambda: tf.Variable(1.0) + 1)()
    kept = {}

    @tf.function
    def f(name):
        if name not in kept:
            kept[name] = tf.Variable(1.0)

    f("a")
    with pytest.raises(ValueError, match=r"singleton tf\.Variables"):
        f("b")


def test_effects_happen_in_program_order(jit):
    v = tf.Variable(1.0)
    double = tf.function(lambda: v.assign(v * 2))

    @tf.function
    def f():
        before = v.read_value()
        double()
        v.assign_add(1.0)
        double()
        return before, v.read_value()

    first, second = f(), f()
    assert [x.numpy() for x in (*first, *second, v)] == [1, 6, 6, 26, 26]


def test_each_call_draws_new_numbers_until_the_seed_is_set_again(jit):
    draw = tf.function(lambda: tf.random.uniform([2]))
    both = tf.function(lambda: (draw(), draw()))
    tf.random.set_seed(1)
    first, second = draw(), draw()
    assert_allclose(first, [0.81269646, 0.07857466], 1e-6)
    assert not np.array_equal(first, second)
    tf.random.set_seed(1)
    assert_array_equal(draw(), first)
    assert not np.array_equal(*both())


def test_a_function_can_use_the_tensors_of_the_one_around_it():
    @tf.function
    def outer(x):
        inner = tf.function(lambda y: x * y)
        return inner(x) + tf.cond(x > 0, lambda: inner(x + 1), lambda: x)

    assert outer(tf.constant(2)).numpy() == 10


def test_a_tensor_cannot_be_used_after_its_function():
    leaked = []
    tf.function(lambda x: leaked.append(x + 1))(tf.ones([]))
    for use in (lambda: leaked[0] + 1, tf.function(lambda: leaked[0] + 1)):
        with pytest.raises(TypeError, match="out of scope"):
            use()
    with pytest.raises(TypeError, match="out of scope"):
        tf.function(lambda x: x)(leaked[0])


def test_a_call_in_a_graph():
    square = tf.function(lambda x: x * x)
    assert square(tf.constant(2.0)).numpy() == 4
    for _ in range(2):
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            v = tf.Variable(3.0)
            y = tf.function(lambda: square(v.assign_add(1.0)) + square(v + 0))()  # noqa: B023
            session.run(v.initializer)
            assert session.run(y) == 32


def test_recursion():
    @tf.function
    def power(x, n):
        return x if n == 1 else x * power(x, n - 1)

    assert power(tf.constant(2), 3).numpy() == 8


def test_endless_recursion():
    @tf.function
    def countdown(n):
        return countdown(n - 1) if n > 0 else n

    with pytest.raises(RecursionError, match="countdown calls itself"):
        countdown(tf.constant(3))


def test_threads_share_one_trace():
    v = tf.Variable(0)
    add = tf.function(lambda x: v.assign_add(x))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, [tf.constant(1)] * 200))
    assert (v.numpy(), add.experimental_get_tracing_count()) == (200, 1)


def test_running_eagerly():
    f = tf.function(lambda: tf.constant(tf.executing_eagerly()))
    assert not f()
    tf.config.run_functions_eagerly(True)
    try:
        assert f() and tf.config.functions_run_eagerly()
    finally:
        tf.config.run_functions_eagerly(False)


# Messages


def test_retracing_gives_one_warning_that_names_the_argument():
    f = tf.function(lambda x, steps: x * steps)
    with pytest.warns(RuntimeWarning, match="'steps' changed from 3 to 4") as caught:
        assert [f(tf.constant(2), n).numpy() for n in range(20)] == list(range(0, 40, 2))
    assert [warning.filename for warning in caught] == [__file__]
    f = tf.function(lambda x: x)
    with pytest.warns(RuntimeWarning, match=r"'x' changed from shape \(3,\) to shape \(4,\)"):
        for n in range(5):
            f(tf.ones(n))


def test_an_error_shows_the_users_lines():
    @tf.function
    def inner(a):
        for _ in tf.range(2):
            if a[0, 0] > 0:
                a = tf.matmul(a, a)
        return a

    with pytest.raises(ValueError, match=r"\[2, 3\].*\[2, 3\]") as caught:
        tf.function(lambda a: inner(a) + 1)(tf.ones([2, 3]))
    assert f"Made at {__file__}" in str(caught.value)
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert sum(f.filename.startswith(os.path.dirname(tf.__file__)) for f in frames) <= 3
    assert (frames[-1].filename, frames[-1].line) == (__file__, "a = tf.matmul(a, a)")


# Gradients


def derivatives(function, x, order):
    if order == 0:
        return [function(x)]
    with tf.GradientTape() as tape:
        tape.watch(x)
        lower = derivatives(function, x, order - 1)
    return [*lower, tape.gradient(lower[-1], x)]


def smooth(x):
    return tf.exp(tf.sin(x)) * x


def looping(x):
    y = x
    for i in tf.range(3):
        y = tf.sin(y) * x if i > 0 else y * y
    return y


@pytest.mark.parametrize("function", [smooth, looping])
def test_gradients_of_any_order(function, jit):
    x = tf.constant(0.7, tf.float64)
    expected = derivatives(function, x, 3)
    assert_allclose(derivatives(tf.function(function), x, 3), expected, 1e-9)
    inside = tf.function(lambda x: derivatives(tf.function(function), x, 2))
    assert_allclose(inside(x), expected[:3], 1e-9)


def test_a_gradient_sees_the_values_and_the_draws_of_its_own_call(jit):
    v, calls = tf.Variable([1.0, 2.0]), tf.Variable(0)

    @tf.function
    def f():
        calls.assign_add(1)
        noise = tf.random.uniform([2])
        return tf.reduce_sum(v * v * noise), noise

    with tf.GradientTape() as tape:
        y, noise = f()
    f()
    v.assign([5.0, 5.0])
    assert tape.watched_variables()[0] is v
    assert_allclose(tape.gradient(y, v), noise * [2, 4], 1e-6)
    assert calls.numpy() == 2


def test_a_gradient_stays_sparse():
    table = tf.Variable(tf.ones([5, 2]))
    with tf.GradientTape() as tape:
        rows = tf.function(lambda ids: tf.gather(table, ids) * 3)(tf.constant([4, 1]))
    grad = tape.gradient(rows, table)
    assert (grad.indices.numpy().tolist(), grad.values.numpy().tolist()) == ([4, 1], [[3, 3]] * 2)
    assert_array_equal(grad.dense_shape, [5, 2])


def test_an_unused_result_adds_nothing_to_a_gradient():
    x, unused = tf.constant(0.0), tf.Variable(1.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        same, doubled, _ = tf.function(lambda x: (x, x * 2, tf.sqrt(x) * unused))(x)
        y = same + doubled
    by_x, by_unused = tape.gradient(y, [x, unused])
    assert (by_x.numpy(), by_unused) == (3, None)


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda x: tf.unique(x).y, LookupError, "no gradient is defined for Unique"),
        (
            lambda x: tf.linalg.qr(x[:, None], full_matrices=True)[1],
            NotImplementedError,
            "QR has no gradient for a tall matrix",
        ),
        (
            lambda x: tf.linalg.lstsq(x[:, None], x[:, None], fast=False),
            ValueError,
            "lstsq has a gradient only with fast=True",
        ),
    ],
)
def test_a_result_with_no_gradient_does_not_hinder_the_others(function, error, words):
    x = tf.constant([1.0, 2.0])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        other, fourths = tf.function(lambda x: (function(x), tf.square(x * x)))(x)
    assert_array_equal(tape.gradient(fourths, x), [4, 32])
    with pytest.raises(error, match=words):
        tape.gradient(other, x)


def test_gradients_reach_captured_tensors_and_use_custom_gradients():
    c, x = tf.constant(3.0), tf.constant([1.0, 2.0])
    clipped = tf.custom_gradient(lambda x: (x * 1.0, lambda g: tf.minimum(g, 0.5)))
    f = tf.function(lambda x: clipped(x) * c, [tf.TensorSpec([None])])
    with tf.GradientTape() as tape:
        tape.watch([c, x])
        y = f(x)
    assert [g.numpy().tolist() for g in tape.gradient(y, [c, x])] == [3, [0.5, 0.5]]


def test_printed_signatures():
    double = tf.function(lambda x: x * 2)
    double(tf.ones(2)), double(1)
    first, second = double.pretty_printed_concrete_signatures().split("\n\n")
    assert first.endswith(f"gives\n  {tf.TensorSpec([2])}")
    assert second.startswith("<lambda> takes\n  x: 1")
