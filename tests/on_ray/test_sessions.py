"""This process is a worker, and other tasks have processes of their own."""

import contextlib
import functools
import subprocess
import threading
import time

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.core import waiting
from headrace._src.distribute import envelopes
from headrace._src.training import cuts
from headrace.extend import OpDef, Spec, register_op
from tests import random_control_flow
from tests.on_ray import tasks
from tests.test_devices import scattering

CLUSTER = tasks.new_cluster(ps=2, worker=3)
PS, OTHER_PS = "/job:ps/task:0", "/job:ps/task:1"


@pytest.fixture(scope="module")
def servers():
    processes = [tasks.start(CLUSTER, "ps", index) for index in (0, 1)]
    yield tf.train.Server(CLUSTER, "worker", 0), processes
    tasks.kill(*processes)


@pytest.fixture
def target(servers):
    tf.Session.reset(servers[0].target, config=tf.ConfigProto(device_filters=["/job:ps"]))
    return servers[0].target


def regression():
    with tf.device(PS):
        w = tf.Variable(tf.zeros([3, 1]), name="w")
    with tf.device(OTHER_PS):
        b = tf.Variable(0.0, name="b", use_resource=True)
    with tf.device("/job:worker"):
        x = tf.random.normal([20, 3], seed=1)
        loss = tf.reduce_mean((x @ w + b - tf.reduce_sum(x, 1, True) - 1) ** 2)
        return w, b, tf.train.AdamOptimizer(0.1).minimize(loss)


def test_training_gives_what_one_process_does(target, tmp_path):
    w, b, train = regression()
    saver, results = tf.train.Saver(), []
    for session in tf.Session(config=tf.ConfigProto(allow_soft_placement=True)), tf.Session(target):
        session.run(tf.global_variables_initializer())
        for _ in range(20):
            session.run(train)
        path = saver.save(session, tmp_path / "model")
        session.run(train)
        saver.restore(session, path)
        results.append(np.append(*session.run([w, b])))
    np.testing.assert_allclose(*results, 1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_control_flow_and_its_gradient_across_tasks(target, seed):
    with tf.device(scattering(seed, [PS, f"{OTHER_PS}/cpu:1", "/job:worker"])):
        random_control_flow.build(tf, seed)
    random_control_flow.check(tf.Session(target), seed, runs=1)


def test_a_whole_loop_strings_and_a_users_op_on_another_task(target):
    cube = register_op(OpDef("Cube", "x: T", lambda x: Spec(x.dtype, x.shape), lambda x: x * x * x))
    seen = []
    with tf.device(PS):
        total = tf.while_loop(lambda x: x < 100, lambda x: cube(x), [2.0])
        text = tf.strings.upper(tf.as_string(total, precision=0) + " steps")
        note = tf.py_func(seen.append, [text], [])
    assert tf.Session(target).run([text, note])[0] == b"512 STEPS"
    assert seen == [b"512 STEPS"]


def test_an_error_crosses_tasks_and_leaves_the_session_usable(target):
    index = tf.placeholder(tf.int32, [])
    with tf.device(PS):
        row = tf.gather([1.0, 2.0], index)
    with tf.device(OTHER_PS):
        result = -row
    session = tf.Session(target)
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"(?s)7 is not in \[0, 2\).*test_sessions"
    ):
        session.run(result, {index: 7})
    assert session.run(result, {index: 1}) == -2


@pytest.mark.parametrize("length", [0, 10, 20_000, 300_000, 5_000_000])
def test_values_of_each_size_go_there_and_back_and_across(target, length):
    x, value = tf.placeholder(tf.int32), np.arange(length, dtype=np.int32)
    with tf.device(PS):
        first = x + 1
    with tf.device(OTHER_PS):
        second = first * x[::-1]
    session = tf.Session(target)
    early = session.run([first, second], {x: value})
    session.run([first, second], {x: -value})
    np.testing.assert_equal(early, [value + 1, (value + 1) * value[::-1]])


def test_devices_are_checked_against_the_task(target):
    with tf.device(f"{PS}/cpu:2"):
        x = tf.random.uniform([])
    with pytest.raises(
        tf.errors.InvalidArgumentError, match="job:ps/replica:0/task:0/device:CPU:1"
    ):
        tf.Session(target).run(x)


