"""Time whole public programs, from start to exit, on headrace and on TensorFlow.

LIST is a programs.toml, with its run.py beside it, which checks what each program prints. A TF1
program's peer is the interpreter that TENSORFLOW_1_PYTHON names, and a TF2 program's the one that
TENSORFLOW_PYTHON does. Headrace starts each with an empty code cache.
"""

import argparse
import json
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

from engines import interpreter

ROW = "{:<24} {:>10} {:>12} {:>7} {:>12} {:>14}"
PEERS = {"v1": "tensorflow_1", "v2": "tensorflow"}


def record(path, command):
    """Runs between the runner and the program, to see the program's own time and memory."""
    start = time.perf_counter()
    status = subprocess.call(command)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    Path(path).write_text(json.dumps([time.perf_counter() - start, peak]))
    sys.exit(status)


def measure(options, program, command):
    """Its seconds and its peak in MB, or None if it did not print the right result."""
    with tempfile.NamedTemporaryFile() as figures:
        wrapped = [sys.executable, str(Path(__file__).resolve()), "--record", figures.name]
        runner = [sys.executable, options.list.with_name("run.py"), options.list, program["id"]]
        runner += ["--checkouts", options.checkouts, "--with", shlex.join(wrapped + command)]
        done = subprocess.run(runner, capture_output=True, text=True)
        if done.returncode:
            print(f"{command[0]}: {(done.stdout or done.stderr).strip()}", file=sys.stderr)
            return None
        return json.load(figures)


def compare(options, program):
    ours = [sys.executable, "-m", "headrace", "run", f"--{program['style']}"]
    peer = [interpreter(PEERS[program["style"]])]
    pair = [measure(options, program, command) for command in (ours, peer)]
    if None in pair:
        return None
    (seconds, peak), (peer_seconds, peer_peak) = pair
    times = f"{seconds:.1f}", f"{peer_seconds:.1f}", f"{peer_seconds / seconds:.2f}x"
    print(ROW.format(program["id"], *times, f"{peak:,.0f}", f"{peer_peak:,.0f}"), flush=True)
    return peer_seconds / seconds, peak / peer_peak


def main():
    if sys.argv[1:2] == ["--record"]:
        record(sys.argv[2], sys.argv[3:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("list", metavar="LIST", type=Path)
    parser.add_argument("ids", nargs="*", help="default: every program")
    parser.add_argument("--checkouts", required=True, help="the folder of their repositories")
    options = parser.parse_intermixed_args()
    listed = {x["id"]: x for x in tomllib.loads(options.list.read_text())["program"]}
    if unknown := set(options.ids) - listed.keys():
        parser.error(f"{options.list} does not have {', '.join(sorted(unknown))}")
    print(ROW.format("", "headrace s", "tensorflow s", "speed", "headrace MB", "tensorflow MB"))
    results = [compare(options, listed[name]) for name in options.ids or listed]
    if passed := list(filter(None, results)):
        speed, memory = map(statistics.geometric_mean, zip(*passed, strict=True))
        print(f"Geometric means of {len(passed)}: {speed:.2f}x the speed, {memory:.2f}x the memory")
    sys.exit(len(passed) < len(results))


if __name__ == "__main__":
    main()
