"""Running exported C libraries in programs of their own, on emulated CPUs too.

    python -m tests.export.c_programs (models | ops | rows) [--pin] [SUBSTRING ...]

That is `survey` for AArch64, under qemu-user and on three threads.
"""

import dataclasses
import functools
import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import headrace.compat.v1 as tf
from headrace._src.export import targets
from headrace._src.export.c import library, target
from tests.export import survey

AARCH64 = "aarch64-linux-gnu"
QEMU_AARCH64 = "qemu-aarch64", "-L", f"/usr/{AARCH64}"
_RUNNERS = {}


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def _runner(compiler, folder):
    if compiler not in _RUNNERS:
        home = _RUNNERS[compiler] = tempfile.TemporaryDirectory()
        source = Path(__file__).with_name("c_runner.c")
        call(compiler, source, "-I", folder, "-ldl", "-pthread", "-o", Path(home.name, "runner"))
    return Path(_RUNNERS[compiler].name, "runner")


def run_apart(folder, arrays, compiler="cc", under=(), threads=3, callers=0):
    given = b"".join(np.uint64(x.nbytes).tobytes() + x.tobytes() for x in arrays)
    command = *under, _runner(compiler, folder), folder / "libmodel.so", str(threads), str(callers)
    done = subprocess.run(command, input=given, capture_output=True, timeout=300)
    if 0 < done.returncode < len(library.Status):
        raise library.LibraryError(done.returncode, done.stderr.decode())
    assert done.returncode == 0, done.stderr
    written, outputs = io.BytesIO(done.stdout), []
    while head := written.read(16):
        number, rank = np.frombuffer(head, np.int64).tolist()
        shape, dtype = np.frombuffer(written.read(8 * rank), np.int64), tf.as_dtype(number)
        raw = written.read(shape.prod() * dtype.size)
        outputs.append(np.frombuffer(raw, dtype.as_numpy_dtype).reshape(shape))
    return outputs


def aarch64_target(callers=0, **options):
    """The C target, writing for AArch64 and running that under qemu-user."""

    def load(folder, model):
        ((name, signature),) = model.items()

        def run(feeds):
            arrays = [np.asarray(feeds[key]) for key in signature.inputs]
            results = run_apart(folder, arrays, f"{AARCH64}-gcc", QEMU_AARCH64, callers=callers)
            return dict(zip(signature.outputs, results, strict=True))

        return {name: run}

    write = functools.partial(target.write, triple=AARCH64, **options)
    return dataclasses.replace(target.TARGET, write=write, load=load)


if __name__ == "__main__":
    targets.find = lambda name: aarch64_target()
    survey.main("c", *sys.argv[1:])
