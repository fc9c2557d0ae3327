"""Every row of the op table on a GPU, against the interpreter. `make test` runs a few."""

import zlib

import pytest

import headrace.compat.v1 as tf
from tests import test_ops
from tests.gpu.ptxas import assemble_all
from tests.gpu.stages import gpu_stages, modules_of
from tests.native import compiled_variants
from tests.row_graph import RowGraph

CASES = [
    pytest.param(
        row, dtype, id=name, marks=[pytest.mark.slow] * bool(zlib.crc32(name.encode()) % 40)
    )
    for key, row in test_ops.ROWS.items()
    for dtype in row.dtypes
    if row.native and (name := f"{key}-{dtype}") and "complex" not in dtype and dtype != "string"
]


@pytest.mark.parametrize(("row", "dtype"), CASES)
def test_it_runs_and_assembles(row, dtype, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")
    compiled, modules = [], []

    class Watched(tf.Session):
        def close(self):
            compiled.append(compiled_variants(self) == gpu_stages(self))
            modules.extend(modules_of(self))
            super().close()

    monkeypatch.setattr(RowGraph, "session", lambda self: Watched(graph=self.graph))
    test_ops.check_compiled(row, dtype, monkeypatch)
    assert all(compiled)
    assemble_all(modules)
