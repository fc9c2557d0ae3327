"""Each case has the variables, and gives the values, that were recorded from TensorFlow 1.15."""

import pytest

import headrace.compat.v1 as tf
from tests.tf1 import library_cases, observing

RECORDED = observing.read_digests()


@pytest.mark.parametrize("source", library_cases.CASES)
def test_case(source, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")
    expected_facts, (signed, scale) = RECORDED[source]
    facts, arrays = observing.observe(tf, source)
    assert facts == expected_facts
    assert observing.digest(arrays) == pytest.approx([signed, scale], abs=2e-5 * scale)
