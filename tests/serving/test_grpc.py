"""PredictionService, ModelService, health and TLS."""

import json
import re
import subprocess
import tempfile

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import headrace as tf
from headrace import serving
from headrace._src.formats import serving_apis as apis, tensors
from headrace._src.serving import config
from tests import manual
from tests.processes import ROOT
from tests.serving import sample_models
from tests.serving.endpoints import (
    config_text,
    core_of,
    in_process,
    open_channel,
    predict_request,
    rpc,
)

CLASSIFY, REGRESS = "tensorflow/serving/classify", "tensorflow/serving/regress"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return sample_models.save_half_plus(tmp_path_factory.mktemp("models") / "half/7").parent


@pytest.fixture(scope="module")
def server(folder):
    text = config_text([folder], 'version_labels { key: "stable" value: 7 }')
    core = core_of({"echo": sample_models.echo()}, model_config=text)
    assert core.wait_until_ready(60)
    with in_process(core, rest_api_port=0) as endpoint:
        yield endpoint


def examples(*values):
    listed = [{"features": {"feature": {"x": {"float_list": {"value": [x]}}}}} for x in values]
    return {"example_list": {"examples": listed}}


def task(method, signature, name="half", **spec):
    return {
        "method_name": method,
        "model_spec": {"name": name, "signature_name": signature, **spec},
    }


@pytest.mark.parametrize("choice", [{}, {"version": {"value": 7}}, {"version_label": "stable"}])
def test_predict(server, choice):
    request = predict_request("half", x=[[1.0], [2.0]])
    request.model_spec.MergeFrom(apis.ModelSpec(**choice))
    response = server.rpc("Predict")(request)
    assert response.outputs["y"].float_val == [2.5, 3.0]
    assert tensors.to_shape(response.outputs["y"].tensor_shape) == (2, 1)
    spec = apis.ModelSpec(name="half", version={"value": 7}, signature_name="serving_default")
    assert response.model_spec == spec


@pytest.mark.parametrize("timeout", [None, 10**9])
def test_compiled_code_takes_any_deadline(server, timeout):
    warmed_up = predict_request("half", x=[[2.0]])
    assert server.rpc("Predict")(warmed_up, timeout).outputs["y"].float_val == [3]


@pytest.mark.parametrize("dtype", ["bool", "float16", "float64", "int8", "uint16", "uint64"])
def test_values_come_back_in_their_typed_field(server, dtype):
    x = np.array([[0, 1], [1, 1]], dtype)
    proto = server.rpc("Predict")(predict_request("echo", dtype, x=x)).outputs["x"]
    assert not proto.tensor_content
    np.testing.assert_array_equal(tensors.to_array(proto), x, strict=True)


def test_a_filter_a_large_message_and_a_filled_shape(server):
    request = predict_request("echo", "pair", n=1, s_bytes=[b"\xff" * 5_000_000])
    request.output_filter.append("s_bytes")
    outputs = server.rpc("Predict")(request).outputs
    assert (list(outputs), outputs["s_bytes"].string_val) == (["s_bytes"], [b"\xff" * 5_000_000])
    filled = server.rpc("Predict")(with_shape([10, 100], "sum", x=2.0))
    assert filled.outputs["x"].float_val == [2000]


def test_classify_regress_and_both(server):
    spec, given = {"name": "half", "signature_name": "regress"}, examples(2, 4)
    regressed = server.rpc("Regress")(apis.RegressionRequest(model_spec=spec, input=given))
    assert [x.value for x in regressed.result.regressions] == [3, 4]
    spec["signature_name"] = "classify"
    classified = server.rpc("Classify")(apis.ClassificationRequest(model_spec=spec, input=given))
    last = classified.result.classifications[1].classes
    assert [(x.label, x.score) for x in last] == [("low", -4), ("high", 4)]
    tasks = [task(REGRESS, "regress"), task(CLASSIFY, "classify")]
    a, b = server.rpc("MultiInference")(
        apis.MultiInferenceRequest(tasks=tasks, input=given)
    ).results
    assert (a.regression_result, a.model_spec) == (regressed.result, regressed.model_spec)
    assert (b.classification_result, b.model_spec.version.value) == (classified.result, 7)


