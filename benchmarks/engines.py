"""Running a benchmark under each engine's own interpreter."""

import json
import os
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
