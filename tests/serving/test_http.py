"""HTTP itself: connections, limits, deadlines and draining, and the ASGI app."""

import json
import os
import random
import re
import socket
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import grpc
import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

import headrace as tf
from headrace import serving
from headrace._src.serving.protocols import http_connection, http_server, lanes
from headrace._src.serving.saved_models import servable
from headrace.serving_client import Client
from tests.serving import fuzzing, sample_models
from tests.serving.endpoints import Endpoint, core_of, eventually, in_process, predict_request

CLOSE = "Connection: close\r\n"
GATE = "/v1/models/gate:predict"


def post(body, headers="", path="/v1/models/echo:predict", version="1.1"):
    return f"POST {path} HTTP/{version}\r\n{headers}Content-Length: {len(body)}\r\n\r\n{body}"


def rest_of(connection):
    with connection, connection.makefile("rb") as file:
        return file.read().decode()


def exchange(server, *parts):
    connection = server.connect()
    for part in parts:
        connection.sendall(part.encode())
    return rest_of(connection)


def statuses(text):
    return [int(x) for x in re.findall(r"HTTP/1.1 (\d+)", text)]


@pytest.fixture(scope="module")
def server():
    core = core_of({"echo": sample_models.echo()})
    with in_process(core, port=0, rest_api_max_body_bytes=1000) as endpoint:
        yield endpoint


ONE, TWO = '{"inputs": 1}', '{"inputs": 2}'
CHUNKED = f"POST /v1/models/echo:predict HTTP/1.1\r\nTransfer-Encoding: chunked\r\n{CLOSE}\r\n"
H2C = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n"
PADDING = b"\0" * 1001
"""It ends any body, and is then not HTTP, so that the server hangs up."""
COUNT = '{"inputs": 2, "signature_name": "count"}'


@pytest.mark.parametrize(
    ("request_text", "expected", "ending"),
    [
        (post(ONE) + "GET /livez HTTP/1.1\r\n\r\n" + post(TWO, CLOSE), [200] * 3, "2.0}"),
        (post(ONE, version="1.0"), [200], "1.0}"),
        (post(ONE, H2C) + post(TWO, CLOSE), [200, 200], "2.0}"),
        (post(ONE, "Expect: 100-continue\r\n" + CLOSE), [100, 200], "1.0}"),
        (CHUNKED + '4\r\n{"in\r\n9\r\nputs": 1}\r\n0\r\n\r\n', [200], "1.0}"),
        (
            post(COUNT, "", "/v1/models/echo:stream", "1.0"),
            [200],
            '\n{"outputs":0}\n{"outputs":1}\n',
        ),
        (f"HEAD /livez HTTP/1.1\r\n{CLOSE}\r\n", [200], "content-length: 13\r\n\r\n"),
        (post(ONE) + "nonsense\r\n", [200, 400], '"}'),
        (post(ONE, "Transfer-Encoding: chunked\r\n"), [400], '"}'),
        ("CONNECT localhost:1 HTTP/1.1\r\n\r\n", [400], 'proxy."}'),
        (post(" " * 10**6), [413], '"}'),
        (post(" " * 1001, "Expect: 100-continue\r\n")[:-1001], [413], '"}'),
        (CHUNKED + f"64\r\n{' ' * 100}\r\n" * 11, [413], '"}'),
        (post(ONE, f"A: {'b' * 70_000}\r\n"), [431], '"}'),
        ("GET /" + "a" * 10**6, [431], '"}'),
    ],
    ids=range(15),
)
def test_what_a_connection_is_told(server, request_text, expected, ending):
    text = exchange(server, request_text)
    assert statuses(text) == expected
    assert text.endswith(ending)


def test_a_request_may_come_a_byte_at_a_time(server):
    assert exchange(server, *post(ONE, H2C), *post(TWO, CLOSE)).count('{"outputs":') == 2


def test_damaged_http_gets_replies_that_blame_the_client(server):
    valid = (
        post(ONE, H2C) + "GET /v1/models/echo HTTP/1.1\r\n\r\n" + CHUNKED + "2\r\n{}\r\n0\r\n\r\n"
    )
    seen = set()
    for seed in range(int(os.environ.get("FUZZ_SEEDS", 150))):
        connection = server.connect()
        connection.sendall(fuzzing.damaged(random.Random(seed), valid.encode()) + PADDING)
        seen.update(statuses(rest_of(connection)))
    assert {200, 400} <= seen <= {200, 400, 404, 413}


