"""The Saver, a folder's list of checkpoints, and starting variables from a checkpoint."""

import os
import shutil
import time

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.formats import files


@pytest.fixture
def session():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


@pytest.fixture
def prefix(tmp_path):
    return str(tmp_path / "model")


def saved_values(prefix, **values):
    with tf.Graph().as_default(), tf.Session() as session:
        variables = {name.replace("__", "/"): tf.Variable(x) for name, x in values.items()}
        session.run(tf.global_variables_initializer())
        return tf.train.Saver(variables).save(session, prefix, write_meta_graph=False)


def initialized_saver(session, **options):
    session.run(tf.Variable(1.0, name="v").initializer)
    return tf.train.Saver(**options)


def on_disk(folder):
    return sorted(name.removesuffix(".index") for name in os.listdir(folder) if "index" in name)


@pytest.mark.parametrize("use_resource", [False, True])
def test_training_goes_on_from_a_checkpoint(session, prefix, use_resource, jit):
    v = tf.get_variable("v", initializer=[1.0, 2.0], use_resource=use_resource)
    step = tf.train.get_or_create_global_step()
    train = tf.train.AdamOptimizer(0.1).minimize(tf.reduce_sum(v * v), step)
    saver = tf.train.Saver(pad_step_number=True)
    session.run(tf.global_variables_initializer())
    session.graph.finalize()
    session.run(train)
    path = saver.save(session, prefix, step)
    assert path == f"{prefix}-00000001"
    names = ["beta1_power", "beta2_power", "global_step", "v", "v/Adam", "v/Adam_1"]
    assert [name for name, _ in tf.train.list_variables(path)] == names
    session.run(train)
    expected = session.run(v)
    for restored in (session, tf.Session()):
        saver.restore(restored, path)
        restored.run(train)
        np.testing.assert_array_equal(restored.run(v), expected)


def test_the_ops_have_tensorflows_names_and_run_by_themselves(session, prefix):
    v = tf.Variable(0, name="v")
    plain, sharded = tf.train.Saver().as_saver_def(), tf.train.Saver(sharded=True).as_saver_def()
    assert plain == tf.train.SaverDef(
        filename_tensor_name="save/Const:0",
        save_tensor_name="save/control_dependency:0",
        restore_op_name="save/restore_all",
        max_to_keep=5,
        keep_checkpoint_every_n_hours=10000,
        version=2,
    )
    assert (sharded.restore_op_name, sharded.sharded) == ("save_1/restore_all", True)
    session.run("save/restore_all", {"save/Const:0": saved_values(prefix, v=5)})
    assert session.run(v) == 5


def test_a_saver_def_drives_the_ops_that_it_names(session, prefix):
    with tf.name_scope("outer"):
        saver = initialized_saver(session, max_to_keep=3)
    assert saver.to_proto("other") is None
    proto = saver.to_proto("outer")
    assert proto.restore_op_name == "save/restore_all"
    count = len(session.graph.get_operations())
    again = tf.train.Saver.from_proto(proto, "outer")
    assert again.as_saver_def() == saver.as_saver_def()
    again.restore(other := tf.Session(), again.save(session, prefix))
    assert other.run(tf.global_variables()) == [1]
    assert len(session.graph.get_operations()) == count


def test_the_forms_of_a_var_list(session, prefix):
    a, b = tf.Variable(1, name="a", use_resource=False), tf.Variable(2, name="b")
    session.run(tf.global_variables_initializer())
    forms = [([a, a], "a"), ((b, a), "ab"), ({"x": b}, "x"), ([a.op.outputs[0]], "a")]
    for var_list, names in forms:
        path = tf.train.Saver(var_list).save(session, prefix)
        assert [name for name, _ in tf.train.list_variables(path)] == list(names)
    for bad, error in [({"x": a, "y": a}, ValueError), ([a + 1], TypeError), (a, TypeError)]:
        with pytest.raises(error):
            tf.train.Saver(bad)


def test_empty_and_deferred_savers(session, prefix):
    with pytest.raises(ValueError, match="No variables to save"):
        tf.train.Saver()
    assert tf.train.Saver(allow_empty=True).save(session, prefix) is None
    saver = tf.train.Saver(defer_build=True)
    session.run(tf.Variable(3, name="late").initializer)
    with pytest.raises(RuntimeError):
        saver.save(session, prefix)
    saver.build()
    assert tf.train.load_variable(saver.save(session, prefix), "late:0") == 3