def test_metadata_and_status(server):
    spec = {"name": "half"}
    request = apis.GetModelMetadataRequest(model_spec=spec, metadata_field=["signature_def"])
    packed = server.rpc("GetModelMetadata")(request).metadata["signature_def"]
    assert packed.type_url == "type.googleapis.com/tensorflow.serving.SignatureDefMap"
    assert (
        apis.SignatureDefMap.FromString(packed.value).signature_def["regress"].method_name
        == REGRESS
    )
    response = server.rpc("GetModelStatus")(apis.GetModelStatusRequest(model_spec=spec))
    assert [(x.version, x.state) for x in response.model_version_status] == [(7, 30)]


def test_a_stream(server):
    responses = server.rpc("PredictStreamed")(predict_request("echo", "count", x=9))
    assert [next(responses).outputs["x"].int_val for _ in range(3)] == [[0], [1], [2]]
    with pytest.raises(grpc.RpcError, match="OUT_OF_RANGE"):
        next(responses)


def with_shape(shape, signature="", **inputs):
    request = predict_request("echo", signature, **inputs)
    for proto in request.inputs.values():
        proto.tensor_shape.CopyFrom(tensors.shape_proto(shape))
    return request


def filtered(*names):
    request = predict_request("half", x=1.0)
    request.output_filter.extend(names)
    return request


def several(*tasks):
    return apis.MultiInferenceRequest(tasks=tasks, input=examples(1))


BAD = "INVALID_ARGUMENT"
REFUSED = [
    ("Predict", b"\xff", BAD, "not a PredictRequest"),
    ("Predict", b"", BAD, "Missing ModelSpec"),
    ("Predict", predict_request("absent"), "NOT_FOUND", "Latest(absent)"),
    ("Predict", predict_request("half", "absent"), "FAILED_PRECONDITION", "absent"),
    ("Predict", predict_request("half"), BAD, "Missing but required: {x}"),
    ("Predict", predict_request("half", x=1), BAD, "int32 is provided"),
    ("Predict", predict_request("echo", "fail", x=15), "DATA_LOSS", "It failed."),
    ("Predict", filtered("z"), BAD, "not found in signature: z"),
    ("Predict", filtered("y", "y"), BAD, "duplicate"),
    ("Predict", with_shape([10**5, 10**5], x=1.0), BAD, "bytes that it lacks"),
    ("Predict", with_shape([10**10, 0], x=np.float32([])), BAD, "bytes that it lacks"),
    ("Predict", with_shape([10**4], "string", x=b"a" * 10**4), BAD, "bytes that it lacks"),
    ("Predict", with_shape([6 * 10**6], "pair", n=1, s_bytes=b""), BAD, "bytes that it lacks"),
    ("Predict", with_shape([3], x=[1.0, 2.0]), BAD, "cannot have 8 bytes"),
    ("Predict", with_shape([None], x=1.0), BAD, "must be known"),
    ("Regress", apis.RegressionRequest(model_spec=task("", "regress")["model_spec"]), BAD, "empty"),
    ("MultiInference", several(), BAD, "from 1 to"),
    ("MultiInference", several(*[task(REGRESS, "regress")] * 2), BAD, "Duplicate"),
    ("MultiInference", several(task(REGRESS, "a"), task(REGRESS, "b", "echo")), BAD, "same model"),
    ("MultiInference", several(task("other", "regress")), "UNIMPLEMENTED", "other"),
    ("GetModelMetadata", apis.GetModelMetadataRequest(model_spec={"name": "half"}), BAD, "field"),
    (
        "GetModelStatus",
        apis.GetModelStatusRequest(model_spec={"name": "a"}),
        "NOT_FOUND",
        "model a",
    ),
    ("HandleReloadConfigRequest", b"", "PERMISSION_DENIED", "--enable_config_reload"),
]


