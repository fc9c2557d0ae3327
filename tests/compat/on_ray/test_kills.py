"""More kills than `make test` has time for: other seeds, and the launcher's own."""

import os
import signal
import time

import pytest

from tests.on_ray import jobs, tasks
from tests.processes import write_files


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_job_whose_tasks_are_killed_ends_as_one_left_alone(seed, left_alone, tmp_path):
    assert jobs.train(tmp_path, jobs.random_kills(seed)).count("Restarting") == 3
    assert jobs.weights(tmp_path) == left_alone


@pytest.mark.parametrize("last", [("worker", 0), ("worker", 1), ("ps", 0)], ids=str)
def test_two_kills_at_the_first_step_and_one_at_the_last(last, left_alone, tmp_path):
    def killer(*victims):
        return lambda: [os.kill(jobs.pid_of(*victim), signal.SIGKILL) for victim in victims]

    jobs.train(tmp_path, [(0, killer(("ps", 0), ("worker", 1))), (jobs.STEPS - 1, killer(last))])
    assert jobs.weights(tmp_path) == left_alone


@pytest.mark.parametrize("ahead", [0, 1], ids=["chief", "worker"])
@pytest.mark.parametrize("server", [0, 1])
def test_a_server_is_killed_between_two_workers_gradients(ahead, server, left_alone, tmp_path):
    def kill():
        behind = jobs.pid_of("worker", 1 - ahead)
        os.kill(behind, signal.SIGSTOP)
        time.sleep(1)
        os.kill(jobs.pid_of("ps", server), signal.SIGKILL)
        os.kill(behind, signal.SIGCONT)

    assert jobs.train(tmp_path, [(17, kill)]).count("Restarting") == 1
    assert jobs.weights(tmp_path) == left_alone


SERVING = """
    import json, os, subprocess
    import tensorflow as tf
    subprocess.Popen(["sleep", "1000"])
    config = json.loads(os.environ["TF_CONFIG"])
    server = tf.compat.v1.train.Server(config["cluster"], "worker", config["task"]["index"])
    with tf.Graph().as_default(), tf.device("/job:worker/task:1"):
        if config["task"]["index"] == 0:
            print(tf.compat.v1.Session(server.target).run(tf.random.uniform([], 5, 6, tf.int32)))
    server.join()
"""


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_nothing_outlives_the_launcher(number, status, tmp_path):
    write_files(tmp_path, {"serving.py": SERVING})
    before = jobs.processes()
    with jobs.launch("--workers", 2, tmp_path / "serving.py") as launcher:
        has_run = "worker 0 | 5\n" in launcher.stdout
        launcher.send_signal(number)
        launcher.communicate()
    assert (has_run, launcher.returncode) == (True, status)
    tasks.eventually(lambda: jobs.processes() == before)


MIRRORED = """
    import os, sys
    import tensorflow as tf
    strategy, folder = tf.distribute.MultiWorkerMirroredStrategy(), sys.argv[1]
    index = strategy.cluster_resolver.task_id
    step, total = tf.Variable(0), tf.Variable(0)
    checkpoint = tf.train.Checkpoint(step=step, total=total)
    checkpoint.restore(tf.train.latest_checkpoint(folder))
    is_first_try = bool(step == 0)
    while step < 6:
        total.assign_add(strategy.reduce("SUM", strategy.run(lambda: step * (index + 1)), None))
        if step.assign_add(1) == 2 and index == 0:
            checkpoint.save(folder + "/ckpt")
        if is_first_try and step == 4 and index == 1:
            os.kill(os.getpid(), 9)
    print("total", int(total))
"""


def test_mirrored_workers_are_restarted_together(tmp_path):
    write_files(tmp_path, {"mirrored.py": MIRRORED})
    with jobs.launch("--workers", 2, tmp_path / "mirrored.py", tmp_path) as launcher:
        output = launcher.stdout.read()
    assert launcher.returncode == 0, output
    assert "worker 1 was killed by SIGKILL. Restarting worker 0, worker 1 (1 of" in output
    assert output.count("| total 45\n") == 2


LEAVING_EARLY = """
    import json, os, sys, time
    import tensorflow.compat.v1 as tf
    config, folder = json.loads(os.environ["TF_CONFIG"]), sys.argv[1]
    server = tf.train.Server(config["cluster"], *config["task"].values())
    if config["task"]["type"] == "ps":
        server.join()
    tf.disable_v2_behavior()
    with tf.device("/job:ps"):
        step = tf.train.get_or_create_global_step()
    count, is_chief = step.assign_add(1), config["task"]["index"] == 0

    def wait_for_the_kill():
        while not os.path.exists(folder + "/killed"):
            time.sleep(0.05)

    if not is_chief:
        wait_for_the_kill()
    with tf.train.MonitoredTrainingSession(server.target, is_chief, folder) as session:
        session.run(count)
    print("done")
    wait_for_the_kill()
"""


def test_a_server_is_killed_after_the_chiefs_session_and_before_its_exit(tmp_path):
    write_files(tmp_path, {"early.py": LEAVING_EARLY})
    with jobs.launch("--workers", 2, "--ps", 1, tmp_path / "early.py", tmp_path) as launcher:
        assert "worker 0 | done\n" in launcher.stdout
        os.kill(jobs.pid_of("ps", 0), signal.SIGKILL)
        assert any("Restarting ps 0" in line for line in launcher.stdout)
        (tmp_path / "killed").touch()
        output = launcher.stdout.read()
    assert launcher.returncode == 0, output
    assert "ps 0 has lost its variables. Restarting worker 0" in output
    assert "worker 1 | done" in output
