"""The flags of `headrace serve`."""

import pytest

from headrace._src.cli.serve import flags
from tests.processes import python

BASE = "--model_base_path=/m"


def test_tensorflow_servings_spellings_and_defaults():
    given = "--enable_batching --enable_model_warmup=false --rest_api_enable_cors_support=True"
    given += " --port 0 --rest_api_port=8501 --max_num_load_retries=-1 --prefer_tflite_model=0"
    warnings = []
    models, network = flags.read(
        [BASE, *given.split(), "--flush_filesystem_caches"], warnings.append
    )
    assert (models.enable_batching, models.enable_model_warmup) == (True, False)
    assert (models.model_name, models.max_num_load_retries) == ("default", -1)
    assert (network.port, network.rest_api_port, network.host) == (0, 8501, "127.0.0.1")
    assert (network.rest_api_enable_cors_support, network.enable_config_reload) == (True, False)
    assert warnings == ["--flush_filesystem_caches has no effect in headrace."]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "give --model_base_path"),
        ([BASE, "--enable_batching=yes"], "must be true or false"),
        ([BASE, "--rest_api=1"], "unrecognized"),
        ([BASE, "--port=65536"], "from 0 to 65535"),
        ([BASE, "--rest_api_port=8500"], "must differ"),
        ([BASE, "--host="], "must not be empty"),
        ([BASE, "--rest_api_num_threads=0"], "more than 0"),
        ([BASE, "--file_system_poll_wait_seconds=nan"], "must be a number"),
        ([BASE, "--mixed_precision=bfloat16"], "--mixed_precision is not supported"),
    ],
)
def test_a_bad_flag(arguments, words, capsys):
    with pytest.raises(SystemExit, match="2"):
        flags.read(arguments, print)
    assert words in capsys.readouterr().err


def test_each_flag_is_explained():
    actions = flags.make_parser()._actions
    assert [x.dest for x in actions if not x.help.partition(" (default")[0]] == []


def test_without_the_extra_the_client_imports_and_the_server_says_what_to_install():
    code = f"""if True:
        import sys
        sys.modules.update(dict.fromkeys(["grpc", "httptools", "msgspec", "uvloop"]))
        import headrace.serving_client
        print({{"google.protobuf", "llvmlite"}} & sys.modules.keys())
        from headrace._src.cli.serve.command import serve
        serve(["{BASE}"])
    """
    done = python("-c", code)
    assert (done.returncode, done.stdout) == (1, "set()\n")
    assert done.stderr.endswith('run: pip install ".[serving]"\n')
