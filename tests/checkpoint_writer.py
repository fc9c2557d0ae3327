"""A process that saves checkpoints and comes to grief: `-m tests.checkpoint_writer ACTION WAY DIR`.

Every element of a checkpoint is the number of the save that wrote it.
"""

import itertools
import os
import resource
import shutil
import signal
import sys
import warnings
from pathlib import Path

import numpy as np

import headrace as tf

FILE_EVENTS = ("open", "os.rename", "os.link", "os.symlink", "os.remove", "os.mkdir", "os.rmdir")
VARIABLES = {name: tf.Variable(np.zeros(3000, np.int32)) for name in "ab"}


def save_by_merging(prefix):
    """As the graph of TensorFlow's sharded Saver does."""
    parts = [f"{prefix}_temp/part-{name}" for name in VARIABLES]
    for part, (name, variable) in zip(parts, VARIABLES.items(), strict=True):
        tf.raw_ops.SaveV2(
            prefix=part, tensor_names=[name], shape_and_slices=[""], tensors=[variable]
        )
    tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=parts, destination_prefix=prefix)


def save_model(folder, number):
    """The number is also in the model's graph, and in its asset."""
    model = tf.Module()
    model.a, model.b = VARIABLES.values()
    model.number = tf.function(lambda: number, [], autograph=False)
    note = folder.with_name("note")
    note.write_text(str(number))
    model.note = tf.saved_model.Asset(note)
    tf.saved_model.save(model, folder)


def save(way, folder, number):
    for variable in VARIABLES.values():
        variable.assign(np.full(variable.shape, number, np.int32))
    if way == "manager":
        tf.train.CheckpointManager(tf.train.Checkpoint(**VARIABLES), folder, 1).save(number)
    elif way == "saved_model":
        save_model(folder, number)
    elif way == "merge":
        save_by_merging(f"{folder}/model")
        tf.compat.v1.train.update_checkpoint_state(folder, "model")
    else:
        saver = tf.compat.v1.train.Saver(VARIABLES, write_version=1 if way == "single_file" else 2)
        saver.save(None, f"{folder}/model")


def die_before_file_operation(count, folder):
    steps = itertools.count()

    def hook(event, arguments):
        is_ours = event in FILE_EVENTS and any(str(x).startswith(str(folder)) for x in arguments)
        if is_ours and next(steps) >= count:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def kill_at_each_step(way, root):
    """Keeps a copy of what each kill leaves, and then saves over it. Prints how many there are."""
    save(way, root / "first", 1)
    for step in itertools.count():
        folder = shutil.copytree(root / "first", root / str(step))
        if (child := os.fork()) == 0:
            die_before_file_operation(step, folder)
            save(way, folder, 2)
            os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (0, -signal.SIGKILL)
        shutil.copytree(folder, root / f"killed-{step}", symlinks=True)
        save(way, folder, 3)
        if code == 0:
            return print(step + 1)


def save_for_ever(way, folder):
    for number in itertools.count(1):
        save(way, folder, number)
        print(number, flush=True)


def save_without_room(way, folder):
    """First there is too little room for the data, and then, with less data, for the index."""

    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    save(way, folder, 1)
    before = contents()
    for limit in (5000, 60):
        sys.dont_write_bytecode = True  # The limit would cut it short.
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        try:
            save(way, folder, 2)
        except tf.errors.OpError as error:
            print(type(error).__name__, "unchanged" if contents() == before else "changed")
        VARIABLES.update({name: tf.Variable([0]) for name in VARIABLES})


def refuse_links(source, target):
    raise PermissionError(source)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)  # NumPy has idle threads.
    action, way, folder = sys.argv[1:]
    if way == "no_links":
        os.link = refuse_links
    if way == "saved_model":
        os.fsync = lambda descriptor: None  # Thousands take long, and a kill loses nothing without.
    globals()[action](way, Path(folder))
