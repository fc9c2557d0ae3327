"""Quantized models in ONNX's QDQ form, on ONNX Runtime."""

from collections import Counter

import pytest

import headrace.compat.v1 as tf
from headrace._src.export import lowering, targets
from headrace._src.export.model import DEFAULT_SIGNATURE
from tests.export.harness import Case, feeds_of
from tests.export.test_quantizer import CASES, assert_near, marked, weights

onnx, onnxruntime = map(pytest.importorskip, ("onnx", "onnxruntime"))


def upsampled(x):
    x = tf.nn.depthwise_conv2d(x, weights(5, 5, 48, 1), [1] * 4, "SAME")
    return tf.nn.conv2d_transpose(x, weights(3, 3, 7, 48), [tf.shape(x)[0], 8, 8, 7], 2)


def written(signature, folder):
    target = targets.find("onnx")
    target.write(lowering.lower({DEFAULT_SIGNATURE: signature}, target), folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("name", [*CASES, "upsampled"])
def test_the_file_means_what_the_markers_do(name, calibrated, tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")
    case = CASES.get(name) or Case(upsampled, [(None, 4, 4, 48)])
    signature, feeds = marked(case, calibrated)[1], feeds_of(case, 3)
    path, options = written(signature, tmp_path), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.x64quantprecision", "1")  # Or AVX2's sums saturate.
    results = onnxruntime.InferenceSession(path, options).run(None, feeds)
    assert_near(dict(zip(signature.outputs, results, strict=True)), signature.run(feeds), 0.015)
    stored = map(onnx.numpy_helper.to_array, onnx.load(path).graph.initializer)
    assert {x.dtype.name for x in stored if x.size >= 1024} <= {"int8"}


@pytest.mark.parametrize("name", ["classifier", "residual"])
def test_the_runtime_finds_an_integer_kernel_for_every_layer(name, tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "fused.onnx"), 3
    onnxruntime.InferenceSession(written(marked(CASES[name])[1], tmp_path), options)
    types = Counter(node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node)
    assert (types["QLinearConv"], types["QGemm"]) == {"classifier": (1, 2), "residual": (4, 0)}[
        name
    ]
    assert not types.keys() & {"Conv", "FusedConv", "Gemm"}
