"""Object-based checkpoints: what is tracked, deferred restores, the status, and the manager."""

import collections
import copy
import gc
import os
import pickle
import time

import numpy as np
import pytest

import headrace as tf
from headrace._src.frontend import tracking

pytestmark = pytest.mark.usefixtures("eager")

SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"
Pair = collections.namedtuple("Pair", "first second")


def module(**attributes):
    made = tf.Module()
    for name, value in attributes.items():
        setattr(made, name, value)
    return made


def paths(prefix):
    keys = [key for key, _ in tf.train.list_variables(prefix)]
    return [key.removesuffix(SUFFIX) for key in keys if key.endswith(SUFFIX)]


@pytest.fixture
def write(tmp_path):
    def write(*root, **children):
        prefix = tmp_path / f"written{len(os.listdir(tmp_path))}"
        return tf.train.Checkpoint(*root, **children).write(prefix)

    return write


def test_save_numbers_its_checkpoints_and_restores_the_count(tmp_path):
    v = tf.Variable([1.0, 2.0])
    checkpoint = tf.train.Checkpoint(v=v)
    saved = [checkpoint.save(tmp_path / "a" / "b" / "c") for _ in range(2)]
    assert saved == [f"{tmp_path}/a/b/c-1", f"{tmp_path}/a/b/c-2"]
    assert tf.train.latest_checkpoint(tmp_path / "a" / "b") == saved[1]
    other = tf.train.Checkpoint(v=tf.Variable([0.0, 0.0]))
    other.restore(saved[1]).assert_consumed().run_restore_ops()
    assert other.v.numpy().tolist() == [1, 2]
    assert other.save(tmp_path / "d") == f"{tmp_path}/d-3"


def test_a_root_has_the_other_children(tmp_path):
    saved = tf.train.Checkpoint(module(v=tf.Variable(1)), x=tf.Variable(2)).save(tmp_path / "c")
    assert paths(saved) == ["save_counter", "v", "x"]
    root, x = module(), tf.Variable(0)
    status = tf.train.Checkpoint(root, x=x).restore(saved)
    root.v = tf.Variable(0)
    status.assert_consumed()
    assert (int(root.v), int(x)) == (1, 2)
    with pytest.raises(ValueError):
        tf.train.Checkpoint(root, v=x)


def test_only_trackable_objects_are_taken(write):
    with pytest.raises(ValueError, match="trackable"):
        tf.train.Checkpoint(x=3)
    with pytest.raises(ValueError, match="string"):
        write(m=module(by_number={1: tf.Variable(1)}))
    assert paths(write(m=module(v=tf.Variable(1), words={1: "a"}, text="b"))) == ["m/v"]


def test_an_attribute_that_is_deleted_or_replaced_is_not_saved(write):
    model = module(a=tf.Variable(1), b=tf.Variable(2), c=tf.Variable(3))
    del model.a
    model.b = None
    assert paths(write(model)) == ["c"]


def test_a_property_names_its_value(write):
    class Layer(tf.Module):
        w = property(lambda self: self._w, lambda self, value: setattr(self, "_w", value))

    layer = Layer()
    layer.w = tf.Variable(1.0)
    assert paths(write(layer)) == ["w"]
    assert layer.variables == (layer.w,)


def test_attributes_can_be_kept_out(write):
    class Layer(tf.Module):
        @tracking.no_automatic_dependency_tracking
        def hide(self):
            self.hidden = tf.Variable(1)

    layer = Layer()
    layer.hide()
    layer.shown = tf.Variable(2)
    assert paths(write(layer)) == ["shown"]


def test_objects_made_later_are_restored(write):
    inner = module(v=tf.Variable(1), listed=[tf.Variable(2), {"k": tf.Variable(3)}])
    inner.pair = Pair([tf.Variable(4)], [tf.Variable(5)])
    root = tf.train.Checkpoint()
    status = root.read(write(inner=inner))
    root.inner = late = module(v=None, listed=[], pair=Pair([], []))
    late.v = tf.Variable(0)
    late.listed.append(tf.Variable(0))
    late.listed += [{}]
    late.listed[1]["k"] = tf.Variable(0)
    late.pair.first.append(tf.Variable(0))
    with pytest.raises(AssertionError):
        status.assert_consumed()
    late.pair.second.extend([tf.Variable(0)])
    status.assert_consumed()
    assert [int(v) for v in late.variables] == [2, 3, 4, 5, 1]
    assert paths(write(root)) == paths(write(inner=inner))


