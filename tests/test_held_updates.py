"""A checkpoint of an asynchronous job has all of an update or none, with threads for workers."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import headrace.compat.v1 as tf
from headrace._src.distribute import gate

CONFIG = tf.ConfigProto(device_count={"CPU": 2}, operation_timeout_in_ms=60_000)


class Job:
    """Its update adds 1 to a variable on each device, and stops between them until it is let go."""

    def __init__(self, folder, shape=lambda update: update()):
        self.is_midway, self.may_go_on = threading.Event(), threading.Event()
        self.prefix, self.error = str(folder / "model"), None
        with tf.device("/cpu:0"):
            self.first = tf.Variable(0, name="first", use_resource=True)
        with tf.device("/cpu:1"):
            self.second = tf.Variable(0, name="second", use_resource=True)
        self.update, self.saver = shape(self._update), tf.train.Saver()
        target = tf.train.Server.create_local_server(CONFIG).target
        self.chief, self.worker = (tf.Session(target, config=CONFIG) for _ in range(2))
        self.chief.run(tf.global_variables_initializer())

    def _update(self):
        with tf.control_dependencies([self.first.assign_add(1)]):
            one = tf.py_func(self._pause, [], tf.int64)
        return tf.identity(self.second.assign_add(tf.cast(tf.reshape(one, []), tf.int32)))

    def _pause(self):
        self.is_midway.set()
        assert self.may_go_on.wait(60)
        if self.error:
            raise self.error
        return 1

    def save(self):
        path = self.saver.save(self.chief, self.prefix, self.second, write_meta_graph=False)
        values = [tf.train.load_variable(path, name) for name in ("first", "second")]
        assert path.endswith(f"-{values[1]}")
        return values

    def save_midway(self, meanwhile):
        """`meanwhile` is called once the saver has found the update."""
        has_asked, hold = threading.Event(), gate.Gate.hold
        with ThreadPoolExecutor() as pool, pytest.MonkeyPatch.context() as patch:
            patch.setattr(gate.Gate, "hold", lambda *x: (hold(*x), has_asked.set())[0])
            pool.submit(self.worker.run, self.update)
            try:
                assert self.is_midway.wait(60)
                saved = pool.submit(self.save)
                assert has_asked.wait(60)
                meanwhile()
                return saved.result(60)
            finally:
                self.may_go_on.set()


def in_a_branch(update):
    return tf.cond(tf.placeholder_with_default(True, []), update, lambda: 0)


def in_a_loop(update):
    return tf.while_loop(lambda n: n < 3, lambda n: update(), [0])


@pytest.mark.parametrize(("shape", "count"), [(lambda x: x(), 1), (in_a_branch, 1), (in_a_loop, 3)])
def test_a_save_waits_for_an_update_that_has_begun(shape, count, tmp_path):
    job = Job(tmp_path, shape)
    assert job.save_midway(job.may_go_on.set) == [count, count]


def test_a_save_does_not_wait_for_an_update_that_has_failed(tmp_path):
    job = Job(tmp_path)
    job.error = ValueError()
    assert job.save_midway(job.may_go_on.set) == [1, 0]


def test_a_save_does_not_wait_for_a_session_that_has_closed(tmp_path):
    job = Job(tmp_path)
    assert job.save_midway(job.worker.close) == [1, 0]


def test_a_save_gives_up_on_a_frozen_worker_and_says_so(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("HEADRACE_CLUSTER_WAIT", "0.05")
    assert Job(tmp_path).save_midway(lambda: None) == [1, 0]
    assert "this checkpoint may mix steps" in caplog.text


def test_a_step_that_is_blocked_between_its_writes_is_cut_there(tmp_path, monkeypatch):
    monkeypatch.setattr(gate, "_STUCK_SECONDS", 0.01)
    job, queue = Job(tmp_path), tf.FIFOQueue(1, tf.int32, [()])
    with tf.control_dependencies([job.first.assign_add(1)]):
        update = job.second.assign_add(queue.dequeue())
    enqueue, first = queue.enqueue(1), job.first.read_value()
    with ThreadPoolExecutor() as pool:
        done = pool.submit(job.worker.run, update)
        while not job.chief.run(first):
            pass
        assert job.save() == [1, 0]
        job.worker.run(enqueue)
        assert done.result() == 1


def test_updates_do_not_wait_for_each_other_but_wait_for_a_save(tmp_path):
    job, briefly = Job(tmp_path), tf.RunOptions(timeout_in_ms=100)
    both = [job.first.assign_add(10), job.second.assign_add(10)]
    names = job.saver.saver_def.save_tensor_name, job.saver.saver_def.filename_tensor_name
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(job.worker.run, job.update)
        assert job.is_midway.wait(60)
        assert job.worker.run(both) == [11, 10]
        job.may_go_on.set()
        slow.result()
        with job.chief._holding(*names):
            assert job.chief.run(both) == [21, 21]
            with pytest.raises(tf.errors.DeadlineExceededError):
                pool.submit(job.worker.run, both, options=briefly).result()
    assert job.worker.run(both) == [31, 31]
