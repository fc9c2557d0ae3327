"""Seeded random graphs give what they do in TensorFlow. The first seeds are tables of extremes."""

import contextlib
import os

import pytest

from tests.graph_fuzz.comparing import Comparison
from tests.graph_fuzz.reference import Reference


@pytest.fixture(scope="module")
def reference():
    with contextlib.closing(Reference(os.environ["TENSORFLOW_PYTHON"])) as tensorflow:
        yield tensorflow


@pytest.mark.parametrize("seed", range(200))
def test_a_random_graph(seed, reference):
    comparison = Comparison(seed)
    assert list(comparison.against_tensorflow(*reference.answer(seed))) == []
    assert list(comparison.against_compiled("compiled")) == []
