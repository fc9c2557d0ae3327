"""Strategies give TensorFlow's values and errors."""

import pytest

import headrace
from tests.compat import strategy_cases


@pytest.fixture(scope="module")
def expected(ask_tensorflow):
    return ask_tensorflow("strategy", list(strategy_cases.CASES))


@pytest.mark.parametrize("name", strategy_cases.CASES)
def test_two_replicas(name, expected, eager):
    assert strategy_cases.run(headrace, name) == expected[name]
