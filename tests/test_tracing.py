"""Every native row's kernels can be traced into primitives, whatever back end there is."""

import contextvars

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.compiler.schedule import make_schedule
from headrace._src.ir import nodes, primitives
from headrace._src.ir.tracer import Tracer
from tests import op_table
from tests.row_graph import RowGraph

ROWS = {key: row for key, row in op_table.all_rows().items() if row.native}


def trace_each_kernel(schedule, feeds):
    primitives.recorded_checks.set([])
    slots = dict(enumerate(feeds)) | schedule.constants
    for instruction in schedule.instructions:
        if instruction.states:
            pytest.skip("Only the compiler can trace state.")
        with np.errstate(all="ignore"):
            results = instruction.run([slots[slot] for slot in instruction.inputs])
        slots.update(zip(instruction.outputs, results, strict=True))
        if instruction.compiles:
            plain = {*schedule.constants, *instruction.static_inputs}
            inputs = [
                slots[s] if s in plain else Tracer(nodes.Input((), slots[s].shape, slots[s].dtype))
                for s in instruction.inputs
            ]
            traced = [(x.shape, x.dtype) for x in instruction.run(inputs)]
            assert traced == [(x.shape, x.dtype) for x in results], instruction


@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
def test_kernels_trace(row):
    graph = RowGraph(tf, row, row.dtypes[0])
    tensors = graph.outputs + graph.gradients()
    schedule = make_schedule(list(graph.feeds), tensors, [])
    feeds = [np.asarray(array, tensor.dtype.numpy) for tensor, array in graph.feeds.items()]
    contextvars.copy_context().run(trace_each_kernel, schedule, feeds)