def test_a_list_that_is_waited_on_is_still_that_list(write):
    model = module(items=(items := []))
    tf.train.Checkpoint(model).read(write(module(items=[0, tf.Variable(1)]))).expect_partial()
    items.append("a")
    model.items.append(v := tf.Variable(0))
    assert (int(v), len(items), isinstance(model.items, list)) == (1, 2, True)
    assert model.items == items == [*model.items] == [] + model.items[:]  # noqa: RUF005
    assert tf.nest.map_structure(type, model.items) == [str, type(v)]
    for copied in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert type(copied.items) is list
        assert int(copied.items[1]) == 1


def test_a_variable_that_a_function_makes_is_restored(write):
    class Lazy(tf.Module):
        w = None

        @tf.function
        def __call__(self, x):
            if self.w is None:
                self.w = tf.Variable(tf.zeros_like(x))
            return self.w + x

    lazy = Lazy()
    tf.train.Checkpoint(lazy).read(write(module(w=tf.Variable([5.0]))))
    assert lazy(tf.constant([1.0])).numpy().tolist() == [6]


def test_the_newest_restore_wins(write):
    old, new = (write(layer=module(v=tf.Variable(value))) for value in (1, 2))
    root = tf.train.Checkpoint()
    root.read(old).expect_partial()
    root.read(new)
    root.layer = module(v=tf.Variable(0))
    assert int(root.layer.v) == 2
    other = tf.train.Checkpoint()
    other.read(old).expect_partial()
    tf.train.Checkpoint(layer=root.layer).read(new)
    other.layer = root.layer
    assert int(root.layer.v) == 2


def test_slots_are_restored_before_any_step_and_can_be_left_out(write):
    def trained(steps):
        state = tf.train.Checkpoint(v=tf.Variable(1.0), opt=tf.compat.v1.train.AdagradOptimizer(1))
        for _ in range(steps):
            state.opt.apply_gradients([(3.0, state.v)])
        return state

    saved = write(trained(1))
    late = tf.train.Checkpoint(opt=tf.compat.v1.train.AdagradOptimizer(1))
    status = late.read(saved)
    late.v = tf.Variable(0.0)
    status.assert_consumed()
    assert late.opt.get_slot(late.v, "accumulator").numpy() == pytest.approx(9.1)
    late.opt.apply_gradients([(3.0, late.v)])
    assert late.v.numpy() == trained(2).v.numpy()
    options = tf.train.CheckpointOptions(experimental_skip_slot_variables=True)
    fresh = trained(0)
    fresh.read(saved, options).expect_partial()
    assert fresh.opt.get_slot_names() == []
    used = trained(2)
    used.read(saved, options).assert_consumed()
    assert used.opt.get_slot(used.v, "accumulator").numpy() == pytest.approx(18.1)


def holds(assertion):
    try:
        assertion()
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize(
    ("names", "expected"),
    [("ab", "+++"), ("a", "-++"), ("abc", "--+"), ("c", "---"), ("", "-+-")],
)
def test_the_assertions_of_a_status(write, names, expected):
    saved = write(a=tf.Variable(1), b=tf.Variable(2))
    status = tf.train.Checkpoint(**{x: tf.Variable(0) for x in names}).read(saved).expect_partial()
    checks = (
        status.assert_consumed,
        status.assert_existing_objects_matched,
        status.assert_nontrivial_match,
    )
    assert "".join("-+"[holds(check)] for check in checks) == expected


def test_restore_expects_a_save_counter_and_none_restores_nothing(write, tmp_path):
    checkpoint = tf.train.Checkpoint(v=tf.Variable(0))
    assert not holds(checkpoint.restore(write(v=tf.Variable(1))).assert_consumed)
    assert not holds(checkpoint.restore(None).assert_nontrivial_match)
    with pytest.raises(tf.errors.NotFoundError):
        checkpoint.restore(str(tmp_path / "absent"))


