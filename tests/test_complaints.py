"""What TensorFlow's users often report, where no other file has it. Speeds are in benchmarks/."""

import os
import traceback

import numpy as np
import pytest

import headrace as tf
import headrace.compat.v1 as v1
from headrace._src.formats import message_files
from tests.processes import output, python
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
}


@pytest.mark.parametrize("name", AT_ZERO)
def test_a_gradient_at_zero_is_a_number(name, jit):
    (function, expected), x = AT_ZERO[name], v1.placeholder(tf.float32, [1])
    assert v1.Session().run(tf.gradients(function(x), x), {x: [0]}) == [[expected]]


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