@pytest.mark.parametrize(("method", "message", "code", "words"), REFUSED, ids=range(len(REFUSED)))
def test_a_refusal(server, method, message, code, words):
    with pytest.raises(grpc.RpcError) as raised:
        server.rpc(method)(message)
    assert raised.value.code().name == code
    assert words in raised.value.details()


def test_reload_content_and_channel_arguments_on_a_socket(folder):
    options = {
        "enable_config_reload": True,
        "enable_serialization_as_tensor_content": True,
        "grpc_channel_arguments": "grpc.max_receive_message_length=999,grpc.primary_user_agent=a",
    }
    with (
        tempfile.TemporaryDirectory() as short,  # A socket's path has few characters.
        in_process(core_of({}), port=0, grpc_socket_path=f"{short}/s", **options),
        open_channel(f"unix:{short}/s") as channel,
    ):
        wanted = config.as_server_config(config_text([folder])).SerializeToString()
        reload, predict = rpc(channel, "HandleReloadConfigRequest"), rpc(channel, "Predict")
        assert reload(apis.ReloadConfigRequest(config=wanted)).status.error_code == 0
        y = predict(predict_request("half", x=2.0)).outputs["y"]
        assert (y.tensor_content, y.float_val) == (np.float32(3).tobytes(), [])
        with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
            predict(predict_request("half", x=np.arange(999.0)))
        with pytest.raises(grpc.RpcError, match="multiple times"):
            reload(apis.ReloadConfigRequest(config=wanted * 2))


def test_health_follows_readiness_and_a_watcher_does_not_hold_up_the_end(server):
    request = health_pb2.HealthCheckRequest()
    with pytest.raises(grpc.RpcError, match="UNIMPLEMENTED"):
        health_pb2_grpc.HealthStub(server.channel).Check(request)
    core, ports = (
        serving.ServerCore(serving.ServerOptions(model_config="model_config_list {}")),
        server.ports,
    )
    options = serving.NetworkOptions(
        port=ports["rest_api_port"], enable_grpc_healthcheck_service=True
    )
    with (
        serving.Server(core, options) as other,
        open_channel("{}:{}".format(*server.address)) as channel,
    ):
        states = health_pb2_grpc.HealthStub(channel).Watch(request)
        assert next(states).status == health_pb2.HealthCheckResponse.NOT_SERVING
        with core:
            assert next(states).status == health_pb2.HealthCheckResponse.SERVING
            other.stop()
            assert next(states).status == health_pb2.HealthCheckResponse.NOT_SERVING


@pytest.mark.needs("openssl")
def test_tls_with_client_certificates(tmp_path):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=a"
    )
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    key, cert = ((tmp_path / name).read_text() for name in ("key", "cert"))
    sample = manual.blocks(ROOT / "docs/serving.md", "protobuf")[-1]
    filled = re.sub('"-----BEGIN (.).*', lambda x: json.dumps(key if x[1] == "P" else cert), sample)
    (tmp_path / "ssl").write_text(filled)
    core, request = core_of({"echo": sample_models.echo()}), predict_request("echo", x=1.0)
    with in_process(core, ssl_config_file=str(tmp_path / "ssl")) as server:
        known = grpc.ssl_channel_credentials(cert.encode(), key.encode(), cert.encode())
        with open_channel(server.target, known) as channel:
            assert rpc(channel, "Predict")(request).outputs["x"].float_val == [1]
        for credentials in (grpc.ssl_channel_credentials(cert.encode()), None):
            with open_channel(server.target, credentials) as channel:
                with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
                    rpc(channel, "Predict")(request)


def test_bad_settings_are_named(server, tmp_path):
    (tmp_path / "ssl").write_text('server_key: "a" server_cert: "b" client_verify: true')
    for options, words in [
        ({"ssl_config_file": str(tmp_path / "ssl")}, "must have a custom_ca"),
        ({"grpc_channel_arguments": "a"}, "NAME=VALUE"),
        ({}, "in use"),
    ]:
        network = serving.NetworkOptions(port=server.ports["port"], **options)
        with pytest.raises(tf.errors.OpError, match=words):
            serving.Server(server.core, network).start()
