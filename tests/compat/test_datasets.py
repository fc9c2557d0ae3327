"""Datasets give TensorFlow's elements, types and errors, and their graphs go both ways."""

import pytest

import headrace
from tests.compat import dataset_cases

NUMBERS = range(len(dataset_cases.builders(headrace)))
GRAPHS = list(dataset_cases.graph_builders(headrace.compat.v1))


@pytest.fixture(scope="module")
def expected(ask_tensorflow):
    return ask_tensorflow("dataset", NUMBERS)


@pytest.mark.parametrize("number", NUMBERS)
def test_elements(number, expected, eager):
    assert dataset_cases.eagerly(headrace, number) == expected[number]


@pytest.fixture(scope="module")
def files(ask_tensorflow):
    theirs = ask_tensorflow("dataset_graph", GRAPHS)
    return {name: (theirs[name], dataset_cases.write(headrace, name)) for name in GRAPHS}


@pytest.fixture(scope="module")
def their_results(files, ask_tensorflow):
    return ask_tensorflow("dataset_graph_results", [x for pair in files.values() for x in pair])


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs(name, files, their_results):
    theirs, ours = files[name]
    assert len(expected := their_results[theirs]) > 1
    assert their_results[ours] == expected, "our graph, there"
    assert dataset_cases.run(headrace, theirs) == expected, "their graph, here"
    assert dataset_cases.run(headrace, ours) == expected, "our graph, here"
