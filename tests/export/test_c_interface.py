"""An exported C library as programs meet it: its files, its statuses and its threads."""

import ctypes
import os
import platform
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.cli import export as command
from headrace._src.export.c.library import Library, LibraryError, buffers
from headrace._src.export.c.statuses import Status
from headrace._src.export.model import ExportError
from headrace.export import export
from tests.export.c_programs import AARCH64, QEMU_AARCH64, call, run_apart
from tests.outside import needs
from tests.processes import ROOT

pytestmark = needs("cc")

EXAMPLES = ROOT / "examples" / "exported"
STRICT = "-Wall", "-Werror", "-pedantic"
ODD_NAME = '*/ ") \\\n#error ??/ $x é'
KERNEL = np.random.default_rng(0).normal(size=(64, 256)).astype(np.float32)


def write(folder, build, inputs, **options):
    with tf.Graph().as_default(), tf.Session() as session:
        holders = {name: tf.placeholder(*spec) for name, spec in inputs.items()}
        outputs = build(*holders.values())
        return export(session, folder, to="c", inputs=holders, outputs=outputs, **options)


def doubling(folder, **options):
    inputs = {"x": ("float32", [None, 2])}
    return write(folder, lambda x: {"twice": 2 * x}, inputs, **{"batch_sizes": [1], **options})


@pytest.fixture(scope="module")
def doubler(tmp_path_factory):
    return doubling(tmp_path_factory.mktemp("c") / "doubler").path


@pytest.fixture(scope="module")
def lookup(tmp_path_factory):
    def build(ids, scale):
        return {"rows": tf.gather(KERNEL[:5, :3], ids, name="rows") * scale}

    inputs = {ODD_NAME: ("int32", [None]), "scale": ("float32", [])}
    folder = tmp_path_factory.mktemp("c") / "lookup"
    return write(folder, build, inputs, prefix="lookup", batch_sizes=[1]).path


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    folder, inputs = tmp_path_factory.mktemp("c") / "layer", {"x": ("float32", [None, 64])}
    return write(folder, lambda x: {"y": tf.tanh(x @ KERNEL)}, inputs, batch_sizes=[64]).path


def test_it_describes_its_inputs_and_outputs(lookup):
    library = Library(lookup / "liblookup.so")
    assert library.inputs == [(ODD_NAME, np.int32, (None,)), ("scale", np.float32, ())]
    assert library.outputs == [("rows", np.float32, (None, 3))]
    assert not library.function("input")(-1)


@needs("nm", "readelf")
def test_it_exports_only_its_interface_and_needs_only_the_c_library(lookup):
    wanted = "describe input output run set_threads shutdown".split()
    for listing in (["-D", lookup / "liblookup.so"], ["-g", lookup / "liblookup.a"]):
        lines = [x.split() for x in call("nm", "--defined-only", *listing).splitlines()]
        assert [x[2] for x in lines if len(x) == 3] == [f"lookup_{name}" for name in wanted]
    lines = call("readelf", "-d", lookup / "liblookup.so").splitlines()
    needed = {x.split("[")[1].split(".")[0] for x in lines if "NEEDED" in x}
    assert needed <= {"libc", "libm", "libpthread"}


def test_bad_arguments_get_a_status_and_a_message(lookup):
    library, message = Library(lookup / "liblookup.so"), ctypes.c_char_p()
    ids, scale, rows = np.int32([4, 0]), np.ones((), np.float32), np.zeros((2, 3), np.float32)

    def run(inputs, outputs):
        return library.function("run")(inputs, outputs, ctypes.byref(message)), message.value

    good, hollow, huge = (buffers([ids, scale]) for _ in range(3))
    hollow[0].data, huge[0].bytes = None, 2**63
    assert run(good, buffers([rows])) == (Status.OK, b"Success.")
    for given in ((None, buffers([rows])), (good, None), (hollow, buffers([rows]))):
        assert run(*given) == (Status.NULL_POINTER, b"A pointer is null.")
    assert run(good, buffers([rows[:1]])) == (
        Status.BAD_SIZE,
        b"The output 'rows' must have 12 bytes for each example of the batch.",
    )
    for wrong in (huge, buffers([ids, ids]), buffers([ids.view(np.uint8)[:7], scale])):
        assert run(wrong, buffers([rows]))[0] == Status.BAD_SIZE
    with pytest.raises(
        LibraryError, match=r"'rows': a value of indices is not in \[0, 5\)"
    ) as info:
        library.run([[1, 5], 1])
    assert info.value.status == Status.OUT_OF_RANGE
    assert library.run([[], 1])[0].shape == (0, 3)
    np.testing.assert_array_equal(library.run([ids, 2])[0], 2 * KERNEL[ids, :3])


