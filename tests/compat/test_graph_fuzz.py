"""Seeded random graphs give what they do in TensorFlow. The first seeds are tables of extremes."""

import contextlib
import os

import pytest

from tests.graph_fuzz.comparing import TAPED_MODES, Comparison
from tests.graph_fuzz.graphs import FIRST_LONE_ROW
from tests.graph_fuzz.reference import Reference
from tests.graph_fuzz.tapes import TapedProgram
from tests.test_graph_fuzz import SEED_WITH_GRADIENT


@pytest.fixture(scope="module")
def reference():
    with contextlib.closing(Reference(os.environ["TENSORFLOW_PYTHON"])) as tensorflow:
        yield tensorflow


@pytest.mark.parametrize("seed", [*range(200), *range(FIRST_LONE_ROW, FIRST_LONE_ROW + 1500, 3)])
def test_a_random_graph(seed, reference, eager):
    comparison = Comparison(seed)
    assert list(comparison.against_tensorflow(*reference.answer(seed))) == []
    assert list(comparison.against_compiled("compiled")) == []
    for mode in TAPED_MODES if comparison.graph.turns else ():
        assert list(comparison.against_tape(mode)) == []


@pytest.mark.parametrize("mode", TAPED_MODES)
def test_a_tape_whose_gradients_are_a_little_off_is_caught(mode, eager, monkeypatch):
    def gradients(program, y, xs, weights, **options):
        return program.tape.gradient(y, xs, weights * 1.001, **options)

    monkeypatch.setattr(TapedProgram, "gradients", gradients)
    assert "(gradient" in next(Comparison(SEED_WITH_GRADIENT).against_tape(mode))
