"""Targets for small languages, programs, and what the model server is sent."""

import asyncio
import contextlib
import gzip
import json
import os
from unittest import mock

import numpy as np
from google.protobuf.message import DecodeError

import headrace as tf
from headrace import serving
from headrace._src.cli.check import command as check
from headrace._src.contrib.training import hparams
from headrace._src.formats import serving_apis as apis, serving_config
from headrace._src.formats.hparams import HParamDef
from headrace._src.ops.strings import re2
from headrace._src.serving import config, request_values, warmup
from headrace._src.serving.protocols import (
    http_connection,
    http_messages,
    json_requests,
    json_text,
    routes,
)
from tests.fuzz import mutation
from tests.fuzz.inputs import EXAMPLE, given
from tests.fuzz.judging import Target, put
from tests.serving import sample_models
from tests.serving.endpoints import predict_request

errors = tf.errors
MODEL = sample_models.echo()
SCRIPT = "import tensorflow as tf\nfrom . import a\ntry:\n  x = tf.nn\nexcept: x.gone(tf.Session)\n"
NOTEBOOK = json.dumps({"cells": [{"cell_type": "code", "source": ["%time x\n", SCRIPT]}]})
CONFIG = b"""model_config_list { config { name: "m" base_path: "/m" model_platform: "tensorflow"
    model_version_policy { specific { versions: 1 } } version_labels { key: "a" value: 1 } } }"""
TF_CONFIG = b'{"cluster":{"chief":["a:1"],"ps":{"0":"b:2"}},"task":{"type":"chief","index":0}}'
POST = b"POST /v1/models/m/versions/1:predict HTTP/1.1\r\n"
ZIPPED = gzip.compress(b"{}", mtime=0)
HTTP = [
    POST + b"content-length: 2\r\nexpect: 100-continue\r\n\r\n{}GET /v1/models/m HTTP/1.0\r\n\r\n",
    POST + b"transfer-encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\nx: y\r\n\r\n",
    POST + b"content-encoding: gzip\r\ncontent-length: %d\r\n\r\n%b" % (len(ZIPPED), ZIPPED),
    POST + b"connection: upgrade\r\nupgrade: h2c\r\ncontent-length: 2\r\n\r\n{}",
]


def as_text(read):
    return lambda data, folder: read(data.decode(errors="replace").replace("\0", ""))


def einsum(equation):
    with tf.Graph().as_default():
        tf.einsum(equation, *[tf.zeros([2, 2, 2])] * min(equation.count(",") + 1, 80))


def read_tf_config(text):
    with mock.patch.dict(os.environ, TF_CONFIG=text):
        tf.distribute.cluster_resolver.TFConfigClusterResolver().cluster_spec()
        tf.compat.v1.estimator.RunConfig()


def read_json_request(data, folder):
    request = json_text.read_request(data)
    if "examples" in request:
        request_values.read_examples(json_requests.read_examples(request))
    else:
        json_requests.read_inputs(request, MODEL.signature(json_requests.signature_name(request)))


def mutate_json(rng, data):
    return rng.choice([mutation.json_text, mutation.damaged])(rng, data)


def read_grpc_request(data, folder):
    with contextlib.suppress(DecodeError):  # gRPC itself answers that.
        request_values.read_inputs(apis.PredictRequest.FromString(data).inputs)


def predict_requests(folder):
    yield predict_request("m", x=np.float32([1, 2])).SerializeToString()
    yield predict_request("m", x=[b"a"], y=True).SerializeToString()


def example_requests(folder):
    examples = {"examples": [tf.train.Example.FromString(EXAMPLE)] * 2}
    shared = examples | {"context": examples["examples"][0]}
    for inputs in {"example_list": examples}, {"example_list_with_context": shared}:
        yield apis.ClassificationRequest(input=inputs).SerializeToString()


def read_grpc_examples(data, folder):
    with contextlib.suppress(DecodeError):
        request_values.read_examples(apis.ClassificationRequest.FromString(data).input)


def some_hparams():
    return hparams.HParams(a=1, b=[2.5], c=True, d="x")


def read_hparams_proto(data, folder):
    with contextlib.suppress(DecodeError):
        hparams.HParams(HParamDef.FromString(data)).to_json()


class Api:
    """What a connection needs of the REST API. It reads each request, and runs no model."""

    headers = ()

    def __init__(self):
        self.room = http_messages.Room(1000)

    def answer(self, request, respond):
        with contextlib.suppress(errors.InvalidArgumentError, errors.NotFoundError):
            routes.model_route(request.method, request.path), request.body()
        respond(request.refusal or http_messages.Reply(200, b""))


