"""Accumulators, and synchronous workers as threads on one session."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace
import headrace.compat.v1 as tf
from headrace._src.core import waiting
from tests import cluster_graphs
from tests.variable_kinds import both_kinds

BRIEFLY = tf.RunOptions(timeout_in_ms=20)


def test_accumulators():
    mean, total = (cluster_graphs.accumulate(headrace, kind) for kind in ("MEAN", "SUM"))
    assert mean == [2, 2, [2.5, -2.5], [0, 3, 4], [[1], [2.5], [4]], [5, 1], 0, 0]
    assert (total[2], total[4]) == ([5, -5], [[1], [5], [4]])


def test_a_take_waits_and_a_name_is_shared():
    one, same = (tf.ConditionalAccumulator(tf.float32, shared_name="a") for _ in range(2))
    session, take, give = tf.Session(), one.take_grad(2), same.apply_grad(3.0)
    session.run(give)
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(take, options=BRIEFLY)
    with ThreadPoolExecutor() as pool:
        taken = pool.submit(session.run, take)
        session.run(give)
    assert taken.result() == 3


def test_bad_gradients():
    dense = tf.ConditionalAccumulator(tf.float32)
    sparse = tf.SparseConditionalAccumulator(tf.float32, [3, 2])
    session = tf.Session()
    session.run(dense.apply_grad([1, 2]))
    for op, message in [
        (dense.apply_grad([1]), "shapes"),
        (dense.take_grad(0), "positive"),
        (sparse.apply_grad([3], [[1, 2]]), "index 3"),
        (sparse.apply_grad([0], [[1]]), "shapes"),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            session.run(op)


class Job(tf.train.SessionCreator):
    """Workers whose gradient is what they are fed, plus `pull` times the weight."""

    def __init__(self, required, count, pull=0.0, resource=True, device="/job:worker/task:{}"):
        with tf.device("/job:ps"), tf.variable_scope("", use_resource=resource):
            self.step, self.weight = tf.train.get_or_create_global_step(), tf.Variable(0.0)
        self.fed = tf.placeholder(tf.float32, [])
        self.optimizers, self.trains = [], []
        for task in range(count):
            descent = tf.train.GradientDescentOptimizer(1.0)
            self.optimizers.append(tf.train.SyncReplicasOptimizer(descent, required, count))
            with tf.device(device.format(task)):
                pairs = [(self.fed + pull * self.weight, self.weight)]
                self.trains.append(self.optimizers[-1].apply_gradients(pairs, self.step))
        config = tf.ConfigProto(allow_soft_placement=True, operation_timeout_in_ms=60_000)
        self.session = tf.Session(config=config)
        self.session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])

    def create_session(self):
        return self

    def __getattr__(self, name):
        return getattr(self.session, name)

    def close(self):
        """The session stands for the cluster, which outlives each worker's use of it."""

    def start(self):
        self.run(self.optimizers[0].chief_init_op)
        self.run([optimizer.local_step_init_op for optimizer in self.optimizers[1:]])

    def deliver(self, task, gradient):
        """The worker gives up waiting, as one that is killed would."""
        patience = waiting.Cancellation()
        limits = {"cancellation": patience, "on_stall": lambda _: patience.cancel("It gave up.")}
        with pytest.raises(tf.errors.CancelledError):
            waiting.call_limited(self.run, self.trains[task], {self.fed: gradient}, **limits)

    def update(self, options=None):
        self.run(self.optimizers[0].get_chief_queue_runner().enqueue_ops, options=options)
        return self.run(self.weight)

    def work(self, task, last_step, *hooks):
        hooks = [self.optimizers[task].make_session_run_hook(task == 0), *hooks]
        with self.graph.as_default():
            stop = tf.train.StopAtStepHook(last_step=last_step)
            session = tf.train.MonitoredSession(self, [*hooks, stop])
        runs = 0
        with session:
            while not session.should_stop():
                session.run(self.trains[task], {self.fed: task + 1})
                runs += 1
        return runs

    def work_together(self, last_steps, *chief_hooks):
        with ThreadPoolExecutor(len(last_steps)) as pool:
            hooks = [chief_hooks, *[()] * len(last_steps)]
            jobs = [pool.submit(self.work, n, last, *hooks[n]) for n, last in enumerate(last_steps)]
        return [job.result() for job in jobs]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
def test_gradients_are_summed_in_the_order_of_the_workers(order):
    job, gradients = Job(3, 3), [1e8, -1e8, 3]
    job.start()
    for task in order:
        job.deliver(task, gradients[task])
    assert job.update() == -1


def test_a_worker_counts_once_in_a_step():
    job = Job(2, 2)
    job.start()
    job.deliver(1, 2)
    job.deliver(1, 100)
    with pytest.raises(tf.errors.DeadlineExceededError):
        job.update(BRIEFLY)
    job.deliver(0, 4)
    assert job.update() == -3


