"""`headrace export` and `headrace.export.export`: what they take, refuse and report."""

import dataclasses
import os
import re
import sys

import numpy as np
import pytest

import headrace
import headrace.compat.v1 as tf
from headrace._src.cli.export import export as run_command
from headrace._src.export import freezing, sources, targets
from headrace._src.export.model import DEFAULT_SIGNATURE
from headrace.export import ExportError, UnsupportedOpsError, export
from tests import processes
from tests.export.cases import CASES, weights
from tests.export.harness import Case, needs_keras, source_of

onnxruntime = pytest.importorskip("onnxruntime")

X = np.float32([[1, 2], [3, -4], [0, 5]])
Y = np.maximum(X @ np.float32([[2], [1]]), 0)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """One model, as each kind of file."""
    folder = tmp_path_factory.mktemp("models")
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 2], "x")
        y = tf.nn.relu(x @ tf.Variable([[2.0], [1.0]]), "y")
        session.run(tf.global_variables_initializer())
        predict = tf.saved_model.predict_signature_def
        signatures = {DEFAULT_SIGNATURE: predict({"x": x}, {"y": y})}
        signatures["negated"] = predict({"x": x}, {"z": -y})
        builder = tf.saved_model.Builder(str(folder / "saved"))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()
        tf.train.Saver().save(session, str(folder / "run" / "ckpt"))
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
        tf.train.write_graph(frozen, str(folder), "frozen.pb", as_text=False)
        tf.train.write_graph(session.graph_def, str(folder), "unfrozen.pbtxt")
    np.savez(folder / "good.npz", x=X)
    np.savez(folder / "wide.npz", x=np.ones((2, 3)))
    np.savez(folder / "other.npz", images=X)
    (folder / "junk.keras").write_bytes(b"junk")
    return folder


@pytest.fixture
def command(models, tmp_path, monkeypatch, capsys):
    """Runs the command among the models, with its output elsewhere. Gives its status and text."""
    monkeypatch.chdir(models)

    def run(line):
        status = run_command(["--to", "onnx", "-o", str(tmp_path / "m.onnx"), *line.split()])
        return status, "".join(capsys.readouterr())

    return run


def results(path, **feeds):
    return onnxruntime.InferenceSession(str(path)).run(None, feeds)


