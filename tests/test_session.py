"""Session, as a user sees it."""

import collections
import inspect
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import headrace.compat.v1 as tf

pytestmark = pytest.mark.usefixtures("jit")

Pair = collections.namedtuple("Pair", "first second")
THREADS = 4


@pytest.fixture
def x():
    return tf.placeholder(tf.float32, [None], name="x")


@pytest.fixture
def two():
    return tf.constant(2.0, name="two")


@pytest.fixture
def session():
    return tf.Session()


@pytest.fixture(params=[False, True], ids=["reference", "resource"])
def variable(request, session):
    variable = tf.Variable([0.0, 0.0], use_resource=request.param, name="v")
    session.run(variable.initializer)
    return variable


def this_line():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno}"


def in_threads(work):
    barrier = threading.Barrier(THREADS)

    def start(number):
        barrier.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(start, range(THREADS)))


# Fetches


@pytest.mark.parametrize(
    "build",
    [
        lambda a, b: a,
        lambda a, b: b,
        lambda a, b: [a, b, a],
        lambda a, b: (b, [[a]]),
        lambda a, b: Pair(a, [b, {"k": a}]),
        lambda a, b: collections.OrderedDict(z=a, y=b),
        lambda a, b: collections.defaultdict(list, k=a),
        lambda a, b: {1: a, "k": (b,)},
        lambda a, b: [],
        lambda a, b: [[], {}, ()],
    ],
)
def test_results_have_the_structure_of_the_fetches(session, two, build):
    fetches = build(two + 1, tf.no_op())
    for _ in range(2):
        assert repr(session.run(fetches)) == repr(build(np.float32(3), None))


def test_names_are_fetches(session, two):
    assert session.run(["two:0", b"two:0", "two"]) == [2, 2, None]


def test_strings_come_back_as_bytes(session):
    text = tf.placeholder(tf.string)
    copy = tf.identity(text)
    assert session.run(copy, {text: "é"}) == "é".encode()
    assert session.run(copy, {text: ["a", b"b\0"]}).tolist() == [b"a", b"b\0"]


def test_indexed_slices_can_be_fetched_and_fed(session):
    slices = tf.IndexedSlices(tf.constant([[1.0]]), tf.constant([2]), tf.constant([3, 1]))
    value = session.run(slices)
    np.testing.assert_equal([value.values, value.indices, value.dense_shape], [[[1]], [2], [3, 1]])
    dense = tf.convert_to_tensor(slices)
    assert_array_equal(session.run(dense, {slices: ([[5]], [0], [3, 1])}), [[5], [0], [0]])


@pytest.mark.parametrize(
    ("fetch", "error"),
    [
        (None, TypeError),
        (["two:0", None], TypeError),
        (3, TypeError),
        ([np.ones(2)], TypeError),
        ({"two:0"}, TypeError),
        ("absent:0", ValueError),
        ("two:1", ValueError),
        ("two:x", ValueError),
    ],
)
def test_a_bad_fetch(session, two, fetch, error):
    with pytest.raises(error, match="Cannot fetch"):
        session.run(fetch)
    assert session.run(two) == 2


def test_a_tensor_of_another_graph(session, two):
    with tf.Graph().as_default():
        stranger = tf.constant(1)
    with pytest.raises(ValueError, match="not an element of this graph"):
        session.run(stranger)
    with pytest.raises(TypeError, match="not an element of this graph"):
        session.run(two, {stranger: 1})


def test_fetched_arrays_own_their_memory(session, x, variable):
    constant = tf.constant([0.0, 0.0])
    fetches = [x, tf.identity(x), x[::-1], x * 1, constant, tf.zeros([2]), variable, variable + 0]
    fed = np.zeros(2, np.float32)
    for _ in range(3):
        for result in session.run(fetches, {x: fed}):
            assert_array_equal(result, [0, 0])
            result += 1
    assert_array_equal(fed, [0, 0])


def test_later_runs_leave_earlier_results_alone(session, x, variable):
    fetches = [x * 2, variable.assign_add([1, 1])]
    results = [session.run(fetches, {x: [n, n]}) for n in range(4)]
    assert_array_equal(results, [[[2 * n] * 2, [n + 1] * 2] for n in range(4)])


