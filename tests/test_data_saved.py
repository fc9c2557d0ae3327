"""Datasets that are saved, resampled and grouped."""

import numpy as np
import pytest

import headrace as tf

pytestmark = pytest.mark.usefixtures("eager")


def test_a_saved_dataset_loads_with_its_type_and_length(tmp_path):
    tf.data.Dataset.range(9).save(tmp_path)
    dataset = tf.data.Dataset.range(3).map(lambda n: {"n": tf.range(n), "s": tf.as_string(n)})
    dataset.save(tmp_path, "GZIP")
    loaded = tf.data.Dataset.load(tmp_path)
    assert (loaded.element_spec, len(loaded)) == (dataset.element_spec, 3)
    found = [(x["n"].tolist(), x["s"]) for x in loaded.as_numpy_iterator()]
    assert found == [([], b"0"), ([0], b"1"), ([0, 1], b"2")]
    assert len(list(tmp_path.iterdir())) == 2


def test_a_failed_save_keeps_the_old_dataset(tmp_path):
    tf.data.experimental.save(tf.data.Dataset.range(0), tmp_path)
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.data.Dataset.range(3).map(lambda n: 1 // (2 - n)).save(tmp_path)
    assert list(tf.data.experimental.load(tmp_path)) == []
    with pytest.raises(tf.errors.NotFoundError, match="holds no dataset"):
        tf.data.Dataset.load(tmp_path / "absent")


@pytest.mark.parametrize("initial", [None, [0.75, 0.25]])
def test_resampling_evens_the_classes(initial):
    dataset = tf.data.Dataset.range(1200).map(lambda n: (n, n % 4 // 3))
    kept = dataset.rejection_resample(lambda n, label: label, [0.5, 0.5], initial, seed=1)
    classes, (_, labels) = next(kept.batch(1200).as_numpy_iterator())
    assert np.array_equal(classes, labels)
    assert np.bincount(classes) == pytest.approx([300, 300], rel=0.15)


def test_a_reducer_and_a_writer(tmp_path):
    experimental, path = tf.data.experimental, str(tmp_path / "records")
    reducer = experimental.Reducer(lambda key: key * 100, tf.add, tf.as_string)
    sums = tf.data.Dataset.range(5).apply(experimental.group_by_reducer(lambda n: n % 2, reducer))
    experimental.TFRecordWriter(path).write(sums)
    assert list(tf.data.TFRecordDataset(path).as_numpy_iterator()) == [b"6", b"104"]
