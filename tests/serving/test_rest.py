"""The REST API's routes, JSON and errors."""

import gzip
import json

import numpy as np
import pytest

import headrace as tf
from headrace import serving
from headrace.serving_client import Client
from tests.serving import sample_models
from tests.serving.endpoints import config_text, core_of, in_process

ODD_NAME = "a/b:<i> é"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    for version in (1, 2):
        sample_models.save_half_plus(root / "half" / str(version), float(version))
    (root / "monitoring").write_text('prometheus_config { enable: true path: "/metrics" }')
    extra = 'model_version_policy { all {} } version_labels { key: "old one" value: 1 }'
    models = {
        "echo": sample_models.echo(),
        ODD_NAME: serving.LookupTable({"k": "v"}),
        "opaque": object(),
    }
    config = config_text([root / "half"], extra)
    core = core_of(models, model_config=config, monitoring_config_file=str(root / "monitoring"))
    assert core.wait_until_ready(60)
    with in_process(core, port=0, rest_api_max_body_bytes=10**6) as endpoint:
        yield endpoint


def echo(server, signature, fields):
    body = f'{{"signature_name": "{signature}", {fields}}}'.encode()
    reply = server.fetch("/v1/models/echo:predict", body)
    return reply.status, reply.data.decode()


B64 = '{"b64":"/wA="}'
# fmt: off
ANSWERED = [
    ("", '"instances": [1, 2.5, -0.0]', '{"predictions":[1.0,2.5,-0.0]}'),
    ("", '"inputs": 3', '{"outputs":3.0}'),
    ("", '"inputs": [ [ ],\n[]]', '{"outputs":[[],[]]}'),
    ("", '"inputs": {"x": [[1], [2]], "extra": "NaN"}', '{"outputs":[[1.0],[2.0]]}'),
    ("", '"instances": [{"x": [1, 2]}, {"x": [3, 4]}]', '{"predictions":[[1.0,2.0],[3.0,4.0]]}'),
    ("", '"inputs": [NaN,Infinity, -Infinity, 1]', '{"outputs":[NaN,Infinity,-Infinity,1.0]}'),
    ("", '"inputs": [0.2, 9e6, 0.00003, 1234567]', '{"outputs":[0.2,9e+06,3e-05,1234567.0]}'),
    ("", '"inputs": [0.1234567, 16777217]', '{"outputs":[0.123456702,16777216.0]}'),
    ("float64", '"inputs": [0.2, 0.1234567, NaN]', '{"outputs":[0.2,0.1234567,NaN]}'),
    ("bool", '"inputs": [true, false]', '{"outputs":[true,false]}'),
    ("int8", '"inputs": [-128, 127]', '{"outputs":[-128,127]}'),
    ("int64", '"inputs": -9223372036854775808', '{"outputs":-9223372036854775808}'),
    ("uint64", '"inputs": [18446744073709551615]', '{"outputs":[18446744073709551615]}'),
    ("string", r'"inputs": ["NaN", "é\"[,", "\u0000"]', r'{"outputs":["NaN","é\"[,","\u0000"]}'),
    ("string", '"instances": [{"b64": "aGk="}, {"b64": "aGk"}]', '{"predictions":["hi","hi"]}'),
    ("string", '"inputs": {"b64": "_wA="}', f'{{"outputs":{B64}}}'),
    ("pair", f'"instances": [{{"s_bytes": {B64}, "n": [1]}}, {{"n": [2], "s_bytes": "hi"}}]',
     f'{{"predictions":[{{"n":[1],"s_bytes":{B64}}},{{"n":[2],"s_bytes":{{"b64":"aGk="}}}}]}}'),
    ("pair", '"inputs": {"n": 1, "s_bytes": [""]}', '{"outputs":{"n":1,"s_bytes":[{"b64":""}]}}'),
    ("nothing", '"inputs": {}', '{"outputs":7}'),
]
REFUSED = [
    ("", '"other": 1', 400, "Missing 'inputs' or 'instances'"),
    ("", '"inputs": [1], "instances": [1]', 400, "Only one of"),
    ("", '"instances": []', 400, "No values"),
    ("", '"instances": 1', 400, "to be a list"),
    ("", '"inputs": [1,]', 400, "JSON Parse error"),
    ("", '"inputs": [1NaN]', 400, "JSON Parse error"),
    ("", '"inputs": [[1], [2, 3]]', 400, "ragged"),
    ("", '"inputs": [[1], []]', 400, "ragged"),
    ("", '"inputs": [[], [1]]', 400, "ragged"),
    ("", '"inputs": [1, [2]]', 400, "ragged"),
    ("", '"inputs": [[[1], [2]], [3, 4]]', 400, "ragged"),
    ("", '"inputs": [1, true]', 400, "expected type float32"),
    ("", '"inputs": [NaN, null]', 400, "expected type float32"),
    ("", '"inputs": ["1"]', 400, "expected type float32"),
    ("", '"inputs": {"y": 1}', 400, "Missing named input: x"),
    ("", '"instances": [{"x": 1}, 2]', 400, "all must be"),
    ("", '"instances": [{"x": 1, "y": 2}]', 400, "must have the keys ['x']"),
    ("", '"instances": [{"x": [1]}, {"x": 2}]', 400, "ragged"),
    ("", f'"inputs": {"[" * 40}{"]" * 40}', 400, "more than 32 dimensions"),
    ("", f'"inputs": {"[" * 10**5}{"]" * 10**5}', 400, "nested too deeply"),
    ("int32", '"inputs": [1.0]', 400, "expected type int32"),
    ("int32", '"inputs": [NaN]', 400, "expected type int32"),
    ("int32", '"inputs": [2147483648]', 400, "out of range"),
    ("uint8", '"inputs": [-1]', 400, "out of range"),
    ("bool", '"inputs": [1]', 400, "expected type bool"),
    ("string", '"inputs": [NaN]', 400, "expected type string"),
    ("string", '"inputs": [["a"], "b"]', 400, "ragged"),
    ("string", '"inputs": [{"b64": "é"}]', 400, "base64"),
    ("float16", '"inputs": [1]', 501, "float16"),
    ("uint16", '"inputs": [1]', 501, "uint16"),
    ("pair", '"instances": [1]', 400, "plain list"),
    ("pair", '"inputs": [1]', 400, "plain value"),
    ("sum", '"instances": [1]', 400, "no first dimension"),
    ("uneven", '"instances": [1, 2]', 400, "no first dimension"),
    ("count", '"inputs": 1', 400, "streams its results"),
    ("absent", '"inputs": 1', 400, '"absent" not found'),
]
# fmt: on


