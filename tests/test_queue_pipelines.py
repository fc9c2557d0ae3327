"""Coordinators, runners, producers, readers and the batch functions."""

import gzip
import random
import threading
import warnings

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.formats import compression, text_lines
from headrace._src.frontend import idle_runners
from tests.compat.queue_cases import (
    closed_queue_of,
    export_pipeline,
    run_exported,
    until_the_end,
    with_runners,
)
from tests.processes import run_code

END = "OutOfRangeError"


@pytest.fixture
def session():
    with tf.Session(config=tf.ConfigProto(operation_timeout_in_ms=60_000)) as session:
        yield session


def test_the_first_error_reaches_join():
    coord = tf.train.Coordinator()
    looper = tf.train.LooperThread.loop(coord, None, divmod, (1, 0))
    assert coord.wait_for_stop(60)
    coord.request_stop(KeyError())
    with pytest.raises(ZeroDivisionError):
        coord.join()
    assert coord.joined and not looper.is_alive()
    with pytest.raises(KeyError):
        coord.request_stop(KeyError())
    coord.clear_stop()
    with coord.stop_on_exception():
        raise tf.errors.OutOfRangeError(None, None, "")
    assert coord.should_stop() and coord.join() is None


def test_a_thread_that_outlives_the_grace_period():
    coord, release = tf.train.Coordinator(), threading.Event()
    thread = threading.Thread(target=release.wait, name="straggler", daemon=True)
    thread.start()
    coord.request_stop()
    coord.join([thread], 0.01, ignore_live_threads=True)
    with pytest.raises(RuntimeError, match="straggler"):
        coord.join([thread], 0.01)
    release.set()


@pytest.mark.parametrize("threads", [1, 4])
def test_each_row_comes_once_an_epoch(session, tmp_path, threads):
    for part in range(3):
        rows = range(part * 10, part * 10 + 10)
        (tmp_path / f"{part}.csv").write_text("n,m\n" + "".join(f"{n},{-n}\n" for n in rows))
    names = tf.train.string_input_producer(tf.train.match_filenames_once(f"{tmp_path}/*.csv"), 2)
    n, m = tf.decode_csv(tf.TextLineReader(1).read(names).value, [0, 0])
    batch = tf.train.shuffle_batch({"n": n, "m": m}, 6, 20, 8, threads, seed=1)
    assert batch["n"].shape == [6]
    *batches, end = with_runners(tf, session, batch)
    assert end == END and all((x["n"] == -x["m"]).all() for x in batches)
    assert sorted(n for x in batches for n in x["n"]) == sorted([*range(30)] * 2)


def test_padded_sparse_and_filtered_batches(session):
    (n,) = tf.train.slice_input_producer([np.int64([1, 9, 2, 3])], 1, shuffle=False)
    tensors = [tf.range(n), tf.SparseTensor([[n]], ["x"], [n + 1])]
    batch = tf.train.maybe_batch(
        tensors, n < 5, 2, dynamic_pad=True, allow_smaller_final_batch=True
    )
    (padded, sparse), (last, _), end = with_runners(tf, session, batch)
    assert (padded.tolist(), last.tolist(), end) == ([[0, 0], [0, 1]], [[0, 1, 2]], END)
    assert (sparse.indices.tolist(), sparse.dense_shape.tolist()) == ([[0, 1], [1, 2]], [2, 3])


def test_joined_batches_of_many(session):
    sources = [[tf.train.limit_epochs(tf.range(4) + start, 1)] for start in (0, 10)]
    batch = tf.train.maybe_batch_join(sources, [True, False, True, True], 6, enqueue_many=True)
    summary = tf.Summary.FromString(session.run(tf.summary.merge_all()))
    assert [value.tag for value in summary.value] == ["batch_join/fraction_of_32_full"]
    values, end = with_runners(tf, session, batch)
    assert (sorted(values), end) == ([0, 2, 3, 10, 12, 13], END)


def failing_pipeline():
    names = tf.train.string_input_producer(["no such file"])
    return tf.train.batch([tf.train.batch([tf.WholeFileReader().read(names).value], 1)], 1)


def test_a_runners_error_reaches_the_coordinator_and_the_dequeue(session):
    batch, coord = failing_pipeline(), tf.train.Coordinator()
    threads = tf.train.start_queue_runners(session, coord)
    with pytest.raises(tf.errors.OutOfRangeError, match=r"NotFoundError.*no such file"):
        session.run(batch)
    with pytest.raises(tf.errors.NotFoundError):
        coord.join(threads)


def test_with_no_coordinator_the_dequeue_raises_it(session):
    batch = failing_pipeline()
    threads = tf.train.start_queue_runners(session)
    with pytest.raises(tf.errors.NotFoundError, match="no such file"):
        session.run(batch)
    session.close()
    for thread in threads:
        thread.join()
    assert len(tf.get_collection(tf.GraphKeys.QUEUE_RUNNERS)[1].exceptions_raised) == 1


