"""`tf.lite`."""

import sys

import numpy as np
import pytest

import headrace as tf
import headrace.compat.v1 as v1
from headrace._src.export.tflite import interpreter
from tests.export import tflite_files
from tests.export.tflite_files import names, operators, run

pytestmark = pytest.mark.usefixtures("eager")

DEFAULT = {"optimizations": [tf.lite.Optimize.DEFAULT]}
ONLY_INT8 = {"supported_ops": [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]}


def array(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


IMAGES = array(8, 6, 6, 4)
CALIBRATED = DEFAULT | {"representative_dataset": lambda: [[IMAGES]]}


def network(x):
    x = tf.nn.relu(tf.nn.conv2d(x, array(3, 3, 4, 48), 1, "SAME") + array(48))
    x = tf.nn.depthwise_conv2d(x, array(5, 5, 48, 1), [1, 1, 1, 1], "SAME")
    x = tf.reshape(tf.nn.max_pool2d(x, 2, 2, "VALID"), [-1, 432])
    return x @ array(432, 5) + array(5)


def converted(converter, **options):
    for name, value in options.items():
        setattr(converter.target_spec if name.startswith("supported") else converter, name, value)
    return converter.convert()


def convert(function, example=IMAGES, **options):
    spec = tf.TensorSpec([None, *example.shape[1:]], example.dtype)
    traced = tf.function(function, autograph=False).get_concrete_function(spec)
    return converted(tf.lite.TFLiteConverter.from_concrete_functions([traced]), **options)


def error_of(content, function, x=IMAGES):
    """The worst of LiteRT's plain kernels and its delegate's, relative to the largest result."""
    wanted = function(tf.constant(x)).numpy()
    results = (run(content, x, delegates=delegates)[0] for delegates in (False, True))
    return max(abs(y - wanted).max() for y in results) / abs(wanted).max()


def layers(content):
    weighted = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
    return [x for x in operators(content) if x.name in weighted]


@pytest.mark.parametrize(
    ("options", "types", "versions", "size", "error"),
    [
        ({}, "float32 float32 float32", [1, 1, 1], 23_000, 1e-5),
        (DEFAULT | {"supported_types": [tf.float16]}, "float32 " * 3, [1, 1, 1], 13_000, 1e-3),
        (DEFAULT, "float32 int8 float32", [5, 6, 12], 9_000, 0.02),
        (CALIBRATED | ONLY_INT8, "int8 int8 int32", [3, 3, 4], 11_000, 0.04),
    ],
)
def test_each_kind_of_quantization(options, types, versions, size, error):
    content = convert(network, **options)
    assert [x.version for x in layers(content)] == versions
    assert all(x.types == types.split() for x in layers(content))
    assert len(content) < size
    assert error_of(content, network) < error


@pytest.mark.parametrize(
    ("flag", "scales"),
    [
        ("experimental_new_quantizer", [48, 48, 5]),
        ("_experimental_disable_per_channel", [1, 1, 1]),
        ("_experimental_disable_per_channel_quantization_for_dense_layers", [48, 48, 1]),
    ],
)
def test_weights_have_a_scale_for_each_channel(flag, scales):
    content = convert(network, **CALIBRATED, **{flag: True})
    assert [len(x.inputs[1].quantization.scale) for x in layers(content)] == scales
    assert error_of(content, network) < 0.04


def _normalized(x):
    mean, variance = tf.nn.moments(x, [1, 2], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 0.1)


INTEGER_FUNCTIONS = {
    "activations": lambda x: tf.tanh(tf.nn.gelu(x)) * tf.sigmoid(tf.nn.leaky_relu(x)) - tf.abs(x),
    "arithmetic": lambda x: tf.sqrt(tf.exp(-x)) + tf.maximum(tf.square(x), 0.5) / 3,
    "attention": lambda x: tf.nn.softmax(tf.matmul(x, x, transpose_b=True)) @ x,
    "moving": lambda x: tf.stack(
        [x[:, ::2], tf.pad(3 * x, [[0, 0], [1, 0], [0, 0], [0, 0]])[:, :3]]
    ),
    "normalized": _normalized,
    "resized": lambda x: tf.concat([tf.image.resize(x, [6, 9]), 2 * x], 2),
    "transposed": lambda x: tf.nn.relu(
        tf.nn.conv2d_transpose(x, array(2, 2, 3, 4), [tf.shape(x)[0], 12, 12, 3], 2) + array(3)
    ),
    "only_moved": lambda x: tf.transpose(x),
}


@pytest.mark.parametrize("name", INTEGER_FUNCTIONS)
def test_a_model_has_no_floats_at_all(name):
    ends = {"inference_input_type": tf.int8, "inference_output_type": tf.uint8}
    content = convert(INTEGER_FUNCTIONS[name], **CALIBRATED, **ONLY_INT8, **ends)
    assert not any("float32" in x.types for x in operators(content))
    assert error_of(content, INTEGER_FUNCTIONS[name]) < 0.04


def test_an_op_with_no_int8_kernel_stays_float_unless_that_is_forbidden():
    def function(x):
        return tf.sin(x @ array(4, 3)) @ array(3, 2)

    content = convert(function, **CALIBRATED)
    assert [x.types[0] for x in layers(content)] == ["int8", "int8"]
    assert error_of(content, function) < 0.04
    with pytest.raises(ValueError, match=r"would compute in floats: SIN\."):
        convert(function, **CALIBRATED, **ONLY_INT8)


def test_a_mask_does_not_swamp_the_values_beside_it():
    def function(x):
        return tf.nn.softmax(4 * x + np.float32([0, 0, -1e9, 0]))

    assert error_of(convert(function, **CALIBRATED), function) < 0.04


@pytest.mark.parametrize("calibrates", [False, True])
def test_an_embedding_is_never_held_as_floats(calibrates):
    def function(ids):
        return tf.gather(array(100, 16), ids)

    ids = np.int32([[0, 99], [7, 7]])
    options = {"representative_dataset": lambda: [[ids]], **ONLY_INT8} if calibrates else {}
    content = convert(function, ids, **DEFAULT, **options)
    assert (operators(content)[0].name, operators(content)[0].types[0]) == ("GATHER", "int8")
    assert error_of(content, function, ids) < 0.01


def trained(x):
    rounded = tf.quantization.fake_quant_with_min_max_args
    kernel = rounded(array(4, 3), -1, 1, narrow_range=True)
    return rounded(tf.nn.relu(rounded(x, -2, 2) @ kernel), 0, 0.5)


@pytest.mark.parametrize("options", [DEFAULT, CALIBRATED])
def test_ranges_from_training_are_kept(options):
    content = convert(trained, **options, **ONLY_INT8)
    assert names(content) == ["QUANTIZE", "FULLY_CONNECTED", "DEQUANTIZE"]
    scales = [x.inputs[0].quantization.scale[0] for x in operators(content)[1:]]
    assert scales == pytest.approx([4 / 255, 0.5 / 255])
    assert error_of(content, trained) < 1.01 / 255


class Twice(tf.Module):
    def __init__(self):
        self.kernel = tf.Variable(array(64, 64))

    @tf.function(input_signature=[tf.TensorSpec([None, 64]), tf.TensorSpec([], name="gain")])
    def encode(self, x, g):
        return {"code": x @ self.kernel * g, "gain": g}

    @tf.function(input_signature=[tf.TensorSpec([None, 64])])
    def score(self, x):
        return tf.tanh(x @ self.kernel)


@pytest.mark.parametrize("is_saved", [False, True])
def test_signatures_share_their_weights(is_saved, tmp_path):
    model, x = Twice(), array(3, 64)
    functions = {name: getattr(model, name).get_concrete_function() for name in ("encode", "score")}
    if is_saved:
        tf.saved_model.save(model, tmp_path, functions)
        converter = tf.lite.TFLiteConverter.from_saved_model(tmp_path)
    else:
        converter = tf.lite.TFLiteConverter.from_concrete_functions([*functions.values()], model)
    content = converter.convert()
    assert len(content) < 1.2 * 64 * 64 * 4
    runtime = tf.lite.Interpreter(model_content=content)
    assert runtime.get_signature_list() == {
        "encode": {"inputs": ["gain", "x"], "outputs": ["code", "gain"]},
        "score": {"inputs": ["x"], "outputs": ["output_0"]},
    }
    details = runtime.get_signature_runner("score").get_input_details()["x"]
    assert (details["name"], details["shape_signature"].tolist()) == ("score_x:0", [-1, 64])
    code = runtime.get_signature_runner("encode")(x=x, gain=np.array(2, np.float32))["code"]
    np.testing.assert_allclose(code, 2 * x @ array(64, 64), atol=1e-4)

    samples = [("score", {"x": x}), ("encode", {"x": x, "gain": np.float32(2)})]
    dataset = tf.lite.RepresentativeDataset(lambda: samples)
    content = converted(converter, **DEFAULT, representative_dataset=dataset, **ONLY_INT8)
    buffers = tflite_files.schema.ModelT.InitFromPackedBuf(content, 0).buffers[1:]
    assert [len(x.data) for x in buffers].count(64 * 64) == 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"inference_input_type": tf.int8}, ValueError, "must be tf.float32, unless"),
        (CALIBRATED | {"inference_output_type": tf.int32}, ValueError, "tf.int8 or tf.uint8"),
        (DEFAULT | ONLY_INT8, ValueError, "needs a representative_dataset"),
        (DEFAULT | {"representative_dataset": [[IMAGES]]}, TypeError, "must be a function"),
        (DEFAULT | {"representative_dataset": lambda: [[IMAGES[0]]]}, ValueError, "'x' has the"),
        (DEFAULT | {"supported_types": [tf.int16]}, NotImplementedError, "types of int16"),
        ({"supported_ops": ["EXPERIMENTAL_STABLEHLO_OPS"]}, NotImplementedError, "STABLEHLO"),
        ({"optimizations": ["EXPERIMENTAL_SPARSITY"]}, NotImplementedError, "SPARSITY"),
        ({"_experimental_low_bit_qat": True}, NotImplementedError, "low_bit_qat"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        convert(lambda x: x + 1, **options)


def test_ops_with_no_builtin_are_listed_together():
    def function(x):
        return tf.linalg.svd(x)[0], tf.linalg.qr(x)[0]

    with pytest.raises(ValueError, match=r"(?s)Qr.*Svd.*only built-in operators"):
        convert(function, array(1, 2, 2), allow_custom_ops=True)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (tf.TensorSpec(None), "'x' needs a shape"),
        (tf.TensorSpec([], tf.string), "string, as 'x' is"),
    ],
)
def test_bad_inputs(spec, message):
    traced = tf.function(lambda x: x, autograph=False).get_concrete_function(spec)
    with pytest.raises(ValueError, match=message):
        tf.lite.TFLiteConverter.from_concrete_functions([traced]).convert()