@pytest.mark.parametrize(("signature", "fields", "reply"), ANSWERED)
def test_a_prediction(server, signature, fields, reply):
    assert echo(server, signature, fields) == (200, reply)


@pytest.mark.parametrize(
    ("signature", "fields", "status", "words"), REFUSED, ids=lambda x: str(x)[:30]
)
def test_a_refused_prediction(server, signature, fields, status, words):
    got, text = echo(server, signature, fields)
    assert got == status
    assert words in json.loads(text)["error"]


def test_each_code_has_its_status(server):
    statuses = [echo(server, "fail", f'"inputs": {code}')[0] for code in range(1, 17)]
    assert statuses[:8] == [499, 500, 400, 504, 404, 409, 403, 429]
    assert statuses[8:] == [400, 409, 400, 501, 500, 503, 500, 401]


@pytest.mark.parametrize(
    ("path", "y"),
    [("half", 3.0), ("half/versions/01", 2.0), ("half/labels/old%20one", 2.0), ("h%61lf", 3.0)],
)
def test_versions_and_labels(server, path, y):
    assert server.ask(f"/v1/models/{path}:predict?a", {"inputs": [2]}) == (200, {"outputs": [y]})


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/v1/models/absent:predict", "{}", 404, "Servable not found for request: Latest(absent)"),
        ("/v1/models/half/versions/3:predict", "{}", 404, "Specific(half, 3)"),
        ("/v1/models/half/labels/new:predict", "{}", 400, "label: new"),
        (f"/v1/models/half/versions/{2**63}", None, 400, "to numeric"),
        ("/v1/models/half/versions/x", None, 400, "Malformed request"),
        ("/v1/models/half:predict", None, 400, "Malformed request"),
        ("/v1/models/half", "{}", 400, "Malformed request"),
        ("/v1/models/absent", None, 404, "absent"),
        ("/elsewhere", None, 404, "/elsewhere"),
        ("/v1/models/opaque:predict", "{}", 501, "not a Model"),
        ("/v1/models/half:predict", "", 400, "empty"),
        ("/v1/models/half:predict", "[1]", 400, "must be a JSON object"),
        ("/v1/models/half:predict", "{}".encode("utf-16"), 400, "UTF-16"),
        ("/v1/models/half:predict", {"signature_name": 1}, 400, "must be a string"),
        ("/v1/models/half:regress", {"examples": []}, 400, "not empty"),
        ("/v1/models/half:regress", {"examples": [1]}, 400, "must be a JSON object"),
        ("/v1/models/half:regress", {"examples": [{"x": [1, 1.5]}]}, 400, "must hold only"),
        ("/v1/models/half:regress", {"examples": [{"x": 2**63}]}, 400, "int64"),
        ("/v1/models/half:classify", {"examples": [{}], "signature_name": "no"}, 400, "name: no"),
        (
            "/v1/models/half:regress",
            {"examples": [{"x": 1}], "signature_name": "regress"},
            400,
            "x",
        ),
        (
            "/v1/models/half:regress",
            {"examples": [{}] * 1000, "context": {"a": "b" * 10**5}},
            400,
            "context",
        ),
    ],
    ids=lambda x: str(x)[:30],
)
def test_a_refused_request(server, path, body, status, words):
    got, reply = server.ask(path, body)
    assert got == status
    assert words in reply["error"]