def test_reshape_and_open_shapes(session, prefix):
    saved_values(prefix, v=[1, 2, 3, 4])
    square = tf.Variable(tf.zeros([2, 2], tf.int32))
    loose = tf.Variable([0], validate_shape=False, use_resource=False)
    tf.train.Saver({"v": square}, reshape=True).restore(session, prefix)
    tf.train.Saver({"v": loose}).restore(session, prefix)
    assert [x.tolist() for x in session.run([square, loose])] == [[[1, 2], [3, 4]], [1, 2, 3, 4]]


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("c", 0, tf.errors.NotFoundError, "Key c not found in checkpoint"),
        ("b", [0], tf.errors.InvalidArgumentError, "shape"),
        ("b", 0.0, tf.errors.InvalidArgumentError, "float"),
    ],
)
def test_a_checkpoint_that_does_not_fit_changes_nothing(
    session, prefix, name, value, error, message
):
    a, _ = tf.Variable(0, name="a"), tf.Variable(value, name=name, use_resource=False)
    session.run(tf.global_variables_initializer())
    with pytest.raises(error, match=message):
        tf.train.Saver().restore(session, saved_values(prefix, a=1, b=2))
    assert session.run(a) == 0


def test_bad_paths(session, prefix, tmp_path):
    saver = initialized_saver(session)
    for path in (None, prefix):
        with pytest.raises(ValueError, match="save_path"):
            saver.restore(session, path)
    with pytest.raises(ValueError):
        saver.save(session, str(tmp_path / "checkpoint"))
    with pytest.raises(ValueError):
        saver.save(session, prefix, latest_filename="a/b")
    with pytest.raises(ValueError):
        tf.train.load_checkpoint(str(tmp_path))
    with pytest.raises(tf.errors.DataLossError, match="prefix"):
        saver.restore(session, saver.save(session, prefix) + ".index")


def test_an_object_based_checkpoint_is_matched_by_names(session, prefix):
    v = tf.Variable(4, name="named")
    session.run(v.initializer)
    tf.train.Checkpoint(other=v).write(prefix)
    tf.train.Saver().restore(other := tf.Session(), prefix)
    assert other.run(v) == 4


def test_in_eager_mode(eager, prefix):
    with pytest.raises(RuntimeError):
        tf.train.Saver()
    v = tf.Variable([1, 2], name="v")
    saver = tf.train.Saver([v])
    path = saver.save(None, prefix, tf.Variable(3))
    v.assign([0, 0])
    saver.restore(None, path)
    assert (path, v.numpy().tolist()) == (f"{prefix}-3", [1, 2])


@pytest.mark.parametrize(
    ("options", "files_each"), [({}, 3), ({"write_version": 1, "sharded": True}, 2)]
)
def test_old_checkpoints_are_deleted(session, prefix, tmp_path, options, files_each):
    saver = initialized_saver(session, max_to_keep=2, **options)
    paths = [saver.save(session, prefix, step) for step in (1, 10, 2, 10)]
    assert saver.last_checkpoints == paths[2:]
    assert list(tf.train.get_checkpoint_state(tmp_path).all_model_checkpoint_paths) == paths[2:]
    assert len(os.listdir(tmp_path)) == 1 + 2 * files_each
    later = tf.train.Saver(max_to_keep=2, **options)
    later.recover_last_checkpoints(paths[:1] + paths[2:])
    later.save(session, prefix, 3)
    assert [tf.train.checkpoint_exists(path) for path in paths] == [False, True, False, True]


def test_with_no_limit_all_are_kept_and_the_latest_is_listed(session, prefix, tmp_path):
    saver = initialized_saver(session, max_to_keep=None)
    paths = [saver.save(session, prefix, step, "list") for step in range(7)]
    assert (len(on_disk(tmp_path)), tf.train.latest_checkpoint(tmp_path)) == (7, None)
    state = tf.train.get_checkpoint_state(tmp_path, "list")
    assert list(state.all_model_checkpoint_paths) == paths[-1:]


def test_one_is_kept_every_so_many_hours(session, prefix, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: now)
    now = 1e6
    saver = initialized_saver(session, max_to_keep=1, keep_checkpoint_every_n_hours=2.5)
    for step in range(1, 9):
        now += 3600
        saver.save(session, prefix, step, write_meta_graph=False)
    assert on_disk(tmp_path) == ["model-3", "model-6", "model-8"]