def test_values_that_are_never_used_are_reported(write, caplog):
    saved = write(a=tf.Variable(1), b=tf.Variable(2))
    gc.collect()
    caplog.clear()
    tf.train.Checkpoint(a=tf.Variable(0)).read(saved).expect_partial()
    tf.train.Checkpoint(b=tf.Variable(0)).read(saved)
    gc.collect()
    assert [f"not restored: a{SUFFIX}." in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("value", "error"), [([0.0, 0.0], ValueError), (0, tf.errors.InvalidArgumentError)]
)
def test_a_value_that_does_not_fit_changes_nothing(write, value, error):
    saved = write(a=tf.Variable(1.0), b=tf.Variable(2.0), c=tf.Variable(3.0))
    checkpoint = tf.train.Checkpoint(a=tf.Variable(0.0), b=tf.Variable(value))
    with pytest.raises(error):
        checkpoint.read(saved)
    checkpoint.c = tf.Variable(0.0)
    assert (float(checkpoint.a), float(checkpoint.c)) == (0, 0)


def test_a_variable_of_open_shape_takes_the_saved_one(write):
    v = tf.Variable([0.0], shape=[None])
    tf.train.Checkpoint(v=v).read(write(v=tf.Variable([1.0, 2.0])))
    assert v.numpy().tolist() == [1, 2]


def test_a_large_value_that_was_read_before_does_not_change(write):
    ones = np.ones(5_000_000, np.float32)
    v = tf.Variable(ones * 2)
    before = v.read_value()
    tf.train.Checkpoint(v=v).read(write(v=tf.Variable(ones)))
    assert (before.numpy().min(), v.numpy().max()) == (2, 1)


def test_write_in_a_function_saves_the_values_of_that_moment(tmp_path, jit):
    checkpoint = tf.train.Checkpoint(v=tf.Variable(0))

    @tf.function
    def count(prefix):
        checkpoint.v.assign_add(1)
        path = checkpoint.write(prefix)
        checkpoint.v.assign_add(10)
        return path

    saved = [count(tf.constant(str(tmp_path / name))).numpy().decode() for name in "ab"]
    assert [tf.train.load_variable(path, f"v{SUFFIX}") for path in saved] == [1, 12]
    with pytest.raises(NotImplementedError):
        tf.function(lambda: checkpoint.save(str(tmp_path / "c")))()


class Counter(tracking.Trackable):
    def __init__(self, count):
        self.count = count

    def _serialize_to_tensors(self):
        return {"count": tf.constant(self.count), "a/b": tf.constant("x")}

    def _restore_from_tensors(self, restored_tensors):
        assert restored_tensors.keys() == {"count", "a/b"}
        self.count = int(restored_tensors["count"])


def test_an_object_can_have_tensors_of_its_own(write):
    saved = write(c=Counter(3))
    keys = [key for key, _ in tf.train.list_variables(saved)]
    assert keys[1:] == ["c/.ATTRIBUTES/a..Sb", "c/.ATTRIBUTES/count"]
    tf.train.Checkpoint(c=(counter := Counter(0))).read(saved).assert_consumed()
    assert counter.count == 3


def test_a_savers_checkpoint_is_matched_by_names(tmp_path):
    saved = tf.compat.v1.train.Saver([tf.Variable(1, name="a")]).save(None, str(tmp_path / "m"))
    checkpoint = tf.train.Checkpoint(net=module(x=tf.Variable(0, name="a")))
    checkpoint.restore(saved).assert_consumed()
    assert int(checkpoint.net.x) == 1
    checkpoint.y = tf.Variable(0, name="b")
    assert not holds(checkpoint.restore(saved).assert_existing_objects_matched)


