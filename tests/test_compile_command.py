"""`headrace compile` and `headrace devices`, with no GPU."""

import numpy as np
import pytest

import headrace as tf
from headrace._src.cli.compile import compile_model
from tests.gpu.ptxas import assemble
from tests.processes import headrace, output


@pytest.fixture
def model(eager, tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "auto")
    net = tf.Module()
    net.filters, net.weights = tf.Variable(tf.ones([3, 3, 1, 4])), tf.Variable(tf.ones([64, 5]))

    @tf.function(input_signature=[tf.TensorSpec([None, 4, 4, 1], name="image")])
    def serve(image):
        hidden = tf.nn.relu(tf.nn.conv2d(image, net.filters, 1, "SAME"))
        scores = tf.nn.softmax(tf.reshape(hidden, [-1, 64]) @ net.weights)
        return {"kinds": tf.unique(tf.argmax(scores, 1)).y * 2}

    tf.saved_model.save(net, str(tmp_path / "model"), serve)
    return str(tmp_path / "model")


def written(model, folder, *options):
    assert compile_model([model, "-o", str(folder), "--shape", "image=8,-1,4,1", *options]) == 0
    return (folder / "kernels.txt").read_text()


def test_cuda_lists_each_stage_and_kernel(model, tmp_path):
    index = written(model, tmp_path / "out", "--target", "cuda")
    assert "stage 2" in index
    assert ["cuBLAS", "product", "8x64x5", "MatMul"] in map(str.split, index.splitlines())
    (name,) = (line.split()[0] for line in index.splitlines() if "product 128x9x4" in line)
    assert ".target sm_80" in (tmp_path / "out" / f"{name}.ptx").read_text()


def test_the_ptx_assembles(model, tmp_path):
    written(model, tmp_path / "out", "--target", "cuda", "--arch", "sm_90")
    said = [assemble(x.read_bytes(), 90) for x in (tmp_path / "out").glob("*.ptx")]
    assert len(said) > 4
    assert all("registers" in text for text in said)


def test_cpu_writes_ir_and_assembly(model, tmp_path):
    index = written(model, tmp_path / "out", "--target", "cpu")
    names = [line.split()[0] for line in index.splitlines() if line.startswith(" ")]
    assert "@step(" in (tmp_path / "out" / f"{names[0]}.ll").read_text()
    for name in (x for x in names if x.startswith("kernel")):
        assert f"@{name}(" in (tmp_path / "out" / f"{name}.ll").read_text()
        assert f"{name}:" in (tmp_path / "out" / f"{name}.s").read_text()


def test_bad_input_writes_nothing(model, tmp_path, capsys):
    np.savez(tmp_path / "a.npz", other=np.zeros(1))
    for arguments, message in [
        ([model, "--shape", "picture=1"], "no input 'picture'"),
        ([model, "--shape", "image=1,5,5,1"], "must have [?, 4, 4, 1]"),
        ([model, "--samples", str(tmp_path / "a.npz")], "no array 'image'"),
        ([model, "--signature", "other"], "no signature 'other'"),
        ([str(tmp_path / "missing")], "missing"),
    ]:
        assert compile_model([*arguments, "--target", "cuda", "-o", str(tmp_path / "out")]) == 1
        assert message in capsys.readouterr().err
    assert sorted(x.name for x in tmp_path.iterdir()) == ["a.npz", "model"]
    assert compile_model([model, "--target", "cpu", "-o", model]) == 1
    assert "exists already" in capsys.readouterr().err


def test_a_model_that_refuses_zeros_is_told_of_samples(eager, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HEADRACE_JIT", "auto")
    parse = tf.function(lambda x: tf.strings.to_number(x), [tf.TensorSpec([1], tf.string)])
    tf.saved_model.save(tf.Module(), str(tmp_path / "model"), parse)
    assert compile_model([str(tmp_path / "model"), "--target=cuda", f"-o{tmp_path}/out"]) == 1
    assert "'serving_default' does not run on zeros. Give it --samples" in capsys.readouterr().err


def test_devices_says_why_there_is_no_gpu():
    cpu, reason = output(headrace("devices")).splitlines()
    assert cpu.startswith("CPU:0  ")
    assert reason.startswith("No GPU is in use, because ")
