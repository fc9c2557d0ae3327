"""`headrace check`."""

import json

import pytest

from headrace._src.cli.check.command import check
from tests.processes import python, write_files

SCRIPT = """\
import tensorflow as tf
from tensorflow.python.ops import array_ops, absent_ops
from common import nn
open("ran", "w")
FLAGS = tf.app.flags.FLAGS
tf.Session(FLAGS.anything, tf.placeholder(tf.float32).absent)
layers = tf.layers
layers.absent.call(array_ops.concat, tf.data.Dataset.absent, nn.absent, nn.relu)
def f(layers):
    array_ops = []
    return layers.append, array_ops.append
try:
    tf.newer()
except AttributeError:
    tf.older()
tf.patched = 1
tf.patched.real
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(files, *paths, v1=None):
        write_files(tmp_path, files)
        monkeypatch.chdir(tmp_path)
        return check(list(paths), v1), capsys.readouterr().out.splitlines()

    return run


def test_a_script_and_the_modules_that_it_imports(run, tmp_path):
    files = {"main.py": SCRIPT, "common.py": "from tensorflow import nn, mlir", "unused.py": "("}
    assert run(files, "main.py") == (
        1,
        [
            "main.py:2: tf.python.ops.absent_ops",
            "main.py:8: tf.data.Dataset.absent",
            "main.py:8: tf.layers.absent.call",
            "main.py:8: tf.nn.absent",
            "main.py:13: tf.newer (the program has a fallback)",
            "main.py:15: tf.older",
            "common.py:1: tf.mlir",
            "Checked 2 files: headrace lacks 6 names.",
        ],
    )
    assert not (tmp_path / "ran").exists()


def test_the_api_is_worked_out_or_given(run):
    files = {"a.py": "import tensorflow as tf\ntf.Session()"}
    assert run(files, "a.py") == (0, ["Checked 1 file: nothing is missing."])
    assert run(files, "a.py", v1=False)[1][0] == "a.py:2: tf.Session"
    files = {"b.py": "import tensorflow as tf\ntf = tf.compat.v1\ntf.Session()"}
    assert run(files, "b.py", v1=False)[0] == 0


def test_a_notebook(run):
    cells = [
        "%matplotlib inline\nimport tensorflow as tf",
        "%%bash\ntf.x (",
        "print 1",
        "!ls\ntf.y",
    ]
    notebook = {"cells": [{"cell_type": "code", "source": x.splitlines(True)} for x in cells]}
    notebook["cells"].insert(0, {"cell_type": "markdown", "source": "tf.z"})
    status, lines = run({"n.ipynb": "\ufeff" + json.dumps(notebook)}, "n.ipynb")
    assert lines[0].startswith("n.ipynb:cell 4:1: is not Python 3: Missing parentheses")
    assert (status, lines[1]) == (1, "n.ipynb:cell 5:2: tf.y")


def test_a_folder_with_files_that_cannot_be_read(run):
    bad = "import tensorflow.absent"
    files = {"p/a.ipynb": "[]", "p/b.py": "\0", "p/.git/c.py": bad, "p/env/d.py": bad}
    status, lines = run({**files, "p/env/pyvenv.cfg": ""}, "p", "gone.py")
    assert [line.split(":")[0] for line in lines[:-1]] == ["p/a.ipynb", "p/b.py", "gone.py"]
    assert (status, lines[-1]) == (
        2,
        "Checked 3 files: nothing is missing, and 3 could not be read.",
    )


def test_the_command(tmp_path):
    (tmp_path / "a.py").write_bytes(b"\xef\xbb\xbfimport os\r\nimport tensorflow.contrib\r\n")
    result = python("-m", "headrace", "check", "--v2", "a.py", cwd=tmp_path)
    assert (result.returncode, result.stdout.splitlines()[0]) == (1, "a.py:2: tf.contrib")
