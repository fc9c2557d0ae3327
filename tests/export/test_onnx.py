"""The ONNX target, in ONNX Runtime."""

from collections import Counter

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.export.lowering import UnsupportedOpsError
from headrace._src.export.model import DEFAULT_SIGNATURE
from headrace.export import export
from tests.export import survey
from tests.export.cases import CASES, weights
from tests.export.harness import Case, check_case, exported, needs_keras, source_of
from tests.processes import run_code

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def checked(case, folder, **options):
    """The file, once it has passed ONNX's strict check and given the original's results."""
    check_case(case, "onnx", folder, **options)
    onnx.checker.check_model(folder / "exported", full_check=True)
    return onnx.load(folder / "exported")


def node_types(graph):
    inner = (a.g for node in graph.node for a in node.attribute if a.HasField("g"))
    return sum(map(node_types, inner), Counter(node.op_type for node in graph.node))


def _growing(x):
    """The branch that reads the last row cannot run on the first iteration's shape."""

    def step(n, rows):
        last = tf.cond(n > 0, lambda: rows[-1], lambda: tf.reduce_sum(x, 0))
        return n + 1, tf.concat([rows, 2 * last[None]], 0)

    shapes = tf.TensorShape([]), tf.TensorShape([None, 4])
    return tf.while_loop(lambda n, _: n < 3, step, (0, tf.zeros([0, 4])), shapes)[1]


def _two_arrays(x):
    return tf.map_fn(lambda row: (row[:2], tf.reduce_sum(row)), x, (tf.float32, tf.float32))


def _unwritten(x):
    """With a batch of one, the loop never runs."""
    step = lambda n, rows: (n + 1, rows.write(n, x[n]))  # noqa: E731
    rows = tf.TensorArray(tf.float32, 3, element_shape=[4])
    return tf.while_loop(lambda n, _: n < tf.shape(x)[0] - 1, step, (0, rows))[1].stack()


def _pieces(x):
    rows = tf.TensorArray(tf.float32, 2).split(x, [2, 2])
    return rows.read(1)


def _upsampling(x):
    sizes = tf.shape(x) * [1, 2, 2, 1]
    wide = tf.nn.conv2d_transpose(x, weights(3, 3, 2, 2), sizes, 2, "SAME")
    return tf.nn.conv2d(wide, weights(4, 4, 2, 1), 2, "SAME"), tf.repeat(x, 2, 1)


OWN_CASES = {
    "growing": Case(_growing, [(None, 4)]),
    "two_arrays": Case(_two_arrays, [(None, 4)]),
    "unwritten": Case(_unwritten, [(None, 4)]),
    "joined": Case(
        lambda x: tf.TensorArray(x.dtype, 2).write(0, x).write(1, -x).concat(), [(2, None)]
    ),
    "equality": Case(
        lambda x: tf.raw_ops.Equal(x=x, y=abs(x), incompatible_shape_error=False), [(None, 2)]
    ),
    "pieces": Case(_pieces, [(4, 3)]),
    "any_size": Case(_upsampling, [(None, None, None, 2)]),
    "outputs_that_repeat": Case(lambda x, unused: [x, x, tf.ones(2)], [(None,), (2,)]),
    "spectrogram": Case(lambda x: tf.abs(tf.signal.stft(x, 6, 3)), [(None, 20)]),
    "speech": Case(
        lambda x: tf.raw_ops.Mfcc(
            spectrogram=tf.raw_ops.AudioSpectrogram(input=x, window_size=200, stride=90),
            sample_rate=16000,
        ),
        [(400, None)],
    ),
    "labels": Case(lambda x: tf.gather([b"no", "sí".encode()], tf.argmax(x, 1)), [(None, 2)]),
}


@pytest.mark.parametrize("name", CASES | OWN_CASES)
def test_a_model_takes_any_batch(name, tmp_path):
    assert checked((CASES | OWN_CASES)[name], tmp_path).graph.output


def test_convolutions_take_their_bias_and_need_one_transpose(tmp_path):
    graph = checked(CASES["convolutions"], tmp_path).graph
    counts = node_types(graph)
    assert (counts["Transpose"], counts["Conv"], counts["Add"], counts["Mul"]) == (1, 3, 1, 0)
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"


def test_a_chain_of_1d_convolutions_is_transposed_only_at_its_ends(tmp_path):
    def build(x):
        for _ in range(3):
            x = tf.nn.relu(tf.nn.conv1d(x, weights(3, 2, 2), 1, "SAME") * weights(2) + weights(2))
        return x

    counts = node_types(checked(Case(build, [(None, 5, 2)]), tmp_path).graph)
    assert (counts["Transpose"], counts["Add"], counts["Mul"]) == (2, 0, 0)


def test_a_recurrent_loop_does_not_copy_its_outputs_at_each_step(tmp_path):
    graph = checked(CASES["recurrent"], tmp_path).graph
    (loop,) = (node for node in graph.node if node.op_type == "Loop")
    assert "ScatterND" not in node_types(loop.attribute[0].g)


