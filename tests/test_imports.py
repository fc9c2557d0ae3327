"""Importing headrace, under its own name and under TensorFlow's."""

import importlib.util
import zipfile

import hatchling.build
import pytest

import headrace
import headrace.compat.v1 as tf
from tests.processes import ROOT, output, python, run_code, write_files


def test_import_prints_nothing_and_leaves_slow_libraries_for_later():
    code = """
        import sys
        import headrace.compat.v1 as tf
        assert not {"google.protobuf", "llvmlite", "multiprocessing", "tensorflow"} & {*sys.modules}
        tf.disable_eager_execution()
        tf.Session(config=tf.ConfigProto()).run(tf.constant(1) + 1)
        assert "headrace._src.backends.cpu.codegen" not in sys.modules
    """
    assert run_code(code) == ""


@pytest.mark.parametrize("v1", [False, True])
def test_tensorflow_means_our_own_modules(v1):
    code = f"""
        import importlib.util, sys
        import headrace, headrace.compat.v1

        sys.modules["keras"] = None  # As if it were not installed.
        headrace.install_as_tensorflow(v1={v1})
        for name in ("tensorflow", "tensorflow.errors", "tensorflow.compat.v2.nn"):
            assert importlib.util.find_spec(name) is not None
        assert (importlib.util.find_spec("tensorflow.contrib") is not None) == {v1}

        import tensorflow, tensorflow.nn, tensorflow.compat.v2.math
        import tensorflow.compat.v1 as v1, tensorflow.compat.v2 as v2
        from tensorflow import errors
        from tensorflow.compat.v1.train import AdamOptimizer

        headrace.install_as_tensorflow(v1={v1})
        assert v1 is headrace.compat.v1 and v2 is headrace
        assert tensorflow is (v1 if {v1} else v2)
        assert errors is tensorflow.errors is sys.modules[errors.__name__]
        assert AdamOptimizer is v1.train.AdamOptimizer
        for name, module in list(sys.modules.items()):
            if name.startswith("tensorflow"):
                assert module.__name__.startswith("headrace"), name
                assert module.__spec__.name == module.__name__
                assert module is sys.modules[module.__name__]

        print(tensorflow.__version__, tensorflow.version.VERSION, repr(v1.TensorShape([2])[0]))
        for statement in (
            "import tensorflow.mlir.experimental",
            "from tensorflow import keras",
            "from tensorflow.nn import absent",
            "import tensorflow.errors.absent",
            "headrace.install_as_tensorflow(v1={not v1})",
        ):
            try:
                exec(statement)
            except (ModuleNotFoundError, RuntimeError) as error:
                print(str(error).split(". ")[0])
    """
    assert run_code(code).splitlines() == [
        "1.15.5 1.15.5 Dimension(2)" if v1 else "2.22.0 2.22.0 2",
        "headrace does not have tf.mlir",
        "tf.keras needs Keras",
        "headrace does not have tf.nn.absent",
        "headrace does not have tf.errors.absent",
        "`tensorflow` already means " + ("headrace.compat.v1" if v1 else "headrace"),
    ]


def test_another_tensorflow_is_displaced_only_on_request_and_before_it_is_imported(tmp_path):
    write_files(tmp_path, {"tensorflow/__init__.py": "print('the real one')"})
    install = "headrace.install_as_tensorflow()"
    early = python("-c", f"import headrace; {install}; import tensorflow", cwd=tmp_path)
    assert output(early) == ""
    late = python("-c", f"import headrace, tensorflow; {install}", cwd=tmp_path)
    assert late.stdout == "the real one\n"
    assert "RuntimeError: A real TensorFlow is already imported. Restart" in late.stderr


def test_the_wheel_holds_all_of_headrace_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    wheel = hatchling.build.build_wheel(str(tmp_path))
    assert wheel.endswith("-py3-none-any.whl")
    with zipfile.ZipFile(tmp_path / wheel) as archive:
        names = archive.namelist()
    tops = {name.split("/")[0] for name in names}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"headrace", "headrace-stubs"}
    files = [x for x in (ROOT / "headrace").rglob("*.*") if "__pycache__" not in x.parts]
    assert {x.relative_to(ROOT).as_posix() for x in files if x.name[0] != "."} <= {*names}
    assert {"headrace/py.typed", "headrace-stubs/train.pyi"} <= {*names}


def test_compat_modules_lead_back_to_the_two_apis():
    assert headrace.compat.v2 is tf.compat.v2 is headrace
    assert tf.compat.v1 is tf.compat.v2.compat.v1 is tf
    assert importlib.import_module("headrace.compat.v2.errors") is headrace.errors
    assert headrace.errors.__name__ == "headrace.errors"


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("headrace.mlir", r"headrace does not have tf\.mlir\. If TensorFlow has it, it is not"),
        ("tf.nn.absent", r"headrace does not have tf\.compat\.v1\.nn\.absent\."),
        ("headrace.Session", r"It is a TF1 name: use tf\.compat\.v1\.Session\."),
        ("tf.placehodler", r"Did you mean placeholder\?"),
    ],
)
def test_a_missing_name_says_so(statement, message):
    with pytest.raises(AttributeError, match=message):
        eval(statement)


def test_a_missing_import_says_so():
    with pytest.raises(ImportError, match=r"It is a TF1 name: use tf\.compat\.v1\.Session\."):
        exec("from headrace import Session")
    assert importlib.util.find_spec("headrace.mlir") is None


def test_a_star_import_brings_the_names_that_load_on_use():
    names = {}
    exec("from headrace.compat.v1 import *", names)
    assert (names["ConfigProto"], names["errors"]) == (tf.ConfigProto, tf.errors)
