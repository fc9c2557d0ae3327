"""Each model has the variables, and gives the values, that were recorded from TensorFlow 1.15."""

import json
from pathlib import Path

import pytest

import headrace.compat.v1 as tf
from tests.tf1.rnn import measuring
from tests.tf1.rnn.models import MODELS

RECORDED = {
    name: rest for name, *rest in map(json.loads, Path(measuring.DIGESTS).read_text().splitlines())
}


@pytest.mark.parametrize("name", MODELS)
def test_model(name, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")
    outputs = tf.nest.flatten(MODELS[name](tf))
    with tf.Session() as session:
        measuring.set_variables(tf, session)
        found = {"layout": measuring.layout(tf), "values": session.run(outputs)}
    (layout, digest), (expected_layout, expected) = measuring.summary(found), RECORDED[name]
    assert layout == expected_layout
    assert digest == pytest.approx(expected, abs=2e-5 * expected[1])
