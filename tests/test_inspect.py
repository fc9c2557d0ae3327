"""`headrace inspect`."""

import re

import pytest

import headrace.compat.v1 as tf
from headrace._src.cli.inspection import report
from tests.processes import python
from tests.test_graph_import import FLOAT, node, placeholder
from tests.test_model_files import FILES


def shown(capsys, path, status=0):
    assert report.show(str(path)) == status
    return re.sub(" +", " ", "".join(capsys.readouterr()))


def test_a_saved_model_from_the_command_line():
    done = python("-m", "headrace", "inspect", FILES / "resources" / "export")
    text = re.sub(" +", " ", done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    for line in (
        "Signature serving_default (tensorflow/serving/predict)\n",
        " input words string [?, ?] words:0",
        "Headrace can run every op.",
        "Assets\n words.txt 6 B",
        " weights float32 [4, 4] 64 B",
    ):
        assert line in text


@pytest.mark.parametrize(
    ("name", "line"),
    [
        *(
            (name, "Checkpoint: 6 tensors, 58 numbers, 236 B")
            for name in ("", "checkpoint", "model", "model.index")
        ),
        ("model.meta", " trainable_variables 2 items"),
        ("frozen.pb", "Likely outputs\n output:0 float32 [?]"),
        ("export/saved_model.pb", "MetaGraph with the tags ['serve']"),
    ],
)
def test_each_way_to_name_a_file(capsys, name, line):
    assert line in shown(capsys, FILES / "references" / name)


def test_ops_that_cannot_run_are_listed_as_text(capsys, tmp_path):
    nodes = [placeholder("x"), node("a", "Mystery", "x"), node("b", "Neg", "a", **FLOAT)]
    meta = tf.MetaGraphDef(graph_def={"node": nodes})
    meta.signature_def["\x1b[2J"].outputs["y"].name = "b:0"
    text = shown(capsys, tf.io.write_graph(meta, tmp_path, "model", as_text=False))
    assert "Signature \\x1b[2J, which cannot run without Mystery" in text
    assert "cannot run\n Mystery 1 node this type of op is not implemented (as in a)" in text


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_records(capsys, tmp_path, compression):
    example = tf.train.Example(features={"feature": {"size": {"int64_list": {"value": [1, 2]}}}})
    with tf.io.TFRecordWriter(str(tmp_path / "data"), compression) as writer:
        for _ in range(3):
            writer.write(example.SerializeToString())
    text = shown(capsys, tmp_path / "data")
    assert "3 records" in text
    assert " size int64 2 values" in text


def test_what_cannot_be_read(capsys, tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "cut")) as writer:
        writer.write(b"first")
        writer.write(b"second")
    (tmp_path / "cut").write_bytes((tmp_path / "cut").read_bytes()[:-1])
    assert re.search("1 record,.*at offset 21", shown(capsys, tmp_path / "cut", 1), re.DOTALL)
    assert "No such file" in shown(capsys, tmp_path / "absent", 1)
    assert "no SavedModel and no latest checkpoint" in shown(capsys, tmp_path, 1)