def test_a_slice_or_a_divisor_that_will_not_do_gets_a_status(tmp_path):
    def build(x, start):
        return {"y": x[start : start + 2] // start}

    inputs = {"x": ("int32", [5]), "start": ("int32", [])}
    library = Library(write(tmp_path / "out", build, inputs, compare=False).path / "libmodel.so")
    assert library.run([range(5), 2])[0].tolist() == [1, 1]
    for start, status in ((4, Status.OUT_OF_RANGE), (0, Status.INVALID_VALUE)):
        with pytest.raises(LibraryError) as info:
            library.run([range(5), start])
        assert info.value.status == status


def test_memory_that_cannot_be_had_gets_a_status(tmp_path):
    def build(x):
        square = tf.exp(x[:, None] * x)
        return {"y": tf.reduce_sum(square @ square)}

    folder = write(tmp_path / "huge", build, {"x": ("float32", [2**15])}, compare=False).path
    with pytest.raises(LibraryError, match="not enough memory"):
        limited = "sh", "-c", 'ulimit -v 1000000 && exec "$@"', "sh"
        run_apart(folder, [np.zeros(2**15, np.float32)], under=limited)


def test_callers_share_it_and_get_the_same_bits_on_any_threads(layer):
    x = np.random.default_rng(0).normal(size=(150, 64)).astype(np.float32)
    (alone,), (shared,) = run_apart(layer, [x], threads=1), run_apart(layer, [x], callers=3)
    np.testing.assert_allclose(alone, np.tanh(x @ KERNEL), atol=1e-4)
    np.testing.assert_array_equal(shared, alone)


def test_its_threads_end_at_shutdown_and_when_it_is_unloaded(layer):
    def comes_to(workers):
        """A thread that has been joined may be listed a moment longer."""
        for _ in range(10_000):
            if len(set(os.listdir("/proc/self/task")) - before) == workers:
                return True
            time.sleep(0.001)
        return False

    library, x = Library(layer / "libmodel.so"), np.ones((64, 64))
    before = set(os.listdir("/proc/self/task"))
    assert library.function("set_threads")(-1) == Status.BAD_SIZE
    for asked, workers in ((3, 2), (1, 0), (500, 15)):
        assert library.function("set_threads")(asked) == Status.OK
        library.run([x])
        assert comes_to(workers)
    assert library.function("shutdown")() == Status.OK and comes_to(0)
    library.run([x])
    del library
    assert comes_to(0)


def test_it_is_not_shut_down_under_a_run(tmp_path):
    def build(flag):
        # Each iteration reads the caller's memory anew, so the test can end the loop.
        (count,) = tf.while_loop(
            lambda n: flag[n % 2] > 0, lambda n: [n + 1], [0], return_same_structure=True
        )
        return {"count": count}

    folder = write(tmp_path / "waits", build, {"flag": ("int32", [2])}, compare=False).path
    library, flag = Library(folder / "libmodel.so"), np.int32([1, 1])
    (runner := threading.Thread(target=library.run, args=([flag],))).start()
    try:
        while (status := library.function("shutdown")()) == Status.OK and runner.is_alive():
            os.sched_yield()
        assert status == library.function("set_threads")(2) == Status.BUSY
    finally:
        flag[:] = 0
        runner.join()


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_starts_threads_of_its_own(layer):
    library, x = Library(layer / "libmodel.so"), np.ones((64, 64))
    library.function("set_threads")(3)
    (wanted,) = library.run([x])
    if (child := os.fork()) == 0:
        try:
            is_right = (library.run([x])[0] == wanted).all()
            threads = len(os.listdir("/proc/self/task"))
            os._exit((is_right, threads, library.function("shutdown")()) != (True, 3, Status.OK))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_an_8_bit_model_has_one_byte_for_each_weight(tmp_path):
    kernel, x = np.tile(KERNEL, (8, 2)), np.random.default_rng(0).random((40, 512), np.float32)
    options = {"quantize": "int8", "calibration": {"x": x}, "batch_sizes": [32]}
    inputs = {"x": ("float32", [None, 512])}
    path = write(tmp_path / "out", lambda x: {"y": x @ kernel}, inputs, **options).path
    assert (path / "libmodel.so").stat().st_size < kernel.nbytes / 3
    np.testing.assert_allclose(Library(path / "libmodel.so").run([x])[0], x @ kernel, atol=2)


TWO_MODELS = """
#include <stdio.h>
#include "model.h"
#include "lookup.h"

int main(void) {
  int32_t id = 2;
  float scale = 1, row[3], twice[2];
  headrace_input ids[] = {{&id, sizeof id}, {&scale, sizeof scale}}, x = {row, sizeof twice};
  headrace_output found = {row, sizeof row}, y = {twice, sizeof twice};
  if (lookup_run(ids, &found, NULL) || model_run(&x, &y, NULL)) return 1;
  printf("%f %s", twice[1], model_describe(HEADRACE_BUSY));
  return lookup_shutdown() + model_shutdown();
}
"""


def test_two_models_link_into_one_c_program(doubler, lookup, tmp_path):
    (tmp_path / "main.c").write_text(TWO_MODELS)
    archives = "-I", doubler, "-I", lookup, doubler / "libmodel.a", lookup / "liblookup.a"
    call("cc", "-std=c99", *STRICT, "main.c", *archives, "-lm", "-pthread", cwd=tmp_path)
    assert (
        call(tmp_path / "a.out") == f"{2 * KERNEL[2, 1]:f} The model is running on another thread."
    )


@needs("g++")
def test_the_cpp_example(doubler, tmp_path):
    shared = "-I", doubler, "-L", doubler, f"-Wl,-rpath,{doubler}", "-lmodel"
    call("g++", "-std=c++17", *STRICT, EXAMPLES / "predict.cpp", *shared, cwd=tmp_path)
    assert call(tmp_path / "a.out", 1, 2, 3, 4.25) == "twice 2 4 6 8.5\n"
    with pytest.raises(AssertionError, match="'x' must have 8 bytes for each example"):
        call(tmp_path / "a.out", 1, 2, 3)


@needs("java", "javac")
def test_the_java_example(doubler, tmp_path):
    jni = Path(shutil.which("javac")).resolve().parents[1] / "include"
    glue = EXAMPLES / "model_jni.c", "-I", jni, "-I", jni / "linux", "-o", "libmodel_jni.so"
    model = "-I", doubler, doubler / "libmodel.a", "-lm", "-pthread"
    call("cc", "-shared", "-fPIC", *STRICT, *glue, *model, cwd=tmp_path)
    call("javac", "-J-XX:TieredStopAtLevel=1", "-d", tmp_path, EXAMPLES / "Model.java")
    java = "java", "-Xcheck:jni", f"-Djava.library.path={tmp_path}", "-cp", tmp_path, "Model"
    assert call(*java, 1, 2, 3, 4.25) == "twice 2.0 4.0 6.0 8.5\n"
    with pytest.raises(AssertionError, match="'x' must have 8 bytes for each example"):
        call(*java, 1, 2, 3)


@pytest.mark.parametrize(
    ("options", "compiler", "lesser", "enough"),
    [
        pytest.param(
            {"cpu": "x86-64-v3"},
            "cc",
            ("qemu-x86_64", "-cpu", "qemu64"),
            ("qemu-x86_64", "-cpu", "max"),
            marks=[
                needs("qemu-x86_64"),
                pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86"),
            ],
        ),
        pytest.param(
            {"triple": AARCH64, "cpu": "armv8-a+dotprod"},
            f"{AARCH64}-gcc",
            (*QEMU_AARCH64, "-cpu", "cortex-a53"),
            (*QEMU_AARCH64, "-cpu", "max"),
            marks=needs("qemu-aarch64", f"{AARCH64}-gcc"),
        ),
    ],
    ids=["x86", "aarch64"],
)
def test_a_lesser_cpu_gets_a_status(options, compiler, lesser, enough, tmp_path):
    folder, x = doubling(tmp_path / "out", **options).path, np.float32([[1, 2]])
    with pytest.raises(LibraryError, match="This CPU is less than"):
        run_apart(folder, [x], compiler, lesser)
    assert run_apart(folder, [x], compiler, enough)[0].tolist() == [[2, 4]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prefix": "a-b"}, "The prefix is 'a-b'"),
        ({"prefix": "class"}, "The prefix cannot be 'class'"),
        ({"triple": "arm64-apple-darwin"}, "cannot be made for 'arm64-apple-darwin'"),
        ({"cpu": "6502"}, "The CPU is '6502', but must be one of"),
        ({"batch_sizes": [0]}, "A batch size must be a whole number"),
        ({"max_threads": 0}, "The most threads must be a whole number"),
        ({"linker": "no-such-linker"}, "needs a linker, but there is no no-such-linker"),
        ({"linker": "false"}, "The linker .*false failed"),
    ],
)
def test_a_bad_option_is_refused_and_nothing_is_written(options, message, tmp_path):
    with pytest.raises(ExportError, match=message):
        doubling(tmp_path / "out", **options)
    assert list(tmp_path.iterdir()) == []


def test_the_command_writes_a_folder_and_checks_it(tmp_path, capsys):
    tf.square(tf.placeholder("float32", [None, 2], "x"), "y")
    (graph := tmp_path / "graph.pb").write_bytes(
        tf.get_default_graph().as_graph_def().SerializeToString()
    )
    options = "--to c --outputs y --prefix net --batch-sizes 1,2 --max-threads 2".split()
    assert command.export([str(graph), "-o", str(tmp_path / "out"), *options]) == 0
    assert "Largest error on random inputs: 0," in capsys.readouterr().out
    assert sorted(os.listdir(tmp_path / "out")) == ["libnet.a", "libnet.so", "net.h", "net.hpp"]
