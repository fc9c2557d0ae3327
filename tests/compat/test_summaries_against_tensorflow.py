"""The events that we write are TensorFlow's, but for the time and how PNGs are compressed."""

import io

import numpy as np
import pytest
from PIL import Image

import headrace
import headrace.compat.v1 as tf
from tests.compat import summary_cases


def decoded(data):
    return np.asarray(Image.open(io.BytesIO(data))).tolist() if data[1:4] == b"PNG" else data


def plain(value):
    """A Summary's value, as what must be equal and the numbers that must be close."""
    exact, close = [], []
    value.node_name = value.node_name.removesuffix("/TensorSummary")  # We write it in a scope.
    if value.HasField("image"):
        exact = decoded(value.image.encoded_image_string)
        value.image.ClearField("encoded_image_string")
    elif value.HasField("histo"):
        close = [value.histo.sum, value.histo.sum_squares]
        value.histo.sum = value.histo.sum_squares = 0
    elif value.metadata.plugin_data.plugin_name == "graph_run_metadata_graph":
        value.ClearField("tensor")
    elif value.tensor.string_val:
        exact = [decoded(item) for item in value.tensor.string_val]
        value.tensor.ClearField("string_val")
    elif value.metadata.plugin_data.plugin_name == "histograms":
        close = tf.make_ndarray(value.tensor).ravel().tolist()
        value.tensor.ClearField("tensor_content")
    return (str(value), exact), close


def assert_same(ours, theirs):
    for our, their in zip(*(map(tf.Event.FromString, x) for x in (ours, theirs)), strict=True):
        kind = their.WhichOneof("what")
        assert (our.step, our.WhichOneof("what")) == (their.step, kind)
        assert (our.file_version, our.session_log) == (their.file_version, their.session_log)
        for a, b in zip(our.summary.value, their.summary.value, strict=True):
            (exact, close), (their_exact, their_close) = plain(a), plain(b)
            assert exact == their_exact
            np.testing.assert_allclose(close, their_close, rtol=1e-9, atol=1e-12, err_msg=a.tag)


@pytest.fixture(scope="module")
def their_events(ask_tensorflow):
    return ask_tensorflow("summary_events", list(summary_cases.PROGRAMS))


@pytest.mark.parametrize("program", summary_cases.PROGRAMS)
def test_events(eager, jit, their_events, program):
    assert_same(summary_cases.events(headrace, program), their_events[program])


def test_the_graph_has_the_same_scopes_and_summary_ops(eager, their_events):
    def outline(events):
        nodes = tf.GraphDef.FromString(tf.Event.FromString(events[1]).graph_def).node
        summaries = {(x.name, x.op, *x.input) for x in nodes if "Summary" in x.op}
        return summaries, {x.name.split("/")[0] for x in nodes}

    assert outline(summary_cases.events(headrace, "v1")) == outline(their_events["v1"])


def test_meta_graphs_go_both_ways(eager, ask_tensorflow):
    ours, theirs = summary_cases.meta_graph(headrace), ask_tensorflow("summary_meta_graph", [0])[0]
    their_results = ask_tensorflow("summary_results", [ours, theirs])
    assert_same(their_results[ours], their_results[theirs])
    assert_same(summary_cases.run_meta_graph(headrace, theirs), their_results[theirs])
