"""`headrace serve` as a process, on what users of TensorFlow Serving complain of.

How quick it is in the same cases is measured by benchmarks/serving_reports.py.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import headrace as tf
from headrace._src.formats import serving_apis as apis
from headrace._src.serving import config
from headrace.serving_client import Client
from tests.processes import ROOT, headrace
from tests.serving import sample_models
from tests.serving.endpoints import Endpoint, as_process, config_text, eventually, predict_request

QUICK_POLLS = "--file_system_poll_wait_seconds=0.02"


def serving(folder, *flags, **options):
    return as_process("--model_name=m", f"--model_base_path={folder}", *flags, **options)


def offset(server):
    return server.ask("/v1/models/m:predict", {"inputs": [[0]]})[1].get("outputs", [[None]])[0][0]


@contextlib.contextmanager
def steady_load(server):
    """Gives the offsets that were answered, by both protocols. A failure raises at the end."""
    answers, is_over = [], threading.Event()

    def repeat(ask):
        while not is_over.is_set():
            answers.append(ask())

    request, predict = predict_request("m", x=[[0.0]]), server.rpc("Predict")
    with Client(server.url, "m") as client, ThreadPoolExecutor() as pool:
        askers = (
            lambda: client.predict([[0]]).item(),
            lambda: predict(request).outputs["y"].float_val[0],
        )
        runs = [pool.submit(repeat, ask) for ask in askers]
        try:
            yield answers
        finally:
            is_over.set()
        for run in runs:
            run.result()


def test_a_half_copied_version_goes_live_only_when_whole(tmp_path):
    sample_models.save_half_plus(tmp_path / "m/1", 1.0)
    whole, copy = sample_models.save_half_plus(tmp_path / "whole", 2.0), tmp_path / "m/2"
    with serving(tmp_path / "m") as server, steady_load(server) as answers:
        copy.mkdir()
        shutil.copy(whole / "saved_model.pb", copy)
        time.sleep(5)
        assert set(answers) == {1}
        shutil.copytree(whole / "variables", copy / "variables")
        eventually(lambda: answers[-1] == 2, 30)  # Sooner than the minute between retries.


@pytest.mark.parametrize("flags", [[], ["--enable_batching"]])
def test_no_request_fails_across_a_hundred_swaps(tmp_path, flags):
    sources = [sample_models.save_half_plus(tmp_path / str(x), float(x)) for x in (0, 1)]
    shutil.copytree(sources[0], tmp_path / "m/0")
    with serving(tmp_path / "m", QUICK_POLLS, *flags) as server, steady_load(server) as answers:
        for version in range(1, 101):
            shutil.copytree(sources[version % 2], tmp_path / "new").rename(
                tmp_path / f"m/{version}"
            )
            eventually(lambda x=version: offset(server) == x % 2)
    assert set(answers) == {0, 1}


def resident_megabytes(server):
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(server.process.pid)])) / 1024


def test_memory_returns_and_other_models_go_on(tmp_path):
    def reload(folders):
        wanted = config.as_server_config(config_text(folders)).SerializeToString()
        server.rpc("HandleReloadConfigRequest")(apis.ReloadConfigRequest(config=wanted))

    small = sample_models.save_half_plus(tmp_path / "m/1").parent
    large = [sample_models.save_ballast(tmp_path / f"{x}/1", 50).parent for x in "abcde"]
    with serving(small, "--enable_config_reload") as server, steady_load(server) as answers:
        eventually(lambda: len(answers) > 10)
        start = resident_megabytes(server)
        for _ in range(3):
            reload([small, *large])
            for name in "abcde":
                assert server.ask(f"/v1/models/{name}:predict", {"inputs": [5]})[1] == {
                    "outputs": [1000]
                }
            assert resident_megabytes(server) > start + 200
            reload([small])
            eventually(lambda: resident_megabytes(server) < start + 30, 20)


def turns_for(server, seconds):
    """About how many turns of the spinner's loop take that long."""
    turns = 1000
    while True:
        start = time.monotonic()
        assert server.status("/v1/models/m:predict", {"inputs": turns}) == 200
        if (taken := time.monotonic() - start) > seconds / 2:
            return int(turns * seconds / taken)
        turns *= 2


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_drains_the_requests_in_flight(tmp_path, number):
    folder = sample_models.save_spinner(tmp_path / "m/1").parent
    with serving(folder) as server, ThreadPoolExecutor() as pool:
        turns = turns_for(server, 2)
        by_rest = pool.submit(server.status, "/v1/models/m:predict", {"inputs": turns})
        by_grpc = server.rpc("Predict").future(predict_request("m", x=np.int64(turns)))
        time.sleep(0.4)
        server.process.send_signal(number)
        eventually(lambda: server.status("/livez") is None)
        assert not by_rest.done()
        with pytest.raises(grpc.RpcError):
            server.rpc("Predict")(predict_request("m", x=np.int64(1)), timeout=60)
        assert (by_rest.result(), by_grpc.code()) == (200, grpc.StatusCode.OK)
        assert server.process.wait(10) == 0


