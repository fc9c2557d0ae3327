"""An LSTM that is trained through a loop reaches the loss that it does in TensorFlow."""

import os

import pytest

from tests.processes import ROOT, output, python


@pytest.mark.usefixtures("ask_tensorflow")
def test_the_lstm_workload_agrees():
    env = dict(os.environ, BENCH_WARM_S="0", BENCH_TIMED_S="0")
    table = output(python(ROOT / "benchmarks" / "compare.py", "lstm", "--rounds", 1, env=env))
    rows = [row for row in table.splitlines() if row.startswith("lstm")]
    checks = {row.split()[1]: float(row.split()[-2]) for row in rows}
    assert checks["headrace"] == pytest.approx(checks["tensorflow"], rel=1e-4)