def test_without_litert_the_interpreter_says_what_to_install(monkeypatch):
    assert tf.lite.Interpreter is v1.lite.Interpreter is tflite_files.litert.Interpreter
    assert tf.lite.experimental.OpResolverType is tflite_files.litert.OpResolverType
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    with pytest.raises(ImportError, match="pip install ai-edge-litert"):
        interpreter.Interpreter(model_path="model.tflite")


def _v1_converter(form, folder):
    converters = v1.lite.TFLiteConverter
    with v1.Graph().as_default(), v1.Session() as session:
        b, a = (v1.placeholder(tf.float32, [None, 4], name) for name in "ba")
        y = v1.identity(b * v1.Variable(2.0) - a, "y")
        session.run(v1.global_variables_initializer())
        graph = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
        if form == "session":
            return converters.from_session(session, [b, a], [y])
        if form == "graph_def":
            return converters(graph, [b, a], [y])
        if form == "frozen":
            path = v1.train.write_graph(graph, str(folder), "graph.pb", as_text=False)
            return converters.from_frozen_graph(path, ["b", "a"], ["y"], {"a": [3, 4]})
        v1.saved_model.simple_save(session, str(folder / "model"), {"p": b, "q": a}, {"r": y})
        return converters.from_saved_model(folder / "model", input_shapes={"a": [3, 4]})


