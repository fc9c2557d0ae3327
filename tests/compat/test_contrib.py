"""The slower tests of distributions, of contrib's small libraries and of the deep import paths."""

import json
import os
import subprocess

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.core.module_aliases import has_keras
from tests.processes import ROOT, run_code
from tests.tf1 import contrib_cases


def test_the_recorded_digests_are_tensorflows():
    if not (python := os.environ.get("TENSORFLOW_1_PYTHON")):
        pytest.skip("Set TENSORFLOW_1_PYTHON to a Python that has TensorFlow 1.15.")
    code = (
        "import json, tensorflow as tf; from tests.tf1.contrib_cases import CASES, observe; "
        "print(json.dumps({case: observe(tf, case) for case in CASES}))"
    )
    done = subprocess.run([python, "-c", code], capture_output=True, check=True, cwd=ROOT)
    recorded = contrib_cases.read_digests()
    for case, results in json.loads(done.stdout.splitlines()[-1]).items():
        for key, (shape, *sums) in results.items():
            assert recorded[case][key] == [shape, *(pytest.approx(x, 1e-4, 1e-4) for x in sums)]


@pytest.mark.parametrize(
    "source", [x for x, _ in contrib_cases.DISTRIBUTIONS if ".Binomial" not in x]
)
def test_samples_follow_the_density(source, eager):
    """The gradient of the log density by the parameters averages zero only over true samples."""
    names, count = contrib_cases.names(tf), 3000
    draws = eval(source, names).sample([count], seed=1)
    nudged = {**names, **{key: names[key] * np.float32(1.001) for key in "msvL"}}
    here, there = eval(source, names), eval(source, nudged)
    assert draws.shape == [count] + here.batch_shape + here.event_shape  # noqa: RUF005
    assert draws.dtype is here.dtype
    scores = (there.log_prob(draws) - here.log_prob(draws)).numpy()
    if "Uniform" in source:
        assert np.abs(here.cdf(draws).numpy().mean(0) - 0.5).max() < 0.03
    else:
        assert (np.abs(scores.mean(0)) <= 4.5 * scores.std(0) / count**0.5 + 1e-6).all()


@pytest.mark.parametrize("constrained", [False, True])
def test_scipy_minimizes(constrained):
    pytest.importorskip("scipy")
    x, y, target = tf.Variable([0.0, 0.0]), tf.Variable(0.0), tf.placeholder(tf.float32, [2])
    loss = tf.reduce_sum((x - target) ** 2) + (y - 5) ** 2
    more = {"equalities": [x[0] - x[1]], "inequalities": [x[0] - 2], "method": "SLSQP"}
    optimizer = tf.contrib.opt.ScipyOptimizerInterface(
        loss, var_to_bounds={y: (0, 3)}, **(more if constrained else {})
    )
    losses = []
    with tf.Session():
        tf.global_variables_initializer().run()
        optimizer.minimize(None, {target: [1, 2]}, [loss], loss_callback=losses.append)
        assert [*x.eval(), y.eval()] == pytest.approx([1 + constrained, 2, 3], abs=1e-3)
    assert losses[0] == 30


def test_every_old_path_to_keras_leads_to_it():
    if not has_keras():
        pytest.skip("It needs Keras.")
    code = """
        import importlib, headrace
        from headrace._src.core import module_paths

        headrace.install_as_tensorflow(v1=True)
        import tensorflow as tf
        from tensorflow.contrib.keras.api.keras.models import Sequential
        from tensorflow.python.keras.layers.core import Dense

        assert (Sequential, Dense) == (tf.keras.Sequential, tf.keras.layers.Dense)
        for name, entry in module_paths.entries().items():
            if "keras" in name and entry.namespaces:
                assert importlib.import_module(name).__all__, name
    """
    assert run_code(code) == ""
