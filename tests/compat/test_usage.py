"""Each symbol that two or more of the surveyed repositories use does what TensorFlow's does."""

import csv
import inspect
import json
import os
import pickle
import re
import subprocess
import sys

import pytest

from tests.compat import usage_cases
from tests.compat.usage_cases import CASES
from tests.processes import ROOT, run_code

USAGE = ROOT.parent / "shared" / "api" / "usage.tsv"


@pytest.fixture(scope="module")
def symbols():
    if not USAGE.exists():
        pytest.skip("The survey of public programs is not beside the project.")
    with USAGE.open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if int(row["repos"]) >= 2]
    return [(row["style"], row["symbol"].removeprefix("tf.")) for row in rows]


def test_each_exists(symbols):
    code = f"""
        import json, operator
        import headrace as v2, headrace.compat.v1 as v1
        from headrace._src.core.module_aliases import has_keras

        def exists(style, name):
            try:
                return [operator.attrgetter(name)(globals()[style])]
            except (AttributeError, ImportError):
                return not has_keras() and name.startswith(("keras.", "losses.", "optimizers."))

        print(json.dumps([pair for pair in {symbols!r} if not exists(*pair)]))
    """
    assert json.loads(run_code(code)) == []


def test_each_is_used_in_a_case(symbols):
    sources = {style: "".join(map(inspect.getsource, CASES[style])) for style in CASES}
    helpers = usage_cases.started, usage_cases.write_example, usage_cases.early_eager
    shared = "".join(map(inspect.getsource, helpers))
    keras = (ROOT / "tests" / "keras" / "scenarios.py").read_text("utf-8")

    def is_used(style, name):
        if name == "keras.losses.mean_squared_error":
            style = "v1"  # TensorFlow 2.22 has dropped the name.
        spelled = re.sub(r'imported\("tensorflow([\w.]*)"\)', r"tf\1", sources[style] + shared)
        if re.search(rf"tf\.{name}\b", spelled):
            return True
        if style == "v2" and name.startswith(("keras.", "losses.", "optimizers.")):
            # tests/keras has the datasets.
            return ".datasets." in name or re.search(rf"\b{name.rpartition('.')[2]}\b", keras)
        return name == "train.Server"  # It needs Ray, and tests/on_ray has it.

    assert [pair for pair in symbols if not is_used(*pair)] == []


@pytest.fixture(scope="module")
def v1(tmp_path_factory):
    return on_both(tmp_path_factory, "--v1", "TENSORFLOW_1_PYTHON")


@pytest.fixture(scope="module")
def v2(tmp_path_factory):
    return on_both(tmp_path_factory, "--v2", "TENSORFLOW_PYTHON")


def on_both(folders, flag, variable):
    def results(*python):
        folder = folders.mktemp("usage")
        command = [*python, usage_cases.__file__, "results"]
        done = subprocess.run(command, capture_output=True, text=True, cwd=folder, timeout=600)
        assert done.returncode == 0, done.stderr[-4000:]
        return pickle.loads((folder / "results").read_bytes())

    if not (theirs := os.environ.get(variable)):
        pytest.skip(f"Set {variable} to a Python that has that TensorFlow.")
    return results(sys.executable, "-m", "headrace", "run", flag), results(theirs)


@pytest.mark.parametrize(
    ("style", "name"),
    [(style, x.__name__) for style in CASES for x in CASES[style]] + [("v1", "early_eager")],
)
def test_a_case_gives_what_tensorflow_does(request, style, name):
    ours, theirs = (each[name] for each in request.getfixturevalue(style))
    for result in (ours, theirs):
        assert not isinstance(result, str), result
    for (*kind, items), (*expected_kind, expected) in zip(ours, theirs, strict=True):
        assert kind == expected_kind
        is_float = kind[0].startswith("float")
        assert items == (pytest.approx(expected, 1e-4, 1e-5) if is_float else expected)
