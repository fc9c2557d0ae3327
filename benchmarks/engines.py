"""Running a benchmark under each engine's own interpreter."""

import json
import os
import socket
import subprocess
import sys

ENGINES = ("headrace", "tensorflow")


def interpreter(engine):
    """The one that ENGINE_PYTHON names, or else this one."""
    return os.environ.get(f"{engine.upper()}_PYTHON") or sys.executable


def measure_apart(program, engine, *arguments):
    """The JSON that `program --only engine` prints last, in a process of its own."""
    command = [interpreter(engine), program, "--only", engine, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{engine} FAILED: {done.stderr.strip().rpartition(os.linesep)[2]}")
    return json.loads(done.stdout.splitlines()[-1])


def best_figures(program, rounds, *arguments):
    """By name, the least figure of each engine. The engines take turns."""
    runs = [[measure_apart(program, x, *arguments) for x in ENGINES] for _ in range(rounds)]
    by_engine = list(zip(*runs, strict=True))
    return {name: [min(run[name] for run in own) for own in by_engine] for name in runs[0][0]}


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"localhost:{probe.getsockname()[1]}"
