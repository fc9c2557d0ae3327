import os
import pickle
import subprocess

import pytest


@pytest.fixture(scope="session")
def ask_tensorflow(tmp_path_factory, pytestconfig):
    """Calls a function of tests/compat/probes.py in the interpreter that has TensorFlow."""
    python = os.environ.get("TENSORFLOW_PYTHON")
    if not python:
        pytest.fail("Set TENSORFLOW_PYTHON to a Python that has TensorFlow.", pytrace=False)

    def ask(probe, questions):
        answers = tmp_path_factory.mktemp("tensorflow") / "answers.pickle"
        done = subprocess.run(
            [python, "-m", "tests.compat.probes", probe, answers],
            input=pickle.dumps(questions),
            capture_output=True,
            timeout=1200,
            cwd=pytestconfig.rootpath,
            # On some CPUs it would use oneDNN's kernels, whose results are not those of its own.
            env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0"},
        )
        assert done.returncode == 0, done.stderr.decode()[-4000:]
        return dict(zip(questions, pickle.loads(answers.read_bytes()), strict=True))

    return ask
