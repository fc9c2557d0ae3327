"""Both summary APIs, and the ops beneath them."""

import io
import threading

import numpy as np
import pytest
from PIL import Image

import headrace
import headrace.compat.v1 as tf
from headrace import summary
from headrace._src.runtime.compiled import CompiledStage
from headrace._src.runtime.plan import Executor
from tests import summary_programs
from tests.event_logs import events_in, tensors_in, values_in
from tests.processes import run_code


def values_of(tensor, feeds=None):
    with tf.Session() as session:
        return tf.Summary.FromString(session.run(tensor, feeds)).value


def pixels_of(data):
    return np.asarray(Image.open(io.BytesIO(data))).tolist()


@pytest.fixture
def native_calls(monkeypatch):
    """A list that grows by one at each call of compiled code."""
    calls, run = [], CompiledStage.run
    monkeypatch.setenv("HEADRACE_JIT", "always")
    monkeypatch.setattr(CompiledStage, "run", lambda *given: calls.append(run(*given)))
    return calls


# TensorFlow 1


def test_tags_follow_scopes_and_families():
    with tf.name_scope("a"):
        made = [tf.summary.scalar("lo ss", 1.5), tf.summary.scalar("lo ss", 2)]
        made.append(tf.summary.scalar("/b", 3.0, family="f"))
    assert [x.op.name for x in made] == ["a/lo_ss", "a/lo_ss_1", "a/f/b"]
    found = [(x.tag, x.simple_value) for x in values_of(tf.summary.merge_all())]
    assert found == [("a/lo_ss", 1.5), ("a/lo_ss_1", 2), ("f/a/f/b", 3)]


def test_collections_choose_what_is_merged():
    assert tf.summary.merge_all() is None
    tf.summary.scalar("train/a", 1)
    tf.summary.scalar("b", 2)
    tf.summary.scalar("c", 3, collections=["rare"])
    tf.summary.scalar("d", 4, collections=[])
    merged = tf.summary.merge_all(), tf.summary.merge_all("rare"), tf.summary.merge_all(scope="tr")
    assert [[x.tag for x in values_of(m)] for m in merged] == [["train/a", "b"], ["c"], ["train/a"]]


def test_a_function_leaves_the_collection_fit_to_run():
    inner = headrace.function(lambda: tf.summary.scalar("inner", 1))()
    tf.summary.scalar("outer", 2)
    assert [x.tag for x in values_of(tf.summary.merge([inner, tf.summary.merge_all()]))] == [
        "inner",
        "outer",
    ]


def test_a_histogram_joins_its_empty_buckets():
    (value,) = values_of(tf.summary.histogram("h", [0, 1, -1, 1, 5]))
    histo = value.histo
    assert (histo.min, histo.max, histo.num, histo.sum, histo.sum_squares) == (-1, 5, 5, 6, 28)
    assert histo.bucket == [0, 1, 0, 1, 0, 2, 0, 1, 0]
    assert histo.bucket_limit[2:6] == pytest.approx([0, 1e-12, 0.917246389, 1.008971028])


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ([0, 1, 4], [0, 63, 255]),
        ([-2, 0, 1], [1, 128, 191]),
        ([0, 0, 0], [0, 0, 0]),
        ([np.nan, 0, 2], [255, 0, 255]),
    ],
)
def test_an_image_is_scaled_to_fit(row, expected):
    (value,) = values_of(tf.summary.image("i", np.float32(row).reshape(1, 1, 3, 1)))
    assert pixels_of(value.image.encoded_image_string) == [expected]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: tf.summary.scalar("s", x), r"not the same shape: \[\] != \[2\]"),
        (lambda x: tf.summary.histogram("h", x / 0), "Nan in summary histogram for: h"),
        (lambda x: tf.summary.histogram("h", 1 / x), "Infinity in summary histogram for: h"),
        (lambda x: tf.summary.image("i", x), "a batch of images"),
        (lambda x: tf.summary.audio("a", x[None], 0), "sample_rate must be positive"),
        (lambda x: tf.summary.merge([tf.summary.histogram("h", x)] * 2), "Duplicate tag h"),
        (lambda x: tf.summary.merge([b"junk"]), "not a serialized Summary"),
    ],
)
def test_bad_values_fail_the_run(make, message):
    x = tf.placeholder(tf.float32)
    made = make(x)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        values_of(made, {x: [0, 1]})


def test_summaries_leave_the_training_step_in_one_native_stage():
    train, merged = summary_programs.v1_graph(tf), tf.summary.merge_all()
    native, host = Executor(0, True, False).plan([], [merged], [train]).stages
    assert native.native
    assert all("Summary" in x.op.type for x in host.instructions)