def test_a_variable_keeps_no_hold_on_a_fed_array(session, x, variable):
    fed = np.ones(2, np.float32)
    session.run(variable.assign(x), {x: fed})
    session.run(variable.assign_add([1, 1]))
    assert_array_equal(fed, [1, 1])
    fed[:] = 9
    assert_array_equal(session.run(variable), [2, 2])


# Feeds

VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)
LAYOUTS = {
    "list": VALUES.tolist(),
    "rows": tuple(VALUES),
    "integers": VALUES.astype(np.int64),
    "float64": VALUES.astype(np.float64),
    "strided": np.repeat(VALUES, 2, axis=1)[:, ::2],
    "reversed": VALUES[::-1, ::-1].copy()[::-1, ::-1],
    "fortran": np.asfortranarray(VALUES),
    "byte-swapped": VALUES.astype(VALUES.dtype.newbyteorder()),
    "read-only": np.frombuffer(VALUES.tobytes(), np.float32).reshape(2, 3),
    "unaligned": np.frombuffer(b"x" + VALUES.tobytes(), np.float32, offset=1).reshape(2, 3),
    "masked": np.ma.array(VALUES),
}


def test_any_layout_can_be_fed(session):
    matrix = tf.placeholder(tf.float32, [None, 3])
    doubled = matrix * 2
    for layout, value in LAYOUTS.items():
        assert_array_equal(session.run(doubled, {matrix: value}), VALUES * 2, layout, strict=True)


def test_shapes_and_the_order_of_feeds_may_change_between_runs(session, x):
    y = tf.placeholder(tf.float32)
    difference = x - y
    for size in [3, 0, 1, 3, *range(20)]:
        a = np.arange(size, dtype=np.float32)
        feeds = {x: a, y: 1} if size % 2 else {y: np.ones(size), x: a}
        assert_array_equal(session.run(difference, feeds), a - 1, strict=True)


def test_any_tensor_can_be_fed(session, x, two):
    variable = tf.Variable([0.0, 0.0], use_resource=False)
    session.run(variable.initializer)
    middle = tf.multiply(x, two, name="middle")
    result = middle + variable
    assert_array_equal(session.run(result, {x: [1, 2]}), [2, 4])
    assert_array_equal(session.run(result, {"x:0": [1, 2], two: 3}), [3, 6])
    assert_array_equal(session.run(result, {"middle:0": [7, 8]}), [7, 8])
    assert_array_equal(session.run(result, {middle: [7, 8], variable: [1, 1]}), [8, 9])
    assert_array_equal(session.run(variable), [0, 0])


def test_one_output_of_an_op_can_be_fed(session, x):
    left, right = tf.split(x, 2)
    assert session.run(left + right, {x: [1, 2], left: [10]}) == [12]


def test_a_fed_constant_is_not_folded_away(session):
    count = tf.constant(3)
    assert session.run(count * 2 + 1, {count: 5}) == 11


def test_a_tuple_of_tensors_can_be_fed(session, x, two):
    result = x * two
    assert session.run(result, {Pair(x, (two,)): Pair([3], (5,))}) == [15]
    with pytest.raises(ValueError, match="structure"):
        session.run(result, {(x, two): ([3],)})


@pytest.mark.parametrize(
    ("make_feeds", "error", "message"),
    [
        (lambda x: {"x": [1]}, TypeError, "not the name of a Tensor"),
        (lambda x: {"absent:0": [1]}, TypeError, "no op named 'absent'"),
        (lambda x: {x.op: [1]}, TypeError, "Cannot feed"),
        (lambda x: [(x, [1])], TypeError, "feed_dict must be a dict"),
        (lambda x: {x: x}, TypeError, "has no value"),
        (lambda x: {x: {}}, TypeError, "Cannot feed 'x:0'"),
        (lambda x: {x: ["a"]}, ValueError, "Cannot feed 'x:0'"),
        (lambda x: {x: [[1], [1, 2]]}, ValueError, "Cannot feed 'x:0'"),
        (lambda x: {x: [[1]]}, ValueError, r"'x:0'.*\(None,\).*shape \(1, 1\)\.\n.*name=\"x\""),
    ],
)
def test_a_bad_feed(session, x, make_feeds, error, message):
    result = x + 1
    assert session.run(result, {x: [1]}) == [2]
    with pytest.raises(error, match=message):
        session.run(result, make_feeds(x))
    assert session.run(result, {x: [2]}) == [3]


