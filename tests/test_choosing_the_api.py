"""Working out whether a program is written for TF1 or for TF2."""

import zipapp

import pytest

from headrace._src.cli import programs
from tests.processes import write_files

TF = "import tensorflow as tf\n"
TF1 = TF + "tf.Session()\n"

V1_SCRIPTS = [
    TF1,
    TF + "tf.contrib.slim.conv2d",
    TF + "def main(_): pass\ntf.app.run()",
    TF + "tf.train.AdamOptimizer(tf.nn.relu(1))",
    TF + "tf.nn.dynamic_rnn",
    TF + "tf.compat.v1.Session(); tf.layers.dense",
    TF + "import tensorflow.compat.v1 as v1\nv1.Session(); tf.contrib",
    TF + "library = tf\ntrain = library.train\ntrain.Saver()",
    TF + "tf.placeholder; tf.Session; tf.optimizers",
    "import tensorflow\ntensorflow.placeholder",
    "import os, tensorflow.nn\ntensorflow.placeholder",
    "import tensorflow as flow\nflow.placeholder",
    "import tensorflow.contrib.slim as slim",
    "from tensorflow import Session as S",
    "from tensorflow import train as t\nt.Saver",
    "from tensorflow import *\nSession()",
    "from tensorflow.examples.tutorials.mnist import input_data",
    "def f():\n    import tensorflow as tf\n    return tf.get_variable('x')",
    TF1 + r"pattern = '\d'",
    b"\xef\xbb\xbf" + TF1.encode(),
    b"# coding: latin-1\n# caf\xe9\n" + TF1.encode(),
    TF1.replace("\n", "\r\n").encode(),
]
V2_SCRIPTS = [
    "",
    TF + "tf.constant(1) + tf.nn.relu(1)",
    TF + "tf.keras.layers.Dense; tf.GradientTape; tf.function",
    TF + "tf.compat.v1.Session()",
    TF + "tf = tf.compat.v1\ntf.Session()",
    TF + "# tf.Session()\nprint('tf.placeholder')",
    TF + "tf.random.set_seed(1) if new else tf.set_random_seed(1)",
    "import tensorflow.compat.v1 as tf\ntf.Session(); tf.layers",
    "from tensorflow.compat import v1 as tf\ntf.Session()",
    "from tensorflow.keras import layers\nlayers.Dense",
    "try:\n    import tensorflow.compat.v1 as tf\nexcept ImportError:\n    " + TF + "tf.Session()",
    "import requests as tf\ntf.Session()",
    TF1 + "print 'Python 2'",
    b"\xff\x00 not text",
]


@pytest.mark.parametrize(
    ("source", "is_v1"), [(s, True) for s in V1_SCRIPTS] + [(s, False) for s in V2_SCRIPTS]
)
def test_one_script(tmp_path, source, is_v1):
    write_files(tmp_path, {"main.py": source})
    assert programs.at_path(str(tmp_path / "main.py")).is_v1() is is_v1


@pytest.mark.parametrize(
    ("main", "others", "is_v1"),
    [
        ("import model", {"model.py": TF1}, True),
        ("import model", {"model.py": b"\xef\xbb\xbf" + TF1.encode()}, True),
        ("import a", {"a.py": "import b", "b.py": "import a, main\n" + TF1}, True),
        ("from a import b", {"a/b.py": "from .c.d import f", "a/c/d.py": TF1}, True),
        ("import a.b.c", {"a/b/c.py": "from .. import d", "a/d.py": TF1}, True),
        ("import a.b", {"a/__init__.py": "from . import c", "a/b.py": "", "a/c.py": TF1}, True),
        ("from common import tf\ntf.Session()", {"common.py": TF}, True),
        ("from common import *\ntf.Session()", {"common.py": TF}, True),
        ("import broken, model", {"broken.py": b"\xff(", "model.py": TF1}, True),
        ("from a import tf\ntf.Session()", {"a.py": "import tensorflow.compat.v1 as tf"}, False),
        (TF, {"unused.py": TF1}, False),
    ],
)
@pytest.mark.parametrize("form", ["script", "module", "folder", "zip"])
def test_local_modules_count(tmp_path, monkeypatch, main, others, is_v1, form):
    folder = tmp_path / "app"
    write_files(folder, {"main.py": main, "__main__.py": main, **others})
    zipapp.create_archive(folder)
    monkeypatch.chdir(folder)
    paths = {"script": "main.py", "folder": ".", "zip": "../app.pyz"}
    program = programs.Module("main") if form == "module" else programs.at_path(paths[form])
    assert program.is_v1() is is_v1


def test_an_installed_package_counts_only_when_it_is_the_program(tmp_path, monkeypatch):
    files = {"site/tool/__main__.py": "from . import model", "site/tool/model.py": TF1}
    write_files(tmp_path, {**files, "main.py": "import tool.model"})
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.syspath_prepend(tmp_path / "launcher")
    monkeypatch.chdir(tmp_path)
    assert programs.Module("tool").is_v1()
    assert not programs.Module("main").is_v1()
