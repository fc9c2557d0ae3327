"""The benchmark's workloads train to the CPU's `check`, and their kernels assemble."""

import importlib
from pathlib import Path

import pytest

import headrace.compat.v1 as tf
from tests.gpu.ptxas import assemble_all
from tests.gpu.stages import modules_of

QUICK = "tiny", "softmax"
OTHERS = "mlp", "cnn", "lstm", "pinn", "transformer", "embedding", "wave", "resnet"


@pytest.mark.parametrize(
    "name", [*QUICK, *(pytest.param(x, marks=pytest.mark.slow) for x in OTHERS)]
)
def test_the_fifth_step_is_the_cpus_and_is_one_graph(name, calls, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    monkeypatch.setenv("HEADRACE_JIT", "always")
    assert set(importlib.import_module("specs").NAMES) == {*QUICK, *OTHERS}
    fetches, feeds = getattr(importlib.import_module("workloads_tf"), name)(tf)
    checks = []
    for count in (0, 1):
        session = tf.Session(config=tf.ConfigProto(device_count={"GPU": count}))
        session.run(tf.global_variables_initializer())
        for _ in range(5):
            calls.clear()
            check = session.run(fetches, feeds)[-1]
        checks.append(check)
    assert checks[1] == pytest.approx(checks[0], rel=1e-4)
    assert (calls["replay"] + calls["launch"], calls["multiply"], calls["capture"]) == (1, 0, 0)
    assert calls["copy_in"] <= 64 + sum(x.nbytes + 64 for x in feeds.values())
    assert calls["copy_out"] == 16
    assemble_all(modules_of(session))
