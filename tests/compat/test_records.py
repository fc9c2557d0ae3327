"""Record files go both ways, and TensorFlow still gives the answers that our tests rely on."""

import json
import os
import subprocess

import numpy as np
import pytest

import headrace.compat.v1 as tf
from tests import record_cases
from tests.record_cases import COMPRESSIONS, RECORDS

COPY = """
import sys, tensorflow as tf
for source, target, compression in zip(*[iter(sys.argv[1:])] * 3):
    with tf.io.TFRecordWriter(target, compression) as writer:
        for record in tf.data.TFRecordDataset(source, compression):
            writer.write(record.numpy())
"""


@pytest.fixture
def run_tensorflow(ask_tensorflow, pytestconfig):
    def run(*arguments):
        command = [os.environ["TENSORFLOW_PYTHON"], *arguments]
        done = subprocess.run(command, capture_output=True, cwd=pytestconfig.rootpath)
        assert done.returncode == 0, done.stderr.decode()[-4000:]

    return run


def test_tensorflow_copies_our_files_and_we_read_the_copies(run_tensorflow, tmp_path):
    rng = np.random.default_rng(0)
    records = RECORDS + [rng.bytes(size) for size in (*range(2000), 1 << 20, 3)]
    copies = [(tmp_path / name, tmp_path / f"{name}2", how) for name, how in COMPRESSIONS.items()]
    for path, _, compression in copies:
        with tf.io.TFRecordWriter(path, compression) as writer:
            for record in records:
                writer.write(record)
    run_tensorflow("-c", COPY, *(argument for copy in copies for argument in copy))
    for _, path, compression in copies:
        assert list(tf.io.tf_record_iterator(path, compression)) == records


def test_the_recorded_answers_on_parsing_and_tables(run_tensorflow, tmp_path):
    run_tensorflow("-m", "tests.files.make_records", tmp_path)
    assert json.loads((tmp_path / "answers.json").read_text()) == record_cases.tensorflows_answers()


RUN = """
import json, sys, tensorflow.compat.v1 as tf
graph_def, checkpoint, answer = sys.argv[1:]
with tf.Graph().as_default(), tf.Session() as session:
    tf.import_graph_def(tf.GraphDef.FromString(open(graph_def, "rb").read()), name="")
    session.run("init_all_tables")
    session.run("save/restore_all", {"save/Const:0": checkpoint})
    json.dump(session.run("found:0").tolist(), open(answer, "w"))
"""


def test_tensorflow_runs_our_tables_and_restores_their_checkpoint(run_tensorflow, tmp_path):
    words = [f"word {n}" * (n % 3 + 1) for n in range(50)]
    (tmp_path / "words").write_text("\n".join(words[:40]))
    from_file = tf.lookup.TextFileInitializer(f"{tmp_path}/words", tf.string, -2, tf.int64, -1)
    mutable = [
        tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1),
        tf.lookup.experimental.DenseHashTable(tf.string, tf.int64, -1, "", "$", 8),
    ]
    tables = [tf.lookup.StaticVocabularyTable(from_file, 5), *mutable]
    found = tf.stack([table.lookup(words) for table in tables], name="found")
    with tf.Session() as session:
        session.run([tf.tables_initializer(), *(x.insert(words[5:], range(45)) for x in mutable)])
        checkpoint = tf.train.Saver().save(session, f"{tmp_path}/saved", write_meta_graph=False)
        (tmp_path / "graph").write_bytes(session.graph.as_graph_def().SerializeToString())
        run_tensorflow("-c", RUN, tmp_path / "graph", checkpoint, tmp_path / "answer")
        assert json.loads((tmp_path / "answer").read_text()) == session.run(found).tolist()
