"""Monitored sessions, their hooks, and the Supervisor."""

import json
import logging
import threading

import pytest

import headrace.compat.v1 as tf
from tests.variable_kinds import both_kinds


@pytest.fixture(autouse=True)
def closed_writers():
    yield
    tf.summary.FileWriterCache.clear()


def counting(resource=False):
    with tf.variable_scope("", use_resource=resource):
        step = tf.train.get_or_create_global_step()
    return step, step.assign_add(1)


def run_until_stopped(session, fetches):
    with session:
        results = []
        while not session.should_stop():
            results.append(session.run(fetches))
    return results


def written_steps(folder, tag):
    events = [x for path in folder.glob("events*") for x in tf.train.summary_iterator(str(path))]
    return sorted(x.step for x in events for value in x.summary.value if value.tag == tag)


def saved_steps(folder):
    return sorted(int(path.stem.rpartition("-")[2]) for path in folder.glob("*.index"))


class Diary(tf.train.SessionRunHook):
    """Notes each call, and raises what `failures` has for it."""

    def __init__(self, request=None, **failures):
        self.calls, self.request, self.failures = [], request, failures

    def note(self, call):
        self.calls.append(call)
        if self.failures.get(call):
            raise self.failures[call].pop()(None, None, "lost")

    def begin(self):
        self.note("begin")

    def after_create_session(self, session, coord):
        self.coord = coord
        self.note("create")

    def before_run(self, run_context):
        self.note("before")
        return self.request

    def after_run(self, run_context, run_values):
        self.values = run_values
        self.note("after")

    def end(self, session):
        self.note("end")


@both_kinds
def test_training_saves_and_resumes(resource, tmp_path):
    step, train = counting(resource)
    tf.summary.scalar("step", step)

    def train_until(last):
        session = tf.train.MonitoredTrainingSession(
            checkpoint_dir=tmp_path,
            hooks=[tf.train.StopAtStepHook(last_step=last)],
            save_checkpoint_steps=4,
            save_summaries_steps=3,
            log_step_count_steps=5,
        )
        return run_until_stopped(session, train)

    assert train_until(10) == list(range(1, 11))
    assert saved_steps(tmp_path) == [0, 4, 8, 10]
    assert written_steps(tmp_path, "step") == [1, 4, 7, 10]
    assert written_steps(tmp_path, "global_step/sec") == [6]
    assert (tmp_path / "graph.pbtxt").exists()
    assert train_until(15) == list(range(11, 16))
    assert saved_steps(tmp_path) == [4, 8, 10, 14, 15]


def test_hooks_add_few_plans(tmp_path):
    step, train = counting()
    tf.summary.scalar("step", step)
    hooks = [tf.train.StopAtStepHook(300), tf.train.NanTensorHook(tf.constant(1.0))]
    with tf.train.MonitoredTrainingSession(checkpoint_dir=tmp_path, hooks=hooks) as session:
        while not session.should_stop():
            session.run(train)
        assert sum(train in key for key in session._sess._calls) == 2


def test_a_hook_adds_fetches_feeds_and_options():
    x, y = tf.placeholder(tf.int32), tf.placeholder(tf.int32)
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    hook, total = Diary(tf.train.SessionRunArgs({"x": x}, {y: 2}, options)), x + y
    with tf.train.MonitoredSession(hooks=[tf.train.FeedFnHook(lambda: {x: 1}), hook]) as session:
        assert session.run((total,), options=tf.RunOptions(timeout_in_ms=99999)) == (3,)
        with pytest.raises(RuntimeError, match="finalized"):
            tf.constant(1)
        with pytest.raises(RuntimeError, match="fed already"):
            session.run(total, {y: 5})
    assert hook.values.results == {"x": 1}
    assert (hook.values.options.trace_level, hook.values.options.timeout_in_ms) == (3, 99999)
    assert hook.values.run_metadata.step_stats.dev_stats
    assert session.should_stop()
    assert not tf.get_default_graph().finalized


