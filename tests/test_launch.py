"""`headrace launch` without Ray: one real task, and the rules for a scripted cluster."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from headrace._src.cli.launch import processes as task_processes
from headrace._src.cli.launch.cluster import Cluster
from headrace._src.cli.launch.job import Job, JobFailedError
from headrace._src.cli.launch.machines import MachineLostError, TaskName
from tests.processes import ROOT, headrace, write_files

CHIEF, WORKER, PS = TaskName("worker", 0), TaskName("worker", 1), TaskName("ps", 0)
KILLED = -signal.SIGKILL


@pytest.fixture(autouse=True)
def no_given_cluster(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


class Scripted:
    """A machine on which each look finds the next of `endings`."""

    def __init__(self, *endings, host="here", filled=()):
        self.filled = list(filled)
        self.endings, self.host, self.ports = list(endings), host, iter(range(1, 99))
        self.started, self.running = [], {}

    def new_address(self):
        return f"{self.host}:{next(self.ports)}"

    def start(self, task, *settings):
        assert task not in self.running
        self.started.append(task)
        self.running[task] = settings

    def is_filled(self, address):
        return self.filled.pop(0) if self.filled else True

    def news(self):
        if isinstance(ended := self.endings.pop(0), Exception):
            raise ended
        return self.stop(ended), ended

    def stop(self, tasks):
        self.running = {task: x for task, x in self.running.items() if task not in tasks}
        return []


def restarted(tasks, *endings, limit=10, filled=()):
    machine = Scripted(*endings, filled=filled)
    try:
        Job(tasks, limit).run(lambda: Cluster(tasks, [machine], []))
    finally:
        assert (machine.running, machine.endings) == ({}, [])
    return machine.started[len(tasks) :]


def test_a_chief_that_finishes_without_filling_a_new_server_is_started_again(capsys):
    tasks, lost = [CHIEF, WORKER, PS], [{PS: KILLED}, {CHIEF: 0}, {}]
    assert restarted(tasks, *lost, {WORKER: 0}, filled=[None, True]) == [PS]
    assert restarted(tasks, *lost, {CHIEF: 0}, {WORKER: 0}, filled=[None, False]) == [PS, CHIEF]
    assert "ps 0 has lost its variables. Restarting worker 0 (2 of" in capsys.readouterr().err


def test_tasks_are_dealt_to_machines_and_told_of_each_other():
    tasks = [CHIEF, WORKER, TaskName("worker", 2), PS]
    one, other = Scripted(host="a"), Scripted(host="b")
    arguments = ["--task={job}:{index}", "{ps_hosts};{worker_hosts}", '{"json": {}}']
    cluster = Cluster(tasks, [one, other], arguments)
    for task in tasks:
        cluster.start(task)
    filled, config, _ = other.running[WORKER]
    assert filled == ["--task=worker:1", "b:2;a:1,b:1,a:2", '{"json": {}}']
    jobs = {"worker": ["a:1", "b:1", "a:2"], "ps": ["b:2"]}
    assert json.loads(config) == {"cluster": jobs, "task": {"type": "worker", "index": 1}}
    shares = [[x[2] for x in machine.running.values()] for machine in (one, other)]
    assert shares == [[(0, 2), (1, 2)], [(0, 1), (0, 1)]]


@pytest.mark.parametrize(("count", "shares"), [(2, [{2}, {3, 5}]), (4, [{2}, {2}, {3}, {5}])])
def test_workers_share_the_cores(count, shares, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {2, 3, 5}, raising=False)
    assert [task_processes.share_of_cores(rank, count) for rank in range(count)] == shares


def test_what_is_restarted():
    done, served = {CHIEF: 0, WORKER: 0}, [CHIEF, WORKER, PS]
    assert restarted(served, {WORKER: KILLED}, {PS: 1}, done) == [WORKER, PS]
    assert restarted(served, {CHIEF: 0}, {PS: KILLED}, done) == [CHIEF, PS]
    assert restarted(served, {PS: 0}, done) == restarted(served, done | {PS: 1}) == []
    assert restarted(served, MachineLostError("Lost."), done) == served
    assert restarted([CHIEF, WORKER], {CHIEF: 0}, {WORKER: KILLED}, done) == [CHIEF, WORKER]
    assert restarted([TaskName("chief", 0), CHIEF], {TaskName("chief", 0): 0}) == []


def test_a_crash_that_follows_a_kill_is_forgiven_but_restarts_are_limited():
    with pytest.raises(JobFailedError, match=r"worker 1 was killed by SIGKILL.*is 3") as caught:
        restarted([CHIEF, WORKER], *[{CHIEF: 1, WORKER: KILLED}] * 4, limit=3)
    assert caught.value.exit_status == 137


def test_a_script_that_crashes_at_once(tmp_path, monkeypatch):
    code = "import sys; print('[b]%s{}', sys.argv[1:], end=''); sys.stderr.write('no\\n'); exit(3)"
    write_files(tmp_path, {"crash.py": code})
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), str(tmp_path)]))
    done = headrace("launch", "--workers", 1, "-m", "crash", "--ps", "{job}")
    assert (done.returncode, done.stdout) == (3, "worker 0 | [b]%s{} ['--ps', 'worker']\n" * 2)
    assert done.stderr.splitlines() == [
        "worker 0 | no",
        "headrace: worker 0 exited with status 3. Restarting worker 0 (1 of at most 10).",
        "worker 0 | no",
        "headrace: worker 0 exited with status 3. "
        "It has crashed early twice in a row, so the job stops.",
    ]


def test_the_choice_of_api_is_passed_on(tmp_path):
    write_files(tmp_path, {"a.py": "import tensorflow; print('Session' in dir(tensorflow))"})
    done = headrace("launch", "--v1", "--workers=1", tmp_path / "a.py")
    assert (done.returncode, done.stdout, done.stderr) == (0, "worker 0 | True\n", "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["0", "a.py"], "1 or more"), (["1", "missing.py"], "can't open file")],
)
def test_bad_arguments(arguments, message):
    done = headrace("launch", "--workers", *arguments)
    assert done.returncode == 2
    assert message in done.stderr


def is_alive(pid):
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_text())
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="It looks in /proc.")
@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, KILLED)]
)
def test_a_task_and_its_children_end_with_the_launcher(number, status, tmp_path, ctrl_c):
    sleep = [sys.executable, "-c", "import time; time.sleep(300)"]
    code = f"import os, subprocess; p = subprocess.Popen({sleep}); "
    write_files(tmp_path, {"a.py": code + "print(os.getpid(), p.pid); p.wait()"})
    command = [sys.executable, "-m", "headrace", "launch", "--workers=1", tmp_path / "a.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as launcher:
        pids = launcher.stdout.readline().split()[-2:]
        assert all(map(is_alive, pids))
        launcher.send_signal(number)
    assert launcher.returncode == status
    deadline = time.monotonic() + 60
    while any(map(is_alive, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.02)