def test_a_late_backup_is_dropped_and_catches_up():
    job = Job(2, 3)
    job.start()
    job.deliver(0, 1)
    job.deliver(2, 3)
    assert job.update() == -2
    assert job.run(job.trains[1], {job.fed: 100}) == 1
    job.run(job.optimizers[0].local_step_init_op)
    job.deliver(0, 1)
    job.deliver(1, 1)
    assert job.update() == -3


def test_a_chief_that_starts_again_drops_what_was_delivered():
    job = Job(2, 2)
    job.start()
    job.deliver(1, 100)
    job.start()
    job.deliver(0, 1)
    job.deliver(1, 1)
    assert job.update() == -1


def descended(steps, fed):
    weight = np.float32(0)
    for _ in range(steps):
        weight -= sum(np.float32(x) + np.float32(0.125) * weight for x in fed) / np.float32(
            len(fed)
        )
    return weight


@both_kinds
def test_threads_train_as_one_program_would(resource):
    job = Job(3, 3, 0.125, resource)
    assert job.work_together([20] * 3) == [20] * 3
    assert job.run(job.weight) == descended(20, [1, 2, 3])


def test_fewer_workers_than_gradients():
    job = Job(5, 2, 0.125)
    assert job.work_together([4, 4]) == [12, 8]
    assert job.run(job.weight) == descended(4, [1, 1, 1, 2, 2])


def test_workers_whose_devices_name_no_task():
    job = Job(2, 2, 0.125, device="/job:worker")
    assert job.work_together([6, 6]) == [6, 6]
    assert job.run(job.weight) == descended(6, [1, 2])


def test_workers_stop_when_the_chief_does():
    job = Job(2, 2)
    assert job.work_together([3, 100]) == [3, 3]


def test_workers_outlast_the_recovery_of_the_chief():
    class Failing(tf.train.SessionRunHook):
        runs = 0

        def before_run(self, run_context):
            self.runs += 1
            if self.runs == 3:
                raise tf.errors.UnavailableError(None, None, "lost")

    job = Job(2, 2, 0.125)
    job.work_together([6, 6], Failing())
    assert job.run(job.weight) == descended(6, [1, 2])


def test_under_a_supervisor_with_sparse_gradients_and_averages():
    table, step = tf.Variable(np.ones((3, 1))), tf.train.get_or_create_global_step()
    averages = tf.train.ExponentialMovingAverage(0.5)
    descent = tf.train.GradientDescentOptimizer(1.0)
    optimizer = tf.train.SyncReplicasOptimizer(descent, 1, 1, averages, [table])
    train = optimizer.minimize(tf.reduce_sum(tf.gather(table, [2, 0, 2])), step)
    tokens, supervisor = optimizer.get_init_tokens_op(), tf.train.Supervisor()
    with supervisor.managed_session() as session:
        supervisor.start_queue_runners(session, [optimizer.get_chief_queue_runner()])
        session.run(tokens)
        assert session.run(train) == 1
        assert_array_equal(session.run(table), [[0], [1], [-1]])
        assert_array_equal(session.run(averages.average(table)), [[0.5], [1], [0]])


def test_the_graph_trains_from_a_file():
    result = cluster_graphs.run_sync_graph(headrace, cluster_graphs.sync_graph(headrace, True))
    table, scale = cluster_graphs.TABLE.copy(), 0.5
    for _ in range(3):
        rows = table[[1, 4]]
        table[[1, 4]], scale = rows * (1 - 0.002 * scale**2), scale * (1 - 0.002 * (rows**2).sum())
    assert_allclose(result, table, rtol=1e-5)


def test_misuse():
    optimizer = tf.train.SyncReplicasOptimizer(tf.train.GradientDescentOptimizer(1), 2)
    with pytest.raises(ValueError, match="before get_init_tokens_op"):
        optimizer.get_init_tokens_op()
    with pytest.raises(ValueError, match="global_step"):
        optimizer.minimize(tf.square(tf.Variable(1.0)))


@both_kinds
def test_a_step_goes_to_the_server_twice(resource):
    with tf.device(tf.train.replica_device_setter(1, worker_device="/job:worker/task:0")):
        weights = [tf.Variable([1.0], use_resource=resource) for _ in range(2)]
        optimizer = tf.train.SyncReplicasOptimizer(tf.train.AdamOptimizer(), 2)
        train = optimizer.minimize(weights[0] * weights[1], tf.train.get_or_create_global_step())
    visits = {}
    for op in tf.get_default_graph().get_operations():
        is_remote = op.device.startswith("/job:ps")
        before = [*(x.op for x in op.inputs), *op.control_inputs]
        counts = [visits[x] + (is_remote and x.device != op.device) for x in before]
        visits[op] = max([*counts, is_remote])
    assert visits[train.op] == 2
    assert visits[optimizer.get_chief_queue_runner().enqueue_ops[0]] == 1
