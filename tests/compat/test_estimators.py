"""Models that TensorFlow 1.15 trained must evaluate, predict, train on and export alike here."""

import os
import pickle
import subprocess

import numpy as np
import pytest

import headrace.compat.v1 as tf
from tests.compat import estimator_cases as cases


@pytest.fixture(scope="module")
def ask(tmp_path_factory, pytestconfig):
    def call(function, argument, variable="TENSORFLOW_1_PYTHON"):
        if not (python := os.environ.get(variable)):
            pytest.skip(f"Set {variable} to a Python that has that TensorFlow.")
        answers = tmp_path_factory.mktemp("answers") / "answers.pickle"
        command = [python, "-m", cases.__name__, function, argument, answers]
        done = subprocess.run(command, capture_output=True, timeout=1800, cwd=pytestconfig.rootpath)
        assert done.returncode == 0, done.stderr.decode()[-4000:]
        return pickle.loads(answers.read_bytes())

    return call


@pytest.fixture(scope="module")
def trained(ask, tmp_path_factory):
    """The folder of TensorFlow's models, and what it saw them do."""
    root = tmp_path_factory.mktemp("models")
    return root, ask("first_half", root)


def assert_alike(ours, theirs):
    tf.nest.assert_same_structure(ours, theirs, check_types=False)
    for a, b in zip(*(map(np.asarray, tf.nest.flatten(x)) for x in (ours, theirs)), strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if a.dtype.kind == "f":
            np.testing.assert_allclose(a, b, 1e-4, 1e-5)
        else:
            np.testing.assert_array_equal(a, b)


def model_and_labels(root, name):
    make, labels = cases.cases(tf, str(root / name))[name]
    return make(), labels


@pytest.mark.parametrize("name", cases.NAMES)
def test_their_checkpoint(trained, name):
    root, seen = trained
    assert_alike(cases.observe(tf, name, *model_and_labels(root, name)), seen[name]["before"])


def test_exports_load_on_both_sides(trained, ask):
    root, seen = trained
    expected = {name: seen[name]["served"] for name in cases.EXPORTED}
    paths = []
    for name in cases.EXPORTED:
        theirs = min((root / name / "export").iterdir())
        assert_alike(cases.serve(tf, str(theirs)), expected[name])
        paths.append(cases.export(tf, model_and_labels(root, name)[0], str(root / name)))
        assert_alike(cases.serve(tf, paths[-1]), expected[name])
    assert_alike(ask("serve_all", os.pathsep.join(paths), "TENSORFLOW_PYTHON"), expected)


@pytest.mark.parametrize("name", cases.RESUMED)
def test_training_goes_on_alike(trained, ask, name):
    root, seen = trained
    model, labels = model_and_labels(root, name)
    cases.train(tf, name, model, labels)
    assert model.get_variable_names() == seen[name]["names"]
    assert_alike({"metrics": model.evaluate(cases.input_fn(tf, labels), 1)}, seen[name]["after"])
    if name == "dnn":
        assert_alike(ask("read_back", root), seen[name]["after"])
