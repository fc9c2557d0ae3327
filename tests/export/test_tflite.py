"""The TensorFlow Lite target, in LiteRT."""

import inspect
import re
from functools import partial

import numpy as np
import pytest

import headrace
import headrace.compat.v1 as tf
from headrace._src.cli.export import export as export_command
from headrace._src.export.tflite import schema
from tests.export import survey, tflite_files
from tests.export.cases import CASES, weights
from tests.export.harness import Case, check_case

IMAGES = (None, 5, 6, 2)
ONES = [1, 1, 1, 1]


def _transposed(x):
    size = [tf.shape(x)[0], 10, 12, 3]
    return tf.nn.relu(tf.nn.conv2d_transpose(x, weights(3, 3, 3, 2), size, 2) + weights(3))


def _windows(x):
    widths = [[0, 0], [2, 0], [1, 1], [0, 0]]
    return [
        tf.nn.conv2d(x, weights(3, 2, 2, 4), 2, widths),
        tf.nn.conv2d(x, weights(2, 2, 1, 4), 1, "SAME", dilations=2),
        tf.nn.conv2d_transpose(x, weights(2, 3, 3, 2), [tf.shape(x)[0], 5, 6, 3], 1, dilations=2),
        tf.nn.depthwise_conv2d(x, weights(2, 2, 2, 3), ONES, "VALID"),
        tf.nn.dilation2d(x, weights(2, 3, 2), [1, 2, 1, 1], [1, 1, 2, 1], "SAME"),
        tf.image.extract_patches(x, [1, 2, 3, 1], [1, 1, 2, 1], ONES, "SAME"),
    ]


def _padded(widths, x):
    return tf.nn.conv2d(tf.pad(x, [[0, 0], *widths, [0, 0]]), weights(3, 3, 2, 2), 2, "VALID")


def _volumes(x):
    x = tf.nn.relu(tf.nn.conv3d(x, weights(2, 1, 2, 2, 3), [1, 1, 2, 1, 1], "SAME") + weights(3))
    return [pool(x, [2, 3, 1], [2, 1, 2], "SAME") for pool in (tf.nn.max_pool3d, tf.nn.avg_pool3d)]


def _switch(x):
    branches = [lambda: x + 1, lambda: x, lambda: tf.ones([2, 4]), lambda: -x]
    return tf.switch_case(tf.shape(x)[0] - 1, branches)


def _nested_loops(x):
    def outer(n, rows):
        _, row = tf.while_loop(lambda k, _: k < n, lambda k, y: (k + 1, y * 2 + x), (0, x))
        return n + 1, tf.concat([rows, row], 0)

    return tf.while_loop(lambda n, _: n < 3, outer, (0, x), ([], tf.TensorShape([None, 4])))[1]


def _growing(x):
    def step(n, rows):
        return n + 1, tf.concat([rows, x * tf.cast(n, tf.float32)], 1)

    empty, shapes = tf.zeros([tf.shape(x)[0], 0]), ([], tf.TensorShape([None, None]))
    return tf.while_loop(lambda n, _: n < 3, step, (0, empty), shapes)[1]


def _suppression(boxes, scores):
    return tf.image.non_max_suppression(tf.abs(boxes), scores, 5, 0.1)


