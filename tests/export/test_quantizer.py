"""The quantizer, and its models as SavedModels."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace.compat.v1 as tf
from headrace._src.cli import export as command
from headrace._src.export import exporting, freezing, sources
from headrace._src.export.model import DEFAULT_SIGNATURE, ExportError, constant
from headrace._src.export.quantization import arithmetic, layers, markers, quantizer
from tests.export.harness import Case, exported, feeds_of, source_of
from tests.native import kernels_of

IMAGES = (None, 8, 8, 3)


def weights(*shape):
    draw = np.random.default_rng(shape).normal(size=shape) / np.sqrt(np.prod(shape[:-1]))
    return draw.astype(np.float32)


def conv(x, outputs, size=3, **options):
    kernel = weights(size, size, x.shape[-1], outputs)
    return tf.nn.conv2d(x, kernel, **{"strides": 1, "padding": "SAME"} | options) + weights(outputs)


def dense(x, outputs):
    return tf.matmul(x, weights(x.shape[-1], outputs)) + weights(outputs)


def classifier(x):
    x = tf.nn.max_pool(tf.nn.relu(conv(x, 8)), 2, 2, "VALID")
    return tf.nn.softmax(dense(tf.nn.relu(dense(tf.reshape(x, [-1, 128]), 16)), 5))


def residual(x):
    x = tf.nn.relu6(conv(x * 9, 6))
    y = tf.nn.depthwise_conv2d(x, weights(3, 3, 6, 1), [1] * 4, "SAME")
    y = conv(tf.nn.depthwise_conv2d(y, weights(2, 2, 6, 2), [1] * 4, "SAME"), 6, 1)
    return tf.reduce_mean(tf.nn.relu(x + y), [1, 2])


def branches(x):
    padded = tf.pad(conv(x, 4), [[0, 0], [1, 1], [1, 1], [0, 0]])
    left = tf.nn.avg_pool(padded, 3, 1, "VALID")
    joined = tf.concat([left, tf.nn.relu(conv(x * 3, 5, dilations=2))], -1)
    return [conv(tf.transpose(joined, [0, 2, 1, 3])[:, 1:], 4, strides=2), left]


def sequence(x):
    y = tf.tanh(dense(x, 64))
    y = tf.matmul(tf.reshape(y, [tf.shape(y)[0] * 5, 64]), weights(64, 20).T.copy(), False, True)
    return [tf.sigmoid(y * 2 - 1), tf.concat([y, -y], 0)]


def looped(x):
    step = lambda n, h: (n + 1, tf.tanh(dense(h, 40)))  # noqa: E731
    return dense(tf.while_loop(lambda n, h: n < 3, step, [0, dense(x, 40)])[1], 3)


def embedded(ids):
    return dense(tf.reduce_sum(tf.gather(weights(50, 32), ids), 1), 40)


CASES = {
    "classifier": Case(classifier, [IMAGES]),
    "residual": Case(residual, [IMAGES]),
    "branches": Case(branches, [IMAGES]),
    "sequence": Case(sequence, [(None, 5, 24)]),
    "looped": Case(looped, [(None, 30)]),
    "embedded": Case(embedded, [np.arange(48, dtype=np.int32).reshape(8, 6)]),
}


def marked(case, calibrated=True, **options):
    """The frozen signature, and the quantized one."""
    model = freezing.freeze(source_of(case))
    samples = {DEFAULT_SIGNATURE: [feeds_of(case, 16)]} if calibrated else None
    return model[DEFAULT_SIGNATURE], quantizer.quantize(model, samples, **options)[
        DEFAULT_SIGNATURE
    ]


def assert_near(got, wanted, fraction):
    for name, value in wanted.items():
        assert got[name].dtype == value.dtype
        assert_allclose(got[name], value, 0, fraction * abs(value).max(), err_msg=name)


def types_of(signature):
    return Counter(op.type for op in signature.all_ops())


def layers_of(signature):
    found = (layers.match(op) for op in signature.ops() if op.definition is markers.QUANTIZE)
    return [layer for layer in found if layer]


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")


@pytest.mark.parametrize("everything", [False, True])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_markers_and_their_arithmetic_stay_near_the_original(case, everything):
    (original, quantized), feeds = marked(case, everything=everything), feeds_of(case, 16)
    products = sum(op.type in layers.PRODUCTS for op in original.ops())
    assert len(layers_of(quantized)) == products
    assert_near(quantized.run(feeds), original.run(feeds), 0.04)
    assert_near(arithmetic.without_markers(quantized).run(feeds), quantized.run(feeds), 0.015)


@pytest.mark.parametrize("name", ["classifier", "sequence", "looped", "embedded"])
def test_weights_alone(name):
    (original, quantized), feeds = marked(CASES[name], False), feeds_of(CASES[name], 4)
    assert "QuantizeLinear" not in types_of(quantized)
    values = (op.attrs["value"] for op in quantized.all_ops() if op.type == "Const")
    assert {x.dtype.name for x in values if x.size >= 1024} == {"int8"}
    assert_near(quantized.run(feeds), original.run(feeds), 0.02)


def test_a_layer_has_the_form_that_integer_kernels_need():
    layer = layers_of(marked(CASES["classifier"])[1])[0]
    x, kernel, bias = map(markers.levels_of, layer.operands)
    values = [constant(op.inputs[0]) for op in layer.operands[1:]]
    assert [value.dtype for value in values] == ["int8", "int32"]
    assert_array_equal(abs(values[0]).max((0, 1, 2)), 127)
    assert (kernel[1:], bias[1:], layer.activation.type) == ((0, 3), (0, 0), "Relu")
    assert_allclose(bias.scale, np.multiply(kernel.scale, x.scale), 1e-6)


def test_levels_are_shared_where_values_only_move():
    ops = marked(CASES["branches"])[1].ops()
    moves = {"Pad", "AvgPool", "ConcatV2", "Transpose", "StridedSlice"}
    around = [op for op in ops if op.inputs and op.inputs[0].op.type in moves]
    around += [x.op for op in ops if op.type in moves for x in op.inputs if x.dtype == tf.float32]
    assert len(around) == 11
    assert len(set(map(markers.levels_of, around))) == 1


def test_extreme_weights_and_ranges():
    kernel = weights(40, 4) * np.float32([0, 1e-9, 1, 1])

    def build(x):
        masked = tf.where(x > 0, x, x - np.inf)
        return [
            tf.matmul(x, kernel) + np.float32([1, 2, 0, 0]),
            tf.tanh(dense(masked[:, :1], 2)),
            dense(x * 0, 3),
        ]

    case = Case(build, [(None, 40)])
    (original, quantized), feeds = marked(case), feeds_of(case, 16)
    assert len(layers_of(quantized)) == 2
    assert_near(arithmetic.without_markers(quantized).run(feeds), original.run(feeds), 0.02)


FAKE = tf.quantization
ROUNDINGS = {
    "args": lambda x: FAKE.fake_quant_with_min_max_args(x, -0.7, 1.1),
    "vars": lambda x: FAKE.fake_quant_with_min_max_vars(x, tf.Variable(-0.7), tf.Variable(1.1)),
    "four bits": lambda x: FAKE.fake_quant_with_min_max_args(x, -0.7, 1.1, 4),
    "round trip": lambda x: FAKE.quantize_and_dequantize_v2(x, -0.9, 0.9, range_given=True),
}


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("rounding", ROUNDINGS.values(), ids=ROUNDINGS)
def test_the_levels_from_training_are_kept(rounding, calibrated):
    def build(x):
        kernel = FAKE.fake_quant_with_min_max_args(weights(3, 3, 3, 8), -1, 1, narrow_range=True)
        y = tf.nn.conv2d(rounding(x), kernel, 1, "SAME")
        return rounding(tf.nn.max_pool(y, 2, 2, "SAME"))

    case = Case(build, [IMAGES])
    (original, quantized), feeds = marked(case, calibrated), feeds_of(case, 16)
    assert len(layers_of(quantized)) == 1
    got, wanted = (x.run(feeds)["y0"] for x in (arithmetic.without_markers(quantized), original))
    assert np.isclose(got, wanted, atol=1e-5).mean() > 0.99  # The rest are ties.


def test_a_mean_is_taken_before_a_trained_range_clips_it():
    case = Case(lambda x: ROUNDINGS["args"](tf.nn.avg_pool(conv(x * 4, 4), 4, 4, "SAME")), [IMAGES])
    (original, quantized), feeds = marked(case), feeds_of(case, 16)
    assert_near(quantized.run(feeds), original.run(feeds), 0.04)


def test_only_the_rows_that_are_looked_up_are_widened():
    ops = arithmetic.without_markers(marked(CASES["embedded"], False)[1]).ops()
    assert [op.inputs[0].dtype for op in ops if op.type == "GatherV2"] == [tf.int8, tf.float32]


def export(folder, calibration, case=CASES["classifier"], **options):
    original = source_of(case)[DEFAULT_SIGNATURE]
    ends = {"inputs": original.inputs, "outputs": original.outputs}
    options = {"to": "savedmodel", "quantize": "int8", **ends, **options}
    return exporting.export(
        original.run.args[0], folder / "out", calibration=calibration, **options
    )


GOOD = np.random.default_rng(0).uniform(-1, 1, (40, 8, 8, 3))


def test_a_saved_model_holds_bytes_and_compiles_to_integer_products(tmp_path, monkeypatch):
    np.save(tmp_path / "data.npy", GOOD)
    report = export(tmp_path, tmp_path / "data.npy")
    assert report.is_approximate
    assert 0 < report.largest_error < 0.02
    results = {}
    for mode in ("never", "always"):
        monkeypatch.setenv("HEADRACE_JIT", mode)
        run = sources.open_model(tmp_path / "out")[DEFAULT_SIGNATURE].run
        results[mode] = run({"x0": GOOD[:3]})
    assert_near(results["always"], results["never"], 1e-5)
    session = run.args[0]
    assert [k.product.dtype for k in kernels_of(session) if k.product] == ["int32"] * 3
    values = (op.attrs["value"] for op in session.graph.get_operations() if op.type == "Const")
    assert {x.dtype.name for x in values if x.size > 16} == {"int8"}


def test_a_saved_model_with_two_signatures_and_an_input_for_an_output(tmp_path):
    cases = {"a": CASES["looped"], "b/c": Case(lambda x: [x, x], [(None, 2)])}
    source = {name: source_of(case)[DEFAULT_SIGNATURE] for name, case in cases.items()}
    for name, run in exported(source, "savedmodel", tmp_path)[1].items():
        feeds = feeds_of(cases[name], 2)
        assert_near(run(feeds), source[name].run(feeds), 1e-6)


def test_a_fixed_batch_takes_its_examples_a_few_at_a_time(tmp_path):
    assert export(tmp_path, {"x0": GOOD}, shapes={"x0": [2, 8, 8, 3]}).largest_error < 0.02


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (GOOD[..., 0], {}, r"for 'x0' has the shape \[40, ?8, ?8\], but must have"),
        (GOOD, {"shapes": {"x0": [3, 8, 8, 3]}}, r"for 'x0' has the shape \[40,"),
        (GOOD.astype(np.uint8), {}, "for 'x0' is uint8, but must be float32"),
        (np.where(np.arange(40)[:, None, None, None] == 35, np.nan, GOOD), {}, r"NaN at \[35, 0,"),
        (GOOD * np.inf, {}, "for 'x0' has an infinity"),
        (GOOD * 1e200, {}, "for 'x0' has values that float32 cannot hold"),
        (GOOD[:0], {}, "for 'x0' is empty"),
        ({"images": GOOD}, {}, r"no array 'x0', but has \['images'\]"),
        (__file__, {}, "test_quantizer.py is not an .npy or .npz file"),
        (GOOD, {"quantize": None}, "only for --quantize int8"),
        (None, {"quantize": "int4"}, "must be 'int8'"),
        (np.full((8, 6), 50), {"case": CASES["embedded"]}, "refuses the calibration data.*50"),
    ],
)
def test_bad_calibration_is_refused_by_name(data, options, message, tmp_path):
    with pytest.raises(ExportError, match=message):
        export(tmp_path, data, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("batch", [1, 37, 64])
@pytest.mark.parametrize("build", [residual, branches])
def test_compiled_and_swept_models_equal_interpreted_ones(build, batch, monkeypatch):
    def wide(x):
        pooled = tf.nn.max_pool(tf.nn.relu(conv(tf.nn.relu(conv(x, 32)), 40, 5)), 2, 2, "SAME")
        return build(pooled)

    case = Case(wide, [(None, 16, 16, 3)])
    signature, feeds = arithmetic.without_markers(marked(case)[1]), feeds_of(case, batch)
    wanted = signature.run(feeds)
    monkeypatch.setenv("HEADRACE_JIT", "always")
    # A mean is summed in another order, which can tip its rounding.
    assert_near(signature.run(feeds), wanted, 0.01)


def test_the_command(tmp_path, capsys):
    export(tmp_path, None, quantize=None)
    np.savez(tmp_path / "data.npz", x0=GOOD)
    words = [tmp_path / "out", "--to", "savedmodel", "-o", tmp_path / "small", "--quantize", "int8"]
    assert command.export([*map(str, words), "--calibration", str(tmp_path / "absent.npy")]) == 1
    assert command.export([*map(str, words), "--calibration", str(tmp_path / "data.npz")]) == 0
    out, err = capsys.readouterr()
    assert "absent.npy" in err
    assert "Largest error" in out
