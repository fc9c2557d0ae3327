"""Sparse and ragged tensors give TensorFlow's values, dtypes, shapes, text and classes of error."""

import numpy as np
import pytest

import headrace
from tests.compat.composite_cases import CASES, DIFFERENCES, evaluate


@pytest.fixture(scope="module")
def tensorflow_results(ask_tensorflow):
    return ask_tensorflow("composite", CASES)


def assert_same(ours, theirs):
    assert type(ours) is type(theirs), (ours, theirs)
    if isinstance(ours, list):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(ours, str):
        assert ours == theirs
    else:
        np.testing.assert_allclose(ours, theirs, 1e-5, strict=True)


@pytest.mark.parametrize("case", CASES)
def test_case(case, tensorflow_results, eager):
    if case in DIFFERENCES:
        with pytest.raises(AssertionError):
            assert_same(evaluate(headrace, case), tensorflow_results[case])
    else:
        assert_same(evaluate(headrace, case), tensorflow_results[case])