def test_large_weights_go_in_a_second_file(tmp_path, monkeypatch):
    monkeypatch.setattr("headrace._src.export.onnx.files.LARGEST_WEIGHTS", 1000)
    case = Case(lambda x: x @ weights(4, 200) @ weights(200, 100), [(None, 4)])
    checked(case, tmp_path)
    assert (tmp_path / "exported").stat().st_size < 1000
    assert (tmp_path / "exported.data").stat().st_size >= 4 * 20_800


def test_an_output_with_an_input_s_name_gets_a_suffix(tmp_path):
    x = tf.placeholder(tf.float32, [None])
    ends = {"inputs": {"x": x}, "outputs": {"x": -x, "a b/c": x}}
    assert export(tf.Session(), tmp_path / "m.onnx", to="onnx", **ends).matches
    assert [x.name for x in onnx.load(tmp_path / "m.onnx").graph.output] == ["x_1", "a b/c"]


def test_random_ops_keep_their_distributions(tmp_path):
    def build(x):
        draws = tf.random.categorical(tf.log([[0.2, 0.8]]), 4000)
        return draws, tf.random.uniform([4000], 3, 6, tf.int32), tf.random.normal([4000]) + x

    _, runs = exported(source_of(Case(build, [()])), "onnx", tmp_path)
    classes, integers, normal = runs[DEFAULT_SIGNATURE]({"x0": np.array(5, np.float32)}).values()
    assert set(integers) == {3, 4, 5}
    found = classes.mean(), integers.mean(), normal.mean(), normal.std()
    np.testing.assert_allclose(found, [0.8, 4, 5, 1], atol=0.08)


QUICK_ROWS = """convolution.depthwise_explicit convolution.transpose elementwise.quotients
    images.bilinear matmul.einsum_attention pooling.avg segments.unsorted_segment_max
    control.switch_case control.while_nested sorting.top_k""".split()


def test_a_row_of_each_large_family(tmp_path):
    for name in QUICK_ROWS:
        survey.check_row(name, "onnx", tmp_path)


@pytest.mark.slow
def test_the_op_table_s_rows_match_or_are_refused():
    """Those named here draw random numbers, leave an order open, or have no arrays in NumPy."""
    apart = ("random.", "images.seeded", "normalization.dropout", "array_types.TopKV2")
    apart += ("elementwise.cast", "reductions.empty")
    results = {name: x for name, x in survey.survey("onnx", "rows") if not name.startswith(apart)}
    wrong = {k: x for k, x in results.items() if x and not isinstance(x, UnsupportedOpsError)}
    assert wrong == {}
    assert list(results.values()).count(None) >= 580


@pytest.mark.slow
@pytest.mark.skipif(not survey.CASES.exists(), reason="needs the recorded public models")
def test_the_public_models_match_tensorflow_s_results():
    failed = [name for name, error in survey.survey("onnx", "models") if error]
    assert failed == ["savedmodel/serving_counter"]  # It changes a variable.


KERAS_MODELS = {
    "MobileNetV2": "application(keras.applications.MobileNetV2)",
    "ResNet50": "application(keras.applications.ResNet50)",
    "EfficientNetB0": "application(keras.applications.EfficientNetB0)",
    "attention": "attention()",
    "recurrent": """keras.Sequential([
        keras.Input([None], dtype="int64"), IntegerLookup(vocabulary=[5, 2, 7]),
        Embedding(4, 3, embeddings_initializer="he_normal"),
        Bidirectional(LSTM(4, return_sequences=True)), GRU(3)])""",
}


@pytest.mark.slow
@needs_keras
@pytest.mark.parametrize("name", KERAS_MODELS)
def test_a_keras_model(name, tmp_path):
    code = f"""
        import numpy as np, onnx, headrace
        headrace.install_as_tensorflow()
        import keras
        from keras.layers import *
        keras.utils.set_random_seed(0)

        def application(make):
            # With its initial moments, a deep network's result would not depend on its input.
            model = make(weights=None, input_shape=(64, 64, 3), classifier_activation=None)
            for layer in model.layers:
                layer.momentum = 0.0
            model(np.random.default_rng(1).random((8, 64, 64, 3), "float32"), training=True)
            return model

        def attention():
            ids = keras.Input([None], dtype="int32")
            x = Embedding(50, 16, mask_zero=True)(ids)
            x = LayerNormalization()(x + MultiHeadAttention(2, 8)(x, x, use_causal_mask=True))
            return keras.Model(ids, Dense(3)(Dropout(0.5)(Dense(16, "gelu")(x))))

        model = {KERAS_MODELS[name]}
        report = headrace.export.export(model, {str(tmp_path / "m.onnx")!r}, to="onnx")
        onnx.checker.check_model(report.path, full_check=True)
        types = [node.op_type for node in onnx.load(report.path).graph.node]
        print(report.matches, report.differences[0].scale > 0.01, types.count("Transpose"))
    """
    matches, is_alive, transposes = run_code(code).split()
    assert (matches, is_alive) == ("True", "True")
    assert int(transposes) <= (1 if name[0].isupper() else 5)
