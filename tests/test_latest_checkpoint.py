"""A restart goes back to the newest checkpoint that is sound."""

import os
import threading
from pathlib import Path

import pytest

import headrace as tf
import headrace.compat.v1 as v1
from headrace._src.formats import files
from headrace._src.formats.checkpoints.stored import Reader
from headrace._src.saving.checkpoints import soundness

pytestmark = pytest.mark.usefixtures("eager")

DATA = ".data-00000-of-00001"


def spoil(prefix):
    """Changes each byte of the data, and leaves its length."""
    path = Path(prefix + DATA)
    path.write_bytes(spoiled := bytes(x ^ 1 for x in path.read_bytes()))
    return spoiled


FAULTS = {
    "wrong data": spoil,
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
    assert tf.train.get_checkpoint_state(folder).model_checkpoint_path == sound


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


@pytest.mark.parametrize("number", [2, 3])
def test_a_damaged_checkpoint_is_neither_overwritten_nor_deleted(tmp_path, number):
    first, second = saved("CheckpointManager", tmp_path, 2)
    spoiled = spoil(second)
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(v=tf.Variable(0)), tmp_path, 1)
    assert manager.restore_or_initialize() == first
    assert manager.save(number) == tf.train.latest_checkpoint(tmp_path)
    manager.save(4)
    assert [x.name for x in tmp_path.glob("*.index")] == ["ckpt-4.index"]
    assert [x.read_bytes() for x in tmp_path.glob(f"damaged-*/ckpt-2{DATA}")] == [spoiled]
    assert tf.train.list_variables(tmp_path / "damaged-1" / "ckpt-2")


def monitored(folder):
    count = v1.train.get_or_create_global_step().assign_add(1)
    with v1.train.MonitoredTrainingSession(checkpoint_dir=folder) as session:
        session.run(count)


def supervised(folder):
    step = v1.train.get_or_create_global_step()
    count, supervisor = step.assign_add(1), v1.train.Supervisor(logdir=folder)
    with supervisor.managed_session(start_standard_services=False) as session:
        supervisor.saver.save(session, supervisor.save_path, session.run(count))


def estimated(folder):
    def model(features, mode):
        count = v1.train.get_global_step().assign_add(1)
        return v1.estimator.EstimatorSpec(mode, loss=features, train_op=count)

    v1.estimator.Estimator(model, folder).train(lambda: tf.constant(0.0), steps=1)


@pytest.mark.parametrize("train", [monitored, supervised, estimated])
def test_a_training_loop_goes_back_past_a_damaged_checkpoint(tmp_path, train):
    def restart():
        with tf.Graph().as_default():
            train(str(tmp_path))
        v1.summary.FileWriterCache.clear()
        return tf.train.load_variable(tmp_path, "global_step")

    assert [restart(), restart()] == [1, 2]
    spoiled = spoil(f"{tmp_path}/model.ckpt-2")
    assert restart() == 2
    assert (tmp_path / "damaged-1" / f"model.ckpt-2{DATA}").read_bytes() == spoiled


@pytest.mark.parametrize("listed", [r".\\ckpt-1", r"runs\\a\\ckpt-1"])
def test_a_list_from_windows_means_the_checkpoints_beside_it(tmp_path, listed):
    (first,) = saved("Checkpoint", tmp_path, 1)
    (tmp_path / "checkpoint").write_text(f'model_checkpoint_path: "{listed}"\r\n')
    assert tf.train.latest_checkpoint(tmp_path) == first


def test_two_saves_to_one_path_take_turns(tmp_path, monkeypatch):
    first, second = (tf.train.Checkpoint(v=tf.Variable(n)) for n in (1, 2))
    rival = threading.Thread(target=second.write, args=[tmp_path / "ckpt"])

    def rename_after_the_rival(source, target):
        if target.endswith(".index") and rival.ident is None:
            rival.start()
            rival.join(0.1)
        rename(source, target)

    rename = files.rename
    monkeypatch.setattr(files, "rename", rename_after_the_rival)
    first.write(tmp_path / "ckpt")
    rival.join()
    first.read(tmp_path / "ckpt")
    assert int(first.v) == 2


@pytest.mark.parametrize("number", [1, 2])
def test_a_save_may_overtake_the_search_for_the_latest(tmp_path, monkeypatch, caplog, number):
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(v=tf.Variable(0)), tmp_path, 1)
    manager.save(1)

    def verify_after_a_save(reader):
        manager.checkpoint.v.assign_add(1)
        manager.save(number)
        verify(reader)

    verify = Reader.verify_all
    monkeypatch.setattr(Reader, "verify_all", verify_after_a_save)
    assert tf.train.latest_checkpoint(tmp_path) == f"{tmp_path}/ckpt-{number}"
    assert not caplog.records


def test_a_save_may_delete_what_the_list_named_a_moment_ago(tmp_path, monkeypatch, caplog):
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(v=tf.Variable(0)), tmp_path, 1)
    manager.save()

    def save_first(path):
        monkeypatch.setattr(soundness, "fault_in", fault_in)
        manager.save()
        return fault_in(path)

    fault_in = soundness.fault_in
    monkeypatch.setattr(soundness, "fault_in", save_first)
    assert tf.train.latest_checkpoint(tmp_path) == f"{tmp_path}/ckpt-2"
    assert not caplog.records


def test_a_remote_checkpoint_is_not_downloaded_to_be_named(tmp_path, monkeypatch):
    pytest.importorskip("fsspec")
    first, second = saved("CheckpointManager", folder := f"memory://{tmp_path.name}", 2)
    monkeypatch.delattr(Reader, "verify_all")
    assert tf.train.latest_checkpoint(folder) == second
    files.remove(second + DATA)
    assert tf.train.latest_checkpoint(folder) == first
