"""What we write runs on TensorFlow's CPU kernels, even where its own graph would not."""

import pickle

import pytest

import headrace.compat.v1 as tf
from tests import graph_files
from tests.compat import window_forms
from tests.row_graph import assert_close

ROWS = {row.name: row for row in window_forms.ROWS}


@pytest.fixture(scope="module")
def outcomes(ask_tensorflow):
    files = {
        name: graph_files.write_row(tf, row, "float32", row.needs_static)
        for name, row in ROWS.items()
    }
    answers = ask_tensorflow("file_results", list(map(pickle.dumps, files.items()))).values()
    return dict(zip(files, zip(files.values(), answers, strict=True), strict=True))


@pytest.mark.parametrize("name", ROWS)
def test_values_and_gradients(name, outcomes):
    file, results = outcomes[name]
    assert not isinstance(results, str), results
    for n, pair in enumerate(zip(results, file.expected, strict=True)):
        assert_close(*pair, ROWS[name], "float32", f"result {n}")
