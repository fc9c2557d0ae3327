"""The core needs nothing that only Linux, or only POSIX, has. Other systems are only imitated."""

import pytest

from tests.processes import output, python

PRELUDE = """
import mmap, os, signal, _signal, sys, time, warnings
import ctypes, pathlib, shutil, subprocess, tempfile, uuid
import numpy as np

def remove(names):
    for module in (mmap, os, signal, _signal, time):
        for name in names.split():
            vars(module).pop(name, None)

def refuse_linux_files(event, arguments):
    if event in ("open", "os.listdir") and str(arguments[0]).startswith(("/proc", "/sys")):
        raise FileNotFoundError(arguments[0])

sys.addaudithook(refuse_linux_files)
remove("sched_getaffinity sched_setaffinity memfd_create O_DIRECT fdatasync MADV_HUGEPAGE")
"""
NO_POSIX = """
remove('''fork register_at_fork getuid geteuid killpg pread preadv pwrite sysconf uname MAP_PRIVATE
    PROT_EXEC pthread_kill SIGALRM SIGHUP SIGKILL SIGPIPE clock_gettime CLOCK_MONOTONIC''')
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "termios"]))
warnings.filterwarnings("ignore", "headrace cannot run compiled code here")
"""
PROGRAM = """
import headrace as tf
from headrace._src.cli import main
from headrace.python.client import device_lib

with tf.io.TFRecordWriter("records") as writer:
    writer.write(b"3")
model = tf.Module()
model.w = tf.Variable(0.0)
model.train = tf.function(lambda x: model.w.assign_add(x), input_signature=[tf.TensorSpec([])])
for x in tf.data.TFRecordDataset("records").map(tf.strings.to_number).repeat(2).prefetch(1):
    model.train(x)
with tf.summary.create_file_writer("logs").as_default():
    tf.summary.scalar("w", model.w, step=0)
checkpoint = tf.train.Checkpoint(model)
checkpoint.restore(checkpoint.save("checkpoints/c"))
for _ in range(2):
    tf.saved_model.save(model, "model")
print(tf.saved_model.load("model").train(1.0).numpy(), len(device_lib.list_local_devices()))
"""


@pytest.mark.parametrize(
    "system", [pytest.param("", marks=pytest.mark.slow), NO_POSIX], ids=["posix", "other"]
)
def test_it_trains_saves_and_loads(system, tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    assert output(python("-c", PRELUDE + system + PROGRAM, cwd=tmp_path)) == "7.0 1\n"
