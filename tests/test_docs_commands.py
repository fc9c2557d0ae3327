"""The manual's samples for the shell, C and JavaScript run, in a folder with what they name."""

import re
import shlex
import tomllib

import numpy as np
import pytest

import headrace as tf
from tests import outside
from tests.export import tfjs_package
from tests.manual import PAGES, blocks, commands, run
from tests.processes import ROOT, write_files

NOT_RUN_HERE = {
    "installs, as tests/compat/test_install.py does": r"pip |npm |apt ",
    "is a target of the Makefile": r"make |export \w+_PYTHON",
    "uses ports, in tests/on_ray": r"headrace (serve|launch)|curl |tensorboard |TF_CONFIG",
    "needs a cluster, in tests/compat/on_ray/test_machines.py": r"RAY_ADDRESS",
    "is in tests/compat/test_sketch_page.py": r"python examples/sketch|python -m http",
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


def local_commands(page):
    elsewhere = "|".join(NOT_RUN_HERE.values())
    return [command for command in commands(page) if not re.match(elsewhere, command)]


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


def test_the_extras_and_targets_that_are_named_exist():
    text = "".join(page.read_text() for page in PAGES)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = ",".join(re.findall(r"[\"'](?:\.|headrace)\[([\w,]+)\]", text)).split(",")
    assert set(extras) <= set(project["optional-dependencies"])
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    assert set(re.findall(r"(?:`|^)make ([\w-]+)(?=`|$| +[A-Z#])", text, re.M)) == set(targets)
    benchmarks = {path.stem for path in (ROOT / "benchmarks").glob("*.py")}
    assert set(re.findall(r"BENCH=(\w+)", text)) <= benchmarks


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [x for x in PAGES if local_commands(x)], ids=lambda page: page.name
)
def test_a_pages_commands_run(page, folder):
    write_files(folder, {"main.c": "".join(blocks(page, "c"))})
    for command in local_commands(page):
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
