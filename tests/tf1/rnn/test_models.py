"""Each model has the variables, and gives the values, that were recorded from TensorFlow 1.15."""

import json
import re
from pathlib import Path

import pytest

import headrace.compat.v1 as tf
from tests.tf1.rnn import measuring
from tests.tf1.rnn.models import MODELS

RECORDED = {
    name: rest for name, *rest in map(json.loads, Path(measuring.DIGESTS).read_text().splitlines())
}


# These are slow, and differ little from others. tests/compat has them all.
LEFT_OUT = re.compile(
    r"beam_[0-4]|greedy|crf_one|cell_.*_(flat|named|off|projected|shared)|.*chosen"
)


@pytest.mark.parametrize("name", [name for name in MODELS if not LEFT_OUT.match(name)])
def test_model(name, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")
    outputs = tf.nest.flatten(MODELS[name](tf))
    with tf.Session() as session:
        measuring.set_variables(tf, session)
        found = {"layout": measuring.layout(tf), "values": session.run(outputs)}
    (layout, digest), (expected_layout, expected) = measuring.summary(found), RECORDED[name]
    assert layout == expected_layout
    assert digest == pytest.approx(expected, abs=2e-5 * expected[1])
