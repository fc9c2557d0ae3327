"""What each release wrote in the common formats still opens. Never rewrite a release's files.

`python -m tests.test_stored_files tests/files/release_X` writes those of a new one. Our own formats
are in test_stored_versions.py.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format
from numpy.testing import assert_allclose

import headrace as tf
import headrace.compat.v1 as v1
from tests.event_logs import values_in
from tests.processes import ROOT, output, python

FOLDERS = sorted((ROOT / "tests" / "files").glob("release_*"))
KERNEL = np.sin(np.arange(1024, dtype=np.float32)).reshape(32, 32)
X = np.cos(np.arange(96, dtype=np.float32)).reshape(3, 32)
LAYER = np.maximum(X @ KERNEL + 1, 0)
COMPRESSIONS = "", "GZIP", "ZLIB"
KERAS = """
import sys, numpy as np, headrace as tf
x, model = np.eye(2), tf.keras.Sequential([tf.keras.Input([2]), tf.keras.layers.Dense(1)])
"""
WRITE_KERAS = """
model.set_weights([np.array([[1.0], [2.0]]), np.array([3.0])])
model.save_weights(sys.argv[1] + "/model.weights.h5")
model.compile(tf.keras.optimizers.SGD(0.25, momentum=0.5), "mse")
model.train_on_batch(x, np.zeros(2))
model.save(sys.argv[1] + "/model.keras")
"""
READ_KERAS = """
model.load_weights(sys.argv[1] + "/model.weights.h5")
trained = tf.keras.models.load_model(sys.argv[1] + "/model.keras")
for values in ([model(x)], [trained(x)], trained.optimizer.variables):
    print(np.concatenate([np.ravel(value) for value in values]).tolist())
