"""The programs behind `make bench`."""

import importlib
import os
import subprocess
import sys
from subprocess import PIPE
from types import SimpleNamespace

import pytest

from tests.processes import ROOT, output, python, write_files

BENCHMARKS = ROOT / "benchmarks"


@pytest.fixture
def compare(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module("compare")


def test_real_processes_fill_the_table(compare, tmp_path):
    engines = {
        "twin.py": "from headrace import compat",
        "lacking.py": "import headrace; headrace.absent",
        "broken.py": "1 / 0",
    }
    write_files(tmp_path, engines)
    env = dict(os.environ, PYTHONPATH=str(tmp_path), BENCH_WARM_S="0", BENCH_TIMED_S="0")
    options = "--engines", "headrace,twin,lacking,broken", "--rounds", 1
    done = python(BENCHMARKS / "compare.py", "tiny", *options, env=env)
    _, ours, twin, lacking, broken, mean = done.stdout.splitlines()
    (x,) = compare.specs.tiny()[1]
    for *_, check, verdict in (ours.split(), twin.split()):
        assert (float(check), verdict) == (pytest.approx((x * 2 + 1).sum(), rel=1e-5), "agrees")
    assert "FAILED with status 1: AttributeError: headrace does not have tf.absent" in lacking
    assert broken.endswith("FAILED with status 1: ZeroDivisionError: division by zero")
    assert mean.startswith("Against the best of the others: tiny ")
    assert done.returncode == 1


@pytest.mark.parametrize(
    ("check", "is_well"), [(2.00001, True), (2.01, False), (float("nan"), False)]
)
def test_engines_take_turns_and_every_round_must_agree(
    compare, monkeypatch, capsys, check, is_well
):
    script = [
        ("a", 10, 2),
        ("b", 30, 2),
        ("a", 99, 2),
        ("b", 60, 2),
        ("a", 20, 2),
        ("b", 70, check),
    ]

    def measure(engine, workload, options):
        expected_engine, step_us, value = script.pop(0)
        assert engine == expected_engine
        return {"step_us": step_us, "first_ms": 5, "slowest_ms": 9, "peak_mb": 40, "check": value}

    monkeypatch.setattr(compare, "measure", measure)
    steps = {}
    assert compare.report(["a", "b"], "mlp", SimpleNamespace(rounds=3), steps) is is_well
    assert compare.against_the_best(steps, "a") == {"mlp": (3, "b")}
    row = capsys.readouterr().out.splitlines()[1].split()
    assert row == [
        "mlp",
        "b",
        "60.0",
        "3.00x",
        "5",
        "9",
        "40",
        "2",
        "agrees" if is_well else "DIFFERS",
    ]


def test_a_workload_that_fails_is_not_well(compare, monkeypatch):
    def measure(engine, workload, options):
        raise compare.FailedError("FAILED")

    monkeypatch.setattr(compare, "measure", measure)
    assert not compare.report(["headrace"], "lstm", SimpleNamespace(rounds=1), {})


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="it reads Linux's /proc")
def test_memory_is_read_along_the_way():
    _, *rows, last = output(python(BENCHMARKS / "memory.py", "tiny", "--steps", 20)).splitlines()
    assert [int(row.split()[0]) for row in rows] == list(range(2, 21, 2))
    assert all(10 < float(row.split()[1]) < 1000 for row in rows)
    assert last.startswith("Growth since step 2: ")


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="it reads Linux's /proc")
def test_endurance_sees_each_kind_of_leak(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    endurance = importlib.import_module("endurance")
    leaker = """if True:
        import mmap, os, sys, threading
        kept = []
        while print(flush=True) or sys.stdin.readline():
            threading.Thread(target=threading.Event().wait, daemon=True).start()
            kept += [b"x" * 2_000_000, os.dup(0)]
            for rights in mmap.PROT_EXEC, mmap.PROT_READ:  # Neighbours that are alike would merge.
                kept.append(mmap.mmap(-1, 65536, mmap.MAP_PRIVATE, rights))
    """
    readings = []
    with subprocess.Popen([sys.executable, "-c", leaker], 0, stdin=PIPE, stdout=PIPE) as process:
        for progress in range(1, 21):
            process.stdout.readline()
            readings.append((progress / 20, endurance.read_figures(process.pid)))
            process.stdin.write(b"\n")
        process.stdout.readline()
    assert endurance.grown(endurance.start_and_end(readings)) == list(endurance.SLACK)
    warming = [(progress, readings[min(n, 4)][1]) for n, (progress, _) in enumerate(readings)]
    assert endurance.grown(endurance.start_and_end(warming)) == []


def test_overheads_are_printed_as_ratios(tmp_path):
    write_files(tmp_path, {"tensorflow.py": "from headrace import *"})
    env = dict(os.environ, PYTHONPATH=str(tmp_path), TENSORFLOW_PYTHON="")
    rows = python(BENCHMARKS / "overheads.py", "--rounds", 1, env=env).stdout.splitlines()[1:]
    assert len(rows) == 13
    for row in rows:
        ours, theirs, ratio = (float(x.strip("x").replace(",", "")) for x in row.split()[-3:])
        assert ratio == pytest.approx(theirs / ours, rel=0.1, abs=0.1)
