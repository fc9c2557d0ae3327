"""The half of the op table's compiled cases that `make test` has no time for."""

from tests.test_ops import cases, check_compiled, has_both_floats


@cases(lambda row: ["float64"] if has_both_floats(row) else [])
def test_compiled(row, dtype, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")
    check_compiled(row, dtype, monkeypatch)
