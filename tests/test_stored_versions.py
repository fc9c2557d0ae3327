"""What was stored in our own formats still opens. Never rewrite the files of an old version.

A cursor's state is stored under the names of its class and attributes, so renaming one changes the
format. `python -m tests.test_stored_versions FOLDER` writes the files of a new version.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import headrace as tf
import headrace.compat.v1 as v1
from tests import test_cuts
from tests.processes import ROOT

FOLDERS = sorted((ROOT / "tests" / "files").glob("version_*"))
TAKEN = 3
Dataset = tf.data.Dataset


def pipelines():
    numbers = Dataset.range(40)
    rows = Dataset.from_tensor_slices({"x": np.arange(40.0), "s": [str(n) for n in range(40)]})
    return [
        rows.shuffle(9, seed=1).map(lambda x: x["x"] + tf.random.uniform([], 0, 1, tf.float64, 2)),
        numbers.cache().repeat(2).skip(2).take(30).shard(2, 1).filter(lambda x: x % 3 > 0).batch(2),
        numbers.interleave(lambda x: Dataset.from_tensors(x).repeat(2), 3).prefetch(2),
        Dataset.zip(numbers, numbers.concatenate(numbers))
        .map(tf.add)
        .scan(0, lambda n, x: (n + 1, x)),
        numbers.window(3, 2).flat_map(lambda x: x.batch(3)).padded_batch(2).unbatch(),
    ]


def job(index, required, workers):
    """A synchronous one with each kind of private state. Its sums are exact on any machine."""
    number = v1.data.make_one_shot_iterator(Dataset.range(99).shuffle(99, seed=1)).get_next()
    noise = tf.random.uniform([], 0, 1000, tf.int64, seed=2)
    seen = v1.Variable(np.int64(0), False, [v1.GraphKeys.LOCAL_VARIABLES], name="seen")
    slope = tf.cast(number + noise + seen.assign_add(7), tf.float32)
    step, weight = v1.train.get_or_create_global_step(), v1.Variable(0.0, name="weight")
    descent = v1.train.GradientDescentOptimizer(1)
    optimizer = v1.train.SyncReplicasOptimizer(descent, required, workers)
    return step, optimizer.minimize(weight * slope, step), optimizer


def copy_cut(source, folder):
    for ending in ("index", "data-00000-of-00001", "workers"):
        shutil.copy(Path(source, f"model.ckpt-{TAKEN}.{ending}"), folder)


def write(folder):
    with tempfile.TemporaryDirectory() as scratch:
        test_cuts.trained(scratch, steps=TAKEN, model=job)
        copy_cut(scratch, folder)
    tf.random.set_seed(5)
    iterators = list(map(iter, pipelines()))
    for iterator in iterators * TAKEN:
        next(iterator)
    tf.train.Checkpoint(iterators=iterators).write(f"{folder}/iterators")
    list(Dataset.range(5).map(lambda x: (x, tf.as_string(x))).cache(f"{folder}/cache"))


def test_iterators_go_on_from_where_they_were(eager):
    assert FOLDERS
    for folder in FOLDERS:
        tf.random.set_seed(5)
        expected = [[x.numpy().tolist() for x in dataset][TAKEN:] for dataset in pipelines()]
        iterators = list(map(iter, pipelines()))
        tf.train.Checkpoint(iterators=iterators).read(f"{folder}/iterators").assert_consumed()
        assert [[x.numpy().tolist() for x in iterator] for iterator in iterators] == expected


def test_nested_concatenations_go_on_from_each_place(eager):
    a, b, c, d, e = (Dataset.range(n, n + 3) for n in range(0, 15, 3))
    whole = a.concatenate(b).concatenate(c.concatenate(d)).concatenate(e)
    iterators = [iter(whole) for _ in range(16)]
    tf.train.Checkpoint(iterators=iterators).read(f"{FOLDERS[0]}/concatenated").assert_consumed()
    assert [list(map(int, x)) for x in iterators] == [list(range(n, 15)) for n in range(16)]


def test_a_cache_is_read_in_place_of_its_source(eager, tmp_path):
    for folder in FOLDERS:
        copy = shutil.copytree(folder, tmp_path / folder.name)
        cached = Dataset.range(0).map(lambda x: (x, tf.as_string(x))).cache(f"{copy}/cache")
        assert list(cached.as_numpy_iterator()) == [(n, b"%d" % n) for n in range(5)]


def test_synchronous_workers_go_on_from_where_they_were(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")
    expected, _ = test_cuts.trained(tmp_path / "alone", steps=TAKEN + 2, model=job)
    for folder in FOLDERS:
        (copy := tmp_path / folder.name).mkdir()
        copy_cut(folder, copy)
        v1.train.update_checkpoint_state(copy, str(copy / f"model.ckpt-{TAKEN}"))
        assert test_cuts.trained(copy, steps=TAKEN + 2, model=job) == (expected, [2, 2])


if __name__ == "__main__":
    write(sys.argv[1])
