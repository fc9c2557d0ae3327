"""Keras computes on headrace what it does on TensorFlow, and each reads the other's files."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from headrace._src.core import nest
from tests.processes import ROOT

FILES = ("keras_files", "checkpoint", "saved_models")
TRAINING = (
    """
    sequential functional subclassed convolutional recurrent augmented several_steps_at_once
    mixed_precision other_inputs custom_loop preprocessing callbacks mirrored one_device
    common_layers common_losses fetched_and_padded
""".split()
    + [f"write_{kind}" for kind in FILES]
)
READING = [f"read_{kind}" for kind in FILES]


def results(python, folder, names):
    command = [*python, "-m", "tests.keras.scenarios", folder, *names]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=1200)
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    pythons = [sys.executable, "-m", "headrace", "run"], [os.environ["TENSORFLOW_PYTHON"]]
    folders = [tmp_path_factory.mktemp("keras") for _ in pythons]
    ours = results(pythons[0], folders[0], TRAINING)
    theirs = results(pythons[1], folders[1], TRAINING) | results(pythons[1], folders[0], READING)
    return ours | results(pythons[0], folders[1], READING), theirs


@pytest.mark.parametrize("name", TRAINING + READING)
def test_a_scenario_gives_tensorflows_numbers(both, name):
    ours, theirs = (dict(nest.flatten_with_paths(each[name])) for each in both)
    assert ours.keys() == theirs.keys()
    np.testing.assert_allclose(list(ours.values()), list(theirs.values()), rtol=2e-4, atol=2e-5)