"""


@pytest.fixture(params=FOLDERS or [None], ids=lambda folder: folder.name)
def folder(request):
    return request.param


class Model(tf.Module):
    def __init__(self, words):
        self.scale, self.calls = tf.Variable(2.0), tf.Variable(0)
        lines = tf.lookup.TextFileInitializer(words, tf.string, -2, tf.int64, -1)
        self.table = tf.lookup.StaticHashTable(lines, -1)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string), tf.TensorSpec([], tf.int32)])
    def __call__(self, words, turns):
        y = tf.cast(self.table.lookup(words), tf.float32)
        for turn in tf.range(turns):
            y = y * self.scale if turn > 0 else y + 1
        return {"y": y, "calls": self.calls.assign_add(1)}


def elements():
    return tf.data.Dataset.range(3).map(
        lambda n: {"text": tf.as_string(n), "rows": tf.ragged.range([n, 1])}
    )


def trained_state():
    weight, optimizer = tf.Variable([1.0, 2.0]), v1.train.MomentumOptimizer(0.5, 0.5)
    optimizer.apply_gradients([(tf.ones(2), weight)])
    state = tf.train.Checkpoint(weight=weight, optimizer=optimizer, notes=[tf.Variable("new")])
    return state, optimizer.get_slot(weight, "momentum")


def write_graphs(folder):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 32], "x")
        y = tf.nn.relu(x @ KERNEL + v1.Variable(1.0, name="bias"), "y")
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, f"{folder}/graph_model", {"x": x}, {"y": y})
        frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
        tf.io.write_graph(frozen, folder, "frozen.pb", as_text=False)
    with tf.Graph().as_default(), v1.Session() as session:
        weight = v1.Variable(4.0, name="weight")
        v1.train.GradientDescentOptimizer(0.25).minimize(weight * weight, name="train")
        session.run(weight.initializer)
        v1.train.Saver(save_relative_paths=True).save(session, f"{folder}/by_name/model", 7)
        tf.io.write_graph(session.graph, folder, "graph.pbtxt")
    source = f"{folder}/graph_model"
    tf.export.export(source, f"{folder}/int8", to="savedmodel", quantize="int8", calibration=X)
    tf.export.export(source, f"{folder}/model.onnx", to="onnx")
    tf.export.export(source, f"{folder}/model.tflite", to="tflite")


def write(folder):
    write_graphs(folder)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "words.txt").write_text("a\nb\n")
        model = Model(f"{scratch}/words.txt")
        tf.saved_model.save(model, f"{folder}/object_model", model.__call__)
    state, slot = trained_state()
    for variable, value in ((state.weight, [5, 6]), (slot, [7, 8]), (state.notes[0], "old")):
        variable.assign(value)
    tf.train.CheckpointManager(state, f"{folder}/by_object", 1).save()
    example = tf.train.Example(features={"feature": {"n": {"int64_list": {"value": [1, 2]}}}})
    for compression in COMPRESSIONS:
        with tf.io.TFRecordWriter(f"{folder}/records{compression}", compression) as writer:
            writer.write(example.SerializeToString())
    elements().save(f"{folder}/dataset")
    with tempfile.TemporaryDirectory() as scratch:  # The file's own name has the machine's in it.
        with (writer := tf.summary.create_file_writer(scratch)).as_default(step=3):
            tf.summary.scalar("loss", 0.5)
            tf.summary.text("note", "é")
        writer.close()
        Path(folder, "events").mkdir()
        shutil.copy(*Path(scratch).iterdir(), f"{folder}/events/events.out.tfevents.0")
    output(python("-c", KERAS + WRITE_KERAS, folder))


def test_a_saved_object(folder, eager):
    model = tf.saved_model.load(f"{folder}/object_model")
    words = tf.constant(["b", "a", "c"])
    with tf.GradientTape() as tape:
        y = model(words, 3)["y"]
    assert (y.numpy().tolist(), float(tape.gradient(y, model.scale))) == ([8, 4, 0], 12)
    assert int(model.signatures["serving_default"](words=words, turns=tf.constant(0))["calls"]) == 2


@pytest.mark.parametrize(("name", "tolerance"), [("graph_model", 1e-5), ("int8", 0.1)])
def test_a_saved_graph(folder, eager, name, tolerance):
    signature = tf.saved_model.load(f"{folder}/{name}").signatures["serving_default"]
    assert_allclose(signature(x=tf.constant(X))["y"], LAYER, atol=tolerance)


def test_a_frozen_graph(folder):
    graph_def = v1.GraphDef.FromString((folder / "frozen.pb").read_bytes())
    [y] = tf.import_graph_def(graph_def, {"x": tf.constant(X)}, ["y:0"])
    assert_allclose(v1.Session().run(y), LAYER, atol=1e-5)


@pytest.mark.parametrize("is_text", [False, True])
def test_training_goes_on_from_a_checkpoint_by_name(folder, is_text):
    prefix, session = tf.train.latest_checkpoint(folder / "by_name"), v1.Session()
    if is_text:
        graph_def = text_format.Parse((folder / "graph.pbtxt").read_text(), v1.GraphDef())
        tf.import_graph_def(graph_def, name="")
        session.run("weight/Assign")
    else:
        v1.train.import_meta_graph(f"{prefix}.meta").restore(session, prefix)
    session.run("train")
    assert session.run("weight/Read/ReadVariableOp:0") == 2


def test_a_checkpoint_by_object(folder, eager):
    state, slot = trained_state()
    state.restore(tf.train.latest_checkpoint(folder / "by_object")).assert_consumed()
    assert [*state.weight.numpy(), *slot.numpy(), state.notes[0].numpy()] == [5, 6, 7, 8, b"old"]


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_records(folder, eager, compression):
    [record] = tf.data.TFRecordDataset(f"{folder}/records{compression}", compression)
    assert tf.train.Example.FromString(record.numpy()).features.feature["n"].int64_list.value == [
        1,
        2,
    ]


def test_a_saved_dataset(folder, eager):
    loaded = tf.data.Dataset.load(f"{folder}/dataset")
    assert loaded.element_spec == elements().element_spec
    assert [(x["text"].numpy(), x["rows"].to_list()) for x in loaded] == [
        (b"%d" % n, [list(range(n)), [0]]) for n in range(3)
    ]


def test_an_event_file(folder):
    logged = [(n, x.tag, tf.make_ndarray(x.tensor).item()) for n, x in values_in(folder / "events")]
    assert logged == [(3, "loss", 0.5), (3, "note", "é".encode())]


def test_exports(folder, eager):
    [y] = tf.nest.flatten(tf.onnx.load(folder / "model.onnx")(x=X))
    assert_allclose(y, LAYER, atol=1e-5)
    runner = tf.lite.Interpreter(f"{folder}/model.tflite").get_signature_runner()
    assert_allclose(runner(x=X[:1])["y"], LAYER[:1], atol=1e-5)


@pytest.mark.slow
def test_keras_files(folder):
    assert output(python("-c", KERAS + READ_KERAS, folder)).splitlines() == [
        "[4.0, 5.0]",
        "[0.75, 1.5]",
        "[1.0, 0.25, -1.0, -1.25, -2.25]",
    ]


if __name__ == "__main__":
    write(sys.argv[1])
