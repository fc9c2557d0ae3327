"""A job on two machines, with Ray's token, and a network between them that fails for a while."""

import contextlib
import os
import secrets
import subprocess
import sys
import time

import pytest

from tests import classic_job, manual
from tests.compat.on_ray.machines import FAR, NEAR, far_machine, python
from tests.on_ray import jobs, tasks

HOSTS = {"ps": [f"{NEAR}:2222", f"{FAR}:2222"], "worker": [f"{NEAR}:2223", f"{FAR}:2223"]}


@pytest.fixture
def far(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    before = jobs.processes()
    with far_machine() as machine:
        yield machine
    tasks.eventually(lambda: jobs.processes() == before)


def with_wrong_token():
    return {**os.environ, "RAY_AUTH_TOKEN": secrets.token_hex(32)}


class ByHand:
    """Starts each task with its flags, and starts again any that fails, as systemd would."""

    def __init__(self, far, folder):
        self._far, self._folder = far, folder
        self.running = {("ps", 0): self._start("ps", 0)}
        tasks.eventually(lambda: any("gcs_server" in x for x in jobs.processes().values()))
        for task in ("ps", 1), ("worker", 0), ("worker", 1):
            self.running[task] = self._start(*task)

    def _start(self, job, index):
        values = {f"{name}_hosts": ",".join(hosts) for name, hosts in HOSTS.items()}
        flags = [flag.format(job=job, index=index, **values) for flag in jobs.FLAGS]
        flags += [] if index else [f"--folder={self._folder}"]  # The far machine has no folder.
        prefix = self._far.prefix if index else ()
        return subprocess.Popen([*prefix, sys.executable, classic_job.__file__, *flags])

    def has_finished(self):
        for task, process in self.running.items():
            if process.poll():
                self.running[task] = self._start(*task)
        return all(self.running["worker", index].poll() == 0 for index in (0, 1))

    def wait_for_checkpoint(self, step):
        path = self._folder / f"model.ckpt-{step}.index"
        tasks.eventually(lambda: self.has_finished() or path.exists(), 300)


@pytest.mark.parametrize("seconds", [3, 50])
def test_tasks_started_by_hand_outlast_a_partition(seconds, far, left_alone, tmp_path):
    """Ray gives a node up after roughly half a minute of silence."""
    job = ByHand(far, tmp_path)
    try:
        job.wait_for_checkpoint(14)
        with far.cut_off():
            time.sleep(seconds)
            assert not (tmp_path / f"model.ckpt-{jobs.STEPS}.index").exists()
        tasks.eventually(job.has_finished, 300)
    finally:
        tasks.kill(*job.running.values())
    assert jobs.weights(tmp_path) == left_alone


def test_a_client_with_a_wrong_token_is_refused(far):
    cluster = {"ps": [f"{NEAR}:2224"]}
    client = f"""
        import headrace.compat.v1 as tf
        with tf.Graph().as_default():
            try:
                print(tf.Session("grpc://{NEAR}:2224").run(tf.random.uniform([], 5, 6, tf.int32)))
            except tf.errors.OpError as error:
                print(type(error).__name__, error.message)
    """
    server = tasks.start(cluster, "ps", 0)
    try:
        refused = python(client, far.prefix, env=with_wrong_token()).communicate()[0]
        assert refused.startswith("UnauthenticatedError")
        assert "RAY_AUTH_TOKEN" in refused
        assert python(client, far.prefix).communicate()[0] == "5\n"
    finally:
        tasks.kill(server)


NODE = """
    from headrace._src.distribute import ray_cluster
    head = {}
    ray_cluster.join(head)
    import ray
    print(head.address, ray.get_runtime_context().gcs_address, flush=True)
    open(0).read()
"""


@contextlib.contextmanager
def given_cluster(far):
    """Ray's address, for a cluster with a node on each machine."""
    with python(NODE.format(f"ray_cluster.start_head({NEAR!r})"), stdin=subprocess.PIPE) as head:
        keeper, address = head.stdout.readline().split()
        code = NODE.format(f"ray_cluster.Location({keeper!r}, True)")
        with python(code, far.prefix, stdin=subprocess.PIPE) as node:
            assert node.stdout.readline()
            yield address


def test_the_manuals_launch_on_a_given_cluster(far, tmp_path):
    flags = manual.command("launching.md", "headrace launch").partition("train.py")[2]
    sample = manual.command("launching.md", "RAY_ADDRESS").replace("ARGS", flags)
    with given_cluster(far) as address:
        sample = sample.replace("10.0.0.1:6379", address).replace("...", "$RAY_AUTH_TOKEN")
        manual.check_launch(sample, tmp_path, workers=8)


def test_a_launch_on_a_given_cluster_that_loses_a_task_and_then_a_node(far, left_alone, tmp_path):
    def kill_the_far_server():
        pid = jobs.pid_of("ps", 1)
        assert os.readlink(f"/proc/{pid}/ns/net") != os.readlink("/proc/self/ns/net")
        os.kill(pid, 9)

    with given_cluster(far) as address, contextlib.ExitStack() as partition:
        wrong = with_wrong_token() | {"RAY_ADDRESS": address}
        with jobs.launch("--workers", 1, classic_job.__file__, env=wrong) as refused:
            assert "RAY_AUTH_TOKEN" in refused.stdout.read()
        assert refused.returncode == 1
        events = [(10, kill_the_far_server), (30, lambda: partition.enter_context(far.cut_off()))]
        output = jobs.train(tmp_path, events, env=os.environ | {"RAY_ADDRESS": address})
    assert f"Lost the node at {FAR}" in output
    assert jobs.weights(tmp_path) == left_alone
