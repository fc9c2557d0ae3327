"""What TensorFlow's users often report, where no other file has it. Speeds are in benchmarks/."""

import copy
import dataclasses
import gc
import itertools
import json
import os
import threading
import time
import traceback
import weakref

import numpy as np
import pytest

import headrace as tf
import headrace.compat.v1 as v1
from headrace._src.formats import message_files
from headrace._src.graph import seeds
from tests.processes import output, python, run_code
from tests.serving.endpoints import eventually

AT_ZERO = {
    "norm": (lambda x: tf.norm(tf.stack([x, x + 2]), axis=1), 1),
    "global_norm": (lambda x: tf.linalg.global_norm([x]), 0),
    "clip_by_norm": (lambda x: tf.clip_by_norm(x, 1.0), 1),
    "clip_by_global_norm": (lambda x: tf.clip_by_global_norm([x], 1.0)[0][0], 1),
    "reduce_std": (lambda x: tf.math.reduce_std(tf.tile(x, [2])), 0),
    "polynomial": (lambda x: x ** tf.constant([0.0, 1.0, 2.0]), 1),
    "atan2": (lambda x: tf.atan2(x, x), 0),
    "angle": (lambda x: tf.math.angle(tf.complex(x, x)), 0),
    "where log": (lambda x: tf.where(x > 0, x * tf.math.log(x), 3 * x), 3),
    "where quotient": (lambda x: v1.where(tf.equal(x, 0), x + 1, tf.sin(x) / x), 1),
    "where overflow": (lambda x: tf.where(x < 1, x, tf.exp(tf.add(x, [100, 200]))), 2),
    "clipped log": (lambda x: tf.clip_by_value(tf.math.log(x), -100, 0), 0),
    "logsumexp of -inf": (lambda x: tf.reduce_logsumexp(x - np.inf), 0),
    "det": (lambda x: tf.linalg.det([[1.0, 2], [2, 4]] + x * [[1, 10], [100, 1000]]), 784),
}


@pytest.mark.parametrize("name", AT_ZERO)
def test_a_gradient_at_zero_is_a_number(name, jit):
    (function, expected), x = AT_ZERO[name], v1.placeholder(tf.float32, [1])
    assert v1.Session().run(tf.gradients(function(x), x), {x: [0]}) == [[expected]]


def test_only_what_is_not_chosen_is_spared_a_nan_gradient(eager):
    x = tf.constant([-1.0, -1.0, 0.0, 1.0])
    with tf.GradientTape() as outer, tf.GradientTape() as inner:
        outer.watch(x), inner.watch(x)
        chosen = tf.where([True, False, False, True], x**0.5 * tf.math.log(x), 0.0)
        loss = chosen**2
        first = inner.gradient(loss, x)
    np.testing.assert_array_equal(first, [np.nan, 0, 0, 0])
    assert outer.gradient(first, x)[3] == 2


def test_a_masked_logit_adds_nothing_to_cross_entropy(jit):
    logits = v1.placeholder_with_default([[0, 0, -np.inf]] * 2, [2, 3])
    losses = tf.nn.softmax_cross_entropy_with_logits([[1.0, 0, 0], [0, 0, 1]], logits)
    assert v1.Session().run(losses) == pytest.approx([np.log(2), np.inf])


@pytest.mark.parametrize(
    ("loss", "labels", "expected", "slopes"),
    [
        (tf.nn.sigmoid_cross_entropy_with_logits, [0, 1, 1, 0], [0, np.inf, 0], [0, -1, 0]),
        (
            lambda labels, x: tf.nn.weighted_cross_entropy_with_logits(labels, x, 3),
            *([0, 1, 1, 0], [0, np.inf, 0], [0, -3, 0]),
        ),
        (tf.nn.log_poisson_loss, [0, 2, 0, 0], [0, np.inf, np.inf], [0, -2, np.inf]),
    ],
)
def test_a_certain_prediction_costs_nothing_if_it_is_right(loss, labels, expected, slopes, jit):
    x = v1.placeholder_with_default([-np.inf, -np.inf, np.inf, -20], [4])
    losses = loss(np.float32(labels), x)
    found = v1.Session().run([losses, *tf.gradients(losses, x)])
    np.testing.assert_allclose(found, [[*expected, np.exp(-20)], [*slopes, np.exp(-20)]], 1e-6)


