"""Blocks of examples that go through whole chains of kernels. RANDOM_NETWORKS=500 runs more."""

import os

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.backends.cpu import executable, support
from headrace._src.compiler import memory, sweep_plans
from headrace._src.ir import nodes
from tests.native import last_step
from tests.random_networks import RandomNetwork
from tests.test_random_graphs import compare

SEEDS = range(int(os.environ.get("RANDOM_NETWORKS", "12")))


@pytest.fixture(autouse=True)
def any_size(monkeypatch):
    """Small programs are swept, as only large ones would be."""
    monkeypatch.setenv("HEADRACE_JIT", "always")
    monkeypatch.setattr(sweep_plans, "_WORTH_A_SWEEP", 0)


def sweeps_of(session):
    calls = (task for task, _ in last_step(session).walk() if isinstance(task, memory.Call))
    return [call for call in calls if isinstance(call.node, nodes.Sweep)]


def two_steps(network, threads=0):
    with tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=threads)) as session:
        session.run(tf.global_variables_initializer())
        results = [x for _ in range(2) for x in session.run(network.fetches, network.feeds)[0]]
        return results + session.run(tf.global_variables())


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_network_trains_as_it_does_interpreted(seed, monkeypatch):
    network = RandomNetwork(tf, seed)
    compiled = two_steps(network)
    monkeypatch.setenv("HEADRACE_JIT", "never")
    for got, wanted in zip(compiled, two_steps(network), strict=True):
        np.testing.assert_allclose(got, wanted, 1e-8, 1e-11, strict=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_gives_what_it_does_interpreted(seed, monkeypatch):
    monkeypatch.setattr(sweep_plans, "_FEWEST_EXAMPLES", 2)
    compare(1000 + seed, monkeypatch)


@pytest.mark.parametrize("seed", range(2))
def test_the_number_of_threads_does_not_change_a_bit(seed, monkeypatch):
    network = RandomNetwork(tf, seed, layers=2)
    monkeypatch.setattr(executable, "usable_cores", lambda: 64)
    one, *others = (two_steps(network, threads) for threads in (1, 2, 64))
    np.testing.assert_equal(others, [one, one])


def test_the_memory_of_a_chain_does_not_grow_with_the_batch():
    x = y = tf.placeholder("float32", [None, 20])
    weights = [tf.Variable(np.eye(20, dtype="float32")) for _ in range(3)]
    for kernel in weights:
        y = tf.tanh(y @ kernel)
    gradients, sizes = tf.gradients(y, weights), []
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for batch in (4096, 40_960):
            (first, *_) = session.run(gradients, {x: np.zeros((batch, 20))})
            assert not first.any() and len(sweeps_of(session)) == 1
            sizes.append(last_step(session).arena_bytes)
    assert sizes[1] < 1.5 * sizes[0]


def recurrence(steps, table=None):
    """Loops over a batch of 32, and reads a row of the table in each iteration."""
    kernel = tf.constant(np.eye(8, dtype="float32"))
    start = tf.placeholder_with_default(np.ones((32, 8), "float32"), [32, 8])

    def step(t, h):
        return t + 1, h @ kernel + (0 if table is None else tf.gather(table, t))

    _, h = tf.while_loop(lambda t, _: t < steps, step, [0, start @ kernel])
    return h, {start: np.ones((32, 8))}


def test_a_check_inside_a_swept_loop_says_what_was_wrong():
    steps = tf.placeholder("int32", [])
    h, feeds = recurrence(steps, tf.ones([5]))
    with tf.Session() as session:
        assert (session.run(h, feeds | {steps: 5}) == 6).all()
        (sweep,) = sweeps_of(session)
        assert any(isinstance(task, memory.Call) for task in sweep.bodies[0].tasks)
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"= 5 is not in \[0, 5\)"):
            session.run(h, feeds | {steps: 9})


def test_a_swept_loop_stops_at_its_deadline():
    steps = tf.placeholder("int32", [])
    h, feeds = recurrence(steps)
    with tf.Session() as session:
        assert (session.run(h, feeds | {steps: 3}) == 1).all() and sweeps_of(session)
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(h, feeds | {steps: 2**31 - 1}, tf.RunOptions(timeout_in_ms=30))


def test_a_swept_loop_stops_at_its_deadline_with_more_threads_than_shares(monkeypatch):
    for module in (executable, support):
        monkeypatch.setattr(module, "usable_cores", lambda: 9)
    steps = tf.placeholder("int32", [])
    h, feeds = recurrence(steps)
    with tf.Session() as session:
        for _ in range(8):
            session.run(h, feeds | {steps: 3})
            with pytest.raises(tf.errors.DeadlineExceededError):
                session.run(h, feeds | {steps: 2**31 - 1}, tf.RunOptions(timeout_in_ms=5))


def test_a_tile_along_the_batch_is_not_cut_into_blocks():
    rng = np.random.default_rng(0)
    data, scales, kernel = rng.normal(size=(48, 5)), rng.normal(size=16), rng.normal(size=(5, 5))
    x, scale = tf.placeholder("float64", [48, 5]), tf.placeholder("float64", [16])
    y = (tf.tanh(x @ kernel) * tf.tile(scale, [3])[:, None]) @ kernel
    with tf.Session() as session:
        got = session.run(y, {x: data, scale: scales})
        assert sweeps_of(session)
    wanted = (np.tanh(data @ kernel) * np.tile(scales, 3)[:, None]) @ kernel
    np.testing.assert_allclose(got, wanted)


def test_a_counted_loop_that_never_starts_adds_nothing_to_its_total():
    starts, x = tf.placeholder("bool", []), tf.placeholder("float32", [6, 2, 9])

    def step(_, t, total):
        return t + 1 < 6, t + 1, total + tf.matmul(2 * x[t], x[t] + 1, transpose_a=True)

    *_, total = tf.while_loop(lambda goes_on, *_: goes_on, step, [starts, 0, tf.ones([9, 9])])
    with tf.Session() as session:
        for flag, wanted in ((True, 49), (False, 1)):
            assert (session.run(total, {starts: flag, x: np.ones(x.shape)}) == wanted).all()


def test_a_recurrent_layers_weights_get_their_gradient_from_one_product():
    x = tf.placeholder("float32", [16, 10, 24])
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.BasicRNNCell(40), x, dtype="float32")
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(tf.gradients(outputs, tf.trainable_variables()), {x: np.ones(x.shape)})
        (sweep,) = sweeps_of(session)
    (body,) = sweep.bodies
    loops = [task.bodies[0] for task in body.tasks if isinstance(task, memory.Call)]
    columns = [[k.product.column.extent for k, _ in loop.kernels() if k.product] for loop in loops]
    assert columns == [[40], [40]]  # Backwards too, since nothing wants the input's 24.


def test_windows_that_overlap_are_not_stored_for_a_sweep_over_rows():
    image = tf.placeholder("float32", [1, 32, 32, 16])
    x = tf.nn.depthwise_conv2d(image, tf.random.normal([3, 3, 16, 1]), [1] * 4, "SAME")
    for _ in range(3):
        x = tf.nn.relu(tf.nn.conv2d(x, np.eye(16, dtype="float32")[None, None], 1, "SAME"))
    with tf.Session() as session:
        assert not session.run(x, {image: np.zeros(image.shape)}).any()
        assert sweeps_of(session) and last_step(session).arena_bytes < 4 * (32 * 32 * 16 * 4)
