"""Compiled against interpreted, on seeded random graphs. RANDOM_GRAPHS=1000 runs more."""

import os

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.compiler.pipeline import OPTIONAL_PASSES
from tests.native import ran_natively
from tests.random_graphs import RandomGraph


def two_steps(graph, mode, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", mode)
    with tf.Session() as session:
        session.run([variable.initializer for variable in graph.variables])
        results = [session.run([graph.fetches, graph.updates], graph.feeds)[0] for _ in range(2)]
        assert ran_natively(session) == (mode == "always")
        return [*results[0], *results[1], *session.run(graph.variables)]


def compare(seed, monkeypatch):
    graph = RandomGraph(tf, seed)
    graph.fetches.append(graph.feed(np.float32(seed)) + 1)  # So that there is always work.
    expected = two_steps(graph, "never", monkeypatch)
    for got, wanted in zip(two_steps(graph, "always", monkeypatch), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_GRAPHS", "100"))))
def test_compiled_matches_interpreted(seed, monkeypatch):
    compare(seed, monkeypatch)


@pytest.mark.parametrize("name", OPTIONAL_PASSES)
def test_any_optional_pass_can_be_switched_off(name, monkeypatch):
    monkeypatch.setenv("HEADRACE_DISABLE", name)
    for seed in range(6):
        tf.reset_default_graph()
        compare(seed, monkeypatch)