class Transport:
    def __getattr__(self, name):
        return lambda *arguments: None


def read_http(data, folder):
    async def converse():
        connection = http_connection.Connection(api, set())
        connection.connection_made(Transport())
        connection.data_received(data[: len(data) // 2])
        connection.data_received(data[len(data) // 2 :])
        connection.connection_lost(None)

    api = Api()
    asyncio.run(converse())
    assert api.room.free_bytes == Api().room.free_bytes


def read_server_config(data, folder):
    found = config.read_text_message(put(folder / "config", data), serving_config.ModelServerConfig)
    list(map(config.version_choice, config.checked_models(found, ["tensorflow"]).values()))


def warmup_logs(folder):
    (folder / "assets.extra").mkdir()
    log = apis.PredictionLog(predict_log={"request": predict_request("m", x=np.float32([1, 2]))})
    return [mutation.framed([log.SerializeToString()])]


def warm_up(data, folder):
    put(folder / warmup.REQUESTS_FILE, data)
    warmup.warm_up(MODEL, str(folder))


def checker(name):
    return lambda data, folder: check.check([put(folder / name, data)], None)


INVALID = (errors.InvalidArgumentError,)
HYPERPARAMETERS = {"a": int, "b": float, "c": bool, "d": str}
TARGETS = {
    "device_name": Target(
        given(b"/job:a/replica:0/task:1/device:GPU:*", b"cpu:0"),
        as_text(tf.DeviceSpec.from_string),
        (ValueError,),
    ),
    "einsum": Target(given(b"abc,cde->abde", b"...ii,j...,kkk"), as_text(einsum), (ValueError,)),
    "regex": Target(
        given(
            rb"^(?:a|(?P<b>[c-e\d]{2,3}?))*\x41\Q.\E\101\b$",
            rb"(?i)^(?P<a>[^\d[:alpha:]x-z]+?|\pL{2,3})\x{41}\Q.\E(?s:.)\b$",
        ),
        lambda data, _: re2.compile(data),
        (ValueError,),
    ),
    "hparams": Target(
        given(b"a=1,b=[2,3.5],c[0]=true,d=x"),
        as_text(lambda text: hparams.parse_values(text, HYPERPARAMETERS)),
        (ValueError,),
    ),
    "hparams_json": Target(
        given(b'{"a":2,"b":[1,0.5],"c":false,"d":"y"}'),
        as_text(lambda text: some_hparams().parse_json(text)),
        (ValueError, KeyError),
        mutate_json,
    ),
    "hparams_proto": Target(
        lambda _: [some_hparams().to_proto().SerializeToString()],
        read_hparams_proto,
        (ValueError,),
        mutation.message(HParamDef),
    ),
    "regex_rewrite": Target(
        given(rb"<\0\1\\>"),
        as_text(lambda text: tf.strings.regex_replace("abc", "(b)", text)),
        (*INVALID, ValueError),
    ),
    "tf_config": Target(given(TF_CONFIG), as_text(read_tf_config), (ValueError,), mutate_json),
    "check_script": Target(given(SCRIPT.encode()), checker("a.py"), ()),
    "check_notebook": Target(given(NOTEBOOK.encode()), checker("a.ipynb"), (), mutate_json),
    "json_request": Target(
        given(
            b'{"inputs":{"x":[[1.5,NaN],[-Infinity,2]]}}',
            b'{"signature_name":"pair","instances":[{"n":[1],"s_bytes":{"b64":"/wA="}}]}',
            b'{"examples":[{"a":[1,2],"b":"c"}],"context":{"d":1.5}}',
        ),
        read_json_request,
        (*INVALID, errors.UnimplementedError, errors.FailedPreconditionError),
        mutate_json,
    ),
    "grpc_request": Target(
        predict_requests, read_grpc_request, INVALID, mutation.message(apis.PredictRequest)
    ),
    "grpc_examples": Target(
        example_requests, read_grpc_examples, INVALID, mutation.message(apis.ClassificationRequest)
    ),
    "http": Target(given(*HTTP), read_http, ()),
    "server_config": Target(
        given(CONFIG),
        read_server_config,
        INVALID,
        mutation.message(serving_config.ModelServerConfig, as_text=True),
    ),
    "batching_config": Target(
        given(b"max_batch_size { value: 8 } allowed_batch_sizes: [2, 8]"),
        lambda data, folder: serving.BatchingOptions.read(put(folder / "config", data)),
        INVALID,
        mutation.message(serving_config.BatchingParameters, as_text=True),
    ),
    "warmup": Target(
        warmup_logs,
        warm_up,
        (errors.OpError,),
        mutation.records(mutation.message(apis.PredictionLog)),
    ),
}
