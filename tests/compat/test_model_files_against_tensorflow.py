"""TensorFlow restores, runs and trains the TF1 files that we write. And the public cases."""

import pytest

import headrace.compat.v1 as tf
from tests import session_models
from tests.processes import python
from tests.test_model_files import CASES


@pytest.mark.parametrize("kind", session_models.KINDS)
def test_tensorflow_reads_our_files(ask_tensorflow, tmp_path, kind):
    session_models.write(tf, tmp_path, kind)
    answers = ask_tensorflow("session_model", [(tmp_path, form) for form in session_models.FORMS])
    for (_, form), results in answers.items():
        assert results == pytest.approx(session_models.expected(form), 1e-4), form


@pytest.mark.skipif(not CASES.is_dir(), reason="The public cases in ../shared are not there.")
@pytest.mark.parametrize("name", ["models.zip", "ops.zip"])
def test_the_public_cases(name, jit):
    done = python(CASES / "check.py", "headrace", CASES / name)
    assert done.returncode == 0, done.stdout