def test_one_warning_if_no_runner_was_started(session, monkeypatch):
    monkeypatch.setattr(idle_runners, "PATIENCE", 0)
    number = tf.train.range_input_producer(1, shuffle=False).dequeue()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            with pytest.raises(tf.errors.DeadlineExceededError):
                session.run(number, options=tf.RunOptions(timeout_in_ms=100))
    assert ["start_queue_runners" in str(warning.message) for warning in caught] == [True]
    assert len(tf.train.start_queue_runners(session)) == 1
    assert tf.train.start_queue_runners(session) == []
    assert session.run(number) == 0


def test_a_program_ends_quietly_with_its_runners_busy():
    code = """
        import headrace.compat.v1 as tf
        tf.disable_eager_execution()
        x = tf.random.normal([64, 64])
        batch = tf.train.batch([tf.reduce_sum(x @ x)], 50, 3, 10**6)
        session = tf.Session()
        tf.train.start_queue_runners(session)
        print(session.run(batch).shape)
    """
    assert run_code(code) == "(50,)\n"


@pytest.mark.parametrize("op_types", ["V2", "old"])
def test_a_meta_graph_keeps_its_runners(tmp_path, op_types):
    (tmp_path / "table").write_text("1,a b\n2,\n3,c\n")
    meta = tf.MetaGraphDef.FromString(export_pipeline(tf, str(tmp_path / "table")))
    for node in meta.graph_def.node:
        if op_types == "old" and ("Queue" in node.op or "Reader" in node.op):
            node.op = node.op.removesuffix("V2")
    (numbers, words), end = run_exported(tf, meta.SerializeToString())
    assert (numbers, b"".join(words), end) == ([1, 1, 2, 2, 3, 3], b"aabbcc", END)
    tf.train.import_meta_graph(meta, import_scope="old")
    assert tf.get_collection("queue_runners")[0].name == "old/input_producer"


def records_of(session, reader, *paths):
    read = reader.read_up_to(closed_queue_of(tf, session, list(map(str, paths))), 3)
    *batches, end = until_the_end(session, read.values)
    return [record for batch in batches for record in batch], end


@pytest.mark.parametrize("seed", range(12))
def test_fixed_length_records(session, tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(compression, "BLOCK_BYTES", rng.randint(1, 20))
    data, encoding = rng.randbytes(rng.randrange(90)), rng.choice([None, "GZIP"])
    (tmp_path / "data").write_bytes(gzip.compress(data) if encoding else data)
    size, header, footer, hop = rng.randint(1, 9), *(rng.randrange(12) for _ in range(3))
    reader = tf.FixedLengthRecordReader(size, header, footer, hop, encoding=encoding)
    starts = range(header, len(data) - footer - size + 1, hop or size)
    assert records_of(session, reader, tmp_path / "data") == (
        [data[n:][:size] for n in starts],
        END,
    )


def test_a_damaged_record_comes_after_the_sound_ones(session, tmp_path):
    with tf.io.TFRecordWriter(tmp_path / "data") as writer:
        for record in "abc":
            writer.write(record)
    (tmp_path / "data").write_bytes((tmp_path / "data").read_bytes()[:-1])
    found = records_of(session, tf.TFRecordReader(), tmp_path / "data")
    assert found == ([b"a", b"b"], "DataLossError")


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"a\n\nb\n\n", [b"a", b"", b"b", b""]),
        (b"a\r\nb\rc\r\r\nd", [b"a", b"b\rc", b"d"]),
        (b"a\rb\r", [b"a", b"b"]),
        (b'"a\nb"\n,,\n', [b'"a', b'b"', b",,"]),
        ("é\r\nb".encode("utf-16"), ["é".encode(), b"b"]),
        (b"\xef\xbb\xbf\xe9\n", [b"\xe9"]),
    ],
)
def test_lines_of_text(session, tmp_path, data, lines):
    (tmp_path / "text").write_bytes(data)
    assert records_of(session, tf.TextLineReader(), tmp_path / "text") == (lines, END)


def test_an_endless_line_is_refused(session, tmp_path, monkeypatch):
    monkeypatch.setattr(text_lines, "MAX_LINE_BYTES", 100)
    monkeypatch.setattr(compression, "BLOCK_BYTES", 16)
    (tmp_path / "text").write_bytes(b"a\n" + b"b" * 200)
    read = tf.TextLineReader(1).read(closed_queue_of(tf, session, [f"{tmp_path}/text"]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"text, line 2: .* limit of 100 b"):
        session.run(read)


def test_a_readers_state_and_a_timeout(session):
    queue, reader = tf.FIFOQueue(5, tf.string), tf.IdentityReader()
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(reader.read(queue), options=tf.RunOptions(timeout_in_ms=10))
    assert session.run([reader.read(queue).value, queue.enqueue("a")]) == [b"a", None]
    state = session.run(reader.serialize_state())
    session.run(reader.reset())
    assert session.run(reader.num_records_produced()) == 0
    session.run(reader.restore_state(state))
    assert session.run(reader.num_records_produced()) == 1


def test_pipelines_need_a_graph(eager):
    for make in (tf.TextLineReader, lambda: tf.train.batch([1], 1), tf.train.start_queue_runners):
        with pytest.raises(RuntimeError, match="disable_eager_execution"):
            make()
