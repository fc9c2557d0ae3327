"""Where an export cannot be the original, it is refused or it says so."""

import dataclasses
import importlib.util
import json

import numpy as np
import pytest

import headrace
import headrace.compat.v1 as tf
from headrace._src.export import lowering, notes, targets
from headrace._src.export.decompositions import layouts
from headrace._src.export.model import DEFAULT_SIGNATURE
from headrace._src.export.tables import DECOMPOSITIONS
from headrace.export import ExportError, UnsupportedOpsError, export
from tests.export.cases import weights
from tests.export.harness import Case, check_case
from tests.outside import needs

needs_onnx = pytest.mark.skipif(not importlib.util.find_spec("onnxruntime"), reason="needs ONNX")
ROWS = np.random.default_rng(0).random((3, 9), np.float32)


def exported(folder, to, x, outputs, **options):
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return export(session, folder / to, to=to, inputs={"x": x}, outputs=outputs, **options)


def test_a_signature_that_only_sets_a_variable_is_refused(eager, tmp_path):
    scale = headrace.Variable(1.0)

    @headrace.function(input_signature=[headrace.TensorSpec([])])
    def set_scale(x):
        scale.assign(x)
        return True

    with pytest.raises(ExportError, match="'set' does nothing but change variables, in 'Assign"):
        export({"set": set_scale}, tmp_path / "m", to="savedmodel")


def test_a_dropped_write_is_noted(tmp_path):
    x, calls = tf.placeholder(tf.float32, [2]), tf.Variable(0)
    with tf.control_dependencies([tf.assign_add(calls, 1, name="count")]):
        y = -x
    (note,) = exported(tmp_path, "savedmodel", x, [y]).notes
    assert note.endswith("no longer changes any, in 'count'.")


@pytest.mark.parametrize("trains", [False, True])
def test_a_write_counts_only_in_a_branch_that_may_be_taken(trains, tmp_path):
    x, mean = tf.placeholder(tf.float32, [2]), weights(2)
    training = tf.placeholder_with_default(trains, [])
    y = x - tf.cond(training, lambda: tf.identity(mean.assign(x)), lambda: tf.identity(mean))
    if trains:
        with pytest.raises(UnsupportedOpsError, match="changes a variable"):
            exported(tmp_path, "savedmodel", x, [y])
    else:
        report = exported(tmp_path, "savedmodel", x, [y])
        assert report.matches and not report.notes


def _first_of_two(short, long):
    items = tf.TensorArray(tf.float32, 2, infer_shape=False).write(0, short).write(1, long)
    return items.read(0)


@needs_onnx
def test_items_that_may_differ_in_shape_are_not_broadcast(tmp_path):
    case = Case(lambda x: _first_of_two(x[:1], x), [(None,)])
    with pytest.raises(UnsupportedOpsError, match="items must be known to have one shape"):
        check_case(case, "onnx", tmp_path)
    check_case(Case(lambda x: _first_of_two(x, -x), [(None,)]), "onnx", tmp_path, pin=True)


@pytest.mark.parametrize("to", ["onnx", "tflite", "tfjs"])
def test_what_a_target_computes_otherwise_is_noted(to, tmp_path):
    pytest.importorskip({"onnx": "onnx", "tflite": "flatbuffers", "tfjs": "json"}[to])
    x = tf.placeholder(tf.float64, [1, 4, 4, 1])
    single = tf.cast(x, tf.float32)
    outputs = [
        tf.nn.conv2d(x, np.ones((2, 2, 1, 1)), 1, "VALID"),
        single + tf.random.uniform([4], seed=1, name="noise"),
        tf.raw_ops.TopKV2(input=single[..., 0], k=2, sorted=False, name="best")[0],
    ]
    random, order, precision = sorted(
        exported(tmp_path, to, x, outputs, compare=False).notes, key=lambda x: "float64" in x
    )
    assert "whatever the seeds, in 'noise" in random
    assert order.endswith("top_k(sorted=False), in 'best'.")
    assert "no float64" in precision and "float32" in precision