def test_in_a_graph_the_status_runs_the_restore(tmp_path):
    def build():
        v = tf.compat.v1.get_variable("v", initializer=1.0)
        optimizer = tf.compat.v1.train.MomentumOptimizer(1.0, 0.5)
        return tf.compat.v1.train.Checkpoint(v=v, optimizer=optimizer)

    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        checkpoint = build()
        train = checkpoint.optimizer.minimize(checkpoint.v * 4)
        checkpoint.restore(None).initialize_or_restore(session)
        session.run(train)
        checkpoint.save(str(tmp_path / "c"), session)
        graph.finalize()
        saved = checkpoint.save(str(tmp_path / "c"))
    assert saved == f"{tmp_path}/c-2"
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        checkpoint = build()
        status = checkpoint.restore(saved)
        train = checkpoint.optimizer.minimize(checkpoint.v * 4)
        status.assert_consumed()
        checkpoint.extra = tf.Variable(7)
        status.initialize_or_restore()
        session.run(train)
        assert session.run([checkpoint.v, checkpoint.extra, checkpoint.save_counter]) == [-9, 7, 2]
        graph.finalize()
        checkpoint.restore(saved).run_restore_ops(session)
        assert session.run(checkpoint.v) == -3


def test_write_callbacks(tmp_path):
    calls = []
    callbacks = [lambda path: calls.append(path), lambda: calls.append(0)]
    options = tf.train.CheckpointOptions(experimental_write_callbacks=callbacks)
    checkpoint = tf.train.Checkpoint()
    manager = tf.train.CheckpointManager(checkpoint, tmp_path, 1)
    saved = [checkpoint.write(tmp_path / "a", options), manager.save(options=options)]
    assert calls == [saved[0], 0, saved[1], 0]


# The manager


def on_disk(folder):
    return sorted(name.removesuffix(".index") for name in os.listdir(folder) if "index" in name)


def test_a_manager_keeps_the_newest_across_restarts(tmp_path):
    for _ in range(2):
        checkpoint = tf.train.Checkpoint(v=tf.Variable(0))
        manager = tf.train.CheckpointManager(checkpoint, str(tmp_path), 2, checkpoint_name="m")
        manager.restore_or_initialize()
        for _ in range(3):
            checkpoint.v.assign_add(1)
            manager.save()
    assert manager.checkpoints == [f"{tmp_path}/m-5", f"{tmp_path}/m-6"]
    assert (int(checkpoint.v), len(os.listdir(tmp_path))) == (6, 5)
    assert manager.save(tf.constant(5)) == manager.latest_checkpoint == f"{tmp_path}/m-5"
    assert manager.checkpoints == [f"{tmp_path}/m-6", f"{tmp_path}/m-5"]


def test_a_manager_keeps_one_every_so_many_hours(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: now)
    now = 1e6
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(), str(tmp_path), 1, 2.5)
    for _ in range(8):
        now += 3600
        manager.save()
    assert on_disk(tmp_path) == ["ckpt-3", "ckpt-6", "ckpt-8"]
    assert manager.checkpoints == [f"{tmp_path}/ckpt-8"]


def test_a_manager_saves_at_intervals_of_steps(tmp_path):
    step, calls = tf.Variable(0), []
    options = {"step_counter": step, "checkpoint_interval": 3, "init_fn": lambda: calls.append(1)}
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(s=step), tmp_path, None, **options)
    assert (manager.restore_or_initialize(), calls) == (None, [1])
    for _ in range(8):
        manager.save(step.assign_add(1))
    assert manager.save(step, check_interval=False) and not manager.save(check_interval=False)
    assert on_disk(tmp_path) == ["ckpt-1", "ckpt-4", "ckpt-7", "ckpt-8"]
    for bad in ({"max_to_keep": 0}, {"max_to_keep": 1, "checkpoint_interval": 1}):
        with pytest.raises(ValueError):
            tf.train.CheckpointManager(manager.checkpoint, tmp_path, **bad)


def test_iterating_over_new_checkpoints(tmp_path):
    checkpoint = tf.train.Checkpoint()

    def save_until_two():
        return int(checkpoint.save_counter) == 2 or not checkpoint.save(tmp_path / "c")

    found = tf.train.checkpoints_iterator(str(tmp_path), timeout=0, timeout_fn=save_until_two)
    assert list(found) == [f"{tmp_path}/c-1", f"{tmp_path}/c-2"]
