"""Each symbol that two or more of the surveyed repositories use is here, and a test uses it."""

import csv
import json
import re

import numpy as np
import pytest

import headrace
import headrace.compat.v1 as tf
from tests.processes import ROOT, run_code

USAGE = ROOT.parent / "shared" / "api" / "usage.tsv"


@pytest.fixture(scope="module")
def symbols():
    if not USAGE.exists():
        pytest.skip("The survey of public programs is not beside the project.")
    with USAGE.open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if int(row["repos"]) >= 2]
    return [(row["style"], row["symbol"].removeprefix("tf.")) for row in rows]


def test_each_exists(symbols):
    code = f"""
        import json, operator
        import headrace as v2, headrace.compat.v1 as v1
        from headrace._src.core.module_aliases import has_keras

        def exists(style, name):
            try:
                return [operator.attrgetter(name)(globals()[style])]
            except (AttributeError, ImportError):
                return not has_keras() and name.startswith(("keras.", "losses.", "optimizers."))

        print(json.dumps([pair for pair in {symbols!r} if not exists(*pair)]))
    """
    assert json.loads(run_code(code)) == []


def test_each_is_named_in_a_test(symbols):
    texts = (path.read_text("utf-8") for path in (ROOT / "tests").rglob("*.py"))
    words = {word for text in texts for word in re.findall(r"\w+", text)}
    # Keras's datasets are downloads, which it reads with NumPy alone.
    ours = {name for _, name in symbols if not name.startswith("keras.datasets.")}
    assert sorted(name for name in ours if name.rpartition(".")[2] not in words) == []


def test_names_that_other_tests_know_by_another(tmp_path):
    matrix = [[2.0, 1.0], [1.0, 2.0]]
    start = tf.truncated_normal_initializer(5.0, 0.01)([100])
    queue = tf.FIFOQueue(1, tf.int32)
    runner = tf.train.QueueRunner(queue, [queue.enqueue(7)])
    with tf.Session() as session:
        coordinator = tf.train.Coordinator()
        threads = runner.create_threads(session, coordinator, start=True)
        assert queue.dequeue().eval() == 7
        coordinator.request_stop()
        coordinator.join(threads)
        assert tf.matrix_determinant(matrix).eval() == pytest.approx(3)
        assert tf.self_adjoint_eig(matrix)[0].eval() == pytest.approx([1, 3])
        assert np.abs(start.eval() - 5).max() <= 0.02001
    assert start[headrace.newaxis].shape == [1, 100]
    assert (headrace.is_tensor(start), headrace.is_tensor(matrix)) == (True, False)
    assert headrace.train.BytesList(value=[b"a"]).SerializeToString() == b"\n\x01a"
    assert tf.contrib.training.HParams(depth=1).parse("depth=2").depth == 2
    tf.gfile.MakeDirs(tmp_path / "a" / "b")
    assert (tmp_path / "a" / "b").is_dir()
