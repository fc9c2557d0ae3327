import functools
import itertools

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace as tf

pytestmark = pytest.mark.usefixtures("eager")


def branches(n):
    label: int = 0
    if n > 4:
        label: int = 2
    elif n > 1:
        label = n * 10
    return label


def early_returns(n):
    if n > 0:
        if n % 2 == 0:
            return n // 2
        n += 100
    return -n


def collatz(n):
    steps = 0
    while n > 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def break_and_continue(n):
    total = 0
    for i in tf.range(10):
        if i % 2 == 0:
            continue
        if i > n:
            break
        total += i
    return total


def return_in_a_loop(n):
    for i in range(n):
        for j in range(i, 0, -1):
            if i * j == 6:
                return i * 10 + j
    return -1


def endless_until_break(n):
    i = 0
    while True:
        i += 2
        if i > n:
            break
    return i


def endless_until_return(n):
    while True:
        n += 3
        if n > 7:
            return n


def python_loop_with_a_tensor_break(n):
    total = 0
    for step in [1, 2, 3]:
        total += step
        if total > n:
            break
    return total


def over_rows(n):
    sums = {"all": 0, "last": 0}
    for a, b in tf.stack([[n, 1], [2, n]]):
        sums["all"] += a * b
        sums["last"] = b
    return sums["all"] + sums["last"]


def logic(n):
    return 1 if (0 < n < 4 or n == 6) and not n == 2 else 0


def short_circuit(n):
    return 1 if n < 3 and tf.gather([1, 0, 1], n) > 0 else 0


def builtins(n):
    return int(float(abs(-n)) * 1.5) + len(tf.range(n)) + max(n, 2) - min(n, 4, 3)


def set_only_in_the_loop(n):
    latest = None
    for i in tf.range(n + 1):
        last = i * i
        latest = i
    return last + latest


def tensor_array(n):
    array = tf.TensorArray(tf.int32, 0, dynamic_size=True)
    for i in tf.range(n + 1):
        array = array.write(i, i * i)
    return tf.reduce_sum(array.stack())


class Base:
    def scale(self, n):
        return n * 2 if n > 2 else n


class Derived(Base):
    __offset = 1

    def scale(self, n):
        if n > 0:
            n = super().scale(n)
        return n + self.__offset

    def __call__(self, n):
        return self.scale(n) if n < 6 else n


def calls(n):
    first, second = (lambda x: x if x > 1 else -x), (lambda x: 0 if x > 1 else 7)
    return functools.partial(collatz, n)() + Derived()(n) + first(n) + second(n)


def exceptions(n):
    try:
        raise KeyError(3)
    except KeyError as error:
        if n > 1:
            n += error.args[0]
    return n


PROGRAMS = [
    branches,
    early_returns,
    collatz,
    break_and_continue,
    return_in_a_loop,
    endless_until_break,
    endless_until_return,
    python_loop_with_a_tensor_break,
    over_rows,
    logic,
    short_circuit,
    builtins,
    set_only_in_the_loop,
    tensor_array,
    calls,
    exceptions,
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_trace_does_what_python_does(program, jit):
    traced = tf.function(program)
    inputs = [tf.constant(n) for n in (0, 1, 2, 3, 6)]
    assert [int(traced(n)) for n in inputs] == [int(program(n)) for n in inputs]
    assert traced.experimental_get_tracing_count() == 1


def test_python_conditions_and_loops_leave_no_ops():
    @tf.function
    def f(x, n):
        for i in range(n):
            if i and n > 1:
                x *= 2
        return x

    concrete = f.get_concrete_function(tf.TensorSpec([]), 3)
    assert sorted(op.type for op in concrete.graph.get_operations()).count("Mul") == 2


def test_effects_happen_only_where_python_has_them(jit):
    tests, evens = tf.Variable(0), tf.Variable(0)

    @tf.function
    def f():
        while tests.assign_add(1) < 6:
            if tests % 2 == 0:
                evens.assign_add(1)

    f()
    assert (tests.numpy(), evens.numpy()) == (6, 2)


def test_lambdas_on_one_line_are_told_apart():
    pair = (lambda x: 1 if x else 2), (lambda x: lambda x: 3 if x else 4)
    assert [int(tf.function(f)(tf.constant(True))) for f in (pair[0], pair[1](0))] == [1, 3]


mode = None


def test_globals_and_closures_are_shared():
    count = 0

    @tf.function
    def f(flag):
        global mode
        nonlocal count
        if flag:
            mode = "set"
            count += 1

    f(True)
    assert (mode, count) == ("set", 1)


def test_loop_options():
    @tf.function
    def f(x):
        while tf.reduce_sum(x) > 0:
            tf.autograph.experimental.set_loop_options(
                maximum_iterations=3, shape_invariants=[(x, tf.TensorShape([None]))]
            )
            x = tf.concat([x, x], 0)
        return x

    assert_array_equal(f(tf.ones(1)), [1] * 8)


def test_a_loop_over_ragged_rows():
    @tf.function
    def f(rows):
        total = 0.0
        for row in rows:
            total += tf.reduce_mean(row)
        return total

    assert_allclose(f(tf.ragged.constant([[1.0, 2.0], [4.0]])), 5.5)


def test_mapped_functions_are_converted():
    for mapping in (tf.map_fn, tf.vectorized_map):
        assert_array_equal(tf.function(mapping)(collatz, tf.constant([1, 6])), [0, 8])


def test_assert():
    @tf.function
    def f(x):
        assert x > 0, "x must be positive"
        return x

    assert f(tf.constant(1)) == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match="x must be positive"):
        f(tf.constant(-1))
    with pytest.raises(AssertionError, match="x must be positive"):
        f(-1)


