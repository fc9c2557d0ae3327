"""Devices, partitions and sliced checkpoints are as TensorFlow's."""

import itertools

from numpy.testing import assert_allclose

import headrace
from tests import cluster_graphs

PARTITIONERS = [
    ("fixed_size_partitioner", (4,)),
    ("fixed_size_partitioner", (2, 1)),
    ("variable_axis_size_partitioner", (100,)),
    ("variable_axis_size_partitioner", (50, 1, 8, 3)),
    ("min_max_variable_partitioner", (5, 0, 100)),
    ("min_max_variable_partitioner", (9, 1, 33, 2)),
]


def test_devices(ask_tensorflow):
    for resource, theirs in ask_tensorflow("classic_devices", [False, True]).items():
        devices, groups = cluster_graphs.classic_devices(headrace, resource)
        assert devices == theirs[0]
        assert groups == theirs[1]


def test_partitioners(ask_tensorflow):
    kinds = itertools.product(PARTITIONERS, [(3, 1), (17, 5), (100, 7, 2)], ["int8", "string"])
    cases = [(*partitioner, shape, dtype) for partitioner, shape, dtype in kinds]
    ours = {case: cluster_graphs.partitions(headrace, case) for case in cases}
    assert ours == ask_tensorflow("partitions", cases)


def test_either_restores_the_other_with_other_parts(ask_tensorflow, tmp_path):
    ours, theirs, scratch = (str(tmp_path / name) for name in ("ours", "theirs", "scratch"))
    first = cluster_graphs.train_table(headrace, (3, 0, None, ours))
    cases = [(3, 0, None, theirs), (2, 1, theirs, scratch), (2, 1, ours, scratch)]
    their_first, expected, from_ours = ask_tensorflow("train_table", cases).values()
    assert first[:2] == their_first[:2]
    assert_allclose(from_ours[2], expected[2], atol=1e-5)
    from_theirs = cluster_graphs.train_table(headrace, (2, 1, theirs, scratch))
    assert_allclose(from_theirs[2], expected[2], atol=1e-5)


def test_accumulators(ask_tensorflow):
    for reduction, theirs in ask_tensorflow("accumulate", ["MEAN", "SUM"]).items():
        assert cluster_graphs.accumulate(headrace, reduction) == theirs


def test_either_runs_the_other_synchronous_graph(ask_tensorflow):
    theirs = list(ask_tensorflow("sync_graph", [False, True]).values())
    ours = [cluster_graphs.sync_graph(headrace, resource) for resource in (False, True)]
    expected, *results = ask_tensorflow("run_sync_graph", theirs + ours).values()
    for result in results + [cluster_graphs.run_sync_graph(headrace, file) for file in theirs]:
        assert_allclose(result, expected, rtol=1e-6)
