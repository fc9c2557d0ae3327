"""TensorFlow reads each kind of checkpoint that we write, and we read each kind that it writes."""

import os
import subprocess

import pytest

import headrace
from tests.files import make_checkpoints as kinds
from tests.processes import ROOT, output, python


def run_tensorflow(*arguments):
    command = [os.environ["TENSORFLOW_PYTHON"], *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def written_by_tensorflow(ask_tensorflow, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    run_tensorflow(kinds.__file__, "write", folder)
    return folder


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_we_read_what_tensorflow_writes(kind, written_by_tensorflow, eager):
    kinds.check(headrace, written_by_tensorflow, kind)


def test_tensorflow_reads_what_we_write(ask_tensorflow, tmp_path, eager):
    for kind in kinds.KINDS:
        kinds.write(headrace, tmp_path, kind)
    run_tensorflow(kinds.__file__, "check", tmp_path)


def test_tensorflow_reads_whatever_a_kill_leaves(ask_tensorflow, tmp_path):
    writer = ("-m", "tests.checkpoint_writer", "kill_at_each_step", "saver", tmp_path)
    count = int(output(python(*writer, cwd=ROOT)))
    code = f"""
import tensorflow as tf
for step in range({count}):
    print(*(tf.train.load_variable(f"{tmp_path}/killed-{{step}}/model", x)[-1] for x in "ab"))
"""
    assert set(run_tensorflow("-c", code).splitlines()) == {"1 1", "2 2"}
