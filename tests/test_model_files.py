"""MetaGraphs, TF1 SavedModels and frozen graphs: ours, TensorFlow's, and the public ones."""

import errno
import gzip
import os
import shutil

import numpy as np
import pytest

import headrace.compat.v1 as tf
from tests import random_control_flow, session_models
from tests.native import compiled_every_stage
from tests.processes import ROOT, python

FILES = ROOT / "tests" / "files" / "graphs"
CASES = ROOT.parent / "shared" / "cases"
PROGRAMS = sorted(path.name for path in FILES.glob("*.pb.gz"))


def check(folder, form):
    assert session_models.read(tf, folder, form) == pytest.approx(
        session_models.expected(form), 1e-4
    )


@pytest.mark.parametrize("kind", session_models.KINDS)
def test_our_files_read_back_after_a_move(tmp_path, kind):
    session_models.write(tf, tmp_path / "first", kind)
    shutil.move(tmp_path / "first", tmp_path / "second é")
    for form in session_models.FORMS:
        check(tmp_path / "second é", form)


@pytest.mark.parametrize("form", ["meta_graph", "saved_model", "frozen"])
@pytest.mark.parametrize("kind", session_models.KINDS)
def test_tensorflows_files(kind, form, jit):
    check(FILES / kind, form)


@pytest.mark.parametrize("name", PROGRAMS)
def test_tensorflows_nested_loops_with_their_gradients(name, jit):
    seed = int(name.removesuffix(".pb.gz").partition("-")[2])
    session = random_control_flow.check_file(tf, gzip.decompress((FILES / name).read_bytes()), seed)
    if name.startswith("switches"):
        assert compiled_every_stage(session) is (jit == "always")


@pytest.mark.parametrize("kind", session_models.KINDS)
def test_an_imported_model_can_be_frozen_and_differentiated(kind):
    saver = tf.train.import_meta_graph(FILES / kind / "model.meta", import_scope="old")
    session, ids = tf.Session(), {"old/ids:0": [[0, 1, 2, 0], [2, 0, 1, 1]]}
    saver.restore(session, str(FILES / kind / "model"))
    weights, output = tf.trainable_variables()[1], tf.get_collection("ends")[0]
    before, grad = session.run([output, tf.gradients(output, weights)[0]], ids)
    frozen = tf.graph_util.convert_variables_to_constants(
        session, session.graph_def, ["old/output"]
    )
    session.run(weights.assign_add(1e-3 * grad))
    assert (session.run(output, ids) - before).sum() == pytest.approx(1e-3 * (grad**2).sum(), 0.02)
    (again,) = tf.import_graph_def(
        frozen, {"old/ids:0": np.int64(ids["old/ids:0"])}, ["old/output:0"]
    )
    assert session.run(again) == pytest.approx(before, 1e-4)


def test_freezing_refuses_an_output_that_writes():
    tf.identity(tf.Variable(1, use_resource=True).assign_add(1), "counted")
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    with pytest.raises(ValueError, match="AssignAddVariableOp would change a constant"):
        tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["counted"])


def test_a_scope_is_exported_with_its_inputs_unbound():
    x = tf.placeholder(tf.float32, [], "x")
    with tf.name_scope("part"):
        tf.add_to_collection("ends", x * tf.Variable(3.0, name="w"))
    meta = tf.train.export_meta_graph(export_scope="part")
    with tf.Graph().as_default():
        with pytest.raises(ValueError, match=r"unbound input '\$unbound_inputs_x'"):
            tf.train.import_meta_graph(meta)
        tf.train.import_meta_graph(meta, import_scope="new", input_map={"$unbound_inputs_x": 2.0})
        session = tf.Session()
        session.run(tf.global_variables_initializer())
        assert [variable.name for variable in tf.global_variables()] == ["new/w:0"]
        assert session.run(tf.get_collection("ends")) == [6]


def test_a_saved_model_says_which_tags_it_has_and_where_it_is():
    with pytest.raises(RuntimeError, match=r"tags \['train'\], but has \[\['serve'\]\]"):
        tf.saved_model.load(tf.Session(), ["train"], FILES / "references" / "export")
    with pytest.raises(OSError, match=r"There is one in .*export"):
        tf.saved_model.load(tf.Session(), ["serve"], FILES / "references")
    with pytest.raises(AssertionError, match="is not empty"):
        tf.saved_model.Builder(FILES / "references")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda data: data[:5000],
            r"at offset 0, the field 'meta_info_def' is cut short by the file's end, at 5000",
        ),
        (lambda data: b"", "at offset 0, the file is empty"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda data: b"graph_def {\n  node { name: 3 }\n}", "at offset 12, on line 2"),
        (
            lambda data: b"graph_def { node { attr { value " + b"{ func { attr { value " * 9999,
            "nested",
        ),
    ],
)
def test_a_damaged_meta_graph(tmp_path, damage, message):
    (tmp_path / "bad.meta").write_bytes(damage((FILES / "references" / "model.meta").read_bytes()))
    with pytest.raises(tf.errors.DataLossError, match=rf"bad\.meta .*{message}"):
        tf.train.import_meta_graph(tmp_path / "bad.meta")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_as_windows_saves_it(tmp_path, encoding):
    tf.constant("é", name="c")
    text = str(tf.train.export_meta_graph()).replace("\n", "\r\n")
    (tmp_path / "a.meta").write_bytes(text.encode(encoding))
    tf.train.import_meta_graph(tmp_path / "a.meta", import_scope="again")
    assert tf.Session().run("again/c:0") == "é".encode()


@pytest.mark.skipif(not CASES.is_dir(), reason="The public cases in ../shared are not there.")
def test_the_public_models():
    done = python(CASES / "check.py", "headrace", CASES / "models.zip")
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("name", [b"save/control_dependency", b"save/SaveV2/tensor_names"])
def test_a_file_that_parses_but_has_a_wrong_name_is_damaged(name, tmp_path):
    folder = shutil.copytree(FILES / "references", tmp_path / "copy")
    for path in (folder / "model.meta", folder / "export" / "saved_model.pb"):
        data = path.read_bytes()
        for spelling in (name, name.replace(b"save/", b"save_1/")):
            data = data.replace(spelling, spelling.upper(), 1)
        path.write_bytes(data)
    with pytest.raises(tf.errors.DataLossError, match=r"model\.meta has a bad graph: .*save"):
        tf.train.import_meta_graph(folder / "model.meta")
    with pytest.raises(tf.errors.DataLossError, match=r"saved_model\.pb has a bad graph: .*save"):
        tf.saved_model.load(tf.Session(), ["serve"], folder / "export")


def test_an_export_can_be_tried_again_after_a_full_disk(tmp_path, monkeypatch):
    def fsync(descriptor):
        raise OSError(errno.ENOSPC, "full")

    session, value = tf.Session(), tf.identity(tf.Variable(1.0))
    session.run(tf.global_variables_initializer())
    arguments = session, tmp_path, {"x": value}, {"y": value}
    with monkeypatch.context() as patch, pytest.raises(tf.errors.ResourceExhaustedError):
        patch.setattr(os, "fsync", fsync)
        tf.saved_model.simple_save(*arguments)
    tf.saved_model.simple_save(*arguments)
    assert tf.saved_model.contains_saved_model(tmp_path)