def test_a_meta_graph_keeps_its_summaries():
    summary_programs.v1_graph(tf)
    meta = tf.train.export_meta_graph()
    results = []
    for graph in (tf.get_default_graph(), tf.Graph()):
        with graph.as_default(), tf.Session() as session:
            if not graph.version:
                tf.train.import_meta_graph(meta)
            session.run(tf.global_variables_initializer())
            results.append(session.run(tf.summary.merge_all()))
    assert results[0] == results[1]
    assert len(tf.Summary.FromString(results[1]).value) == 6


def test_the_first_audio_op_had_its_rate_as_an_attribute():
    (value,) = values_of(tf.raw_ops.AudioSummary(tag="a", tensor=[[0.5] * 3], sample_rate=8000))
    assert (value.tag, value.audio.sample_rate, value.audio.length_frames) == ("a/audio/0", 8000, 3)


def test_v1_summaries_go_to_a_v2_writer_once_there_is_a_global_step(eager, tmp_path):
    with summary.create_file_writer(tmp_path).as_default():
        assert tf.Summary.FromString(tf.summary.scalar("a", 1).numpy()).value[0].tag == "a"
        tf.train.get_or_create_global_step().assign(7)
        with tf.name_scope("s"):
            assert tf.summary.scalar("b", 2, family="f").numpy() == b""
    assert tensors_in(tmp_path) == [(7, "f/s/f/b", 2)]


# TensorFlow 2


def test_the_default_writer_and_step_nest(eager, tmp_path):
    outer, inner = (summary.create_file_writer(tmp_path / name) for name in "ab")
    assert not summary.scalar("nowhere", 0, 0)
    with outer.as_default(step=1):
        with inner.as_default(step=2), headrace.name_scope("in"):
            assert summary.scalar("x é", 2)
        summary.scalar("x", 1)
        summary.experimental.set_step(5)
        summary.scalar("x", 3)
        summary.scalar("x", 4, step=headrace.constant(9))
    assert summary.experimental.get_step() is None
    assert tensors_in(tmp_path / "a") == [(1, "x", 1), (5, "x", 3), (9, "x", 4)]
    assert tensors_in(tmp_path / "b") == [(2, "in/x é", 2)]


