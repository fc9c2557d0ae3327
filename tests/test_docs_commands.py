"""The manual's samples for the shell, C and JavaScript run, in a folder with what they name."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import headrace as tf
from tests import outside
from tests.export import tfjs_package
from tests.processes import ROOT, write_files
from tests.test_docs import PAGES

TESTED_ELSEWHERE = {
    "installs": r"pip |npm |apt |python -m venv",
    "is a target of the Makefile": r"make |export \w+_PYTHON",
    "is a server, with tests of its own": r"headrace serve|curl |tensorboard |python -m http",
    "starts Ray, in tests/on_ray": r"headrace launch|RAY_ADDRESS|TF_CONFIG",
    "trains for the browser's test": r"python examples/sketch",
    "needs Keras's source": r"python tools/keras_suite",
    "is a synopsis": r".*\[ARGS \.\.\.\]",
}
PROGRAMS = {"cc ": "cc", "aarch64": "aarch64-linux-gnu-gcc"}
SCRIPT = "import tensorflow as tf\nassert tf.__version__\n"

FETCHING_FILES = """
    import { createRequire } from "node:module";
    import { readFileSync } from "node:fs";
    globalThis.fetch = async (path) => new Response(readFileSync(path));
    const tf = createRequire(import.meta.url)("@tensorflow/tfjs");
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def commands(page):
    joined = (re.sub(r"\\\n|\n(?= )", " ", block) for block in blocks(page, "sh"))
    lines = (line for block in joined for line in block.splitlines() if line)
    return [x for x in lines if not any(re.match(y, x) for y in TESTED_ELSEWHERE.values())]


@pytest.fixture
def folder(eager, tmp_path):
    model = tf.Module()
    model.weights = tf.Variable(np.random.default_rng(0).normal(size=(784, 10)).astype("float32"))
    serve = tf.function(
        lambda images: {"scores": tf.reshape(images, [-1, 784]) @ model.weights},
        [tf.TensorSpec([None, 28, 28, 1], name="images")],
    )
    tf.saved_model.save(model, str(tmp_path / "saved_model"), serve)
    np.save(tmp_path / "images.npy", np.random.default_rng(1).random((8, 28, 28, 1), "float32"))
    write_files(
        tmp_path,
        dict.fromkeys(["train.py", "script.py", "your_script.py", "package/module.py"], SCRIPT),
    )
    return tmp_path


def run(command, folder, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, **variables}
    done = subprocess.run(
        command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, (command, done.stdout, done.stderr)
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("page", [x for x in PAGES if commands(x)], ids=lambda page: page.name)
def test_a_pages_commands_run(page, folder):
    write_files(folder, {"main.c": "".join(blocks(page, "c"))})
    for command in commands(page):
        outside.require(*(name for word, name in PROGRAMS.items() if word in command))
        # Two samples may write one path, as a user would not.
        force = " --force" * command.startswith("headrace export")
        run(shlex.join(shlex.split(command, comments=True)) + force, folder)
        if command.startswith("cc "):
            assert float(run("./a.out", folder)) == 0


@pytest.mark.slow
def test_the_javascript_runs(folder):
    (sample,) = blocks(ROOT / "docs" / "tfjs.md", "js")
    write_files(folder, {"main.mjs": f"{FETCHING_FILES}{sample}console.log(`${{result.shape}}`);"})
    run("headrace export saved_model --to tfjs -o web_model", folder)
    printed = run("node main.mjs", folder, NODE_PATH=str(tfjs_package.modules()))
    assert printed.splitlines()[-1] == "1,10"
