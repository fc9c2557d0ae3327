"""TensorFlow 1.15 builds each case and saves a checkpoint, which must give the same values here."""

import os
import pickle
import subprocess

import numpy as np
import pytest

import headrace.compat.v1 as tf
from tests.tf1 import library_cases, observing


@pytest.fixture(scope="module")
def folder(tmp_path_factory, pytestconfig):
    if not (python := os.environ.get("TENSORFLOW_1_PYTHON")):
        pytest.skip("Set TENSORFLOW_1_PYTHON to a Python that has TensorFlow 1.15.")
    path = tmp_path_factory.mktemp("tensorflow_1")
    command = [python, "-m", "tests.tf1.observing", path]
    done = subprocess.run(command, capture_output=True, timeout=1200, cwd=pytestconfig.rootpath)
    assert done.returncode == 0, done.stderr.decode()[-4000:]
    return path


@pytest.fixture(scope="module")
def seen(folder):
    return pickle.loads((folder / "seen.pickle").read_bytes())


@pytest.mark.parametrize(
    ("number", "source"), list(enumerate(library_cases.CASES + library_cases.NETWORKS))
)
def test_case(number, source, folder, seen):
    expected_facts, expected_arrays = seen[source]
    facts, arrays = observing.observe(tf, source, restore_from=str(folder / str(number)))
    assert facts == expected_facts
    for found, expected in zip(arrays, expected_arrays, strict=True):
        assert np.shape(found) == np.shape(expected)
        np.testing.assert_allclose(
            found, expected, 2e-4, 2e-4 * np.max(np.abs(expected), initial=0.1)
        )
