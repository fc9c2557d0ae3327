"""A TF2 SavedModel is saved whole or not at all, and a damaged or hostile one does no harm."""

import errno
import itertools
import os
import shutil
import sys

import pytest

import headrace as tf
from headrace._src.formats.meta_graph import SavedModel
from tests import checkpoint_writer, saved_object_cases as cases
from tests.processes import ROOT, output, python
from tests.saved_object_scenarios import reloaded, scaler
from tests.test_saved_objects import FILES

pytestmark = pytest.mark.usefixtures("eager")


def contents(folder):
    return {x.relative_to(folder): x.is_file() and x.read_bytes() for x in folder.rglob("*")}


def generation(folder):
    (number,) = cases.answers(tf, "generation", folder)
    return number


def write_in_another_process(action, folder):
    return output(python("-m", "tests.checkpoint_writer", action, "saved_model", folder, cwd=ROOT))


def test_a_kill_at_any_step_leaves_the_old_model_or_the_new(tmp_path):
    count = int(write_in_another_process("kill_at_each_step", tmp_path))
    found = [generation(tmp_path / f"killed-{step}") for step in range(count)]
    assert [number for number, _ in itertools.groupby(found)] == [1, 2]
    for folder in (tmp_path / str(step) for step in range(count)):
        assert generation(folder) == 3
        assert contents(folder).keys() == contents(tmp_path / "first").keys()
        assert not any(path.is_symlink() for path in folder.rglob("*"))


def test_a_write_that_fails_loses_nothing(tmp_path):
    said = write_in_another_process("save_without_room", tmp_path / "model")
    assert said.split() == ["ResourceExhaustedError", "unchanged"] * 2


def fill_disk_at(step, patch):
    """One of the calls that need room fails."""
    steps = itertools.count()

    def limited(function):
        def call(*args, **kwargs):
            if next(steps) == step:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return function(*args, **kwargs)

        return call

    for name in ("fsync", "mkdir", "symlink", "link", "replace"):
        patch.setattr(os, name, limited(getattr(os, name)))
    return steps


def test_a_full_disk_at_any_step_leaves_one_whole_model_and_nothing_else(tmp_path, monkeypatch):
    def save(folder, number):
        variables = {name: tf.Variable([number]) for name in "ab"}
        monkeypatch.setattr(checkpoint_writer, "VARIABLES", variables)
        checkpoint_writer.save_model(folder, number)

    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # Hundreds of them take long.
    save(tmp_path / "first", 1)
    found = []
    for step in itertools.count():
        folder = shutil.copytree(tmp_path / "first", tmp_path / str(step))
        with pytest.MonkeyPatch.context() as patch:
            steps = fill_disk_at(step, patch)
            failure = cases.failure(lambda folder=folder: save(folder, 2))
        found.append(generation(folder))
        assert failure == "ResourceExhaustedError" or (failure, found[-1]) == (None, 2), step
        assert contents(folder).keys() == contents(tmp_path / "first").keys(), step
        if next(steps) <= step:
            break
    assert (set(found), failure) == ({1, 2}, None)


def test_a_first_save_that_fails_leaves_nothing(tmp_path):
    model = scaler(tf)
    model.note = tf.saved_model.Asset(tmp_path / "absent")
    with pytest.raises(tf.errors.NotFoundError, match="absent"):
        tf.saved_model.save(model, tmp_path / "model")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_every_file_is_synced_before_it_is_part_of_the_model(tmp_path, monkeypatch):
    def replace(source, target, replace=os.replace):
        is_published = not os.path.islink(source) and ".saving" not in str(target)
        assert not is_published or os.stat(source).st_ino in synced
        replace(source, target)

    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "replace", replace)
    for _ in range(2):
        cases.write(tf, "tables", tmp_path)
        assert {path.stat().st_ino for path in (tmp_path, *tmp_path.rglob("*"))} <= synced


def test_saving_over_the_folder_that_was_loaded_keeps_other_files(tmp_path):
    folder = shutil.copytree(FILES / "tables", tmp_path / "model")
    (folder / "README").write_text("mine")
    model = tf.saved_model.load(folder)
    model.put("pink", 8.0)
    assert reloaded(tf, model, folder).find(["pink"])["counts"] == 8.0
    assert (folder / "README").read_text() == "mine"
    assert not (folder / "fingerprint.pb").exists()


@pytest.mark.parametrize(
    "name",
    ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"],
)
@pytest.mark.parametrize("kept", [0, 0.1, 0.5, 0.99])
def test_a_truncated_file(name, kept, tmp_path):
    path = shutil.copytree(FILES / "layers", tmp_path / "model") / name
    os.truncate(path, int(path.stat().st_size * kept))
    with pytest.raises(tf.errors.DataLossError, match=f"{path}.*offset"):
        tf.saved_model.load(tmp_path / "model")


def edited(source, folder, edit):
    path = shutil.copytree(source, folder, dirs_exist_ok=True) / "saved_model.pb"
    model = SavedModel.FromString(path.read_bytes())
    edit(model.meta_graphs[0])
    path.write_bytes(model.SerializeToString())
    return folder


def first(meta, kind):
    return next(getattr(x, kind) for x in meta.object_graph_def.nodes if x.HasField(kind))


def add_list(meta, name, child=None):
    nodes = meta.object_graph_def.nodes
    nodes[0].children.add(local_name="added", node_id=len(nodes))
    children = [{"local_name": name, "node_id": len(nodes) if child is None else child}]
    nodes.add(user_object={"identifier": "trackable_list_wrapper"}, children=children)