def test_print_runs_while_tracing_unless_it_is_converted(capsys):
    def show(x):
        print("x is", x)

    plain = tf.function(show)
    feature = tf.autograph.experimental.Feature.BUILTIN_FUNCTIONS
    converted = tf.function(show, experimental_autograph_options=feature)
    for f, n in itertools.product((plain, converted), (1, 2)):
        f(tf.constant(n))
    lines = capsys.readouterr().out.splitlines()
    assert lines == ['x is Tensor("x:0", shape=(), dtype=int32)', "x is 1", "x is 2"]


def test_switching_it_off():
    unconverted = tf.autograph.experimental.do_not_convert(lambda n: collatz(n))
    for f in (tf.function(collatz, autograph=False), tf.function(lambda n: unconverted(n))):
        with pytest.raises(tf.errors.OperatorNotAllowedInGraphError):
            f(tf.constant(3))


def test_without_source_it_runs_as_it_is_and_says_why_if_that_fails():
    f = tf.function(eval("lambda x, flag: x + 1 if flag else x"))
    assert f(tf.constant(1), True) == 2
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError, match="source code is not"):
        f(tf.constant(1), tf.constant(True))


def test_to_graph_and_to_code():
    assert "ag__.while_stmt(" in tf.autograph.to_code(collatz)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        assert session.run(tf.autograph.to_graph(endless_until_break)(tf.constant(6))) == 8


def undefined_in_a_branch(x):
    if x > 0:
        y = x
    return y


def none_in_a_branch(x):
    y = None
    if x > 0:
        y = x
    return y


def missing_return(x):
    if x > 0:
        return x


def branch_dtypes(x):
    if x > 0:
        x = tf.cast(x, tf.float32)
    return x


def loop_dtype(x):
    while x > 0:
        x = tf.cast(x, tf.float32)
    return x


def loop_shape(x):
    for _ in tf.range(2):
        x = tf.stack([x, x])
    return x


def loop_never_runs(x):
    while x < 0:
        y = x
        x += 1
    return y


def none_before_a_loop(x):
    least = None
    for i in tf.range(x):
        least = i if least is None else min(least, i)
    return least


def test_a_loop_cannot_read_what_starts_as_none():
    with pytest.raises(UnboundLocalError, match=r"(?s)'least' is None before the loop.*least = i"):
        tf.function(none_before_a_loop)(tf.constant(2))


def object_in_a_branch(x):
    if x > 0:
        f = tf.sin
    else:
        f = tf.cos
    return f(1.0)


@pytest.mark.parametrize(
    ("program", "error", "words"),
    [
        (undefined_in_a_branch, ValueError, "'y' .* not defined in the else branch"),
        (none_in_a_branch, ValueError, "'y' is None in the else branch"),
        (missing_return, ValueError, "return value.* is None in the else branch"),
        (branch_dtypes, TypeError, "'x' is float32 in the if branch, but int32"),
        (loop_dtype, TypeError, "'x' is int32 before the loop, but float32"),
        (loop_shape, ValueError, r"'x' has shape \[\] before the loop, but \[2\]"),
        (loop_never_runs, tf.errors.InvalidArgumentError, "y has no value before the loop"),
        (object_in_a_branch, TypeError, "'f' .* cannot hold a function"),
    ],
)
def test_an_error_names_the_variable_and_the_statement(program, error, words):
    with pytest.raises(error, match=words) as caught:
        tf.function(program)(tf.constant(1))
    problem, place = str(caught.value).splitlines()
    assert __file__ in place and place.endswith(("> 0:", "< 0:", "tf.range(2):")), problem


def test_a_chained_comparison_evaluates_each_operand_at_most_once():
    count = tf.Variable(0)

    @tf.function
    def within(limit):
        return 0 < count.assign_add(1) < limit + 0 <= count.assign_add(10)

    assert within(tf.constant(5)) and count.numpy() == 11
    assert not within(tf.constant(5)) and count.numpy() == 12