def test_the_paths_in_the_list(session, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saver = initialized_saver(session)
    cases = [
        (saver, "m", ".", "m"),
        (saver, "a/m", "a", "m"),
        (saver, f"{tmp_path}/b/m", "b", f"{tmp_path}/b/m"),
        (tf.train.Saver(save_relative_paths=True), f"{tmp_path}/c/m", "c", "m"),
    ]
    for each, path, folder, listed in cases:
        each.save(session, path)
        assert (tmp_path / folder / "checkpoint").read_text().split()[1] == f'"{listed}"'
        assert os.path.abspath(tf.train.latest_checkpoint(folder)) == os.path.abspath(path)
    tf.train.remove_checkpoint("a/m")
    assert (os.listdir("a"), tf.train.latest_checkpoint("a")) == (["checkpoint"], None)


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_folder_can_be_moved(session, tmp_path, move):
    saver = initialized_saver(session)
    for step in (1, 2):
        saver.save(session, f"{tmp_path}/old/m", step)
    move(tmp_path / "old", new := tmp_path / "new [1]")
    state = tf.train.get_checkpoint_state(new)
    assert list(state.all_model_checkpoint_paths) == [f"{new}/m-1", f"{new}/m-2"]
    assert tf.train.load_variable(new, "v") == 1


def test_a_list_from_windows_or_that_points_elsewhere(prefix, tmp_path):
    saved_values(prefix, v=1)
    tf.train.update_checkpoint_state(str(tmp_path), "C:\\runs\\model")
    assert tf.train.latest_checkpoint(tmp_path) == prefix
    (tmp_path / "other").mkdir()
    tf.train.update_checkpoint_state(str(tmp_path / "other"), prefix)
    assert tf.train.latest_checkpoint(tmp_path / "other") == prefix


def test_remote_folders(session, tmp_path):
    pytest.importorskip("fsspec")
    saver, folder = initialized_saver(session, max_to_keep=1), f"memory://{tmp_path.name}"
    for step in (1, 2, 2):
        saver.save(session, f"{folder}/m", step)
    assert tf.train.latest_checkpoint(folder) == f"{folder}/m-2"
    assert len(files.listdir(folder)) == 4
    saver.restore(other := tf.Session(), f"{folder}/m-2")
    assert other.run("v/Read/ReadVariableOp:0") == 1


# Starting from a checkpoint


def test_init_from_checkpoint(session, prefix, tmp_path):
    saved_values(prefix, old__a=1.0, old__inner__b=2.0, c=3.0)
    with tf.variable_scope("new"):
        scoped = [tf.get_variable(name, []) for name in ("a", "inner/b")]
    with tf.variable_scope("top"):
        rooted = tf.get_variable("c", [], use_resource=False)
    named, given = tf.get_variable("named", []), tf.Variable(0.0)
    mapping = {"old/": "new/", "/": "top/", "c": "named", "old/a": given}
    tf.train.init_from_checkpoint(str(tmp_path), mapping)
    doubled = tf.Variable(named.initialized_value() * 2)
    session.run(doubled.initializer)
    assert session.run(doubled) == 6
    session.run([variable.initializer for variable in (*scoped, rooted, named, given)])
    assert session.run([*scoped, rooted, named, given]) == [1, 2, 3, 3, 1]
    for bad in ({"absent": given}, {"c": tf.Variable([0.0])}, {"c": "absent"}, {"/": "new/"}):
        with pytest.raises(ValueError):
            tf.train.init_from_checkpoint(prefix, bad)


def test_init_from_checkpoint_assigns_in_eager_mode(eager, prefix):
    v = tf.Variable(0)
    tf.train.init_from_checkpoint(saved_values(prefix, a=3), {"a": v})
    assert int(v) == 3


def test_warm_start(session, prefix, tmp_path):
    saved_values(prefix, a=1.0, was=2.0, rows=[[1.0], [2.0], [3.0]], columns=[[1.0, 2.0, 3.0]])
    (tmp_path / "old").write_text("x\ny\nz\n")
    (tmp_path / "new").write_text("z\nw\nx\n")
    shapes = {"a": [], "b": [], "rows": [4, 1], "columns": [1, 3]}
    made = [tf.get_variable(name, shape) for name, shape in shapes.items()]
    made.append(tf.Variable(9.0, name="untrained", trainable=False))
    new, old = str(tmp_path / "new"), str(tmp_path / "old")
    vocabularies = {
        "rows": tf.train.VocabInfo(new, 3, 1, old, backup_initializer=tf.constant_initializer(7)),
        "columns": tf.train.VocabInfo(new, 3, 0, old, old_vocab_size=2, axis=1),
    }
    tf.train.warm_start(prefix, ".*", vocabularies, {"b": "was"})
    session.run(tf.global_variables_initializer())
    values = [value.tolist() for value in session.run(made)]
    assert values == [1, 2, [[3], [7], [1], [7]], [[0, 0, 1]], 9]
    with pytest.raises(ValueError):
        tf.train.warm_start(prefix, ["a"], var_name_to_prev_var_name={"b": "was"})


# MetaGraphs


def test_an_imported_graph_restores_and_saves_with_its_own_ops(session, prefix):
    initialized_saver(session, sharded=True).save(session, prefix)
    with tf.Graph().as_default(), tf.Session() as other:
        saver = tf.train.import_meta_graph(f"{prefix}.meta", import_scope="in")
        saver.restore(other, prefix)
        other.run(tf.global_variables()[0].assign_add(1))
        assert tf.train.load_variable(saver.save(other, prefix, 2), "v") == 2


def test_a_graph_cannot_choose_which_checkpoint_is_deleted(session, prefix, tmp_path):
    precious = saved_values(str(tmp_path / "precious"), v=1)
    saver_def = initialized_saver(session, max_to_keep=1).as_saver_def()
    saver_def.save_tensor_name = tf.constant(precious).name
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.train.Saver(saver_def=saver_def).save(session, prefix)
