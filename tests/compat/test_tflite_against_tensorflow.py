"""`tf.lite` writes what TensorFlow's converter does, and loses no more to quantization."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.compat.tflite_cases import APPLICATIONS, MODES
from tests.export import tflite_files
from tests.processes import ROOT

COMPARED = ("convolutional", "attention", *APPLICATIONS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tflite")
    for python in [os.environ["TENSORFLOW_PYTHON"]], [sys.executable, "-m", "headrace", "run"]:
        command = [*python, "-m", "tests.compat.tflite_cases", folder, *COMPARED, "recurrent"]
        done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=1200)
        assert done.returncode == 0, done.stderr[-4000:]
    return folder


def contents(folder, name, mode):
    return [(folder / f"{name}-{mode}-{x}.tflite").read_bytes() for x in ("ours", "theirs")]


def error_of(content, folder, name):
    """The root mean square, relative to that of the results."""
    with np.load(folder / f"{name}.npz") as data:
        (got,) = tflite_files.run(content, data["x"])
        return np.linalg.norm(got - data["y"]) / np.linalg.norm(data["y"])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", COMPARED)
def test_size_and_error(folder, name, mode):
    ours, theirs = contents(folder, name, mode)
    errors = [error_of(content, folder, name) for content in (ours, theirs)]
    print(
        f"{name} {mode}: {len(ours)} and {len(theirs)} bytes, {errors[0]:.2g} and {errors[1]:.2g}"
    )
    assert len(ours) < 1.05 * len(theirs) + 1024
    assert errors[0] < 1.5 * errors[1] + 1e-5


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["convolutional", *APPLICATIONS])
def test_operators_versions_and_signatures(folder, name, mode):
    def facts(content):
        interpreter = tflite_files.litert.Interpreter(model_content=content)
        inputs = [(x["name"], list(x["shape_signature"])) for x in interpreter.get_input_details()]
        # TensorFlow gives all the operators of a kind the highest version that one needs.
        operators = dict(sorted((x.name, x.version) for x in tflite_files.operators(content)))
        return interpreter.get_signature_list(), inputs, operators

    ours, theirs = contents(folder, name, mode)
    assert facts(ours) == facts(theirs)


@pytest.mark.parametrize(("mode", "limit"), list(zip(MODES, [1e-5, 2e-3, 0.03, 0.05], strict=True)))
def test_a_recurrent_model_needs_only_builtins(folder, mode, limit):
    content = (folder / f"recurrent-{mode}-ours.tflite").read_bytes()
    assert tflite_files.names(content).count("WHILE") == 3
    assert error_of(content, folder, "recurrent") < limit