@pytest.mark.parametrize(
    ("function", "values", "expected"),
    [
        (tf.math.l2_normalize, [300, 400], [0.6, 0.8]),
        (tf.math.l2_normalize, [0, 0], [0, 0]),
        (lambda x: tf.clip_by_norm(x, 1.0), [300, 400], [0.6, 0.8]),
        (lambda x: tf.clip_by_global_norm([x], 1.0)[0][0], [300, 400], [0.6, 0.8]),
        (tf.math.reduce_std, [0, 1000], 500),
        (tf.math.reduce_variance, [0] * 9 + [500], 22_500),
        (tf.reduce_logsumexp, np.zeros(70_000), np.log(70_000)),
        (lambda x: tf.math.unsorted_segment_mean(x, [0, 0], 1), [60_000] * 2, [60_000]),
    ],
)
def test_float16_does_not_overflow_on_the_way(function, values, expected, eager):
    result = function(tf.constant(values, tf.float16))
    assert result.dtype == tf.float16
    np.testing.assert_allclose(result, expected, rtol=2e-3)


def in_a_session(a):
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, [None, None])
        v1.Session().run(tf.matmul(x, x), {x: a})


def in_a_graph(a):
    with tf.Graph().as_default():
        tf.matmul(a, a)


def in_a_dataset(a):
    tf.data.Dataset.from_tensors(a).map(lambda x: tf.matmul(x, x))


@pytest.mark.parametrize(
    "fail", [lambda a: tf.matmul(a, a), in_a_graph, in_a_session, in_a_dataset]
)
def test_a_traceback_has_few_of_our_frames(fail, eager):
    with pytest.raises((ValueError, tf.errors.OpError), match=r"\[2, 3\] times \[2, 3\]") as caught:
        fail(np.ones([2, 3], np.float32))
    assert f"Made at {__file__}" in str(caught.value)
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert sum(x.filename.startswith(os.path.dirname(tf.__file__)) for x in frames) <= 3


