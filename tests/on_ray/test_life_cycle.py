"""Ray starts once, listens only on loopback, outlives any one task, and ends after the last."""

import subprocess
from pathlib import Path

from tests.on_ray import tasks

ADD = """
    with tf.device("/job:ps"):
        total = tf.Variable(0, name="total")
    session = tf.Session(server.target)
    if not session.run(tf.is_variable_initialized(total)):
        session.run(total.initializer)
    print(session.run(total.assign_add(1)))
"""
LOOPBACK = ("0100007F", "0000000000000000FFFF00000100007F")


def commands():
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found.append(path.read_text().partition("\0")[0])
        except OSError:
            continue
    return found


def listening_hosts():
    rows = [
        x.split()
        for name in ("tcp", "tcp6")
        for x in Path("/proc/net", name).read_text().splitlines()
    ]
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A"}


def test_tasks_come_and_go_in_any_order():
    cluster, before = tasks.new_cluster(ps=1, worker=2), sorted(commands())
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    chief = tasks.start(cluster, "worker", 0, ADD, **piped)
    tasks.eventually(lambda: any(x.endswith("gcs_server") for x in commands()))
    ps = tasks.start(cluster, "ps", 0)
    assert chief.communicate()[0].splitlines()[-1] == "1"
    assert tasks.start(cluster, "worker", 1, ADD, **piped).communicate()[0] == "2\n"
    assert sum(x.endswith("gcs_server") for x in commands()) == 1
    assert listening_hosts() <= set(LOOPBACK)
    tasks.kill(ps)
    tasks.eventually(lambda: sorted(commands()) == before)