def test_tensorflow_js_says_that_integers_narrow_and_calibration_gains_nothing(tmp_path):
    x = tf.placeholder(tf.float32, [None, 9])
    y = tf.cast(tf.cast(x @ weights(9, 2), tf.int64), tf.float32)
    options = {"quantize": "int8", "calibration": ROWS, "compare": False}
    report = exported(tmp_path, "tfjs", x, [y], **options)
    assert ["no int64" in report.notes[0], "no 8-bit" in report.notes[1]] == [True, True]


@pytest.mark.parametrize(
    ("to", "width", "calibration", "note"),
    [
        ("savedmodel", 2, None, "Nothing is quantized"),
        pytest.param("c", 128, None, "weights as float32", marks=needs("cc")),
        pytest.param("onnx", 2, ROWS, "may saturate", marks=needs_onnx),
    ],
)
def test_quantizing_says_when_it_disappoints(to, width, calibration, note, tmp_path):
    x = tf.placeholder(tf.float32, [3, 9])
    options = {"quantize": "int8", "calibration": calibration, "compare": False}
    (found,) = exported(tmp_path, to, x, [x @ weights(9, width)], **options).notes
    assert note in found


def test_a_name_cannot_end_a_script_that_holds_the_model(tmp_path):
    x = tf.placeholder(tf.float32, [2])
    exported(tmp_path, "tfjs", x, {"</script>": -x}, compare=False)
    text = (tmp_path / "tfjs" / "model.json").read_text()
    assert "<" not in text and "</script>" in json.loads(text)["signature"]["outputs"]


@needs_onnx
def test_a_free_order_excuses_only_the_outputs_that_depend_on_it(tmp_path, monkeypatch):
    x = tf.placeholder(tf.float32, [3, 9])
    outputs = {"best": tf.raw_ops.TopKV2(input=x, k=5, sorted=False)[0], "y": -x}
    assert "unsorted top_k" in exported(tmp_path, "onnx", x, outputs).not_compared
    target = targets.find("onnx")

    def load(path, model):
        run = target.load(path, model)[DEFAULT_SIGNATURE]
        return {DEFAULT_SIGNATURE: lambda feeds: run(feeds) | {"y": feeds["x"]}}

    monkeypatch.setattr(targets, "find", lambda name: dataclasses.replace(target, load=load))
    assert exported(tmp_path, "onnx", x, outputs, force=True).matches is False


def test_a_note_with_no_report_is_logged(caplog):
    notes.add("It differs.")
    assert caplog.messages == ["It differs."]


def test_float16_weights_are_meant_to_change_the_results(tmp_path):
    pytest.importorskip("flatbuffers")
    x = tf.placeholder(tf.float32, [None, 9])
    assert exported(tmp_path, "tflite", x, [x @ weights(9, 2)], float16=True).is_approximate


@needs("cc")
@pytest.mark.parametrize(("axis", "shape"), [(1, "[?, 9]"), (0, "[3, 9]")])
def test_c_takes_from_the_samples_only_the_sizes_that_it_needs(axis, shape, tmp_path):
    x = tf.placeholder(tf.float32, [None, None])
    outputs, sizes = [tf.reduce_max(x, axis)], {"batch_sizes": [1]} if axis else {}
    with pytest.raises(ExportError, match="or give --samples"):
        exported(tmp_path, "c", x, outputs)
    report = exported(tmp_path, "c", x, outputs, samples=ROWS, **sizes)
    assert report.matches
    assert report.notes == [f"It takes only the samples' shapes: 'x' is {shape}."]


def test_the_order_of_imports_does_not_order_the_decompositions():
    lowering.load_decompositions()
    modules = {}
    for op_type, rows in DECOMPOSITIONS._rows.items():
        leads = rows[0][0] is layouts._other_layout
        modules[op_type] = {row.__module__ for row, _ in rows[leads:]}
    assert [op_type for op_type, found in modules.items() if len(found) > 1] == []
