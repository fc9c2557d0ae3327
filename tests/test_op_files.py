"""Every row of the op table is written with TensorFlow's op types, and reads back the same."""

import pytest

import headrace.compat.v1 as tf
from headrace._src.formats import op_signatures
from headrace._src.graph.registry import OPS
from headrace._src.saving import translation
from tests import graph_files, op_table
from tests.row_graph import assert_close

ROWS = op_table.all_rows()


def node_types(graph_def):
    bodies = [graph_def.node, *(function.node_def for function in graph_def.library.function)]
    return {node.op for nodes in bodies for node in nodes}


@pytest.mark.sampled
@pytest.mark.parametrize("row", ROWS.values(), ids=list(ROWS))
def test_round_trip(row, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")
    file = graph_files.write_row(tf, row, row.dtypes[0], row.needs_static or "rank")
    written = node_types(tf.GraphDef.FromString(file.serialized))
    assert [op_type for op_type in written if op_signatures.find(op_type) is None] == []
    for n, pair in enumerate(zip(graph_files.run_file(tf, file), file.expected, strict=True)):
        assert_close(*pair, row, row.dtypes[0], f"result {n}")


def test_each_op_type_of_our_own_has_a_writer():
    translation.load_all()
    ours = {name for name, op in OPS.items() if op.infer.__module__.startswith("headrace")}
    own = {name for name in ours if op_signatures.find(name) is None}
    assert "GatherGrad" in own
    assert sorted(name for name in own if not translation.WRITERS.get(name)) == []