@pytest.mark.slow
@pytest.mark.parametrize("level", [None, "0", "3"])
def test_importing_and_an_op_print_nothing(level, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    if level:
        monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", level)
    assert output(python("-c", "import headrace as tf; tf.constant(1.0) + 1")) == ""


@pytest.mark.slow
def test_a_constant_of_over_2_gb():
    table = np.zeros([2_100_000, 256], np.float32)
    table[-1] = 3
    rows = v1.Session().run(tf.gather(tf.constant(table), [0, 5, len(table) - 1]))
    assert rows.tolist() == [[0] * 256, [0] * 256, [3] * 256]


def test_a_graph_too_large_for_a_file_still_trains_and_saves(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(message_files, "MAX_BYTES", 10_000)
    table, step = tf.constant(np.arange(2000), name="table"), v1.train.get_or_create_global_step()
    tf.constant(0.0, shape=[10**6])
    train = step.assign_add(tf.gather(table, 1))
    with pytest.raises(ValueError, match=r"larger than 2 GiB.*'table' takes the most"):
        table.graph.as_graph_def()
    for expected in (1, 2):
        with v1.train.MonitoredTrainingSession(checkpoint_dir=str(tmp_path)) as session:
            assert session.run(train) == expected
    v1.summary.FileWriterCache.clear()
    assert caplog.text.count("will not have the graph") == 1
    assert not list(tmp_path.glob("*.meta"))


def test_the_server_says_that_a_model_needs_a_numbered_folder(tmp_path, caplog):
    (tmp_path / "saved_model.pb").touch()
    with tf.serving.ServerCore(tf.serving.ServerOptions(model_base_path=str(tmp_path))).start():
        eventually(lambda: f"Move its files into {tmp_path / '1'}." in caplog.text)


@pytest.mark.slow
def test_a_thread_that_outlives_the_main_one_imports_saves_and_restores(tmp_path):
    code = f"""
        import threading

        def work():
            threading.main_thread().join()
            import headrace as tf

            checkpoint = tf.train.Checkpoint(v=tf.Variable(tf.ones(100_000)))
            path = checkpoint.write({str(tmp_path / "ckpt")!r})
            checkpoint.v.assign(tf.zeros(100_000))
            checkpoint.read(path)
            print(int(tf.reduce_sum(checkpoint.v)))

        threading.Thread(target=work).start()
    """
    assert run_code(code) == "100000\n"


@pytest.mark.slow
def test_threads_can_be_the_first_to_use_parts_of_the_library():
    code = """
        import sys, threading, headrace as tf

        sys.setswitchinterval(1e-5)
        uses = [
            lambda: tf.train.Checkpoint,
            lambda: tf.train.Example,
            lambda: tf.compat.v1.GraphDef,
            lambda: tf.compat.v1.MetaGraphDef,
            lambda: tf.compat.v1.Event,
            lambda: tf.compat.v1.ConfigProto,
        ]
        found = []
        threads = [threading.Thread(target=lambda use=use: found.append(use())) for use in uses]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(len(found))
    """
    assert run_code(code) == "6\n"


class Owner(tf.Module):
    def __init__(self, use):
        super().__init__()
        self.use = use

    def numbers(self):
        yield from itertools.count()

    def same(self, x):
        return x

    @tf.function
    def traced(self, x):
        return self.use(self, x)


def own_numbers(owner):
    return tf.data.Dataset.from_generator(owner.numbers, tf.int32)


USES = {
    "py_function": lambda self, x: tf.py_function(self.same, [x], x.dtype),
    "in a branch": lambda self, x: tf.cond(
        x > 0, lambda: tf.numpy_function(self.same, [x], x.dtype), lambda: x
    ),
    "custom_gradient": lambda self, x: tf.custom_gradient(lambda x: (x, self.same))(x),
    "its dataset": lambda self, x: x + next(iter(self.dataset)),
    "its iterator": lambda self, x: x + next(self.iterator) * 0,
}


@pytest.mark.parametrize("use", USES)
def test_an_object_that_its_own_traces_and_datasets_refer_to_is_freed(use, eager):
    before, owner = set(threading.enumerate()), Owner(USES[use])
    owner.dataset = own_numbers(owner).prefetch(1)
    owner.iterator = iter(owner.dataset)
    assert int(next(owner.iterator)) == 0
    assert [int(owner.traced(tf.constant(n))) for n in (1, 2)] == [1, 2]
    assert owner.traced.experimental_get_tracing_count() == 1
    reference, owner = weakref.ref(owner), None
    eventually(lambda: (gc.collect(), reference())[1] is None, 20)
    eventually(lambda: set(threading.enumerate()) <= before)


def test_a_copy_of_an_object_has_traces_of_its_own(eager):
    owner = Owner(USES["py_function"])
    owner.traced(tf.constant(1))
    for twin in (copy.copy(owner), copy.deepcopy(owner)):
        twin.same = tf.negative
        assert [int(x.traced(tf.constant(1))) for x in (owner, twin)] == [1, -1]


def test_traces_add_nothing_to_a_plain_objects_attributes(eager):
    @dataclasses.dataclass
    class Plain:
        factor: int

        @tf.function
        def scaled(self, x):
            return tf.py_function(lambda x: x * self.factor, [x], x.dtype)

    plain = Plain(3)
    assert int(plain.scaled(tf.constant(2))) == 6
    assert Plain(**vars(plain)) == plain


def test_a_module_is_not_given_traces_that_hold_no_python(eager):
    checked = Owner(lambda self, x: (tf.print(end=""), tf.debugging.assert_positive(x)))
    before = dict(vars(checked))
    checked.traced(tf.constant(1))
    assert vars(checked) == before


def test_a_modules_traces_are_empty_to_a_copy_and_to_json(eager):
    owner = Owner(USES["py_function"])
    owner.traced(tf.constant(1))
    owner.use = None
    assert vars(owner) == vars(copy.deepcopy(owner))
    assert json.loads(json.dumps(vars(owner)))["use"] is None


def test_a_finalizer_may_draw_in_the_middle_of_a_draw(eager, monkeypatch):
    def pack_after_a_draw(pair):
        monkeypatch.setattr(seeds, "_packed", pack)
        drawn.append(tf.random.uniform([], seed=2))
        return pack(pair)

    pack, drawn = seeds._packed, []
    monkeypatch.setattr(seeds, "_eager", seeds._EagerSeeds(None))
    monkeypatch.setattr(seeds, "_packed", pack_after_a_draw)
    thread = threading.Thread(target=lambda: drawn.append(tf.random.uniform([], seed=1)))
    thread.daemon = True
    thread.start(), thread.join(20)
    assert len(drawn) == 2


def test_the_stream_of_a_seed_that_was_used_long_ago_goes_on(eager, monkeypatch):
    def draws():
        tf.random.set_seed(1)
        kinds = tf.random.uniform, tf.random.normal
        return [float(draw([], seed=n % 3)) for n in range(9) for draw in kinds]

    expected = draws()
    monkeypatch.setattr(seeds, "_LIVE_SEEDS", 1)
    assert draws() == expected
    assert (len(set(expected)), len(seeds._eager.streams)) == (18, 1)


def test_a_function_that_is_made_in_a_loop_gets_one_warning(eager, caplog):
    def double(x):
        return 2 * x

    kept = [tf.function(double) for _ in range(8)]
    assert [int(f(1)) for f in kept * 3] == [2] * 24
    kept.clear()
    assert not caplog.records
    assert [int(tf.function(double)(1)) for _ in range(12)] == [2] * 12
    assert caplog.text.count("double keeps being traced again") == 1
    assert (
        f"made anew each time. Make that once, outside the loop.\n  Called at {__file__}"
        in caplog.text
    )


def test_the_warning_for_a_new_object_as_an_argument_says_so(eager):
    f = tf.function(lambda settings: 1)
    with pytest.warns(RuntimeWarning, match="'settings' is another Owner each time"):
        for _ in range(5):
            f(Owner(None))


def test_a_file_that_a_dataset_cannot_decode_is_named(eager, tmp_path):
    paths = [str(tmp_path / f"{n}.png") for n in range(3)]
    for path in paths:
        tf.io.write_file(path, tf.io.encode_png(tf.zeros([1, 1, 1], tf.uint8)))
    tf.io.write_file(paths[1], "<html>")
    dataset = tf.data.Dataset.from_tensor_slices((paths, [0, 1, 2]))
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        list(dataset.map(lambda path, label: tf.io.decode_png(tf.io.read_file(path))))
    assert caught.value.message.endswith(f"For the element {paths[1]}")


def test_a_parallel_map_takes_a_generators_numbers_in_order(eager):
    def drawn(calls):
        def draw(n):
            tf.numpy_function(lambda n: time.sleep(0.01 * (n == 0)), [n], [])
            return generator.uniform([])

        generator = tf.random.Generator.from_seed(1)
        return list(tf.data.Dataset.range(4).map(draw, calls).as_numpy_iterator())

    assert drawn(4) == drawn(None)


def test_a_map_that_counts_its_own_seeds_as_keras_does_stays_parallel(eager):
    def draw(n):
        tf.numpy_function(lambda: np.int64(both.wait(20)), [], tf.int64)
        return tf.random.stateless_uniform([], seed.assign(seed + 1))

    seed, both = tf.Variable([0, 0], dtype=tf.int64), threading.Barrier(2)
    assert len(list(tf.data.Dataset.range(2).map(draw, 2))) == 2


def test_a_stop_ends_a_runner_that_waits_on_a_queue_that_has_no_runner():
    source = v1.FIFOQueue(1, tf.int32, [[]])
    batch, coordinator = v1.train.batch([source.dequeue()], 1), tf.train.Coordinator()
    with v1.Session() as session:
        threads = v1.train.start_queue_runners(session, coordinator)
        session.run(source.enqueue(7))
        assert session.run(batch) == [7]
        time.sleep(0.01)  # For the runner to begin its next wait.
        coordinator.request_stop()
        coordinator.join(threads, stop_grace_period_secs=30)
    assert not any(thread.is_alive() for thread in threads)


def restore_another_shape(folder):
    path = tf.train.Checkpoint(v=tf.Variable([1.0])).write(folder / "ckpt")
    tf.train.Checkpoint(v=tf.Variable([1.0, 2.0])).read(path)


def run_unfed(folder):
    with tf.Graph().as_default():
        v1.Session().run({"y": v1.placeholder(tf.float32) + 1})


def look_up_in_a_graph(folder):
    with tf.Graph().as_default():
        tf.nn.embedding_lookup([[1.0]], [0.5])


@pytest.mark.parametrize(
    "fail",
    [
        restore_another_shape,
        run_unfed,
        look_up_in_a_graph,
        lambda _: tf.nn.embedding_lookup([[1]], [7]),
        lambda _: tf.ones(2) + tf.ones(2, tf.float64),
        lambda _: tf.constant([[1], []]),
    ],
)
def test_other_mistakes_have_few_of_our_frames_too(fail, eager, tmp_path):
    with pytest.raises((TypeError, ValueError, tf.errors.OpError)) as caught:
        fail(tmp_path)
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert sum(x.filename.startswith(os.path.dirname(tf.__file__)) for x in frames) <= 3


@pytest.mark.slow
def test_a_program_that_is_run_ends_with_only_its_own_frames(tmp_path):
    (tmp_path / "main.py").write_text("import tensorflow as tf\ntf.constant([[1], []])\n")
    report = python("-m", "headrace", "run", "--v2", tmp_path / "main.py").stderr
    assert (report.count('File "'), "not rectangular" in report) == (1, True)


def test_a_task_at_port_0_is_not_waited_for():
    with pytest.raises(tf.errors.InvalidArgumentError, match="own port can be left as 0"):
        v1.Session("grpc://localhost:0")


def test_a_program_with_no_console_may_print(eager, monkeypatch, capfd):
    monkeypatch.setattr("sys.stderr", None)
    tf.print(1)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_the_op_that_first_gives_a_nan_can_be_found(wrap, eager, jit):
    def step(x):
        for _ in tf.range(2):
            x = tf.math.log(x)
        return tf.reduce_sum(x * 2)

    x, checked = tf.constant([9.0, 0.5]), wrap(step)
    assert np.isnan(step(x))
    tf.debugging.enable_check_numerics()
    try:
        assert np.isfinite(checked(x + 1))
        words = r"Log.*\[2\]: 1 NaN and 0 infinite, from \[2.19.* -0.69.*\n.*tf.math.log\(x\)"
        with pytest.raises(tf.errors.InvalidArgumentError, match=words):
            checked(x)
    finally:
        tf.debugging.disable_check_numerics()
    assert np.isnan(checked(x))


@pytest.mark.parametrize(
    ("fail", "words"),
    [
        (lambda: tf.concat([tf.ones([1, 2])] * 5000 + [tf.ones([1, 3])], 0), "[1, 2], [1, 3]."),
        (lambda: tf.debugging.assert_less([[0] * 9, [0] * 8 + [7]], 5), "at [1, 8]:] [7 5]"),
        (lambda: tf.debugging.assert_equal(["a"] * 5 + ["b"], "a"), "at [5]:] [b a]"),
        (lambda: tf.nest.assert_same_structure([0] * 9000, [0] * 9001), "9000 items against 9001"),
        (lambda: tf.constant(np.array(["x", np.nan], object)), "got nan at [1]"),
    ],
)
def test_an_error_about_many_things_is_short_and_names_the_odd_one(fail, words, eager):
    with pytest.raises((tf.errors.OpError, TypeError, ValueError)) as raised:
        fail()
    assert words in str(raised.value) and len(str(raised.value)) < 2000


def test_the_loggers_level_silences_the_warning_of_retracing(eager, caplog, recwarn):
    with caplog.at_level("ERROR", "tensorflow"):
        same = tf.function(lambda x: x)
        assert [int(same(n)) for n in range(20)] == list(range(20))
    assert not recwarn