def test_a_request_that_never_ends_does_not_outlast_the_drain(tmp_path):
    folder = sample_models.save_spinner(tmp_path / "m/1").parent
    with serving(folder, "--drain_timeout_seconds=0.2") as server:
        endless = server.rpc("Predict").future(predict_request("m", x=np.int64(2**60)))
        time.sleep(0.4)
        server.process.terminate()
        assert server.process.wait(20) == 0
        assert endless.exception()


def test_expired_calls_are_dropped_unrun(tmp_path):
    folder = sample_models.save_spinner(tmp_path / "m/1").parent
    with serving(folder, "--grpc_max_threads=1") as server:
        predict, quick = server.rpc("Predict"), predict_request("m", x=np.int64(0))
        endless = predict_request("m", x=np.int64(2**60))
        [before] = predict(quick).outputs["calls"].int_val
        calls = [predict.future(endless, timeout=3)]
        time.sleep(0.4)
        calls += [predict.future(quick, timeout=0.1) for _ in range(50)]
        assert {call.code() for call in calls} == {grpc.StatusCode.DEADLINE_EXCEEDED}
        assert predict(quick, timeout=60).outputs["calls"].int_val[0] - before in (1, 2)


def test_it_is_live_at_once_and_ready_only_when_predictions_work(tmp_path):
    whole = sample_models.save_half_plus(tmp_path / "whole")
    (tmp_path / "m").mkdir()
    with serving(tmp_path / "m", QUICK_POLLS, waits=False) as server:
        assert server.ask("/readyz") == server.ask("/healthz") == (503, {"ready": False})
        whole.rename(tmp_path / "m/1")
        eventually(lambda: server.status("/readyz") == 200)
        assert offset(server) == 2


def test_a_large_image(tmp_path):
    def build():
        x = tf.compat.v1.placeholder(tf.int32, [None] * 4)
        return sample_models.predicting({"x": x}, {"y": tf.reduce_sum(x, [1, 2, 3])})

    image = np.random.default_rng(0).integers(256, size=(1, 1024, 1024, 3))
    with serving(sample_models.save(tmp_path / "m/1", build).parent) as server:
        reply = server.ask("/v1/models/m:predict", {"instances": image.tolist()})
    assert reply == (200, {"predictions": [image.sum()]})


def test_it_ends_with_a_reason_if_it_cannot_serve(tmp_path):
    (tmp_path / "m/1").mkdir(parents=True)
    (tmp_path / "m/1/saved_model.pb").write_bytes(b"\x01nonsense")
    endpoint = Endpoint()
    endpoint.channel.close()
    for flag, words in [
        (f"--model_base_path={tmp_path}/m", "saved_model.pb"),
        (f"--model_config_file={tmp_path}/absent", "absent"),
    ]:
        done = headrace(
            "serve", flag, f"--port={endpoint.ports['port']}", "--max_num_load_retries=0"
        )
        assert done.returncode == 1
        assert words in done.stderr
        assert "Traceback" not in done.stderr


def pip(*arguments):
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, ROOT)
    [path] = folder.glob("*-py3-none-any.whl")
    return path


@pytest.mark.parametrize(
    "platforms", ["macosx_14_0_arm64", "manylinux2014_aarch64 manylinux_2_28_aarch64"]
)
def test_what_it_needs_has_wheels_for_arm(wheel, tmp_path, platforms):
    chosen = [f"--platform={name}" for name in platforms.split()]
    dry = "--dry-run", "--report=-", "--only-binary=:all:", f"--target={tmp_path}"
    report = json.loads(pip("install", *dry, *chosen, f"{wheel}[serving]"))
    names = {x["metadata"]["name"].lower() for x in report["install"]}
    assert {"grpcio", "uvloop", "llvmlite", "pillow"} <= names


def test_a_fresh_install_serves(wheel, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    python = tmp_path / "env/bin/python"
    pip("--python", python, "install", "--no-compile", "--only-binary=:all:", f"{wheel}[serving]")
    folder = sample_models.save_half_plus(tmp_path / "m/1").parent
    alone = {"python": python, "cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ""}}
    with serving(folder, **alone) as server:
        assert (offset(server), server.status("/")) == (2, 200)
