"""`headrace run` does what `python` does."""

import py_compile
import signal
import tomllib
import zipapp

import pytest

from tests.processes import ROOT, headrace, output, python, run_code, write_files

DESCRIBE = """
    import __main__, sys
    print(sys.argv, sys.path, __name__, __file__, __package__, __spec__ and __spec__.name)
    print(type(__loader__), type(__builtins__), sorted(globals()), vars(__main__) is globals())
"""


def outcome(done):
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    "command",
    [
        ["app/__main__.py", "--v1", "-m", "--", "--help", "--v", "", "run"],
        ["link.py"],
        ["app.pyc"],
        ["app", "x"],
        ["app.pyz", "x"],
        ["-m", "app", "--version"],
        ["-m", "app.tool", "-m", "x"],
        ["-m", "absent"],
    ],
    ids=" ".join,
)
def test_a_program_sees_what_it_would_under_python(tmp_path, command):
    write_files(tmp_path, {"app/__main__.py": DESCRIBE, "app/tool.py": DESCRIBE})
    (tmp_path / "link.py").symlink_to("app/tool.py")
    zipapp.create_archive(tmp_path / "app")
    py_compile.compile(tmp_path / "app/tool.py", tmp_path / "app.pyc")
    expected = python(*command, cwd=tmp_path)
    assert expected.stdout or command == ["-m", "absent"]
    assert outcome(headrace("run", *command, cwd=tmp_path)) == outcome(expected)


def test_a_program_on_standard_input(tmp_path):
    source = "import sys; print(sys.argv, sys.path, __name__, __file__); sys.exit(3)"
    options = {"cwd": tmp_path, "input": source}
    expected = python("-", "a", "--v1", **options)
    assert outcome(headrace("run", "-", "a", "--v1", **options)) == outcome(expected)


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("import sys; sys.exit(7)", 7),
        ("def fail():\n    1 / 0\nfail()", 1),
        ("def broken(:", 1),
        ("import signal; signal.raise_signal(signal.SIGINT)", -signal.SIGINT),
        ("import sys; sys.excepthook = lambda *a: print(a[2].tb_lineno)\n\n[][0]", 1),
    ],
    ids=["exit", "exception", "syntax error", "ctrl-c", "own hook"],
)
def test_a_program_ends_as_it_would_under_python(tmp_path, source, status):
    write_files(tmp_path, {"script.py": source})
    done = headrace("run", "script.py", cwd=tmp_path)
    assert done.returncode == status
    assert outcome(done) == outcome(python("script.py", cwd=tmp_path))


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_children_see_the_alias_and_the_main_modules_classes(tmp_path, method):
    script = """
        import atexit, concurrent.futures, multiprocessing, pickle, sys
        import tensorflow as tf

        class Job:
            def run(self):
                return tf.__name__, tf.__version__, tf.resource_variables_enabled()

        if __name__ == "__main__":
            context = multiprocessing.get_context(sys.argv[1])
            with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
                print(*pool.submit(Job().run).result())
            atexit.register(lambda: print(pickle.loads(pickle.dumps(Job)) is Job))
    """
    write_files(tmp_path, {"script.py": script})
    done = headrace("run", "script.py", method, cwd=tmp_path)
    assert output(done) == "headrace.compat.v1 1.15.5 False\nTrue\n"


@pytest.mark.parametrize("first", ["", "import joblib"])
def test_joblibs_workers_see_the_alias(first):
    script = f"""
        {first}
        import headrace
        headrace.install_as_tensorflow()
        import joblib
        print(joblib.Parallel(2)([joblib.delayed(eval)("__import__('tensorflow').__name__")]))
    """
    assert run_code(script) == "['headrace']\n"


@pytest.mark.parametrize(
    ("flags", "name", "version"),
    [(["--v1"], "optimizers", "1.15.5"), (["--v2"], "Session", "2.22.0"), ([], "add", "2.22.0")],
)
def test_a_flag_overrides_the_source(flags, name, version):
    source = f"import tensorflow as tf\nprint(tf.__version__)\nlambda: tf.{name}"
    assert output(headrace("run", *flags, "/dev/stdin", input=source)) == f"{version}\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["run", "absent.py"], "can't open file 'absent.py': No such file"),
        (["run", "--v1", "--v2", "x.py"], "not allowed with argument --v1"),
        (["run"], "required: SCRIPT"),
        ([], "required: COMMAND"),
    ],
)
def test_a_bad_command_line_gets_a_short_error(tmp_path, arguments, complaint):
    done = headrace(*arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert complaint in done.stderr
    assert len(done.stderr.splitlines()) <= 2


def test_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert output(python("-m", "headrace", "--version")) == f"headrace {version}\n"
