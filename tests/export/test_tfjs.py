"""Exports for TensorFlow.js, run in the real one."""

import json

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.export import exporting
from headrace._src.export.model import ExportError
from headrace._src.export.tfjs import running, weights as shards
from tests.export import survey, tfjs_package
from tests.export.cases import CASES, weights
from tests.export.harness import Case, check_case


@pytest.fixture
def installed(monkeypatch):
    monkeypatch.setenv("NODE_PATH", str(tfjs_package.modules()))


def _choices(x):
    scale, index = weights(4), tf.shape(x)[0]

    def loop():
        return tf.while_loop(lambda n, _: n < 2, lambda n, y: (n + 1, y * scale), (0, x))[1]

    return [tf.switch_case(index - n, [lambda: x, loop, lambda: -x]) for n in range(3)]


def _nested_loops(x):
    """Results that are arguments, weights or the same twice are where tensors get freed early."""
    fixed = tf.constant(np.float32([1, 2, 3, 4]))

    def step(n, a, b, c):
        inner = tf.while_loop(lambda m, _: m < n, lambda m, y: (m + 1, y + b * c), (0, a))[1]
        return n + 1, inner, a, fixed

    return [*tf.while_loop(lambda n, *_: n < 3, step, (0, x, x, fixed * 2)), x, x, fixed]


def _updates(x):
    table = weights(3, 4)
    first = tf.tensor_scatter_nd_update(table, [[tf.shape(x)[0] - 1]], x[:1])
    return first, tf.tensor_scatter_nd_update(x, [[0]], -x[:1]) + x