@pytest.mark.parametrize("form", ["session", "graph_def", "frozen", "saved_model"])
def test_v1_keeps_the_names_and_the_order_of_tensors(form, tmp_path):
    converter = _v1_converter(form, tmp_path)
    content = converter.convert()
    runtime = v1.lite.Interpreter(model_content=content)
    ends = runtime.get_input_details() + runtime.get_output_details()
    assert [x["name"] for x in ends] == [*converter.get_input_arrays(), "y"] == ["b", "a", "y"]
    assert ends[1]["shape"][0] == (3 if form in ("frozen", "saved_model") else 1)
    np.testing.assert_allclose(run(content, array(3, 4), np.ones((3, 4)))[0], 2 * array(3, 4) - 1)


def test_v1_takes_the_ranges_of_inputs_from_their_statistics():
    with v1.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 4], "x")
        y = v1.fake_quant_with_min_max_args(x @ array(4, 3), -4, 4)
        converter = v1.lite.TFLiteConverter.from_session(session, [x], [y])
    with pytest.raises(ValueError, match="quantized_input_stats needs"):
        converted(converter, inference_type=v1.lite.constants.QUANTIZED_UINT8)
    content = converted(converter, quantized_input_stats={"x": (128, 127)})
    (details,) = v1.lite.Interpreter(model_content=content).get_input_details()
    assert (details["dtype"], details["quantization"]) == (np.uint8, pytest.approx((1 / 127, 128)))
    np.testing.assert_allclose(run(content, array(2, 4))[0], array(2, 4) @ array(4, 3), atol=0.04)
