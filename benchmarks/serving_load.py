"""Starting servers on loopback, and loading them with wrk."""

import contextlib
import http.client
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from engines import free_address, interpreter

PEERS = Path(__file__).with_name("serving_peers.py")
SCRIPT = """
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.body = [==[%s]==]
function done(summary, latency)
  local e = summary.errors
  print(string.format('{"requests": %%d, "rate": %%f, "p99": %%f, "failed": %%d}', summary.requests,
    summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


class Running:
    def __init__(self, process, port, grpc_port):
        self.process, self.port, self.grpc_port = process, port, grpc_port
        self.started = time.perf_counter()

    def ask(self, path, body=None):
        """The status, the reply and the seconds that it took."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            start = time.perf_counter()
            connection.request("GET" if body is None else "POST", path, body)
            reply = connection.getresponse()
            return reply.status, reply.read(), time.perf_counter() - start

    def wait_for(self, path, body=None):
        """The seconds from the start of the process until this request succeeds."""
        deadline = time.perf_counter() + 300
        while self.process.poll() is None and time.perf_counter() < deadline:
            with contextlib.suppress(ConnectionError):
                if self.ask(path, body)[0] == 200:
                    return time.perf_counter() - self.started
            time.sleep(0.01)
        sys.exit(f"FAILED to answer {path}: {' '.join(map(str, self.process.args))}")

    def megabytes(self):
        kilobytes = subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.process.pid)])
        return int(kilobytes) * 1024 / 1e6

    def load(self, path, body, seconds, connections, meanwhile=None):
        """wrk's figures, after `seconds`, or once `meanwhile` returns."""
        with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
            print(SCRIPT % body, file=script, flush=True)
            url = f"http://127.0.0.1:{self.port}{path}"
            command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s"]
            with subprocess.Popen(
                [*command, "-s", script.name, url], stdout=subprocess.PIPE
            ) as wrk:
                if meanwhile:
                    try:
                        time.sleep(0.1)
                        meanwhile()
                    finally:
                        wrk.send_signal(2)  # On SIGINT, it reports and ends.
                return json.loads(wrk.stdout.read().splitlines()[-1])


@contextlib.contextmanager
def running(engine, folders, *flags):
    """A server of the models in these folders, each under its folder's name."""
    port, grpc_port = (int(free_address().rpartition(":")[2]) for _ in range(2))
    with tempfile.NamedTemporaryFile("w") as config:
        if engine == "headrace":
            entry = 'config {{ name: "{0.name}" base_path: "{0}" model_platform: "tensorflow" }}'
            entries = " ".join(map(entry.format, folders))
            print(f"model_config_list {{ {entries} }}", file=config, flush=True)
            command = [sys.executable, "-m", "headrace", "serve", f"--port={grpc_port}", *flags]
            command += [f"--rest_api_port={port}", f"--model_config_file={config.name}"]
        else:
            command = [interpreter("tensorflow"), PEERS, engine, *folders, f"--port={port}"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                yield Running(process, port, grpc_port)
            finally:
                process.kill()