def test_an_integer_that_does_not_fit(session):
    count = tf.placeholder(tf.int32)
    with pytest.raises(TypeError, match="1099511627776 does not fit in int32"):
        session.run(count, {count: 2**40})


def test_a_list_of_integers_wraps_around_as_an_array_does(session):
    pixels = tf.placeholder(tf.uint8)
    assert session.run(pixels, {pixels: [300, -1]}).tolist() == [44, 255]


def test_list_devices(session):
    (device,) = session.list_devices()
    assert device.name == "/job:localhost/replica:0/task:0/device:CPU:0"
    assert device.device_type == "CPU"


# What runs


def test_only_what_is_needed_runs_and_only_once(session, x, two, variable):
    step = variable.assign_add([1, 1])
    unfed = x + step
    assert session.run(two) == 2
    session.run(unfed * 2, {unfed: [0, 0]})
    assert_array_equal(session.run(variable), [0, 0])
    session.run([step, step.op, step * 2])
    assert_array_equal(session.run(variable), [1, 1])


def test_the_graph_may_grow_between_runs(session, variable):
    step = variable.assign_add([1, 1])
    session.run(step)
    late = tf.Variable(10.0)
    session.run(late.initializer)
    assert_array_equal(session.run(step + late), [12, 12])
    assert_array_equal(session.run(step), [3, 3])


def test_sessions_do_not_share_variables(session, variable):
    other = tf.Session()
    other.run(variable.initializer)
    other.run(variable.assign([5, 5]))
    assert_array_equal(session.run(variable), [0, 0])


# Errors as it runs


def test_a_missing_feed(session):
    wanted, line = tf.placeholder(tf.float32, [2], name="wanted"), this_line()
    result = wanted + 1
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"must feed.*'wanted'") as caught:
        session.run(result)
    assert line in caught.value.message
    assert caught.value.op is wanted.op
    assert_array_equal(session.run(result, {wanted: [1, 2]}), [2, 3])


def test_shapes_that_turn_out_not_to_fit(session, x):
    total, line = tf.add(x, [1.0, 2.0], name="total"), this_line()
    for _ in range(2):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"'total'.*3.*2") as caught:
            session.run(total, {x: [1, 2, 3]})
        assert line in caught.value.message
        assert len(caught.value.message.splitlines()) == 2
        assert_array_equal(session.run(total, {x: [1, 2]}), [2, 4])


@pytest.mark.parametrize("index", [7, -1, 2**31 - 1])
def test_an_index_out_of_range(session, variable, index):
    indices = tf.placeholder(tf.int32, [2])
    picked, line = tf.gather(tf.constant([1.0, 2.0]), indices, name="pick"), this_line()
    step = variable.assign_add(picked)
    session.run(step, {indices: [1, 0]})
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"'pick'.*{index}") as caught:
        session.run(step, {indices: [0, index]})
    assert line in caught.value.message
    assert_array_equal(session.run(step, {indices: [1, 0]}), [4, 2])


@pytest.mark.parametrize("use_resource", [False, True])
def test_an_uninitialised_variable(session, use_resource):
    weight, line = tf.Variable(1.0, name="weight", use_resource=use_resource), this_line()
    result, other_line = weight * 2, this_line()
    with pytest.raises(tf.errors.FailedPreconditionError, match="weight") as caught:
        session.run(result)
    assert line in caught.value.message or other_line in caught.value.message
    session.run(weight.initializer)
    assert session.run(result) == 2


# Threads


def test_threads_run_overlapping_subgraphs(session, x):
    shared = tf.square(x) + 1
    heads = [tf.reduce_sum(shared * (number + 1)) for number in range(THREADS)]

    def work(number):
        for step in range(50):
            fed = np.full(100 + step % 3, number + step % 7, np.float32)
            value, total = session.run([shared, heads[number]], {x: fed})
            assert_array_equal(value, fed**2 + 1)
            assert total == (fed**2 + 1).sum() * (number + 1)

    in_threads(work)