def test_stalled_requests_hold_bounded_memory_for_a_bounded_time(monkeypatch):
    monkeypatch.setattr(http_server, "_SWEEP_SECONDS", 0.01)
    with in_process(core_of({}), port=0, rest_api_max_body_bytes=100) as server:
        stalled = [server.connect() for _ in range(16)]
        for connection in stalled:
            connection.sendall(post(" " * 100)[:-1].encode())
        eventually(lambda: server.status(GATE, " " * 100) == 503)
        stalled.pop().close()
        eventually(lambda: server.status(GATE, " " * 100) == 404)
        for connection in stalled:
            connection.close()
        monkeypatch.setattr(http_connection, "ARRIVAL_SECONDS", 0.01)
        assert [statuses(exchange(server, post(ONE)[:end])) for end in (9, -1)] == [[408]] * 2


@pytest.fixture
def gate():
    made = sample_models.Gate()
    yield made
    made.opened.set()


def send_to_gate(server, x):
    connection = server.connect()
    connection.sendall(post(json.dumps({"inputs": x}), CLOSE, GATE).encode())
    return connection


def test_a_stuck_model_sheds_load_and_holds_up_nothing_else(gate):
    core = core_of({"gate": gate, "echo": sample_models.echo()})
    with in_process(core, port=0, rest_api_num_threads=2, max_queued_requests=1) as server:
        waiting = []
        for x in range(3):
            waiting.append(send_to_gate(server, x))
            eventually(lambda x=x: len(gate.entered) == min(x + 1, 2))
        assert server.status("/readyz") == server.status("/v1/models/echo:predict", ONE) == 200
        status, reply = server.ask(GATE, ONE)
        assert (status, reply) == (503, {"error": "The queue of gate is full, with 1 requests."})
        gate.opened.set()
        assert [rest_of(x)[-2] for x in waiting] == ["0", "1", "2"]


def test_requests_that_expire_or_are_abandoned_are_not_run(gate):
    threads = {"rest_api_num_threads": 1, "grpc_max_threads": 1}
    with in_process(core_of({"gate": gate}), **threads, rest_api_timeout_in_ms=300) as server:
        first = send_to_gate(server, 0)
        eventually(lambda: gate.entered == [0])
        second = server.rpc("Predict").future(predict_request("gate", x=1))
        eventually(lambda: gate.entered == [0, 1])
        send_to_gate(server, 2).close()
        with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
            server.rpc("Predict")(predict_request("gate", x=3), timeout=0.05)
        assert server.status(GATE, {"inputs": 4}) == 504
        assert statuses(rest_of(first)) == [504]
        gate.opened.set()
        assert second.result().outputs["x"].int_val == [1]
        assert server.rpc("Predict")(predict_request("gate", x=5)).outputs["x"].int_val == [5]
        eventually(lambda: server.status(GATE, {"inputs": 6}) == 200)
    assert set(gate.entered) == {0, 1, 5, 6}


def test_a_version_stays_loaded_while_an_abandoned_request_runs(gate):
    with in_process(core_of({"gate": gate}), port=0, rest_api_timeout_in_ms=100) as server:
        eventually(lambda: server.status(GATE, ONE) == 504 and gate.entered)
        server.core.manager.set_aspired_versions("gate", {})
        eventually(lambda: server.core.statuses("gate")[0].state is serving.State.UNLOADING)
        assert not server.core.manager.wait_until(lambda: not server.core.models(), 0.05)
        gate.opened.set()
        eventually(lambda: server.core.statuses("gate")[0].state is serving.State.END)


def test_a_model_that_answers_later_holds_no_thread():
    promised = []
    later = sample_models.model(
        lambda x: promised.append(Future()) or promised[-1], {"x": tf.int32}
    )
    with in_process(core_of({"gate": later}), port=0, rest_api_num_threads=1) as server:
        waiting = []
        for x in range(3):
            waiting.append(send_to_gate(server, x))
            eventually(lambda: len(promised) == len(waiting))
        promised[1].set_result({"x": 7})
        promised[0].set_exception(ValueError("No."))
        assert rest_of(waiting[1]).endswith('{"outputs":7}')
        assert rest_of(waiting[0]).endswith('{"error":"No."}')
        waiting[2].close()
        eventually(promised[2].cancelled)


def test_a_stream_ends_when_its_client_leaves():
    ended = threading.Event()

    def endless(x):
        try:
            while True:
                yield {"x": x}
        finally:
            ended.set()

    core = core_of({"m": sample_models.model(endless, {"x": tf.int32})})
    with in_process(core, port=0) as server:
        results = Client(server.url, "m").stream(4)
        assert next(results) == 4
        results.close()
        assert ended.wait(60)
        assert core.close(60)


