"""The MNIST reader, its downloads, and the CSV loaders."""

import gzip
import http.server
import struct
import threading

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace.compat.v1.contrib.learn.datasets import base, mnist
from headrace.examples.tutorials.mnist import input_data


def idx(array):
    header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
    return gzip.compress(header + array.astype(np.uint8).tobytes(), mtime=0)


def contents():
    found = {}
    for split, count in (("train", 9), ("t10k", 3)):
        labels = np.arange(count)
        found[f"{split}-images-idx3-ubyte.gz"] = idx(np.tile(labels[:, None, None], (1, 2, 2)))
        found[f"{split}-labels-idx1-ubyte.gz"] = idx(labels)
    return found


@pytest.fixture
def source(monkeypatch):
    """A loopback server. Under /short/ it hangs up early, and under /none/ it has nothing."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            _, folder, name = self.path.split("/")
            body = contents()[name]
            self.send_response(404 if folder == "none" else 200)
            self.send_header("Content-Length", str(len(body) + (folder == "short")))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "*")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_files_are_downloaded_once(tmp_path, source):
    for folder in ("whole", "none"):
        data = input_data.read_data_sets(
            tmp_path / "new", one_hot=True, validation_size=2, source_url=f"{source}/{folder}/"
        )
        assert [split.num_examples for split in data] == [7, 2, 3]
        assert data.train.images.dtype == np.float32
        np.testing.assert_allclose(data.train.images[0], [2 / 255] * 4, rtol=1e-6)
        np.testing.assert_array_equal(data.test.labels, np.eye(10)[:3])


@pytest.mark.parametrize("folder", ["short", "none"])
def test_a_failed_download_names_the_files_and_leaves_none(tmp_path, source, folder):
    with pytest.raises(OSError, match=f"not in {tmp_path}.*lacks train-images.*t10k-labels"):
        input_data.read_data_sets(tmp_path, source_url=f"{source}/{folder}/")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("data", "words"),
    [(b"<html>", "gzipped"), (idx(np.ones(3))[:-9], "gzipped"), (idx(np.ones((2, 2))), "magic")],
)
def test_a_bad_file_is_named(tmp_path, data, words):
    (tmp_path / "bad.gz").write_bytes(data)
    with (tmp_path / "bad.gz").open("rb") as file, pytest.raises(ValueError, match=words):
        mnist.extract_labels(file)


def test_batches_come_in_tensorflows_order():
    data = mnist.DataSet(np.arange(7, dtype=np.uint8).reshape(7, 1, 1, 1), np.arange(7), seed=3)
    generator = np.random.RandomState(3)
    first = generator.permutation(7)
    expected = np.concatenate([first, first[generator.permutation(7)]])
    for start in range(0, 12, 3):
        images, labels = data.next_batch(3)
        assert labels.tolist() == np.rint(images[:, 0] * 255).tolist()
        assert labels.tolist() == expected[start : start + 3].tolist()
        if start == 3:
            np.testing.assert_array_equal(np.rint(data.images[:, 0] * 255), data.labels)
    assert data.epochs_completed == 1


def test_fake_data_trains_the_tutorials_model():
    model = tf.examples.tutorials.mnist.mnist
    data = input_data.read_data_sets("", fake_data=True).train
    with tf.Graph().as_default(), tf.Session() as session:
        images, labels = data.next_batch(2, fake_data=True)
        logits = model.inference(tf.constant(images, tf.float32), 3, 2)
        step = model.training(model.loss(logits, labels), 0.5)
        session.run(tf.global_variables_initializer())
        for _ in range(5):
            session.run(step)
        assert session.run(model.evaluation(logits, labels)) == 2
        assert tf.global_variables()[4].name == "softmax_linear/weights:0"


def test_csv_files(tmp_path):
    path = tmp_path / "iris.csv"
    path.write_bytes(b"\xef\xbb\xbf2,2,a,b\r\n1.5,2,0\r\n3,4,1\r\n\r\n")
    data, target = base.load_csv_with_header(path, int, np.float32)
    assert (data.tolist(), target.tolist()) == ([[1.5, 2], [3, 4]], [0, 1])
    path.write_text("3,2,0\n4,5,1\n")
    assert base.load_csv_without_header(path, int, float, 0).target.tolist() == [3, 4]
    with pytest.raises(ValueError, match="says that it has"):
        base.load_csv_with_header(path, int, float)
    base.shrink_csv(path, 2)
    assert (tmp_path / "iris_small.csv").read_text() == "3,2,0\n"