def test_examples_share_a_context_that_they_override(server):
    body = {"context": {"x": 2.0, "z": True}, "examples": [{}, {"x": [4.0]}, {"z": 10}]}
    regressed = server.ask("/v1/models/half:regress", body | {"signature_name": "regress"})
    assert regressed == (200, {"results": [4.0, 5.0, 13.0]})
    classified = server.ask("/v1/models/half:classify", body | {"signature_name": "classify"})[1]
    assert classified["results"] == [[["low", -y], ["high", y]] for y in (4, 5, 13)]


def test_status_and_metadata(server):
    well = {"state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    versions = [{"version": "2", **well}, {"version": "1", **well}]
    assert server.ask("/v1/models/half") == (200, {"model_version_status": versions})
    assert server.ask("/v1/models/half/labels/old%20one")[1]["model_version_status"] == versions[1:]
    metadata = server.ask("/v1/models/half/versions/1/metadata")[1]
    assert metadata["model_spec"] == {"name": "half", "signature_name": "", "version": "1"}
    default = metadata["metadata"]["signature_def"]["signature_def"]["serving_default"]
    shape = {"dim": [{"size": "-1", "name": ""}, {"size": "1", "name": ""}], "unknown_rank": False}
    assert default["inputs"] == {"x": {"dtype": "DT_FLOAT", "tensor_shape": shape, "name": "x:0"}}
    assert (default["method_name"], default["defaults"]) == ("tensorflow/serving/predict", {})


def test_the_listing_and_the_metrics_count_requests(server):
    def listed():
        return {x["name"]: x for x in server.ask("/v1/models")[1]["models"]}

    before = listed()["half"]["statistics"]
    assert [server.status("/v1/models/half:predict", x) for x in ({"inputs": 1}, {})] == [200, 400]
    assert listed().keys() == {"half", "echo", "opaque", ODD_NAME}
    assert listed()["half"]["version_labels"] == {"old one": "1"}
    after = listed()["half"]["statistics"]
    assert [after[key] - before[key] for key in ("requests", "errors")] == [2, 1]
    line = ':tensorflow:serving:request_count{model_name="half",status="OK"}'
    assert (
        f"{line} {after['requests'] - after['errors']}.0" in server.fetch("/metrics").data.decode()
    )
    assert server.status("/v1/models/echo:predict", {"inputs": 1}) == 200
    assert listed()["echo"]["statistics"]["p99_ms"] > 0
    assert server.status("/livez") == server.status("/readyz") == 200


BODY = b'\xef\xbb\xbf{"inputs":\r\n[2]}'


@pytest.mark.parametrize(
    ("encoding", "body", "expected"),
    [
        ("identity", BODY, "[3.0]"),
        ("gzip", gzip.compress(BODY), "[3.0]"),
        ("GZIP", gzip.compress(BODY[:9]) + gzip.compress(BODY[9:]), "[3.0]"),
        ("gzip", gzip.compress(BODY)[:-2], "cut short"),
        ("gzip", BODY, "not valid gzip"),
        ("gzip", gzip.compress(BODY + b" " * 10**6), "over 1,000,000 bytes"),
        ("gzip", gzip.compress(b"") * 100, "members"),
        ("br", BODY, "must be gzip"),
    ],
    ids=range(8),
)
def test_encodings(server, encoding, body, expected):
    reply = server.fetch("/v1/models/half:predict", body, {"Content-Encoding": encoding})
    assert reply.status == (200 if expected == "[3.0]" else 400)
    assert expected in reply.data.decode()


def test_cors_is_off_unless_asked_for(server):
    preflight = {"method": "OPTIONS", "headers": {"Origin": "http://localhost"}}
    refused = server.fetch("/v1/models/half:predict", **preflight)
    assert (refused.status, refused.getheader("Access-Control-Allow-Origin")) == (400, None)
    with in_process(core_of({}), port=0, rest_api_enable_cors_support=True) as other:
        replies = other.fetch("/v1/models/a:predict", **preflight), other.fetch("/v1/models/a")
    origins = [(x.status, x.getheader("Access-Control-Allow-Origin")) for x in replies]
    assert origins == [(200, "*"), (404, "*")]


def test_the_client(server):
    with Client(server.url, "half", label="old one") as half:
        assert half.predict(np.array([[2], [4]])).tolist() == [[2], [3]]
        assert half.regress([{"x": np.float32(2)}], "regress", {"z": 1}).tolist() == [3]
        assert half.classify([{"x": 2.0}], "classify") == [[("low", -2), ("high", 2)]]
        assert half.status() == {1: "AVAILABLE"}
        assert half.signatures().keys() == {"serving_default", "regress", "classify"}
        with pytest.raises(tf.errors.InvalidArgumentError, match="ragged"):
            half.predict([[1], []])
    with Client(server.url, ODD_NAME, version=1) as table:
        found = {k: x.tolist() for k, x in table.predict([b"k", "other"]).items()}
        assert found == {"values": ["v", ""], "found": [True, False]}
    with Client(server.url, "echo") as client:
        assert client.predict([b"\xff\0"], "string").tolist() == [b"\xff\0"]
        assert np.isnan(client.predict(np.nan))
    with pytest.raises(tf.errors.NotFoundError, match=r"Latest\(absent\)"):
        Client(server.url, "absent").predict(1)


def test_streams(server):
    with Client(server.url, "echo") as client:
        assert [list(client.stream(n, "count")) for n in (0, 3)] == [[], [0, 1, 2]]
        assert list(client.stream(1.5)) == [1.5]
        results = client.stream(5, "count")
        assert [next(results) for _ in range(3)] == [0, 1, 2]
        with pytest.raises(tf.errors.OutOfRangeError, match="only to 2"):
            next(results)
    assert server.status("/v1/models/echo:stream", {"inputs": "a"}) == 400
