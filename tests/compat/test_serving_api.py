"""The server, as TensorFlow Serving's own client and test models see it."""

import json
import os
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.processes import ROOT
from tests.serving import sample_models
from tests.serving.endpoints import as_process, config_text

CASES = ROOT.parent / "shared/cases/models.zip"


def test_the_real_client(tmp_path):
    folder = sample_models.save_half_plus(tmp_path / "m/1").parent
    labelled = config_text([folder], 'version_labels { key: "stable" value: 1 }')
    program = Path(__file__).with_name("serving_api_client.py")
    with as_process(
        "--model_name=m", f"--model_base_path={folder}", "--enable_config_reload"
    ) as server:
        command = [os.environ["TENSORFLOW_PYTHON"], program, server.target, labelled]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        status, metadata = (server.ask(f"/v1/models/m{x}")[1] for x in ("", "/metadata"))
    assert done.returncode == 0, done.stderr[-4000:]
    told = json.loads(done.stdout)
    assert told["predict"] == told["labelled"] == [[2.5], [3], [4.5]]
    assert (told["filled"], told["absent"]) == ([[3], [3]], "NOT_FOUND")
    assert told["regress"] == {
        "model_spec": {"name": "m", "version": "1", "signature_name": "regress"},
        "result": {"regressions": [{"value": 3}, {"value": 4}]},
    }
    classes = [{"label": "low", "score": -3}, {"label": "high", "score": 3}]
    assert told["classify"]["result"]["classifications"][0] == {"classes": classes}
    classified, regressed = told["both"]["results"]
    assert classified["classification_result"] == told["classify"]["result"]
    assert regressed["regression_result"] == told["regress"]["result"]
    assert told["reload"]["status"]["error_code"] == "OK"
    # REST's JSON is what the real messages print as.
    assert told["metadata"]["metadata"]["signature_def"].pop("@type").endswith(".SignatureDefMap")
    assert (told["status"], told["metadata"]) == (status, metadata)


@pytest.mark.skipif(not CASES.exists(), reason=f"There is no {CASES}.")
def test_its_own_models(tmp_path):
    halves = [f"half_plus_two_{kind}" for kind in ("cpu", "mkl", "tf2_cpu", "v124")]
    with zipfile.ZipFile(CASES) as cases:
        cases.extractall(tmp_path, [x for x in cases.namelist() if "savedmodel/serving_" in x])
    for name in (*halves, "counter"):
        (tmp_path / name).mkdir()
        (tmp_path / f"savedmodel/serving_{name}/model").rename(tmp_path / name / "00000123")
    (tmp_path / "config").write_text(config_text(tmp_path / x for x in (*halves, "counter")))
    with as_process(f"--model_config_file={tmp_path}/config") as server:

        def call(name, method, signature="", **body):
            return server.ask(f"/v1/models/{name}:{method}", {"signature_name": signature, **body})[
                1
            ]

        for name in halves:
            assert call(name, "predict", instances=[1.0, 2.0, 5.0]) == {
                "predictions": [2.5, 3, 4.5]
            }
            examples = [{"x": 2.0}]
            assert call(name, "regress", "regress_x_to_y", examples=examples) == {"results": [3]}
            classified = call(name, "classify", "classify_x_to_y", examples=examples)
            assert classified == {"results": [[["", 3]]]}
        assert call("counter", "predict", "incr_counter_by", inputs=3) == {"outputs": 3}
        assert call("counter", "predict", "get_counter", inputs={}) == {"outputs": 3}
