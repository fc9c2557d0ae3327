"""The real TensorBoard, with no TensorFlow, serves what we write."""

import contextlib
import io
import json
import os
import re
import subprocess
import sys
import time
import urllib.parse
import urllib.request
import wave

import numpy as np
import pytest
from google.protobuf import text_format
from PIL import Image

import headrace.compat.v1 as tf
from tests import summary_programs
from tests.processes import ROOT, headrace, output, write_files

WRITE_EVERYTHING = """
    import sys

    import numpy as np
    import tensorflow as tf
    import tensorboard.summary.v2
    from tensorboard.plugins import projector
    sys.modules["keras"] = None  # It is slow to import.
    from tensorboard.plugins.hparams import api as hp

    import headrace.projector
    from tests import summary_programs

    summary_programs.write_v1(tf, "v1")
    summary_programs.write_v2(tf, "v2")
    vectors = np.random.default_rng(0).normal(size=[40, 5]).astype(np.float32)

    def recipe(logdir, tensor_name):
        config = projector.ProjectorConfig()
        config.embeddings.add(tensor_name=tensor_name, metadata_path="labels.tsv")
        projector.visualize_embeddings(logdir, config)

    for run in ("v1", "v2"):
        with open(f"{run}/labels.tsv", "w") as file:
            file.writelines(f"word {n}\\n" for n in range(40))

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        words = tf.compat.v1.Variable(vectors * 0, name="words")
        recipe("v1", words.name)
        saver = tf.compat.v1.train.Saver()
        for step, change in enumerate([words.initializer, words.assign(vectors)]):
            session.run(change)
            saver.save(session, "v1/model", step)

    tf.train.Checkpoint(words=tf.Variable(vectors)).save("v2/model")
    recipe("v2", "words/.ATTRIBUTES/VARIABLE_VALUE")

    with tf.summary.create_file_writer("own").as_default():
        hp.hparams({"rate": 0.25, "optimizer": "sgd"})
        tensorboard.summary.v2.histogram("by TensorBoard", [1, 2, 3], step=0, buckets=2)
        tf.summary.scalar("accuracy", 0.5, step=1)
    labels = {"word": [f"word\\t{n}" for n in range(40)], "group": np.arange(40) % 2}
    pictures = np.random.default_rng(0).random([40, 3, 2])
    headrace.projector.write_embedding("own", "words", vectors, labels, pictures)
    headrace.projector.write_embedding("own", "zeros", np.zeros([2, 3]), ["a", " "])
"""
SERVE = """
import sys
sys.modules["tensorflow"] = None  # As if it were not installed.
from tensorboard.main import run_main
run_main()
"""
VECTORS = np.random.default_rng(0).normal(size=[40, 5]).astype(np.float32)
LAST_STEP = summary_programs.STEPS - 1


class Board:
    def __init__(self, address):
        self._address = address
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def read(self, route, **query):
        url = f"{self._address}data/plugin/{route}?{urllib.parse.urlencode(query)}"
        with self._opener.open(url, timeout=60) as response:
            return response.read()

    def json(self, route, **query):
        return json.loads(self.read(route, **query))

    def has_read_everything(self):
        """It loads in the background, so this looks for the last thing in each file."""
        graphs = self.json("graphs/info")
        lasts = {"v1": "last step", "v2": "trace"}
        has_ends = all(tag in graphs.get(run, {}).get("tags", ()) for run, tag in lasts.items())
        return has_ends and "accuracy" in self.json("scalars/tags").get("own", ())


@contextlib.contextmanager
def tensorboard(logdir, *options):
    command = [
        sys.executable,
        "-c",
        SERVE,
        "--logdir",
        logdir,
        "--host",
        "127.0.0.1",
        "--port",
        "0",
    ]
    with subprocess.Popen([*command, *options], stderr=subprocess.PIPE, text=True) as server:
        try:
            lines = (re.match(r"TensorBoard \S+ at (http\S+)", line) for line in server.stderr)
            yield Board(next(filter(None, lines))[1])
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    write_files(folder, {"write.py": WRITE_EVERYTHING})
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    output(headrace("run", "--v2", "write.py", cwd=folder, env=environment))
    return folder


@pytest.fixture(scope="module", params=["auto", "false"], ids=["usual loader", "Python loader"])
def board(logs, request):
    with tensorboard(logs, "--load_fast", request.param, "--reload_interval", "1") as served:
        deadline = time.monotonic() + 120
        while not served.has_read_everything():
            assert time.monotonic() < deadline, "TensorBoard did not find all the events."
            time.sleep(0.1)
        yield served


both_apis = pytest.mark.parametrize("run", ["v1", "v2"])


@both_apis
def test_scalars(board, run):
    points = board.json("scalars/scalars", run=run, tag="loss")
    assert [point[1:] for point in points] == [[0, 64], [1, 16], [2, 4], [3, 1]]


