"""Programs that write summaries, for headrace and TensorFlow alike."""

import tempfile
from pathlib import Path

import numpy as np

from tests import summary_programs

RANDOM = np.random.default_rng(0)
WIDE = RANDOM.normal(size=3000) * 10.0 ** RANDOM.integers(-14, 22, 3000)
SIGNED = RANDOM.normal(size=[4, 5, 6, 4]).astype(np.float32)
HOLED = np.where(RANDOM.random(SIGNED.shape) < 0.05, np.float32("nan"), SIGNED)


def v1_edges(tf):
    with tf.name_scope("a"):
        for dtype in ("float16", "float64", "int64", "uint8"):
            tf.summary.scalar("odd name?", tf.constant(3, dtype), family="f")
            tf.summary.histogram("/h", tf.constant([0, 1, 1, 200], dtype))
        tf.summary.histogram("wide", WIDE)
        tf.summary.histogram("empty", tf.zeros([0]))
    for images in (SIGNED, HOLED, HOLED[..., :3], np.abs(SIGNED[..., :1]), SIGNED.astype("uint8")):
        tf.summary.image("image", images, max_outputs=2)
    tf.summary.image("one", SIGNED * 1e-8, max_outputs=1)
    tf.summary.audio("mono", SIGNED[:, :, 0, 0], 22050.5)
    tf.summary.audio("stereo", SIGNED[:, :, 0, :2], tf.constant(8000.0))
    tf.summary.text("table", tf.constant([["a", "é"], ["", "a"]]))
    tf.summary.tensor_summary("bools", [True, False], "about", display_name="shown", family="g")
    tf.add_to_collection("summaries", tf.raw_ops.ScalarSummary(tags=["p", "q"], values=[1, 2]))
    tf.add_to_collection("summaries", tf.raw_ops.TensorSummary(tensor=[1, 2], name="untagged"))


def write_v1_edges(tf, logdir):
    tf = tf.compat.v1
    with tf.Graph().as_default(), tf.Session() as session:
        v1_edges(tf)
        with tf.summary.FileWriter(logdir) as writer:
            writer.add_summary(session.run(tf.summary.merge_all()), 3)
            writer.add_session_log(tf.SessionLog(status="CHECKPOINT", checkpoint_path="a"), 4)


def write_v2_edges(tf, logdir):
    def loop(x):
        def body(n):
            tf.summary.scalar("in loop", x, step=n)
            tf.cond(n > 0, lambda: tf.summary.scalar("in branch", x, step=n), lambda: False)
            return [n + 1]

        tf.while_loop(lambda n: n < 2, body, [tf.constant(0, tf.int64)])

    def converted(x):
        for n in tf.range(2, dtype=tf.int64):
            if n > 0:
                tf.summary.scalar("converted", x, step=n)

    with tf.summary.create_file_writer(logdir).as_default(step=2):
        for number, data in enumerate([WIDE, [], [5, 5], np.arange(31), SIGNED]):
            tf.summary.histogram(f"h{number}", data)
        tf.summary.histogram("none", [1, 2], buckets=0)
        for channels in (1, 2, 3, 4):
            tf.summary.image("floats", SIGNED[..., :channels], max_outputs=2)
        tf.summary.image("bytes", SIGNED.astype("uint8"), description="d")
        tf.summary.audio("sound", SIGNED[:, :, 0, :2], 8000)
        tf.summary.text("table é", [["a", "b"]])
        tf.summary.write("plain", [[1, 2]], step=5)
        tf.function(loop)(tf.constant(1.5))
        tf.function(converted)(tf.constant(1.5))
        with tf.summary.create_noop_writer().as_default():
            tf.summary.scalar("under a noop writer", True)


PROGRAMS = {
    "v1": summary_programs.write_v1,
    "v2": summary_programs.write_v2,
    "v1 edges": write_v1_edges,
    "v2 edges": write_v2_edges,
}


def events_in(tf, logdir):
    paths = sorted(map(str, Path(logdir).iterdir()))
    return [x.SerializeToString() for p in paths for x in tf.compat.v1.train.summary_iterator(p)]


def events(tf, program):
    with tempfile.TemporaryDirectory() as logdir:
        PROGRAMS[program](tf, logdir)
        return events_in(tf, logdir)


def meta_graph(tf, question=None):
    """A MetaGraph with summary ops of both APIs."""
    v1 = tf.compat.v1
    with v1.Graph().as_default():
        summary_programs.v1_graph(v1)
        v1_edges(v1)
        step = v1.placeholder(tf.int64, [], "step")
        writer = tf.summary.create_file_writer(v1.placeholder(tf.string, [], "logdir"))
        with writer.as_default(step), tf.summary.record_if(step > 0):
            tf.summary.scalar("new", step * 2)
        v1.add_to_collection("writer", writer.init())
        v1.add_to_collection("writer", writer.close())
        return v1.train.export_meta_graph().SerializeToString()


def run_meta_graph(tf, data):
    v1 = tf.compat.v1
    with v1.Graph().as_default(), v1.Session() as session, tempfile.TemporaryDirectory() as logdir:
        v1.train.import_meta_graph(v1.MetaGraphDef.FromString(data))
        opening, closing = v1.get_collection("writer")
        session.run([v1.global_variables_initializer(), opening], {"logdir:0": logdir})
        session.run(v1.summary.all_v2_summary_ops(), {"step:0": 4})
        session.run(closing)
        merged = v1.Summary.FromString(session.run(v1.summary.merge_all()))
        return [*events_in(tf, logdir), v1.Event(summary=merged).SerializeToString()]