OWN_CASES = {
    "transposed": Case(_transposed, [IMAGES]),
    "windows": Case(_windows, [IMAGES]),
    "volumes": Case(_volumes, [(None, 3, 5, 4, 2)]),
    "switch": Case(_switch, [(None, 4)]),
    "nested_loops": Case(_nested_loops, [(None, 4)]),
    "growing": Case(_growing, [(None, 4)]),
    "erf": Case(lambda x: [tf.erf(x * gain) for gain in (1e-4, 1, 5)], [(None, 20)]),
    "integers": Case(
        lambda x: [tf.matmul(x, x, transpose_b=True), x // 3, tf.where(x)],
        [np.int64([[7, 0, -8], [1, 2, 3]])],
    ),
    "outputs_with_no_op": Case(lambda x: [x, x, tf.constant([1, 2])], [(None, 4)]),
    "high_rank": Case(lambda x, y: [x > y, x - y], [(None, 1, 2, 1, 2, 1), (2, 1, 2, 1, 2)]),
    "doubles": Case(lambda x: tf.tanh(x @ x), [np.float64([[0.1, 0.2], [0.3, 0.4]])]),
    "spectrum": Case(lambda x: tf.abs(tf.signal.rfft(x, [8])), [(None, 7)]),
    "suppression": Case(_suppression, [(6, 4), (6,)]),
}


@pytest.mark.parametrize("name", CASES | OWN_CASES)
def test_one_file_gives_the_results_for_any_batch(name, tmp_path):
    check_case((CASES | OWN_CASES)[name], "tflite", tmp_path)


def _written(case, folder):
    check_case(case, "tflite", folder)
    return (folder / "exported").read_bytes()


@pytest.mark.parametrize(
    ("build", "operators"),
    [
        (_transposed, "SHAPE STRIDED_SLICE PACK TRANSPOSE_CONV"),
        (lambda x: tf.nn.relu6(x @ weights(2, 3) + weights(3)), "FULLY_CONNECTED"),
        (lambda x: tf.nn.relu(x + x), "ADD"),
        (lambda x: [y := x + x, tf.nn.relu(y)], "ADD RELU"),
        (lambda x: tf.reshape(x, [tf.shape(x)[0], 60]), "RESHAPE"),
        (partial(_padded, [[1, 1], [0, 1]]), "CONV_2D"),
        (partial(_padded, [[1, 1], [1, 0]]), "PAD CONV_2D"),
        (headrace.nn.gelu, "GELU"),
        (lambda x: x * 0.5 * (1 + tf.erf(x / np.sqrt(2))), "GELU"),
        (lambda x: x * (tf.nn.relu6(x + 3) / 6), "HARD_SWISH"),
        (lambda x: x * tf.nn.relu6(x + 2), "ADD MUL"),
        (
            lambda x: tf.nn.relu(tf.nn.conv1d(x[:, 0], weights(2, 2, 3), 1, "SAME") + weights(3)),
            "STRIDED_SLICE RESHAPE CONV_2D RESHAPE",
        ),
    ],
)
def test_ops_are_fused(build, operators, tmp_path):
    assert tflite_files.names(_written(Case(build, [IMAGES]), tmp_path)) == operators.split()


def test_weights_are_aligned(tmp_path):
    content = _written(CASES["convolutions"], tmp_path)
    model, start = tflite_files.schema.Model.GetRootAs(content), np.frombuffer(content, np.uint8)
    buffers = [model.Buffers(n).DataAsNumpy() for n in range(1, model.BuffersLength())]
    assert {(x.ctypes.data - start.ctypes.data) % 16 for x in buffers} == {0}


def test_the_table_agrees_with_the_schema():
    theirs = tflite_files.schema
    unions = {code: name for name, code in vars(theirs.BuiltinOptions).items()}
    kinds = {"Int8": "b", "Bool": "b", "Int32": "i", "Int64": "l", "Float32": "f"}
    slot = r"def (\w+)Add(\w+)\(builder, \w+\):\s+builder.Prepend(\w+)Slot\((\d+)"
    slots = {
        (table, field.lower().removeprefix("fused").removesuffix("function")): (int(at), kind)
        for table, field, kind, at in re.findall(slot, inspect.getsource(theirs))
    }
    for name, builtin in schema.BUILTINS.items():
        assert getattr(theirs.BuiltinOperator, name) == builtin.code
        for field, ours in builtin.fields.items():
            at, kind = slots[unions[builtin.options_code], field.replace("_", "")]
            assert (at, kinds.get(kind, "v")) == ours, (name, field)
    assert all(tflite_files.TYPE_NAMES[code] == name for name, code in schema.TYPE_CODES.items())


def test_the_command_quantizes_down_to_the_inputs_and_outputs(tmp_path, capsys):
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 4])
        y = tf.nn.softmax(CASES["dense"].build(x))
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": y})
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((64, 4), np.float32))
    start = [str(tmp_path / "model"), "--to", "tflite", "-o", str(tmp_path / "out"), "--io-type"]

    assert export_command([*start, "uint8"]) == 1
    assert "The input 'x' cannot be uint8" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()

    calibration = ["--quantize", "int8", "--calibration", str(tmp_path / "x.npy")]
    assert export_command([*start, "uint8", *calibration]) == 0
    assert float(re.search(r"Largest error .*?: (\S+),", capsys.readouterr().out)[1]) < 0.01
    found = [(x.name, x.types[0]) for x in tflite_files.operators((tmp_path / "out").read_bytes())]
    assert found == [
        ("QUANTIZE", "uint8"),
        ("FULLY_CONNECTED", "int8"),
        ("SOFTMAX", "int8"),
        ("QUANTIZE", "int8"),
    ]


@pytest.mark.slow
@pytest.mark.skipif(not survey.CASES.exists(), reason="needs the recorded cases")
def test_the_public_models_export():
    failed = {name for name, error in survey.survey("tflite", "models") if error}
    assert failed == {"savedmodel/serving_counter"}  # It changes a variable.
