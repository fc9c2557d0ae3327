"""Queues, readers and CSV give what TensorFlow's do, and their graphs go both ways."""

import pytest

import headrace.compat.v1 as tf
from tests.compat import queue_cases

EXPECTED = [[1, 1, 2, 2, 3, 3], [b"a", b"a", b"b", b"b", b"c", b"c"]], "OutOfRangeError"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("queues") / "table"
    path.write_text("1,a b\n2,\n3,c\n")
    return str(path)


@pytest.fixture(scope="module")
def questions(table):
    exported = queue_cases.export_pipeline(tf, table)
    cases = {name: ("run_case", name) for name in queue_cases.CASES}
    return cases | {"export": ("export_pipeline", table), "import": ("run_exported", exported)}


@pytest.fixture(scope="module")
def theirs(ask_tensorflow, questions):
    answers = ask_tensorflow("queue_case", list(questions.values()))
    return {name: answers[question] for name, question in questions.items()}


@pytest.mark.parametrize("name", queue_cases.CASES)
def test_the_same_results(theirs, name):
    assert queue_cases.run_case(tf, name) == theirs[name]


def test_tensorflow_runs_our_pipeline(theirs):
    assert theirs["import"] == EXPECTED


def test_we_run_tensorflows_pipeline(theirs):
    assert queue_cases.run_exported(tf, theirs["export"]) == EXPECTED
