"""TF2 SavedModels: those that TensorFlow wrote, our own, and the recorded public ones."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import headrace as tf
from tests import saved_object_cases as cases

pytestmark = pytest.mark.usefixtures("eager")

FILES = Path(__file__).parent / "files" / "saved_objects"
ANSWERS = json.loads((FILES / "answers.json").read_text())
PUBLIC_MODELS = Path(__file__).parents[2] / "shared" / "cases" / "models.zip"


@pytest.mark.parametrize("case", cases.WRITTEN_BY_TENSORFLOW)
def test_what_tensorflow_wrote(case):
    cases.assert_close(cases.answers(tf, case, FILES / case), ANSWERS[case])


@pytest.mark.parametrize("case", cases.CASES)
def test_what_we_write(case, tmp_path):
    cases.write(tf, case, tmp_path / "first")
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    cases.assert_close(cases.answers(tf, case, moved), ANSWERS[case])
    if case in cases.SERVED:
        cases.assert_close(cases.served(tf, case, moved), ANSWERS[f"{case} served"])


@pytest.mark.parametrize("case", cases.WRITTEN_BY_TENSORFLOW)
def test_a_loaded_model_is_saved_again(case, tmp_path):
    tf.saved_model.save(tf.saved_model.load(FILES / case), tmp_path)
    cases.assert_close(cases.answers(tf, case, tmp_path), ANSWERS[case])


def public_models():
    if not PUBLIC_MODELS.exists():
        return []
    with zipfile.ZipFile(PUBLIC_MODELS) as archive:
        names = [Path(x) for x in archive.namelist() if x.endswith("case.json")]
    return [str(name.parent) for name in names if name.parent.parent.name == "savedmodel"]


def recorded(arrays, key):
    array = arrays[key]
    if array.dtype.kind != "S":
        return array
    items = array.ravel().tolist()
    lengths = arrays[f"{key}.lengths"].ravel() if f"{key}.lengths" in arrays else map(len, items)
    padded = [item.ljust(length, b"\0") for item, length in zip(items, lengths, strict=True)]
    return np.array(padded, object).reshape(array.shape)


@pytest.mark.parametrize("name", public_models())
def test_public_model(name, tmp_path):
    with zipfile.ZipFile(PUBLIC_MODELS) as archive:
        archive.extractall(tmp_path, [x for x in archive.namelist() if x.startswith(f"{name}/")])
    case = json.loads((tmp_path / name / "case.json").read_text())
    arrays = dict(np.load(tmp_path / name / "expected.npz"))
    model = tf.saved_model.load(tmp_path / name / case["dir"], case["tags"])
    for run in [case, *case.get("more_runs", [])]:
        feeds = {key: recorded(arrays, x) for key, x in run["feeds"].items()}
        if run.get("signature"):
            results = model.signatures[run["signature"]](**feeds)
        else:
            results = model.prune(list(feeds), {x: x for x in run["fetches"]})(*feeds.values())
        for key, stored in run["fetches"].items():
            found, expected = np.asarray(results[key]), recorded(arrays, stored)
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, 5e-5, 5e-5 * np.abs(expected).max())
            else:
                np.testing.assert_array_equal(found, expected)