@pytest.mark.parametrize("error", [tf.errors.AbortedError, tf.errors.UnavailableError])
def test_recovery_from_the_last_checkpoint(error, tmp_path):
    _, train = counting()
    hook = Diary(create=[error, error])
    options = {"checkpoint_dir": tmp_path, "save_checkpoint_steps": 2, "hooks": [hook]}
    with tf.train.MonitoredTrainingSession(**options) as session:
        assert hook.calls == ["begin", "create", "create", "create"]
        assert [session.run(train) for _ in range(3)] == [1, 2, 3]
        hook.failures["before"] = [error]
        assert session.run(train) == 3
        hook.coord.request_stop(error(None, None, "lost by a thread"))
        assert not session.should_stop()
        assert session.run(train) == 3
    assert (hook.calls.count("create"), hook.calls.count("end")) == (5, 1)


def test_a_step_function_starts_again():
    _, train = counting()
    hook = Diary(after=[tf.errors.AbortedError])

    def twice(step_context):
        return step_context.session.run(train), step_context.run_with_hooks(train)

    with tf.train.MonitoredSession(hooks=[hook]) as session:
        assert session.run_step_fn(twice) == (1, 2)
        session.run_step_fn(lambda step_context: step_context.request_stop())
        pytest.fail("The block goes on.")
    assert hook.calls == ["begin", *["create", "before", "after"] * 2, "end"]


def test_a_singular_session_does_not_recover():
    hook = Diary(before=[tf.errors.AbortedError])
    with pytest.raises(tf.errors.AbortedError):
        run_until_stopped(tf.train.SingularMonitoredSession([hook]), [])
    assert hook.calls == ["begin", "create", "before"]


def test_queues_run_until_their_end():
    number = tf.train.range_input_producer(3, num_epochs=1, shuffle=False).dequeue()
    final = tf.train.FinalOpsHook(tf.constant(7))
    assert run_until_stopped(tf.train.MonitoredSession(hooks=[final]), number) == [0, 1, 2]
    assert final.final_ops_values == 7


def test_the_error_of_a_queue_runner_is_raised():
    batch = tf.train.batch([tf.check_numerics(float("nan"), "bad input")], 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match="bad input"):
        run_until_stopped(tf.train.MonitoredSession(), batch)


def test_scaffold():
    v, fed = tf.Variable(0), tf.placeholder(tf.int32)
    double = v.assign(v * 2)
    first = tf.train.Scaffold(v.assign(fed), {fed: 4}, lambda scaffold, s: s.run(double))
    with tf.train.SingularMonitoredSession(None, tf.train.Scaffold(copy_from_scaffold=first)) as s:
        assert s.raw_session().run(v) == 8
    with pytest.raises(RuntimeError, match="not initialized: Variable"):
        tf.train.SingularMonitoredSession(scaffold=tf.train.Scaffold(tf.no_op()))


def test_a_worker_waits_for_the_chief():
    v = tf.Variable(3, name="weights")
    with pytest.raises(tf.errors.DeadlineExceededError, match="weights"):
        tf.train.MonitoredTrainingSession(is_chief=False, max_wait_secs=0.02)
    looks = iter([[b"weights"], [b"weights"], []])
    ready = tf.py_func(
        lambda: tf.make_ndarray(tf.make_tensor_proto(next(looks), tf.string)), [], tf.string
    )
    assert tf.train.SessionManager(v.initializer, ready).wait_for_session("").run(v) == 3
    assert list(looks) == []


def test_recover_session(tmp_path):
    v, saver = tf.Variable(3), tf.train.Saver()
    manager = tf.train.SessionManager(ready_op=tf.assert_variables_initialized())
    assert not manager.recover_session("", saver, tmp_path, None, True, 0.02)[1]
    saver.save(manager.prepare_session("", v.initializer), tmp_path / "model")
    session, is_ready = manager.recover_session("", saver, tmp_path)
    assert (session.run(v), is_ready) == (3, True)


def test_a_listener_can_stop_training(tmp_path):
    _, train = counting()
    seen = []

    class Listener(tf.train.CheckpointSaverListener):
        def after_save(self, session, global_step_value):
            seen.append(global_step_value)
            return global_step_value == 4

    hook = tf.train.CheckpointSaverHook(tmp_path, save_steps=2, listeners=[Listener()])
    assert run_until_stopped(tf.train.MonitoredSession(hooks=[hook]), train) == [1, 2, 3, 4]
    assert seen == [0, 2, 4]


