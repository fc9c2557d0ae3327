"""A slice of the graph fuzzer, and proof that it can fail."""

import signal
import sys

import pytest

from headrace._src.backends.llvm import arithmetic
from tests.graph_fuzz.comparing import Comparison
from tests.graph_fuzz.graphs import FIRST_LONE_ROW, lone_rows
from tests.processes import ROOT, output, python

SEED_WITH_TANH = 291
SEED_WITH_GRADIENT = 85
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses mprotect and fork")

STRAYING = """
import os, resource
import numpy as np
import headrace.compat.v1 as tf
from headrace._src.backends.cpu import codegen
from tests.graph_fuzz.comparing import MODES

def emit_with_temporaries_moved(step, target, emit=codegen.emit_kernels):
    modules, launches = emit(step, target)
    arena = max(at.argument for launch in launches for at in launch.arguments)
    for launch in launches:
        launch.arguments = [
            at._replace(offset=at.offset + by * (at.argument == arena)) for at in launch.arguments
        ]
    return modules, launches

os.environ["HEADRACE_JIT"] = "always"
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
codegen.emit_kernels = emit_with_temporaries_moved
tf.disable_eager_execution()
x = tf.placeholder("float32", [5, 3])
y = x - tf.reduce_sum(x, 0)
for mode, by in ("ends", 0), ("starts", 0), ("ends", 4), ("starts", -4):
    if os.fork() == 0:
        with MODES[f"guarded-{mode}"]():
            tf.Session().run(y, {x: np.ones([5, 3])})
        os._exit(0)
    print(os.WTERMSIG(os.wait()[1]))
"""


@on_linux
@pytest.mark.parametrize(("first", "mode"), [(100, "guarded-ends"), (200, "guarded-starts")])
def test_compiled_code_matches_the_interpreter_and_stays_in_its_buffers(first, mode):
    done = python("-m", "tests.graph_fuzz", first, 12, "--modes", mode, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"12 graphs {mode}" in done.stdout


@on_linux
def test_guard_pages_catch_a_temporary_that_strays_by_one_element():
    signals = output(python("-c", STRAYING, cwd=ROOT)).split()
    assert list(map(int, signals)) == [0, 0, signal.SIGSEGV, signal.SIGSEGV]


@pytest.mark.parametrize("mode", ["eager", "calls"])
def test_a_tape_matches_the_graph(mode, eager):
    comparison = Comparison(SEED_WITH_GRADIENT)
    assert not list(comparison.against_tape(mode))
    assert comparison.tally["steps that agree"] == len(comparison.graph.steps)


def test_an_error_of_ten_parts_in_a_million_is_not_taken_for_rounding(monkeypatch):
    tanh, comparison = arithmetic._ON_FLOATS["tanh"], Comparison(SEED_WITH_TANH)
    assert not list(comparison.against_compiled("compiled"))
    monkeypatch.setitem(
        arithmetic._ON_FLOATS, "tanh", lambda fn, x: fn.binary("fmul", tanh(fn, x), 1.00001)
    )
    assert "differs" in next(comparison.against_compiled("compiled"))


@on_linux
def test_lone_rows_with_extreme_inputs_stay_in_their_buffers():
    first = FIRST_LONE_ROW + 3 * len(lone_rows())
    names = [row.name for row in lone_rows()]
    seeds = first + names.index("crop_and_resize"), 6
    done = python("-m", "tests.graph_fuzz", *seeds, "--modes", "guarded-ends", cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
    assert Comparison(seeds[0]).graph.steps[0].label.startswith("varied_row extreme crop")