def _convolutions(x):
    conv = tf.nn.conv2d
    return [
        conv(x, weights(3, 2, 2, 6), 1, "SAME"),
        conv(x, weights(3, 2, 1, 8), 2, "SAME"),
        conv(x, weights(3, 2, 4, 2), [2, 3], "SAME", dilations=2),
        conv(x, weights(3, 2, 4, 2), 2, [[0, 0], [2, 0], [1, 3], [0, 0]]),
        tf.nn.max_pool2d(x, 3, 2, [[0, 0], [2, 0], [1, 1], [0, 0]]),
        tf.nn.max_pool2d(x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID"),
    ]


def _transposed(x):
    def shape(*dims):
        return [tf.shape(x)[0], *dims]

    transposed, steps = tf.nn.conv2d_transpose, [1, 2, 2, 1]
    return [
        transposed(x, weights(3, 2, 5, 4), shape(12, 13, 5), 2, "SAME"),
        transposed(x, weights(3, 2, 5, 4), shape(10, 9, 5), 1, "VALID", dilations=2),
        transposed(x, weights(3, 2, 3, 4), shape(11, 14, 6), 2, "SAME"),
        tf.nn.depthwise_conv2d_backprop_input(
            shape(12, 14, 2), weights(3, 3, 2, 2), x, steps, "SAME"
        ),
        tf.nn.conv3d_transpose(x[:, None], weights(2, 3, 2, 3, 4), shape(2, 14, 14, 3), 2, "VALID"),
    ]


def _integers(x):
    small = tf.cast(x, tf.uint8)
    return small * small, tf.cast(x, tf.int8), x // -7, x % -7, tf.cumsum(x, -1), x[1 : 2**40]


def _boxes(x):
    corners = tf.concat([x[:, :2], x[:, :2] + 2], 1)
    suppress = tf.raw_ops.NonMaxSuppressionV4
    limits = {"max_output_size": 3, "iou_threshold": 0.3, "score_threshold": -2.0}
    return [*suppress(boxes=corners, scores=x[:, 3], **limits, pad_to_max_output_size=True)]


IMAGES = (None, 6, 7, 4)
ALL_CASES = CASES | {
    "choices": Case(_choices, [(None, 4)]),
    "nested_loops": Case(_nested_loops, [(None, 4)]),
    "updates": Case(_updates, [(None, 4)]),
    "other_convolutions": Case(_convolutions, [IMAGES]),
    "transposed_convolutions": Case(_transposed, [IMAGES]),
    "unlike_batches": Case(lambda x, y: x @ y, [(None, 1, 2, 3), (1, 4, 3, 2)]),
    "integers": Case(_integers, [np.int64([[300, -200], [17, 128]])]),
    "spectrum": Case(lambda x: abs(tf.signal.stft(x, 12, 5)), [(None, 30)]),
    "boxes": Case(_boxes, [(None, 4)]),
}


@pytest.mark.parametrize("name", ALL_CASES)
def test_results_match(name, tmp_path, installed):
    check_case(ALL_CASES[name], "tfjs", tmp_path)


def export(build, shape, folder, names=("x", "y"), dtype=tf.float32, **options):
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(dtype, shape)
        ends = {"inputs": {names[0]: x}, "outputs": {names[1]: build(x)}}
        session.run(tf.global_variables_initializer())
        report = exporting.export(session, folder, to="tfjs", **ends, **options)
    return report, json.loads((folder / "model.json").read_text())


def op_types(description):
    nodes = description["modelTopology"]["node"]
    return [x["op"] for x in nodes if x["op"] not in ("Const", "Placeholder", "Identity")]


def _layers(x):
    x = tf.nn.relu6(tf.nn.conv2d(x, weights(3, 3, 4, 128), 1, "SAME") + weights(128))
    x = tf.nn.depthwise_conv2d(x, weights(3, 3, 128, 1), [1] * 4, "VALID") + weights(128)
    return tf.nn.relu(tf.reduce_mean(x, [1, 2]) @ weights(128, 256) + weights(256))


def test_layers_are_fused_and_weights_are_cut_into_shards(tmp_path, installed, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 50_001)
    report, description = export(_layers, IMAGES, tmp_path / "out")
    assert report.matches
    fused = ["_FusedConv2D", "FusedDepthwiseConv2dNative", "Mean", "_FusedMatMul"]
    assert op_types(description) == fused
    assert description["weightsManifest"][0]["paths"][-1] == "group1-shard4of4.bin"


def _embedding(x):
    rows = tf.gather(
        weights(64, 128) * np.geomspace(0.01, 1, 64)[:, None], tf.cast(x * 9, tf.int32)
    )
    return tf.matmul(rows[:, 0, 0], weights(128, 128), transpose_b=True) * weights(4, 128)


@pytest.mark.parametrize("build", [_layers, _embedding])
def test_eight_bit_weights_are_small_and_close(build, tmp_path, installed):
    whole, _ = export(build, IMAGES, tmp_path / "whole", compare=False)
    report, _ = export(build, IMAGES, tmp_path / "small", quantize="int8")
    assert report.size < 0.35 * whole.size
    assert 0 < report.largest_error < 0.02 * report.differences[0].scale


def test_quantized_activations_are_rounded_as_floats(tmp_path, installed):
    images = np.random.default_rng(0).random((20, *IMAGES[1:]), np.float32)
    report, _ = export(_layers, IMAGES, tmp_path / "out", quantize="int8", calibration=images)
    assert 0 < report.largest_error < 0.05 * report.differences[0].scale


@pytest.mark.parametrize("names", [("constructor", "__proto__"), ('a:1 "</script>', "é\n^b:0")])
def test_any_name_is_a_key_of_the_signature(names, tmp_path, installed):
    report, description = export(lambda x: tf.tanh(x, "toString"), [2], tmp_path / "out", names)
    assert report.matches
    assert [key for ends in description["signature"].values() for key in ends] == list(names)


@pytest.mark.parametrize(
    ("build", "dtype", "message"),
    [
        (
            lambda x: tf.math.zeta(x, x) + tf.math.igamma(x, x),
            tf.float32,
            r"(?s)cannot express.*Igamma.*Zeta",
        ),
        (lambda x: x + 2**40, tf.int64, "has 32-bit integers, and the constant '.*' does not fit"),
        (tf.identity, tf.string, "cannot take or give string, as 'x' is"),
    ],
)
def test_what_it_cannot_express_leaves_no_output(build, dtype, message, tmp_path):
    with pytest.raises(ExportError, match=message):
        export(build, [2], tmp_path / "out", dtype=dtype)
    assert list(tmp_path.iterdir()) == []


def test_without_the_runtime_it_is_written_and_not_compared(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "_node", running._node.__wrapped__)
    monkeypatch.setenv("PATH", str(tmp_path))
    report, description = export(tf.tanh, [2], tmp_path / "out")
    assert (report.not_compared, op_types(description)) == ("node is not installed", ["Tanh"])


@pytest.mark.slow
@pytest.mark.skipif(not survey.CASES.exists(), reason="The recorded cases are not here.")
@pytest.mark.parametrize(("collection", "share"), [("models", 0.95), ("ops", 0.95)])
def test_most_recorded_cases_export(collection, share, installed):
    errors = [error for _, error in survey.survey("tfjs", collection)]
    assert errors.count(None) >= share * len(errors) > 0
