"""A restart goes back to the newest checkpoint that is complete."""

import os

import pytest

import headrace as tf

pytestmark = pytest.mark.usefixtures("eager")

DATA = ".data-00000-of-00001"
FAULTS = {
    "no data": lambda prefix: os.remove(prefix + DATA),
    "no index": lambda prefix: os.remove(prefix + ".index"),
    "short data": lambda prefix: os.truncate(prefix + DATA, os.path.getsize(prefix + DATA) - 1),
    "short index": lambda prefix: os.truncate(prefix + ".index", 60),
}


def saved(way, folder, count):
    """The prefixes of checkpoints 1 to `count`."""
    checkpoint = tf.train.Checkpoint(v=tf.Variable(0))
    manager = tf.train.CheckpointManager(checkpoint, folder, None)
    saver = tf.compat.v1.train.Saver([checkpoint.v])
    save = {
        "Checkpoint": lambda: checkpoint.save(f"{folder}/ckpt"),
        "CheckpointManager": manager.save,
        "Saver": lambda: saver.save(None, f"{folder}/ckpt", checkpoint.v),
    }[way]
    prefixes = []
    for _ in range(count):
        checkpoint.v.assign_add(1)
        prefixes.append(save())
    return prefixes


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("way", ["Checkpoint", "CheckpointManager", "Saver"])
def test_incomplete_checkpoints_are_skipped_with_a_warning(way, fault, tmp_path, caplog):
    folder = tmp_path / "run-20 [a]"
    *_, sound, earlier, latest = saved(way, folder, 12)
    FAULTS[fault](latest)
    FAULTS["no data"](earlier)
    assert tf.train.latest_checkpoint(folder) == sound
    assert [record.args[0] for record in caplog.records] == [latest, earlier]


def test_a_manager_goes_on_from_the_newest_complete_checkpoint(tmp_path):
    first, second = saved("CheckpointManager", tmp_path, 2)
    FAULTS["no data"](second)
    checkpoint = tf.train.Checkpoint(v=tf.Variable(0))
    manager = tf.train.CheckpointManager(checkpoint, tmp_path, 2)
    assert (manager.restore_or_initialize(), int(checkpoint.v)) == (first, 1)
    assert manager.save() == tf.train.latest_checkpoint(tmp_path) == second
    assert manager.checkpoints == [first, second]


def test_with_none_complete_a_restart_fails_rather_than_starts_afresh(tmp_path):
    first, _ = saved("CheckpointManager", tmp_path, 2)
    listing = tmp_path / "checkpoint"
    listing.write_text(listing.read_text().replace("ckpt-2", "ckpt-1", 1))  # A user went back.
    FAULTS["short data"](first)
    assert tf.train.latest_checkpoint(tmp_path) == first
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(v=tf.Variable(0)), tmp_path, 2)
    with pytest.raises(tf.errors.DataLossError, match=r"ckpt-1\.data"):
        manager.restore_or_initialize()


@pytest.mark.parametrize("content", [b"", b"\0" * 90, b'model_checkpoint_path: "ckpt-1'])
def test_a_list_that_a_crash_damaged_does_not_block_a_restart(tmp_path, content, caplog):
    *_, sound, latest = saved("CheckpointManager", tmp_path, 11)
    FAULTS["short data"](latest)
    (tmp_path / "checkpoint").write_bytes(content)
    checkpoint = tf.train.Checkpoint(v=tf.Variable(0))
    manager = tf.train.CheckpointManager(checkpoint, tmp_path, 2)
    assert (manager.restore_or_initialize(), int(checkpoint.v)) == (sound, 10)
    assert "checkpoint is damaged" in caplog.text
    checkpoint.write(tmp_path / "best-3")
    with pytest.raises(tf.errors.DataLossError):
        tf.train.latest_checkpoint(tmp_path)