def test_stopping_finishes_what_has_begun_and_refuses_the_rest(gate):
    with in_process(core_of({"gate": gate})) as server, ThreadPoolExecutor() as pool:
        idle, half_sent, running = server.connect(), server.connect(), send_to_gate(server, 0)
        half_sent.sendall(post(ONE, "", GATE)[:-1].encode())
        by_grpc = server.rpc("Predict").future(predict_request("gate", x=2))
        eventually(lambda: len(gate.entered) == 2 and server.status("/livez"))
        stopping = pool.submit(server.server.stop)
        assert rest_of(idle) == ""
        assert server.status("/livez") is None
        half_sent.sendall(b"}")
        assert not stopping.done()
        gate.opened.set()
        assert [rest_of(x)[-2] for x in (running, half_sent)] == ["0", "1"]
        assert by_grpc.result().outputs["x"].int_val == [2]


def test_threads_end_when_idle_and_start_again(monkeypatch):
    monkeypatch.setattr(lanes, "_IDLE_SECONDS", 0.001)
    with in_process(core_of({"brief": sample_models.echo()}), port=0) as server:
        for x in range(3):
            assert server.ask("/v1/models/brief:predict", {"inputs": x})[1] == {"outputs": x}
            eventually(lambda: all(x.name != "serving brief" for x in threading.enumerate()))


def test_a_port_in_use_is_named(server):
    options = serving.NetworkOptions(port=0, rest_api_port=server.address[1])
    with pytest.raises(tf.errors.UnavailableError, match=f"{server.address[1]}: Address already"):
        serving.Server(server.core, options).start()


def test_the_app_can_be_mounted_under_a_prefix(gate):
    endpoint = Endpoint()
    with core_of({"a/b": sample_models.echo(), "gate": gate}) as core, endpoint.channel:
        options = serving.NetworkOptions(rest_api_max_body_bytes=100)
        app = Starlette(routes=[Mount("/m l", serving.RestApp(core, options))])
        host = uvicorn.Server(uvicorn.Config(app, ws="none", log_config=None))
        with socket.create_server(endpoint.address) as listener, ThreadPoolExecutor() as pool:
            pool.submit(host.run, [listener])
            try:
                with Client(endpoint.url + "/m%20l", "a/b") as client:
                    assert client.predict([1, 2]).tolist() == [1, 2]
                    assert list(client.stream(2, "count")) == [0, 1]
                assert endpoint.status("/m%20l/v1/models/a%2Fb:predict", " " * 101) == 413
                assert endpoint.status("/m%20l/readyz") == 200
                assert b"<title>Headrace" in endpoint.fetch("/m%20l/").data
                with endpoint.connect() as leaving:
                    leaving.sendall(post(ONE, "", "/m%20l" + GATE).encode())
                    eventually(lambda: gate.entered)
                eventually(lambda: b'status="CANCELLED"' in core.metrics.exposition())
            finally:
                host.should_exit = True
                gate.opened.set()


@pytest.mark.parametrize(
    ("function", "is_brief"),
    [
        (lambda x: x + 1, True),
        (lambda x: tf.while_loop(lambda y: y[0] < 3, lambda y: [y + 1], [x])[0], False),
        (lambda x: tf.reduce_sum(tf.ones(x), keepdims=True) + 1, False),
    ],
    ids=["fixed", "a loop", "a shape from its input"],
)
def test_the_event_loop_runs_a_model_only_if_no_input_can_make_it_slow(
    function, is_brief, eager, tmp_path, monkeypatch
):
    def run(*arguments, original=servable.GraphSignature.run):
        threads.append(threading.current_thread().name)
        return original(*arguments)

    threads, specs = [], [tf.TensorSpec([1], tf.int32)]
    tf.saved_model.save(tf.Module(), str(tmp_path / "1"), tf.function(function, specs))
    monkeypatch.setattr(servable, "_BRIEF_SECONDS", 1000)
    monkeypatch.setattr(servable.GraphSignature, "run", run)
    options = serving.ServerOptions(model_name="m", model_base_path=str(tmp_path))
    with in_process(serving.ServerCore(options).start(), port=0) as server:
        eventually(lambda: server.status("/readyz") == 200)
        for _ in range(2):
            assert server.ask("/v1/models/m:predict", {"inputs": [2]})[1] == {"outputs": [3]}
    assert (threads[-1] != "serving m") == is_brief
