"""The serving library on public SavedModels, and on models large enough to show in its memory."""

import json
import re
import sys
import zipfile

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace import errors, serving
from tests.processes import ROOT, output, python

ARCHIVE = ROOT.parent / "shared" / "cases" / "models.zip"


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    if not ARCHIVE.exists():
        pytest.skip("The public models are not beside the checkout.")
    folder = tmp_path_factory.mktemp("cases")
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(folder, [x for x in archive.namelist() if x.startswith("savedmodel/")])
    return folder / "savedmodel"


def stored(arrays, name):
    """NumPy drops the NULs that end a string."""
    if f"{name}.lengths" not in arrays:
        return arrays[name]
    pairs = zip(arrays[name].ravel(), arrays[f"{name}.lengths"].ravel(), strict=True)
    return np.array([bytes(x).ljust(n, b"\0") for x, n in pairs], object).reshape(
        arrays[name].shape
    )


def test_every_public_model_answers_as_tensorflow_did(cases):
    paths = sorted(cases.glob("*/case.json"))
    assert len(paths) > 10
    for path in paths:
        case = json.loads(path.read_text())
        model = serving.SavedModelLoader(path.parent / case["dir"], case["tags"]).load()
        with np.load(path.with_name("expected.npz")) as arrays:
            for run in (case, *case.get("more_runs", ())):
                inputs = {key: stored(arrays, name) for key, name in run["feeds"].items()}
                outputs = model.predict(inputs, run["signature"])
                for key, expected in ((key, arrays[name]) for key, name in run["fetches"].items()):
                    if expected.dtype.kind == "f":
                        np.testing.assert_allclose(outputs[key], expected, 1e-4, 1e-4)
                    else:
                        assert outputs[key].tolist() == expected.tolist(), path
        model.close()


@pytest.mark.parametrize("name", ["cpu", "mkl", "v124"])
def test_examples_are_classified_and_regressed(cases, name):
    path = cases / f"serving_half_plus_two_{name}" / "model"
    model = serving.SavedModelLoader(path, checks_methods=True).load()
    example = tf.train.Example()
    example.features.feature["x"].float_list.value.append(3)
    examples = [example.SerializeToString()] * 2
    assert model.regress(examples, "regress_x_to_y").tolist() == [3.5, 3.5]
    assert model.classify(examples, "classify_x_to_y").scores.tolist() == [[3.5], [3.5]]
    with pytest.raises(errors.InvalidArgumentError, match="method_name"):
        model.classify(examples, "regress_x_to_y")


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_memory_returns_after_five_models_are_unloaded_three_times():
    printed = output(python("-m", "benchmarks.serving_library", "memory", cwd=ROOT))
    start, *rounds = map(int, re.findall(r"(\d+) MB", printed))
    assert len(rounds) == 6
    assert min(rounds[::2]) > start + 250
    assert max(rounds[1::2]) < start + 30
