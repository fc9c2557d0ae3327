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
