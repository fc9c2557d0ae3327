"""TensorFlow 1.15 saves a checkpoint of each model, which must give the same values here."""

import os
import subprocess

import numpy as np
import pytest

import headrace.compat.v1 as tf
from tests.tf1.rnn import measuring
from tests.tf1.rnn.models import MODELS


@pytest.fixture(scope="module")
def folder(tmp_path_factory, pytestconfig):
    if not (python := os.environ.get("TENSORFLOW_1_PYTHON")):
        pytest.skip("Set TENSORFLOW_1_PYTHON to a Python that has TensorFlow 1.15.")
    path = tmp_path_factory.mktemp("tensorflow_1")
    command = [python, "-m", "tests.tf1.rnn.measuring", path]
    done = subprocess.run(command, capture_output=True, timeout=1800, cwd=pytestconfig.rootpath)
    assert done.returncode == 0, done.stderr.decode()[-4000:]
    return path


@pytest.mark.parametrize("name", MODELS)
def test_outputs_and_gradients(name, folder, jit):
    expected = measuring.load(str(folder / name))
    outputs = tf.nest.flatten(MODELS[name](tf))
    assert measuring.layout(tf) == expected["layout"]
    with tf.Session() as session:
        if expected["layout"]:
            tf.train.Saver().restore(session, str(folder / name))
        values, gradients = session.run((outputs, measuring.gradients(tf, outputs)))
    for value, wanted in zip(values, expected["values"], strict=True):
        np.testing.assert_allclose(value, wanted, 1e-3, 1e-4, strict=True)
    for key in gradients.keys() | expected["gradients"].keys():
        pair = gradients.get(key, 0), expected["gradients"].get(key, 0)
        np.testing.assert_allclose(*pair, 1e-3, 1e-3, err_msg=key)


@pytest.mark.parametrize("name", MODELS)
def test_initializers(name, folder, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")
    expected = measuring.load(str(folder / name))["initial"]
    for key, (mean, spread, takes_scopes) in measuring.initial_values(tf, MODELS[name]).items():
        wanted_mean, wanted_spread, wanted_scopes = expected[key]
        assert mean == pytest.approx(wanted_mean, abs=0.5 * wanted_spread + 1e-6), key
        assert spread == pytest.approx(wanted_spread, rel=0.3, abs=1e-6), key
        assert takes_scopes == wanted_scopes, key
