"""The manual's samples that start Ray or listen on fixed ports."""

import contextlib
import json
import urllib.request

import headrace as tf
from tests import manual, outside
from tests.manual import command
from tests.on_ray import tasks
from tests.processes import ROOT, write_files

SUMMING_WORKER = """
    import headrace as tf
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    print(int(strategy.reduce("SUM", strategy.run(lambda: tf.constant(1)), axis=None)))
"""


def get(address):
    """None until the server is ready."""
    with contextlib.suppress(OSError):
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read()


@contextlib.contextmanager
def listening(command, folder, address):
    with manual.start(f"exec {command}", folder) as server:
        try:
            tasks.eventually(lambda: server.poll() is not None or get(address) is not None)
            assert server.poll() is None, server.stderr.read()
            yield
        finally:
            server.kill()


def save_model(folder):
    halve = tf.function(lambda x: x / 2, [tf.TensorSpec([None])])
    tf.saved_model.save(tf.Module(), str(folder), halve)


def test_the_classic_script_is_launched(tmp_path):
    manual.check_launch(command("launching.md", "headrace launch"), tmp_path, workers=4)


def test_two_workers_find_each_other(tmp_path):
    write_files(tmp_path, {"train.py": SUMMING_WORKER})
    first = command("strategies.md", "TF_CONFIG")
    workers = [manual.start(first.replace('"index": 0', f'"index": {n}'), tmp_path) for n in (0, 1)]
    assert list(map(manual.finish, workers)) == ["2\n", "2\n"]


def test_the_server_answers_curl(eager, tmp_path):
    outside.require("curl")
    save_model(tmp_path / "models/m/1")
    serve = command("serving.md", "headrace serve")
    with listening(serve, tmp_path, "http://localhost:8501/readyz"):
        reply = manual.run(command("serving.md", "curl"), tmp_path, no_proxy="*")
    assert json.loads(reply) == {"predictions": [0.5, 1.0, 2.5]}


def test_the_servers_config_files(eager, tmp_path):
    models, monitoring, _ = manual.blocks(ROOT / "docs/serving.md", "protobuf")
    files = {"models": models.replace("/models", str(tmp_path)), "monitoring": monitoring}
    write_files(tmp_path, {**files, "words/1/table.csv": "tea,3\n"})
    for version in "12":
        save_model(tmp_path / "m" / version)
    serve = "headrace serve --rest_api_port=8502 --port=8503"
    serve += " --model_config_file=models --monitoring_config_file=monitoring"
    with listening(serve, tmp_path, "http://localhost:8502/v1/models/m/labels/canary/metadata"):
        tasks.eventually(lambda: get("http://localhost:8502/readyz") is not None)
        canary = json.loads(get("http://localhost:8502/v1/models/m/labels/canary/metadata"))
        metrics = get("http://localhost:8502/monitoring/prometheus/metrics")
    assert canary["model_spec"]["version"] == "2" and b"words" in metrics


def test_tensorboard_shows_a_log(eager, tmp_path):
    with tf.summary.create_file_writer(str(tmp_path / "logs")).as_default():
        tf.summary.scalar("loss", 0.5, step=1)
    tags = "http://localhost:6006/data/plugin/scalars/tags"
    with listening(command("tensorboard.md", "tensorboard"), tmp_path, tags):
        tasks.eventually(lambda: b"loss" in get(tags))
