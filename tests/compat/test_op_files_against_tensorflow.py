"""TensorFlow runs our graph of each row of the op table, and we run its, gradients included."""

import pickle

import pytest

import headrace
from tests import graph_files
from tests.compat import probes
from tests.compat.test_ops_against_tensorflow import available
from tests.row_graph import assert_close

ROWS = probes.all_rows()


def selected(request, test):
    items = [x for x in request.session.items if getattr(x, "function", None) is test]
    return [item.callspec.params["key"] for item in items]


def check(key, actual, expected):
    for n, pair in enumerate(zip(actual, expected, strict=True)):
        assert_close(*pair, ROWS[key], ROWS[key].dtypes[0], f"result {n}")


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")


@pytest.fixture(scope="module")
def our_files(request, ask_tensorflow):
    keys = selected(request, test_tensorflow_runs_our_graph)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HEADRACE_JIT", "never")
        files = [probes.graph_file(headrace, key) for key in keys]
    questions = [pickle.dumps((key, file)) for key, file in zip(keys, files, strict=True)]
    answers = ask_tensorflow("file_results", questions).values()
    return dict(zip(keys, zip(files, answers, strict=True), strict=True))


@pytest.fixture(scope="module")
def their_files(request, ask_tensorflow):
    return ask_tensorflow("graph_file", selected(request, test_we_run_tensorflows_graph))


@pytest.fixture(scope="module")
def their_switch_files(request, ask_tensorflow):
    return ask_tensorflow(
        "graph_file_with_switches", selected(request, test_we_run_tf1_control_flow)
    )


@pytest.mark.parametrize("key", [key for key in ROWS if key.startswith("control.")])
def test_we_run_tf1_control_flow(key, their_switch_files, jit):
    file = their_switch_files[key]
    if isinstance(file, str):
        pytest.skip(f"TF1's control flow cannot do this: {file[:200]}")
    check(key, graph_files.run_file(headrace.compat.v1, file), file.expected)


@pytest.mark.parametrize("key", ROWS)
def test_tensorflow_runs_our_graph(key, our_files):
    file, results = our_files[key]
    assert not isinstance(file, str), file
    check(key, available(results, "values"), file.expected)


@pytest.mark.parametrize("key", ROWS)
def test_we_run_tensorflows_graph(key, their_files):
    file = available(their_files[key], "values")
    check(key, graph_files.run_file(headrace.compat.v1, file), file.expected)
