"""Time a worker that starts once the chief has finished, from its process's start to its exit."""

import json
import subprocess
import sys
import time

from engines import free_address

import headrace.compat.v1 as tf

ROUNDS, STEPS = 3, 100


def run_task(cluster, job, index):
    tf.disable_v2_behavior()
    server = tf.train.Server(cluster, job, index)
    if job == "ps":
        server.join()
    worker = f"/job:worker/task:{index}"
    with tf.device(tf.train.replica_device_setter(cluster=cluster, worker_device=worker)):
        step = tf.train.get_or_create_global_step()
        x = tf.random.normal([32, 10])
        loss = tf.reduce_mean((tf.layers.dense(x, 1) - x[:, :1]) ** 2)
        train = tf.train.GradientDescentOptimizer(0.1).minimize(loss, step)
    with tf.train.MonitoredTrainingSession(server.target, is_chief=index == 0) as session:
        for _ in range(STEPS):
            session.run(train)
        print(session.run(step))


def main():
    cluster = {"ps": [free_address()], "worker": [free_address() for _ in range(ROUNDS + 1)]}

    def command(job, index):
        return [sys.executable, __file__, json.dumps([cluster, job, index])]

    with subprocess.Popen(command("ps", 0)) as server:
        try:
            subprocess.check_output(command("worker", 0))
            for index in range(1, ROUNDS + 1):
                start = time.perf_counter()
                step = int(subprocess.check_output(command("worker", index)))
                seconds = time.perf_counter() - start
                print(f"A late worker trained to step {step}: {seconds:.1f} s   (wanted: under 10)")
        finally:
            server.kill()


if __name__ == "__main__":
    run_task(*json.loads(sys.argv[1])) if sys.argv[1:] else main()