@pytest.mark.parametrize(
    ("line", "sign"),
    [
        ("saved", 1),
        ("saved/saved_model.pb --tags serve --signature negated --samples good.npz", -1),
        ("frozen.pb --outputs y", 1),
        ("run --inputs x:0 --outputs y", 1),
        ("run/ckpt --outputs y --shape x=3,-1", 1),
        ("run/ckpt.meta --outputs y", 1),
    ],
)
def test_each_kind_of_file_is_exported_and_compared(command, tmp_path, line, sign):
    status, text = command(line)
    assert status == 0
    assert re.fullmatch(r"Wrote .*m.onnx, \d+ B.\nLargest error on .*: (0|\S+e-0\d), in .*\n", text)
    np.testing.assert_array_equal(results(tmp_path / "m.onnx", x=X), [sign * Y])
    assert os.listdir(tmp_path) == ["m.onnx"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent", "absent"),
        ("good.npz --outputs y", "is not a whole GraphDef"),
        (".", "has no SavedModel and no checkpoint"),
        ("saved --signature x", r"no signature 'x', but has \['negated', 'serving_default'\]"),
        ("saved --signature negated --signature serving_default", "ONNX takes one signature"),
        ("saved --tags gpu", "no MetaGraph with the tags"),
        ("saved --shape x=3,3", r"has the shape \[\?, 2\], so it cannot have \[3, 3\]"),
        ("saved --shape z=1", r"given for 'z', but the inputs are \['x'\]"),
        ("saved --samples wide.npz", r"'x' has the shape \[2, 3\], but must have \[\?, 2\]"),
        ("saved --samples other.npz", "no array 'x'"),
        ("saved --samples frozen.pb", "not an .npy or .npz file"),
        ("saved --triple aarch64-linux-gnu", "'onnx' has no option 'triple'"),
        ("frozen.pb", "Name the model's outputs"),
        ("frozen.pb --outputs z", "no tensor 'z:0'"),
        ("frozen.pb --outputs y --inputs=", r"need \['x'\]"),
        ("frozen.pb --outputs y --tags serve", "Only a SavedModel takes tags"),
        ("unfrozen.pbtxt --outputs y", "The variable 'Variable' has no value"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(command, tmp_path, line, message):
    status, text = command(line)
    assert status == 1
    assert re.fullmatch(f"headrace: .*{message}.*\n", text)
    assert os.listdir(tmp_path) == []


def test_only_force_replaces_an_output_and_only_with_a_whole_one(command, tmp_path):
    (tmp_path / "m.onnx").write_text("old")
    assert "exists already" in command("saved")[1]
    assert command("saved --force --samples wide.npz")[0] == 1
    assert (tmp_path / "m.onnx").read_text() == "old"
    assert command("saved --force")[0] == 0
    np.testing.assert_array_equal(results(tmp_path / "m.onnx", x=X), [Y])


def test_force_spares_the_model_a_folder_and_a_pipe(command, tmp_path):
    assert "would remove" in command("frozen.pb --outputs y --force -o frozen.pb")[1]
    for part in ("saved/saved_model.pb", "saved/variables", "run/ckpt.index"):
        model = "saved" if "saved" in part else "run/ckpt --outputs y"
        assert "would remove" in command(f"{model} --force -o {part}")[1]
    (tmp_path / "m.onnx" / "kept").mkdir(parents=True)
    assert "is a folder" in command("saved --force")[1]
    os.mkfifo(tmp_path / "pipe")
    assert "neither a file nor a folder" in command(f"saved --force -o {tmp_path / 'pipe'}")[1]
    assert (tmp_path / "m.onnx" / "kept").exists()


def test_it_says_when_it_could_not_compare(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    status, text = command("saved")
    assert status == 0
    assert text.endswith("Not compared with the original: onnxruntime is not installed.\n")


def test_results_that_differ_are_reported_by_the_status(command, monkeypatch):
    target = targets.find("onnx")

    def load(path, model):
        run = target.load(path, model)[DEFAULT_SIGNATURE]
        return {DEFAULT_SIGNATURE: lambda feeds: {"y": run(feeds)["y"] + np.float32(0.5)}}

    monkeypatch.setattr(targets, "find", lambda name: dataclasses.replace(target, load=load))
    status, text = command("saved --samples good.npz")
    assert status == 3
    assert "on the samples: 0.5, in 'y', whose values reach 5.\nThe results DIFFER" in text


def test_a_quantized_result_may_be_rough_but_not_nan(command, monkeypatch):
    target = targets.find("onnx")
    for error, status in ((0.5, 0), (np.nan, 3)):
        runs = {DEFAULT_SIGNATURE: lambda feeds, error=error: {"y": Y + np.float32(error)}}
        broken = dataclasses.replace(target, load=lambda *_, runs=runs: runs)
        monkeypatch.setattr(targets, "find", lambda name, broken=broken: broken)
        assert command("saved --samples good.npz --quantize int8 --force")[0] == status


def export_graph(folder, inputs, outputs, **options):
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        return export(
            session, folder / "m.onnx", to="onnx", inputs=inputs, outputs=outputs, **options
        )


def test_one_error_lists_every_op_that_is_missing_wherever_it_is(tmp_path):
    x, count = tf.placeholder(tf.float32, [2, 2]), tf.Variable(0.0)
    y = tf.cond(x[0, 0] > 0, lambda: tf.qr(x)[0], lambda: tf.math.bessel_i0e(x))
    with tf.control_dependencies([count.assign_add(1.0)]):
        y = tf.py_func(abs, [y], tf.float32) + tf.identity(count)
    tf.svd(x)
    with pytest.raises(UnsupportedOpsError, match="changes a variable") as caught:
        export_graph(tmp_path, [x], [y])
    assert [x[:6] for x in caught.value.op_types] == ["Assign", "Bessel", "PyFunc", "Qr"]
    assert os.listdir(tmp_path) == []


def test_an_unknown_rank_comes_from_a_shape_or_from_the_samples(tmp_path):
    x = tf.placeholder(tf.float32, name="x")
    with pytest.raises(ExportError, match="'x' has an unknown rank"):
        export_graph(tmp_path, [x], [-x])
    assert export_graph(tmp_path, [x], [-x], samples={"x": X}).matches
    assert export_graph(tmp_path, [x], [-x], shapes={"x": []}, force=True).matches


def test_random_inputs_are_tried_until_the_original_takes_them(tmp_path):
    ids = tf.placeholder(tf.int32, [50])
    assert export_graph(tmp_path, [ids], [tf.gather(weights(2, 3), ids)]).matches
    report = export_graph(tmp_path, [ids], [tf.gather(weights(2, 3), ids - 9)], force=True)
    assert report.matches is None
    assert "refuses random inputs" in report.not_compared


def test_random_results_are_not_compared(tmp_path):
    x = tf.placeholder(tf.float32, [99])
    report = export_graph(tmp_path, [x], [tf.nn.dropout(x, rate=0.5)])
    assert report.not_compared == "its results depend on random numbers"


def test_a_table_of_integers_is_frozen_and_one_of_strings_is_refused(tmp_path):
    def table(keys):
        pairs = tf.lookup.KeyValueTensorInitializer(keys, [0.5, 1.5, 2.5])
        return tf.lookup.StaticHashTable(pairs, -1.0)

    ids = tf.placeholder(tf.int32, [None])
    export_graph(tmp_path, {"ids": ids}, [table([7, -2, 3]).lookup(ids)])
    (found,) = results(tmp_path / "m.onnx", ids=np.int32([3, 9, 7, -2, -5, 4]))
    assert found.tolist() == [2.5, -1, 0.5, 1.5, -1, -1]
    words = tf.placeholder(tf.string, [None])
    with pytest.raises(UnsupportedOpsError, match=r"LookupTableFindV2 \(only a search"):
        export_graph(tmp_path, [words], [table(["a", "b", "c"]).lookup(words)], force=True)


def test_functions_and_their_saved_models_have_their_own_names(eager, tmp_path):
    module = headrace.Module()
    module.kernel = headrace.Variable([[2.0], [1.0]])
    inner = headrace.function(lambda x: tf.nn.relu(x @ module.kernel))
    spec = headrace.TensorSpec([None, 2])
    module.call = headrace.function(lambda x: {"y": inner(x), "a": x}, input_signature=[spec])
    headrace.saved_model.save(module, str(tmp_path / "saved"))
    loaded = headrace.saved_model.load(str(tmp_path / "saved"))
    for model in (module.call, tmp_path / "saved", loaded.signatures[DEFAULT_SIGNATURE]):
        assert export(model, tmp_path / "m.onnx", to="onnx", force=True).matches
        session = onnxruntime.InferenceSession(str(tmp_path / "m.onnx"))
        np.testing.assert_array_equal(session.run(["y"], {"x": X}), [Y])


def frozen_types(case, shapes=None):
    signature = freezing.freeze(source_of(case), shapes)[DEFAULT_SIGNATURE]
    return [op.type for op in signature.all_ops() if op.type != "Const"]


def test_freezing_leaves_only_the_arithmetic():
    def build(x):
        training = tf.placeholder_with_default(False, [])
        with tf.control_dependencies([tf.assert_positive(x)]):
            y = tf.stop_gradient(tf.check_numerics(x, "")) @ tf.tanh(weights(4, 3))
        y = tf.nn.batch_normalization(
            y, weights(3), weights(3, low=0.5), weights(3), weights(3), 0.1
        )
        return tf.cond(training, lambda: tf.nn.dropout(y, rate=0.5), lambda: y)

    assert frozen_types(Case(build, [(None, 4)])) == ["MatMul", "BiasAdd"]


def test_a_fixed_shape_decides_branches():
    assert "Case" in frozen_types(CASES["branch"])
    assert frozen_types(CASES["branch"], {"x0": [1, 4]}) == ["Tanh"]


def test_a_loop_keeps_only_the_variables_that_matter():
    def build(x):
        step = lambda n, x, unused: (n + 1, -x, tf.lgamma(unused))  # noqa: E731
        return tf.while_loop(lambda n, *_: n < 3, step, (0, x, x))[1]

    assert "Lgamma" not in frozen_types(Case(build, [(None,)]))


def test_weights_are_those_at_the_time_of_freezing():
    x, scale = tf.placeholder(tf.float32, [2]), tf.Variable([2.0, 3.0])
    with tf.Session() as session:
        session.run(scale.initializer)
        model = freezing.freeze(
            sources.open_model(session, inputs={"x": x}, outputs={"y": x * scale})
        )
        session.run(scale.assign_add([1.0, 1.0]))
    assert model[DEFAULT_SIGNATURE].run({"x": X[0]})["y"].tolist() == [2, 6]


@pytest.mark.slow
@needs_keras
def test_the_command_takes_a_keras_file(models, tmp_path):
    code = f"""
        import headrace as tf
        layers = [tf.keras.Input([2], name="x"), tf.keras.layers.Dense(1, "relu")]
        model = tf.keras.Sequential(layers)
        model.layers[0].kernel.assign([[2.0], [1.0]])
        model.save({str(tmp_path / "m.keras")!r})
    """
    processes.run_code(code)
    options = "--to", "onnx", "-o", tmp_path / "m.onnx"
    done = processes.headrace("export", models / "junk.keras", *options)
    assert done.returncode == 1
    assert re.fullmatch("headrace: Cannot load .*\n", done.stderr)
    assert "Largest error" in processes.output(
        processes.headrace("export", tmp_path / "m.keras", *options)
    )
    np.testing.assert_array_equal(results(tmp_path / "m.onnx", x=X), [Y])


def test_an_array_whose_items_may_differ_in_length_is_refused(tmp_path):
    x = tf.placeholder(tf.float32, [None])
    pieces = tf.TensorArray(tf.float32, 2, infer_shape=False).write(0, x[x > 0]).write(1, x)
    with pytest.raises(UnsupportedOpsError, match="TensorListConcat"):
        export_graph(tmp_path, [x], [pieces.concat()])
