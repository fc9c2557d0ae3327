"""Nothing is lost to a kill, a full disk or a damaged file, and little memory is needed."""

import itertools
import json
import os
import random
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest

import headrace as tf
from tests.processes import ROOT, output, python

v1 = tf.compat.v1


def writer(action, way, folder):
    return "-m", "tests.checkpoint_writer", action, way, str(folder)


def generation(folder):
    """Which save the folder's latest checkpoint is from. Every one that is listed must be whole."""
    found = []
    for path in tf.train.get_checkpoint_state(folder).all_model_checkpoint_paths:
        reader = tf.train.load_checkpoint(path)
        names = [name for name, shape in reader.get_variable_to_shape_map().items() if shape]
        (value,) = np.unique(np.concatenate([reader.get_tensor(name) for name in names]))
        assert len(names) == 2
        found.append(value)
    return found[-1]


@pytest.mark.parametrize("way", ["saver", "manager", "merge", "no_links", "single_file"])
def test_a_kill_at_any_step_leaves_the_old_checkpoint_or_the_new(way, tmp_path):
    count = int(output(python(*writer("kill_at_each_step", way, tmp_path), cwd=ROOT)))
    found = [generation(tmp_path / f"killed-{step}") for step in range(count)]
    assert [value for value, _ in itertools.groupby(found)] == [1, 2]
    for step in range(count):
        assert generation(tmp_path / str(step)) == 3
        names = [name for name in os.listdir(tmp_path / str(step)) if ".tmp" not in name]
        assert way == "manager" or sorted(names) == sorted(os.listdir(tmp_path / "first"))


def test_kills_at_random_moments(tmp_path):
    generator = random.Random(0)
    for _ in range(2):
        command = [sys.executable, *writer("save_for_ever", "saver", tmp_path)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as child:
            first = child.stdout.readline()
            time.sleep(generator.uniform(0, 0.1))
            child.kill()
            finished = int((first + child.stdout.read()).split()[-1])
        assert generation(tmp_path) in (finished, finished + 1)


@pytest.mark.parametrize("way", ["saver", "manager", "merge", "single_file"])
def test_a_write_that_fails_loses_nothing_and_leaves_no_rubbish(way, tmp_path):
    said = output(python(*writer("save_without_room", way, tmp_path), cwd=ROOT))
    assert said.split() == ["ResourceExhaustedError", "unchanged"] * 2
    assert generation(tmp_path) == 1


def test_data_is_synced_before_it_is_named_and_named_before_the_index_is(
    eager, tmp_path, monkeypatch
):
    def record(kind, function, inode_of):
        def recorded(first, *rest):
            events.append((kind, inode_of(first).st_ino))
            return function(first, *rest)

        return recorded

    events = []
    monkeypatch.setattr(os, "fsync", record("sync", os.fsync, os.fstat))
    monkeypatch.setattr(os, "replace", record("name", os.replace, os.stat))
    tf.train.Checkpoint(v=tf.Variable(1)).save(tmp_path / "c")
    data, index, state = (path.stat().st_ino for path in sorted(tmp_path.iterdir()))
    folder = "sync", tmp_path.stat().st_ino
    expected = [("sync", data), ("sync", index), ("name", data), folder, ("name", index), folder]
    expected += [("sync", state), ("name", state), folder]
    assert [event for event, _ in itertools.groupby(events)] == expected


def test_a_save_clears_away_what_a_killed_one_left_long_ago(eager, tmp_path):
    old, recent = (tmp_path / f"c.data-00000-of-00001.tmp{end}" for end in "ab")
    for path in (old, recent, unrelated := tmp_path / "c.data.tmpa"):
        path.touch()
    for path in (old, unrelated):
        os.utime(path, (0, 0))
    tf.train.Checkpoint().write(tmp_path / "c")
    assert [path.exists() for path in (old, recent, unrelated)] == [False, True, True]


def test_saving_over_links_leaves_their_checkpoint_alone(eager, tmp_path):
    checkpoint = tf.train.Checkpoint(v=tf.Variable(1))
    checkpoint.write(tmp_path / "first")
    for path in list(tmp_path.iterdir()):
        path.with_stem("best").symlink_to(path)
    checkpoint.v.assign(2)
    checkpoint.write(tmp_path / "best")
    for name, value in (("first", 1), ("best", 2)):
        checkpoint.read(tmp_path / name)
        assert int(checkpoint.v) == value


def test_saving_as_python_exits(tmp_path):
    code = f"""
import atexit, headrace as tf
atexit.register(tf.train.Checkpoint(v=tf.Variable([1, 2])).save, {str(tmp_path / "c")!r})
"""
    assert output(python("-c", code)) == ""
    assert tf.train.load_variable(tmp_path, "v/.ATTRIBUTES/VARIABLE_VALUE").tolist() == [1, 2]


SIZE = 2**21
COUNT = 10
"""So many float32 variables are far more than a restore keeps in memory."""


@pytest.fixture(params=["Checkpoint", "Saver", "imported Saver"])
def model(request, tmp_path, jit):
    """Functions that save, restore, set every element, and give each variable's greatest."""
    prefix = str(tmp_path / "model")
    if request.param == "Checkpoint":
        request.getfixturevalue("eager")
        variables = [tf.Variable(np.zeros(SIZE, np.float32)) for _ in range(COUNT)]
        checkpoint = tf.train.Checkpoint(variables=variables)
        return (
            lambda: checkpoint.write(prefix),
            lambda: checkpoint.read(prefix),
            lambda value: [v.assign(np.full(SIZE, value, np.float32)) for v in variables],
            lambda: [v.numpy().max() for v in variables],
        )
    for number in range(COUNT):
        v1.Variable(tf.zeros([SIZE]), use_resource=number % 2 == 0)
    saver = v1.train.Saver()
    if request.param == "imported Saver":
        meta = saver.export_meta_graph()
        v1.reset_default_graph()
        saver = v1.train.import_meta_graph(meta)
    session, variables = v1.Session(), v1.global_variables()
    return (
        lambda: saver.save(session, prefix, write_meta_graph=False),
        lambda: saver.restore(session, prefix),
        lambda value: [
            session.run(v.initializer, {v.initial_value: np.full(SIZE, value)}) for v in variables
        ],
        lambda: [value.max() for value in session.run(variables)],
    )


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_large_variables_take_little_memory_and_are_restored_all_or_none(model, tmp_path):
    save, restore, fill, greatest = model
    fill(1)
    assert peak_bytes(save) < SIZE * COUNT * 4 * 0.1
    fill(2)
    assert peak_bytes(restore) < SIZE * COUNT * 4 * 0.25
    assert greatest() == [1] * COUNT
    fill(3)
    with open(tmp_path / "model.data-00000-of-00001", "r+b") as file:
        file.seek(SIZE * COUNT * 4 - 5)
        file.write(b"!")
    with pytest.raises(tf.errors.DataLossError, match=r"00001 is damaged at offset \d+"):
        restore()
    assert greatest() == [3] * COUNT


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_the_benchmark_runs():
    arguments = "benchmarks/checkpoints.py", "--megabytes", 1, "--only", "headrace", "Saver"
    assert json.loads(output(python(*arguments, cwd=ROOT)))["Saver restore (s)"] > 0