@both_apis
def test_histograms_and_distributions(board, run):
    samples = summary_programs.SAMPLES
    _, step, buckets = board.json("histograms/histograms", run=run, tag="layer/spread")[-1]
    left, right, counts = np.array(buckets).T
    assert (step, counts.sum()) == (LAST_STEP, len(samples))
    assert [left[0], right[-1]] == pytest.approx([samples.min(), samples.max()])
    *_, quantiles = board.json("distributions/distributions", run=run, tag="layer/spread")[-1]
    assert dict(quantiles)[5000] == pytest.approx(np.median(samples), abs=0.05)


@pytest.mark.parametrize(("run", "ending", "sample"), [("v1", "/image/1", 0), ("v2", "", 1)])
def test_images(board, run, ending, sample):
    last = board.json("images/images", run=run, tag=f"input/pictures{ending}", sample=sample)[-1]
    data = board.read("images/individualImage", **dict(urllib.parse.parse_qsl(last["query"])))
    pixels = np.asarray(Image.open(io.BytesIO(data)))
    np.testing.assert_allclose(pixels, summary_programs.PICTURES[1] * 255, atol=1)


@pytest.mark.parametrize(("run", "tag"), [("v1", "input/tones/audio"), ("v2", "input/tones")])
def test_audio(board, run, tag):
    last = board.json("audio/audio", run=run, tag=tag, sample=0)[-1]
    data = board.read("audio/individualAudio", **dict(urllib.parse.parse_qsl(last["query"])))
    with wave.open(io.BytesIO(data)) as sound:
        assert sound.getframerate() == summary_programs.RATE
        samples = np.frombuffer(sound.readframes(sound.getnframes()), "<i2")
    np.testing.assert_allclose(samples / 2**15, summary_programs.TONES[0, :, 0], atol=2**-15)


@both_apis
def test_text(board, run):
    shown = board.json("text/text", run=run, tag="note")[-1]["text"]
    assert "<strong>bold</strong> café &lt;script&gt;" in shown


def nodes(board, **query):
    text = board.read("graphs/graph", **query)
    return {
        x.name: x for x in text_format.Parse(text, tf.GraphDef(), allow_unknown_field=True).node
    }


@both_apis
def test_the_graph_has_its_name_scopes(board, run):
    found = nodes(board, run=run)
    assert (found["layer/Relu"].op, found["layer/Relu"].input) == ("Relu", ["layer/MatMul"])
    assert found["cost/Square"].input == ["layer/Relu"]
    assert {name.lstrip("^").split(":")[0] for x in found.values() for name in x.input} <= {*found}


def test_a_traced_function(board):
    assert nodes(board, run="v2", tag="trace")["doubled"].op == "Mul"


def test_run_metadata(board):
    text = board.read("graphs/run_metadata", run="v1", tag="last step")
    devices = text_format.Parse(text, tf.RunMetadata()).step_stats.dev_stats
    assert "layer/MatMul" in {stats.node_name for device in devices for stats in device.node_stats}


def embedding(board, run, name):
    listed = board.json("projector/info", run=run)["embeddings"]
    (shape,) = (x["tensorShape"] for x in listed if x["tensorName"] == name)
    vectors = np.frombuffer(board.read("projector/tensor", run=run, name=name), "<f4")
    labels = board.read("projector/metadata", run=run, name=name).decode().splitlines()
    return vectors.reshape(shape), labels


@pytest.mark.parametrize(
    ("run", "name"), [("v1", "words"), ("v2", "words/.ATTRIBUTES/VARIABLE_VALUE")]
)
def test_the_projector_by_the_usual_recipe(board, run, name):
    vectors, labels = embedding(board, run, name)
    np.testing.assert_array_equal(vectors, VECTORS)
    assert labels == [f"word {n}" for n in range(40)]


def test_the_projector_by_our_own_function(board):
    vectors, labels = embedding(board, "own", "words")
    np.testing.assert_array_equal(vectors, VECTORS)
    assert labels[:3] == ["word\tgroup", "word\\t0\t0", "word\\t1\t1"]
    sprite = board.read("projector/sprite_image", run="own", name="words")
    assert Image.open(io.BytesIO(sprite)).size == (7 * 2, 7 * 3)
    vectors, labels = embedding(board, "own", "zeros")
    assert (vectors.tolist(), labels) == ([[0, 0, 0]] * 2, ["a", "' '"])


def test_tensorboards_own_summary_functions_run_on_us(board):
    ((_, _, buckets),) = board.json("histograms/histograms", run="own", tag="by TensorBoard")
    assert buckets == [[1, 2, 1], [2, 3, 2]]


def test_hparams(board):
    experiment = board.json("hparams/experiment", request="{}")
    assert {info["name"] for info in experiment["hparamInfos"]} == {"rate", "optimizer"}
    assert [info["name"]["tag"] for info in experiment["metricInfos"]] == ["accuracy"]
