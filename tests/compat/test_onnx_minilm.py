"""The ONNX build of all-MiniLM-L6-v2: it runs as in ONNX Runtime, trains and serves."""

import os

import numpy as np
import onnxruntime
import pytest

import headrace as tf
from tests.serving.endpoints import config_text, core_of, in_process

pytestmark = pytest.mark.usefixtures("eager")


@pytest.fixture(scope="module")
def path():
    if given := os.environ.get("MINILM_ONNX"):
        return given
    hub = pytest.importorskip("huggingface_hub", reason="Needs huggingface_hub, or MINILM_ONNX.")
    return hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def tokens(batch, length):
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, length))
    mask = np.ones_like(ids)
    mask[0, length // 2 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}


def test_it_is_one_stage_that_matches_onnx_runtime(path, monkeypatch, capfd):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    monkeypatch.setenv("HEADRACE_DEBUG", "1")
    model, session = tf.onnx.load(path), onnxruntime.InferenceSession(path)
    for feeds in (tokens(1, 7), tokens(8, 32)):
        (wanted,) = session.run(None, feeds)
        np.testing.assert_allclose(model(**feeds)["last_hidden_state"], wanted, 0, 2e-5)
    stages = [line for line in capfd.readouterr().err.splitlines() if line.endswith(" stage")]
    assert stages[-1:] == ["native stage"] and stages.count("native stage") == 1


def test_it_trains_and_the_result_serves(path, tmp_path):
    model, feeds = tf.onnx.load(path), tokens(8, 16)
    optimizer = tf.compat.v1.train.AdamOptimizer(1e-4)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            logits = tf.reduce_mean(model(**feeds)["last_hidden_state"], 1)[:, :2]
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits([0, 1] * 4, logits)
            loss = tf.reduce_mean(losses)
        variables = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return loss

    losses = [float(step()) for _ in range(6)]
    assert losses[-1] < losses[0] / 2
    tf.saved_model.save(model, tmp_path / "minilm" / "1")
    core = core_of({}, model_config=config_text([tmp_path / "minilm"]))
    assert core.wait_until_ready(120)
    with in_process(core) as server:
        for feeds in (tokens(1, 5), tokens(2, 9)):
            body = {"inputs": {name: x.tolist() for name, x in feeds.items()}}
            reply = server.ask("/v1/models/minilm:predict", body)[1]["outputs"]
            np.testing.assert_allclose(reply, model(**feeds)["last_hidden_state"], 0, 2e-5)