def test_logging(caplog):
    caplog.set_level(logging.INFO, "tensorflow")
    step, train = counting()
    tf.identity(train, "count")
    hooks = [
        tf.train.StopAtStepHook(5),
        tf.train.LoggingTensorHook(["count"], 2),
        tf.train.LoggingTensorHook({"s": step}, at_end=True, formatter=lambda x: f"end {x['s']}"),
    ]
    run_until_stopped(tf.train.MonitoredSession(hooks=hooks), train)
    lines = [line.partition(" (")[0] for line in caplog.messages]
    assert lines == ["count = 1", "count = 3", "count = 5", "end 5"]


def test_logs_show_with_no_handler_set_up(caplog, capsys, monkeypatch):
    caplog.set_level(logging.INFO, "tensorflow")
    hook = tf.train.LoggingTensorHook({"x": tf.constant(1)}, at_end=True)
    with monkeypatch.context() as patch:
        patch.setattr(logging.root, "handlers", [])
        tf.train.MonitoredSession(hooks=[hook]).close()
    assert capsys.readouterr().err == "INFO:tensorflow:x = 1\n"


def test_nan():
    loss = tf.sqrt(2 - tf.cast(counting()[1], tf.float32))
    gentle, strict = tf.train.NanTensorHook(loss, False), tf.train.NanTensorHook(loss)
    assert len(run_until_stopped(tf.train.MonitoredSession(hooks=[gentle]), [])) == 3
    with pytest.raises(tf.train.NanLossDuringTrainingError):
        run_until_stopped(tf.train.MonitoredSession(hooks=[strict]), [])


def test_waiting_for_a_step():
    step, train = counting()
    with tf.train.SingularMonitoredSession([tf.train.GlobalStepWaiterHook(3)]) as session:
        other = threading.Thread(target=lambda: [session.raw_session().run(train) for _ in "123"])
        other.start()
        assert session.run(step) == 3
        other.join()


@both_kinds
def test_profiler(resource, tmp_path):
    _, train = counting(resource)
    hooks = [tf.train.StopAtStepHook(7), tf.train.ProfilerHook(3, output_dir=tmp_path)]
    run_until_stopped(tf.train.MonitoredSession(hooks=hooks), train)
    traces = sorted(tmp_path.glob("timeline*"))
    assert [path.name for path in traces] == ["timeline-3.json", "timeline-6.json"]
    assert json.loads(traces[0].read_text())["traceEvents"]


def test_bad_hooks():
    with pytest.raises(ValueError, match="either"):
        tf.train.SecondOrStepTimer(1, 1)
    with pytest.raises(RuntimeError, match="needs a global step"):
        tf.train.MonitoredSession(hooks=[tf.train.StopAtStepHook(1)])


def test_supervisor_saves_and_resumes(tmp_path):
    step, train = counting()
    tf.summary.scalar("step", step)
    supervisor = tf.train.Supervisor(logdir=tmp_path)
    with supervisor.managed_session(start_standard_services=False) as session:
        session.run(train)
        supervisor._save_model = lambda s, save=supervisor._save_model: (save(s), saved.set())
        saved = threading.Event()
        assert len(supervisor.start_standard_services(session)) == 3
        assert saved.wait(60)
        supervisor.summary_computed(session, session.run(supervisor.summary_op), 9)
    assert saved_steps(tmp_path) == [1]
    assert written_steps(tmp_path, "step")[-1] == 9
    with supervisor.managed_session() as session:
        assert session.run(step) == 1
        raise tf.errors.OutOfRangeError(None, None, "The input's end is no failure.")


def test_basic_train_loop():
    _, train = counting()
    supervisor, seen = tf.train.Supervisor(), []

    def take_step(session, last):
        seen.append(session.run(train))
        if len(seen) == 2:
            raise tf.errors.AbortedError(None, None, "lost")
        if seen[-1] == last:
            raise ValueError("enough")

    with pytest.raises(ValueError, match="enough"):
        tf.train.basic_train_loop(supervisor, take_step, [3])
    assert seen == [1, 2, 1, 2, 3]
