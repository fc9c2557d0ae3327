"""FileWriter, and the life of an event file: kills, exits, full disks and remote stores."""

import gc
import os
import signal
import threading

import pytest
from tensorboard.compat.proto import summary_pb2

import headrace
import headrace.compat.v1 as tf
from tests.event_logs import events_in, tensors_in, values_in
from tests.processes import python, run_code


def scalar(value):
    return tf.Summary(value=[tf.Summary.Value(tag="x", simple_value=value)])


def test_every_kind_of_event(tmp_path):
    tf.constant(1, name="one")
    with tf.summary.FileWriter(tmp_path / "new", tf.get_default_graph()) as writer:
        writer.add_summary(scalar(1), 1)
        writer.add_summary(scalar(2).SerializeToString(), 2.0)
        writer.add_summary(summary_pb2.Summary.FromString(scalar(3).SerializeToString()))
        writer.add_session_log(tf.SessionLog(status=tf.SessionLog.START), 3)
        writer.add_run_metadata(tf.RunMetadata(), "run", 4)
        writer.add_graph(tf.get_default_graph().as_graph_def(), 5)
        writer.add_meta_graph(tf.train.export_meta_graph(), 6)
        writer.add_event(tf.Event(step=7, log_message=tf.LogMessage(message="hello")))
    events = events_in(tmp_path / "new")
    assert [(x.step, x.WhichOneof("what")) for x in events] == [
        *[(0, "file_version"), (0, "graph_def"), (0, "meta_graph_def")],
        *[(1, "summary"), (2, "summary"), (0, "summary"), (3, "session_log")],
        *[(4, "tagged_run_metadata"), (5, "graph_def"), (6, "meta_graph_def"), (7, "log_message")],
    ]
    assert tf.GraphDef.FromString(events[1].graph_def).node[0].name == "one"
    assert [x.simple_value for _, x in values_in(tmp_path / "new")] == [1, 2, 3]


def test_bad_arguments(tmp_path):
    writer = tf.summary.FileWriter(tmp_path)
    with pytest.raises(TypeError, match=r"Pass what session\.run gives"):
        writer.add_summary(tf.summary.scalar("x", 1))
    with pytest.raises(ValueError, match="not a serialized Summary"):
        writer.add_summary(b"junk")
    with pytest.raises(TypeError, match="a Graph or a GraphDef"):
        writer.add_graph(tf.Session())
    writer.add_run_metadata(tf.RunMetadata(), "run")
    with pytest.raises(ValueError, match="already used"):
        writer.add_run_metadata(tf.RunMetadata(), "run")
    with pytest.raises(tf.errors.OpError, match="tfevents"):
        tf.summary.FileWriter(next(tmp_path.iterdir()))


def test_reopening_starts_a_file_that_stands_alone(tmp_path):
    note = tf.Summary(value=[{"tag": "t", "metadata": {"plugin_data": {"plugin_name": "text"}}}])
    writer = tf.summary.FileWriter(tmp_path, filename_suffix=".mine")
    for step in (0, 1):
        writer.add_summary(note, step)
    writer.close()
    with pytest.warns(UserWarning, match="closed"):
        writer.add_summary(note, 2)
    writer.reopen()
    writer.add_summary(note, 3)
    assert [path.suffix for path in tmp_path.iterdir()] == [".mine"] * 2
    found = [(step, x.HasField("metadata")) for step, x in values_in(tmp_path)]
    assert found == [(0, True), (1, False), (3, True)]


def test_the_cache_has_one_writer_for_a_folder(tmp_path):
    cache = tf.summary.FileWriterCache
    first = cache.get(tmp_path)
    assert cache.get(str(tmp_path)) is first
    cache.clear()
    assert cache.get(tmp_path) is not first
    cache.clear()


def test_a_reader_follows_a_growing_file(tmp_path):
    writer = tf.summary.FileWriter(tmp_path)
    reader = tf.train.summary_iterator(next(tmp_path.iterdir()))
    assert [x.file_version for x in reader] == ["brain.Event:2"]
    writer.add_summary(scalar(1), 5)
    assert [x.step for x in reader] == [5]


def test_a_writer_that_is_dropped_closes_its_file(eager, tmp_path):
    gc.collect()
    before = len(os.listdir("/dev/fd"))
    for _ in range(5):
        tf.summary.FileWriter(tmp_path)
        headrace.summary.create_file_writer(tmp_path)
    gc.collect()
    assert len(os.listdir("/dev/fd")) == before


def test_a_killed_run_loses_nothing(tmp_path):
    code = f"""if True:
        import os, signal, headrace as tf
        old = tf.compat.v1.summary.FileWriter({str(tmp_path / "v1")!r})
        tf.summary.create_file_writer({str(tmp_path)!r}).set_as_default()
        for step in range(25):
            old.add_summary(tf.compat.v1.summary.scalar("x", step).numpy(), step)
            tf.summary.scalar("x", step, step)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    assert python("-c", code).returncode == -signal.SIGKILL
    assert [x.simple_value for _, x in values_in(tmp_path / "v1")] == list(range(25))
    assert tensors_in(tmp_path) == [(n, "x", n) for n in range(25)]


def test_a_full_disk_fails_the_write_and_keeps_what_came_before(tmp_path):
    code = f"""
        import resource, sys, headrace as tf
        sys.dont_write_bytecode = True  # The limit would cut it short.
        tf.summary.create_file_writer({str(tmp_path)!r}).set_as_default()
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
        for step, size in enumerate([10, 2000, 10]):
            try:
                tf.summary.text("x", "a" * size, step)
            except tf.errors.ResourceExhaustedError as error:
                print(step, "tfevents" in error.message, "File too large" in error.message)
                resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    """
    assert run_code(code) == "1 True True\n2 True True\n"
    reader = tf.train.summary_iterator(next(tmp_path.iterdir()))
    assert [next(reader).WhichOneof("what") for _ in range(2)] == ["file_version", "summary"]
    with pytest.raises(tf.errors.DataLossError, match="the file ends inside it"):
        next(reader)


def remote_steps(folder):
    (path,) = (x for x in tf.io.gfile.glob(f"{folder}/*") if ".tmp" not in x)
    return [x.step for x in tf.train.summary_iterator(path)][1:]


def test_a_remote_store_gets_events_when_the_queue_is_full_or_flushed(eager, tmp_path):
    folder = f"memory://{tmp_path.name}"
    writer, seen = headrace.summary.create_file_writer(folder, max_queue=2), []
    with writer.as_default():
        for step in range(4):
            headrace.summary.scalar("x", 0, step)
            seen.append(len(remote_steps(folder)))
    assert (seen, remote_steps(folder)) == ([0, 0, 3, 3], [0, 1, 2, 3])


def test_a_remote_store_gets_events_after_flush_secs(tmp_path):
    folder = f"memory://{tmp_path.name}"
    with tf.summary.FileWriter(folder, flush_secs=0.01) as writer:
        writer.add_summary(scalar(1), 7)
        for timer in (x for x in threading.enumerate() if getattr(x, "interval", None) == 0.01):
            timer.join()
        assert remote_steps(folder) == [7]


def test_a_remote_store_gets_the_rest_at_exit(tmp_path):
    code = f"""
        import headrace as tf
        tf.summary.create_file_writer("local://{tmp_path}").set_as_default()
        tf.summary.scalar("x", 1, 2)
        print(sum(1 for path in tf.io.gfile.glob("{tmp_path}/*")
                  for event in tf.compat.v1.train.summary_iterator(path)))
    """
    assert run_code(code) == "1\n"
    assert tensors_in(tmp_path) == [(2, "x", 1)]
