"""The ops of a model file write only where the caller said, and nowhere while it loads."""

import pytest

import headrace as tf2
import headrace.compat.v1 as tf

WRITERS = {
    "WriteFile": lambda path: tf.io.write_file(path, "changed"),
    "SaveV2": lambda path: tf.raw_ops.SaveV2(
        prefix=path, tensor_names=["x"], shape_and_slices=[""], tensors=[1.0]
    ),
    "MergeV2Checkpoints": lambda path: tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=[path], destination_prefix=path
    ),
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def imported(build):
    """A session, and a copy from a file of the op that `build` makes of the tensor "given:0"."""
    with tf.Graph().as_default() as graph:
        op = build(tf.placeholder(tf.string, (), "given"))
    tf.import_graph_def(graph.as_graph_def(), name="")
    return tf.Session(), op.name


@pytest.mark.parametrize("scheme", ["", "file://"])
@pytest.mark.parametrize("ending", ["x", "/../other", ".link", "_folder/victim"])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_name_that_leads_elsewhere_is_refused(writer, ending, scheme, tmp_path):
    (victim := tmp_path / "outside" / "victim").parent.mkdir()
    victim.write_text("kept")
    (tmp_path / "model.link").symlink_to(victim)
    (tmp_path / "model_folder").symlink_to(victim.parent)
    session, op = imported(lambda given: WRITERS[writer](given + ending))
    before = contents(tmp_path)
    with pytest.raises(tf.errors.PermissionDeniedError, match="may not write"):
        session.run(op, {"given:0": f"{scheme}{tmp_path}/model"})
    assert contents(tmp_path) == before


def test_printing_to_a_file_is_refused(tmp_path):
    session, op = imported(lambda given: tf.print(given, output_stream=f"file://{tmp_path}/log"))
    with pytest.raises(tf.errors.PermissionDeniedError, match="may not write"):
        session.run(op, {"given:0": "text"})
    assert not contents(tmp_path)


@pytest.mark.parametrize("version", [1, 2])
def test_loading_cannot_write_through_an_asset(version, tmp_path, request):
    (victim := tmp_path / "victim").write_text("kept")
    with tf.Session(graph=tf.Graph()) as session:
        asset = tf.constant(str(victim))
        builder = tf.saved_model.Builder(tmp_path / "model")
        builder.add_meta_graph_and_variables(
            session, ["serve"], assets_collection=[asset], main_op=WRITERS["WriteFile"](asset)
        )
        builder.save()
    (link := tmp_path / "model" / "assets" / "victim").unlink()
    link.symlink_to(victim)
    with pytest.raises(tf.errors.PermissionDeniedError, match="may not write"):
        if version == 1:
            tf.saved_model.load(tf.Session(), ["serve"], tmp_path / "model")
        else:
            request.getfixturevalue("eager")
            tf2.saved_model.load(tmp_path / "model")
    assert victim.read_text() == "kept"


def test_restoring_cannot_write_over_the_checkpoint(tmp_path):
    with tf.Graph().as_default(), tf.Session() as session:
        session.run(tf.Variable(1.0).initializer)
        saver = tf.train.Saver()
        prefix = saver.save(session, f"{tmp_path}/model")
        filename = session.graph.get_tensor_by_name(saver.saver_def.filename_tensor_name)
        saver.saver_def.restore_op_name = WRITERS["SaveV2"](filename).name
        meta = saver.export_meta_graph()
    before = contents(tmp_path)
    with pytest.raises(tf.errors.PermissionDeniedError, match="while it loads"):
        tf.train.import_meta_graph(meta).restore(tf.Session(), prefix)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("capture", [tf2.constant, tf2.saved_model.Asset])
def test_what_a_loaded_function_captures_is_not_granted(capture, eager, tmp_path):
    (victim := tmp_path / "victim").write_text("kept")
    model = tf2.Module()
    model.path = capture(str(victim))
    write = WRITERS["WriteFile"]
    model.own = tf2.function(lambda x: write(model.path), input_signature=[tf2.TensorSpec(())])
    model.given = tf2.function(write, input_signature=[tf2.TensorSpec((), tf2.string)])
    tf2.saved_model.save(model, tmp_path / "model")
    loaded, before = tf2.saved_model.load(tmp_path / "model"), contents(tmp_path)
    with pytest.raises(tf.errors.PermissionDeniedError, match="may not write"):
        loaded.own(1.0)
    assert contents(tmp_path) == before
    loaded.given(str(victim))
    assert victim.read_text() == "changed"