def test_each_thread_has_its_own_default(eager, tmp_path):
    writer = summary.create_file_writer(tmp_path)

    def work(number):
        summary.scalar("lost", 0, 0)
        writer.set_as_default(step=number)
        for _ in range(50):
            summary.scalar("kept", number)

    threads = [threading.Thread(target=work, args=[n]) for n in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not summary.should_record_summaries()
    assert sorted(tensors_in(tmp_path)) == [(n, "kept", n) for n in range(3) for _ in range(50)]


def test_what_is_not_recorded_is_not_computed(eager, tmp_path):
    with summary.create_file_writer(tmp_path).as_default(0), summary.record_if(lambda: False):
        assert not summary.should_record_summaries()
        assert not summary.write("x", pytest.fail)
        with summary.record_if(True):
            assert summary.write("y", lambda: [1, 2])
    with summary.create_noop_writer().as_default():
        assert not summary.scalar("z", 1, 0)
    assert tensors_in(tmp_path) == [(0, "y", [1, 2])]


@pytest.mark.parametrize(
    ("data", "buckets", "expected"),
    [
        ([1, 2, 3], 2, [[1, 2, 1], [2, 3, 2]]),
        ([[4.0], [4.0]], 2, [[4, 4, 0], [4, 4, 2]]),
        ([], 2, [[0, 0, 0], [0, 0, 0]]),
        ([1, 2], 0, []),
        (3, 1, [[3, 3, 1]]),
        ([1, 2, np.inf], 2, [[1, np.inf, 2], [np.inf, np.inf, 1]]),
    ],
)
def test_histogram_buckets(eager, jit, tmp_path, data, buckets, expected):
    def write(x):
        summary.histogram("h", x, 0, buckets)

    with summary.create_file_writer(tmp_path).as_default():
        write(data)
        headrace.function(write)(headrace.constant(data))
    assert tensors_in(tmp_path) == [(0, "h", expected)] * 2


def test_a_loop_with_summaries_is_one_native_call(eager, native_calls, tmp_path):
    writer, step = summary.create_file_writer(tmp_path), headrace.Variable(0, dtype="int64")

    @headrace.function
    def train(x):
        with writer.as_default(step), summary.record_if(lambda: step % 2 == 0):
            for _ in headrace.range(5):
                x *= 2
                summary.scalar("first", x[0])
                if x[0] > 16:
                    summary.histogram("all", x, buckets=1)
                step.assign_add(1)

    train(headrace.constant([1.0, 2.0]))
    scalars = [(step, "while/first", x) for step, x in [(0, 2), (2, 8), (4, 32)]]
    assert tensors_in(tmp_path) == [*scalars, (4, "while/cond/all", [[32, 64, 2]])]
    assert len(native_calls) == 1


def test_media_in_a_function_that_knows_no_shapes(eager, jit, tmp_path):
    @headrace.function(input_signature=[headrace.TensorSpec(None)])
    def write(x):
        for step in headrace.range(2):
            with summary.record_if(step > 0):
                summary.image("i", x, step, max_outputs=1)
                summary.audio("a", x[0], 8000, step, max_outputs=0)
                summary.text("t", headrace.as_string(step), step)

    with summary.create_file_writer(tmp_path).as_default():
        write(np.float32([-1, 0.5, 2] * 2).reshape(2, 1, 3, 1))
    (_, _, (width, height, png)), *others = tensors_in(tmp_path)
    assert (width, height, pixels_of(png)) == (b"3", b"1", [[0, 127, 255]])
    assert others == [(1, "while/a", []), (1, "while/t", b"1")]


def test_flushing_with_no_writer_does_nothing():
    assert summary.flush().type == "NoOp"


def test_raw_summaries_are_merged(eager, tmp_path):
    raw = [tf.Summary(value=[{"tag": tag, "simple_value": 1}]).SerializeToString() for tag in "ab"]
    with summary.create_file_writer(tmp_path).as_default():
        summary.experimental.write_raw_pb(raw, step=3)
    assert [(step, x.tag) for step, x in values_in(tmp_path)] == [(3, "a"), (3, "b")]


@pytest.mark.parametrize(
    ("write", "error", "message"),
    [
        (lambda: summary.scalar("s", 1), ValueError, "No step set"),
        (lambda: summary.scalar("s", 1, 0.5), TypeError, "step must be an integer"),
        (lambda: summary.scalar("s", [1, 2], 0), ValueError, r"a scalar, but got shape \[2\]"),
        (lambda: summary.image("i", np.ones([2, 2, 3]), 0), ValueError, "count, height, width"),
        (lambda: summary.image("i", np.ones([1] * 4), 0, -1), ValueError, "not be negative"),
        (lambda: summary.audio("a", [[[0.0]]], 1, 0, encoding="mp3"), ValueError, "'wav'"),
        (lambda: summary.text("t", 1, 0), TypeError, "needs strings"),
        (lambda: summary.graph("model"), TypeError, "a Graph or a GraphDef"),
        (lambda: summary.trace_export("t", 0), ValueError, "Call trace_on"),
        (lambda: summary.flush("logs"), ValueError, "must be a SummaryWriter"),
    ],
)
def test_bad_arguments(eager, tmp_path, write, error, message):
    with summary.create_file_writer(tmp_path).as_default(), pytest.raises(error, match=message):
        write()


def test_media_need_no_other_package(tmp_path):
    code = f"""
        import sys
        sys.modules["PIL"] = sys.modules["tensorboard"] = None
        import headrace as tf
        with tf.summary.create_file_writer({str(tmp_path)!r}).as_default(0):
            for api in (tf.summary, tf.compat.v1.summary):
                api.image("i", tf.ones([1, 1, 1, 3]))
                api.audio("a", tf.ones([1, 1, 1]), 8000)
    """
    run_code(code)
    (_, _, image), (_, _, audio) = tensors_in(tmp_path)
    assert (pixels_of(image[2]), audio[0][0][:4]) == ([[[255] * 3]], b"RIFF")


def test_a_closed_writer_says_so_even_from_compiled_code(eager, jit, tmp_path):
    writer, write = summary.create_file_writer(tmp_path), headrace.function(summary.scalar)
    with writer.as_default():
        write("x", 1, 0)
        writer.close()
        with pytest.raises(tf.errors.NotFoundError, match="writer is closed"):
            write("x", 1, 0)
    with pytest.raises(RuntimeError, match="already closed"):
        writer.set_as_default()
    assert tensors_in(tmp_path) == [(0, "x", 1)]


def test_a_trace_has_the_functions_called_and_a_profile(eager, tmp_path):
    sine, cosine = headrace.function(lambda x: tf.sin(x)), headrace.function(lambda x: tf.cos(x))
    x = headrace.constant(1.0)
    sine(x), cosine(x)
    summary.trace_on(profiler=True, profiler_outdir=tmp_path)
    sine(x), sine(x)
    with summary.create_file_writer(tmp_path).as_default():
        summary.trace_export("trace", step=0)
    ((_, _, data),) = tensors_in(tmp_path)
    (function,) = tf.RunMetadata.FromString(data).function_graphs
    assert [node.op for node in function.pre_optimization_graph.node] == ["Placeholder", "Sin"]
    assert len(list(tmp_path.glob("plugins/profile/*/*"))) == 1


def v2_graph(logdir):
    step = tf.placeholder(tf.int64, [], "step")
    writer = summary.create_file_writer(logdir, name="writer")
    with writer.as_default(step), summary.record_if(step > 0):
        summary.scalar("twice", step * 2)
        summary.text("note", "hello")
    return writer


def test_v2_summaries_in_a_session(jit, tmp_path):
    writer, writes = v2_graph(tmp_path), tf.summary.all_v2_summary_ops()
    with tf.Session() as session:
        with pytest.raises(tf.errors.NotFoundError, match=r"init\(\) has not been run"):
            session.run(writes, {"step:0": 1})
        session.run(writer.init())
        session.run(writer.init())
        assert [session.run(writes, {"step:0": n}) for n in (0, 3)] == [[False] * 2, [True] * 2]
        session.run(writer.flush())
        session.run(writer.close())
    assert len(list(tmp_path.iterdir())) == 1
    assert sorted(tensors_in(tmp_path)) == [(3, "note", b"hello"), (3, "twice", 6)]


def test_initialize_opens_the_files_and_writes_the_graph(tmp_path):
    with v2_graph(tmp_path).as_default(), tf.Session():
        tf.summary.initialize(tf.get_default_graph())
    assert tf.GraphDef.FromString(events_in(tmp_path)[1].graph_def).node[0].name == "step"


def test_an_imported_writer_writes_only_where_the_caller_says(tmp_path):
    opening = v2_graph(tf.placeholder_with_default(str(tmp_path / "theirs"), [], "dir")).init()
    meta = tf.train.export_meta_graph()
    with tf.Graph().as_default(), tf.Session() as session:
        tf.train.import_meta_graph(meta)
        with pytest.raises(tf.errors.PermissionDeniedError):
            session.run(opening.name)
        session.run(opening.name, {"dir:0": str(tmp_path / "ours")})
        session.run(tf.summary.all_v2_summary_ops(), {"step:0": 3})
    assert [path.name for path in tmp_path.iterdir()] == ["ours"]
    assert sorted(tensors_in(tmp_path / "ours")) == [(3, "note", b"hello"), (3, "twice", 6)]


@pytest.mark.parametrize(
    ("kind", "data", "extra"),
    [
        ("Scalar", 1.5, None),
        ("Histogram", [1.0, 2.0], None),
        ("Image", np.float32([[[[0.5], [np.nan]]]]), np.uint8([255, 0, 0, 255])),
        ("Audio", [[0.0, 0.5]], 8000.0),
    ],
)
def test_imported_ops_that_write_one_kind(tmp_path, kind, data, extra):
    writer = summary.create_file_writer(tf.placeholder(tf.string, [], "dir"))
    opening = writer.init().name
    given = [np.int64(7), "tag", data, *([] if extra is None else [extra])]
    inputs = [tf.constant(x).op.name for x in given]
    graph_def = tf.get_default_graph().as_graph_def()
    (handle,) = (node.name for node in graph_def.node if node.op == "SummaryWriter")
    node = graph_def.node.add(name="write", op=f"Write{kind}Summary", input=[handle, *inputs])
    if kind != "Audio":
        node.attr["T"].type = tf.float32.as_datatype_enum
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(graph_def, name="")
        session.run(opening, {"dir:0": str(tmp_path)})
        session.run("write")
    made = getattr(tf.summary, kind.lower())("tag", data, *([extra] if kind == "Audio" else []))
    assert values_in(tmp_path) == [(7, *values_of(made))]


def test_a_loop_over_a_dataset_adds_no_scope_to_tags(eager, tmp_path):
    @headrace.function
    def train(dataset):
        for x in dataset:
            summary.scalar("loss", x * 2, x)

    with summary.create_file_writer(str(tmp_path)).as_default():
        train(headrace.data.Dataset.range(2))
    assert tensors_in(tmp_path) == [(0, "loss", 0), (1, "loss", 2)]
