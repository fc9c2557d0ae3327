"""What tests/promises lists still works. `make promises` adds new names and flags to it."""

import grpc
import pytest

from tests.processes import ROOT, output, python
from tests.serving import sample_models
from tests.serving.endpoints import config_text, core_of, in_process
from tools import promises


def test_no_name_or_flag_is_gone_or_changed():
    assert output(python("-m", "tools.promises", "--check", cwd=ROOT)) == ""


def test_each_route_answers(tmp_path):
    def answers(method, path, body=None):
        if method != "GRPC":
            return server.fetch(path, body).status == 200
        call = server.channel.unary_unary(path).future(b"", timeout=60)
        return call.code() != grpc.StatusCode.UNIMPLEMENTED

    sample_models.save_half_plus(tmp_path / "m/1")
    (monitoring := tmp_path / "monitoring").write_text("prometheus_config { enable: true }")
    config = config_text([tmp_path / "m"], 'version_labels { key: "stable" value: 1 }')
    core = core_of({}, model_config=config, monitoring_config_file=str(monitoring))
    assert core.wait_until_ready(60)
    _, *routes = (promises.FOLDER / "routes.txt").read_text().splitlines()
    with in_process(core, enable_grpc_healthcheck_service=True) as server:
        assert [route for route in routes if not answers(*route.split(" ", 2))] == []
        assert not answers("GRPC", "/tensorflow.serving.ModelService/Absent")


@pytest.mark.parametrize(
    ("new", "is_kept"),
    [
        ("(a, b=1, c=2, *, d=3, e=4, **more)", True),
        ("(a=0, b=1, d=3)", True),
        ("(a, b=1)", False),
        ("(a, b=2, *, d=3)", False),
        ("(a, b, *, d=3)", False),
        ("(x, b=1, *, d=3)", False),
        ("(a, c=0, b=1, *, d=3)", False),
        ("(a, *, b=1, d=3)", False),
        ("(a, /, b=1, *, d=3)", False),
        ("(a, b=1, *, d=3, e)", False),
    ],
)
def test_which_signatures_keep_a_promise(new, is_kept):
    old = promises.parsed("(a, b=1, *, d=3)")
    assert promises.accepts_all_calls(promises.parsed(new), old) is is_kept


def test_what_is_broken_is_named():
    names = "[tf]\nabsent int8\nabs(y)\nModule\n    .name .gone\n[tf.nn]\n= tf: abs"
    assert list(promises.broken_names(names)) == [
        "tf.absent is gone.",
        "tf.abs(y) has become (x, name=None).",
        "tf.Module.gone is gone.",
        "tf.nn.abs is gone.",
    ]
    old = "c -a: optional value choice=x\nc -b: required value\nc -c: optional switch"
    new = "c -a: optional value choice=y\nc -b: optional value\nc -d: required value"
    assert list(promises.broken_commands(old, new)) == [
        "c -a is no longer choice=x.",
        "c -c is gone.",
        "c -d is new, and required.",
    ]