@pytest.mark.parametrize("use_resource", [False, True])
def test_no_concurrent_update_is_lost(session, use_resource):
    a, b = (tf.Variable(np.zeros(5000, np.int32), use_resource=use_resource) for _ in range(2))
    session.run([a.initializer, b.initializer])
    ones = tf.ones([5000], tf.int32)
    steps = [tf.assign_add(v, ones, use_locking=True).op for v in (a, b)]

    def work(number):
        for _ in range(100):
            session.run(steps[::-1] if number % 2 else steps)

    in_threads(work)
    assert_array_equal(session.run([a, b]), 100 * THREADS)


def test_threads_may_build_while_others_run(session, x):
    def work(number):
        return [session.run(x + float(n), {x: [number]})[0] for n in range(3)]

    assert in_threads(work) == [[n, n + 1, n + 2] for n in range(THREADS)]


# The life of a session


def test_a_with_block_sets_the_defaults_and_then_closes():
    with tf.Session(graph=tf.Graph()) as session:
        three = tf.constant(3)
        assert three.graph is session.graph
        assert three.eval() == 3
        assert in_threads(lambda _: tf.get_default_session()) == [None] * THREADS
    assert tf.get_default_session() is None
    assert tf.get_default_graph() is not session.graph
    session.close()
    for fetch in (three, []):
        with pytest.raises(RuntimeError, match="closed Session"):
            session.run(fetch)


def test_eval_and_run_need_a_session(session, x, variable):
    step = variable.assign(x).op
    with pytest.raises(ValueError, match="no default session"):
        step.run({x: [1, 2]})
    with session.as_default():
        assert step.run({x: [1, 2]}) is None
    assert_array_equal((variable + x).eval({x: [1, 1]}, session), [2, 3])
    with pytest.raises(ValueError, match="another graph"):
        x.eval(session=tf.Session(graph=tf.Graph()))


def test_an_interactive_session_is_the_default_until_it_closes(two):
    first, second = tf.InteractiveSession(), tf.InteractiveSession(graph=tf.Graph())
    assert tf.constant(1).eval() == 1
    second.close()
    assert tf.get_default_session() is first
    assert (two + tf.constant(1.0)).eval() == 3
    first.close()
    assert tf.get_default_session() is None


def test_make_callable(session, x, two):
    function = session.make_callable({"product": x * two, "op": two.op}, [x, "two:0"])
    assert function([3], 4) == {"product": [12], "op": None}
    assert session.make_callable(two, accept_options=True)(options=tf.RunOptions()) == 2
    with pytest.raises(TypeError, match="Expected 2 values"):
        function([3], 4, 5)
    with pytest.raises(TypeError, match="must be a list"):
        session.make_callable(two, x)
    with pytest.raises(TypeError, match="Cannot fetch None"):
        session.make_callable(None)


def test_an_empty_graph(session):
    with pytest.raises(RuntimeError, match="graph is empty"):
        session.run("x:0")


def test_bad_arguments():
    with pytest.raises(TypeError, match="Pass it as `graph=`"):
        tf.Session(tf.Graph())
    with pytest.raises(TypeError, match="graph must be"):
        tf.Session(graph=3)
    with pytest.raises(TypeError, match="config must be"):
        tf.Session(config={})
    with pytest.raises(ValueError, match="must not be negative"):
        tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=-1))


def test_soft_placement(session, x, capsys):
    with tf.device("/gpu:0"):
        result = tf.negative(x, name="result")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"'result'.*GPU:0"):
        session.run(result, {x: [1]})
    config = tf.ConfigProto(allow_soft_placement=True, log_device_placement=True)
    assert tf.Session(config=config).run(result, {x: [1]}) == [-1]
    assert "result: (Neg): /job:localhost/replica:0/task:0/device:CPU:0" in capsys.readouterr().out


def test_a_timeout(session, two):
    slow = tf.py_func(lambda value: time.sleep(0.01) or value, [two], tf.float32) + 1
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(slow, options=tf.RunOptions(timeout_in_ms=1))
    with pytest.raises(tf.errors.DeadlineExceededError):
        tf.Session(config=tf.ConfigProto(operation_timeout_in_ms=1)).run(slow)
    assert session.run(slow) == 3