def bind_the_root(meta):
    next(iter(meta.object_graph_def.concrete_functions.values())).bound_inputs.append(0)


FAULTS = {
    "refers to node 999": lambda meta: meta.object_graph_def.nodes[0].children.add(node_id=999),
    "has no root": lambda meta: meta.object_graph_def.ClearField("nodes"),
    "does not describe": lambda meta: first(meta, "function").concrete_functions.append("other"),
    "node 0 is used as": bind_the_root,
    "leave out more": lambda meta: add_list(meta, str(10**15), 0),
    "nested more than": lambda meta: add_list(meta, "0"),
    "lacks the constant": lambda meta: setattr(first(meta, "constant"), "operation", "other"),
}


@pytest.mark.parametrize("problem", FAULTS)
def test_a_malformed_object_graph(problem, tmp_path):
    with pytest.raises(tf.errors.DataLossError, match=f"saved_model.pb.*{problem}"):
        tf.saved_model.load(edited(FILES / "layers", tmp_path, FAULTS[problem]))


@pytest.mark.parametrize("field", ["input_arg", "output_arg"])
def test_a_malformed_function_fails_when_it_is_called(field, tmp_path):
    def edit(meta):
        for function in meta.graph_def.library.function:
            function.signature.ClearField(field)

    model = tf.saved_model.load(edited(FILES / "layers", tmp_path, edit))
    with pytest.raises(tf.errors.DataLossError, match=r"saved_model\.pb has a bad function"):
        model.layers[0]([[0.0, 0.0]])


def test_sizes_are_checked_before_memory_is_taken(tmp_path):
    def enlarge_variable(meta):
        first(meta, "variable").shape.dim.add(size=1 << 45)

    def enlarge_constant(meta):
        name = first(meta, "constant").operation
        node = next(x for x in meta.graph_def.node if x.name == name)
        node.attr["value"].tensor.tensor_shape.dim.add(size=1 << 45)

    for edit in (enlarge_variable, enlarge_constant):
        with pytest.raises(tf.errors.DataLossError, match=str(tmp_path)):
            tf.saved_model.load(edited(FILES / "layers", tmp_path, edit))([[0.0, 0.0]])


def test_an_asset_cannot_be_outside_the_folder(tmp_path):
    def escape(meta):
        meta.asset_file_def[0].filename = "../../other"

    with pytest.raises(tf.errors.DataLossError, match="not inside its folder"):
        tf.saved_model.load(edited(FILES / "tables", tmp_path, escape))


def test_names_in_a_file_are_only_names(tmp_path):
    def rename(meta):
        root = meta.object_graph_def.nodes[0]
        root.user_object.identifier = root.registered_name = "this"
        for name in ("__class__", "__dict__", "__getattr__", "_track_trackable"):
            root.children.add(local_name=name, node_id=1)

    model = tf.saved_model.load(edited(FILES / "layers", tmp_path, rename))
    assert "this" not in sys.modules
    assert type(model).__name__ == "LoadedObject"
    assert model([[0.0, 0.0]]).numpy().tolist() == [[1.0, 2.0]]


def test_a_saved_python_function_is_never_run(tmp_path):
    model, calls = tf.Module(), []
    model.call = tf.function(lambda: tf.numpy_function(lambda: calls.append(1), [], []), [])
    loaded = reloaded(tf, model, tmp_path)
    with pytest.raises(tf.errors.UnimplementedError, match="PyFunc"):
        loaded.call()
    assert not calls


def test_a_model_writes_only_at_paths_that_it_is_passed(tmp_path):
    model, path = tf.Module(), [tf.TensorSpec([], tf.string)]
    model.given = tf.function(lambda path: tf.io.write_file(path, "text"), path, autograph=False)
    model.own = tf.function(lambda path: model.given(str(tmp_path / "own")), path, autograph=False)
    loaded = reloaded(tf, model, tmp_path / "model")
    for _ in range(2):
        loaded.given(tf.constant(str(tmp_path / "given")))
        with pytest.raises(tf.errors.PermissionDeniedError, match="own"):
            loaded.own(tf.constant(str(tmp_path / "given")))
    assert sorted(os.listdir(tmp_path)) == ["given", "model"]


def rename_ops(names):
    def edit(meta):
        for node in (x for function in meta.graph_def.library.function for x in function.node_def):
            node.op = names.get(node.op, node.op)
        for op in meta.meta_info_def.stripped_op_list.op:
            op.name = names.get(op.name, op.name)

    return edit


def test_only_a_call_that_needs_unknown_ops_fails_and_it_names_all(tmp_path):
    edit = rename_ops({"AssignAddVariableOp": "Tally", "AddV2": "Blend"})
    model = tf.saved_model.load(edited(FILES / "layers", tmp_path / "model", edit))
    for each in (model, reloaded(tf, model, tmp_path / "again")):
        assert each.layers[0]([[0.0, 0.0]]).numpy().tolist() == [[0.0, 0.0]]
        with pytest.raises(tf.errors.UnimplementedError) as caught:
            each([[0.0, 0.0]])
        assert "Tally" in caught.value.message
        assert "Blend" in caught.value.message


def test_only_a_call_that_needs_an_unknown_resource_fails(tmp_path):
    edit = rename_ops({"MutableDenseHashTableV2": "Index"})
    model = tf.saved_model.load(edited(FILES / "tables", tmp_path, edit))
    assert model.put("pink", 1.0) is None
    with pytest.raises(tf.errors.UnimplementedError, match="Index"):
        model.find(["red"])
