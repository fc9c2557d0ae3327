"""TensorFlow reads the metadata of our traced runs."""

import json

import headrace.compat.v1 as tf
from headrace.timeline import Timeline


def op_slices(trace):
    events = (event for event in json.loads(trace)["traceEvents"] if event["ph"] == "X")
    return {(x["name"], x["args"]["name"]) for x in events if ":" not in x["args"]["name"]}


def test_both_timelines_draw_the_same_ops(ask_tensorflow, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    x = tf.placeholder(tf.float32, [2, 2])
    text = tf.as_string(tf.nn.relu(tf.matmul(x, x, name="a"), name="b"), name="c")
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE, output_partition_graphs=True)
    metadata = tf.RunMetadata()
    tf.Session().run(text, {x: [[1, 2], [3, 4]]}, options, metadata)
    (theirs,) = ask_tensorflow("timeline", [metadata.SerializeToString()]).values()
    ours = Timeline(metadata.step_stats).generate_chrome_trace_format()
    assert (
        op_slices(theirs) == op_slices(ours) == {("MatMul", "a"), ("Relu", "b"), ("AsString", "c")}
    )