def test_a_task_that_never_starts_is_named(target, monkeypatch, caplog):
    monkeypatch.setenv("HEADRACE_CLUSTER_WAIT", "0.4")
    with tf.device("/job:worker/task:2"):
        x = tf.random.uniform([])
    with pytest.raises(
        tf.errors.UnavailableError, match=r"0\.4 s for /job:worker/replica:0/task:2"
    ):
        tf.Session(target).run(x)
    assert "Waiting for /job:worker/replica:0/task:2" in caplog.text


def test_another_process_reaches_a_task_that_has_a_session(target):
    with tf.device("/job:worker/task:0"):
        v = tf.Variable(1.0, name="v")
    session = tf.Session(target)
    session.run(v.initializer)
    code = """
        with tf.device("/job:worker/task:0"):
            v = tf.Variable(0.0, name="v")
        print(tf.Session(server.target).run(v.assign_add(2.0)))
    """
    with tasks.start(
        CLUSTER, "worker", 1, code, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as other:
        assert other.stdout.read() == "3.0\n"
    assert session.run(v) == 3


def shared_queue():
    with tf.device(PS):
        return tf.FIFOQueue(4, tf.int32, [()], shared_name="work")


def test_a_dequeue_that_times_out_takes_nothing(target):
    queue, session = shared_queue(), tf.Session(target)
    take = queue.dequeue()
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(take, options=tf.RunOptions(timeout_in_ms=300))
    tf.Session(target).run(shared_queue().enqueue(5))
    assert session.run(take) == 5


def test_a_dead_clients_dequeue_takes_nothing(target):
    code = """
        with tf.device("/job:ps/task:0"):
            queue = tf.FIFOQueue(4, tf.int32, [()], shared_name="work")
        session = tf.Session(server.target)
        print(session.run(queue.dequeue()), flush=True)
        session.run(queue.dequeue_many(2))
    """
    queue, session = shared_queue(), tf.Session(target)
    other = tasks.start(CLUSTER, "worker", 1, code, stdout=subprocess.PIPE)
    session.run(queue.enqueue_many([[7, 8]]))
    assert other.stdout.readline() == "7\n"
    size = queue.size()
    tasks.eventually(lambda: session.run(size) == 0)  # What a dequeue waits with is not counted.
    tasks.kill(other)
    tasks.eventually(lambda: session.run(size) == 1)
    assert session.run(queue.dequeue()) == 8


def test_a_dataset_stays_with_its_client(target):
    with tf.device(PS):
        total = tf.Variable(0, dtype=tf.int64)
        numbers = tf.data.Dataset.range(4).map(lambda x: x * x)
        add = total.assign_add(tf.data.make_one_shot_iterator(numbers).get_next())
    session = tf.Session(target)
    session.run(total.initializer)
    assert [session.run(add) for _ in range(4)] == [0, 1, 5, 14]
    with pytest.raises(tf.errors.OutOfRangeError):
        session.run(add)


def test_a_client_that_is_no_task(target):
    x = tf.placeholder(tf.float32)
    v = tf.Variable(2.0)
    session = tf.Session(f"grpc://{CLUSTER['ps'][1]}")
    session.run(v.initializer)
    assert session.run(tf.py_func(np.sqrt, [v * x], tf.float32), {x: 8}) == 4


def test_a_killed_task_is_named_and_can_be_started_again(target, servers):
    w, _, train = regression()
    session, processes = tf.Session(target), servers[1]
    session.run(tf.global_variables_initializer())
    tasks.kill(processes[0])
    with pytest.raises(tf.errors.UnavailableError, match="/job:ps/replica:0/task:0 has died"):
        while True:
            session.run(train)
    processes[0] = tasks.start(CLUSTER, "ps", 0)
    assert not tf.Session(target).run(tf.is_variable_initialized(w))
    with pytest.raises(tf.errors.UnavailableError):
        session.run(train)


def test_a_steady_step_is_one_message_and_still_reads_what_others_have_written(target, monkeypatch):
    with tf.device(PS):
        w, scale = tf.Variable(1.0, name="w"), tf.Variable(1.0, name="scale")
    with tf.device("/job:worker"):
        seen = w * scale
    step, value = w.assign_add(tf.sign(seen)).op, tf.placeholder(tf.float32, [])
    change = scale.assign(value)
    session, other = tf.Session(target), tf.Session(target)
    session.run(tf.global_variables_initializer())
    pack, messages = envelopes.pack, []
    monkeypatch.setattr(envelopes, "pack", lambda *x: messages.append(x) or pack(*x))
    for round_ in range(3):
        other.run(change, {value: round_ + 1})
        assert [session.run([seen, step])[0] for _ in range(4)] == [
            (4 * round_ + n + 1) * (round_ + 1) for n in range(4)
        ]
    del messages[:]
    assert [session.run([seen, step])[0] for _ in range(5)] == [39, 42, 45, 48, 51]
    assert len(messages) == 5


def waiting_beside(other, device, in_a_loop=False):
    """A step that waits for ever on `device`. What `other` makes meanwhile never comes here."""
    with tf.device(device):
        queue = tf.FIFOQueue(1, tf.int32, [()])

    def take(total):
        with tf.device(device):
            total += queue.dequeue()
        with tf.device("/job:worker/task:0"):
            return total * 2

    taken = tf.while_loop(lambda x: x < 9, take, [0]) if in_a_loop else take(0)
    with tf.device(OTHER_PS):
        made = other(taken)
    with tf.device(PS):
        return taken + made


PATIENTLY = tf.RunOptions(timeout_in_ms=60_000)


@pytest.mark.parametrize("in_a_loop", [False, True])
@pytest.mark.parametrize("device", [PS, "/job:worker/task:0"])
def test_an_error_on_one_task_ends_a_wait_on_another(target, device, in_a_loop):
    step = waiting_beside(lambda _: tf.Variable(1, name="unset") * 2, device, in_a_loop)
    with pytest.raises(tf.errors.FailedPreconditionError, match="unset"):
        tf.Session(target).run(step, options=PATIENTLY)


@contextlib.contextmanager
def losing_the_other_server(servers):
    """Gives what has it killed a second later. The block must end for that reason."""
    killer = threading.Timer(1, tasks.kill, [servers[1][1]])
    try:
        with pytest.raises(tf.errors.UnavailableError, match="/job:ps/replica:0/task:1 has died"):
            yield killer.start
    finally:
        killer.cancel()
        tasks.kill(servers[1][1])
        servers[1][1] = tasks.start(CLUSTER, "ps", 1)


def test_a_wait_ends_when_a_task_that_is_needed_after_it_dies(target, servers):
    step = waiting_beside(lambda taken: taken + tf.Variable(1), PS)
    session = tf.Session(target)
    session.run(tf.global_variables_initializer())
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(step, options=tf.RunOptions(timeout_in_ms=1000))
    with losing_the_other_server(servers) as kill_soon:
        kill_soon()
        session.run(step, options=PATIENTLY)


def chief_of_two(is_trained=True):
    with tf.device(PS):
        step, w = tf.train.get_or_create_global_step(), tf.Variable(1.0)
    with tf.device(OTHER_PS):
        scale = tf.Variable(2.0, trainable=is_trained)
    with tf.device("/job:worker/task:0"):
        optimizer = tf.train.SyncReplicasOptimizer(tf.train.GradientDescentOptimizer(0.1), 2)
        train = optimizer.minimize(w * scale, step)
    return train, [optimizer.make_session_run_hook(True)]


@pytest.mark.parametrize("is_trained", [True, False])
def test_a_chief_that_waits_for_a_gradient_notices_a_lost_server(target, servers, is_trained):
    train, hooks = chief_of_two(is_trained)
    session = tf.train.SingularMonitoredSession(hooks, master=target)
    with losing_the_other_server(servers) as kill_soon, session:
        kill_soon()
        session.run(train, options=PATIENTLY)


def test_a_chief_that_waits_for_its_workers_to_start_notices_a_lost_server(
    target, servers, tmp_path
):
    hooks = [*chief_of_two()[1], tf.train.CheckpointSaverHook(tmp_path, save_steps=5)]
    killer = tf.train.SessionRunHook()
    hooks = [killer, *cuts.with_cuts(hooks, True, tmp_path)]
    with losing_the_other_server(servers) as kill_soon:
        killer.after_create_session = lambda *_: kill_soon()
        create = functools.partial(tf.train.SingularMonitoredSession, hooks, master=target)
        waiting.call_limited(create, deadline=time.monotonic() + 60)
