"""Servers on loopback, in this process or in their own, and ways to call them."""

import contextlib
import http.client
import json
import socket
import subprocess
import sys
import time

import grpc

from headrace import serving
from headrace._src.formats import serving_apis as apis, tensors

RESPONSES = {
    "PredictionService/Predict": apis.PredictResponse,
    "PredictionService/PredictStreamed": apis.PredictResponse,
    "PredictionService/Classify": apis.ClassificationResponse,
    "PredictionService/Regress": apis.RegressionResponse,
    "PredictionService/MultiInference": apis.MultiInferenceResponse,
    "PredictionService/GetModelMetadata": apis.GetModelMetadataResponse,
    "ModelService/GetModelStatus": apis.GetModelStatusResponse,
    "ModelService/HandleReloadConfigRequest": apis.ReloadConfigResponse,
}


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never came true."
        time.sleep(0.005)
    return value


def predict_request(name, signature_name="", **inputs):
    spec = {"name": name, "signature_name": signature_name}
    protos = {key: tensors.make_tensor_proto(value) for key, value in inputs.items()}
    return apis.PredictRequest(model_spec=spec, inputs=protos)


def config_text(folders, extra=""):
    entry = 'config {{ name: "{}" base_path: "{}" model_platform: "tensorflow" {} }}'
    return f"model_config_list {{ {' '.join(entry.format(x.name, x, extra) for x in folders)} }}"


def open_channel(target, credentials=None):
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
    if credentials:
        return grpc.secure_channel(target, credentials, options)
    return grpc.insecure_channel(target, options)


def rpc(channel, name):
    """A method, which takes a message or its bytes."""
    [path] = [path for path in RESPONSES if path.endswith(f"/{name}")]
    return (channel.unary_stream if name == "PredictStreamed" else channel.unary_unary)(
        f"/tensorflow.serving.{path}",
        lambda request: request if isinstance(request, bytes) else request.SerializeToString(),
        RESPONSES[path].FromString,
    )


class Endpoint:
    def __init__(self):
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            self.ports = {"port": a.getsockname()[1], "rest_api_port": b.getsockname()[1]}
        self.address = "127.0.0.1", self.ports["rest_api_port"]
        self.url = "http://{}:{}".format(*self.address)
        self.target = f"127.0.0.1:{self.ports['port']}"
        self.channel = open_channel(self.target)

    def fetch(self, path, body=None, headers=(), method=None):
        """The reply, with its body in `data`."""
        body = json.dumps(body) if isinstance(body, dict) else body
        with contextlib.closing(http.client.HTTPConnection(*self.address, 60)) as connection:
            method = method or ("GET" if body is None else "POST")
            connection.request(method, path, body, dict(headers))
            reply = connection.getresponse()
            reply.data = reply.read()
            return reply

    def ask(self, path, body=None, **options):
        reply = self.fetch(path, body, **options)
        return reply.status, json.loads(reply.data)

    def status(self, path, body=None):
        """None if nothing listens."""
        with contextlib.suppress(ConnectionError):
            return self.fetch(path, body).status

    def connect(self):
        return socket.create_connection(self.address, 60)

    def rpc(self, name):
        return rpc(self.channel, name)


def core_of(models, **options):
    """A started core that also has these servables, by name, as version 1."""
    options = serving.ServerOptions(**{"model_config": "model_config_list {}", **options})
    core = serving.ServerCore(options).start()
    for name, model in models.items():
        core.manager.set_aspired_versions(name, {1: serving.FunctionLoader(lambda x=model: x)})
        assert core.manager.wait_until_available(name, timeout=60)
    return core


@contextlib.contextmanager
def in_process(core, **options):
    """It closes the core afterwards."""
    endpoint = Endpoint()
    endpoint.core = core
    network = serving.NetworkOptions(**endpoint.ports | options)
    with core, serving.Server(core, network) as endpoint.server, endpoint.channel:
        yield endpoint


@contextlib.contextmanager
def as_process(*flags, python=sys.executable, waits=True, **options):
    endpoint = Endpoint()
    ports = [f"--{name}={port}" for name, port in endpoint.ports.items()]
    command = [python, "-m", "headrace", "serve", *ports, *flags]
    with subprocess.Popen(command, **options) as endpoint.process, endpoint.channel:
        try:
            path = "/readyz" if waits else "/livez"
            eventually(lambda: endpoint.process.poll() is not None or endpoint.status(path) == 200)
            yield endpoint
        finally:
            endpoint.process.kill()
