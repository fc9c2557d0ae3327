"""Each optimizer's graph trains alike, whichever library wrote it and whichever runs it."""

import pytest
from numpy.testing import assert_allclose

import headrace
from tests.compat import training_graphs

CASES = [(name, resource) for name in training_graphs.OPTIMIZERS for resource in (False, True)]


@pytest.fixture(scope="module")
def files(ask_tensorflow):
    """For each case, TensorFlow's graph and ours."""
    theirs = ask_tensorflow("training_graph", CASES)
    return {case: (theirs[case], training_graphs.write(headrace, case)) for case in CASES}


@pytest.fixture(scope="module")
def tensorflow_results(files, ask_tensorflow):
    return ask_tensorflow("training_results", [file for pair in files.values() for file in pair])


@pytest.mark.parametrize("case", CASES, ids=str)
def test_training(case, files, tensorflow_results, jit):
    theirs, ours = files[case]
    expected = tensorflow_results[theirs]
    assert expected[-1] == len(training_graphs.BATCHES)
    assert_allclose(tensorflow_results[ours], expected, atol=1e-4, err_msg="our graph, there")
    for file, what in ((theirs, "their graph, here"), (ours, "our graph, here")):
        assert_allclose(training_graphs.train(headrace, file), expected, atol=1e-4, err_msg=what)
