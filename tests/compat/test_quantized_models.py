"""TensorFlow runs our quantized SavedModels, with the same results."""

import pickle

from headrace._src.export import sources
from headrace._src.export.model import DEFAULT_SIGNATURE
from tests.export.harness import feeds_of
from tests.export.test_quantizer import CASES, assert_near, export


def test_tensorflow_gives_our_results(ask_tensorflow, tmp_path):
    ours = {}
    for name, case in CASES.items():
        for calibration in (None, feeds_of(case, 16)):
            (folder := tmp_path / f"{name}{calibration is None}").mkdir()
            path, feeds = export(folder, calibration, case).path, feeds_of(case, 3)
            run = sources.open_model(path)[DEFAULT_SIGNATURE].run
            ours[str(path), pickle.dumps(feeds)] = run(feeds)
    for question, theirs in ask_tensorflow("served_results", list(ours)).items():
        assert_near(ours[question], theirs, 1e-5)
