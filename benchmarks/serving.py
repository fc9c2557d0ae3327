"""Load headrace's model server, and TensorFlow and ONNX Runtime behind FastAPI, with wrk.

Each server is one process on loopback, and gets the same JSON. They take turns, and a figure is the
median of the rounds. "speed" is headrace's requests a second as a multiple of that row's. The exit
status is 1 if a request fails or the answers differ. The baselines run under the interpreter that
TENSORFLOW_PYTHON names, which needs serving_requirements.txt too.
"""

import argparse
import contextlib
import importlib
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from engines import interpreter
from serving_load import PEERS, running
from serving_peers import SHAPES

ENGINES = ("headrace", "tensorflow", "onnxruntime")
PARTS = (*SHAPES, "start", "reports")
CASES = Path(__file__).parents[2] / "shared/cases/models.zip"
HALF_PLUS_TWO = "savedmodel/serving_half_plus_two_cpu/model/"
ROW = "{:<14} {:<24} {:>10} {:>8} {:>7} {:>7}"


def write_models(root):
    if CASES.exists():
        with zipfile.ZipFile(CASES) as cases:
            cases.extractall(root, [x for x in cases.namelist() if x.startswith(HALF_PLUS_TWO)])
        shutil.copytree(root / HALF_PLUS_TWO, root / "half_plus_two/1")
    else:
        print(f"There is no {CASES}, so half_plus_two is written anew.")
    command = [interpreter("tensorflow"), PEERS, "write", *(root / name for name in SHAPES)]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        sys.exit(f"Writing the models FAILED: {done.stderr.strip().splitlines()[-1]}")


def request(model, batch=1):
    shape = SHAPES[model][1:]
    rows = (
        np.random.default_rng(0).random([batch, *shape], np.float32) if shape else [1.0, 2.0, 5.0]
    )
    return f"/v1/models/{model}:predict", json.dumps({"instances": np.asarray(rows).tolist()})


def quickest_prefix(engine, server, path, body, connections):
    """Trying each route warms it up too."""
    prefixes = [""] if engine == "headrace" else ["", "/threads"]
    return max(prefixes, key=lambda x: server.load(x + path, body, 1, connections)["rate"])


def compare(model, servers, options):
    """Prints a row for each engine, and says whether all was well."""
    path, body = request(model, options.batch)
    prefixes = {x: quickest_prefix(x, servers[x], path, body, options.connections) for x in servers}
    runs = {engine: [] for engine in servers}
    for _ in range(options.rounds):
        for engine, server in servers.items():
            load = prefixes[engine] + path, body, options.seconds, options.connections
            runs[engine].append(server.load(*load))
    rates = {x: statistics.median(run["rate"] for run in runs[x]) for x in runs}
    failures = {x: sum(run["failed"] for run in runs[x]) for x in runs}
    for engine, rate in rates.items():
        name = engine + (", in threads" if prefixes[engine] else "")
        p99, speed = statistics.median(x["p99"] for x in runs[engine]), rates["headrace"] / rate
        print(
            ROW.format(model, name, f"{rate:,.0f}", f"{p99:.2f}", f"{speed:.2f}x", failures[engine])
        )
    answers = [json.loads(servers[x].ask(prefixes[x] + path, body)[1])["predictions"] for x in runs]
    if not (agree := all(np.allclose(x, answers[0], 1e-3, 1e-6) for x in answers)):
        print(f"The answers for {model} DIFFER.")
    return agree and not any(failures.values())


def compare_all(root, models, options):
    folders = [root / model for model in models]
    with contextlib.ExitStack() as stack:
        servers = {x: stack.enter_context(running(x, folders)) for x in ENGINES}
        for server in servers.values():
            for model in models:
                server.wait_for(*request(model))
        print(ROW.format("model", "server", "requests/s", "p99 ms", "speed", "failed"))
        return all([compare(model, servers, options) for model in models])  # noqa: C419


def print_starts(folder):
    for engine in ENGINES:
        with running(engine, [folder]) as server:
            seconds = server.wait_for(*request(folder.name))
            server.load(*request(folder.name), 1, 16)
            memory = f"{server.megabytes():.0f} MB after a second of load"
            print(
                f"{engine} gives its first answer {seconds:.2f} s after it starts, and has {memory}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    for name, default in (("rounds", 3), ("seconds", 2), ("connections", 16), ("batch", 1)):
        parser.add_argument(f"--{name}", type=int, default=default, help="default: %(default)s")
    options = parser.parse_args()
    parts = options.parts or PARTS
    numbers = options.rounds, options.seconds, options.connections, options.batch
    if not set(parts) <= set(PARTS) or min(numbers) < 1:
        parser.error(f"each part must be one of {', '.join(PARTS)}, and each number 1 or more")
    if not shutil.which("wrk"):
        sys.exit("This needs wrk, which Debian and Homebrew have.")
    with tempfile.TemporaryDirectory() as folder:
        root, models = Path(folder), [name for name in SHAPES if name in parts]
        write_models(root)
        is_well = compare_all(root, models, options) if models else True
        if "start" in parts:
            print_starts(root / "half_plus_two")
        if "reports" in parts:
            reports = importlib.import_module("serving_reports")
            is_well &= reports.measure(root, root / "half_plus_two")
    sys.exit(not is_well)


if __name__ == "__main__":
    main()
