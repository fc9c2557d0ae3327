"""Tasks in processes of their own."""

import itertools
import subprocess
import sys
import textwrap
import time

_ports = itertools.count(2222)

START = """
import headrace.compat.v1 as tf
tf.disable_v2_behavior()
config = tf.ConfigProto(device_count={{"CPU": 2}})
server = tf.train.Server({cluster!r}, {job!r}, {index}, config=config)
"""


def new_cluster(**sizes):
    return {job: [f"localhost:{next(_ports)}" for _ in range(n)] for job, n in sizes.items()}


def start(cluster, job, index, code="server.join()", **options):
    program = START.format(cluster=cluster, job=job, index=index) + textwrap.dedent(code)
    return subprocess.Popen([sys.executable, "-c", program], text=True, **options)


def kill(*processes):
    for process in processes:
        with process:
            process.kill()


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
