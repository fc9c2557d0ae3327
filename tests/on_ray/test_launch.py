"""`headrace launch` with a Ray of its own, and real kills."""

import signal

from tests.on_ray import jobs, tasks
from tests.processes import write_files


def test_a_job_whose_tasks_are_killed_ends_as_one_left_alone(tmp_path):
    before = jobs.processes()
    assert "Restarting" not in jobs.train(tmp_path / "alone")
    output = jobs.train(tmp_path / "hit", jobs.random_kills(seed=0))
    assert output.count("was killed by SIGKILL. Restarting") == output.count("Restarting") == 3
    assert jobs.weights(tmp_path / "hit") == jobs.weights(tmp_path / "alone")
    tasks.eventually(lambda: jobs.processes() == before)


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


def check_nothing_is_left(folder, number):
    write_files(folder, {"serving.py": SERVING})
    before = jobs.processes()
    with jobs.launch("--workers", 2, folder / "serving.py") as launcher:
        first = launcher.stdout.readline()
        launcher.send_signal(number)
        rest = launcher.stdout.read()
    assert first == "worker 0 | 5\n"
    tasks.eventually(lambda: jobs.processes() == before)
    return launcher.returncode, rest


def test_nothing_is_left_when_the_launcher_is_killed(tmp_path):
    assert check_nothing_is_left(tmp_path, signal.SIGKILL) == (-signal.SIGKILL, "")
