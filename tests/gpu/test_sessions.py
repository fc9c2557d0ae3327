"""Graphs on a GPU: placement, what is copied, loops, and what goes wrong."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import headrace.compat.v1 as tf
from tests.gpu.stages import gpu_stages
from tests.native import runners
from tests.test_runtime import interrupted

GPU = "/job:localhost/replica:0/task:0/device:GPU:0"


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")


def started(**config):
    session = tf.Session(config=tf.ConfigProto(**config))
    session.run([variable.initializer for variable in tf.global_variables()])
    return session


def places(session):
    """Where each stage of the last step runs."""
    plan = list(session._calls.values())[-1].plan
    return [("cpu" if x.gpu is None else x.gpu) if x.native else "host" for x in plan.stages]


def test_ops_go_to_the_gpu_unless_they_cannot_or_ask_not_to(capsys):
    x = tf.placeholder(tf.float32, [3])
    doubled = tf.multiply(x, 2, "doubled")
    with tf.device("/cpu:0"):
        raised = tf.add(doubled, 1, "raised")
    text = tf.strings.as_string(tf.cast(raised * 3, tf.int32), name="text")
    session = started(log_device_placement=True)
    assert session.run(text, {x: [1, 2, 3]}).tolist() == [b"9", b"15", b"21"]
    assert places(session) == [0, "cpu", 0, "host"]
    log = capsys.readouterr().out
    assert f"doubled: (Mul): {GPU}" in log
    assert all(
        f"{op}: /job:localhost/replica:0/task:0/device:CPU:0" in log for op in ("(AsString)",)
    )
    assert [x.device_type for x in session.list_devices()] == ["CPU", "GPU"]


def test_a_session_can_be_kept_off_the_gpu(calls):
    x = tf.placeholder(tf.float32)
    with tf.device("/gpu:0"):
        asked = x + 2
    session = started(device_count={"GPU": 0})
    assert session.run(x + 1, {x: 1}) == 2
    assert not calls
    with pytest.raises(tf.errors.InvalidArgumentError, match="the only device is"):
        session.run(asked, {x: 1})


def test_a_gpu_that_is_not_there_is_refused_unless_placement_is_soft():
    with tf.device("/gpu:1"):
        y = (x := tf.placeholder(tf.float32)) + 1
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"GPU:1, but the devices are .*GPU:0"):
        started().run(y, {x: 1})
    assert (session := started(allow_soft_placement=True)).run(y, {x: 1}) == 2
    assert places(session) == [0]


def test_a_step_starts_in_numpy_unless_it_asks_for_the_gpu_or_its_data_is_there(monkeypatch, calls):
    monkeypatch.setenv("HEADRACE_JIT", "auto")
    v = tf.Variable(np.ones(4, "float32"))
    with tf.device("/gpu:0"):
        asked = tf.reduce_sum(v * 2)
    session = started()
    assert session.run(tf.reduce_sum(v)) == 4
    assert not calls
    assert session.run(asked) == 8
    calls.clear()
    assert session.run(tf.reduce_max(v)) == 1
    assert calls["launch"]


def test_a_variable_stays_there_and_comes_back_when_the_host_wants_it(calls, tmp_path):
    v = tf.Variable(np.zeros(1000, "float32"))
    step, saver = tf.group(v.assign_add(np.ones(1000, "float32"))), tf.train.Saver()
    session = started()
    session.run(step)
    calls.clear()
    for _ in range(3):
        session.run(step)
    assert max(calls["copy_in"], calls["copy_out"]) < 1000
    path = saver.save(session, str(tmp_path / "a"))
    assert (tf.train.load_variable(path, "Variable") == 4).all()
    seen = session.run(v)
    seen += 100  # It is the caller's own.
    session.run(step)
    assert (session.run(v) == 5).all()
    saver.restore(session, path)
    session.run(step)
    assert (session.run(v) == 5).all()


def test_a_table_on_the_cpu_sends_only_its_rows(calls):
    with tf.device("/cpu:0"):
        table = tf.get_variable("t", initializer=tf.ones([5000, 8]), use_resource=True)
    ids = tf.placeholder(tf.int32, [3])
    loss = tf.reduce_sum(tf.nn.embedding_lookup(table, ids) ** 2)
    step, session = tf.train.GradientDescentOptimizer(0.25).minimize(loss), started()
    assert [session.run([step, loss], {ids: [1, 7, 9]})[1] for _ in range(2)] == [24, 6]
    assert calls["launch"]
    assert max(calls["copy_in"], calls["copy_out"]) < 5000


def test_an_index_out_of_range_is_reported_as_on_the_cpu_and_changes_nothing():
    v, ids = tf.Variable(np.eye(4, dtype="float32")), tf.placeholder(tf.int32, [4])
    rows = tf.gather(v, ids + 1)
    step, messages = v.assign(rows @ rows @ v + 1), []
    for count in (0, 1):
        session = started(device_count={"GPU": count})
        for _ in range(3):  # The last is a graph's replay.
            with pytest.raises(tf.errors.InvalidArgumentError) as caught:
                session.run(step.op, {ids: [0, 1, 8, 2]})
            messages.append(caught.value.message)
        assert (session.run(v) == np.eye(4)).all()
        assert session.run(step, {ids: [-1, 0, 1, 2]}).sum() == 20
    assert len(set(messages)) == 1
    assert "indices[2] = 9 is not in [0, 4)" in messages[0]


def test_a_loop_of_known_length_is_part_of_the_graph(calls):
    x = tf.placeholder(tf.float32, [2, 2])
    _, y = tf.while_loop(lambda i, _: i < 5, lambda i, h: (i + 1, h @ x), [0, x])
    fetches, session = [tf.reduce_sum(y), tf.reduce_sum(tf.gradients(y, x))], started()
    for _ in range(3):
        calls.clear()
        assert session.run(fetches, {x: np.eye(2) * 2}) == [128, 768]
    assert (calls["replay"], calls["launch"]) == (1, 0)


@pytest.mark.parametrize(
    ("start", "goes_on", "turns"),
    [
        (5, lambda i, h: i < 3, 0),
        (1, lambda i, h: i <= 7, 4),
        (0, lambda i, h: (i < 99) & (h < 4), 2),
    ],
)
def test_a_loop_takes_just_its_own_turns(start, goes_on, turns):
    x = tf.placeholder(tf.float32, ())
    _, y = tf.while_loop(goes_on, lambda i, h: (i + 2, h * 2), [start, x])
    assert started().run(y, {x: 1}) == 2**turns


def test_a_counted_loop_that_may_never_start_is_not_unrolled():
    starts, session = tf.placeholder(tf.bool, ()), started()
    _, count = tf.while_loop(lambda go, _: go, lambda _, t: (t + 1 < 6, t + 1), [starts, 0])
    assert [session.run(count, {starts: flag}) for flag in (True, False)] == [6, 0]


def test_a_check_that_fails_in_a_loop_stops_it():
    v, table = tf.Variable(0.0, use_resource=True), tf.constant([1.0, 2, 3])
    limit = tf.placeholder(tf.int32, ())

    def body(i):
        with tf.control_dependencies([v.assign_add(tf.gather(table, i))]):
            return i + 1

    for stop in (9, limit):
        loop, session = tf.while_loop(lambda i: i < stop, body, [0]), started()  # noqa: B023
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"= 3 is not in \[0, 3\)"):
            session.run(loop, {limit: 9})
        assert session.run(v) == 6


def test_an_endless_loop_meets_its_deadline_and_prints_on_the_way(capfd):
    def body(h):
        with tf.control_dependencies([tf.print("h is", h)]):
            return h * 0.5 + 1

    x = tf.placeholder(tf.float32, ())
    loop, session = tf.while_loop(lambda h: h > 0, body, [x]), started()
    assert session.run(loop, {x: -1}) == -1
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(loop, {x: 4}, options=tf.RunOptions(timeout_in_ms=100))
    assert capfd.readouterr().err.startswith("h is 4\n")
    assert places(session) == [0]


def test_a_list_that_outgrows_its_guess_starts_again_with_its_variables_untouched():
    v, x = tf.Variable(1.0, use_resource=True), tf.placeholder(tf.float32, ())
    y = tf.while_loop(lambda h: h < 100, lambda h: tf.sin(h) * 0 + h + v, [x])
    step, session = v.assign_add(tf.gradients(y, v)[0]), started()
    assert session.run(step, {x: 0}) == 101
    assert all(map(len, (runner.variants for runner in runners(session))))


def test_running_out_of_memory_names_the_largest_tensors_and_the_session_goes_on(gpu):
    v, x = tf.Variable(0.0), tf.placeholder(tf.float32, [None, 2])
    square = tf.matmul(x, x, transpose_b=True, name="square")
    step, session = v.assign_add(tf.reduce_sum(square)), started()
    gpu.limit_memory(1 << 30)
    with pytest.raises(tf.errors.ResourceExhaustedError) as caught:
        session.run(step, {x: np.ones([32768, 2])})
    first = caught.value.message.split("largest tensors are:\n")[1].splitlines()[0]
    assert "4,096.0 MiB" in first
    assert f"square (MatMul), made at {__file__}" in first
    assert session.run(step, {x: np.ones([3, 2])}) == 18


def test_the_scratch_memory_of_a_large_step_is_given_up_to_those_after_it(gpu):
    x, session = tf.placeholder(tf.float32, [None]), started()
    total, doubled = tf.reduce_max(x), x * 2
    assert session.run(total, {x: np.ones(1 << 20, "float32")}) == 1
    gpu.limit_memory(gpu.used_bytes())
    assert session.run(doubled, {x: [1, 2]}).tolist() == [2, 4]


def test_threads_share_a_gpu():
    v = tf.Variable(np.zeros(8, "float32"), use_resource=True)
    step, session = v.assign_add(np.ones(8, "float32")), started()
    seen = []
    threads = [
        threading.Thread(target=lambda: seen.extend(session.run(step)[0] for _ in range(20)))
        for _ in range(4)
    ]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert sorted(seen) == list(range(1, 81))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_at_any_moment_leaves_the_gpu_free_and_working():
    v, x = tf.Variable(np.zeros(2, "float32")), tf.placeholder(tf.float32, [2])
    step, session, moment = tf.reduce_sum(v.assign_add(x)), started(), 0
    session.run(step, {x: [1, 1]})
    with ThreadPoolExecutor(1) as other:
        while interrupted(lambda: session.run(step, {x: [1, 1]}), moment):
            before = other.submit(session.run, v).result(timeout=60).sum()
            assert session.run(step, {x: [2, 2]}) == before + 4
            moment += 1
    assert moment > 50


def test_towers_on_two_gpus_run_at_one_level(two_gpus, calls):
    w, x = tf.Variable([1.0, 2.0]), tf.placeholder(tf.float32, [2, 2])
    gradients = []
    for number, part in enumerate(tf.unstack(x)):
        with tf.device(f"/gpu:{number}"):
            gradients += tf.gradients(tf.reduce_sum(w * w * part), w)
    step, session = w.assign_sub(tf.add_n(gradients) / 100), started()
    for wanted in ([0.92, 1.76], [0.8464, 1.5488]):
        np.testing.assert_allclose(session.run(step, {x: [[1, 2], [3, 4]]}), wanted, 1e-6)
    stages = list(session._calls.values())[-1].plan.stages
    assert sorted(x.gpu for x in stages if x.level == stages[1].level) == [0, 1]
    assert {stage._gpu for stage in gpu_stages(session)} == set(two_gpus)
    assert calls["copy_between"]


def test_visible_device_list_renumbers(two_gpus):
    if two_gpus[0].card == two_gpus[1].card:
        pytest.skip("It lists physical GPUs, and there is only one.")
    x, session = tf.placeholder(tf.float32), started(gpu_options={"visible_device_list": "1"})
    assert session.run(x + 1, {x: 1}) == 2
    assert [stage._gpu for stage in gpu_stages(session)] == [two_gpus[1]]
    with pytest.raises(ValueError, match="names '2', but there are 2 GPUs"):
        started(gpu_options=tf.GPUOptions(visible_device_list="0,2"))


def test_a_session_with_several_cpus_has_the_gpu_too(calls):
    x = tf.placeholder(tf.float32, [2])
    with tf.device("/cpu:1"):
        y = x * 2
    with tf.device("/gpu:0"):
        z = y + 1
    assert started(device_count={"CPU": 2}).run(z, {x: [1, 2]}).tolist() == [3, 5]
    assert calls["launch"] == 1


def test_precision_is_lowered_only_when_asked(gpu):
    if gpu.card.architecture < 80:
        pytest.skip("This GPU has no TensorFloat-32.")
    value = np.full([256, 256], 1 + 2**-15, "float32")
    y = (x := tf.placeholder(tf.float32, value.shape)) @ np.eye(256, dtype="float32")
    assert (started().run(y, {x: value}) == value).all()
    tf.config.experimental.enable_tensor_float_32_execution(True)
    assert (started().run(y, {x: value}) == 1).all()


def test_a_profile_has_each_kernel():
    x = tf.placeholder(tf.float32, [4, 4])
    y, metadata = tf.nn.relu(x @ x, "relu"), tf.RunMetadata()
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    assert (started().run(y, {x: np.eye(4)}, options, metadata) == np.eye(4)).all()
    names = {node.node_name for x in metadata.step_stats.dev_stats for node in x.node_stats}
    assert {"matmul", "relu"} <= names
