"""Installing as a user does: in a new environment, away from the checkout, with no compiler.

It needs a package index. Other versions of Python are looked for on the PATH, as `python3.13`.
"""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.processes import ROOT, output, python

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
TRAINING = """
import tensorflow as tf

w = tf.Variable([[0.0], [0.0]])
x, y = tf.constant([[1.0, 2.0], [3.0, 4.0]]), tf.constant([[5.0], [11.0]])

@tf.function
def train(steps):
    for _ in tf.range(steps):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((x @ w - y) ** 2)
        w.assign_sub(0.05 * tape.gradient(loss, w))

train(100_000)
print(tf.__name__, w.numpy().round(2).ravel())
"""
SAVING = """
import headrace as tf

model = tf.Module()
model.double = tf.function(lambda x: 2 * x, input_signature=[tf.TensorSpec([None])])
tf.saved_model.save(model, "m/1", model.double)
"""
USES = {
    "demo": "import sklearn.datasets, tensorboard.program, tqdm",
    "distributed": "import ray, headrace._src.distribute.server",
    "images": "assert tf.io.decode_png(tf.io.encode_png(tf.ones([1, 1, 1], 'uint8'))) == 1\n"
    "assert tf.io.decode_jpeg(tf.io.encode_jpeg(tf.zeros([8, 8, 3], 'uint8'))).shape[0] == 8",
    "keras": "m = tf.keras.Sequential([tf.keras.layers.Dense(1)]); m.compile('sgd', 'mse')\n"
    "m.fit(tf.ones([4, 2]), tf.ones([4, 1]), verbose=0); m.save('m.keras')",
    "onnx": "tf.export.export('m/1', 'm.onnx', to='onnx'); tf.onnx.load('m.onnx')",
    "remote": "tf.io.write_file('memory://a', 'b'); assert tf.io.read_file('memory://a') == b'b'",
    "serving": "tf.serving.Server, tf.serving.RestApp",  # test_serving_process.py goes further.
    "tflite": "assert tf.lite.TFLiteConverter.from_saved_model('m/1').convert()[4:8] == b'TFL3'",
}
NOT_COMPLETED = "raw_ops", "pywrap_tensorflow", "contrib.framework.nest", "contrib.slim.utils"
COMPLETING = """
import json, sys, jedi

project = jedi.Project(".")
for path, names in json.load(open(sys.argv[1])).items():
    script = jedi.Script(f"import headrace as tf\\n{path}.", project=project)
    if missing := {*names} - {x.name for x in script.complete()}:
        print(path, *sorted(missing))
"""


def pip(*arguments):
    done = python("-m", "pip", "--disable-pip-version-check", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Environment:
    """Its programs run in an empty home, and have only its own on their PATH."""

    def __init__(self, folder, *requirements, base=sys.executable):
        subprocess.run([base, "-m", "venv", "--without-pip", folder / "env"], check=True)
        self.folder, self.programs = folder, folder / "env" / "bin"
        pip("--python", self.programs / "python", "install", *requirements)
        self.packages = next(folder.glob("env/lib/*/site-packages"))

    def run(self, program, code, *arguments):
        (self.folder / "main.py").write_text(code)
        command = [self.programs / program[0], *program[1:], "main.py", *arguments]
        variables = {"PATH": str(self.programs), "HOME": str(self.folder)}
        options = {"capture_output": True, "text": True, "timeout": 600}
        return subprocess.run(command, cwd=self.folder, env=variables, **options)

    def trains(self):
        return output(self.run(["headrace", "run"], TRAINING)) == "headrace [1. 2.]\n"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    [path] = folder.glob("headrace-*-py3-none-any.whl")
    return path


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13"])
def test_the_wheel_is_small_and_trains_in_silence(version, wheel, tmp_path):
    base = shutil.which(f"python{version}")
    if not base or subprocess.run([base, "-V"], capture_output=True).returncode:
        pytest.skip(f"There is no python{version} on the PATH.")
    environment = Environment(tmp_path, "--only-binary=:all:", wheel, base=base)
    assert environment.trains()
    on_disk = sum(512 * x.lstat().st_blocks for x in environment.packages.rglob("*"))
    print(f"Python {version}: {on_disk / 1e6:.0f} MB")
    assert on_disk < 300e6


@pytest.mark.needs("git")
def test_a_git_url(tmp_path):
    assert Environment(tmp_path, "--no-compile", f"git+{ROOT.as_uri()}").trains()


def test_beside_tensorflow(wheel, tmp_path):
    """The new environment sees the packages of TensorFlow's, which is not changed."""
    if not (theirs := os.environ.get("TENSORFLOW_PYTHON")):
        pytest.fail("Set TENSORFLOW_PYTHON to a Python that has TensorFlow.", pytrace=False)
    where = "import sysconfig; print(sysconfig.get_path('purelib'))"
    environment = Environment(tmp_path, "--no-deps", wheel, base=theirs)
    (environment.packages / "theirs.pth").write_bytes(
        subprocess.check_output([theirs, "-c", where])
    )
    pip("--python", environment.programs / "python", "install", "--no-compile", wheel)
    pip("--python", environment.programs / "python", "check")
    assert environment.trains()
    both = "import tensorflow\nprint(tensorflow.saved_model.load('m/1').double([2.0]).numpy())\n"
    both += "print(tensorflow.__name__, tf.saved_model.load('m/1').double([3.0]).numpy())"
    done = environment.run(["python"], SAVING + both)
    assert done.stdout == "[4.]\ntensorflow [6.]\n", done.stderr


@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - {"all", "dev", "cuda", "cuda12"}))
def test_an_extra_alone(extra, wheel, tmp_path):
    environment = Environment(tmp_path, "--no-compile", "--only-binary=:all:", f"{wheel}[{extra}]")
    output(environment.run(["python"], SAVING + USES[extra]))
    shutil.rmtree(tmp_path / "env")


@pytest.mark.skipif(sys.platform != "linux", reason="CUDA's wheels are for Linux.")
@pytest.mark.parametrize("extra", ["cuda", "cuda12"])
def test_a_gpu_extra_resolves(extra, wheel):
    said = pip("install", "--dry-run", "--ignore-installed", f"{wheel}[{extra}]")
    assert "cupy-cuda" in said.splitlines()[-1]


def test_an_editor_completes_the_public_names(wheel, tmp_path):
    listing = "import json; from tools import promises as p; print(json.dumps(p.namespaces()))"
    names = json.loads(output(python("-c", listing, cwd=ROOT)))
    wanted = {x: names[x] for x in names if not x.endswith(NOT_COMPLETED)}
    assert "AdamOptimizer" in wanted["tf.compat.v1.train"]
    Path(tmp_path, "names.json").write_text(json.dumps(wanted))
    environment = Environment(tmp_path, "--no-compile", wheel, "jedi")
    assert output(environment.run(["python"], COMPLETING, "names.json")) == ""
